//! Keeps a comparison with a parameter right when the parameter is near the end of its range.
//!
//! In canonical form `x < p` is `x - p <= -1`, which overflows 32-bit lanes if `p` stands for "no limit". Here the
//! arguments' side is computed apart, in 64 bits, and is then saturated.

use kallitype_arith::{Linear, Range};
use kallitype_ir::{Expr, Op, Result, Rewriter, Stmt, Traits, Type};

use crate::context::Context;

/// A parameter within this range can be added to coordinates.
const HARMLESS: Range = Range { low: -1 << 24, high: 1 << 24 };

pub fn saturate_limits(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let (last_argument, arith) = (cx.arith.last_argument, &mut cx.arith);
    let separate = |expr: Expr| {
        let (Op::Le | Op::Eq, [left, right]) = expr.parts() else { return expr };
        if left.ty() != Type::INDEX {
            return expr;
        }
        let (moving, fixed) =
            Linear::difference(left, right).split(|atom, _| atom.newest() > last_argument || atom.has(Traits::READ));
        let is_large = |(atom, _): &(Expr, i64)| *atom.op() == Op::Cast && !arith.range(atom).within(HARMLESS);
        if moving.terms.is_empty() || !fixed.terms.iter().any(is_large) {
            return expr;
        }
        let limit = arith.cast(&fixed.times(-1).to_index(), Type::OFFSET);
        let capped = Expr::binary(Op::Min, &limit, &Expr::int(Type::OFFSET, i32::MAX));
        let saturated = Expr::binary(Op::Max, &capped, &Expr::int(Type::OFFSET, i32::MIN));
        expr.with_args([moving.to_index(), saturated.cast(Type::INDEX)])
    };
    let mut rewriter = Rewriter::new(|expr| expr.newest() > last_argument || expr.has(Traits::READ), separate);
    Stmt::map_exprs(body, |expr| rewriter.apply(expr));
    Ok(())
}
