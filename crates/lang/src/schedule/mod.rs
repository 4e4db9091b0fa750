//! Schedules: lists of directives beside an algorithm that they never change.
//!
//! A directive is checked against its own Func when it is given. What depends on the rest of the pipeline, or on
//! the target, is left to [`check`](crate::check). [`table`] lists the directives.

mod apply;
mod associative;
mod attached;
mod dependence;
mod dependent;
mod derive;
mod directive;
mod func;
mod legality;
mod level;
mod masks;
mod merge;
mod online;
mod ordering;
mod packing;
mod polynomial;
mod producer;
mod ranking;
mod rfactor;
mod source;
mod split_scan;
mod stage;
pub mod table;
mod time_tiles;
mod whole;

pub use attached::Attached;
pub use derive::Schedules;
pub(crate) use derive::restore;
pub use directive::{Applied, Cut, Directive, Packing, Scope, StagePath};
pub use func::{FuncSchedule, Typical};
pub use legality::Freedom;
pub(crate) use legality::Legality;
pub use level::{LateLevel, LoopLevel, LoopVar};
pub(crate) use ordering::Ordering;
pub use packing::SumOfProducts;
pub use producer::Producer;
pub use source::stage_name;
pub(crate) use stage::{Kind, Loop, StageSchedule, Step, With};
pub use whole::Schedule;

pub use crate::plan::{LoopAlign, Tail};
