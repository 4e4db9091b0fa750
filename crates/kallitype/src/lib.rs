#![doc = include_str!("../README.md")]
#![deny(missing_docs, missing_debug_implementations)]

mod buffer;
mod call;
mod derivative;
pub mod device;
mod direction;
mod error;
mod expr;
mod external;
mod func;
mod input;
mod library;
mod list;
mod pipeline;
mod process;
mod schedule;
mod stored;
mod target;
mod types;
mod var;

pub use buffer::convert::{IntoView, IntoViewMut, Outputs, Results};
pub use buffer::{Buffer, View, ViewMut};
pub use call::{Call, Compiled};
pub use derivative::Derivative;
pub use direction::Direction;
pub use error::{Error, ErrorKind, Result};
pub use expr::Expr;
pub use expr::build::{call_extern, concat_bits, gather, mux, random_f32, random_u32, scatter, select, undef};
pub use external::{ExternArg, register_extern};
pub use func::{Boundary, Func};
pub use half::{bf16, f16};
pub use input::{Input, Param, Shape};
pub use kallitype_engine::{FuncProfile, Profile, RawBuffer, RawDim};
pub use library::{Argument, Format, Library};
pub use list::{Arguments, Exprs, Loops};
pub use pipeline::Pipeline;
pub use process::{evict_memoized, interruptible, release_cached_memory, set_memoization_limit, set_print_handler};
pub use schedule::{Align, Loop, Memory, Partition, Schedule, Source, Stage, Tail};
pub use target::{GpuApi, Target};
pub use types::{Element, Type};
pub use var::{RDom, RVar, Var, vars};
