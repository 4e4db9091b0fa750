//! Estimates the cycles that a group takes on a processor, with its tiles spread over the cores.

use super::instructions::instruction_cycles;
use super::memory::{outside_traffic_cycles, refetch_cycles};
use super::weights::CpuWeights;
use crate::model::{Group, Level, Member, Nest};

/// Where data decides how long tasks take, the last one may take this many times as long as most.
const LONGEST_UNEVEN_TASK: f64 = 2.0;

pub fn cycles(group: &Group<'_>, weights: &CpuWeights) -> f64 {
    group.head().nests.iter().map(|outer| stage_cycles(group, outer, weights)).sum::<f64>() + weights.run_start_cycles
}

/// The cycles of one stage of the root Func, with all that is computed inside it.
fn stage_cycles(group: &Group<'_>, outer: &Nest, weights: &CpuWeights) -> f64 {
    let nest_cycles = |member: &Member, nest: &Nest| {
        instruction_cycles(group, member, nest, weights) + refetch_cycles(group, member, nest, weights)
    };
    let mut busy = 0.0;
    for member in group.members_inside(outer) {
        for nest in &member.nests {
            busy += nest_cycles(member, nest);
        }
    }
    busy += nest_cycles(group.head(), outer);
    let waiting = outside_traffic_cycles(group, group.iteration(outer.scope(Level::Tile)), weights);
    let tasks = outer.tile_count();
    let serial = busy.max(waiting) + weights.unhidden_share * busy.min(waiting) + tasks * weights.task_start_cycles;

    // What runs on the host of a GPU target is serial.
    let cores = if group.model.machine.has_gpu() { 1.0 } else { group.model.machine.cores };
    if tasks == 1.0 || cores == 1.0 {
        return serial;
    }
    let is_uneven = group.nests().any(|nest| group.model.graph.stage(nest.stage).is_uneven());
    let rounds = (tasks / cores).ceil() + if is_uneven { LONGEST_UNEVEN_TASK } else { weights.last_task_share };
    serial / tasks * rounds + weights.fork_and_join_cycles
}
