//! Gives a trimmed loop a second form for when a run of elements, which starts where data says, needs no clamp.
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
use kallitype_ir::{Expr, ExprMap, Interval, Loop, Op, Rewriter, Stmt, Symbol, Symbols, Traits, Type};

use super::limit::Position;
use crate::exprs::{index_var, loop_range};
use crate::walk::visit_nodes;

/// `inner` has the loops inside `nest`. `is_fixed` tells what can be evaluated before it.
pub fn with_unclamped_form(
    arith: &mut Simplifier,
    symbols: &mut Symbols,
    nest: Loop,
    inner: &[(Symbol, Interval)],
    is_fixed: &dyn Fn(&Expr) -> bool,
) -> Vec<Stmt> {
    let scope = [&[(nest.var.clone(), loop_range(&nest.begin, &nest.end))], inner].concat();
    let mut body = Vec::new();
    let mut tests = Vec::new();
    let mut unclamped = ExprMap::default();
    visit_nodes(&nest.body, |node| {
        if let Some((position, least, greatest)) = clamped_position(node, &nest.var)
            && let test = position.stays_within(arith, &scope, least, greatest)
            && is_fixed(&test)
        {
            let mut index = position.index;
            if let Some(shift) = position.shift {
                let symbol = symbols.fresh("start");
                index = add(&index, &index_var(&symbol));
                body.push(Stmt::Let(symbol, shift.cast(Type::INDEX)));
            }
            tests.push(test);
            unclamped.insert(node.clone(), index);
        }
        true
    });
    let Some(condition) = tests.into_iter().reduce(|a, b| Expr::binary(Op::And, &a, &b)) else {
        return vec![Stmt::For(nest)];
    };
    let mut quick = nest.clone();
    let mut rewriter =
        Rewriter::new(|expr| expr.has(Traits::READ), |node| unclamped.get(&node).cloned().unwrap_or(node));
    Stmt::map_exprs(&mut quick.body, |expr| rewriter.apply(expr));
    body.push(Stmt::For(quick));
    vec![Stmt::If { condition: arith.simplify(&condition), then: body, otherwise: vec![Stmt::For(nest)] }]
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
