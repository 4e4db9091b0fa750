//! The text that a GPU's driver is given. This is the one place that knows which back end serves which API.

use kallitype_ir::{DeviceApi, Kernel, Result, Target, Type};
use kallitype_llvm::{Source, kernel_name};

use crate::cache::compile_source;
use crate::dump::{Dump, Topic, timed};

/// What the text depends on, of the device that is to run it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capabilities<'a> {
    /// Such as 86 for 8.6. Only CUDA kernels depend on it.
    pub cuda_capability: u32,
    pub missing_types: &'a [Type],
    /// Only WGSL depends on it.
    pub has_16_bit_memory: bool,
}

pub struct KernelSource {
    pub text: String,
    /// What each kernel is called in the text.
    pub names: Vec<String>,
}

/// One module of PTX, OpenCL C or WGSL. There is at least one kernel, all have the same API, and WGSL takes only one.
pub fn kernel_source(kernels: &[&Kernel], target: &Target, device: Capabilities<'_>) -> Result<KernelSource> {
    let dump = Dump::from_environment()?;
    let names: Vec<String> = (0..kernels.len()).map(kernel_name).collect();
    let text = timed("kernel source", || match kernels[0].api {
        DeviceApi::Cuda => {
            let ptx = compile_source(&Source::ptx(kernels, device.cuda_capability, target)?)?;
            Ok(String::from_utf8_lossy(&ptx.concat()).into_owned())
        }
        DeviceApi::OpenCl => {
            let names: Vec<&str> = names.iter().map(String::as_str).collect();
            kallitype_source::opencl(&names, kernels, device.missing_types)
        }
        _ => kallitype_source::wgsl(&names[0], kernels[0], device.missing_types, device.has_16_bit_memory),
    })?;
    if dump.wants(Topic::Kernels) {
        eprintln!("{text}");
    }
    Ok(KernelSource { text, names })
}
