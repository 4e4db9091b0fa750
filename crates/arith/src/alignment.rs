//! What an index is congruent to, which decides divisions and lets vector accesses be aligned.

use kallitype_ir::{Expr, Op, deep};

use crate::linear::gcd;
use crate::{Linear, Simplifier};

/// The values `remainder + k × modulus`. A modulus of zero means the one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alignment {
    pub modulus: i64,
    pub remainder: i64,
}

impl Alignment {
    const UNKNOWN: Self = Self { modulus: 1, remainder: 0 };

    fn exactly(remainder: i64) -> Self {
        Self { modulus: 0, remainder }
    }

    fn new(modulus: i64, remainder: i64) -> Self {
        Self { modulus, remainder: if modulus == 0 { remainder } else { remainder.rem_euclid(modulus) } }
    }

    /// The remainder of every value when divided by `divisor`, if they agree.
    pub fn modulo(self, divisor: i64) -> Option<i64> {
        (self.modulus % divisor == 0).then(|| self.remainder.rem_euclid(divisor))
    }

    /// The greatest power of two, up to `limit`, that divides every value.
    pub fn power_of_two(self, limit: u32) -> u32 {
        1 << (self.modulus | self.remainder | i64::from(limit)).trailing_zeros()
    }

    fn plus(self, other: Self) -> Option<Self> {
        Some(Self::new(gcd(self.modulus, other.modulus), self.remainder.checked_add(other.remainder)?))
    }

    fn times(self, other: Self) -> Option<Self> {
        let cross = gcd(self.modulus.checked_mul(other.remainder)?, other.modulus.checked_mul(self.remainder)?);
        Some(Self::new(
            gcd(self.modulus.checked_mul(other.modulus)?, cross),
            self.remainder.checked_mul(other.remainder)?,
        ))
    }

    fn either(self, other: Self) -> Option<Self> {
        let apart = self.remainder.checked_sub(other.remainder)?;
        Some(Self::new(gcd(gcd(self.modulus, other.modulus), apart), self.remainder))
    }
}

impl Simplifier {
    /// What a simplified index or offset is congruent to.
    pub fn alignment(&mut self, index: &Expr) -> Alignment {
        if let Some(value) = index.as_i64() {
            return Alignment::exactly(value);
        }
        if let Some(known) = self.alignments.get(index) {
            return *known;
        }
        let found = deep(|| match index.parts() {
            (Op::Linear { .. }, _) => Some(self.linear_alignment(&Linear::of(index))),
            (Op::Likely | Op::Promise | Op::Cast, [a, ..]) if a.ty().is_index() => Some(self.alignment(a)),
            (Op::Mul, [a, b]) => self.alignment(a).times(self.alignment(b)),
            (Op::Min | Op::Max, [a, b]) | (Op::Select, [_, a, b]) => self.alignment(a).either(self.alignment(b)),
            (Op::Div, [a, b]) => {
                let (a, divisor) = (self.alignment(a), b.as_i64().filter(|divisor| *divisor > 0)?);
                a.modulo(divisor).map(|_| Alignment::new(a.modulus / divisor, a.remainder.div_euclid(divisor)))
            }
            (Op::Mod, [a, b]) => {
                let (a, divisor) = (self.alignment(a), b.as_i64().filter(|divisor| *divisor > 0)?);
                Some(Alignment::new(gcd(a.modulus, divisor), a.remainder))
            }
            _ => None,
        });
        let found = found.unwrap_or(Alignment::UNKNOWN);
        self.alignments.insert(index.clone(), found);
        found
    }

    pub fn linear_alignment(&mut self, form: &Linear) -> Alignment {
        let sum = form.terms.iter().try_fold(Alignment::exactly(form.constant), |sum, (atom, coefficient)| {
            sum.plus(self.alignment(atom).times(Alignment::exactly(*coefficient))?)
        });
        sum.unwrap_or(Alignment::UNKNOWN)
    }
}
