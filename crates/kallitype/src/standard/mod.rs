//! The standard library's spelling. What each part does is for `kallitype_library` to say.

pub mod colour;
mod complex;
mod filters;

use kallitype_ir as ir;
use kallitype_lang::ops::Operand;
use kallitype_library::sort as sorting;

pub use self::complex::Complex;
pub use self::filters::{Along, Interpolation};
use crate::error::Blame;
use crate::expr::{nth, operands};
use crate::{Expr, Exprs};

/// The `N` values that `build` makes of `values`, or the first of their faults.
#[track_caller]
fn several<const N: usize>(
    values: impl Exprs,
    build: impl FnOnce(&[Operand]) -> ir::Result<Vec<ir::Expr>>,
) -> [Expr; N] {
    let built = match operands(values) {
        Ok(operands) => build(&operands).blame(),
        Err(fault) => Err(fault),
    };
    std::array::from_fn(|index| nth(&built, index))
}

/// Up to 256 values, from the least. If one is NaN, all are.
#[track_caller]
pub fn sort<const N: usize>(values: [impl Into<Expr>; N]) -> [Expr; N] {
    several(values, sorting::sort)
}

/// The middle one of an odd number of values.
#[track_caller]
pub fn median(values: impl Exprs) -> Expr {
    Expr::apply_list(values, sorting::median)
}
