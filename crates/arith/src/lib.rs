//! Reasoning about expressions: canonical forms, facts, constant ranges, symbolic bounds and monotonicity.
//!
//! A [`Simplifier`] holds what is known at one point of a loop nest, and most analyses are its methods. They work on
//! scalars. For vectors, which come late and have no facts, there are [`Ranges`], [`LowBits`] and [`DotProduct`].

mod alignment;
mod bounds;
mod congruence;
mod direction;
mod dot_product;
mod factors;
mod facts;
mod hints;
mod index;
mod inequalities;
mod linear;
mod low_bits;
mod magnitude;
mod prove;
mod range;
mod rules;
mod scan;
mod simplify;
mod statements;

pub use bounds::Scope;
pub use congruence::Alignment;
pub use direction::{Direction, direction};
pub use dot_product::{DotProduct, Summand};
pub use factors::{matrix_factors, matrix_factors_along, narrowed};
pub use facts::{Mark, Simplifier};
pub use hints::{conjuncts, strip_hints};
pub use inequalities::Inequalities;
pub use linear::{Linear, add, gcd, offset, scale, sub};
pub use low_bits::{LowBits, free_cast, is_modular};
pub use magnitude::Magnitude;
pub use range::{FloatRange, Range, Ranges};
pub use scan::ScanStep;
