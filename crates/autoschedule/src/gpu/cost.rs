//! Estimates the cycles that a group takes on a GPU.
//!
//! This is a roofline model. Each resource would need some time by itself: issuing instructions, the nearest cache,
//! memory, and the latency that too few threads cannot hide. A kernel takes a little more than the longest.

use super::demand::Demand;
use super::kernel::{Kernel, KernelStage};
use super::weights::GpuWeights;
use crate::analysis::points;
use crate::machine::{Card, MAX_THREADS_ALONG_Z, WARP};
use crate::model::{Group, IMPOSSIBLE, Level};

/// What each thread block takes of shared memory, beside its own.
const SHARED_OVERHEAD_BYTES: f64 = 1024.0;
const MAX_THREAD_REGISTERS: f64 = 255.0;
/// A stage that runs on the host, beside what it computes.
const ROUND_TRIP_LAUNCHES: f64 = 10.0;
const ROUND_TRIP_CYCLES_PER_BYTE: f64 = 0.2;
/// For a buffer that some devices cannot allocate.
const OVERSIZED_BUFFER_FACTOR: f64 = 1000.0;

/// How much of shared memory may be planned for. Tails and rounding make the compiler's allocations a little larger.
const USABLE_SHARED_SHARE: f64 = 0.75;
const MAX_PRIVATE_BYTES: f64 = 1024.0;

pub fn cycles(group: &Group<'_>, weights: &GpuWeights) -> f64 {
    let cycles: f64 = group.head().nests.iter().map(|nest| kernel_cycles(&Kernel::new(group, nest), weights)).sum();
    let node = group.node(group.head().node);
    let buffer_bytes = node.bytes() / node.types.len() as f64;
    let is_oversized = group.model.machine.gpu.as_ref().is_some_and(|gpu| buffer_bytes > gpu.buffer_bytes);
    if is_oversized && !node.is_output { cycles * OVERSIZED_BUFFER_FACTOR } else { cycles }
}

/// The cycles to bring a group's buffers to the host and back.
pub fn round_trip_cycles(group: &Group<'_>, weights: &GpuWeights) -> f64 {
    let footprints = group.iterations.iter().flat_map(|iteration| &iteration.footprints);
    let bytes: f64 = footprints.map(|footprint| footprint.bytes(group.model)).sum();
    ROUND_TRIP_LAUNCHES * weights.launch_cycles + bytes * ROUND_TRIP_CYCLES_PER_BYTE
}

fn kernel_cycles(kernel: &Kernel<'_>, weights: &GpuWeights) -> f64 {
    if !fits_every_device(kernel) {
        return IMPOSSIBLE;
    }
    let demand = Demand::of(kernel, weights);
    let occupancy = Occupancy::of(kernel, &demand, weights);
    let card = &kernel.group.model.machine.card;
    let limits = [
        issue_cycles(&demand, &occupancy, weights),
        cache_cycles(&demand, &occupancy, card, weights),
        memory_cycles(&demand, card, weights),
        latency_cycles(&demand, &occupancy, weights),
        occupancy.assigned
            * weights.integer_unit_cycles
            * (demand.thread_block.integers + demand.thread_block.indexing),
        occupancy.assigned * weights.thread_block_start_cycles,
    ];
    let soft_maximum = limits.iter().map(|cycles| cycles.powi(3)).sum::<f64>().cbrt();
    let is_ragged = kernel.threads[0] % (WARP / 2) != 0 && WARP % kernel.threads[0] != 0;
    let slowdown =
        if is_ragged { 1.0 + weights.ragged_warp_slowdown } else { 1.0 } + weights.last_warp_share / occupancy.resident;
    weights.launch_cycles + weights.cold_instruction_cycles * demand.code_length + slowdown * soft_maximum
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
    fn of(kernel: &Kernel<'_>, demand: &Demand, weights: &GpuWeights) -> Self {
        let card = &kernel.group.model.machine.card;
        let thread_blocks = kernel.outer.tile_count();
        let warps = (kernel.threads_per_block() as f64 / WARP as f64).ceil();
        let wanted_registers = weights.base_registers
            + weights.registers_per_live_value * demand.live_values
            + weights.registers_per_load_in_flight * demand.loads_in_flight.min(weights.max_loads_in_flight)
            + weights.border_registers * demand.clamped_length.sqrt()
            + demand.accumulators;
        let registers_if_alone = card.registers / WARP as f64 / warps;
        let registers = wanted_registers.min(MAX_THREAD_REGISTERS).min(registers_if_alone);
        let resident = card
            .resident_thread_blocks
            .min(card.resident_warps / warps)
            .min(registers_if_alone / registers)
            .min(card.shared_bytes / (kernel.shared_bytes() + SHARED_OVERHEAD_BYTES));
        Self {
            thread_blocks,
            assigned: (thread_blocks / kernel.group.model.machine.cores).ceil(),
            resident: resident.floor().max(1.0),
            warps_per_thread_block: warps,
            slowdown: wanted_registers / registers * (1.0 + demand.code_length / weights.doubling_instructions),
        }
    }
}

fn issue_cycles(demand: &Demand, occupancy: &Occupancy, weights: &GpuWeights) -> f64 {
    let ops = demand.thread_block.ops(weights) + weights.warp_start_ops * occupancy.warps_per_thread_block;
    occupancy.assigned * ops / weights.ops_per_cycle * occupancy.slowdown
}

fn cache_cycles(demand: &Demand, occupancy: &Occupancy, card: &Card, weights: &GpuWeights) -> f64 {
    // What the resident thread blocks read together has to fit in the nearest cache, to be found there again.
    let resident_bytes = occupancy.resident.min(occupancy.assigned) * demand.read_bytes / occupancy.thread_blocks;
    let miss_factor =
        (resident_bytes / (weights.l1_share * card.shared_bytes)).min(weights.max_l1_miss_factor).max(1.0);
    let counts = &demand.thread_block;
    let one_thread_block = weights.load_pass_cycles * miss_factor * counts.load_passes
        + weights.store_pass_cycles * counts.store_passes
        + weights.shared_pass_cycles * counts.shared_passes;
    occupancy.assigned * one_thread_block
}

fn memory_cycles(demand: &Demand, card: &Card, weights: &GpuWeights) -> f64 {
    let hit_share = (weights.l2_share * card.l2_bytes / demand.distinct_bytes).min(1.0).powi(2);
    let from_memory = demand.distinct_bytes * (1.0 - hit_share);
    let from_l2 = demand.read_bytes + weights.store_traffic_factor * demand.written_bytes - from_memory;
    from_memory / (weights.bandwidth_share * card.memory_bytes_per_cycle)
        + from_l2 / (weights.l2_bytes_per_cycle * card.multiprocessors)
        + weights.atomic_cycles * demand.atomics
        + weights.atomic_collision_cycles * demand.atomic_collisions
}

/// The time of one thread, for each wave of resident thread blocks.
fn latency_cycles(demand: &Demand, occupancy: &Occupancy, weights: &GpuWeights) -> f64 {
    let thread = &demand.thread;
    let waiting = weights.global_latency_cycles * thread.global_waits
        + weights.shared_latency_cycles * thread.shared_waits
        + weights.barrier_latency_cycles * thread.barriers;
    let waves = (occupancy.assigned / occupancy.resident + weights.tail_waves).max(1.0);
    (waiting + weights.op_latency_cycles * thread.ops(weights) * occupancy.slowdown) * waves
}
