//! Counts what a kernel asks of a GPU: instructions, passes through the nearest cache, bytes, and waits.

use super::kernel::{Kernel, KernelStage, MAX_UNROLLED_ROUNDS, Sharing, ThreadStep, has_vectors, warp_width};
use super::weights::GpuWeights;
use crate::analysis::{Access, NodeId, VarSet, points};
use crate::machine::WARP;
use crate::model::{Level, Loop, Nest, effort, evaluations};

const SECTOR_BYTES: f64 = 32.0;
const PASS_BYTES: f64 = 128.0;
const MAX_LOAD_BYTES: f64 = 16.0;
/// A table this small stays in the nearest cache.
const SMALL_TABLE_BYTES: f64 = 16384.0;
const MAX_OVERLAPPED_POINTS: f64 = 16.0;
/// A coordinate that can be further from its linear part depends on data.
const MAX_ROUNDING_SLACK: f64 = 2.0;

#[derive(Debug, Default)]
pub struct Demand {
    /// Of all the warps of one thread block.
    pub thread_block: Counts,
    /// Of one thread that takes part in every stage.
    pub thread: Counts,
    /// The instructions of the kernel's text.
    pub code_length: f64,
    /// Those of stages that have a second copy, for borders.
    pub clamped_length: f64,
    /// What a thread needs registers for.
    pub live_values: f64,
    pub loads_in_flight: f64,
    pub accumulators: f64,
    /// The bytes of global buffers: their size, and what the thread blocks read and write of them.
    pub distinct_bytes: f64,
    pub read_bytes: f64,
    pub written_bytes: f64,
    /// Atomic updates of global memory, in all and of one element.
    pub atomics: f64,
    pub atomic_collisions: f64,
}

/// Instructions and events of each kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub floats: f64,
    pub integers: f64,
    pub indexing: f64,
    pub global_accesses: f64,
    pub shared_accesses: f64,
    pub iterations: f64,
    pub load_passes: f64,
    pub store_passes: f64,
    pub shared_passes: f64,
    /// Times that a thread waits for global memory, and for something nearer.
    pub global_waits: f64,
    pub shared_waits: f64,
    pub barriers: f64,
    /// Instructions of the scalar copy of a stage that warps at the edge of an image run as well.
    pub border: f64,
}

/// Where the values of a node are, as a kernel sees them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Memory {
    Registers,
    /// An array of one thread.
    Private,
    Shared,
    Global,
}

/// One run of a nest by one thread, while it is being counted.
struct Run<'a> {
    kernel: &'a Kernel<'a>,
    weights: &'a GpuWeights,
    nest: &'a Nest,
    steps: &'a [ThreadStep],
    /// The thread's own loops, and how many blocks they run.
    loops: &'a [Loop],
    blocks: f64,
    counts: Counts,
    code_length: f64,
    global_loads: f64,
}

/// What a warp needs for one access.
struct Transfer {
    instructions: f64,
    passes: f64,
}

impl Demand {
    pub fn of(kernel: &Kernel<'_>, weights: &GpuWeights) -> Self {
        let inner_members = &kernel.group.members[1..];
        let in_registers: Vec<NodeId> =
            inner_members.iter().filter(|member| kernel.keeps_in_registers(member)).map(|member| member.node).collect();
        let memory_of = |node: NodeId| {
            if in_registers.contains(&node) {
                Memory::Registers
            } else if !inner_members.iter().any(|member| member.node == node) {
                Memory::Global
            } else if kernel.group.placement.is_private(node) {
                Memory::Private
            } else {
                Memory::Shared
            }
        };
        let mut demand = Self::default();
        for (stage, steps) in kernel.stages.iter().zip(kernel.thread_steps()) {
            demand.add_stage(kernel, *stage, &steps, &memory_of, weights);
            if !stage.nest.is_update() && in_registers.contains(&stage.member.node) {
                demand.accumulators += stage.nest.block.stores.len() as f64;
            }
        }
        demand.add_global_traffic(kernel, weights);
        demand
    }

    fn add_stage<'a>(
        &mut self,
        kernel: &Kernel<'a>,
        KernelStage { member, nest }: KernelStage<'a>,
        steps: &[ThreadStep],
        memory_of: &impl Fn(NodeId) -> Memory,
        weights: &GpuWeights,
    ) {
        let work = &nest.block;
        let access_count = work.loads.len() + work.stores.len();
        kernel.group.model.spend(effort::PRICING_A_GPU_NEST + effort::PRICING_A_GPU_ACCESS * access_count);
        let owner = kernel.thread_owner(nest);
        let owns_threads = owner.stage == nest.stage;
        let Sharing { warps, rounds } = kernel.sharing(owner);
        let thread_blocks = kernel.outer.tile_count();
        let runs_per_thread_block = if member.site.is_some() { member.runs / thread_blocks } else { 1.0 };
        let mut runs_per_thread = runs_per_thread_block * rounds;
        if !owns_threads {
            runs_per_thread /= owner.threaded_axes().map(|axis| axis.blocks_per_tile() as f64).product::<f64>();
        }

        let mut loops = nest.loops();
        loops.retain(|each| !nest.threaded.contains(&each.var));
        let mut run = Run::new(kernel, nest, steps, &loops, weights);
        for access in work.accesses() {
            let memory = memory_of(access.source);
            if memory == Memory::Registers {
                continue;
            }
            run.add_access(access, memory);
            if nest.is_atomic && access.is_store && memory == Memory::Global {
                let updates = thread_blocks * warps * runs_per_thread * run.blocks * WARP as f64;
                self.atomics += updates;
                self.atomic_collisions += updates / points(&member.region);
            }
        }
        run.add_border();
        let mut counts = run.counts;

        counts.global_waits *= (work.stores.len().max(1) as f64).powf(weights.serial_loads_exponent);
        // Unrolled rounds wait for their loads together.
        let unrolled_rounds =
            if nest.is_flat && nest.sequential.is_empty() { rounds.min(MAX_UNROLLED_ROUNDS) } else { 1.0 };
        counts.global_waits /= unrolled_rounds;
        // What is staged for a chunk of a reduction is loaded during the chunk before.
        if member.level() == Some(Level::Chunk) && nest.sequential.is_empty() && rounds <= MAX_UNROLLED_ROUNDS {
            counts.global_waits /= runs_per_thread_block;
        }
        self.code_length += run.code_length * unrolled_rounds;
        if !work.clamped.is_empty() {
            self.clamped_length += run.code_length * unrolled_rounds;
        }
        self.thread_block.add(&counts, warps * runs_per_thread);

        let exposed = (work.stores.len() as f64).min(MAX_OVERLAPPED_POINTS).powf(-weights.overlap_exponent);
        counts.floats *= exposed;
        counts.integers *= exposed;
        counts.shared_accesses *= exposed;
        self.thread.add(&counts, runs_per_thread);

        if member.site.is_some() && owns_threads {
            self.thread_block.barriers += runs_per_thread_block * kernel.threads_per_block() as f64 / WARP as f64;
            self.thread.barriers += runs_per_thread_block;
        }
        self.live_values = self.live_values.max(work.mean_live_values);
        self.loads_in_flight = self.loads_in_flight.max(run.global_loads);
    }

    fn add_global_traffic(&mut self, kernel: &Kernel<'_>, weights: &GpuWeights) {
        let group = kernel.group;
        let tile = group.iteration(kernel.outer.scope(Level::Tile));
        for footprint in tile.footprints.iter().filter(|footprint| group.placement.is_at_root(footprint.node)) {
            let node = group.node(footprint.node);
            let row = match group.innermost_dim(footprint.node) {
                Some(dim) if footprint.region[dim].extent < node.region[dim].extent => {
                    footprint.region[dim].extent as f64
                }
                // Whole rows follow one another, and waste nothing.
                _ => f64::MAX,
            };
            let sector_to_row = SECTOR_BYTES / (row * node.types[0].bytes() as f64);
            let overfetch = (1.0 + weights.wasted_sectors_per_row * sector_to_row).max(sector_to_row);
            let bytes = footprint.bytes(group.model) * tile.count * overfetch;
            self.distinct_bytes += bytes.min(node.bytes());
            if footprint.node == kernel.outer.node() {
                self.written_bytes += bytes;
            } else {
                self.read_bytes += bytes;
            }
        }
    }
}

impl<'a> Run<'a> {
    /// A run with its loops and arithmetic counted.
    fn new(
        kernel: &'a Kernel<'a>,
        nest: &'a Nest,
        steps: &'a [ThreadStep],
        loops: &'a [Loop],
        weights: &'a GpuWeights,
    ) -> Self {
        let blocks = evaluations(loops, VarSet::ALL);
        let mut counts = Counts { iterations: blocks - 1.0, ..Counts::default() };
        if nest.is_flat {
            counts.indexing += weights.unfusing_instructions * nest.threaded.len() as f64;
        }
        let mut code_length = 0.0;
        for operations in &nest.block.operations {
            let times = evaluations(loops, operations.varies);
            let [bytes, halves, words, wide] = operations.by_width;
            let arithmetic = bytes + halves + words + weights.wide_factor * wide;
            counts.floats += times * (operations.floats + (weights.function_factor - 1.0) * operations.functions);
            counts.integers += times * (arithmetic - operations.floats);
            counts.indexing += times * operations.indexing;
            code_length += arithmetic + operations.indexing;
        }
        Self { kernel, weights, nest, steps, loops, blocks, counts, code_length, global_loads: 0.0 }
    }

    fn add_access(&mut self, access: &Access, memory: Memory) {
        let nest = self.nest;
        let is_own = access.source == nest.node();
        let times = if is_own { self.blocks } else { evaluations(self.loops, access.varies) };
        let Transfer { instructions, mut passes } = self.transfer(access, memory);
        let counts = &mut self.counts;
        self.code_length += instructions;
        if nest.is_atomic && access.is_store {
            let is_spread = nest.vector.is_some_and(|var| access.varies.contains(var));
            let contenders = if is_spread { self.weights.spread_atomic_threads } else { warp_width(nest) };
            passes += self.weights.atomic_passes * contenders;
            if !is_spread && memory != Memory::Global {
                counts.shared_waits += self.weights.contended_update_waits * times * contenders;
            }
        }
        if memory != Memory::Global {
            counts.shared_accesses += times * instructions;
            counts.shared_passes += times * passes;
        } else if access.is_store {
            counts.global_accesses += times * instructions;
            counts.store_passes += times * passes;
        } else {
            counts.global_accesses += times * instructions;
            counts.load_passes += times * passes;
        }
        let shares_a_word = access.element_bytes < 4 && instructions < 1.0;
        if shares_a_word {
            counts.indexing += times * self.weights.packing_instructions;
        }

        // Nothing waits for a store or for an atomic update, and the loads of one block wait together.
        if access.is_store || nest.is_atomic && is_own {
            return;
        }
        if memory != Memory::Global || self.kernel.group.node(access.source).bytes() < SMALL_TABLE_BYTES {
            counts.shared_waits = counts.shared_waits.max(times);
        } else {
            let waits = if access.irregular.is_empty() { 1.0 } else { self.weights.gather_waits };
            counts.global_waits = counts.global_waits.max(times * waits);
            self.global_loads += instructions;
        }
    }

    fn transfer(&self, access: &Access, memory: Memory) -> Transfer {
        let group = self.kernel.group;
        if memory == Memory::Private {
            let passes = if access.irregular.is_empty() { 1.0 } else { self.weights.private_gather_passes };
            return Transfer { instructions: 1.0, passes };
        }
        let mut along_x = VarSet::EMPTY;
        let mut along_y = VarSet::EMPTY;
        for (var, step) in self.steps.iter().enumerate() {
            if step.x != 0.0 {
                along_x |= VarSet::only(var);
            }
            if step.y != 0.0 {
                along_y |= VarSet::only(var);
            }
        }
        let is_shared = memory == Memory::Shared;
        let width = warp_width(self.kernel.thread_owner(self.nest));
        let rows = if access.varies.intersects(along_y) { (WARP as f64 / width).floor() } else { 1.0 };
        let stride = group.stride(access, |coordinate| ThreadStep::of(coordinate, self.steps).x);
        let passes_per_row = match stride {
            Some(stride) => (width * stride * access.element_bytes as f64 / PASS_BYTES).min(width),
            // Padding spreads a column over the banks.
            None if is_shared => width / WARP as f64,
            None => width * self.weights.strided_passes_per_thread,
        };
        let passes = if is_shared { (passes_per_row * rows).max(1.0) } else { passes_per_row.max(1.0) * rows };
        if !access.irregular.intersects(along_x) {
            let merged = self.merged_accesses(access, stride);
            return Transfer { instructions: 1.0 / merged, passes: passes / merged };
        }
        // A resampling keeps to the pattern of its slopes. Data adds to that.
        let is_scattered = access.coordinates.iter().any(|each| each.high - each.low > MAX_ROUNDING_SLACK);
        let scattered_passes = match (is_scattered, is_shared) {
            (false, _) => 1.0,
            (true, true) => self.weights.shared_gather_passes,
            (true, false) => {
                (group.node(access.source).bytes() / PASS_BYTES).min(self.weights.max_global_gather_passes)
            }
        };
        Transfer { instructions: 1.0, passes: passes.max(scattered_passes) }
    }

    /// How many of a thread's neighbouring accesses become one instruction. `stride` is between threads, in elements.
    fn merged_accesses(&self, access: &Access, stride: Option<f64>) -> f64 {
        let adjacent = match self.kernel.group.innermost_dim(access.source) {
            Some(dim) if access.is_store => {
                let blocks = access.coordinates[dim].terms.iter().map(|term| self.nest.axes[term.var].block);
                blocks.max().unwrap_or(1) as f64
            }
            Some(dim) => f64::from(access.neighbours[dim]),
            None => 1.0,
        };
        // Every thread's group of them has to be aligned.
        let alignment = match stride {
            Some(stride) if stride.fract() == 0.0 => f64::from((stride as u32).trailing_zeros()).exp2(),
            _ => 1.0,
        };
        let widest = MAX_LOAD_BYTES / access.element_bytes as f64;
        let merged = adjacent.log2().floor().exp2().min(widest).min(alignment);
        if adjacent % merged == 0.0 { merged } else { merged.powf(self.weights.ragged_row_exponent) }
    }

    fn add_border(&mut self) {
        let nest = self.nest;
        let Some(var) = nest.vector.filter(|var| nest.block.clamped.contains(*var)) else { return };
        let lanes_factor = if has_vectors(nest) { 1.0 } else { self.weights.scalar_border_share };
        let row = self.kernel.group.model.graph.stage(nest.stage).ranges[var].extent as f64;
        let width = warp_width(self.kernel.thread_owner(nest));
        let share = (self.weights.border_warps * width * nest.axes[var].block as f64 / row).min(1.0);
        let length = self.code_length + self.weights.border_instructions_per_load * nest.block.loads.len() as f64;
        self.counts.border = share * self.blocks * length * lanes_factor;
    }
}

impl Counts {
    fn add(&mut self, other: &Self, times: f64) {
        self.floats += times * other.floats;
        self.integers += times * other.integers;
        self.indexing += times * other.indexing;
        self.global_accesses += times * other.global_accesses;
        self.shared_accesses += times * other.shared_accesses;
        self.iterations += times * other.iterations;
        self.load_passes += times * other.load_passes;
        self.store_passes += times * other.store_passes;
        self.shared_passes += times * other.shared_passes;
        self.global_waits += times * other.global_waits;
        self.shared_waits += times * other.shared_waits;
        self.barriers += times * other.barriers;
        self.border += times * other.border;
    }

    /// All the instructions, counted as so many on floats.
    pub fn ops(&self, weights: &GpuWeights) -> f64 {
        self.floats
            + weights.integer_ops * self.integers
            + weights.indexing_ops * self.indexing
            + weights.border_ops * self.border
            + weights.global_access_ops * self.global_accesses
            + weights.shared_access_ops * self.shared_accesses
            + weights.loop_iteration_ops * self.iterations
            + weights.barrier_ops * self.barriers
    }
}
