//! Intervals of floats, and what each operation makes of them.
//!
//! They hold for the code that runs, which may fuse and reorder operations, flush denormals and approximate functions.
//! So whatever rounds is given some slack.

use std::f64::consts::{FRAC_PI_2, PI};

use kallitype_ir::{MathFn, Op, Type, Value};

use super::integer::Range;

/// Relative to the size of the operands. It covers long sums of `float32` that are taken in another order.
const RELATIVE_SLACK: f64 = 1e-4;
/// Covers results that are flushed to zero.
const ABSOLUTE_SLACK: f64 = 1e-30;
/// Far enough below the greatest `float32` that no order of operations overflows.
const GREATEST_SIZE: f64 = 1e30;

/// Every value but NaN is from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FloatRange {
    pub low: f64,
    pub high: f64,
    pub may_be_nan: bool,
}

impl FloatRange {
    pub const ANY: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY, may_be_nan: true };

    pub fn new(low: f64, high: f64) -> Self {
        Self { low, high, may_be_nan: false }
    }

    pub fn exactly(value: f64) -> Self {
        if value.is_nan() { Self::ANY } else { Self::new(value, value) }
    }

    pub fn contains(self, value: f64) -> bool {
        if value.is_nan() { self.may_be_nan } else { self.low <= value && value <= self.high }
    }

    pub fn hull(self, other: Self) -> Self {
        let may_be_nan = self.may_be_nan || other.may_be_nan;
        Self { low: self.low.min(other.low), high: self.high.max(other.high), may_be_nan }
    }

    /// The whole parts, before they saturate. A NaN counts as zero.
    pub fn truncated(self) -> Range {
        let numbers = Range::new(self.low as i128, self.high as i128);
        if self.may_be_nan { numbers.hull(Range::exactly(0)) } else { numbers }
    }

    /// These values, rounded to `ty`.
    pub(crate) fn converted(self, ty: Type) -> Self {
        let low = Value::float(ty, self.low).as_float();
        let high = Value::float(ty, self.high).as_float();
        // A device may flush a denormal.
        Self { low: low - ABSOLUTE_SLACK, high: high + ABSOLUTE_SLACK, ..self }
    }

    /// These integers, rounded to `ty`.
    pub(crate) fn of_integers(range: Range, ty: Type) -> Self {
        let nearest = Self::new(range.low as f64, range.high as f64);
        if ty.bits >= 32 && range.magnitude() <= 1 << f32::MANTISSA_DIGITS {
            return nearest;
        }
        nearest.with_slack(nearest.size()).map_or(Self::ANY, |range| range.converted(ty))
    }

    /// The range of an operation on one float of type `ty`, if there is a rule for it.
    pub(crate) fn unary(op: &Op, ty: Type, a: Self) -> Option<Self> {
        match op {
            Op::Neg => Some(Self { low: -a.high, high: -a.low, ..a }),
            Op::Abs => Some(a.absolute()),
            Op::Math(MathFn::Floor | MathFn::Ceil | MathFn::Round | MathFn::Trunc) => {
                Some(Self { low: evaluate(op, a.low)?, high: evaluate(op, a.high)?, ..a })
            }
            Op::Math(function) => Self::function(*function, a).map(|range| range.rounded_if_narrow(ty)),
            _ => None,
        }
    }

    /// The same for two floats.
    pub(crate) fn binary(op: &Op, ty: Type, a: Self, b: Self) -> Option<Self> {
        let may_be_nan = a.may_be_nan || b.may_be_nan;
        let numbers = match op {
            // Where `a` is NaN these give `b`, however great or small.
            Op::Min if a.may_be_nan => return Some(Self { low: a.low.min(b.low), ..b }),
            Op::Max if a.may_be_nan => return Some(Self { high: a.high.max(b.high), ..b }),
            Op::Min => return Some(Self { low: a.low.min(b.low), high: a.high.min(b.high), ..b }),
            Op::Max => return Some(Self { low: a.low.max(b.low), high: a.high.max(b.high), ..b }),
            Op::Minimum => return Some(Self { low: a.low.min(b.low), high: a.high.min(b.high), may_be_nan }),
            Op::Maximum => return Some(Self { low: a.low.max(b.low), high: a.high.max(b.high), may_be_nan }),
            Op::Add => a.at_corners(b, |a, b| a + b).with_slack(a.size() + b.size())?,
            Op::Sub => a.at_corners(b, |a, b| a - b).with_slack(a.size() + b.size())?,
            Op::AbsDiff => a.at_corners(b, |a, b| a - b).with_slack(a.size() + b.size())?.absolute(),
            Op::Mul => a.at_corners(b, |a, b| a * b).with_slack(a.size() * b.size())?,
            Op::Div => a.at_corners(b, |a, b| a / b).with_slack(a.size_of_quotient(b)?)?,
            Op::Mod => {
                let is_number = ty.bits >= 32 && a.size_of_quotient(b).is_some_and(|size| size < GREATEST_SIZE);
                return Some(Self { may_be_nan: may_be_nan || !is_number, ..b.hull(Self::exactly(0.0)) });
            }
            Op::Math(MathFn::Atan2) => Self::new(-PI, PI).with_slack(PI)?,
            _ => return None,
        };
        Some(Self { may_be_nan, ..numbers }.rounded_if_narrow(ty))
    }

    /// The range of `a - rounding(a)`. Unless that is strict, it may be fused with what computes `a`.
    pub(crate) fn fraction(rounding: MathFn, a: Self, is_strict: bool) -> Option<Self> {
        let (low, high) = match rounding {
            MathFn::Floor => (0.0, 1.0),
            MathFn::Ceil => (-1.0, 0.0),
            MathFn::Round => (-0.5, 0.5),
            MathFn::Trunc => (if a.low < 0.0 { -1.0 } else { 0.0 }, if a.high > 0.0 { 1.0 } else { 0.0 }),
            _ => return None,
        };
        let exact = Self { low, high, may_be_nan: a.may_be_nan || a.size().is_infinite() };
        if is_strict { Some(exact) } else { exact.with_slack(a.size()) }
    }

    /// The `Fast` functions have no rule, since outside their domains they may give anything.
    fn function(function: MathFn, a: Self) -> Option<Self> {
        let whole_domain = Self::new(f64::NEG_INFINITY, f64::INFINITY);
        let natural = Self::new(0.0, f64::INFINITY);
        let unit = Self::new(-1.0, 1.0);
        match function {
            MathFn::Sin | MathFn::Cos => {
                Self { may_be_nan: a.may_be_nan || a.size().is_infinite(), ..unit }.with_slack(1.0)
            }
            // Some drivers find it from exponentials, whose quotient can be NaN.
            MathFn::Tanh => Self { may_be_nan: true, ..unit }.with_slack(1.0),
            MathFn::Acos => {
                let arcsine = a.rising(MathFn::Asin, unit)?;
                Self { low: FRAC_PI_2 - arcsine.high, high: FRAC_PI_2 - arcsine.low, ..arcsine }.with_slack(PI)
            }
            MathFn::Cosh => a.absolute().rising(function, whole_domain),
            MathFn::Exp | MathFn::Atan | MathFn::Sinh | MathFn::Asinh | MathFn::Erf => a.rising(function, whole_domain),
            MathFn::Sqrt | MathFn::Log => a.rising(function, natural),
            MathFn::Asin | MathFn::Atanh => a.rising(function, unit),
            MathFn::Acosh => a.rising(function, Self::new(1.0, f64::INFINITY)),
            _ => None,
        }
    }

    /// For a function that never falls within `domain`, and is NaN outside it.
    fn rising(self, function: MathFn, domain: Self) -> Option<Self> {
        let at = |end: f64| evaluate(&Op::Math(function), end.clamp(domain.low, domain.high));
        let may_be_nan = self.may_be_nan || self.low < domain.low || self.high > domain.high;
        // The operand may be flushed to zero.
        let ends = Self { low: at(self.low - ABSOLUTE_SLACK)?, high: at(self.high + ABSOLUTE_SLACK)?, may_be_nan };
        ends.with_slack(ends.size())
    }

    /// The greatest magnitude.
    fn size(self) -> f64 {
        self.low.abs().max(self.high.abs())
    }

    /// There is none if the divisor can be zero, or is too large or small to have a reciprocal.
    fn size_of_quotient(self, divisor: Self) -> Option<f64> {
        let least = divisor.absolute().low;
        (least > ABSOLUTE_SLACK && divisor.size() < GREATEST_SIZE).then(|| self.size() / least)
    }

    fn absolute(self) -> Self {
        Self { low: self.low.max(-self.high).max(0.0), high: self.size(), ..self }
    }

    fn at_corners(self, other: Self, apply: impl Fn(f64, f64) -> f64) -> Self {
        let mut range = Self::exactly(apply(self.low, other.low));
        for (a, b) in [(self.low, other.high), (self.high, other.low), (self.high, other.high)] {
            range = range.hull(Self::exactly(apply(a, b)));
        }
        range
    }

    /// With room for the errors of a computation on values of this `size`, unless it might overflow.
    fn with_slack(self, size: f64) -> Option<Self> {
        let slack = size * RELATIVE_SLACK + ABSOLUTE_SLACK;
        (size < GREATEST_SIZE).then_some(Self { low: self.low - slack, high: self.high + slack, ..self })
    }

    /// A 16-bit result is found in `float32` and then rounded, by more than the slack allows for.
    fn rounded_if_narrow(self, ty: Type) -> Self {
        if ty.bits < 32 { self.converted(ty) } else { self }
    }
}

fn evaluate(op: &Op, operand: f64) -> Option<f64> {
    op.apply(Type::F64, &[Value::float(Type::F64, operand)]).map(Value::as_float)
}
