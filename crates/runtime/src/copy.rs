//! Copies between any two layouts, in runs as long as they allow.

use smallvec::SmallVec;

/// A dimension of a copy, with strides in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub extent: usize,
    pub from: isize,
    pub to: isize,
}

impl Axis {
    /// From strides in elements.
    pub fn new(extent: i32, from: i64, to: i64, element_bytes: usize) -> Self {
        let in_bytes = |stride: i64| (stride as isize).wrapping_mul(element_bytes as isize);
        Self { extent: extent as usize, from: in_bytes(from), to: in_bytes(to) }
    }

    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }
}

/// # Safety
/// Every element that `axes` reach can be read at `from` and written at `to`, and the two sets do not overlap.
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, element_bytes: usize, axes: impl Iterator<Item = Axis>) {
    let mut given: SmallVec<[Axis; 8]> = axes.filter(|axis| axis.extent != 1).collect();
    if given.iter().any(|axis| axis.extent == 0) {
        return;
    }
    given.sort_by_key(|axis| axis.to.unsigned_abs());
    let mut run = element_bytes;
    let mut axes = &given[..];
    while let [first, rest @ ..] = axes
        && first.from == run as isize
        && first.to == run as isize
    {
        run *= first.extent;
        axes = rest;
    }
    // SAFETY: the runs cover the same elements.
    unsafe { copy_runs(from, to, run, axes) };
}

unsafe fn copy_runs(from: *const u8, to: *mut u8, run: usize, axes: &[Axis]) {
    // SAFETY: each call gets a part of what the caller vouched for. A constant run becomes one move.
    unsafe {
        match (axes, run) {
            ([], _) => to.copy_from_nonoverlapping(from, run),
            ([axis], 1) => copy_line(from, to, 1, axis),
            ([axis], 2) => copy_line(from, to, 2, axis),
            ([axis], 4) => copy_line(from, to, 4, axis),
            ([axis], 8) => copy_line(from, to, 8, axis),
            ([inner @ .., outer], _) => {
                for step in 0..outer.extent as isize {
                    copy_runs(from.offset(step * outer.from), to.offset(step * outer.to), run, inner);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn copy_line(from: *const u8, to: *mut u8, run: usize, axis: &Axis) {
    for step in 0..axis.extent as isize {
        // SAFETY: as for `copy`.
        unsafe { to.offset(step * axis.to).copy_from_nonoverlapping(from.offset(step * axis.from), run) };
    }
}
