//! The handle to a pipeline that compiles itself for each class of call. Each method takes the outputs last.

use std::sync::Arc;

use kallitype_engine::{self as engine, Argument};
use kallitype_front::jit::{self, Call, Settings, allow_any_layout};
use kallitype_front::{self as front, Caller};
use kallitype_lang::schedule::Schedule;
use kallitype_runtime::View;
use pyo3::prelude::*;

use crate::automatic::Automatic;
use crate::call::{self, Arguments};
use crate::error::Result;
use crate::interpreter::{Interpreter, call_back};
use crate::parameter::{Parameter, parameters_of};
use crate::pipeline::Pipeline;
use crate::target::{Target, given};

#[pyclass(frozen)]
pub struct Jit {
    pub front: jit::Jit,
    /// Whether dimension 0 is an array's first axis, and not its last as in Halide.
    is_in_axis_order: bool,
}

#[pymethods]
impl Jit {
    #[new]
    fn new(
        pipeline: &Pipeline,
        arguments: Vec<Parameter>,
        target: Option<&Target>,
        is_in_axis_order: bool,
        keeps_schedules: bool,
    ) -> Result<Self> {
        let arguments = parameters_of(arguments);
        if is_in_axis_order {
            let mut shapes: Vec<_> = arguments.iter().flat_map(front::Parameter::shape).collect();
            for output in pipeline.0.outputs() {
                shapes.extend(output.0.output_shapes()?);
            }
            for shape in &shapes {
                allow_any_layout(shape)?;
            }
        }
        let mut algorithm = Interpreter.wait(|| pipeline.0.algorithm())?;
        algorithm.allow_any_input_strides();
        let kept = if keeps_schedules { Schedule::given_to(&algorithm) } else { Schedule::default() };
        Ok(Self {
            front: jit::Jit::new(Arc::new(algorithm), kept, &arguments, given(target).cloned())?,
            is_in_axis_order,
        })
    }

    #[getter]
    fn form_count(&self) -> usize {
        self.front.form_count()
    }

    #[pyo3(signature = (values, is_deterministic = false, allows_tf32 = false))]
    fn fill(
        &self,
        py: Python<'_>,
        values: Vec<Bound<'_, PyAny>>,
        is_deterministic: bool,
        allows_tf32: bool,
    ) -> Result<()> {
        self.run(
            py,
            Call { arguments: &self.arguments(&values)?, settings: Settings { is_deterministic, allows_tf32 } },
        )
    }

    fn schedule(&self, values: Vec<Bound<'_, PyAny>>) -> Result<Automatic> {
        let form = self.front.form(usual(&self.arguments(&values)?), Interpreter)?;
        Ok(Automatic(form.automatic.clone()))
    }

    /// Gives the Funcs' handles the schedule for such a call, and compiles nothing.
    fn attach_schedule(&self, values: Vec<Bound<'_, PyAny>>) -> Result<()> {
        let scheduler = self.front.scheduler(usual(&self.arguments(&values)?), Interpreter)?;
        Interpreter.wait(|| scheduler.schedule(0))?.attached();
        Ok(())
    }

    fn explain(&self, values: Vec<Bound<'_, PyAny>>) -> Result<String> {
        Ok(self.front.explain(usual(&self.arguments(&values)?), Interpreter)?)
    }

    fn autotune(&self, values: Vec<Bound<'_, PyAny>>, seconds: f64, progress: Py<PyAny>) -> Result<Automatic> {
        let mut report = |line: &str| call_back(|py| progress.call1(py, (line,)).map(drop));
        let form = self.front.autotune(usual(&self.arguments(&values)?), seconds, &mut report, Interpreter)?;
        Ok(Automatic(form.automatic.clone()))
    }
}

pub fn usual(arguments: &[Argument]) -> Call<'_> {
    Call { arguments, settings: Settings::default() }
}

impl Jit {
    pub fn run(&self, py: Python<'_>, call: Call<'_>) -> Result<()> {
        call::run(py, &self.front.form(call, Interpreter)?.callable, call.arguments, Vec::new)
    }

    fn arguments(&self, values: &[Bound<'_, PyAny>]) -> Result<Arguments> {
        let mut arguments = Arguments::new();
        for (position, given) in values.iter().enumerate() {
            arguments.push(match self.front.parameters().get(position) {
                Some(engine::Parameter::Scalar(param)) => Argument::Scalar(call::scalar(param, given)?),
                Some(engine::Parameter::Buffer(input)) => Argument::Buffer(self.view(input.name(), given)?),
                None => Argument::Buffer(self.view("out", given)?),
            });
        }
        Ok(arguments)
    }

    fn view(&self, name: &str, given: &Bound<'_, PyAny>) -> Result<Arc<View>> {
        let view = call::buffer(given)?.ok_or_else(|| call::no_buffer(name, given))?;
        Ok(if self.is_in_axis_order { View::reversed(view) } else { view })
    }
}
