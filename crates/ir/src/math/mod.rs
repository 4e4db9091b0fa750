//! Transcendental functions and 16-bit floats in terms of basic operations, for any back end and any number of lanes.
//!
//! An expansion on `float32` uses only 32-bit operations. Its nodes are strict: it is wrong if reassociated. A back
//! end may fuse an `Add` whose first operand is a `Mul`, and the error bounds in `docs/maths.md` hold either way.

mod exact;
mod expansion;
mod exponential;
mod half;
#[allow(clippy::approx_constant)]
mod tables;
mod term;
mod trigonometric;

use crate::{Expr, MathFn, Op, Type};
pub use expansion::MathExpansion;
use term::Term;

impl Expr {
    /// `erf` of this `float32`, for where `fast_exp` is an instruction.
    pub fn erf_by_fast_exp(&self) -> Self {
        exponential::erf_by(&Term(self.clone()), |power| power.apply(MathFn::FastExp)).0
    }

    /// Spells out this one node, if it is a function of `float32` or `float64` other than `Sqrt`, `Fma`, a rounding
    /// or a test.
    pub fn expand_math(&self) -> Option<MathExpansion> {
        let (Op::Math(function), args @ [first, ..]) = self.parts() else { return None };
        if !matches!(first.ty().element(), Type::F32 | Type::F64) {
            return None;
        }
        let x = &Term(first.clone());
        let y = &Term(args.last()?.clone());
        let is_float32 = x.ty().bits == 32;
        let usual = match function {
            MathFn::FastExp if is_float32 => exponential::fast_exp(x),
            MathFn::FastLog if is_float32 => exponential::fast_log(x),
            MathFn::FastPow if is_float32 => exponential::fast_pow(x, y),
            MathFn::FastSin if is_float32 => trigonometric::fast_sin(x, 0.0),
            MathFn::FastCos if is_float32 => trigonometric::fast_sin(x, 0.5),
            MathFn::FastInverse => x.constant(1.0) / x,
            MathFn::FastInverseSqrt => x.constant(1.0) / x.apply(MathFn::Sqrt),
            MathFn::Exp | MathFn::FastExp => exponential::exp(x, 0),
            MathFn::Log | MathFn::FastLog => exponential::log(x),
            MathFn::Pow | MathFn::FastPow => exponential::pow(x, y),
            MathFn::Sin | MathFn::FastSin => return Some(trigonometric::periodic(x, trigonometric::sin)),
            MathFn::Cos | MathFn::FastCos => return Some(trigonometric::periodic(x, trigonometric::cos)),
            MathFn::Tan => return Some(trigonometric::periodic(x, trigonometric::tan)),
            MathFn::Asin => trigonometric::asin(x),
            MathFn::Acos => trigonometric::acos(x),
            MathFn::Atan => trigonometric::atan2(x, &x.constant(1.0)),
            MathFn::Atan2 => trigonometric::atan2(x, y),
            MathFn::Sinh => exponential::sinh(x),
            MathFn::Cosh => exponential::cosh(x),
            MathFn::Tanh => exponential::tanh(x),
            MathFn::Asinh => exponential::asinh(x),
            MathFn::Acosh => exponential::acosh(x),
            MathFn::Atanh => exponential::atanh(x),
            MathFn::Erf => exponential::erf(x),
            MathFn::Sqrt | MathFn::Floor | MathFn::Ceil | MathFn::Round | MathFn::Trunc => return None,
            MathFn::IsNan | MathFn::IsInf | MathFn::IsFinite | MathFn::Fma => return None,
        };
        Some(MathExpansion { usual: usual.0, rare: None })
    }
}
