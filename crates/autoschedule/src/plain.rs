//! A rival to the searched schedule, for pipelines that read few points of some Func.
//!
//! The model knows a coordinate only as a line with some slack. Along a circle, or in a chain of diagonals, it cannot
//! tell how little the compiler would compute for one point, and so can store a whole image for the sake of a few.

use kallitype_ir::{Location, Result, Target};
use kallitype_lang::algorithm::Pipeline;
use kallitype_lang::schedule::Schedule;

use crate::analysis::{Graph, Node, Rule, Sizes};
use crate::options::Options;
use crate::user_schedule::UserSchedule;
use crate::writer::Writer;

/// A pipeline that loads fewer values is done before other threads wake.
const LEAST_PARALLEL_LOADS: f64 = 50_000.0;

/// `given`, with nothing more but parallel outputs. There is none for a GPU, or if most of every Func is read.
pub fn plain_rival(
    pipeline: &Pipeline,
    given: &Schedule,
    target: &Target,
    options: &Options,
    location: &Location,
) -> Result<Option<Schedule>> {
    let machine = options.machine(target);
    if machine.has_gpu() {
        return Ok(None);
    }
    let mut schedule = given.clone();
    let user = UserSchedule::new(pipeline, &mut schedule, target, location)?;
    let graph = Graph::new(pipeline, &schedule, &user, Sizes::new(pipeline, given, options)?, target)?;
    if !graph.nodes.iter().any(|node| node.is_sparse && node.func().is_some()) {
        return Ok(None);
    }
    let loads: f64 = graph.nodes.iter().map(|node| node.read_count).sum();
    let has_effects = graph.nodes.iter().any(|node| node.rule == Rule::Serial);
    let is_parallel = machine.cores > 1.0 && loads >= LEAST_PARALLEL_LOADS && !has_effects;
    let mut writer = Writer::new(given.clone(), location.clone());
    for node in graph.nodes.iter().filter(|node| node.is_output) {
        let Some(func) = node.func().filter(|func| user.is_free(func.symbol())) else { continue };
        writer.set_reason(func, "an output that reads so few points that each is computed where it is used".into());
        if is_parallel && let Some(dim) = dimension_to_share(node, machine.cores as i64) {
            // It is not split into tasks, since a guarded tail would make each coordinate a range.
            writer.stage(func, 0).parallel(&node.var(dim))?;
        }
    }
    writer.schedule.set_typical(pipeline, graph.sizes.known());
    Ok(Some(writer.schedule))
}

/// The outermost dimension of a pure Func that has work for every core.
fn dimension_to_share(node: &Node, cores: i64) -> Option<usize> {
    let is_pure = node.stages.len() == 1 && node.recurrence.is_none() && node.rule <= Rule::Root;
    (0..node.rank()).rfind(|dim| is_pure && node.region[*dim].extent >= cores)
}
