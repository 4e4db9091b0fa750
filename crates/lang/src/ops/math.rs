//! Float functions.

use kallitype_ir::{Error, Expr, MathFn, Op, Result, Type, error};

use super::coerce::{match_types, number};
use super::{Operand, add, cast, convert, div, mul, sub};

/// Applies a function of one operand. Integers become `float32`, and so does everything given to a fast function.
pub fn math(function: MathFn, x: impl Into<Operand>) -> Result<Expr> {
    use MathFn::*;
    let x = number(x.into().expr())?;
    let ty = x.ty();
    let apply = |ty| Expr::unary(Op::Math(function), &convert(&x, ty));
    match function {
        Pow | FastPow | Atan2 => Err(error!(Algorithm, "{function:?} takes two operands")),
        Fma => Err(error!(Algorithm, "fma takes three operands")),
        IsNan | IsInf | IsFinite if ty.is_float() => Ok(Expr::new(Type::BOOL, Op::Math(function), [x])),
        IsNan | IsInf | IsFinite => Err(error!(Algorithm, "only a float can be NaN or infinite, not a {ty}")),
        FastSin | FastCos if ty == Type::F64 => math(if function == FastSin { Sin } else { Cos }, x),
        FastSin | FastCos => Ok(apply(Type::F32)),
        FastInverse | FastInverseSqrt if ty == Type::F16 => Ok(apply(Type::F32).cast(ty)),
        FastExp | FastLog | FastInverse | FastInverseSqrt if ty != Type::F32 => {
            Err(error!(Algorithm, "fast_exp, fast_log and the fast inverses need a float32, not a {ty}; cast it"))
        }
        Round if ty == Type::BF16 => Ok(apply(Type::F32).cast(ty)),
        _ => Ok(apply(float_type(ty))),
    }
}

/// The type that functions of a `ty` are computed in.
fn float_type(ty: Type) -> Type {
    if matches!(ty, Type::F16 | Type::F64) { ty } else { Type::F32 }
}

/// A function of two operands has the float type of the first.
fn binary(function: MathFn, a: Operand, b: Operand) -> Result<Expr> {
    let ty = float_type(a.expr().ty());
    Ok(Expr::binary(Op::Math(function), &cast(ty, a)?, &cast(ty, b)?))
}

/// `a * b + c` with one rounding, even under `strict_float`. The operands get one type, which must be a float.
pub fn fma(a: impl Into<Operand>, b: impl Into<Operand>, c: impl Into<Operand>) -> Result<Expr> {
    let operands = [a.into(), b.into(), c.into()];
    let mut typed = operands.iter().filter(|operand| !operand.is_literal());
    let first = typed.next().unwrap_or(&operands[0]).expr();
    let ty = typed.try_fold(first, |widest, operand| Ok::<_, Error>(match_types(widest, operand)?.0))?.ty();
    if !ty.is_float() {
        return Err(error!(Algorithm, "fma needs floats, not {ty}; write a * b + c"));
    }
    let operands: Vec<Expr> = operands.into_iter().map(|operand| cast(ty, operand)).collect::<Result<_>>()?;
    Ok(Expr::new(ty, Op::Math(MathFn::Fma), operands))
}

pub fn atan2(y: impl Into<Operand>, x: impl Into<Operand>) -> Result<Expr> {
    binary(MathFn::Atan2, y.into(), x.into())
}

/// With a constant integer exponent this is repeated multiplication, and keeps the type of `base`.
pub fn pow(base: impl Into<Operand>, exponent: impl Into<Operand>) -> Result<Expr> {
    let base = base.into();
    let exponent = exponent.into();
    match exponent.expr().as_i64() {
        Some(exponent) => whole_power(number(base.expr())?, exponent),
        None => binary(MathFn::Pow, base, exponent),
    }
}

/// As [`pow`], but approximate and in `float32`. The base must not be negative.
pub fn fast_pow(base: impl Into<Operand>, exponent: impl Into<Operand>) -> Result<Expr> {
    let base = base.into();
    let exponent = exponent.into();
    match exponent.expr().as_i64() {
        Some(_) => pow(base, exponent),
        None => binary(MathFn::FastPow, cast(Type::F32, base)?.into(), exponent),
    }
}

fn whole_power(base: Expr, exponent: i64) -> Result<Expr> {
    let one = Expr::number(base.ty(), 1);
    let Some(top) = exponent.unsigned_abs().checked_ilog2() else { return Ok(one) };
    let mut power = base.clone();
    for bit in (0..top).rev() {
        power = mul(&power, &power)?;
        if exponent.unsigned_abs() >> bit & 1 == 1 {
            power = mul(power, &base)?;
        }
    }
    if exponent < 0 { div(one, power) } else { Ok(power) }
}

pub fn hypot(x: impl Into<Operand>, y: impl Into<Operand>) -> Result<Expr> {
    let x = x.into();
    let y = y.into();
    math(MathFn::Sqrt, add(mul(&x, &x)?, mul(&y, &y)?)?)
}

/// What truncation removes, which has the sign of `x`.
pub fn fract(x: impl Into<Operand>) -> Result<Expr> {
    let x = x.into();
    sub(x.expr(), math(MathFn::Trunc, &x)?)
}

/// Makes every float operation inside round exactly as written. What it calls is not affected.
pub fn strict_float(value: impl Into<Operand>) -> Expr {
    value.into().expr().rewrite(|node| {
        let computes = !matches!(node.op(), Op::Const(_) | Op::Var(_) | Op::Call { .. } | Op::Undef | Op::Bundle);
        let on_floats = node.ty().is_float() || node.args().first().is_some_and(|arg| arg.ty().is_float());
        if computes && on_floats { node.with_strict(true) } else { node }
    })
}
