//! Lowering for GPUs, in two passes.
//!
//! [`map_threads`] gives each outermost block loop a form that other passes can treat as ordinary loops: three block
//! loops, the allocations in shared memory, three thread loops, and the code that every thread runs.
//! [`extract_kernels`] runs once the loops are final, and replaces each such nest by a launch.

mod ahead;
mod alignment;
mod barriers;
mod buffers;
mod coherence;
mod copies;
mod extract;
mod failures;
mod forms;
mod fragments;
mod grid;
mod guards;
mod host;
mod lanes;
mod memory;
mod outer_loops;
mod ownership;
mod parameters;
mod reductions;
mod rings;
mod runs;
mod shared;
mod survey;
mod tails;
mod tensor_maps;
mod threads;
mod unify;
mod uses;
mod waves;

pub use self::extract::extract_kernels;
pub use self::outer_loops::with_outer_loops_in_grids;
pub use self::threads::map_threads;
