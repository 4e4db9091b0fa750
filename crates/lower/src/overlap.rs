//! Overlaps memory traffic with arithmetic, by spreading prefetches over the iterations of a heavy loop.
//!
//! A hint is a loop of prefetches along some rows, one element at a time, at the end of a list of statements. It
//! never runs as it stands: it moves into the heaviest vectorised loop of that list, or is dropped.

use kallitype_arith::{Simplifier, sub};
use kallitype_ir::{Expr, ExprSet, Loop, LoopKind, LoopRole, Op, Result, Stmt, Symbol, Type, deep};

use crate::context::Context;

/// A loop has time to spare for prefetches only if it does this many operations for each.
const OPERATIONS_PER_PREFETCH: usize = 3;

pub fn hint(position: Symbol, length: Expr, prefetches: Vec<Stmt>) -> Stmt {
    let along_row = Loop::new(&position, &Expr::index(0), &length, LoopKind::Serial, prefetches);
    Stmt::For(Loop { role: LoopRole::PrefetchHint, ..along_row })
}

fn is_hint(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::For(Loop { role: LoopRole::PrefetchHint, .. }))
}

pub fn spread_prefetches(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    spread(&mut cx.arith, body);
    Ok(())
}

fn spread(arith: &mut Simplifier, body: &mut Vec<Stmt>) {
    let hints: Vec<Stmt> = body.extract_if(.., |stmt| is_hint(stmt)).collect();
    body.iter_mut().flat_map(Stmt::bodies_mut).for_each(|inner| deep(|| spread(arith, inner)));
    if hints.is_empty() {
        return;
    }
    let mut rows = Vec::new();
    row_loops(body, &mut rows);
    let Some(((mut spare, streamed), heaviest)) =
        rows.into_iter().map(|nest| (work(&nest.body), nest)).max_by_key(|((operations, _), _)| *operations)
    else {
        return;
    };
    let trips = arith.max(&sub(&heaviest.end, &heaviest.begin), &Expr::index(1));
    for hint in hints {
        let Stmt::For(Loop { var, end, body: mut prefetches, .. }) = hint else { continue };
        // The processor's own prefetcher keeps up with what the heavy loop streams itself.
        prefetches.retain(|stmt| matches!(stmt, Stmt::Prefetch { buffer, .. } if !streamed.contains(buffer)));
        let Some(left) = spare.checked_sub(prefetches.len() * OPERATIONS_PER_PREFETCH) else { continue };
        spare = left;
        let step = arith.div(&end, &trips);
        let position = [(var, arith.mul(&sub(&Expr::var(Type::INDEX, &heaviest.var), &heaviest.begin), &step))];
        Stmt::map_exprs(&mut prefetches, |expr| arith.substitute(expr, &position));
        heaviest.body.append(&mut prefetches);
    }
}

/// The innermost loops of unknown length that have vectors inside.
fn row_loops<'a>(body: &'a mut [Stmt], found: &mut Vec<&'a mut Loop>) {
    let is_long = |stmt: &Stmt| matches!(stmt, Stmt::For(nest) if !nest.end.is_const());
    let is_vector = |stmt: &Stmt| matches!(stmt, Stmt::For(nest) if nest.kind == LoopKind::Vectorized);
    for stmt in body {
        let is_row = is_long(stmt)
            && stmt.bodies().all(|inner| {
                !Stmt::any(inner, &mut |stmt| is_long(stmt)) && Stmt::any(inner, &mut |stmt| is_vector(stmt))
            });
        if !is_row {
            stmt.bodies_mut().for_each(|inner| deep(|| row_loops(inner, found)));
        } else if let Stmt::For(nest) = stmt
            && nest.kind == LoopKind::Serial
        {
            found.push(nest);
        }
    }
}

/// How many operations `body` has, and the buffers that it touches.
fn work(body: &[Stmt]) -> (usize, Vec<Symbol>) {
    let (mut seen, mut operations, mut buffers) = (ExprSet::default(), 0, Vec::new());
    Stmt::visit_all(body, &mut |stmt| {
        if let Stmt::Store(store) = stmt {
            buffers.push(store.buffer.clone());
        }
        for expr in stmt.exprs() {
            expr.visit_unseen(&mut seen, |part| {
                if let Op::Element(buffer) = part.op() {
                    buffers.push(buffer.clone());
                }
                operations += usize::from(!part.args().is_empty() && !part.ty().is_index());
                !part.ty().is_index()
            });
        }
    });
    (operations, buffers)
}
