//! Pipelines, which are planned from the schedules as they are at each use, and compiled again only after a change.

use std::sync::{Arc, Mutex};

use kallitype_engine::{Program, ProgramCache, bound_buffer};
use kallitype_explain::{Subject, page};
use kallitype_ir::{self as ir, Location};
use kallitype_lang::check::{Checked, check};
use kallitype_lang::plan::Requirement;
use kallitype_lang::schedule::Schedule;
use kallitype_lang::{algorithm, ops};
use kallitype_runtime::{self as runtime, View, lock};
use pyo3::prelude::*;

use crate::algorithm::Func;
use crate::argument::{Input, Param};
use crate::buffer::{Buffer, Shared};
use crate::call::{answer_query, in_turn};
use crate::dlpack;
use crate::error::{Result, detached, user_line, warn_of};
use crate::expr::{Term, words};
use crate::inspect::{self, ProfileFields};
use crate::target::Target;

#[pyclass(frozen)]
pub struct Pipeline {
    #[pyo3(get)]
    pub outputs: Vec<Func>,
    location: Location,
    requirements: Mutex<Vec<Requirement>>,
    cache: ProgramCache,
    /// What a run that names no target uses.
    last_target: Mutex<Option<ir::Target>>,
}

impl Pipeline {
    pub fn of(py: Python<'_>, algorithm: &algorithm::Pipeline) -> Self {
        let outputs = algorithm.outputs().iter().map(|output| Func(algorithm.funcs()[output.func.0].func.clone()));
        Self { requirements: algorithm.requirements().to_vec().into(), ..Self::new(py, outputs.collect()) }
    }

    pub fn algorithm(&self) -> ir::Result<algorithm::Pipeline> {
        let outputs: Vec<_> = self.outputs.iter().map(|func| func.0.clone()).collect();
        let requirements = lock(&self.requirements).clone();
        let bare = algorithm::Pipeline::new(&outputs, &self.location)?;
        requirements.into_iter().try_fold(bare, algorithm::Pipeline::with_requirement)
    }

    pub fn check(&self, target: &ir::Target) -> ir::Result<Checked> {
        let algorithm = self.algorithm()?;
        check(&algorithm, &Schedule::attached_to(&algorithm), target)
    }

    /// The target given; if that is unspecified, the one used last or else the environment's.
    fn target(&self, given: Option<&Target>) -> ir::Result<ir::Target> {
        let given = specified(given).cloned().or_else(|| lock(&self.last_target).clone());
        given.map_or_else(ir::Target::jit_from_environment, Ok)
    }

    /// The code for [`Self::target`].
    pub fn program(&self, py: Python<'_>, given: Option<&Target>) -> Result<Arc<Program>> {
        let target = self.target(given)?;
        if specified(given).is_some() {
            *lock(&self.last_target) = Some(target.clone());
        }
        if let Some(program) = self.cache.current(&target) {
            return Ok(program);
        }
        let mut warnings = Vec::new();
        let check = || self.check(&target).inspect(|checked| warnings.clone_from(&checked.plan.warnings));
        let program = detached(py, || self.cache.get(&target, check))?;
        warn_of(&warnings)?;
        Ok(program)
    }
}

fn specified(target: Option<&Target>) -> Option<&ir::Target> {
    target.map(|target| &target.0).filter(|target| target.arch != ir::Arch::Unknown)
}

/// Answers a bounds query, if any of the program's buffers has no memory.
fn query(program: &Program, views: &[Arc<View>], outputs: &[PyRef<'_, Buffer>]) -> Result<()> {
    let inputs = program.inputs().iter().filter_map(bound_buffer).map(Arc::unwrap_or_clone);
    let buffers: Vec<_> = inputs.chain(outputs.iter().map(|buffer| buffer.handle())).collect();
    Ok(answer_query(program.executable(), &program.scalars()?, views, &buffers)?)
}

#[pymethods]
impl Pipeline {
    #[new]
    fn new(py: Python<'_>, outputs: Vec<Func>) -> Self {
        let (requirements, cache, last_target) = Default::default();
        Self { outputs, location: user_line(py), requirements, cache, last_target }
    }

    fn require(&self, py: Python<'_>, condition: Term, message: Vec<Bound<'_, PyAny>>) -> Result<()> {
        let (message, shown) = ops::message(&words(&message)?);
        let requirement = Requirement { condition: condition.expr()?, message, shown, location: user_line(py) };
        let outputs: Vec<_> = self.outputs.iter().map(|func| func.0.clone()).collect();
        algorithm::Pipeline::check_requirement(&outputs, &requirement)?;
        lock(&self.requirements).push(requirement);
        self.invalidate();
        Ok(())
    }

    fn invalidate(&self) {
        self.cache.clear();
    }

    /// Every Func, producers first.
    fn funcs(&self) -> Result<Vec<Func>> {
        Ok(self.algorithm()?.funcs().iter().map(|node| Func(node.func.clone())).collect())
    }

    /// Every input, embedded ones too, in the order of first use.
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(self.algorithm()?.arguments().inputs.iter().map(|entry| Input(entry.input.clone())).collect())
    }

    /// Every parameter that the algorithm uses, in the order of first use.
    fn params(&self) -> Result<Vec<Param>> {
        Ok(self.algorithm()?.arguments().params.iter().map(|(param, _)| Param(param.clone())).collect())
    }

    /// The inputs that callers pass, and the parameters.
    fn arguments(&self, py: Python<'_>, target: &Target) -> Result<(Vec<Input>, Vec<Param>)> {
        let arguments = detached(py, || self.check(&target.0))?.arguments;
        let inputs = arguments.inputs.into_iter().map(|entry| entry.input).filter(|input| !input.is_embedded());
        Ok((inputs.map(Input).collect(), arguments.params.into_iter().map(|(param, _)| Param(param)).collect()))
    }

    fn loop_nest(&self, py: Python<'_>, target: &Target) -> Result<String> {
        detached(py, || Ok(self.check(&target.0)?.plan.loop_nest()))
    }

    fn lowered(&self, py: Python<'_>, target: &Target) -> Result<String> {
        detached(py, || Ok(kallitype_engine::lower(&self.check(&target.0)?.plan, &target.0)?.to_string()))
    }

    fn compile(&self, py: Python<'_>, target: Option<&Target>) -> Result<()> {
        self.program(py, target).map(drop)
    }

    /// Calls `realize`, which is to run this pipeline on the last target, with the profiler on and silent.
    fn profile(&self, realize: Bound<'_, PyAny>, target: Option<&Target>) -> Result<Option<ProfileFields>> {
        let before = lock(&self.last_target).clone();
        let profiled = self.target(target)?.with(ir::Feature::Profile);
        *lock(&self.last_target) = Some(profiled);
        let (outcome, profile) = kallitype_engine::profiled(|| realize.call0());
        *lock(&self.last_target) = specified(target).cloned().or(before);
        outcome?;
        Ok(profile.map(inspect::fields))
    }

    /// One HTML page, with the last profile of this schedule if there is one.
    fn explain(&self, py: Python<'_>, sizes: Option<Vec<i32>>, target: Option<&Target>) -> Result<String> {
        detached(py, || {
            let (algorithm, target) = (self.algorithm()?, &self.target(target)?);
            let schedule = &Schedule::attached_to(&algorithm);
            let checked = &check(&algorithm, schedule, target)?;
            let run = self.cache.last_run(&checked.plan, target);
            page(Subject { checked, schedule, target, sizes: sizes.as_deref(), run: run.as_deref() })
        })
    }

    /// Fills `outputs`.
    fn run(&self, py: Python<'_>, outputs: Vec<PyRef<'_, Buffer>>, target: Option<&Target>) -> Result<()> {
        let program = self.program(py, target)?;
        let (executable, scalars, mut views) = (program.executable(), program.scalars()?, program.input_views()?);
        if outputs.len() != executable.outputs().len() {
            let (has, given) = (executable.outputs().len(), outputs.len());
            return Err(ir::error!(Argument, "the pipeline has {has} output buffers, but was given {given}").into());
        }
        for output in &outputs {
            views.push(output.view()?);
        }
        if !views.iter().all(|view| view.is_allocated()) {
            return query(&program, &views, &outputs);
        }
        dlpack::prepare_run(py, &views, outputs.len())?;
        detached(py, || in_turn(executable, &views, || executable.run(&scalars, &views)))
    }

    /// Computes new buffers of these sizes.
    fn realize(&self, py: Python<'_>, sizes: Vec<i32>, target: Option<&Target>) -> Result<Vec<Shared>> {
        let program = self.program(py, target)?;
        let (executable, scalars, inputs) = (program.executable(), program.scalars()?, program.input_views()?);
        let buffers = if inputs.iter().all(|view| view.is_allocated()) {
            dlpack::prepare_run(py, &inputs, 0)?;
            detached(py, || in_turn(executable, &inputs, || executable.realize(&scalars, &inputs, &sizes)))?
        } else {
            let outputs = program.output_shapes(&sizes)?;
            query(&program, &[&inputs[..], &outputs].concat(), &[])?;
            outputs.into_iter().map(runtime::Buffer::from).collect()
        };
        Ok(buffers.into_iter().map(Shared).collect())
    }

    /// Binds each unbound input to a new buffer, as large as computing `outputs`, or else `sizes`, needs. An
    /// output with no memory takes the shape that it must have.
    fn infer_input_bounds(
        &self,
        py: Python<'_>,
        outputs: Vec<PyRef<'_, Buffer>>,
        sizes: Vec<i32>,
        target: Option<&Target>,
    ) -> Result<()> {
        let program = self.program(py, target)?;
        let views = match outputs.is_empty() {
            true => program.output_shapes(&sizes)?,
            false => outputs.iter().map(|buffer| buffer.view()).collect::<Result<_>>()?,
        };
        let shapes = program.infer_input_bounds(&views)?;
        for (output, (argument, dims)) in outputs.iter().zip(program.executable().outputs().iter().zip(&shapes)) {
            if !output.view()?.is_allocated() {
                let ty = kallitype_engine::element_type(argument.ty);
                output.handle().assign(runtime::Buffer::unallocated(ty, dims)?.view());
            }
        }
        Ok(())
    }
}
