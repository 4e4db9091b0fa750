//! Prints host code as C, and kernels as source for drivers that compile their own: one printer, with a dialect for each language.
//!
//! `lanes` splits vectors into pieces, `native` turns those into what every dialect has, and `printer` writes that.

mod c;
mod dialect;
mod lanes;
mod masks;
mod native;
mod opencl;
mod printer;
mod wgsl;

pub use c::c;
pub use opencl::opencl;
pub use wgsl::wgsl;
