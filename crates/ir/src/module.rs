//! A lowered pipeline: its arguments, what must hold of them, and its code.
//!
//! The caller evaluates constraints, required regions and checks before the body runs, so none of them costs any
//! machine code. They mention only the symbols of [`Module::slots`].
//!
//! # Calling convention on the host
//!
//! ```c
//! int32_t entry(Context *, const uint64_t *slots);  // zero for success
//! struct Context {
//!     int32_t (*request)(Context *, uint32_t service, uint64_t *slots);  // arguments in, then results out
//!     void *(*allocate)(Context *, uint64_t bytes, uint64_t symbol_id);  // null for failure
//!     void (*free)(Context *, void *);
//!     int32_t (*parallel_for)(Context *, int32_t (*task)(Context *, int64_t index, const void *closure),
//!                             int64_t begin, int64_t end, const void *closure);
//!     // Only code that is compiled just in time knows the rest.
//!     int32_t (*poll)(Context *);  // called by outer loops while *ticks != seen_ticks
//!     const _Atomic uint32_t *ticks;
//!     uint32_t seen_ticks;
//! };
//! ```
//!
//! A slot holds an integer sign- or zero-extended, a float's own bits in its low end, or an address. On any failure
//! code returns non-zero without cleaning up: the context records the error and owns every resource. A task uses the
//! context that it is given. A size that overflows is passed to `allocate` as `u64::MAX`. No buffer that is written
//! overlaps another.

use crate::{Expr, Kernel, Location, Op, Remark, Request, Service, ServiceId, Stmt, Symbol, Target, Type};

#[derive(Clone, Debug)]
pub struct Module {
    pub target: Target,
    pub scalars: Vec<ScalarArgument>,
    /// The inputs, then each value of each output.
    pub buffers: Vec<BufferArgument>,
    /// Bounds queries to extern stages, which the caller makes in order. Later ones, and required regions, may
    /// mention their results.
    pub queries: Vec<Request>,
    pub checks: Vec<Check>,
    pub body: Vec<Stmt>,
    pub kernels: Vec<Kernel>,
    pub services: Vec<Service>,
    pub remarks: Vec<Remark>,
}

#[derive(Clone, Debug)]
pub struct ScalarArgument {
    pub symbol: Symbol,
    pub ty: Type,
}

#[derive(Clone, Debug)]
pub struct BufferArgument {
    /// Bound to the host address of the element at the minimum coordinates.
    pub symbol: Symbol,
    pub ty: Type,
    pub is_output: bool,
    pub dims: Vec<Dimension>,
    pub constraints: Vec<Constraint>,
    /// In bytes; zero if only that of an element is needed.
    pub alignment: u32,
    /// The coordinates that the body may touch; none if any interval is empty, or if there is no list.
    pub required: Option<Vec<Interval>>,
    /// Where the user declared it.
    pub location: Location,
}

/// The variables that hold a buffer's shape: `min` and `extent` of type `INDEX`, `stride` of type `OFFSET`.
#[derive(Clone, Debug, PartialEq)]
pub struct Dimension {
    pub min: Symbol,
    pub extent: Symbol,
    pub stride: Symbol,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    Min,
    Extent,
    Stride,
}

/// A field of a buffer's shape must equal `value`.
#[derive(Clone, Debug, PartialEq)]
pub struct Constraint {
    pub dim: usize,
    pub field: Field,
    pub value: Expr,
}

/// From `min` to `max`, both included.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Interval {
    pub min: Expr,
    pub max: Expr,
}

/// Unless `condition` holds, the call ends with the [`Service::Fail`] named by `failure`, which shows `args`.
#[derive(Clone, Debug)]
pub struct Check {
    pub condition: Expr,
    pub failure: ServiceId,
    pub args: Vec<Expr>,
}

impl Field {
    pub fn name(self) -> &'static str {
        match self {
            Self::Min => "min",
            Self::Extent => "extent",
            Self::Stride => "stride",
        }
    }
}

impl Dimension {
    pub fn field(&self, field: Field) -> &Symbol {
        match field {
            Field::Min => &self.min,
            Field::Extent => &self.extent,
            Field::Stride => &self.stride,
        }
    }
}

impl BufferArgument {
    /// The least and greatest offsets of its elements, whose strides may be negative.
    pub fn valid_offsets(&self) -> Interval {
        let zero = Expr::int(Type::OFFSET, 0);
        let mut min = zero.clone();
        let mut max = zero.clone();
        let mut is_empty = Expr::bool(false);
        for dim in &self.dims {
            let extent = Expr::var(Type::INDEX, &dim.extent).cast(Type::OFFSET);
            let steps = Expr::binary(Op::Sub, &extent, &Expr::int(Type::OFFSET, 1));
            let reach = Expr::binary(Op::Mul, &steps, &Expr::var(Type::OFFSET, &dim.stride));
            min = Expr::binary(Op::Add, &min, &Expr::binary(Op::Min, &reach, &zero));
            max = Expr::binary(Op::Add, &max, &Expr::binary(Op::Max, &reach, &zero));
            is_empty = Expr::binary(Op::Or, &is_empty, &Expr::binary(Op::Lt, &steps, &zero));
        }
        Interval { min: Expr::select(&is_empty, &Expr::binary(Op::Add, &max, &Expr::int(Type::OFFSET, 1)), &min), max }
    }
}

impl Module {
    /// What the entry point's slots hold: the scalars, then for each buffer its address and, dimension by
    /// dimension, its min, extent and stride.
    pub fn slots(&self) -> Vec<(Symbol, Type)> {
        let mut slots: Vec<_> = self.scalars.iter().map(|scalar| (scalar.symbol.clone(), scalar.ty)).collect();
        for buffer in &self.buffers {
            slots.push((buffer.symbol.clone(), Type::HANDLE));
            for Dimension { min, extent, stride } in buffer.dims.iter().cloned() {
                slots.extend([(min, Type::INDEX), (extent, Type::INDEX), (stride, Type::OFFSET)]);
            }
        }
        slots
    }
}
