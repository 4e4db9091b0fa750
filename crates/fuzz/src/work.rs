//! The property that an automatic schedule is never much slower than none, judged by counting points. Nothing is run.

use std::fmt;
use std::sync::Arc;

use kallitype_autoschedule::Options;
use kallitype_front::automatic::Scheduler;
use kallitype_ir::{Location, Result, Target};
use kallitype_lang::schedule::Schedule;

use crate::algorithm::algorithm;
use crate::case::Case;
use crate::choices::Source;

#[derive(Debug, Default)]
pub struct WorkReport {
    pub compared: usize,
    /// The pipelines that are refused, or cannot be counted, with no schedule.
    pub left_out: usize,
    /// The seeds whose automatic schedules do too much.
    pub failed: Vec<u64>,
}

/// Prints each failure as it is found.
pub fn compare_work(seeds: impl Iterator<Item = u64>, target: &Target) -> Result<WorkReport> {
    let mut report = WorkReport::default();
    for seed in seeds {
        let mut source = Source::random(seed);
        let pipeline = source.part(|source| algorithm(source, target, false))?.pipeline;
        let size = [source.pick(&[2000, 300, 64]), source.pick(&[1500, 200, 48]), 3];
        let mut scheduler = Scheduler {
            algorithm: Arc::new(pipeline.clone()),
            given: Schedule::default(),
            target: target.clone(),
            options: Options { parallelism: Some(source.pick(&[2, 1, 16])), ..Options::default() },
            location: Location::caller(),
        };
        scheduler.expect_sizes(&size);
        let schedule = scheduler.schedule(0)?.schedule;
        let Ok(waste) = scheduler.waste(&schedule, &scheduler.given) else {
            report.left_out += 1;
            continue;
        };
        report.compared += 1;
        if let Some(waste) = waste {
            println!("seed {seed} at {size:?}: {waste}\n{}", Case { pipeline, schedule, calls: Vec::new() });
            report.failed.push(seed);
        }
    }
    Ok(report)
}

impl fmt::Display for WorkReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { compared, left_out, failed } = self;
        write!(f, "{compared} pipelines compared, {left_out} left out, {} failed {failed:?}", failed.len())
    }
}
