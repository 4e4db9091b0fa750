//! Devices behind OpenCL 1.2 or later. The loader library is opened when devices are first listed.

mod device;
mod discovery;
mod object;
mod settings;

use std::sync::Arc;

use kallitype_runtime::{Device, DeviceInfo, Driver, Result, failure};

use crate::discovery::{Found, devices};

pub struct OpenCl;

impl Driver for OpenCl {
    fn api(&self) -> &str {
        "opencl"
    }

    fn list(&self) -> Result<Vec<DeviceInfo>> {
        Ok(devices()?.into_iter().map(|found| found.info).collect())
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Device>> {
        let found = devices()?.into_iter().nth(index);
        let Found { id, info } = found.ok_or_else(|| failure!(Unavailable, "there is no OpenCL device {index}"))?;
        Ok(Arc::new(device::OpenClDevice::open(id, info)?))
    }
}
