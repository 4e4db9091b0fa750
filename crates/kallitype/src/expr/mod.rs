//! Expressions, and how a fault in one travels to a call that can report it.

pub(crate) mod build;
mod methods;
mod operators;

use std::fmt;

use kallitype_ir as ir;
use kallitype_lang::ops::{self, Operand};

use crate::error::Blame;
use crate::list::list_trait;
use crate::types::value_of;
use crate::{Element, Result, Type};

/// A value at a point of the grid. Cloning one is cheap, and equal parts are computed once.
///
/// Expressions are built with Rust's operators from [`Var`](crate::Var)s, [`Param`](crate::Param)s, numbers and calls
/// such as [`Func::at`](crate::Func::at). `&`, `|` and `!` are logical on `bool`; comparisons are methods, such as
/// [`lt`](Self::lt). Integer `/` and `%` are Euclidean and give zero for a zero divisor, and integers wrap.
///
/// An `i32`, `usize` or `f64`, and so any plain literal, takes the type of the other operand. On its own it is an
/// `i32` or an `f32`. Numbers of other Rust types keep theirs, as does [`Expr::constant`]. Where two types meet, a
/// float beats an integer, the wider beats the narrower, and signed beats unsigned.
///
/// An operator cannot return a `Result`, so a faulty expression holds its error and passes it on to whatever is built
/// from it. The next call that returns a `Result` reports it, with the line where it arose.
///
/// ```
/// use kallitype::{Expr, Type};
///
/// let byte = Expr::from(200u8);
/// assert_eq!((&byte / 3).ty()?, Type::of::<u8>());
/// assert_eq!((&byte * 0.5).ty()?, Type::of::<f32>());
/// assert!((&byte + 300).sqrt().ty().is_err());
/// # Ok::<(), kallitype::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Expr(pub(crate) Result<Operand>);

impl Expr {
    /// A number of exactly this type.
    pub fn constant<T: Element>(value: T) -> Self {
        Self(Ok(value_of(value).into()))
    }

    /// The type of the value, or the fault in the expression.
    pub fn ty(&self) -> Result<Type> {
        Ok(Type(self.clone().ir()?.ty()))
    }

    pub(crate) fn ir(self) -> Result<ir::Expr> {
        Ok(self.0?.expr())
    }

    pub(crate) fn wrap(result: Result<ir::Expr>) -> Self {
        Self(result.map(Operand::Expr))
    }

    /// What `build` makes of the operands, or the first of their faults.
    #[track_caller]
    pub(crate) fn apply<const N: usize>(
        operands: [Self; N],
        build: impl FnOnce([Operand; N]) -> ir::Result<ir::Expr>,
    ) -> Self {
        match operands.iter().find(|operand| operand.0.is_err()) {
            Some(faulty) => faulty.clone(),
            None => Self::wrap(build(operands.map(|operand| operand.0.expect("it has no fault"))).blame()),
        }
    }

    /// As [`Expr::apply`], for a list of any length.
    #[track_caller]
    pub(crate) fn apply_list(list: impl Exprs, build: impl FnOnce(&[Operand]) -> ir::Result<ir::Expr>) -> Self {
        match operands(list) {
            Ok(operands) => Self::wrap(build(&operands).blame()),
            Err(fault) => Self(Err(fault)),
        }
    }

    /// As an expression of type `ty` if it is a literal that `ty` can hold.
    pub(crate) fn suiting(self, ty: ir::Type) -> Result<ir::Expr> {
        let operand = self.0?;
        let retyped = match operand {
            Operand::Int(_) => ops::lossless_cast(ty, &operand.expr()),
            Operand::Float(_) if ty.is_float() => ops::cast(ty, &operand).ok(),
            _ => None,
        };
        Ok(retyped.unwrap_or_else(|| operand.expr()))
    }
}

list_trait! {
    /// Any number of expressions: `x`, `(x + 1, y, 0)`, `[a, b]`, a slice, a `Vec`, or `()` for none.
    Exprs of Expr
}

pub(crate) fn operands(list: impl Exprs) -> Result<Vec<Operand>> {
    list.into_list().into_iter().map(|expr| expr.0).collect()
}

pub(crate) fn exprs(list: impl Exprs) -> Result<Vec<ir::Expr>> {
    list.into_list().into_iter().map(Expr::ir).collect()
}

/// The `int32` min and extent of each dimension of a box.
pub(crate) fn ranges(
    ranges: impl IntoIterator<Item = (impl Into<Expr>, impl Into<Expr>)>,
) -> Result<Vec<(ir::Expr, ir::Expr)>> {
    ranges.into_iter().map(|(min, extent)| Ok((min.into().ir()?, extent.into().ir()?))).collect()
}

/// One of several values, or the fault that they share.
pub(crate) fn nth(values: &Result<Vec<ir::Expr>>, index: usize) -> Expr {
    Expr::wrap(values.as_ref().map(|values| values[index].clone()).map_err(Clone::clone))
}

macro_rules! typed_numbers {
    ($($rust:ty),+) => {$(
        impl From<$rust> for Expr {
            fn from(value: $rust) -> Self {
                Self::constant(value)
            }
        }
    )+};
}

typed_numbers!(bool, i8, i16, i64, u8, u16, u32, u64, half::f16, half::bf16, f32);

impl From<i32> for Expr {
    fn from(value: i32) -> Self {
        Self(Ok(value.into()))
    }
}

impl From<usize> for Expr {
    fn from(value: usize) -> Self {
        Self(Ok(Operand::Int(value as i128)))
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Self(Ok(value.into()))
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

/// Adds the terms from left to right. With none, the sum is zero.
impl std::iter::Sum for Expr {
    #[track_caller]
    fn sum<I: Iterator<Item = Self>>(mut terms: I) -> Self {
        let mut sum = terms.next().unwrap_or_else(|| 0.into());
        for term in terms {
            sum += term;
        }
        sum
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Ok(operand) => write!(f, "{}", operand.expr()),
            Err(fault) => write!(f, "<{fault}>"),
        }
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
