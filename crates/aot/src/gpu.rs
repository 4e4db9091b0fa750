//! What a pipeline with kernels needs besides its host code: their sources, and the runtime for its devices.

use std::hash::{DefaultHasher, Hash, Hasher};

use kallitype_compile::{Capabilities, kernel_source};
use kallitype_ir::{Arch, DeviceApi, Feature, Kernel, Module, Os, Result, Service, Target, error};

use crate::parts::Part;
use crate::text::{c_string, join};

/// The oldest cards that there is PTX for. A driver compiles it for any later one.
const OLDEST_CUDA_CAPABILITY: u32 = 50;

/// The declarations that C needs to use a device.
pub const DRIVER: &str = concat!(include_str!("../runtime/device.h"), include_str!("../runtime/gpu/driver.h"));

static GPU: Part = Part {
    name: "gpu",
    files: &[
        DRIVER,
        include_str!("../runtime/gpu/session.c"),
        include_str!("../runtime/gpu/transfer.c"),
        include_str!("../runtime/gpu/operations.c"),
        include_str!("../runtime/gpu/mirror.c"),
        include_str!("../runtime/gpu/launch.c"),
    ],
};

/// The first file of each of these is its public header.
static CUDA: Part = Part {
    name: "cuda",
    files: &[include_str!("../runtime/gpu/cuda.h"), DRIVER, include_str!("../runtime/gpu/cuda.c")],
};
static OPENCL: Part = Part {
    name: "opencl",
    files: &[include_str!("../runtime/gpu/opencl.h"), DRIVER, include_str!("../runtime/gpu/opencl.c")],
};
static VULKAN: Part = Part {
    name: "vulkan",
    files: &[
        include_str!("../runtime/gpu/vulkan.h"),
        DRIVER,
        include_str!("../runtime/gpu/vulkan_api.c"),
        include_str!("../runtime/gpu/vulkan_device.c"),
        include_str!("../runtime/gpu/vulkan.c"),
    ],
};

fn driver(api: DeviceApi, target: &Target) -> Result<&'static Part> {
    let refusal =
        |why: &str| error!(Target, "{} cannot be compiled ahead of time for {target}: {why}", Feature::of_api(api));
    let part = match api {
        DeviceApi::Cuda => &CUDA,
        DeviceApi::OpenCl => &OPENCL,
        DeviceApi::Vulkan => &VULKAN,
        _ => return Err(refusal("use cuda, opencl or vulkan, or compile just in time")),
    };
    if target.arch == Arch::Wasm {
        return Err(refusal("WebAssembly cannot load a driver"));
    }
    if target.bits != 64 && (api != DeviceApi::OpenCl || target.os == Os::Windows) {
        return Err(refusal("its driver needs a target of 64 bits"));
    }
    Ok(part)
}

/// The parts of the runtime that the target's devices need.
pub fn parts(target: &Target) -> Result<Vec<&'static Part>> {
    let mut parts = target.gpu_apis().map(|api| driver(api, target)).collect::<Result<Vec<_>>>()?;
    if !parts.is_empty() {
        parts.push(&GPU);
    }
    Ok(if target.has(Feature::NoRuntime) { Vec::new() } else { parts })
}

/// The declarations of what a program can do with the devices of any of these targets.
pub fn headers(targets: &[&Target]) -> String {
    let mut text = String::new();
    for (api, part) in [(DeviceApi::Cuda, &CUDA), (DeviceApi::OpenCl, &OPENCL), (DeviceApi::Vulkan, &VULKAN)] {
        if targets.iter().any(|target| target.has_api(api)) {
            text += part.files[0];
        }
    }
    text
}

/// The function that gives an API's interface.
pub fn interface(api: DeviceApi) -> String {
    format!("kallitype_{}", Feature::of_api(api))
}

/// C that serves one of the module's mirrors or launches, from `kt_call` and `kt_slots`, and returns.
pub fn statements(module: &Module, service: &Service) -> Result<String> {
    Ok(match service {
        Service::MirrorArgument { buffer, overwritten, .. } => {
            format!("return kallitype_mirror_argument(kt_call, {buffer}, {overwritten}, kt_slots);")
        }
        Service::Mirror { label, ty, rank, on_host } => {
            let title = c_string(label);
            let bits = ty.bits;
            format!("return kallitype_mirror_intermediate(kt_call, {title}, {bits}, {rank}, {on_host}, kt_slots);")
        }
        Service::DropMirror => "return kallitype_drop_mirror(kt_call, kt_slots);".into(),
        Service::UseOnHost { write } => format!("return kallitype_use_on_host(kt_call, {write}, kt_slots);"),
        Service::Launch { forms } => launch(forms.iter().map(|form| &module.kernels[*form]).collect(), &module.target)?,
        other => return Err(error!(Internal, "nothing serves {other:?} ahead of time")),
    })
}

fn launch(forms: Vec<&Kernel>, target: &Target) -> Result<String> {
    let first = forms[0];
    driver(first.api, target)?;
    let cuda_capability = target.cuda_capability().unwrap_or(0).max(OLDEST_CUDA_CAPABILITY);
    let mut text = String::new();
    let mut rows = Vec::new();
    for (at, &form) in forms.iter().enumerate() {
        // Each form is a module of its own, so that a driver compiles only those that are used.
        let source = kernel_source(&[form], target, Capabilities { cuda_capability, ..Default::default() })?.text;
        let mut key = DefaultHasher::new();
        source.hash(&mut key);
        let alignments = join(form.buffers.iter().map(|buffer| buffer.align.max(1)));
        text += &format!("static const uint8_t kt_alignments{at}[] = {{{alignments}}};\n");
        let source = if form.api == DeviceApi::Vulkan {
            let words = spirv(&source, form)?;
            text += &format!("static const uint32_t kt_words{at}[] = {{{}, {}}};\n", words.len(), join(&words));
            format!("(const char *)kt_words{at}")
        } else {
            source.split_inclusive('\n').map(c_string).collect::<Vec<_>>().join("\n")
        };
        rows.push(format!("{{{:#x}ull,\n{source},\nkt_alignments{at}}}", key.finish()));
    }
    let title = c_string(&format!("the kernel of {}", first.label));
    let api = interface(first.api);
    let counts = join([forms.len(), first.buffers.len(), first.scalars.len()]);
    // The profiler gives a kernel's time to the Func that the host is in meanwhile.
    let wait =
        if target.is_profiled() { format!("kallitype_wait(kt_call->user_context, {api}())") } else { "0".into() };
    Ok(format!(
        "{text}static const kallitype_form kt_forms[] = {{{}}};
static const bool kt_written[] = {{{}}};
static const kallitype_kernel kt_kernel = {{{title}, {api}, {counts}, kt_forms, kt_written}};
int32_t kt_status = kallitype_launch(kt_call, &kt_kernel, kt_slots);
return kt_status ? kt_status : {wait};",
        join(rows),
        join(first.buffers.iter().map(|buffer| buffer.written))
    ))
}

#[cfg(feature = "wgpu")]
fn spirv(wgsl: &str, kernel: &Kernel) -> Result<Vec<u32>> {
    kallitype_wgpu::spirv(wgsl, kernel.buffers.len())
        .map_err(|cause| error!(Internal, "the kernel of {} has no SPIR-V: {cause}", kernel.label))
}

#[cfg(not(feature = "wgpu"))]
fn spirv(_: &str, _: &Kernel) -> Result<Vec<u32>> {
    Err(error!(Target, "this build of Kallitype cannot compile for vulkan; turn on its cargo feature `wgpu`"))
}
