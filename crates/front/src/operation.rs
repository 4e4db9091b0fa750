//! The language's operators and functions as one enumeration, with how each treats the literals that it is given.
//!
//! Beside an operator, a whole number takes the type of the other operand. Among the arguments of most functions it
//! is an `int32`, as in Halide:
//!
//! ```text
//! byte + 1        a uint8
//! max(byte, 1)    an int32
//! ```

use kallitype_ir::{Code, Expr, Location, MathFn, Result, Type, error};
use kallitype_lang::algorithm::untyped;
use kallitype_lang::ops::{
    self, Operand, and as bitwise_and, not as bitwise_not, or as bitwise_or, pow as power, xor as bitwise_xor, *,
};
use kallitype_library::math::{cbrt, copysign, exp2, expm1, log1p, log2, log10, sign};
use kallitype_library::sort::median;

use crate::enumeration::{Enumeration, enumeration};
use crate::{Caller, literal};

macro_rules! operations {
    (
        math { $($math_name:ident = $function:ident,)+ }
        $($operands:pat, $int32_count:literal => { $($name:ident)+ } $arguments:tt;)+
    ) => {
        enumeration! {
            /// An operator or function whose arguments are all values.
            Operation { min, max, $($($name,)+)+ $($math_name,)+ }
        }

        impl Operation {
            /// How many of the first operands are `int32` if they are whole numbers, whatever they meet.
            fn int32_count(self) -> usize {
                match self {
                    Self::min | Self::max => usize::MAX,
                    $($(Self::$name)|+ => $int32_count,)+
                    $(Self::$math_name)|+ => 0,
                }
            }

            fn build(self, operands: &[Operand]) -> Result<Expr> {
                match (self, operands) {
                    (Self::min, [a, b]) => min(a, b),
                    (Self::max, [a, b]) => max(a, b),
                    $($((Self::$name, $operands) => $name $arguments,)+)+
                    $((Self::$math_name, [a]) => math(MathFn::$function, a),)+
                    _ => Err(error!(Algorithm, "{} does not take {} arguments", self.member_name(), operands.len())),
                }
            }
        }
    };
}

operations! {
    math {
        sqrt = Sqrt, floor = Floor, ceil = Ceil, round = Round, trunc = Trunc, exp = Exp, log = Log, sin = Sin,
        cos = Cos, tan = Tan, asin = Asin, acos = Acos, atan = Atan, sinh = Sinh, cosh = Cosh, tanh = Tanh,
        asinh = Asinh, acosh = Acosh, atanh = Atanh, erf = Erf, fast_exp = FastExp, fast_log = FastLog,
        fast_sin = FastSin, fast_cos = FastCos, fast_inverse = FastInverse, fast_inverse_sqrt = FastInverseSqrt,
        is_nan = IsNan, is_inf = IsInf, is_finite = IsFinite,
    }
    // The operands, how many of them are never untyped integers, the functions, and what those are passed.
    [a, b], 0 => {
        add sub mul div modulo floor_div power shl shr bitwise_and bitwise_or bitwise_xor lt le gt ge eq ne
        logical_and logical_or
    } (a, b);
    [a, b], 2 => {
        pow fast_pow absd atan2 hypot div_round_to_zero mod_round_to_zero saturating_add saturating_sub halving_add
        halving_sub rounding_halving_add widening_add widening_sub widening_mul widen_right_add widen_right_sub
        widen_right_mul
    } (a, b);
    [a, b], 1 => { widening_shift_left widening_shift_right rounding_shift_left rounding_shift_right } (a, b);
    [a], 0 => {
        neg abs bitwise_not logical_not popcount count_leading_zeros count_trailing_zeros fract likely strict_float
    } (a);
    [a, b, c], 0 => { clamp unsafe_promise_clamped lerp fma } (a, b, c);
    [a, b, c], 2 => { mul_shift_right rounding_mul_shift_right } (a, b, c);
    seed @ ([] | [_]), 0 => { random_float random_int random_uint } (seed.first().cloned());
    [selector, choices @ ..], 0 => { mux } (selector, choices);
    all, 0 => { concat_bits bundle select } (all);
    [value, keys @ ..], 0 => { memoize_tag } (value, keys);
    [a], 0 => { log1p expm1 log2 log10 exp2 cbrt sign } (a);
    [a, b], 0 => { copysign } (a, b);
    all, 0 => { median } (all);
}

impl Operation {
    /// `min` and `max` take two or more operands, and group them from the right.
    pub fn apply(self, mut operands: Vec<Operand>, caller: impl Caller) -> Result<Expr> {
        if operands.iter().any(untyped::is_untyped) {
            let later = Later { coerces_limits: caller.coerces_limits() };
            return Ok(untyped::postpone(operands, self == Self::select, move |typed| self.apply(typed, later)));
        }
        if matches!(self, Self::min | Self::max) && caller.coerces_limits() {
            return self.build(&operands);
        }
        if let (Self::min, [Operand::Expr(value), Operand::Int(limit)] | [Operand::Int(limit), Operand::Expr(value)]) =
            (self, &operands[..])
            && matches!(value.ty(), Type::U32 | Type::U64)
            && (0..=i32::MAX.into()).contains(limit)
        {
            // The result is signed and fits, but the value need not.
            return cast(value.ty().with_code(Code::Int), min(value, Operand::Int(*limit))?);
        }
        for operand in operands.iter_mut().take(self.int32_count()) {
            if matches!(operand, Operand::Int(_)) {
                *operand = Operand::Expr(operand.expr());
            }
        }
        while matches!(self, Self::min | Self::max) && operands.len() > 2 {
            let last_two = operands.split_off(operands.len() - 2);
            operands.push(self.apply(last_two, caller)?.into());
        }
        literal::check_digits(&operands, caller)?;
        self.build(&operands)
    }
}

/// Stands for the caller while an operation that waited for its types is built. It is part of a definition by then,
/// which has its own line, and whose literals take the type of the Func's values.
#[derive(Clone, Copy)]
struct Later {
    coerces_limits: bool,
}

impl Caller for Later {
    fn location(self) -> Location {
        Location::caller()
    }

    fn warn(self, _: &str) -> Result<()> {
        Ok(())
    }

    fn coerces_limits(self) -> bool {
        self.coerces_limits
    }
}

fn likely(value: &Operand) -> Result<Expr> {
    Ok(ops::likely(value))
}

fn logical_and(a: &Operand, b: &Operand) -> Result<Expr> {
    bitwise_and(truth("&&", a)?, truth("&&", b)?)
}

fn logical_or(a: &Operand, b: &Operand) -> Result<Expr> {
    bitwise_or(truth("||", a)?, truth("||", b)?)
}

fn truth(operator: &str, operand: &Operand) -> Result<Expr> {
    match operand.expr() {
        expr if expr.ty().is_bool() => Ok(expr),
        expr => Err(error!(Algorithm, "{operator} takes bools, and not a {}; compare it with zero", expr.ty())),
    }
}

/// A memoized Func is found again by all that it depends on, so tags have nothing to add.
fn memoize_tag(value: &Operand, _keys: &[Operand]) -> Result<Expr> {
    Ok(value.expr())
}

fn strict_float(value: &Operand) -> Result<Expr> {
    Ok(ops::strict_float(value))
}

/// Conditions and values in turn, and then the value for when no condition holds.
fn select(operands: &[Operand]) -> Result<Expr> {
    let (pairs, [otherwise]) = operands.as_chunks() else {
        return Err(error!(Algorithm, "select does not take {} arguments", operands.len()));
    };
    let cases: Vec<_> = pairs.iter().map(|[condition, value]| (condition.clone(), value.clone())).collect();
    select_first(&cases, otherwise.clone())
}

/// An argument of a choice among tuples.
#[derive(Clone, Debug)]
pub struct Values {
    pub operands: Vec<Operand>,
    /// Whether it was written as a tuple, which may have one element.
    pub is_tuple: bool,
}

/// `select` among tuples. The conditions are all tuples too, or else each serves every element.
pub fn select_tuples(arguments: &[Values], caller: impl Caller) -> Result<Vec<Expr>> {
    let is_condition = |index: usize| index.is_multiple_of(2) && index + 1 < arguments.len();
    for (index, argument) in arguments.iter().enumerate() {
        if is_condition(index) && argument.is_tuple != arguments[0].is_tuple {
            return Err(error!(Algorithm, "the conditions of select must all be tuples, or all be single values"));
        }
    }
    for_each_element(Operation::select, arguments, is_condition, caller)
}

/// `mux` among tuples. The first argument is the selector.
pub fn mux_tuples(arguments: &[Values], caller: impl Caller) -> Result<Vec<Expr>> {
    for_each_element(Operation::mux, arguments, |index| index == 0, caller)
}

/// Applies `operation` to each element of some tuples. An argument that `may_be_shared` can have one value for all.
fn for_each_element(
    operation: Operation,
    arguments: &[Values],
    may_be_shared: impl Fn(usize) -> bool,
    caller: impl Caller,
) -> Result<Vec<Expr>> {
    let size = arguments.last().map_or(0, |last| last.operands.len());
    let mut elements = vec![Vec::new(); size];
    for (index, Values { operands, .. }) in arguments.iter().enumerate() {
        let is_shared = operands.len() == 1 && may_be_shared(index);
        if operands.len() != size && !is_shared {
            return Err(error!(Algorithm, "the tuples in {} must all have the same size", operation.member_name()));
        }
        for (element, operand) in elements.iter_mut().zip(operands.iter().cycle()) {
            element.push(operand.clone());
        }
    }
    elements.into_iter().map(|operands| operation.apply(operands, caller)).collect()
}
