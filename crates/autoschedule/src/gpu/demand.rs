//! Counts what a kernel asks of a GPU: instructions, passes through the nearest cache, bytes, and waits.

use super::kernel::{Kernel, Steps, has_vectors};
use crate::analysis::{Access, points};
use crate::model::{Level, Member, Nest, WARP, evaluations};

const SECTOR_BYTES: f64 = 32.0;
/// What one pass through the nearest cache serves.
const PASS_BYTES: f64 = 128.0;
/// A table this small stays in the nearest cache.
const TABLE_BYTES: f64 = 16384.0;

/// Instructions of each kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub floats: f64,
    pub integers: f64,
    pub indexing: f64,
    pub global: f64,
    pub shared: f64,
    /// Turns of loops, and rounds of a flat stage.
    pub turns: f64,
    pub load_passes: f64,
    pub store_passes: f64,
    pub shared_passes: f64,
    /// Times that a thread waits for global memory, and for something nearer.
    pub far_waits: f64,
    pub near_waits: f64,
    pub barriers: f64,
    /// Instructions of the scalar copy of a stage that warps at the edge of an image run as well.
    pub border: f64,
}

#[derive(Debug, Default)]
pub struct Demand {
    /// Of all the warps of one block.
    pub block: Counts,
    /// Of one thread that takes part in every stage.
    pub thread: Counts,
    /// The instructions of the kernel's text.
    pub code: f64,
    /// The values that a thread has live, the loads that it can start together, and the accumulators that it holds.
    pub live: f64,
    pub loads: f64,
    pub held: f64,
    /// The bytes of global buffers: their size, and what the blocks read and write of them.
    pub distinct_bytes: f64,
    pub read_bytes: f64,
    pub written_bytes: f64,
    /// Atomic updates of global memory, in all and of one element.
    pub atomics: f64,
    pub collisions: f64,
}

impl Counts {
    fn add(&mut self, other: &Self, times: f64) {
        self.floats += times * other.floats;
        self.integers += times * other.integers;
        self.indexing += times * other.indexing;
        self.global += times * other.global;
        self.shared += times * other.shared;
        self.turns += times * other.turns;
        self.load_passes += times * other.load_passes;
        self.store_passes += times * other.store_passes;
        self.shared_passes += times * other.shared_passes;
        self.far_waits += times * other.far_waits;
        self.near_waits += times * other.near_waits;
        self.barriers += times * other.barriers;
        self.border += times * other.border;
    }
}

impl Demand {
    pub fn of(kernel: &Kernel<'_>) -> Self {
        let mut demand = Self::default();
        let inner = kernel.group.members[1..].iter();
        let homes: Vec<(&Member, bool)> = inner.map(|member| (member, kernel.is_owned(member))).collect();
        for ((member, nest), steps) in kernel.nests.iter().zip(kernel.steps()) {
            demand.add_nest(kernel, member, nest, &steps, &homes);
            if nest.stage == 0 && homes.iter().any(|(home, is_owned)| *is_owned && home.node == member.node) {
                demand.held += nest.block.stores.len() as f64;
            }
        }
        demand.add_buffers(kernel);
        demand
    }

    /// `homes` has the Funcs that the kernel stores, and whether each is in registers.
    fn add_nest(
        &mut self,
        kernel: &Kernel<'_>,
        member: &Member,
        nest: &Nest,
        steps: &Steps,
        homes: &[(&Member, bool)],
    ) {
        let (model, threaded, work) = (kernel.group.model, kernel.threaded(nest), &nest.block);
        model.spend(3 * work.loads.len() + 3 * work.stores.len() + 30);
        let (warps, rounds) = kernel.warps(threaded);
        let mut loops = nest.loops();
        loops.retain(|(root, _)| !nest.threaded.contains(root));
        let is_threaded = std::ptr::eq(threaded, nest);
        let threads: f64 = threaded.threaded.iter().map(|root| threaded.axes[*root].steps() as f64).product();
        let in_block = if member.site.is_some() { member.runs / kernel.outer.tiles() } else { 1.0 };
        // How often one thread runs the nest.
        let runs = in_block * rounds / if is_threaded { 1.0 } else { threads };
        let blocks = evaluations(&loops, !0);

        let mut once = Counts { turns: blocks - f64::from(!nest.is_flat), ..Counts::default() };
        let mut code = 0.0;
        for operations in &work.operations {
            let (times, [a, b, word, wide]) = (evaluations(&loops, operations.varies), operations.by_width);
            let all = a + b + word + 3.0 * wide;
            once.floats += times * operations.floats;
            once.integers += times * (all - operations.floats);
            once.indexing += times * operations.indexing;
            code += all + operations.indexing;
        }
        let mut far = 0.0;
        for (access, is_store) in work.accesses() {
            let home = homes.iter().find(|(home, _)| home.node == access.source);
            if home.is_some_and(|(_, is_owned)| *is_owned) {
                continue;
            }
            let home = home.map(|(home, _)| *home);
            let times = if access.source == nest.node { blocks } else { evaluations(&loops, access.varies) };
            let (count, mut passes) = transfer(kernel, nest, steps, access, is_store, home);
            code += count;
            if nest.is_atomic && is_store {
                let updates = kernel.outer.tiles() * warps * runs * times * WARP as f64;
                let is_spread = nest.vector.is_some_and(|root| access.varies >> root & 1 == 1);
                passes += 4.0 * if is_spread { 2.0 } else { kernel.width(nest) };
                // Threads that update one shared element take turns, each with a load and an exchange.
                once.near_waits += if is_spread || home.is_none() { 0.0 } else { 2.0 * times * kernel.width(nest) };
                self.atomics += if home.is_none() { updates } else { 0.0 };
                self.collisions += if home.is_none() { updates / points(&member.region) } else { 0.0 };
            }
            let (instructions, all_passes) = match (home, is_store) {
                (Some(_), _) => (&mut once.shared, &mut once.shared_passes),
                (None, true) => (&mut once.global, &mut once.store_passes),
                (None, false) => (&mut once.global, &mut once.load_passes),
            };
            *instructions += times * count;
            *all_passes += times * passes;
            // Elements that share a word are taken apart, or put together.
            once.indexing += times * if access.bytes < 4 && count < 1.0 { 1.3 } else { 0.0 };
            if is_store || nest.is_atomic && access.source == nest.node {
                continue;
            }
            if home.is_some() || model.graph.nodes[access.source].bytes() < TABLE_BYTES {
                once.near_waits = once.near_waits.max(times);
            } else {
                // A gather waits for its address too.
                once.far_waits = once.far_waits.max(times * if access.irregular != 0 { 2.0 } else { 1.0 });
                far += count;
            }
        }
        // Unrolled rounds wait for their loads together.
        let together = if nest.is_flat && nest.ordered.is_empty() { rounds.min(8.0) } else { 1.0 };
        once.far_waits /= together;
        // What is staged for a turn of a reduction is loaded during the turn before.
        if member.site.is_some_and(|site| site.level == Level::Turn) && nest.ordered.is_empty() && rounds <= 8.0 {
            once.far_waits /= in_block;
        }
        if let Some(root) = nest.vector.filter(|root| work.bordered >> root & 1 == 1 && has_vectors(nest)) {
            let row = model.graph.nodes[nest.node].stages[nest.stage].roots[root].extent as f64;
            let share = (2.0 * kernel.width(threaded) * nest.axes[root].block as f64 / row).min(1.0);
            once.border = share * blocks * (code + 2.0 * work.loads.len() as f64);
        }
        self.code += code * together;
        self.block.add(&once, warps * runs);
        // Independent points hide the latency of one another's instructions.
        let overlap = (work.stores.len() as f64).min(16.0).powf(-0.56);
        self.thread.add(
            &Counts {
                floats: once.floats * overlap,
                integers: once.integers * overlap,
                shared: once.shared * overlap,
                ..once
            },
            runs,
        );
        if member.site.is_some() && is_threaded {
            self.block.barriers += in_block * kernel.size() as f64 / WARP as f64;
            self.thread.barriers += in_block;
        }
        (self.live, self.loads) = (self.live.max(work.live), self.loads.max(far));
    }

    fn add_buffers(&mut self, kernel: &Kernel<'_>) {
        let (group, model) = (kernel.group, kernel.group.model);
        let tile = group.view(kernel.outer.scope(Level::Tile));
        for need in tile.needs.iter().filter(|need| group.sites.site(need.node).is_none()) {
            let node = &model.graph.nodes[need.node];
            let is_part = |dim: &usize| need.region[*dim].extent < node.region[*dim].extent;
            let row = group.innermost(need.node).filter(is_part).map_or(f64::MAX, |dim| need.region[dim].extent as f64);
            let sectors = SECTOR_BYTES / (row * node.types[0].bytes() as f64);
            let moved = need.bytes(model) * tile.count * (1.0 + 0.5 * sectors).max(sectors);
            self.distinct_bytes += moved.min(node.bytes());
            *(if need.node == kernel.outer.node { &mut self.written_bytes } else { &mut self.read_bytes }) += moved;
        }
    }
}

/// The instructions, and the passes through the nearest cache, that a warp needs for one access.
fn transfer(
    kernel: &Kernel<'_>,
    nest: &Nest,
    steps: &Steps,
    access: &Access,
    is_store: bool,
    home: Option<&Member>,
) -> (f64, f64) {
    let group = kernel.group;
    if home.is_some_and(|home| group.sites.is_private(home.node)) {
        return (1.0, if access.irregular == 0 { 1.0 } else { 4.0 });
    }
    let moving =
        |axis: usize| steps.iter().enumerate().fold(0, |all, (root, step)| all | u64::from(step[axis] != 0.0) << root);
    let (width, bytes) = (kernel.width(kernel.threaded(nest)), access.bytes as f64);
    let rows = if access.varies & moving(1) != 0 { (WARP as f64 / width).floor() } else { 1.0 };
    if access.irregular & moving(0) != 0 {
        let table = group.model.graph.nodes[access.source].bytes();
        return (1.0, if home.is_some() { 2.5 } else { (table / PASS_BYTES).clamp(1.0, 6.8) });
    }
    let along =
        |dim: usize| access.at[dim].terms.iter().map(|(root, factor)| factor * steps[usize::from(*root)][0]).sum();
    let stride = group.stride(access, along).map(f64::abs);
    let adjacent = match group.innermost(access.source) {
        Some(dim) if is_store => {
            access.at[dim].terms.iter().map(|(root, _)| nest.axes[usize::from(*root)].block).max().unwrap_or(1) as f64
        }
        Some(dim) => f64::from(access.siblings[dim]),
        None => 1.0,
    };
    // Neighbours are loaded together if every thread's group of them can be aligned.
    let aligned = match stride {
        Some(stride) if stride.fract() == 0.0 => f64::from(1 << (stride as u32).trailing_zeros().min(4)),
        _ => 1.0,
    };
    let merged = adjacent.log2().floor().exp2().min(16.0 / bytes).min(aligned);
    // A row that is no whole number of groups is partly loaded one by one.
    let merged = merged.powf(if adjacent % merged == 0.0 { 1.0 } else { 0.55 });
    let spread = match (stride, home) {
        (Some(stride), _) => (width * stride * bytes / PASS_BYTES).min(width),
        (None, Some(_)) => width / WARP as f64,
        (None, None) => width * 0.73,
    };
    let passes = if home.is_some() { (spread * rows).max(1.0) } else { spread.max(1.0) * rows };
    (1.0 / merged, passes / merged)
}
