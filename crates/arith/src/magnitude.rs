//! Tells a bound that limits something from one that only repeats the range of a type.
//!
//! Bounds analysis gives data the extremes of its type, since those are true and can be useful:
//!
//! ```text
//! data[x] / 65536     lies in   -32768 ..= 32767               moderate
//! data[x] / 2         lies in   -1073741824 ..= 1073741823     huge
//! data[x] + 1         lies in   -2147483647 ..= 2147483648     unbounded, as a coordinate
//! ```

use kallitype_ir::{Expr, Interval};

use crate::facts::Simplifier;
use crate::linear::{offset, sub};

/// How far from zero a bound on a coordinate is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Magnitude {
    /// Two such can be added without overflowing an `int32`.
    Moderate,
    /// It can be a real coordinate, but most likely comes from the range of a type.
    Huge,
    /// It can only come from the range of a type, give or take a small offset.
    Unbounded,
}

impl Magnitude {
    pub fn of(value: impl Into<i128>) -> Self {
        const LEAST_HUGE: u128 = 1 << 30;
        const LEAST_UNBOUNDED: u128 = (1 << 31) - (1 << 16);
        match value.into().unsigned_abs() {
            ..LEAST_HUGE => Self::Moderate,
            LEAST_HUGE..LEAST_UNBOUNDED => Self::Huge,
            LEAST_UNBOUNDED.. => Self::Unbounded,
        }
    }

    pub fn is_moderate(self) -> bool {
        self == Self::Moderate
    }
}

impl Simplifier {
    /// The magnitude that a simplified bound is sure to reach. That of a float is unbounded unless it is finite.
    pub fn magnitude(&mut self, bound: &Expr) -> Magnitude {
        if bound.ty().is_integer() {
            Magnitude::of(self.range(bound).absolute().low)
        } else if bound.as_float().is_some_and(|value| !value.is_finite()) {
            Magnitude::Unbounded
        } else {
            Magnitude::Moderate
        }
    }

    /// Whether an interval of coordinates is sure to reach the end of their range, or to be as long as half of it.
    pub fn is_unbounded(&mut self, interval: &Interval) -> bool {
        let extent = offset(&sub(&interval.max, &interval.min), 1);
        let reach_below = -self.range(&interval.min).high;
        let reach_above = self.range(&interval.max).low;
        let length = self.range(&extent).low;
        Magnitude::of(reach_below.max(reach_above).max(length).max(0)) == Magnitude::Unbounded
    }
}
