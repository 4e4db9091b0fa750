//! Lets Python's signal handlers run during long work, which stops if one of them raises, as Ctrl-C's does.

use std::cell::{Cell, RefCell};

use kallitype_engine::without_panic;
use kallitype_ir::{Error, Result, error, interrupt};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

thread_local! {
    /// What has stopped this thread's work, until the call raises it.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Does long work while other Python threads and signal handlers run. A panic becomes an error that `except Exception`
/// catches.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    py.detach(|| handled_during(|| without_panic(work)))
}

/// Does `work`, on a thread that has let go of the interpreter.
#[inline]
fn handled_during<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    // Only the main thread runs handlers. Another learns that once, and then leaves the interpreter alone.
    let may_be_main = Cell::new(true);
    let should_stop = || {
        let ask = |py: Python<'_>| py.check_signals().and_then(|()| is_main_thread(py));
        match may_be_main.get().then(|| Python::try_attach(ask)).flatten() {
            Some(Ok(is_main)) => may_be_main.set(is_main),
            Some(Err(raised)) => stop_with(raised),
            None => {}
        }
        false
    };
    interrupt::watched(&should_stop, work)?
}

/// Stops this thread's work, whose call then raises `raised`.
pub fn stop_with(raised: PyErr) {
    RAISED.set(Some(raised));
    interrupt::stop();
}

/// An error for the compiler to give back, on which this thread's call raises `raised`.
pub fn pass_through(raised: PyErr) -> Error {
    RAISED.set(Some(raised));
    error!(Interrupted, "Python raised an exception")
}

/// What a call that was stopped is to raise.
pub fn take_raised() -> PyErr {
    RAISED.take().unwrap_or_else(|| PyKeyboardInterrupt::new_err(()))
}

fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    let threading = py.import("threading")?;
    threading.call_method0("main_thread")?.getattr("ident")?.eq(threading.call_method0("get_ident")?)
}
