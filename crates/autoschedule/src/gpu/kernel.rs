//! The threads and shared memory of one kernel: a stage of a root Func, and all that is computed inside it.

use std::collections::BTreeSet;

use smallvec::{SmallVec, smallvec};

use crate::analysis::{Access, Affine, VarId, ceil_div, points};
use crate::machine::WARP;
use crate::model::{Group, Level, Member, Nest};

/// The most rounds of a thread block over a flat stage that are unrolled, and so wait for their loads together.
pub const MAX_UNROLLED_ROUNDS: f64 = 8.0;
/// The most values of a Func that a thread keeps in registers.
const MAX_REGISTER_VALUES: usize = 128;
/// The most lanes that a thread loads or stores as one.
const MAX_LANES: i64 = 16;
const SHARED_ALIGNMENT_BYTES: f64 = 16.0;
/// Keeps sums of counts of blocks from overflowing.
const MAX_BLOCKS: i64 = 1 << 40;

pub struct Kernel<'a> {
    pub group: &'a Group<'a>,
    pub outer: &'a Nest,
    /// Consumers first.
    pub stages: Vec<KernelStage<'a>>,
    /// The size of a thread block along x, y and z.
    pub threads: [i64; 3],
}

#[derive(Clone, Copy)]
pub struct KernelStage<'a> {
    pub member: &'a Member,
    pub nest: &'a Nest,
}

/// How a thread block runs a nest.
pub struct Sharing {
    /// How many warps take part.
    pub warps: f64,
    /// How many of the nest's blocks each thread takes, one after another.
    pub rounds: f64,
}

/// How far a variable moves from one thread of a warp to the next, along the thread block's x and y axes.
#[derive(Clone, Copy, Default)]
pub struct ThreadStep {
    pub x: f64,
    pub y: f64,
}

/// One for each variable of a nest.
pub type ThreadSteps = SmallVec<[ThreadStep; 6]>;

/// How one axis of threads divides a Func.
#[derive(PartialEq)]
struct Distribution {
    dim: usize,
    threads: i64,
    block: i64,
}

impl<'a> Kernel<'a> {
    pub fn new(group: &'a Group<'a>, outer: &'a Nest) -> Self {
        let mut stages = vec![KernelStage { member: group.head(), nest: outer }];
        for member in group.members_inside(outer) {
            stages.extend(member.nests.iter().map(|nest| KernelStage { member, nest }));
        }
        let mut threads = [if outer.threaded.is_empty() { WARP } else { 1 }, 1, 1];
        for stage in stages.iter().filter(|stage| !stage.nest.is_flat) {
            for (most, own) in threads.iter_mut().zip(own_threads(stage.nest)) {
                *most = own.max(*most);
            }
        }
        Self { group, outer, stages, threads }
    }

    /// The kernel that a nest is in.
    pub fn around(group: &'a Group<'a>, nest: &'a Nest) -> Self {
        Self::new(group, group.placement.paths[nest.node()].first().map_or(nest, |tile| group.nest(*tile)))
    }

    pub fn threads_per_block(&self) -> i64 {
        self.threads.iter().fold(1, |size, count| size.saturating_mul(*count))
    }

    /// How many buffers it reads and writes: one for each value of what is stored outside it.
    pub fn buffer_count(&self) -> usize {
        let mut nodes = BTreeSet::from([self.outer.node()]);
        for read in self.stages.iter().flat_map(|stage| &stage.nest.point.reads) {
            if self.group.placement.is_at_root(read.source) {
                nodes.insert(read.source);
            }
        }
        self.group.model.graph.buffer_count(&nodes)
    }

    /// The shared memory that a thread block needs, at most.
    pub fn shared_bytes(&self) -> f64 {
        let mut bytes = 0.0;
        for member in self.group.members_inside(self.outer) {
            let is_shared = !self.group.placement.is_private(member.node) && !self.keeps_in_registers(member);
            if is_shared && !member.nests.is_empty() {
                bytes += self.shared_bytes_of(member);
            }
        }
        bytes
    }

    fn shared_bytes_of(&self, member: &Member) -> f64 {
        let least_bytes = self.group.model.machine.gpu.as_ref().map_or(1.0, |gpu| gpu.shared_element_bytes);
        let row = self.group.innermost_dim(member.node).map_or(1, |dim| member.region[dim].extent);
        let padding = padded_row(self.group, member).map_or(1.0, |padded| padded as f64 / row as f64);
        let mut total = 0.0;
        for ty in &self.group.node(member.node).types {
            let bytes = points(&member.region) * padding * least_bytes.max(ty.bytes() as f64);
            total += (bytes / SHARED_ALIGNMENT_BYTES).ceil() * SHARED_ALIGNMENT_BYTES;
        }
        total
    }

    /// Whether each thread reads only the part of a member that it wrote, so that the compiler keeps it in registers.
    pub fn keeps_in_registers(&self, member: &Member) -> bool {
        if self.group.placement.is_private(member.node) {
            return member.is_in_registers() && !self.is_indexed_in_a_loop(member);
        }
        let Some(first) = member.nests.first().filter(|_| member.level() == Some(Level::Tile)) else { return false };
        let Some(own) = distribution(first, &first.point.stores[0]).filter(|own| !own.is_empty()) else { return false };
        let is_one_block_for_each_thread = |nest: &Nest| {
            nest.independent.iter().all(|var| nest.threaded.contains(var) || nest.axes[*var].is_one_block())
                && nest.independent.len() == self.group.node(member.node).rank()
                && nest.block.stores.len() <= MAX_REGISTER_VALUES
        };
        let agrees = |KernelStage { nest, .. }: &KernelStage| {
            let mut accesses =
                nest.point.reads.iter().chain(&nest.point.stores).filter(|each| each.source == member.node);
            accesses.all(|access| access.irregular.is_empty() && distribution(nest, access).as_ref() == Some(&own))
        };
        member.nests.iter().all(is_one_block_for_each_thread) && self.stages.iter().all(agrees)
    }

    /// Whether a reduction that is not unrolled steps through a member, as it cannot through registers.
    fn is_indexed_in_a_loop(&self, member: &Member) -> bool {
        self.stages.iter().any(|KernelStage { nest, .. }| {
            let steps_through = |read: &Access, var: VarId| {
                read.dim_along(var).is_some_and(|dim| member.region[dim].extent >= nest.axes[var].tile.extent)
            };
            let mut loops = nest.sequential.iter().filter(|var| nest.axes[**var].blocks_per_tile() > 1);
            let reads = nest.point.reads.iter().filter(|read| read.source == member.node);
            loops.any(|var| reads.clone().any(|read| steps_through(read, *var)))
        })
    }

    /// How the thread block runs a nest that has threads.
    pub fn sharing(&self, nest: &Nest) -> Sharing {
        let warps_for = |threads: i64| ceil_div(threads, WARP) as f64;
        if nest.is_flat {
            let blocks = nest.threaded_axes().fold(1i64, |blocks, axis| blocks.saturating_mul(axis.blocks_per_tile()));
            let blocks = blocks.min(MAX_BLOCKS);
            let rounds = ceil_div(blocks, self.threads_per_block()) as f64;
            return Sharing { warps: warps_for(blocks) / rounds, rounds };
        }
        let [x, y, z] = own_threads(nest);
        let rows_are_whole_warps = self.threads[0] % WARP == 0;
        let warps =
            if rows_are_whole_warps { warps_for(x) * (y * z) as f64 } else { warps_for(self.threads[0] * y * z) };
        Sharing { warps, rounds: 1.0 }
    }

    /// The nest whose threads run this one.
    pub fn thread_owner(&self, nest: &'a Nest) -> &'a Nest {
        let block = self.group.placement.paths[nest.node()].iter().find(|scope| scope.level == Level::Block);
        block.map_or(nest, |scope| self.group.nest(*scope))
    }

    /// The steps of each of `stages`. A Func that is private to a thread moves as its first reader's coordinates do.
    pub fn thread_steps(&self) -> Vec<ThreadSteps> {
        let mut all: Vec<ThreadSteps> = Vec::new();
        for KernelStage { nest, .. } in &self.stages {
            let mut steps: ThreadSteps = smallvec![ThreadStep::default(); nest.axes.len()];
            if let Some(&var) = nest.threaded.first() {
                steps[var].x = nest.axes[var].block as f64;
            }
            if let Some(&var) = nest.threaded.get(1) {
                steps[var].y = nest.axes[var].block as f64;
            }
            if self.group.placement.is_private(nest.node()) {
                for (reader, reader_steps) in self.stages.iter().zip(&all) {
                    let mut reads = reader.nest.point.reads_of_others(reader.nest.node());
                    let Some(read) = reads.find(|read| read.source == nest.node()) else { continue };
                    for (step, dim) in steps.iter_mut().zip(&self.group.model.graph.stage(nest.stage).dims) {
                        if let Some(dim) = dim {
                            *step = ThreadStep::of(&read.coordinates[*dim], reader_steps);
                        }
                    }
                    break;
                }
            }
            all.push(steps);
        }
        all
    }
}

impl ThreadStep {
    /// The step of a coordinate whose variables have these.
    pub fn of(coordinate: &Affine, steps: &[Self]) -> Self {
        let mut step = Self::default();
        for term in &coordinate.terms {
            step.x += term.coefficient * steps[term.var].x;
            step.y += term.coefficient * steps[term.var].y;
        }
        step
    }
}

/// For each axis of a nest's threads, how it divides what `access` touches; `None` if not along one dimension.
fn distribution(nest: &Nest, access: &Access) -> Option<SmallVec<[Distribution; 3]>> {
    if nest.is_flat || nest.is_atomic {
        return None;
    }
    let along = |var: &VarId| {
        let dim = access.coordinates.iter().position(|coordinate| *coordinate == Affine::var(*var, 0))?;
        Some(Distribution { dim, threads: nest.axes[*var].blocks_per_tile(), block: nest.axes[*var].block })
    };
    nest.threaded.iter().map(along).collect()
}

/// The threads that a nest asks for along x, y and z.
fn own_threads(nest: &Nest) -> [i64; 3] {
    let mut threads = [1; 3];
    for (count, axis) in threads.iter_mut().zip(nest.threaded_axes()) {
        *count = axis.tile_factor.map_or(axis.blocks_per_tile(), |length| length / axis.block);
    }
    threads
}

/// How many threads of a warp differ along the x axis of a nest that has threads.
pub fn warp_width(nest: &Nest) -> f64 {
    nest.threaded_axes().next().map_or(1, |axis| axis.blocks_per_tile()).min(WARP) as f64
}

/// Whether a thread's neighbouring points along the vector variable are loaded and stored as one.
pub fn has_vectors(nest: &Nest) -> bool {
    let Some(var) = nest.vector else { return false };
    let lanes = nest.axes[var].block;
    // The compiler overlaps the loads of a scan only in scalar code.
    let is_scan = nest.sequential.iter().any(|var| nest.point.stores_along(*var));
    lanes.count_ones() == 1 && (2..=MAX_LANES).contains(&lanes) && !nest.point.divides(var) && !is_scan
}

/// The length that the rows of a member in shared memory are padded to: an odd one if a warp reads down its
/// columns, and otherwise one that aligns its vectors.
pub fn padded_row(group: &Group<'_>, member: &Member) -> Option<i64> {
    let is_shared = group.model.machine.has_gpu() && member.site.is_some() && !group.placement.is_private(member.node);
    if !is_shared {
        return None;
    }
    let innermost = group.innermost_dim(member.node)?;
    let reads_down_columns = |nest: &Nest| {
        let Some(&var) = nest.threaded.first() else { return false };
        let mut reads = nest.point.reads.iter().filter(|read| read.source == member.node);
        reads.any(|read| !read.coordinates[innermost].moves_with(var) && read.dim_along(var).is_some())
    };
    let length = member.region[innermost].extent;
    let lanes =
        member.nests.iter().filter(|nest| has_vectors(nest)).filter_map(|nest| Some(nest.axes[nest.vector?].block));
    let aligned = (length as u64).next_multiple_of(lanes.max().unwrap_or(1) as u64) as i64;
    let padded = if group.nests().any(reads_down_columns) { aligned | 1 } else { aligned };
    (padded != length).then_some(padded)
}
