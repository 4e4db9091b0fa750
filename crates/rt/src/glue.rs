//! What the functions that `kallitype` generates call. It is not public: it goes with the same version of that crate.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::error::{Error, TOO_LARGE};
use crate::view::{Layout, View, ViewMut};

pub type Handler = unsafe extern "C" fn(user_context: *mut c_void, message: *const c_char);
type DeviceCall = unsafe extern "C" fn(user_context: *mut c_void, buffer: *mut RawBuffer) -> c_int;

/// The start of `halide_device_interface_t`.
#[repr(C)]
struct DeviceInterface {
    malloc: *const c_void,
    free: DeviceCall,
    sync_and_release: [*const c_void; 2],
    copy_to_host: DeviceCall,
}

/// `halide_buffer_t`. A dimension is its min, extent, stride and flags.
#[repr(C)]
#[derive(Debug)]
pub struct RawBuffer {
    device: u64,
    interface: *const DeviceInterface,
    host: *mut u8,
    flags: u64,
    code_and_bits: [u8; 2],
    lanes: u16,
    rank: i32,
    dims: *mut [i32; 4],
    padding: *mut c_void,
}

const HOST_DIRTY: u64 = 1;

#[derive(Debug)]
pub struct Buffer<const N: usize> {
    raw: RawBuffer,
    dims: [[i32; 4]; N],
}

#[derive(Debug)]
pub enum Argument<'a> {
    Scalar(*const c_void),
    Buffer(&'a mut RawBuffer),
}

impl<const N: usize> Buffer<N> {
    pub fn input<T>(name: &str, code_and_bits: [u8; 2], view: View<'_, T, N>) -> Result<Self, Error> {
        Self::new(name, code_and_bits, view.layout)
    }

    pub fn output<T>(name: &str, code_and_bits: [u8; 2], view: ViewMut<'_, T, N>) -> Result<Self, Error> {
        Self::new(name, code_and_bits, view.layout)
    }

    fn new<T>(name: &str, code_and_bits: [u8; 2], layout: Layout<T, N>) -> Result<Self, Error> {
        let Layout { first, min, size, strides } = layout;
        let mut dims = [[0; 4]; N];
        for (at, dim) in dims.iter_mut().enumerate() {
            // Where nothing is stepped over, `ndarray` may give any stride, but a pipeline may ask for 1.
            let stride = if at == 0 && (size[0] == 1 || size.contains(&0)) { 1 } else { strides[at] };
            let (Ok(extent), Ok(stride)) = (size[at].try_into(), stride.try_into()) else {
                let cause = format!("{name} has the size {size:?} and strides {strides:?}, which must fit 32 bits");
                return Err(Error::new(TOO_LARGE, cause));
            };
            *dim = [min[at], extent, stride, 0];
        }
        let raw = RawBuffer {
            device: 0,
            interface: null(),
            host: first.cast(),
            flags: HOST_DIRTY,
            code_and_bits,
            lanes: 1,
            rank: N as i32,
            dims: null_mut(),
            padding: null_mut(),
        };
        Ok(Self { raw, dims })
    }

    pub fn argument(&mut self) -> Argument<'_> {
        self.raw.dims = self.dims.as_mut_ptr();
        Argument::Buffer(&mut self.raw)
    }
}

struct CallInProgress {
    user_context: usize,
    /// That of the first failure.
    message: Option<String>,
}

/// Any thread of a call may report its failure, so this is shared.
fn calls() -> MutexGuard<'static, Vec<CallInProgress>> {
    static CALLS: Mutex<Vec<CallInProgress>> = Mutex::new(Vec::new());
    CALLS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The handler that was there before ours. It still gets the errors of calls from C.
static EARLIER: OnceLock<Option<Handler>> = OnceLock::new();

unsafe extern "C" fn keep_message(user_context: *mut c_void, message: *const c_char) {
    if let Some(call) = calls().iter_mut().find(|call| call.user_context == user_context.addr()) {
        // SAFETY: an error handler is given a C string.
        call.message.get_or_insert_with(|| unsafe { CStr::from_ptr(message) }.to_string_lossy().trim_end().to_owned());
        return;
    }
    if let Some(earlier) = EARLIER.wait() {
        // SAFETY: it is an error handler, and these are the arguments of one.
        unsafe { earlier(user_context, message) }
    }
}

/// # Safety
/// `function` is the `_argv` of a pipeline that takes a user context and then `arguments`. The scalars have its types,
/// and the views of the buffers are still borrowed.
pub unsafe fn call<const N: usize>(
    function: unsafe extern "C" fn(*mut *mut c_void) -> c_int,
    set_error_handler: unsafe extern "C" fn(Handler) -> Option<Handler>,
    mut arguments: [Argument<'_>; N],
) -> Result<(), Error> {
    /// What `_argv` takes.
    #[repr(C)]
    struct Pointers<const N: usize> {
        user_context: *mut c_void,
        arguments: [*mut c_void; N],
    }

    // SAFETY: the handler takes any user context.
    EARLIER.get_or_init(|| unsafe { set_error_handler(keep_message) });
    // No other call in progress has this address.
    let mut context = null_mut::<c_void>();
    context = (&raw mut context).cast();
    let addresses = arguments.each_mut().map(|argument| match argument {
        Argument::Scalar(value) => value.cast_mut(),
        Argument::Buffer(buffer) => (&raw mut **buffer).cast(),
    });
    let mut pointers = Pointers { user_context: (&raw mut context).cast(), arguments: addresses };
    calls().push(CallInProgress { user_context: context.addr(), message: None });
    // SAFETY: the caller vouches for the arguments, and the pipeline checks the shapes before it touches any memory.
    let mut status = unsafe { function((&raw mut pointers).cast()) };

    // The borrows end here, so nothing may stay on a device.
    for argument in arguments {
        if let Argument::Buffer(buffer) = argument
            && buffer.device != 0
        {
            // SAFETY: a buffer that has memory on a device has that device's interface.
            unsafe {
                let device = &*buffer.interface;
                let copied = if status == 0 { (device.copy_to_host)(context, buffer) } else { status };
                let freed = (device.free)(context, buffer);
                status = if copied == 0 { freed } else { copied };
            }
        }
    }
    let mut calls = calls();
    let position = calls.iter().position(|call| call.user_context == context.addr()).expect("it was added above");
    let message = calls.swap_remove(position).message;
    if status == 0 {
        return Ok(());
    }
    Err(Error::new(status, message.unwrap_or_else(|| format!("the pipeline failed with {status}"))))
}
