//! Gives a trimmed or vectorised loop a second form for when a run of elements, which starts where data says, needs no clamp.
//!
//! ```text
//! for r in 0..end { sum += a[clamp(start[y] + r, 0, last)] }
//! ```
//!
//! becomes the following, whose first loop can load dense vectors:
//!
//! ```text
//! if 0 <= start[y] && start[y] + end - 1 <= last { for r in 0..end { sum += a[start[y] + r] } } else { ... }
//! ```

use kallitype_arith::{Simplifier, add};
use kallitype_ir::{
    Allocation, Expr, ExprMap, Interval, Loop, LoopKind, Op, Result, Rewriter, Stmt, Store, Symbol, Symbols, Traits,
    Type, deep,
};

use super::limit::Position;
use crate::context::Context;
use crate::exprs::{buffer_read_by, index_var, loop_range};
use crate::walk::{any_stmt, is_gpu_loop, visit_nodes};

/// Does that for each vector loop that only stores. Its test is then outside no guard that kept a read in bounds.
pub fn unclamp_vectors(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    for stmt in body {
        match stmt {
            Stmt::For(nest @ Loop { kind: LoopKind::Vectorized, .. }) => {
                if nest.body.iter().all(|inner| matches!(inner, Stmt::Store(_))) {
                    let is_fixed = |test: &Expr| test.has(Traits::READ) && !may_change_in(test, &nest.body);
                    *stmt = with_unclamped_form(&mut cx.arith, &mut cx.symbols, nest.clone(), &[], &is_fixed);
                }
            }
            _ if is_gpu_loop(stmt) => {}
            other => other.bodies_mut().try_for_each(|inner| deep(|| unclamp_vectors(cx, inner)))?,
        }
    }
    Ok(())
}

/// `inner` has the loops inside `nest`. `is_fixed` tells what can be evaluated before it.
pub fn with_unclamped_form(
    arith: &mut Simplifier,
    symbols: &mut Symbols,
    nest: Loop,
    inner: &[(Symbol, Interval)],
    is_fixed: &dyn Fn(&Expr) -> bool,
) -> Stmt {
    let scope = [&[(nest.var.clone(), loop_range(&nest.begin, &nest.end))], inner].concat();
    let mut body = Vec::new();
    let mut tests = Vec::new();
    let mut unclamped = ExprMap::default();
    visit_nodes(&nest.body, |node| {
        if let Some((position, least, greatest)) = clamped_position(node, &nest.var)
            && let test = position.stays_within(arith, &scope, least, greatest)
            && is_fixed(&test)
        {
            let symbol = symbols.fresh("start");
            let index = add(&position.index, &index_var(&symbol));
            body.push(Stmt::Let(symbol, position.wrapped_shift(arith, &scope)));
            tests.push(test);
            unclamped.insert(node.clone(), index);
        }
        true
    });
    let Some(condition) = tests.into_iter().reduce(|a, b| Expr::binary(Op::And, &a, &b)) else {
        return Stmt::For(nest);
    };
    let mut quick = nest.clone();
    let mut rewriter =
        Rewriter::new(|expr| expr.has(Traits::READ), |node| unclamped.get(&node).cloned().unwrap_or(node));
    Stmt::map_exprs(&mut quick.body, |expr| rewriter.apply(expr));
    body.push(Stmt::For(quick));
    Stmt::If { condition: arith.simplify(&condition), then: body, otherwise: vec![Stmt::For(nest)] }
}

/// The position in an index that is a clamp of one, and the ends of that clamp.
fn clamped_position<'a>(node: &'a Expr, var: &Symbol) -> Option<(Position, &'a Expr, &'a Expr)> {
    let (Op::Cast, [clamped]) = node.parts() else { return None };
    let sides = |expr: &'a Expr, op: Op| match expr.args() {
        [moving, end] | [end, moving] if *expr.op() == op && !end.mentions(var) => Some((moving, end)),
        _ => None,
    };
    let (capped, least) = sides(clamped, Op::Max).filter(|_| node.ty() == Type::INDEX)?;
    let (position, greatest) = sides(capped, Op::Min)?;
    Some((Position::of(position, var).filter(|position| position.shift.is_some())?, least, greatest))
}

pub fn may_change_in(expr: &Expr, body: &[Stmt]) -> bool {
    let is_written = |buffer: &Symbol| {
        any_stmt(body, |stmt| match stmt {
            Stmt::Store(Store { buffer: own, .. }) | Stmt::Allocate(Allocation { buffer: own, .. }) => own == buffer,
            _ => false,
        })
    };
    expr.any(|node| matches!(node.op(), Op::Extern(_)) || buffer_read_by(node).is_some_and(is_written))
}
