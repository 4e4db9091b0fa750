//! Replaces each unrolled loop by copies of its body, and simplifies everything with the constants that appear.
//!
//! The taps of a small stencil are unrolled unasked, since their weights and row addresses can then leave the loops
//! around them.
//!
//! ```text
//! for x in 0..w { for r in 0..2 { out[x] = out[x] + in[x + r] * (r + 1) } }
//! ```
//!
//! becomes
//!
//! ```text
//! for x in 0..w { out[x] = out[x] + in[x];  out[x] = out[x] + in[x + 1] * 2 }
//! ```

use kallitype_ir::{Expr, ExprSet, Loop, LoopKind, LoopRole, Op, Result, Stmt, Symbol, Traits, deep, error};

use crate::context::Context;
use crate::walk::{constant_trip_count, visit_own_nodes};

/// How many operations unrolling may add in all.
const MAX_ADDED_OPERATIONS: u64 = 2_000_000;
/// How many of them each statement counts as, at least.
const STATEMENT_OPERATIONS: u64 = 10;

/// A serial loop is unrolled unasked if it is at most this long, and the copies have at most this many operations.
const SHORT_LOOP: i64 = 16;
const SHORT_LOOP_OPERATIONS: u64 = 400;
/// An operation on a vector counts once for each this many lanes.
const LANES_PER_OPERATION: u64 = 16;

pub fn unroll_loops(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    mark_short_loops(body, false);
    refuse_too_much_growth(cx, body)?;
    *body = cx.arith.simplify_and_unroll(std::mem::take(body), &mut cx.symbols);
    Ok(())
}

/// Marks short loops as unrolled, where they are inside a long one, as `body` is if `is_hot`. Returns the number of
/// operations, if no loop will be left.
fn mark_short_loops(body: &mut [Stmt], is_hot: bool) -> Option<u64> {
    let mut total = Some(0);
    let mut seen = ExprSet::default();
    for stmt in body {
        total = checked_sum(total, Some(count_own_operations(stmt, &mut seen)));
        match stmt {
            Stmt::For(Loop { kind: LoopKind::GpuBlock(..), .. }) | Stmt::Request(_) => total = None,
            Stmt::For(nest) => total = checked_sum(total, deep(|| mark_if_short(nest, is_hot))),
            other => {
                for inner in other.bodies_mut() {
                    total = checked_sum(total, deep(|| mark_short_loops(inner, is_hot)));
                }
            }
        }
    }
    total
}

/// The same, for one loop.
fn mark_if_short(nest: &mut Loop, is_hot: bool) -> Option<u64> {
    let trip_count = constant_trip_count(nest);
    let is_short = trip_count.is_some_and(|count| count <= SHORT_LOOP);
    let per_iteration = mark_short_loops(&mut nest.body, is_hot || !is_short)?;
    let trip_count = trip_count?.unsigned_abs();
    let when_unrolled = (per_iteration + 1).saturating_mul(trip_count);
    let may_unroll = nest.kind == LoopKind::Serial && nest.role == LoopRole::Scheduled;
    if may_unroll && is_hot && is_short && when_unrolled <= SHORT_LOOP_OPERATIONS {
        nest.kind = LoopKind::Unrolled;
    }
    match nest.kind {
        LoopKind::Unrolled => Some(when_unrolled),
        LoopKind::Vectorized => Some(per_iteration * trip_count.div_ceil(LANES_PER_OPERATION)),
        _ => None,
    }
}

/// Leaves out the arithmetic on indices, and stops soon after there are too many to unroll.
fn count_own_operations(stmt: &Stmt, seen: &mut ExprSet) -> u64 {
    let mut count = 0;
    visit_own_nodes(stmt, seen, |node| {
        let is_value = !node.ty().is_index();
        if is_value && !node.args().is_empty() {
            count += 1;
        }
        is_value && count <= SHORT_LOOP_OPERATIONS
    });
    count
}

fn checked_sum(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a?.checked_add(b?)
}

fn refuse_too_much_growth(cx: &Context, body: &[Stmt]) -> Result<()> {
    let mut growth = Growth::default();
    growth.measure(body, 1);
    if growth.added > MAX_ADDED_OPERATIONS
        && let Some(func) = growth.worst_buffer
    {
        let error = error!(
            Limit,
            "unrolling would add {} operations, most of all to {func}, and the limit is {MAX_ADDED_OPERATIONS}. Unroll \
             less, or move what is computed inside the unrolled loops out of them with compute_root or compute_at",
            growth.added
        );
        return Err(cx.funcs.blame(&func, error));
    }
    Ok(())
}

/// The operations that unrolling adds to a body, before the copies share anything.
#[derive(Default)]
struct Growth {
    added: u64,
    most_for_one_store: u64,
    /// The buffer of that store.
    worst_buffer: Option<Symbol>,
    /// The variables of the unrolled loops around what is being measured.
    unrolled: Vec<Symbol>,
}

impl Growth {
    /// `copies` is how many of `body` the loops around it make.
    fn measure(&mut self, body: &[Stmt], copies: u64) {
        let mut seen = ExprSet::default();
        for stmt in body {
            match stmt {
                Stmt::For(nest) if nest.kind == LoopKind::Unrolled => {
                    let trip_count = nest.end.as_i64().unwrap_or(1).unsigned_abs();
                    self.unrolled.push(nest.var.clone());
                    deep(|| self.measure(&nest.body, copies.saturating_mul(trip_count)));
                    self.unrolled.pop();
                }
                Stmt::For(_) | Stmt::If { .. } => {
                    for inner in stmt.bodies() {
                        deep(|| self.measure(inner, copies));
                    }
                }
                _ if copies > 1 => self.add_copies(stmt, copies - 1, &mut seen),
                _ => {}
            }
        }
    }

    fn add_copies(&mut self, stmt: &Stmt, further_copies: u64, seen: &mut ExprSet) {
        let seen_before = seen.len();
        let mut choices = Vec::new();
        visit_own_nodes(stmt, seen, |node| match node.parts() {
            (Op::Mux, [selector, all @ ..]) if self.is_constant_in_each_copy(selector) => {
                choices.push(all.to_vec());
                false
            }
            _ => !node.ty().is_index(),
        });
        let chosen: usize = choices.iter().filter_map(|all| all.iter().map(count_nodes).max()).sum();
        let operations = ((seen.len() - seen_before + chosen) as u64).max(STATEMENT_OPERATIONS);
        let added = operations.saturating_mul(further_copies);
        self.added = self.added.saturating_add(added);
        if let Stmt::Store(store) = stmt
            && added > self.most_for_one_store
        {
            self.most_for_one_store = added;
            self.worst_buffer = Some(store.buffer.clone());
        }
    }

    fn is_constant_in_each_copy(&self, expr: &Expr) -> bool {
        !expr.has(Traits::READ) && !expr.any(|node| node.as_var().is_some_and(|var| !self.unrolled.contains(var)))
    }
}

fn count_nodes(expr: &Expr) -> usize {
    let mut seen = ExprSet::default();
    expr.visit_unseen(&mut seen, |node| !node.ty().is_index());
    seen.len()
}
