//! The interface between Kallitype and an accelerator, for listing devices and for adding a driver of your own.
//!
//! A driver serves one GPU API. It is given kernels in that API's language: PTX for `cuda`, OpenCL C for `opencl`, and
//! WGSL for the others.

use std::sync::Arc;

pub use kallitype_runtime::{
    BufferArgument, Device, DeviceInfo, DeviceKind, Driver, ElementCode, ElementType, Error, ErrorKind, Kernel, Launch,
    Limits, MemoryHandle, Result, Rows, ScalarArgument,
};

/// The drivers that this build has, and those that were registered. None is loaded until it is asked for devices.
pub fn drivers() -> Vec<Arc<dyn Driver>> {
    kallitype_engine::drivers()
}

/// Adds a driver. Pipelines compiled from now on use it in place of any other for the same API.
///
/// # Safety
/// Its devices copy and compute faithfully. Code on the host may use what they return as an index without a check.
pub unsafe fn register(driver: Arc<dyn Driver>) {
    kallitype_engine::register_driver(driver);
}
