//! Ranges of coordinates at the typical sizes, which remember how much of them holds at every size.
//!
//! `[w - 3, w]` and `[997, 1000]` are the same when `w` is 1000, but only the first stays near `[w - 1, w]`. To tell
//! them apart without symbols, each unknown is given a random number, its *tag*, and the same arithmetic is done on the
//! tags as on the values. Two ranges whose tags come out equal differ by a constant.

use smallvec::SmallVec;

use crate::hashing::mix;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub min: i64,
    pub extent: i64,
    /// Whether the extent is at most this at every size.
    pub is_fixed: bool,
    /// Stands for the part of `min` that is known only at run time. It is zero if there is none.
    pub tag: f64,
    /// The part of `tag` that comes from loops over tiles or rows.
    pub loop_tag: f64,
}

/// A span for each dimension of a Func, or for each variable of a stage.
pub type Region = SmallVec<[Span; 6]>;

/// A distance that counts as nearby, wherever the pieces of a span lie within it.
pub const NEARBY: i64 = 32;

/// Makes the tag of a union unlike those of its parts. Any number would do.
const UNION_TAG: f64 = 0.137;

impl Span {
    pub const POINT: Self = Self { min: 0, extent: 1, is_fixed: true, tag: 0.0, loop_tag: 0.0 };

    pub fn max(&self) -> i64 {
        self.min + self.extent - 1
    }

    /// Whether it starts at `min` at every size.
    pub fn has_constant_min(&self) -> bool {
        self.tag == 0.0
    }

    /// A typical piece of `length`, as one iteration of a loop over the span sees it. `salt` tells loops apart.
    pub fn piece(&self, length: i64, salt: u64) -> Self {
        if self.is_fixed && length >= self.extent {
            return *self;
        }
        let pieces_before = self.extent / length / 2;
        let stays_nearby = self.is_fixed && self.extent <= NEARBY;
        Self {
            min: self.min + pieces_before * length,
            extent: length.min(self.extent),
            is_fixed: true,
            tag: self.tag + random_tag(salt),
            loop_tag: self.loop_tag + if stays_nearby { 0.0 } else { random_tag(salt) },
        }
    }

    /// Whether the two stay near each other in every iteration, and not just in the typical one.
    pub fn stays_near(&self, other: &Self) -> bool {
        same_tag(self.loop_tag, other.loop_tag)
            && (same_tag(self.tag, other.tag) || self.min.abs_diff(other.min) <= NEARBY as u64)
    }

    pub fn union(&self, other: &Self) -> Self {
        let min = self.min.min(other.min);
        let move_together = same_tag(self.tag, other.tag);
        Self {
            min,
            extent: self.max().max(other.max()) - min + 1,
            is_fixed: self.is_fixed && other.is_fixed && move_together,
            tag: if move_together { self.tag } else { self.tag.abs().max(other.tag.abs()) + UNION_TAG },
            loop_tag: self.loop_tag,
        }
    }
}

/// A number from 1 to 2 that no small combination of the others equals, so that sums of tags tell what cancels.
pub fn random_tag(salt: u64) -> f64 {
    1.0 + (mix(salt, 1) >> 12) as f64 / (1u64 << 52) as f64
}

/// Whether two tags are equal but for rounding.
pub fn same_tag(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-9 * a.abs().max(1.0)
}

/// Widens `all` to hold `part`.
pub fn include(all: &mut [Span], part: &[Span]) {
    for (all, part) in all.iter_mut().zip(part) {
        *all = all.union(part);
    }
}

pub fn points(region: &[Span]) -> f64 {
    region.iter().map(|span| span.extent as f64).product()
}

/// How many pieces of `length` cover `extent`.
pub fn ceil_div(extent: i64, length: i64) -> i64 {
    (extent + length - 1) / length
}

/// The least power of two that is no less than `count`.
pub fn ceil_power_of_two(count: i64) -> i64 {
    count.unsigned_abs().next_power_of_two() as i64
}
