//! Sweeps over the Funcs, consumers first. For each it tunes the loops, tries other places, and tries vectors along
//! other dimensions, and keeps whatever lowers the cost.
//!
//! Each Func gets a share of the effort that is left, by how much work it does. So in a long pipeline the last Funcs are
//! reached too, and a Func whose share would not last for the details gets only its tile and place.

use kallitype_ir::interrupt;

use super::evaluate::{Arrangement, Evaluator};
use super::knobs::Knob;
use super::moves::{Change, relocations, vector_changes};
use super::start::all_at_root;
use crate::analysis::{NodeId, Rule};
use crate::model::{Choice, IMPOSSIBLE, Level, Model, Place, Placement, Scope};

/// The share of the cost that one change must save, and that a whole sweep must for another to follow.
const MIN_CHANGE_GAIN: f64 = 1e-5;
pub const MIN_SWEEP_GAIN: f64 = 0.005;
/// About what trying everything for one Func takes, and how many times its share it may take.
const FULL_VISIT_EFFORT: f64 = 60_000.0;
const MAX_OVERDRAFT: f64 = 3.0;
/// How many of a Func's other places have the loops around them tuned.
const TUNED_PLACES: usize = 4;
/// How many of an inlined Func's consumers have their blocks tuned for it.
const TUNED_CONSUMERS: usize = 2;
/// Vectors along another dimension are tuned unless they start at this many times the cost.
const HOPELESS_RATIO: f64 = 1.5;

/// A choice for each node, and what they cost.
#[derive(Clone, Default)]
pub struct Candidate {
    pub choices: Vec<Choice>,
    pub cost: f64,
}

impl Candidate {
    pub fn is_pinned(&self) -> bool {
        self.choices.iter().any(|choice| choice.is_pinned)
    }
}

pub struct Descent<'a> {
    model: &'a Model<'a>,
    evaluator: Evaluator<'a>,
    pub current: Candidate,
    /// The [`Model::effort`] past which nothing more is tried.
    pub effort_limit: u64,
    /// The same, for the Func at hand.
    visit_limit: u64,
}

impl<'a> Descent<'a> {
    pub fn new(model: &'a Model<'a>) -> Self {
        Self { model, evaluator: Evaluator::new(model), current: Candidate::default(), effort_limit: 0, visit_limit: 0 }
    }

    pub fn restart(&mut self, choices: Vec<Choice>, variation: u64) {
        self.evaluator.variation = variation;
        self.current = self.evaluated(choices);
    }

    /// Gives each Func of an impossible group a plain place at the root, and if that is not enough, what they call too.
    pub fn break_up_impossible_groups(&mut self) {
        let plain = all_at_root(self.model);
        for moves_callees in [false, true] {
            let choices = &mut self.current.choices;
            for &node in &self.evaluator.impossible {
                choices[node] = plain[node].clone();
                if moves_callees {
                    for callee in self.model.graph.nodes[node].callees() {
                        choices[callee] = plain[callee].clone();
                    }
                }
            }
            self.current.cost = self.evaluator.cost(choices);
        }
    }

    pub fn sweep(&mut self, max_sweeps: usize) {
        let nodes = &self.model.graph.nodes;
        // An input has nothing to choose, and its wrapper does as much work as any Func.
        let claim =
            |node: NodeId| if nodes[node].rule > Rule::Root { 0.0 } else { nodes[node].operations().sqrt() + 1.0 };
        for _ in 0..max_sweeps {
            let cost_before = self.current.cost;
            let mut claims: f64 = (0..nodes.len()).map(claim).sum();
            for node in (0..nodes.len()).rev().filter(|node| claim(*node) > 0.0) {
                let left = self.effort_limit.saturating_sub(self.model.effort());
                let share = left as f64 * claim(node) / claims;
                claims -= claim(node);
                self.visit_limit =
                    self.model.effort() + left.min((MAX_OVERDRAFT * share.max(FULL_VISIT_EFFORT)) as u64);
                if self.must_stop() {
                    return;
                }
                self.visit(node, share < FULL_VISIT_EFFORT);
            }
            if self.current.cost > (1.0 - MIN_SWEEP_GAIN) * cost_before {
                break;
            }
        }
    }

    fn visit(&mut self, node: NodeId, is_brief: bool) {
        self.tune(node, if is_brief { &[Knob::Tile] } else { Knob::ALL });
        self.try_other_places(node, is_brief);
        if !is_brief {
            self.try_other_vectors(node);
        }
    }

    /// Tries each value of each of `knobs` of one Func.
    fn tune(&mut self, node: NodeId, knobs: &[Knob]) {
        if self.current.choices[node].place == Place::Inline || self.model.graph.nodes[node].rule > Rule::Root {
            return;
        }
        let mut arrangement = Arrangement::new(self.model, &self.current.choices);
        for knob in knobs {
            for _ in 0..knob.max_rounds() {
                let mut improved = false;
                for choice in knob.alternatives(self.model, &arrangement.placement, node, &self.current.choices[node]) {
                    if self.must_stop() {
                        return;
                    }
                    if Arrangement::survives(&self.current.choices[node], &choice) {
                        improved |= self.try_in_group(&arrangement, node, choice);
                    } else if self.try_choice(node, choice) {
                        arrangement = Arrangement::new(self.model, &self.current.choices);
                        improved = true;
                    }
                }
                if !improved {
                    break;
                }
            }
        }
    }

    /// As [`try_choice`](Self::try_choice), for a choice that `arrangement` survives.
    fn try_in_group(&mut self, arrangement: &Arrangement, node: NodeId, choice: Choice) -> bool {
        let group = arrangement.group_of(node);
        let before = self.evaluator.group_cost(arrangement, &self.current.choices, group);
        let old = std::mem::replace(&mut self.current.choices[node], choice);
        let after = self.evaluator.group_cost(arrangement, &self.current.choices, group);
        if !improves(after, before) {
            self.current.choices[node] = old;
            return false;
        }
        // Beside an impossible group, the other terms were lost to rounding.
        self.current.cost = if before < IMPOSSIBLE {
            self.current.cost + (after - before)
        } else {
            self.evaluator.cost(&self.current.choices)
        };
        true
    }

    /// Keeps `choice` if it is better, and says whether it is.
    fn try_choice(&mut self, node: NodeId, choice: Choice) -> bool {
        let old = std::mem::replace(&mut self.current.choices[node], choice);
        let cost = self.evaluator.cost(&self.current.choices);
        let is_better = improves(cost, self.current.cost);
        if is_better {
            self.current.cost = cost;
        } else {
            self.current.choices[node] = old;
        }
        is_better
    }

    /// A place may pay only once the loops around it have been tuned for it, so the most promising ones are.
    fn try_other_places(&mut self, node: NodeId, is_brief: bool) {
        let mut best = self.current.clone();
        let mut tried = vec![Landing::of(self.model, &best.choices, node)];
        let mut trials = Vec::new();
        for changes in relocations(self.model, &best.choices, node) {
            if self.must_stop() {
                break;
            }
            let moves_one_func = changes.len() == 1;
            let choices = changed(&best.choices, changes);
            let landing = Landing::of(self.model, &choices, node);
            if !moves_one_func || !tried.contains(&landing) {
                tried.push(landing);
                trials.push(self.evaluated(choices));
            }
        }
        trials.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        trials.truncate(if is_brief { 1 } else { TUNED_PLACES });
        for trial in trials {
            self.current = trial;
            self.tune_around(node, is_brief);
            if improves(self.current.cost, best.cost) {
                best = self.current.clone();
            }
        }
        self.current = best;
    }

    /// Tunes a Func that has moved, the blocks that it is now part of, and the tiles that it is in.
    fn tune_around(&mut self, node: NodeId, is_brief: bool) {
        let placement = Placement::new(self.model, &self.current.choices);
        if is_brief {
            return self.tune(placement.head(node), &[Knob::Tile]);
        }
        self.tune(node, Knob::AFTER_A_MOVE);
        if placement.is_inlined(node) || placement.level(node) == Some(Level::Block) {
            let mut hosts: Vec<NodeId> = placement.site(node).iter().map(|site| site.stage.node).collect();
            if placement.is_inlined(node) {
                hosts.extend(self.model.graph.nodes[node].consumers.iter().take(TUNED_CONSUMERS).map(|user| user.node));
            }
            hosts.dedup();
            for host in hosts {
                self.tune(host, &[Knob::Block]);
            }
        }
        if !placement.is_at_root(node) {
            self.tune(placement.head(node), &[Knob::Row, Knob::Tile]);
        }
    }

    fn try_other_vectors(&mut self, node: NodeId) {
        for changes in vector_changes(self.model, &self.current.choices, node) {
            if self.must_stop() {
                return;
            }
            let trial = self.evaluated(changed(&self.current.choices, changes));
            let before = std::mem::replace(&mut self.current, trial);
            if self.current.cost < HOPELESS_RATIO * before.cost {
                self.tune(node, Knob::AFTER_A_MOVE);
            }
            if !improves(self.current.cost, before.cost) {
                self.current = before;
            }
        }
    }

    fn evaluated(&mut self, choices: Vec<Choice>) -> Candidate {
        Candidate { cost: self.evaluator.cost(&choices), choices }
    }

    fn must_stop(&self) -> bool {
        self.model.effort() >= self.visit_limit || interrupt::check().is_err()
    }
}

/// Where a Func really ends up. Several places can lead to the same.
#[derive(PartialEq)]
enum Landing {
    Inlined,
    Root,
    At(Scope),
}

impl Landing {
    fn of(model: &Model<'_>, choices: &[Choice], node: NodeId) -> Self {
        let placement = Placement::new(model, choices);
        if placement.is_inlined(node) { Self::Inlined } else { placement.site(node).map_or(Self::Root, Self::At) }
    }
}

fn improves(cost: f64, on: f64) -> bool {
    cost < on * (1.0 - MIN_CHANGE_GAIN)
}

fn changed(choices: &[Choice], changes: Vec<Change>) -> Vec<Choice> {
    let mut choices = choices.to_vec();
    for Change { node, choice } in changes {
        choices[node] = choice;
    }
    choices
}
