//! Estimates the cycles that a group takes on a processor, with its tiles spread over the cores.

use super::instructions::{RUN_START, instructions};
use super::memory::{memory, refetches};
use crate::model::{Group, Level, Nest};

const TASK_START: f64 = 150.0;
const FORK_AND_JOIN: f64 = 8000.0;
/// The share of the shorter of computing and waiting for memory that the longer does not hide.
const UNHIDDEN: f64 = 0.9;

pub fn cycles(group: &Group<'_>) -> f64 {
    let (head, cores) = (&group.members[0], group.model.machine.cores);
    let cores = if group.model.machine.gpu.is_some() { 1.0 } else { cores };
    let stage_cycles = |outer: &Nest| {
        let tile = outer.scope(Level::Tile);
        let inside = group.members[1..].iter().filter(|member| group.sites.paths[member.node][0] == tile);
        let nests = inside.flat_map(|member| member.nests.iter().map(move |nest| (member, nest)));
        let work = |(member, nest)| instructions(group, member, nest) + refetches(group, member, nest);
        let busy: f64 = nests.chain([(head, outer)]).map(work).sum();
        let (waiting, tasks) = (memory(group, group.view(tile)), outer.tiles());
        let serial = busy.max(waiting) + UNHIDDEN * busy.min(waiting) + tasks * TASK_START;
        if tasks == 1.0 || cores == 1.0 {
            return serial;
        }
        // The last task of a core is on average half done when the others finish.
        serial / tasks * ((tasks / cores).ceil() + 0.5) + FORK_AND_JOIN
    };
    head.nests.iter().map(stage_cycles).sum::<f64>() + RUN_START
}
