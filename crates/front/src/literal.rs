//! The numbers of the user's language, which have no type until they meet one.
//!
//! [`Operand`] has the rules of typing. What is added here is the warning for a float that loses digits:
//!
//! ```text
//! x * 0.5        exact as a float32
//! x * 0.1        0.1 will lose precision as a float32
//! f64(x) * 0.1   stays a float64
//! f[x] * 0.1     takes the type of the data, as with any array
//! ```

use kallitype_ir::{Expr, Result, Traits, Type, Value, error};
use kallitype_lang::ops::Operand;

use crate::Caller;

/// The coordinates of one dimension.
#[derive(Clone, Debug)]
pub struct Range {
    pub min: Operand,
    pub extent: Operand,
}

impl Range {
    /// In the form that `kallitype_lang` takes.
    pub fn exprs(&self, caller: impl Caller) -> Result<(Expr, Expr)> {
        Ok((alone(&self.min, caller)?, alone(&self.extent, caller)?))
    }
}

pub fn region(ranges: &[Range], caller: impl Caller) -> Result<Vec<(Expr, Expr)>> {
    ranges.iter().map(|range| range.exprs(caller)).collect()
}

/// Warns of each float among the `operands` of one operation that loses digits by becoming a `float32` there.
pub fn check_digits(operands: &[Operand], caller: impl Caller) -> Result<()> {
    let excuses = |expr: &Expr| expr.ty() == Type::F64 || expr.has(Traits::READ);
    if operands.iter().any(|operand| matches!(operand, Operand::Expr(expr) if excuses(expr))) {
        return Ok(());
    }
    for operand in operands {
        if let Operand::Float(value) = *operand
            && f64::from(value as f32) != value
            && !value.is_nan()
            && caller.minds_lost_digits()
        {
            caller
                .warn(&format!("{value:?} will lose precision as a float32; write f32({value:?}) or f64({value:?})"))?;
        }
    }
    Ok(())
}

/// An operand that meets no other.
pub fn alone(operand: &Operand, caller: impl Caller) -> Result<Expr> {
    check_digits(std::slice::from_ref(operand), caller)?;
    Ok(operand.expr())
}

pub fn each_alone(operands: &[Operand], caller: impl Caller) -> Result<Vec<Expr>> {
    operands.iter().map(|operand| alone(operand, caller)).collect()
}

/// As [`alone`], where a count is wanted. A whole float is one, since `width / 2` is a float in some languages.
pub fn count(operand: &Operand, caller: impl Caller) -> Result<Expr> {
    let count = as_count(operand);
    if count.ty().is_float() { alone(operand, caller) } else { Ok(count) }
}

/// The same, with no warning.
pub fn as_count(operand: &Operand) -> Expr {
    match *operand {
        Operand::Float(number) if number.fract() == 0.0 => Operand::Int(number as i128).expr(),
        _ => operand.expr(),
    }
}

/// A whole number as a value of `ty`, which must hold it unless that is a float.
pub fn int_value(ty: Type, number: i128) -> Result<Value> {
    if ty.is_float() {
        return Ok(Value::float(ty, number as f64));
    }
    let (least, greatest) = ty.range();
    if number < least || number > greatest {
        return Err(not_lossless(ty, number));
    }
    Ok(Value::int(ty, number))
}

/// A float as a value of `ty`. It is rounded to another float, but must be exact as an integer.
pub fn float_value(ty: Type, number: f64) -> Result<Value> {
    if ty.is_float() {
        return Ok(Value::float(ty, number));
    }
    let whole = if number.fract() == 0.0 { int_value(ty, number as i128).ok() } else { None };
    whole.ok_or_else(|| not_lossless(ty, number))
}

fn not_lossless(ty: Type, number: impl std::fmt::Debug) -> kallitype_ir::Error {
    error!(Argument, "the value {number:?} cannot be losslessly converted to type {ty}")
}
