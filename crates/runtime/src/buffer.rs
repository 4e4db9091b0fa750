//! Buffers: typed, strided windows on shared memory.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::copy::{Axis, copy};
use crate::shape::{self, element_count, span, storage_order};
use crate::{
    Access, BufferArgument, Device, Dim, Dims, Element, ElementType, Owner, Result, Sharer, Storage, dense_dims,
    failure, lock,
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
    /// In bytes from the start of the storage to the element at the minimum coordinates.
    pub(crate) offset: isize,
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
        Ok(View { ty, dims: dims.into(), offset: 0, storage: None }.into())
    }

    /// Wraps foreign memory, given the address of the element at the minimum coordinates.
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
        let start = first.wrapping_offset(span(dims, ty.bytes()).start);
        Ok(View::whole(ty, Storage::foreign(start, dims, ty.bytes(), read_only, owner)).into())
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
        let start = first.wrapping_add_signed(span(dims, ty.bytes()).start as i64);
        Ok(View::whole(ty, Storage::borrowed(start, dims, ty.bytes(), read_only, lender)).into())
    }

    /// A copy of `values`, in which dimension 0 is innermost.
    pub fn from_slice<T: Element>(values: &[T], extents: &[i32]) -> Result<Self> {
        let buffer = Self::new(T::TYPE, extents)?;
        let view = buffer.view();
        if view.len() != values.len() as u64 {
            return Err(failure!(Argument, "{} values do not fill the extents {extents:?}", values.len()));
        }
        // SAFETY: the new buffer is dense, and has as many elements.
        unsafe { view.on_host(Access::Write)?.copy_from_nonoverlapping(values.as_ptr().cast(), size_of_val(values)) };
        Ok(buffer)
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
        let dims = storage.dims.clone();
        Self { ty, offset: -span(&dims, ty.bytes()).start, dims, storage: Some(Arc::new(storage)) }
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

    /// The memory, with Halide's explicit calls on it. A bounds query has none.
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
        self.storage.as_ref().map_or(std::ptr::null_mut(), |storage| storage.start.wrapping_offset(self.offset))
    }

    /// How far the element at the minimum coordinates is from the start of a device's memory, in bytes.
    pub fn offset(&self) -> u64 {
        self.offset as u64 + self.storage.as_ref().map_or(0, |storage| storage.lead())
    }

    /// Readies the host's memory for `access`, and gives [`View::address`].
    #[inline]
    pub fn on_host(&self, access: Access) -> Result<*mut u8> {
        let (storage, access) = self.allow(access)?;
        storage.on_host(access)?;
        Ok(self.address())
    }

    /// Readies a mirror on `device` for `access`, and gives the place of the element at the minimum coordinates.
    pub fn on_device(&self, device: &Arc<dyn Device>, access: Access) -> Result<BufferArgument> {
        let (storage, access) = self.allow(access)?;
        Ok(BufferArgument { memory: storage.on_device(device, access)?, offset: self.offset() })
    }

    /// What an access to the view means for the whole of its storage.
    #[inline]
    fn allow(&self, access: Access) -> Result<(&Storage, Access)> {
        let storage = self.storage()?;
        if access != Access::Read && storage.read_only {
            return Err(failure!(Argument, "the buffer is read-only; write to a copy of it"));
        }
        let partial = access == Access::Overwrite && self.len() != element_count(&storage.dims);
        Ok((storage, if partial { Access::Write } else { access }))
    }

    fn offset_of(&self, coordinates: &[i32]) -> Result<isize> {
        if !self.contains(coordinates) {
            return Err(failure!(Argument, "the coordinates {coordinates:?} are outside the buffer, which is {self}"));
        }
        let steps = self.dims.iter().zip(coordinates).map(|(dim, &at)| i64::from(at - dim.min) * dim.stride);
        Ok(steps.sum::<i64>() as isize * self.ty.bytes() as isize)
    }

    /// An element's bits, zero-extended.
    pub fn get_bits(&self, coordinates: &[i32]) -> Result<u64> {
        let (offset, mut bytes) = (self.offset_of(coordinates)?, [0; 8]);
        let (storage, element) = (self.storage()?, &mut bytes[..self.ty.bytes().min(8)]);
        // SAFETY: the coordinates are inside.
        unsafe {
            match storage.is_borrowed() {
                true => storage.fetch(self.address().wrapping_offset(offset), element)?,
                false => self.on_host(Access::Read)?.offset(offset).copy_to(element.as_mut_ptr(), element.len()),
            }
        }
        Ok(u64::from_le_bytes(bytes))
    }

    /// Sets an element to the low end of `bits`.
    pub fn set_bits(&self, coordinates: &[i32], bits: u64) -> Result<()> {
        let offset = self.offset_of(coordinates)?;
        // SAFETY: as in `get_bits`.
        unsafe {
            self.on_host(Access::Write)?.offset(offset).copy_from(bits.to_le_bytes().as_ptr(), self.ty.bytes().min(8))
        };
        Ok(())
    }

    /// Sets every element to the low end of `bits`.
    pub fn fill_bits(&self, bits: u64) -> Result<()> {
        let axes = self.dims.iter().map(|dim| Axis::new(dim.extent, 0, dim.stride, self.ty.bytes()));
        // SAFETY: the source does not advance, and the target has this view's layout.
        unsafe { copy(bits.to_le_bytes().as_ptr(), self.on_host(Access::Overwrite)?, self.ty.bytes().min(8), axes) };
        Ok(())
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

    /// The bytes of the elements, with dimension 0 innermost.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let dense = self.copy_in_order(0..self.dims.len())?;
        // SAFETY: the copy is ours alone, and has no gaps.
        Ok(unsafe { std::slice::from_raw_parts(dense.address(), dense.span().len()) }.to_vec())
    }

    fn check_type(&self, ty: ElementType) -> Result<()> {
        if ty == self.ty { Ok(()) } else { Err(failure!(Argument, "the buffer holds {}, not {ty}", self.ty)) }
    }

    /// New zeroed memory with the same coordinates and order of dimensions, and no gaps.
    pub fn with_same_shape(&self, ty: ElementType) -> Result<View> {
        self.blank(ty, storage_order(&self.dims))
    }

    fn blank(&self, ty: ElementType, order: impl IntoIterator<Item = usize>) -> Result<View> {
        let mut dims = dense_dims(&self.extents(), order)?;
        dims.iter_mut().zip(&self.dims).for_each(|(new, old)| new.min = old.min);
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
        if from.storage()?.is_borrowed() {
            let (staged, span) = (Buffer::with_dims(from.ty, &from.dims)?.view(), from.span());
            // SAFETY: the two have one layout, and the new one is ours alone.
            unsafe {
                let bytes = std::slice::from_raw_parts_mut(staged.address().offset(span.start), span.len());
                from.storage()?.fetch(from.address().wrapping_offset(span.start), bytes)?;
            }
            from = View::clone(&staged);
        } else if from.may_overlap(&to) {
            from = from.copy()?;
        }
        let bytes = self.ty.bytes();
        let axes = from.dims.iter().zip(&to.dims).map(|(from, to)| Axis::new(to.extent, from.stride, to.stride, bytes));
        // SAFETY: the two have the same extents, and do not overlap.
        unsafe { copy(from.on_host(Access::Read)?, to.on_host(Access::Overwrite)?, bytes, axes) };
        Ok(())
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
