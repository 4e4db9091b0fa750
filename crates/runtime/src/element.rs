//! The types that a buffer can hold.

use std::fmt;

/// Numbered as in `halide_type_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum ElementCode {
    Int,
    /// With one bit it is `bool`, which takes a byte.
    UInt,
    Float,
    Handle,
    BFloat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ElementType {
    pub code: ElementCode,
    pub bits: u8,
}

impl ElementType {
    pub const fn bytes(self) -> usize {
        self.bits.div_ceil(8) as usize
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.bits) {
            (ElementCode::UInt, 1) => write!(f, "bool"),
            (ElementCode::Int, bits) => write!(f, "int{bits}"),
            (ElementCode::UInt, bits) => write!(f, "uint{bits}"),
            (ElementCode::Float, bits) => write!(f, "float{bits}"),
            (ElementCode::BFloat, bits) => write!(f, "bfloat{bits}"),
            (ElementCode::Handle, _) => write!(f, "handle"),
        }
    }
}

/// A Rust type that a buffer can hold.
pub trait Element: Copy + Send + Sync + 'static {
    const TYPE: ElementType;

    /// An integer sign- or zero-extended, or a float's own bits: how generated code takes a scalar.
    fn to_slot(self) -> u64;

    /// Reads the low end of `slot`.
    fn from_slot(slot: u64) -> Self;
}

macro_rules! elements {
    ($($rust:ty: $code:ident $bits:literal, $to:expr, $from:expr;)*) => {$(
        impl Element for $rust {
            const TYPE: ElementType = ElementType { code: ElementCode::$code, bits: $bits };

            fn to_slot(self) -> u64 {
                $to(self) as u64
            }

            fn from_slot(slot: u64) -> Self {
                $from(slot as _)
            }
        }
    )*};
}

elements! {
    bool: UInt 1, u8::from, |byte: u8| byte != 0;
    i8: Int 8, i64::from, u8::cast_signed;
    i16: Int 16, i64::from, u16::cast_signed;
    i32: Int 32, i64::from, u32::cast_signed;
    i64: Int 64, i64::cast_unsigned, u64::cast_signed;
    u8: UInt 8, u32::from, i8::cast_unsigned;
    u16: UInt 16, u32::from, i16::cast_unsigned;
    u32: UInt 32, u64::from, i32::cast_unsigned;
    u64: UInt 64, u128::from, i64::cast_unsigned;
    f32: Float 32, f32::to_bits, f32::from_bits;
    f64: Float 64, f64::to_bits, f64::from_bits;
    half::f16: Float 16, half::f16::to_bits, half::f16::from_bits;
    half::bf16: BFloat 16, half::bf16::to_bits, half::bf16::from_bits;
}
