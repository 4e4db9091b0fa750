//! Times automatic schedules on the caller's buffers, and keeps the fastest that agrees with the first.
//!
//! The cost model ranks schedules well but not perfectly, so those that it finds nearly as good are worth a try:
//!
//! ```text
//! schedule 0: 1.210 ms
//! schedule 1: 1.305 ms; best 1.210 ms; 9 s left
//! schedule 2: 0.980 ms; best 0.980 ms; 9 s left
//! kept schedule 2 of 3, 1.23 times as fast as 0
//! ```

use std::collections::{HashMap, HashSet};
use std::env;
use std::sync::Arc;
use std::time::Instant;

use kallitype_autoschedule::{Language, Options};
use kallitype_engine::{
    IntoCompilerError, Program, Scalars, Views, bound_buffer, element_type, recall_tuning, remember_tuning, scalar_type,
};
use kallitype_ir::{ErrorKind, Result, Symbol, Target, Type, Value, error, interrupt};
use kallitype_lang::algorithm::{Arguments, Input};
use kallitype_lang::check::{Checked, check};
use kallitype_runtime::{Buffer, View};

use crate::automatic::{Automatic, Scheduler};
use crate::{Caller, Destination, Pipeline, buffer, run, target};

/// A challenger has to be this much faster, since two timings of one schedule differ too.
const MARGIN: f64 = 1.02;
/// The search gives up after this many variations in a row that it has seen before.
const PATIENCE: usize = 12;
/// Timing a schedule stops once it is known to be this many times slower than the best.
const HOPELESS: f64 = 3.0;
/// Timing one schedule takes this share of all the time, up to a limit in seconds.
const SHARE_FOR_EACH: f64 = 1.0 / 40.0;
const MOST_SECONDS_FOR_EACH: f64 = 0.25;
/// A sample repeats a quick pipeline, up to a limit, until it is this many seconds long.
const SAMPLE_SECONDS: f64 = 1e-3;
const MOST_CALLS_IN_A_SAMPLE: f64 = 50.0;
const FEWEST_SAMPLES: usize = 3;
const MOST_SAMPLES: usize = 1000;
/// An integer that was rounded from a float can land on the other side, and this share of an output's may.
const SHARE_OFF_BY_ONE: f64 = 1e-2;

/// Takes a line about each schedule. An error from it ends the search.
pub type Report<'a> = &'a mut (dyn FnMut(&str) -> Result<()> + Send);

impl Pipeline {
    /// As [`autoschedule`](Self::autoschedule), but times candidates on the bound inputs for about `seconds`.
    pub fn autotune(
        &self,
        target: Option<&Target>,
        seconds: f64,
        destination: Destination<'_>,
        report: Report<'_>,
        caller: impl Caller,
    ) -> Result<Automatic> {
        check_seconds(seconds)?;
        let target = self.use_target(Some(&target::or_jit(target)?))?;
        let scheduler = self.scheduler(target, destination, Options::default(), caller)?;
        let outputs = match destination {
            Destination::Buffers(buffers) => buffers.iter().map(|buffer| buffer.view()).collect::<Result<_>>()?,
            Destination::Sizes(_) => typical_outputs(&scheduler)?,
        };
        let mut read: Vec<_> = self.inputs()?.iter().filter_map(bound_buffer).map(|buffer| buffer.view()).collect();
        read.extend(outputs.iter().cloned());
        caller.before_run(&read, 0)?;
        let workload = Workload { outputs, ..Workload::default() };
        Ok(caller.wait(|| tune(&scheduler, workload, seconds, report))?.attached())
    }
}

/// What the candidates are run on. A parameter or input that is not here has the value in its handle.
#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub scalars: HashMap<Symbol, Value>,
    pub inputs: HashMap<Symbol, Arc<View>>,
    /// One for each value of each output. Only copies of them are written.
    pub outputs: Vec<Arc<View>>,
}

impl Workload {
    fn check_used(&self, arguments: &Arguments) -> Result<()> {
        for symbol in self.scalars.keys() {
            if arguments.params.iter().all(|(param, _)| param.symbol() != symbol) {
                return Err(error!(Argument, "the pipeline does not use the parameter {symbol}"));
            }
        }
        for symbol in self.inputs.keys() {
            match arguments.inputs.iter().find(|entry| entry.input.symbol() == symbol) {
                None => return Err(error!(Argument, "the pipeline does not use the input {symbol}")),
                Some(entry) if entry.input.is_embedded() => {
                    return Err(error!(Argument, "the input {symbol} is a constant"));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}

/// The fastest schedule that is found in about `seconds`. The compile cache remembers which it was.
pub fn tune(scheduler: &Scheduler, workload: Workload, seconds: f64, report: Report<'_>) -> Result<Automatic> {
    check_seconds(seconds)?;
    let start = Instant::now();
    let first = scheduler.schedule(0)?;
    let Checked { plan: first_plan, arguments, .. } = check(&scheduler.algorithm, &first.schedule, &scheduler.target)?;
    workload.check_used(&arguments)?;
    let conditions = conditions(scheduler, seconds);
    if let Some(known) = recall_tuning(&first_plan, &scheduler.target, &conditions)? {
        report(&format!("using schedule {known}, which won before"))?;
        return scheduler.schedule(known);
    }

    let mut bench = Bench::new(scheduler, workload, (seconds * SHARE_FOR_EACH).min(MOST_SECONDS_FOR_EACH))?;
    let first_trial = bench.trial(&first)?;
    let expected = bench.results(&first_trial)?;
    let first_seconds = bench.time(&first_trial, f64::INFINITY)?;
    report(&format!("schedule 0: {:.3} ms", first_seconds * 1e3))?;

    let seconds_left = || seconds - start.elapsed().as_secs_f64();
    let mut seen = HashSet::from([first.source(Language::Python)]);
    let mut best = Timed { variation: 0, automatic: first, seconds: first_seconds };
    let mut variation = 0;
    let mut repeats = 0;
    while seconds_left() > 0.0 && repeats < PATIENCE {
        variation += 1;
        let automatic = scheduler.schedule(variation)?;
        if !seen.insert(automatic.source(Language::Python)) {
            repeats += 1;
            continue;
        }
        repeats = 0;
        let verdict = match bench.challenge(&automatic, &expected, best.seconds) {
            Ok(Some(taken)) => {
                if taken * MARGIN < best.seconds {
                    best = Timed { variation, automatic, seconds: taken };
                }
                format!(
                    "{:.3} ms; best {:.3} ms; {:.0} s left",
                    taken * 1e3,
                    best.seconds * 1e3,
                    seconds_left().max(0.0)
                )
            }
            Ok(None) => "left out, because its values differ from those of schedule 0".into(),
            Err(stop) if stop.kind == ErrorKind::Interrupted => return Err(stop),
            Err(refusal) => format!("left out: {refusal}"),
        };
        report(&format!("schedule {variation}: {verdict}"))?;
    }
    remember_tuning(&first_plan, &scheduler.target, &conditions, best.variation)?;
    let gain = first_seconds / best.seconds;
    report(&format!("kept schedule {} of {}, {gain:.2} times as fast as 0", best.variation, seen.len()))?;
    Ok(best.automatic)
}

struct Timed {
    variation: u64,
    automatic: Automatic,
    seconds: f64,
}

fn check_seconds(seconds: f64) -> Result<()> {
    if !(seconds > 0.0 && seconds.is_finite()) {
        return Err(error!(Argument, "autotune needs a positive number of seconds, not {seconds}"));
    }
    Ok(())
}

/// What a winner holds for, beside the plan and the target. Twice the time is a new search.
fn conditions(scheduler: &Scheduler, seconds: f64) -> String {
    let cores = std::thread::available_parallelism().ok();
    let settings = ["HL_NUM_THREADS", "HL_GPU_DEVICE"].map(env::var_os);
    let inputs = scheduler.algorithm.arguments().inputs.iter().map(|entry| entry.input.symbol());
    let shapes: Vec<_> =
        inputs.map(|input| (scheduler.options.buffers.get(input), scheduler.options.strides.get(input))).collect();
    format!("{shapes:?} {:?} {cores:?} {settings:?} {}", scheduler.typical_outputs(), seconds.max(1.0).log2().floor())
}

/// Zeros, over the regions that `scheduler` tunes for.
fn typical_outputs(scheduler: &Scheduler) -> Result<Vec<Arc<View>>> {
    let narrow =
        |number: i64| i32::try_from(number).map_err(|_| error!(Limit, "the estimate {number} is past 32 bits"));
    let mut views = Vec::new();
    for (output, region) in scheduler.algorithm.outputs().iter().zip(scheduler.typical_outputs()?) {
        let mins = region.iter().map(|&(min, _)| narrow(min)).collect::<Result<Vec<_>>>()?;
        let extents = region.iter().map(|&(_, extent)| narrow(extent)).collect::<Result<Vec<_>>>()?;
        for value in &output.buffers {
            let zeros = Buffer::new(element_type(value.ty), &extents).lift()?.view();
            views.push(Arc::new(buffer::with_mins(&zeros, &mins)?));
        }
    }
    Ok(views)
}

/// Runs candidates, all on the same memory.
struct Bench<'a> {
    scheduler: &'a Scheduler,
    workload: Workload,
    /// What is written in place of the workload's outputs.
    outputs: Vec<Arc<View>>,
    /// What is read for each input so far.
    inputs: HashMap<Symbol, Arc<View>>,
    seconds_for_each: f64,
}

/// A candidate's code, with its arguments.
struct Trial {
    program: Program,
    scalars: Scalars,
    views: Views,
}

impl Trial {
    fn run(&self) -> Result<()> {
        let executable = self.program.executable();
        run::in_stream_order(executable, &self.views, || executable.run(&self.scalars, &self.views))
    }
}

impl<'a> Bench<'a> {
    fn new(scheduler: &'a Scheduler, workload: Workload, seconds_for_each: f64) -> Result<Self> {
        let wanted: usize = scheduler.algorithm.outputs().iter().map(|output| output.buffers.len()).sum();
        if workload.outputs.len() != wanted {
            return Err(error!(
                Argument,
                "the pipeline has {wanted} output buffers, but was given {}",
                workload.outputs.len()
            ));
        }
        let outputs = workload.outputs.iter().map(|view| view.copy().lift().map(Arc::new)).collect::<Result<_>>()?;
        Ok(Self { scheduler, workload, outputs, inputs: HashMap::new(), seconds_for_each })
    }

    /// The seconds that a run takes, or none if its values are not those `expected`.
    fn challenge(&mut self, automatic: &Automatic, expected: &[View], to_beat: f64) -> Result<Option<f64>> {
        let trial = self.trial(automatic)?;
        for (got, expected) in self.results(&trial)?.iter().zip(expected) {
            if !agree(got, expected)? {
                return Ok(None);
            }
        }
        self.time(&trial, to_beat).map(Some)
    }

    fn trial(&mut self, automatic: &Automatic) -> Result<Trial> {
        let checked = check(&self.scheduler.algorithm, &automatic.schedule, &self.scheduler.target)?;
        let program = Program::compile(&checked.plan, &checked.arguments, &self.scheduler.target)?;
        let mut scalars = Scalars::new();
        for param in program.params() {
            let value = self.workload.scalars.get(param.symbol()).copied().or_else(|| param.value());
            let unset = || error!(Argument, "the parameter {} has no value; set it", param.name()).at(param.location());
            scalars.push(value.ok_or_else(unset)?);
        }
        let mut views = program.inputs().iter().map(|input| self.input(input)).collect::<Result<Views>>()?;
        views.extend(self.outputs.iter().cloned());
        Ok(Trial { program, scalars, views })
    }

    /// For a GPU, a copy that stays on the device, so that no time goes to uploading arrays.
    fn input(&mut self, input: &Input) -> Result<Arc<View>> {
        if let Some(known) = self.inputs.get(input.symbol()) {
            return Ok(known.clone());
        }
        let given = self.workload.inputs.get(input.symbol()).cloned().or_else(|| Some(bound_buffer(input)?.view()));
        let unbound = || error!(Argument, "the input {} is not bound to a buffer; set it", input.name());
        let mut view = given.ok_or_else(|| unbound().at(input.location()))?;
        if self.scheduler.target.default_gpu_api().is_some() && !view.device_dirty().lift()? {
            let resident = Buffer::with_dims(view.ty(), view.dims()).lift()?.view();
            resident.copy_from(&view).lift()?;
            view = resident;
        }
        self.inputs.insert(input.symbol().clone(), view.clone());
        Ok(view)
    }

    /// A pipeline may read its outputs, so each schedule starts from the same values.
    fn results(&self, trial: &Trial) -> Result<Vec<View>> {
        for (output, initial) in self.outputs.iter().zip(&self.workload.outputs) {
            output.copy_from(initial).lift()?;
        }
        trial.run()?;
        self.outputs.iter().map(|output| output.copy().lift()).collect()
    }

    /// The least that a run takes, in seconds.
    fn time(&self, trial: &Trial, to_beat: f64) -> Result<f64> {
        let start = Instant::now();
        let mut least = f64::INFINITY;
        let mut calls = 1;
        for samples in 1..=MOST_SAMPLES {
            interrupt::check()?;
            let sample_start = Instant::now();
            for _ in 0..calls {
                trial.run()?;
            }
            self.outputs[0].device_sync().lift()?;
            least = least.min(sample_start.elapsed().as_secs_f64() / f64::from(calls));
            calls = (SAMPLE_SECONDS / least).ceil().clamp(1.0, MOST_CALLS_IN_A_SAMPLE) as u32;
            let is_done = samples >= FEWEST_SAMPLES && start.elapsed().as_secs_f64() > self.seconds_for_each;
            if is_done || least > HOPELESS * to_beat {
                break;
            }
        }
        Ok(least)
    }
}

/// Integers must be equal, and floats as close as reassociation leaves them.
fn agree(got: &View, expected: &View) -> Result<bool> {
    if got.to_bytes().lift()? == expected.to_bytes().lift()? {
        return Ok(true);
    }
    let ty = scalar_type(expected.ty());
    let mut pairs = buffer::values(got)?.zip(buffer::values(expected)?);
    if !ty.is_float() {
        let gaps = pairs.map(|(got, expected)| got.as_int().abs_diff(expected.as_int()));
        let is_rare = (gaps.clone().sum::<u128>() as f64) < SHARE_OFF_BY_ONE * expected.len() as f64;
        return Ok(is_rare && gaps.max() <= Some(1));
    }
    let magnitudes = pairs.clone().map(|(_, expected)| expected.as_float().abs());
    let scale = magnitudes.filter(|magnitude| magnitude.is_finite()).fold(0.0, f64::max);
    let tolerance = epsilon(ty).sqrt();
    Ok(pairs.all(|(got, expected)| {
        let got = got.as_float();
        let expected = expected.as_float();
        let is_close = expected.is_finite() && (got - expected).abs() <= tolerance * (scale + expected.abs());
        is_close || got == expected || got.is_nan() && expected.is_nan()
    }))
}

/// The gap between one and the next float.
fn epsilon(ty: Type) -> f64 {
    let fraction_bits = match ty {
        Type::BF16 => 7,
        Type::F16 => 10,
        Type::F32 => 23,
        _ => 52,
    };
    0.5f64.powi(fraction_bits)
}
