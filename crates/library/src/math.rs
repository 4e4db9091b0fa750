//! Functions of floats that are built from the compiler's own. Each is good to a few units in the last place.

use std::f64::consts::{LN_2, LOG2_E, LOG10_2, LOG10_E, SQRT_2};

use kallitype_ir::{Expr, MathFn, Op, Result, Type};
use kallitype_lang::ops::{self, Operand};

use crate::number::{Number, floats};

/// Computes in at least 32 bits, and gives the type of a float back.
fn of_one(x: impl Into<Operand>, function: impl FnOnce(&Number) -> Number) -> Result<Expr> {
    let x = x.into();
    let [wide] = floats("the function", std::slice::from_ref(&x))?;
    Ok(function(&wide).cast(if x.expr().ty().is_float() { x.expr().ty() } else { wide.ty() }).0)
}

/// `log(1 + x)`, also where `x` is tiny.
pub fn log1p(x: impl Into<Operand>) -> Result<Expr> {
    of_one(x, |x| {
        let rounded = (x + 1).exact();
        let error = ((&rounded - 1).exact() - x).exact();
        let log = rounded.apply(MathFn::Log);
        log.apply(MathFn::IsFinite).choose(&(&log - error / &rounded), &log)
    })
}

/// `exp(x) - 1`, also where `x` is tiny.
pub fn expm1(x: impl Into<Operand>) -> Result<Expr> {
    of_one(x, |x| {
        let terms = if x.ty() == Type::F64 { 16 } else { 9 };
        let series = (2..=terms).rev().fold(x.like(1), |rest, term| rest * x * (1.0 / f64::from(term)) + 1);
        x.abs().is_below(0.5).choose(&(series * x), x.apply(MathFn::Exp) - 1)
    })
}

/// It is exact at powers of two.
pub fn log2(x: impl Into<Operand>) -> Result<Expr> {
    of_one(x, |x| logarithm(x, 1.0, LOG2_E))
}

pub fn log10(x: impl Into<Operand>) -> Result<Expr> {
    of_one(x, |x| logarithm(x, LOG10_2, LOG10_E))
}

/// It is exact at whole numbers.
pub fn exp2(x: impl Into<Operand>) -> Result<Expr> {
    of_one(x, power_of_two)
}

pub fn cbrt(x: impl Into<Operand>) -> Result<Expr> {
    of_one(x, |x| {
        let guess = with_sign_of(&(x.abs().apply(MathFn::Log) * (1.0 / 3.0)).apply(MathFn::Exp), x);
        let better = &guess - (&guess - x / (&guess * &guess)) * (1.0 / 3.0);
        better.apply(MathFn::IsFinite).choose(&better, x)
    })
}

/// One, minus one or zero, in the type of `x`. A NaN stays one.
pub fn sign(x: impl Into<Operand>) -> Result<Expr> {
    let x = Number(ops::match_types(x, 0)?.0);
    let zero = x.like(0);
    let at_zero = if x.ty().is_float() { x.cast(Type::F32).apply(MathFn::Floor).cast(x.ty()) } else { zero.clone() };
    Ok(zero.is_below(&x).choose(&x.like(1), x.is_below(&zero).choose(&x.like(-1), at_zero)).0)
}

/// The size of `x` with the sign of `y`, which may be that of a zero.
pub fn copysign(x: impl Into<Operand>, y: impl Into<Operand>) -> Result<Expr> {
    let [y] = floats("copysign", &[y.into()])?;
    of_one(x, |x| with_sign_of(&x.abs(), &y))
}

fn with_sign_of(size: &Number, model: &Number) -> Number {
    model.reinterpret(Type::int(model.ty().bits)).is_below(0).choose(&-size, size)
}

/// How many bits of a float's type are its fraction, and what is added to its exponent.
fn fields(ty: Type) -> (i32, i32) {
    if ty == Type::F64 { (52, 1023) } else { (23, 127) }
}

/// Two to a whole power that a normal float has, as a float of the type `ty`.
fn two_to(exponent: &Number, ty: Type) -> Number {
    let (fraction_bits, bias) = fields(ty);
    (exponent + bias).with(Op::Shl, fraction_bits).reinterpret(ty)
}

/// `of_two` and `of_e` are the logarithms of those numbers in the base that is wanted.
fn logarithm(x: &Number, of_two: f64, of_e: f64) -> Number {
    let (fraction_bits, bias) = fields(x.ty());
    let bits = (x.abs() * SQRT_2).reinterpret(Type::int(x.ty().bits));
    let exponent = (bits.with(Op::Shr, fraction_bits) - bias).min(bias - 1).max(1 - bias);
    let fraction = (x * two_to(&-&exponent, x.ty())).exact();
    // The first part has few enough bits that its product with any exponent is exact.
    let coarse = (of_two * 4096.0).floor() / 4096.0;
    let exponent = exponent.cast(Type::I32).cast(x.ty());
    (&exponent * coarse + (fraction.apply(MathFn::Log) * of_e + &exponent * (of_two - coarse))).exact()
}

fn power_of_two(x: &Number) -> Number {
    let (_, bias) = fields(x.ty());
    let whole = x.apply(MathFn::Round).min(2 * bias - 2).max(2 - 2 * bias);
    let exponent = whole.cast(Type::I32).cast(Type::int(x.ty().bits));
    let half = exponent.with(Op::Shr, 1);
    let fraction = ((x - whole).exact() * LN_2).apply(MathFn::Exp);
    ((fraction * two_to(&half, x.ty())).exact() * two_to(&(exponent - half), x.ty())).exact()
}
