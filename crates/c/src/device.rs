//! `halide_device_interface_t` for the devices of the JIT, and buffers as the arguments of a run.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use kallitype_engine::{self as engine, IntoCompilerError, RawBuffer, without_panic};
use kallitype_ir::{DeviceApi, Result, error};
use kallitype_runtime::{Access, Device, View};

use crate::describe::{DEVICE_DIRTY, Description, HOST_DIRTY};

/// `halide_error_code_gpu_device_error`.
const DEVICE_ERROR: c_int = -29;

type Context = *mut c_void;
type Raw = *mut RawBuffer;

/// `halide_device_interface_t`, followed by what only we know.
#[repr(C)]
pub struct Interface {
    device_malloc: unsafe extern "C" fn(Context, Raw, &'static Interface) -> c_int,
    device_free: unsafe extern "C" fn(Context, Raw) -> c_int,
    device_sync: unsafe extern "C" fn(Context, Raw) -> c_int,
    device_release: extern "C" fn(Context, &'static Interface),
    copy_to_host: unsafe extern "C" fn(Context, Raw) -> c_int,
    copy_to_device: unsafe extern "C" fn(Context, Raw, &'static Interface) -> c_int,
    device_and_host_malloc: unsafe extern "C" fn(Context, Raw, &'static Interface) -> c_int,
    device_and_host_free: unsafe extern "C" fn(Context, Raw) -> c_int,
    buffer_copy: unsafe extern "C" fn(Context, Raw, Option<&'static Interface>, Raw) -> c_int,
    device_crop: unsafe extern "C" fn(Context, Raw, Raw) -> c_int,
    device_slice: unsafe extern "C" fn(Context, Raw, c_int, c_int, Raw) -> c_int,
    device_release_crop: unsafe extern "C" fn(Context, Raw) -> c_int,
    wrap_native: extern "C" fn(Context, Raw, u64, &'static Interface) -> c_int,
    detach_native: extern "C" fn(Context, Raw) -> c_int,
    compute_capability: extern "C" fn(Context, &mut c_int, &mut c_int) -> c_int,
    implementation: usize,
    api: DeviceApi,
}

const APIS: [DeviceApi; 7] = [
    DeviceApi::Cuda,
    DeviceApi::OpenCl,
    DeviceApi::Vulkan,
    DeviceApi::Metal,
    DeviceApi::D3d12,
    DeviceApi::WebGpu,
    DeviceApi::OpenGl,
];

static INTERFACES: [Interface; APIS.len()] = [
    Interface::new::<0>(),
    Interface::new::<1>(),
    Interface::new::<2>(),
    Interface::new::<3>(),
    Interface::new::<4>(),
    Interface::new::<5>(),
    Interface::new::<6>(),
];

impl Interface {
    /// One function is not told which interface it is of, so each has its own.
    const fn new<const API: usize>() -> Self {
        Self {
            device_malloc,
            device_free,
            device_sync,
            device_release,
            copy_to_host,
            copy_to_device,
            device_and_host_malloc,
            device_and_host_free,
            buffer_copy,
            device_crop,
            device_slice,
            device_release_crop: device_free,
            wrap_native,
            detach_native,
            compute_capability: compute_capability::<API>,
            implementation: 0,
            api: APIS[API],
        }
    }

    pub fn of(api: DeviceApi) -> *const c_void {
        INTERFACES.iter().find(|interface| interface.api == api).map_or(std::ptr::null(), Self::address)
    }

    fn address(&self) -> *const c_void {
        std::ptr::from_ref(self).cast()
    }

    fn device(&self) -> Result<Arc<dyn Device>> {
        engine::device(self.api)
    }
}

impl Description<'_> {
    /// What a run is to use. `stays_on` is the API of a device on which the values may be left after it.
    pub fn view_for_run(&mut self, stays_on: Option<DeviceApi>) -> Result<Arc<View>> {
        if let Some(resident) = self.own_resident()? {
            self.report_writes(&resident)?;
            return Ok(resident);
        }
        self.fetch_from_library()?;
        if stays_on.is_some() && self.0.device == 0 && !self.0.host.is_null() {
            self.new_resident()
        } else {
            self.host_view()
        }
    }

    /// Records what a run has done to the view that [`view_for_run`](Self::view_for_run) gave.
    pub fn end_run(&mut self, view: &Arc<View>, stays_on: Option<DeviceApi>, is_output: bool) -> Result<()> {
        if let Some(api) = stays_on
            && self.0.device == 0
            && !view.devices().lift()?.is_empty()
        {
            self.attach(view.clone(), Interface::of(api));
            self.set_flag(HOST_DIRTY, false);
        }
        if is_output && self.is_on_own_device() {
            self.note_written(view)?;
        } else if is_output {
            self.set_flag(HOST_DIRTY, true);
        }
        Ok(())
    }

    fn is_on_own_device(&self) -> bool {
        self.0.device != 0 && INTERFACES.as_ptr_range().contains(&self.0.device_interface.cast())
    }

    fn own_resident(&self) -> Result<Option<Arc<View>>> {
        // SAFETY: only `attach` sets both a device and one of our interfaces.
        if self.is_on_own_device() { unsafe { self.resident() } } else { Ok(None) }
    }

    /// Gets the values back from a device that a library, with a runtime of its own, has left them on.
    fn fetch_from_library(&mut self) -> Result<()> {
        if self.0.device != 0 && self.0.host.is_null() {
            return Err(error!(
                Argument,
                "a buffer is on a library's device, and has no memory on the host; allocate it"
            ));
        }
        if !self.has_flag(DEVICE_DIRTY) {
            return Ok(());
        }
        if self.0.device == 0 || self.0.device_interface.is_null() {
            return Err(error!(Argument, "a buffer is marked as written on a device, but is on none"));
        }
        // SAFETY: every interface starts as ours does, and only that part is read.
        let status = unsafe {
            let copy_to_host = (&raw const (*self.0.device_interface.cast::<Interface>()).copy_to_host).read();
            copy_to_host(std::ptr::null_mut(), self.0)
        };
        if status == 0 { Ok(()) } else { Err(error!(Run, "a library's copy_to_host gave the error code {status}")) }
    }

    /// The resident view, which it gets now if it had none.
    fn resident_on(&mut self, interface: &Interface) -> Result<Arc<View>> {
        if let Some(resident) = self.own_resident()? {
            return Ok(resident);
        }
        if self.0.device != 0 {
            return Err(error!(
                Argument,
                "a buffer is on a library's device, so cannot go to the JIT's; call device_free"
            ));
        }
        let resident = self.new_resident()?;
        resident.device_malloc(&interface.device()?).lift()?;
        self.attach(resident.clone(), interface.address());
        Ok(resident)
    }
}

/// The functions of an interface can only give a code, so the message is printed, as a library's is.
fn status(work: impl FnOnce() -> Result<()>) -> c_int {
    let Err(error) = without_panic(work) else { return 0 };
    eprintln!("Error: {error}");
    DEVICE_ERROR
}

/// # Safety
/// `raw` is as [`Description::new`] asks. So it is in all the functions below.
unsafe fn with_buffer(raw: Raw, work: impl FnOnce(&mut Description<'_>) -> Result<()>) -> c_int {
    // SAFETY: by this function's contract.
    status(|| work(&mut unsafe { Description::new(raw)? }))
}

unsafe extern "C" fn device_malloc(_: Context, raw: Raw, interface: &'static Interface) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { with_buffer(raw, |buffer| buffer.resident_on(interface).map(drop)) }
}

unsafe extern "C" fn device_free(_: Context, raw: Raw) -> c_int {
    // SAFETY: the contract is the same, and it is detached only if it was attached.
    unsafe {
        with_buffer(raw, |buffer| {
            if buffer.is_on_own_device() {
                buffer.detach();
            }
            Ok(())
        })
    }
}

unsafe extern "C" fn device_sync(_: Context, raw: Raw) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { with_buffer(raw, |buffer| buffer.own_resident()?.map_or(Ok(()), |view| view.device_sync().lift())) }
}

extern "C" fn device_release(_: Context, _: &'static Interface) {
    engine::release_cached_memory();
}

unsafe extern "C" fn copy_to_host(_: Context, raw: Raw) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { with_buffer(raw, |buffer| buffer.own_resident()?.map_or(Ok(()), |view| buffer.fetch(&view))) }
}

unsafe extern "C" fn copy_to_device(_: Context, raw: Raw, interface: &'static Interface) -> c_int {
    let copy = |buffer: &mut Description<'_>| {
        let resident = buffer.resident_on(interface)?;
        buffer.report_writes(&resident)?;
        resident.copy_to_device(&interface.device()?).lift()
    };
    // SAFETY: the contract is the same.
    unsafe { with_buffer(raw, copy) }
}

/// The resident view of a buffer with no memory on the host has its own there, which the buffer then shares.
unsafe extern "C" fn device_and_host_malloc(_: Context, raw: Raw, interface: &'static Interface) -> c_int {
    let allocate = |buffer: &mut Description<'_>| {
        buffer.0.host = buffer.resident_on(interface)?.on_host(Access::Write).lift()?;
        Ok(())
    };
    // SAFETY: the contract is the same.
    unsafe { with_buffer(raw, allocate) }
}

unsafe extern "C" fn device_and_host_free(context: Context, raw: Raw) -> c_int {
    // SAFETY: the contract is the same.
    unsafe {
        (*raw).host = std::ptr::null_mut();
        device_free(context, raw)
    }
}

/// Fills `to` on the device of an interface, or with none on the host. The values pass through the host.
unsafe extern "C" fn buffer_copy(_: Context, from: Raw, interface: Option<&'static Interface>, to: Raw) -> c_int {
    let copy = |to: &mut Description<'_>| {
        // SAFETY: the contract is the same.
        let source = unsafe { Description::new(from)? }.view_for_run(None)?;
        let Some(interface) = interface else {
            to.set_flag(DEVICE_DIRTY, false);
            to.set_flag(HOST_DIRTY, true);
            return to.host_view()?.copy_from(&source).lift();
        };
        let resident = to.resident_on(interface)?;
        to.report_writes(&resident)?;
        resident.copy_from(&source).lift()?;
        resident.copy_to_device(&interface.device()?).lift()?;
        to.set_flag(DEVICE_DIRTY, true);
        Ok(())
    };
    // SAFETY: the contract is the same.
    unsafe { with_buffer(to, copy) }
}

/// Gives `part` what `cut` makes of the view that `whole` has on a device.
unsafe fn share(whole: Raw, part: Raw, cut: impl FnOnce(View, &Description<'_>) -> Result<View>) -> c_int {
    let attach = |part: &mut Description<'_>| {
        // SAFETY: the contract is the same.
        let whole = unsafe { Description::new(whole)? };
        let Some(resident) = whole.own_resident()? else { return Ok(()) };
        let view = cut(Arc::unwrap_or_clone(resident), part)?;
        part.attach(view.into(), whole.0.device_interface);
        Ok(())
    };
    // SAFETY: the contract is the same.
    unsafe { with_buffer(part, attach) }
}

unsafe extern "C" fn device_crop(_: Context, whole: Raw, part: Raw) -> c_int {
    let crop = |mut view: View, part: &Description<'_>| {
        for (index, dim) in part.dims().iter().enumerate() {
            view = view.cropped(index, dim.min, dim.extent).lift()?;
        }
        Ok(view)
    };
    // SAFETY: the contract is the same.
    unsafe { share(whole, part, crop) }
}

unsafe extern "C" fn device_slice(_: Context, whole: Raw, dimension: c_int, position: c_int, part: Raw) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { share(whole, part, |view, _| view.sliced(dimension as usize, position).lift()) }
}

extern "C" fn wrap_native(context: Context, raw: Raw, _: u64, _: &'static Interface) -> c_int {
    detach_native(context, raw)
}

extern "C" fn detach_native(_: Context, _: Raw) -> c_int {
    status(|| Err(error!(Argument, "the JIT cannot use a device's native handles; compile the pipeline ahead of time")))
}

extern "C" fn compute_capability<const API: usize>(_: Context, major: &mut c_int, minor: &mut c_int) -> c_int {
    status(|| {
        let version = engine::device(APIS[API])?.info().version;
        *major = version.0 as c_int;
        *minor = version.1 as c_int;
        Ok(())
    })
}
