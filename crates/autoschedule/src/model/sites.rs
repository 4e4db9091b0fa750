//! Turns each Func's relative place into a loop that is around all of its uses.

use smallvec::SmallVec;

use super::{Choice, Model, Place};
use crate::analysis::{Rule, Stage};
use crate::gpu::buffers;
use crate::mix;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    Tile,
    Row,
    Turn,
    Block,
}

/// The inside of one loop of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    pub node: usize,
    pub stage: usize,
    pub level: Level,
}

/// Outermost first.
type Path = SmallVec<[Scope; 4]>;

pub struct Sites {
    pub is_inlined: Vec<bool>,
    /// The scopes around each stored node. The root has none.
    pub paths: Vec<Path>,
    /// For each node, a hash of it and of what is inlined into it.
    pub inlining: Vec<u64>,
    /// Whether a root node runs on the host although the target has a GPU.
    pub on_host: Vec<bool>,
}

impl Sites {
    pub fn new(model: &Model<'_>, choices: &[Choice]) -> Self {
        let nodes = &model.graph.nodes;
        model.spend(nodes.len());
        let is_inlined: Vec<bool> = choices.iter().map(|choice| choice.place == Place::Inline).collect();
        let (mut inlining, mut is_wide) = (Vec::with_capacity(nodes.len()), Vec::with_capacity(nodes.len()));
        for (at, node) in nodes.iter().enumerate() {
            let inlined = node.stages.iter().flat_map(|stage| &stage.callees).filter(|callee| is_inlined[**callee]);
            inlining.push(inlined.clone().fold(at as u64, |key, callee| mix(key, inlining[*callee])));
            let own = node.stages.iter().any(|stage| stage.work.is_wide);
            is_wide.push(inlined.fold(own, |wide, callee| wide || is_wide[*callee]));
        }
        let needs_host = |at: usize| {
            let Some(gpu) = &model.machine.gpu else { return false };
            nodes[at].rule == Rule::Serial
                || is_wide[at] && !gpu.has_wide_types
                || buffers::are_too_many(model.graph, at, &is_inlined, gpu.buffers)
        };
        let on_host = (0..nodes.len()).map(needs_host).collect();
        let mut sites = Self { is_inlined, paths: vec![Path::new(); nodes.len()], inlining, on_host };
        for (at, node) in nodes.iter().enumerate().rev() {
            if node.rule >= Rule::Root || choices[at].place == Place::Root || sites.on_host[at] && !sites.is_inlined[at]
            {
                continue;
            }
            let mut common = sites.paths_of_uses(model, choices, at);
            common.truncate(depth(choices[at].place, &common));
            sites.paths[at] = common;
        }
        sites
    }

    /// The scopes that are around every use of a node.
    pub fn paths_of_uses(&self, model: &Model<'_>, choices: &[Choice], node: usize) -> Path {
        let consumers = model.graph.nodes[node].consumers.iter();
        let mut uses = consumers.map(|(user, stage)| self.innermost(model, choices, *user, *stage));
        let mut common = uses.next().unwrap_or_default();
        uses.for_each(|path| common.truncate(common.iter().zip(&path).take_while(|(a, b)| a == b).count()));
        common
    }

    /// The scopes around the calls that a stage makes.
    fn innermost(&self, model: &Model<'_>, choices: &[Choice], node: usize, stage: usize) -> Path {
        let mut path = self.paths[node].clone();
        let own = &model.graph.nodes[node];
        if self.is_inlined[node] || own.rule > Rule::Root || self.on_host[node] || own.stages[stage].is_idle() {
            return path;
        }
        let turns = choices[node].turns(&own.stages[stage], &path);
        let has_rows = path.is_empty() && !turns && model.machine.gpu.is_none();
        let levels =
            [(Level::Tile, path.is_empty()), (Level::Row, has_rows), (Level::Turn, turns), (Level::Block, true)];
        path.extend(levels.into_iter().filter(|(_, has)| *has).map(|(level, _)| Scope { node, stage, level }));
        path
    }

    pub fn site(&self, node: usize) -> Option<Scope> {
        self.paths[node].last().copied()
    }

    /// The root node whose loops it is in, which may be itself.
    pub fn head(&self, node: usize) -> usize {
        self.paths[node].first().map_or(node, |scope| scope.node)
    }

    /// Whether it is inside some stage's innermost loop, and so on a GPU belongs to one thread.
    pub fn is_private(&self, node: usize) -> bool {
        self.paths[node].iter().any(|scope| scope.level == Level::Block)
    }
}

impl Choice {
    /// Whether a stage inside `path` has reduction loops outside its other loops.
    pub fn turns(&self, stage: &Stage, path: &[Scope]) -> bool {
        let is_private = path.iter().any(|scope| scope.level == Level::Block);
        let is_shared_out = self.is_atomic && stage.can_be_atomic();
        !is_private && !is_shared_out && self.turn.is_some_and(|turn| stage.reductions().nth(turn.first).is_some())
    }
}

/// How many of the `common` scopes are around a Func with this place.
fn depth(place: Place, common: &[Scope]) -> usize {
    match place {
        Place::Root => 0,
        Place::Tile => 1,
        Place::Row => 1 + usize::from(common.get(1).is_some_and(|scope| scope.level == Level::Row)),
        Place::Turn => common.iter().take_while(|scope| scope.level != Level::Block).count(),
        Place::Block | Place::Inline => common.len(),
    }
}
