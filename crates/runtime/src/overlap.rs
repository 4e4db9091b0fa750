//! Whether strided views share memory. Halves and channels of one image interleave, so spans alone cannot tell.

use std::cmp::Reverse;

use smallvec::{SmallVec, smallvec};

use crate::shape::{element_count, storage_order};
use crate::{Dim, View};

/// The question is NP-hard in general. After this many steps the answer is "perhaps".
const PATIENCE: u32 = 10_000;

/// Any multiple of `step` from zero to `most` times.
#[derive(Clone, Copy)]
struct Term {
    step: u64,
    most: u64,
}

impl View {
    /// False only if the two are known to share no byte.
    #[inline]
    pub fn may_overlap(&self, other: &View) -> bool {
        let [a, b] = [self, other].map(|view| {
            let (span, first) = (view.span(), view.address().addr());
            first.wrapping_add_signed(span.start)..first.wrapping_add_signed(span.end)
        });
        let spans_meet = self.is_allocated() && other.is_allocated() && a.start.max(b.start) < a.end.min(b.end);
        spans_meet && self.meets(other, (b.end - 1 - a.start) as u64)
    }

    /// Whether steps up from this view's first byte and down from the other's last can cover the `gap` between them.
    fn meets(&self, other: &View, gap: u64) -> bool {
        let mut terms: SmallVec<[Term; 8]> = smallvec![];
        for view in [self, other] {
            let bytes = view.ty.bytes() as u64;
            let long = view.dims.iter().filter(|dim| dim.extent > 1 && dim.stride != 0);
            terms.extend(long.map(|dim| Term { step: dim.stride.unsigned_abs() * bytes, most: dim.extent as u64 - 1 }));
            terms.push(Term { step: 1, most: bytes - 1 });
        }
        terms.sort_by_key(|term| Reverse(term.step));
        terms.dedup_by(|next, kept| {
            kept.most += if next.step == kept.step { next.most } else { 0 };
            next.step == kept.step
        });
        may_sum_to(&terms, gap, &mut { PATIENCE })
    }
}

fn may_sum_to(terms: &[Term], total: u64, patience: &mut u32) -> bool {
    let [first, rest @ ..] = terms else { return total == 0 };
    let reach: u64 = rest.iter().map(|term| term.step * term.most).sum();
    (total.saturating_sub(reach).div_ceil(first.step)..=first.most.min(total / first.step)).any(|times| {
        *patience = patience.saturating_sub(1);
        *patience == 0 || may_sum_to(rest, total - times * first.step, patience)
    })
}

/// False only if every coordinate is known to have an element of its own.
pub fn may_overlap_itself(dims: &[Dim]) -> bool {
    let mut reach = 1;
    let mut long = storage_order(dims).into_iter().map(|dim| dims[dim]).filter(|dim| dim.extent > 1);
    element_count(dims) > 0
        && long.any(|dim| {
            let inside = dim.stride.unsigned_abs() < reach;
            reach += dim.stride.unsigned_abs() * (dim.extent - 1) as u64;
            inside
        })
}
