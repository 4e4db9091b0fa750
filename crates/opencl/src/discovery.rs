//! Finds the devices that can run kernels, and their limits.

use cl3::device::{self as query, cl_device_id};
use cl3::error_codes::{CL_DEVICE_NOT_FOUND, DLOPEN_RUNTIME_LOAD_FAILED};
use cl3::info_type::InfoType;
use kallitype_runtime::{DeviceInfo, DeviceKind, Element, Limits, Result, failure};

use crate::object::Checked;
use crate::settings;

/// What the loader says when no vendor's driver is installed.
const PLATFORM_NOT_FOUND: i32 = -1001;

pub struct Found {
    pub id: cl_device_id,
    pub info: DeviceInfo,
}

/// The devices that the [`settings`] allow, best first.
pub fn devices() -> Result<Vec<Found>> {
    let platforms = match cl3::platform::get_platform_ids() {
        Err(DLOPEN_RUNTIME_LOAD_FAILED) => return Err(failure!(Unavailable, "the OpenCL library is not installed")),
        Err(PLATFORM_NOT_FOUND) => return Err(failure!(Unavailable, "no OpenCL driver is installed")),
        found => found.checked("listing platforms")?,
    };
    let types = settings::chosen_device_types()?;
    let mut devices = Vec::new();
    // One vendor's broken driver must not hide another's devices.
    let mut last_error = None;
    for platform in settings::chosen_platforms(platforms)? {
        let listed = match query::get_device_ids(platform, types) {
            Err(CL_DEVICE_NOT_FOUND) => continue,
            listed => listed.checked("listing devices"),
        };
        let Ok(ids) = listed else {
            last_error = listed.err();
            continue;
        };
        for id in ids {
            match describe(id) {
                Ok(info) => devices.push(Found { id, info }),
                Err(error) => last_error = Some(error),
            }
        }
    }
    if let Some(error) = last_error.filter(|_| devices.is_empty()) {
        return Err(error);
    }
    if let Some(wanted) = settings::setting("HL_OCL_DEVICE_TYPE").filter(|_| devices.is_empty()) {
        return Err(failure!(Unavailable, "HL_OCL_DEVICE_TYPE is {wanted:?}, but there is no such OpenCL device"));
    }
    devices.sort_by_key(|found| found.info.kind);
    Ok(devices)
}

pub fn ask<T: From<InfoType>>(id: cl_device_id, what: query::cl_device_info) -> Result<T> {
    query::get_device_info(id, what).map(T::from).checked("describing a device")
}

fn describe(id: cl_device_id) -> Result<DeviceInfo> {
    let kind = match ask::<u64>(id, query::CL_DEVICE_TYPE)? {
        kind if kind & query::CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
        kind if kind & query::CL_DEVICE_TYPE_GPU == 0 => DeviceKind::Other,
        // OpenCL 2.0 deprecated this question.
        _ if ask::<u32>(id, query::CL_DEVICE_HOST_UNIFIED_MEMORY).is_ok_and(|unified| unified != 0) => {
            DeviceKind::IntegratedGpu
        }
        _ => DeviceKind::DiscreteGpu,
    };
    // "OpenCL <major>.<minor> <vendor's words>"
    let version = ask::<String>(id, query::CL_DEVICE_VERSION)?;
    let mut numbers = version.split([' ', '.']).filter_map(|word| word.parse().ok());
    let narrow = |size: usize| size.try_into().unwrap_or(u32::MAX);
    let sizes = ask::<Vec<usize>>(id, query::CL_DEVICE_MAX_WORK_ITEM_SIZES)?;
    let version = (numbers.next().unwrap_or(1), numbers.next().unwrap_or(0));
    let name: String = ask(id, query::CL_DEVICE_NAME)?;
    let extensions: String = ask(id, query::CL_DEVICE_EXTENSIONS)?;
    let has = |extension| extensions.split(' ').any(|name| name == extension);
    let is = |what| ask::<u32>(id, what).map(|answer| answer != 0);
    let needs = [
        (version >= (1, 2), "has no OpenCL 1.2"),
        (is(query::CL_DEVICE_AVAILABLE)?, "is not available"),
        (is(query::CL_DEVICE_COMPILER_AVAILABLE)?, "has no compiler"),
        (is(query::CL_DEVICE_ENDIAN_LITTLE)? == cfg!(target_endian = "little"), "has another byte order than the host"),
        (
            ask::<String>(id, query::CL_DEVICE_PROFILE)? == "FULL_PROFILE" || has("cles_khr_int64"),
            "has no 64-bit integers",
        ),
    ];
    if let Some((_, lack)) = needs.into_iter().find(|(is_met, _)| !is_met) {
        return Err(failure!(Unavailable, "the OpenCL device {name} {lack}"));
    }
    Ok(DeviceInfo {
        name,
        kind,
        version,
        missing_types: if has("cl_khr_fp64") { Vec::new() } else { vec![f64::TYPE] },
        limits: Limits {
            threads_per_block: narrow(ask(id, query::CL_DEVICE_MAX_WORK_GROUP_SIZE)?),
            threads: [0, 1, 2].map(|axis| sizes.get(axis).copied().map_or(1, narrow)),
            // OpenCL reports no limit, but the hardware has one, and a grid's threads may be counted in 32 bits.
            blocks: [1 << 19, 65535, 65535],
            shared_bytes: ask(id, query::CL_DEVICE_LOCAL_MEM_SIZE)?,
            buffer_bytes: ask(id, query::CL_DEVICE_MAX_MEM_ALLOC_SIZE)?,
            multiprocessors: ask(id, query::CL_DEVICE_MAX_COMPUTE_UNITS)?,
        },
    })
}
