//! Reading, writing and copying a view's elements from the host, wherever their newest values are.

use crate::copy::{Axis, copy};
use crate::shape::{self, dense_like, storage_order};
use crate::{Access, Element, ElementType, Result, Storage, View, failure, strides_of};

impl View {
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
        let decode = |element: &[u8]| {
            let mut slot = [0; 8];
            slot[..element.len()].copy_from_slice(element);
            T::from_slot(u64::from_le_bytes(slot))
        };
        values.extend(bytes.chunks_exact(size_of::<T>()).map(decode));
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
        let mut from = source.clone();
        let mut to = self.clone();
        for (index, (a, b)) in self.dims.iter().zip(&source.dims).enumerate() {
            let min = a.min.max(b.min);
            let Ok(extent @ 1..) = i32::try_from(a.max().min(b.max()) + 1 - i64::from(min)) else { return Ok(()) };
            from = from.cropped(index, min, extent)?;
            to = to.cropped(index, min, extent)?;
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
