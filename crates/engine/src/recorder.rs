//! The profiler's side of a run: a clock for each statement at the root, and samples to share that time among Funcs.
//!
//! Reading a clock around every Func would cost more than many of them do. So the clock is read only at *laps*: the
//! ends of statements at the root, of copies and of kernels. In between, each thread stores which Func it is in, in
//! its [`Mark`], and one more thread samples the marks. A lap's time is shared among the Funcs that its samples saw.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kallitype_ir::{Module, Probe, Result, Service};
use kallitype_runtime::lock;

use crate::profile::{FuncProfile, Profile};

/// Samples are this far apart at first, and then a fraction of the time so far, up to the longest interval.
const SHORTEST_INTERVAL: Duration = Duration::from_micros(250);
const LONGEST_INTERVAL: Duration = Duration::from_millis(1);
const INTERVALS_IN_TIME_SO_FAR: u32 = 20;
/// In a mark, for no Func.
const IDLE: u32 = u32::MAX;

/// Measures a run of a module that was lowered with `profile`.
pub(crate) fn record(module: &Module, run: impl FnOnce(&Recorder) -> Result<()>) -> Result<Profile> {
    let recorder = Recorder::new(marked_funcs(module).len());
    let is_finished = AtomicBool::new(false);
    std::thread::scope(|scope| {
        // Without this thread the statements at the root are still timed.
        let sampler = std::thread::Builder::new().spawn_scoped(scope, || recorder.sample_until(&is_finished));
        lock(&recorder.clock).lap_start = Instant::now();
        let outcome = run(&recorder);
        recorder.end_host_work();
        is_finished.store(true, Relaxed);
        if let Ok(sampler) = &sampler {
            sampler.thread().unpark();
        }
        outcome
    })?;
    Ok(recorder.finish(module))
}

/// As [`Probe::Mark`] lists them.
fn marked_funcs(module: &Module) -> &[(String, u64)] {
    for service in &module.services {
        if let Service::Profile(Probe::Mark { funcs }) = service {
            return funcs;
        }
    }
    &[]
}

pub(crate) struct Recorder {
    clock: Mutex<Clock>,
    memory_of_funcs: Vec<MemoryUse>,
    memory_of_all: MemoryUse,
}

struct Clock {
    marks: Vec<Arc<CurrentFunc>>,
    lap_start: Instant,
    /// The Func that the current statement at the root is for.
    root_func: usize,
    samples: u64,
    /// For each Func, what the samples of this lap saw.
    sampled: Vec<Time>,
    spent_on_funcs: Vec<Time>,
    spent_on_copies: Time,
}

/// Who is charged for a lap.
enum Account {
    Func(usize),
    Copies,
    /// The Funcs that samples saw, or with no samples the Func of the statement at the root.
    Sampled,
}

/// Seconds, and the sum of seconds over threads.
#[derive(Clone, Copy, Default)]
struct Time {
    elapsed: f64,
    busy: f64,
}

/// In bytes. Threads update it at once, so it has a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct MemoryUse {
    live: AtomicU64,
    peak: AtomicU64,
    allocations: AtomicU64,
    allocated: AtomicU64,
}

/// On a cache line of its own, since a thread writes it in its inner loops.
#[repr(align(128))]
struct CurrentFunc {
    func: AtomicU32,
}

/// Where one thread's code keeps the Func that it is working on.
pub(crate) struct Mark(Arc<CurrentFunc>);

impl Recorder {
    fn new(funcs: usize) -> Self {
        let clock = Clock {
            marks: Vec::new(),
            lap_start: Instant::now(),
            root_func: 0,
            samples: 0,
            sampled: vec![Time::default(); funcs],
            spent_on_funcs: vec![Time::default(); funcs],
            spent_on_copies: Time::default(),
        };
        let memory_of_funcs = (0..funcs).map(|_| MemoryUse::default()).collect();
        Self { clock: Mutex::new(clock), memory_of_funcs, memory_of_all: MemoryUse::default() }
    }

    /// A mark that no other thread has.
    pub fn mark(&self) -> Mark {
        let marks = &mut lock(&self.clock).marks;
        if let Some(unused) = marks.iter().find(|mark| Arc::strong_count(mark) == 1) {
            return Mark(unused.clone());
        }
        let new = Arc::new(CurrentFunc { func: AtomicU32::new(IDLE) });
        marks.push(new.clone());
        Mark(new)
    }

    pub fn begin_step(&self, func: usize) {
        let mut clock = lock(&self.clock);
        clock.lap(Account::Sampled);
        clock.root_func = func;
    }

    pub fn end_host_work(&self) {
        lock(&self.clock).lap(Account::Sampled);
    }

    pub fn end_copies(&self) {
        lock(&self.clock).lap(Account::Copies);
    }

    /// `mark` is that of the thread that launched it.
    pub fn end_kernel(&self, mark: Option<&Mark>) {
        let func = mark.and_then(|mark| mark.0.get());
        lock(&self.clock).lap(func.map_or(Account::Sampled, Account::Func));
    }

    /// Notes an allocation for `func`, or with negative `bytes` the freeing of one.
    pub fn hold(&self, func: usize, bytes: i64) {
        let own = &self.memory_of_funcs[func];
        for memory in [own, &self.memory_of_all] {
            let live = memory.live.fetch_add(bytes as u64, Relaxed).wrapping_add(bytes as u64);
            if live > memory.peak.load(Relaxed) {
                memory.peak.fetch_max(live, Relaxed);
            }
        }
        if bytes > 0 {
            own.allocations.fetch_add(1, Relaxed);
            own.allocated.fetch_add(bytes as u64, Relaxed);
        }
    }

    fn sample_until(&self, is_finished: &AtomicBool) {
        let start = Instant::now();
        while !is_finished.load(Relaxed) {
            let interval = (start.elapsed() / INTERVALS_IN_TIME_SO_FAR).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
            lock(&self.clock).sample(interval);
            std::thread::park_timeout(interval);
        }
    }

    fn finish(&self, module: &Module) -> Profile {
        let clock = lock(&self.clock);
        let mut total = Time::default();
        let mut funcs = Vec::new();
        for (func, (name, stack_bytes)) in marked_funcs(module).iter().enumerate() {
            let time = clock.spent_on_funcs[func];
            let memory = &self.memory_of_funcs[func];
            total.add(time, 1.0);
            funcs.push(FuncProfile {
                name: name.clone(),
                time: Duration::from_secs_f64(time.elapsed),
                threads: time.threads(),
                peak_bytes: memory.peak.load(Relaxed),
                allocations: memory.allocations.load(Relaxed),
                allocated_bytes: memory.allocated.load(Relaxed),
                stack_bytes: *stack_bytes,
            });
        }
        total.add(clock.spent_on_copies, 1.0);
        let first_output = module.buffers.iter().find(|buffer| buffer.is_output);
        Profile {
            name: first_output.map_or("", |output| output.symbol.name()).to_owned(),
            time: Duration::from_secs_f64(total.elapsed),
            copy_time: Duration::from_secs_f64(clock.spent_on_copies.elapsed),
            samples: clock.samples,
            threads: total.threads(),
            peak_bytes: self.memory_of_all.peak.load(Relaxed),
            funcs,
            remarks: module.remarks.clone(),
        }
    }
}

impl Clock {
    /// Notes the Func that each thread is in, as standing for `interval`.
    fn sample(&mut self, interval: Duration) {
        let busy_funcs: Vec<usize> = self.marks.iter().filter_map(|mark| mark.get()).collect();
        if busy_funcs.is_empty() {
            return;
        }
        let share = Time { elapsed: 1.0 / busy_funcs.len() as f64, busy: 1.0 };
        for func in busy_funcs {
            self.sampled[func].add(share, interval.as_secs_f64());
        }
        self.samples += 1;
    }

    /// Charges the time since the last lap.
    fn lap(&mut self, account: Account) {
        let now = Instant::now();
        let elapsed = (now - self.lap_start).as_secs_f64();
        self.lap_start = now;
        let on_one_thread = Time { elapsed, busy: elapsed };
        let sampled_seconds: f64 = self.sampled.iter().map(|time| time.elapsed).sum();
        match account {
            Account::Func(func) => self.spent_on_funcs[func].add(on_one_thread, 1.0),
            Account::Copies => self.spent_on_copies.add(on_one_thread, 1.0),
            Account::Sampled if sampled_seconds == 0.0 => self.spent_on_funcs[self.root_func].add(on_one_thread, 1.0),
            Account::Sampled => {
                for (spent, sampled) in self.spent_on_funcs.iter_mut().zip(&self.sampled) {
                    spent.add(*sampled, elapsed / sampled_seconds);
                }
            }
        }
        self.sampled.fill(Time::default());
    }
}

impl Time {
    fn add(&mut self, other: Self, weight: f64) {
        self.elapsed += other.elapsed * weight;
        self.busy += other.busy * weight;
    }

    fn threads(self) -> f64 {
        if self.elapsed > 0.0 { self.busy / self.elapsed } else { 0.0 }
    }
}

impl CurrentFunc {
    fn get(&self) -> Option<usize> {
        let func = self.func.load(Relaxed);
        (func != IDLE).then_some(func as usize)
    }
}

impl Mark {
    /// The address that generated code stores to.
    pub fn handle(&self) -> u64 {
        self.0.func.as_ptr().expose_provenance() as u64
    }

    pub fn clear(&self) {
        self.0.func.store(IDLE, Relaxed);
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        self.clear();
    }
}
