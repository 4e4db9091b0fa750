//! The property that an automatic schedule is never much slower than none, judged by counting points.
//!
//! Nothing is run. The counts come from the compiler's own bounds, for the size that the schedule was made for, and
//! for a much larger one, which shows up work that grows faster than the image.

use std::fmt;

use kallitype_autoschedule::{Options, autoschedule};
use kallitype_explain::points_computed;
use kallitype_ir::{Location, Result, Target};
use kallitype_lang::algorithm::Pipeline;
use kallitype_lang::check::check;
use kallitype_lang::schedule::Schedule;

use crate::algorithm::algorithm;
use crate::case::Case;
use crate::choices::Source;

/// Copies and tiles that overlap add points, and pay for them.
const HARMLESS_RATIO: f64 = 4.0;
/// A vector along a diagonal needs a whole square, which takes no longer than the diagonal would lane by lane. Such a
/// ratio must not grow with the size.
const MOST_STEADY_RATIO: f64 = 16.0;
/// So few points take no longer than a call does.
const NEGLIGIBLE_POINTS: f64 = 20_000.0;
/// How much longer the first two sides of the larger size are.
const GROWTH: i64 = 8;

#[derive(Debug, Default)]
pub struct WorkReport {
    pub compared: usize,
    /// The pipelines that are refused, or cannot be counted, with no schedule.
    pub left_out: usize,
    /// The seeds whose automatic schedules do too much.
    pub failed: Vec<u64>,
}

/// The points of all Funcs that are computed for outputs of one size.
struct Counts {
    size: [i64; 3],
    automatic: f64,
    unscheduled: f64,
}

/// Prints each failure as it is found.
pub fn compare_work(seeds: impl Iterator<Item = u64>, target: &Target) -> Result<WorkReport> {
    let mut report = WorkReport::default();
    for seed in seeds {
        let mut source = Source::random(seed);
        let pipeline = source.part(|source| algorithm(source, target, false))?.pipeline;
        let size = [source.pick(&[2000, 300, 64]), source.pick(&[1500, 200, 48]), 3];
        let extents = size.map(|extent| (0, extent)).to_vec();
        let outputs = pipeline.outputs().iter().map(|output| pipeline.funcs()[output.func.0].func.symbol().clone());
        let options = Options {
            parallelism: Some(source.pick(&[2, 1, 16])),
            buffers: outputs.map(|output| (output, extents.clone())).collect(),
            ..Options::default()
        };
        let sizes = [size, [GROWTH * size[0], GROWTH * size[1], size[2]]];
        let [Ok(unscheduled), Ok(larger)] = sizes.map(|size| points(&pipeline, &Schedule::default(), target, size))
        else {
            report.left_out += 1;
            continue;
        };
        let schedule = autoschedule(&pipeline, &Schedule::default(), target, &options, &Location::caller())?;
        report.compared += 1;
        let count = |size, unscheduled| {
            points(&pipeline, &schedule, target, size).map(|automatic| Counts { size, automatic, unscheduled })
        };
        let small = count(sizes[0], unscheduled)?;
        let large = count(sizes[1], larger)?;
        let grows = large.exceeds(HARMLESS_RATIO) && large.ratio() > 2.0 * small.ratio();
        if grows || small.exceeds(MOST_STEADY_RATIO) || large.exceeds(MOST_STEADY_RATIO) {
            println!("seed {seed}: {small}, and {large}\n{}", Case { pipeline, schedule, calls: Vec::new() });
            report.failed.push(seed);
        }
    }
    Ok(report)
}

fn points(pipeline: &Pipeline, schedule: &Schedule, target: &Target, size: [i64; 3]) -> Result<f64> {
    let mut checked = check(pipeline, schedule, target)?;
    for estimates in &mut checked.estimates {
        for (estimate, extent) in estimates.iter_mut().zip(size) {
            *estimate = Some((0, extent));
        }
    }
    points_computed(&checked, target)
}

impl Counts {
    fn ratio(&self) -> f64 {
        self.automatic / self.unscheduled.max(1.0)
    }

    fn exceeds(&self, ratio: f64) -> bool {
        self.automatic > ratio * self.unscheduled + NEGLIGIBLE_POINTS
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, automatic, .. } = self;
        write!(f, "{automatic:.0} points at {size:?}, {:.1} times those of no schedule", self.ratio())
    }
}

impl fmt::Display for WorkReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { compared, left_out, failed } = self;
        write!(f, "{compared} pipelines compared, {left_out} left out, {} failed {failed:?}", failed.len())
    }
}
