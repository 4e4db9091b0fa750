//! Splits the term of a sum into the two factors of a product of matrices.

use kallitype_ir::{Expr, Op, Symbol};

/// Two values whose product is `term`, each in the narrowest type that holds it. Each varies with one of `vars`
/// that the other lacks.
pub fn matrix_factors(term: &Expr, vars: &[Symbol]) -> Option<[Expr; 2]> {
    let parts = multiplicands(term);
    vars.iter().find_map(|own| {
        let (with, without): (Vec<_>, Vec<_>) = parts.iter().cloned().partition(|part| part.mentions(own));
        let [a, b] = [with, without].map(|parts| parts.into_iter().reduce(|a, b| Expr::binary(Op::Mul, &a, &b)));
        let [a, b] = [narrowed(&a?), narrowed(&b?)];
        vars.iter().any(|var| b.mentions(var) && !a.mentions(var)).then_some([a, b])
    })
}

fn multiplicands(term: &Expr) -> Vec<Expr> {
    match term.parts() {
        (Op::Mul, parts) if !term.is_strict() => parts.iter().flat_map(multiplicands).collect(),
        _ => vec![term.clone()],
    }
}

/// The same value, without the conversions that only widen it.
fn narrowed(value: &Expr) -> Expr {
    match value.parts() {
        (Op::Cast, [inner])
            if !inner.ty().is_index() && !inner.ty().is_bool() && value.ty().holds_all_of(inner.ty()) =>
        {
            narrowed(inner)
        }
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
