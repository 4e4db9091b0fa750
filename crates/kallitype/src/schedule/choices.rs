//! The small values that directives take.

use kallitype_ir as ir;
use kallitype_lang::plan;
use kallitype_lang::schedule::LoopVar;

use crate::list::list_trait;
use crate::{RVar, Result, Var};

/// The name of a loop: a [`Var`] or an [`RVar`].
#[derive(Clone, Debug)]
pub struct Loop(pub(super) Result<LoopVar>);

impl From<Var> for Loop {
    fn from(var: Var) -> Self {
        Self(Ok(var.0.into()))
    }
}

impl From<RVar> for Loop {
    fn from(var: RVar) -> Self {
        Self(var.0.map(LoopVar::from))
    }
}

impl From<&RVar> for Loop {
    fn from(var: &RVar) -> Self {
        var.clone().into()
    }
}

list_trait! {
    /// Any number of loops: `x`, `(x, &r)`, `[x, y]`, a slice or a `Vec`.
    Loops of Loop
}

/// What a split does when its factor does not divide the extent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tail {
    /// The fastest that is right for the stage. It works at every size.
    #[default]
    Auto,
    /// Computes past the end. An output must be a multiple of the factor.
    RoundUp,
    /// Tests each point of the last tile, and skips those past the end.
    GuardWithIf,
    /// The same as `GuardWithIf`.
    Predicate,
    /// As `GuardWithIf`, for a pure loop that is not inside the tile of an earlier split.
    PredicateLoads,
    /// As `GuardWithIf`, for a pure loop.
    PredicateStores,
    /// Moves the last tile back, so that some points are computed twice. Only for pure definitions.
    ShiftInwards,
    /// As `GuardWithIf`, for a pure loop, if no loop from the same variable is parallel.
    ShiftInwardsAndBlend,
    /// The same as `ShiftInwardsAndBlend`.
    RoundUpAndBlend,
}

/// Where a Func's values are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Memory {
    /// Chosen from the size, and from the loops that it is inside.
    #[default]
    Auto,
    /// The heap, or a GPU's global memory.
    Heap,
    /// The stack of the thread.
    Stack,
    /// Registers. The size must be a constant.
    Register,
    /// The memory that the threads of a GPU block share.
    GpuShared,
    /// The same, for a Func that only copies. On CUDA the copy is asynchronous.
    GpuSharedAsync,
    /// The registers of all the threads of a GPU block, as matrix instructions want them.
    GpuFragment,
    /// The tile registers of x86, while products are added to it.
    AmxTile,
}

/// Whether a loop is split into an interior with no clamps and a border.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Partition {
    /// Where the compiler expects it to pay.
    #[default]
    Auto,
    /// Never, which gives less code.
    Never,
    /// Wherever it can be.
    Always,
}

/// How the iterations of loops that [`Stage::compute_with`](crate::Stage::compute_with) shares line up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Align {
    /// The compiler's choice.
    #[default]
    Auto,
    /// The first iterations run together.
    Start,
    /// The last iterations run together.
    End,
    /// Iterations with the same coordinate run together.
    Coordinates,
}

impl Tail {
    pub(super) fn lang(self) -> Option<plan::Tail> {
        Some(match self {
            Self::Auto => return None,
            Self::RoundUp => plan::Tail::RoundUp,
            Self::GuardWithIf => plan::Tail::GuardWithIf,
            Self::Predicate => plan::Tail::Predicate,
            Self::PredicateLoads => plan::Tail::PredicateLoads,
            Self::PredicateStores => plan::Tail::PredicateStores,
            Self::ShiftInwards => plan::Tail::ShiftInwards,
            Self::ShiftInwardsAndBlend => plan::Tail::ShiftInwardsAndBlend,
            Self::RoundUpAndBlend => plan::Tail::RoundUpAndBlend,
        })
    }
}

impl Memory {
    pub(super) fn ir(self) -> ir::Memory {
        match self {
            Self::Auto => ir::Memory::Auto,
            Self::Heap => ir::Memory::Heap,
            Self::Stack => ir::Memory::Stack,
            Self::Register => ir::Memory::Register,
            Self::GpuShared => ir::Memory::GpuShared,
            Self::GpuSharedAsync => ir::Memory::GpuSharedAsync,
            Self::GpuFragment => ir::Memory::GpuFragment,
            Self::AmxTile => ir::Memory::AmxTile,
        }
    }
}

impl Partition {
    pub(super) fn ir(self) -> ir::Partition {
        match self {
            Self::Auto => ir::Partition::Auto,
            Self::Never => ir::Partition::Never,
            Self::Always => ir::Partition::Always,
        }
    }
}

impl Align {
    pub(super) fn lang(self) -> plan::LoopAlign {
        match self {
            Self::Auto => plan::LoopAlign::Auto,
            Self::Start => plan::LoopAlign::AlignStart,
            Self::End => plan::LoopAlign::AlignEnd,
            Self::Coordinates => plan::LoopAlign::NoAlign,
        }
    }
}
