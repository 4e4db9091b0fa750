//! The weights of the processor's cost model, each with its rule of thumb. `weights.txt` has their fitted values.
//!
//! Each name ends in its unit. A `share` is part of a whole, a `factor` multiplies, and a `slowdown` is added to a
//! factor of one. `ops` are arithmetic instructions.

use crate::weights::weights;

weights! {
    /// The weights of the model of a processor.
    CpuWeights in "weights.txt" {
        // Tasks.

        task_start_cycles: 100.0,
        fork_and_join_cycles: 10000.0,
        /// How far the last task of a core has to go, on average, when the others finish.
        last_task_share: 0.5,
        /// How much of the shorter of computing and waiting for memory the longer does not hide.
        unhidden_share: 0.5,

        // Issuing instructions.

        ops_per_cycle: 3.0,
        loads_per_cycle: 2.0,
        stores_per_cycle: 1.0,
        /// How much of their time the other kinds of instruction add to that of the busiest.
        port_contention_share: 0.3,
        /// What an instruction on 8 or 16 bits, and one on floats, count for beside one on 32-bit integers.
        narrow_op_factor: 1.0,
        float_op_factor: 1.0,
        /// What a scalar instruction on values, and one on coordinates, count for beside one on vectors.
        scalar_op_factor: 1.0,
        scalar_indexing_factor: 0.5,
        vector_indexing_factor: 0.2,
        /// The lanes that are computed where neighbours share a value through a division.
        divided_lanes_share: 0.5,

        // Loops.

        /// The counting and branching of one iteration.
        iteration_cycles: 1.0,
        loop_start_cycles: 10.0,
        loop_start_cycles_per_read: 1.0,
        loop_start_cycles_per_load: 0.5,
        /// Finding the bounds of a Func and starting its loops, and the same for one that is in registers.
        run_start_cycles: 20.0,
        register_run_start_cycles: 1.0,
        /// What finding the new rows of a sliding window adds.
        sliding_start_cycles: 30.0,
        /// The blocks in which a load that could be hoisted is made again, for lack of a register.
        reload_share: 0.25,

        // The length of a loop's body.

        /// Fetching and decoding an instruction for the first time. It also keeps small stages quick to compile.
        cold_instruction_cycles: 50.0,
        /// A longer body overflows the cache of decoded instructions.
        decoded_cache_instructions: 500.0,
        /// The length that would double a body's time, within that cache and beyond it.
        cached_doubling_instructions: 3000.0,
        uncached_doubling_instructions: 3000.0,

        // Registers.

        reserved_registers: 4.0,
        /// The most that one live value is taken to hold at once.
        max_registers_per_value: 2.0,
        /// How many of the spills that live values imply really happen.
        spill_share: 1.0,
        /// For a reduction whose accumulators do not fit.
        spilled_accumulators_slowdown: 0.3,
        long_vector_slowdown: 0.03,

        // Streams: the rows that a loop walks along together.

        /// Each stream past the free ones, and up to the maximum more, has the slowdown.
        free_streams: 10.0,
        stream_slowdown: 0.01,
        far_stream_factor: 2.0,

        // Strided accesses and gathers.

        /// For each vector that is stored, and for each that is loaded.
        interleave_ops: 2.0,
        deinterleave_ops: 1.0,
        scatter_ops_per_lane: 3.0,
        gather_ops_per_lane: 2.0,
        /// For each coordinate of each vector of a gather.
        gather_address_ops: 1.0,
        /// What a gather adds if no instruction loads its elements, and if channels share the lanes.
        narrow_gather_ops_per_lane: 0.3,
        packed_gather_ops_per_lane: 0.5,
        /// For a vector with a clamp along its lanes: in a plain loop, and in a reduction or another Func's block.
        clamp_ops: 0.3,
        deep_clamp_ops: 1.0,
        /// The same for a clamp that all lanes share.
        scalar_clamp_ops: 0.3,
        deep_scalar_clamp_ops: 1.0,
        /// Where each lane is in another row: if there is a clamp, which keeps loads apart, and for each doubling of the
        /// lanes past the ways of a cache.
        clamped_column_ops_per_lane: 0.5,
        crowded_column_ops_per_lane: 0.3,
        /// For each vector whose lanes repeat elements: if it is known which they start at, and if not.
        repeat_ops: 0.5,
        unaligned_repeat_ops: 2.0,
        /// For a block in which channels share the lanes.
        packed_factor: 1.0,
        /// For each vector that is picked from a window of a row.
        window_ops: 10.0,
        /// For each vector, in each round of a transposition.
        transpose_ops: 2.0,

        // Walking down a column.

        /// A load that takes a new page each time, which no prefetcher follows and few sets can hold.
        new_page_cycles_per_line: 5.0,
        min_new_page_lines: 0.5,

        // Lanes that run one by one.

        /// The blocks of each row that are at a clamped border.
        border_blocks: 2.0,
        /// How often that matters if no read reaches past its own point.
        pointwise_border_share: 0.3,
        /// What a lane of a guarded tail costs beside one of a border.
        tail_lane_factor: 0.5,

        // The latency of a reduction.

        scatter_latency_cycles: 2.0,
        accumulate_latency_cycles: 3.0,
        /// Added where the accumulator goes through memory.
        store_forwarding_cycles: 5.0,
        /// How far the processor runs ahead, into the next block's chain.
        out_of_order_window_cycles: 200.0,

        // Caches and memory.

        /// What missing the cache before each adds.
        l2_cycles_per_byte: 0.02,
        l3_cycles_per_byte: 0.06,
        memory_cycles_per_byte: 0.2,
        other_core_cycles_per_byte: 0.1,
        /// How much of the shared cache one pipeline gets.
        own_l3_share: 0.5,
        /// How many saturate the memory bus.
        memory_bus_cores: 10.0,
        /// Half of the reads miss a cache when the reuse distance is its capacity times this.
        half_miss_capacity_factor: 1.0,
        /// The reuse distance of a buffer's first read is at most its size times this.
        max_first_distance_factor: 8.0,
        /// A byte that is stored to a root buffer, beside one that is loaded.
        store_traffic_factor: 1.5,
        /// For the prefetcher to pick up a new row of a buffer in memory.
        row_start_cycles: 150.0,
        /// What fetching a piece of a row again costs beyond its bytes.
        row_piece_overhead_bytes: 128.0,
        /// In a chunk of a reduction, each row past those that prefetchers follow costs this share of a row's start.
        prefetched_rows: 8.0,
        unprefetched_row_share: 0.2,
        /// How much of a Func that is stored further out has to come from the slower cache.
        outer_storage_miss_share: 1.0,
    }
}
