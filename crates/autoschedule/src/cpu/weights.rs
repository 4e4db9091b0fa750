//! The numbers of the processor's cost model, fitted to timings on an AMD Zen 3.
//!
//! Each name ends in its unit. A `SHARE` is part of a whole, a `FACTOR` multiplies, and a `SLOWDOWN` is added to a
//! factor of one. `OPS` are arithmetic instructions.

// Tasks.

pub const TASK_START_CYCLES: f64 = 150.0;
pub const FORK_AND_JOIN_CYCLES: f64 = 8000.0;
/// How far the last task of a core has to go, on average, when the others finish.
pub const LAST_TASK_SHARE: f64 = 0.5;
/// How much of the shorter of computing and waiting for memory the longer does not hide.
pub const UNHIDDEN_SHARE: f64 = 0.9;

// Issuing instructions.

pub const OPS_PER_CYCLE: f64 = 2.3;
pub const LOADS_PER_CYCLE: f64 = 2.3;
pub const STORES_PER_CYCLE: f64 = 0.67;
/// How much of their time the other kinds of instruction add to that of the busiest.
pub const PORT_CONTENTION_SHARE: f64 = 0.36;
/// What a scalar instruction on values, and one on coordinates, count for beside one on vectors.
pub const SCALAR_OP_FACTOR: f64 = 0.7;
pub const SCALAR_INDEXING_FACTOR: f64 = 0.5;
pub const VECTOR_INDEXING_FACTOR: f64 = 0.15;
/// The lanes that are computed where neighbours share a value through a division.
pub const DIVIDED_LANES_SHARE: f64 = 0.5;

// Loops.

/// The counting and branching of one iteration.
pub const ITERATION_CYCLES: f64 = 0.7;
pub const LOOP_START_CYCLES: f64 = 11.0;
pub const LOOP_START_CYCLES_PER_READ: f64 = 1.0;
pub const LOOP_START_CYCLES_PER_LOAD: f64 = 0.3;
/// Finding the bounds of a Func and starting its loops, and the same for one that is in registers.
pub const RUN_START_CYCLES: f64 = 25.0;
pub const REGISTER_RUN_START_CYCLES: f64 = 1.0;
/// The blocks in which a load that could be hoisted is made again, for lack of a register.
pub const RELOAD_SHARE: f64 = 0.25;

// The length of a loop's body.

/// Fetching and decoding an instruction for the first time. It also keeps small stages quick to compile.
pub const COLD_INSTRUCTION_CYCLES: f64 = 40.0;
/// A longer body overflows the cache of decoded instructions.
pub const DECODED_CACHE_INSTRUCTIONS: f64 = 400.0;
/// The length that would double a body's time, within that cache and beyond it.
pub const CACHED_DOUBLING_INSTRUCTIONS: f64 = 3000.0;
pub const UNCACHED_DOUBLING_INSTRUCTIONS: f64 = 2700.0;

// Registers.

/// What a block needs beside its accumulators and one vector of operands, and beside its live values.
pub const TEMPORARY_REGISTERS: f64 = 2.0;
pub const RESERVED_REGISTERS: f64 = 4.0;
/// The most that one live value is taken to hold at once.
pub const MAX_REGISTERS_PER_VALUE: f64 = 2.0;
/// How many of the spills that live values imply really happen.
pub const SPILL_SHARE: f64 = 0.9;
/// For a reduction whose accumulators do not fit.
pub const SPILLED_ACCUMULATORS_FACTOR: f64 = 1.3;
/// Each register past this many that the lanes fill has the slowdown below.
pub const FREE_VECTOR_REGISTERS: f64 = 4.0;
pub const LONG_VECTOR_SLOWDOWN: f64 = 0.036;

// Streams: the rows that a loop walks along together.

/// Each stream past the free ones, and up to the maximum more, has the slowdown.
pub const FREE_STREAMS: f64 = 10.0;
pub const MAX_COSTLY_STREAMS: f64 = 100.0;
pub const STREAM_SLOWDOWN: f64 = 0.0093;
/// A stream through a larger root buffer counts this many times.
pub const FAR_STREAM_BYTES: f64 = 1e5;
pub const FAR_STREAM_FACTOR: f64 = 2.0;

// Strided accesses and gathers.

/// Up to this stride, whole vectors are moved and shuffled.
pub const MAX_SHUFFLED_STRIDE_ELEMENTS: f64 = 4.0;
/// For each vector that is stored, and for each that is loaded.
pub const INTERLEAVE_OPS: f64 = 2.5;
pub const DEINTERLEAVE_OPS: f64 = 1.2;
pub const SCATTER_OPS_PER_LANE: f64 = 3.6;
pub const GATHER_OPS_PER_LANE: f64 = 2.0;
/// For each vector that is picked from a window of a row.
pub const WINDOW_OPS: f64 = 12.0;
/// How many neighbouring loads can share one for each lane, which is then transposed.
pub const MAX_TRANSPOSED_STRIDED_LOADS: f64 = 8.0;
pub const MAX_TRANSPOSED_GATHERED_LOADS: f64 = 4.0;
/// For each vector, in each round of a transposition.
pub const TRANSPOSE_OPS: f64 = 2.0;

// Walking down a column.

/// A load that takes a new page each time, which no prefetcher follows and few sets can hold.
pub const NEW_PAGE_CYCLES_PER_LINE: f64 = 4.9;
pub const MIN_NEW_PAGE_LINES: f64 = 0.5;
/// That applies from this length of loop, stride and row on.
pub const PAGE_WALK_TRIPS: f64 = 24.0;
pub const PAGE_WALK_STRIDE_ELEMENTS: f64 = 64.0;
pub const PAGE_WALK_ROW_BYTES: f64 = 512.0;

// Lanes that run one by one.

/// The blocks of each row that are at a clamped border.
pub const BORDER_BLOCKS: f64 = 2.0;
/// How often that matters if no read reaches past its own point.
pub const POINTWISE_BORDER_SHARE: f64 = 0.33;
/// What a lane of a guarded tail costs beside one of a border.
pub const TAIL_LANE_FACTOR: f64 = 0.5;

// The latency of a reduction.

pub const SCATTER_LATENCY_CYCLES: f64 = 1.5;
pub const ACCUMULATE_LATENCY_CYCLES: f64 = 2.7;
/// Added where the accumulator goes through memory.
pub const STORE_FORWARDING_CYCLES: f64 = 7.0;
/// How far the processor runs ahead, into the next block's chain.
pub const OUT_OF_ORDER_WINDOW_CYCLES: f64 = 200.0;

// Caches and memory.

pub const CACHE_LINE_BYTES: f64 = 64.0;
pub const L2_CYCLES_PER_BYTE: f64 = 0.016;
pub const L3_CYCLES_PER_BYTE: f64 = 0.073;
pub const MEMORY_CYCLES_PER_BYTE: f64 = 0.155;
pub const OTHER_CORE_CYCLES_PER_BYTE: f64 = 0.09;
/// How many saturate the memory bus.
pub const MEMORY_BUS_CORES: f64 = 10.0;
/// Half of the reads miss a cache when the reuse distance is its capacity times this.
pub const HALF_MISS_CAPACITY_FACTOR: f64 = 1.5;
/// The reuse distance of a buffer's first read is at most its size times this.
pub const MAX_FIRST_DISTANCE_FACTOR: f64 = 8.0;
/// A byte that is stored to a root buffer, beside one that is loaded.
pub const STORE_TRAFFIC_FACTOR: f64 = 1.4;
/// For the prefetcher to pick up a new row of a buffer in memory.
pub const ROW_START_CYCLES: f64 = 155.0;
/// What fetching a piece of a row again costs beyond its bytes.
pub const ROW_PIECE_OVERHEAD_BYTES: f64 = 140.0;
/// In a chunk of a reduction, each row past those that prefetchers follow costs this share of a row's start.
pub const PREFETCHED_ROWS: f64 = 8.0;
pub const UNPREFETCHED_ROW_SHARE: f64 = 0.2;
/// How much of a Func that is stored further out has to come from the slower cache.
pub const OUTER_STORAGE_MISS_SHARE: f64 = 0.85;
