//! What all pipelines of the process share: where they print, the memory kept between runs, and how they stop.

use std::sync::Arc;

use crate::Result;
use crate::error::Blame;

/// Sends each line that a pipeline prints or traces to `handler`, in place of standard output.
///
/// The line ends with a newline. The handler is called on whichever thread runs the stage.
pub fn set_print_handler(handler: impl Fn(&str) + Send + Sync + 'static) {
    kallitype_engine::set_print_handler(Some(Arc::new(handler)));
}

/// Gives back the memory that the host and each device keep between runs.
pub fn release_cached_memory() {
    kallitype_engine::release_cached_memory();
}

/// Sets how many bytes of [memoized](crate::Stage::memoize) values are kept. Those used least recently go first.
pub fn set_memoization_limit(bytes: usize) {
    kallitype_engine::set_memoization_limit(bytes);
}

/// Forgets the values that were [memoized with this key](crate::Stage::memoize_with_key).
pub fn evict_memoized(key: u64) {
    kallitype_engine::evict_memoized(key);
}

/// Does `work`, but ends it with [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted) once `should_stop` says so.
///
/// While `work` schedules, compiles or runs a pipeline, this thread calls `should_stop` up to ten times a second. Other
/// threads' calls go on. Outputs may be left partly written, and the pipeline can be used again.
///
/// ```
/// # use kallitype::*;
/// # use std::time::{Duration, Instant};
/// let x = Var::new("x");
/// let [step] = RDom::new("step", [(0, 1_000_000)]).vars();
/// let slow = Func::new("slow", [x], 1.0f32);
/// slow.update(x, (slow.at(x) + &step).sin())?;
/// let pipeline = Pipeline::new([&slow])?;
/// let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
///
/// let deadline = Instant::now() + Duration::from_millis(200);
/// let result: Result<Buffer<f32, 1>> = interruptible(|| Instant::now() > deadline, || compiled.call().run([1 << 20]));
/// assert_eq!(result.unwrap_err().kind(), ErrorKind::Interrupted);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn interruptible<T>(should_stop: impl Fn() -> bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
    kallitype_ir::interrupt::watched(&should_stop, work).blame()?
}
