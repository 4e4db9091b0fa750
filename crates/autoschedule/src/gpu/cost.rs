//! Estimates the cycles that a group takes on a GPU: the longest of its instructions, its cache accesses, its memory
//! traffic and the latency that too few threads cannot hide.

use super::kernel::{Kernel, Steps};
use crate::analysis::{Access, points};
use crate::model::{Group, Level, Member, Nest, WARP, evaluations};
use crate::search::IMPOSSIBLE;

const LAUNCH: f64 = 4000.0;
const BLOCK_START: f64 = 12.0;

/// What one multiprocessor does in a cycle: warp instructions, and bytes from memory and from the shared cache.
const ISSUE_PER_CYCLE: f64 = 3.2;
const MEMORY_PER_CYCLE: f64 = 12.0;
const CACHE_PER_CYCLE: f64 = 20.0;
/// Buffers up to this size stay in the shared cache between kernels.
const CACHE_BYTES: f64 = 24e6;
const SECTOR_BYTES: f64 = 32.0;
/// What one pass through the nearest cache serves.
const PASS_BYTES: f64 = 128.0;

const GLOBAL_LATENCY: f64 = 600.0;
const NEAR_LATENCY: f64 = 50.0;
/// Cycles between two instructions of one warp.
const ISSUE_LATENCY: f64 = 2.5;

/// What one multiprocessor holds.
const RESIDENT_THREADS: f64 = 2048.0;
const RESIDENT_BLOCKS: f64 = 32.0;
const RESIDENT_REGISTERS: f64 = 65536.0;
const RESIDENT_SHARED: f64 = 200e3;
const MAX_REGISTERS: f64 = 200.0;
const MAX_PRIVATE_BYTES: f64 = 1024.0;

/// Totals over a kernel, but for `latency`, which is of one block.
#[derive(Default)]
struct Load {
    instructions: f64,
    passes: f64,
    latency: f64,
    /// Cycles for atomic updates of global memory.
    contention: f64,
    registers: f64,
}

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
        let is_bounded = member.site.is_none() || member.region.iter().all(|span| span.is_fixed);
        let has_threads = !nest.has_turns || !nest.threaded.is_empty();
        is_bounded && has_threads && (!group.sites.is_private(member.node) || bytes <= MAX_PRIVATE_BYTES)
    };
    kernel.nests.iter().all(is_sound)
        && kernel.size() <= gpu.threads
        && kernel.threads[2] <= 64
        && kernel.shared_total() <= gpu.shared_bytes
}

fn kernel_cycles(kernel: &Kernel<'_>) -> f64 {
    if !fits(kernel) {
        return IMPOSSIBLE;
    }
    let (cores, blocks) = (kernel.group.model.machine.cores, kernel.outer.tiles());
    let warps = (kernel.size() as f64 / WARP as f64).ceil();
    let mut load = Load { instructions: blocks * warps * 12.0, ..Load::default() };
    let mut held = 0.0;
    for ((member, nest), steps) in kernel.nests.iter().zip(kernel.steps()) {
        add_nest(kernel, member, nest, &steps, &mut load);
        if nest.stage == 0 && kernel.is_owned(member) {
            held += nest.block.stores.len() as f64;
        }
    }
    let registers = 24.0 + load.registers + held;
    let spills = (registers / MAX_REGISTERS.min(RESIDENT_REGISTERS / kernel.size() as f64)).max(1.0).powi(2);
    let shared = kernel.shared_total();
    let room = [
        RESIDENT_THREADS / 32.0 / warps,
        RESIDENT_REGISTERS / 32.0 / warps / registers,
        RESIDENT_SHARED / (shared + 1024.0),
    ];
    let resident = room.into_iter().fold(RESIDENT_BLOCKS, f64::min).floor().max(1.0);
    let each = (blocks / cores).ceil();
    let bounds = [
        load.instructions / blocks * each / ISSUE_PER_CYCLE * spills,
        load.passes / blocks * each,
        memory(kernel) / cores + load.contention,
        load.latency * (each / resident).max(1.0),
        each * BLOCK_START,
    ];
    LAUNCH + bounds.iter().map(|cycles| cycles.powi(3)).sum::<f64>().cbrt()
}

fn add_nest(kernel: &Kernel<'_>, member: &Member, nest: &Nest, steps: &Steps, load: &mut Load) {
    let (group, threaded) = (kernel.group, kernel.threaded(nest));
    group.model.spend(2 * nest.block.loads.len() + 12);
    let (warps, rounds) = kernel.warps(threaded);
    let mut loops = nest.loops();
    loops.retain(|(root, _)| !nest.threaded.contains(root));
    let own_threads: f64 = threaded.threaded.iter().map(|root| threaded.axes[*root].steps() as f64).product();
    // How often one thread runs the nest in one block of the grid.
    let runs = match member.site {
        None => 1.0,
        Some(_) if std::ptr::eq(threaded, nest) => member.runs / kernel.outer.tiles() * rounds,
        Some(_) => member.runs / kernel.outer.tiles() / own_threads * rounds,
    };
    let blocks = evaluations(&loops, !0);
    let mut instructions = if nest.is_flat { 10.0 } else { 2.0 } + 3.0 * (blocks - 1.0);
    for operations in &nest.block.operations {
        let is_integer = !group.model.graph.nodes[nest.node].types[0].is_float();
        let count: f64 =
            operations.by_width.iter().zip([1.0, 1.0, 1.0, 3.0]).map(|(count, weight)| count * weight).sum();
        instructions +=
            (count * if is_integer { 1.3 } else { 1.0 } + operations.indexing) * evaluations(&loops, operations.varies);
    }
    let (mut passes, mut wait) = (0.0, 0.0f64);
    let stores = nest.block.stores.iter().map(|store| (store, true));
    for (access, is_store) in nest.block.loads.iter().map(|load| (load, false)).chain(stores) {
        let home = group.members[1..].iter().find(|other| other.node == access.source);
        if home.is_some_and(|home| kernel.is_owned(home)) {
            continue;
        }
        let times = if access.source == nest.node { blocks } else { evaluations(&loops, access.varies) };
        let (count, each) = transfer(kernel, nest, steps, access, is_store, home);
        instructions += times * count * if home.is_some() { 1.2 } else { 2.0 };
        passes += times * each;
        if nest.is_atomic && is_store {
            let lanes =
                if nest.vector.is_some_and(|root| access.varies >> root & 1 == 1) { 2.0 } else { kernel.width(nest) };
            let updates = kernel.outer.tiles() * warps * runs * times * WARP as f64;
            match home {
                Some(_) => passes += times * 4.0 * lanes,
                None => load.contention += updates * (0.03 + 2.0 / points(&member.region)),
            }
        } else if !is_store {
            let is_near = home.is_some() || group.model.graph.nodes[access.source].bytes() < 16384.0;
            wait = wait.max(
                times
                    * if is_near {
                        NEAR_LATENCY
                    } else {
                        GLOBAL_LATENCY * if access.irregular != 0 { 1.5 } else { 1.0 }
                    },
            );
        }
    }
    let barriers =
        if member.site.is_some() && std::ptr::eq(threaded, nest) { member.runs / kernel.outer.tiles() } else { 0.0 };
    let all = kernel.outer.tiles() * warps * runs;
    load.instructions +=
        all * instructions + kernel.outer.tiles() * barriers * kernel.size() as f64 / WARP as f64 * 8.0;
    load.passes += all * passes;
    // Unrolled rounds wait for their loads together.
    load.latency += runs * (wait / if nest.is_flat { rounds.min(4.0) } else { 1.0 } + instructions * ISSUE_LATENCY)
        + barriers * 2.0 * NEAR_LATENCY;
    let foreign = nest.block.loads.iter().filter(|load| load.source != nest.node).count() as f64;
    load.registers = load.registers.max((0.5 * foreign).min(48.0 + 0.05 * foreign));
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
        return (1.0, if home.is_some() { 2.5 } else { (table / PASS_BYTES).clamp(1.0, 8.0) });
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
    let aligned = stride.filter(|stride| *stride != 0.0).map_or(16.0, |stride| {
        if stride.fract() == 0.0 { f64::from(1 << (stride as u32).trailing_zeros().min(4)) } else { 1.0 }
    });
    let merged = adjacent.log2().floor().exp2().min(16.0 / bytes).min(aligned);
    let merged = if adjacent % merged == 0.0 { merged } else { merged.sqrt() };
    let spread = match (stride, home) {
        (Some(stride), _) => (width * stride * bytes / PASS_BYTES).min(width),
        (None, Some(_)) => width / WARP as f64,
        (None, None) => width,
    };
    let passes = if home.is_some() {
        (spread * rows).max(1.0)
    } else {
        spread.max(1.0) * rows * if is_store { 2.0 } else { 1.3 }
    };
    (1.0 / merged, passes / merged)
}

/// The cycles of one multiprocessor that the kernel's global buffers take to move.
fn memory(kernel: &Kernel<'_>) -> f64 {
    let (group, model) = (kernel.group, kernel.group.model);
    let tile = group.view(kernel.outer.scope(Level::Tile));
    let outside = tile.needs.iter().filter(|need| group.sites.site(need.node).is_none());
    let all: f64 = outside.clone().map(|need| model.graph.nodes[need.node].bytes()).sum();
    let cached = (CACHE_BYTES / all).min(1.0).powi(2);
    let cycles = outside.map(|need| {
        let node = &model.graph.nodes[need.node];
        let row =
            group.innermost(need.node).map_or(1, |dim| need.region[dim].extent) as f64 * node.types[0].bytes() as f64;
        let is_whole = group.innermost(need.node).is_some_and(|dim| need.region[dim].extent >= node.region[dim].extent);
        let moved = need.bytes(model)
            * tile.count
            * if is_whole { 1.0 } else { (1.0 + 0.5 * SECTOR_BYTES / row).max(SECTOR_BYTES / row) };
        let once = moved.min(node.bytes());
        once * (1.0 - cached) / MEMORY_PER_CYCLE + (moved - once * (1.0 - cached)) / CACHE_PER_CYCLE
    });
    cycles.sum()
}
