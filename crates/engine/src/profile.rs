//! What the profiler finds, and where that goes: to whoever asked for it, or else into a printed report.

use std::cell::RefCell;
use std::fmt;
use std::time::{Duration, Instant};

use kallitype_ir::{Feature, Remark, Target, Value};
use kallitype_runtime::Dims;

use crate::print::print_line;

/// The row of the report for [`Profile::copy_time`].
const COPIES: &str = "device copies";
/// A mean of more threads than this prints as more than 1.000.
const ONE_THREAD: f64 = 1.0005;

/// Where one run spent its time and memory. It prints as Halide's report does, followed by any remarks.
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
    /// The optimisations that were given up in the code that ran.
    pub remarks: Vec<Remark>,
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
    pub when: Instant,
}

/// Where the profiles of a thread's runs go.
enum Destination {
    Printed,
    /// Inside [`profiled`], which takes the last.
    Kept(Option<Profile>),
}

thread_local! {
    static DESTINATION: RefCell<Destination> = const { RefCell::new(Destination::Printed) };
}

/// Does `work`, and gives the profile of the last pipeline that it ran in place of printing it.
pub fn profiled<T>(work: impl FnOnce() -> T) -> (T, Option<Profile>) {
    let outer = DESTINATION.replace(Destination::Kept(None));
    let result = work();
    match DESTINATION.replace(outer) {
        Destination::Kept(profile) => (result, profile),
        Destination::Printed => (result, None),
    }
}

pub(crate) fn report(profile: &Profile) {
    if DESTINATION.with_borrow(|destination| matches!(destination, Destination::Printed)) {
        print_line(profile.to_string());
    } else {
        DESTINATION.set(Destination::Kept(Some(profile.clone())));
    }
}

pub fn unprofiled(target: &Target) -> Target {
    target.without(Feature::Profile).without(Feature::ProfileByTimer)
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, samples, threads, peak_bytes, .. } = self;
        let total = self.time.as_secs_f64() * 1e3;
        let is_parallel = *threads > ONE_THREAD;
        write!(f, "{name}\n total time: {total:.6} ms  samples: {samples}  runs: 1  time per run: {total:.6} ms")?;
        if is_parallel {
            write!(f, "\n average threads used: {threads:.6}")?;
        }
        let allocations: u64 = self.funcs.iter().map(|func| func.allocations).sum();
        write!(f, "\n heap allocations: {allocations}  peak heap usage: {peak_bytes} bytes")?;
        let width = self.funcs.iter().map(|func| func.name.chars().count()).fold(COPIES.len(), usize::max) + 1;
        let row_start = |name: &str, time: Duration| {
            let ms = time.as_secs_f64() * 1e3;
            format!("\n    {:width$} {ms:10.3}ms ({:4.1}%)", format!("{name}:"), 100.0 * ms / total.max(1e-9))
        };
        for func in &self.funcs {
            f.write_str(&row_start(&func.name, func.time))?;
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
        if !self.copy_time.is_zero() {
            f.write_str(&row_start(COPIES, self.copy_time))?;
        }
        for remark in &self.remarks {
            write!(f, "\n remark: {remark}")?;
        }
        Ok(())
    }
}
