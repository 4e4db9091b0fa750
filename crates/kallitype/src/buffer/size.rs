//! Sizes, between Rust's arrays of `usize` and the runtime's dimensions.

use std::ops::Range;

use kallitype_runtime::{self as runtime, Dim};

use crate::Result;
use crate::error::{Blame, refuse};

/// The shape of a dense array that starts at zero.
#[track_caller]
pub(super) fn dense<const N: usize>(size: [usize; N]) -> Result<runtime::Dims> {
    runtime::dense_dims(&extents(size)?, 0..N).blame()
}

#[track_caller]
pub(crate) fn extents<const N: usize>(size: [usize; N]) -> Result<[i32; N]> {
    if size.iter().any(|extent| i32::try_from(*extent).is_err()) {
        refuse!(Limit, "the size {size:?} is too large: a dimension has at most {} coordinates", i32::MAX);
    }
    Ok(size.map(|extent| extent as i32))
}

/// The shape of a dense array of exactly `len` elements.
#[track_caller]
pub(super) fn dense_over<const N: usize>(len: usize, size: [usize; N]) -> Result<runtime::Dims> {
    if size.iter().fold(1usize, |count, extent| count.saturating_mul(*extent)) != len {
        refuse!(Argument, "{len} values do not make an array of size {size:?}");
    }
    dense(size)
}

/// As `vec![0; len]` for an array of this size, but running out of memory is an error.
#[track_caller]
pub(crate) fn zeroed_vec<T: crate::Element, const N: usize>(size: [usize; N]) -> Result<Vec<T>> {
    let len = extents(size)?.iter().fold(1usize, |len, extent| len.saturating_mul(*extent as usize));
    if len == 0 {
        return Ok(Vec::new());
    }
    // SAFETY: the layout is not empty.
    let memory = std::alloc::Layout::array::<T>(len).map(|layout| unsafe { std::alloc::alloc_zeroed(layout) });
    match memory {
        // SAFETY: the memory has the layout of `len` elements, and zero is a value of every element type.
        Ok(first) if !first.is_null() => Ok(unsafe { Vec::from_raw_parts(first.cast(), len, len) }),
        _ => refuse!(Run, "out of memory: could not make an array of size {size:?}"),
    }
}

pub(crate) fn region_of<const N: usize>(dims: &[Dim]) -> [Range<i32>; N] {
    std::array::from_fn(|dim| dims[dim].min..dims[dim].min + dims[dim].extent)
}
