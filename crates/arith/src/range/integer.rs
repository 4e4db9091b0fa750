//! Intervals of integers, and what each operation makes of them.

use kallitype_ir::{FixedOp, Op, Type};

/// A shift by this much moves every bit out of any type.
const WIDEST_SHIFT: i128 = 64;

/// From `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub low: i128,
    pub high: i128,
}

impl Range {
    pub fn new(low: impl Into<i128>, high: impl Into<i128>) -> Self {
        Self { low: low.into(), high: high.into() }
    }

    pub fn exactly(value: impl Into<i128>) -> Self {
        let value = value.into();
        Self { low: value, high: value }
    }

    pub fn of_type(ty: Type) -> Self {
        let (low, high) = ty.range();
        Self { low, high }
    }

    pub fn within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    pub fn fits(self, ty: Type) -> bool {
        self.within(Self::of_type(ty))
    }

    pub fn intersect(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    pub fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// What these values become when they stop at the ends of `ty`.
    pub fn saturated(self, ty: Type) -> Self {
        let (least, most) = ty.range();
        Self { low: self.low.clamp(least, most), high: self.high.clamp(least, most) }
    }

    /// What these values become when they keep only the bits of `ty`.
    pub fn wrapped(self, ty: Type) -> Self {
        if self.fits(ty) {
            return self;
        }
        // An index would keep 64 bits.
        let ty = if ty.is_index() { Type::int(ty.bits) } else { ty };
        let wrapped = Self { low: ty.wrap(self.low), high: ty.wrap(self.high) };
        let stays_in_one_piece = self.high.checked_sub(self.low) == Some(wrapped.high - wrapped.low);
        if stays_in_one_piece { wrapped } else { Self::of_type(ty) }
    }

    /// The range of a binary operation computed exactly, before it wraps or saturates. The operands must fit a type.
    /// There is none if the result outgrows 128 bits, or if `op` is no arithmetic on two integers.
    pub fn apply(op: &Op, a: Self, b: Self) -> Option<Self> {
        match op {
            Op::Add | Op::Fixed(FixedOp::SaturatingAdd) => a.at_corners(b, i128::checked_add),
            Op::Sub | Op::Fixed(FixedOp::SaturatingSub) => a.at_corners(b, i128::checked_sub),
            Op::Mul => a.at_corners(b, i128::checked_mul),
            Op::Min => a.at_corners(b, |a, b| Some(a.min(b))),
            Op::Max => a.at_corners(b, |a, b| Some(a.max(b))),
            Op::AbsDiff => a.at_corners(b, i128::checked_sub).map(Self::absolute),
            Op::Div => a.quotient(b),
            Op::Mod => Some(a.remainder(b)),
            Op::Shl => a.at_corners(b, times_power_of_two),
            Op::Shr => a.at_corners(b, |a, b| times_power_of_two(a, -b)),
            Op::And => Some(a.and(b)),
            Op::Or => Some(a.or(b)),
            Op::Xor => Some(a.xor(b)),
            Op::Fixed(FixedOp::HalvingAdd) => a.at_corners(b, |a, b| Some((a + b) >> 1)),
            Op::Fixed(FixedOp::HalvingSub) => a.at_corners(b, |a, b| Some((a - b) >> 1)),
            Op::Fixed(FixedOp::RoundingHalvingAdd) => a.at_corners(b, |a, b| Some((a + b + 1) >> 1)),
            Op::Fixed(FixedOp::RoundingShiftRight) => a.at_corners(b, rounding_shift_right),
            _ => None,
        }
    }

    /// For an operation that, with either operand held, moves only one way with the other.
    pub(crate) fn at_corners(self, other: Self, apply: impl Fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let mut range = Self::exactly(apply(self.low, other.low)?);
        for (a, b) in [(self.low, other.high), (self.high, other.low), (self.high, other.high)] {
            range = range.hull(Self::exactly(apply(a, b)?));
        }
        Some(range)
    }

    pub(crate) fn magnitude(self) -> i128 {
        self.low.abs().max(self.high.abs())
    }

    pub(crate) fn absolute(self) -> Self {
        Self { low: self.low.max(-self.high).max(0), high: self.magnitude() }
    }

    /// The least mask of low bits above which every value has only copies of its sign.
    pub(crate) fn significant_bits(self) -> i128 {
        let greatest = self.high.max(!self.low).max(0);
        (greatest.unsigned_abs() + 1).next_power_of_two() as i128 - 1
    }

    fn quotient(self, divisor: Self) -> Option<Self> {
        let positive = Self { low: divisor.low.max(1), ..divisor };
        let negative = Self { high: divisor.high.min(-1), ..divisor };
        if divisor == positive || divisor == negative {
            return self.at_corners(divisor, i128::checked_div_euclid);
        }
        // The divisor may be zero, which gives zero.
        let mut range = Self::exactly(0);
        for part in [positive, negative] {
            if part.low <= part.high {
                range = range.hull(self.at_corners(part, i128::checked_div_euclid)?);
            }
        }
        Some(range)
    }

    fn remainder(self, divisor: Self) -> Self {
        let most = (divisor.magnitude() - 1).max(0);
        Self::new(0, if self.low >= 0 { most.min(self.high) } else { most })
    }

    /// Clearing bits lowers a value, unless it clears the sign.
    fn and(self, other: Self) -> Self {
        match (self.low >= 0, other.low >= 0) {
            (true, true) => Self::new(0, self.high.min(other.high)),
            (true, false) => Self::new(0, self.high),
            (false, true) => Self::new(0, other.high),
            (false, false) => self.complement().or(other.complement()).complement(),
        }
    }

    /// Setting bits raises a value, unless it sets the sign.
    fn or(self, other: Self) -> Self {
        let mut range = Self::new(self.low.min(other.low), self.xor(other).high);
        for (value, bits) in [(self, other), (other, self)] {
            if value.high < 0 {
                range = range.intersect(Self::new(value.low, -1));
            } else if bits.low >= 0 {
                range.low = range.low.max(value.low);
            }
        }
        range
    }

    fn xor(self, other: Self) -> Self {
        let mask = self.hull(other).significant_bits();
        let mut range = Self::new(!mask, mask);
        for (value, flipped) in [(self, other), (other, self)] {
            if flipped.low >= 0 {
                let mask = flipped.significant_bits();
                range = range.intersect(Self::new(value.low & !mask, value.high | mask));
            }
        }
        range
    }

    /// With every bit flipped.
    pub(crate) fn complement(self) -> Self {
        Self { low: !self.high, high: !self.low }
    }
}

/// `value × 2^exponent`, rounded down.
fn times_power_of_two(value: i128, exponent: i128) -> Option<i128> {
    let exponent = exponent.clamp(-WIDEST_SHIFT, WIDEST_SHIFT);
    if exponent >= 0 { value.checked_mul(1 << exponent) } else { Some(value >> -exponent) }
}

/// `value / 2^amount`, with halves rounded up.
fn rounding_shift_right(value: i128, amount: i128) -> Option<i128> {
    if amount <= 0 {
        times_power_of_two(value, -amount)
    } else {
        Some((times_power_of_two(value, 1 - amount)? + 1) >> 1)
    }
}
