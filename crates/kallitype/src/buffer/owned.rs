//! Arrays that own their memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use kallitype_runtime::{self as runtime, Access};

use super::size::{dense, dense_over, extents, region_of};
use crate::error::Blame;
use crate::{Element, Result, View, ViewMut};

/// A dense array of rank `N`, with dimension 0 innermost.
///
/// After a GPU pipeline has used it, it keeps a copy on the device. Values move only when they are needed on the
/// other side, and every way of reading gives the newest ones.
///
/// ```
/// use kallitype::Buffer;
///
/// let table = Buffer::from_fn([3, 2], |[x, y]| x + 10 * y)?;
/// assert_eq!(table.as_slice()?, [0, 1, 2, 10, 11, 12]);
/// assert_eq!(table.view().crop(0, 1..3)?.get([2, 1])?, 12);
/// # Ok::<(), kallitype::Error>(())
/// ```
pub struct Buffer<T, const N: usize> {
    pub(crate) raw: Arc<runtime::View>,
    element: PhantomData<T>,
}

impl<T: Element, const N: usize> Buffer<T, N> {
    fn wrap(raw: runtime::Buffer) -> Self {
        Self { raw: raw.view(), element: PhantomData }
    }

    /// A buffer of zeros whose coordinates start at zero.
    #[track_caller]
    pub fn zeros(size: [usize; N]) -> Result<Self> {
        runtime::Buffer::with_dims(T::TYPE, &dense(size)?).map(Self::wrap).blame()
    }

    /// A buffer of zeros that has these coordinates.
    #[track_caller]
    pub fn zeros_over(region: [Range<i32>; N]) -> Result<Self> {
        Self::zeros(region.each_ref().map(|range| range.len()))?.with_min(region.map(|range| range.start))
    }

    /// Takes over `values` without copying them.
    #[track_caller]
    pub fn from_vec(size: [usize; N], values: Vec<T>) -> Result<Self> {
        dense_over(values.len(), size)?;
        runtime::Buffer::from_vec(values, &extents(size)?).map(Self::wrap).blame()
    }

    /// A buffer with the value of `value_at` at each coordinate.
    #[track_caller]
    pub fn from_fn(size: [usize; N], mut value_at: impl FnMut([i32; N]) -> T) -> Result<Self> {
        let mut buffer = Self::zeros(size)?;
        let mut at = [0; N];
        for element in buffer.as_mut_slice()? {
            *element = value_at(at);
            for (coordinate, extent) in at.iter_mut().zip(size) {
                *coordinate = (*coordinate + 1) % extent as i32;
                if *coordinate != 0 {
                    break;
                }
            }
        }
        Ok(buffer)
    }

    /// The same values at coordinates that start from `min`.
    #[track_caller]
    pub fn with_min(self, min: [i32; N]) -> Result<Self> {
        Ok(Self { raw: self.view().with_min(min)?.raw, element: PhantomData })
    }

    /// The extent of each dimension.
    pub fn size(&self) -> [usize; N] {
        self.view().size()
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

    /// All values, fetched from a device if need be.
    #[track_caller]
    pub fn as_slice(&self) -> Result<&[T]> {
        let first = self.raw.on_host(Access::Read).blame()?;
        // SAFETY: the buffer is dense and its host side is current. Nothing can write to either side while it is
        // borrowed.
        Ok(unsafe { std::slice::from_raw_parts(first.cast(), self.raw.len() as usize) })
    }

    /// All values, to be changed. Any copy on a device is brought up to date when it is next used.
    #[track_caller]
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        let first = self.raw.on_host(Access::Write).blame()?;
        // SAFETY: the buffer is dense, and every view of it borrows it.
        Ok(unsafe { std::slice::from_raw_parts_mut(first.cast(), self.raw.len() as usize) })
    }

    /// Lends the buffer for reading, with its copy on a device.
    pub fn view(&self) -> View<'_, T, N> {
        View { raw: self.raw.clone(), borrow: PhantomData }
    }

    /// Lends the buffer for writing, with its copy on a device.
    pub fn view_mut(&mut self) -> ViewMut<'_, T, N> {
        ViewMut { raw: self.raw.clone(), borrow: PhantomData }
    }

    /// Waits for GPU work on the buffer, without fetching its values. Only timing needs this.
    #[track_caller]
    pub fn synchronize(&self) -> Result<()> {
        self.raw.device_sync().blame()
    }
}

impl<T: Element, const N: usize> View<'_, T, N> {
    /// A dense copy, with the same coordinates.
    #[track_caller]
    pub fn to_buffer(&self) -> Result<Buffer<T, N>> {
        Ok(Buffer { raw: self.raw.copy_in_order(0..N).blame()?.into(), element: PhantomData })
    }
}

impl<T, const N: usize> fmt::Debug for Buffer<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({})", self.raw)
    }
}
