//! What a set of choices leads to: where each Func lands, the loops of each stage, and the regions inside them.
//!
//! ```text
//! a Choice for each Func  ->  a Placement of them all  ->  a Group for each root Func  ->  a Nest for each stage
//! ```

mod choice;
mod group;
mod nest;
mod placement;
mod state;

pub use choice::{Choice, Chunking, Place, WHOLE_DIMENSION};
pub use group::{Group, Iteration, Member};
pub use nest::{Axis, Loop, Nest, evaluations};
pub use placement::{Level, Placement, Scope};
pub use state::{IMPOSSIBLE, Model, Prices, effort};
