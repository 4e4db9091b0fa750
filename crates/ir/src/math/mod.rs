//! Transcendental functions and 16-bit floats in terms of basic operations, for any back end and any number of lanes.
//!
//! An expansion on `float32` uses only 32-bit operations. Its nodes are strict: it is wrong if reassociated. A back
//! end may fuse an `Add` whose first operand is a `Mul`, and the error bounds in `docs/maths.md` hold either way.

mod exact;
mod exponential;
mod half;
#[allow(clippy::approx_constant)]
mod tables;
mod term;
mod trigonometric;

use crate::{Expr, MathFn, Op, Type};
use exponential as ex;
use term::Term;
use trigonometric as trig;

/// A function's value, with the costly work that few arguments need set apart so that a back end can branch round it.
pub struct MathExpansion {
    pub usual: Expr,
    /// A condition, and the value that replaces `usual` in the lanes where it holds.
    pub rare: Option<(Expr, Expr)>,
}

impl MathExpansion {
    /// The value, without a branch.
    pub fn merged(self) -> Expr {
        match self.rare {
            Some((condition, rare)) => Expr::select(&condition, &rare, &self.usual),
            None => self.usual,
        }
    }
}

impl Expr {
    /// Spells out this one node, if it is a function of `float32` or `float64` other than `Sqrt`, a rounding or a test.
    pub fn expand_math(&self) -> Option<MathExpansion> {
        let (Op::Math(function), args @ [first, ..]) = self.parts() else { return None };
        if !matches!(first.ty().element(), Type::F32 | Type::F64) {
            return None;
        }
        let (x, y) = (&Term(first.clone()), &Term(args.last()?.clone()));
        let single = x.ty().bits == 32;
        let usual = match function {
            MathFn::FastExp if single => ex::fast_exp(x),
            MathFn::FastLog if single => ex::fast_log(x),
            MathFn::FastPow if single => ex::fast_pow(x, y),
            MathFn::FastSin if single => trig::fast_sin(x, 0.0),
            MathFn::FastCos if single => trig::fast_sin(x, 0.5),
            MathFn::FastInverse => x.constant(1.0) / x,
            MathFn::FastInverseSqrt => x.constant(1.0) / x.apply(MathFn::Sqrt),
            MathFn::Exp | MathFn::FastExp => ex::exp(x, 0),
            MathFn::Log | MathFn::FastLog => ex::log(x),
            MathFn::Pow | MathFn::FastPow => ex::pow(x, y),
            MathFn::Sin | MathFn::FastSin => return Some(trig::periodic(x, trig::sin)),
            MathFn::Cos | MathFn::FastCos => return Some(trig::periodic(x, trig::cos)),
            MathFn::Tan => return Some(trig::periodic(x, trig::tan)),
            MathFn::Asin => trig::asin(x),
            MathFn::Acos => trig::acos(x),
            MathFn::Atan => trig::atan2(x, &x.constant(1.0)),
            MathFn::Atan2 => trig::atan2(x, y),
            MathFn::Sinh => ex::sinh(x),
            MathFn::Cosh => ex::cosh(x),
            MathFn::Tanh => ex::tanh(x),
            MathFn::Asinh => ex::asinh(x),
            MathFn::Acosh => ex::acosh(x),
            MathFn::Atanh => ex::atanh(x),
            MathFn::Erf => ex::erf(x),
            MathFn::Sqrt | MathFn::Floor | MathFn::Ceil | MathFn::Round | MathFn::Trunc => return None,
            MathFn::IsNan | MathFn::IsInf | MathFn::IsFinite => return None,
        };
        Some(MathExpansion { usual: usual.0, rare: None })
    }
}
