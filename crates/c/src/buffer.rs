//! Buffers that an algorithm reads or an input is bound to. The program owns them, and may change them between runs.

use std::ffi::c_void;
use std::sync::Arc;

use kallitype_engine::{IntoCompilerError, RawBuffer, bound_buffer};
use kallitype_front::enums::DeviceAPI;
use kallitype_front::{self as front, names, parameter, target};
use kallitype_ir::{DeviceApi, Result, Target};
use kallitype_lang::algorithm::Input;
use kallitype_runtime::{self as runtime, Access, View};

use crate::abi::records;
use crate::convert::{callbacks, objects};
use crate::describe::Description;
use crate::device::Interface;
use crate::export::functions;
use crate::records::from_records;

pub type Buffer = Arc<front::Buffer>;

objects! {
    Buffer: "kallitype_buffer", "Buffer";
}

callbacks! {
    /// Says whether nothing but the buffer can reach its memory on the host, so that values may stay on a device.
    type IsPrivate as "kallitype_is_private_function" = fn(owner: *mut c_void) -> bool;

    type Release as "kallitype_release_function" = fn(owner: *mut c_void) -> ();
}

records! {
    /// A description that lives until `release` is given the `owner`. Either function may be null.
    struct RawLoan as "kallitype_loan" {
        description: *mut RawBuffer,
        owner: *mut c_void,
        is_private: Option<IsPrivate>,
        release: Option<Release>,
    }
}

from_records! {
    Loan: RawLoan { description: *mut RawBuffer, owner: *mut c_void, is_private: Option<IsPrivate>, release: Option<Release> }
        => Ok(Loan(RawLoan { description, owner, is_private, release }));
}

/// A buffer that the program has lent.
pub struct Loan(RawLoan);

// SAFETY: the program keeps threads from changing a buffer while others use it, as it must for Halide.
unsafe impl Send for Loan {}
// SAFETY: as for `Send`.
unsafe impl Sync for Loan {}

impl Loan {
    pub fn description(&self) -> Result<Description<'_>> {
        // SAFETY: the program vouches for it until the loan is released.
        unsafe { Description::new(self.0.description) }
    }

    /// The API of the device on which a run for `target` may leave the values.
    pub fn stays_on(&self, target: Option<&Target>) -> Option<DeviceApi> {
        // SAFETY: the function came with this owner.
        target?
            .default_gpu_api()
            .filter(|_| self.0.is_private.is_some_and(|is_private| unsafe { is_private(self.0.owner) }))
    }

    pub fn view_for_run(&self, target: Option<&Target>) -> Result<Arc<View>> {
        self.description()?.view_for_run(self.stays_on(target))
    }

    /// Records what a run has done to `view`. Where that had no memory, `answer` has the shape that it needs.
    pub fn end_run(&self, view: &Arc<View>, answer: &View, target: &Target, is_output: bool) -> Result<()> {
        if view.is_allocated() {
            self.description()?.end_run(view, self.stays_on(Some(target)), is_output)
        } else {
            self.description()?.take_shape(answer)
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(release) = self.0.release {
            // SAFETY: the function came with this owner, and is called once.
            unsafe { release(self.0.owner) };
        }
    }
}

/// An input, and the buffer of the program's that it is bound to.
pub struct Binding {
    pub loan: Arc<Loan>,
    pub handle: Arc<runtime::Buffer>,
    pub view: Arc<View>,
}

/// Makes each of `inputs` see its buffer as that is now, for a run on `target` or else only to look at.
pub fn refresh(inputs: &[Input], target: Option<&Target>) -> Result<Vec<Binding>> {
    let mut bindings: Vec<Binding> = Vec::new();
    for input in inputs {
        let Some(handle) = bound_buffer(input) else { continue };
        let Some(loan) = handle.describer::<Loan>() else { continue };
        let known = bindings.iter().find(|binding| binding.loan.0.description == loan.0.description);
        let view = known.map_or_else(|| loan.view_for_run(target), |binding| Ok(binding.view.clone()))?;
        front::buffer::rebind(input, &handle, view.clone())?;
        bindings.push(Binding { loan, handle, view });
    }
    Ok(bindings)
}

functions!(
    fn kallitype_lend_buffer(_: Program, loan: Loan, name: String) -> Result<Buffer> {
        let handle = runtime::Buffer::from(loan.description()?.host_view()?);
        handle.set_name(&names::or_fresh(&name, "b"));
        handle.set_describer(Arc::new(loan));
        Ok(Arc::new(handle.into()))
    }

    /// That of the loan, or null for a buffer that Kallitype made.
    fn kallitype_buffer_owner(_: Program, buffer: Buffer) -> *mut c_void {
        buffer.handle().describer::<Loan>().map_or(std::ptr::null_mut(), |loan| loan.0.owner)
    }

    fn kallitype_buffer_name(_: Program, buffer: Buffer) -> String {
        buffer.handle().name()
    }

    fn kallitype_buffer_rank(_: Program, buffer: Buffer) -> Result<usize> {
        Ok(buffer.view()?.dims().len())
    }

    /// Fills in a description, with room for its dimensions, of a buffer that Kallitype made. It is good for as long as
    /// that is, and has the newest values. `target` says how to reach any that are also on a device.
    fn kallitype_describe_buffer(
        _: Program,
        buffer: Buffer,
        target: Target,
        description: *mut RawBuffer,
    ) -> Result<()> {
        // SAFETY: the header asks this of the argument.
        let mut description = unsafe { Description::new(description)? };
        let view = buffer.view()?;
        description.take_shape(&view)?;
        if view.is_allocated() {
            description.0.host = view.on_host(Access::Read).lift()?;
        }
        if let Some(api) = target.default_gpu_api()
            && !view.devices().lift()?.is_empty()
        {
            description.attach(view, Interface::of(api));
        }
        Ok(())
    }

    /// The input that stands for the buffer in expressions.
    fn kallitype_buffer_input(caller: Program, buffer: Buffer) -> Result<Input> {
        if let Some(loan) = buffer.handle().describer::<Loan>() {
            let view = loan.description()?.host_view()?;
            if view.dims() != buffer.handle().view().dims() {
                buffer.reshape(view)?;
            }
        }
        buffer.input(caller)
    }

    /// The buffer may be null.
    fn kallitype_bind(_: Program, input: Input, buffer: Option<Buffer>) -> Result<()> {
        parameter::bind(&input, buffer.as_deref())
    }

    /// Null if it has none.
    fn kallitype_bound_buffer(_: Program, input: Input) -> Option<Buffer> {
        bound_buffer(&input).map(|handle| Arc::new(Arc::unwrap_or_clone(handle).into()))
    }

    /// The `halide_device_interface_t` that `device` means on `target`.
    fn kallitype_device_interface(_: Program, device: DeviceAPI, target: Target) -> Result<*mut c_void> {
        Ok(Interface::of(target::gpu_api(Some(&target), device)?).cast_mut())
    }
);
