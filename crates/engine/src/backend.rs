//! The one place that knows which back ends there are.

use std::sync::{Arc, Once};

use kallitype_ir::{self as ir, DeviceApi, Feature, Module, Result, Target, error};
use kallitype_lang::plan::Plan;
use kallitype_llvm::{self as llvm, Dump, JitCode, Source};
use kallitype_runtime::{self as runtime, Device, Driver, Kernel};

use crate::disk::{self, PipelineEntry};
use crate::gpu::Kernels;
use crate::layout::DeviceArgument;
use crate::memoize::Memoized;
use crate::{IntoCompilerError, dump};

/// A module's machine code.
pub(crate) struct Code {
    pub host: JitCode,
    pub gpu: Kernels,
    pub memoized: Memoized,
    /// The arguments that no kernel touches.
    pub host_buffers: Vec<usize>,
    pub device_arguments: Vec<DeviceArgument>,
}

/// Lowers a plan for any target, and compiles nothing.
pub fn lower(plan: &Plan, target: &Target) -> Result<Module> {
    let (plan, _) = crate::lookup::separate(plan)?;
    let module = dump::timed("lowering", || kallitype_lower::lower(&plan, target))?;
    dump::show("stmt", || Ok(module.to_string()))?;
    Ok(module)
}

impl Code {
    /// Compiles a module, and keeps it in `entry`.
    pub fn compile(module: &Module, entry: Option<&PipelineEntry>) -> Result<Self> {
        dump::show("llvm", || llvm::dump(module, Dump::LlvmIr))?;
        dump::show("asm", || llvm::dump(module, Dump::Assembly))?;
        let host = dump::timed("host code", || {
            let (objects, key) = disk::compile(&Source::host(module)?)?;
            entry.zip(key).inspect(|(entry, key)| entry.keep(module, *key));
            JitCode::link(&objects)
        })?;
        Self::new(module, host)
    }

    pub fn new(module: &Module, host: JitCode) -> Result<Self> {
        let device_arguments = DeviceArgument::all_of(module);
        let mut host_buffers: Vec<_> = (0..module.buffers.len()).collect();
        host_buffers.retain(|index| device_arguments.iter().all(|argument| argument.buffer != *index));
        Ok(Self { host, gpu: Kernels::new(module)?, memoized: Memoized::new(), host_buffers, device_arguments })
    }
}

/// Compiles kernels, of which there is at least one, for the device of their API.
pub(crate) fn load(device: &dyn Device, kernels: &[&ir::Kernel], target: &Target) -> Result<Vec<Box<dyn Kernel>>> {
    let api = kernels[0].api;
    if api.uses_wgsl() && kernels.len() > 1 {
        return kernels.iter().map(|kernel| Ok(load(device, &[kernel], target)?.remove(0))).collect();
    }
    let names: Vec<_> = (0..kernels.len()).map(llvm::kernel_name).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let missing_types: Vec<_> = device.info().missing_types.iter().copied().map(crate::scalar_type).collect();
    let source = dump::timed("kernel source", || match api {
        DeviceApi::Cuda => {
            let (ptx, _) = disk::compile(&Source::ptx(kernels, cuda_capability(device, target)?, target)?)?;
            Ok(String::from_utf8_lossy(&ptx.concat()).into_owned())
        }
        DeviceApi::OpenCl => kallitype_source::opencl(&names, kernels, &missing_types),
        _ => kallitype_source::wgsl(names[0], kernels[0], &missing_types),
    })?;
    dump::show("kernels", || Ok(source.clone()))?;
    ir::interrupt::check()?;
    dump::timed("driver", || device.load(&source, &names)).lift()
}

/// That of the card, which must have at least what the target names.
fn cuda_capability(device: &dyn Device, target: &Target) -> Result<u32> {
    let runtime::DeviceInfo { name, version: (major, minor), .. } = device.info();
    match target.cuda_capability() {
        Some(asked) if asked > major * 10 + minor => Err(error!(
            Target,
            "the target has cuda_capability_{asked}, but {name} has compute capability {major}.{minor}; leave it out"
        )),
        _ => Ok(major * 10 + minor),
    }
}

/// Registering a driver loads nothing.
fn register_built_in_drivers() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        #[cfg(feature = "cuda")]
        runtime::register_driver(runtime::unforkable(kallitype_cuda::Cuda));
        #[cfg(feature = "opencl")]
        runtime::register_driver(runtime::unforkable(kallitype_opencl::OpenCl));
        #[cfg(feature = "wgpu")]
        kallitype_wgpu::Wgpu::all().into_iter().map(runtime::unforkable).for_each(runtime::register_driver);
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
