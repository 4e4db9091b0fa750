//! The language: algorithms, schedules, and the rules that say which are legal.

pub mod plan;
