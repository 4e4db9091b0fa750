//! The few entry points of the CUDA driver that Kallitype calls, and its error codes.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use kallitype_runtime::{Error, ErrorKind, Result, failure};
use libloading::Library;

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// A context, stream, event, module, function, pool or graph.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(*mut c_void);

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(null_mut());

    pub fn at(address: u64) -> Self {
        Self(std::ptr::with_exposed_provenance_mut(address as usize))
    }

    pub fn address(self) -> u64 {
        self.0.expose_provenance() as u64
    }
}

/// Values of `CUdevice_attribute`.
#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Attribute {
    ThreadsPerBlock = 1,
    BlockX = 2,
    BlockY = 3,
    BlockZ = 4,
    GridX = 5,
    GridY = 6,
    GridZ = 7,
    SharedBytes = 8,
    Kilohertz = 13,
    Multiprocessors = 16,
    Integrated = 18,
    MemoryKilohertz = 36,
    MemoryBusBits = 37,
    L2Bytes = 38,
    ResidentThreads = 39,
    CapabilityMajor = 75,
    CapabilityMinor = 76,
    ResidentSharedBytes = 81,
    ResidentRegisters = 82,
    SharedBytesOnRequest = 97,
    ResidentBlocks = 106,
    MemoryPools = 115,
}

/// `CUmemPoolProps`.
#[repr(C)]
pub struct PoolProperties {
    kind: i32,
    exports: i32,
    location_kind: i32,
    device: i32,
    rest: [u64; 9],
}

impl PoolProperties {
    pub fn on_device(device: i32) -> Self {
        const PINNED: i32 = 1;
        const ON_DEVICE: i32 = 1;
        Self { kind: PINNED, exports: 0, location_kind: ON_DEVICE, device, rest: [0; 9] }
    }
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
pub struct RectangleCopy {
    pub from: CopySide,
    pub to: CopySide,
    pub row_bytes: usize,
    pub rows: usize,
}

#[repr(C)]
pub struct CopySide {
    corner: [usize; 2],
    /// A `CUmemorytype`, which says which of the next three is used.
    kind: u32,
    host: *mut u8,
    device: u64,
    array: Handle,
    pitch: usize,
}

impl CopySide {
    pub fn on_host(host: *mut u8, pitch: usize) -> Self {
        Self { corner: [0; 2], kind: 1, host, device: 0, array: Handle::NULL, pitch }
    }

    pub fn on_device(device: u64, pitch: usize) -> Self {
        Self { corner: [0; 2], kind: 2, host: null_mut(), device, array: Handle::NULL, pitch }
    }
}

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchSettings<'a> {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared_bytes: u32,
    pub stream: Handle,
    pub attribute: &'a LaunchAttribute,
    pub attribute_count: u32,
}

/// `CUlaunchAttribute`.
#[repr(C)]
pub struct LaunchAttribute {
    id: i32,
    value: [u64; 8],
}

impl LaunchAttribute {
    /// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`.
    pub const MAY_START_EARLY: Self = Self { id: 6, value: [1, 0, 0, 0, 0, 0, 0, 0] };
}

type LaunchWithSettings = unsafe extern "system" fn(&LaunchSettings<'_>, Handle, *mut *const u64, *mut c_void) -> i32;

/// `CUtensorMap`.
#[repr(C, align(64))]
#[derive(Default)]
pub struct TensorMap(pub [u64; 16]);

/// It takes the map, the type, the rank, the address, the extents, the strides from the second on, the box, its steps, and
/// then how to interleave, swizzle, promote in the cache and fill.
type EncodeTensorMap = unsafe extern "system" fn(
    &mut TensorMap,
    i32,
    u32,
    u64,
    *const u64,
    *const u64,
    *const u32,
    *const u32,
    i32,
    i32,
    i32,
    i32,
) -> i32;

macro_rules! entry_points {
    ($($name:ident($($parameter:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "system" fn($($parameter),*) -> i32,)*
            /// From CUDA 11.8 on.
            pub cuLaunchKernelEx: Option<LaunchWithSettings>,
            /// From CUDA 12.0 on.
            pub cuTensorMapEncodeTiled: Option<EncodeTensorMap>,
            _library: Library,
        }

        impl Api {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: this is NVIDIA's driver, and the signatures are those of its `cuda.h`.
                unsafe {
                    let library = Library::new(LIBRARY)?;
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        cuLaunchKernelEx: library.get(b"cuLaunchKernelEx").ok().map(|function| *function),
                        cuTensorMapEncodeTiled: library.get(b"cuTensorMapEncodeTiled").ok().map(|function| *function),
                        _library: library,
                    })
                }
            }
        }
    };
}

entry_points! {
    cuInit(u32);
    cuGetErrorName(i32, *mut *const c_char);
    cuGetErrorString(i32, *mut *const c_char);
    cuDeviceGetCount(*mut i32);
    cuDeviceGet(*mut i32, i32);
    cuDeviceGetName(*mut c_char, i32, i32);
    cuDeviceTotalMem_v2(*mut usize, i32);
    cuDeviceGetAttribute(*mut i32, Attribute, i32);
    cuDevicePrimaryCtxRetain(*mut Handle, i32);
    cuCtxGetCurrent(*mut Handle);
    cuCtxSetCurrent(Handle);
    cuCtxSynchronize();
    cuStreamCreate(*mut Handle, u32);
    cuStreamSynchronize(Handle);
    cuStreamIsCapturing(Handle, *mut i32);
    cuStreamGetCaptureInfo_v2(Handle, *mut i32, *mut u64, *mut Handle, *mut c_void, *mut usize);
    cuThreadExchangeStreamCaptureMode(*mut i32);
    cuUserObjectCreate(*mut Handle, *mut c_void, unsafe extern "system" fn(*mut c_void), u32, u32);
    cuGraphRetainUserObject(Handle, Handle, u32, u32);
    cuStreamWaitEvent(Handle, Handle, u32);
    cuEventCreate(*mut Handle, u32);
    cuEventRecord(Handle, Handle);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFree_v2(u64);
    cuMemPoolCreate(*mut Handle, *const PoolProperties);
    cuMemPoolSetAttribute(Handle, i32, *const u64);
    cuMemPoolTrimTo(Handle, usize);
    cuMemAllocFromPoolAsync(*mut u64, usize, Handle, Handle);
    cuMemFreeAsync(u64, Handle);
    cuMemcpyHtoDAsync_v2(u64, *const u8, usize, Handle);
    cuMemcpyDtoHAsync_v2(*mut u8, u64, usize, Handle);
    cuMemcpy2DAsync_v2(*const RectangleCopy, Handle);
    cuModuleLoadDataEx(*mut Handle, *const c_char, u32, *mut i32, *mut usize);
    cuModuleUnload(Handle);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuFuncGetAttribute(*mut i32, i32, Handle);
    cuFuncSetAttribute(Handle, i32, i32);
    cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *mut *const u64, *mut *mut c_void);
}

/// Calls an entry point, and turns its status into a `Result`.
macro_rules! call {
    ($api:ident.$name:ident($($argument:expr),* $(,)?)) => {
        match ($api.$name)($($argument),*) {
            0 => Ok(()),
            status => Err($api.error(stringify!($name), status)),
        }
    };
}
pub(crate) use call;

impl Api {
    pub fn get() -> Result<&'static Self> {
        static API: OnceLock<Result<Api>> = OnceLock::new();
        let start = || {
            let unavailable = |why: &dyn std::fmt::Display| {
                failure!(
                    Unavailable,
                    "no CUDA GPU is available ({why}); use an NVIDIA GPU with a driver for CUDA 11.3 or later, or a \
                     target without cuda"
                )
            };
            let api = Self::load().map_err(|error| unavailable(&error))?;
            // SAFETY: there are no preconditions.
            unsafe { call!(api.cuInit(0)) }.map_err(|error| unavailable(&error))?;
            Ok(api)
        };
        API.get_or_init(start).as_ref().map_err(Error::clone)
    }

    #[cold]
    pub fn error(&self, function: &str, status: i32) -> Error {
        let [name, meaning] = [self.cuGetErrorName, self.cuGetErrorString].map(|describe| {
            let mut text = null();
            // SAFETY: on success the driver gives a static string.
            unsafe {
                if describe(status, &mut text) == 0 { CStr::from_ptr(text).to_string_lossy() } else { "unknown".into() }
            }
        });
        let (kind, advice) = match status {
            2 => (ErrorKind::OutOfMemory, ""),
            3 => (ErrorKind::Unavailable, "; CUDA cannot be used in a child of fork once the parent has used it"),
            46 => (ErrorKind::Unavailable, "; another process may have the GPU to itself"),
            221 | 222 => (ErrorKind::Unavailable, "; update the NVIDIA driver, with its PTX compiler"),
            223 => (ErrorKind::Unavailable, "; unset CUDA_DISABLE_PTX_JIT"),
            701 => (ErrorKind::Limit, "; use fewer threads in a block"),
            226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 810 | 911 => {
                (ErrorKind::Device, "; CUDA cannot be used again in this process")
            }
            _ => (ErrorKind::Device, ""),
        };
        Error { kind, message: format!("{function} failed with {name} ({status}): {meaning}{advice}") }
    }

    pub fn device(&self, ordinal: i32) -> Result<i32> {
        let mut device = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self.cuDeviceGet(&mut device, ordinal))? };
        Ok(device)
    }

    pub fn attribute(&self, device: i32, attribute: Attribute) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self.cuDeviceGetAttribute(&mut value, attribute, device))? };
        Ok(value as u32)
    }
}
