//! Makes the float operations that decide a coordinate strict, wherever the definition uses them.
//!
//! Bounds analysis rounds correctly after each step. A fused multiply-add, or a GPU's quick quotient or root, could land
//! one element outside what it finds.
//!
//! ```text
//! table[int32(x * a + b)]    becomes    table[int32(strict(strict(x * a) + b))]
//! ```

use kallitype_ir::{Expr, ExprMap, ExprSet, MathFn, Op, deep};

use super::algorithm::Definition;
use crate::walk::elements_in;

pub fn round_as_bounds_do(definition: &mut Definition) {
    let deciding = deciding_operations(definition);
    if deciding.is_empty() {
        return;
    }
    let mut done = ExprMap::default();
    for expr in definition.exprs_mut() {
        *expr = with_strict(expr, &deciding, &mut done);
    }
}

fn deciding_operations(definition: &Definition) -> ExprSet {
    let mut coordinates = definition.site.clone();
    for read in elements_in(definition.exprs()) {
        coordinates.extend_from_slice(read.args());
    }
    let mut deciding = ExprSet::default();
    let mut seen = ExprSet::default();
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
