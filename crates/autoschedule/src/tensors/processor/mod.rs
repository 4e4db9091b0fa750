//! Products of matrices on a processor.
//!
//! Each is computed a *block* at a time: a few rows by a few vectors of sums, which stay in registers while the factors go
//! by. Both factors are packed for that, in the types and groups of the best dot-product instruction. The right one is
//! packed a *panel* at a time, which is as wide as a block and is used by many.

pub mod chain;
mod packed;
pub mod product;
mod sizes;
