//! Where the search starts: forms that experts use, fitted to the structure of the pipeline.

use smallvec::SmallVec;

use crate::analysis::{Form, Node, Rule, Stage, points};
use crate::gpu::buffers;
use crate::model::{Choice, Model, Place, Turn};

/// A Func is inlined at first if that repeats at most this many operations.
const CHEAP: f64 = 3.0;

pub fn starts(model: &Model<'_>) -> Vec<Vec<Choice>> {
    let (widely, narrowly) = (with_vectors(model, 16), with_vectors(model, 4));
    let fused = if model.machine.gpu.is_some() { Place::Tile } else { Place::Row };
    let mut all = vec![placed(model, widely.clone(), Place::Root), placed(model, widely, fused)];
    all.push(placed(model, narrowly, Place::Root));
    if model.graph.nodes.iter().any(|node| node.is_sparse && node.func().is_some()) {
        all.push(point_by_point(model));
    }
    let mut seen = Vec::new();
    all.retain(|start| {
        !seen.contains(start) && {
            seen.push(start.clone());
            true
        }
    });
    all
}

/// Every Func at the root, which suits any pipeline.
pub fn plainest(model: &Model<'_>) -> Vec<Choice> {
    let mut choices = with_vectors(model, 16);
    for (choice, node) in choices.iter_mut().zip(&model.graph.nodes) {
        choice.place = if node.rule == Rule::Inline || node.copies().is_some() { Place::Inline } else { Place::Root };
        choice.block.fill(1);
        choice.taps = 1;
    }
    choices
}

/// As with no schedule, each Func is computed where it is read, and in scalar code. A vector of points along a diagonal
/// would need a whole square of its producers.
fn point_by_point(model: &Model<'_>) -> Vec<Choice> {
    let mut choices = plainest(model);
    for (choice, node) in choices.iter_mut().zip(&model.graph.nodes) {
        match node.rule {
            Rule::Anywhere => choice.place = Place::Inline,
            Rule::Stored => choice.place = Place::Block,
            _ => {}
        }
        if let Some(vectors) = choice.block.get_mut(choice.vector).filter(|_| model.machine.gpu.is_none()) {
            *vectors = 0;
        }
    }
    choices
}

/// Vectors along the first dimension that is at least `length` long, and that every stage is free in.
fn with_vectors(model: &Model<'_>, length: i64) -> Vec<Choice> {
    let mut choices: Vec<Choice> = Vec::new();
    for (at, node) in model.graph.nodes.iter().enumerate() {
        let is_free = |dim: usize| node.stages.iter().all(|stage| stage.dims.contains(&Some(dim)));
        let is_dense = |dim: usize| node.stages.last().is_some_and(|stage| is_dense_along(stage, dim));
        let stride = |dim: usize| node.layout.as_ref().and_then(|layout| layout[dim]).unwrap_or(i64::MAX);
        let merit = |dim: &usize| {
            let extent = node.region[*dim].extent;
            (extent.min(length), is_free(*dim), node.stages.len() > 1 && is_dense(*dim), -stride(*dim))
        };
        let own = (0..node.args.len()).rev().max_by_key(merit).unwrap_or(0);
        let original = node.copies().filter(|original| !model.graph.nodes[*original].is_input());
        choices.push(shaped(model, at, original.map_or(own, |original| choices[original].vector)));
    }
    choices
}

/// Whether a step along `dim` is a step along the first dimension of something that the stage reads.
fn is_dense_along(stage: &Stage, dim: usize) -> bool {
    let Some(root) = stage.dims.iter().position(|each| *each == Some(dim)) else { return false };
    let reads =
        stage.work.reads.iter().filter(|read| stage.work.stores.iter().all(|store| store.source != read.source));
    reads.filter_map(|read| read.at.first()).any(|form| form.coefficient(root) != 0.0)
}

/// A Func at the root, with the usual block and tile for vectors along `vector`.
pub fn shaped(model: &Model<'_>, at: usize, vector: usize) -> Choice {
    let node = &model.graph.nodes[at];
    let rank = node.args.len();
    let extent = |dim: usize| node.region[dim].extent;
    let others = || (0..rank).filter(|dim| *dim != vector);
    let row = others().find(|dim| extent(*dim) > 8).or(others().next()).unwrap_or(0);
    let mut choice = Choice {
        place: Place::Root,
        vector,
        row,
        block: SmallVec::from_elem(1, rank),
        tile: SmallVec::from_elem(1, rank),
        turn: None,
        taps: 9,
        is_atomic: false,
        is_flat: false,
        is_settled: false,
    };
    let is_small = |dim: &usize| extent(*dim) <= 4 && node.region[*dim].is_fixed;
    others().filter(is_small).take(2).for_each(|dim| choice.block[dim] = extent(dim));
    for dim in 0..rank {
        choice.tile[dim] = match model.machine.gpu {
            Some(_) if dim == vector => {
                if rank == 1 {
                    128
                } else {
                    32
                }
            }
            Some(_) if dim == row => 4,
            Some(_) => 1,
            None if dim == vector && rank == 1 => 1024,
            None if dim == row && dim != vector => (extent(dim) / (4 * model.machine.cores as i64)).clamp(1, 64),
            None if dim == vector || extent(dim) <= 8 => 1 << 30,
            None => 1,
        };
    }
    choice
}

fn placed(model: &Model<'_>, mut choices: Vec<Choice>, stencils: Place) -> Vec<Choice> {
    let nodes = &model.graph.nodes;
    // How often each point is loaded, and whether all its consumers load one point for each of theirs.
    let (mut loads, mut is_pointwise) = (vec![0.0; nodes.len()], vec![true; nodes.len()]);
    for (at, node) in nodes.iter().enumerate().rev() {
        let own = points(&node.region);
        let repeats = (loads[at] / own).max(1.0);
        let operations: f64 =
            node.stages.iter().flat_map(|stage| &stage.work.operations).flat_map(|group| group.by_width).sum();
        let reads = node.stages.iter().map(|stage| stage.work.loads.len()).sum::<usize>().saturating_sub(1);
        let is_cheap = (repeats - 1.0) * (operations + reads as f64) <= CHEAP;
        choices[at].place = match node.rule {
            Rule::Inline => Place::Inline,
            Rule::Anywhere if is_cheap => Place::Inline,
            Rule::Stored if repeats < 1.1 && is_pointwise[at] && is_accumulator(node) => Place::Block,
            Rule::Anywhere | Rule::Stored if own > 4096.0 && node.region.len() > 1 => stencils,
            _ => Place::Root,
        };
        let is_inlined = choices[at].place == Place::Inline;
        for stage in &node.stages {
            let count = points(&stage.roots) * if is_inlined { repeats } else { 1.0 };
            for load in stage.work.loads.iter().filter(|load| load.source != at) {
                let share =
                    stage.work.loads.iter().filter(|other| other.source == load.source && other.at == load.at).count();
                loads[load.source] += count / share as f64;
                is_pointwise[load.source] &= load.irregular == 0 && (!is_inlined || is_pointwise[at]);
            }
        }
    }
    for at in 0..nodes.len() {
        block_contraction(model, &mut choices, at);
        share_histogram(model, &mut choices, at);
    }
    buffers::store_partial_results(model, &mut choices);
    choices
}

/// Whether every update is of the point that its pure variables name.
fn is_accumulator(node: &Node) -> bool {
    node.stages.iter().all(|stage| (0..node.args.len()).all(|dim| stage.dims.contains(&Some(dim))))
}

/// The dimension, beside the vectors', along which a long reduction reuses an operand that varies along them.
fn reuse_dim(node: &Node, at: usize, vector: usize) -> Option<usize> {
    let stage = node.stages.last().filter(|_| node.stages.len() == 2 && is_accumulator(node))?;
    let steps: i64 = stage.reductions().map(|root| stage.roots[root].extent).fold(1, i64::saturating_mul);
    let lanes = stage.dims.iter().position(|dim| *dim == Some(vector)).filter(|_| steps >= 32)?;
    let operands = || stage.work.reads.iter().filter(|read| read.source != at);
    let splits = |root: &usize| {
        let only = |has: usize, lacks: usize| {
            operands().any(|read| read.varies >> has & 1 == 1 && read.varies >> lacks & 1 == 0)
        };
        stage.dims[*root].is_some() && stage.roots[*root].extent >= 8 && only(lanes, *root) && only(*root, lanes)
    };
    stage.dims[(0..stage.dims.len()).find(splits)?]
}

/// Gives a product of matrices or the like a tile of accumulators, and staged operands.
fn block_contraction(model: &Model<'_>, choices: &mut [Choice], at: usize) {
    let nodes = &model.graph.nodes;
    let (node, vector) = (&nodes[at], choices[at].vector);
    let Some(across) = reuse_dim(node, at, vector).filter(|_| node.rule == Rule::Stored) else { return };
    let Some(wrapper) = nodes.get(at + 1).filter(|next| next.copies() == Some(at)).map(|_| at + 1) else { return };
    // The consumer is the host if it has the same dimensions, in any order, and otherwise the wrapper is.
    let (mut host, mut dims): (usize, Vec<usize>) = (wrapper, (0..node.args.len()).collect());
    while let [(user, _)] = nodes[host].consumers[..]
        && choices[host].place == Place::Inline
        && choices[at].place == Place::Block
        && let Some(renamed) = dims_in_consumer(&nodes[user], host)
    {
        (host, dims) = (user, dims.iter().map(|dim| renamed[*dim]).collect());
    }
    let mut outer = Choice { row: across, ..shaped(model, at, vector) };
    let stage = &node.stages[1];
    let operands = stage.callees.iter().copied().filter(|callee| nodes[*callee].rule <= Rule::Stored);
    outer.block.fill(1);
    outer.tile.fill(1);
    if let Some(gpu) = &model.machine.gpu {
        // The largest tile whose operands fit, unless that would leave multiprocessors idle.
        let is_large = gpu.shared_bytes >= 32768.0 && points(&node.region) >= model.machine.cores * 7000.0;
        let (lanes, steps) = if is_large { (32, 32) } else { (16, 16) };
        (outer.block[vector], outer.block[across], outer.tile[vector], outer.tile[across]) = (4, 8, lanes, 8);
        let rows = (node.region[across].extent + 7) / 8;
        outer.tile[across] =
            (4..=8).rev().min_by_key(|count| (rows + count - 1) / count * count * 16 / rows).unwrap_or(8);
        let depth = stage.reductions().next().map_or(0, |root| stage.roots[root].extent);
        outer.is_settled =
            node.region[vector].extent >= 64 && rows >= 4 && depth >= 2 * steps && points(&node.region) >= 1e5;
        let turn = Some(Turn { first: 0, steps });
        choices[at] = Choice { place: Place::Tile, turn, taps: steps.min(gpu.product_steps), ..outer.clone() };
        for operand in operands {
            let choice = &mut choices[operand];
            (choice.place, choice.is_flat, choice.is_settled) = (Place::Turn, true, outer.is_settled);
            choice.block.fill(1);
            choice.block.iter_mut().skip(choice.vector).take(1).for_each(|size| *size = 4);
        }
    } else {
        let vectors = if model.machine.registers >= 32.0 { 4 } else { 2 };
        (outer.block[vector], outer.block[across], outer.tile[across]) = (vectors, 6, 64);
        (choices[at].place, choices[at].taps) = (Place::Block, 4);
        let root = stage.dims.iter().position(|dim| *dim == Some(vector)).unwrap_or(0);
        for read in stage.work.reads.iter().filter(|read| read.source != at && read.varies >> root & 1 == 1) {
            if nodes[read.source].rule <= Rule::Stored {
                let along = read.at.iter().position(|form| form.coefficient(root) != 0.0);
                let packed = shaped(model, read.source, along.unwrap_or(choices[read.source].vector));
                choices[read.source] = Choice { place: Place::Tile, ..packed };
            }
        }
    }
    let mut renamed = Choice { vector: dims[outer.vector], row: dims[outer.row], ..outer.clone() };
    for (own, dim) in dims.into_iter().enumerate() {
        (renamed.block[dim], renamed.tile[dim]) = (outer.block[own], outer.tile[own]);
    }
    choices[host] = renamed;
}

/// The consumer's dimension for each of the producer's, if it reads one point for each of its own.
fn dims_in_consumer(consumer: &Node, producer: usize) -> Option<Vec<usize>> {
    let stage = consumer.stages.last().filter(|stage| stage.reductions().next().is_none())?;
    let read = stage.work.reads.iter().find(|read| read.source == producer)?;
    let dim_of = |form: &Form| stage.dims[(0..stage.dims.len()).find(|root| *form == Form::root(*root, 0))?];
    let dims: Vec<usize> = read.at.iter().map(dim_of).collect::<Option<_>>()?;
    (dims.len() == consumer.args.len() && (0..dims.len()).all(|dim| dims.contains(&dim))).then_some(dims)
}

/// On a GPU, gives each block a histogram of its own in shared memory, which all its threads count into.
fn share_histogram(model: &Model<'_>, choices: &mut [Choice], at: usize) {
    let (nodes, node) = (&model.graph.nodes, &model.graph.nodes[at]);
    let Some(stage) = node.stages.last().filter(|stage| stage.can_be_atomic() && !is_accumulator(node)) else { return };
    let own: f64 = (0..stage.dims.len())
        .filter(|root| stage.dims[*root].is_some())
        .map(|root| stage.roots[root].extent as f64)
        .product();
    if model.machine.gpu.is_none() || node.rule > Rule::Root || own >= 256.0 * model.machine.cores {
        return;
    }
    choices[at].is_atomic = true;
    let bins: Vec<usize> = (0..node.args.len()).filter(|dim| !stage.dims.contains(&Some(*dim))).collect();
    if let (Some(_), [dim]) = (nodes.get(at + 1).filter(|next| next.copies() == Some(at)), &bins[..])
        && node.region[*dim].is_fixed
        && node.region[*dim].extent <= 2048
    {
        let mut outer = shaped(model, at, *dim);
        outer.tile.fill(1);
        outer.block.fill(1);
        (outer.tile[*dim], outer.block[*dim]) = (256, (node.region[*dim].extent + 255) / 256);
        choices[at] = Choice { place: Place::Tile, is_atomic: true, is_flat: true, ..outer.clone() };
        choices[at + 1] = outer;
    }
}
