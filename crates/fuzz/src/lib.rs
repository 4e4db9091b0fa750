//! The property test: no schedule changes what a pipeline computes.
//!
//! A case is made from a tree of random choices. It is compiled and run in a worker process, and compared with the
//! interpreter. A failure is shrunk by editing the tree and making the case again.

mod ahead;
mod algorithm;
mod campaign;
mod case;
mod choices;
mod expression;
mod layout;
mod loops;
mod outcome;
mod placement;
mod sequences;
mod shrink;
mod subject;
mod trial;
mod work;
mod worker;

pub use ahead::Ahead;
pub use campaign::{Campaign, Report};
pub use case::{Call, Case};
pub use choices::Choices;
pub use layout::Layout;
pub use outcome::{Outcome, Verdict};
pub use work::{WorkReport, compare_work};
pub use worker::serve;
