//! Failures as `HalideError`s that name the user's line.

use kallitype_front::blame;
use kallitype_ir::{Error, ErrorKind, Location, error};
use pyo3::exceptions::PyException;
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
    fn from(error: Error) -> Self {
        if error.kind == ErrorKind::Interrupted {
            return Self(signals::take_raised());
        }
        Self(HalideError::new_err(blame(error, &Python::attach(user_line)).to_string()))
    }
}

impl From<kallitype_runtime::Error> for Failure {
    fn from(error: kallitype_runtime::Error) -> Self {
        error!(Argument, "{error}").into()
    }
}

pub struct UserFrame {
    location: Location,
    /// How many frames out it is, counting from 1.
    pub depth: i32,
}

/// The innermost line being run that is outside this package, and outside PyTorch, which calls operators back.
pub fn user_frame(py: Python<'_>) -> PyResult<UserFrame> {
    // SAFETY: the thread is attached, and the result is a borrowed frame or null.
    let mut frame = unsafe { Bound::from_borrowed_ptr_or_err(py, ffi::PyEval_GetFrame().cast()) }?;
    let mut depth = 1;
    loop {
        let globals = frame.getattr(intern!(py, "f_globals"))?;
        let package = globals.call_method1(intern!(py, "get"), (intern!(py, "__package__"),))?.str()?;
        if !matches!(package.to_string_lossy().split('.').next(), Some("kallitype" | "torch")) {
            let file = frame.getattr(intern!(py, "f_code"))?.getattr(intern!(py, "co_filename"))?.str()?;
            let line = frame.getattr(intern!(py, "f_lineno"))?.extract()?;
            return Ok(UserFrame { location: Location { file: file.to_string_lossy().into(), line }, depth });
        }
        frame = frame.getattr(intern!(py, "f_back"))?;
        depth += 1;
    }
}

pub fn user_line(py: Python<'_>) -> Location {
    user_frame(py).map_or_else(|_| Location { file: "<unknown>".into(), line: 0 }, |frame| frame.location)
}

/// A `HalideError` for the Python side to raise.
#[pyfunction]
pub fn located_error(message: &str) -> PyErr {
    Failure::from(error!(Argument, "{message}")).0
}

/// As [`signals::detached`], for a method of this module.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T> {
    Ok(signals::detached(py, work)?)
}
