//! The running Python program, as `kallitype_front` sees it.

use std::cell::Cell;
use std::ffi::CString;
use std::sync::Arc;

use kallitype_front::Caller;
use kallitype_ir::interrupt::is_watched;
use kallitype_ir::{Location, Result};
use kallitype_runtime::View;
use pyo3::exceptions::{PyException, PyRuntimeWarning};
use pyo3::prelude::*;

use crate::error::{user_frame, user_line};
use crate::{dlpack, signals};

#[derive(Clone, Copy)]
pub struct Interpreter;

impl Caller for Interpreter {
    fn location(self) -> Location {
        Python::attach(user_line)
    }

    /// Gives a `RuntimeWarning` that points to the user's line.
    fn warn(self, message: &str) -> Result<()> {
        call_back(|py| {
            let depth = user_frame(py).map_or(1, |frame| frame.depth);
            PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &CString::new(message.replace('\0', " "))?, depth)
        })
    }

    fn minds_lost_digits(self) -> bool {
        !IS_TRACING.get()
    }

    fn wait<T: Send>(self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        Python::attach(|py| signals::detached(py, work))
    }

    fn before_run(self, views: &[Arc<View>], output_count: usize) -> Result<()> {
        call_back(|py| Ok(dlpack::prepare_run(py, views, output_count)?))
    }
}

thread_local! {
    static IS_TRACING: Cell<bool> = const { Cell::new(false) };
}

/// Calls a function that `jit` was given, whose floats are NumPy's and not Halide's.
#[pyfunction]
pub fn trace<'py>(function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let was_tracing = IS_TRACING.replace(true);
    let result = function.call0();
    IS_TRACING.set(was_tracing);
    result
}

/// Runs Python on behalf of the compiler. What it raises comes out of the call into this module that led here.
pub fn call_back<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    Python::attach(work).map_err(signals::pass_through)
}

/// Writes to `sys.stdout`, so that notebooks and `redirect_stdout` see what a pipeline prints.
pub fn print(text: &str) {
    Python::try_attach(|py| {
        let stream = py.import("sys").and_then(|sys| sys.getattr("stdout"));
        match stream.and_then(|stream| stream.call_method1("write", (text,))) {
            Ok(_) => {}
            // Writing runs signal handlers, so Ctrl-C can arrive here.
            Err(error) if !error.is_instance_of::<PyException>(py) && is_watched() => signals::stop_with(error),
            Err(error) => error.write_unraisable(py, None),
        }
    });
}
