//! What partitioning knows of the loops around a list of statements.

use kallitype_arith::{conjuncts, sub};
use kallitype_ir::{Expr, Interval, Loop, LoopKind, Partition, Symbol};

/// A serial loop this short belongs to the interior or the border as a whole.
const SHORT_LOOP: i64 = 16;
/// Two warps.
const SHORT_ROW_OF_THREADS: i64 = 64;

/// Where a list of statements is.
#[derive(Clone)]
pub struct Place {
    /// The variable of the innermost loop around it.
    pub loop_var: Option<Symbol>,
    pub policy: Partition,
    pub on_gpu: bool,
    /// Whether no loop but those of a GPU's grid is around it in its kernel.
    pub is_whole_thread: bool,
    /// The loops over the threads of a block, with their ranges.
    pub threads: Vec<(Symbol, Interval)>,
    /// As [`Target::narrowest_masked_lane`](kallitype_ir::Target::narrowest_masked_lane) gives it.
    pub narrowest_masked_lane: Option<u8>,
    pub in_lanes: bool,
    /// Whether the list is one side of a choice that has been tried as a whole.
    pub in_branch: bool,
    /// Whether that innermost loop is unrolled. Its scalar clamps are then hoisted, or were weighed with the whole tile.
    pub in_unrolled: bool,
    /// In a tile at the border, the short loops over its rows of vectors. They get an interior of their own.
    pub strips: Vec<Symbol>,
}

impl Place {
    /// Whether `expr` changes in the innermost loop around the list. A GPU's thread works it out in any case.
    pub fn varies(&self, expr: &Expr) -> bool {
        self.is_whole_thread || self.loop_var.as_ref().is_none_or(|var| expr.newest() >= var.id())
    }

    /// Whether a condition on a thread's whole work tests its place in a short row, so that warps would run both sides.
    pub fn divides_warps(&self, condition: &Expr) -> bool {
        let Some((thread, range)) = self.threads.last().filter(|_| self.is_whole_thread) else { return false };
        let is_of_place =
            |test: &Expr| test.mentions(thread) && !test.any(|it| it.as_var().is_some_and(|v| v != thread));
        range.max.as_i64().is_some_and(|last| last < SHORT_ROW_OF_THREADS)
            && conjuncts(condition).iter().any(is_of_place)
    }

    /// As [`is_small`], but for the strips.
    pub fn keeps_whole(&self, nest: &Loop) -> bool {
        is_small(nest) && !self.strips.contains(&nest.var)
    }
}

/// Whether all the iterations of a loop go to the interior or to the border together.
pub fn is_small(nest: &Loop) -> bool {
    match nest.kind {
        LoopKind::Vectorized | LoopKind::Unrolled => true,
        LoopKind::Serial => sub(&nest.end, &nest.begin).as_i64().is_some_and(|extent| extent <= SHORT_LOOP),
        _ => false,
    }
}
