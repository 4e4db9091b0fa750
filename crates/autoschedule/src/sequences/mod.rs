//! Schedules, by rule, the Funcs whose parallelism is *inside* their ordered loops, before the search starts.
//!
//! The search puts independent loops around ordered ones, which suits a scan along each of many rows. These need more:
//!
//! - **Slices**: each row of a table, or each time step, is computed from earlier ones, with all its points at once.
//! - **Wavefronts**: the same along diagonals, where a point also needs its own row.
//! - **Tiles of time**: several steps are taken on one tile while it is in the cache.
//! - **Long scans**, in blocks that each start from the total of those before.
//! - **Rows** of uneven length, whose lanes run along the reduction.
//!
//! First, updates and iterations that would gain from one of these are restated as recurrences.

mod long_scans;
mod restate;
mod rows;
mod slices;
mod time_tiles;

use kallitype_ir::{ErrorKind, Result};

use self::long_scans::LongScan;
pub use self::restate::restate;
use self::rows::Rows;
use self::slices::Slices;
use self::time_tiles::TimeTiles;
use crate::analysis::{Graph, NodeId, Rule, points};
use crate::machine::Machine;
use crate::user_schedule::UserSchedule;
use crate::writer::Writer;

/// A producer is inlined into such a Func if that repeats at most this many operations for each of its points.
const MAX_REPEATED_OPERATIONS: f64 = 3.0;
const MAX_READS_OF_EDGES: f64 = 4.0;

/// Returns whether it changed the schedule. What it schedules then counts as the `user`'s.
pub fn schedule_by_rule(
    graph: &Graph,
    machine: &Machine,
    user: &mut UserSchedule,
    writer: &mut Writer,
) -> Result<bool> {
    let already = writer.by_rule.len();
    for (id, node) in graph.nodes.iter().enumerate() {
        let Some(func) = node.func().filter(|_| node.rule <= Rule::Root && node.has_updates()) else { continue };
        let is_free = user.is_free(func.symbol());
        let mut trial = writer.clone();
        let written = if let Some(tiles) = TimeTiles::of(graph, machine, id).filter(|_| is_free) {
            tiles.write(func, &mut trial)
        } else if let Some(rows) = Rows::of(graph, machine, id) {
            rows.write(func, user.is_placed(func.symbol()), &mut trial)
        } else if let Some(slices) = Slices::of(graph, machine, id) {
            slices.write(func, user, &mut trial)
        } else if let Some(scan) = LongScan::of(graph, machine, id).filter(|_| is_free) {
            scan.write(func, &mut trial)
        } else {
            continue;
        };
        // The directives know best which forms they take. Any other is left to the search.
        if written.as_ref().is_err_and(|error| error.kind == ErrorKind::Schedule) {
            continue;
        }
        written?;
        store_costly_producers(graph, id, 1.0, user);
        for scheduled in &trial.by_rule[writer.by_rule.len()..] {
            user.adopt(scheduled, Rule::Kept);
        }
        *writer = trial;
    }
    Ok(writer.by_rule.len() > already)
}

/// The search does not price what is inlined into a Func that it leaves alone. Each point of `consumer` is computed so
/// many `times`.
fn store_costly_producers(graph: &Graph, consumer: NodeId, times: f64, user: &mut UserSchedule) {
    let mut callees: Vec<NodeId> = graph.nodes[consumer].callees().collect();
    callees.dedup();
    for id in callees {
        let node = &graph.nodes[id];
        let Some(func) =
            node.func().filter(|func| node.rule == Rule::Anywhere && !node.is_sparse && user.is_free(func.symbol()))
        else {
            continue;
        };
        let times = times * (node.read_count / points(&node.region)).max(1.0);
        // A clamped read makes a gather of the vectors at an edge.
        let has_edges = node.stages.iter().any(|stage| !stage.work.clamped.is_empty());
        if times > MAX_READS_OF_EDGES && has_edges
            || (times - 1.0) * node.operations_beyond_a_load() > MAX_REPEATED_OPERATIONS
        {
            user.adopt(func.symbol(), Rule::Root);
        } else {
            user.adopt(func.symbol(), Rule::Anywhere);
            kallitype_ir::deep(|| store_costly_producers(graph, id, times, user));
        }
    }
}
