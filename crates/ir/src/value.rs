//! One scalar at compile time or in the evaluator, and its conversions.

use std::fmt;

use half::{bf16, f16};

use crate::{Code, Piece, Type};

/// A scalar of any type. Two are equal when their types and bits are, so a NaN equals itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value {
    ty: Type,
    /// As in [`Op::Const`](crate::Op::Const).
    bits: u64,
}

impl Value {
    /// An integer or handle, wrapped to fit.
    pub fn int(ty: Type, value: impl Into<i128>) -> Self {
        Self { ty, bits: ty.wrap(value.into()) as u64 }
    }

    /// A float, rounded once to fit.
    pub fn float(ty: Type, value: f64) -> Self {
        let rounded = match ty {
            Type::F16 => f16::from_f32_const(round_to_odd(value)).to_f64_const(),
            Type::BF16 => bf16::from_f32_const(round_to_odd(value)).to_f64_const(),
            Type::F32 => f64::from(value as f32),
            _ => value,
        };
        Self { ty, bits: rounded.to_bits() }
    }

    pub fn bool(value: bool) -> Self {
        Self { ty: Type::BOOL, bits: value.into() }
    }

    pub fn zero(ty: Type) -> Self {
        Self { ty, bits: 0 }
    }

    /// From the encoding of [`Op::Const`](crate::Op::Const) and [`Op::Lanes`](crate::Op::Lanes).
    pub fn from_const(ty: Type, bits: u64) -> Self {
        Self { ty, bits }
    }

    /// The encoding of [`Op::Const`](crate::Op::Const) and [`Op::Lanes`](crate::Op::Lanes).
    pub fn to_const(self) -> u64 {
        self.bits
    }

    /// From a slot of the calling convention, or from memory: the value's own bits, at the low end.
    pub fn from_slot(ty: Type, slot: u64) -> Self {
        let float = match ty {
            Type::F16 => f16::from_bits(slot as u16).to_f64_const(),
            Type::BF16 => bf16::from_bits(slot as u16).to_f64_const(),
            Type::F32 => f32::from_bits(slot as u32).into(),
            Type::F64 => f64::from_bits(slot),
            _ => return Self::int(ty, slot),
        };
        Self { ty, bits: float.to_bits() }
    }

    /// An integer sign- or zero-extended, or a float's own bits at the low end.
    pub fn to_slot(self) -> u64 {
        match self.ty {
            Type::F16 => f16::from_f64_const(self.as_float()).to_bits().into(),
            Type::BF16 => bf16::from_f64_const(self.as_float()).to_bits().into(),
            Type::F32 => (self.as_float() as f32).to_bits().into(),
            _ => self.bits,
        }
    }

    pub fn ty(self) -> Type {
        self.ty
    }

    /// The value of an integer, or a float's truncated.
    pub fn as_int(self) -> i128 {
        match self.ty.code {
            Code::Int | Code::Index => (self.bits as i64).into(),
            Code::UInt | Code::Handle => self.bits.into(),
            Code::Float | Code::BFloat => self.as_float() as i128,
        }
    }

    /// The value of a float, or the `f64` nearest to an integer.
    pub fn as_float(self) -> f64 {
        if self.ty.is_float() { f64::from_bits(self.bits) } else { self.as_int() as f64 }
    }

    pub fn as_bool(self) -> bool {
        self.bits != 0
    }

    /// Converts as [`Op::Cast`](crate::Op::Cast) does.
    pub fn cast(self, ty: Type) -> Self {
        match (self.ty.is_float(), ty.is_float()) {
            (false, false) => Self::int(ty, self.as_int()),
            (true, false) => Self::saturated(ty, self.as_int()),
            (false, true) if ty != Type::F64 => {
                // Whatever does not fit in an `f64` is folded into its last bit, so that only one rounding counts.
                let magnitude = self.as_int().unsigned_abs() as u64;
                let lost = (1 << 11u32.saturating_sub(magnitude.leading_zeros())) - 1;
                let odd = if magnitude & lost == 0 { magnitude } else { magnitude & !lost | (lost + 1) };
                Self::float(ty, (odd as f64).copysign(self.as_float()))
            }
            (_, true) => Self::float(ty, self.as_float()),
        }
    }

    /// The integer of type `ty` that is nearest to `value`.
    pub fn saturated(ty: Type, value: i128) -> Self {
        let (min, max) = ty.range();
        Self::int(ty, value.clamp(min, max))
    }

    /// As `print` shows it, which is as in Halide: a `float64` like C's `%e`, and other floats like `%f`.
    pub fn show(self) -> String {
        let float = self.as_float();
        match self.ty {
            ty if !ty.is_float() => self.to_string(),
            _ if float.is_nan() => "nan".into(),
            Type::F64 if float.is_finite() => {
                let text = format!("{float:.6e}");
                let (digits, exponent) = text.split_once('e').expect("the format has an exponent");
                let (sign, exponent) = exponent.strip_prefix('-').map_or(('+', exponent), |rest| ('-', rest));
                format!("{digits}e{sign}{exponent:0>2}")
            }
            _ => format!("{float:.6}"),
        }
    }

    /// Fills in a message.
    pub fn format(message: &[Piece], values: impl IntoIterator<Item = Value>) -> String {
        let mut values = values.into_iter();
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Value => values.next().map(Value::show).unwrap_or_default(),
        };
        message.iter().map(text).collect()
    }
}

/// An `f32` that rounds to any narrower type as `value` itself would. (`half` ignores the low word of an `f64`.)
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || value.is_nan() {
        return nearest;
    }
    let truncated = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    f32::from_bits(truncated | 1)
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty {
            Type::BOOL => write!(f, "{}", self.as_bool()),
            Type::HANDLE => write!(f, "{:#x}", self.bits),
            Type::F64 => write!(f, "{:?}", self.as_float()),
            ty if ty.is_float() => write!(f, "{:?}", self.as_float() as f32),
            _ => write!(f, "{}", self.as_int()),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({self})", self.ty)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_floats_round_once() {
        for (ty, last) in [(Type::F16, 0x7bff), (Type::BF16, 0x7f7f)] {
            for bits in 0..last {
                let [below, above] = [bits, bits + 1].map(|bits| Value::from_slot(ty, bits).as_float());
                let middle = (below + above) / 2.0;
                assert_eq!(Value::float(ty, middle.next_down()).to_slot(), bits);
                assert_eq!(Value::float(ty, middle).to_slot(), bits + bits % 2);
                assert_eq!(Value::float(ty, -middle.next_up()).to_slot(), (bits + 1) | 0x8000);
            }
            assert_eq!(Value::float(ty, 1e300).as_float(), f64::INFINITY);
            assert_eq!(Value::float(ty, 1e-300).as_float(), 0.0);
        }
    }

    #[test]
    fn wide_integers_round_once() {
        for value in [(1i64 << 62) + (1 << 38) + 1, -(1 << 62) - (1 << 38) - 1, i64::MIN, i64::MAX, 0, -3] {
            assert_eq!(Value::int(Type::I64, value).cast(Type::F32).as_float(), f64::from(value as f32));
        }
        assert_eq!(Value::int(Type::U64, u64::MAX).cast(Type::F32).as_float(), 2f64.powi(64));
    }

    #[test]
    fn floats_saturate_into_integers() {
        let cast = |value: f64, ty| Value::float(Type::F64, value).cast(ty).as_int();
        assert_eq!([cast(-1.9, Type::I8), cast(300.0, Type::U8), cast(f64::NAN, Type::I32)], [-1, 255, 0]);
        assert_eq!(cast(f64::INFINITY, Type::U64), u64::MAX.into());
    }
}
