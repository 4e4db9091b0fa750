//! Where the search starts: forms that experts use, fitted to the structure of the pipeline.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::patterns::{is_accumulator, share_histogram, tile_contraction};
use super::usual::root_choice;
use crate::analysis::{Node, NodeId, Rule, Stage, points};
use crate::model::{Choice, Model, Place};

/// How long a dimension must be to count as fully fit for vectors, in the two kinds of start.
const WIDE_VECTOR_EXTENT: i64 = 16;
const NARROW_VECTOR_EXTENT: i64 = 4;
/// A Func is inlined at first if that repeats at most this many operations for each point.
const MAX_REPEATED_OPERATIONS: f64 = 3.0;
/// A reduction starts in its consumer's innermost loop if each of its points is loaded less often than this.
const MAX_POINTWISE_LOADS: f64 = 1.1;
/// A Func with no more points is a table, which starts at the root.
const MAX_TABLE_POINTS: f64 = 4096.0;
/// A longer chain of Funcs starts in several groups, since each adds to the margins of all before it.
const MAX_FUSED_DEPTH: usize = 7;

pub fn starts(model: &Model<'_>) -> Vec<Vec<Choice>> {
    let fused = if model.machine.has_gpu() { Place::Tile } else { Place::Row };
    let mut all = vec![
        expert_start(model, WIDE_VECTOR_EXTENT, Place::Root),
        expert_start(model, WIDE_VECTOR_EXTENT, fused),
        expert_start(model, NARROW_VECTOR_EXTENT, Place::Root),
    ];
    let is_interleaved =
        |node: &Node| node.layout.is_some() && node.channel_dim(usize::MAX).is_some_and(|dim| node.depth(dim) == 0);
    if !model.machine.has_gpu() && model.graph.nodes.iter().any(is_interleaved) {
        all.push(with_packed_channels(model, all[1].clone()));
    }
    if model.graph.nodes.iter().any(|node| node.is_sparse && node.func().is_some()) {
        all.push(point_by_point(model));
    }
    let mut distinct = Vec::new();
    for start in all {
        if !distinct.contains(&start) {
            distinct.push(start);
        }
    }
    distinct
}

/// Every Func at the root, with nothing unrolled, which suits any pipeline.
pub fn all_at_root(model: &Model<'_>) -> Vec<Choice> {
    let mut choices = with_vectors(model, WIDE_VECTOR_EXTENT);
    for (choice, node) in choices.iter_mut().zip(&model.graph.nodes) {
        choice.place = if node.rule == Rule::Inline || node.wrapped().is_some() { Place::Inline } else { Place::Root };
        choice.block.fill(1);
        choice.reduction_unroll = 1;
    }
    choices
}

/// Channels stay interleaved from end to end, which needs no shuffles if they are all treated alike.
fn with_packed_channels(model: &Model<'_>, mut choices: Vec<Choice>) -> Vec<Choice> {
    for (choice, node) in choices.iter_mut().zip(&model.graph.nodes) {
        choice.packed_dim = node.channel_dim(choice.vector_dim);
    }
    choices
}

/// As with no schedule, each Func is computed where it is read, and in scalar code. A vector of points along a diagonal
/// would need a whole square of its producers.
fn point_by_point(model: &Model<'_>) -> Vec<Choice> {
    let mut choices = all_at_root(model);
    for (choice, node) in choices.iter_mut().zip(&model.graph.nodes) {
        match node.rule {
            Rule::Anywhere => choice.place = Place::Inline,
            Rule::Stored => choice.place = Place::Block,
            _ => {}
        }
        if !model.machine.has_gpu() && node.rank() > 0 {
            choice.block[choice.vector_dim] = 0;
        }
    }
    choices
}

/// Cheap Funcs inlined, the other large ones at `stencil_place`, and the patterns that are recognised in their forms.
fn expert_start(model: &Model<'_>, vector_extent: i64, stencil_place: Place) -> Vec<Choice> {
    let mut choices = with_vectors(model, vector_extent);
    choose_places(model, &mut choices, stencil_place);
    for node in 0..choices.len() {
        tile_contraction(model, &mut choices, node);
        share_histogram(model, &mut choices, node);
    }
    limit_buffers(model, &mut choices);
    choices
}

/// How well a dimension suits vectors. Earlier fields count first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct VectorMerit {
    useful_extent: i64,
    is_independent_in_every_stage: bool,
    update_reads_densely: bool,
    stride: Reverse<i64>,
}

/// Each Func at the root, with vectors along its best dimension. An extent past `enough` is no better.
fn with_vectors(model: &Model<'_>, enough: i64) -> Vec<Choice> {
    let mut choices: Vec<Choice> = Vec::new();
    for (id, node) in model.graph.nodes.iter().enumerate() {
        let merit = |&dim: &usize| VectorMerit {
            useful_extent: node.region[dim].extent.min(enough),
            is_independent_in_every_stage: node.stages.iter().all(|stage| stage.var_along(dim).is_some()),
            update_reads_densely: node.has_updates()
                && node.stages.last().is_some_and(|last| reads_densely(model, last, dim)),
            stride: Reverse(
                node.layout
                    .as_ref()
                    .and_then(|layout| layout[dim])
                    .filter(|stride| *stride != 0)
                    .map_or(i64::MAX, i64::abs),
            ),
        };
        let vector_dim = match model.graph.wrapped_func(id) {
            Some(original) => choices[original].vector_dim,
            // Of equals, the first.
            None => node.order.iter().copied().rev().max_by_key(merit).unwrap_or(0),
        };
        choices.push(root_choice(model, id, vector_dim));
    }
    choices
}

/// Whether a step along `dim` is a step along the innermost dimension of something else that the stage reads.
fn reads_densely(model: &Model<'_>, stage: &Stage, dim: usize) -> bool {
    let Some(var) = stage.var_along(dim) else { return false };
    let mut others =
        stage.work.reads.iter().filter(|read| stage.work.stores.iter().all(|store| store.source != read.source));
    others.any(|read| read.dim_along(var).is_some_and(|dim| model.graph.nodes[read.source].depth(dim) == 0))
}

fn choose_places(model: &Model<'_>, choices: &mut [Choice], stencil_place: Place) {
    let nodes = &model.graph.nodes;
    // How many loads there are of each node, and whether all of them follow a pattern.
    let mut loads = vec![0.0; nodes.len()];
    let mut is_read_regularly = vec![true; nodes.len()];
    // How many stored Funcs there are from each node to the one at the root that it is computed in.
    let mut depths = vec![0; nodes.len()];
    for (id, node) in nodes.iter().enumerate().rev() {
        let point_count = points(&node.region);
        let loads_per_point = (loads[id] / point_count).max(1.0);
        let is_cheap = (loads_per_point - 1.0) * node.operations_beyond_a_load() <= MAX_REPEATED_OPERATIONS;
        let is_pointwise = loads_per_point < MAX_POINTWISE_LOADS && is_read_regularly[id];
        let is_image = point_count > MAX_TABLE_POINTS && node.rank() > 1;
        let depth = node.consumers.iter().map(|user| depths[user.node]).max().unwrap_or(0);
        choices[id].place = match node.rule {
            Rule::Inline => Place::Inline,
            Rule::Anywhere if is_cheap => Place::Inline,
            Rule::Stored if is_pointwise && is_accumulator(node) => Place::Block,
            Rule::Anywhere | Rule::Stored if is_image && depth < MAX_FUSED_DEPTH => stencil_place,
            _ => Place::Root,
        };
        depths[id] = match choices[id].place {
            Place::Root => 0,
            Place::Inline => depth,
            _ => depth + 1,
        };

        let is_inlined = choices[id].place == Place::Inline;
        for stage in &node.stages {
            let evaluations = points(&stage.ranges) * if is_inlined { loads_per_point } else { 1.0 };
            for load in stage.work.loads.iter().filter(|load| load.source != id) {
                // The values of one point of a tuple count as one load.
                let others = stage.work.loads.iter();
                let values =
                    others.filter(|other| other.source == load.source && other.coordinates == load.coordinates);
                loads[load.source] += evaluations / values.count() as f64;
                is_read_regularly[load.source] &= load.irregular.is_empty() && (!is_inlined || is_read_regularly[id]);
            }
        }
    }
}

/// Stores enough of the inlined Funcs that no kernel binds too many buffers through them, as a long sum of inputs would.
fn limit_buffers(model: &Model<'_>, choices: &mut [Choice]) {
    let graph = model.graph;
    let Some(gpu) = &model.machine.gpu else { return };
    // For each node so far, the stored nodes that a call to it reads.
    let mut sources: Vec<BTreeSet<NodeId>> = Vec::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        let read = loop {
            let read: BTreeSet<NodeId> = node.callees().flat_map(|callee| &sources[callee]).copied().collect();
            if graph.buffer_count(&read) + node.types.len() <= gpu.buffers_per_kernel {
                break read;
            }
            let can_help = |callee: &NodeId| graph.nodes[*callee].rule == Rule::Anywhere && sources[*callee].len() > 1;
            let Some(widest) = node.callees().filter(can_help).max_by_key(|callee| sources[*callee].len()) else {
                break read;
            };
            choices[widest].place = Place::Root;
            sources[widest] = BTreeSet::from([widest]);
        };
        sources.push(if choices[id].place == Place::Inline { read } else { BTreeSet::from([id]) });
    }
}
