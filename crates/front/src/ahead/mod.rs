//! Compiling ahead of time: modules, and the files that they give.

mod files;
mod module;
mod outputs;

pub use files::{write_files, write_with_header};
pub use module::Module;
pub use outputs::{Output, named_outputs};
