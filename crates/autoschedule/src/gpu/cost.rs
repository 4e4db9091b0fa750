//! Estimates the cycles that a group takes on a GPU: about the longest of its instructions, its cache accesses, its
//! memory traffic and the latency that too few threads cannot hide. The plain numbers are fitted to timings.

use super::buffers;
use super::demand::{Counts, Demand};
use super::kernel::Kernel;
use crate::analysis::points;
use crate::model::{Group, Level, Member, Nest, WARP};
use crate::search::IMPOSSIBLE;

const LAUNCH: f64 = 6300.0;

/// What one multiprocessor holds.
const RESIDENT_WARPS: f64 = 64.0;
const RESIDENT_BLOCKS: f64 = 32.0;
const RESIDENT_REGISTERS: f64 = 65536.0;
const RESIDENT_SHARED: f64 = 200e3;
const MAX_REGISTERS: f64 = 255.0;
/// Tails and rounding make the compiler's allocations a little larger than the regions.
const SHARED_MARGIN: f64 = 0.75;
const MAX_PRIVATE_BYTES: f64 = 1024.0;

pub fn cycles(group: &Group<'_>) -> f64 {
    let (head, limits) = (&group.members[0], &group.model.machine.gpu);
    let node = &group.model.graph.nodes[head.node];
    let is_too_large =
        !node.is_output && limits.as_ref().is_some_and(|gpu| node.bytes() / node.types.len() as f64 > gpu.buffer_bytes);
    head.nests.iter().map(|nest| kernel_cycles(&Kernel::new(group, nest))).sum::<f64>()
        * if is_too_large { 1000.0 } else { 1.0 }
}

/// The cycles to bring a group's buffers to the host and back, on a target that has a GPU.
pub fn round_trip(group: &Group<'_>) -> f64 {
    let bytes = group.views.iter().flat_map(|view| &view.needs).map(|need| need.bytes(group.model));
    if group.model.machine.gpu.is_some() { 10.0 * LAUNCH + bytes.sum::<f64>() * 0.2 } else { 0.0 }
}

fn fits(kernel: &Kernel<'_>) -> bool {
    let (group, Some(gpu)) = (kernel.group, &kernel.group.model.machine.gpu) else { return false };
    let is_sound = |(member, nest): &(&Member, &Nest)| {
        let bytes = points(&member.region) * group.model.graph.nodes[member.node].point_bytes();
        let is_bounded = member.site.is_none()
            || member.region.iter().all(|span| span.is_fixed) && !group.model.unbounded.contains(&member.node);
        let stages = |other: &Member| other.site == Some(nest.scope(Level::Turn));
        let has_threads = !nest.has_turns || !nest.threaded.is_empty() && group.members.iter().any(stages);
        is_bounded && has_threads && (!group.sites.is_private(member.node) || bytes <= MAX_PRIVATE_BYTES)
    };
    kernel.nests.iter().all(is_sound)
        && kernel.size() <= gpu.threads
        && kernel.threads[2] <= 64
        && buffers::bound_by(kernel) <= gpu.buffers
        && kernel.shared_total() <= SHARED_MARGIN * gpu.shared_bytes
}

fn kernel_cycles(kernel: &Kernel<'_>) -> f64 {
    if !fits(kernel) {
        return IMPOSSIBLE;
    }
    let (demand, cores, blocks) = (Demand::of(kernel), kernel.group.model.machine.cores, kernel.outer.tiles());
    let (warps, each, shared) =
        ((kernel.size() as f64 / WARP as f64).ceil(), (blocks / cores).ceil(), kernel.shared_total());
    let wanted = 37.0 + 1.5 * demand.live + 0.2 * demand.loads.min(100.0) + demand.held;
    let registers = wanted.min(MAX_REGISTERS).min(RESIDENT_REGISTERS / 32.0 / warps);
    let room =
        [RESIDENT_WARPS / warps, RESIDENT_REGISTERS / 32.0 / warps / registers, RESIDENT_SHARED / (shared + 1024.0)];
    let resident = room.into_iter().fold(RESIDENT_BLOCKS, f64::min).floor().max(1.0);
    let crowding = wanted / registers * (1.0 + demand.code / 6600.0);
    let Demand { block, thread, .. } = &demand;
    let uncached = demand.distinct_bytes * (1.0 - (40000000.0 / demand.distinct_bytes).min(1.0).powi(2));
    let cached = demand.read_bytes + 1.4 * demand.written_bytes - uncached;
    let waits = 360.0 * thread.far_waits + 50.0 * thread.near_waits + 370.0 * thread.barriers;
    // What the resident blocks read together has to fit in the nearest cache, to be found there again.
    let misses = (resident.min(each) * demand.read_bytes / blocks / 130000.0).clamp(1.0, 2.1);
    let bounds = [
        each * (instructions(block) + 12.0 * warps) / 7.3 * crowding,
        each * (0.8 * misses * block.load_passes + 2.7 * block.store_passes + 0.99 * block.shared_passes),
        (uncached / 15.0 + cached / 44.0) / cores + 0.0065 * demand.atomics + 2.0 * demand.collisions,
        (waits + 4.5 * instructions(thread) * crowding) * (each / resident + 0.41).max(1.0),
        each * 0.4 * (block.integers + block.indexing),
        each * 100.0,
    ];
    LAUNCH + 6.0 * demand.code + bounds.iter().map(|cycles| cycles.powi(3)).sum::<f64>().cbrt()
}

fn instructions(counts: &Counts) -> f64 {
    let arithmetic = counts.floats + 1.5 * counts.integers + 1.4 * counts.indexing + 5.7 * counts.border;
    arithmetic + 4.2 * counts.global + 1.4 * counts.shared + 16.0 * counts.turns + 10.0 * counts.barriers
}
