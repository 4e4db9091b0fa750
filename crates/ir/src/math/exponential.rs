//! The exponential, the logarithm, and the functions that are built on them.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::tables;
use super::term::Term;
use crate::{Code, MathFn, Type};

/// Rounds `x * scale` to a whole number. Gives that, and an integer that ends in its bits plus `offset`.
pub fn round(x: &Term, scale: f64, offset: i64) -> (Term, Term) {
    let no_fraction = ((3 << (x.fraction_bits() - 1)) + offset) as f64;
    let sum = x * scale + no_fraction;
    (&sum - no_fraction, sum.bits())
}

/// Past this, `exp` is zero or infinite even when halved.
fn exp_limit(x: &Term) -> f64 {
    x.by_width([105.0, 747.0])
}

/// Multiplies by a power of two, given with twice the bias. Two steps reach the denormals and infinity.
fn scale(x: Term, exponent: &Term) -> Term {
    let half = exponent >> 1;
    let power = |exponent: &Term| (exponent << exponent.fraction_bits()).as_float();
    x * power(&half) * power(&(exponent - &half))
}

/// `exp(x) * 2^shift`.
pub fn exp(x: &Term, shift: i64) -> Term {
    let x = x.at_most(exp_limit(x)).at_least(-exp_limit(x));
    let (n, exponent) = round(&x, LOG2_E, 2 * x.bias() + shift);
    let r = x.by_width(tables::LN_2).iter().fold(x.clone(), |rest, part| &n * -part + rest);
    scale((&r * &r) * r.polynomial(tables::EXP) + &r + 1.0, &exponent)
}

pub fn fast_exp(x: &Term) -> Term {
    let x = x.at_most(89.0).at_least(-88.0);
    let (n, exponent) = round(&x, LOG2_E, x.bias());
    let r = n * -LN_2 + x;
    (r.polynomial(tables::FAST_EXP) * &r + 1.0) * (exponent << 23).as_float()
}

/// A positive normal `x` as `m * 2^e`, with `m` between √½ and √2.
fn split_normal(x: &Term) -> (Term, Term) {
    let moved = (x.bits() - x.constant(FRAC_1_SQRT_2).bits()).bits_as(Code::Int);
    let exponent = moved >> x.fraction_bits();
    let m = (x.bits_as(Code::Int) - (&exponent << x.fraction_bits())).as_float();
    (m, exponent.cast(Type::I32).cast(x.ty()))
}

/// The same, also for a denormal.
fn split(x: &Term) -> (Term, Term) {
    let tiny = x.below(x.by_width([f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE]));
    let (m, e) = split_normal(&x.unless(&tiny, x * 2f64.powi(64)));
    (m, e - x.constant(0.0).unless(&tiny, 64.0))
}

pub fn log(x: &Term) -> Term {
    let (m, e) = split(x);
    let ln_2 = x.by_width(tables::LN_2);
    let f = m - 1.0;
    let beyond_f = if x.ty().bits == 32 {
        (&f * &f) * f.polynomial(tables::LOG)
    } else {
        // log(1 + f) = 2 atanh(s), and 2s = f - fs.
        let s = &f / (&f + 2.0);
        let square = &s * &s;
        ((&square * 2.0) * square.polynomial(tables::ATANH) - &f) * s
    };
    let value = &e * ln_2[0] + (beyond_f + &e * ln_2[1] + f);
    let special = x.unless(&x.equals(0.0), f64::NEG_INFINITY).unless(&x.below(0.0), f64::NAN);
    special.unless(&(x.above(0.0) & x.below(f64::INFINITY)), value)
}

pub fn fast_log(x: &Term) -> Term {
    let (m, e) = split_normal(x);
    let f = m - 1.0;
    e * LN_2 + ((&f * &f) * f.polynomial(tables::FAST_LOG) + &f)
}

pub fn fast_pow(x: &Term, y: &Term) -> Term {
    fast_exp(&(fast_log(x) * y)).unless(&(x.equals(0.0) & y.above(0.0)), 0.0)
}

/// The upper half of the digits, so that a product of two such is exact.
fn upper(x: &Term) -> Term {
    (x.bits() & (-1 << x.by_width([12, 27]))).as_float()
}

/// `log(x)` of a positive finite `x`, as a short upper part and the rest.
fn precise_log(x: &Term) -> (Term, Term) {
    let (m, e) = split(x);
    let ln_2 = x.by_width(tables::LN_2);
    // log(m) = 2 atanh(s), where s = f / d.
    let f = &m - 1.0;
    let d = &m + 1.0;
    let inverse = x.constant(1.0) / &d;
    let s_high = upper(&(&f * &inverse));
    let d_high = upper(&d);
    let d_low = m - (&d_high - 1.0);
    let s_low = (-&s_high * d_low + (-&s_high * d_high + f)) * inverse;
    let s = &s_high + &s_low;
    let square = &s * &s;
    let small = ((&square * s) * square.polynomial(tables::ATANH) + s_low) * 2.0 + &e * ln_2[1];
    let whole = e * ln_2[0];
    let twice = &s_high + &s_high;
    let high = upper(&(&whole + &twice + &small));
    let low = whole - &high + twice + small;
    (high, low)
}

pub fn pow(x: &Term, y: &Term) -> Term {
    let size = x.abs();
    let ln_2 = x.by_width(tables::LN_2);
    let limit = exp_limit(x);
    let (log_high, log_low) = precise_log(&size);
    // A greater power gives the same result, and an infinite one would give NaN here.
    let power = y.at_most(1e24).at_least(-1e24);
    let power_high = upper(&power);
    let high = &power_high * &log_high;
    let low = (&power - power_high) * log_high + power * log_low;
    let low = low.unless(&high.abs().above(limit), 0.0);
    let high = high.at_most(limit).at_least(-limit);

    let (n, exponent) = round(&(&high + &low), LOG2_E, 2 * x.bias());
    let r_high = &n * -ln_2[0] + high;
    let r_low = n * -ln_2[1] + low;
    let r = &r_high + &r_low;
    let lost = r_high - &r + r_low;
    let value = scale((&r * &r) * r.polynomial(tables::EXP) + lost + &r + 1.0, &exponent);

    // At zero, infinity and NaN the result is `size` or its inverse.
    let at_ends =
        size.unless(&y.below(0.0), size.unless(&size.equals(0.0), f64::INFINITY).unless(&size.above(0.0), 0.0));
    let at_ends = at_ends.unless(&y.differs(y), y);
    let value = at_ends.unless(&(size.above(0.0) & size.below(f64::INFINITY)), value);
    let is_whole = |value: &Term| value.apply(MathFn::Floor).equals(value);
    let value = value.unless(&(is_whole(y) & !is_whole(&(y * 0.5))), value.flipped_by(&x.sign_bit()));
    let value = value.unless(&(x.below(0.0) & x.above(f64::NEG_INFINITY) & !is_whole(y)), f64::NAN);
    value.unless(&(y.equals(0.0) | x.equals(1.0) & y.differs(y)), 1.0)
}

/// An odd function, given its value for `|x|`.
fn odd(x: &Term, positive: impl FnOnce(&Term) -> Term) -> Term {
    positive(&x.abs()).flipped_by(&x.sign_bit())
}

pub fn sinh(x: &Term) -> Term {
    odd(x, |x| {
        let half = exp(x, -1);
        (&half - x.constant(0.25) / &half).unless(&x.below(1.0), x.odd_polynomial(tables::SINH))
    })
}

pub fn cosh(x: &Term) -> Term {
    let half = exp(&x.abs(), -1);
    x.constant(0.25) / &half + half
}

pub fn tanh(x: &Term) -> Term {
    odd(x, |x| {
        let far = x.constant(-2.0) / (exp(&(x + x), 0) + 1.0) + 1.0;
        far.unless(&x.below(0.625), x.odd_polynomial(tables::TANH))
    })
}

/// `log(1 + x)`, corrected for the rounding of the sum.
fn log_1p(x: &Term) -> Term {
    let sum = x + 1.0;
    log(&sum) + x.constant(0.0).unless(&sum.below(f64::INFINITY), (x - (&sum - 1.0)) / &sum)
}

/// `log(1 + near)`, or `log(2x)` where `x` is so great that `near` might overflow.
fn inverse_hyperbolic(x: &Term, near: Term) -> Term {
    let is_great = x.above(x.by_width([1e8, 1e17]));
    log_1p(&near.unless(&is_great, x)) + x.constant(0.0).unless(&is_great, LN_2)
}

pub fn asinh(x: &Term) -> Term {
    odd(x, |x| inverse_hyperbolic(x, (x * x) / ((x * x + 1.0).apply(MathFn::Sqrt) + 1.0) + x))
}

pub fn acosh(x: &Term) -> Term {
    let t = x - 1.0;
    inverse_hyperbolic(x, (&t * &t + (&t + &t)).apply(MathFn::Sqrt) + &t).unless(&x.below(1.0), f64::NAN)
}

pub fn atanh(x: &Term) -> Term {
    odd(x, |x| (log_1p(&((x + x) / (x.constant(1.0) - x))) * 0.5).unless(&x.above(1.0), f64::NAN))
}

pub fn erf(x: &Term) -> Term {
    erf_by(x, |power| exp(power, 0))
}

pub fn erf_by(x: &Term, exp: fn(&Term) -> Term) -> Term {
    odd(x, |x| {
        let far = x.constant(1.0) - exp(&(x.at_most(6.0) - 1.0).polynomial(tables::ERF_TAIL));
        far.unless(&x.below(1.0), (x * x).polynomial(tables::ERF) * x + x)
    })
}
