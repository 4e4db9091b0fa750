//! Calling compiled pipelines with Python's numbers, buffers and arrays.

use kallitype_engine::{self as engine, Argument};
use kallitype_front as front;
use kallitype_ir::error;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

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

    /// Scheduled automatically, for buffers of these sizes.
    #[staticmethod]
    fn automatic(
        pipeline: &Pipeline,
        arguments: Vec<Parameter>,
        target: &Target,
        sizes: Vec<Vec<i64>>,
        is_deterministic: bool,
    ) -> Result<Self> {
        let arguments = parameters_of(arguments);
        Ok(Self(front::Callable::automatic(&pipeline.0, &arguments, &target.0, &sizes, is_deterministic, Interpreter)?))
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
        let py = args.py();
        let mut arguments = Vec::with_capacity(args.len());
        for (index, given) in args.iter_borrowed().enumerate() {
            arguments.push(self.argument(index, &given)?);
        }
        if let Some(capture) = Capture::of(py, &arguments)? {
            let program = self.0.0.program();
            let (scalars, views) = self.0.0.arrange(&arguments)?;
            dlpack::prepare_run(py, &views, program.executable().outputs().len())?;
            return detached(py, || capture.record(program, &scalars, &views));
        }
        let buffers = || args.iter().filter_map(|given| Some(given.cast::<Buffer>().ok()?.get().handle())).collect();
        Ok(self.0.call(&arguments, buffers, Interpreter)?)
    }

    fn argument(&self, index: usize, given: &Bound<'_, PyAny>) -> Result<Argument> {
        if let Some(engine::Parameter::Scalar(param)) = self.0.0.parameters().get(index) {
            if let Ok(value) = value_of(param.ty(), given) {
                return Ok(Argument::Scalar(value));
            }
            protocol::refuse_masked(given)?;
            let name = param.name();
            return Err(error!(Argument, "the parameter {name} is a {}: it cannot hold {given:?}", param.ty()).into());
        }
        if let Ok(buffer) = given.cast::<Buffer>() {
            return buffer.get().view().map(Argument::Buffer);
        }
        let unfit =
            || error!(Argument, "the argument {} must be a Buffer or an array, not {given:?}", self.0.names()[index]);
        Ok(Argument::Buffer(protocol::try_import(given, Holder::Call)?.ok_or_else(unfit)?))
    }
}
