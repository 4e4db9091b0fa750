//! The profiler's side of a run: a clock for each statement at the root, and samples to share that time among Funcs.

use std::cell::RefCell;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kallitype_ir::{Feature, Module, Probe, Result, Service, Target, Value};
use kallitype_runtime::{Dims, lock};

use crate::print::print_line;

/// Samples are this far apart at first, and then a twentieth of the time so far, up to the longest interval.
const SHORTEST_INTERVAL: Duration = Duration::from_micros(250);
const LONGEST_INTERVAL: Duration = Duration::from_millis(1);
const IDLE: u32 = u32::MAX;

/// Where one run spent its time and memory. It prints as Halide's report does.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// The name of the first output.
    pub name: String,
    /// From the start of the run until every device had finished.
    pub time: Duration,
    /// The part of `time` that went to allocating on devices, and to copies to and from them.
    pub copy_time: Duration,
    /// How often the threads were sampled. Funcs that share a loop are told apart only by samples.
    pub samples: u64,
    /// The mean number of busy threads.
    pub threads: f64,
    /// The most that intermediates held at once, on the heap and on devices.
    pub peak_bytes: u64,
    /// The Funcs that are not inlined, producers first.
    pub funcs: Vec<FuncProfile>,
}

/// One Func's part in a [`Profile`], with the Funcs that are inlined into it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FuncProfile {
    /// The Func's name.
    pub name: String,
    /// Its share of the elapsed time. A GPU kernel's time goes to the last Func that it computes.
    pub time: Duration,
    /// The mean number of threads that were busy meanwhile.
    pub threads: f64,
    /// The most that it held at once, on the heap and on devices.
    pub peak_bytes: u64,
    /// How often it allocated there.
    pub allocations: u64,
    /// The sum of those allocations.
    pub allocated_bytes: u64,
    /// The most that it takes of one thread's stack.
    pub stack_bytes: u64,
}

/// A profile, and the arguments that it is for.
pub struct Run {
    pub profile: Profile,
    pub scalars: Vec<Value>,
    /// Of the inputs, and then of each value of each output.
    pub shapes: Vec<Dims>,
    pub(crate) when: Instant,
}

thread_local! {
    /// Inside [`profiled`], the place for the profile.
    static WANTED: RefCell<Option<Option<Profile>>> = const { RefCell::new(None) };
}

/// Does `work`, and gives the profile of the last pipeline that it ran in place of printing it.
pub fn profiled<T>(work: impl FnOnce() -> T) -> (T, Option<Profile>) {
    let outer = WANTED.replace(Some(None));
    (work(), WANTED.replace(outer).flatten())
}

pub fn unprofiled(target: &Target) -> Target {
    target.without(Feature::Profile).without(Feature::ProfileByTimer)
}

/// Measures and reports a run of a module that was lowered with `profile`.
pub(crate) fn record(module: &Module, run: impl FnOnce(&Recorder) -> Result<()>) -> Result<Profile> {
    let funcs = module.services.iter().find_map(|service| match service {
        Service::Profile(Probe::Mark { funcs }) => Some(&funcs[..]),
        _ => None,
    });
    let funcs = funcs.unwrap_or_default();
    let (recorder, finished) = (Recorder::new(funcs.len()), AtomicBool::new(false));
    std::thread::scope(|scope| {
        // Without this thread the statements at the root are still timed.
        let sampler = std::thread::Builder::new().spawn_scoped(scope, || recorder.sample_until(&finished));
        lock(&recorder.clock).lap_start = Instant::now();
        let outcome = run(&recorder);
        recorder.end_host_work();
        finished.store(true, Relaxed);
        sampler.iter().for_each(|sampler| sampler.thread().unpark());
        outcome
    })?;
    let output = module.buffers.iter().find(|buffer| buffer.is_output);
    let profile = recorder.finish(output.map_or("", |output| output.symbol.name()), funcs);
    if WANTED.with_borrow_mut(|wanted| wanted.as_mut().map(|place| *place = Some(profile.clone()))).is_none() {
        print_line(profile.to_string());
    }
    Ok(profile)
}

/// On a cache line of its own, since a thread writes it in its inner loops.
#[repr(align(128))]
struct Place(AtomicU32);

/// Where one thread's code keeps the Func that it is working on.
pub(crate) struct Mark(Arc<Place>);

impl Mark {
    pub fn handle(&self) -> u64 {
        self.0.0.as_ptr().expose_provenance() as u64
    }

    pub fn clear(&self) {
        self.0.0.store(IDLE, Relaxed);
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        self.clear();
    }
}

#[derive(Default)]
#[repr(align(128))]
struct Usage {
    live: AtomicU64,
    peak: AtomicU64,
    allocations: AtomicU64,
    allocated: AtomicU64,
}

/// Seconds, and the sum of seconds over threads.
#[derive(Clone, Copy, Default)]
struct Time {
    elapsed: f64,
    busy: f64,
}

struct Clock {
    places: Vec<Arc<Place>>,
    lap_start: Instant,
    /// The Func that the statement at the root is for.
    step: usize,
    samples: u64,
    /// For each Func, what the samples of this lap saw.
    sampled: Vec<Time>,
    /// For each Func, and then for copies.
    spent: Vec<Time>,
}

pub(crate) struct Recorder {
    clock: Mutex<Clock>,
    /// For each Func, and then for all.
    usage: Vec<Usage>,
}

impl Clock {
    /// Gives the time since the last lap to `row`, or else to those that samples saw, or else to the step.
    fn lap(&mut self, row: Option<usize>) {
        let now = Instant::now();
        let elapsed = (now - std::mem::replace(&mut self.lap_start, now)).as_secs_f64();
        let seen: f64 = self.sampled.iter().map(|time| time.elapsed).sum();
        if row.is_some() || seen == 0.0 {
            self.spent[row.unwrap_or(self.step)].add(Time { elapsed, busy: elapsed }, 1.0);
        } else {
            self.spent.iter_mut().zip(&self.sampled).for_each(|(spent, time)| spent.add(*time, elapsed / seen));
        }
        self.sampled.fill(Time::default());
    }
}

impl Time {
    fn add(&mut self, other: Self, times: f64) {
        self.elapsed += other.elapsed * times;
        self.busy += other.busy * times;
    }

    fn threads(self) -> f64 {
        if self.elapsed > 0.0 { self.busy / self.elapsed } else { 0.0 }
    }
}

impl Recorder {
    fn new(funcs: usize) -> Self {
        let (sampled, spent) = (vec![Time::default(); funcs], vec![Time::default(); funcs + 1]);
        let clock = Clock { places: Vec::new(), lap_start: Instant::now(), step: 0, samples: 0, sampled, spent };
        Self { clock: clock.into(), usage: (0..=funcs).map(|_| Usage::default()).collect() }
    }

    pub fn mark(&self) -> Mark {
        let places = &mut lock(&self.clock).places;
        let unused = places.iter().find(|place| Arc::strong_count(place) == 1).cloned();
        Mark(unused.unwrap_or_else(|| places.push_mut(Place(IDLE.into()).into()).clone()))
    }

    pub fn begin_step(&self, func: usize) {
        let mut clock = lock(&self.clock);
        clock.lap(None);
        clock.step = func;
    }

    pub fn end_host_work(&self) {
        lock(&self.clock).lap(None);
    }

    pub fn end_copies(&self) {
        lock(&self.clock).lap(Some(self.usage.len() - 1));
    }

    pub fn end_kernel(&self, mark: Option<&Mark>) {
        let func = mark.map(|mark| mark.0.0.load(Relaxed)).filter(|func| *func != IDLE);
        lock(&self.clock).lap(func.map(|func| func as usize));
    }

    pub fn hold(&self, func: usize, bytes: i64) {
        for usage in [&self.usage[func], &self.usage[self.usage.len() - 1]] {
            let live = usage.live.fetch_add(bytes as u64, Relaxed).wrapping_add(bytes as u64);
            if live > usage.peak.load(Relaxed) {
                usage.peak.fetch_max(live, Relaxed);
            }
        }
        if bytes > 0 {
            self.usage[func].allocations.fetch_add(1, Relaxed);
            self.usage[func].allocated.fetch_add(bytes as u64, Relaxed);
        }
    }

    fn sample_until(&self, finished: &AtomicBool) {
        let (start, mut busy) = (Instant::now(), Vec::new());
        while !finished.load(Relaxed) {
            let interval = (start.elapsed() / 20).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
            let mut clock = lock(&self.clock);
            busy.clear();
            busy.extend(clock.places.iter().map(|place| place.0.load(Relaxed)).filter(|func| *func != IDLE));
            let share = Time { elapsed: 1.0 / busy.len() as f64, busy: 1.0 };
            busy.iter().for_each(|func| clock.sampled[*func as usize].add(share, interval.as_secs_f64()));
            clock.samples += u64::from(!busy.is_empty());
            drop(clock);
            std::thread::park_timeout(interval);
        }
    }

    fn finish(&self, name: &str, funcs: &[(String, u64)]) -> Profile {
        let (clock, mut total) = (lock(&self.clock), Time::default());
        clock.spent.iter().for_each(|time| total.add(*time, 1.0));
        let func = |((name, stack_bytes), (time, usage)): (&(String, u64), (&Time, &Usage))| FuncProfile {
            name: name.clone(),
            time: Duration::from_secs_f64(time.elapsed),
            threads: time.threads(),
            peak_bytes: usage.peak.load(Relaxed),
            allocations: usage.allocations.load(Relaxed),
            allocated_bytes: usage.allocated.load(Relaxed),
            stack_bytes: *stack_bytes,
        };
        Profile {
            name: name.to_owned(),
            time: Duration::from_secs_f64(total.elapsed),
            copy_time: Duration::from_secs_f64(clock.spent[funcs.len()].elapsed),
            samples: clock.samples,
            threads: total.threads(),
            peak_bytes: self.usage[funcs.len()].peak.load(Relaxed),
            funcs: funcs.iter().zip(clock.spent.iter().zip(&self.usage)).map(func).collect(),
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const COPIES: &str = "device copies";
        let Self { name, samples, threads, peak_bytes, .. } = self;
        let (total, is_parallel) = (self.time.as_secs_f64() * 1e3, *threads > 1.0005);
        write!(f, "{name}\n total time: {total:.6} ms  samples: {samples}  runs: 1  time per run: {total:.6} ms")?;
        if is_parallel {
            write!(f, "\n average threads used: {threads:.6}")?;
        }
        let allocations: u64 = self.funcs.iter().map(|func| func.allocations).sum();
        write!(f, "\n heap allocations: {allocations}  peak heap usage: {peak_bytes} bytes")?;
        let width = self.funcs.iter().map(|func| func.name.chars().count()).fold(COPIES.len(), usize::max) + 1;
        let begin = |name: &str, time: Duration| {
            let ms = time.as_secs_f64() * 1e3;
            format!("\n    {:width$} {ms:10.3}ms ({:4.1}%)", format!("{name}:"), 100.0 * ms / total.max(1e-9))
        };
        for func in &self.funcs {
            f.write_str(&begin(&func.name, func.time))?;
            if is_parallel {
                write!(f, "   threads: {:.3}", func.threads)?;
            }
            if let Some(mean) = func.allocated_bytes.checked_div(func.allocations) {
                write!(f, "  peak: {:<10} num: {:<9} avg: {mean}", func.peak_bytes, func.allocations)?;
            }
            if func.stack_bytes > 0 {
                write!(f, "  stack: {}", func.stack_bytes)?;
            }
        }
        if self.copy_time.is_zero() { Ok(()) } else { f.write_str(&begin(COPIES, self.copy_time)) }
    }
}
