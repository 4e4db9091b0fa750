//! Keeps the flags of a `halide_buffer_t` in step with the runtime's own record of where the newest values are.
//!
//! Once a buffer has memory on a device, its `device` field holds the [`View`] that owns that. Each use first tells the
//! view what the program has done since, and afterwards sets the flags from the view.

use std::ffi::c_void;
use std::sync::Arc;

use kallitype_engine::IntoCompilerError;
use kallitype_ir::{Result, error};
use kallitype_runtime::{Access, Buffer, Dim, View};

use crate::describe::{DEVICE_DIRTY, Description, HOST_DIRTY};

impl Description<'_> {
    /// The view that its `device` field holds, with the shape that the buffer has now.
    ///
    /// # Safety
    /// If that field is set, it was by [`attach`](Self::attach).
    pub unsafe fn resident(&self) -> Result<Option<Arc<View>>> {
        // SAFETY: by this function's contract.
        let Some(held) = (unsafe { std::ptr::with_exposed_provenance::<Arc<View>>(self.0.device as usize).as_ref() })
        else {
            return Ok(None);
        };
        let dims = self.dims();
        Ok(Some(if held.dims() == &dims[..] { held.clone() } else { Arc::new(reshaped(held, &dims)?) }))
    }

    /// A view whose values may stay on a device, which for a buffer with no memory on the host has its own.
    pub fn new_resident(&self) -> Result<Arc<View>> {
        if self.0.host.is_null() {
            return Ok(Buffer::with_dims(self.ty()?, &self.dims()).lift()?.view());
        }
        let view = self.host_view()?;
        view.keep_on_devices().lift()?;
        Ok(view)
    }

    pub fn attach(&mut self, view: Arc<View>, interface: *const c_void) {
        self.0.device = Box::into_raw(Box::new(view)).expose_provenance() as u64;
        self.0.device_interface = interface;
    }

    /// Drops what is on the device, with any values that only it has.
    ///
    /// # Safety
    /// As for [`resident`](Self::resident).
    pub unsafe fn detach(&mut self) {
        if self.0.device != 0 {
            // SAFETY: by this function's contract, it is the box that `attach` made.
            drop(unsafe { Box::from_raw(std::ptr::with_exposed_provenance_mut::<Arc<View>>(self.0.device as usize)) });
        }
        self.0.device = 0;
        self.0.device_interface = std::ptr::null();
        self.set_flag(DEVICE_DIRTY, false);
    }

    /// Tells the resident view of what the program has written on the host.
    pub fn report_writes(&mut self, resident: &View) -> Result<()> {
        if !self.has_flag(HOST_DIRTY) {
            return Ok(());
        }
        if self.has_flag(DEVICE_DIRTY) {
            return Err(error!(
                Argument,
                "a buffer is marked as written both on the host and on the device; call copy_to_host before writing"
            ));
        }
        resident.set_device_dirty(false).lift()?;
        if self.has_other_host(resident) {
            resident.copy_from(&*self.host_view()?).lift()?;
        }
        resident.set_host_dirty(true).lift()?;
        self.set_flag(HOST_DIRTY, false);
        Ok(())
    }

    /// Sets the flags after the resident view has been written.
    pub fn note_written(&mut self, resident: &View) -> Result<()> {
        let is_elsewhere = resident.device_dirty().lift()? || resident.address() != self.0.host;
        self.set_flag(DEVICE_DIRTY, is_elsewhere);
        self.set_flag(HOST_DIRTY, false);
        Ok(())
    }

    /// Brings the newest values to the buffer's memory on the host.
    pub fn fetch(&mut self, resident: &View) -> Result<()> {
        if self.has_flag(HOST_DIRTY) {
            return self.report_writes(resident);
        }
        if self.0.host.is_null() && self.has_flag(DEVICE_DIRTY) {
            return Err(error!(Argument, "a buffer has no memory on the host to copy to; allocate it"));
        }
        resident.on_host(Access::Read).lift()?;
        if self.has_other_host(resident) {
            self.host_view()?.copy_from(resident).lift()?;
        }
        self.set_flag(DEVICE_DIRTY, false);
        Ok(())
    }

    /// Whether it got its memory on the host after that on the device.
    fn has_other_host(&self, resident: &View) -> bool {
        !self.0.host.is_null() && self.0.host != resident.address()
    }
}

/// The elements of `view` under `dims`. A program can move, swap and add dimensions, and tell no one.
fn reshaped(view: &View, dims: &[Dim]) -> Result<View> {
    let unrelated = || error!(Argument, "the shape of a buffer was changed while it had memory on a device");
    let mut plain = view.clone();
    for index in (0..view.dims().len()).rev().filter(|index| view.dims()[*index].extent == 1) {
        plain = plain.sliced(index, view.dims()[index].min).lift()?;
    }
    let mut order = Vec::new();
    for dim in dims.iter().filter(|dim| dim.extent != 1) {
        let is_same = |index: &usize| Dim { min: dim.min, ..plain.dims()[*index] } == *dim && !order.contains(index);
        order.push((0..plain.dims().len()).find(is_same).ok_or_else(unrelated)?);
    }
    let mut result = plain.permuted(&order).map_err(|_| unrelated())?;
    for (index, dim) in dims.iter().enumerate() {
        result =
            if dim.extent == 1 { result.embedded(index, dim.min) } else { result.with_min(index, dim.min) }.lift()?;
    }
    Ok(result)
}
