//! What each operation does to the forms of its operands.

use kallitype_ir::{Expr, MathFn, Op, Type};

use super::{Form, Span};

/// What is known of a stage's roots: the range of each, and what its blocks start at multiples of.
pub struct Domain<'a> {
    pub roots: &'a [Span],
    pub multiples: &'a [i64],
}

impl Domain<'_> {
    /// The form of `expr`, whose operands have `forms`.
    pub fn apply(&self, expr: &Expr, forms: &[&Form]) -> Form {
        let (ty, roots) = (expr.ty(), self.roots);
        let power = |bits: &Form| bits.constant().filter(|bits| (0.0..62.0).contains(bits)).map(f64::exp2);
        let truth = |a: &Form, b: &Form, test: fn(&f64, &f64) -> bool| {
            a.constant().zip(b.constant()).map_or(Form::any(ty), |(a, b)| Form::point(test(&a, &b).into()))
        };
        let form = match (expr.op(), forms) {
            (Op::Cast, [a]) if ty.is_integer() && expr.args()[0].ty().is_float() => (*a).clone().rounded(0.999, 0.0),
            (Op::Cast, [a]) => (*a).clone(),
            (Op::Math(MathFn::Floor | MathFn::Trunc), [a]) => (*a).clone().rounded(0.999, 0.0),
            (Op::Math(MathFn::Ceil), [a]) => (*a).clone().rounded(0.0, 0.999),
            (Op::Math(MathFn::Round), [a]) => (*a).clone().rounded(0.5, 0.5),
            (Op::Add, [a, b]) => a.plus(b),
            (Op::Sub, [a, b]) => a.plus(&b.scaled(-1.0)),
            (Op::Neg, [a]) => a.scaled(-1.0),
            (Op::Mul, [a, b]) => a.times(b, roots),
            (Op::Div, [a, b]) if ty.is_float() => a.times(&b.reciprocal(), roots),
            (Op::Div, [a, b]) => self.quotient(a, b),
            (Op::Mod, [a, b]) if ty.is_integer() => self.remainder(a, b),
            (Op::Shl, [a, b]) if let Some(factor) = power(b) => a.scaled(factor),
            (Op::Shr, [a, b]) if let Some(divisor) = power(b) => self.quotient(a, &Form::point(divisor)),
            (Op::And, [a, b]) if ty.is_bool() => a.least(b, roots),
            (Op::Or, [a, b]) if ty.is_bool() => a.greatest(b, roots),
            (Op::Not, [a]) if ty.is_bool() => Form::point(1.0).plus(&a.scaled(-1.0)),
            (Op::And, [a, mask]) if let Some(mask) = mask.constant().filter(|mask| *mask >= 0.0) => {
                if (mask as u64).wrapping_add(1).is_power_of_two() {
                    self.remainder(a, &Form::point(mask + 1.0))
                } else {
                    Form::between(0.0, mask)
                }
            }
            (Op::Min, [a, b]) => a.least(b, roots),
            (Op::Max, [a, b]) => a.greatest(b, roots),
            (Op::Abs, [a]) => a.greatest(&a.scaled(-1.0), roots).greatest(&Form::point(0.0), roots),
            (Op::Promise, [a, ..]) if !a.terms.is_empty() => (*a).clone(),
            (Op::Promise, [a, low, high]) => a.least(high, roots).greatest(low, roots),
            (Op::Eq, [a, b]) => truth(a, b, f64::eq),
            (Op::Ne, [a, b]) => truth(a, b, f64::ne),
            (Op::Lt, [a, b]) => truth(a, b, f64::lt),
            (Op::Le, [a, b]) => truth(a, b, f64::le),
            (Op::Print(_) | Op::Require(_), [_, value, ..]) => (*value).clone(),
            (Op::Select | Op::Mux, [_, first, rest @ ..]) | (Op::Bundle, [first, rest @ ..]) => {
                rest.iter().fold((*first).clone(), |all, each| all.either(each, roots))
            }
            _ => Form::any(ty),
        };
        // The compiler finds no constant size for a range that is computed in floats.
        let form = Form { is_loose: form.is_loose || ty.is_float() && !form.terms.is_empty(), ..form };
        let (whole, reach) = (Form::any(ty), form.flattened(roots));
        let wraps = ty.is_integer() && ty != Type::I32 && (reach.low < whole.low || reach.high > whole.high);
        if wraps { whole } else { form }
    }

    fn quotient(&self, a: &Form, b: &Form) -> Form {
        match b.constant().filter(|divisor| *divisor > 0.0) {
            Some(divisor) if a.divides_by(divisor, self.multiples) => {
                let whole = (a.low / divisor).floor();
                Form { low: whole, high: whole, ..a.scaled(1.0 / divisor) }
            }
            _ => a.times(&b.reciprocal(), self.roots).rounded(1.0 - 1.0 / b.high.abs().max(1.0), 0.0),
        }
    }

    fn remainder(&self, a: &Form, b: &Form) -> Form {
        let b = b.flattened(self.roots);
        match a.typical().zip(b.typical()).filter(|(_, divisor)| *divisor != 0.0) {
            Some((value, divisor)) => Form { drift: a.drift + b.drift, ..Form::point(value.rem_euclid(divisor)) },
            None if b.constant().is_some_and(|divisor| a.divides_by(divisor, self.multiples)) => {
                Form::point(a.low.rem_euclid(b.low))
            }
            None => {
                Form { is_loose: b.constant().is_none(), ..Form::between(0.0, (b.high.max(-b.low) - 1.0).max(0.0)) }
            }
        }
    }
}
