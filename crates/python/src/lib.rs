//! The native half of the Python package. It converts values and wraps the handles of `kallitype_front`, which has the
//! rules. Halide's spelling and overloads are in `python/kallitype`.
//!
//! `_native.pyi` is generated from the signatures here, by `crates/xtask/bindings.py`.

// `install_dir` gives C++ programs a copy of this module as their library.
extern crate kallitype_c as _;

mod ahead;
mod array;
mod automatic;
mod buffer;
mod call;
mod capture;
mod chunked;
mod derivative;
mod directives;
mod dlpack;
mod error;
mod expr;
mod func;
mod generator;
mod holder;
mod inspect;
mod interpreter;
mod jit;
mod level;
mod library;
mod loops;
mod member;
mod memory;
mod neighbours;
mod parameter;
mod pipeline;
mod protocol;
mod shortcut;
mod signals;
mod stage;
mod stored;
mod tables;
mod target;
mod value;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        ahead::Module,
        automatic::{Automatic, AutoschedulerParams, load_plugin},
        buffer::{Buffer, Shared, View},
        call::Callable,
        chunked::Chunked,
        derivative::{Derivative, tangents},
        directives::Directives,
        error::{HalideError, located_error},
        expr::{Node, apply, evaluate, mux_tuples, select_tuples},
        func::{Func, FuncRef, RDom},
        generator::{Command, Generator, Registry},
        interpreter::trace,
        jit::Jit,
        level::LoopLevel,
        library::{apply_filter, apply_routine, interpolate, statistic},
        loops::{Steps, WhileLoop},
        memory::{evict_memoized, release_cached_memory, set_memoization_limit},
        parameter::{Dimension, Input, Param, Parameter, Shape},
        pipeline::Pipeline,
        protocol::refuse_masked,
        shortcut::Shortcut,
        stage::Stage,
        stored::{load, save, saved_inputs},
        tables::{directive_methods, enumerations},
        target::{Target, describe_devices, feature_for_device},
        value::{can_represent, limits, parse_types},
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        kallitype_engine::set_print_handler(Some(std::sync::Arc::new(crate::interpreter::print)));
        kallitype_runtime::on_shortage(crate::neighbours::release_cached_memory);
        // The wheel has LLVM beside this module.
        kallitype_engine::search_first(module.filename()?.extract::<std::path::PathBuf>()?.with_file_name(""));
        module.add("version", env!("CARGO_PKG_VERSION"))
    }
}
