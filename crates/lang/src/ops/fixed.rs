//! Fixed-point arithmetic: widening, saturating, rounding and halving.

use kallitype_ir::{Code, Expr, FixedOp, Op, Result, Type, error};

use super::bits::shift_operands;
use super::coerce::{exactly, integer, number, typed};
use super::{Operand, check_type, convert, match_types, neg, shl, shr};

/// Refuses `bool`, which has no room for fixed-point arithmetic.
fn fixed_point(what: &str, expr: Expr) -> Result<Expr> {
    if expr.ty().is_bool() {
        return Err(error!(Algorithm, "{what} needs integers of at least 8 bits, not bool"));
    }
    integer(what, expr)
}

/// The nearest value that `ty` has.
pub fn saturating_cast(ty: Type, value: impl Into<Operand>) -> Result<Expr> {
    let value = number(value.into().expr())?;
    let plain = super::cast(ty, &value)?;
    if ty.is_float() || value.ty().is_float() || super::lossless_cast(ty, &value).is_some() {
        return Ok(plain);
    }
    if ty.is_bool() {
        return super::gt(value, 0);
    }
    Ok(Expr::new(ty, Op::Fixed(FixedOp::SaturatingCast), [value]))
}

macro_rules! exact_then_narrow {
    ($($(#[$doc:meta])* $name:ident => $op:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
            let (a, b) = match_types(a, b)?;
            Ok(Expr::binary(Op::Fixed(FixedOp::$op), &fixed_point(stringify!($name), a)?, &b))
        }
    )*};
}

exact_then_narrow! {
    saturating_add => SaturatingAdd;
    saturating_sub => SaturatingSub;
    /// `(a + b) / 2`, without overflow.
    halving_add => HalvingAdd;
    /// `(a - b) / 2`, without overflow.
    halving_sub => HalvingSub;
    /// `(a + b + 1) / 2`, without overflow.
    rounding_halving_add => RoundingHalvingAdd;
}

/// The type of twice the width.
fn wider(what: &str, ty: Type) -> Result<Type> {
    let wide = match ty {
        Type::BOOL => Type::U8,
        Type::BF16 => Type::F32,
        _ => ty.with_bits(ty.bits * 2),
    };
    check_type(wide).map(|()| wide).map_err(|_| error!(Algorithm, "{what} cannot widen a {ty}, since no type is wider"))
}

pub fn widening_add(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
    let (a, b) = match_types(a, b)?;
    let ty = wider("widening_add", a.ty())?;
    super::add(convert(&a, ty), convert(&b, ty))
}

/// Signed for all integers.
pub fn widening_sub(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
    let (a, b) = match_types(a, b)?;
    let ty = wider("widening_sub", a.ty())?;
    let ty = if ty.is_integer() { ty.with_code(Code::Int) } else { ty };
    super::sub(convert(&a, ty), convert(&b, ty))
}

/// The exact product, also of a signed and an unsigned integer.
pub fn widening_mul(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
    let (a, b) = typed(a.into(), b.into())?;
    let ty = wider("widening_mul", match_types(&a, &b)?.0.ty())?;
    super::mul(convert(&a, ty), convert(&b, ty))
}

pub fn widening_shift_left(value: impl Into<Operand>, amount: impl Into<Operand>) -> Result<Expr> {
    let (value, amount) = shift_operands("widening_shift_left", value.into(), amount.into())?;
    shl(convert(&value, wider("widening_shift_left", value.ty())?), amount)
}

pub fn widening_shift_right(value: impl Into<Operand>, amount: impl Into<Operand>) -> Result<Expr> {
    let (value, amount) = shift_operands("widening_shift_right", value.into(), amount.into())?;
    shr(convert(&value, wider("widening_shift_right", value.ty())?), amount)
}

macro_rules! widen_right {
    ($($name:ident => $op:ident;)*) => {$(
        /// `b` has half the width of `a`, and the same signedness.
        pub fn $name(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Expr> {
            widen_right(stringify!($name), Op::$op, a.into().expr(), b.into().expr())
        }
    )*};
}

widen_right! {
    widen_right_add => Add;
    widen_right_sub => Sub;
    widen_right_mul => Mul;
}

fn widen_right(what: &str, op: Op, a: Expr, b: Expr) -> Result<Expr> {
    let left = a.ty();
    let right = b.ty();
    if wider(what, right) != Ok(left) {
        return Err(error!(
            Algorithm,
            "the first operand of {what} must be twice as wide as the second, not {left} and {right}"
        ));
    }
    Ok(Expr::binary(op, &a, &convert(&b, left)))
}

/// As `>>`, with halves rounded up.
pub fn rounding_shift_right(value: impl Into<Operand>, amount: impl Into<Operand>) -> Result<Expr> {
    let (value, amount) = shift_operands("rounding_shift_right", value.into(), amount.into())?;
    Ok(Expr::binary(Op::Fixed(FixedOp::RoundingShiftRight), &fixed_point("rounding_shift_right", value)?, &amount))
}

/// As `<<`, with halves rounded up where a negative amount shifts right.
pub fn rounding_shift_left(value: impl Into<Operand>, amount: impl Into<Operand>) -> Result<Expr> {
    let (value, amount) = shift_operands("rounding_shift_left", value.into(), amount.into())?;
    if !amount.ty().is_signed() {
        return shl(value, amount);
    }
    // The least amount has no opposite, and shifts out as much as the next.
    let amount = super::max(&amount, Expr::int(amount.ty(), amount.ty().range().0 + 1))?;
    rounding_shift_right(value, neg(amount.fold().unwrap_or(amount))?)
}

/// `a * b >> shift`, computed exactly and saturated.
pub fn mul_shift_right(a: impl Into<Operand>, b: impl Into<Operand>, shift: impl Into<Operand>) -> Result<Expr> {
    scaled_product("mul_shift_right", FixedOp::MulShiftRight, match_types(a, b)?, shift.into())
}

/// As [`mul_shift_right`], with halves rounded up.
pub fn rounding_mul_shift_right(
    a: impl Into<Operand>,
    b: impl Into<Operand>,
    shift: impl Into<Operand>,
) -> Result<Expr> {
    scaled_product("rounding_mul_shift_right", FixedOp::RoundingMulShiftRight, match_types(a, b)?, shift.into())
}

fn scaled_product(what: &str, op: FixedOp, (a, b): (Expr, Expr), shift: Operand) -> Result<Expr> {
    let a = fixed_point(what, a)?;
    let unsigned = a.ty().with_code(Code::UInt);
    let shift = match shift.expr() {
        literal if shift.is_literal() => exactly(unsigned, &literal)?,
        shift if shift.ty().code == Code::UInt => saturating_cast(unsigned, shift)?,
        shift => return Err(error!(Algorithm, "the shift of {what} must be unsigned, not {}", shift.ty())),
    };
    Ok(Expr::new(a.ty(), Op::Fixed(op), [a, b, shift]))
}
