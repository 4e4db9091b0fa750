//! `halide_buffer_t` as a description of memory on the host.

use std::sync::Arc;

use kallitype_engine::{IntoCompilerError, RawBuffer, RawDim};
use kallitype_ir::{Result, error};
use kallitype_runtime::{Buffer, Dim, Dims, ElementCode, ElementType, View};

/// The flags of `halide_buffer_t`.
pub const HOST_DIRTY: u64 = 1;
pub const DEVICE_DIRTY: u64 = 2;

/// A `halide_buffer_t` of the program's, which is sound to use for the length of one call.
pub struct Description<'a>(pub &'a mut RawBuffer);

impl<'a> Description<'a> {
    /// # Safety
    /// `raw` is null, or describes memory that stays alive while views of it are used, as do its dimensions.
    pub unsafe fn new(raw: *mut RawBuffer) -> Result<Self> {
        // SAFETY: by this function's contract.
        let raw =
            unsafe { raw.as_mut() }.ok_or_else(|| error!(Argument, "a Buffer is undefined, or a null pointer"))?;
        if raw.dimensions < 0 || raw.dimensions > 0 && raw.dim.is_null() {
            return Err(error!(Argument, "a buffer has {} dimensions, but no shape for them", raw.dimensions));
        }
        Ok(Self(raw))
    }

    pub fn ty(&self) -> Result<ElementType> {
        let codes = [ElementCode::Int, ElementCode::UInt, ElementCode::Float, ElementCode::Handle, ElementCode::BFloat];
        match codes.get(usize::from(self.0.code)) {
            Some(&code) if self.0.lanes <= 1 => Ok(ElementType { code, bits: self.0.bits }),
            _ => Err(error!(Argument, "a buffer cannot hold {} lanes of the type code {}", self.0.lanes, self.0.code)),
        }
    }

    fn raw_dims(&self) -> *mut [RawDim] {
        let first = if self.0.dimensions == 0 { std::ptr::dangling_mut() } else { self.0.dim };
        std::ptr::slice_from_raw_parts_mut(first, self.0.dimensions as usize)
    }

    pub fn dims(&self) -> Dims {
        // SAFETY: by the contract of `new`.
        let dims = unsafe { &*self.raw_dims() };
        dims.iter().map(|dim| Dim { min: dim.min, extent: dim.extent, stride: dim.stride.into() }).collect()
    }

    /// The memory on the host. With none, it is only a shape.
    pub fn host_view(&self) -> Result<Arc<View>> {
        let buffer = if self.0.host.is_null() {
            Buffer::unallocated(self.ty()?, &self.dims())
        } else {
            // SAFETY: by the contract of `new`.
            unsafe { Buffer::from_raw(self.0.host, self.ty()?, &self.dims(), false, None) }
        };
        // Unlike an array library, C++ makes no stride zero unasked. A benchmark may, to keep its output in the cache.
        let mut view = Arc::unwrap_or_clone(buffer.lift()?.view());
        view.may_repeat = true;
        Ok(view.into())
    }

    /// Takes the type and the shape of a view that has as many dimensions.
    pub fn take_shape(&mut self, view: &View) -> Result<()> {
        self.0.code = view.ty().code as u8;
        self.0.bits = view.ty().bits;
        self.0.lanes = 1;
        // SAFETY: by the contract of `new`.
        for (raw, dim) in unsafe { &mut *self.raw_dims() }.iter_mut().zip(view.dims()) {
            let too_far = |_| error!(Limit, "the buffer {view} needs a stride past the 32 bits of halide_dimension_t");
            *raw =
                RawDim { min: dim.min, extent: dim.extent, stride: dim.stride.try_into().map_err(too_far)?, flags: 0 };
        }
        Ok(())
    }

    pub fn has_flag(&self, flag: u64) -> bool {
        self.0.flags & flag != 0
    }

    /// Threads may share an input, so nothing is written unless it changes.
    pub fn set_flag(&mut self, flag: u64, is_on: bool) {
        if self.has_flag(flag) != is_on {
            self.0.flags ^= flag;
        }
    }
}
