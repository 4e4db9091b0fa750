//! What each operation does to what is known of its operands.

use kallitype_ir::{Expr, MathFn, Op, Type};

use super::affine::Affine;
use super::span::Span;

/// The most that rounding up or down moves a number.
const ALMOST_ONE: f64 = 0.999;

/// What is known of a stage's variables: the range of each, and what its blocks start at multiples of.
pub struct Domain<'a> {
    pub ranges: &'a [Span],
    pub alignments: &'a [i64],
}

impl Domain<'_> {
    /// What is known of `expr`, given what is known of its `operands`.
    pub fn apply(&self, expr: &Expr, operands: &[&Affine]) -> Affine {
        let ty = expr.ty();
        let mut result = self.without_overflow(expr, operands);
        // The compiler finds no constant size for a range that is computed in floats.
        result.is_loose |= ty.is_float() && !result.terms.is_empty();
        let of_type = Affine::any(ty);
        let reach = result.without_vars(self.ranges);
        let overflows = ty.is_integer() && ty != Type::I32 && (reach.low < of_type.low || reach.high > of_type.high);
        if overflows { of_type } else { result }
    }

    fn without_overflow(&self, expr: &Expr, operands: &[&Affine]) -> Affine {
        let ty = expr.ty();
        let ranges = self.ranges;
        let power_of_two = |bits: &Affine| bits.constant().filter(|bits| (0.0..62.0).contains(bits)).map(f64::exp2);
        let compare = |a: &Affine, b: &Affine, test: fn(&f64, &f64) -> bool| match (a.constant(), b.constant()) {
            (Some(a), Some(b)) => Affine::point(test(&a, &b).into()),
            _ => Affine::any(ty),
        };
        match (expr.op(), operands) {
            (Op::Cast, [a]) if ty.is_integer() && expr.args()[0].ty().is_float() => a.rounded(ALMOST_ONE, 0.0),
            (Op::Cast, [a]) => (*a).clone(),
            (Op::Math(MathFn::Floor | MathFn::Trunc), [a]) => a.rounded(ALMOST_ONE, 0.0),
            (Op::Math(MathFn::Ceil), [a]) => a.rounded(0.0, ALMOST_ONE),
            (Op::Math(MathFn::Round), [a]) => a.rounded(0.5, 0.5),
            (Op::Add, [a, b]) => a.plus(b),
            (Op::Sub, [a, b]) => a.plus(&b.negated()),
            (Op::Neg, [a]) => a.negated(),
            (Op::Mul, [a, b]) => a.times(b, ranges),
            (Op::Div, [a, b]) if ty.is_float() => a.times(&b.reciprocal(), ranges),
            (Op::Div, [a, b]) => self.quotient(a, b),
            (Op::Mod, [a, b]) if ty.is_integer() => self.remainder(a, b),
            (Op::Shl, [a, b]) if let Some(factor) = power_of_two(b) => a.scaled(factor),
            (Op::Shr, [a, b]) if let Some(divisor) = power_of_two(b) => self.quotient(a, &Affine::point(divisor)),
            (Op::And, [a, b]) if ty.is_bool() => a.min(b, ranges),
            (Op::Or, [a, b]) if ty.is_bool() => a.max(b, ranges),
            (Op::Not, [a]) if ty.is_bool() => Affine::point(1.0).plus(&a.negated()),
            (Op::And, [a, mask]) if let Some(mask) = mask.constant().filter(|mask| *mask >= 0.0) => {
                if (mask as u64).wrapping_add(1).is_power_of_two() {
                    self.remainder(a, &Affine::point(mask + 1.0))
                } else {
                    Affine::between(0.0, mask)
                }
            }
            (Op::Min, [a, b]) => a.min(b, ranges),
            (Op::Max, [a, b]) => a.max(b, ranges),
            (Op::Abs, [a]) => a.max(&a.negated(), ranges).max(&Affine::point(0.0), ranges),
            (Op::Promise, [a, ..]) if !a.terms.is_empty() => (*a).clone(),
            (Op::Promise, [a, low, high]) => a.min(high, ranges).max(low, ranges),
            (Op::Eq, [a, b]) => compare(a, b, f64::eq),
            (Op::Ne, [a, b]) => compare(a, b, f64::ne),
            (Op::Lt, [a, b]) => compare(a, b, f64::lt),
            (Op::Le, [a, b]) => compare(a, b, f64::le),
            (Op::Print(_) | Op::Require(_), [_, value, ..]) => (*value).clone(),
            (Op::Select | Op::Mux, [_, first, rest @ ..]) | (Op::Bundle, [first, rest @ ..]) => {
                rest.iter().fold((*first).clone(), |all, each| all.union(each, ranges))
            }
            _ => Affine::any(ty),
        }
    }

    fn quotient(&self, a: &Affine, b: &Affine) -> Affine {
        match b.constant() {
            Some(divisor) if divisor > 0.0 && a.terms_divide_by(divisor, self.alignments) => {
                let offset = (a.low / divisor).floor();
                Affine { low: offset, high: offset, ..a.scaled(1.0 / divisor) }
            }
            _ => {
                let largest_fraction = 1.0 - 1.0 / b.high.abs().max(1.0);
                a.times(&b.reciprocal(), self.ranges).rounded(largest_fraction, 0.0)
            }
        }
    }

    fn remainder(&self, a: &Affine, b: &Affine) -> Affine {
        let b = b.without_vars(self.ranges);
        if let Some(value) = a.typical()
            && let Some(divisor) = b.typical()
            && divisor != 0.0
        {
            return Affine { tag: a.tag + b.tag, ..Affine::point(value.rem_euclid(divisor)) };
        }
        if b.constant().is_some_and(|divisor| a.terms_divide_by(divisor, self.alignments)) {
            return Affine::point(a.low.rem_euclid(b.low));
        }
        let largest = (b.high.max(-b.low) - 1.0).max(0.0);
        Affine { is_loose: b.constant().is_none(), ..Affine::between(0.0, largest) }
    }
}
