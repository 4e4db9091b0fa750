//! The thread pool, built for loops that take microseconds.
//!
//! A caller posts its loop on a board and starts on it at once. The range is cut into one lane for each thread, and
//! a thread that has finished its own lane takes from the others. So a claim is an uncontended atomic, and a thread
//! meets the same rows, still in its cache, in one loop after another. No task waits for a thread to become free,
//! so loops nest and any number of callers can share the pool.

use std::cell::Cell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::{PerProcess, Result, failure, lock};

const MOST_THREADS: usize = 256;
const MOST_LANES: usize = 32;
/// How many loops can be on the board: one for each bit of a mask.
const SLOTS: usize = u64::BITS as usize;
/// How often an idle thread looks for work before it lets others have the processor.
const SPINS_PER_YIELD: usize = 64;
const STACK_BYTES: usize = 32 << 20;
/// How long an idle thread stays awake. It spans the gap between two calls from Python.
const IDLE_SPIN: Duration = Duration::from_micros(200);

/// In [`Slot::state`], beside the number of visitors.
const OPEN: usize = 1 << (usize::BITS - 1);
const OWNER_ASLEEP: usize = OPEN >> 1;

#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

#[derive(Default)]
#[repr(align(64))]
struct Lane {
    next: AtomicU64,
    end: u64,
}

/// The indices that one thread wins of a loop.
pub struct Claims<'a> {
    job: &'a Job<'a>,
    lane: usize,
    lanes_left: usize,
}

struct Job<'a> {
    begin: i64,
    lanes: &'a [Lane],
    work: &'a (dyn Fn(Claims<'_>) -> bool + Sync),
    failed: AtomicBool,
}

/// A place on the board. It outlives its jobs, so a thread can safely announce itself before it looks at one.
#[derive(Default)]
#[repr(align(128))]
struct Slot {
    state: AtomicUsize,
    job: AtomicPtr<Job<'static>>,
    /// One bit for this slot, and one for each whose loop this one is inside.
    lineage: AtomicU64,
    gate: Mutex<()>,
    emptied: Condvar,
}

struct Pool {
    threads: AtomicUsize,
    started: AtomicBool,
    slots: [Slot; SLOTS],
    /// One bit for each slot that has an owner.
    owned: Padded<AtomicU64>,
    /// One bit for each slot that may have unclaimed indices.
    posted: Padded<AtomicU64>,
    sleepers: Padded<AtomicUsize>,
    gate: Mutex<()>,
    wake: Condvar,
}

static POOL: PerProcess<Pool> = PerProcess::new(|| Pool {
    threads: default_thread_count().into(),
    started: AtomicBool::new(false),
    slots: std::array::from_fn(|_| Slot::default()),
    owned: Padded::default(),
    posted: Padded::default(),
    sleepers: Padded::default(),
    gate: Mutex::new(()),
    wake: Condvar::new(),
});

fn default_thread_count() -> usize {
    let asked = std::env::var("HL_NUM_THREADS").ok().and_then(|text| text.trim().parse().ok()).filter(|&n| n > 0);
    asked.or_else(|| Some(std::thread::available_parallelism().ok()?.get())).unwrap_or(1).min(MOST_THREADS)
}

thread_local! {
    /// Workers count from one; every other thread is zero.
    static WORKER_NUMBER: Cell<usize> = const { Cell::new(0) };
    /// The lineage of the loop that this thread is in.
    static ENCLOSING_LOOPS: Cell<u64> = const { Cell::new(0) };
    /// Whether this thread keeps its loops to itself.
    static IS_ALONE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, which must not unwind, with no other thread taking part in its parallel loops.
pub fn on_this_thread<T>(work: impl FnOnce() -> T) -> T {
    let was_alone = IS_ALONE.replace(true);
    let result = work();
    IS_ALONE.set(was_alone);
    result
}

/// How many threads run a loop, the caller included: `HL_NUM_THREADS`, or else the number of processors.
pub fn thread_count() -> usize {
    POOL.get().threads.load(Relaxed)
}

/// Sets [`thread_count`], where zero stands for the default. It cannot change once the workers have started.
pub fn set_thread_count(count: usize) -> Result<()> {
    let pool = POOL.get();
    let count = if count == 0 { default_thread_count() } else { count.min(MOST_THREADS) };
    if pool.started.load(SeqCst) && count != thread_count() {
        return Err(failure!(Argument, "the number of threads can be set only before the first parallel loop runs"));
    }
    pool.threads.store(count, Relaxed);
    Ok(())
}

/// Shares the indices from `begin` up to `end` among threads, and returns when all have finished.
///
/// Each thread that takes part calls `work`, which goes through the indices it is given and returns true. If one
/// returns false no more indices are given out, and the result is false. `work` must not unwind.
pub fn parallel_for(begin: i64, end: i64, work: &(dyn Fn(Claims<'_>) -> bool + Sync)) -> bool {
    if end <= begin {
        return true;
    }
    let pool = POOL.get();
    let count = end.abs_diff(begin);
    let used = count.min(pool.threads.load(Relaxed).min(MOST_LANES) as u64);
    let mut lanes: [Lane; MOST_LANES] = Default::default();
    let edge = |lane: u64| count / used * lane + lane.min(count % used);
    for (index, lane) in (0..used).zip(&mut lanes) {
        *lane = Lane { next: edge(index).into(), end: edge(index + 1) };
    }
    let job = Job { begin, lanes: &lanes[..used as usize], work, failed: AtomicBool::new(false) };
    // A full board means that every thread is busy already.
    let posting = if used > 1 && !IS_ALONE.get() { pool.post(&job) } else { None };
    let lineage = match &posting {
        Some(posting) => pool.slots[posting.index].lineage.load(Relaxed),
        None => ENCLOSING_LOOPS.get(),
    };
    job.take_part(lineage);
    drop(posting);
    !job.failed.into_inner()
}

impl Job<'_> {
    fn take_part(&self, lineage: u64) {
        let outer = ENCLOSING_LOOPS.replace(lineage);
        if !(self.work)(Claims {
            job: self,
            lane: WORKER_NUMBER.get() % self.lanes.len(),
            lanes_left: self.lanes.len(),
        }) {
            self.failed.store(true, Relaxed);
        }
        ENCLOSING_LOOPS.set(outer);
    }
}

impl Iterator for Claims<'_> {
    type Item = i64;

    #[inline]
    fn next(&mut self) -> Option<i64> {
        while self.lanes_left > 0 && !self.job.failed.load(Relaxed) {
            let lane = &self.job.lanes[self.lane];
            if lane.next.load(Relaxed) < lane.end {
                let claimed = lane.next.fetch_add(1, Relaxed);
                if claimed < lane.end {
                    return Some(self.job.begin.wrapping_add_unsigned(claimed));
                }
            }
            self.lanes_left -= 1;
            self.lane = if self.lane + 1 == self.job.lanes.len() { 0 } else { self.lane + 1 };
        }
        None
    }
}

/// A job on the board. Dropping it takes the job down and waits for the threads that are still in it.
struct Posting {
    pool: &'static Pool,
    index: usize,
}

impl Drop for Posting {
    fn drop(&mut self) {
        let pool = self.pool;
        let bit = 1 << self.index;
        let slot = &pool.slots[self.index];
        pool.posted.0.fetch_and(!bit, Relaxed);
        slot.state.fetch_and(!OPEN, AcqRel);
        // Those threads may post loops of their own. Helping with any other would only delay this one.
        let inner = || {
            let posted = pool.posted.0.load(Acquire);
            let is_inner =
                |&index: &usize| posted >> index & 1 != 0 && pool.slots[index].lineage.load(Relaxed) & bit != 0;
            (0..u64::BITS - posted.leading_zeros()).map(|index| index as usize).find(is_inner)
        };
        let is_empty = || slot.state.load(Acquire) == 0;
        while spin_until(|| is_empty() || inner().is_some()) && !is_empty() {
            if let Some(index) = inner() {
                pool.visit(index);
            }
        }
        if !is_empty() {
            let gate = lock(&slot.gate);
            slot.state.fetch_or(OWNER_ASLEEP, AcqRel);
            drop(slot.emptied.wait_while(gate, |()| slot.state.load(Acquire) != OWNER_ASLEEP));
            slot.state.store(0, Relaxed);
        }
        pool.owned.0.fetch_and(!bit, Release);
    }
}

impl Pool {
    fn post(&'static self, job: &Job<'_>) -> Option<Posting> {
        if !self.started.load(Relaxed) && !self.started.swap(true, Relaxed) {
            self.start_workers();
        }
        let take_lowest_free = |owned: u64| (owned != u64::MAX).then(|| owned | (owned + 1));
        let index = self.owned.0.try_update(Acquire, Relaxed, take_lowest_free).ok()?.trailing_ones() as usize;
        let slot = &self.slots[index];
        slot.job.store(std::ptr::from_ref(job).cast_mut().cast(), Relaxed);
        slot.lineage.store(ENCLOSING_LOOPS.get() | 1 << index, Relaxed);
        slot.state.store(OPEN, Release);
        self.posted.0.fetch_or(1 << index, SeqCst);
        self.wake_one();
        Some(Posting { pool: self, index })
    }

    #[cold]
    fn start_workers(&'static self) {
        for number in 1..self.threads.load(Relaxed) {
            let builder = std::thread::Builder::new().name(format!("kallitype-{number}")).stack_size(STACK_BYTES);
            // Callers can do all the work themselves, so a thread that the system refuses costs only speed.
            if builder.spawn(move || self.serve(number)).is_err() {
                break;
            }
        }
    }

    fn wake_one(&self) {
        if self.sleepers.0.load(SeqCst) > 0 {
            drop(lock(&self.gate));
            self.wake.notify_one();
        }
    }

    fn serve(&self, number: usize) {
        WORKER_NUMBER.set(number);
        loop {
            if !spin_until(|| self.posted.0.load(Relaxed) != 0) {
                let gate = lock(&self.gate);
                self.sleepers.0.fetch_add(1, SeqCst);
                let gate = if self.posted.0.load(SeqCst) == 0 {
                    self.wake.wait(gate).unwrap_or_else(PoisonError::into_inner)
                } else {
                    gate
                };
                self.sleepers.0.fetch_sub(1, SeqCst);
                drop(gate);
            }
            // The lowest slot is usually the outermost loop, which has the largest tasks.
            let posted = self.posted.0.load(Acquire);
            if posted != 0 {
                self.visit(posted.trailing_zeros() as usize);
            }
        }
    }

    fn visit(&self, index: usize) {
        let slot = &self.slots[index];
        if slot.state.try_update(Acquire, Relaxed, |state| (state & OPEN != 0).then_some(state + 1)).is_err() {
            return;
        }
        // Threads wake one another in a tree, which spares the caller all but one system call.
        self.wake_one();
        self.wake_one();
        // SAFETY: the slot was open when this thread was counted in, and its owner keeps the job until all have left.
        unsafe { &*slot.job.load(Relaxed) }.take_part(slot.lineage.load(Relaxed));
        if self.posted.0.load(Relaxed) & 1 << index != 0 {
            self.posted.0.fetch_and(!(1 << index), Relaxed);
        }
        if slot.state.fetch_sub(1, AcqRel) == OWNER_ASLEEP + 1 {
            drop(lock(&slot.gate));
            slot.emptied.notify_one();
        }
    }
}

/// Whether `ready` came to hold within [`IDLE_SPIN`]. Threads that have work get the processor meanwhile.
fn spin_until(ready: impl Fn() -> bool) -> bool {
    let mut since = None;
    loop {
        for _ in 0..SPINS_PER_YIELD {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if since.get_or_insert_with(Instant::now).elapsed() > IDLE_SPIN {
            return false;
        }
        std::thread::yield_now();
    }
}
