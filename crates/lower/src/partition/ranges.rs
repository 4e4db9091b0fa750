//! Moves tests out of serial loops and into their bounds.

use kallitype_arith::{Linear, Simplifier, add, conjuncts, offset, scale, sub};
use kallitype_ir::{Expr, Loop, LoopKind, Op, Partition, Rewriter, Stmt, Symbol, Traits};

use super::place::is_small;
use crate::exprs::index_var;
use crate::walk::any_stmt;

/// The iterations from `first` up to but not including `last`, provided that `invariant` holds.
pub struct Solution {
    pub first: Expr,
    pub last: Expr,
    pub invariant: Expr,
}

/// How a `ShiftInwards` tail keeps its last tile inside: `start` is `min(likely(step × var), limit)`.
pub struct TailShift {
    pub start: Expr,
    pub step: i64,
    pub limit: Expr,
}

/// The part of `begin..end` in which `condition` holds.
pub fn solve(arith: &mut Simplifier, var: &Symbol, condition: &Expr, begin: &Expr, end: &Expr) -> Option<Solution> {
    let mut first = begin.clone();
    let mut last = end.clone();
    let mut invariant = Expr::bool(true);
    for part in conjuncts(condition) {
        if part.newest() < var.id() {
            invariant = arith.and(&invariant, &part);
        } else if !arith.narrow(var, &part, &mut first, &mut last) {
            return None;
        }
    }
    Some(Solution { first, last, invariant })
}

/// Turns a serial loop that only chooses between interior and border into a loop over each.
pub fn split_range(arith: &mut Simplifier, nest: &Loop) -> Option<Vec<Stmt>> {
    let ([Stmt::If { condition, then, otherwise }], LoopKind::Serial) = (nest.body.as_slice(), nest.kind) else {
        return None;
    };
    if *condition.op() != Op::Likely || otherwise.is_empty() {
        return None;
    }
    let Solution { mut first, last, invariant } = solve(arith, &nest.var, condition, &nest.begin, &nest.end)?;
    let over = |begin: &Expr, end: &Expr, body: &Vec<Stmt>| Stmt::serial(&nest.var, begin, end, body.clone());
    let has_prologue = first != nest.begin;
    if has_prologue {
        first = arith.min(&first, &nest.end);
    }
    let last = arith.max(&last, &first);
    let last = arith.select(&invariant, &last, &first);
    if !has_prologue {
        return Some(vec![over(&first, &last, then), over(&last, &nest.end, otherwise)]);
    }
    // Two iterations of one loop run the border before and after the interior, in order and from one copy.
    let side = nest.outer_var.clone()?;
    let is_before = arith.le(&index_var(&side), &Expr::index(0));
    let border =
        over(&arith.select(&is_before, &nest.begin, &last), &arith.select(&is_before, &first, &nest.end), otherwise);
    let body = vec![border, Stmt::when(is_before, vec![over(&first, &last, then)])];
    Some(vec![Stmt::serial(&side, &Expr::index(0), &Expr::index(2), body)])
}

/// Runs the shifted last iteration of an innermost loop as a second phase of the same body, so that the addresses in
/// that body advance by a constant step.
pub fn peel_shifted_tail(arith: &mut Simplifier, nest: &Loop) -> Option<Stmt> {
    let is_innermost = !any_stmt(&nest.body, |stmt| matches!(stmt, Stmt::For(inner) if !is_small(inner)));
    if nest.kind != LoopKind::Serial || nest.partition == Partition::Never || is_small(nest) || !is_innermost {
        return None;
    }
    let var = index_var(&nest.var);
    let TailShift { start: shifted, step, limit } = find_shift(nest)?;
    let unshifted = offset(&arith.div(&limit, &Expr::index(step)), 1);
    if nest.begin.as_i64() != Some(0) || !arith.proves_le(&nest.end, &offset(&unshifted, 1)) {
        return None;
    }
    let unshifted = arith.min(&unshifted, &nest.end);
    let unshifted = arith.max(&unshifted, &nest.begin);

    let side = nest.outer_var.clone()?;
    let phase = index_var(&side);
    let is_first = arith.le(&phase, &Expr::index(0));
    let correction = arith.select(&is_first, &Expr::index(0), &sub(&limit, &scale(&unshifted, step)));
    let steady = add(&scale(&var, step), &correction);
    let mut body = nest.body.clone();
    let mut replace =
        Rewriter::new(|expr| expr.has(Traits::LIKELY), |expr| if expr == shifted { steady.clone() } else { expr });
    Stmt::map_exprs(&mut body, |expr| replace.apply(expr));
    let begin = arith.select(&is_first, &nest.begin, &unshifted);
    let end = arith.select(&is_first, &unshifted, &nest.end);
    let phases = offset(&sub(&nest.end, &unshifted), 1);
    Some(Stmt::serial(&side, &Expr::index(0), &phases, vec![Stmt::serial(&nest.var, &begin, &end, body)]))
}

pub fn find_shift(nest: &Loop) -> Option<TailShift> {
    let var = index_var(&nest.var);
    let as_shift = |expr: &Expr| {
        let (Op::Min, [start, limit]) = expr.parts() else { return None };
        let (Op::Likely, [start]) = start.parts() else { return None };
        let step = Linear::of(start).coefficient(&var);
        let is_shift =
            step > 0 && *start == scale(&var, step) && limit.newest() < var.newest() && !limit.has(Traits::READ);
        is_shift.then(|| TailShift { start: expr.clone(), step, limit: limit.clone() })
    };
    let mut shift = None;
    any_stmt(&nest.body, |stmt| {
        stmt.exprs().iter().any(|expr| {
            expr.visit(|part| {
                shift = shift.take().or_else(|| as_shift(part));
                shift.is_none() && part.has(Traits::LIKELY) && part.newest() >= var.newest()
            });
            shift.is_some()
        })
    });
    shift
}
