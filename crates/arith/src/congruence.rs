//! The arithmetic of congruences: what is known of a value modulo some number.

use crate::linear::gcd;

/// The values `remainder + k × modulus`. A modulus of zero means the one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alignment {
    pub modulus: i64,
    pub remainder: i64,
}

impl Alignment {
    pub(crate) const UNKNOWN: Self = Self { modulus: 1, remainder: 0 };

    pub(crate) fn exactly(remainder: i64) -> Self {
        Self { modulus: 0, remainder }
    }

    pub(crate) fn new(modulus: i64, remainder: i64) -> Self {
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

    pub(crate) fn plus(self, other: Self) -> Option<Self> {
        Some(Self::new(gcd(self.modulus, other.modulus), self.remainder.checked_add(other.remainder)?))
    }

    pub(crate) fn times(self, other: Self) -> Option<Self> {
        let cross = gcd(self.modulus.checked_mul(other.remainder)?, other.modulus.checked_mul(self.remainder)?);
        Some(Self::new(
            gcd(self.modulus.checked_mul(other.modulus)?, cross),
            self.remainder.checked_mul(other.remainder)?,
        ))
    }

    pub(crate) fn either(self, other: Self) -> Option<Self> {
        let apart = self.remainder.checked_sub(other.remainder)?;
        Some(Self::new(gcd(gcd(self.modulus, other.modulus), apart), self.remainder))
    }
}
