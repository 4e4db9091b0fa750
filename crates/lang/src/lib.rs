//! The language: algorithms, schedules, and the rules that say which are legal.

pub mod algorithm;
pub mod ops;
pub mod plan;
pub mod schedule;
