//! Buffers: typed, strided windows on shared memory.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use crate::copy::{Axis, copy};
use crate::region::Region;
use crate::shape::{self, dense_like, element_count, span, storage_order};
use crate::storage::Memory;
use crate::{
    Access, Dim, Dims, Element, ElementType, Owner, Result, Sharer, Storage, dense_dims, failure, lock, strides_of,
};

/// A handle to a [`View`]. Clones share it, so all of them see an [`assign`](Buffer::assign).
///
/// As with a NumPy array, nothing stops two threads from writing the same element. A safe API built on this must.
#[derive(Clone)]
pub struct Buffer(Arc<Mutex<Named>>);

struct Named {
    name: String,
    view: Arc<View>,
}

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
}

impl Buffer {
    /// Zeroed, with dimension 0 innermost.
    pub fn new(ty: ElementType, extents: &[i32]) -> Result<Self> {
        Self::with_dims(ty, &dense_dims(extents, 0..extents.len())?)
    }

    /// Zeroed, with any mins and strides; see [`dense_dims`] for a storage order.
    pub fn with_dims(ty: ElementType, dims: &[Dim]) -> Result<Self> {
        shape::check(dims, ty.bytes())?;
        Ok(View::whole(ty, Storage::zeroed(dims, ty.bytes())?).into())
    }

    /// A shape with no memory, as for a bounds query.
    pub fn unallocated(ty: ElementType, dims: &[Dim]) -> Result<Self> {
        shape::check(dims, ty.bytes())?;
        Ok(View::new(ty, dims, None).into())
    }

    /// Wraps foreign memory, given the address of the element at the minimum coordinates. Each run keeps it in step
    /// with the devices, since its owner may use it at any other time.
    ///
    /// # Safety
    /// All from the lowest element to the highest can be read, and unless `read_only` the elements can be written,
    /// for as long as `owner` lives; or, if there is none, for as long as this buffer or any view of it does.
    pub unsafe fn from_raw(
        first: *mut u8,
        ty: ElementType,
        dims: &[Dim],
        read_only: bool,
        owner: Option<Owner>,
    ) -> Result<Self> {
        shape::check(dims, ty.bytes())?;
        Ok(View::whole(ty, Storage::new(first, dims, ty.bytes(), read_only, Memory::Foreign(owner))).into())
    }

    /// Wraps another library's device memory, given the address of the element at the minimum coordinates. Only that
    /// device can write to the buffer, and the host can only copy from it. Running a pipeline needs [`Turns`](crate::Turns).
    ///
    /// # Safety
    /// As for [`Buffer::from_raw`], on the lender's device and for as long as the lender lives.
    pub unsafe fn from_device(
        first: u64,
        ty: ElementType,
        dims: &[Dim],
        read_only: bool,
        lender: Arc<dyn Sharer>,
    ) -> Result<Self> {
        shape::check(dims, ty.bytes())?;
        let first = std::ptr::without_provenance_mut(first as usize);
        Ok(View::whole(ty, Storage::new(first, dims, ty.bytes(), read_only, Memory::Borrowed(lender))).into())
    }

    /// Takes over `values`, in which dimension 0 is innermost.
    pub fn from_vec<T: Element>(mut values: Vec<T>, extents: &[i32]) -> Result<Self> {
        let dims = dense_dims(extents, 0..extents.len())?;
        shape::check(&dims, size_of::<T>())?;
        if element_count(&dims) != values.len() as u64 {
            return Err(failure!(Argument, "{} values do not fill the extents {extents:?}", values.len()));
        }
        let first = values.as_mut_ptr().cast();
        let memory = Memory::Own { _owner: Box::new(values) };
        Ok(View::whole(T::TYPE, Storage::new(first, &dims, size_of::<T>(), false, memory)).into())
    }

    /// A copy of `values`, in which dimension 0 is innermost.
    pub fn from_slice<T: Element>(values: &[T], extents: &[i32]) -> Result<Self> {
        // SAFETY: an element has no padding.
        let bytes = unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) };
        Self::from_bytes(T::TYPE, bytes, extents)
    }

    /// A copy of elements that are laid out as [`View::to_bytes`] gives them.
    pub fn from_bytes(ty: ElementType, bytes: &[u8], extents: &[i32]) -> Result<Self> {
        let buffer = Self::new(ty, extents)?;
        let view = buffer.view();
        if view.span().len() != bytes.len() {
            return Err(failure!(Argument, "{} bytes do not fill a buffer that is {view}", bytes.len()));
        }
        // SAFETY: the new buffer is dense, and has as many bytes.
        unsafe { view.on_host(Access::Write)?.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(buffer)
    }

    /// What the handle stands for now.
    #[inline]
    pub fn view(&self) -> Arc<View> {
        lock(&self.0).view.clone()
    }

    /// Makes this handle and its clones stand for another view. This is how a buffer is reshaped in place.
    pub fn assign(&self, view: impl Into<Arc<View>>) {
        let old = std::mem::replace(&mut lock(&self.0).view, view.into());
        // Outside the lock, since an owner may run any code.
        drop(old);
    }

    pub fn name(&self) -> String {
        lock(&self.0).name.clone()
    }

    pub fn set_name(&self, name: &str) {
        lock(&self.0).name = name.into();
    }

    /// Whether the two are clones of one handle.
    pub fn same_as(&self, other: &Buffer) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl From<View> for Buffer {
    fn from(view: View) -> Self {
        Arc::new(view).into()
    }
}

impl From<Arc<View>> for Buffer {
    fn from(view: Arc<View>) -> Self {
        Self(Arc::new(Mutex::new(Named { name: String::new(), view })))
    }
}

impl View {
    fn whole(ty: ElementType, storage: Storage) -> Self {
        let storage = Arc::new(storage);
        Self::new(ty, &storage.host.dims, Some(storage.clone()))
    }

    fn new(ty: ElementType, dims: &[Dim], storage: Option<Arc<Storage>>) -> Self {
        let sources = (0..dims.len()).map(Some).collect();
        Self { ty, dims: dims.into(), offset: 0, region: Region::whole(dims), sources, storage }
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

    fn offset_of(&self, coordinates: &[i32]) -> Result<isize> {
        if !self.contains(coordinates) {
            return Err(failure!(Argument, "the coordinates {coordinates:?} are outside the buffer, which is {self}"));
        }
        let steps = self.dims.iter().zip(coordinates).map(|(dim, &at)| i64::from(at - dim.min) * dim.stride);
        Ok(steps.sum::<i64>() as isize * self.ty.bytes() as isize)
    }

    /// An element's bits, zero-extended. Those of a `bool` are 1 for any byte but zero.
    pub fn get_bits(&self, coordinates: &[i32]) -> Result<u64> {
        let offset = self.offset_of(coordinates)?;
        let mut bytes = [0; 8];
        if self.is_shared() {
            // It must be fetched each time, so alone.
            let mut element = self.clone();
            for (index, &coordinate) in coordinates.iter().enumerate().rev() {
                element = element.sliced(index, coordinate)?;
            }
            // SAFETY: no element is larger than the array.
            unsafe { element.read_into(bytes.as_mut_ptr(), &[])? };
        } else {
            // SAFETY: the coordinates are inside.
            unsafe { self.on_host(Access::Read)?.offset(offset).copy_to(bytes.as_mut_ptr(), self.ty.bytes().min(8)) };
        }
        let bits = u64::from_le_bytes(bytes);
        Ok(if self.ty == bool::TYPE { bits.min(1) } else { bits })
    }

    /// Sets an element to the low end of `bits`.
    pub fn set_bits(&self, coordinates: &[i32], bits: u64) -> Result<()> {
        let offset = self.offset_of(coordinates)?;
        // SAFETY: the coordinates are inside.
        unsafe {
            self.on_host(Access::Write)?.offset(offset).copy_from(bits.to_le_bytes().as_ptr(), self.ty.bytes().min(8))
        };
        self.end_host_write()
    }

    /// Sets every element to the low end of `bits`.
    pub fn fill_bits(&self, bits: u64) -> Result<()> {
        let axes = self.dims.iter().map(|dim| Axis::new(dim.extent, 0, dim.stride, self.ty.bytes()));
        // SAFETY: the source does not advance, and the target has this view's layout.
        unsafe { copy(bits.to_le_bytes().as_ptr(), self.on_host(Access::Overwrite)?, self.ty.bytes().min(8), axes) };
        self.end_host_write()
    }

    pub fn get<T: Element>(&self, coordinates: &[i32]) -> Result<T> {
        self.check_type(T::TYPE)?;
        self.get_bits(coordinates).map(T::from_slot)
    }

    pub fn set<T: Element>(&self, coordinates: &[i32], value: T) -> Result<()> {
        self.check_type(T::TYPE)?;
        self.set_bits(coordinates, value.to_slot())
    }

    /// The elements, with dimension 0 innermost.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.check_type(T::TYPE)?;
        let dense = self.copy_in_order(0..self.dims.len())?;
        let mut values = Vec::new();
        let refused = |_| failure!(OutOfMemory, "out of memory: could not copy a buffer that is {self}");
        values.try_reserve_exact(dense.len() as usize).map_err(refused)?;
        // SAFETY: the copy is ours alone, and has no gaps.
        let bytes = unsafe { std::slice::from_raw_parts(dense.address(), dense.span().len()) };
        values.extend(bytes.chunks_exact(size_of::<T>()).map(|element| {
            let mut slot = [0; 8];
            slot[..element.len()].copy_from_slice(element);
            T::from_slot(u64::from_le_bytes(slot))
        }));
        Ok(values)
    }

    /// The bytes of the elements, with dimension 0 innermost. That of a `bool` is 0 or 1.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let dense = self.copy_in_order(0..self.dims.len())?;
        // SAFETY: the copy is ours alone, and has no gaps.
        let mut bytes = unsafe { std::slice::from_raw_parts(dense.address(), dense.span().len()) }.to_vec();
        if self.ty == bool::TYPE {
            for byte in &mut bytes {
                *byte = u8::from(*byte != 0);
            }
        }
        Ok(bytes)
    }

    fn check_type(&self, ty: ElementType) -> Result<()> {
        if ty == self.ty { Ok(()) } else { Err(failure!(Argument, "the buffer holds {}, not {ty}", self.ty)) }
    }

    /// New zeroed memory with the same coordinates and order of dimensions, and no gaps.
    pub fn with_same_shape(&self, ty: ElementType) -> Result<View> {
        self.blank(ty, storage_order(&self.dims))
    }

    fn blank(&self, ty: ElementType, order: impl IntoIterator<Item = usize>) -> Result<View> {
        let dims = dense_like(&self.dims, order)?;
        shape::check(&dims, ty.bytes())?;
        Ok(Self::whole(ty, Storage::zeroed(&dims, ty.bytes())?))
    }

    /// A copy with the same coordinates and order of dimensions, and no gaps.
    pub fn copy(&self) -> Result<View> {
        self.copy_in_order(storage_order(&self.dims))
    }

    /// A copy whose dimensions lie in memory in `order`, from the innermost outwards.
    pub fn copy_in_order(&self, order: impl IntoIterator<Item = usize>) -> Result<View> {
        let copy = self.blank(self.ty, order)?;
        copy.copy_from(self)?;
        Ok(copy)
    }

    /// Copies the elements whose coordinates are in both. The two may share memory.
    pub fn copy_from(&self, source: &View) -> Result<()> {
        source.check_type(self.ty)?;
        if source.dims.len() != self.dims.len() {
            return Err(failure!(Argument, "a buffer that is {source} cannot be copied to one that is {self}"));
        }
        let (mut from, mut to) = (source.clone(), self.clone());
        for (index, (a, b)) in self.dims.iter().zip(&source.dims).enumerate() {
            let min = a.min.max(b.min);
            let Ok(extent @ 1..) = i32::try_from(a.max().min(b.max()) + 1 - i64::from(min)) else { return Ok(()) };
            (from, to) = (from.cropped(index, min, extent)?, to.cropped(index, min, extent)?);
        }
        // The source is fetched first, so that a failure to get it loses nothing of the target's.
        if from.storage()?.is_borrowed() {
            let staged = from.with_same_shape(from.ty)?;
            // SAFETY: the two have the same extents, and the new one is ours alone.
            unsafe { from.read_into(staged.address(), &strides_of(&staged.dims))? };
            from = staged;
        } else if from.may_overlap(&to) {
            from = from.copy()?;
        }
        let bytes = self.ty.bytes();
        let axes = from.dims.iter().zip(&to.dims).map(|(from, to)| Axis::new(to.extent, from.stride, to.stride, bytes));
        // SAFETY: the two have the same extents, and do not overlap.
        unsafe { copy(from.on_host(Access::Read)?, to.on_host(Access::Overwrite)?, bytes, axes) };
        to.end_host_write()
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

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({:?}, {})", self.name(), self.view())
    }
}
