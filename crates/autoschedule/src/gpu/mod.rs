//! Schedules for a GPU: how a kernel's stages share its threads, what that costs, and the directives that make it.

pub mod buffers;
mod cost;
mod demand;
mod kernel;
mod loops;
mod verify;

pub use cost::{cycles, round_trip};
pub use kernel::{has_vectors, padded_row};
pub use loops::write_loops;
pub use verify::unbounded;
