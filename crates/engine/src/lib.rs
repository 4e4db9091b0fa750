//! From a plan to results: lowers it, drives the back ends, checks each call's arguments and serves the running code.

mod admit;
mod backend;
mod cache;
mod chunked;
mod context;
mod convert;
mod disk;
mod dump;
mod embedded;
mod executable;
mod external;
mod gpu;
mod lookup;
mod memoize;
mod mirror;
mod print;
mod profile;
mod program;
mod query;
mod save;
mod signature;

pub use backend::{device, drivers, lower, register_driver, release_cached_memory};
pub use cache::ProgramCache;
pub use chunked::{Chunked, Given, Need, Span};
pub use convert::{IntoCompilerError, element_type, scalar_type, without_panic};
pub use disk::compile_cached;
pub use embedded::{embed, embedded_contents};
pub use executable::{Executable, compile};
pub use external::{RawBuffer, RawDim, register_extern};
pub use kallitype_llvm::search_first;
pub use lookup::{Lookup, separate as separate_lookups};
pub use memoize::{evict_memoized, set_memoization_limit};
pub use print::{PrintHandler, set_print_handler};
pub use profile::{FuncProfile, Profile, Run, profiled};
pub use program::{Argument, Callable, Parameter, Program, Scalars, Views, bound_buffer};
