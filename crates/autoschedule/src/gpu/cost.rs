//! Estimates the cycles that a group takes on a GPU.
//!
//! This is a roofline model. Each resource would need some time by itself: issuing instructions, the nearest cache,
//! memory, and the latency that too few threads cannot hide. A kernel takes a little more than the longest.

use super::demand::Demand;
use super::kernel::{Kernel, KernelStage};
use super::weights;
use crate::analysis::points;
use crate::machine::{MAX_THREADS_ALONG_Z, WARP};
use crate::model::{Group, IMPOSSIBLE, Level};

/// How much of shared memory may be planned for. Tails and rounding make the compiler's allocations a little larger.
const USABLE_SHARED_SHARE: f64 = 0.75;
const MAX_PRIVATE_BYTES: f64 = 1024.0;

pub fn cycles(group: &Group<'_>) -> f64 {
    let cycles: f64 = group.head().nests.iter().map(|nest| kernel_cycles(&Kernel::new(group, nest))).sum();
    let node = group.node(group.head().node);
    let buffer_bytes = node.bytes() / node.types.len() as f64;
    let is_oversized = group.model.machine.gpu.as_ref().is_some_and(|gpu| buffer_bytes > gpu.buffer_bytes);
    if is_oversized && !node.is_output { cycles * weights::OVERSIZED_BUFFER_FACTOR } else { cycles }
}

/// The cycles to bring a group's buffers to the host and back.
pub fn round_trip_cycles(group: &Group<'_>) -> f64 {
    let footprints = group.iterations.iter().flat_map(|iteration| &iteration.footprints);
    let bytes: f64 = footprints.map(|footprint| footprint.bytes(group.model)).sum();
    weights::ROUND_TRIP_LAUNCHES * weights::LAUNCH_CYCLES + bytes * weights::ROUND_TRIP_CYCLES_PER_BYTE
}

fn kernel_cycles(kernel: &Kernel<'_>) -> f64 {
    if !fits_every_device(kernel) {
        return IMPOSSIBLE;
    }
    let demand = Demand::of(kernel);
    let occupancy = Occupancy::of(kernel, &demand);
    let limits = [
        issue_cycles(&demand, &occupancy),
        cache_cycles(&demand, &occupancy),
        memory_cycles(&demand, kernel.group.model.machine.cores),
        latency_cycles(&demand, &occupancy),
        occupancy.assigned
            * weights::INTEGER_UNIT_CYCLES
            * (demand.thread_block.integers + demand.thread_block.indexing),
        occupancy.assigned * weights::THREAD_BLOCK_START_CYCLES,
    ];
    let soft_maximum = limits.iter().map(|cycles| cycles.powi(3)).sum::<f64>().cbrt();
    weights::LAUNCH_CYCLES + weights::COLD_INSTRUCTION_CYCLES * demand.code_length + soft_maximum
}

fn fits_every_device(kernel: &Kernel<'_>) -> bool {
    let group = kernel.group;
    let Some(gpu) = &group.model.machine.gpu else { return false };
    let stage_fits = |KernelStage { member, nest }: &KernelStage| {
        let has_constant_size =
            member.region.iter().all(|span| span.is_fixed) && !group.model.unbounded.contains(&member.node);
        // Chunks serve only to let the threads stage operands together.
        let stages_operands = || group.members.iter().any(|other| other.site == Some(nest.scope(Level::Chunk)));
        let bytes = points(&member.region) * group.node(member.node).point_bytes();
        (member.site.is_none() || has_constant_size)
            && (!nest.has_chunks || !nest.threaded.is_empty() && stages_operands())
            && (!group.placement.is_private(member.node) || bytes <= MAX_PRIVATE_BYTES)
    };
    kernel.stages.iter().all(stage_fits)
        && kernel.threads_per_block() <= gpu.threads_per_block
        && kernel.threads[2] <= MAX_THREADS_ALONG_Z
        && kernel.buffer_count() <= gpu.buffers_per_kernel
        && kernel.shared_bytes() <= USABLE_SHARED_SHARE * gpu.shared_bytes
}

/// How the thread blocks of a kernel fill the multiprocessors.
struct Occupancy {
    thread_blocks: f64,
    /// How many of them one multiprocessor runs in all, and how many it can hold at once.
    assigned: f64,
    resident: f64,
    warps_per_thread_block: f64,
    /// The factor by which spills and long code slow instructions.
    slowdown: f64,
}

impl Occupancy {
    fn of(kernel: &Kernel<'_>, demand: &Demand) -> Self {
        let thread_blocks = kernel.outer.tile_count();
        let warps = (kernel.threads_per_block() as f64 / WARP as f64).ceil();
        let wanted_registers = weights::BASE_REGISTERS
            + weights::REGISTERS_PER_LIVE_VALUE * demand.live_values
            + weights::REGISTERS_PER_LOAD_IN_FLIGHT * demand.loads_in_flight.min(weights::MAX_LOADS_IN_FLIGHT)
            + demand.accumulators;
        let registers_if_alone = weights::RESIDENT_REGISTERS / WARP as f64 / warps;
        let registers = wanted_registers.min(weights::MAX_THREAD_REGISTERS).min(registers_if_alone);
        let resident = weights::RESIDENT_THREAD_BLOCKS
            .min(weights::RESIDENT_WARPS / warps)
            .min(registers_if_alone / registers)
            .min(weights::RESIDENT_SHARED_BYTES / (kernel.shared_bytes() + weights::SHARED_OVERHEAD_BYTES));
        Self {
            thread_blocks,
            assigned: (thread_blocks / kernel.group.model.machine.cores).ceil(),
            resident: resident.floor().max(1.0),
            warps_per_thread_block: warps,
            slowdown: wanted_registers / registers * (1.0 + demand.code_length / weights::DOUBLING_INSTRUCTIONS),
        }
    }
}

fn issue_cycles(demand: &Demand, occupancy: &Occupancy) -> f64 {
    let ops = demand.thread_block.ops() + weights::WARP_START_OPS * occupancy.warps_per_thread_block;
    occupancy.assigned * ops / weights::OPS_PER_CYCLE * occupancy.slowdown
}

fn cache_cycles(demand: &Demand, occupancy: &Occupancy) -> f64 {
    // What the resident thread blocks read together has to fit in the nearest cache, to be found there again.
    let resident_bytes = occupancy.resident.min(occupancy.assigned) * demand.read_bytes / occupancy.thread_blocks;
    let miss_factor = (resident_bytes / weights::L1_BYTES).clamp(1.0, weights::MAX_L1_MISS_FACTOR);
    let counts = &demand.thread_block;
    let one_thread_block = weights::LOAD_PASS_CYCLES * miss_factor * counts.load_passes
        + weights::STORE_PASS_CYCLES * counts.store_passes
        + weights::SHARED_PASS_CYCLES * counts.shared_passes;
    occupancy.assigned * one_thread_block
}

fn memory_cycles(demand: &Demand, multiprocessors: f64) -> f64 {
    let hit_share = (weights::L2_BYTES / demand.distinct_bytes).min(1.0).powi(2);
    let from_memory = demand.distinct_bytes * (1.0 - hit_share);
    let from_l2 = demand.read_bytes + weights::STORE_TRAFFIC_FACTOR * demand.written_bytes - from_memory;
    (from_memory / weights::MEMORY_BYTES_PER_CYCLE + from_l2 / weights::L2_BYTES_PER_CYCLE) / multiprocessors
        + weights::ATOMIC_CYCLES * demand.atomics
        + weights::ATOMIC_COLLISION_CYCLES * demand.atomic_collisions
}

/// The time of one thread, for each wave of resident thread blocks.
fn latency_cycles(demand: &Demand, occupancy: &Occupancy) -> f64 {
    let thread = &demand.thread;
    let waiting = weights::GLOBAL_LATENCY_CYCLES * thread.global_waits
        + weights::SHARED_LATENCY_CYCLES * thread.shared_waits
        + weights::BARRIER_LATENCY_CYCLES * thread.barriers;
    let waves = (occupancy.assigned / occupancy.resident + weights::TAIL_WAVES).max(1.0);
    (waiting + weights::OP_LATENCY_CYCLES * thread.ops() * occupancy.slowdown) * waves
}
