//! Bounds on float operations. Rounding is monotonic, so a strict operation on the ends bounds that on what is between.

use kallitype_ir::{Expr, MathFn, Op, Type};

use super::analysis::{Analysis, Bounds};

/// Some units in the last place of a `float32`, as a part of its value.
const SLACK: f64 = 1.0 / (1 << 19) as f64;
/// The same for a 16-bit float.
const HALF_SLACK: f64 = 1.0 / (1 << 5) as f64;
/// What the sine, the cosine and the hyperbolic tangent stay within, on every device.
const ABOUT_ONE: f64 = 1.000_002;

impl Analysis<'_> {
    pub(super) fn float_unary(&mut self, expr: &Expr, a: &Bounds) -> Option<Bounds> {
        let ty = expr.ty();
        let zero = Expr::float(ty, 0.0);
        match expr.op() {
            Op::Neg => Some(self.rising(expr, &a.reversed())),
            Op::Abs => {
                let ends = self.rising(expr, a);
                let least = Expr::float(ty, self.arith.float_range(expr).low);
                Some(Bounds { min: least, max: self.arith.max(&ends.min, &ends.max), may_be_nan: a.may_be_nan })
            }
            Op::Math(MathFn::Sin | MathFn::Cos | MathFn::Tanh) => {
                Some(Bounds { min: Expr::float(ty, -ABOUT_ONE), max: Expr::float(ty, ABOUT_ONE), may_be_nan: true })
            }
            Op::Math(MathFn::Exp) => Some(self.approximately_rising(expr, a)),
            Op::Math(function @ (MathFn::Sqrt | MathFn::Log)) => {
                let natural = Bounds {
                    min: self.arith.max(&a.min, &zero),
                    max: self.arith.max(&a.max, &zero),
                    may_be_nan: a.may_be_nan || !a.min.as_float().is_some_and(|min| min >= 0.0),
                };
                let is_exact = *function == MathFn::Sqrt;
                Some(if is_exact { self.rising(expr, &natural) } else { self.approximately_rising(expr, &natural) })
            }
            _ => None,
        }
    }

    pub(super) fn float_binary(&mut self, expr: &Expr, a: &Bounds, b: &Bounds) -> Option<Bounds> {
        let is_positive = |end: &Expr| end.as_float().filter(|value| value.is_normal()).map(f64::is_sign_positive);
        let b_is_positive = is_positive(&b.min).filter(|first| Some(*first) == is_positive(&b.max));
        let b_keeps_its_sign = b_is_positive.is_some();
        let [a_is_infinite, b_is_infinite] = [a, b].map(|operand| self.is_infinite(operand));
        let are_finite = !a_is_infinite && !b_is_infinite;
        let found = match expr.op() {
            Op::Add => self.pairwise(expr, a, b),
            Op::Sub if is_fraction(expr) => return None,
            Op::Sub => self.pairwise(expr, a, &b.reversed()),
            Op::Mul | Op::Div if b.is_point() && b_is_positive == Some(true) => self.pairwise(expr, a, b),
            Op::Mul | Op::Div if b_keeps_its_sign => self.corners(expr, a, b),
            Op::Mul | Op::Div if are_finite && b.is_point() => self.scaled(expr, a, &b.min),
            Op::Mul if are_finite && a.is_point() => self.scaled(expr, b, &a.min),
            Op::Mul if are_finite => self.corners(expr, a, b),
            Op::Mod => {
                let zero = Bounds::point(&Expr::float(expr.ty(), 0.0));
                return Some(Bounds { may_be_nan: true, ..self.hull(b, &zero) });
            }
            _ => return None,
        };
        if [&found.min, &found.max].iter().any(|end| end.as_float().is_some_and(f64::is_nan)) {
            return None;
        }
        Some(Bounds { may_be_nan: found.may_be_nan || (a_is_infinite && b_is_infinite), ..found })
    }

    /// `a` times or over `factor`. The ends go by the factor's sign and not by their own order, since one of them is NaN
    /// when zero meets an infinite factor.
    fn scaled(&mut self, expr: &Expr, a: &Bounds, factor: &Expr) -> Bounds {
        let [one, zero] = [1.0, 0.0].map(|value| Expr::float(expr.ty(), value));
        // Only a reciprocal tells the sign of a zero.
        let slope = if *expr.op() == Op::Div { self.apply(expr, [&one, factor]) } else { factor.clone() };
        let falls = self.arith.binary(Op::Lt, &slope, &zero);
        let ends = self.pairwise(expr, a, &Bounds::point(factor));
        let min = self.arith.select(&falls, &ends.max, &ends.min);
        let max = self.arith.select(&falls, &ends.min, &ends.max);
        Bounds { min, max, ..ends }
    }

    /// Whether an end is sure not to be finite, or is a 16-bit float that may overflow, as those readily do.
    fn is_infinite(&mut self, bounds: &Bounds) -> bool {
        [&bounds.min, &bounds.max].into_iter().any(|end| {
            let range = self.arith.float_range(end);
            let finite_ends = [range.low, range.high].into_iter().filter(|value| value.is_finite()).count();
            match end.as_float() {
                Some(value) => !value.is_finite(),
                None if end.ty() == Type::F16 && !bounds.is_point() => finite_ends < 2,
                None => finite_ends == 0 && range.low == range.high,
            }
        })
    }

    /// One rounding keeps the order too, so the extremes are at the corners.
    pub(super) fn fused_product(&mut self, expr: &Expr, a: &Bounds, b: &Bounds, c: &Bounds) -> Option<Bounds> {
        if [a, b, c].into_iter().any(|operand| self.is_infinite(operand)) {
            return None;
        }
        let mut found: Option<Bounds> = None;
        for [x, y] in [[&a.min, &b.min], [&a.max, &b.min], [&a.min, &b.max], [&a.max, &b.max]] {
            let corner = Bounds::new(self.apply(expr, [x, y, &c.min]), self.apply(expr, [x, y, &c.max]));
            found = Some(found.map_or(corner.clone(), |found| self.hull(&found, &corner)));
        }
        Some(Bounds { may_be_nan: a.may_be_nan || b.may_be_nan || c.may_be_nan, ..found? })
    }

    /// For a rising function that is computed only to within a few units in the last place.
    fn approximately_rising(&mut self, expr: &Expr, a: &Bounds) -> Bounds {
        let slack = if expr.ty().bits < 32 { HALF_SLACK } else { SLACK };
        let ends = self.rising(expr, a);
        let mut widened = |end: &Expr, op: Op| {
            let smaller = times(end, 1.0 - slack);
            let larger = times(end, 1.0 + slack);
            self.arith.simplify(&Expr::binary(op, &smaller, &larger))
        };
        Bounds { min: widened(&ends.min, Op::Min), max: widened(&ends.max, Op::Max), may_be_nan: ends.may_be_nan }
    }
}

/// Whether a difference is that of a value and its own rounding, which its constant range bounds best.
fn is_fraction(difference: &Expr) -> bool {
    let [value, whole] = difference.args() else { return false };
    matches!(whole.parts(), (Op::Math(MathFn::Floor | MathFn::Ceil | MathFn::Round | MathFn::Trunc), [same]) if same == value)
}

fn strictly(op: Op, a: &Expr, b: &Expr) -> Expr {
    Expr::binary(op, a, b).with_strict(true)
}

fn times(value: &Expr, factor: f64) -> Expr {
    strictly(Op::Mul, value, &Expr::float(value.ty(), factor))
}
