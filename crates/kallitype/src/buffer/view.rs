//! Borrowed windows on memory, with any strides.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use kallitype_runtime as runtime;

use super::size::{dense_over, extents, region_of};
use crate::error::Blame;
use crate::{Element, Result};

/// Values that a pipeline can read, borrowed from a [`Buffer`](crate::Buffer), a slice, an `ndarray` array or an `image` image.
///
/// ```
/// # use kallitype::*;
/// let rows = View::from_slice([3, 2], &[1, 2, 3, 4, 5, 6])?;
/// let columns = rows.crop(0, 1..3)?.permute([1, 0])?;
/// assert_eq!(columns.region(), [0..2, 1..3]);
/// assert_eq!(columns.get([1, 2])?, 6);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct View<'a, T, const N: usize> {
    pub(crate) raw: Arc<runtime::View>,
    pub(super) borrow: PhantomData<&'a [T]>,
}

/// Memory that a pipeline can write, borrowed like a [`View`].
pub struct ViewMut<'a, T, const N: usize> {
    pub(crate) raw: Arc<runtime::View>,
    pub(super) borrow: PhantomData<&'a mut [T]>,
}

/// # Safety
/// As for [`View::from_raw`], or if it is not `read_only`, [`ViewMut::from_raw`].
#[track_caller]
unsafe fn borrow<T: Element, const N: usize>(
    first: *mut T,
    size: [usize; N],
    strides: [isize; N],
    read_only: bool,
) -> Result<Arc<runtime::View>> {
    let extents = extents(size)?;
    let dims: [_; N] = std::array::from_fn(|d| runtime::Dim { min: 0, extent: extents[d], stride: strides[d] as i64 });
    // SAFETY: the caller vouches for the memory, and the view's lifetime keeps it from outliving that promise.
    let buffer = unsafe { runtime::Buffer::from_raw(first.cast(), T::TYPE, &dims, read_only, None) };
    Ok(buffer.blame()?.view())
}

#[track_caller]
fn dense_strides<const N: usize>(len: usize, size: [usize; N]) -> Result<[isize; N]> {
    let dims = dense_over(len, size)?;
    Ok(std::array::from_fn(|dim| dims[dim].stride as isize))
}

impl<'a, T: Element, const N: usize> View<'a, T, N> {
    /// Reads a slice as a dense array, with dimension 0 innermost.
    #[track_caller]
    pub fn from_slice(size: [usize; N], values: &'a [T]) -> Result<Self> {
        // SAFETY: the shape covers exactly the slice.
        unsafe { Self::from_raw(values.as_ptr(), size, dense_strides(values.len(), size)?) }
    }

    /// Reads memory at an address, with strides in elements.
    ///
    /// # Safety
    /// `first` is aligned, and all the elements lie in one allocation. For `'a` they hold values of `T` and nothing
    /// writes to them.
    #[track_caller]
    pub unsafe fn from_raw(first: *const T, size: [usize; N], strides: [isize; N]) -> Result<Self> {
        // SAFETY: passed on to the caller.
        Ok(Self { raw: unsafe { borrow(first.cast_mut(), size, strides, true) }?, borrow: PhantomData })
    }
}

impl<'a, T: Element, const N: usize> ViewMut<'a, T, N> {
    /// Writes to a slice as a dense array, with dimension 0 innermost.
    #[track_caller]
    pub fn from_slice(size: [usize; N], values: &'a mut [T]) -> Result<Self> {
        let strides = dense_strides(values.len(), size)?;
        // SAFETY: the shape covers exactly the slice.
        unsafe { Self::from_raw(values.as_mut_ptr(), size, strides) }
    }

    /// Writes to memory at an address, with strides in elements.
    ///
    /// # Safety
    /// As for [`View::from_raw`]. For `'a` the elements can also be written, and nothing else reads them.
    #[track_caller]
    pub unsafe fn from_raw(first: *mut T, size: [usize; N], strides: [isize; N]) -> Result<Self> {
        // SAFETY: passed on to the caller.
        Ok(Self { raw: unsafe { borrow(first, size, strides, false) }?, borrow: PhantomData })
    }
}

macro_rules! shape_methods {
    ($($view:ident),+) => {$(
        impl<T: Element, const N: usize> $view<'_, T, N> {
            /// The extent of each dimension.
            pub fn size(&self) -> [usize; N] {
                self.region().map(|range| range.len())
            }

            /// The coordinates of each dimension.
            pub fn region(&self) -> [Range<i32>; N] {
                region_of(self.raw.dims())
            }

            /// The value at some coordinates.
            #[track_caller]
            pub fn get(&self, at: [i32; N]) -> Result<T> {
                self.raw.get(&at).blame()
            }

            /// Keeps part of a dimension. Elements keep their coordinates.
            #[track_caller]
            pub fn crop(self, dim: usize, range: Range<i32>) -> Result<Self> {
                let raw = self.raw.cropped(dim, range.start, range.end.saturating_sub(range.start)).blame()?;
                Ok(Self { raw: raw.into(), ..self })
            }

            /// The same elements at coordinates that start from `min`.
            #[track_caller]
            pub fn with_min(self, min: [i32; N]) -> Result<Self> {
                let raw = kallitype_front::buffer::with_mins(&self.raw, &min).blame()?;
                Ok(Self { raw: raw.into(), ..self })
            }

            /// Makes dimension `order[d]` into dimension `d`, without moving any element.
            #[track_caller]
            pub fn permute(self, order: [usize; N]) -> Result<Self> {
                Ok(Self { raw: self.raw.permuted(&order).blame()?.into(), ..self })
            }
        }

        impl<T, const N: usize> fmt::Debug for $view<'_, T, N> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({})", stringify!($view), self.raw)
            }
        }
    )+};
}

shape_methods!(View, ViewMut);
