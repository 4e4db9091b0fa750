//! Restates updates and iterations as recurrences, where only that form can have the schedule that suits them.

use kallitype_ir::Result;
use kallitype_lang::plan::Iteration;
use kallitype_lang::schedule::{Directive, Schedule, Schedules};

use super::long_scans::is_one_threads_work;
use super::time_tiles::{TimeTiles, may_gain_from_tiles};
use crate::analysis::{Graph, Node, NodeId, Rule, Stage};
use crate::machine::Machine;
use crate::user_schedule::UserSchedule;
use crate::writer::Writer;

/// A scan that computes this many times more than is needed of it should not keep it all.
const MIN_DEAD_STEPS: i64 = 8;
/// Inlining a whole step may multiply its work by this much, since it saves the passes over memory.
const MAX_INLINING_FACTOR: f64 = 1.5;

/// Returns whether it changed the schedule.
pub fn restate(
    graph: &Graph,
    machine: &Machine,
    user: &UserSchedule,
    writer: &mut Writer,
    analyse: &dyn Fn(&Schedule) -> Result<Graph>,
) -> bool {
    let mut has_changed = false;
    for (id, node) in graph.nodes.iter().enumerate() {
        if let Some(func) =
            node.func().filter(|func| user.is_free(func.symbol()) && node.rule <= Rule::Root && !node.is_state)
            && !is_one_threads_work(node, machine)
            && node.stages[1..].iter().any(|update| gains_from_merging(node, id, update))
        {
            // Updates that are not of that form stay as they are.
            has_changed |= writer.stage(func, 0).apply(Directive::MergeUpdates).is_ok();
        }
    }
    for iteration in &graph.resolved.iterations {
        if let Some(schedule) = with_steps_recorded(graph, machine, user, iteration, writer, analyse) {
            writer.schedule = schedule;
            has_changed = true;
        }
    }
    has_changed
}

/// Whether it builds on other elements along several variables, or along one of which little is needed, or is the only
/// update, so that one pass then does the work of two.
fn gains_from_merging(node: &Node, id: NodeId, update: &Stage) -> bool {
    let Some(store) = update.work.stores.first() else { return false };
    let reads_elsewhere =
        update.work.loads.iter().any(|load| load.source == id && load.coordinates != store.coordinates);
    let dims: Option<Vec<usize>> = update.reductions().map(|var| store.dim_along(var)).collect();
    let is_mostly_dead = |dim: usize| node.region[dim].extent >= MIN_DEAD_STEPS * node.needed[dim].extent;
    reads_elsewhere
        && dims.is_some_and(|dims| dims.len() > 1 || node.stages.len() == 2 || dims.into_iter().any(is_mostly_dead))
}

/// The schedule in which an iteration is a recurrence, if that can then be tiled in time.
fn with_steps_recorded(
    graph: &Graph,
    machine: &Machine,
    user: &UserSchedule,
    iteration: &Iteration,
    writer: &Writer,
    analyse: &dyn Fn(&Schedule) -> Result<Graph>,
) -> Option<Schedule> {
    let funcs = &graph.resolved.funcs;
    let [(before, after)] = iteration.states[..] else { return None };
    let step: Vec<&Node> =
        iteration.funcs.iter().map(|id| &graph.nodes[graph.node_of(&funcs[id.0].1.symbol)]).collect();
    let state = &graph.nodes[graph.node_of(&funcs[after.0].1.symbol)];
    let is_users = iteration.funcs.iter().chain([&before]).any(|id| !user.is_free(&funcs[id.0].1.symbol));
    if is_users || !may_gain_from_tiles(machine, state.bytes(), graph.typical_count(iteration)) {
        return None;
    }
    let mut results = state.consumers.iter().filter_map(|consumer| graph.nodes[consumer.node].func());
    let mut schedule = writer.schedule.clone();
    let history = schedule.record_steps(results.next()?, writer.location.clone()).ok()?;
    let recorded = analyse(&schedule).ok()?;
    let id = recorded.node_of(history.symbol());
    let work = |node: &Node| 1.0 + node.operations_beyond_a_load();
    let is_affordable = work(&recorded.nodes[id]) <= MAX_INLINING_FACTOR * step.into_iter().map(work).sum::<f64>();
    (is_affordable && TimeTiles::of(&recorded, machine, id).is_some()).then_some(schedule)
}
