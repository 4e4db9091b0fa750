//! The vocabulary that every compiler crate shares: types, expressions, statements and targets.

mod device;
mod error;
mod eval;
mod expand;
mod expr;
mod instruction;
pub mod interrupt;
mod kernel;
mod math;
mod module;
mod op;
mod print;
mod remark;
mod service;
mod stack;
mod stmt;
mod symbol;
mod tape;
mod target;
mod types;
mod value;
mod verify;
mod walk;
mod words;

pub use device::{DeviceApi, GpuAxis};
pub use error::{Error, ErrorKind, Location, Result};
pub use expr::{Expr, Traits};
pub use instruction::{
    BoxDimension, Instruction, MailboxAction, Operation, SharedFactor, TensorMap, TileOperation, TileShape,
};
pub use kernel::{Kernel, KernelBuffer, SharedBuffer};
pub use math::MathExpansion;
pub use module::{BufferArgument, Check, Constraint, Dimension, Field, Interval, Module, ScalarArgument};
pub use op::{CFunction, Combiner, FixedOp, MathFn, Op, Piece};
pub use remark::{Remark, RemarkKind};
pub use service::{Array, ExternParameter, Fault, Probe, Service, ServiceId, TraceEvent, TraceKind};
pub use stack::deep;
pub use stmt::{Allocation, Loop, LoopKind, LoopRole, Memory, Partition, Request, Stmt, Store, StoreMode};
pub use symbol::{Owner, Symbol, Symbols};
pub use tape::{Overflow, Tape};
pub use target::{
    Arch, Cell, DotInstruction, Feature, FragmentLayout, Issuer, MATRIX_INSTRUCTIONS, MatrixInstruction, Os, Processor,
    Step, TILE_INSTRUCTIONS, Target, TileInstruction,
};
pub use types::{Code, Type};
pub use value::Value;
pub use verify::{Phase, is_well_typed, verify};
pub use walk::{ExprMap, ExprSet, Rewriter};
pub use words::WordGather;
