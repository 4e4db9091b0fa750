//! The native half of the Python package. It converts values and holds handles; Halide's spelling and overloads are
//! in `python/kallitype`, and every rule is in the compiler's crates.

mod ahead;
mod algorithm;
mod argument;
mod automatic;
mod buffer;
mod call;
mod capture;
mod chunked;
mod derivative;
mod dlpack;
mod error;
mod expr;
mod inspect;
mod memory;
mod neighbours;
mod pipeline;
mod protocol;
mod repr;
mod schedule;
mod signals;
mod stored;
mod target;
mod value;

use kallitype_ir::interrupt::is_watched;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

#[pymodule(gil_used = true)]
mod _native {
    use super::*;

    #[pymodule_export]
    use crate::{
        ahead::{Function, Library},
        algorithm::{Func, RDom},
        argument::{Input, Param, Shape},
        automatic::Automatic,
        buffer::{Buffer, Shared, View},
        call::Callable,
        chunked::Chunked,
        derivative::{Derivative, tangents},
        error::{HalideError, located_error},
        expr::{Node, apply, apply_typed, can_represent, target_query, with_message},
        memory::{evict_memoized, release_cached_memory, set_memoization_limit},
        pipeline::Pipeline,
        protocol::refuse_masked,
        schedule::{LoopLevel, Stage, clone_in, trace_input, wrap},
        stored::{load, load_with_inputs, save, saved_inputs},
        target::{Target, describe_devices, has_device},
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        kallitype_engine::set_print_handler(Some(std::sync::Arc::new(print)));
        kallitype_runtime::on_shortage(neighbours::release_cached_memory);
        // The wheel has LLVM beside this module.
        kallitype_engine::search_first(module.filename()?.extract::<std::path::PathBuf>()?.with_file_name(""));
        module.add("version", env!("CARGO_PKG_VERSION"))
    }
}

/// Writes to `sys.stdout`, so that notebooks and `redirect_stdout` see what a pipeline prints.
fn print(text: &str) {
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
