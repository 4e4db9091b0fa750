//! Fits the automatic scheduler's cost models to timings of generated pipelines.
//!
//! 1. `pipelines` makes a random pipeline from each seed. None is a benchmark, or is made to resemble one.
//! 2. `propose` searches under weights that are shaken, so that it finds the schedules that a model might fall for.
//! 3. `time` runs those, and `record` keeps the times in a text file for each machine.
//! 4. `regress` finds the weights that best tell how the schedules of each pipeline compare.
//! 5. `regret` says how much slower the model's favourite is than the fastest, on seeds that were held out.

mod failure;
mod parallel;
mod pipelines;
mod propose;
mod record;
mod regress;
mod regret;
mod subject;
mod time;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use kallitype_autoschedule::fitting::{CpuWeights, GpuWeights};
use kallitype_ir::Target;

use crate::failure::Result;
use crate::record::Record;
use crate::regress::Model;

const STEPS: [&str; 5] = ["propose", "time", "weights", "choose", "regret"];
const USAGE: &str = "\
usage: cargo xtask fit [STEP...] [OPTIONS]

steps, which run in the order given; by default three rounds of propose, time and weights:
  propose   add schedules to this machine's record
  time      time all that it has
  weights   fit the weights to all records of the kind, write them, and report the regret
  choose    add the schedule that the weights lead to, for each pipeline that is held out
  regret    only report
  SEED      print that pipeline and its schedules

options:
  --target TARGET   host by default; with a GPU, its model is the one that is fitted
  --record FILE     this machine's record; by default crates/fit/records/KIND/local.txt
  --weights FILE    by default the one that the scheduler is built with
  --pipelines N     300 by default
  --schedules N     how many `propose` looks for, for each pipeline; 4 by default";

/// What a run is to do.
struct Plan {
    steps: Vec<String>,
    target: Target,
    record: PathBuf,
    weights: PathBuf,
    pipelines: u64,
    schedules: usize,
    /// Only in a process that `time` has started.
    compile_part: Option<usize>,
}

fn main() -> ExitCode {
    let Err(cause) = Plan::from_arguments().and_then(|plan| plan.perform()) else { return ExitCode::SUCCESS };
    eprintln!("{cause}");
    ExitCode::FAILURE
}

impl Plan {
    fn from_arguments() -> Result<Self> {
        let mut args = pico_args::Arguments::from_env();
        let target: Target = args.opt_value_from_str("--target")?.unwrap_or_else(Target::host);
        let kind = if target.default_gpu_api().is_some() { "gpu" } else { "cpu" };
        let record = args.opt_value_from_str("--record")?;
        let weights = args.opt_value_from_str("--weights")?;
        let pipelines = args.opt_value_from_str("--pipelines")?.unwrap_or(300);
        let schedules = args.opt_value_from_str("--schedules")?.unwrap_or(4);
        let compile_part = args.opt_value_from_str("--compile-part")?;
        let mut steps: Vec<String> = args.finish().iter().map(|step| step.to_string_lossy().into()).collect();
        if steps.is_empty() {
            steps = ["propose", "time", "weights"].repeat(3).into_iter().map(Into::into).collect();
        }
        if steps.iter().any(|step| !STEPS.contains(&step.as_str()) && step.parse::<u64>().is_err()) {
            return Err(USAGE.into());
        }
        Ok(Self {
            steps,
            target,
            record: record.unwrap_or_else(|| format!("crates/fit/records/{kind}/local.txt").into()),
            weights: weights.unwrap_or_else(|| format!("crates/autoschedule/src/{kind}/weights.txt").into()),
            pipelines,
            schedules,
            compile_part,
        })
    }

    fn perform(&self) -> Result {
        if let Some(part) = self.compile_part {
            return time::compile_part(&Record::read(&self.record)?, part);
        }
        for step in &self.steps {
            if self.target.default_gpu_api().is_some() {
                self.step::<GpuWeights>(step)?;
            } else {
                self.step::<CpuWeights>(step)?;
            }
        }
        Ok(())
    }

    fn step<W: Model>(&self, step: &str) -> Result {
        let mut weights = W::parse(&fs::read_to_string(&self.weights)?).ok_or("the file of weights is damaged")?;
        if matches!(step, "weights" | "regret") {
            let records = Record::read_folder(self.record.parent().unwrap_or(Path::new(".")))?;
            if step == "weights" {
                weights = regress::fit(&records)?;
                fs::write(&self.weights, weights.text())?;
            }
            return records.iter().try_for_each(|record| regret::report(record, &weights));
        }
        let mut record =
            if self.record.exists() { Record::read(&self.record)? } else { Record::new(&self.record, &self.target) };
        match step {
            "propose" => propose::propose(&mut record, &weights, self.pipelines, self.schedules)?,
            "choose" => propose::choose(&mut record, &weights)?,
            "time" => time::time_all(&mut record)?,
            seed => return regret::show(&record, &weights, seed.parse()?),
        }
        record.write()
    }
}
