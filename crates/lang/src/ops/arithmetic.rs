//! Arithmetic and comparison.

use kallitype_ir::{Code, Expr, MathFn, Op, Result, Type, error};

use super::coerce::{integer, number};
use super::{Operand, convert, lossless_cast, match_types};

macro_rules! matched {
    ($($(#[$doc:meta])* $name:ident => $op:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
            binary(Op::$op, a.into(), b.into())
        }
    )*};
}

matched! {
    add => Add;
    sub => Sub;
    mul => Mul;
    /// Euclidean on integers.
    div => Div;
    /// Euclidean on integers.
    modulo => Mod;
    min => Min;
    max => Max;
    lt => Lt;
    le => Le;
}

fn binary(op: Op, a: Operand, b: Operand) -> Result<Expr> {
    let (a, b) = match_types(a, b)?;
    if a.ty().is_bool() && matches!(op, Op::Add | Op::Sub) {
        return Err(error!(
            Algorithm,
            "a sum or difference of bools would keep only its lowest bit; cast them to an integer type to count them, \
             or combine them with |, & or ^"
        ));
    }
    if a.ty().is_bool() && matches!(op, Op::Mul | Op::Div | Op::Mod) {
        // Back ends are spared arithmetic on one bit.
        return Ok(Expr::binary(op, &convert(&a, Type::U8), &convert(&b, Type::U8)).cast(Type::BOOL));
    }
    Ok(Expr::binary(op, &a, &b))
}

pub fn gt(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
    let (a, b) = match_types(a, b)?;
    Ok(Expr::binary(Op::Lt, &b, &a))
}

pub fn ge(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
    let (a, b) = match_types(a, b)?;
    Ok(Expr::binary(Op::Le, &b, &a))
}

pub fn eq(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
    binary(Op::Eq, comparable(a.into())?, comparable(b.into())?)
}

pub fn ne(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
    binary(Op::Ne, comparable(a.into())?, comparable(b.into())?)
}

fn comparable(operand: Operand) -> Result<Operand> {
    match operand {
        Operand::Expr(handle) if handle.ty() == Type::HANDLE => {
            super::reinterpret(Type::U64, handle).map(Operand::Expr)
        }
        other => Ok(other),
    }
}

/// Python's `//`: as `div`, but a float quotient is rounded down.
pub fn floor_div(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
    let quotient = div(a, b)?;
    Ok(if quotient.ty().is_float() { Expr::unary(Op::Math(MathFn::Floor), &quotient) } else { quotient })
}

pub fn neg(a: impl Into<Operand>) -> Result<Expr> {
    let a = number(a.into().expr())?;
    let negated = if a.ty().is_float() { Expr::unary(Op::Neg, &a) } else { sub(0, a)? };
    Ok(negated.fold().unwrap_or(negated))
}

/// The type of a magnitude, which has room for that of the least signed integer.
fn magnitude(ty: Type) -> Type {
    if ty.is_signed() { ty.with_code(Code::UInt) } else { ty }
}

/// Unsigned for integers.
pub fn abs(a: impl Into<Operand>) -> Result<Expr> {
    let a = number(a.into().expr())?;
    Ok(if a.ty().code == Code::UInt { a } else { Expr::new(magnitude(a.ty()), Op::Abs, [a]) })
}

/// `|a - b|`, without overflow; unsigned for integers.
pub fn absd(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
    let (a, b) = match_types(a, b)?;
    match a.ty() {
        Type::BOOL => Ok(Expr::binary(Op::Xor, &a, &b)),
        ty if ty.is_float() => abs(sub(a, b)?),
        ty => Ok(Expr::new(magnitude(ty), Op::AbsDiff, [a, b])),
    }
}

/// Has the type of `value`, which must hold the bounds.
pub fn clamp(value: impl Into<Operand>, low: impl Into<Operand>, high: impl Into<Operand>) -> Result<Expr> {
    let [value, low, high] = with_bounds("clamp", value.into(), low.into(), high.into())?;
    Ok(Expr::binary(Op::Max, &Expr::binary(Op::Min, &value, &high), &low))
}

/// `value`, which the compiler may assume to be within the bounds. Memory is not safe if it is not.
pub fn unsafe_promise_clamped(
    value: impl Into<Operand>,
    low: impl Into<Operand>,
    high: impl Into<Operand>,
) -> Result<Expr> {
    let operands = with_bounds("unsafe_promise_clamped", value.into(), low.into(), high.into())?;
    Ok(Expr::new(operands[0].ty(), Op::Promise, operands))
}

fn with_bounds(what: &str, value: Operand, low: Operand, high: Operand) -> Result<[Expr; 3]> {
    let value = number(value.expr())?;
    let ty = value.ty();
    let bound = |bound: Operand| {
        let bound = match bound {
            Operand::Float(literal) if ty.is_float() => Expr::float(ty, literal),
            other => other.expr(),
        };
        lossless_cast(ty, &bound).ok_or_else(|| {
            let bound = bound.as_value().map_or_else(|| format!("of type {}", bound.ty()), |value| value.to_string());
            error!(Algorithm, "the value in {what} is a {ty}, which cannot hold the bound {bound}; cast one of them")
        })
    };
    Ok([value, bound(low)?, bound(high)?])
}

/// C's integer division. By zero it gives zero.
pub fn div_round_to_zero(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
    toward_zero("div_round_to_zero", Op::Div, match_types(a, b)?)
}

/// C's integer remainder, which has the sign of `a`. By zero it gives zero.
pub fn mod_round_to_zero(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
    toward_zero("mod_round_to_zero", Op::Mod, match_types(a, b)?)
}

/// Divides the magnitudes, and then restores the sign.
fn toward_zero(what: &str, op: Op, (a, b): (Expr, Expr)) -> Result<Expr> {
    let a = integer(what, a)?;
    let sign = if op == Op::Div { Expr::binary(Op::Xor, &a, &b) } else { a.clone() };
    let result = binary(op, abs(&a)?.into(), abs(b)?.into())?.cast(a.ty());
    Ok(if a.ty().is_signed() { Expr::select(&lt(sign, 0)?, &neg(&result)?, &result) } else { result })
}
