//! Running compiled pipelines on Python's buffers and arrays.

use std::sync::Arc;

use kallitype_engine::{self as engine, Argument, Executable, IntoCompilerError, Parameter};
use kallitype_ir::{self as ir, Value, error};
use kallitype_runtime::{self as runtime, Turns, View};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::argument::{Input, Param};
use crate::automatic;
use crate::buffer::Buffer;
use crate::capture::Capture;
use crate::dlpack;
use crate::error::{Result, detached, user_line};
use crate::pipeline::Pipeline;
use crate::protocol::{self, Holder};
use crate::target::Target;
use crate::value::value_of;

/// Does `run` after the work that other libraries have queued on any of `views`, and before their work to come.
pub fn in_turn<T>(executable: &Executable, views: &[Arc<View>], run: impl FnOnce() -> ir::Result<T>) -> ir::Result<T> {
    if executable.module().target.default_gpu_api().is_none() {
        return run();
    }
    let turns = Turns::take(views.iter().filter_map(|view| Some(&**view.storage().ok()?))).lift()?;
    // A run that fails may have queued some of its work.
    let result = run();
    turns.finish().lift()?;
    result
}

/// Gives each of `buffers` that has no memory, and whose view is among `views`, the shape that the pipeline needs.
pub fn answer_query(
    executable: &Executable,
    scalars: &[Value],
    views: &[Arc<View>],
    buffers: &[runtime::Buffer],
) -> ir::Result<()> {
    let answers = executable.module().buffers.iter().zip(executable.answer_query(scalars, views)?);
    for (view, (argument, dims)) in views.iter().zip(answers) {
        for buffer in buffers.iter().filter(|buffer| !view.is_allocated() && Arc::ptr_eq(&buffer.view(), view)) {
            buffer.assign(runtime::Buffer::unallocated(engine::element_type(argument.ty), &dims).lift()?.view());
        }
    }
    Ok(())
}

#[derive(FromPyObject)]
pub enum Declared {
    Scalar(Param),
    Buffer(Input),
}

/// Python's `Callable` extends this.
#[pyclass(frozen, subclass)]
pub struct Callable(engine::Callable);

impl Callable {
    fn of(program: Arc<engine::Program>, arguments: Vec<Declared>) -> Result<Self> {
        let parameter = |declared| match declared {
            Declared::Scalar(param) => Parameter::Scalar(param.0),
            Declared::Buffer(input) => Parameter::Buffer(input.0),
        };
        Ok(Self(engine::Callable::new(program, arguments.into_iter().map(parameter).collect())?))
    }

    fn argument(&self, index: usize, given: &Bound<'_, PyAny>) -> Result<Argument> {
        if let Some(Parameter::Scalar(param)) = self.0.parameters().get(index) {
            let refusal = |cause| error!(Argument, "the parameter {} is a {}: {cause}", param.name(), param.ty());
            return match value_of(param.ty(), given) {
                Ok(value) => Ok(Argument::Scalar(value)),
                Err(_) => protocol::refuse_masked(given).and(Err(refusal(format!("it cannot hold {given:?}")).into())),
            };
        }
        if let Ok(buffer) = given.cast::<Buffer>() {
            return buffer.get().view().map(Argument::Buffer);
        }
        let unfit =
            || error!(Argument, "the argument {} must be a Buffer or an array, not {given:?}", self.names()[index]);
        Ok(Argument::Buffer(protocol::try_import(given, Holder::Call)?.ok_or_else(unfit)?))
    }
}

#[pymethods]
impl Callable {
    #[new]
    fn new(py: Python<'_>, pipeline: &Pipeline, arguments: Vec<Declared>, target: &Target) -> Result<Self> {
        Self::of(pipeline.program(py, Some(target))?, arguments)
    }

    /// Scheduled automatically, for buffers of these sizes.
    #[staticmethod]
    fn automatic(
        py: Python<'_>,
        pipeline: &Pipeline,
        arguments: Vec<Declared>,
        target: &Target,
        sizes: Vec<Vec<i64>>,
        is_deterministic: bool,
    ) -> Result<Self> {
        let inputs = arguments.iter().filter_map(|declared| match declared {
            Declared::Scalar(_) => None,
            Declared::Buffer(input) => Some(input.0.symbol().clone()),
        });
        let location = user_line(py);
        let program =
            detached(py, || automatic::compile(pipeline, inputs, &sizes, &target.0, is_deterministic, &location))?;
        Self::of(program.into(), arguments)
    }

    /// The name of each argument, the outputs included.
    #[getter(_names)]
    fn names(&self) -> Vec<String> {
        let declared = self.0.parameters().iter().map(|parameter| match parameter {
            Parameter::Scalar(param) => param.name(),
            Parameter::Buffer(input) => input.name(),
        });
        let outputs = self.0.program().executable().outputs().iter().map(|output| output.symbol.name());
        declared.chain(outputs).map(String::from).collect()
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__(this: &Bound<'_, Self>, args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> Result<()> {
        let (py, callable) = (this.py(), &this.get().0);
        let executable = callable.program().executable();
        if kwargs.is_some() || args.len() != callable.parameters().len() + executable.outputs().len() {
            return Ok(this.call_method(intern!(py, "_call_by_name"), args, kwargs).map(drop)?);
        }
        let mut arguments = Vec::with_capacity(args.len());
        for (index, given) in args.iter_borrowed().enumerate() {
            arguments.push(this.get().argument(index, &given)?);
        }
        let (scalars, views) = callable.arrange(&arguments)?;
        if !views.iter().all(|view| view.is_allocated()) {
            let buffers = args.iter().filter_map(|given| Some(given.cast::<Buffer>().ok()?.get().handle()));
            return Ok(answer_query(executable, &scalars, &views, &buffers.collect::<Vec<_>>())?);
        }
        dlpack::prepare_run(py, &views, executable.outputs().len())?;
        if let Some(capture) = Capture::of(py, &arguments)? {
            return detached(py, || capture.record(callable.program(), &scalars, &views));
        }
        detached(py, || in_turn(executable, &views, || executable.run(&scalars, &views)))
    }
}
