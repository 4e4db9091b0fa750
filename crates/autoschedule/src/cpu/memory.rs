//! Estimates the cycles that a group waits for a processor's caches and memory.
//!
//! A byte costs more the longer its *reuse distance* is: the bytes that were touched since it last was. For a byte that
//! each iteration of a loop touches, that is the loop's working set.

use smallvec::SmallVec;

use super::weights::CpuWeights;
use crate::analysis::{NodeId, Span, points};
use crate::machine::Machine;
use crate::model::{Group, Iteration, Level, Member, Nest};

const CACHE_LINE_BYTES: f64 = 64.0;

/// The cycles that the tiles of one stage wait for buffers outside the group.
pub fn outside_traffic_cycles(group: &Group<'_>, tile: &Iteration, weights: &CpuWeights) -> f64 {
    let machine = group.model.machine;
    let outside = tile.footprints.iter().filter(|footprint| group.placement.is_at_root(footprint.node));
    let all_buffer_bytes: f64 = outside.clone().map(|footprint| group.node(footprint.node).bytes()).sum();
    let mut cycles = 0.0;
    for footprint in outside {
        let node = group.node(footprint.node);
        let tile_bytes = footprint.bytes(group.model);
        let first_bytes = (tile_bytes * tile.count).min(node.bytes());
        let repeated_bytes = tile_bytes * tile.count - first_bytes;

        // Another core may have written it, so nothing is nearer than the shared cache.
        let first_distance = (node.bytes() + all_buffer_bytes).min(weights.max_first_distance_factor * node.bytes());
        let first_rate = cycles_per_byte(machine, first_distance, weights).max(weights.other_core_cycles_per_byte);
        let repeat_rate = cycles_per_byte(machine, node.bytes(), weights);

        let row = row_length(group, footprint.node, &footprint.region);
        let rows = (tile_bytes / (row * node.point_bytes())).max(1.0) * tile.count;
        let row_start =
            weights.row_start_cycles * repeat_rate / weights.memory_cycles_per_byte + CACHE_LINE_BYTES * repeat_rate;

        let factor = if footprint.node == tile.scope.stage.node { weights.store_traffic_factor } else { 1.0 };
        cycles += (first_bytes * first_rate + repeated_bytes * repeat_rate + rows * row_start) * factor;
    }
    cycles
}

/// The cycles that a nest waits for what its group has touched before.
pub fn refetch_cycles(group: &Group<'_>, member: &Member, nest: &Nest, weights: &CpuWeights) -> f64 {
    let machine = group.model.machine;
    // Data is reused between the nest's own chunks or rows, or else between iterations of the loop around it.
    let own = [Level::Chunk, Level::Row].into_iter().find_map(|level| group.find_iteration(nest.scope(level)));
    let around = group.placement.paths[member.node].iter().rfind(|scope| scope.level != Level::Block);
    let Some(iteration) = own.or_else(|| around.map(|scope| group.iteration(*scope))) else { return 0.0 };
    let rate = cycles_per_byte(machine, iteration.working_set_bytes, weights);
    let piece = nest.piece(own.map_or(Level::Tile, |own| own.scope.level));
    let fetches = fetches_in(group, nest, &piece.ranges);

    let is_innermost = member.level() == Some(Level::Block);
    let missing_l1 = |bytes: f64| bytes * (bytes / machine.caches.l1_bytes).min(1.0);
    let bytes = bytes_with_overhead(&fetches, weights);
    let mut cycles = piece.count * rate * if is_innermost { missing_l1(bytes) } else { bytes };
    if nest.has_chunks {
        // No prefetcher follows a few bytes of each of many rows.
        let row_starts = |fetch: &Fetch| {
            (fetch.far_rows - weights.prefetched_rows).max(0.0)
                * weights.unprefetched_row_share
                * weights.row_start_cycles
        };
        cycles += piece.count * fetches.iter().map(row_starts).sum::<f64>();
    }
    // An inner reduction that is larger than the first cache is fetched again for each block.
    if !is_innermost && nest.sequential.iter().any(|var| nest.axes[*var].blocks_per_tile() > 1) {
        let mut block = nest.piece(Level::Block);
        for &var in &nest.sequential {
            block.ranges[var] = nest.axes[var].tile;
            block.count /= nest.axes[var].blocks_per_tile() as f64;
        }
        let bytes = bytes_with_overhead(&fetches_in(group, nest, &block.ranges), weights);
        cycles = cycles.max(missing_l1(bytes) * block.count * rate);
    }
    cycles *= member.repetitions();

    // What is stored further out than `iteration` comes from further away, once in each iteration there.
    for fetch in &fetches {
        let Some(site) = group.placement.site(fetch.node).filter(|site| site.level != Level::Block) else { continue };
        let home = group.iteration(site);
        let stored_bytes = home.footprint(fetch.node).map_or(0.0, |footprint| footprint.bytes(group.model));
        let extra_rate = (cycles_per_byte(machine, home.working_set_bytes, weights) - rate).max(0.0);
        cycles += weights.outer_storage_miss_share * stored_bytes * home.count * extra_rate;
    }
    cycles
}

/// The cycles to fetch a byte that was last touched this many bytes ago.
fn cycles_per_byte(machine: &Machine, reuse_distance: f64, weights: &CpuWeights) -> f64 {
    // A cache starts to miss a little before it is full, and hides some misses well after.
    let miss_share = |capacity: f64| {
        let doublings = (reuse_distance / (weights.half_miss_capacity_factor * capacity)).log2();
        (doublings + 1.0).clamp(0.0, 2.0) / 2.0
    };
    let from_memory = weights.memory_cycles_per_byte * (machine.cores / weights.memory_bus_cores).max(1.0);
    weights.l2_cycles_per_byte * miss_share(machine.caches.l1_bytes)
        + weights.l3_cycles_per_byte * miss_share(machine.caches.l2_bytes)
        + from_memory * miss_share(weights.own_l3_share * machine.caches.l3_bytes)
}

/// What a nest touches of one buffer.
struct Fetch {
    node: NodeId,
    bytes: f64,
    /// How many pieces of rows that is, if the buffer is too large for a core's own caches.
    far_rows: f64,
}

/// What a nest touches while its variables run over `ranges`.
fn fetches_in(group: &Group<'_>, nest: &Nest, ranges: &[Span]) -> SmallVec<[Fetch; 6]> {
    let loads = points(ranges) * nest.point.loads.len().max(1) as f64;
    let mut fetches = SmallVec::new();
    for access in nest.footprint_accesses() {
        let node = group.node(access.source);
        let region = access.touched(ranges);
        let elements = points(&region).min(loads);
        let is_far = group.placement.is_at_root(access.source) && node.bytes() > group.model.machine.caches.l2_bytes;
        let far_rows = if is_far { elements / row_length(group, access.source, &region) } else { 0.0 };
        fetches.push(Fetch { node: access.source, bytes: elements * node.point_bytes(), far_rows });
    }
    fetches
}

fn bytes_with_overhead(fetches: &[Fetch], weights: &CpuWeights) -> f64 {
    fetches.iter().map(|fetch| fetch.bytes + weights.row_piece_overhead_bytes * fetch.far_rows).sum()
}

/// How many elements of `part` of a node are adjacent in memory.
pub fn row_length(group: &Group<'_>, node: NodeId, part: &[Span]) -> f64 {
    let whole = &group.node(node).region;
    let mut length = 1.0;
    for dim in group.storage_order(node) {
        length *= part[dim].extent as f64;
        if part[dim].extent < whole[dim].extent {
            break;
        }
    }
    length
}
