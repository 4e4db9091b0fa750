//! Logical and bitwise operations.

use kallitype_ir::{Code, Expr, Op, Result, Type, error};

use super::coerce::{condition, exactly, integer, typed};
use super::{Operand, check_type, convert, lossless_cast, reinterpret};

macro_rules! bitwise {
    ($($name:ident => $op:ident, $symbol:literal;)*) => {$(
        /// Logical on `bool`. The operands must both be signed, or both unsigned.
        pub fn $name(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
            bitwise(Op::$op, $symbol, a.into(), b.into())
        }
    )*};
}

bitwise! {
    and => And, "&";
    or => Or, "|";
    xor => Xor, "^";
}

fn bitwise(op: Op, symbol: &str, a: Operand, b: Operand) -> Result<Expr> {
    // A mask such as 0xff000000 is too large for `int32`, yet has an obvious meaning beside an unsigned value.
    let mask = |literal: &Operand, other: &Operand| match (literal, other) {
        (Operand::Int(_), Operand::Expr(other)) => lossless_cast(other.ty(), &literal.expr()).map(Operand::Expr),
        _ => None,
    };
    let (a, b) = typed(mask(&a, &b).unwrap_or(a.clone()), mask(&b, &a).unwrap_or(b))?;
    let a = integer(symbol, a)?;
    let b = integer(symbol, b)?;
    let left = a.ty();
    let right = b.ty();
    if left.code != right.code {
        return Err(error!(
            Algorithm,
            "the operands of {symbol} must be both signed or both unsigned, not {left} and {right}"
        ));
    }
    let ty = left.with_bits(left.bits.max(right.bits));
    Ok(Expr::binary(op, &convert(&a, ty), &convert(&b, ty)))
}

/// Flips every bit; logical on `bool`.
pub fn not(a: impl Into<Operand>) -> Result<Expr> {
    Ok(Expr::unary(Op::Not, &integer("~", a.into().expr())?))
}

/// As `not`, for `bool` alone.
pub fn logical_not(a: impl Into<Operand>) -> Result<Expr> {
    not(condition("logical_not", a.into())?)
}

/// Has the signedness of `value` and the greater width. A negative amount shifts right.
pub fn shl(value: impl Into<Operand>, amount: impl Into<Operand>) -> Result<Expr> {
    shift(false, value.into(), amount.into())
}

/// Has the signedness of `value` and the greater width. A negative amount shifts left.
pub fn shr(value: impl Into<Operand>, amount: impl Into<Operand>) -> Result<Expr> {
    shift(true, value.into(), amount.into())
}

fn shift(right: bool, value: Operand, amount: Operand) -> Result<Expr> {
    if let Operand::Int(amount @ ..0) = amount {
        return shift(!right, value, Operand::Int(amount.saturating_neg()));
    }
    let what = if right { ">>" } else { "<<" };
    if value.expr().ty().is_float() {
        return Ok(scaled(&value.expr(), &integer(what, amount.expr())?, right));
    }
    let (value, amount) = shift_operands(what, value, amount)?;
    Ok(in_bytes(&value, |value| Expr::binary(if right { Op::Shr } else { Op::Shl }, value, &widen_bool(&amount))))
}

/// A float times a power of two, which is zero or infinite where it would be no normal `float32` or `float64`.
fn scaled(value: &Expr, amount: &Expr, is_down: bool) -> Expr {
    let (float, fraction_bits, bias) =
        if value.ty() == Type::F64 { (Type::F64, 52, 1023) } else { (Type::F32, 23, 127) };
    let word = Type::int(float.bits);
    let number = |value: i64| Expr::int(word, value);
    let amount = super::saturating_cast(Type::I16, amount).expect("an integer can be cast").cast(word);
    let exponent = Expr::binary(if is_down { Op::Sub } else { Op::Add }, &number(bias), &amount);
    let exponent = Expr::binary(Op::Max, &Expr::binary(Op::Min, &exponent, &number(2 * bias + 1)), &number(0));
    let power = Expr::new(float, Op::Reinterpret, [Expr::binary(Op::Shl, &exponent, &number(fraction_bits))]);
    Expr::binary(Op::Mul, &value.cast(float), &power).cast(value.ty())
}

/// Gives a value and an amount one width, keeping the signedness of each.
pub(super) fn shift_operands(what: &str, value: Operand, amount: Operand) -> Result<(Expr, Expr)> {
    let value = integer(what, value.expr())?;
    let amount = match amount {
        Operand::Int(..0) => exactly(Type::int(value.ty().bits.max(8)), &amount.expr())?,
        Operand::Int(_) => exactly(value.ty().with_code(Code::UInt), &amount.expr())?,
        other => integer(what, other.expr())?,
    };
    let bits = value.ty().bits.max(amount.ty().bits);
    Ok((convert(&value, value.ty().with_bits(bits)), convert(&amount, amount.ty().with_bits(bits))))
}

fn widen_bool(value: &Expr) -> Expr {
    if value.ty().is_bool() { convert(value, Type::U8) } else { value.clone() }
}

fn in_bytes(value: &Expr, compute: impl FnOnce(&Expr) -> Expr) -> Expr {
    compute(&widen_bool(value)).cast(value.ty())
}

pub fn popcount(a: impl Into<Operand>) -> Result<Expr> {
    Ok(in_bytes(&integer("popcount", a.into().expr())?, |a| Expr::unary(Op::PopCount, a)))
}

pub fn count_leading_zeros(a: impl Into<Operand>) -> Result<Expr> {
    count_zeros("count_leading_zeros", Op::LeadingZeros, a.into())
}

pub fn count_trailing_zeros(a: impl Into<Operand>) -> Result<Expr> {
    count_zeros("count_trailing_zeros", Op::TrailingZeros, a.into())
}

fn count_zeros(what: &str, op: Op, a: Operand) -> Result<Expr> {
    let a = integer(what, a.expr())?;
    Ok(Expr::unary(if a.ty().is_bool() { Op::Not } else { op }, &a))
}

/// The bits of `value` from `lowest` up, as a `ty`. Those outside `value` are zero.
pub fn extract_bits(ty: Type, value: impl Into<Operand>, lowest: impl Into<Operand>) -> Result<Expr> {
    check_type(ty)?;
    let value = value.into().expr();
    let value = reinterpret(Type::uint(value.ty().bits), value)?;
    let value = convert(&value, value.ty().with_bits(value.ty().bits.max(ty.bits)));
    reinterpret(ty, convert(&shr(value, lowest)?, Type::uint(ty.bits)))
}

/// The bits of `parts` side by side, the first lowest.
pub fn concat_bits(parts: &[Operand]) -> Result<Expr> {
    let parts: Vec<Expr> = parts.iter().map(Operand::expr).collect();
    let part = parts.first().ok_or_else(|| error!(Algorithm, "concat_bits needs at least one value"))?.ty();
    if parts.iter().any(|other| other.ty() != part) {
        return Err(error!(Algorithm, "the values in concat_bits must all have one type"));
    }
    let bits = parts.len() * usize::from(part.bits);
    let ty = u8::try_from(bits).ok().map(|bits| part.with_bits(bits)).filter(|ty| check_type(*ty).is_ok());
    let ty = ty.ok_or_else(|| {
        error!(Algorithm, "concat_bits of {} values of {part} would have {bits} bits, which no type has", parts.len())
    })?;
    let mut whole = Expr::int(Type::uint(ty.bits), 0);
    for (value, position) in parts.iter().zip(0..) {
        let pattern = convert(&reinterpret(Type::uint(part.bits), value)?, whole.ty());
        whole = or(whole, shl(pattern, position * i32::from(part.bits))?)?;
    }
    reinterpret(ty, whole)
}
