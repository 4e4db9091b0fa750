//! The weights of the GPU's cost model, each with its rule of thumb. `weights.txt` has their fitted values.
//!
//! Each name ends in its unit. A `share` is part of a whole, and a `factor` multiplies. A `slowdown` is added to a factor of one. `ops` are instructions, counted
//! as so many on floats. A `pass` is one cycle of the cache and shared memory of a multiprocessor, for one warp.

use crate::weights::weights;

weights! {
    /// The weights of the model of a GPU.
    GpuWeights in "weights.txt" {
        // The memory system.

        /// What the caches really keep, beside a multiprocessor's shared memory and the card's second cache.
        l1_share: 0.5,
        l2_share: 0.7,
        /// What kernels reach of the memory's peak rate.
        bandwidth_share: 0.8,
        /// For each multiprocessor.
        l2_bytes_per_cycle: 40.0,
        /// A byte that is stored, beside one that is loaded.
        store_traffic_factor: 1.0,
        /// What a piece of a row wastes at its ends.
        wasted_sectors_per_row: 0.5,
        /// An atomic update of global memory, and each that has to wait for another of the same element.
        atomic_cycles: 0.01,
        atomic_collision_cycles: 2.0,

        // Launches.

        launch_cycles: 5000.0,
        cold_instruction_cycles: 5.0,
        thread_block_start_cycles: 100.0,
        /// The part of its time in which a thread block holds its place with few warps at work. Others have to fill that.
        last_warp_share: 0.3,
        warp_start_ops: 10.0,

        // The registers of a thread.

        base_registers: 24.0,
        registers_per_live_value: 1.5,
        registers_per_load_in_flight: 0.5,
        max_loads_in_flight: 100.0,
        /// A kernel has the registers that its borders need. This is for the root of their instructions.
        border_registers: 1.0,

        // Issuing instructions.

        /// For one multiprocessor, counting each warp's once.
        ops_per_cycle: 4.0,
        /// The integer units limit a kernel by themselves.
        integer_unit_cycles: 0.5,
        /// The length of code that would double a kernel's time.
        doubling_instructions: 8000.0,
        /// An instruction on 64-bit values, beside a narrower one.
        wide_factor: 3.0,
        /// A division or a function such as `exp`, beside what it takes on a processor.
        function_factor: 0.7,
        integer_ops: 1.0,
        indexing_ops: 1.0,
        global_access_ops: 3.0,
        shared_access_ops: 1.0,
        loop_iteration_ops: 5.0,
        barrier_ops: 10.0,
        /// Finding one coordinate of a thread in a flat stage.
        unfusing_instructions: 3.0,
        /// What a kernel gains if the rows of its threads are not whole or half warps, which splits their accesses.
        ragged_warp_slowdown: 0.1,
        /// Taking apart or putting together elements that share a word.
        packing_instructions: 1.0,
        /// The warps of each row that also run the scalar copy for borders, what each of its instructions counts for, and what
        /// it adds to each load.
        border_warps: 2.0,
        border_ops: 2.0,
        border_instructions_per_load: 2.0,
        /// The same for a stage with no vectors, beside one that has them.
        scalar_border_share: 0.2,

        // Passes through the nearest cache.

        load_pass_cycles: 1.0,
        store_pass_cycles: 2.0,
        shared_pass_cycles: 1.0,
        /// The most that loads slow down when the resident thread blocks overflow that cache.
        max_l1_miss_factor: 2.0,
        /// A gather from a thread's own array, from shared memory, and at most from global memory.
        private_gather_passes: 4.0,
        shared_gather_passes: 3.0,
        max_global_gather_passes: 8.0,
        /// Where each thread reads another row.
        strided_passes_per_thread: 1.0,
        /// For each thread of a warp that updates one element, and how many do if the elements vary.
        atomic_passes: 4.0,
        spread_atomic_threads: 2.0,
        /// A row that is no whole number of wide loads is partly loaded one by one: the saving has this power.
        ragged_row_exponent: 0.5,

        // The latency of one thread.

        global_latency_cycles: 500.0,
        shared_latency_cycles: 30.0,
        barrier_latency_cycles: 200.0,
        op_latency_cycles: 4.0,
        /// A gather waits for its address too.
        gather_waits: 2.0,
        /// Threads that update one shared element take turns, each with a load and an exchange.
        contended_update_waits: 2.0,
        /// The independent points of a block hide one another's latency: it is divided by this power of their number.
        overlap_exponent: 0.5,
        /// Not all the loads of a block are in flight at once: they wait this power of its points times.
        serial_loads_exponent: 0.2,
        /// What the last, partly empty wave of thread blocks adds.
        tail_waves: 0.5,
    }
}
