//! Calling compiled pipelines with Python's numbers, buffers and arrays.

use std::sync::Arc;

use kallitype_engine::{self as engine, Argument};
use kallitype_front as front;
use kallitype_ir::{Error, Value, error};
use kallitype_lang::algorithm::Param;
use kallitype_runtime::{self as runtime, View};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;

use crate::buffer::Buffer;
use crate::capture::Capture;
use crate::dlpack;
use crate::error::{Result, detached};
use crate::generator::Generator;
use crate::holder::Holder;
use crate::interpreter::Interpreter;
use crate::parameter::{Parameter, parameters_of};
use crate::pipeline::Pipeline;
use crate::protocol;
use crate::target::{Target, given};
use crate::value::value_of;

/// Python's `Callable` extends this.
#[pyclass(frozen, subclass)]
pub struct Callable(front::Callable);

/// What a callable is compiled from.
#[derive(FromPyObject)]
enum Recipe<'py> {
    Pipeline(PyRef<'py, Pipeline>),
    Generator(PyRef<'py, Generator>),
}

#[pymethods]
impl Callable {
    /// A generator has its own arguments and target.
    #[new]
    #[pyo3(signature = (recipe, arguments = Vec::new(), target = None))]
    fn new(recipe: Recipe<'_>, arguments: Vec<Parameter>, target: Option<&Target>) -> Result<Self> {
        Ok(Self(match recipe {
            Recipe::Pipeline(pipeline) => {
                front::Callable::new(&pipeline.0, &parameters_of(arguments), given(target), Interpreter)?
            }
            Recipe::Generator(generator) => generator.0.callable(Interpreter)?,
        }))
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__(&self, args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> Result<()> {
        if kwargs.is_none() && args.len() == self.0.argument_count() {
            return self.call(args);
        }
        let mut values: Vec<_> = args.iter().collect();
        let mut keywords = Vec::new();
        for (keyword, value) in kwargs.into_iter().flatten() {
            keywords.push(keyword.extract()?);
            values.push(value);
        }
        let sources = self.0.match_arguments(args.len(), &keywords)?;
        self.call(&PyTuple::new(args.py(), sources.into_iter().map(|source| &values[source]))?)
    }
}

impl Callable {
    fn call(&self, args: &Bound<'_, PyTuple>) -> Result<()> {
        let mut arguments = Arguments::new();
        for (index, given) in args.iter_borrowed().enumerate() {
            arguments.push(match self.0.0.parameters().get(index) {
                Some(engine::Parameter::Scalar(param)) => Argument::Scalar(scalar(param, &given)?),
                _ => Argument::Buffer(buffer(&given)?.ok_or_else(|| no_buffer(self.0.names()[index], &given))?),
            });
        }
        let buffers = || args.iter().filter_map(|given| Some(given.cast::<Buffer>().ok()?.get().handle())).collect();
        run(args.py(), &self.0, &arguments, buffers)
    }
}

pub type Arguments = SmallVec<[Argument; 8]>;

/// As [`front::Callable::call`], but a call that belongs in a CUDA graph is recorded there.
pub fn run(
    py: Python<'_>,
    callable: &front::Callable,
    arguments: &[Argument],
    buffers: impl FnOnce() -> Vec<runtime::Buffer>,
) -> Result<()> {
    if let Some(capture) = Capture::of(py, arguments)? {
        let program = callable.0.program();
        let (scalars, views) = callable.0.arrange(arguments)?;
        dlpack::prepare_run(py, &views, program.executable().outputs().len())?;
        return detached(py, || capture.record(program, &scalars, &views));
    }
    Ok(callable.call(arguments, buffers, Interpreter)?)
}

pub fn scalar(param: &Param, given: &Bound<'_, PyAny>) -> Result<Value> {
    if let Ok(value) = value_of(param.ty(), given) {
        return Ok(value);
    }
    protocol::refuse_masked(given)?;
    Err(error!(Argument, "the parameter {} is a {}: it cannot hold {given:?}", param.name(), param.ty()).into())
}

/// None if `given` is neither a Buffer nor an array.
pub fn buffer(given: &Bound<'_, PyAny>) -> Result<Option<Arc<View>>> {
    match given.cast::<Buffer>() {
        Ok(buffer) => buffer.get().view().map(Some),
        Err(_) => protocol::try_import(given, Holder::Call),
    }
}

pub fn no_buffer(name: &str, given: &Bound<'_, PyAny>) -> Error {
    error!(Argument, "the argument {name} must be a Buffer or an array, not {given:?}")
}
