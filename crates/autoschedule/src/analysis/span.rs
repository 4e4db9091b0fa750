//! Ranges of coordinates at the typical sizes, which remember how much of them holds at every size.

use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub min: i64,
    pub extent: i64,
    /// Whether the extent is at most this at every size.
    pub is_fixed: bool,
    /// Stands for the part of `min` that is known only at run time. Spans with the same drift move together.
    pub drift: f64,
    /// The part of `drift` that comes from loops over tiles or rows.
    pub pace: f64,
}

/// A span for each dimension of a Func, or for each root of a stage.
pub type Region = SmallVec<[Span; 6]>;

/// A distance that counts as nearby, wherever the pieces of a span lie within it.
pub const SHORT: i64 = 32;

impl Span {
    pub const POINT: Self = Self::constant(0, 1);

    pub const fn constant(min: i64, extent: i64) -> Self {
        Self { min, extent, is_fixed: true, drift: 0.0, pace: 0.0 }
    }

    pub fn max(&self) -> i64 {
        self.min + self.extent - 1
    }

    /// Whether it starts at `min` at every size.
    pub fn is_anchored(&self) -> bool {
        self.drift == 0.0
    }

    /// A typical piece of `length`, as one iteration of a loop over the span sees it. `salt` tells loops apart.
    pub fn piece(&self, length: i64, salt: u64) -> Self {
        if self.is_fixed && length >= self.extent {
            return *self;
        }
        let before = self.extent / length / 2 * length;
        Self {
            min: self.min + before,
            extent: length.min(self.extent),
            is_fixed: true,
            drift: self.drift + drift(salt),
            pace: self.pace + if self.is_fixed && self.extent <= SHORT { 0.0 } else { drift(salt) },
        }
    }

    /// Whether the two stay near each other in every iteration, and not just in the typical one.
    pub fn keeps_up_with(&self, other: &Self) -> bool {
        same(self.pace, other.pace) && (same(self.drift, other.drift) || self.min.abs_diff(other.min) <= SHORT as u64)
    }

    pub fn union(&self, other: &Self) -> Self {
        let (min, together) = (self.min.min(other.min), same(self.drift, other.drift));
        Self {
            min,
            extent: self.max().max(other.max()) - min + 1,
            is_fixed: self.is_fixed && other.is_fixed && together,
            drift: if together { self.drift } else { self.drift.abs().max(other.drift.abs()) + 0.137 },
            pace: self.pace,
        }
    }
}

/// A number that no small combination of the others equals, so that sums of drifts tell what cancels.
pub fn drift(salt: u64) -> f64 {
    1.0 + (crate::mix(salt, 1) >> 12) as f64 / (1u64 << 52) as f64
}

pub fn same(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-9 * a.abs().max(1.0)
}

/// Widens `all` to hold `part`.
pub fn merge(all: &mut Option<Region>, part: Region) {
    match all {
        Some(all) => all.iter_mut().zip(&part).for_each(|(all, part)| *all = all.union(part)),
        None => *all = Some(part),
    }
}

pub fn points(region: &[Span]) -> f64 {
    region.iter().map(|span| span.extent as f64).product()
}
