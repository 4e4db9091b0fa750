//! Whether strided views share memory. Halves and channels of one image interleave, so spans alone cannot tell.
//!
//! Two views share a byte if steps up from the first byte of one, and down from the last byte of the other, can add up
//! to the distance between those bytes. That is a bounded knapsack problem, which is searched from the largest step.
//!
//! ```text
//! red[x] at 3x and green[x] at 3x + 1, for x < 10:    3i + 3j = 28 has no solution, so they are apart
//! ```

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;

use crate::Dim;
use crate::shape::{element_count, span, storage_order};

/// The question is NP-hard in general. After this many tries the answer is "perhaps".
const MOST_TRIES: u32 = 10_000;

/// The bytes that a view has.
pub(crate) struct Footprint<'a> {
    /// The address of the element at the minimum coordinates.
    pub first: usize,
    pub dims: &'a [Dim],
    pub element_bytes: usize,
}

/// Any multiple of `step` from zero to `most` times.
#[derive(Clone, Copy)]
struct Term {
    step: u64,
    most: u64,
}

/// The largest step first, and no two alike.
type Terms = SmallVec<[Term; 8]>;

impl Footprint<'_> {
    #[inline]
    pub fn may_overlap(&self, other: &Footprint<'_>) -> bool {
        let a = self.addresses();
        let b = other.addresses();
        let spans_meet = a.start.max(b.start) < a.end.min(b.end);
        spans_meet && self.may_cover(other, (b.end - 1 - a.start) as u64)
    }

    #[inline]
    fn addresses(&self) -> Range<usize> {
        let span = span(self.dims, self.element_bytes);
        self.first.wrapping_add_signed(span.start)..self.first.wrapping_add_signed(span.end)
    }

    /// Whether steps within the two can add up to `distance`.
    fn may_cover(&self, other: &Footprint<'_>, distance: u64) -> bool {
        let mut terms = Terms::new();
        for footprint in [self, other] {
            let bytes = footprint.element_bytes as u64;
            for dim in footprint.dims.iter().filter(|dim| dim.extent > 1 && dim.stride != 0) {
                add_term(&mut terms, Term { step: dim.stride.unsigned_abs() * bytes, most: dim.extent as u64 - 1 });
            }
            add_term(&mut terms, Term { step: 1, most: bytes - 1 });
        }
        terms.sort_by_key(|term| Reverse(term.step));
        let mut tries_left = MOST_TRIES;
        may_sum_to(&terms, distance, &mut tries_left)
    }
}

fn add_term(terms: &mut Terms, new: Term) {
    match terms.iter_mut().find(|term| term.step == new.step) {
        Some(term) => term.most += new.most,
        None => terms.push(new),
    }
}

fn may_sum_to(terms: &[Term], total: u64, tries_left: &mut u32) -> bool {
    let [first, rest @ ..] = terms else { return total == 0 };
    let reach_of_rest: u64 = rest.iter().map(|term| term.step * term.most).sum();
    let fewest = total.saturating_sub(reach_of_rest).div_ceil(first.step);
    let most = first.most.min(total / first.step);
    for times in fewest..=most {
        *tries_left = tries_left.saturating_sub(1);
        if *tries_left == 0 || may_sum_to(rest, total - times * first.step, tries_left) {
            return true;
        }
    }
    false
}

/// False only if every coordinate is known to have an element of its own.
pub fn may_overlap_itself(dims: &[Dim]) -> bool {
    if element_count(dims) == 0 {
        return false;
    }
    // The elements that the inner dimensions span.
    let mut reach = 1;
    for index in storage_order(dims) {
        let Dim { extent, stride, .. } = dims[index];
        if extent > 1 {
            if stride.unsigned_abs() < reach {
                return true;
            }
            reach += stride.unsigned_abs() * (extent - 1) as u64;
        }
    }
    false
}
