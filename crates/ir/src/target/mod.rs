//! The machine that code is compiled for, written as Halide writes it: `x86-64-linux-avx2-cuda`, or `host-cuda`.

mod description;
mod dot_products;
mod features;
mod host;
mod matrices;
mod names;
#[cfg(test)]
mod tests;
mod text;
mod tiles;

pub use description::Target;
pub use dot_products::DotInstruction;
pub use matrices::{Cell, FragmentLayout, Issuer, MATRIX_INSTRUCTIONS, MatrixInstruction, Step};
pub use names::{Arch, Feature, Os, Processor};
pub use tiles::{TILE_INSTRUCTIONS, TileInstruction};
