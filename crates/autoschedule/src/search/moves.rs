//! The changes of place, and of the dimension that vectors run along, that the search tries. Some pay only if several
//! Funcs change together.

use super::knobs::chunkings;
use super::usual::root_choice;
use crate::analysis::{Graph, NodeId, Rule};
use crate::model::{Choice, Model, Place, Placement};

/// A new choice for one node.
#[derive(Clone)]
pub struct Change {
    pub node: NodeId,
    pub choice: Choice,
}

/// The ways to compute a Func somewhere else.
pub fn relocations(model: &Model<'_>, choices: &[Choice], id: NodeId) -> Vec<Vec<Change>> {
    let node = &model.graph.nodes[id];
    let wraps_pinned = node.wrapped().is_some_and(|original| choices[original].is_pinned);
    if node.rule > Rule::Stored || choices[id].is_pinned || wraps_pinned {
        return Vec::new();
    }
    let placed = |node: NodeId, place: Place| Change { node, choice: Choice { place, ..choices[node].clone() } };
    let mut all = Vec::new();
    // Inlining shares as much within a block as storing would, so only one of the two is tried.
    let excluded = if node.rule == Rule::Anywhere { Place::Block } else { Place::Inline };
    for place in [Place::Inline, Place::Root, Place::Tile, Place::Row, Place::Block, Place::Chunk] {
        if place != excluded {
            all.push(vec![placed(id, place)]);
        }
    }

    // A wrapper can take over a Func's loops at the root, with the Func inside them, or can give them up.
    if let Some(original) = model.graph.wrapped_func(id) {
        let taking_over = Change { node: id, choice: Choice { place: Place::Root, ..choices[original].clone() } };
        for wrapper in [taking_over, placed(id, Place::Inline)] {
            for place in [Place::Tile, Place::Row, Place::Block] {
                all.push(vec![wrapper.clone(), placed(original, place)]);
            }
        }
    }

    // A chunk of a reduction is a place only once the reduction has chunks, and room for them.
    let placement = Placement::new(model, choices);
    if let Some(user) = placement.path_around_uses(model, choices, id).last().map(|scope| scope.stage.node)
        && choices[user].chunking.is_none()
    {
        let on_gpu = model.machine.has_gpu();
        let further_out = if on_gpu { Place::Tile } else { Place::Chunk };
        let place = if placement.is_private(user) { further_out } else { choices[user].place };
        for chunking in chunkings(&model.graph.nodes[user], on_gpu) {
            let chunked = Choice { place, chunking: Some(chunking), ..choices[user].clone() };
            all.push(vec![placed(id, Place::Chunk), Change { node: user, choice: chunked }]);
        }
    }
    all
}

/// Vectors along each other dimension: in a Func alone, and with the producers that share the dimension.
pub fn vector_changes(model: &Model<'_>, choices: &[Choice], id: NodeId) -> Vec<Vec<Change>> {
    let nodes = &model.graph.nodes;
    let follows_consumer = matches!(choices[id].place, Place::Inline | Place::Block);
    if follows_consumer || nodes[id].rule > Rule::Root || choices[id].is_pinned {
        return Vec::new();
    }
    let along = |node: NodeId, dim: usize| Change {
        node,
        choice: Choice { place: choices[node].place, ..root_choice(model, node, dim) },
    };
    let mut all = Vec::new();
    for dim in 0..nodes[id].rank() {
        if dim == choices[id].vector_dim || nodes[id].region[dim].extent <= 1 {
            continue;
        }
        all.push(vec![along(id, dim)]);
        let mut together = Vec::new();
        for (node, dim) in matching_dims(model.graph, id, dim).into_iter().enumerate() {
            if let Some(dim) = dim
                && choices[node].vector_dim != dim
                && nodes[node].rule <= Rule::Root
            {
                together.push(along(node, dim));
            }
        }
        if together.iter().filter(|change| change.choice.place != Place::Inline).count() > 1 {
            all.push(together);
        }
    }
    all
}

/// For `consumer` and each node before it, the dimension that is read along as `consumer` moves along `dim`.
fn matching_dims(graph: &Graph, consumer: NodeId, dim: usize) -> Vec<Option<usize>> {
    let mut dims = vec![None; consumer + 1];
    dims[consumer] = Some(dim);
    for user in (0..=consumer).rev() {
        let Some(dim) = dims[user] else { continue };
        for stage in &graph.nodes[user].stages {
            let Some(var) = stage.var_along(dim) else { continue };
            for read in stage.work.reads.iter().filter(|read| read.source < user) {
                dims[read.source] = read.dim_along(var);
            }
        }
    }
    dims
}
