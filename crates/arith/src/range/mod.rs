//! Constant bounds on the values of integers and floats, scalar or vector.
//!
//! They decide comparisons, show which arithmetic cannot wrap, and let cheaper instructions be chosen:
//!
//! ```text
//! int32(a: uint8) * 3 - int32(b: uint8)      lies in   -255 ..= 765
//! int32(max(min(f, 1.0), 0.0) * 255.0)       lies in   0 ..= 255
//! ```
//!
//! [`Range`] and [`FloatRange`] have the arithmetic of intervals, and `rules` says which of it each operation needs.
//! Two walks apply the rules, and differ only in what they know of variables and indices. That of
//! [`Simplifier::range`](crate::Simplifier::range) knows the facts at one point of a loop nest. That of [`Ranges`] knows
//! none, so what it finds holds wherever a back end puts the computation.

mod float;
mod integer;
mod rules;
mod with_facts;
mod without_facts;

pub use float::FloatRange;
pub use integer::Range;
pub use without_facts::Ranges;
