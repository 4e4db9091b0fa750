//! About how many vector instructions each operation takes, on processors and GPUs alike.

use kallitype_ir::{FixedOp, MathFn, Op, Type};

/// An addition that joins a float product, and so mostly becomes part of it.
pub const FUSED_ADD: f64 = 0.1;
/// An operation on floats that takes more is a division or a function.
pub const FEW_INSTRUCTIONS: f64 = 8.0;
/// For each operand of a `mux`.
pub const MUX_OPERAND: f64 = 1.5;
/// For elements of 1, 2, 4 and 8 bytes.
const INTEGER_MULTIPLY: [f64; 4] = [3.0, 1.0, 1.5, 5.0];

/// The position of an element's size among 1, 2, 4 and 8 bytes.
pub fn width_class(ty: Type) -> usize {
    ty.bytes().ilog2().min(3) as usize
}

/// `by_constant` says that the last operand is uniform.
pub fn instructions(op: &Op, ty: Type, by_constant: bool) -> f64 {
    use MathFn::*;
    match op {
        Op::Reinterpret | Op::Likely | Op::Promise | Op::Bundle | Op::Undef => 0.0,
        Op::Mul if ty.is_float() => 1.1,
        Op::Mul => INTEGER_MULTIPLY[width_class(ty)],
        Op::Div if ty.is_float() => 9.0,
        Op::Div if by_constant => 3.0,
        Op::Mod if by_constant => 5.0,
        Op::Div | Op::Mod => 30.0,
        Op::AbsDiff | Op::Select => 1.5,
        Op::PopCount | Op::LeadingZeros | Op::TrailingZeros => 6.0,
        Op::Fixed(FixedOp::MulShiftRight | FixedOp::RoundingMulShiftRight | FixedOp::RoundingShiftRight) => 3.0,
        Op::Math(Fma) => 1.0,
        Op::Math(Floor | Ceil | Round | Trunc | IsNan | IsInf | IsFinite) => 1.5,
        Op::Math(FastInverse | FastInverseSqrt) => 3.0,
        Op::Math(Sqrt | FastExp | FastLog | FastSin | FastCos) => 12.0,
        Op::Math(Exp | Log | FastPow) => 22.0,
        Op::Math(Pow) => 70.0,
        Op::Math(_) => 40.0,
        Op::Extern(_) | Op::Print(_) => 100.0,
        _ => 1.0,
    }
}
