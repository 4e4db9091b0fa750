//! Schedules for a processor: what they cost, and the directives that make them.

mod cost;
mod instructions;
mod loops;
mod memory;
mod weights;

pub use cost::cycles;
pub use loops::write_loops;
pub use weights::CpuWeights;
