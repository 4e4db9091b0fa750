//! Halide's environment variables that choose among OpenCL's devices, and how they compile.

use std::ffi::CString;

use cl3::device::{CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU};
use cl3::platform::{CL_PLATFORM_NAME, cl_platform_id, get_platform_info};
use kallitype_runtime::{Result, failure};

const DEVICE_TYPES: [(&str, u64); 3] =
    [("cpu", CL_DEVICE_TYPE_CPU), ("gpu", CL_DEVICE_TYPE_GPU), ("acc", CL_DEVICE_TYPE_ACCELERATOR)];

/// An empty variable counts as unset.
pub fn setting(name: &str) -> Option<String> {
    std::env::var_os(name).map(|text| text.to_string_lossy().into_owned()).filter(|text| !text.is_empty())
}

/// Those whose names contain `HL_OCL_PLATFORM_NAME`.
pub fn chosen_platforms(platforms: Vec<cl_platform_id>) -> Result<Vec<cl_platform_id>> {
    let Some(wanted) = setting("HL_OCL_PLATFORM_NAME") else { return Ok(platforms) };
    let mut chosen = Vec::new();
    let mut others = Vec::new();
    for platform in platforms {
        // One vendor's broken driver must not hide another's platform.
        let Ok(name) = get_platform_info(platform, CL_PLATFORM_NAME) else { continue };
        let name = String::from(name);
        if name.contains(&wanted) { chosen.push(platform) } else { others.push(name) }
    }
    if chosen.is_empty() {
        return Err(failure!(
            Unavailable,
            "HL_OCL_PLATFORM_NAME is {wanted:?}, but the OpenCL platforms are {others:?}"
        ));
    }
    Ok(chosen)
}

/// The bits of the kinds of device that `HL_OCL_DEVICE_TYPE` names.
pub fn chosen_device_types() -> Result<u64> {
    let Some(wanted) = setting("HL_OCL_DEVICE_TYPE") else { return Ok(CL_DEVICE_TYPE_ALL) };
    match DEVICE_TYPES.iter().filter(|(name, _)| wanted.contains(name)).map(|(_, bit)| bit).sum() {
        0 => Err(failure!(Unavailable, "HL_OCL_DEVICE_TYPE is {wanted:?}, but must name cpu, gpu or acc")),
        types => Ok(types),
    }
}

/// Kallitype's `own` options for the driver's compiler, then `HL_OCL_BUILD_OPTIONS`.
pub fn build_options(own: &str) -> CString {
    let given = setting("HL_OCL_BUILD_OPTIONS").unwrap_or_default();
    CString::new(format!("{own} {given}").trim_end()).expect("the environment has no zero bytes")
}
