//! The standard library. It is written in the language itself, so all of it can be fused with a user's stages,
//! scheduled and differentiated like them.
//!
//! A filter takes a Func over the whole grid, and gives another. What lies beyond an image is for a boundary condition
//! to say.

pub mod colour;
pub mod complex;
pub mod fft;
pub mod filter;
mod grid;
pub mod math;
mod number;
pub mod pyramid;
pub mod resample;
pub mod sort;
pub mod statistics;

pub use grid::Grid;
