//! The language: algorithms, schedules, and the rules that say which are legal.

pub mod algorithm;
pub mod check;
pub mod ops;
pub mod plan;
pub mod recurrence;
pub mod schedule;
pub mod stored;
mod watch;

pub use watch::Watch;
