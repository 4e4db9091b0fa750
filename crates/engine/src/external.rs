//! Calling extern stages: C functions that take `halide_buffer_t`s.

use std::collections::{BTreeMap, HashMap};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Mutex;

use kallitype_ir::{ExternParameter, Module, Result, Service, Type, error};
use kallitype_runtime::{BufferArgument, Dim, Dims, lock};

use crate::context::Exchange;
use crate::mirror::{Mirror, Work};
use crate::{IntoCompilerError, element_type};

/// Under the x86-64 System V and AArch64 conventions, integers and floats fill separate registers and the caller
/// cleans up. So any function with at most this many of each can be called through one signature.
const MOST_INTEGERS: usize = if cfg!(all(target_arch = "aarch64", target_vendor = "apple")) { 8 } else { 24 };
const MOST_FLOATS: usize = 8;
const CONVENTION_IS_KNOWN: bool = cfg!(all(unix, any(target_arch = "x86_64", target_arch = "aarch64")));

/// A flag of `halide_buffer_t`.
const DEVICE_DIRTY: u64 = 2;

static REGISTERED: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

/// Makes a function known to extern stages that are compiled from now on. Others are sought among the symbols that
/// the process exports.
///
/// # Safety
/// It is a C function that lives as long as they do, and takes the arguments that they pass.
pub unsafe fn register_extern(name: &str, function: *const c_void) {
    lock(&REGISTERED).insert(name.into(), function.expose_provenance());
}

/// `halide_buffer_t`.
#[repr(C)]
#[derive(Debug)]
pub struct RawBuffer {
    pub device: u64,
    pub device_interface: *const c_void,
    /// Null in a bounds query, and for a stage on a device.
    pub host: *mut u8,
    pub flags: u64,
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
    pub dimensions: i32,
    pub dim: *mut RawDim,
    pub padding: *mut c_void,
}

/// `halide_dimension_t`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RawDim {
    pub min: i32,
    pub extent: i32,
    pub stride: i32,
    pub flags: u32,
}

/// The addresses of a module's functions, by the position of their services.
pub(crate) struct Externs(HashMap<usize, usize>);

fn find(function: &str) -> Option<usize> {
    let registered = lock(&REGISTERED).get(function).copied();
    #[cfg(unix)]
    // SAFETY: only the address is taken.
    let registered =
        registered.or_else(|| Some(*unsafe { libloading::os::unix::Library::this().get(function.as_bytes()) }.ok()?));
    registered
}

impl Externs {
    pub fn new(module: &Module) -> Result<Self> {
        let mut addresses = HashMap::new();
        for (position, service) in module.services.iter().enumerate() {
            let Service::Extern { function, label, parameters, location, .. } = service else { continue };
            let floats =
                parameters.iter().filter(|each| matches!(each, ExternParameter::Scalar(ty) if ty.is_float())).count();
            let refusal = match find(function) {
                _ if !CONVENTION_IS_KNOWN => error!(Target, "{label} is extern, which needs Unix on x86-64 or AArch64"),
                _ if floats > MOST_FLOATS || parameters.len() - floats > MOST_INTEGERS => error!(
                    Limit,
                    "the extern Func {label} may have at most {MOST_FLOATS} float arguments and {MOST_INTEGERS} others"
                ),
                None => error!(
                    Algorithm,
                    "{label} is computed by the C function {function}, which is not in this process; load its library \
                     with RTLD_GLOBAL first"
                ),
                Some(address) => {
                    addresses.insert(position, address);
                    continue;
                }
            };
            return Err(refusal.at(location));
        }
        Ok(Self(addresses))
    }

    /// # Safety
    /// The arguments are as [`Service::Extern`] describes, and the function takes them.
    pub unsafe fn call(
        &self,
        module: &Module,
        service: usize,
        mut work: Option<Work<'_>>,
        mut args: Exchange,
    ) -> Result<()> {
        let Service::Extern { label, parameters, query, location, .. } = &module.services[service] else {
            return Err(error!(Internal, "a query names a service that is not extern"));
        };
        let (mut integers, mut floats, mut lent) = (Vec::new(), Vec::new(), Vec::new());
        // Never grown past this, so the addresses of its elements stay valid.
        let mut buffers = Vec::with_capacity(parameters.len());
        for parameter in parameters {
            let (array, host, dims) = match *parameter {
                ExternParameter::Scalar(ty) => {
                    if ty.is_float() {
                        floats.push(f64::from_bits(args.next()))
                    } else {
                        integers.push(args.next())
                    }
                    continue;
                }
                ExternParameter::Array(array) if *query => {
                    (array, null_mut(), (0..array.rank).map(|_| args.range()).collect::<Result<Dims>>()?)
                }
                ExternParameter::Array(array) if let Some(work) = &mut work => {
                    let (mirror, offset, dims) = args.layout(array)?;
                    // SAFETY: by this function's contract.
                    let whole = work.add(unsafe { Mirror::from_handle(mirror) }, array.written)?;
                    lent.push(BufferArgument { offset: whole.offset.wrapping_add(offset), ..whole });
                    (array, null_mut(), dims)
                }
                ExternParameter::Array(array) => {
                    // SAFETY: by this function's contract.
                    let view = unsafe { args.array(array)? };
                    (array, view.address(), view.dims().into())
                }
            };
            let too_far = || error!(Limit, "the extern Func {label} would need a stride past 32 bits").at(location);
            let (buffer, _) = buffers.push_mut(raw_buffer(array.ty, host, &dims).ok_or_else(too_far)?);
            integers.push(std::ptr::from_mut(buffer).expose_provenance() as u64);
        }
        let mut status = 0;
        let mut run = |handles: &[u64]| {
            for ((buffer, _), handle) in buffers.iter_mut().zip(handles) {
                (buffer.device, buffer.flags) = (*handle, DEVICE_DIRTY);
            }
            // SAFETY: by this function's contract; `new` checked the numbers of arguments.
            status = unsafe { invoke(self.0[&service], &integers, &floats) };
        };
        match work {
            Some(work) => {
                // SAFETY: the work keeps the memory alive.
                unsafe { work.device.lend(&lent, &mut run) }.about(label)?;
                work.queued()?;
            }
            None => run(&[]),
        }
        if status != 0 {
            let what = if *query { "bounds query" } else { "function" };
            return Err(error!(Run, "the {what} of the extern Func {label} gave the error code {status}").at(location));
        }
        if *query {
            let dims = buffers.iter().flat_map(|(_, dims)| dims);
            args.reply(dims.flat_map(|dim| [dim.min as u64, dim.extent as u64]));
        }
        Ok(())
    }
}

/// A buffer and the dimensions that it points to, if its strides fit.
fn raw_buffer(ty: Type, host: *mut u8, dims: &[Dim]) -> Option<(RawBuffer, Vec<RawDim>)> {
    let raw =
        |dim: &Dim| Some(RawDim { min: dim.min, extent: dim.extent, stride: dim.stride.try_into().ok()?, flags: 0 });
    let (mut dims, ty) = (dims.iter().map(raw).collect::<Option<Vec<_>>>()?, element_type(ty));
    let buffer = RawBuffer {
        device: 0,
        device_interface: null_mut(),
        host,
        flags: 0,
        code: ty.code as u8,
        bits: ty.bits,
        lanes: 1,
        dimensions: dims.len() as i32,
        dim: dims.as_mut_ptr(),
        padding: null_mut(),
    };
    Some((buffer, dims))
}

unsafe fn invoke(address: usize, integers: &[u64], floats: &[f64]) -> i32 {
    macro_rules! call {
        ($($float:literal)*; $($integer:literal)*) => {{
            type Function = unsafe extern "C" fn($(call!(f64, $float),)* $(call!(u64, $integer),)*) -> i32;
            // SAFETY: the function ignores the registers and stack slots that it has no parameter for.
            unsafe {
                std::mem::transmute::<usize, Function>(address)(
                    $(floats.get($float).copied().unwrap_or(0.0),)* $(integers.get($integer).copied().unwrap_or(0),)*
                )
            }
        }};
        ($ty:ty, $position:literal) => { $ty };
    }
    call!(0 1 2 3 4 5 6 7; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23)
}
