//! The handle to a pipeline. A destination is given as buffers, or else as sizes with no buffers.

use kallitype_front::enums::StmtOutputFormat;
use kallitype_front::{self as front, Destination};
use pyo3::prelude::*;

use crate::automatic::{Automatic, AutoschedulerParams};
use crate::buffer::{Buffer, Shared};
use crate::error::Result;
use crate::expr::{Term, Word, shown};
use crate::func::{Func, funcs_of};
use crate::inspect::{ProfileFields, RemarkFields};
use crate::interpreter::{Interpreter, call_back};
use crate::member::Member;
use crate::parameter::{Input, Param, Parameter};
use crate::target::{Target, given};

#[pyclass(frozen)]
pub struct Pipeline(pub front::Pipeline);

fn buffers_of<'a>(buffers: &'a [PyRef<'_, Buffer>]) -> Vec<&'a front::Buffer> {
    buffers.iter().map(|buffer| &buffer.0).collect()
}

fn destination<'a>(buffers: &'a [&'a front::Buffer], sizes: &'a [i32]) -> Destination<'a> {
    if buffers.is_empty() { Destination::Sizes(sizes) } else { Destination::Buffers(buffers) }
}

#[pymethods]
impl Pipeline {
    #[new]
    fn new(outputs: Vec<Func>) -> Self {
        Self(front::Pipeline::new(funcs_of(outputs), Interpreter))
    }

    #[getter]
    fn outputs(&self) -> Vec<Func> {
        self.0.outputs().iter().cloned().map(Func).collect()
    }

    fn require(&self, condition: Term, message: Vec<Word>) -> Result<()> {
        Ok(self.0.require(&condition.0, &shown(message), Interpreter)?)
    }

    fn funcs(&self) -> Result<Vec<Func>> {
        Ok(self.0.funcs()?.into_iter().map(Func).collect())
    }

    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(self.0.inputs()?.into_iter().map(Input).collect())
    }

    fn params(&self) -> Result<Vec<Param>> {
        Ok(self.0.params()?.into_iter().map(Param).collect())
    }

    fn func(&self, index: i64) -> Result<Func> {
        Ok(Func(self.0.func(index)?))
    }

    fn input(&self, index: i64) -> Result<Input> {
        Ok(Input(self.0.input(index)?))
    }

    fn arguments(&self) -> Result<Vec<Parameter>> {
        Ok(self.0.arguments(Interpreter)?.into_iter().map(Parameter).collect())
    }

    fn uniquely_named_arguments(&self) -> Result<Vec<Parameter>> {
        Ok(self.0.uniquely_named_arguments(Interpreter)?.into_iter().map(Parameter).collect())
    }

    fn compile(&self, target: Option<&Target>) -> Result<()> {
        self.0.compile(given(target), Interpreter)?;
        Ok(())
    }

    fn invalidate(&self) {
        self.0.invalidate();
    }

    fn fill(&self, outputs: Vec<PyRef<'_, Buffer>>, target: Option<&Target>) -> Result<()> {
        Ok(self.0.fill(&buffers_of(&outputs), given(target), Interpreter)?)
    }

    /// As `fill`, for the commonest call, which then makes no list.
    fn fill_one(&self, output: &Buffer, target: Option<&Target>) -> Result<()> {
        Ok(self.0.fill(&[&output.0], given(target), Interpreter)?)
    }

    fn realize(&self, sizes: Vec<i32>, target: Option<&Target>) -> Result<Vec<Shared>> {
        Ok(self.0.realize(&sizes, given(target), Interpreter)?.into_iter().map(Shared).collect())
    }

    fn profile(
        &self,
        outputs: Vec<PyRef<'_, Buffer>>,
        sizes: Vec<i32>,
        target: Option<&Target>,
    ) -> Result<ProfileFields> {
        Ok(self.0.profile(destination(&buffers_of(&outputs), &sizes), given(target), Interpreter)?.into())
    }

    fn infer_input_bounds(
        &self,
        outputs: Vec<PyRef<'_, Buffer>>,
        sizes: Vec<i32>,
        target: Option<&Target>,
    ) -> Result<()> {
        Ok(self.0.infer_input_bounds(destination(&buffers_of(&outputs), &sizes), given(target), Interpreter)?)
    }

    fn loop_nest(&self, target: Option<&Target>) -> Result<String> {
        Ok(self.0.loop_nest(given(target), Interpreter)?)
    }

    fn lowered(&self, format: Member<StmtOutputFormat>, target: Option<&Target>) -> Result<String> {
        Ok(self.0.lowered(format.0, given(target), Interpreter)?)
    }

    fn remarks(&self, target: Option<&Target>) -> Result<Vec<RemarkFields>> {
        Ok(self.0.remarks(given(target), Interpreter)?.into_iter().map(RemarkFields::from).collect())
    }

    fn explain(&self, sizes: Option<Vec<i32>>, target: Option<&Target>) -> Result<String> {
        Ok(self.0.explain(sizes.as_deref(), given(target), Interpreter)?)
    }

    fn autoschedule(
        &self,
        outputs: Vec<PyRef<'_, Buffer>>,
        sizes: Vec<i32>,
        target: Option<&Target>,
    ) -> Result<Automatic> {
        Ok(Automatic(self.0.autoschedule(given(target), destination(&buffers_of(&outputs), &sizes), Interpreter)?))
    }

    fn apply_autoscheduler(&self, target: &Target, params: &AutoschedulerParams) -> Result<Automatic> {
        Ok(Automatic(self.0.apply_autoscheduler(&target.0, &params.0, Interpreter)?))
    }

    fn autotune(
        &self,
        outputs: Vec<PyRef<'_, Buffer>>,
        sizes: Vec<i32>,
        target: Option<&Target>,
        seconds: f64,
        progress: Py<PyAny>,
    ) -> Result<Automatic> {
        let mut report = |line: &str| call_back(|py| progress.call1(py, (line,)).map(drop));
        let outputs = buffers_of(&outputs);
        Ok(Automatic(self.0.autotune(
            given(target),
            seconds,
            destination(&outputs, &sizes),
            &mut report,
            Interpreter,
        )?))
    }
}
