//! The cost of a set of choices: the sum of those of its groups. A change to one Func leaves most groups as they were,
//! so their costs are remembered.

use rustc_hash::FxHashMap;

use crate::analysis::{NodeId, points};
use crate::hashing::{hash, mix};
use crate::model::{Choice, Group, IMPOSSIBLE, Model, Placement, Prices, effort};
use crate::{cpu, gpu};

/// The box around a diagonal grows faster than the diagonal, so it must be this much cheaper at the typical size.
const SPARSE_BOX_FACTOR: f64 = 16.0;
/// A vector computes this many points in about the time of one.
const TOLERATED_WASTE: f64 = 4.0;

/// Successive variations distort the logarithm of a cost by one to this many times [`DISTORTION_STEP`].
const DISTORTION_STRENGTHS: u64 = 4;
const DISTORTION_STEP: f64 = 0.1;
/// How much the noise of a Func's place, and that of its tile, count beside that of its block.
const PLACE_NOISE: f64 = 2.0;
const TILE_NOISE: f64 = 0.5;

pub struct Evaluator<'a> {
    model: &'a Model<'a>,
    /// The cycles of each group so far, by a hash of all that they depend on.
    known: FxHashMap<u64, f64>,
    /// Zero, or the seed of the noise that costs are multiplied by.
    pub variation: u64,
    /// The Funcs of the groups that could not be compiled, in the last evaluation.
    pub impossible: Vec<NodeId>,
}

impl<'a> Evaluator<'a> {
    pub fn new(model: &'a Model<'a>) -> Self {
        Self { model, known: FxHashMap::default(), variation: 0, impossible: Vec::new() }
    }

    pub fn cost(&mut self, choices: &[Choice]) -> f64 {
        let arrangement = Arrangement::new(self.model, choices);
        self.impossible.clear();
        let mut total = 0.0;
        for nodes in &arrangement.groups {
            let cost = self.group_cost(&arrangement, choices, nodes);
            if cost >= IMPOSSIBLE {
                self.impossible.extend(nodes);
            }
            total += cost;
        }
        total
    }

    /// `nodes` is one of the groups of `arrangement`.
    pub fn group_cost(&mut self, arrangement: &Arrangement, choices: &[Choice], nodes: &[NodeId]) -> f64 {
        let model = self.model;
        let placement = &arrangement.placement;
        model.spend(effort::LOOKING_UP_A_MEMBER * nodes.len());
        let key = arrangement.key(choices, nodes);
        let cycles = *self.known.entry(key).or_insert_with(|| group_cycles(model, placement, choices, nodes));
        if cycles < IMPOSSIBLE { cycles * distortion(nodes, placement, choices, self.variation) } else { IMPOSSIBLE }
    }
}

/// What follows from the places and layouts of all the Funcs. Most changes to one Func's loops leave it as it is, and
/// then only that Func's group need be priced.
pub struct Arrangement {
    pub placement: Placement,
    layout_keys: Vec<u64>,
    groups: Vec<Vec<NodeId>>,
}

impl Arrangement {
    pub fn new(model: &Model<'_>, choices: &[Choice]) -> Self {
        let placement = Placement::new(model, choices);
        Self { layout_keys: layout_keys(model, &placement, choices), groups: placement.groups(model.graph), placement }
    }

    /// Whether it still holds once one choice has changed in this way.
    pub fn survives(old: &Choice, new: &Choice) -> bool {
        let part =
            |choice: &Choice| (choice.place, choice.vector_dim, choice.packed_dim, choice.chunking, choice.is_atomic);
        part(old) == part(new)
    }

    /// The group that a node is computed in, whether stored or inlined. It is empty for an input.
    pub fn group_of(&self, node: NodeId) -> &[NodeId] {
        let head = self.placement.head(node);
        self.groups.iter().find(|nodes| nodes[0] == head).map_or(&[], Vec::as_slice)
    }

    /// A hash of all that the cycles of a group depend on.
    fn key(&self, choices: &[Choice], nodes: &[NodeId]) -> u64 {
        let placement = &self.placement;
        let member_key = |node: &NodeId| {
            hash((&choices[*node], placement.site(*node), placement.inlining.keys[*node], self.layout_keys[*node]))
        };
        nodes.iter().map(member_key).fold(0, mix)
    }
}

/// For each node, a hash of the layouts of what it reads, which its cost depends on too.
fn layout_keys(model: &Model<'_>, placement: &Placement, choices: &[Choice]) -> Vec<u64> {
    let mut keys: Vec<u64> = Vec::with_capacity(choices.len());
    for node in &model.graph.nodes {
        let mut key = 0;
        for callee in node.callees() {
            let Choice { vector_dim, packed_dim, .. } = &choices[callee];
            key = mix(key, if placement.is_inlined(callee) { keys[callee] } else { hash((vector_dim, packed_dim)) });
        }
        keys.push(key);
    }
    keys
}

fn group_cycles(model: &Model<'_>, placement: &Placement, choices: &[Choice], nodes: &[NodeId]) -> f64 {
    model.spend(effort::BUILDING_A_MEMBER * nodes.len());
    let Some(group) = Group::new(model, placement, choices, nodes) else { return IMPOSSIBLE };
    price(&group, model.prices) * waste_factor(&group) * group.node(nodes[0]).repeats
}

/// Weighs against boxes that are filled for the few points that are read of them, as along a diagonal. Vectors make
/// those look cheap, but their work grows faster than what is read.
fn waste_factor(group: &Group<'_>) -> f64 {
    let mut factor: f64 = 1.0;
    for member in &group.members {
        let node = group.node(member.node);
        if node.is_sparse {
            let computed_per_read = points(&member.region) * member.runs / node.read_count.max(1.0);
            let least = if member.runs <= 1.0 { SPARSE_BOX_FACTOR } else { 1.0 };
            factor = factor.max(least * (computed_per_read / TOLERATED_WASTE).max(1.0));
        }
    }
    factor
}

/// The cycles that a group takes.
pub fn price(group: &Group<'_>, prices: Prices<'_>) -> f64 {
    if !group.model.machine.has_gpu() {
        cpu::cycles(group, prices.cpu)
    } else if group.placement.on_host[group.head().node] {
        cpu::cycles(group, prices.cpu) + gpu::round_trip_cycles(group, prices.gpu)
    } else {
        gpu::cycles(group, prices.gpu)
    }
}

/// One of the variations that distort most. Each `index` gives another.
pub fn strongest_variation(index: u64) -> u64 {
    DISTORTION_STRENGTHS * (index + 1) - 1
}

/// A factor near one that depends on each decision in a group, as the model's errors do.
fn distortion(nodes: &[NodeId], placement: &Placement, choices: &[Choice], variation: u64) -> f64 {
    if variation == 0 {
        return 1.0;
    }
    // Uniform from -0.5 to 0.5.
    let noise = |key: u64| (mix(variation, key) >> 11) as f64 / (1u64 << 53) as f64 - 0.5;
    let mut sum = 0.0;
    for &node in nodes {
        let choice = &choices[node];
        let of_block = noise(hash((node, &choice.block, choice.reduction_unroll)));
        let of_tile = noise(hash((node, choice.vector_dim, &choice.tile)));
        let of_place = noise(hash((node, placement.level(node))));
        sum += PLACE_NOISE * of_place + (of_block + TILE_NOISE * of_tile);
    }
    let strength = DISTORTION_STEP * (1 + variation % DISTORTION_STRENGTHS) as f64 / (nodes.len() as f64).sqrt();
    (strength * sum).exp()
}
