//! Bounds on integer operations, which may wrap.
//!
//! Where constant ranges cannot rule that out for an `int32`, the bounds hold the test themselves:
//!
//! ```text
//! x << p     is at most     select(neither first << p nor last << p wraps, last << p, 2147483647)
//! ```

use kallitype_ir::{Expr, FixedOp, Op, Type};

use super::analysis::{Analysis, Bounds};
use crate::{Magnitude, Range, offset, scale};

/// Below 2³¹ by more than a few roundings to `float32` can hide.
const SURELY_INT32: f64 = 2.147e9;

impl Analysis<'_> {
    pub(super) fn integer_operation(&mut self, expr: &Expr, args: &[Bounds]) -> Option<Bounds> {
        match (expr.op(), args) {
            (Op::Not, [a]) => Some(self.rising(expr, &a.reversed())),
            (Op::Abs, [a]) => {
                let ends = self.rising(expr, a);
                let least = self.span(a).absolute().low;
                Some(Bounds::new(Expr::int(expr.ty(), least), self.arith.max(&ends.min, &ends.max)))
            }
            (Op::AbsDiff, [a, b]) => {
                let ends = self.pairwise(expr, a, &b.reversed());
                let least = Range::apply(&Op::AbsDiff, self.span(a), self.span(b))?.low;
                Some(Bounds::new(Expr::int(expr.ty(), least), self.arith.max(&ends.min, &ends.max)))
            }
            (Op::Fixed(FixedOp::SaturatingAdd), [a, b]) => Some(self.pairwise(expr, a, b)),
            (Op::Fixed(FixedOp::SaturatingSub), [a, b]) => Some(self.pairwise(expr, a, &b.reversed())),
            (Op::Fixed(FixedOp::MulShiftRight | FixedOp::RoundingMulShiftRight), [a, b, shift]) => {
                self.scaled_product(expr, a, b, shift)
            }
            (Op::Extern(_), _) => None,
            (_, [a, b]) => self.wrapping_operation(expr, a, b),
            _ => None,
        }
    }

    fn scaled_product(&mut self, expr: &Expr, a: &Bounds, b: &Bounds, shift: &Bounds) -> Option<Bounds> {
        let mut corners = Vec::new();
        for a in [&a.min, &a.max] {
            for b in [&b.min, &b.max] {
                for shift in [&shift.min, &shift.max] {
                    corners.push(self.apply(expr, [a, b, shift]));
                }
            }
        }
        self.hull_of(&corners)
    }

    fn wrapping_operation(&mut self, expr: &Expr, a: &Bounds, b: &Bounds) -> Option<Bounds> {
        let ty = expr.ty();
        let left = self.span(a);
        let right = self.span(b);
        let exact = match Range::apply(expr.op(), left, right) {
            Some(exact) if ty.is_index() || exact.fits(ty) => exact,
            None if ty.is_index() => Range::of_type(Type::OFFSET),
            _ => return self.unless_it_wraps(expr, a, b),
        };
        Some(match expr.op() {
            Op::Add | Op::Fixed(FixedOp::HalvingAdd | FixedOp::RoundingHalvingAdd) => self.pairwise(expr, a, b),
            Op::Sub | Op::Fixed(FixedOp::HalvingSub) => self.pairwise(expr, a, &b.reversed()),
            Op::Mul | Op::Div if b.is_point() && right.low >= 0 => self.pairwise(expr, a, b),
            Op::Mul if a.is_point() && left.low >= 0 => self.pairwise(expr, a, b),
            Op::Mul if expr.args()[0] == expr.args()[1] => {
                let square = self.corners(expr, a, b);
                Bounds::new(self.arith.max(&square.min, &Expr::int(ty, 0)), square.max)
            }
            Op::Mul => self.corners(expr, a, b),
            Op::Div if b.is_point() || right.low > 0 || right.high < 0 => self.corners(expr, a, b),
            Op::Div if right.low >= 0 => self.hull(a, &Bounds::point(&Expr::int(ty, 0))),
            Op::Div if ty.is_index() => self.hull(a, &Bounds::new(scale(&a.max, -1), scale(&a.min, -1))),
            // A guard leaves a point as it is, or else leaves nothing.
            Op::Mod if ty.is_index() && b.is_point() && self.arith.proves_le(&a.max, &a.min) => {
                self.pairwise(expr, &Bounds::point(&a.min), b)
            }
            Op::Mod if self.follows_periods && ty.is_index() && b.is_point() && right.low > 0 => {
                self.within_period(expr, a, &b.min)
            }
            Op::Mod if !b.max.is_const() => Bounds::new(Expr::int(ty, 0), self.greatest_remainder(b, right, exact)),
            op if is_shift(op) && b.is_point() => self.pairwise(expr, a, b),
            op if is_shift(op) => self.corners(expr, a, b),
            op @ (Op::And | Op::Or | Op::Xor) => self.bitwise(op, a, b).unwrap_or_else(|| Bounds::constant(ty, exact)),
            _ => Bounds::constant(ty, exact),
        })
    }

    /// The remainders of the ends of `a`, if no multiple of the positive `divisor` is between them.
    fn within_period(&mut self, expr: &Expr, a: &Bounds, divisor: &Expr) -> Bounds {
        let ends = self.pairwise(expr, a, &Bounds::point(divisor));
        let first_period = self.arith.div(&a.min, divisor);
        let last_period = self.arith.div(&a.max, divisor);
        let is_one_period = self.arith.le(&last_period, &first_period);
        let min = self.arith.select(&is_one_period, &ends.min, &Expr::int(expr.ty(), 0));
        let max = self.arith.select(&is_one_period, &ends.max, &offset(divisor, -1));
        Bounds::new(min, max)
    }

    /// `divisors` and `remainders` are the constant ranges.
    fn greatest_remainder(&mut self, divisor: &Bounds, divisors: Range, remainders: Range) -> Expr {
        let ty = divisor.max.ty();
        if ty.is_index() {
            let magnitude = self.arith.max(&divisor.max, &scale(&divisor.min, -1));
            return self.arith.max(&offset(&magnitude, -1), &Expr::int(ty, 0));
        }
        let positive = self.arith.max(&divisor.max, &Expr::int(ty, 1));
        let mut most = self.arith.binary(Op::Sub, &positive, &Expr::int(ty, 1));
        if divisors.low < 0 {
            most = self.arith.max(&most, &Expr::unary(Op::Not, &divisor.min));
        }
        self.arith.min(&most, &Expr::int(ty, remainders.high))
    }

    /// Where one operand can change only the low bits of the other, as in `x ^ 1`, the high bits keep their order.
    fn bitwise(&mut self, op: &Op, a: &Bounds, b: &Bounds) -> Option<Bounds> {
        let ty = a.min.ty();
        for (value, other) in [(a, b), (b, a)] {
            // `And` changes the bits that the other operand lacks.
            let other = self.span(other);
            let changed = if *op == Op::And { other.complement().wrapped(ty) } else { other };
            let mask = changed.significant_bits();
            if value.is_constant() || changed.low < 0 || mask >= self.span(value).significant_bits() {
                continue;
            }
            let cleared = self.arith.binary(Op::And, &value.min, &Expr::int(ty, !mask));
            let filled = self.arith.binary(Op::Or, &value.max, &Expr::int(ty, mask));
            return Some(match op {
                Op::And => Bounds::new(cleared, value.max.clone()),
                Op::Or => Bounds::new(value.min.clone(), filled),
                _ => Bounds::new(cleared, filled),
            });
        }
        None
    }

    /// For `int32` arithmetic that may wrap: the usual bounds where no corner does, and else the whole range.
    fn unless_it_wraps(&mut self, expr: &Expr, a: &Bounds, b: &Bounds) -> Option<Bounds> {
        let is_huge = |end: &Expr| end.as_int().is_some_and(|value| !Magnitude::of(value).is_moderate());
        if expr.ty() != Type::I32 || [&a.min, &a.max, &b.min, &b.max].into_iter().any(is_huge) {
            return None;
        }
        let corners: &[[&Expr; 2]] = match expr.op() {
            Op::Add => &[[&a.min, &b.min], [&a.max, &b.max]],
            Op::Sub => &[[&a.min, &b.max], [&a.max, &b.min]],
            // An amount that can surely move every bit out leaves nothing to hope for.
            op if is_shift(op) && b.is_constant() && self.span(b).magnitude() >= 32 => return None,
            op if is_shift(op) || *op == Op::Mul || (*op == Op::Div && b.is_point()) => {
                &[[&a.min, &b.min], [&a.max, &b.min], [&a.min, &b.max], [&a.max, &b.max]]
            }
            _ => return None,
        };
        let mut fits = Expr::bool(true);
        let mut values = Vec::new();
        for [left, right] in corners {
            let corner_fits = self.arith.simplify(&does_not_wrap(expr.op(), left, right));
            fits = self.arith.and(&fits, &corner_fits);
            values.push(self.apply(expr, [left, right]));
        }
        let hull = self.hull_of(&values)?;
        Some(self.or_any_int32(&fits, &hull))
    }

    /// The same for a cast. A narrower type keeps its whole range, which gives a table a constant size.
    pub(super) fn cast_unless_it_wraps(&mut self, cast: &Expr, a: &Bounds) -> Option<Bounds> {
        if cast.ty() != Type::I32 {
            return None;
        }
        let from = a.min.ty();
        let kept = Bounds::constant(from, Range::of_type(Type::I32));
        let min_fits = self.arith.le(&kept.min, &a.min);
        let max_fits = self.arith.le(&a.max, &kept.max);
        let fits = self.arith.and(&min_fits, &max_fits);
        let ends = self.rising(cast, a);
        Some(self.or_any_int32(&fits, &ends))
    }

    /// `bounds` where `condition` holds, and else the whole range.
    fn or_any_int32(&mut self, condition: &Expr, bounds: &Bounds) -> Bounds {
        let whole = Bounds::constant(Type::I32, Range::of_type(Type::I32));
        let min = self.arith.select(condition, &bounds.min, &whole.min);
        let max = self.arith.select(condition, &bounds.max, &whole.max);
        Bounds::new(min, max)
    }

    fn hull_of(&mut self, values: &[Expr]) -> Option<Bounds> {
        let (first, rest) = values.split_first()?;
        let mut hull = Bounds::point(first);
        for (at, value) in rest.iter().enumerate() {
            if !values[..=at].contains(value) {
                hull = self.hull(&hull, &Bounds::point(value));
            }
        }
        Some(hull)
    }
}

fn is_shift(op: &Op) -> bool {
    matches!(op, Op::Shl | Op::Shr | Op::Fixed(FixedOp::RoundingShiftRight))
}

/// A condition under which `op` on two `int32` gives its exact result.
fn does_not_wrap(op: &Op, a: &Expr, b: &Expr) -> Expr {
    if *op == Op::Div {
        return Expr::binary(Op::Lt, &Expr::int(Type::I32, i32::MIN), a);
    }
    if !is_shift(op) {
        let rough = Expr::binary(op.clone(), &a.cast(Type::F32), &b.cast(Type::F32));
        return Expr::binary(Op::Lt, &Expr::unary(Op::Abs, &rough), &Expr::float(Type::F32, SURELY_INT32));
    }
    // Only a shift to the left can wrap. As comparisons, the test can still be decided when outer loops widen `a`.
    let zero = Expr::int(b.ty(), 0);
    let greatest = Expr::int(Type::I32, i32::MAX);
    let most = match op {
        Op::Shl => Expr::binary(Op::Shr, &greatest, &Expr::binary(Op::Max, b, &zero)),
        _ => Expr::binary(Op::Shl, &greatest, &Expr::binary(Op::Min, b, &zero)),
    };
    let least = Expr::binary(Op::Sub, &Expr::int(Type::I32, 0), &most);
    Expr::binary(Op::And, &Expr::binary(Op::Le, &least, a), &Expr::binary(Op::Le, a, &most))
}
