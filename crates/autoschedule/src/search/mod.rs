//! Looks for the cheapest choices: from a few starting points, it changes one Func at a time while that helps.

mod moves;
mod start;

use kallitype_ir::interrupt;
use rustc_hash::FxHashMap;

use self::moves::Knob;
pub use self::start::plainest;
use crate::analysis::Rule;
use crate::model::{Choice, Group, Level, Member, Model, Place, Scope, Sites};
use crate::{cpu, gpu, hash, mix};

/// The effort after which the best choices so far are taken. It is about half a second of one core.
const EFFORT: u64 = 9_000_000;
const MAX_SWEEPS: usize = 4;
/// A search that took less than this is shaken, and tries again.
const SHAKING_EFFORT: u64 = EFFORT / 3;
const MAX_SHAKES: u64 = 6;

/// The cost of a group that cannot be compiled. It is finite so that mending one of several counts as progress.
pub const IMPOSSIBLE: f64 = 1e18;

/// The box around a diagonal grows faster than the diagonal, so it must be this much cheaper at the typical size.
const SPARSE_PENALTY: f64 = 16.0;

/// The most inputs and Funcs of a pipeline that can be searched in full from each start.
const SHORT_PIPELINE: usize = 18;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    Glance,
    Full,
}

struct Search<'a> {
    model: &'a Model<'a>,
    choices: Vec<Choice>,
    cost: f64,
    known: FxHashMap<u64, f64>,
    /// The Funcs of the groups that could not be compiled, when the choices were last evaluated.
    impossible: Vec<usize>,
    variation: u64,
    deadline: u64,
}

/// The choices that the model likes best. A `variation` other than zero distorts it, to give a nearby schedule.
pub fn search(model: &Model<'_>, variation: u64) -> Vec<Choice> {
    let (starts, known) = (start::starts(model), FxHashMap::default());
    let mut search =
        Search { model, choices: Vec::new(), cost: 0.0, known, impossible: Vec::new(), variation, deadline: 0 };
    let mut results: Vec<(f64, Vec<Choice>)> = Vec::new();
    for (done, choices) in starts.iter().enumerate() {
        let left = (EFFORT / 2).saturating_sub(model.effort());
        search.deadline = model.effort() + left / (starts.len() - done) as u64;
        search.restart(choices.clone(), variation);
        search.take_apart_what_cannot_be();
        search.sweep(Depth::Glance, 2);
        results.push((search.cost, search.choices.clone()));
    }
    let is_free = |choices: &[Choice]| !choices.iter().any(|choice| choice.is_settled);
    let best = results.into_iter().min_by(|a, b| is_free(&a.1).cmp(&is_free(&b.1)).then(a.0.total_cmp(&b.0)));
    search.deadline = EFFORT;
    search.restart(best.map(|(_, choices)| choices).unwrap_or_default(), variation);
    search.sweep(Depth::Full, MAX_SWEEPS);
    let mut best = (search.cost, search.choices.clone());
    // No single change helps now. A sweep under a distorted model makes several, from which a true one may do better.
    for shake in (1..=MAX_SHAKES).take_while(|_| variation == 0 && model.effort() < SHAKING_EFFORT) {
        search.restart(best.1.clone(), 4 * shake + 3);
        search.sweep(Depth::Glance, 1);
        search.restart(search.choices.clone(), variation);
        search.sweep(Depth::Full, 2);
        if search.cost < 0.995 * best.0 {
            best = (search.cost, search.choices.clone());
        }
    }
    if best.0 >= IMPOSSIBLE { plainest(model) } else { best.1 }
}

/// Moves the [`Model::unbounded`] Funcs to the root, and looks for what is best from there.
pub fn repair(model: &Model<'_>, mut choices: Vec<Choice>) -> Vec<Choice> {
    for node in model.unbounded.iter().copied().filter(|node| choices[*node].place != Place::Inline).collect::<Vec<_>>()
    {
        choices[node] = start::shaped(model, node, choices[node].vector);
    }
    let (known, deadline) = (FxHashMap::default(), model.effort() + EFFORT / 8);
    let mut search =
        Search { model, choices: Vec::new(), cost: 0.0, known, impossible: Vec::new(), variation: 0, deadline };
    search.restart(choices, 0);
    search.take_apart_what_cannot_be();
    search.sweep(Depth::Glance, 1);
    if search.cost >= IMPOSSIBLE { plainest(model) } else { search.choices }
}

/// The stored Funcs of each group, from last to first.
pub fn groups(model: &Model<'_>, sites: &Sites) -> Vec<Vec<usize>> {
    let (mut groups, mut places) = (Vec::<Vec<usize>>::new(), vec![0; sites.paths.len()]);
    for at in (0..places.len()).rev().filter(|at| !sites.is_inlined[*at] && model.graph.nodes[*at].rule != Rule::Kept) {
        if sites.site(at).is_none() {
            places[at] = groups.len();
            groups.push(Vec::new());
        }
        groups[places[sites.head(at)]].push(at);
    }
    groups
}

impl Search<'_> {
    fn restart(&mut self, choices: Vec<Choice>, variation: u64) {
        (self.choices, self.variation) = (choices, variation);
        self.cost = self.evaluate();
    }

    /// Gives each Func of an impossible group a plain place at the root, and then what is inlined into those.
    fn take_apart_what_cannot_be(&mut self) {
        for also_inlined in [false, true] {
            let (model, plain) = (self.model, plainest(self.model));
            for at in std::mem::take(&mut self.impossible) {
                let callees = model.graph.nodes[at].stages.iter().flat_map(|stage| &stage.callees);
                let moved = callees.copied().filter(|_| also_inlined).chain([at]);
                moved.for_each(|node| self.choices[node] = plain[node].clone());
            }
            self.cost = self.evaluate();
        }
    }

    fn is_spent(&self) -> bool {
        self.model.effort() > self.deadline || interrupt::check().is_err()
    }

    fn evaluate(&mut self) -> f64 {
        let (model, choices) = (self.model, &self.choices);
        let sites = Sites::new(model, choices);
        // A group also depends on the layout of what it reads.
        let mut layouts: Vec<u64> = Vec::with_capacity(choices.len());
        for node in &model.graph.nodes {
            let of = |callee: &usize| {
                if sites.is_inlined[*callee] { layouts[*callee] } else { choices[*callee].vector as u64 }
            };
            let key = node.stages.iter().flat_map(|stage| &stage.callees).map(of).fold(0, mix);
            layouts.push(key);
        }
        let mut total = 0.0;
        self.impossible.clear();
        for nodes in groups(model, &sites) {
            let part = |at: &usize| hash((&choices[*at], sites.site(*at), sites.inlining[*at], layouts[*at]));
            model.spend(2 * nodes.len());
            let cycles = *self.known.entry(nodes.iter().map(part).fold(0, mix)).or_insert_with(|| {
                model.spend(40 * nodes.len());
                let Some(group) = Group::new(model, &sites, choices, &nodes) else { return IMPOSSIBLE };
                let on_gpu = model.machine.gpu.is_some() && !sites.on_host[nodes[0]];
                let cycles = if on_gpu { gpu::cycles(&group) } else { cpu::cycles(&group) + gpu::round_trip(&group) };
                let fills_a_box = |member: &Member| member.runs <= 1.0 && model.graph.nodes[member.node].is_sparse;
                let cycles = cycles * if group.members.iter().any(fills_a_box) { SPARSE_PENALTY } else { 1.0 };
                if cycles < IMPOSSIBLE { cycles } else { IMPOSSIBLE }
            });
            if cycles < IMPOSSIBLE {
                total += cycles * distortion(&nodes, &sites, choices, self.variation);
            } else {
                total += IMPOSSIBLE;
                self.impossible.extend(nodes);
            }
        }
        total
    }

    /// Keeps the present choices if they are better, and otherwise goes back to `before`.
    fn settle(&mut self, cost: f64, before: impl FnOnce(&mut Vec<Choice>)) -> bool {
        let is_better = cost < self.cost * (1.0 - 1e-5);
        if is_better {
            self.cost = cost;
        } else {
            before(&mut self.choices);
        }
        is_better
    }

    fn sweep(&mut self, depth: Depth, most: usize) {
        for _ in 0..most {
            let before = self.cost;
            for node in (0..self.choices.len()).rev() {
                if self.is_spent() {
                    return;
                }
                // A long pipeline is first looked over as a whole, since the effort may not last for the details.
                let is_brief =
                    depth == Depth::Glance && self.choices.len() > SHORT_PIPELINE || self.is_negligible(node);
                self.tune(node, if is_brief { &[Knob::Tile] } else { Knob::ALL });
                self.relocate(node, is_brief);
                if !is_brief {
                    self.turn_vectors(node);
                }
            }
            if self.cost > 0.995 * before {
                break;
            }
        }
    }

    /// Whether a Func has too few points, beside the largest, to be worth much effort.
    fn is_negligible(&self, node: usize) -> bool {
        let nodes = &self.model.graph.nodes;
        nodes.len() > SHORT_PIPELINE && nodes.iter().any(|other| other.operations() > 200.0 * nodes[node].operations())
    }

    /// Tries each value of each knob of one Func.
    fn tune(&mut self, node: usize, knobs: &[Knob]) {
        if self.choices[node].place == Place::Inline || self.model.graph.nodes[node].rule > Rule::Root {
            return;
        }
        let sites = Sites::new(self.model, &self.choices);
        for knob in knobs {
            for _ in 0..knob.rounds() {
                let mut improved = false;
                for choice in knob.alternatives(self.model, &sites, node, &self.choices[node]) {
                    if self.is_spent() {
                        return;
                    }
                    let old = std::mem::replace(&mut self.choices[node], choice);
                    let cost = self.evaluate();
                    improved |= self.settle(cost, |choices| choices[node] = old);
                }
                if !improved {
                    break;
                }
            }
        }
    }

    /// Tries each other place for a Func. A place may pay only once the loops around it have been tuned for it.
    fn relocate(&mut self, node: usize, is_brief: bool) {
        let origin = self.choices.clone();
        let mut seen = vec![landing(&Sites::new(self.model, &origin), node)];
        let mut trials: Vec<(f64, Vec<Choice>)> = Vec::new();
        let mut best = (self.cost, origin.clone());
        for changes in moves::relocations(self.model, &origin, node) {
            if self.is_spent() {
                break;
            }
            self.choices.clone_from(&origin);
            let is_plain = changes.len() == 1;
            changes.into_iter().for_each(|(at, choice)| self.choices[at] = choice);
            let landed = landing(&Sites::new(self.model, &self.choices), node);
            if !is_plain || !seen.contains(&landed) {
                seen.push(landed);
                trials.push((self.evaluate(), self.choices.clone()));
            }
        }
        trials.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (cost, choices) in trials.into_iter().take(if is_brief { 1 } else { 4 }) {
            (self.cost, self.choices) = (cost, choices);
            if !is_brief {
                self.retune_around(node);
            }
            if self.cost < best.0 * (1.0 - 1e-5) {
                best = (self.cost, self.choices.clone());
            }
        }
        (self.cost, self.choices) = best;
    }

    fn retune_around(&mut self, node: usize) {
        let sites = Sites::new(self.model, &self.choices);
        let path = &sites.paths[node];
        let host = path.last().map(|site| site.node).into_iter();
        let users = self.model.graph.nodes[node].consumers.iter().map(|(user, _)| *user).take(2);
        let mut around: Vec<usize> = host.chain(users.filter(|_| sites.is_inlined[node])).collect();
        around.dedup();
        self.tune(node, Knob::OWN);
        let is_tight = sites.is_inlined[node] || path.last().is_some_and(|site| site.level == Level::Block);
        around.into_iter().filter(|_| is_tight).for_each(|other| self.tune(other, &[Knob::Block]));
        if let Some(head) = path.first() {
            self.tune(head.node, &[Knob::Row, Knob::Tile]);
        }
    }

    /// Tries vectors along another dimension, in a Func alone and with the neighbours that share the dimension.
    fn turn_vectors(&mut self, node: usize) {
        for changes in moves::revectorings(self.model, &self.choices, node) {
            if self.is_spent() {
                return;
            }
            let (cost, origin) = (self.cost, self.choices.clone());
            changes.into_iter().for_each(|(at, choice)| self.choices[at] = choice);
            self.cost = self.evaluate();
            if self.cost < 1.5 * cost {
                self.tune(node, Knob::OWN);
            }
            let reached = std::mem::replace(&mut self.cost, cost);
            self.settle(reached, |choices| *choices = origin);
        }
    }
}

fn landing(sites: &Sites, node: usize) -> (bool, Option<Scope>) {
    (sites.is_inlined[node], sites.site(node).filter(|_| !sites.is_inlined[node]))
}

/// A factor near one that depends on each decision in a group, as the model's errors do.
fn distortion(nodes: &[usize], sites: &Sites, choices: &[Choice], variation: u64) -> f64 {
    if variation == 0 {
        return 1.0;
    }
    let noise = |key: u64| (mix(variation, key) >> 11) as f64 / (1u64 << 53) as f64 - 0.5;
    let member = |at: &usize| {
        let (choice, level) = (&choices[*at], sites.site(*at).map(|site| site.level));
        let shape =
            noise(hash((at, &choice.block, choice.taps))) + noise(hash((at, choice.vector, &choice.tile))) / 2.0;
        2.0 * noise(hash((at, level))) + shape
    };
    let strength = 0.1 * (1 + variation % 4) as f64 / (nodes.len() as f64).sqrt();
    (strength * nodes.iter().map(member).sum::<f64>()).exp()
}
