//! Everything that builds an expression from others, with the language's rules of typing and coercion.
//!
//! Errors from here have no location; the front end adds its caller's.

mod arithmetic;
mod bits;
pub mod boundary;
mod choice;
mod coerce;
mod contest;
mod effects;
mod fixed;
mod lerp;
mod math;
pub(crate) mod random;
mod reduce;
mod target;

pub use arithmetic::*;
pub use bits::*;
pub use choice::*;
pub use coerce::{Operand, cast, check_type, convert, lossless_cast, match_types, reinterpret};
pub(crate) use contest::Contest;
pub use effects::*;
pub use fixed::*;
pub use lerp::lerp;
pub use math::*;
pub use random::{random_float, random_int, random_uint};
pub use reduce::*;
pub use target::{TargetQuery, USER_CONTEXT, is_absent_context, resolve_target};
