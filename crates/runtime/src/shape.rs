//! Shapes: where the elements of a buffer lie.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Result, failure};

/// One dimension of a buffer. The stride is in elements, and may be zero or negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dim {
    pub min: i32,
    pub extent: i32,
    pub stride: i64,
}

pub type Dims = SmallVec<[Dim; 4]>;
pub type Strides = SmallVec<[i64; 4]>;

impl Dim {
    /// The last coordinate.
    pub fn max(&self) -> i64 {
        i64::from(self.min) + i64::from(self.extent) - 1
    }

    pub fn contains(&self, coordinate: i32) -> bool {
        coordinate >= self.min && i64::from(coordinate) <= self.max()
    }
}

/// A shape with no gaps that starts at zero. `order` lists the dimensions from the innermost outwards.
pub fn dense_dims(extents: &[i32], order: impl IntoIterator<Item = usize>) -> Result<Dims> {
    let order: SmallVec<[usize; 8]> = order.into_iter().collect();
    check_permutation(&order, extents.len())?;
    let mut dims: Dims = extents.iter().map(|&extent| Dim { min: 0, extent, stride: 0 }).collect();
    let mut stride = 1i64;
    for dim in order {
        dims[dim].stride = stride;
        stride = stride.saturating_mul(extents[dim].max(0).into());
    }
    Ok(dims)
}

/// As [`dense_dims`], with the coordinates of `dims`.
pub(crate) fn dense_like(dims: &[Dim], order: impl IntoIterator<Item = usize>) -> Result<Dims> {
    let extents: SmallVec<[i32; 8]> = dims.iter().map(|dim| dim.extent).collect();
    let mut dense = dense_dims(&extents, order)?;
    for (new, old) in dense.iter_mut().zip(dims) {
        new.min = old.min;
    }
    Ok(dense)
}

pub fn strides_of(dims: &[Dim]) -> Strides {
    dims.iter().map(|dim| dim.stride).collect()
}

pub(crate) fn check_permutation(order: &[usize], rank: usize) -> Result<()> {
    if order.len() == rank && (0..rank).all(|dim| order.contains(&dim)) {
        return Ok(());
    }
    Err(failure!(Argument, "the order {order:?} must list each of the {rank} dimensions once"))
}

/// Refuses a shape whose coordinates or offsets would overflow. All other arithmetic on shapes relies on this.
pub(crate) fn check(dims: &[Dim], element_bytes: usize) -> Result<()> {
    let mut reach = 1u128;
    for (index, dim) in dims.iter().enumerate() {
        if dim.extent < 0 {
            return Err(failure!(Argument, "dimension {index} has the negative extent {}", dim.extent));
        }
        if dim.max() >= i32::MAX.into() {
            return Err(failure!(Argument, "dimension {index} ends at {}, past what 32 bits can count", dim.max()));
        }
        reach += u128::from(dim.stride.unsigned_abs()) * (dim.extent.max(1) - 1) as u128;
    }
    if reach * element_bytes as u128 > isize::MAX as u128 {
        let extents: Vec<_> = dims.iter().map(|dim| dim.extent).collect();
        return Err(failure!(OutOfMemory, "out of memory: a buffer with extents {extents:?} is too large to address"));
    }
    Ok(())
}

pub(crate) fn element_count(dims: &[Dim]) -> u64 {
    dims.iter().fold(1, |count, dim| count.saturating_mul(dim.extent as u64))
}

/// The bytes from the lowest element to the end of the highest, counted from the one at the minimum coordinates.
pub(crate) fn span(dims: &[Dim], element_bytes: usize) -> Range<isize> {
    if element_count(dims) == 0 {
        return 0..0;
    }
    let mut low = 0;
    let mut high = 1;
    for dim in dims {
        let reach = (dim.stride * i64::from(dim.extent - 1)) as isize;
        low += reach.min(0);
        high += reach.max(0);
    }
    low * element_bytes as isize..high * element_bytes as isize
}

/// The dimensions from the innermost in memory outwards. Those that are broadcast come last.
pub(crate) fn storage_order(dims: &[Dim]) -> SmallVec<[usize; 8]> {
    let mut order: SmallVec<[usize; 8]> = (0..dims.len()).collect();
    order.sort_by_key(|&dim| (dims[dim].stride == 0, dims[dim].stride.unsigned_abs(), dims[dim].extent > 1));
    order
}
