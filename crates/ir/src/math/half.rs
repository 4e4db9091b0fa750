//! `float16` and `bfloat16`, for back ends that can only move their bits.

use super::term::Term;
use crate::{Code, Expr, Op, Type};

fn is_half(ty: Type) -> bool {
    ty.is_float() && ty.bits == 16
}

impl Expr {
    /// Spells out this one node, if it computes with 16-bit floats or converts to or from them. The result may hold
    /// casts between them and `float32`, which expand in turn to integer operations. `Mod` is left to
    /// [`Expr::expand`], since each of its steps rounds.
    pub fn expand_half(&self) -> Option<Expr> {
        let ty = self.ty();
        let operand = Term(self.args().first()?.clone());
        let from = operand.ty();
        let result = match self.op() {
            Op::Cast if is_half(from) && ty.element() == Type::F32 => widen(&operand),
            Op::Cast if is_half(from) => operand.cast(Type::F32).cast(ty),
            Op::Cast if is_half(ty) && from.element() == Type::F32 => narrow(&operand, ty.code),
            Op::Cast if is_half(ty) => rounded_to_odd(&operand).cast(ty),
            Op::Add
            | Op::Sub
            | Op::Mul
            | Op::Div
            | Op::Min
            | Op::Max
            | Op::Minimum
            | Op::Maximum
            | Op::Neg
            | Op::Abs
            | Op::AbsDiff
            | Op::Math(_)
            | Op::Eq
            | Op::Ne
            | Op::Lt
            | Op::Le
                if is_half(from) =>
            {
                // A `float32` has over twice the digits, so rounding twice does no harm.
                let wide = if ty.is_float() { Type::F32.with_lanes(ty.lanes) } else { ty };
                let args = self.args().iter().map(|arg| Term(arg.clone()).cast(Type::F32).0);
                Term(Expr::new(wide, self.op().clone(), args).with_strict(true)).cast(ty)
            }
            _ => return None,
        };
        Some(result.0)
    }
}

/// How far the exponent of a `float32` is biased beyond that of a `float16`, in place.
const REBIAS: i64 = (127 - 15) << 23;
const INFINITY: i64 = 0x7f80_0000;

fn widen(x: &Term) -> Term {
    let bits = x.bits().cast(Type::U32);
    if x.ty().code == Code::BFloat {
        return (bits << 16).as_float();
    }
    let size = &bits & 0x7fff;
    let denormal = (size.cast(Type::F32) * 2f64.powi(-24)).bits();
    let wide = ((&size << 13) + REBIAS).unless(&size.below(0x400), denormal);
    (wide.unless(&size.above(0x7bff), (&size << 13) | INFINITY) | ((bits & 0x8000) << 16)).as_float()
}

fn narrow(x: &Term, code: Code) -> Term {
    let to_nearest_even =
        |bits: Term, dropped: i64| (((&bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1) + bits) >> dropped;
    let size = x.abs().bits();
    let rounded = if code == Code::BFloat {
        to_nearest_even(size.clone(), 16).unless(&size.above(INFINITY), 0x7fc0)
    } else {
        // Adding ½ leaves just the digits that a denormal has.
        let denormal = (x.abs() + 0.5).bits() - x.constant(0.5).bits();
        let finite = to_nearest_even(&size - REBIAS, 13).unless(&size.below(REBIAS + (1 << 23)), denormal);
        finite.at_most(0x7c00).unless(&size.above(INFINITY), 0x7e00)
    };
    (rounded | (x.sign_bit() >> 16)).cast(Type::U16).bits_as(code)
}

/// `x` as a `float32` whose last bit is set if it is not exact, so that narrowing it further rounds only once.
fn rounded_to_odd(x: &Term) -> Term {
    let ty = x.ty();
    if ty.is_integer() && ty.bits <= 16 {
        return x.cast(Type::F32);
    }
    if ty.is_integer() {
        let dropped = i64::from(ty.bits) - if ty.bits == 32 { 23 } else { 52 };
        let float = Type::float(ty.bits);
        let mask = (1 << dropped) - 1;
        let sticky = (x & !mask) | ((x & mask).differs(0).cast(ty) << dropped);
        let exact = x.cast(float);
        let wide = exact.unless(&exact.abs().above(2f64.powi(exact.fraction_bits() as i32)), sticky.cast(float));
        return if ty.bits == 32 { wide } else { rounded_to_odd(&wide) };
    }
    let nearest = x.cast(Type::F32);
    let back = nearest.cast(ty);
    ((nearest.bits() - back.abs().above(x.abs()).cast(Type::U32)) | back.differs(x).cast(Type::U32)).as_float()
}
