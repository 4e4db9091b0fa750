//! Differentiation: from an algorithm, the Funcs that compute its gradients or its tangents.
//!
//! Forward mode is all in `tangent`, and shares the rules in `chain`. The rest is reverse mode, in which the *adjoint*
//! of a Func is the gradient of the loss with respect to each of its points:
//!
//! ```text
//! out(x) = a(x) * a(x + 1)        gives        d_a(x) = d_out(x) * a(x + 1) + d_out(x - 1) * a(x - 1)
//! ```
//!
//! 1. `regions` finds the box over which each definition runs, and restates the definition as a `Stage`.
//! 2. `reverse` then goes from consumers to producers. For each definition, `update` picks a rule, and `chain` says
//!    what each read contributes to the adjoint of what it reads. Those terms wait in the `ledger`.
//! 3. When the walk reaches a producer, `edges` and `gather` sum its terms into its adjoint, as a stencil wherever
//!    `invert` can solve the coordinates.
//! 4. An iteration has one step differentiated like that, which `checkpoints` then repeats in reverse.
//!
//! A gradient is either right or refused. Every Func made here may be asked for any point, and reads the inputs only
//! within the boxes that the original reads.

mod backwards;
mod build;
mod chain;
mod checkpoints;
mod edges;
mod gather;
mod history;
mod index;
mod invert;
mod ledger;
mod product;
mod regions;
mod reverse;
mod seed;
mod stage;
mod steps;
mod tangent;
mod tape;
mod undef;
mod update;
mod writer;

pub use reverse::Derivative;
pub use seed::Seed;
pub use tangent::{Motion, tangents};
