//! Algorithm in, schedule out.
//!
//! 1. `user_schedule` notes what the user has scheduled, which stays as it is.
//! 2. `layouts` says what to expect of the buffers, and `analysis` turns the pipeline into numbers: each Func's region at the typical sizes, and the work of one point.
//! 3. `factor` splits the reductions that have too little parallelism.
//! 4. `search` tries a `Choice` for each Func. `model` derives the loops and regions that the choices lead to, and
//!    `cpu` or `gpu` prices those.
//! 5. `emit` writes the winner as ordinary directives, which the checker judges like any others.
//!
//! Every stage gets loops of one shape, of which the choices set the sizes:
//!
//! ```text
//! for each tile                        a parallel task, or a GPU's thread block
//!   for each chunk of the reduction    only if the reduction is tiled
//!     for each row of the tile
//!       for each block of the row
//!         for each step of the chunk
//!           compute one block          vector lanes and unrolled copies: a tile of registers
//! ```
//!
//! A producer is inlined, or is computed at the root, or for each tile, chunk, row or block of its consumers.
//!
//! The hardware is described in `machine.rs`. The numbers that were fitted to timings are in `cpu/weights.rs`,
//! `gpu/weights.rs` and `analysis/instruction_counts.rs`.

mod analysis;
mod class;
mod cpu;
mod emit;
mod factor;
mod gpu;
mod hashing;
mod layouts;
mod machine;
mod model;
mod options;
mod reasons;
mod script;
mod search;
mod stage_loops;
mod tails;
mod user_schedule;
mod writer;

pub use analysis::Extents;
pub use class::{Axes, Class};
use kallitype_ir::{Dimension, Location, Result, Target, interrupt};
use kallitype_lang::algorithm::Pipeline;
use kallitype_lang::check::check;
use kallitype_lang::schedule::{Schedule, Typical};
pub use options::Options;
pub use script::{Language, script};

use self::analysis::{Graph, Rule, Sizes};
use self::machine::Machine;
use self::model::Model;
use self::user_schedule::UserSchedule;
use self::writer::Writer;

/// A GPU has so many partial results that merging them is factored in turn.
const GPU_FACTORING_ROUNDS: usize = 3;

/// How often Funcs that the compiler cannot bound are moved out of kernels, before all are.
const MAX_REPAIRS: usize = 3;

/// Completes `given`, and changes nothing that it says. New directives are blamed on `location`.
pub fn autoschedule(
    pipeline: &Pipeline,
    given: &Schedule,
    target: &Target,
    options: &Options,
    location: &Location,
) -> Result<Schedule> {
    let machine = Machine::new(target, options);
    let mut schedule = given.clone();
    let user = UserSchedule::new(pipeline, &mut schedule, target, location)?;
    let mut writer = Writer::new(schedule, location.clone());
    layouts::expect_layouts(pipeline, &Sizes::new(pipeline, given, options)?, &user, &mut writer)?;
    let sizes = Sizes::new(pipeline, &writer.schedule, options)?;
    let analyse = |schedule: &Schedule| -> Result<Graph> {
        let mut graph = Graph::new(pipeline, schedule, &user, sizes.clone(), target)?;
        if options.is_deterministic {
            graph.forbid_float_atomics();
        }
        Ok(graph)
    };

    let mut graph = analyse(&writer.schedule)?;
    writer.guards_all_tails = graph.nodes.iter().any(|node| node.rule == Rule::Serial);
    let factoring_rounds = if machine.has_gpu() { GPU_FACTORING_ROUNDS } else { 1 };
    for round in 0..factoring_rounds {
        if !factor::factor_reductions(&graph, &machine, round == 0, &mut writer)? {
            break;
        }
        graph = analyse(&writer.schedule)?;
    }

    let mut model = Model::new(&graph, &machine);
    let mut choices = search::search(&model, options.variation);
    let mut repairs = 0;
    loop {
        interrupt::check()?;
        let mut writer = writer.clone();
        let funcs = emit::write(&model, &choices, &user, &mut writer)?;
        let unbounded = gpu::unbounded_funcs(&check(pipeline, &writer.schedule, target)?.plan, target)?;
        let mut to_move = Vec::new();
        for (node, func) in funcs.iter().enumerate() {
            let is_unbounded = func.as_ref().is_some_and(|func| unbounded.contains(func.symbol()));
            if is_unbounded && graph.nodes[node].rule < Rule::Root {
                to_move.push(node);
            }
        }
        if to_move.is_empty() || repairs > MAX_REPAIRS {
            writer.schedule.set_typical(pipeline, sizes.known());
            return Ok(writer.schedule);
        }
        model.unbounded.extend(to_move);
        choices = if repairs < MAX_REPAIRS { search::repair(&model, choices) } else { search::all_at_root(&model) };
        repairs += 1;
    }
}

/// What [`autoschedule`] takes as typical of each parameter, and of each shape about which it is told.
pub fn typical_arguments(pipeline: &Pipeline, given: &Schedule, options: &Options) -> Result<Typical> {
    Ok(Sizes::new(pipeline, given, options)?.known())
}

/// The region of each output that [`autoschedule`] takes as typical.
pub fn typical_outputs(pipeline: &Pipeline, given: &Schedule, options: &Options) -> Result<Vec<Extents>> {
    let sizes = Sizes::new(pipeline, given, options)?;
    let range = |dim: &Dimension| (sizes.get(&dim.min).value as i64, sizes.get(&dim.extent).value as i64);
    Ok(pipeline.outputs().iter().map(|output| output.buffers[0].dims.iter().map(range).collect()).collect())
}
