//! Printing, run-time requirements and calls to C functions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use kallitype_ir::{CFunction, Expr, Op, Piece, Result, Type, error};

use super::coerce::condition;
use super::{Operand, check_type};

/// A word of a message.
#[derive(Clone, Debug)]
pub enum Shown {
    Text(String),
    Value(Expr),
}

/// Joins words with spaces, and sets the values apart.
pub fn message(words: &[Shown]) -> (Vec<Piece>, Vec<Expr>) {
    let mut pieces = Vec::new();
    let mut values = Vec::new();
    for (position, word) in words.iter().enumerate() {
        if position > 0 {
            pieces.push(Piece::Text(" ".into()));
        }
        pieces.push(match word {
            Shown::Text(text) => Piece::Text(text.clone()),
            Shown::Value(value) => {
                values.push(value.clone());
                Piece::Value
            }
        });
    }
    (pieces, values)
}

/// `value`, after printing it and `rest` on a line.
pub fn print(value: impl Into<Operand>, rest: &[Shown]) -> Result<Expr> {
    print_when(true, value, rest)
}

/// `value`, after printing it and `rest` on a line if `test` holds.
pub fn print_when(test: impl Into<Operand>, value: impl Into<Operand>, rest: &[Shown]) -> Result<Expr> {
    print_words_when(test, &[&[Shown::Value(value.into().expr())], rest].concat())
}

/// The first value among `words`, after printing them all on a line if `test` holds.
pub fn print_words_when(test: impl Into<Operand>, words: &[Shown]) -> Result<Expr> {
    let test = condition("print_when", test.into())?;
    let (pieces, shown) = message(words);
    let value = shown.first().cloned().ok_or_else(|| error!(Algorithm, "print needs a value, and not only text"))?;
    Ok(Expr::new(value.ty(), Op::Print(pieces.into()), [test, value].into_iter().chain(shown)))
}

/// `value` if `test` holds; otherwise the pipeline fails with `words`.
pub fn require(test: impl Into<Operand>, value: impl Into<Operand>, words: &[Shown]) -> Result<Expr> {
    let test = condition("require", test.into())?;
    let value = value.into().expr();
    let heading = Shown::Text(if words.is_empty() { "Requirement Failed" } else { "Requirement Failed:" }.into());
    let (pieces, shown) = message(&[&[heading], words].concat());
    Ok(Expr::new(value.ty(), Op::Require(pieces.into()), [test, value].into_iter().chain(shown)))
}

/// Calls a pure C function of the process. Memory is not safe unless it has exactly this signature.
pub fn call_extern(ty: Type, name: &str, args: &[Operand]) -> Result<Expr> {
    call_c(ty, CFunction::pure(name), args)
}

/// As [`call_extern`], for a function that may give another value each time, so that two calls are never merged.
pub fn call_impure_extern(ty: Type, name: &str, args: &[Operand]) -> Result<Expr> {
    static CALL_SITES: AtomicU32 = AtomicU32::new(0);
    let call_site = Some(CALL_SITES.fetch_add(1, Ordering::Relaxed));
    call_c(ty, Arc::new(CFunction { name: name.into(), call_site }), args)
}

pub(crate) fn call_c(ty: Type, function: Arc<CFunction>, args: &[Operand]) -> Result<Expr> {
    check_type(ty)?;
    if function.name.is_empty() || function.name.contains('\0') {
        return Err(error!(Algorithm, "{:?} cannot be the name of a C function", function.name));
    }
    Ok(Expr::new(ty, Op::Extern(function), args.iter().map(Operand::expr)))
}
