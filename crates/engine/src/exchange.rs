//! The slots through which generated code passes a request's arguments, and gets its results.

use std::sync::Arc;

use kallitype_ir::{Array, Result, Type, Value, error};
use kallitype_runtime::{Buffer, Dim, Dims, View};
use smallvec::SmallVec;

use crate::convert::{IntoCompilerError, element_type};

/// The slots of a request: its arguments are read in order, and then its results are written over them.
pub(crate) struct Exchange {
    slots: *mut u64,
    slots_read: usize,
}

/// Where an [`Array`] is.
pub(crate) struct ArrayLayout {
    /// An address on the host, or the handle of a mirror.
    pub buffer: u64,
    /// Of the first element, in bytes.
    pub offset: u64,
    pub dims: Dims,
}

impl Exchange {
    /// # Safety
    /// There are as many slots as will be read, and as will be written.
    pub unsafe fn new(slots: *mut u64) -> Self {
        Self { slots, slots_read: 0 }
    }

    pub fn next(&mut self) -> u64 {
        // SAFETY: by the contract of `new`.
        let slot = unsafe { self.slots.add(self.slots_read).read() };
        self.slots_read += 1;
        slot
    }

    pub fn integer(&mut self) -> i64 {
        self.next() as i64
    }

    /// An integer, or zero if it is negative.
    pub fn count(&mut self) -> u64 {
        self.integer().max(0) as u64
    }

    pub fn values(&mut self, types: &[Type]) -> impl Iterator<Item = Value> {
        types.iter().map(|ty| Value::from_slot(*ty, self.next()))
    }

    /// An array of the pipeline's, as a view that does not own its memory.
    ///
    /// # Safety
    /// The next arguments are such an array, which outlives the view.
    pub unsafe fn array(&mut self, array: Array) -> Result<Arc<View>> {
        let ArrayLayout { buffer, offset, dims } = self.layout(array)?;
        let first = std::ptr::with_exposed_provenance_mut(buffer.wrapping_add(offset) as usize);
        // SAFETY: by this function's contract.
        let buffer = unsafe { Buffer::from_raw(first, element_type(array.ty), &dims, !array.written, None) };
        Ok(buffer.lift()?.view())
    }

    pub fn layout(&mut self, array: Array) -> Result<ArrayLayout> {
        let buffer = self.next();
        let offset = self.next().wrapping_mul(array.ty.bytes() as u64);
        let strides: SmallVec<[i64; 8]> = (0..array.rank).map(|_| self.integer()).collect();
        let mut dims = Dims::new();
        for stride in strides {
            dims.push(Dim { stride, ..self.range()? });
        }
        Ok(ArrayLayout { buffer, offset, dims })
    }

    /// A min and an extent.
    pub fn range(&mut self) -> Result<Dim> {
        let min = self.integer();
        let extent = self.count();
        match (min.try_into(), extent.try_into()) {
            (Ok(min), Ok(extent)) => Ok(Dim { min, extent, stride: 0 }),
            _ => Err(error!(Run, "{extent} coordinates from {min} overflow 32 bits")),
        }
    }

    pub fn reply(self, results: impl IntoIterator<Item = u64>) {
        for (position, result) in results.into_iter().enumerate() {
            // SAFETY: by the contract of `new`.
            unsafe { self.slots.add(position).write(result) };
        }
    }
}
