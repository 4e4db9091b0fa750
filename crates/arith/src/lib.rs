//! Reasoning about expressions: canonical forms, facts, constant ranges, symbolic bounds and monotonicity.
//!
//! Everything here works on scalars. A [`Simplifier`] holds what is known at one point of a loop nest, and every
//! analysis is one of its methods.

mod alignment;
mod bounds;
mod direction;
mod facts;
mod index;
mod linear;
mod prove;
mod range;
mod rules;
mod simplify;
mod statements;

pub use alignment::Alignment;
pub use bounds::Scope;
pub use direction::{Direction, direction};
pub use facts::{Mark, Simplifier};
pub use linear::{Linear, add, gcd, offset, scale, sub};
pub use range::Range;
pub use simplify::{conjuncts, strip_hints};
