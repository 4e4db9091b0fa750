//! Estimates the cycles that a nest spends on a processor's instructions. The plain numbers are fitted to timings.

use kallitype_lang::plan::Tail;

use super::memory::LINE_BYTES;
use crate::analysis::Access;
use crate::model::{Group, Member, Nest, evaluations};
use crate::tails;

/// Instructions of each kind that a core starts in a cycle.
const ARITHMETIC_PER_CYCLE: f64 = 2.3;
const LOADS_PER_CYCLE: f64 = 2.3;
const STORES_PER_CYCLE: f64 = 0.67;
/// How much of their time the other kinds add to that of the most frequent.
const CONTENTION: f64 = 0.36;

/// Cycles for a load that takes a new page each time, which no prefetcher follows and few sets can hold.
const PAGE_STEP: f64 = 4.9;
const LOOP_START: f64 = 11.0;
pub const RUN_START: f64 = 25.0;
/// Cycles to fetch and decode an instruction for the first time. It also keeps small stages quick to compile.
const COLD_INSTRUCTION: f64 = 40.0;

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
        let ports =
            [self.arithmetic / ARITHMETIC_PER_CYCLE, self.loads / LOADS_PER_CYCLE, self.stores / STORES_PER_CYCLE];
        let busiest = ports.into_iter().fold(0.0, f64::max);
        busiest + CONTENTION * (ports.iter().sum::<f64>() - busiest)
    }
}

/// One nest, with what its parts are priced from.
struct Pricing<'a> {
    group: &'a Group<'a>,
    nest: &'a Nest,
    loops: &'a [(usize, f64)],
    /// How many blocks one run of one tile has.
    blocks: f64,
    lanes: f64,
}

/// The cycles that one nest spends on instructions, in all.
pub fn instructions(group: &Group<'_>, member: &Member, nest: &Nest) -> f64 {
    group.model.spend(2 * nest.block.loads.len() + 12);
    let (loops, lanes) = (&nest.loops(), nest.vector.map_or(1, |root| nest.axes[root].block) as f64);
    let blocks = evaluations(loops, !0);
    let pricing = Pricing { group, nest, loops, blocks, lanes };
    let accumulators: f64 = nest.block.stores.iter().map(|store| pricing.vectors(store.bytes as f64)).sum();
    let has_room = accumulators + 2.0 + pricing.vectors(4.0) <= group.model.machine.registers;

    let (mut mix, waits) = pricing.accesses(has_room && member.is_in_registers());
    mix.arithmetic += pricing.arithmetic();
    mix.add(pricing.spills(), blocks);
    let length = (mix.arithmetic + mix.loads) / blocks;
    let crowding = crowding(group, member, nest, length) + 0.036 * (pricing.vectors(4.0) - 4.0).max(0.0);
    let straight =
        (mix.cycles() + 0.7 * blocks) * crowding * if has_room || nest.ordered.is_empty() { 1.0 } else { 1.3 };
    let total =
        straight.max(blocks * latency(member, nest, loops)) + waits + pricing.loop_starts() + pricing.scalar_edges();
    let start = if member.is_in_registers() { 1.0 } else { RUN_START };
    (total * member.weight() + start * member.runs) * nest.tiles() + COLD_INSTRUCTION * length
}

impl Pricing<'_> {
    /// How many registers the lanes of elements of this size fill.
    fn vectors(&self, bytes: f64) -> f64 {
        (self.lanes * bytes / self.group.model.machine.vector_bytes as f64).max(1.0)
    }

    fn arithmetic(&self) -> f64 {
        let along = self.nest.vector.map_or(0, |root| 1 << root);
        let each = self.nest.block.operations.iter().map(|operations| {
            let share = if operations.coarse & along != 0 { 0.5 } else { 1.0 };
            let widths = operations.by_width.iter().zip([1.0, 2.0, 4.0, 8.0]);
            let count = match operations.varies & along {
                0 => 0.7 * operations.by_width.iter().sum::<f64>() + 0.5 * operations.indexing,
                _ => {
                    widths.map(|(count, bytes)| count * self.vectors(bytes * share)).sum::<f64>()
                        + 0.15 * operations.indexing
                }
            };
            count * evaluations(self.loops, operations.varies)
        });
        each.sum()
    }

    /// The instructions of the loads and stores, and the cycles that they wait for new pages.
    fn accesses(&self, keeps_own_values: bool) -> (Mix, f64) {
        let (Self { group, nest, loops, blocks, .. }, mut mix, mut waits) = (self, Mix::default(), 0.0);
        for (access, is_store) in nest.block.accesses() {
            let times = match access.source == nest.node {
                true if keeps_own_values => continue,
                true => *blocks,
                false => evaluations(loops, access.varies).max(0.25 * blocks),
            };
            mix.add(transfer(group, nest, access, is_store), times);
            if loops.first().is_some_and(|(root, length)| *length >= 24.0 && crosses_pages(group, nest, access, *root))
            {
                waits += times * PAGE_STEP * (self.lanes * access.bytes as f64 / LINE_BYTES).max(0.5);
            }
        }
        (mix, waits)
    }

    /// What one block adds to keep values that no register can.
    fn spills(&self) -> Mix {
        let (work, registers) = (&self.nest.block, self.group.model.machine.registers - 4.0);
        let share = (1.0 - registers / (work.live * self.vectors(4.0).min(2.0))).max(0.0);
        let each = 0.9 * share * self.vectors(work.stores.first().map_or(4, |store| store.bytes) as f64);
        Mix { arithmetic: 0.0, loads: each * work.waiting.1, stores: each * work.waiting.0 }
    }

    fn loop_starts(&self) -> f64 {
        let starts = self.loops.first().map_or(0.0, |(_, length)| self.blocks / length);
        starts * (LOOP_START + self.nest.point.reads.len() as f64 + 0.3 * self.nest.block.loads.len() as f64)
    }

    /// The cycles of the lanes that run one by one: at a clamped border, and in a guarded tail.
    fn scalar_edges(&self) -> f64 {
        let (Self { group, nest, .. }, Some(root)) = (self, self.nest.vector) else { return 0.0 };
        let (axis, mut lanes_per_block) = (&nest.axes[root], 0.0);
        if nest.block.bordered >> root & 1 == 1 {
            let row = group.model.graph.nodes[nest.node].stages[nest.stage].roots[root].extent;
            lanes_per_block += (2.0 / (row / axis.block) as f64).min(1.0) * self.lanes * border_share(nest);
        }
        let left_over = axis.part.extent % axis.block;
        if left_over != 0 && tails::of_block(group, nest, root) == Some(Tail::GuardWithIf) {
            lanes_per_block += 0.5 * left_over as f64 / axis.steps() as f64;
        }
        let arithmetic =
            nest.block.operations.iter().map(|each| each.by_width.iter().sum::<f64>() + each.indexing).sum();
        self.blocks
            * lanes_per_block
            * Mix { arithmetic, loads: nest.block.accesses().count() as f64, stores: 0.0 }.cycles()
    }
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
        Some(2.0) if nest.pairs.is_some() => moves(vectors, 0.0),
        Some(stride) if stride <= 1.0 => moves((vectors * stride).max(1.0), vectors),
        Some(stride) if stride <= 4.0 && is_store && nest.block.stores.len() as f64 >= stride => {
            moves(vectors, 2.5 * vectors)
        }
        Some(stride) if stride <= 4.0 && !is_store => {
            moves(vectors * stride / siblings.min(stride), 1.2 * stride * vectors)
        }
        _ => {
            let shared = if is_store { 1.0 } else { siblings.min(if is_regular { 8.0 } else { 4.0 }) };
            let per_lane = if is_store { 3.6 } else { 2.0 };
            moves(lanes / shared, lanes * per_lane / shared + 2.0 * vectors * shared.log2())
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
    // Only an integer addition is on the chain.
    if nest.pairs.is_some() {
        return 0.0;
    }
    if store.irregular >> root & 1 == 1 {
        return 1.5;
    }
    let taps: f64 = nest.ordered.iter().map(|root| nest.axes[*root].block as f64).product();
    let chain = 2.7 * taps + if member.is_in_registers() { 0.0 } else { 7.0 };
    // The processor runs ahead into the next block's chain when this one is short.
    chain * (length * chain / 200.0).min(1.0)
}
