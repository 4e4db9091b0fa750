//! The language: algorithms, schedules, and the rules that say which are legal.

pub mod algorithm;
pub mod check;
pub mod ops;
pub mod plan;
mod revision;
pub mod schedule;
pub mod stored;

pub use revision::revision;
