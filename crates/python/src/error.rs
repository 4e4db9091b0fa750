//! Failures as `HalideError`s that name the user's line.

use std::ffi::CString;

use kallitype_engine::without_panic;
use kallitype_ir::{Error, ErrorKind, Location, error};
use kallitype_lang::plan::Warning;
use pyo3::exceptions::{PyException, PyRuntimeWarning};
use pyo3::prelude::*;
use pyo3::{create_exception, ffi, intern};

use crate::signals;

create_exception!(kallitype, HalideError, PyException, "A program, schedule or argument was refused, or a run failed.");

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Lets `?` take the errors of Python, the compiler and the runtime alike.
pub struct Failure(PyErr);

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Error> for Failure {
    fn from(mut error: Error) -> Self {
        if error.kind == ErrorKind::Interrupted {
            return Self(signals::take_raised());
        }
        let call = Python::attach(user_line);
        // A bad argument is the fault of the call that passed it, and not of the line that declared it.
        if error.kind == ErrorKind::Argument
            && let Some(declared) = error.location.take().filter(|declared| *declared != call)
        {
            error.message += &format!(" (see {declared})");
        }
        Self(HalideError::new_err(error.at(&call).to_string()))
    }
}

impl From<kallitype_runtime::Error> for Failure {
    fn from(error: kallitype_runtime::Error) -> Self {
        error!(Argument, "{error}").into()
    }
}

/// The innermost line being run that is outside this package, and outside PyTorch, which calls operators back; and how
/// many frames out it is, counting from 1.
fn user_frame(py: Python<'_>) -> PyResult<(Location, i32)> {
    // SAFETY: the thread is attached, and the result is a borrowed frame or null.
    let mut frame = unsafe { Bound::from_borrowed_ptr_or_err(py, ffi::PyEval_GetFrame().cast()) }?;
    let mut depth = 1;
    loop {
        let globals = frame.getattr(intern!(py, "f_globals"))?;
        let package = globals.call_method1(intern!(py, "get"), (intern!(py, "__package__"),))?.str()?;
        if !matches!(package.to_string_lossy().split('.').next(), Some("kallitype" | "torch")) {
            let file = frame.getattr(intern!(py, "f_code"))?.getattr(intern!(py, "co_filename"))?.str()?;
            let line = frame.getattr(intern!(py, "f_lineno"))?.extract()?;
            return Ok((Location { file: file.to_string_lossy().into(), line }, depth));
        }
        (frame, depth) = (frame.getattr(intern!(py, "f_back"))?, depth + 1);
    }
}

pub fn user_line(py: Python<'_>) -> Location {
    user_frame(py).map_or_else(|_| Location { file: "<unknown>".into(), line: 0 }, |found| found.0)
}

/// Gives a `RuntimeWarning` that points to the user's line.
pub fn warn(message: &str) -> PyResult<()> {
    Python::attach(|py| {
        let depth = user_frame(py).map_or(1, |found| found.1);
        PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &CString::new(message.replace('\0', " "))?, depth)
    })
}

pub fn warn_of(warnings: &[Warning]) -> PyResult<()> {
    warnings.iter().try_for_each(|warning| warn(&format!("{}: {}", warning.location, warning.message)))
}

/// A `HalideError` for the Python side to raise.
#[pyfunction]
pub fn located_error(message: &str) -> PyErr {
    Failure::from(error!(Argument, "{message}")).0
}

/// Does long work while other Python threads and signal handlers run. A panic becomes an error that `except Exception` catches.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T> {
    Ok(py.detach(|| signals::handled_during(|| without_panic(work)))?)
}
