//! Pipelines and their schedules as bytes.
//!
//! A file is a header, a flat list of [`Record`](record::Record)s and a checksum. The records are the calls that
//! build the pipeline, and loading makes those calls again, so a file can say nothing that a program could not.

mod codec;
mod compiled;
mod envelope;
mod format;
mod load;
mod record;
mod save;

pub use compiled::{load_interface, plan_bytes, save_interface};
pub use envelope::VERSION;
pub use load::{Linker, Loaded, load};
pub use record::Contents;
pub use save::{save, saved_inputs};

#[cfg(test)]
mod tests;
