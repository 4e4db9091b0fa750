//! Coordinates and conditions of an algorithm as linear forms, which are taken not to overflow.

use kallitype_arith::{Linear, conjuncts};
use kallitype_ir::{Expr, ExprSet, Op, Symbol, Traits, Type, deep};

use crate::algorithm::is_uniform as is_uniform_symbol;

/// An `int32` as a sum of multiples of whatever in it is no such sum.
pub(crate) fn linear(expr: &Expr) -> Linear {
    let combined = deep(|| match expr.parts() {
        (Op::Likely, [inner]) => Some(linear(inner)),
        (Op::Add, [a, b]) => Some(linear(a).plus_linear(&linear(b), 1)),
        (Op::Sub, [a, b]) => Some(linear(a).plus_linear(&linear(b), -1)),
        (Op::Mul, [a, b]) => {
            let [a, b] = [a, b].map(linear);
            a.as_constant().map(|factor| b.clone().times(factor)).or(b.as_constant().map(|factor| a.times(factor)))
        }
        _ => None,
    });
    let fits = |number: i64| i32::try_from(number).is_ok();
    let is_small = |form: &Linear| fits(form.constant) && form.terms.iter().all(|(_, factor)| fits(*factor));
    combined.filter(is_small).unwrap_or_else(|| Linear::of(expr))
}

pub(crate) fn to_int32(form: &Linear) -> Expr {
    let number = |value: i64| Expr::int(Type::I32, value);
    let mut sum = (form.constant != 0).then(|| number(form.constant));
    for (atom, factor) in &form.terms {
        let term = if *factor == 1 { atom.clone() } else { Expr::binary(Op::Mul, atom, &number(*factor)) };
        sum = Some(sum.map_or(term.clone(), |rest| Expr::binary(Op::Add, &term, &rest)));
    }
    sum.unwrap_or(number(0))
}

/// Whether an expression is the same at every point, and known before any is computed.
pub(crate) fn is_uniform(expr: &Expr) -> bool {
    !expr.has(Traits::READ | Traits::EFFECT | Traits::UNDEF | Traits::BUNDLE)
        && !expr.any(|node| node.as_var().is_some_and(|symbol| !is_uniform_symbol(symbol)))
}

/// Forms that are at most zero wherever `condition` holds.
pub(crate) fn facts(condition: &Expr) -> Vec<Linear> {
    let mut forms = Vec::new();
    for part in conjuncts(condition) {
        let (op @ (Op::Lt | Op::Le | Op::Eq), [a, b]) = part.parts() else { continue };
        if a.ty() == Type::I32 {
            let excess = linear(a).plus_linear(&linear(b), -1);
            forms.extend((*op == Op::Eq).then(|| excess.clone().times(-1)));
            forms.push(excess.shifted(i64::from(*op == Op::Lt)));
        }
    }
    forms
}

/// `condition` or its opposite, with each negation moved inwards as far as it goes.
pub(super) fn asserting(condition: &Expr, holds: bool) -> Expr {
    deep(|| match condition.parts() {
        (Op::Likely, [inner]) => asserting(inner, holds),
        (Op::Not, [inner]) => asserting(inner, !holds),
        (op @ (Op::And | Op::Or), [a, b]) => {
            let joint = if (*op == Op::And) == holds { Op::And } else { Op::Or };
            Expr::binary(joint, &asserting(a, holds), &asserting(b, holds))
        }
        _ if holds => condition.clone(),
        (Op::Lt, [a, b]) if a.ty().is_integer() => Expr::binary(Op::Le, b, a),
        (Op::Le, [a, b]) if a.ty().is_integer() => Expr::binary(Op::Lt, b, a),
        (Op::Eq, [a, b]) => Expr::binary(Op::Ne, a, b),
        (Op::Ne, [a, b]) => Expr::binary(Op::Eq, a, b),
        _ => Expr::unary(Op::Not, condition),
    })
}

/// The distinct calls to `func` in `exprs`.
pub(crate) fn self_calls(func: &Symbol, exprs: &[Expr]) -> Vec<Expr> {
    let mut calls = Vec::new();
    let mut seen = ExprSet::default();
    for expr in exprs {
        expr.visit_unseen(&mut seen, |node| {
            if matches!(node.op(), Op::Call { callee, .. } if callee == func) {
                calls.push(node.clone());
            }
            node.has(Traits::READ)
        });
    }
    calls
}
