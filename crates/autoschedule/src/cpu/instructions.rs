//! Estimates the cycles that a nest spends on a processor's instructions.
//!
//! It counts the arithmetic, loads and stores of all the blocks, each hoisted as far as it can be, and finds which kind
//! limits the rate. To that it adds spills, the starts of loops, and the lanes that run one by one at the edges.

use kallitype_lang::plan::Tail;

use super::weights::CpuWeights;
use crate::analysis::{Access, VarId, VarSet};
use crate::class::MAX_CHANNELS;
use crate::model::{Group, Loop, Member, Nest, effort, evaluations};
use crate::tails;

/// What a block needs beside its accumulators and one vector of operands, and beside its live values.
const TEMPORARY_REGISTERS: f64 = 2.0;
/// Each register past this many that the lanes fill has the slowdown below.
const FREE_VECTOR_REGISTERS: f64 = 4.0;
const MAX_COSTLY_STREAMS: f64 = 100.0;
/// A stream through a larger root buffer counts this many times.
const FAR_STREAM_BYTES: f64 = 1e5;
/// Up to this stride, whole vectors are moved and shuffled.
const MAX_SHUFFLED_STRIDE_ELEMENTS: f64 = 4.0;
/// How many neighbouring loads can share one for each lane, which is then transposed.
const MAX_TRANSPOSED_STRIDED_LOADS: f64 = 8.0;
const MAX_TRANSPOSED_GATHERED_LOADS: f64 = 4.0;
/// That applies from this length of loop, stride and row on.
const PAGE_WALK_TRIPS: f64 = 24.0;
const PAGE_WALK_STRIDE_ELEMENTS: f64 = 64.0;
const PAGE_WALK_ROW_BYTES: f64 = 512.0;
const CACHE_LINE_BYTES: f64 = 64.0;

/// A shuffle, and an operation under a mask.
const OPERATIONS_IN_A_PREFIX_ROUND: f64 = 2.0;
/// The operations that a block waits for: a broadcast and a step, or a step and the test of it.
const CHAIN_OF_A_SCAN: f64 = 2.0;
const CHAIN_OF_AN_EARLY_EXIT: f64 = 5.0;

/// How many lines one set of the first cache holds, at least.
const CACHE_WAYS: f64 = 8.0;
/// The size of the elements that registers are counted for, where no type decides it.
const WORD_BYTES: f64 = 4.0;

/// The cycles that one nest spends on instructions, in all.
pub fn instruction_cycles(group: &Group<'_>, member: &Member, nest: &Nest, weights: &CpuWeights) -> f64 {
    group.model.spend(effort::PRICING_A_CPU_NEST + effort::PRICING_A_CPU_LOAD * nest.block.loads.len());
    let loops = nest.loops();
    let blocks = evaluations(&loops, VarSet::ALL);
    let lanes = nest.vector.map_or(1, |var| nest.axes[var].block) as f64;
    let is_in_registers = member.is_in_registers();
    let pricing = Pricing { group, weights, nest, loops: &loops, blocks, lanes, is_in_registers };

    let accumulators_fit = pricing.accumulators_fit();
    let Accesses { mut mix, page_walk_cycles } = pricing.accesses(accumulators_fit && is_in_registers);
    mix.arithmetic += pricing.arithmetic() + blocks * pricing.prefix_operations();
    mix.add(pricing.spills(), blocks);
    let body_length = (mix.arithmetic + mix.loads) / blocks;
    let mut issuing = (mix.cycles(weights) + weights.iteration_cycles * blocks) * pricing.slowdown(body_length);
    if nest.packed.is_some() {
        issuing *= weights.packed_factor;
    }
    if !accumulators_fit && !nest.sequential.is_empty() {
        issuing *= 1.0 + weights.spilled_accumulators_slowdown;
    }

    let one_run = issuing.max(blocks * pricing.block_latency())
        + page_walk_cycles
        + pricing.loop_start_cycles()
        + pricing.scalar_edge_cycles();
    let start = if is_in_registers { weights.register_run_start_cycles } else { weights.run_start_cycles };
    let start = start + if member.sliding.is_some() { weights.sliding_start_cycles } else { 0.0 };
    (one_run * member.repetitions() + start * member.runs) * nest.tile_count()
        + weights.cold_instruction_cycles * body_length
}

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

    fn cycles(self, weights: &CpuWeights) -> f64 {
        let arithmetic = self.arithmetic / weights.ops_per_cycle;
        let loads = self.loads / weights.loads_per_cycle;
        let stores = self.stores / weights.stores_per_cycle;
        let busiest = arithmetic.max(loads).max(stores);
        busiest + weights.port_contention_share * (arithmetic + loads + stores - busiest)
    }
}

/// What the loads and stores of one run cost.
#[derive(Default)]
struct Accesses {
    mix: Mix,
    page_walk_cycles: f64,
}

/// One run of one tile of a nest.
struct Pricing<'a> {
    group: &'a Group<'a>,
    weights: &'a CpuWeights,
    nest: &'a Nest,
    loops: &'a [Loop],
    blocks: f64,
    lanes: f64,
    is_in_registers: bool,
}

impl Pricing<'_> {
    /// How many registers the lanes of elements of this size fill.
    fn vectors(&self, element_bytes: f64) -> f64 {
        (self.lanes * element_bytes / self.group.model.machine.vector_bytes as f64).max(1.0)
    }

    fn accumulators_fit(&self) -> bool {
        let accumulators: f64 = self.nest.block.stores.iter().map(|each| self.vectors(each.element_bytes as f64)).sum();
        accumulators + TEMPORARY_REGISTERS + self.vectors(WORD_BYTES) <= self.group.model.machine.vector_registers
    }

    fn arithmetic(&self) -> f64 {
        let lanes = self.nest.vector.map_or(VarSet::EMPTY, VarSet::only);
        let mut total = 0.0;
        for operations in &self.nest.block.operations {
            let count = if operations.varies.intersects(lanes) {
                let share = if operations.divided.intersects(lanes) { self.weights.divided_lanes_share } else { 1.0 };
                let [bytes, halves, words, wide] = operations.by_width;
                let on_values = self.weights.narrow_op_factor
                    * (bytes * self.vectors(share) + halves * self.vectors(2.0 * share))
                    + (words + (self.weights.float_op_factor - 1.0) * operations.floats.min(words))
                        * self.vectors(4.0 * share)
                    + wide * self.vectors(8.0 * share);
                on_values + self.weights.vector_indexing_factor * operations.indexing
            } else {
                self.weights.scalar_op_factor * operations.arithmetic()
                    + self.weights.scalar_indexing_factor * operations.indexing
            };
            total += count * evaluations(self.loops, operations.varies);
        }
        total
    }

    /// What a block of a scan adds to combine its lanes.
    fn prefix_operations(&self) -> f64 {
        let vectors: f64 = self.nest.block.stores.iter().map(|store| self.vectors(store.element_bytes as f64)).sum();
        if self.nest.is_scan() { OPERATIONS_IN_A_PREFIX_ROUND * self.lanes.log2() * vectors } else { 0.0 }
    }

    fn accesses(&self, own_values_stay_in_registers: bool) -> Accesses {
        let mut accesses = Accesses::default();
        let long_inner_loop = self.loops.first().filter(|inner| inner.trips >= PAGE_WALK_TRIPS);
        for access in self.nest.block.accesses() {
            let is_own = access.source == self.nest.node();
            if is_own && own_values_stay_in_registers {
                continue;
            }
            let times = if is_own {
                self.blocks
            } else {
                evaluations(self.loops, access.varies).max(self.weights.reload_share * self.blocks)
            };
            accesses.mix.add(self.access(access), times);
            accesses.mix.arithmetic += times * self.address_ops(access);
            if long_inner_loop.is_some_and(|inner| self.crosses_pages(access, inner.var)) {
                let lines = self.lanes * access.element_bytes as f64 / CACHE_LINE_BYTES;
                accesses.page_walk_cycles +=
                    times * self.weights.new_page_cycles_per_line * lines.max(self.weights.min_new_page_lines);
            }
        }
        accesses
    }

    /// The instructions of one load or store of a block.
    fn access(&self, access: &Access) -> Mix {
        let is_store = access.is_store;
        let mix = |moves: f64, arithmetic: f64| {
            if is_store {
                Mix { arithmetic, loads: 0.0, stores: moves }
            } else {
                Mix { arithmetic, loads: moves, stores: 0.0 }
            }
        };
        let Some(var) = self.nest.vector.filter(|var| access.varies.contains(*var)) else { return mix(1.0, 0.0) };
        let vectors = self.vectors(access.element_bytes as f64);
        let is_gather = access.irregular.contains(var);
        let stride = self.group.stride(access, |coordinate| coordinate.coefficient(var)).filter(|_| !is_gather);
        let neighbours = self.loads_in_same_row(access);
        if let Some(channels) = self.nest.packed.map(|var| self.nest.axes[var].block as f64) {
            let moves = match stride {
                Some(stride)
                    if self.has_packed_channels(access) && stride <= MAX_SHUFFLED_STRIDE_ELEMENTS * channels =>
                {
                    Some(stride / channels)
                }
                _ if self.has_packed_channels(access) => None,
                // The lanes are loaded apart, and then spread among the channels.
                Some(stride) => {
                    return mix(
                        vectors * stride.max(1.0),
                        self.weights.interleave_ops * vectors * channels / neighbours.min(channels),
                    );
                }
                None => {
                    return mix(
                        self.lanes,
                        self.lanes * self.weights.gather_ops_per_lane + self.weights.interleave_ops * vectors,
                    );
                }
            };
            let is_forwards =
                access.coordinates.iter().all(|each| each.coefficient(var) >= 0.0) && !access.divided.contains(var);
            return match moves {
                Some(1.0) if is_forwards => mix(vectors, 0.0),
                Some(moves) => mix(vectors * moves.max(1.0), self.weights.deinterleave_ops * vectors * moves.max(1.0)),
                None => mix(self.lanes, self.lanes * self.weights.gather_ops_per_lane),
            };
        }
        match stride.filter(|stride| *stride <= MAX_SHUFFLED_STRIDE_ELEMENTS) {
            Some(1.0) if !access.divided.contains(var) => mix(vectors, 0.0),
            Some(stride) if self.nest.paired.is_some_and(|var| self.nest.axes[var].block as f64 == stride) => {
                mix(self.vectors(stride * access.element_bytes as f64), 0.0)
            }
            // Lanes repeat or reverse the elements.
            Some(stride) if stride <= 1.0 => mix((vectors * stride).max(1.0), vectors),
            Some(stride) if !is_store => {
                mix(vectors * stride / neighbours.min(stride), self.weights.deinterleave_ops * stride * vectors)
            }
            Some(stride) if self.nest.block.stores.len() as f64 >= stride => {
                mix(vectors, self.weights.interleave_ops * vectors)
            }
            _ if is_store => mix(self.lanes, self.lanes * self.weights.scatter_ops_per_lane),
            _ if stride.is_none() && self.shares_words(access) => self.word_gather(access, var),
            _ => {
                let most = if is_gather { MAX_TRANSPOSED_GATHERED_LOADS } else { MAX_TRANSPOSED_STRIDED_LOADS };
                let sharing = neighbours.min(most);
                let transposing = self.weights.transpose_ops * vectors * sharing.log2();
                mix(self.lanes / sharing, self.lanes * self.weights.gather_ops_per_lane / sharing + transposing)
            }
        }
    }

    /// What finding the place of an access takes, beyond the steps of its loops.
    fn address_ops(&self, access: &Access) -> f64 {
        let weights = self.weights;
        let is_deep = self.is_in_registers || !self.nest.sequential.is_empty();
        let lanes = self.nest.vector.filter(|var| access.varies.contains(*var));
        let mut ops = 0.0;
        for coordinate in access.coordinates.iter().filter(|each| each.is_clamped() && !each.terms.is_empty()) {
            ops += match (lanes.is_some_and(|var| coordinate.moves_with(var)), is_deep) {
                (true, true) => weights.deep_clamp_ops,
                (true, false) => weights.clamp_ops,
                (false, true) => weights.deep_scalar_clamp_ops,
                (false, false) => weights.scalar_clamp_ops,
            };
        }
        let Some(var) = lanes else { return ops };
        let vectors = self.vectors(WORD_BYTES);
        if access.irregular.contains(var) {
            let rows = access.coordinates.iter().filter(|each| !each.is_exact()).count() as f64;
            let narrow =
                if (access.element_bytes as f64) < WORD_BYTES { weights.narrow_gather_ops_per_lane } else { 0.0 };
            let packed = if self.nest.packed.is_some() { weights.packed_gather_ops_per_lane } else { 0.0 };
            return ops + weights.gather_address_ops * vectors * rows + self.lanes * (narrow + packed);
        }
        if access.divided.contains(var) {
            ops += vectors
                * if self.nest.axes[var].is_aligned { weights.repeat_ops } else { weights.unaligned_repeat_ops };
        }
        if self.group.stride(access, |coordinate| coordinate.coefficient(var)).is_none() {
            let is_clamped = access.coordinates.iter().any(|each| each.is_clamped());
            let clamped = if is_clamped { weights.clamped_column_ops_per_lane } else { 0.0 };
            let crowded = weights.crowded_column_ops_per_lane * (self.lanes / CACHE_WAYS).log2().max(0.0);
            ops += self.lanes * (clamped + crowded);
        }
        ops
    }

    /// Whether a gather of narrow elements loads them a word at a time, with their neighbours.
    fn shares_words(&self, access: &Access) -> bool {
        let bytes = access.element_bytes as f64;
        bytes < WORD_BYTES && 2.0 * bytes * self.loads_in_same_row(access) > WORD_BYTES
    }

    /// One load's share of such a gather. Along a row that is resampled, permutes pick the words from a window of it.
    fn word_gather(&self, access: &Access, var: VarId) -> Mix {
        let sharing = self.loads_in_same_row(access).min(WORD_BYTES / access.element_bytes as f64);
        let vectors = self.vectors(WORD_BYTES);
        let step = self.group.stride(access, |coordinate| coordinate.coefficient(var)).filter(|step| *step > 0.0);
        let is_in_window = self.group.model.machine.permutes(access.element_bytes)
            && step.is_some_and(|step| step * access.element_bytes as f64 <= 2.0 * WORD_BYTES);
        let (loads, ops) = if is_in_window {
            (2.0 * vectors, self.weights.window_ops * vectors)
        } else {
            (self.lanes, self.lanes * self.weights.gather_ops_per_lane)
        };
        Mix { arithmetic: ops / sharing + vectors, loads: loads / sharing, stores: 0.0 }
    }

    /// Whether the channels that share the lanes are side by side in what `access` touches.
    fn has_packed_channels(&self, access: &Access) -> bool {
        let Some(var) = self.nest.packed else { return false };
        let mut alike = self.nest.point.accesses().filter(|each| each.source == access.source);
        alike
            .any(|each| !each.irregular.contains(var) && self.group.stride(each, |at| at.coefficient(var)) == Some(1.0))
    }

    fn loads_in_same_row(&self, access: &Access) -> f64 {
        let count = self.group.innermost_dim(access.source).and_then(|dim| access.neighbours.get(dim));
        count.map_or(1.0, |count| f64::from(*count))
    }

    /// Whether each step along `var` takes an access to another row of a large buffer.
    fn crosses_pages(&self, access: &Access, var: VarId) -> bool {
        let group = self.group;
        let region =
            group.find_member(access.source).map_or(&group.node(access.source).region, |member| &member.region);
        let mut long_dims =
            group.storage_order(access.source).into_iter().filter(|dim| region[*dim].extent > MAX_CHANNELS);
        let Some(innermost) = long_dims.next() else { return false };
        let stride = group.stride(access, |coordinate| coordinate.coefficient(var));
        let along_row = &access.coordinates[innermost];
        let covered = self.nest.vector.map_or(1.0, |lanes| self.lanes * along_row.coefficient(lanes).abs());
        let row = region[innermost].extent as f64;
        stride.is_none_or(|stride| stride > PAGE_WALK_STRIDE_ELEMENTS)
            && row * access.element_bytes as f64 >= PAGE_WALK_ROW_BYTES
            && covered < row
    }

    /// What one block adds to keep values that no register can.
    fn spills(&self) -> Mix {
        let work = &self.nest.block;
        let available = self.group.model.machine.vector_registers - self.weights.reserved_registers;
        let wanted = work.mean_live_values * self.vectors(WORD_BYTES).min(self.weights.max_registers_per_value);
        let share_spilled = (1.0 - available / wanted).max(0.0);
        let element_bytes = work.stores.first().map_or(WORD_BYTES, |store| store.element_bytes as f64);
        let each = self.weights.spill_share * share_spilled * self.vectors(element_bytes);
        Mix { arithmetic: 0.0, loads: each * work.spill_loads, stores: each * work.spill_stores }
    }

    /// The factor by which a block of `length` instructions is slower than they are one by one.
    fn slowdown(&self, length: f64) -> f64 {
        let decoding = length.min(self.weights.decoded_cache_instructions) / self.weights.cached_doubling_instructions
            + (length - self.weights.decoded_cache_instructions).max(0.0) / self.weights.uncached_doubling_instructions;
        let costly_streams = (self.streams() - self.weights.free_streams).clamp(0.0, MAX_COSTLY_STREAMS);
        let costly_vectors = (self.vectors(WORD_BYTES) - FREE_VECTOR_REGISTERS).max(0.0);
        1.0 + decoding
            + self.weights.stream_slowdown * costly_streams
            + self.weights.long_vector_slowdown * costly_vectors
    }

    /// Each row that a loop walks along takes a register for its address, and in memory a prefetcher and a way of a set.
    fn streams(&self) -> f64 {
        if self.is_in_registers {
            return 0.0;
        }
        let mut streams = 0.0;
        for access in self.nest.block.accesses() {
            let is_far = self.group.placement.is_at_root(access.source)
                && self.group.node(access.source).bytes() > FAR_STREAM_BYTES;
            let row = if is_far { self.weights.far_stream_factor } else { 1.0 };
            streams += row / self.loads_in_same_row(access);
        }
        streams
    }

    /// The least cycles for a block whose result the next one waits for.
    fn block_latency(&self) -> f64 {
        let nest = self.nest;
        let Some(inner) = self.loops.first().filter(|inner| nest.sequential.contains(&inner.var)) else { return 0.0 };
        if nest.paired.is_some() {
            // Only an integer addition is on the chain.
            return 0.0;
        }
        if nest.point.stores[0].irregular.contains(inner.var) {
            return self.weights.scatter_latency_cycles;
        }
        let unrolled_steps: f64 = if nest.is_scan() {
            CHAIN_OF_A_SCAN
        } else if self.group.model.graph.stage(nest.stage).ends_early {
            CHAIN_OF_AN_EARLY_EXIT
        } else {
            nest.sequential.iter().map(|var| nest.axes[*var].block as f64).product()
        };
        let through_memory = if self.is_in_registers { 0.0 } else { self.weights.store_forwarding_cycles };
        let chain = self.weights.accumulate_latency_cycles * unrolled_steps + through_memory;
        chain * (inner.trips * chain / self.weights.out_of_order_window_cycles).min(1.0)
    }

    fn loop_start_cycles(&self) -> f64 {
        let starts = self.loops.first().map_or(0.0, |inner| self.blocks / inner.trips);
        let reads = self.weights.loop_start_cycles_per_read * self.nest.point.reads.len() as f64;
        let loads = self.weights.loop_start_cycles_per_load * self.nest.block.loads.len() as f64;
        starts * (self.weights.loop_start_cycles + reads + loads)
    }

    /// The cycles of the lanes that run one by one: at a clamped border, and in a guarded tail.
    fn scalar_edge_cycles(&self) -> f64 {
        let nest = self.nest;
        let Some(var) = nest.vector else { return 0.0 };
        let axis = &nest.axes[var];
        let mut scalar_lanes_per_block = 0.0;
        if nest.block.clamped.contains(var) {
            let blocks_per_row = self.group.model.graph.stage(nest.stage).ranges[var].extent / axis.block;
            let border_share = (self.weights.border_blocks / blocks_per_row as f64).min(1.0);
            // Clamps matter most where something is read beyond the edge, which takes a stencil.
            let mut coordinates = nest.point.reads.iter().flat_map(|read| &read.coordinates);
            let is_stencil = coordinates.any(|coordinate| coordinate.moves_with(var) && !coordinate.is_exact());
            let share = if is_stencil { 1.0 } else { self.weights.pointwise_border_share };
            scalar_lanes_per_block += border_share * self.lanes * share;
        }
        let left_over = axis.tile.extent % axis.block;
        if left_over != 0 && tails::of_block(self.group, nest, var) == Some(Tail::GuardWithIf) {
            scalar_lanes_per_block += self.weights.tail_lane_factor * left_over as f64 / axis.blocks_per_tile() as f64;
        }
        let one_lane = Mix {
            arithmetic: nest.block.operations.iter().map(|each| each.arithmetic() + each.indexing).sum(),
            loads: nest.block.accesses().count() as f64,
            stores: 0.0,
        };
        self.blocks * scalar_lanes_per_block * one_lane.cycles(self.weights)
    }
}
