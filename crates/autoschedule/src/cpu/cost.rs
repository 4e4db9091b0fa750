//! Estimates the cycles that a group takes on a processor: instructions, caches, memory and the spread over cores.

use kallitype_lang::plan::Tail;
use smallvec::SmallVec;

use crate::analysis::{Access, Span, points};
use crate::machine::Machine;
use crate::model::{Group, Level, Member, Nest, Scope, View, evaluations};
use crate::tails;

/// Instructions of each kind that a core starts in a cycle.
const ARITHMETIC_PER_CYCLE: f64 = 2.3;
const LOADS_PER_CYCLE: f64 = 2.3;

/// Cycles to bring a byte from the second cache, from the shared one, and from memory.
const BYTE_CYCLES: [f64; 3] = [0.02, 0.09, 0.2];
/// How many cores saturate the memory bus.
const CORES_PER_BUS: f64 = 10.0;
const LINE_BYTES: f64 = 64.0;
/// Cycles for the prefetcher to pick up a new row of a buffer in memory.
const ROW_START: f64 = 200.0;
/// Cycles for a load that takes a new page each time, which no prefetcher follows and few sets can hold.
const PAGE_STEP: f64 = 4.9;

/// What fetching a piece of a row again costs beyond its bytes, as bytes.
const SHORT_ROW_BYTES: f64 = 140.0;

const LOOP_START: f64 = 11.0;
const RUN_START: f64 = 25.0;
/// Cycles to fetch and decode an instruction for the first time. It also keeps small stages quick to compile.
const COLD_INSTRUCTION: f64 = 40.0;
const TASK_START: f64 = 150.0;
const FORK_AND_JOIN: f64 = 8000.0;

/// Instructions of each kind.
#[derive(Clone, Copy, Default)]
struct Mix {
    arithmetic: f64,
    loads: f64,
    stores: f64,
}

impl Mix {
    fn add(&mut self, other: Self, times: f64) {
        self.arithmetic += other.arithmetic * times;
        self.loads += other.loads * times;
        self.stores += other.stores * times;
    }

    fn cycles(self) -> f64 {
        let ports = [self.arithmetic / ARITHMETIC_PER_CYCLE, self.loads / LOADS_PER_CYCLE, self.stores * 1.5];
        let busiest = ports.into_iter().fold(0.0, f64::max);
        busiest + 0.36 * (ports.iter().sum::<f64>() - busiest)
    }
}

pub fn cycles(group: &Group<'_>) -> f64 {
    let (head, cores) = (&group.members[0], group.model.machine.cores);
    let cores = if group.model.machine.gpu.is_some() { 1.0 } else { cores };
    let stage_cycles = |outer: &Nest| {
        let tile = outer.scope(Level::Tile);
        let inside = group.members[1..].iter().filter(|member| group.sites.paths[member.node][0] == tile);
        let nests = inside.flat_map(|member| member.nests.iter().map(move |nest| (member, nest)));
        let work = |(member, nest)| instructions(group, member, nest) + refetches(group, member, nest);
        let busy: f64 = nests.chain([(head, outer)]).map(work).sum();
        let (waiting, tasks) = (memory(group, group.view(tile)), outer.tiles());
        let serial = busy.max(waiting) + 0.91 * busy.min(waiting) + tasks * TASK_START;
        if tasks == 1.0 || cores == 1.0 {
            return serial;
        }
        // The last task of a core is on average half done when the others finish.
        serial / tasks * ((tasks / cores).ceil() + 0.5) + FORK_AND_JOIN
    };
    head.nests.iter().map(stage_cycles).sum::<f64>() + RUN_START
}

/// The cycles that one nest spends on instructions, in all.
fn instructions(group: &Group<'_>, member: &Member, nest: &Nest) -> f64 {
    let (machine, loops) = (group.model.machine, nest.loops());
    group.model.spend(2 * nest.block.loads.len() + 12);
    let lanes = nest.vector.map_or(1, |root| nest.axes[root].block) as f64;
    let along = nest.vector.map_or(0, |root| 1 << root);
    let vectors = |bytes: f64| (lanes * bytes / machine.vector_bytes as f64).max(1.0);
    let blocks = evaluations(&loops, !0);
    let (mut mix, mut scalar) = (Mix::default(), Mix::default());
    for operations in &nest.block.operations {
        let share = if operations.coarse & along != 0 { 0.5 } else { 1.0 };
        let widths = operations.by_width.iter().zip([1.0, 2.0, 4.0, 8.0]);
        let count = match operations.varies & along {
            0 => 0.69 * operations.by_width.iter().sum::<f64>() + 0.5 * operations.indexing,
            _ => widths.map(|(count, bytes)| count * vectors(bytes * share)).sum::<f64>() + 0.15 * operations.indexing,
        };
        mix.arithmetic += count * evaluations(&loops, operations.varies);
        scalar.arithmetic += operations.by_width.iter().sum::<f64>() + operations.indexing;
    }
    let accumulators: f64 = nest.block.stores.iter().map(|store| vectors(store.bytes as f64)).sum();
    let has_room = accumulators + 2.0 + vectors(4.0) <= machine.registers;
    // Lanes that do not fill a block run one by one, where they cannot be shifted or rounded up.
    let is_guarded = |root: &usize| {
        tails::of_block(group, nest, *root) == Some(Tail::GuardWithIf)
            && nest.axes[*root].part.extent % nest.axes[*root].block != 0
    };
    let stragglers = nest.vector.filter(is_guarded).map_or(0.0, |root| {
        (nest.axes[root].part.extent % nest.axes[root].block) as f64 / nest.axes[root].steps() as f64
    });
    let mut waits = 0.0;
    for (access, is_store) in nest.block.accesses() {
        let is_own = access.source == nest.node;
        let one = transfer(group, nest, access, is_store);
        if is_own && has_room && member.is_in_registers() {
            continue;
        }
        let times = if is_own { blocks } else { evaluations(&loops, access.varies).max(0.25 * blocks) };
        mix.add(one, times);
        scalar.loads += 1.0;
        if loops.first().is_some_and(|(root, length)| *length >= 24.0 && crosses_pages(group, nest, access, *root)) {
            waits += times * PAGE_STEP * (lanes * access.bytes as f64 / LINE_BYTES).max(0.5);
        }
    }
    let spilled = (1.0 - (machine.registers - 4.0) / (nest.block.live * vectors(4.0).min(2.0))).max(0.0)
        * vectors(nest.block.stores[0].bytes as f64);
    mix.add(Mix { arithmetic: 0.0, loads: nest.block.waiting.1, stores: nest.block.waiting.0 }, 0.9 * spilled * blocks);
    let length = (mix.arithmetic + mix.loads) / blocks;
    let crowding = crowding(group, member, nest, length) + 0.036 * (vectors(4.0) - 4.0).max(0.0);
    let straight =
        (mix.cycles() + 0.7 * blocks) * if has_room || nest.ordered.is_empty() { crowding } else { 1.3 * crowding };
    let mut total = straight.max(blocks * latency(member, nest, &loops)) + waits;

    let starts = loops.iter().skip(1).map(|(_, length)| length).product::<f64>();
    if !loops.is_empty() {
        total += starts * (LOOP_START + nest.point.reads.len() as f64 + 0.3 * nest.block.loads.len() as f64);
    }
    if nest.block.bordered & along != 0 {
        let steps = nest.vector.map_or(1, |root| {
            (group.model.graph.nodes[nest.node].stages[nest.stage].roots[root].extent as f64 / lanes) as i64
        });
        total += blocks * (2.0 / steps as f64).min(1.0) * lanes * scalar.cycles() * border_share(nest);
    }
    total += 0.5 * blocks * stragglers * scalar.cycles();
    let start = if member.site.is_some_and(|site| site.level == Level::Block) && member.is_in_registers() {
        1.0
    } else {
        RUN_START
    };
    (total * member.weight() + start * member.runs) * nest.tiles() + COLD_INSTRUCTION * length
}

/// The factor by which a block of `length` instructions is slower than they are one by one.
fn crowding(group: &Group<'_>, member: &Member, nest: &Nest, length: f64) -> f64 {
    // Long bodies overflow the cache of decoded instructions.
    let decoding = length.min(400.0) / 3000.0 + (length - 400.0).max(0.0) / 2700.0;
    // Each row that a loop walks along takes a register for its address, and in memory a prefetcher and a way of a set.
    let stream = |(access, _): (&Access, bool)| {
        let is_far = group.sites.site(access.source).is_none() && group.model.graph.nodes[access.source].bytes() > 1e5;
        (if is_far { 2.0 } else { 1.0 }) / siblings(group, access)
    };
    let streams: f64 = nest.block.accesses().filter(|_| !member.is_in_registers()).map(stream).sum();
    1.0 + decoding + 0.0093 * (streams - 10.0).clamp(0.0, 100.0)
}

/// Clamps matter only where something is read beyond the edge, which takes a stencil.
fn border_share(nest: &Nest) -> f64 {
    let reaches = |read: &Access| {
        nest.vector.is_some_and(|root| read.at.iter().any(|form| form.coefficient(root) != 0.0 && !form.is_exact()))
    };
    if nest.point.reads.iter().any(reaches) { 1.0 } else { 0.33 }
}

/// The instructions of one load or store of a block.
fn transfer(group: &Group<'_>, nest: &Nest, access: &Access, is_store: bool) -> Mix {
    let moves = |count: f64, arithmetic: f64| match is_store {
        true => Mix { arithmetic, loads: 0.0, stores: count },
        false => Mix { arithmetic, loads: count, stores: 0.0 },
    };
    let Some(root) = nest.vector.filter(|root| access.varies >> root & 1 == 1) else { return moves(1.0, 0.0) };
    let lanes = nest.axes[root].block as f64;
    let vectors = (lanes * access.bytes as f64 / group.model.machine.vector_bytes as f64).max(1.0);
    let is_regular = access.irregular >> root & 1 == 0;
    let stride = group.stride(access, |dim| access.at[dim].coefficient(root)).filter(|_| is_regular).map(f64::abs);
    let siblings = siblings(group, access);
    match stride {
        Some(1.0) if access.coarse >> root & 1 == 0 => moves(vectors, 0.0),
        Some(stride) if stride <= 1.0 => moves((vectors * stride).max(1.0), 1.0 * vectors),
        Some(stride) if stride <= 4.0 && is_store && nest.block.stores.len() as f64 >= stride => {
            moves(vectors, 2.5 * vectors)
        }
        Some(stride) if stride <= 4.0 && !is_store => {
            moves(vectors * stride / siblings.min(stride), 1.2 * stride * vectors)
        }
        _ => {
            let shared = if is_store { 1.0 } else { siblings.min(if is_regular { 8.0 } else { 4.0 }) };
            moves(
                lanes / shared,
                lanes
                    * if is_store {
                        3.6
                    } else if is_regular {
                        2.0
                    } else {
                        2.1
                    }
                    / shared
                    + 2.0 * vectors * shared.log2(),
            )
        }
    }
}

/// How many loads of the block are in the same row as this one.
fn siblings(group: &Group<'_>, access: &Access) -> f64 {
    group.innermost(access.source).and_then(|dim| access.siblings.get(dim)).map_or(1.0, |count| f64::from(*count))
}

/// Whether each step along `root` takes an access to another row of a large buffer.
fn crosses_pages(group: &Group<'_>, nest: &Nest, access: &Access, root: usize) -> bool {
    let node = &group.model.graph.nodes[access.source];
    let region =
        group.members.iter().find(|member| member.node == access.source).map_or(&node.region, |member| &member.region);
    let Some(innermost) = group.innermost(access.source).filter(|dim| *dim < region.len()) else { return false };
    let is_far = group.stride(access, |dim| access.at[dim].coefficient(root)).is_none_or(|stride| stride.abs() > 64.0);
    let covered =
        nest.vector.map_or(1.0, |root| nest.axes[root].block as f64 * access.at[innermost].coefficient(root).abs());
    let row = region[innermost].extent as f64;
    is_far && row * access.bytes as f64 >= 512.0 && covered < row
}

/// The least cycles for a block whose result the next one waits for.
fn latency(member: &Member, nest: &Nest, loops: &[(usize, f64)]) -> f64 {
    let Some((root, length)) = loops.first().filter(|(root, _)| nest.ordered.contains(root)) else { return 0.0 };
    let store = &nest.point.stores[0];
    if store.irregular >> root & 1 == 1 {
        return 1.5;
    }
    let taps: f64 = nest.ordered.iter().map(|root| nest.axes[*root].block as f64).product();
    let chain = 2.7 * taps + if member.is_in_registers() { 0.0 } else { 7.0 };
    // The processor runs ahead into the next block's chain when this one is short.
    chain * (length * chain / 200.0).min(1.0)
}

/// The cycles to fetch a byte that was last touched this many bytes ago.
fn byte_cycles(machine: &Machine, distance: f64) -> f64 {
    let ramp = |capacity: f64| ((distance / capacity * 0.68).log2() + 1.0).clamp(0.0, 2.0) / 2.0;
    let memory = BYTE_CYCLES[2] * (machine.cores / CORES_PER_BUS).max(1.0);
    let steps = [BYTE_CYCLES[0] * 0.8, (BYTE_CYCLES[1] - BYTE_CYCLES[0]) * 0.81, (memory - BYTE_CYCLES[1]) * 0.74];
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
fn refetches(group: &Group<'_>, member: &Member, nest: &Nest) -> f64 {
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
        cycles += count * parts.iter().map(|(_, _, pieces)| (pieces - 8.0).max(0.0) * 0.16 * ROW_START).sum::<f64>();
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
fn memory(group: &Group<'_>, tile: &View) -> f64 {
    let (model, Scope { node: head, .. }) = (group.model, tile.scope);
    let outside = tile.needs.iter().filter(|need| group.sites.site(need.node).is_none());
    let all: f64 = outside.clone().map(|need| model.graph.nodes[need.node].bytes()).sum();
    let cycles = outside.map(|need| {
        let (node, bytes) = (&model.graph.nodes[need.node], need.bytes(model));
        let row = group.innermost(need.node).map_or(1.0, |dim| row_length(&need.region, &node.region, dim))
            * node.point_bytes();
        let once = (bytes * tile.count).min(node.bytes());
        // Another core may have written it, so nothing is nearer than the shared cache.
        let first = byte_cycles(model.machine, (node.bytes() + all).min(8.0 * node.bytes())).max(BYTE_CYCLES[1]);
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
