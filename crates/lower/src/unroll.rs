//! Replaces each unrolled loop by copies of its body, and simplifies everything with the constants that appear.

use kallitype_ir::{Expr, ExprSet, Loop, LoopKind, LoopRole, Result, Stmt, Symbol, deep, error};

use crate::context::Context;

/// How many operations unrolling may add in all, and how many each statement counts as at least.
const MAX_ADDED_OPERATIONS: u64 = 2_000_000;
const STATEMENT_OPERATIONS: u64 = 10;

/// A serial loop is unrolled unasked if it is at most this long, and the copies have at most this many operations.
const SHORT_LOOP: i64 = 16;
const SHORT_LOOP_OPERATIONS: u64 = 400;

pub fn unroll_loops(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    mark_short_loops(body, false);
    let mut growth = Growth::default();
    growth.measure(body, 1);
    if growth.added > MAX_ADDED_OPERATIONS
        && let Some(func) = growth.largest_func
    {
        let error = error!(
            Limit,
            "unrolling would add {} operations, most of all to {func}, and the limit is {MAX_ADDED_OPERATIONS}. Unroll \
             less, or move what is computed inside the unrolled loops out of them with compute_root or compute_at",
            growth.added
        );
        return Err(cx.origins.blame(&func, error));
    }
    *body = cx.arith.simplify_and_unroll(std::mem::take(body), &mut cx.symbols);
    Ok(())
}

/// Unrolls the taps of small stencils, whose weights and row addresses can then leave the loops around them. Returns
/// the number of operations, if no loop is left.
fn mark_short_loops(body: &mut [Stmt], is_repeated: bool) -> Option<u64> {
    let (mut total, mut seen) = (Some(0u64), ExprSet::default());
    for stmt in body {
        let mut own = 0;
        for expr in stmt.exprs() {
            expr.visit_unseen(&mut seen, |part| {
                own += u64::from(!part.args().is_empty() && !part.ty().is_index());
                own <= SHORT_LOOP_OPERATIONS && !part.ty().is_index()
            });
        }
        let inner = match stmt {
            Stmt::For(Loop { kind: LoopKind::GpuBlock(..), .. }) | Stmt::Request(_) => None,
            Stmt::For(nest) => {
                let (copies, is_serial) =
                    (nest.end.as_i64().filter(|_| nest.begin.as_i64() == Some(0)), nest.kind == LoopKind::Serial);
                let once = deep(|| {
                    mark_short_loops(&mut nest.body, is_repeated || copies.is_none_or(|copies| copies > SHORT_LOOP))
                });
                let all = once.zip(copies).map(|(once, copies)| (once + 1).saturating_mul(copies.unsigned_abs()));
                let is_short = copies.is_some_and(|copies| copies <= SHORT_LOOP)
                    && all.is_some_and(|all| all <= SHORT_LOOP_OPERATIONS);
                if is_serial && is_short && is_repeated && nest.role == LoopRole::Scheduled {
                    nest.kind = LoopKind::Unrolled;
                }
                match nest.kind {
                    LoopKind::Unrolled => all,
                    LoopKind::Vectorized => {
                        once.zip(copies).map(|(once, lanes)| once * lanes.unsigned_abs().div_ceil(16))
                    }
                    _ => None,
                }
            }
            other => other.bodies_mut().map(|inner| deep(|| mark_short_loops(inner, is_repeated))).fold(Some(0), sum),
        };
        total = sum(sum(total, inner), Some(own));
    }
    total
}

fn sum(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a?.checked_add(b?)
}

/// What unrolling adds to a body, before the copies share anything.
#[derive(Default)]
struct Growth {
    added: u64,
    /// The most that it adds for one store, and the buffer of that store.
    largest: u64,
    largest_func: Option<Symbol>,
}

impl Growth {
    fn measure(&mut self, body: &[Stmt], copies: u64) {
        let mut seen = ExprSet::default();
        for stmt in body {
            let inner_copies = match stmt {
                Stmt::For(Loop { kind: LoopKind::Unrolled, end, .. }) => Expr::as_i64(end).unwrap_or(1).unsigned_abs(),
                _ => 1,
            };
            stmt.bodies().for_each(|inner| deep(|| self.measure(inner, copies.saturating_mul(inner_copies))));
            if copies <= 1 || stmt.bodies().next().is_some() {
                continue;
            }
            let before = seen.len();
            stmt.exprs().into_iter().for_each(|expr| expr.visit_unseen(&mut seen, |part| !part.ty().is_index()));
            let added = ((seen.len() - before) as u64).max(STATEMENT_OPERATIONS).saturating_mul(copies - 1);
            self.added = self.added.saturating_add(added);
            if let Stmt::Store(store) = stmt
                && added > self.largest
            {
                (self.largest, self.largest_func) = (added, Some(store.buffer.clone()));
            }
        }
    }
}
