//! Circular functions and their inverses.

use std::f64::consts::{FRAC_1_PI, FRAC_2_PI, FRAC_PI_2, PI};

use super::exponential::round;
use super::term::Term;
use super::{MathExpansion, tables};
use crate::{Code, MathFn};

/// An angle, as its sign and `quarters * π/2 + rest`. Only the low two bits of `quarters` count.
pub struct Angle {
    sign_bit: Term,
    quarters: Term,
    rest: Term,
    /// What is missing from `rest`. It matters only to its sine.
    lost: Term,
}

/// Applies `function` after taking whole quarter turns out of `x`.
pub fn periodic(x: &Term, function: fn(&Angle) -> Term) -> MathExpansion {
    let size = x.abs();
    let (n, quarters) = round(&size, FRAC_2_PI, 0);
    let take_out = |from: &Term, parts: &[f64]| parts.iter().fold(from.clone(), |rest, part| &n * -part + rest);
    let parts = x.by_width(tables::HALF_PI);
    let exact = take_out(&size, &parts[..2]);
    let rest = take_out(&exact, &parts[2..3]);
    let lost = take_out(&(exact - &rest), &parts[2..]);
    let usual = function(&Angle { sign_bit: x.sign_bit(), quarters, rest, lost });
    // Beyond this the products above are not exact.
    let is_large = size.above(x.by_width([12_000.0, 2e8])) & size.below(f64::INFINITY);
    MathExpansion { usual: usual.0, rare: Some((is_large.0, function(&reduce_large(x)).0)) }
}

/// The upper word of a product of unsigned words.
fn multiply_high(a: &Term, b: &Term) -> Term {
    let half = i64::from(a.ty().bits / 2);
    let halves = |word: &Term| (word >> half, word & ((1 << half) - 1));
    let (a1, a0) = halves(a);
    let (b1, b0) = halves(b);
    let (carried, middle) = halves(&(&a1 * &b0 + ((&a0 * b0) >> half)));
    a1 * &b1 + carried + ((a0 * b1 + middle) >> half)
}

/// Payne and Hanek's reduction: multiplies the digits of `x` by the three words of 2/π that matter at its exponent.
fn reduce_large(x: &Term) -> Angle {
    let bits = x.abs().bits();
    let width = i64::from(x.ty().bits);
    let point = x.fraction_bits();
    let digits = (&bits & ((1 << point) - 1)) | (1 << point);
    // Word 0 is before the point. The window starts at the last bit whose product is not a multiple of four.
    let word = |index: i64| match (index - 1, width) {
        (..0, _) => 0,
        (index, 64) => tables::TWO_OVER_PI[index as usize] as i64,
        (index, _) => (tables::TWO_OVER_PI[index as usize / 2] >> (32 * (1 - index % 2))) as i64,
    };
    let start = (&bits >> point) - (x.bias() + point + 2 - width);
    let first = &start >> i64::from(width.ilog2());
    let shift = &start & (width - 1);
    let choices = 1..=(x.bias() - point - 2 + width) / width;
    let words = [0, 1, 2, 3]
        .map(|k| choices.clone().fold(bits.constant(word(k)), |w, i| w.unless(&first.equals(i), word(i + k))));
    let window = [0, 1, 2].map(|k| (&words[k] << &shift) | ((&words[k + 1] >> 1) >> (&shift ^ (width - 1))));

    let partial = &digits * &window[1];
    let low = &partial + multiply_high(&digits, &window[2]);
    let high = &digits * &window[0] + multiply_high(&digits, &window[1]) + low.below(&partial).cast(bits.ty());
    let quarters = (&high + (1 << (width - 3))) >> (width - 2);
    // Both words are read as signed, which keeps a small negative rest from cancelling.
    let high = high - (&quarters << (width - 2)) + (&low >> (width - 1));
    let [high, low] = [high, low].map(|word| word.bits_as(Code::Int).cast(x.ty()));
    let unit = FRAC_PI_2 * 2f64.powi(2 - width as i32);
    let rest = high * unit + low * (unit * 2f64.powi(-width as i32));
    Angle { sign_bit: x.sign_bit(), quarters, rest, lost: x.constant(0.0) }
}

impl Angle {
    fn sin_and_cos_of_rest(&self) -> (Term, Term) {
        let square = &self.rest * &self.rest;
        let sin = (&square * &self.rest) * square.polynomial(tables::SIN) + &self.lost + &self.rest;
        (sin, square.polynomial(tables::COS) * square + 1.0)
    }

    fn is_odd(&self) -> Term {
        (&self.quarters & 1).equals(1)
    }

    /// Bit `bit` of `count`, moved to the place of a sign.
    fn as_sign(count: &Term, bit: i64) -> Term {
        (count & (1 << bit)) << (i64::from(count.ty().bits) - 1 - bit)
    }
}

pub fn sin(angle: &Angle) -> Term {
    let (sin, cos) = angle.sin_and_cos_of_rest();
    sin.unless(&angle.is_odd(), cos).flipped_by(&(Angle::as_sign(&angle.quarters, 1) ^ &angle.sign_bit))
}

pub fn cos(angle: &Angle) -> Term {
    let (sin, cos) = angle.sin_and_cos_of_rest();
    cos.unless(&angle.is_odd(), sin).flipped_by(&Angle::as_sign(&(&angle.quarters + 1), 1))
}

pub fn tan(angle: &Angle) -> Term {
    let (sin, cos) = angle.sin_and_cos_of_rest();
    let is_odd = angle.is_odd();
    let ratio = sin.unless(&is_odd, &cos) / cos.unless(&is_odd, &sin);
    ratio.flipped_by(&(Angle::as_sign(&angle.quarters, 0) ^ &angle.sign_bit))
}

/// `sin(x + phase * π)`.
pub fn fast_sin(x: &Term, phase: f64) -> Term {
    let (n, halves) = if phase == 0.0 { round(x, FRAC_1_PI, 0) } else { round(&(x + phase * PI), FRAC_1_PI, 0) };
    let n = if phase == 0.0 { n } else { n - phase };
    let short_pi = 3.140625;
    let rest = &n * (short_pi - PI) + (&n * -short_pi + x);
    rest.odd_polynomial(tables::FAST_SIN).flipped_by(&(halves << 31))
}

/// `whole - x` for a multiple of π, with what rounding `whole` to the type of `x` would lose.
fn subtract_from(whole: f64, x: &Term) -> Term {
    let lost = x.by_width([whole - f64::from(whole as f32), whole / PI * 1.224_646_799_147_353_2e-16]);
    x.constant(whole) - (x - lost)
}

/// Whether `|x|` is over ½, and the arcsine of `|x|` if not, or else half of its arccosine.
fn reduced_asin(x: &Term) -> (Term, Term) {
    let size = x.abs();
    let is_far = x.abs().above(0.5);
    let square = (x * x).unless(&is_far, &size * -0.5 + 0.5);
    let root = size.unless(&is_far, square.apply(MathFn::Sqrt));
    (is_far, (&square * &root) * square.polynomial(tables::ASIN) + root)
}

pub fn asin(x: &Term) -> Term {
    let (is_far, angle) = reduced_asin(x);
    angle.unless(&is_far, subtract_from(FRAC_PI_2, &(&angle + &angle))).flipped_by(&x.sign_bit())
}

pub fn acos(x: &Term) -> Term {
    let (is_far, angle) = reduced_asin(x);
    let twice = &angle + &angle;
    let far = twice.unless(&x.below(0.0), subtract_from(PI, &twice));
    subtract_from(FRAC_PI_2, &angle.flipped_by(&x.sign_bit())).unless(&is_far, far)
}

pub fn atan2(y: &Term, x: &Term) -> Term {
    let rise = y.abs();
    let run = x.abs();
    let is_steep = rise.above(&run);
    let ratio = rise.unless(&is_steep, &run) / run.unless(&is_steep, &rise);
    // This covers 0/0 and ∞/∞.
    let ratio = ratio.unless(&rise.equals(&run), x.constant(1.0).unless(&run.equals(0.0), 0.0));
    let angle = ratio.odd_polynomial(tables::ATAN);
    let angle = angle.unless(&is_steep, subtract_from(FRAC_PI_2, &angle));
    angle.unless(&x.bits_as(Code::Int).below(0), subtract_from(PI, &angle)).flipped_by(&y.sign_bit())
}
