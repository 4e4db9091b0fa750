//! What lowering makes of small pipelines. The fuzzer checks what the results compute.
//!
//! Most tests compare some IR with a file in `tests/snapshots`. After a change that is meant to alter it, run
//! `UPDATE_EXPECT=1 cargo test -p kallitype-lower`, and read the diff.

mod nest;
mod passes;
mod remarks;
mod support;
