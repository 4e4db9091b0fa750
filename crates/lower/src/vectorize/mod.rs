//! Turns vectorised loops into vector operations, and coordinates into offsets.
//!
//! The two go together because only an offset shows whether lanes are adjacent in memory. Until now a lane was just a
//! loop variable, so no other pass knows about vectors. Lanes that part ways run under masks where the
//! processor has them, and otherwise one by one.
//!
//! ```text
//! vectorized i in 0..8 { out[x + i, y] = in[2 * (x + i), y] + 1 }
//! ```
//!
//! becomes
//!
//! ```text
//! out[x + y * stride] = shuffle(in[2 * x + y * stride], in[2 * x + y * stride + 7], even lanes) + broadcast(1)
//! ```

mod address;
mod divergence;
mod load;
mod masks;
mod neighbourhood;
mod pixels;
mod scan;
mod siblings;
mod statements;
mod store;
mod value;
mod vectorizer;

pub use self::statements::vectorize_and_flatten;
