//! Compiles small modules, and checks what they compute and which instructions they use.

mod harness;
mod lifecycle;
mod maths;
mod operations;
mod ptx;
mod selection;
mod statements;
