//! The one place that knows which back ends there are.

use std::ffi::c_void;
use std::sync::{Arc, Once};

use kallitype_ir::{self as ir, DeviceApi, Feature, Module, Result, Service, Target, error};
use kallitype_lang::plan::Plan;
use kallitype_runtime::{self as runtime, Device, Driver, Kernel};

use crate::IntoCompilerError;
use crate::external::Externs;
use crate::gpu::Kernels;
use crate::memoize::Memoized;

/// A module's machine code.
pub(crate) struct Code {
    pub gpu: Kernels,
    pub externs: Externs,
    pub memoized: Memoized,
    /// The arguments that no kernel touches.
    pub host_buffers: Vec<usize>,
}

pub(crate) fn lower(_: &Plan, _: &Target) -> Result<Module> {
    Err(error!(Internal, "lowering is not linked in"))
}

pub(crate) fn guarded(_: &Plan) -> Option<Plan> {
    None
}

impl Code {
    pub fn new(module: &Module) -> Result<Self> {
        let mirrored = |index: &usize| {
            module
                .services
                .iter()
                .any(|service| matches!(service, Service::MirrorArgument { buffer, .. } if buffer == index))
        };
        let host_buffers = (0..module.buffers.len()).filter(|index| !mirrored(index)).collect();
        Ok(Self { gpu: Kernels::new(module)?, externs: Externs::new(module)?, memoized: Memoized::new(), host_buffers })
    }

    pub fn entry(&self) -> unsafe extern "C" fn(*mut c_void, *const u64) -> i32 {
        unreachable!()
    }
}

/// Compiles kernels, which are all for the API of `device`.
pub(crate) fn load(_: &dyn Device, _: &[&ir::Kernel], _: &Target) -> Result<Vec<Box<dyn Kernel>>> {
    Err(error!(Internal, "no kernel compiler is linked in"))
}

/// Registering a driver loads nothing.
fn register_built_in_drivers() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        #[cfg(feature = "cuda")]
        runtime::register_driver(Arc::new(kallitype_cuda::Cuda));
    });
}

/// Adds a driver. Pipelines compiled from now on use it in place of any other for the same API.
pub fn register_driver(driver: Arc<dyn Driver>) {
    register_built_in_drivers();
    runtime::register_driver(driver);
}

/// The drivers that this build has, and those that were added.
pub fn drivers() -> Vec<Arc<dyn Driver>> {
    register_built_in_drivers();
    runtime::drivers()
}

/// The device that pipelines use for an API.
pub fn device(api: DeviceApi) -> Result<Arc<dyn Device>> {
    register_built_in_drivers();
    runtime::device(Feature::of_api(api).name()).lift()
}

/// Gives back the memory that the host and each device keep between calls.
pub fn release_cached_memory() {
    runtime::release_cached_memory();
    runtime::open_devices().iter().for_each(|device| device.release_cached_memory());
}
