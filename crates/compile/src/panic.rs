//! A bug in the compiler is an error value too.

use std::panic::{AssertUnwindSafe, catch_unwind};

use kallitype_ir::{Result, error};

/// Reports a panic as an internal error.
pub fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        Err(error!(Internal, "{}", text.unwrap_or("a panic with no message")))
    })
}
