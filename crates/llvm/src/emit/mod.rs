//! Writes LLVM IR for the host and for CUDA kernels.
//!
//! [`emitter`] has the state of one function, and most other files add methods to it for one kind of node. They write
//! through [`builder`], which keeps the text free of repeated and invariant instructions.

mod amx;
mod atomic;
mod builder;
mod cast;
mod constants;
mod counter;
mod division;
mod dot;
mod early_start;
mod emitter;
mod expr;
mod float;
mod frame;
mod gathers;
mod host;
mod instructions;
mod integer;
mod kernel;
mod matrix;
mod memory;
mod neighbours;
mod permute;
mod poll;
mod shuffles;
mod stmt;
mod tile;
mod tile_access;
mod unit;
mod value;
mod words;
mod x86;

use emitter::Emitter;
pub use host::{ENTRY_NAME, host};
pub use kernel::{kernel, kernel_name};
pub use unit::{Function, Unit};
pub use value::{global, list};
