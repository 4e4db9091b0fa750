//! Two forms that no sequence of single improvements leads to, so that the search has to start in them.
//!
//! A *contraction* is a product of matrices or the like: a long reduction with two operands, each of which varies along
//! one dimension of the result but not along another. It wants a tile of accumulators in registers:
//!
//! ```text
//! for each tile { stage the operands;  for each block { acc = 0;  for k { acc += a * b };  out = acc } }
//! ```
//!
//! On a GPU, a histogram wants a copy in the shared memory of each thread block.

use super::usual::root_choice;
use crate::analysis::{Affine, Node, NodeId, Rule, VarId, ceil_div, points};
use crate::machine::{GpuLimits, KIB};
use crate::model::{Choice, Chunking, Model, Place};

/// The least length of a contraction's reduction, and of the dimension across its vectors.
const MIN_CONTRACTION_STEPS: i64 = 32;
const MIN_CONTRACTION_ROWS: i64 = 8;

/// On a processor: the rows of accumulators, the blocks down a tile, and the unrolled steps.
const CPU_BLOCK_ROWS: i64 = 6;
const CPU_TILE_BLOCKS: i64 = 64;
const CPU_REDUCTION_UNROLL: i64 = 4;

/// On a GPU: the accumulators of a thread, and the most and fewest threads across the vectors.
const GPU_BLOCK_LANES: i64 = 4;
const GPU_BLOCK_ROWS: i64 = 8;
const MAX_THREAD_ROWS: i64 = 8;
const MIN_THREAD_ROWS: i64 = 4;
/// The threads along the vectors, which are also the steps of a chunk.
const LARGE_TILE_SIDE: i64 = 32;
const SMALL_TILE_SIDE: i64 = 16;
/// What a large tile needs for its operands, and to leave no multiprocessor idle.
const LARGE_TILE_SHARED_BYTES: f64 = 32.0 * KIB;
const LARGE_TILE_POINTS_PER_MULTIPROCESSOR: f64 = 7000.0;
/// From this size on, the form is pinned.
const PINNED_COLUMNS: i64 = 64;
const PINNED_BLOCK_ROWS: i64 = 4;
const PINNED_POINTS: f64 = 1e5;

const HISTOGRAM_THREADS: i64 = 256;
const MAX_SHARED_BINS: i64 = 2048;

/// Whether every update is of the point that its independent variables name.
pub fn is_accumulator(node: &Node) -> bool {
    node.stages.iter().all(|stage| (0..node.rank()).all(|dim| stage.var_along(dim).is_some()))
}

/// If a node is a contraction, gives it a tile of accumulators, and staged operands.
pub fn tile_contraction(model: &Model<'_>, choices: &mut [Choice], id: NodeId) {
    let vector_dim = choices[id].vector_dim;
    let Some(row_dim) = contraction_row_dim(&model.graph.nodes[id], id, vector_dim) else { return };
    let Some(host) = Host::of(model, choices, id) else { return };
    let mut outer = Choice { row_dim, ..root_choice(model, id, vector_dim) };
    outer.block.fill(1);
    outer.tile.fill(1);
    match &model.machine.gpu {
        Some(gpu) => tile_on_gpu(model, gpu, choices, id, &mut outer),
        None => tile_on_cpu(model, choices, id, &mut outer),
    }
    choices[host.node] = host.in_own_dims(&outer);
}

/// If a node is a contraction, the dimension beside the vectors' along which it reuses an operand.
fn contraction_row_dim(node: &Node, id: NodeId, vector_dim: usize) -> Option<usize> {
    let [_, update] = &node.stages[..] else { return None };
    let steps = update.reductions().map(|var| update.ranges[var].extent).fold(1, i64::saturating_mul);
    if node.rule != Rule::Stored || !is_accumulator(node) || steps < MIN_CONTRACTION_STEPS {
        return None;
    }
    let lanes = update.var_along(vector_dim)?;
    let has_operand = |along: VarId, not_along: VarId| {
        update.work.reads_of_others(id).any(|read| read.varies.contains(along) && !read.varies.contains(not_along))
    };
    let is_row = |&var: &VarId| {
        let is_long = update.dims[var].is_some() && update.ranges[var].extent >= MIN_CONTRACTION_ROWS;
        is_long && has_operand(lanes, var) && has_operand(var, lanes)
    };
    update.dims[update.vars().find(is_row)?]
}

/// The accumulators are computed for each block of `outer`, and the operand that the vectors load is packed for each
/// tile.
fn tile_on_cpu(model: &Model<'_>, choices: &mut [Choice], id: NodeId, outer: &mut Choice) {
    outer.block[outer.vector_dim] = if model.machine.vector_registers >= 32.0 { 4 } else { 2 };
    outer.block[outer.row_dim] = CPU_BLOCK_ROWS;
    outer.tile[outer.row_dim] = CPU_TILE_BLOCKS;
    choices[id].place = Place::Block;
    choices[id].reduction_unroll = CPU_REDUCTION_UNROLL;

    let update = &model.graph.nodes[id].stages[1];
    let lanes = update.var_along(outer.vector_dim).unwrap_or(0);
    for read in update.work.reads_of_others(id) {
        if read.varies.contains(lanes) && model.graph.nodes[read.source].rule <= Rule::Stored {
            let vector_dim = read.dim_along(lanes).unwrap_or(choices[read.source].vector_dim);
            choices[read.source] = Choice { place: Place::Tile, ..root_choice(model, read.source, vector_dim) };
        }
    }
}

/// The accumulators last for a tile of `outer`, and both operands are staged in shared memory for each chunk.
fn tile_on_gpu(model: &Model<'_>, gpu: &GpuLimits, choices: &mut [Choice], id: NodeId, outer: &mut Choice) {
    let node = &model.graph.nodes[id];
    let update = &node.stages[1];
    let is_large = gpu.shared_bytes >= LARGE_TILE_SHARED_BYTES
        && points(&node.region) >= model.machine.cores * LARGE_TILE_POINTS_PER_MULTIPROCESSOR;
    let side = if is_large { LARGE_TILE_SIDE } else { SMALL_TILE_SIDE };
    let block_rows = ceil_div(node.region[outer.row_dim].extent, GPU_BLOCK_ROWS);
    // The most threads that waste about as little on the last tile as any.
    let padded_sixteenths = |threads: &i64| ceil_div(block_rows, *threads) * threads * 16 / block_rows;
    let thread_rows = (MIN_THREAD_ROWS..=MAX_THREAD_ROWS).rev().min_by_key(padded_sixteenths);
    outer.block[outer.vector_dim] = GPU_BLOCK_LANES;
    outer.block[outer.row_dim] = GPU_BLOCK_ROWS;
    outer.tile[outer.vector_dim] = side;
    outer.tile[outer.row_dim] = thread_rows.unwrap_or(MAX_THREAD_ROWS);

    let depth = update.reductions().next().map_or(0, |var| update.ranges[var].extent);
    outer.is_pinned = node.region[outer.vector_dim].extent >= PINNED_COLUMNS
        && block_rows >= PINNED_BLOCK_ROWS
        && depth >= 2 * side
        && points(&node.region) >= PINNED_POINTS;
    choices[id] = Choice {
        place: Place::Tile,
        chunking: Some(Chunking { first: 0, steps: side }),
        reduction_unroll: side.min(gpu.unrolled_product_steps),
        ..outer.clone()
    };
    for &operand in update.callees.iter().filter(|callee| model.graph.nodes[**callee].rule <= Rule::Stored) {
        let choice = &mut choices[operand];
        choice.place = Place::Chunk;
        choice.is_flat = true;
        choice.is_pinned = outer.is_pinned;
        choice.block.fill(1);
        if let Some(lanes) = choice.block.get_mut(choice.vector_dim) {
            *lanes = GPU_BLOCK_LANES;
        }
    }
}

/// The Func whose tiles a contraction is computed in.
struct Host {
    node: NodeId,
    /// Its dimension for each of the contraction's.
    dims: Vec<usize>,
}

impl Host {
    /// A consumer with the same dimensions, in any order, or else the contraction's wrapper.
    fn of(model: &Model<'_>, choices: &[Choice], contraction: NodeId) -> Option<Self> {
        let nodes = &model.graph.nodes;
        let mut host =
            Self { node: model.graph.wrapper_of(contraction)?, dims: (0..nodes[contraction].rank()).collect() };
        while let [user] = nodes[host.node].consumers[..]
            && choices[host.node].place == Place::Inline
            && choices[contraction].place == Place::Block
            && let Some(renamed) = dims_in_consumer(&nodes[user.node], host.node)
        {
            host = Self { node: user.node, dims: host.dims.iter().map(|dim| renamed[*dim]).collect() };
        }
        Some(host)
    }

    /// `choice` is in terms of the contraction's dimensions.
    fn in_own_dims(&self, choice: &Choice) -> Choice {
        let mut own =
            Choice { vector_dim: self.dims[choice.vector_dim], row_dim: self.dims[choice.row_dim], ..choice.clone() };
        for (theirs, &dim) in self.dims.iter().enumerate() {
            own.block[dim] = choice.block[theirs];
            own.tile[dim] = choice.tile[theirs];
        }
        own
    }
}

/// The consumer's dimension for each of the producer's, if it reads one point for each of its own.
fn dims_in_consumer(consumer: &Node, producer: NodeId) -> Option<Vec<usize>> {
    let stage = consumer.stages.last().filter(|stage| stage.reductions().next().is_none())?;
    let read = stage.work.reads.iter().find(|read| read.source == producer)?;
    let dim_of = |coordinate: &Affine| stage.dims[stage.vars().find(|var| *coordinate == Affine::var(*var, 0))?];
    let dims: Vec<usize> = read.coordinates.iter().map(dim_of).collect::<Option<_>>()?;
    let is_permutation = dims.len() == consumer.rank() && (0..dims.len()).all(|dim| dims.contains(&dim));
    is_permutation.then_some(dims)
}

/// On a GPU, makes a scatter with few independent points atomic. If it has few bins, each thread block also gets a
/// histogram of its own in shared memory, which all its threads count into.
pub fn share_histogram(model: &Model<'_>, choices: &mut [Choice], id: NodeId) {
    let node = &model.graph.nodes[id];
    let Some(update) = node.stages.last() else { return };
    if !model.machine.has_gpu() || node.rule > Rule::Root || !update.can_be_atomic() || is_accumulator(node) {
        return;
    }
    let independent = update.vars().filter(|var| update.dims[*var].is_some());
    let independent_points: f64 = independent.map(|var| update.ranges[var].extent as f64).product();
    if independent_points >= HISTOGRAM_THREADS as f64 * model.machine.cores {
        return;
    }
    choices[id].is_atomic = true;

    let bin_dims: Vec<usize> = (0..node.rank()).filter(|dim| update.var_along(*dim).is_none()).collect();
    if let Some(wrapper) = model.graph.wrapper_of(id)
        && let [dim] = bin_dims[..]
        && node.region[dim].is_fixed
        && node.region[dim].extent <= MAX_SHARED_BINS
    {
        let mut outer = root_choice(model, id, dim);
        outer.tile.fill(1);
        outer.block.fill(1);
        outer.tile[dim] = HISTOGRAM_THREADS;
        outer.block[dim] = ceil_div(node.region[dim].extent, HISTOGRAM_THREADS);
        choices[id] = Choice { place: Place::Tile, is_atomic: true, is_flat: true, ..outer.clone() };
        choices[wrapper] = outer;
    }
}
