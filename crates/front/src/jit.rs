//! Pipelines that schedule and compile themselves for the arguments of each call.
//!
//! A call is sorted into a [`Class`] by the layouts and sizes of its buffers. The first of each class pays for a
//! schedule and its code, and the rest only look those up.

use std::sync::{Arc, Mutex};

use kallitype_autoschedule::{Axes, Class, Options, typical_arguments};
use kallitype_engine::{self as engine, Argument, Program};
use kallitype_explain::{Subject, page};
use kallitype_ir::{DeviceApi, Feature, Field, Result, Target, error};
use kallitype_lang::algorithm::{self, Shape};
use kallitype_lang::check::check;
use kallitype_lang::schedule::Schedule;
use kallitype_runtime::{Dim, View, lock};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::automatic::{Automatic, Scheduler, expect_like};
use crate::caller::warn_of;
use crate::tuning::{Report, Workload, tune};
use crate::{Callable, Caller, Parameter, target};

/// Takes the arguments that it was made with, and then the outputs.
pub struct Jit {
    algorithm: Arc<algorithm::Pipeline>,
    given: Schedule,
    parameters: Vec<engine::Parameter>,
    /// For buffers on the host. Without one it is the environment's.
    target: Option<Target>,
    forms: Mutex<Forms>,
}

#[derive(Default)]
struct Forms {
    all: FxHashMap<Conditions, Arc<Form>>,
    /// Most calls are just like the one before, and need not be sorted.
    last: Option<(Particulars, Arc<Form>)>,
}

/// The dimensions of all the buffers of a call, and then its other [`Conditions`].
type Particulars = (Vec<Dim>, bool, Settings);

/// The arguments of one call, the outputs last.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub arguments: &'a [Argument],
    pub settings: Settings,
}

/// What a framework's user has asked of its arithmetic.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    /// As [`Options::is_deterministic`].
    pub is_deterministic: bool,
    /// As [`Feature::CudaTf32`].
    pub allows_tf32: bool,
}

/// All that decides which form serves a call.
#[derive(PartialEq, Eq, Hash)]
struct Conditions {
    class: Class,
    is_on_gpu: bool,
    settings: Settings,
}

/// A schedule and its code.
pub struct Form {
    pub automatic: Automatic,
    pub callable: Callable,
}

/// Makes an input or output what an array is: it starts at zero, and its axes may lie in memory in any way.
pub fn allow_any_layout(shape: &Shape) -> Result<()> {
    for dim in 0..shape.rank() {
        shape.constrain(dim, Field::Min, Some(0.into()))?;
        shape.constrain(dim, Field::Stride, None)?;
    }
    Ok(())
}

impl Jit {
    /// `given` is the part of the schedule that is kept.
    pub fn new(
        algorithm: Arc<algorithm::Pipeline>,
        given: Schedule,
        parameters: &[Parameter],
        target: Option<Target>,
    ) -> Result<Self> {
        let parameters = parameters.iter().map(Parameter::listed).collect::<Result<_>>()?;
        Ok(Self { algorithm, given, parameters, target, forms: Mutex::default() })
    }

    pub fn parameters(&self) -> &[engine::Parameter] {
        &self.parameters
    }

    /// How many classes of call have been compiled for.
    pub fn form_count(&self) -> usize {
        lock(&self.forms).all.len()
    }

    pub fn form(&self, call: Call<'_>, caller: impl Caller) -> Result<Arc<Form>> {
        let dims = || views(call.arguments).flat_map(|view| view.dims());
        let is_on_gpu = is_on_gpu(call.arguments);
        if let Some(((last_dims, was_on_gpu, last_settings), form)) = &lock(&self.forms).last
            && (is_on_gpu, call.settings) == (*was_on_gpu, *last_settings)
            && dims().eq(last_dims)
        {
            return Ok(form.clone());
        }
        let conditions = self.conditions(call);
        let known = lock(&self.forms).all.get(&conditions).cloned();
        let form = match known {
            Some(form) => form,
            None => {
                let scheduler = self.scheduler(call, caller)?;
                self.compile(caller.wait(|| scheduler.schedule(0))?, caller)?
            }
        };
        let mut forms = lock(&self.forms);
        let form = forms.all.entry(conditions).or_insert(form).clone();
        forms.last = Some(((dims().copied().collect(), is_on_gpu, call.settings), form.clone()));
        Ok(form)
    }

    /// Times schedules on `call` for about `seconds`. The fastest then serves its class.
    pub fn autotune(&self, call: Call<'_>, seconds: f64, report: Report<'_>, caller: impl Caller) -> Result<Arc<Form>> {
        let scheduler = self.scheduler(call, caller)?;
        let workload = self.workload(call)?;
        let form = self.compile(caller.wait(|| tune(&scheduler, workload, seconds, report))?, caller)?;
        let mut forms = lock(&self.forms);
        forms.all.insert(self.conditions(call), form.clone());
        forms.last = None;
        Ok(form)
    }

    /// The page about the form that serves `call`, with the figures for that call.
    pub fn explain(&self, call: Call<'_>, caller: impl Caller) -> Result<String> {
        let Automatic { schedule, target, .. } = &self.form(call, caller)?.automatic;
        let options = self.scheduler(call, caller)?.options;
        caller.wait(|| {
            let mut schedule = schedule.clone();
            schedule.set_typical(&self.algorithm, typical_arguments(&self.algorithm, &self.given, &options)?);
            let checked = &check(&self.algorithm, &schedule, target)?;
            page(Subject { checked, schedule: &schedule, target, sizes: None, run: None })
        })
    }

    pub fn scheduler(&self, call: Call<'_>, caller: impl Caller) -> Result<Scheduler> {
        let workload = self.workload(call)?;
        let mut options = Options { is_deterministic: call.settings.is_deterministic, ..Options::default() };
        options.scalars.extend(workload.scalars);
        for (input, view) in &workload.inputs {
            expect_like(&mut options, input, view);
        }
        let mut target = target::or_jit(self.target.as_ref())?.without(Feature::UserContext);
        if is_on_gpu(call.arguments) && target.default_gpu_api() != Some(DeviceApi::Cuda) {
            target = Target::host().with(Feature::Cuda);
        }
        if call.settings.allows_tf32 {
            target = target.with(Feature::CudaTf32);
        }
        let mut scheduler = Scheduler {
            algorithm: self.algorithm.clone(),
            given: self.given.clone(),
            target,
            options,
            location: caller.location(),
        };
        scheduler.expect_outputs(&workload.outputs);
        Ok(scheduler)
    }

    fn conditions(&self, call: Call<'_>) -> Conditions {
        let axes = |view: &Arc<View>| view.dims().iter().map(|dim| (dim.extent.into(), dim.stride)).collect();
        let buffers: SmallVec<[Axes; 4]> = views(call.arguments).map(axes).collect();
        let output_count = call.arguments.len().saturating_sub(self.parameters.len());
        let (inputs, outputs) = buffers.split_at(buffers.len().saturating_sub(output_count));
        let class = Class::new(inputs, outputs);
        Conditions { class, is_on_gpu: is_on_gpu(call.arguments), settings: call.settings }
    }

    /// Those of the arguments that the algorithm uses.
    fn workload(&self, call: Call<'_>) -> Result<Workload> {
        let used = self.algorithm.arguments();
        let mut workload = Workload::default();
        for (position, argument) in call.arguments.iter().enumerate() {
            match (self.parameters.get(position), argument) {
                (Some(engine::Parameter::Scalar(param)), Argument::Scalar(value)) => {
                    if used.params.iter().any(|(each, _)| each.symbol() == param.symbol()) {
                        workload.scalars.insert(param.symbol().clone(), *value);
                    }
                }
                (Some(engine::Parameter::Buffer(input)), Argument::Buffer(view)) => {
                    if used.inputs.iter().any(|entry| entry.input.symbol() == input.symbol()) {
                        workload.inputs.insert(input.symbol().clone(), view.clone());
                    }
                }
                (None, Argument::Buffer(view)) => workload.outputs.push(view.clone()),
                _ => {
                    return Err(error!(
                        Argument,
                        "argument {position} is a scalar in place of a buffer, or the reverse"
                    ));
                }
            }
        }
        Ok(workload)
    }

    fn compile(&self, automatic: Automatic, caller: impl Caller) -> Result<Arc<Form>> {
        let (program, warnings) = caller.wait(|| {
            let checked = check(&self.algorithm, &automatic.schedule, &automatic.target)?;
            Ok((Program::compile(&checked.plan, &checked.arguments, &automatic.target)?, checked.plan.warnings))
        })?;
        warn_of(&warnings, caller)?;
        let callable = Callable(engine::Callable::new(Arc::new(program), self.parameters.clone())?);
        Ok(Arc::new(Form { automatic, callable }))
    }
}

fn views(arguments: &[Argument]) -> impl Iterator<Item = &Arc<View>> {
    arguments.iter().filter_map(|argument| match argument {
        Argument::Buffer(view) => Some(view),
        Argument::Scalar(_) => None,
    })
}

/// Whether another library has any of them in CUDA memory.
fn is_on_gpu(arguments: &[Argument]) -> bool {
    views(arguments).any(|view| view.storage().is_ok_and(|storage| storage.is_borrowed()))
}
