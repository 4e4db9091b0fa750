//! The operations that are free functions: choices, random numbers, messages and calls to C.

use kallitype_lang::ops::{self, Operand, Shown};

use crate::types::type_of;
use crate::{Element, Expr, Exprs};

/// `if_true` where `condition` holds, and otherwise `if_false`. Both are computed, and must have one type.
#[track_caller]
pub fn select(condition: impl Into<Expr>, if_true: impl Into<Expr>, if_false: impl Into<Expr>) -> Expr {
    Expr::apply([condition.into(), if_true.into(), if_false.into()], |[test, a, b]| ops::select(test, a, b))
}

/// `choices[selector]`, or the last choice if that is out of range.
#[track_caller]
pub fn mux(selector: impl Into<Expr>, choices: impl Exprs) -> Expr {
    Expr::apply_list(joined([selector.into()], choices), |all| ops::mux(&all[0], &all[1..]))
}

/// The bits of `parts` side by side, the first lowest.
#[track_caller]
pub fn concat_bits(parts: impl Exprs) -> Expr {
    Expr::apply_list(parts, ops::concat_bits)
}

/// As a coordinate that an update writes, makes it store once for each of `coordinates`, after it has computed all
/// the values. [`gather`] gives the value of each store.
#[track_caller]
pub fn scatter(coordinates: impl Exprs) -> Expr {
    Expr::apply_list(coordinates, ops::bundle)
}

/// One value for each store of an update that has a [`scatter`].
#[track_caller]
pub fn gather(values: impl Exprs) -> Expr {
    Expr::apply_list(values, ops::bundle)
}

/// A uniform `f32` from 0 up to but not including 1.
///
/// It differs among calls of this function, points and values of the integer `seed`. No schedule changes it.
#[track_caller]
pub fn random_f32(seed: impl Into<Expr>) -> Expr {
    Expr::apply([seed.into()], |[seed]| ops::random_float(Some(seed)))
}

/// Uniform over all of `u32`; otherwise as [`random_f32`].
#[track_caller]
pub fn random_u32(seed: impl Into<Expr>) -> Expr {
    Expr::apply([seed.into()], |[seed]| ops::random_uint(Some(seed)))
}

/// A value whose store leaves the element as it was, which lets a pipeline update its output in place.
///
/// # Safety
/// Unless the Func is an output, no element is read that was only ever given this value.
#[track_caller]
pub unsafe fn undef<T: Element>() -> Expr {
    Expr::apply([], |[]| ops::undef(type_of::<T>()))
}

/// Calls a C function that the process exports, such as `cbrtf`.
///
/// # Safety
/// It takes exactly the types of `args`, returns a `T`, has no effects, and can be called with any values.
#[track_caller]
pub unsafe fn call_extern<T: Element>(function: &str, args: impl Exprs) -> Expr {
    Expr::apply_list(args, |args| ops::call_extern(type_of::<T>(), function, args))
}

/// Checks and printing.
impl Expr {
    /// The same value. Wherever `condition` is false, the pipeline fails with `message` followed by `shown`.
    #[track_caller]
    pub fn require(&self, condition: impl Into<Expr>, message: &str, shown: impl Exprs) -> Expr {
        let all = joined([condition.into(), self.into()], shown);
        Expr::apply_list(all, |all| ops::require(&all[0], &all[1], &words(message, &all[2..])))
    }

    /// The same value. Wherever `condition` holds, a line is printed with it, `message` and `shown`.
    #[track_caller]
    pub fn print_when(&self, condition: impl Into<Expr>, message: &str, shown: impl Exprs) -> Expr {
        let all = joined([condition.into(), self.into()], shown);
        Expr::apply_list(all, |all| ops::print_when(&all[0], &all[1], &words(message, &all[2..])))
    }
}

fn joined<const N: usize>(first: [Expr; N], rest: impl Exprs) -> Vec<Expr> {
    first.into_iter().chain(rest.into_list()).collect()
}

pub(crate) fn words(message: &str, shown: &[Operand]) -> Vec<Shown> {
    let text = (!message.is_empty()).then(|| Shown::Text(message.into()));
    text.into_iter().chain(shown.iter().map(|value| Shown::Value(value.expr()))).collect()
}
