//! Views: typed, strided windows on a storage. `reshape` makes others, `residence` readies their memory for use, and
//! `contents` reads and writes it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::overlap::Footprint;
use crate::region::Region;
use crate::shape::{element_count, span};
use crate::{Dim, Dims, ElementType, Result, Storage, failure};

/// A type, a shape and the memory they describe, none of which changes.
#[derive(Clone)]
pub struct View {
    pub(crate) ty: ElementType,
    pub(crate) dims: Dims,
    /// In bytes from the storage's element at the minimum coordinates to this view's.
    pub(crate) offset: isize,
    /// The storage's elements that it has.
    pub(crate) region: Region,
    /// For each dimension, the storage's that it runs along, unless it was added.
    pub(crate) sources: SmallVec<[Option<usize>; 4]>,
    pub(crate) storage: Option<Arc<Storage>>,
    /// Whether a stride of zero is meant even in an output, so that several coordinates write one element.
    pub may_repeat: bool,
}

impl View {
    pub(crate) fn whole(ty: ElementType, storage: Storage) -> Self {
        let storage = Arc::new(storage);
        Self::new(ty, &storage.host.dims, Some(storage.clone()))
    }

    pub(crate) fn new(ty: ElementType, dims: &[Dim], storage: Option<Arc<Storage>>) -> Self {
        let sources = (0..dims.len()).map(Some).collect();
        Self { ty, dims: dims.into(), offset: 0, region: Region::whole(dims), sources, storage, may_repeat: false }
    }

    pub fn ty(&self) -> ElementType {
        self.ty
    }

    #[inline]
    pub fn dims(&self) -> &[Dim] {
        &self.dims
    }

    pub fn extents(&self) -> Vec<i32> {
        self.dims.iter().map(|dim| dim.extent).collect()
    }

    /// The number of elements.
    pub fn len(&self) -> u64 {
        element_count(&self.dims)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.dims.iter().any(|dim| dim.extent == 0)
    }

    /// The bytes from the lowest element to the end of the highest, counted from [`View::address`].
    pub fn span(&self) -> Range<isize> {
        span(&self.dims, self.ty.bytes())
    }

    pub fn contains(&self, coordinates: &[i32]) -> bool {
        coordinates.len() == self.dims.len() && self.dims.iter().zip(coordinates).all(|(dim, &at)| dim.contains(at))
    }

    /// The memory. A bounds query has none.
    #[inline]
    pub fn storage(&self) -> Result<&Arc<Storage>> {
        self.storage.as_ref().ok_or_else(|| failure!(Argument, "the buffer has a shape but no memory; allocate it"))
    }

    #[inline]
    pub fn is_allocated(&self) -> bool {
        self.storage.is_some()
    }

    #[inline]
    pub fn is_read_only(&self) -> bool {
        self.storage.as_ref().is_some_and(|storage| storage.read_only)
    }

    /// Where the element at the minimum coordinates is on the host, or null. Its value there may be stale. For
    /// borrowed memory this is an address on the device.
    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.storage.as_ref().map_or(std::ptr::null_mut(), |storage| storage.host.first.wrapping_offset(self.offset))
    }

    /// False only if the two are known to share no byte.
    #[inline]
    pub fn may_overlap(&self, other: &View) -> bool {
        self.is_allocated() && other.is_allocated() && self.footprint().may_overlap(&other.footprint())
    }

    #[inline]
    fn footprint(&self) -> Footprint<'_> {
        Footprint { first: self.address().addr(), dims: &self.dims, element_bytes: self.ty.bytes() }
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges: Vec<_> = self.dims.iter().map(|dim| format!("{}..={}", dim.min, dim.max())).collect();
        write!(f, "{}[{}]", self.ty, ranges.join(", "))
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
