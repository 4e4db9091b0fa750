//! The cost of a set of choices: the sum of those of its groups. A change to one Func leaves most groups as they were,
//! so their costs are remembered.

use rustc_hash::FxHashMap;

use crate::analysis::NodeId;
use crate::hashing::{hash, mix};
use crate::model::{Choice, Group, IMPOSSIBLE, Member, Model, Placement, effort};
use crate::{cpu, gpu};

/// The box around a diagonal grows faster than the diagonal, so it must be this much cheaper at the typical size.
const SPARSE_BOX_FACTOR: f64 = 16.0;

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
        let model = self.model;
        let placement = Placement::new(model, choices);
        let layout_keys = layout_keys(model, &placement, choices);
        let member_key = |node: &NodeId| {
            hash((&choices[*node], placement.site(*node), placement.inlining.keys[*node], layout_keys[*node]))
        };
        self.impossible.clear();
        let mut total = 0.0;
        for nodes in placement.groups(model.graph) {
            model.spend(effort::LOOKING_UP_A_MEMBER * nodes.len());
            let key = nodes.iter().map(member_key).fold(0, mix);
            let cycles = *self.known.entry(key).or_insert_with(|| group_cycles(model, &placement, choices, &nodes));
            if cycles < IMPOSSIBLE {
                total += cycles * distortion(&nodes, &placement, choices, self.variation);
            } else {
                total += IMPOSSIBLE;
                self.impossible.extend(nodes);
            }
        }
        total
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
    let cycles = if !model.machine.has_gpu() {
        cpu::cycles(&group)
    } else if placement.on_host[nodes[0]] {
        cpu::cycles(&group) + gpu::round_trip_cycles(&group)
    } else {
        gpu::cycles(&group)
    };
    let fills_a_box = |member: &Member| member.runs <= 1.0 && group.node(member.node).is_sparse;
    if group.members.iter().any(fills_a_box) { cycles * SPARSE_BOX_FACTOR } else { cycles }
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
