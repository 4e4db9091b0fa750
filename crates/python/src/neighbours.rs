//! The other GPU libraries of the process. `kallitype._neighbours` knows how to ask each.

use std::sync::mpsc;
use std::time::Duration;

use pyo3::prelude::*;

const MODULE: &str = "kallitype._neighbours";

/// Long enough for a library to wait for the GPU and free its cache.
const PATIENCE: Duration = Duration::from_secs(30);

/// Has them free the memory that they only cache on a GPU.
pub fn release_cached_memory(ordinal: i32) {
    // The caller may hold a buffer's lock, for which a thread that holds Python's may be waiting. So another thread
    // asks for Python's lock, and at worst the allocation fails.
    let (done, finished) = mpsc::channel::<()>();
    let release = move || {
        Python::try_attach(|py| {
            if let Err(error) = py.import(MODULE).and_then(|it| it.call_method1("release_cached_memory", (ordinal,))) {
                error.write_unraisable(py, None);
            }
        });
        drop(done);
    };
    if std::thread::Builder::new().spawn(release).is_ok() {
        let _ = finished.recv_timeout(PATIENCE);
    }
}

/// An object that keeps `stream` alive, if it is the current stream of one of them.
pub fn owner_of_stream(py: Python<'_>, ordinal: i32, stream: u64) -> PyResult<Option<Py<PyAny>>> {
    let owner = py.import(MODULE)?.call_method1("owner_of_stream", (ordinal, stream))?;
    Ok((!owner.is_none()).then(|| owner.unbind()))
}
