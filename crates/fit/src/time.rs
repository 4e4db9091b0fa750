//! Compiles candidates on all cores, and then times them on a quiet machine.

use std::env;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use kallitype_engine::{Program, element_type};
use kallitype_ir::{Type, Value};
use kallitype_lang::check::check;
use kallitype_runtime::{Buffer, View};

use crate::failure::Result;
use crate::parallel;
use crate::record::{Machine, Record, Trial};
use crate::subject::Subject;

/// The pipelines that are compiled together, for each core.
const BATCH_PER_CORE: usize = 3;
/// Each candidate is timed in this many passes, between which the others run, for this long each time.
const PASSES: usize = 3;
const SECONDS_PER_PASS: f64 = 0.002;
/// A run this long is hardly slowed by cold caches, so it is not repeated within a pass.
const LONG_RUN_SECONDS: f64 = 0.005;
/// A GPU is waited for once in this many runs.
const QUEUED_RUNS: u32 = 4;
/// An input repeats this many random values.
const PERIOD: usize = 1_000_003;

/// All the candidates of a seed are timed together, since a machine's speed drifts. Those that are refused go.
pub fn time_all(record: &mut Record) -> Result {
    let machine = Machine::this(&record.machine.target);
    if machine.target.default_gpu_api().is_some() {
        compile_in_processes(record)?;
    }
    for batch in untimed_seeds(record).chunks(BATCH_PER_CORE * parallel::cores()) {
        let mut races = parallel::map(batch, |seed| Race::new(*seed, &machine, &record.trials[seed]))?;
        for _ in 0..PASSES {
            races.iter_mut().for_each(Race::run);
        }
        for (seed, race) in batch.iter().zip(races) {
            record.trials.insert(*seed, race.entrants.into_iter().map(|(trial, _)| trial).collect());
        }
        record.machine = machine.clone();
        record.write()?;
    }
    Ok(())
}

fn untimed_seeds(record: &Record) -> Vec<u64> {
    let has_news = |trials: &[Trial]| trials.iter().any(|trial| trial.microseconds.is_none());
    record.trials.iter().filter(|(_, trials)| has_news(trials)).map(|(seed, _)| *seed).collect()
}

/// A GPU's driver compiles one kernel at a time in each process. So several fill its cache on disk first.
fn compile_in_processes(record: &Record) -> Result {
    let parts: Vec<usize> = (0..parallel::cores()).collect();
    parallel::map(&parts, |part| {
        let mut command = Command::new(env::current_exe()?);
        Ok(command.arg("--record").arg(&record.path).args(["--compile-part", &part.to_string()]).status()?)
    })?;
    Ok(())
}

/// What one of those processes does.
pub fn compile_part(record: &Record, part: usize) -> Result {
    let machine = Machine::this(&record.machine.target);
    for seed in untimed_seeds(record).into_iter().skip(part).step_by(parallel::cores()) {
        compile(&Subject::new(seed, &machine)?, &machine, &record.trials[&seed])?;
    }
    Ok(())
}

fn compile(subject: &Subject, machine: &Machine, trials: &[Trial]) -> Result<Vec<(Trial, Program)>> {
    let problem = subject.problem(machine)?;
    let mut entrants = Vec::new();
    for trial in trials {
        let checked = problem
            .schedule(&trial.candidate)
            .and_then(|schedule| check(&subject.pipeline, &schedule, &machine.target));
        match checked.and_then(|checked| Program::compile(&checked.plan, &checked.arguments, &machine.target)) {
            Ok(program) => entrants.push((Trial { microseconds: None, ..trial.clone() }, program)),
            Err(refusal) => eprintln!("{refusal}"),
        }
    }
    Ok(entrants)
}

/// The candidates of one seed, and the buffers that they all run on.
struct Race {
    entrants: Vec<(Trial, Program)>,
    views: Vec<Arc<View>>,
}

impl Race {
    fn new(seed: u64, machine: &Machine, trials: &[Trial]) -> Result<Self> {
        let subject = Subject::new(seed, machine)?;
        let mut race = Self { entrants: compile(&subject, machine, trials)?, views: Vec::new() };
        if let Some((_, first)) = race.entrants.first() {
            for (buffer, (_, extents)) in first.executable().module().buffers.iter().zip(&subject.shapes) {
                race.views.push(noise(buffer.ty, extents)?);
            }
        }
        Ok(race)
    }

    fn run(&mut self) {
        self.entrants.retain_mut(|(trial, program)| {
            let Ok(seconds) = least_seconds(program, &self.views).inspect_err(|refusal| eprintln!("{refusal}")) else {
                return false;
            };
            trial.microseconds = Some(trial.microseconds.unwrap_or(f64::INFINITY).min(1e6 * seconds));
            true
        });
    }
}

fn least_seconds(program: &Program, views: &[Arc<View>]) -> Result<f64> {
    let executable = program.executable();
    let sample = |runs: u32| -> Result<f64> {
        let start = Instant::now();
        for _ in 0..runs {
            executable.run(&[], views)?;
        }
        views[views.len() - 1].device_sync()?;
        Ok(start.elapsed().as_secs_f64() / f64::from(runs))
    };
    let mut least = sample(1)?;
    if least > LONG_RUN_SECONDS {
        return Ok(least);
    }
    let is_quick_kernel = executable.target().default_gpu_api().is_some() && least < SECONDS_PER_PASS;
    let start = Instant::now();
    while start.elapsed().as_secs_f64() < SECONDS_PER_PASS {
        least = least.min(sample(if is_quick_kernel { QUEUED_RUNS } else { 1 })?);
    }
    Ok(least)
}

/// Any bits for an integer, and from zero to one for a float.
fn noise(ty: Type, extents: &[i32]) -> Result<Arc<View>> {
    let length = extents.iter().map(|&extent| extent as usize).product::<usize>();
    let mut random = fastrand::Rng::with_seed(length as u64);
    let mut period = Vec::new();
    for _ in 0..length.min(PERIOD) {
        let bits = if ty.is_float() { Value::float(ty, random.f64()).to_slot() } else { random.u64(..) };
        period.extend(&bits.to_le_bytes()[..ty.bytes()]);
    }
    let bytes = period.repeat(length.div_ceil(PERIOD));
    Ok(Buffer::from_bytes(element_type(ty), &bytes[..length * ty.bytes()], extents)?.view())
}
