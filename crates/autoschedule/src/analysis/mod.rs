//! What a pipeline touches and computes, as numbers at its typical sizes. Nothing here decides a schedule.

mod coordinates;
mod form;
mod graph;
mod operations;
mod regions;
mod sizes;
mod span;
mod trace;
mod unread;
mod work;

pub use form::Form;
pub use graph::{Graph, Node, Origin, Rule, Stage};
pub use sizes::{Extents, Sizes};
pub use span::{Region, Span, merge, points};
pub use trace::{Copies, trace};
pub use work::{Access, Roots, Work};
