//! Runs what `compile` makes of a plan: checks each call's arguments, and serves the running code.
//!
//! A call goes down through these files:
//!
//! 1. `program` takes the arguments from the user's handles.
//! 2. `executable` picks the `variant` of the code that `admit` finds them to suit, by its `signature`.
//! 3. `context` enters the code, which calls back to allocate, to run parallel loops and to make requests.
//! 4. `call` serves each request, through `gpu`, `mirror`, `memoize`, `external`, `print`, `trace`, `save` or
//!    `recorder`. A C++ program can put its own `handlers` in the place of some of that.

mod admit;
mod call;
mod chunked;
mod code;
mod context;
mod convert;
mod devices;
mod embedded;
mod exchange;
mod executable;
mod external;
mod gpu;
mod handlers;
mod layout;
mod memoize;
mod mirror;
mod once;
mod outline;
mod print;
mod profile;
mod program;
mod query;
mod recorder;
mod save;
mod signature;
mod ticks;
mod trace;
mod unwrap;
mod variant;

pub use chunked::{Chunked, Given, Innermost, Need, Span};
pub use convert::{IntoCompilerError, element_type, scalar_type};
pub use devices::{device, drivers, register_driver, release_cached_memory, with_card};
pub use embedded::{embed, embedded_contents};
pub use executable::{Executable, compile, compile_lazily};
pub use external::{ExternStage, RawBuffer, RawDim, register_extern, with_extern_stages};
pub use handlers::{Handlers, RawTask, with_handlers};
pub use kallitype_compile::{lower, recall_tuning, remember_tuning, search_first, with_functions, without_panic};
pub use memoize::{evict_memoized, set_memoization_limit};
pub use outline::Outline;
pub use print::{PrintHandler, set_print_handler};
pub use profile::{FuncProfile, Profile, Run, profiled, unprofiled};
pub use program::{Argument, Callable, Parameter, Program, Scalars, Views, bound_buffer};
