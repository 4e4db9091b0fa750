//! Statements: the loop nest that lowering builds and back ends translate.
//!
//! A body is a list. `Let`, `Allocate` and the results of a `Request` or `Instruction` bind a symbol for the rest of
//! that list. A symbol may be bound in several places (unrolling copies bodies), but never inside its own scope.

use crate::{Combiner, DeviceApi, Expr, GpuAxis, Instruction, ServiceId, Symbol, Type, deep};

#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    Let(Symbol, Expr),
    For(Loop),
    /// The condition is a scalar.
    If {
        condition: Expr,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    Store(Store),
    /// Last in the body of a serial loop, it says that later iterations do nothing unless the scalar condition holds.
    BreakUnless(Expr),
    /// Binds uninitialised memory, which lives until the `Free` later in the same list.
    Allocate(Allocation),
    Free(Symbol),
    /// Asks the caller of the pipeline to do something. If it fails, the pipeline returns at once. Not in kernels.
    Request(Request),
    /// Hints that an element will soon be read. `index` is as in [`Store`], and may lie outside the buffer.
    Prefetch {
        buffer: Symbol,
        ty: Type,
        index: Vec<Expr>,
    },
    /// Waits for all threads of a GPU block, and makes their writes visible to one another. Only in kernels.
    Barrier,
    /// Ends a group of the thread's [asynchronous copies](crate::Kernel::async_copy_bytes), and waits until all but the
    /// last `pending` groups have arrived. Only in CUDA kernels.
    AwaitCopies {
        pending: u32,
    },
    /// In CUDA kernels, or for AMX.
    Instruction(Instruction),
}

/// Runs `body` for `var` (an `INDEX`) from `begin` up to but not including `end`; not at all if `end <= begin`.
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    pub var: Symbol,
    pub begin: Expr,
    pub end: Expr,
    pub kind: LoopKind,
    pub partition: Partition,
    pub role: LoopRole,
    /// Reserved for a loop that partitioning may put around this one. It was made just before `var`, since inner
    /// variables must be newer than outer ones.
    pub outer_var: Option<Symbol>,
    pub body: Vec<Stmt>,
}

/// Why a loop is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopRole {
    /// The schedule has it. If it is serial and short, it is unrolled unasked.
    Scheduled,
    /// Lowering made it, or has it run a border, where size matters more than speed.
    Derived,
    /// Lists prefetches, which are to be spread over another loop. It never runs as it stands.
    PrefetchHint,
}

/// Back ends see only `Serial` and, on the host, `Parallel`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LoopKind {
    Serial,
    Parallel,
    Unrolled,
    Vectorized,
    GpuBlock(DeviceApi, GpuAxis),
    GpuThread(GpuAxis),
    GpuLane,
}

/// Whether a loop may be split into an interior without clamps and a border.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Partition {
    #[default]
    Auto,
    Never,
    Always,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Store {
    pub buffer: Symbol,
    /// Coordinates as in [`Op::Element`](crate::Op::Element) until buffers are flattened; from then on one offset,
    /// as in [`Op::Load`](crate::Op::Load). Lanes that scatter to one element are written in order.
    pub index: Vec<Expr>,
    pub value: Expr,
    pub mask: Option<Expr>,
    /// As in [`Op::Load`](crate::Op::Load).
    pub align: u16,
    pub mode: StoreMode,
    /// The buffers whose elements, as this statement reads or writes them, need not stay in the caches. Only a hint.
    pub streamed: Vec<Symbol>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreMode {
    Plain,
    /// As `Plain`, but a lane of the innermost loop may read what the lane before it stores. Gone before back ends.
    Scan,
    /// Combines the value into the element, in any order among the lanes of a vector. Gone before back ends.
    Combine(Combiner),
    /// The same, while other threads may do so too. Back ends see it only on scalars.
    Atomic(Combiner),
}

/// A dense array, first dimension innermost.
#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub buffer: Symbol,
    pub ty: Type,
    /// Of type `INDEX`, and never negative. The allocation fails if one does not fit 32 bits.
    pub extents: Vec<Expr>,
    pub memory: Memory,
}

impl Allocation {
    /// The bytes that code may count on, which any `malloc` gives. Our own allocators give whole cache lines.
    pub const ALIGNMENT: u32 = 16;
}

/// Back ends see only `Heap` (on the host) and `Stack`, whose extents are then constants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Memory {
    #[default]
    Auto,
    Heap,
    Stack,
    Register,
    GpuShared,
    /// The same, but on CUDA it is filled by asynchronous copies.
    GpuSharedAsync,
    /// Spread over the registers of a GPU block's threads, as matrix instructions want it.
    GpuFragment,
    /// As `Auto`, but in AMX's registers while products are added to it.
    AmxTile,
}

impl Memory {
    pub fn is_shared(self) -> bool {
        matches!(self, Self::GpuShared | Self::GpuSharedAsync)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub service: ServiceId,
    /// Scalars. A buffer is passed as a `HANDLE` variable with its symbol.
    pub args: Vec<Expr>,
    /// A result of type `HANDLE` can be used as a buffer.
    pub results: Vec<(Symbol, Type)>,
}

impl Loop {
    /// A derived loop, which is not to be partitioned.
    pub fn new(var: &Symbol, begin: &Expr, end: &Expr, kind: LoopKind, body: Vec<Stmt>) -> Self {
        Self {
            var: var.clone(),
            begin: begin.clone(),
            end: end.clone(),
            kind,
            partition: Partition::Never,
            role: LoopRole::Derived,
            outer_var: None,
            body,
        }
    }
}

impl Store {
    pub fn plain(buffer: &Symbol, index: Vec<Expr>, value: Expr) -> Self {
        Self {
            buffer: buffer.clone(),
            index,
            value,
            mask: None,
            align: 0,
            mode: StoreMode::Plain,
            streamed: Vec::new(),
        }
    }
}

impl Allocation {
    /// The number of elements, if every extent is a constant.
    pub fn constant_len(&self) -> Option<u64> {
        self.extents.iter().try_fold(1u64, |len, extent| len.checked_mul(extent.as_int()?.try_into().ok()?))
    }
}

impl Stmt {
    pub fn when(condition: Expr, then: Vec<Stmt>) -> Self {
        Self::If { condition, then, otherwise: Vec::new() }
    }

    /// A serial loop that is not to be partitioned.
    pub fn serial(var: &Symbol, begin: &Expr, end: &Expr, body: Vec<Stmt>) -> Self {
        Self::For(Loop::new(var, begin, end, LoopKind::Serial, body))
    }

    /// The statement's own expressions, without those of statements inside it.
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Let(_, expr) | Self::If { condition: expr, .. } | Self::BreakUnless(expr) => vec![expr],
            Self::For(Loop { begin, end, .. }) => vec![begin, end],
            Self::Store(Store { index, value, mask, .. }) => index.iter().chain([value]).chain(mask).collect(),
            Self::Allocate(Allocation { extents: exprs, .. })
            | Self::Request(Request { args: exprs, .. })
            | Self::Instruction(Instruction { args: exprs, .. })
            | Self::Prefetch { index: exprs, .. } => exprs.iter().collect(),
            Self::Free(_) | Self::Barrier | Self::AwaitCopies { .. } => Vec::new(),
        }
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Let(_, expr) | Self::If { condition: expr, .. } | Self::BreakUnless(expr) => vec![expr],
            Self::For(Loop { begin, end, .. }) => vec![begin, end],
            Self::Store(Store { index, value, mask, .. }) => index.iter_mut().chain([value]).chain(mask).collect(),
            Self::Allocate(Allocation { extents: exprs, .. })
            | Self::Request(Request { args: exprs, .. })
            | Self::Instruction(Instruction { args: exprs, .. })
            | Self::Prefetch { index: exprs, .. } => exprs.iter_mut().collect(),
            Self::Free(_) | Self::Barrier | Self::AwaitCopies { .. } => Vec::new(),
        }
    }

    /// The lists of statements directly inside this one.
    pub fn bodies(&self) -> impl Iterator<Item = &Vec<Stmt>> {
        let bodies = match self {
            Self::For(Loop { body, .. }) => [Some(body), None],
            Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        bodies.into_iter().flatten()
    }

    pub fn bodies_mut(&mut self) -> impl Iterator<Item = &mut Vec<Stmt>> {
        let bodies = match self {
            Self::For(Loop { body, .. }) => [Some(body), None],
            Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        bodies.into_iter().flatten()
    }

    /// Shows every statement of `body`, at any depth, to `see`: in program order, parents first.
    pub fn visit_all<'a>(body: &'a [Stmt], see: &mut impl FnMut(&'a Stmt)) {
        for stmt in body {
            see(stmt);
            for inner in stmt.bodies() {
                deep(|| Self::visit_all(inner, see));
            }
        }
    }

    /// Like [`Stmt::visit_all`], with leave to change each statement.
    pub fn edit_all(body: &mut [Stmt], edit: &mut impl FnMut(&mut Stmt)) {
        for stmt in body {
            edit(stmt);
            for inner in stmt.bodies_mut() {
                deep(|| Self::edit_all(inner, edit));
            }
        }
    }

    /// Whether `test` holds for a statement of `body` at any depth.
    pub fn any(body: &[Stmt], test: &mut impl FnMut(&Stmt) -> bool) -> bool {
        body.iter().any(|stmt| test(stmt) || stmt.bodies().any(|inner| deep(|| Self::any(inner, test))))
    }

    /// Replaces every expression of `body`, at any depth.
    pub fn map_exprs(body: &mut [Stmt], mut change: impl FnMut(&Expr) -> Expr) {
        Self::edit_all(body, &mut |stmt| {
            for expr in stmt.exprs_mut() {
                *expr = change(expr);
            }
        });
    }
}
