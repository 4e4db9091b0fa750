//! What each operation computes on scalars. Constant folding, argument checks and the interpreter all ask here.

use smallvec::SmallVec;

use crate::{Expr, FixedOp, MathFn, Op, Type, Value};

impl Expr {
    /// The constant that this one node comes to, if all its operands are constants and nothing else affects it.
    pub fn fold(&self) -> Option<Expr> {
        if self.ty().is_vector() {
            return None;
        }
        let operands: SmallVec<[Value; 4]> = self.args().iter().map(Expr::as_value).collect::<Option<_>>()?;
        self.op().apply(self.ty(), &operands).map(Expr::from)
    }
}

impl Op {
    /// The result, of the scalar type `ty`. There is none for variables, reads, effects and vector operations.
    pub fn apply(&self, ty: Type, operands: &[Value]) -> Option<Value> {
        match (self, operands) {
            (Op::Const(bits), _) => Some(Value::from_const(ty, *bits)),
            (Op::Cast, [a]) => Some(a.cast(ty)),
            (Op::Reinterpret, [a]) => Some(Value::from_slot(ty, a.to_slot())),
            (Op::Likely | Op::Promise, [a, ..]) => Some(*a),
            (Op::Select, [condition, a, b]) => Some(if condition.as_bool() { *a } else { *b }),
            (Op::Mux, [selector, choices @ ..]) => {
                usize::try_from(selector.as_int()).ok().and_then(|index| choices.get(index)).or(choices.last()).copied()
            }
            (Op::Linear { coefficients, constant }, _) => {
                let terms = coefficients.iter().zip(operands).map(|(c, operand)| i128::from(*c) * operand.as_int());
                Some(Value::int(ty, terms.fold(i128::from(*constant), i128::wrapping_add)))
            }
            (Op::Fixed(FixedOp::SaturatingCast), [a]) => Some(saturating_cast(ty, *a)),
            (Op::Fixed(op), [a, b, shift @ ..]) => Some(fixed(*op, ty, *a, *b, shift.first().copied())),
            (Op::Math(function), [_, ..]) => Some(math(*function, ty, operands)),
            (_, [a] | [a, _]) => {
                let b = operands[operands.len() - 1];
                if a.ty().is_float() { float(self, ty, a.as_float(), b.as_float()) } else { integer(self, ty, *a, b) }
            }
            _ => None,
        }
    }
}

/// `value * 2^amount`, rounded down. Bits past the 128th are lost.
fn scale(value: i128, amount: i128) -> i128 {
    if amount >= 0 { value.unbounded_shl(amount.min(128) as u32) } else { value >> (-amount).min(127) }
}

/// An operation on one integer, given twice, or on two.
fn integer(op: &Op, ty: Type, first: Value, second: Value) -> Option<Value> {
    let a = first.as_int();
    let b = second.as_int();
    let width = u32::from(first.ty().bits);
    let pattern = a as u64 & u64::MAX >> (64 - width);
    let result = match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.wrapping_mul(b),
        Op::Div => a.checked_div_euclid(b).unwrap_or(0),
        Op::Mod => a.checked_rem_euclid(b).unwrap_or(0),
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::AbsDiff => (a - b).abs(),
        Op::Eq => (a == b).into(),
        Op::Ne => (a != b).into(),
        Op::Lt => (a < b).into(),
        Op::Le => (a <= b).into(),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Not => !a,
        Op::Shl => scale(a, b),
        Op::Shr => scale(a, -b),
        Op::PopCount => pattern.count_ones().into(),
        Op::LeadingZeros => (pattern.leading_zeros() - (64 - width)).into(),
        Op::TrailingZeros => pattern.trailing_zeros().min(width).into(),
        _ => return None,
    };
    Some(Value::int(ty, result))
}

/// An `f64` has over twice the digits of any narrower float, so one operation in it and a rounding are exact.
fn float(op: &Op, ty: Type, a: f64, b: f64) -> Option<Value> {
    let round = |value| Value::float(ty, value).as_float();
    let result = match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Mod if b.is_nan() => b,
        Op::Mod => round(a - round(b * round(a / b).floor())).clamp(b.min(0.0), b.max(0.0)),
        Op::Min if a < b => a,
        Op::Max if a > b => a,
        Op::Min | Op::Max => b,
        Op::Minimum | Op::Maximum if a.is_nan() || b.is_nan() => f64::NAN,
        Op::Minimum => std::cmp::min_by(a, b, f64::total_cmp),
        Op::Maximum => std::cmp::max_by(a, b, f64::total_cmp),
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::AbsDiff => (a - b).abs(),
        Op::Eq => return Some(Value::bool(a == b)),
        Op::Ne => return Some(Value::bool(a != b)),
        Op::Lt => return Some(Value::bool(a < b)),
        Op::Le => return Some(Value::bool(a <= b)),
        _ => return None,
    };
    Some(Value::float(ty, result))
}

fn math(function: MathFn, ty: Type, operands: &[Value]) -> Value {
    let [a, b, c] = [0, 1, 2].map(|at| operands.get(at).map_or(0.0, |operand| operand.as_float()));
    let result = match function {
        MathFn::Fma if ty.bits == 64 => a.mul_add(b, c),
        MathFn::Fma => (a as f32).mul_add(b as f32, c as f32).into(),
        MathFn::Sqrt => a.sqrt(),
        MathFn::Floor => a.floor(),
        MathFn::Ceil => a.ceil(),
        MathFn::Round => a.round_ties_even(),
        MathFn::Trunc => a.trunc(),
        MathFn::Exp | MathFn::FastExp => a.exp(),
        MathFn::Log | MathFn::FastLog => a.ln(),
        MathFn::Pow | MathFn::FastPow => a.powf(b),
        MathFn::Sin | MathFn::FastSin => a.sin(),
        MathFn::Cos | MathFn::FastCos => a.cos(),
        MathFn::Tan => a.tan(),
        MathFn::Asin => a.asin(),
        MathFn::Acos => a.acos(),
        MathFn::Atan => a.atan(),
        MathFn::Atan2 => a.atan2(b),
        MathFn::Sinh => a.sinh(),
        MathFn::Cosh => a.cosh(),
        MathFn::Tanh => a.tanh(),
        MathFn::Asinh => libm::asinh(a),
        MathFn::Acosh if a < 1.0 => f64::NAN,
        MathFn::Acosh => libm::acosh(a),
        MathFn::Atanh => libm::atanh(a),
        MathFn::Erf => libm::erf(a),
        MathFn::FastInverse => a.recip(),
        MathFn::FastInverseSqrt => a.sqrt().recip(),
        MathFn::IsNan => return Value::bool(a.is_nan()),
        MathFn::IsInf => return Value::bool(a.is_infinite()),
        MathFn::IsFinite => return Value::bool(a.is_finite()),
    };
    Value::float(ty, result)
}

/// Into a float type this is a plain cast, since what is too large for one becomes its infinity.
fn saturating_cast(ty: Type, value: Value) -> Value {
    if ty.is_float() { value.cast(ty) } else { Value::saturated(ty, value.as_int()) }
}

fn fixed(op: FixedOp, ty: Type, first: Value, second: Value, shift: Option<Value>) -> Value {
    let a = first.as_int();
    let b = second.as_int();
    match op {
        FixedOp::SaturatingCast => saturating_cast(ty, first),
        FixedOp::SaturatingAdd => Value::saturated(ty, a + b),
        FixedOp::SaturatingSub => Value::saturated(ty, a - b),
        FixedOp::HalvingAdd => Value::int(ty, (a + b) >> 1),
        FixedOp::HalvingSub => Value::int(ty, (a - b) >> 1),
        FixedOp::RoundingHalvingAdd => Value::int(ty, (a + b + 1) >> 1),
        FixedOp::RoundingShiftRight => Value::int(ty, scale(a, -b) + if b > 0 { scale(a, 1 - b) & 1 } else { 0 }),
        FixedOp::MulShiftRight | FixedOp::RoundingMulShiftRight => {
            let shift = shift.map_or(0, Value::as_int);
            // Only the product of two `uint64` can outgrow an `i128`.
            let shifted = |amount: i128| match a.checked_mul(b) {
                Some(product) => (scale(product, -amount), scale(product, -amount) & 1),
                None => {
                    let shifted = (a as u128 * b as u128).unbounded_shr(amount.min(128) as u32);
                    (shifted.try_into().unwrap_or(i128::MAX), (shifted & 1) as i128)
                }
            };
            let half = if op == FixedOp::RoundingMulShiftRight && shift > 0 { shifted(shift - 1).1 } else { 0 };
            Value::saturated(ty, shifted(shift).0.saturating_add(half))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(op: Op, ty: Type, operands: &[i128]) -> i128 {
        let operands = operands.iter().map(|operand| Expr::int(ty, *operand));
        Expr::new(ty, op, operands).fold().unwrap().as_int().unwrap()
    }

    #[test]
    fn division_is_euclidean_and_total() {
        for (a, b, quotient, remainder) in
            [(-7, 2, -4, 1), (7, -2, -3, 1), (-7, -2, 4, 1), (5, 0, 0, 0), (-128, -1, -128, 0)]
        {
            assert_eq!((apply(Op::Div, Type::I8, &[a, b]), apply(Op::Mod, Type::I8, &[a, b])), (quotient, remainder));
        }
    }

    #[test]
    fn shifts_take_any_amount() {
        assert_eq!(apply(Op::Shl, Type::I8, &[-100, -2]), -25);
        assert_eq!(apply(Op::Shr, Type::I8, &[-100, 100]), -1);
        assert_eq!(apply(Op::Shr, Type::I8, &[3, -128]), 0);
        assert_eq!(apply(Op::Shl, Type::U64, &[1, u64::MAX.into()]), 0);
    }

    #[test]
    fn bits_are_counted_within_the_width() {
        assert_eq!(apply(Op::PopCount, Type::I8, &[-1]), 8);
        assert_eq!(apply(Op::LeadingZeros, Type::I16, &[1]), 15);
        assert_eq!(apply(Op::TrailingZeros, Type::U32, &[0]), 32);
    }

    #[test]
    fn fixed_point_is_exact_before_it_saturates() {
        let max = i128::from(u64::MAX);
        assert_eq!(apply(Op::Fixed(FixedOp::RoundingMulShiftRight), Type::I16, &[-32768, -32768, 15]), 32767);
        assert_eq!(apply(Op::Fixed(FixedOp::MulShiftRight), Type::U64, &[max, max, 64]), max - 1);
        assert_eq!(apply(Op::Fixed(FixedOp::RoundingMulShiftRight), Type::U64, &[max, max, 128]), 1);
        assert_eq!(apply(Op::Fixed(FixedOp::RoundingShiftRight), Type::I8, &[-3, 1]), -1);
        assert_eq!(apply(Op::Fixed(FixedOp::HalvingSub), Type::U8, &[0, 255]), 128);
    }

    #[test]
    fn a_nan_in_min_gives_the_second_operand() {
        let [nan, one] = [f64::NAN, 1.0].map(|value| Expr::float(Type::F32, value));
        assert_eq!(Expr::binary(Op::Min, &nan, &one).fold(), Some(one.clone()));
        assert_eq!(Expr::binary(Op::Min, &one, &nan).fold(), Some(nan));
    }
}
