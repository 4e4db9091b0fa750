//! Everything that a schedule can say, as plain data.

use std::sync::{Arc, Mutex, PoisonError};

use kallitype_ir::{DeviceApi, Expr, Location, Memory, Partition, Result, Symbol, error};

use crate::algorithm::{RVar, Var};
use crate::plan::{LoopAlign, Tail};

/// The name of a loop: a `Var`, or an `RVar` if `reduction` is set.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LoopVar {
    pub symbol: Symbol,
    pub reduction: bool,
}

impl LoopVar {
    pub fn outermost() -> Self {
        Var::outermost().into()
    }
}

impl From<Var> for LoopVar {
    fn from(var: Var) -> Self {
        Self { symbol: var.symbol(), reduction: false }
    }
}

impl From<&RVar> for LoopVar {
    fn from(var: &RVar) -> Self {
        Self { symbol: var.symbol(), reduction: true }
    }
}

impl From<RVar> for LoopVar {
    fn from(var: RVar) -> Self {
        Self::from(&var)
    }
}

/// A place in the loop nest, where a Func can be computed or stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum LoopLevel {
    #[default]
    Inlined,
    Root,
    /// Inside the loop `var` of one definition of `func` (0 is the pure one), or of each that has such a loop.
    At {
        func: Symbol,
        var: LoopVar,
        definition: Option<usize>,
    },
    /// A place that can be given after the directive that uses it.
    Late(LateLevel),
}

/// A shared cell that holds a [`LoopLevel`]. Two are equal when they are the same cell.
#[derive(Clone, Debug, Default)]
pub struct LateLevel(Arc<Mutex<Option<LoopLevel>>>);

impl LateLevel {
    /// The place that it was last set to, which is never itself late.
    pub fn get(&self) -> Option<LoopLevel> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Takes the place that `level` names now.
    pub fn set(&self, level: &LoopLevel) {
        let now = level.settled().ok();
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = now;
        crate::revision::changed();
    }
}

impl PartialEq for LateLevel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl LoopLevel {
    /// The loop `var` of each definition of `func` that has one.
    pub fn at(func: &Symbol, var: impl Into<LoopVar>) -> Self {
        Self::At { func: func.with_owner(None), var: var.into(), definition: None }
    }

    /// The place that this names now.
    pub fn settled(&self) -> Result<LoopLevel> {
        let Self::Late(cell) = self else { return Ok(self.clone()) };
        cell.get().ok_or_else(|| error!(Schedule, "this LoopLevel was never given a place; call set() on it first"))
    }
}

/// One dimension of a split or a tile. `outer` or `inner` may take over the name `old`.
#[derive(Clone, Debug, PartialEq)]
pub struct Cut {
    pub old: LoopVar,
    pub outer: LoopVar,
    pub inner: LoopVar,
    pub factor: Expr,
}

/// A `tail` of `None` is chosen automatically, and an `api` of `None` is the target's default.
#[derive(Clone, Debug, PartialEq)]
pub enum Directive {
    Split {
        cut: Cut,
        tail: Option<Tail>,
    },
    /// Splits each dimension, and puts all the inner loops inside all the outer ones.
    Tile {
        cuts: Vec<Cut>,
        tail: Option<Tail>,
    },
    Fuse {
        inner: LoopVar,
        outer: LoopVar,
        fused: LoopVar,
    },
    /// Innermost first.
    Reorder(Vec<LoopVar>),
    Rename {
        old: LoopVar,
        new: LoopVar,
    },
    Serial(LoopVar),
    /// With a factor, `var` names the outer loop afterwards, which is the parallel one.
    Parallel {
        var: LoopVar,
        factor: Option<Expr>,
        tail: Option<Tail>,
    },
    /// With a factor, `var` names the outer loop afterwards, and the inner one is vectorised.
    Vectorize {
        var: LoopVar,
        factor: Option<Expr>,
        tail: Option<Tail>,
    },
    /// With a factor, `var` names the outer loop afterwards, and the inner one is unrolled.
    Unroll {
        var: LoopVar,
        factor: Option<Expr>,
        tail: Option<Tail>,
    },
    /// `gpu_blocks`, `gpu_threads` and `gpu`.
    Gpu {
        blocks: Vec<LoopVar>,
        threads: Vec<LoopVar>,
        api: Option<DeviceApi>,
    },
    GpuLanes {
        var: LoopVar,
        api: Option<DeviceApi>,
    },
    GpuTile {
        cuts: Vec<Cut>,
        tail: Option<Tail>,
        api: Option<DeviceApi>,
    },
    GpuSingleThread {
        api: Option<DeviceApi>,
    },
    Partition {
        var: LoopVar,
        policy: Partition,
    },
    PartitionAll(Partition),
    /// `trusted` takes the user's word that the update is associative.
    Atomic {
        trusted: bool,
    },
    AllowRaceConditions,
    Prefetch {
        source: Symbol,
        at: LoopVar,
        from: LoopVar,
        offset: Expr,
    },
    /// Shares loops with another Func's stage, from the outermost down to `level`. `align` applies to the loop
    /// that it names, or to all if it names none.
    ComputeWith {
        level: LoopLevel,
        align: Vec<(Option<LoopVar>, LoopAlign)>,
    },
    Specialize(Expr),
    SpecializeFail(String),
    /// Made by [`Schedules::rfactor`](super::Schedules::rfactor).
    Rfactor {
        preserved: Vec<(LoopVar, LoopVar)>,
        intermediate: Symbol,
    },
    Unscheduled,

    /// `compute_at`, `compute_root` and `compute_inline`. This and the rest are about the Func as a whole.
    ComputeAt(LoopLevel),
    StoreAt(LoopLevel),
    HoistStorage(LoopLevel),
    /// `bound`, or `bound_extent` without a `min`.
    Bound {
        var: LoopVar,
        min: Option<Expr>,
        extent: Option<Expr>,
    },
    /// `align_bounds`, or `align_extent` without a `remainder`.
    AlignBounds {
        var: LoopVar,
        modulus: Expr,
        remainder: Option<Expr>,
    },
    Estimate {
        var: LoopVar,
        min: Expr,
        extent: Expr,
    },
    /// Innermost first.
    ReorderStorage(Vec<LoopVar>),
    AlignStorage {
        var: LoopVar,
        alignment: Expr,
    },
    BoundStorage {
        var: LoopVar,
        bound: Expr,
    },
    FoldStorage {
        var: LoopVar,
        extent: Expr,
        forward: bool,
    },
    StoreIn(Memory),
    Async,
    RingBuffer(Expr),
    Memoize {
        eviction_key: Option<Expr>,
    },
    TraceLoads,
    TraceStores,
    TraceRealizations,
    TraceTag(String),
    DebugToFile(String),
    /// Made by [`Schedules::wrap`](super::Schedules::wrap). With no consumers, it is for all.
    In {
        consumers: Vec<Symbol>,
        wrapper: Symbol,
    },
    /// Made by [`Schedules::clone_in`](super::Schedules::clone_in).
    CloneIn {
        consumers: Vec<Symbol>,
        clone: Symbol,
    },
}

/// A definition (0 is the pure one), or a specialisation of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct StagePath {
    pub definition: usize,
    /// Which specialisation, at each depth.
    pub branches: Vec<usize>,
}

impl StagePath {
    pub const PURE: Self = Self { definition: 0, branches: Vec::new() };

    pub fn update(index: usize) -> Self {
        Self { definition: index.saturating_add(1), branches: Vec::new() }
    }
}

/// A directive as the user gave it. Where it was written does not count in a comparison.
#[derive(Clone, Debug)]
pub struct Applied {
    pub stage: StagePath,
    pub directive: Directive,
    pub location: Location,
}

impl PartialEq for Applied {
    fn eq(&self, other: &Self) -> bool {
        self.stage == other.stage && self.directive == other.directive
    }
}

impl Directive {
    /// Whether it is about the loops of one stage, and not about the Func as a whole.
    pub fn is_for_stage(&self) -> bool {
        use Directive::*;
        !matches!(
            self,
            ComputeAt(_)
                | StoreAt(_)
                | HoistStorage(_)
                | Bound { .. }
                | AlignBounds { .. }
                | Estimate { .. }
                | In { .. }
                | CloneIn { .. }
                | Memoize { .. }
                | TraceLoads
                | TraceStores
                | TraceRealizations
                | TraceTag(_)
                | DebugToFile(_)
        ) && !self.is_for_storage()
    }

    /// Whether it says how the Func's memory is laid out or managed.
    pub fn is_for_storage(&self) -> bool {
        use Directive::*;
        matches!(
            self,
            ReorderStorage(_)
                | AlignStorage { .. }
                | BoundStorage { .. }
                | FoldStorage { .. }
                | StoreIn(_)
                | Async
                | RingBuffer(_)
        )
    }

    /// The Func that it made.
    pub fn derived(&self) -> Option<&Symbol> {
        match self {
            Self::In { wrapper: made, .. }
            | Self::CloneIn { clone: made, .. }
            | Self::Rfactor { intermediate: made, .. } => Some(made),
            _ => None,
        }
    }

    /// If it made a wrapper or clone, the Funcs that are to call that.
    pub fn consumers(&self) -> Option<&[Symbol]> {
        match self {
            Self::In { consumers, .. } | Self::CloneIn { consumers, .. } => Some(consumers),
            _ => None,
        }
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        use Directive::*;
        match self {
            Split { cut, .. } => vec![&mut cut.factor],
            Tile { cuts, .. } | GpuTile { cuts, .. } => cuts.iter_mut().map(|cut| &mut cut.factor).collect(),
            Parallel { factor: expr, .. }
            | Vectorize { factor: expr, .. }
            | Unroll { factor: expr, .. }
            | Memoize { eviction_key: expr } => expr.iter_mut().collect(),
            Prefetch { offset: expr, .. }
            | Specialize(expr)
            | AlignStorage { alignment: expr, .. }
            | BoundStorage { bound: expr, .. }
            | FoldStorage { extent: expr, .. }
            | RingBuffer(expr) => vec![expr],
            Bound { min, extent, .. } => min.iter_mut().chain(extent).collect(),
            AlignBounds { modulus, remainder, .. } => [modulus].into_iter().chain(remainder).collect(),
            Estimate { min, extent, .. } => vec![min, extent],
            _ => Vec::new(),
        }
    }
}
