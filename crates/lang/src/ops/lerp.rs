//! Linear interpolation, in terms of basic operations.

use kallitype_ir::{Code, Expr, MathFn, Op, Result, Type, error};

use super::choice::alternatives;
use super::coerce::number;
use super::{Operand, add, convert, div, math, mul, not, reinterpret, shr, sub, xor};

/// From `zero` at weight 0 to `one` at weight 1. An unsigned weight counts its greatest value as 1.
///
/// Between integers a float weight is first cut to their width, and the result is then the nearest to the exact one.
pub fn lerp(zero: impl Into<Operand>, one: impl Into<Operand>, weight: impl Into<Operand>) -> Result<Expr> {
    let ends = alternatives("lerp", &[zero.into(), one.into()])?;
    let zero = number(ends[0].clone())?;
    let one = &ends[1];
    let ty = zero.ty();
    let weight = match weight.into() {
        Operand::Float(weight) if ty == Type::F64 => Expr::float(ty, weight),
        other => other.expr(),
    };
    if !weight.ty().is_float() && weight.ty().code != Code::UInt {
        return Err(error!(
            Algorithm,
            "the weight of lerp must be a float or an unsigned integer, not {}",
            weight.ty()
        ));
    }
    if ty.is_float() && ty.bits < 32 {
        return Ok(convert(&lerp(convert(&zero, Type::F32), convert(one, Type::F32), weight)?, ty));
    }
    if ty.is_float() {
        let weight = if weight.ty().is_float() { convert(&weight, ty) } else { fraction(&weight, ty)? };
        return add(mul(zero, sub(1, &weight)?)?, mul(one, weight)?);
    }
    if ty.bits == 64 {
        return Err(error!(Algorithm, "lerp does not take 64-bit integers; use a narrower type or a float"));
    }
    if let Some(outside) = weight.as_float().filter(|weight| !(0.0..=1.0).contains(weight)) {
        return Err(error!(Algorithm, "the weight of lerp between integers must be from 0 to 1, not {outside}"));
    }
    if ty.is_bool() || weight.ty().is_bool() {
        let half = if weight.ty().is_float() {
            Expr::float(weight.ty(), 0.5)
        } else {
            Expr::int(weight.ty(), 1u64 << (weight.ty().bits - 1))
        };
        return Ok(Expr::select(&Expr::binary(Op::Lt, &weight, &half), &zero, one));
    }
    let unsigned = ty.with_code(Code::UInt);
    let weight = if weight.ty().is_float() { fixed_weight(&weight, unsigned)? } else { weight };
    if !ty.is_signed() {
        return unsigned_lerp(&zero, one, &weight);
    }
    // Flipping the sign bit maps signed integers onto unsigned ones in order.
    let sign = Expr::int(unsigned, 1u64 << (ty.bits - 1));
    let zero = xor(convert(&zero, unsigned), &sign)?;
    let one = xor(convert(one, unsigned), &sign)?;
    reinterpret(ty, xor(unsigned_lerp(&zero, &one, &weight)?, sign)?)
}

/// An unsigned weight as a float of type `ty`.
fn fraction(weight: &Expr, ty: Type) -> Result<Expr> {
    let wide = if ty == Type::F64 || weight.ty().bits > 16 { Type::F64 } else { Type::F32 };
    Ok(convert(&div(convert(weight, wide), Expr::float(wide, weight.ty().range().1 as f64))?, ty))
}

/// A float weight as an unsigned one of type `ty`.
fn fixed_weight(weight: &Expr, ty: Type) -> Result<Expr> {
    let wide = if ty.bits > 16 || weight.ty() == Type::F64 { Type::F64 } else { Type::F32 };
    Ok(math(MathFn::Trunc, mul(convert(weight, wide), Expr::float(wide, ty.range().1 as f64))?)?.cast(ty))
}

fn unsigned_lerp(zero: &Expr, one: &Expr, weight: &Expr) -> Result<Expr> {
    let ty = zero.ty();
    if weight.ty().bits > ty.bits && ty.bits < 32 {
        let wider = Type::uint(ty.bits * 2);
        return Ok(unsigned_lerp(&convert(zero, wider), &convert(one, wider), weight)?.cast(ty));
    }
    let wide = Type::uint(ty.bits * 2);
    let bits = i32::from(ty.bits);
    // A narrower weight is repeated to fill the width, which keeps its fraction exactly.
    let weight = match i32::from(weight.ty().bits) - bits {
        0 => weight.clone(),
        excess @ 1.. => shr(weight, excess)?.cast(ty),
        _ => mul(convert(weight, ty), Expr::int(ty, ty.range().1 / weight.ty().range().1))?,
    };
    let part = |end, weight| mul(convert(end, wide), convert(weight, wide));
    let sum = add(part(zero, &not(&weight)?)?, part(one, &weight)?)?;
    // Divides by 2^bits - 1, to nearest.
    let biased = add(sum, Expr::int(wide, 1u64 << (bits - 1)))?;
    Ok(shr(add(shr(&biased, bits)?, biased)?, bits)?.cast(ty))
}
