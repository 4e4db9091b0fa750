//! DLPack's structures, and what both directions need to know of them. Dimension 0 is a tensor's last axis.

mod access;
mod export;
mod import;
mod torch;

use std::ffi::{CStr, c_void};

use kallitype_runtime::{ElementCode, ElementType};

pub use access::{check_unmoved, prepare_run, prepare_write};
pub use export::{device_of, export};
pub use import::{import, lender_of};
pub use torch::TorchTensor;

/// The version whose structures these are. Those of one major version differ only in the codes that they allow.
const VERSION: [u32; 2] = [1, 0];
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

/// What a consumer passes when it orders the work itself, for CUDA's default stream, and for each thread's own.
const NO_STREAM: i64 = -1;
const DEFAULT_STREAM: i64 = 1;
const PER_THREAD_STREAM: i64 = 2;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;

/// The code and width of each kind of element; `None` stands for the element's own width.
const CODES: [(ElementCode, u8, Option<u8>); 5] = [
    (ElementCode::UInt, 6, Some(1)),
    (ElementCode::Int, 0, None),
    (ElementCode::UInt, 1, None),
    (ElementCode::Float, 2, None),
    (ElementCode::BFloat, 4, None),
];

#[repr(C)]
struct Tensor {
    data: *mut u8,
    /// The kind of device, and its number.
    device: [i32; 2],
    rank: i32,
    ty: DataType,
    shape: *const i64,
    /// In elements. Null means that there are no gaps.
    strides: *const i64,
    byte_offset: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

impl DataType {
    fn of(ty: ElementType) -> Option<Self> {
        let (_, code, _) =
            CODES.iter().find(|(kind, _, bits)| *kind == ty.code && bits.is_none_or(|bits| bits == ty.bits))?;
        Some(Self { code: *code, bits: ty.bytes() as u8 * 8, lanes: 1 })
    }

    fn element(self) -> Option<ElementType> {
        let (code, _, bits) = CODES.iter().find(|(_, code, _)| *code == self.code)?;
        let ty = ElementType { code: *code, bits: bits.unwrap_or(self.bits) };
        let fits = self.lanes == 1 && ty.bytes() * 8 == usize::from(self.bits);
        (fits && kallitype_engine::scalar_type(ty).exists()).then_some(ty)
    }
}

#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Legacy)>,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Versioned)>,
    flags: u64,
    tensor: Tensor,
}

/// A tensor together with the way to let go of it.
trait Managed: Sized + 'static {
    /// What its capsule is called before a consumer takes it, and after.
    const NAMES: [&CStr; 2];

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)>;
}

impl Managed for Legacy {
    const NAMES: [&CStr; 2] = [c"dltensor", c"used_dltensor"];

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

impl Managed for Versioned {
    const NAMES: [&CStr; 2] = [c"dltensor_versioned", c"used_dltensor_versioned"];

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

/// # Safety
/// `managed` is alive, and is not used again.
unsafe fn delete<M: Managed>(managed: *mut M) {
    // SAFETY: by the contract.
    unsafe { (*managed).deleter().inspect(|deleter| deleter(managed)) };
}
