//! Looks for the cheapest choices, by coordinate descent: from a few starting points, it changes one Func at a time
//! while that helps.
//!
//! It stops when it has spent a fixed [`Model::effort`], never by the clock, so the result is always the same.

mod descent;
mod evaluate;
mod knobs;
mod moves;
mod patterns;
mod start;
mod usual;

use self::descent::{Descent, MIN_SWEEP_GAIN};
pub use self::evaluate::price;
pub use self::start::all_at_root;
use crate::model::{Choice, IMPOSSIBLE, Model, Place};

/// The effort after which the best choices so far are taken: about a third of a second of one core, and for a long
/// pipeline so much for each node, up to three times as much.
const LEAST_EFFORT: u64 = 9_000_000;
const EFFORT_PER_NODE: u64 = 180_000;
const MOST_EFFORT: u64 = 3 * LEAST_EFFORT;
const REPAIR_EFFORT: u64 = LEAST_EFFORT / 8;
/// A search that has taken less than this is perturbed, and tries again.
const PERTURBING_EFFORT: u64 = LEAST_EFFORT / 3;
const MAX_PERTURBATIONS: u64 = 6;
const MAX_SWEEPS: usize = 4;

/// The choices that the model likes best. A `variation` other than zero distorts it, to give a nearby schedule.
pub fn search(model: &Model<'_>, variation: u64) -> Vec<Choice> {
    let total_effort = (EFFORT_PER_NODE * model.graph.nodes.len() as u64).clamp(LEAST_EFFORT, MOST_EFFORT);
    let starts = start::starts(model);
    let start_count = starts.len();
    let mut descent = Descent::new(model);
    let mut results = Vec::new();
    for (done, choices) in starts.into_iter().enumerate() {
        let share = (total_effort / 2).saturating_sub(model.effort()) / (start_count - done) as u64;
        descent.effort_limit = model.effort() + share;
        descent.restart(choices, variation);
        descent.break_up_impossible_groups();
        descent.sweep(2);
        results.push(descent.current.clone());
    }
    // A pinned form wins whatever it costs.
    let most_promising =
        results.into_iter().min_by(|a, b| b.is_pinned().cmp(&a.is_pinned()).then(a.cost.total_cmp(&b.cost)));
    descent.effort_limit = total_effort;
    descent.restart(most_promising.unwrap_or_default().choices, variation);
    descent.sweep(MAX_SWEEPS);

    // No single change helps now. A sweep under a distorted model makes several, from which a true one may do better.
    let mut best = descent.current.clone();
    for perturbation in 1..=MAX_PERTURBATIONS {
        if variation != 0 || model.effort() >= PERTURBING_EFFORT {
            break;
        }
        descent.restart(best.choices.clone(), evaluate::strongest_variation(perturbation));
        descent.sweep(1);
        descent.restart(descent.current.choices.clone(), 0);
        descent.sweep(2);
        if descent.current.cost < (1.0 - MIN_SWEEP_GAIN) * best.cost {
            best = descent.current.clone();
        }
    }
    if best.cost >= IMPOSSIBLE { all_at_root(model) } else { best.choices }
}

/// Moves the [`Model::unbounded`] Funcs to the root, and looks for what is best from there.
pub fn repair(model: &Model<'_>, mut choices: Vec<Choice>) -> Vec<Choice> {
    for &node in &model.unbounded {
        if choices[node].place != Place::Inline {
            choices[node] = usual::root_choice(model, node, choices[node].vector_dim);
        }
    }
    let mut descent = Descent::new(model);
    descent.effort_limit = model.effort() + REPAIR_EFFORT;
    descent.restart(choices, 0);
    descent.break_up_impossible_groups();
    descent.sweep(1);
    if descent.current.cost >= IMPOSSIBLE { all_at_root(model) } else { descent.current.choices }
}
