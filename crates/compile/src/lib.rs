//! From a plan to machine code: drives lowering and the back ends, and keeps what they make in a cache on disk.
//!
//! ```text
//! Plan ─ separate_lookups ─ lower ─ Module ─┬─ Lowered::host_code ── code linked into this process
//!                                           ├─ compile_source ────── objects, for a library
//!                                           └─ kernel_source ─────── PTX, OpenCL C or WGSL
//! ```
//!
//! Nothing here runs a pipeline, or knows of buffers and devices. The engine runs the code, and `aot` puts it in files.

mod cache;
mod dump;
mod host;
mod kernels;
mod lookup;
mod lowering;
mod panic;

pub use cache::{compile_source, recall_tuning, remember_tuning};
pub use dump::timed;
pub use host::{Lowered, Trampoline};
pub use kallitype_llvm::{JitCode, given_function, search_first, with_functions};
pub use kernels::{Capabilities, KernelSource, kernel_source};
pub use lookup::{Lookup, separate_lookups};
pub use lowering::{lower, wrapping_plan};
pub use panic::without_panic;
