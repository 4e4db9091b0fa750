//! What only a binding knows: where its user's program is, and how to talk to it.

use std::sync::Arc;

use kallitype_engine::without_panic;
use kallitype_ir::{Error, ErrorKind, Location, Result};
use kallitype_lang::plan::Warning;
use kallitype_runtime::View;

/// The program that is calling.
///
/// If one of these methods meets an exception of its own language, it keeps that, and returns an error of the kind
/// [`ErrorKind::Interrupted`]. Such an error always comes back out of the call, and the binding then raises what it kept.
pub trait Caller: Copy {
    /// The user's line that is being run.
    fn location(self) -> Location;

    fn warn(self, message: &str) -> Result<()>;

    /// Whether to warn of a float that loses digits, as Halide does.
    fn minds_lost_digits(self) -> bool {
        true
    }

    /// Whether a whole number that is given to `min` or `max` takes the type of the other operand, as in C++.
    fn coerces_limits(self) -> bool {
        false
    }

    /// Does long work, during which the language's other threads and signal handlers may run.
    fn wait<T: Send>(self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        without_panic(work)
    }

    /// Called before a pipeline runs on `views`, of which the last `output_count` are written.
    fn before_run(self, _views: &[Arc<View>], _output_count: usize) -> Result<()> {
        Ok(())
    }
}

/// `error` as the user is to see it, when it comes out of the call at `call`.
pub fn blame(mut error: Error, call: &Location) -> Error {
    // A bad argument is the fault of the call that passed it, and not of the line that declared it.
    if error.kind == ErrorKind::Argument
        && let Some(declared) = error.location.take()
        && declared != *call
    {
        error.message += &format!(" (see {declared})");
    }
    error.at(call)
}

pub(crate) fn warn_of(warnings: &[Warning], caller: impl Caller) -> Result<()> {
    for warning in warnings {
        caller.warn(&format!("{}: {}", warning.location, warning.message))?;
    }
    Ok(())
}
