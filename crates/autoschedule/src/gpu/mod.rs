//! Schedules for a GPU: how a kernel's stages share its threads, what that costs, and the directives that make it.
//!
//! A *block* is what one thread computes at once, as on a processor. The GPU's own are always called *thread blocks*.

mod cost;
mod demand;
mod kernel;
mod loops;
mod verify;
mod weights;

pub use cost::{cycles, round_trip_cycles};
pub use kernel::{has_vectors, padded_row};
pub use loops::write_loops;
pub use verify::{has_refused_fragments, unbounded_funcs};
pub use weights::GpuWeights;
