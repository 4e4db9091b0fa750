//! Trims a loop to the iterations that a condition on data leaves it.
//!
//! A domain whose bounds vary by point is a box with such a condition, and so is one that is written with `where`.
//!
//! ```text
//! for r in 0..500 { if r < length[y] { sum[y] += a[r, y] } }
//! ```
//!
//! becomes
//!
//! ```text
//! let end = clamp(length[y], 0, 500);  for r in 0..end { sum[y] += a[r, y] }
//! ```
//!
//! If the limit changes in loops further in, a copy of those first finds the furthest, and the condition stays.

mod limit;
mod path;
mod runs;
mod trim;

pub use self::runs::unclamp_vectors;
pub use self::trim::trim_ragged_loops;
