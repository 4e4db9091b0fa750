//! Which target a call means, and what Halide lets a program ask of one.

use std::fmt::Write;

use kallitype_engine as engine;
use kallitype_ir::{Arch, DeviceApi, Feature, Os, Result, Target, Type, error};

use crate::enumeration::Enumeration;
use crate::enums::{Device, DeviceAPI};

/// Halide's `Target()`, which stands for the one that the environment names.
pub const UNSPECIFIED: Target = Target::new(Arch::Unknown, 0, Os::Unknown);

pub fn specified(target: Option<&Target>) -> Option<&Target> {
    target.filter(|target| target.arch != Arch::Unknown)
}

/// The target for code that runs now: the one given, or else `HL_JIT_TARGET`, or else the host.
pub fn or_jit(target: Option<&Target>) -> Result<Target> {
    specified(target).cloned().map_or_else(Target::jit_from_environment, Ok)
}

/// The target for files: the one given, or else `HL_TARGET`, or else the host.
pub fn or_ahead(target: Option<&Target>) -> Result<Target> {
    specified(target).cloned().map_or_else(Target::from_environment, Ok)
}

/// A target on which every schedule can be planned, for questions whose answers do not depend on it.
pub(crate) fn with_every_gpu() -> Result<Target> {
    let mut target = Target::from_environment()?.without(Feature::UserContext);
    for member in DeviceAPI::MEMBERS {
        if let Device::Gpu(api) = member.value {
            target.set(Feature::of_api(api), true);
        }
    }
    Ok(target)
}

const ARM_VERSIONS: [Feature; 10] = {
    use Feature::*;
    [ArmV8a, ArmV81a, ArmV82a, ArmV83a, ArmV84a, ArmV85a, ArmV86a, ArmV87a, ArmV88a, ArmV89a]
};

/// A target with each device of any of `targets`, the oldest version of ARM, and otherwise only the features of all.
pub fn common(targets: &[Target]) -> Result<Target> {
    let mut common = targets.last().ok_or_else(|| error!(Target, "a runtime needs at least one target"))?.clone();
    if targets.iter().any(|each| each.arch != common.arch || each.bits != common.bits || each.os != common.os) {
        let listed: Vec<String> = targets.iter().map(Target::to_string).collect();
        return Err(error!(Target, "the targets {} differ in architecture, bits or system", listed.join(", ")));
    }
    for &feature in Feature::ALL {
        let is_device = DeviceAPI::MEMBERS.iter().any(|member| feature_for(member.value) == Some(feature));
        let count = targets.iter().filter(|each| each.lists(feature)).count();
        let is_shared = count > 0 && targets.iter().all(|each| each.has(feature));
        common.set(feature, if is_device { count > 0 } else { is_shared });
    }
    if let Some(oldest) = ARM_VERSIONS.iter().position(|version| common.lists(*version)) {
        for later in &ARM_VERSIONS[oldest + 1..] {
            common.set(*later, false);
        }
    }
    Ok(common)
}

/// The feature that turns on `device`, if it needs one.
pub fn feature_for(device: Device) -> Option<Feature> {
    match device {
        Device::Gpu(api) => Some(Feature::of_api(api)),
        Device::Hexagon => Some(Feature::Hvx),
        Device::None | Device::Host | Device::DefaultGpu => None,
    }
}

/// The API that a directive or an extern stage names, where `None` is the target's default.
pub(crate) fn named_api(device: Device) -> Result<Option<DeviceApi>> {
    match device {
        Device::Gpu(api) => Ok(Some(api)),
        Device::DefaultGpu => Ok(None),
        Device::Hexagon => Err(error!(Target, "DeviceAPI.Hexagon is not supported: there is no Hexagon back end")),
        Device::None | Device::Host => Err(error!(Target, "DeviceAPI.{} is not a GPU API", device.member_name())),
    }
}

/// The API that `device` means on `target`.
pub fn gpu_api(target: Option<&Target>, device: Device) -> Result<DeviceApi> {
    if let Device::Gpu(api) = device {
        return Ok(api);
    }
    let target = or_jit(target)?;
    match target.default_gpu_api() {
        Some(api) if device == Device::DefaultGpu => Ok(api),
        _ => {
            let device = device.member_name();
            Err(error!(
                Target,
                "DeviceAPI.{device} names no GPU on the target {target}; use a target such as host-cuda"
            ))
        }
    }
}

pub fn supports_device(target: &Target, device: Device) -> bool {
    match device {
        Device::DefaultGpu => target.default_gpu_api().is_some(),
        _ => feature_for(device).is_none_or(|feature| target.lists(feature)),
    }
}

/// Whether the target's features allow `ty` on `device`; if that is no GPU, on every GPU that the target has.
pub fn supports_type(target: &Target, ty: Type, device: Device) -> bool {
    let allows = |api| match api {
        _ if ty.bits != 64 => true,
        DeviceApi::Cuda => true,
        DeviceApi::OpenCl => !ty.is_float() || target.lists(Feature::ClDoubles),
        DeviceApi::Vulkan => target.lists(if ty.is_float() { Feature::VulkanFloat64 } else { Feature::VulkanInt64 }),
        DeviceApi::Metal => !ty.is_float(),
        DeviceApi::D3d12 | DeviceApi::WebGpu | DeviceApi::OpenGl => false,
    };
    match device {
        Device::Gpu(api) => allows(api),
        Device::DefaultGpu => target.default_gpu_api().is_none_or(allows),
        _ => target.gpu_apis().all(allows),
    }
}

/// How many lanes of `ty` fill a vector register.
pub fn natural_vector_size(target: &Target, ty: Type) -> Result<usize> {
    if target.arch == Arch::Unknown {
        return Err(error!(
            Target,
            "the target {target} has no vector size; start from get_host_target() or Target('host')"
        ));
    }
    Ok(target.natural_vector_size(ty))
}

/// What the features say. Buffers over 2 GiB work either way.
pub fn has_large_buffers(target: &Target) -> bool {
    target.bits == 64 && target.lists(Feature::LargeBuffers)
}

pub fn maximum_buffer_size(target: &Target) -> i64 {
    if has_large_buffers(target) { i64::MAX } else { i32::MAX.into() }
}

/// Whether this machine can open the target's default GPU, if it names one.
pub fn host_has_device(target: &Target) -> bool {
    target.default_gpu_api().is_none_or(|api| engine::device(api).is_ok())
}

/// For each back end, its devices and their limits, or why it has none.
pub fn describe_devices() -> String {
    let mut text = String::new();
    write_devices(&mut text).expect("a string takes any text");
    text.trim_end().into()
}

fn write_devices(text: &mut String) -> std::fmt::Result {
    for driver in engine::drivers() {
        let api = driver.api();
        let devices = match driver.list() {
            Ok(devices) => devices,
            Err(why) => {
                writeln!(text, "{api}: unavailable: {why}")?;
                continue;
            }
        };
        for (index, device) in devices.iter().enumerate() {
            let (major, minor) = device.version;
            let limits = &device.limits;
            writeln!(text, "{api} {index}: {} ({:?}, version {major}.{minor})", device.name, device.kind)?;
            writeln!(text, "  multiprocessors:   {}", limits.multiprocessors)?;
            writeln!(text, "  threads per block: {}, within {:?}", limits.threads_per_block, limits.threads)?;
            writeln!(text, "  blocks per launch: {:?}", limits.blocks)?;
            writeln!(text, "  shared memory:     {} bytes", limits.shared_bytes)?;
            writeln!(text, "  largest buffer:    {} bytes", limits.buffer_bytes)?;
            for ty in &device.missing_types {
                writeln!(text, "  lacks:             {ty}")?;
            }
        }
    }
    Ok(())
}
