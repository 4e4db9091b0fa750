//! Splits the term of a sum into the two factors of a product of matrices.

use kallitype_ir::{Expr, Op, Symbol};

use crate::range::Ranges;

/// Two values whose product is `term`, each in the narrowest type that holds it. Each varies with one of `vars`
/// that the other lacks.
pub fn matrix_factors(term: &Expr, vars: &[Symbol]) -> Option<[Expr; 2]> {
    vars.iter().find_map(|own| {
        let [without, with] = matrix_factors_along(term, own)?;
        vars.iter().any(|var| without.mentions(var) && !with.mentions(var)).then_some([with, without])
    })
}

/// Likewise, where only the second varies with `var`.
pub fn matrix_factors_along(term: &Expr, var: &Symbol) -> Option<[Expr; 2]> {
    let (with, without): (Vec<_>, Vec<_>) = multiplicands(term).into_iter().partition(|part| part.mentions(var));
    let [a, b] = [without, with].map(|parts| parts.into_iter().reduce(|a, b| Expr::binary(Op::Mul, &a, &b)));
    Some([narrowed(&a?), narrowed(&b?)])
}

fn multiplicands(term: &Expr) -> Vec<Expr> {
    match term.parts() {
        (Op::Mul, parts) if !term.is_strict() => parts.iter().flat_map(multiplicands).collect(),
        (Op::Cast, [narrow]) if term.ty().is_integer() && is_exact_product(narrow) => {
            narrow.args().iter().map(|part| part.cast(term.ty())).collect()
        }
        _ => vec![term.clone()],
    }
}

/// Whether it multiplies integers, and never wraps.
fn is_exact_product(expr: &Expr) -> bool {
    *expr.op() == Op::Mul && expr.ty().is_integer() && Ranges::default().is_exact(expr)
}

/// The same value, without the conversions that only widen it.
pub fn narrowed(value: &Expr) -> Expr {
    match value.parts() {
        (Op::Cast, [inner])
            if !inner.ty().is_index() && !inner.ty().is_bool() && value.ty().holds_all_of(inner.ty()) =>
        {
            narrowed(inner)
        }
        (Op::Likely, [inner]) => Expr::unary(Op::Likely, &narrowed(inner)),
        (Op::Select, [condition, a, b]) => {
            let [a, b] = [a, b].map(narrowed);
            let ty = if a.is_const() { b.ty() } else { a.ty() };
            let exactly = |side: &Expr| {
                let converted = side.cast(ty);
                let converted = converted.fold().unwrap_or(converted);
                (side.ty() == ty || converted.cast(side.ty()).fold().as_ref() == Some(side)).then_some(converted)
            };
            exactly(&a).zip(exactly(&b)).map_or(value.clone(), |(a, b)| Expr::select(condition, &a, &b))
        }
        _ => value.clone(),
    }
}
