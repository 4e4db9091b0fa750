//! Layouts that close the gaps between a view's elements. A strip of columns spans nearly all of its image, and a copy
//! of it need not.
//!
//! A pipeline may insist on some strides, such as the 3 between the pixels of one channel, so there are several
//! choices. Each keeps the order of the dimensions and the strides of some inner ones, and draws the outer ones in.

use crate::shape::{element_count, span, storage_order};
use crate::{Dim, Dims};

/// The greatest power of two, in elements, that a padded stride stays a multiple of.
const MOST_PADDING: u64 = 256;

/// Whether gaps add over a quarter to the memory that the elements take.
#[inline]
pub fn has_wide_gaps(dims: &[Dim]) -> bool {
    let count = element_count(dims);
    span(dims, 1).len() as u64 > count.saturating_add(count / 4)
}

/// Shapes with the same coordinates and a smaller span, the smallest first. There are none unless the gaps are wide.
pub fn tighter_layouts(dims: &[Dim]) -> Vec<Dims> {
    let mut layouts = Vec::new();
    if !has_wide_gaps(dims) {
        return layouts;
    }
    let mut order = storage_order(dims);
    order.retain(|index| dims[*index].extent > 1 && dims[*index].stride != 0);
    for kept in 0..order.len() {
        for is_padded in [false, true] {
            if let Some(layout) = drawn_in(dims, &order, kept, is_padded)
                && !layouts.contains(&layout)
            {
                layouts.push(layout);
            }
        }
    }
    layouts.sort_by_key(|layout| span(layout, 1).len());
    layouts
}

/// `dims` with no gaps past the first `kept` dimensions of `order`, if that makes it smaller. With `is_padded`, each
/// stride stays as aligned as it was.
fn drawn_in(dims: &[Dim], order: &[usize], kept: usize, is_padded: bool) -> Option<Dims> {
    let mut layout = Dims::from(dims);
    let mut next_stride = 1u64;
    let mut reach = 1u64;
    for (position, &index) in order.iter().enumerate() {
        let dim = &mut layout[index];
        if position >= kept {
            let alignment = if is_padded { MOST_PADDING.min(1 << dim.stride.trailing_zeros()) } else { 1 };
            dim.stride = next_stride.checked_next_multiple_of(alignment)?.try_into().ok()?;
        }
        let step = dim.stride.unsigned_abs();
        let whole = step.checked_mul(dim.extent as u64)?;
        reach = reach.checked_add(whole - step)?;
        next_stride = reach.max(whole);
    }
    (reach < span(dims, 1).len() as u64).then_some(layout)
}

/// The layout for a copy that is to serve wherever the original does: the same one, unless it is large and nearly all
/// gaps, or elements share memory.
pub fn faithful_layout(dims: &[Dim]) -> crate::Result<Dims> {
    const SMALL_SPAN: u64 = 1 << 20;
    const MOST_SPAN_PER_ELEMENT: u64 = 8;
    if crate::may_overlap_itself(dims) {
        return crate::shape::dense_like(dims, storage_order(dims));
    }
    let most = SMALL_SPAN.max(element_count(dims).saturating_mul(MOST_SPAN_PER_ELEMENT));
    let mut layouts = tighter_layouts(dims);
    layouts.push(dims.into());
    let loosest = layouts.iter().rposition(|layout| span(layout, 1).len() as u64 <= most);
    Ok(layouts.swap_remove(loosest.unwrap_or(0)))
}
