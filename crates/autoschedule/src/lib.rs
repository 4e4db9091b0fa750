//! Algorithm in, schedule out.
//!
//! The search works on numbers alone. It takes a Func's place, block and tile as [`model::Choice`]s,
//! derives the loops and regions that they lead to, and prices those with a model of the processor or GPU. The
//! result is a list of ordinary directives, which the checker judges like any other.

mod analysis;
mod cpu;
mod emit;
mod factor;
mod gpu;
mod kept;
mod machine;
mod model;
mod reasons;
mod script;
mod search;
mod tails;
mod writer;

use std::hash::{Hash, Hasher};

pub use analysis::Extents;
use kallitype_ir::{Dimension, Location, Result, Symbol, Target, interrupt};
use kallitype_lang::algorithm::Pipeline;
use kallitype_lang::check::check;
use kallitype_lang::schedule::Schedule;
use rustc_hash::{FxHashMap, FxHasher};
pub use script::{Language, script};

use self::analysis::{Graph, Rule, Sizes};
use self::kept::Kept;
use self::machine::Machine;
use self::model::Model;
use self::writer::Writer;

/// A GPU has so many partial results that merging them is factored in turn.
const GPU_FACTORING_ROUNDS: usize = 3;

/// How often Funcs that the compiler cannot bound are moved out of kernels, before all are.
const REPAIRS: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The cores, or a GPU's multiprocessors. By default, this machine's cores, or those of a large GPU.
    pub parallelism: Option<usize>,
    /// In bytes.
    pub last_level_cache: Option<u64>,
    /// The extents of the buffers at hand, by the symbol of the input or output Func. Estimates come first.
    pub buffers: FxHashMap<Symbol, Extents>,
    /// Zero gives the schedule that the model likes best, and each other number one that it finds nearly as good.
    pub variation: u64,
    /// Whether every run must give the same bits. Threads then never add floats to one element as they arrive.
    pub is_deterministic: bool,
}

/// Completes `given`, and changes nothing that it says. New directives are blamed on `location`.
pub fn autoschedule(
    pipeline: &Pipeline,
    given: &Schedule,
    target: &Target,
    options: &Options,
    location: &Location,
) -> Result<Schedule> {
    let machine = Machine::new(target, options);
    let sizes = Sizes::new(pipeline, given, &options.buffers);
    let mut schedule = given.clone();
    let kept = Kept::new(pipeline, &mut schedule, target, location)?;
    let mut writer = Writer::new(schedule, location.clone());
    let analyse = |schedule: &Schedule| {
        let mut graph = Graph::new(pipeline, schedule, &kept, sizes.clone(), target)?;
        if options.is_deterministic {
            graph.forbid_float_atomics();
        }
        Result::Ok(graph)
    };
    let mut graph = analyse(&writer.schedule)?;
    writer.is_exact = graph.nodes.iter().any(|node| node.rule == Rule::Serial);
    for round in 0..if machine.gpu.is_some() { GPU_FACTORING_ROUNDS } else { 1 } {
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
        let funcs = emit::write(&model, &choices, &kept, &mut writer)?;
        let unbounded = gpu::unbounded(&check(pipeline, &writer.schedule, target)?.plan, target)?;
        let is_at_fault = |node: &usize| funcs[*node].as_ref().is_some_and(|func| unbounded.contains(func.symbol()));
        let faults: Vec<usize> =
            (0..funcs.len()).filter(|node| graph.nodes[*node].rule < Rule::Root).filter(is_at_fault).collect();
        if faults.is_empty() || repairs > REPAIRS {
            return Ok(writer.schedule);
        }
        model.unbounded.extend(faults);
        choices = if repairs < REPAIRS { search::repair(&model, choices) } else { search::plainest(&model) };
        repairs += 1;
    }
}

/// The region of each output that [`autoschedule`] takes as typical.
pub fn typical_outputs(pipeline: &Pipeline, given: &Schedule, options: &Options) -> Vec<Extents> {
    let sizes = Sizes::new(pipeline, given, &options.buffers);
    let extent = |dim: &Dimension| (sizes.get(&dim.min).0 as i64, sizes.get(&dim.extent).0 as i64);
    pipeline.outputs().iter().map(|output| output.buffers[0].dims.iter().map(extent).collect()).collect()
}

/// Combines two hashes.
fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x9e37_79b9_7f4a_7c15) * u128::from(b.rotate_left(23) ^ 0xd1b5_4a32_d192_ed03);
    product as u64 ^ (product >> 64) as u64 ^ a.rotate_left(31)
}

fn hash(value: impl Hash) -> u64 {
    // Without a seed, leading zeros would not count.
    let mut hasher = FxHasher::with_seed(0x2545_f491);
    value.hash(&mut hasher);
    mix(hasher.finish(), 3)
}
