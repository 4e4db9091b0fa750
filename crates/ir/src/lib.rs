//! The vocabulary that every compiler crate shares: types, expressions, statements and targets.

mod error;
mod eval;
mod expand;
mod expr;
pub mod interrupt;
mod kernel;
mod math;
mod module;
mod op;
mod print;
mod remark;
mod service;
mod stmt;
mod symbol;
mod tape;
mod target;
mod types;
mod value;
mod verify;
mod walk;

pub use error::{Error, ErrorKind, Location, Result};
pub use expr::{Expr, Traits};
pub use kernel::{DeviceApi, GpuAxis, Kernel, KernelBuffer, SharedBuffer};
pub use math::MathExpansion;
pub use module::{BufferArgument, Check, Constraint, Dimension, Field, Interval, Module, ScalarArgument};
pub use op::{Combiner, FixedOp, MathFn, Op, Piece};
pub use remark::{Remark, RemarkKind};
pub use service::{Array, ExternParameter, Fault, Probe, Service, ServiceId};
pub use stmt::{Allocation, Loop, LoopKind, LoopRole, Memory, Partition, Request, Stmt, Store, StoreMode};
pub use symbol::{Owner, Symbol, Symbols};
pub use tape::{Overflow, Tape};
pub use target::{Arch, Feature, Os, Processor, Target};
pub use types::{Code, Type};
pub use value::Value;
pub use verify::{Phase, is_well_typed, verify};
pub use walk::{ExprMap, ExprSet, Rewriter, deep};
