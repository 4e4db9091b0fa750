//! The one place that knows which drivers there are.

use std::sync::{Arc, Once};

use kallitype_ir::{DeviceApi, Feature, Result, Target};
use kallitype_runtime::{self as runtime, Device, Driver};

use crate::convert::IntoCompilerError;

/// Registering a driver loads nothing.
fn register_built_in_drivers() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        #[cfg(feature = "cuda")]
        runtime::register_driver(runtime::unforkable(kallitype_cuda::Cuda));
        #[cfg(feature = "opencl")]
        runtime::register_driver(runtime::unforkable(kallitype_opencl::OpenCl));
        #[cfg(feature = "wgpu")]
        for driver in kallitype_wgpu::Wgpu::all() {
            runtime::register_driver(runtime::unforkable(driver));
        }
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
    runtime::device_for(Feature::of_api(api).name()).lift()
}

/// `target` for running just in time, with the features of the CUDA card that there is here, if any.
pub fn with_card(target: &Target) -> Target {
    let card = target.has_api(DeviceApi::Cuda).then(|| device(DeviceApi::Cuda).ok()).flatten();
    let capability = card.map_or(0, |card| card.info().version.0 * 10 + card.info().version.1);
    target.on_cuda_card(capability).with(Feature::Jit)
}

/// Gives back the memory that the host and each device keep between calls.
pub fn release_cached_memory() {
    runtime::release_cached_memory();
    for device in runtime::open_devices() {
        device.release_cached_memory();
    }
}
