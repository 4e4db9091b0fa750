//! How two operands of different types come to have one.

use kallitype_ir::{Expr, Op, Result, Type, error};

use super::operand::Operand;
use crate::algorithm::untyped::{is_untyped, postpone, require_type};

impl Operand {
    /// The operand as it is beside one of type `other`.
    pub(super) fn beside(&self, other: Type) -> Result<Expr> {
        match self {
            Self::Int(value) if i32::try_from(*value).is_ok() => exactly(other, &self.expr()),
            Self::Float(value) if other == Type::F64 => Ok(Expr::float(other, *value)),
            _ => Ok(self.expr()),
        }
    }
}

/// A constant in another type, which must hold it.
pub(super) fn exactly(ty: Type, constant: &Expr) -> Result<Expr> {
    lossless_cast(ty, constant).ok_or_else(|| {
        let value = constant.as_value().map(|value| value.to_string()).unwrap_or_default();
        error!(
            Algorithm,
            "the constant {value} would change on becoming a {ty} like the other operand; cast one of them"
        )
    })
}

/// Checks that values can have this type.
pub fn check_type(ty: Type) -> Result<()> {
    if !ty.exists() || ty.is_vector() || ty.is_index() {
        return Err(error!(
            Algorithm,
            "values cannot have the type {ty}; use bool, an integer of 8, 16, 32 or 64 bits, or a float of 16, 32 or 64"
        ));
    }
    Ok(())
}

/// A cast that is known to be allowed. Constants stay constants.
pub fn convert(expr: &Expr, ty: Type) -> Expr {
    expr.as_value().map_or_else(|| expr.cast(ty), |value| value.cast(ty).into())
}

pub fn cast(ty: Type, operand: impl Into<Operand>) -> Result<Expr> {
    check_type(ty)?;
    let operand = operand.into();
    if is_untyped(&operand) {
        return Ok(postpone(vec![operand], false, move |operands| cast(ty, &operands[0])));
    }
    let expr = operand.value().map_or_else(|| operand.expr(), Expr::from);
    let is_null = ty == Type::HANDLE && expr.as_int() == Some(0);
    if (ty == Type::HANDLE) != (expr.ty() == Type::HANDLE) && !is_null {
        return Err(error!(Algorithm, "a {} cannot be cast to a {ty}; reinterpret it through uint64", expr.ty()));
    }
    Ok(convert(&expr, ty))
}

/// The same bits as another type.
pub fn reinterpret(ty: Type, operand: impl Into<Operand>) -> Result<Expr> {
    check_type(ty)?;
    let expr = operand.into().expr();
    require_type(&expr)?;
    let bits = ty.bits;
    match expr.ty() {
        from if from == ty => Ok(expr),
        from if from.bits == bits => Ok(Expr::new(ty, Op::Reinterpret, [expr])),
        from => Err(error!(
            Algorithm,
            "a {from} has {} bits, so it cannot be reinterpreted as a {ty}, which has {bits}", from.bits
        )),
    }
}

/// Whether every value of `from` is one of `to`.
fn holds(to: Type, from: Type) -> bool {
    let digits = match to {
        Type::BF16 => 8,
        Type::F16 => 11,
        Type::F32 => 24,
        _ => 53,
    };
    match (to.is_float(), from.is_float()) {
        _ if to == from => true,
        _ if to == Type::HANDLE || from == Type::HANDLE => false,
        (true, true) => to.bits > from.bits,
        (true, false) => from.bits <= digits,
        (false, true) => false,
        (false, false) => to.range().0 <= from.range().0 && from.range().1 <= to.range().1,
    }
}

/// `expr` as a `ty`, if that is sure to keep its value.
pub fn lossless_cast(ty: Type, expr: &Expr) -> Option<Expr> {
    if holds(ty, expr.ty()) {
        return Some(convert(expr, ty));
    }
    if let Some(value) = expr.as_value().filter(|_| ty != Type::HANDLE) {
        let cast = value.cast(ty);
        return (cast.as_int() == value.as_int() && cast.as_float() == value.as_float()).then(|| cast.into());
    }
    match expr.parts() {
        (Op::Cast, [inner]) if holds(expr.ty(), inner.ty()) => kallitype_ir::deep(|| lossless_cast(ty, inner)),
        _ => None,
    }
}

/// The two operands, with literals typed after the other.
pub(super) fn typed(a: Operand, b: Operand) -> Result<(Expr, Expr)> {
    let left = match &b {
        Operand::Expr(other) => a.beside(other.ty())?,
        _ => a.expr(),
    };
    let right = match &a {
        Operand::Expr(other) => b.beside(other.ty())?,
        _ => b.expr(),
    };
    Ok((number(left)?, number(right)?))
}

pub(super) fn number(expr: Expr) -> Result<Expr> {
    require_type(&expr)?;
    if expr.ty() == Type::HANDLE { Err(error!(Algorithm, "a handle cannot be used as a number")) } else { Ok(expr) }
}

pub(super) fn integer(what: &str, expr: Expr) -> Result<Expr> {
    if expr.ty().is_integer() { Ok(expr) } else { Err(error!(Algorithm, "{what} needs integers, not {}", expr.ty())) }
}

pub(super) fn condition(what: &str, operand: Operand) -> Result<Expr> {
    let expr = operand.expr();
    match expr.as_int() {
        _ if expr.ty().is_bool() => Ok(expr),
        Some(value @ (0 | 1)) => Ok(Expr::bool(value == 1)),
        _ => Err(error!(Algorithm, "the condition of {what} must be a bool, not {}; compare it with zero", expr.ty())),
    }
}

/// Gives two operands one type. A float beats an integer, the wider beats the narrower, and signed beats unsigned.
pub fn match_types(a: impl Into<Operand>, b: impl Into<Operand>) -> Result<(Expr, Expr)> {
    let (a, b) = typed(a.into(), b.into())?;
    let ty = common_type(a.ty(), b.ty());
    Ok((convert(&a, ty), convert(&b, ty)))
}

fn common_type(left: Type, right: Type) -> Type {
    let bits = left.bits.max(right.bits);
    if left.is_float() && (!right.is_float() || left.bits > right.bits) {
        left
    } else if right.is_float() {
        right
    } else if left.is_signed() || right.is_signed() {
        Type::int(bits)
    } else {
        Type::uint(bits)
    }
}
