//! A count that goes up a few times a second, by which running code knows when to look for an interruption.
//!
//! Comparing it costs a loop two loads, where a clock would cost a call. The thread that counts runs only while some
//! call is watched, and for a little longer.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use kallitype_ir::interrupt;
use kallitype_runtime::PerProcess;

/// After this many ticks that no watched thread has looked at, the counting thread ends.
const MOST_UNSEEN_TICKS: u32 = 20;

pub static TICKS: AtomicU32 = AtomicU32::new(0);
/// At its most, no thread is counting.
static UNSEEN_TICKS: PerProcess<AtomicU32> = PerProcess::new(|| AtomicU32::new(MOST_UNSEEN_TICKS));

/// The count so far. If this thread is watched, another tick is sure to follow.
#[inline]
pub fn now() -> u32 {
    let now = TICKS.load(Relaxed);
    if interrupt::is_watched() && UNSEEN_TICKS.get().load(Relaxed) != 0 {
        keep_counting();
    }
    now
}

#[cold]
fn keep_counting() {
    let unseen = UNSEEN_TICKS.get();
    let count = || {
        loop {
            // A little over the interval, so that no tick finds it too early to ask.
            std::thread::sleep(interrupt::INTERVAL * 5 / 4);
            TICKS.fetch_add(1, Relaxed);
            if unseen.fetch_add(1, Relaxed) + 1 == MOST_UNSEEN_TICKS {
                break;
            }
        }
    };
    let has_ended = unseen.swap(0, Relaxed) == MOST_UNSEEN_TICKS;
    if has_ended && std::thread::Builder::new().name("kallitype-ticks".into()).spawn(count).is_err() {
        unseen.store(MOST_UNSEEN_TICKS, Relaxed);
    }
}
