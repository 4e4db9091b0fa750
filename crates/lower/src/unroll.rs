//! Replaces each unrolled loop by copies of its body, and simplifies everything with the constants that appear.

use kallitype_ir::{Expr, Loop, LoopKind, Result, Stmt, deep, error};

use crate::context::Context;

/// How many statements unrolling may make in all.
const MAX_STATEMENTS: u64 = 200_000;

pub fn unroll_loops(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let size = unrolled_size(body);
    if size > MAX_STATEMENTS {
        return Err(error!(
            Limit,
            "unrolling would make {size} statements, and the limit is {MAX_STATEMENTS}. Unroll less"
        ));
    }
    *body = cx.arith.simplify_and_unroll(std::mem::take(body), &mut cx.symbols);
    Ok(())
}

fn unrolled_size(body: &[Stmt]) -> u64 {
    let size = |stmt: &Stmt| {
        let copies = match stmt {
            Stmt::For(Loop { kind: LoopKind::Unrolled, end, .. }) => Expr::as_i64(end).unwrap_or(1).unsigned_abs(),
            _ => 1,
        };
        stmt.bodies()
            .fold(0u64, |sum, inner| sum.saturating_add(deep(|| unrolled_size(inner))))
            .max(1)
            .saturating_mul(copies)
    };
    body.iter().map(size).fold(0, u64::saturating_add)
}
