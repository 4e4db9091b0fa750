//! Correctly rounded `float32` quotients and square roots, for devices whose own are a few units in the last place off.
//!
//! The device's answer is taken as a guess at the significand of the result. The remainder that the guess leaves is
//! small, so arithmetic modulo 2³² finds it exactly, and it says how far off the guess is and which way to round.
//! Zeros, denormals, infinities and NaNs, as operands or as results, are left to the device.

use super::term::Term;
use crate::{Code, Expr, MathFn, Op, Type};

const FRACTION_BITS: i64 = 23;
const BIAS: i64 = 127;
const LEADING_ONE: i64 = 1 << FRACTION_BITS;

impl Expr {
    /// This one node, if it is a strict `float32` quotient or root, in terms of one that need not be strict.
    pub fn expand_exactly(&self) -> Option<Expr> {
        if !self.is_strict() || self.ty().element() != Type::F32 {
            return None;
        }
        let exact = match self.parts() {
            (Op::Div, [a, b]) => quotient(&Term(a.clone()), &Term(b.clone())),
            (Op::Math(MathFn::Sqrt), [x]) => square_root(&Term(x.clone())),
            _ => return None,
        };
        Some(exact.0)
    }
}

/// The device's own result.
fn roughly(op: Op, operands: &[&Term]) -> Term {
    Term(Expr::new(operands[0].ty(), op, operands.iter().map(|operand| operand.0.clone())))
}

/// As an `int32`, with its bias.
fn exponent(x: &Term) -> Term {
    (x.bits_as(Code::Int) >> FRACTION_BITS) & 0xff
}

/// As an `int32` from 2²³ up to 2²⁴.
fn significand(x: &Term) -> Term {
    (x.bits_as(Code::Int) & (LEADING_ONE - 1)) | LEADING_ONE
}

fn is_normal(exponent: &Term) -> Term {
    exponent.above(0) & exponent.below(0xff)
}

/// A significand that has rounded up to 2²⁴ carries into the exponent.
fn assemble(exponent: &Term, significand: &Term) -> Term {
    (((exponent - 1) << FRACTION_BITS) + significand).as_float()
}

fn quotient(a: &Term, b: &Term) -> Term {
    let divisor = significand(b);
    let is_smaller = significand(a).below(&divisor).cast(Type::I32);
    let dividend = significand(a) << &is_smaller;
    let power = exponent(a) - exponent(b) - is_smaller + BIAS;

    let ratio = roughly(Op::Div, &[&dividend.cast(Type::F32), &divisor.cast(Type::F32)]);
    let guess = (ratio * LEADING_ONE as f64).cast(Type::I32);
    let remainder = (dividend << FRACTION_BITS) - &guess * &divisor;
    // No quotient of two floats lies halfway between two others.
    let nearest = guess + ((remainder << 1) + &divisor) / (divisor << 1);

    let exact = assemble(&power, &nearest).flipped_by(&(a.sign_bit() ^ b.sign_bit()));
    let is_usual = is_normal(&exponent(a)) & is_normal(&exponent(b)) & is_normal(&power);
    roughly(Op::Div, &[a, b]).unless(&is_usual, exact)
}

fn square_root(x: &Term) -> Term {
    let is_odd_power = (exponent(x) + BIAS) & 1;
    let radicand = significand(x) << &is_odd_power;
    let power = (exponent(x) + BIAS) >> 1;

    let root = roughly(Op::Math(MathFn::Sqrt), &[&(radicand.cast(Type::F32) * LEADING_ONE as f64)]);
    let guess = root.cast(Type::I32);
    let scaled = radicand << FRACTION_BITS;
    // One step of Newton's method comes to the whole part of the root, or to one more.
    let close = &guess + (&scaled - &guess * &guess) / (&guess << 1);
    let remainder = scaled - &close * &close;
    let nearest = &close + remainder.above(&close).cast(Type::I32) - (&remainder + &close).below(1).cast(Type::I32);

    let is_usual = is_normal(&exponent(x)) & x.sign_bit().equals(0);
    roughly(Op::Math(MathFn::Sqrt), &[x]).unless(&is_usual, assemble(&power, &nearest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Symbol, Tape};

    /// Compares `op` with its expansion on a device whose own answers are off by `ulps`.
    fn check(op: &Op, arity: usize, ulps: i64) {
        let variables: Vec<_> = (0..arity).map(|_| (Symbol::unique("v"), Type::F32)).collect();
        let operands = variables.iter().map(|(symbol, ty)| Expr::var(*ty, symbol));
        let node = Expr::new(Type::F32, op.clone(), operands).with_strict(true);
        let is_rough = |part: &Expr| part.op() == op && part.ty().is_float();
        let spoil =
            |part: Expr| if is_rough(&part) { (Term(part).bits_as(Code::Int) + ulps).as_float().0 } else { part };
        let expanded = node.expand_exactly().unwrap().rewrite(spoil);
        let tape = Tape::new(&variables, [&node, &expanded]).unwrap();

        let mut state = 1u64;
        let mut registers = Vec::new();
        for case in 0..20_000 {
            let mut operand = || {
                state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
                let bits = (state >> 32) as u32;
                match case % 4 {
                    0 => ((bits % 3000 + 1) as f32).to_bits(),
                    1 => bits | 0x7f_fff8,
                    2 => bits & !0x7f_fff8,
                    _ => bits,
                }
            };
            let slots: Vec<u64> = (0..arity).map(|_| operand().into()).collect();
            tape.run(&slots, &mut registers).unwrap();
            let [wanted, found] = [0, 1].map(|position| tape.result(&registers, position).as_float() as f32);
            let is_usual = |value: f32| value.is_normal() && value.abs() > f32::MIN_POSITIVE;
            if is_usual(wanted) && slots.iter().all(|slot| f32::from_bits(*slot as u32).is_normal()) {
                assert_eq!(found, wanted, "{op:?} of {slots:x?}, from a guess that is {ulps} off");
            }
        }
    }

    #[test]
    fn a_rough_guess_gives_the_nearest_float() {
        for ulps in [-3, 0, 1, 3] {
            check(&Op::Div, 2, ulps);
            check(&Op::Math(MathFn::Sqrt), 1, ulps);
        }
    }
}
