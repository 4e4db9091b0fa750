//! Pipelines, which are planned from the schedules as they are at each use, and compiled again only after a change.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use kallitype_engine::{self as engine, IntoCompilerError, Profile, Program, bound_buffer, element_type};
use kallitype_explain::{Subject, page};
use kallitype_ir::{Feature, Location, Remark, Result, Target, error};
use kallitype_lang::algorithm::{self, Input, Param};
use kallitype_lang::check::{Checked, check};
use kallitype_lang::ops::{self, Operand, Shown};
use kallitype_lang::plan::Requirement;
use kallitype_lang::schedule::Schedule;
use kallitype_runtime::{self as runtime, View, lock};

use crate::caller::warn_of;
use crate::enums::StmtOutputFormat;
use crate::{Buffer, Caller, Func, Parameter, ProgramCache, literal, run, target};

/// Some output Funcs. Clones of the handle are the same pipeline.
#[derive(Clone)]
pub struct Pipeline(Arc<State>);

struct State {
    outputs: Vec<Func>,
    location: Location,
    requirements: Mutex<Vec<Requirement>>,
    is_traced: AtomicBool,
    cache: ProgramCache,
    /// What a run that names no target uses.
    last_target: Mutex<Option<Target>>,
}

/// Where the results of a run go.
#[derive(Clone, Copy)]
pub enum Destination<'a> {
    /// One for each value of each output.
    Buffers(&'a [&'a Buffer]),
    /// New buffers that have these extents.
    Sizes(&'a [i32]),
}

/// The algorithm.
impl Pipeline {
    pub fn new(outputs: Vec<Func>, caller: impl Caller) -> Self {
        Self::with_requirements(outputs, Vec::new(), caller)
    }

    pub(crate) fn with_requirements(outputs: Vec<Func>, requirements: Vec<Requirement>, caller: impl Caller) -> Self {
        Self(Arc::new(State {
            outputs,
            location: caller.location(),
            requirements: Mutex::new(requirements),
            is_traced: AtomicBool::new(false),
            cache: ProgramCache::default(),
            last_target: Mutex::default(),
        }))
    }

    pub fn outputs(&self) -> &[Func] {
        &self.0.outputs
    }

    /// Makes a run fail with `message` unless `condition` holds of its arguments.
    pub fn require(&self, condition: &Operand, message: &[Shown], caller: impl Caller) -> Result<()> {
        let requirement = requirement(condition, message, caller)?;
        algorithm::Pipeline::check_requirement(&self.output_funcs(), &requirement)?;
        lock(&self.0.requirements).push(requirement);
        self.invalidate();
        Ok(())
    }

    /// Has the start and the end of each run traced, even if no Func is.
    pub fn trace(&self) {
        self.0.is_traced.store(true, Ordering::Relaxed);
        self.invalidate();
    }

    /// The algorithm as it is now.
    pub fn algorithm(&self) -> Result<algorithm::Pipeline> {
        let requirements = lock(&self.0.requirements).clone();
        let mut algorithm = algorithm::Pipeline::new(&self.output_funcs(), &self.0.location)?;
        for requirement in requirements {
            algorithm = algorithm.with_requirement(requirement)?;
        }
        Ok(algorithm)
    }

    fn output_funcs(&self) -> Vec<algorithm::Func> {
        self.outputs().iter().map(|func| func.0.clone()).collect()
    }

    /// Every Func, producers first.
    pub fn funcs(&self) -> Result<Vec<Func>> {
        Ok(self.algorithm()?.funcs().iter().map(|node| Func(node.func.clone())).collect())
    }

    /// Every input, embedded ones too, in the order of first use.
    pub fn inputs(&self) -> Result<Vec<Input>> {
        Ok(self.algorithm()?.arguments().inputs.iter().map(|entry| entry.input.clone()).collect())
    }

    /// Every parameter that the algorithm uses, in the order of first use.
    pub fn params(&self) -> Result<Vec<Param>> {
        Ok(self.algorithm()?.arguments().params.iter().map(|(param, _)| param.clone()).collect())
    }

    pub fn func(&self, index: i64) -> Result<Func> {
        numbered(self.funcs()?, "Funcs", index)
    }

    pub fn input(&self, index: i64) -> Result<Input> {
        numbered(self.inputs()?, "inputs", index)
    }

    /// The inputs that callers pass and then the parameters, each in the order of their names.
    pub fn arguments(&self, caller: impl Caller) -> Result<Vec<Parameter>> {
        let used = caller.wait(|| self.check(&target::with_every_gpu()?))?.arguments;
        let inputs = used.inputs.into_iter().map(|entry| entry.input).filter(|input| !input.is_embedded());
        let mut arguments: Vec<_> = inputs.map(Parameter::Input).collect();
        arguments.extend(used.params.into_iter().map(|(param, _)| Parameter::Scalar(param)));
        arguments.sort_by_cached_key(|each| (matches!(each, Parameter::Scalar(_)), each.name().to_owned()));
        Ok(arguments)
    }

    /// As [`arguments`](Self::arguments), for a caller that tells them apart by name.
    pub fn uniquely_named_arguments(&self, caller: impl Caller) -> Result<Vec<Parameter>> {
        let arguments = self.arguments(caller)?;
        let names: Vec<&str> = arguments.iter().map(Parameter::name).collect();
        if names.iter().enumerate().any(|(index, name)| names[..index].contains(name)) {
            let names = names.join("', '");
            return Err(error!(
                Argument,
                "the arguments ['{names}'] cannot be told apart by name; rename one, or use infer_arguments"
            ));
        }
        Ok(arguments)
    }
}

/// Compiling.
impl Pipeline {
    /// Plans the pipeline as it is scheduled now.
    pub fn check(&self, target: &Target) -> Result<Checked> {
        let algorithm = self.algorithm()?;
        let mut checked = check(&algorithm, &Schedule::attached_to(&algorithm), target)?;
        checked.plan.is_traced = self.0.is_traced.load(Ordering::Relaxed);
        Ok(checked)
    }

    /// The target given; if that is unspecified, the one that was given last, or else the environment's.
    fn target(&self, given: Option<&Target>) -> Result<Target> {
        match target::specified(given) {
            Some(target) => Ok(target.clone()),
            None => lock(&self.0.last_target).clone().map_or_else(Target::jit_from_environment, Ok),
        }
    }

    /// As [`target`](Self::target), and later calls then default to the one given.
    pub fn use_target(&self, given: Option<&Target>) -> Result<Target> {
        if let Some(target) = target::specified(given) {
            *lock(&self.0.last_target) = Some(target.clone());
        }
        self.target(given)
    }

    pub fn is_compiled_for(&self, target: &Target) -> bool {
        self.0.cache.current(target).is_some()
    }

    /// The code for the schedule as it is now.
    pub fn program(&self, target: &Target, caller: impl Caller) -> Result<Arc<Program>> {
        if let Some(program) = self.0.cache.current(target) {
            return Ok(program);
        }
        let mut warnings = Vec::new();
        let check = || {
            let checked = self.check(target)?;
            warnings.clone_from(&checked.plan.warnings);
            Ok(checked)
        };
        let program = caller.wait(|| self.0.cache.get(target, check))?;
        warn_of(&warnings, caller)?;
        Ok(program)
    }

    /// Compiles now, for later runs.
    pub fn compile(&self, target: Option<&Target>, caller: impl Caller) -> Result<Arc<Program>> {
        self.program(&self.use_target(Some(&target::or_jit(target)?))?, caller)
    }

    /// Drops the compiled code.
    pub fn invalidate(&self) {
        self.0.cache.clear();
    }
}

/// Running. If a buffer has no memory, nothing is computed, and it takes the shape that it needs.
impl Pipeline {
    pub fn fill(&self, outputs: &[&Buffer], target: Option<&Target>, caller: impl Caller) -> Result<()> {
        fill(&*self.program(&self.use_target(target)?, caller)?, outputs, caller)
    }

    pub fn realize(&self, sizes: &[i32], target: Option<&Target>, caller: impl Caller) -> Result<Vec<runtime::Buffer>> {
        realize(&*self.program(&self.use_target(target)?, caller)?, sizes, caller)
    }

    /// Runs with the profiler on, and silent.
    pub fn profile(
        &self,
        destination: Destination<'_>,
        target: Option<&Target>,
        caller: impl Caller,
    ) -> Result<Profile> {
        let program = self.program(&self.use_target(target)?.with(Feature::Profile), caller)?;
        let (outcome, profile) = engine::profiled(|| match destination {
            Destination::Buffers(outputs) => fill(&program, outputs, caller),
            Destination::Sizes(sizes) => realize(&program, sizes, caller).map(drop),
        });
        outcome?;
        profile.ok_or_else(|| {
            error!(Argument, "nothing ran, so there is no profile: the output is empty, or a Buffer has no memory")
        })
    }

    /// Binds each unbound input to a new buffer, as large as computing `destination` needs.
    pub fn infer_input_bounds(
        &self,
        destination: Destination<'_>,
        target: Option<&Target>,
        caller: impl Caller,
    ) -> Result<()> {
        let program = self.compile(target, caller)?;
        let outputs = match destination {
            Destination::Buffers(outputs) => outputs,
            Destination::Sizes(sizes) => return program.infer_input_bounds(&program.output_shapes(sizes)?).map(drop),
        };
        let views = outputs.iter().map(|output| output.view()).collect::<Result<Vec<_>>>()?;
        let shapes = program.infer_input_bounds(&views)?;
        for (output, (argument, dims)) in outputs.iter().zip(program.executable().outputs().iter().zip(&shapes)) {
            if !output.view()?.is_allocated() {
                output.handle().assign(runtime::Buffer::unallocated(element_type(argument.ty), dims).lift()?.view());
            }
        }
        Ok(())
    }
}

/// Seeing inside. None of these runs anything.
impl Pipeline {
    /// Where each Func is computed and stored. With no target, every schedule can be shown.
    pub fn loop_nest(&self, target: Option<&Target>, caller: impl Caller) -> Result<String> {
        let target = target.cloned().map_or_else(target::with_every_gpu, Ok)?;
        caller.wait(|| Ok(self.check(&target)?.plan.loop_nest()))
    }

    /// The loops and statements that the pipeline compiles to, ahead of time.
    pub fn lowered(&self, format: StmtOutputFormat, target: Option<&Target>, caller: impl Caller) -> Result<String> {
        let target = target::or_ahead(target)?;
        match format {
            StmtOutputFormat::HTML => self.explain(None, Some(&target), caller),
            StmtOutputFormat::Text => {
                caller.wait(|| Ok(engine::lower(&self.check(&target)?.plan, &target)?.to_string()))
            }
        }
    }

    /// The optimisations that were given up on, for the target that a run would use.
    pub fn remarks(&self, target: Option<&Target>, caller: impl Caller) -> Result<Vec<Remark>> {
        let target = self.target(target)?;
        caller.wait(|| Ok(engine::lower(&self.check(&target)?.plan, &target)?.remarks))
    }

    /// One HTML page, with the last profile of this schedule if there is one.
    pub fn explain(&self, sizes: Option<&[i32]>, target: Option<&Target>, caller: impl Caller) -> Result<String> {
        caller.wait(|| {
            let algorithm = self.algorithm()?;
            let target = &self.target(target)?;
            let schedule = &Schedule::attached_to(&algorithm);
            let checked = &check(&algorithm, schedule, target)?;
            let run = self.0.cache.last_run(&checked.plan, target);
            page(Subject { checked, schedule, target, sizes, run: run.as_deref() })
        })
    }
}

pub(crate) fn requirement(condition: &Operand, message: &[Shown], caller: impl Caller) -> Result<Requirement> {
    let (message, shown) = ops::message(message);
    Ok(Requirement { condition: literal::alone(condition, caller)?, message, shown, location: caller.location() })
}

fn numbered<T>(mut all: Vec<T>, what: &str, index: i64) -> Result<T> {
    match usize::try_from(index) {
        Ok(index) if index < all.len() => Ok(all.swap_remove(index)),
        _ => Err(error!(Argument, "the pipeline has {} {what}, so none is number {index}", all.len())),
    }
}

fn fill(program: &Program, outputs: &[&Buffer], caller: impl Caller) -> Result<()> {
    let executable = program.executable();
    let scalars = program.scalars()?;
    let mut views = program.input_views()?;
    let wanted = executable.outputs().len();
    if outputs.len() != wanted {
        return Err(error!(Argument, "the pipeline has {wanted} output buffers, but was given {}", outputs.len()));
    }
    for output in outputs {
        views.push(output.view()?);
    }
    if run::is_query(&views) {
        return answer_query(program, &views, outputs);
    }
    run::fill(executable, &scalars, &views, caller)
}

fn realize(program: &Program, sizes: &[i32], caller: impl Caller) -> Result<Vec<runtime::Buffer>> {
    let executable = program.executable();
    let scalars = program.scalars()?;
    let inputs = program.input_views()?;
    if run::is_query(&inputs) {
        let outputs = program.output_shapes(sizes)?;
        answer_query(program, &[&inputs[..], &outputs].concat(), &[])?;
        return Ok(outputs.into_iter().map(runtime::Buffer::from).collect());
    }
    caller.before_run(&inputs, 0)?;
    caller.wait(|| run::in_stream_order(executable, &inputs, || executable.realize(&scalars, &inputs, sizes)))
}

fn answer_query(program: &Program, views: &[Arc<View>], outputs: &[&Buffer]) -> Result<()> {
    let mut buffers: Vec<_> = program.inputs().iter().filter_map(bound_buffer).map(Arc::unwrap_or_clone).collect();
    buffers.extend(outputs.iter().map(|buffer| buffer.handle().clone()));
    run::answer_query(program.executable(), &program.scalars()?, views, &buffers)
}
