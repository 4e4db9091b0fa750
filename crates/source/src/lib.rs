//! Prints kernels as source for drivers that compile their own: one printer, with a dialect for each language.
//!
//! `lanes` turns vectors into scalars, `native` turns scalars into what every dialect has, and `printer` writes that.

mod dialect;
mod lanes;
mod native;
mod opencl;
mod printer;
mod wgsl;

pub use opencl::opencl;
pub use wgsl::wgsl;
