//! Constant bounds that an expression's form alone shows, which let cheaper instructions be chosen.

use kallitype_ir::{Expr, ExprMap, MathFn, Op, deep};

/// The least and the greatest value.
pub type Range = (i128, i128);

#[derive(Clone, Copy)]
pub struct FloatRange {
    pub low: f64,
    pub high: f64,
    pub may_be_nan: bool,
}

const ANY_FLOAT: FloatRange = FloatRange { low: f64::NEG_INFINITY, high: f64::INFINITY, may_be_nan: true };

#[derive(Default)]
pub struct Ranges {
    integers: ExprMap<Range>,
    floats: ExprMap<FloatRange>,
}

pub fn within(inner: Range, outer: Range) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}

/// An integer constant, or one that is in every lane.
pub fn uniform_int(expr: &Expr) -> Option<i128> {
    if let (Op::Broadcast, [scalar]) = expr.parts() { scalar.as_int() } else { expr.as_int() }
}

fn span<T: Copy + PartialOrd>(values: [T; 4]) -> (T, T) {
    let widen = |(low, high): (T, T), value: T| {
        (if value < low { value } else { low }, if value > high { value } else { high })
    };
    values.into_iter().fold((values[0], values[0]), widen)
}

impl Ranges {
    pub fn of(&mut self, expr: &Expr) -> Range {
        let ty = expr.ty();
        // A scalar index may be held in 64 bits, so that an overflow can be seen.
        let whole = if ty.is_index() && !ty.is_vector() { ty.with_bits(64).range() } else { ty.range() };
        if let Some(value) = uniform_int(expr) {
            return (value, value);
        }
        if let Some(&known) = self.integers.get(expr) {
            return known;
        }
        let range = deep(|| self.unwrapped(expr)).filter(|&range| within(range, whole)).unwrap_or(whole);
        self.integers.insert(expr.clone(), range);
        range
    }

    /// Records a range that was shown for an expression with the same values.
    pub fn learn(&mut self, expr: &Expr, range: Range) {
        let known = self.of(expr);
        self.integers.insert(expr.clone(), (known.0.max(range.0), known.1.min(range.1)));
    }

    /// The range that the operation would have if it did not wrap.
    pub fn unwrapped(&mut self, expr: &Expr) -> Option<Range> {
        let shift = |amount: &Expr| uniform_int(amount).filter(|amount| (0..expr.ty().bits.into()).contains(amount));
        Some(match expr.parts() {
            (Op::Cast | Op::Broadcast, [a]) if a.ty().is_integer() => self.of(a),
            (Op::Cast, [x]) if x.ty().is_float() && x.ty().bits >= 32 => {
                let (x, (least, most)) = (self.of_float(x), expr.ty().range());
                let (low, high) = ((x.low as i128).clamp(least, most), (x.high as i128).clamp(least, most));
                if x.may_be_nan { (low.min(0), high.max(0)) } else { (low, high) }
            }
            (Op::Lanes(lanes), _) => {
                let values = lanes.iter().map(|&bits| expr.ty().wrap(bits.into()));
                (values.clone().min()?, values.max()?)
            }
            (Op::Select, [_, choices @ ..]) | (Op::Shuffle(_), choices) => {
                choices.iter().map(|choice| self.of(choice)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?
            }
            (Op::Shr, [a, amount]) => (self.of(a).0 >> shift(amount)?, self.of(a).1 >> shift(amount)?),
            (Op::Shl, [a, amount]) => (self.of(a).0 << shift(amount)?, self.of(a).1.checked_mul(1 << shift(amount)?)?),
            (Op::Abs, [a]) => (0, self.of(a).0.abs().max(self.of(a).1.abs())),
            (op, [a, b]) if a.ty().is_integer() && a.ty().bits == expr.ty().bits && !expr.ty().is_bool() => {
                let (a, b) = (self.of(a), self.of(b));
                match op {
                    Op::Add => (a.0 + b.0, a.1 + b.1),
                    Op::Sub => (a.0 - b.1, a.1 - b.0),
                    Op::Mul => span([
                        a.0.checked_mul(b.0)?,
                        a.0.checked_mul(b.1)?,
                        a.1.checked_mul(b.0)?,
                        a.1.checked_mul(b.1)?,
                    ]),
                    Op::Div if b.0 > 0 => {
                        span([a.0.div_euclid(b.0), a.0.div_euclid(b.1), a.1.div_euclid(b.0), a.1.div_euclid(b.1)])
                    }
                    Op::Mod => (0, (b.0.abs().max(b.1.abs()) - 1).max(0)),
                    Op::Min => (a.0.min(b.0), a.1.min(b.1)),
                    Op::Max => (a.0.max(b.0), a.1.max(b.1)),
                    Op::AbsDiff => (0, (a.1 - b.0).max(b.1 - a.0)),
                    Op::And => (0, [a, b].into_iter().filter(|range| range.0 >= 0).map(|range| range.1).min()?),
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    /// Only for `float32` and `float64`.
    pub fn of_float(&mut self, expr: &Expr) -> FloatRange {
        if let Some(&known) = self.floats.get(expr) {
            return known;
        }
        let range = deep(|| self.float_operation(expr)).unwrap_or(ANY_FLOAT);
        self.floats.insert(expr.clone(), range);
        range
    }

    fn float_operation(&mut self, expr: &Expr) -> Option<FloatRange> {
        // The slack covers rounding, and sums that are taken in another order.
        let loosely = |(low, high): (f64, f64), size: f64| {
            let slack = size * 1e-4 + 1e-30;
            (size < 1e30).then_some(FloatRange { low: low - slack, high: high + slack, may_be_nan: false })
        };
        let size =
            |range: FloatRange| if range.may_be_nan { f64::INFINITY } else { range.low.abs().max(range.high.abs()) };
        match expr.parts() {
            (Op::Const(_), _) => {
                let value = expr.as_float().filter(|value| !value.is_nan())?;
                Some(FloatRange { low: value, high: value, may_be_nan: false })
            }
            (Op::Broadcast, [a]) => Some(self.of_float(a)),
            (Op::Cast, [a]) if a.ty().is_integer() => {
                let (low, high) = (self.of(a).0 as f64, self.of(a).1 as f64);
                loosely((low, high), low.abs().max(high.abs()))
            }
            (Op::Math(MathFn::Floor | MathFn::Ceil | MathFn::Round | MathFn::Trunc), [a]) => {
                let a = self.of_float(a);
                Some(FloatRange { low: a.low.floor(), high: a.high.ceil(), ..a })
            }
            (Op::Select, [_, a, b]) => {
                let (a, b) = (self.of_float(a), self.of_float(b));
                Some(FloatRange {
                    low: a.low.min(b.low),
                    high: a.high.max(b.high),
                    may_be_nan: a.may_be_nan || b.may_be_nan,
                })
            }
            (op @ (Op::Min | Op::Max | Op::Add | Op::Sub | Op::Mul | Op::Div), [a, b]) => {
                let (a, b) = (self.of_float(a), self.of_float(b));
                // Where `a` is NaN, `Min` and `Max` give `b`, however great or small.
                let (a_low, a_high) = if a.may_be_nan { (ANY_FLOAT.low, ANY_FLOAT.high) } else { (a.low, a.high) };
                match op {
                    Op::Min => Some(FloatRange { low: a.low.min(b.low), high: a_high.min(b.high), ..b }),
                    Op::Max => Some(FloatRange { low: a_low.max(b.low), high: a.high.max(b.high), ..b }),
                    Op::Add => loosely((a.low + b.low, a.high + b.high), size(a) + size(b)),
                    Op::Sub => loosely((a.low - b.high, a.high - b.low), size(a) + size(b)),
                    Op::Mul => loosely(
                        span([a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high]),
                        size(a) * size(b),
                    ),
                    _ if b.low > 0.0 && size(b) < 1e30 => {
                        loosely(span([a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high]), size(a) / b.low)
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }
}
