//! Makes the float operations that decide a coordinate strict, wherever the definition uses them.
//!
//! Bounds analysis rounds correctly after each step. A fused multiply-add, or a GPU's quick quotient or root, could land
//! one element outside what it finds.

use kallitype_ir::{Expr, ExprMap, ExprSet, MathFn, Op, deep};

use super::Definition;

pub fn round_as_bounds_do(definition: &mut Definition) {
    let deciding = deciding_operations(definition);
    if deciding.is_empty() {
        return;
    }
    let Definition { site, values, predicate, .. } = definition;
    let mut done = ExprMap::default();
    for expr in site.iter_mut().chain(values).chain([predicate]) {
        *expr = with_strict(expr, &deciding, &mut done);
    }
}

fn deciding_operations(definition: &Definition) -> ExprSet {
    let mut coordinates = definition.site.clone();
    let mut seen = ExprSet::default();
    for expr in definition.exprs() {
        expr.visit_unseen(&mut seen, |expr| {
            if let (Op::Element(_), at) = expr.parts() {
                coordinates.extend_from_slice(at);
            }
            true
        });
    }
    let mut deciding = ExprSet::default();
    seen.clear();
    for coordinate in &coordinates {
        coordinate.visit_unseen(&mut seen, |expr| {
            let rounds = matches!(expr.op(), Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Math(MathFn::Sqrt));
            if rounds && expr.ty().is_float() {
                deciding.insert(expr.clone());
            }
            !matches!(expr.op(), Op::Element(_))
        });
    }
    deciding
}

fn with_strict(expr: &Expr, deciding: &ExprSet, done: &mut ExprMap<Expr>) -> Expr {
    if let Some(known) = done.get(expr) {
        return known.clone();
    }
    let rebuilt = deep(|| expr.with_args(expr.args().iter().map(|arg| with_strict(arg, deciding, done))));
    let result = if deciding.contains(expr) { rebuilt.with_strict(true) } else { rebuilt };
    done.insert(expr.clone(), result.clone());
    result
}
