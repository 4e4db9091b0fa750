//! Constant bounds on integer expressions: quick, cached, and aware that values wrap.

use kallitype_ir::{Expr, FixedOp, Op, Type, Value, deep};

use crate::{Linear, Simplifier};

/// From `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub low: i128,
    pub high: i128,
}

impl Range {
    /// Wider than any type.
    pub const ALL: Self = Self { low: -(1 << 65), high: 1 << 65 };

    pub fn new(low: impl Into<i128>, high: impl Into<i128>) -> Self {
        Self { low: low.into(), high: high.into() }
    }

    pub fn of_type(ty: Type) -> Self {
        let (low, high) = ty.range();
        Self { low, high }
    }

    pub fn within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    pub fn fits(self, ty: Type) -> bool {
        self.within(Self::of_type(ty))
    }

    pub fn intersect(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    pub fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    fn clamp(self, to: Self) -> Self {
        Self { low: self.low.max(to.low).min(to.high), high: self.high.max(to.low).min(to.high) }
    }

    fn magnitude(self) -> i128 {
        self.low.abs().max(self.high.abs())
    }

    fn absolute(self) -> Self {
        Self { low: self.low.max(-self.high).max(0), high: self.magnitude() }
    }

    fn corners(self, other: Self, apply: impl Fn(i128, i128) -> i128) -> Self {
        let all = [(self.low, other.low), (self.low, other.high), (self.high, other.low), (self.high, other.high)];
        let all = all.map(|(a, b)| apply(a, b));
        Self { low: all.into_iter().fold(all[0], i128::min), high: all.into_iter().fold(all[0], i128::max) }
            .clamp(Self::ALL)
    }

    /// The range of a binary operation computed exactly, before it wraps.
    pub fn apply(op: &Op, a: Self, b: Self) -> Self {
        let natural = a.low >= 0 && b.low >= 0;
        let small_shift = b.within(Self::new(0, 63));
        match op {
            Op::Add => a.corners(b, |a, b| a + b),
            Op::Sub => a.corners(b, |a, b| a - b),
            Op::Mul => a.corners(b, i128::saturating_mul),
            Op::Min => a.corners(b, i128::min),
            Op::Max => a.corners(b, i128::max),
            Op::AbsDiff => a.corners(b, |a, b| a - b).absolute(),
            Op::Div if b.low <= b.high && (b.low > 0 || b.high < 0) => a.corners(b, i128::div_euclid),
            Op::Div if b.low >= 0 => a.hull(Self::new(0, 0)),
            Op::Div => Self::new(-a.magnitude(), a.magnitude()),
            Op::Mod if a.low >= 0 => Self::new(0, (b.magnitude() - 1).max(0).min(a.high)),
            Op::Mod => Self::new(0, (b.magnitude() - 1).max(0)),
            Op::Shl if small_shift && b.low <= b.high => a.corners(b, |a, b| a.saturating_mul(1 << b)),
            Op::Shr if small_shift && b.low <= b.high => a.corners(b, |a, b| a >> b),
            Op::And if natural => Self::new(0, a.high.min(b.high)),
            Op::And if a.low >= 0 => Self::new(0, a.high),
            Op::And if b.low >= 0 => Self::new(0, b.high),
            Op::Or | Op::Xor if natural => {
                Self::new(0, (a.high.max(b.high).unsigned_abs() + 1).next_power_of_two() as i128 - 1)
            }
            _ => Self::ALL,
        }
    }
}

/// Whether an operation moves only one way with each operand, given its second.
fn is_monotonic(op: FixedOp, second: &Expr) -> bool {
    match op {
        FixedOp::SaturatingAdd | FixedOp::SaturatingSub | FixedOp::HalvingAdd | FixedOp::RoundingHalvingAdd => true,
        FixedOp::RoundingShiftRight => second.as_int().is_some_and(|amount| amount >= 0),
        _ => false,
    }
}

impl Simplifier {
    /// Constant bounds on an integer expression. See [`Simplifier::tight_range`] for a slower and better answer.
    pub fn range(&mut self, expr: &Expr) -> Range {
        if let Some(value) = expr.as_int() {
            return Range::new(value, value);
        }
        if let Some(range) = self.frame(expr).ranges.get(expr) {
            return *range;
        }
        let (ty, exact) = (expr.ty(), deep(|| self.unwrapped_range(expr)));
        let mut range = match expr.op() {
            Op::Var(_) => Range::of_type(ty),
            _ if ty.is_index() => exact.clamp(Range::of_type(Type::OFFSET)),
            _ if exact.fits(ty) => exact,
            _ => Range::of_type(ty),
        };
        if let Some(declared) = self.declared.get(expr) {
            range = range.intersect(*declared);
        }
        self.frame(expr).ranges.insert(expr.clone(), range);
        range
    }

    /// The range that the outermost operation would have if it did not wrap.
    pub fn unwrapped_range(&mut self, expr: &Expr) -> Range {
        let of_type = Range::of_type(expr.ty());
        match expr.parts() {
            (Op::Linear { .. }, _) => self.linear_range(&Linear::of(expr)),
            (Op::Likely | Op::Promise, [value, ..]) => self.range(value),
            (Op::Select | Op::Mux, [_, choices @ ..]) => {
                choices.iter().map(|choice| self.range(choice)).reduce(Range::hull).unwrap_or(of_type)
            }
            (Op::Cast, [a]) if a.ty() == Type::INDEX && !expr.ty().is_index() => {
                self.range(a).clamp(Range::of_type(Type::I32))
            }
            (Op::Cast, [a]) if a.ty().is_integer() => self.range(a),
            (Op::Fixed(FixedOp::SaturatingCast), [a]) if a.ty().is_integer() => self.range(a).clamp(of_type),
            (op @ Op::Fixed(fixed), [a, b]) if is_monotonic(*fixed, b) => {
                let at = |x: i128, y: i128| op.apply(expr.ty(), &[Value::int(a.ty(), x), Value::int(b.ty(), y)]);
                let (left, right) = (self.range(a), self.range(b));
                left.corners(right, |x, y| at(x, y).map_or(Range::ALL.high, Value::as_int))
            }
            (Op::Abs, [a]) => self.range(a).absolute(),
            (Op::PopCount | Op::LeadingZeros | Op::TrailingZeros, [a]) => Range::new(0, a.ty().bits),
            (Op::Var(_) | Op::Call { .. } | Op::Element(_) | Op::Load { .. } | Op::Extern(_), _) => of_type,
            (op, [a, b]) if a.ty().is_integer() && b.ty().is_integer() && !expr.ty().is_bool() => {
                Range::apply(op, self.range(a), self.range(b))
            }
            _ => of_type,
        }
    }

    pub fn linear_range(&mut self, form: &Linear) -> Range {
        form.terms.iter().fold(Range::new(form.constant, form.constant), |sum, (atom, coefficient)| {
            let term = Range::apply(&Op::Mul, self.range(atom), Range::new(*coefficient, *coefficient));
            Range { low: sum.low + term.low, high: sum.high + term.high }
        })
    }
}
