//! Calling extern stages: C functions that take `halide_buffer_t`s and scalars.
//!
//! Each has a signature of its own, so it is called through a [`Trampoline`] that is compiled for that signature.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use kallitype_compile::{Trampoline, given_function};
use kallitype_ir::{Array, ExternParameter, Module, Result, Service, Type, error};
use kallitype_runtime::{BufferArgument, Dim, Dims, lock};

use crate::convert::{IntoCompilerError, element_type};
use crate::exchange::Exchange;
use crate::mirror::{Mirror, Work};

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

/// An extern stage that is no C function. It gets the type and the slot of each argument, where a buffer is the handle
/// of a [`RawBuffer`], and gives zero for success.
pub type ExternStage = Arc<dyn Fn(&[Type], &[u64]) -> i32 + Send + Sync>;

thread_local!(static GIVEN: RefCell<BTreeMap<String, ExternStage>> = const { RefCell::new(BTreeMap::new()) });

/// Pipelines that `work`, which must not unwind, compiles on this thread find these `stages` first.
pub fn with_extern_stages<T>(stages: BTreeMap<String, ExternStage>, work: impl FnOnce() -> T) -> T {
    let outer = GIVEN.replace(stages);
    let result = work();
    GIVEN.set(outer);
    result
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

/// A module's extern functions, by the position of their services.
pub(crate) struct Externs(HashMap<usize, Function>);

enum Function {
    C { address: usize, trampoline: Arc<Trampoline> },
    Given { stage: ExternStage, types: Vec<Type> },
}

/// A buffer, with the dimensions that it points to.
struct Descriptor {
    buffer: RawBuffer,
    dims: Vec<RawDim>,
}

/// What is passed for one parameter.
enum Passed {
    /// As in a slot.
    Scalar(u64),
    Buffer(Descriptor),
}

impl Externs {
    pub fn new(module: &Module) -> Result<Self> {
        let mut functions: HashMap<usize, Function> = HashMap::new();
        let mut trampolines: Vec<Arc<Trampoline>> = Vec::new();
        for (position, service) in module.services.iter().enumerate() {
            let Service::Extern { function, label, parameters, location, .. } = service else { continue };
            let types: Vec<Type> = parameters.iter().map(c_type).collect();
            if let Some(stage) = GIVEN.with_borrow(|stages| stages.get(function).cloned()) {
                functions.insert(position, Function::Given { stage, types });
                continue;
            }
            let Some(address) = find(function) else {
                let missing = error!(
                    Algorithm,
                    "{label} is computed by the C function {function}, which is not in this process; export it, or load \
                     its library with RTLD_GLOBAL first"
                );
                return Err(missing.at(location));
            };
            let trampoline = match trampolines.iter().find(|known| known.parameters() == types) {
                Some(known) => known.clone(),
                None => Arc::new(Trampoline::new(types)?),
            };
            trampolines.push(trampoline.clone());
            functions.insert(position, Function::C { address, trampoline });
        }
        Ok(Self(functions))
    }

    /// `work` is given for a stage on a device.
    ///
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
        let mut passed = Vec::new();
        let mut on_device = Vec::new();
        for parameter in parameters {
            let array = match *parameter {
                ExternParameter::Scalar(_) => {
                    passed.push(Passed::Scalar(args.next()));
                    continue;
                }
                ExternParameter::Array(array) => array,
            };
            let descriptor = if *query {
                let region = (0..array.rank).map(|_| args.range()).collect::<Result<Dims>>()?;
                Descriptor::new(array, null_mut(), &region)
            } else if let Some(work) = &mut work {
                let layout = args.layout(array)?;
                // SAFETY: by this function's contract.
                let whole = work.add(unsafe { Mirror::from_handle(layout.buffer) }, array.written)?;
                on_device.push(BufferArgument { offset: whole.offset.wrapping_add(layout.offset), ..whole });
                Descriptor::new(array, null_mut(), &layout.dims)
            } else {
                // SAFETY: by this function's contract.
                let view = unsafe { args.array(array)? };
                Descriptor::new(array, view.address(), view.dims())
            };
            let too_far = || error!(Limit, "the extern Func {label} would need a stride past 32 bits").at(location);
            passed.push(Passed::Buffer(descriptor.ok_or_else(too_far)?));
        }

        let mut status = 0;
        let mut invoke = |device_handles: &[u64]| {
            for (descriptor, handle) in descriptors(&mut passed).zip(device_handles) {
                descriptor.buffer.device = *handle;
                descriptor.buffer.flags = DEVICE_DIRTY;
            }
            // SAFETY: by this function's contract.
            status = unsafe { self.0[&service].call(&mut passed) };
        };
        match work {
            Some(work) => {
                // SAFETY: the work keeps the memory alive.
                unsafe { work.device.lend(&on_device, &mut invoke) }.about(label)?;
                work.queued()?;
            }
            None => invoke(&[]),
        }
        if status != 0 {
            let what = if *query { "bounds query" } else { "function" };
            return Err(error!(Run, "the {what} of the extern Func {label} gave the error code {status}").at(location));
        }
        if *query {
            let dims = descriptors(&mut passed).flat_map(|descriptor| &descriptor.dims);
            args.reply(dims.flat_map(|dim| [dim.min as u64, dim.extent as u64]));
        }
        Ok(())
    }
}

fn find(function: &str) -> Option<usize> {
    given_function(function).or_else(|| lock(&REGISTERED).get(function).copied()).or_else(|| exported(function))
}

#[cfg(unix)]
fn exported(function: &str) -> Option<usize> {
    // SAFETY: only the address is taken.
    let symbol = unsafe { libloading::os::unix::Library::this().get(function.as_bytes()) };
    Some(*symbol.ok()?)
}

/// Other systems have no one list of what a process exports.
#[cfg(not(unix))]
fn exported(_: &str) -> Option<usize> {
    None
}

fn c_type(parameter: &ExternParameter) -> Type {
    match parameter {
        ExternParameter::Scalar(ty) => *ty,
        ExternParameter::Array(_) => Type::HANDLE,
    }
}

fn descriptors(passed: &mut [Passed]) -> impl Iterator<Item = &mut Descriptor> {
    passed.iter_mut().filter_map(|argument| match argument {
        Passed::Scalar(_) => None,
        Passed::Buffer(descriptor) => Some(descriptor),
    })
}

impl Function {
    /// # Safety
    /// The function has the signature that its stage declares, and may be called with these arguments.
    unsafe fn call(&self, passed: &mut [Passed]) -> i32 {
        let mut slots = Vec::with_capacity(passed.len());
        for argument in passed {
            slots.push(match argument {
                Passed::Scalar(slot) => *slot,
                Passed::Buffer(descriptor) => (&raw mut descriptor.buffer).expose_provenance() as u64,
            });
        }
        match self {
            // SAFETY: by this function's contract. The descriptors are borrowed until the call returns.
            Self::C { address, trampoline } => unsafe {
                trampoline.call(std::ptr::with_exposed_provenance(*address), &slots)
            },
            Self::Given { stage, types } => stage(types, &slots),
        }
    }
}

impl Descriptor {
    /// Nothing if a stride does not fit.
    fn new(array: Array, host: *mut u8, shape: &[Dim]) -> Option<Self> {
        let mut dims = Vec::new();
        for dim in shape {
            dims.push(RawDim { min: dim.min, extent: dim.extent, stride: dim.stride.try_into().ok()?, flags: 0 });
        }
        let ty = element_type(array.ty);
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
        Some(Self { buffer, dims })
    }
}
