//! Builds the loop nest from the plan's tree, inferring bounds on the way.
//!
//! Going down, each level works out what its consumers *need* of the Funcs computed there. Coming back up, each
//! loop widens the ranges that its stages really *execute*, which tails can make larger. Storage is sized, and
//! arguments are checked, by what is executed; points beyond what is needed hold junk that nothing needed reads.
//!
//! ```text
//! g[x, y] = f[x, y] + f[x + 1, y];  f.compute_at(g, y)
//! ```
//!
//! becomes
//!
//! ```text
//! for y in 0..h {
//!     allocate f[w + 1, 1]
//!     for x in 0..w + 1 { f[x, 0] = ... }
//!     for x in 0..w { g[x, y] = f[x, 0] + f[x + 1, 0] }
//!     free f
//! }
//! ```

mod arrays;
mod asynchronous;
mod axes;
mod bounds;
mod builder;
mod built;
mod checks;
mod data_tests;
mod external;
mod folding;
mod iterations;
mod layout;
mod levels;
mod lookahead;
mod memoize;
mod narrowing;
mod patches;
mod point;
mod prefetch;
mod recurrences;
mod regions;
mod skipping;
mod sliding;
mod specialize;
mod storage;
mod trace;
mod tree;
mod warm_up;

use kallitype_ir::{Result, Stmt};
use kallitype_lang::plan::Plan;

pub use self::asynchronous::with_ring_buffers;
use self::builder::Builder;
use crate::context::Context;
use crate::prepare::Algorithm;

pub fn build(cx: &mut Context, plan: &Plan, algorithm: &Algorithm) -> Result<Vec<Stmt>> {
    let mut builder = Builder::new(cx, plan, algorithm);
    let mut built = builder.level(&plan.root)?;
    builder.bind_arguments(&mut built)?;
    builder.check_sums_with_parameters(&built.executed);
    builder.assume_output_is_large_enough();
    builder.run_concurrently(&mut built.body)?;
    builder.describe_arrays(&mut built.body)?;
    let body = builder.trace_pipeline(built.body);
    let body = builder.announce_pipeline(body);
    builder.note_strides_used_as_values(&body);
    Ok(body)
}
