//! Ahead-of-time compilation: from a plan to files that need no compiler to run, with Halide's C ABI.
//!
//! A pipeline's code is what the JIT would run. What the engine does around that code is done here by C: tables and
//! entry points that are written for each pipeline, and the runtime in `runtime/`, whose README gives the rules.

mod archive;
mod demands;
mod dispatcher;
mod embedded;
mod entry;
mod external;
mod function;
mod gpu;
mod header;
mod join;
mod mangle;
mod metadata;
mod module;
mod names;
mod parts;
mod pipeline;
mod pointers;
mod request;
mod services;
mod shortcut;
mod text;
mod wrappers;

pub use embedded::ReadEmbedded;
pub use function::{Argument, Function, Kind};
pub use mangle::extern_symbol;
pub use module::{Module, Objects, Output};
pub use parts::ABI;
pub use text::{c_string, c_type, identifier};
