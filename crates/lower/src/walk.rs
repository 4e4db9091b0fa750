//! Questions about statements, and rewrites of them, that several passes need.

use std::convert::Infallible;

use kallitype_arith::Simplifier;
use kallitype_ir::{
    Allocation, Expr, ExprSet, Instruction, Loop, LoopKind, Op, Request, Rewriter, Stmt, Store, Symbol, Traits,
};

use crate::exprs::buffer_read_by;

pub fn is_loop_of_kind(stmt: &Stmt, kind: LoopKind) -> bool {
    matches!(stmt, Stmt::For(nest) if nest.kind == kind)
}

pub fn is_vector_loop(stmt: &Stmt) -> bool {
    is_loop_of_kind(stmt, LoopKind::Vectorized)
}

pub fn is_block_loop(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::For(Loop { kind: LoopKind::GpuBlock(..), .. }))
}

/// Whether a statement loops over a GPU's blocks, threads or lanes.
pub fn is_gpu_loop(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::For(Loop { kind: LoopKind::GpuBlock(..) | LoopKind::GpuThread(_) | LoopKind::GpuLane, .. }))
}

/// Whether every thread of a block must run a statement, and at the same point: a barrier, or one with a shuffle.
pub fn is_collective(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Store(store) if store.value.has(Traits::WARP)) || *stmt == Stmt::Barrier
}

/// Whether a statement is a condition that is expected to hold, as that of a tail is.
pub fn is_guard(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::If { condition, .. } if *condition.op() == Op::Likely)
}

pub fn is_let(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Let(..))
}

pub fn is_free_of(stmt: &Stmt, buffer: &Symbol) -> bool {
    matches!(stmt, Stmt::Free(freed) if freed == buffer)
}

pub fn is_allocation_of(stmt: &Stmt, buffer: &Symbol) -> bool {
    matches!(stmt, Stmt::Allocate(allocation) if allocation.buffer == *buffer)
}

/// The variables that a statement binds for the rest of its list.
pub fn variables_bound_by(stmt: &Stmt) -> Vec<&Symbol> {
    match stmt {
        Stmt::Let(symbol, _) => vec![symbol],
        Stmt::Request(Request { results, .. }) | Stmt::Instruction(Instruction { results, .. }) => {
            results.iter().map(|(symbol, _)| symbol).collect()
        }
        _ => Vec::new(),
    }
}

/// The number of iterations of a loop that counts from zero to a constant.
pub fn constant_trip_count(nest: &Loop) -> Option<i64> {
    nest.end.as_i64().filter(|_| nest.begin.as_i64() == Some(0))
}

/// The size of an allocation whose extents are constants.
pub fn constant_bytes(allocation: &Allocation) -> Option<u64> {
    Some(allocation.constant_len()?.saturating_mul(allocation.ty.bytes() as u64))
}

/// Whether `test` holds for `stmt`, or for a statement inside it.
pub fn is_or_contains(stmt: &Stmt, test: impl FnMut(&Stmt) -> bool) -> bool {
    any_stmt(std::slice::from_ref(stmt), test)
}

/// Whether `test` holds for a statement of `body`, at any depth.
pub fn any_stmt(body: &[Stmt], mut test: impl FnMut(&Stmt) -> bool) -> bool {
    Stmt::any(body, &mut test)
}

/// Whether `test` holds for a whole expression of a statement of `body`, at any depth.
pub fn any_expr(body: &[Stmt], mut test: impl FnMut(&Expr) -> bool) -> bool {
    any_stmt(body, |stmt| stmt.exprs().into_iter().any(&mut test))
}

/// Whether a statement's own expressions read memory.
pub fn reads_memory(stmt: &Stmt) -> bool {
    stmt.exprs().iter().any(|expr| expr.has(Traits::READ))
}

/// Shows `enter` each node of a statement's own expressions that is not in `seen`. It returns whether to go inside.
pub fn visit_own_nodes(stmt: &Stmt, seen: &mut ExprSet, mut enter: impl FnMut(&Expr) -> bool) {
    for expr in stmt.exprs() {
        expr.visit_unseen(seen, &mut enter);
    }
}

/// Shows `enter` each distinct node of all the expressions in `body`. It returns whether to go inside.
pub fn visit_nodes(body: &[Stmt], mut enter: impl FnMut(&Expr) -> bool) {
    let mut seen = ExprSet::default();
    Stmt::visit_all(body, &mut |stmt| visit_own_nodes(stmt, &mut seen, &mut enter));
}

/// The distinct `Op::Element` nodes in some expressions, outermost first.
pub fn elements_in<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<Expr> {
    let mut seen = ExprSet::default();
    let mut elements = Vec::new();
    for expr in exprs {
        expr.visit_unseen(&mut seen, |node| {
            if buffer_read_by(node).is_some() {
                elements.push(node.clone());
            }
            node.has(Traits::READ)
        });
    }
    elements
}

/// The elements of buffers that a statement's own expressions read.
pub fn elements_read_by(stmt: &Stmt) -> Vec<Expr> {
    elements_in(stmt.exprs())
}

/// The elements of buffers that `body` reads, at any depth.
pub fn elements_read_in(body: &[Stmt]) -> Vec<Expr> {
    let mut exprs = Vec::new();
    Stmt::visit_all(body, &mut |stmt| exprs.extend(stmt.exprs()));
    elements_in(exprs)
}

/// Whether `body` could run under a mask, on a processor that masks lanes of at least so many bits.
pub fn can_be_masked(body: &[Stmt], narrowest_masked_lane: Option<u8>) -> bool {
    let is_wide_enough = |value: &Expr| narrowest_masked_lane.is_some_and(|bits| value.ty().bits.max(8) >= bits);
    let is_obstacle = |stmt: &Stmt| match stmt {
        Stmt::Store(store) => !is_wide_enough(&store.value),
        other => matches!(other, Stmt::Request(_)),
    };
    let mut has_obstacle = narrowest_masked_lane.is_none() || any_stmt(body, is_obstacle);
    visit_nodes(body, |node| {
        // A C function is not to see what idle lanes hold.
        has_obstacle |= matches!(node.op(), Op::Extern(_)) || buffer_read_by(node).is_some() && !is_wide_enough(node);
        !has_obstacle
    });
    !has_obstacle
}

/// Replaces a statement's own expressions, and not those of the statements inside it.
pub fn map_own_exprs(stmt: &mut Stmt, mut change: impl FnMut(&Expr) -> Expr) {
    for expr in stmt.exprs_mut() {
        *expr = change(expr);
    }
}

/// Replaces a variable throughout `body`, and simplifies what that changes.
pub fn substitute(arith: &mut Simplifier, body: &mut [Stmt], var: &Symbol, value: Expr) {
    let values = [(var.clone(), value)];
    Stmt::map_exprs(body, |expr| arith.substitute(expr, &values));
}

/// Gives each read, store and prefetch in `body` the coordinates that `change` returns for it, if it returns any.
pub fn readdress(body: &mut [Stmt], change: impl Fn(&Symbol, &[Expr]) -> Option<Vec<Expr>>) {
    let change_read = |expr: Expr| match buffer_read_by(&expr).and_then(|buffer| change(buffer, expr.args())) {
        Some(coordinates) => expr.with_args(coordinates),
        None => expr,
    };
    let mut reads = Rewriter::new(|expr| expr.has(Traits::READ), change_read);
    Stmt::edit_all(body, &mut |stmt| {
        map_own_exprs(stmt, |expr| reads.apply(expr));
        if let Stmt::Store(Store { buffer, index, .. }) | Stmt::Prefetch { buffer, index, .. } = stmt
            && let Some(coordinates) = change(buffer, index)
        {
            *index = coordinates;
        }
    });
}

/// Sends each read of `old` in `body`, and each store to it, to `new`.
pub fn rename_buffer(body: &mut [Stmt], old: &Symbol, new: &Symbol) {
    let rename_read = |expr: Expr| {
        if buffer_read_by(&expr) == Some(old) {
            Expr::new(expr.ty(), Op::Element(new.clone()), expr.args().iter().cloned())
        } else {
            expr
        }
    };
    let mut reads = Rewriter::new(|expr| expr.has(Traits::READ), rename_read);
    Stmt::edit_all(body, &mut |stmt| {
        map_own_exprs(stmt, |expr| reads.apply(expr));
        if let Stmt::Store(store) = stmt
            && store.buffer == *old
        {
            store.buffer = new.clone();
        }
    });
}

/// Runs `work` on each list directly inside `stmt`, with what is known there assumed.
pub fn within(arith: &mut Simplifier, stmt: &mut Stmt, mut work: impl FnMut(&mut Simplifier, &mut Vec<Stmt>)) {
    let Ok(()) = arith.within(stmt, |arith, body| {
        work(arith, body);
        Ok::<_, Infallible>(())
    });
}
