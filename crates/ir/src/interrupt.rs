//! Stopping long work early, at the wish of whoever started it.
//!
//! A thread that is inside [`watched`] asks its watcher now and then, from [`check`]. Once the answer has been yes,
//! every later check on that thread fails, and whatever the work returns is thrown away. So a walk that cannot
//! return an error may just skip the rest, as long as a check comes before its result is kept anywhere.

use std::cell::Cell;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use crate::{Error, Result, error};

/// The least time between two questions. Python's watcher has to wait for the interpreter.
pub const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
enum Watch {
    None,
    Watching(NonNull<dyn Fn() -> bool>),
    Stopped,
}

thread_local! {
    static WATCH: Cell<Watch> = const { Cell::new(Watch::None) };
    static LAST_ASKED: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Does `work`, unless `should_stop` says yes meanwhile. Only this thread calls it.
#[inline]
pub fn watched<T>(should_stop: &dyn Fn() -> bool, work: impl FnOnce() -> T) -> Result<T> {
    struct Restore<'a>(&'a Cell<Watch>, Watch);
    impl Drop for Restore<'_> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }

    // SAFETY: only the lifetime changes, and `Restore` takes the pointer back before this function is left.
    let should_stop = unsafe { std::mem::transmute::<&dyn Fn() -> bool, NonNull<dyn Fn() -> bool>>(should_stop) };
    WATCH.with(|watch| {
        let _restore = Restore(watch, watch.replace(Watch::Watching(should_stop)));
        let result = work();
        if matches!(watch.get(), Watch::Stopped) { Err(interrupted()) } else { Ok(result) }
    })
}

#[inline]
pub fn is_watched() -> bool {
    !matches!(WATCH.get(), Watch::None)
}

/// Fails if this thread's work is to stop. It costs about as much as reading the clock.
pub fn check() -> Result<()> {
    if let Watch::Watching(should_stop) = WATCH.get()
        && LAST_ASKED.get().is_none_or(|asked| asked.elapsed() >= INTERVAL)
    {
        LAST_ASKED.set(Some(Instant::now()));
        // SAFETY: the `watched` that stored the pointer has not returned.
        if unsafe { should_stop.as_ref() }() {
            stop();
        }
    }
    if matches!(WATCH.get(), Watch::Stopped) { Err(interrupted()) } else { Ok(()) }
}

/// Stops this thread's work as if its watcher had said so.
pub fn stop() {
    if is_watched() {
        WATCH.set(Watch::Stopped);
    }
}

#[cold]
fn interrupted() -> Error {
    error!(Interrupted, "the call was interrupted")
}
