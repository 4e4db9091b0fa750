//! Runs printed kernels on each device that the machine has, and compares them with the IR's own evaluation.

mod c;
mod harness;
mod memory;
mod operations;
