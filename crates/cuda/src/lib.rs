//! NVIDIA GPUs as Kallitype devices. Building needs no toolkit: the driver is loaded when first asked for.

mod api;
mod device;
mod graph;
mod kernel;
mod memory;
mod queue;

use std::ffi::CStr;
use std::sync::Arc;

use api::{Api, Attribute, call};
use kallitype_runtime::{Device, DeviceInfo, DeviceKind, Driver, Limits, Result};

/// The driver for the API `cuda`. Its modules are PTX, and its devices are in the order that CUDA gives them.
pub struct Cuda;

impl Driver for Cuda {
    fn api(&self) -> &str {
        "cuda"
    }

    fn list(&self) -> Result<Vec<DeviceInfo>> {
        let api = Api::get()?;
        let mut count = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(api.cuDeviceGetCount(&mut count))? };
        (0..count).map(|ordinal| describe(api, api.device(ordinal)?)).collect()
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Device>> {
        let api = Api::get()?;
        Ok(Arc::new(device::Gpu::open(api, index as i32, describe(api, api.device(index as i32)?)?)?))
    }
}

fn describe(api: &Api, device: i32) -> Result<DeviceInfo> {
    let mut name = [0u8; 256];
    let mut bytes = 0;
    // SAFETY: the pointers are to locals, and the name's last byte is left alone.
    unsafe {
        call!(api.cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        call!(api.cuDeviceTotalMem_v2(&mut bytes, device))?;
    }
    let get = |attribute| api.attribute(device, attribute);
    Ok(DeviceInfo {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
        kind: if get(Attribute::Integrated)? == 0 { DeviceKind::DiscreteGpu } else { DeviceKind::IntegratedGpu },
        version: (get(Attribute::CapabilityMajor)?, get(Attribute::CapabilityMinor)?),
        missing_types: Vec::new(),
        limits: Limits {
            threads_per_block: get(Attribute::ThreadsPerBlock)?,
            threads: [get(Attribute::BlockX)?, get(Attribute::BlockY)?, get(Attribute::BlockZ)?],
            blocks: [get(Attribute::GridX)?, get(Attribute::GridY)?, get(Attribute::GridZ)?],
            shared_bytes: get(Attribute::SharedBytes)?.max(get(Attribute::SharedBytesOnRequest)?).into(),
            buffer_bytes: bytes as u64,
            multiprocessors: get(Attribute::Multiprocessors)?,
        },
    })
}
