//! What a pipeline touches and computes, as numbers at its typical sizes. Nothing here decides a schedule.
//!
//! The search asks for thousands of regions, too many to infer symbolically. So each coordinate is summarised once as
//! an [`Affine`] function of its stage's loop variables, and a region then costs a few multiplications.

mod affine;
mod build;
mod coordinates;
mod graph;
mod instruction_counts;
mod loops;
mod operations;
mod orders;
mod regions;
mod sizes;
mod span;
mod trace;
mod unbounded;
mod unread;
mod var_set;
mod work;

pub use affine::Affine;
pub use graph::{Graph, Node, NodeId, Origin, Rule, Stage, StageId};
pub use sizes::Sizes;
pub use span::{Region, Span, ceil_div, ceil_power_of_two, points};
pub use trace::{Unroll, trace};
pub use var_set::{VarId, VarSet};
pub use work::{Access, Work};
