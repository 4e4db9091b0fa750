//! The numbers of the GPU's cost model: the shape of an NVIDIA H200, and weights fitted to timings on one.
//!
//! Each name ends in its unit. A `SHARE` is part of a whole, and a `FACTOR` multiplies. `OPS` are instructions, counted
//! as so many on floats. A `PASS` is one cycle of the cache and shared memory of a multiprocessor, for one warp.

// What one multiprocessor holds.

pub const RESIDENT_WARPS: f64 = 64.0;
pub const RESIDENT_THREAD_BLOCKS: f64 = 32.0;
pub const RESIDENT_REGISTERS: f64 = 65536.0;
pub const RESIDENT_SHARED_BYTES: f64 = 200e3;
/// What each thread block takes of shared memory, beside its own.
pub const SHARED_OVERHEAD_BYTES: f64 = 1024.0;
pub const MAX_THREAD_REGISTERS: f64 = 255.0;

// The memory system.

pub const SECTOR_BYTES: f64 = 32.0;
pub const PASS_BYTES: f64 = 128.0;
pub const MAX_LOAD_BYTES: f64 = 16.0;
/// What the caches really keep.
pub const L1_BYTES: f64 = 130e3;
pub const L2_BYTES: f64 = 40e6;
/// A table this small stays in the nearest cache.
pub const SMALL_TABLE_BYTES: f64 = 16384.0;
/// For each multiprocessor.
pub const MEMORY_BYTES_PER_CYCLE: f64 = 15.0;
pub const L2_BYTES_PER_CYCLE: f64 = 44.0;
/// A byte that is stored, beside one that is loaded.
pub const STORE_TRAFFIC_FACTOR: f64 = 1.4;
/// What a piece of a row wastes at its ends.
pub const WASTED_SECTORS_PER_ROW: f64 = 0.5;
/// An atomic update of global memory, and each that has to wait for another of the same element.
pub const ATOMIC_CYCLES: f64 = 0.0065;
pub const ATOMIC_COLLISION_CYCLES: f64 = 2.0;

// Launches.

pub const LAUNCH_CYCLES: f64 = 6300.0;
pub const COLD_INSTRUCTION_CYCLES: f64 = 6.0;
pub const THREAD_BLOCK_START_CYCLES: f64 = 100.0;
pub const WARP_START_OPS: f64 = 12.0;
/// A stage that runs on the host, beside what it computes.
pub const ROUND_TRIP_LAUNCHES: f64 = 10.0;
pub const ROUND_TRIP_CYCLES_PER_BYTE: f64 = 0.2;
/// For a buffer that some devices cannot allocate.
pub const OVERSIZED_BUFFER_FACTOR: f64 = 1000.0;

// The registers of a thread.

pub const BASE_REGISTERS: f64 = 37.0;
pub const REGISTERS_PER_LIVE_VALUE: f64 = 1.5;
pub const REGISTERS_PER_LOAD_IN_FLIGHT: f64 = 0.2;
pub const MAX_LOADS_IN_FLIGHT: f64 = 100.0;

// Issuing instructions.

/// For one multiprocessor, counting each warp's once.
pub const OPS_PER_CYCLE: f64 = 7.3;
/// The integer units limit a kernel by themselves.
pub const INTEGER_UNIT_CYCLES: f64 = 0.4;
/// The length of code that would double a kernel's time.
pub const DOUBLING_INSTRUCTIONS: f64 = 6600.0;
/// An instruction on 64-bit values, beside a narrower one.
pub const WIDE_FACTOR: f64 = 3.0;
pub const INTEGER_OPS: f64 = 1.5;
pub const INDEXING_OPS: f64 = 1.4;
pub const GLOBAL_ACCESS_OPS: f64 = 4.2;
pub const SHARED_ACCESS_OPS: f64 = 1.4;
pub const LOOP_ITERATION_OPS: f64 = 16.0;
pub const BARRIER_OPS: f64 = 10.0;
/// Taking apart or putting together elements that share a word.
pub const PACKING_INSTRUCTIONS: f64 = 1.3;
/// The warps of each row that also run the scalar copy for borders, what each of its instructions counts for, and what
/// it adds to each load.
pub const BORDER_WARPS: f64 = 2.0;
pub const BORDER_OPS: f64 = 5.7;
pub const BORDER_INSTRUCTIONS_PER_LOAD: f64 = 2.0;

// Passes through the nearest cache.

pub const LOAD_PASS_CYCLES: f64 = 0.8;
pub const STORE_PASS_CYCLES: f64 = 2.7;
pub const SHARED_PASS_CYCLES: f64 = 0.99;
/// The most that loads slow down when the resident thread blocks overflow that cache.
pub const MAX_L1_MISS_FACTOR: f64 = 2.1;
/// A gather from a thread's own array, from shared memory, and at most from global memory.
pub const PRIVATE_GATHER_PASSES: f64 = 4.0;
pub const SHARED_GATHER_PASSES: f64 = 2.5;
pub const MAX_GLOBAL_GATHER_PASSES: f64 = 6.8;
/// Where each thread reads another row.
pub const STRIDED_PASSES_PER_THREAD: f64 = 0.73;
/// For each thread of a warp that updates one element, and how many do if the elements vary.
pub const ATOMIC_PASSES: f64 = 4.0;
pub const SPREAD_ATOMIC_THREADS: f64 = 2.0;
/// A row that is no whole number of wide loads is partly loaded one by one: the saving has this power.
pub const RAGGED_ROW_EXPONENT: f64 = 0.55;

// The latency of one thread.

pub const GLOBAL_LATENCY_CYCLES: f64 = 360.0;
pub const SHARED_LATENCY_CYCLES: f64 = 50.0;
pub const BARRIER_LATENCY_CYCLES: f64 = 370.0;
pub const OP_LATENCY_CYCLES: f64 = 4.5;
/// A gather waits for its address too.
pub const GATHER_WAITS: f64 = 2.0;
/// Threads that update one shared element take turns, each with a load and an exchange.
pub const CONTENDED_UPDATE_WAITS: f64 = 2.0;
/// The independent points of a block hide one another's latency: it shrinks with this power of their number.
pub const OVERLAP_EXPONENT: f64 = -0.56;
pub const MAX_OVERLAPPED_POINTS: f64 = 16.0;
/// What the last, partly empty wave of thread blocks adds.
pub const TAIL_WAVES: f64 = 0.41;
