//! What a pipeline with kernels needs besides its host code: their sources, and the runtime for its devices.

use std::hash::{DefaultHasher, Hash, Hasher};

use kallitype_engine::compile_cached;
use kallitype_ir::{Arch, DeviceApi, Feature, Kernel, Module, Os, Result, Service, Target, error};
use kallitype_llvm::{Source, kernel_name};

use crate::parts::Part;
use crate::text::{c_string, join};

/// The oldest cards that there is PTX for. A driver compiles it for any later one.
const OLDEST_CUDA_CAPABILITY: u32 = 50;

const DRIVER: &str = concat!(include_str!("../runtime/device.h"), include_str!("../runtime/gpu/driver.h"));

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

/// The first file of each is its public header.
static DRIVERS: [(DeviceApi, Part); 2] = [
    (
        DeviceApi::Cuda,
        Part {
            name: "cuda",
            files: &[include_str!("../runtime/gpu/cuda.h"), DRIVER, include_str!("../runtime/gpu/cuda.c")],
        },
    ),
    (
        DeviceApi::OpenCl,
        Part {
            name: "opencl",
            files: &[include_str!("../runtime/gpu/opencl.h"), DRIVER, include_str!("../runtime/gpu/opencl.c")],
        },
    ),
];

fn driver(api: DeviceApi, target: &Target) -> Result<&'static Part> {
    let refusal =
        |why: &str| error!(Target, "{} cannot be compiled ahead of time for {target}: {why}", Feature::of_api(api));
    let (_, part) = DRIVERS
        .iter()
        .find(|(known, _)| *known == api)
        .ok_or_else(|| refusal("use cuda or opencl, or compile just in time"))?;
    if target.arch == Arch::Wasm {
        return Err(refusal("WebAssembly cannot load a driver"));
    }
    if target.bits != 64 && (api == DeviceApi::Cuda || target.os == Os::Windows) {
        return Err(refusal("its driver needs a target of 64 bits"));
    }
    Ok(part)
}

/// The parts of the runtime that the target's devices need.
pub fn parts(target: &Target) -> Result<Vec<&'static Part>> {
    let mut parts = target.gpu_apis().map(|api| driver(api, target)).collect::<Result<Vec<_>>>()?;
    parts.extend((!parts.is_empty()).then_some(&GPU));
    Ok(if target.has(Feature::NoRuntime) { Vec::new() } else { parts })
}

/// The declarations of what a program can do with the devices of any of these targets.
pub fn headers(targets: &[&Target]) -> String {
    let wanted = DRIVERS.iter().filter(|(api, _)| targets.iter().any(|target| target.has_api(*api)));
    wanted.map(|(_, part)| part.files[0]).collect()
}

/// C that goes before a variant's server, and its `finish` function or `NULL`.
pub fn declarations(module: &Module) -> (&'static str, &'static str) {
    if module.target.default_gpu_api().is_some() { (DRIVER, "kallitype_drop_mirrors") } else { ("", "NULL") }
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
            let (title, bits) = (c_string(label), ty.bits);
            format!("return kallitype_mirror_intermediate(kt_call, {title}, {bits}, {rank}, {on_host}, kt_slots);")
        }
        Service::DropMirror => "return kallitype_drop_mirror(kt_call, kt_slots);".into(),
        Service::UseOnHost { write } => format!("return kallitype_use_on_host(kt_call, {write}, kt_slots);"),
        Service::Launch { forms } => launch(forms.iter().map(|form| &module.kernels[*form]).collect(), &module.target)?,
        other => return Err(error!(Internal, "nothing serves {other:?} ahead of time")),
    })
}

fn launch(forms: Vec<&Kernel>, target: &Target) -> Result<String> {
    let (first, mut text, mut rows) = (forms[0], String::new(), Vec::new());
    driver(first.api, target)?;
    for (at, form) in forms.iter().enumerate() {
        let (source, mut key) = (source(form, target)?, DefaultHasher::new());
        source.hash(&mut key);
        let alignments = join(form.buffers.iter().map(|buffer| buffer.align.max(1)));
        let lines: Vec<_> = source.split_inclusive('\n').map(c_string).collect();
        text += &format!("static const uint8_t kt_alignments{at}[] = {{{alignments}}};\n");
        rows.push(format!("{{{:#x}ull,\n{},\nkt_alignments{at}}}", key.finish(), lines.join("\n")));
    }
    let (title, api) = (c_string(&format!("the kernel of {}", first.label)), interface(first.api));
    let counts = join([forms.len(), first.buffers.len(), first.scalars.len()]);
    Ok(format!(
        "{text}static const kallitype_form kt_forms[] = {{{}}};
static const bool kt_written[] = {{{}}};
static const kallitype_kernel kt_kernel = {{{title}, {api}, {counts}, kt_forms, kt_written}};
return kallitype_launch(kt_call, &kt_kernel, kt_slots);",
        join(rows),
        join(first.buffers.iter().map(|buffer| buffer.written))
    ))
}

/// Each form is a module of its own, so that a driver compiles only those that are used.
fn source(kernel: &Kernel, target: &Target) -> Result<String> {
    if kernel.api == DeviceApi::OpenCl {
        return kallitype_source::opencl(&[&kernel_name(0)], &[kernel], &[]);
    }
    let capability = target.cuda_capability().unwrap_or(0).max(OLDEST_CUDA_CAPABILITY);
    Ok(String::from_utf8_lossy(&compile_cached(&Source::ptx(&[kernel], capability, target)?)?.concat()).into_owned())
}
