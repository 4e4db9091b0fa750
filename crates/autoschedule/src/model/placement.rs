//! Turns each Func's relative [`Place`] into a loop that is around all of its uses.
//!
//! Consumers are placed first. The scopes around a Func's uses then have a common prefix, and the place says how much
//! of that to keep, so every set of choices gives a legal schedule:
//!
//! ```text
//! uses in [out.Tile, out.Row, out.Block] and [out.Tile, out.Row, g.Block], with Place::Block      gives      out.Row
//! ```

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::choice::{Choice, Place};
use super::state::{Inlining, Model, effort};
use crate::analysis::{Graph, NodeId, Rule, Stage, StageId};
use crate::hashing::mix;

/// One of the loops that a stage can have, from the outside in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    Tile,
    Row,
    Chunk,
    Block,
}

/// The inside of one loop of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    pub stage: StageId,
    pub level: Level,
}

/// Outermost first.
type Path = SmallVec<[Scope; 4]>;

pub struct Placement {
    pub inlining: Inlining,
    /// The scopes around each stored node. The root has none.
    pub paths: Vec<Path>,
    /// Whether a root node runs on the host although the target has a GPU.
    pub on_host: Vec<bool>,
}

impl Placement {
    pub fn new(model: &Model<'_>, choices: &[Choice]) -> Self {
        let nodes = &model.graph.nodes;
        model.spend(effort::PLACING_A_NODE * nodes.len());
        let inlining = inlining(model.graph, choices);
        let on_host = find_host_nodes(model, &inlining.is_inlined);
        let mut placement = Self { inlining, paths: vec![Path::new(); nodes.len()], on_host };
        for (id, node) in nodes.iter().enumerate().rev() {
            let is_stored_on_host = placement.on_host[id] && !placement.is_inlined(id);
            if node.rule >= Rule::Root || choices[id].place == Place::Root || is_stored_on_host {
                continue;
            }
            let mut path = placement.path_around_uses(model, choices, id);
            path.truncate(depth(choices[id].place, &path));
            placement.paths[id] = path;
        }
        placement
    }

    /// The scopes that are around every use of a node.
    pub fn path_around_uses(&self, model: &Model<'_>, choices: &[Choice], node: NodeId) -> Path {
        let mut paths = model.graph.nodes[node].consumers.iter().map(|user| self.path_inside(model, choices, *user));
        let mut common = paths.next().unwrap_or_default();
        for path in paths {
            common.truncate(common.iter().zip(&path).take_while(|(a, b)| a == b).count());
        }
        common
    }

    /// The scopes around the calls that a stage makes.
    fn path_inside(&self, model: &Model<'_>, choices: &[Choice], stage: StageId) -> Path {
        let node = stage.node;
        let mut path = self.paths[node].clone();
        let is_closed = model.graph.nodes[node].rule > Rule::Root || self.on_host[node];
        if self.is_inlined(node) || is_closed || model.graph.stage(stage).stores_nothing() {
            return path;
        }
        let is_root = path.is_empty();
        if is_root {
            path.push(Scope { stage, level: Level::Tile });
        }
        if self.has_chunks(node, &choices[node], model.graph.stage(stage)) {
            path.push(Scope { stage, level: Level::Chunk });
        } else if is_root && !model.machine.has_gpu() {
            path.push(Scope { stage, level: Level::Row });
        }
        path.push(Scope { stage, level: Level::Block });
        path
    }

    /// Whether a stage of `node` has reduction loops outside its other loops.
    pub fn has_chunks(&self, node: NodeId, choice: &Choice, stage: &Stage) -> bool {
        let Some(chunking) = choice.chunking else { return false };
        let is_atomic = choice.is_atomic && stage.can_be_atomic();
        !self.is_private(node) && !is_atomic && !stage.is_uneven() && stage.reductions().nth(chunking.first).is_some()
    }

    pub fn is_inlined(&self, node: NodeId) -> bool {
        self.inlining.is_inlined[node]
    }

    /// The scope that a node is computed in, unless that is the root.
    pub fn site(&self, node: NodeId) -> Option<Scope> {
        self.paths[node].last().copied()
    }

    pub fn is_at_root(&self, node: NodeId) -> bool {
        self.paths[node].is_empty()
    }

    pub fn level(&self, node: NodeId) -> Option<Level> {
        self.site(node).map(|site| site.level)
    }

    /// The root node whose loops it is in, which may be itself.
    pub fn head(&self, node: NodeId) -> NodeId {
        self.paths[node].first().map_or(node, |scope| scope.stage.node)
    }

    /// Whether it is inside some stage's innermost loop, and so on a GPU belongs to one thread.
    pub fn is_private(&self, node: NodeId) -> bool {
        self.paths[node].iter().any(|scope| scope.level == Level::Block)
    }

    /// For each root Func, that one and the stored Funcs inside its loops, consumers first.
    pub fn groups(&self, graph: &Graph) -> Vec<Vec<NodeId>> {
        let mut groups: Vec<Vec<NodeId>> = Vec::new();
        let mut group_of = vec![0; graph.nodes.len()];
        for (id, node) in graph.nodes.iter().enumerate().rev() {
            if self.is_inlined(id) || node.rule == Rule::Kept {
                continue;
            }
            if self.is_at_root(id) {
                group_of[id] = groups.len();
                groups.push(Vec::new());
            }
            groups[group_of[self.head(id)]].push(id);
        }
        groups
    }
}

/// How many of the `common` scopes are around a Func with this place.
fn depth(place: Place, common: &[Scope]) -> usize {
    match place {
        Place::Root => 0,
        Place::Tile => 1,
        Place::Row => 1 + usize::from(common.get(1).is_some_and(|scope| scope.level == Level::Row)),
        Place::Chunk => common.iter().take_while(|scope| scope.level != Level::Block).count(),
        Place::Block | Place::Inline => common.len(),
    }
}

fn inlining(graph: &Graph, choices: &[Choice]) -> Inlining {
    let is_inlined: Vec<bool> = choices.iter().map(|choice| choice.place == Place::Inline).collect();
    let mut keys = Vec::with_capacity(choices.len());
    for (id, node) in graph.nodes.iter().enumerate() {
        let mut key = id as u64;
        for callee in node.callees() {
            if is_inlined[callee] {
                key = mix(key, keys[callee]);
            }
        }
        keys.push(key);
    }
    Inlining { is_inlined, keys }
}

/// For each node, whether the target has a GPU that cannot compute it.
fn find_host_nodes(model: &Model<'_>, is_inlined: &[bool]) -> Vec<bool> {
    let graph = model.graph;
    let mut on_host = vec![false; graph.nodes.len()];
    let Some(gpu) = &model.machine.gpu else { return on_host };
    let mut has_64_bit_types = vec![false; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate() {
        has_64_bit_types[id] = node.stages.iter().any(|stage| stage.work.has_64_bit_types)
            || node.callees().any(|callee| is_inlined[callee] && has_64_bit_types[callee]);
        // Both with nothing inlined, and with the inlining at hand.
        let binds_too_many = |stage: &Stage| {
            stage.buffer_count > gpu.buffers_per_kernel
                && graph.buffer_count(&stored_nodes_touched(graph, id, stage, is_inlined)) > gpu.buffers_per_kernel
        };
        on_host[id] = node.rule == Rule::Serial
            || has_64_bit_types[id] && !gpu.has_64_bit_types
            || node.stages.iter().any(binds_too_many);
    }
    on_host
}

/// A node, and the stored nodes that one of its stages reads.
fn stored_nodes_touched(graph: &Graph, node: NodeId, stage: &Stage, is_inlined: &[bool]) -> BTreeSet<NodeId> {
    let mut touched = BTreeSet::new();
    let mut pending = stage.callees.clone();
    while let Some(callee) = pending.pop() {
        if touched.insert(callee) && is_inlined[callee] {
            pending.extend(&graph.nodes[callee].stages[0].callees);
        }
    }
    touched.retain(|callee| !is_inlined[*callee]);
    touched.insert(node);
    touched
}
