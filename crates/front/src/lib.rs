//! Halide's mutable handles, and every rule about them, for the language bindings to spell.
//!
//! A binding sorts out the forms that arguments take in its language, converts values, and calls in here. It tells
//! who is calling through a [`Caller`]. If two bindings would need the same `if`, that belongs in this crate.
//!
//! ```text
//! f.tile(x, y, xi, yi, 8, 4)              Python picks the overload, and names the loops
//! stage.tile(cuts, tail, caller)          this crate types the literals, and gives the directive
//! f.realize([640, 480])                   Python tells sizes from buffers
//! pipeline.realize(sizes, None, caller)   this crate picks the target, compiles if need be, and runs
//! ```
//!
//! The Rust API has immutable values in place of handles, and shares what is below them: [`automatic`],
//! [`tuning`] and [`jit`].

pub mod ahead;
pub mod automatic;
pub mod buffer;
mod cache;
mod callable;
mod caller;
pub mod derivative;
pub mod dimension;
pub mod enumeration;
pub mod enums;
mod evaluate;
mod func;
pub mod generator;
pub mod jit;
pub mod library;
pub mod literal;
pub mod loops;
pub mod names;
pub mod notation;
pub mod operation;
pub mod parameter;
mod pipeline;
mod reference;
mod run;
pub mod stage;
pub mod stored;
pub mod target;
pub mod tuning;
pub mod types;

pub use buffer::Buffer;
pub use cache::ProgramCache;
pub use callable::Callable;
pub use caller::{Caller, blame};
pub use dimension::Dimension;
pub use evaluate::evaluate;
pub use func::{Definition, Extern, ExternArgument, Func};
pub use literal::Range;
pub use parameter::Parameter;
pub use pipeline::{Destination, Pipeline};
pub use reference::FuncRef;
pub use stage::Stage;
