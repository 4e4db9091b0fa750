//! Looks through the `Likely` and `Promise` marks, which guide analysis and compute nothing.

use kallitype_ir::{Expr, Op, Rewriter, Traits};

/// The conditions that a chain of `And` joins, without their `Likely` marks.
pub fn conjuncts(condition: &Expr) -> Vec<Expr> {
    let mut found = Vec::new();
    condition.visit(|expr| {
        let joins = matches!(expr.op(), Op::And | Op::Likely);
        if !joins {
            found.push(expr.clone());
        }
        joins
    });
    found
}

/// A rewriter that removes `Likely` marks, `Promise` marks, or both. Its results need simplifying.
pub fn strip_hints(hints: Traits) -> Rewriter<impl Fn(&Expr) -> bool, impl FnMut(Expr) -> Expr> {
    let is_hint = move |expr: &Expr| match expr.op() {
        Op::Likely => hints | Traits::LIKELY == hints,
        Op::Promise => hints | Traits::PROMISE == hints,
        _ => false,
    };
    Rewriter::new(
        move |expr: &Expr| expr.has(hints),
        move |expr| if is_hint(&expr) { expr.args()[0].clone() } else { expr },
    )
}
