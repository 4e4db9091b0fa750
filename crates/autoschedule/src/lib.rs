//! Algorithm in, schedule out.
//!
//! 1. `user_schedule` notes what the user has scheduled, which stays as it is.
//! 2. `layouts` says what to expect of the buffers, and `analysis` turns the pipeline into numbers: each Func's region at the typical sizes, and the work of one point.
//! 3. `sequences` schedules time steps and wavefronts by rule, and `factor` splits the reductions that have too little parallelism.
//! 4. `search` tries a `Choice` for each Func. `model` derives the loops and regions that the choices lead to, and
//!    `cpu` or `gpu` prices those.
//! 5. `emit` writes the winner as ordinary directives, which the checker judges like any others.
//!
//! Every stage gets loops of one shape, of which the choices set the sizes:
//!
//! ```text
//! for each tile                        a parallel task, or a GPU's thread block
//!   for each chunk of the reduction    only if the reduction is tiled
//!     for each row of the tile
//!       for each block of the row
//!         for each step of the chunk
//!           compute one block          vector lanes and unrolled copies: a tile of registers
//! ```
//!
//! A producer is inlined, or is computed at the root, or for each tile, chunk, row or block of its consumers.
//!
//! The hardware is described in `machine.rs`. The numbers that are fitted to timings are declared in `cpu/weights.rs`
//! and `gpu/weights.rs`, and [`fitting`] is what the fitter needs.

mod analysis;
mod class;
mod cpu;
mod emit;
mod factor;
pub mod fitting;
mod gpu;
mod hashing;
mod layouts;
mod machine;
mod model;
mod options;
mod plain;
mod problem;
mod reasons;
mod script;
mod search;
mod sequences;
mod stage_loops;
mod tails;
mod tensors;
mod user_schedule;
mod weights;
mod writer;

use kallitype_ir::{Dimension, Location, Result, Target};
use kallitype_lang::algorithm::Pipeline;
use kallitype_lang::schedule::{Schedule, Typical};

use self::analysis::Sizes;
pub use self::class::{Axes, Class};
pub use self::machine::{Caches, Card};
pub use self::options::{Extents, Fragments, Options};
pub use self::plain::plain_rival;
use self::problem::Problem;
pub use self::script::{Language, script};

/// Completes `given`, and changes nothing that it says. New directives are blamed on `location`.
pub fn autoschedule(
    pipeline: &Pipeline,
    given: &Schedule,
    target: &Target,
    options: &Options,
    location: &Location,
) -> Result<Schedule> {
    let solve = |options: &Options| Problem::new(pipeline, given, target, options, location)?.solve(options.variation);
    let mut schedule = solve(options)?;
    for fragments in [Fragments::InProducts, Fragments::Nowhere] {
        if !gpu::has_refused_fragments(pipeline, &schedule, target)? {
            break;
        }
        schedule = solve(&Options { fragments, ..options.clone() })?;
    }
    Ok(schedule)
}

/// What [`autoschedule`] takes as typical of each parameter, and of each shape about which it is told.
pub fn typical_arguments(pipeline: &Pipeline, given: &Schedule, options: &Options) -> Result<Typical> {
    Ok(Sizes::new(pipeline, given, options)?.known())
}

/// The region of each output that [`autoschedule`] takes as typical.
pub fn typical_outputs(pipeline: &Pipeline, given: &Schedule, options: &Options) -> Result<Vec<Extents>> {
    let sizes = Sizes::new(pipeline, given, options)?;
    let range = |dim: &Dimension| (sizes.get(&dim.min).value as i64, sizes.get(&dim.extent).value as i64);
    Ok(pipeline.outputs().iter().map(|output| output.buffers[0].dims.iter().map(range).collect()).collect())
}
