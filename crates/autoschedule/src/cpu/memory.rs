//! Estimates the cycles that a group waits for a processor's caches and memory.

use smallvec::SmallVec;

use crate::analysis::{Access, Span, points};
use crate::machine::Machine;
use crate::model::{Group, Level, Member, Nest, Scope, View};

/// Cycles to bring a byte from the second cache, from the shared one, and from memory.
const BYTE_CYCLES: [f64; 3] = [0.016, 0.073, 0.155];
/// The same from another core's cache.
const FOREIGN_BYTE_CYCLES: f64 = 0.09;
/// How many cores saturate the memory bus.
const CORES_PER_BUS: f64 = 10.0;
pub const LINE_BYTES: f64 = 64.0;
/// Cycles for the prefetcher to pick up a new row of a buffer in memory.
const ROW_START: f64 = 155.0;
/// What fetching a piece of a row again costs beyond its bytes, as bytes.
const SHORT_ROW_BYTES: f64 = 140.0;

/// The cycles to fetch a byte that was last touched this many bytes ago.
fn byte_cycles(machine: &Machine, distance: f64) -> f64 {
    // A cache starts to miss a little before it is full, and hides some misses well after.
    let ramp = |capacity: f64| ((distance / (1.5 * capacity)).log2() + 1.0).clamp(0.0, 2.0) / 2.0;
    let memory = BYTE_CYCLES[2] * (machine.cores / CORES_PER_BUS).max(1.0);
    let steps = [BYTE_CYCLES[0], BYTE_CYCLES[1] - BYTE_CYCLES[0], memory - BYTE_CYCLES[1]];
    steps.iter().zip(machine.caches).map(|(step, capacity)| step * ramp(capacity)).sum()
}

/// The bytes of each buffer that a nest touches while its roots run over `roots`, and in how many pieces.
fn footprints(group: &Group<'_>, nest: &Nest, roots: &[Span]) -> SmallVec<[(usize, f64, f64); 6]> {
    let loads = points(roots) * nest.point.loads.len().max(1) as f64;
    let footprint = |access: &Access| {
        let (region, node) = (access.region(roots, true), &group.model.graph.nodes[access.source]);
        let is_far = group.sites.site(access.source).is_none() && node.bytes() > group.model.machine.caches[1];
        let row = group.innermost(access.source).filter(|_| is_far).map(|dim| row_length(&region, &node.region, dim));
        let touched = points(&region).min(loads);
        (access.source, touched * node.point_bytes(), row.map_or(0.0, |row| touched / row))
    };
    nest.point
        .reads
        .iter()
        .filter(|read| read.source != nest.node)
        .chain(nest.point.stores.first())
        .map(footprint)
        .collect()
}

/// The cycles that a nest waits for what its group has touched before.
pub fn refetches(group: &Group<'_>, member: &Member, nest: &Nest) -> f64 {
    let machine = group.model.machine;
    let rate = |view: &View| byte_cycles(machine, view.working_set);
    let bytes = |roots: &[Span]| {
        let all = footprints(group, nest, roots);
        (all.iter().map(|(_, bytes, pieces)| bytes + SHORT_ROW_BYTES * pieces).sum::<f64>(), all)
    };
    let mut around = group.sites.paths[member.node].iter().rev().filter(|scope| scope.level != Level::Block);
    let own = [Level::Turn, Level::Row].into_iter().find_map(|level| group.find_view(nest.scope(level)));
    let Some(view) = own.or_else(|| around.next().map(|scope| group.view(*scope))) else { return 0.0 };
    let (roots, count) = nest.iteration(own.map_or(Level::Tile, |view| view.scope.level));
    let is_streamed = member.site.is_some_and(|site| site.level == Level::Block);
    let beyond_first_cache = |bytes: f64| bytes * (bytes / machine.caches[0]).min(1.0);
    let (touched, parts) = bytes(&roots);
    let mut cycles = count * rate(view) * if is_streamed { beyond_first_cache(touched) } else { touched };
    if nest.has_turns {
        // No prefetcher follows a few bytes of each of many rows.
        cycles += count * parts.iter().map(|(_, _, pieces)| (pieces - 8.0).max(0.0) * 0.2 * ROW_START).sum::<f64>();
    }
    // An inner reduction that is larger than the first cache is fetched again for each block.
    if !is_streamed && nest.ordered.iter().any(|root| nest.axes[*root].steps() > 1) {
        let (mut block, mut blocks) = nest.iteration(Level::Block);
        for root in &nest.ordered {
            (block[*root], blocks) = (nest.axes[*root].part, blocks / nest.axes[*root].steps() as f64);
        }
        cycles = cycles.max(beyond_first_cache(bytes(&block).0) * blocks * rate(view));
    }
    cycles *= member.weight();
    // What is stored further out than `view` comes from further away, once in each iteration there.
    for (node, ..) in parts {
        let Some(home) = group.sites.site(node).filter(|site| site.level != Level::Block).map(|site| group.view(site))
        else {
            continue;
        };
        let stored = home.need(node).map_or(0.0, |need| need.bytes(group.model));
        cycles += 0.85 * stored * home.count * (rate(home) - rate(view)).max(0.0);
    }
    cycles
}

/// The cycles that the tiles of one stage wait for buffers outside the group.
pub fn memory(group: &Group<'_>, tile: &View) -> f64 {
    let (model, Scope { node: head, .. }) = (group.model, tile.scope);
    let outside = tile.needs.iter().filter(|need| group.sites.site(need.node).is_none());
    let all: f64 = outside.clone().map(|need| model.graph.nodes[need.node].bytes()).sum();
    let cycles = outside.map(|need| {
        let (node, bytes) = (&model.graph.nodes[need.node], need.bytes(model));
        let row = group.innermost(need.node).map_or(1.0, |dim| row_length(&need.region, &node.region, dim))
            * node.point_bytes();
        let once = (bytes * tile.count).min(node.bytes());
        // Another core may have written it, so nothing is nearer than the shared cache.
        let first = byte_cycles(model.machine, (node.bytes() + all).min(8.0 * node.bytes())).max(FOREIGN_BYTE_CYCLES);
        let again = byte_cycles(model.machine, node.bytes());
        let rows = (bytes / row).max(1.0) * tile.count * (ROW_START * again / BYTE_CYCLES[2] + LINE_BYTES * again);
        (once * first + (bytes * tile.count - once) * again + rows) * if need.node == head { 1.4 } else { 1.0 }
    });
    cycles.sum()
}

/// How many elements of `part` are adjacent in memory.
fn row_length(part: &[Span], whole: &[Span], innermost: usize) -> f64 {
    let mut length = 1.0;
    for dim in [innermost].into_iter().chain((0..part.len()).filter(|dim| *dim != innermost)) {
        length *= part[dim].extent as f64;
        if part[dim].extent < whole[dim].extent {
            break;
        }
    }
    length
}
