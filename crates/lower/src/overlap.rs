//! Overlaps memory traffic with arithmetic, by spreading prefetches over the iterations of a heavy loop.
//!
//! Stages that share a loop over rows leave memory idle while the heavy one computes. The nest ends such a loop's body
//! with *hints*: loops of prefetches along the next rows, one element at a time. A hint never runs as it stands. It
//! moves into the heaviest vectorised loop of its list, or is dropped.
//!
//! ```text
//! for x in 0..n { vectorized { heavy[x] = ... } }
//! hint i in 0..w { prefetch in[i, y + 1] }
//! ```
//!
//! becomes
//!
//! ```text
//! for x in 0..n { vectorized { heavy[x] = ... }  prefetch in[x * (w / n), y + 1] }
//! ```

use kallitype_arith::{Simplifier, sub};
use kallitype_ir::{Expr, ExprSet, Loop, LoopKind, LoopRole, Result, Stmt, Symbol, deep};

use crate::context::Context;
use crate::exprs::{buffer_read_by, index_var};
use crate::walk::{any_stmt, is_vector_loop, substitute, visit_own_nodes};

/// A loop has time to spare for prefetches only if it does this many operations for each.
const OPERATIONS_PER_PREFETCH: usize = 3;

pub fn spread_prefetches(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    spread_in_list(&mut cx.arith, body);
    Ok(())
}

fn spread_in_list(arith: &mut Simplifier, body: &mut Vec<Stmt>) {
    let is_hint = |stmt: &mut Stmt| matches!(stmt, Stmt::For(Loop { role: LoopRole::PrefetchHint, .. }));
    let hints: Vec<Stmt> = body.extract_if(.., is_hint).collect();
    for inner in body.iter_mut().flat_map(Stmt::bodies_mut) {
        deep(|| spread_in_list(arith, inner));
    }
    if hints.is_empty() {
        return;
    }
    let mut row_loops = Vec::new();
    find_row_loops(body, &mut row_loops);
    if let Some(heaviest) = row_loops.into_iter().max_by_key(|nest| Work::of(&nest.body).operations) {
        move_hints_into(arith, heaviest, hints);
    }
}

fn move_hints_into(arith: &mut Simplifier, row_loop: &mut Loop, hints: Vec<Stmt>) {
    let work = Work::of(&row_loop.body);
    let mut spare_operations = work.operations;
    let trip_count = arith.max(&sub(&row_loop.end, &row_loop.begin), &Expr::index(1));
    let iteration = sub(&index_var(&row_loop.var), &row_loop.begin);
    for hint in hints {
        let Stmt::For(Loop { var, end, body: mut prefetches, .. }) = hint else { continue };
        // The processor's own prefetcher keeps up with what the heavy loop streams itself.
        prefetches.retain(|stmt| matches!(stmt, Stmt::Prefetch { buffer, .. } if !work.buffers.contains(buffer)));
        let cost = prefetches.len() * OPERATIONS_PER_PREFETCH;
        if cost > spare_operations {
            continue;
        }
        spare_operations -= cost;
        let step = arith.div(&end, &trip_count);
        let position = arith.mul(&iteration, &step);
        substitute(arith, &mut prefetches, &var, position);
        row_loop.body.append(&mut prefetches);
    }
}

/// The innermost serial loops of unknown length that have vectors inside.
fn find_row_loops<'a>(body: &'a mut [Stmt], found: &mut Vec<&'a mut Loop>) {
    let is_long = |stmt: &Stmt| matches!(stmt, Stmt::For(nest) if !nest.end.is_const());
    for stmt in body {
        let is_row =
            is_long(stmt) && stmt.bodies().all(|inner| !any_stmt(inner, is_long) && any_stmt(inner, is_vector_loop));
        if !is_row {
            for inner in stmt.bodies_mut() {
                deep(|| find_row_loops(inner, found));
            }
        } else if let Stmt::For(nest) = stmt
            && nest.kind == LoopKind::Serial
        {
            found.push(nest);
        }
    }
}

/// What one iteration of a loop does, apart from working out addresses.
#[derive(Default)]
struct Work {
    operations: usize,
    /// Those that it reads or writes.
    buffers: Vec<Symbol>,
}

impl Work {
    fn of(body: &[Stmt]) -> Self {
        let mut work = Self::default();
        let mut seen = ExprSet::default();
        Stmt::visit_all(body, &mut |stmt| {
            if let Stmt::Store(store) = stmt {
                work.buffers.push(store.buffer.clone());
            }
            visit_own_nodes(stmt, &mut seen, |node| {
                if let Some(buffer) = buffer_read_by(node) {
                    work.buffers.push(buffer.clone());
                }
                let is_value = !node.ty().is_index();
                if is_value && !node.args().is_empty() {
                    work.operations += 1;
                }
                is_value
            });
        });
        work
    }
}
