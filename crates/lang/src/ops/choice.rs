//! Choosing among values.

use kallitype_ir::{Expr, Op, Result, Traits, Type, error};

use super::coerce::{condition, exactly, integer};
use super::{Operand, check_type, convert, lossless_cast};

/// An `int32` constant is taken for a literal even when it has become an expression.
fn is_whole_literal(operand: &Operand) -> bool {
    match operand {
        Operand::Expr(expr) => expr.is_const() && expr.ty() == Type::I32,
        Operand::Int(_) => true,
        Operand::Float(_) => false,
    }
}

/// Gives alternatives one type. Literals follow the others, which must agree.
pub(super) fn alternatives(what: &str, operands: &[Operand]) -> Result<Vec<Expr>> {
    let rank = |operand: &Operand| match operand {
        _ if is_whole_literal(operand) => u8::from(operand.expr().ty() != Type::I32),
        Operand::Float(_) => 2,
        _ => 3,
    };
    let leader = operands.iter().rev().max_by_key(|operand| rank(operand));
    let ty = leader.ok_or_else(|| error!(Algorithm, "{what} needs at least one value"))?.expr().ty();
    let typed = |operand: &Operand| match (operand, operand.expr()) {
        (Operand::Float(value), _) if ty.is_float() => Ok(Expr::float(ty, *value)),
        (_, expr) if is_whole_literal(operand) && ty.is_float() => Ok(convert(&expr, ty)),
        (_, expr) if is_whole_literal(operand) => wrapped_literal(ty, &expr),
        (_, expr) if expr.ty() == ty => Ok(expr),
        (_, expr) => {
            Err(error!(Algorithm, "the values in {what} must have one type, not {ty} and {}; cast one", expr.ty()))
        }
    };
    operands.iter().map(typed).collect()
}

/// A negative number is a common way to write an unsigned mask; losing bits is taken for a mistake.
fn wrapped_literal(ty: Type, literal: &Expr) -> Result<Expr> {
    let is_mask = ty.is_integer() && lossless_cast(Type::int(ty.bits), literal).is_some();
    if is_mask { Ok(convert(literal, ty)) } else { exactly(ty, literal) }
}

pub fn select(test: impl Into<Operand>, if_true: impl Into<Operand>, if_false: impl Into<Operand>) -> Result<Expr> {
    select_first(&[(test.into(), if_true.into())], if_false.into())
}

/// The value of the first case whose condition holds.
pub fn select_first(cases: &[(Operand, Operand)], otherwise: Operand) -> Result<Expr> {
    let values: Vec<Operand> = cases.iter().map(|(_, value)| value.clone()).chain([otherwise]).collect();
    let values = alternatives("select", &values)?;
    let mut result = values[cases.len()].clone();
    for ((test, _), value) in cases.iter().zip(&values).rev() {
        result = Expr::select(&condition("select", test.clone())?, value, &result);
    }
    Ok(result)
}

/// As [`select_first`], on tuples. Each case has one condition for all values, or one for each.
pub fn select_tuple(cases: &[(Vec<Operand>, Vec<Operand>)], otherwise: &[Operand]) -> Result<Vec<Expr>> {
    let size = otherwise.len();
    if cases.iter().any(|(tests, values)| values.len() != size || ![1, size].contains(&tests.len())) {
        return Err(error!(Algorithm, "the tuples in select must all have the same size"));
    }
    let element = |index: usize| {
        let cases: Vec<_> =
            cases.iter().map(|(tests, values)| (tests[index % tests.len()].clone(), values[index].clone())).collect();
        select_first(&cases, otherwise[index].clone())
    };
    (0..size).map(element).collect()
}

/// `choices[selector]`, or the last choice if that is out of range.
pub fn mux(selector: impl Into<Operand>, choices: &[Operand]) -> Result<Expr> {
    let selector = integer("the selector of mux", selector.into().expr())?;
    let selector = if selector.ty().is_bool() { convert(&selector, Type::U8) } else { selector };
    let mut choices = alternatives("mux", choices)?;
    if choices.len() == 1 {
        return Ok(choices.remove(0));
    }
    Ok(Expr::new(choices[0].ty(), Op::Mux, [selector].into_iter().chain(choices)))
}

/// As [`mux`], on tuples.
pub fn mux_tuple(selector: impl Into<Operand>, choices: &[Vec<Operand>]) -> Result<Vec<Expr>> {
    let selector = selector.into();
    let size = choices.first().map_or(0, Vec::len);
    if size == 0 || choices.iter().any(|choice| choice.len() != size) {
        return Err(error!(Algorithm, "mux needs one or more tuples, all of the same size"));
    }
    (0..size)
        .map(|index| mux(&selector, &choices.iter().map(|choice| choice[index].clone()).collect::<Vec<_>>()))
        .collect()
}

/// Marks the usual winner of a `min`, `max` or `select`, so that loops can be split around where it wins.
pub fn likely(value: impl Into<Operand>) -> Expr {
    Expr::unary(Op::Likely, &value.into().expr())
}

/// A value whose store leaves the element as it was.
pub fn undef(ty: Type) -> Result<Expr> {
    check_type(ty).map(|()| Expr::new(ty, Op::Undef, []))
}

/// `scatter` and `gather`: makes an update store once for each of `values`, after it has computed them all.
pub fn bundle(values: &[Operand]) -> Result<Expr> {
    let values = alternatives("scatter or gather", values)?;
    if values.iter().any(|value| value.has(Traits::BUNDLE)) {
        return Err(error!(Algorithm, "a scatter or gather cannot be inside another"));
    }
    Ok(Expr::new(values[0].ty(), Op::Bundle, values))
}
