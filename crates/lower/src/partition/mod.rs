//! Loop partitioning: gives loops an interior in which every `Likely` side wins, so it has no clamps or guards.
//!
//! A condition is first made to hold for all iterations of the small loops inside (lanes, unrolled copies, taps),
//! and then tested just inside the innermost loop that it still depends on. If that loop is serial and the
//! condition is linear, the test becomes the loop's bounds. Clamps that are invariant in the innermost loop are
//! left alone, because hoisting makes them free. The border is one copy of the body, with scalar loops or masks.
//! Only a tile that is several vectors wide is partitioned again there, row by row.
//!
//! A clamp costs little by itself, but it turns a dense vector load into a gather.
//!
//! ```text
//! for x in 0..w { out[x] = in[max(likely(x - 1), 0)] }
//! ```
//!
//! becomes
//!
//! ```text
//! for x in 0..1 { out[x] = in[max(x - 1, 0)] }
//! for x in 1..w { out[x] = in[x - 1] }
//! ```

mod border;
mod interior;
mod lists;
mod place;
mod positions;
mod ranges;

pub use self::lists::partition_loops;
