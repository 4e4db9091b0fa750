//! Devices behind Vulkan, Metal, Direct3D 12 and OpenGL, all through wgpu, which loads a driver when asked for it.

mod batch;
mod device;
mod gpu;
mod kernel;
mod spirv;

use std::mem::ManuallyDrop;
use std::sync::{Arc, OnceLock};

use kallitype_runtime::{
    Device, DeviceInfo, DeviceKind, Driver, Element, Limits, Result, failure, skip_exit_handlers_in_children,
};
use wgpu::{Adapter, Backends, DeviceType, DownlevelFlags, Features};

pub use kernel::ending;
pub use spirv::spirv;

pub struct Wgpu {
    api: &'static str,
    backends: Backends,
    /// Never dropped: that unloads libraries which a vendor's other drivers may still be using.
    instance: OnceLock<ManuallyDrop<wgpu::Instance>>,
}

struct Found {
    adapter: Adapter,
    info: DeviceInfo,
}

impl Wgpu {
    /// A driver for each API. `webgpu` takes whichever of the native ones is best here.
    pub fn all() -> [Self; 5] {
        [
            ("vulkan", Backends::VULKAN),
            ("metal", Backends::METAL),
            ("d3d12compute", Backends::DX12),
            ("webgpu", Backends::VULKAN | Backends::METAL | Backends::DX12),
            ("openglcompute", Backends::GL),
        ]
        .map(|(api, backends)| Self { api, backends, instance: OnceLock::new() })
    }

    /// The adapters that can run compute shaders, best first.
    fn adapters(&self) -> Result<Vec<Found>> {
        let Self { api, backends, .. } = *self;
        if !wgpu::Instance::enabled_backend_features().intersects(backends) {
            return Err(failure!(Unavailable, "{api} does not exist on this operating system"));
        }
        let instance = self.instance.get_or_init(|| {
            let defaults = wgpu::InstanceDescriptor::new_without_display_handle();
            let wishes = wgpu::InstanceDescriptor { backends, flags: wgpu::InstanceFlags::empty(), ..defaults };
            ManuallyDrop::new(wgpu::Instance::new(wishes))
        });
        let mut adapters: Vec<_> = pollster::block_on(instance.enumerate_adapters(backends))
            .into_iter()
            .filter(can_compute)
            .map(|adapter| Found { info: describe(&adapter), adapter })
            .collect();
        // Mesa has started its threads by now, or does when a device is opened.
        skip_exit_handlers_in_children();
        if adapters.is_empty() {
            return Err(failure!(Unavailable, "no {api} driver that is installed offers compute shaders"));
        }
        adapters.sort_by_key(|found| found.info.kind);
        Ok(adapters)
    }
}

impl Driver for Wgpu {
    fn api(&self) -> &str {
        self.api
    }

    fn list(&self) -> Result<Vec<DeviceInfo>> {
        Ok(self.adapters()?.into_iter().map(|found| found.info).collect())
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Device>> {
        let found = self.adapters()?.into_iter().nth(index);
        let Found { adapter, info } =
            found.ok_or_else(|| failure!(Unavailable, "there is no {} device {index}", self.api))?;
        let device = device::WgpuDevice::open(&adapter, info);
        skip_exit_handlers_in_children();
        Ok(Arc::new(device?))
    }
}

/// wgpu asks for OpenGL 3.3. A driver that gives it no more, as NVIDIA's does, has no shading language for compute.
fn can_compute(adapter: &Adapter) -> bool {
    let info = adapter.get_info();
    let is_old = info.backend == wgpu::Backend::Gl && info.driver_info.starts_with("3.3");
    !is_old && adapter.get_downlevel_capabilities().flags.contains(DownlevelFlags::COMPUTE_SHADERS)
}

fn describe(adapter: &Adapter) -> DeviceInfo {
    let info = adapter.get_info();
    let limits = adapter.limits();
    let features = adapter.features();
    // A `float64` is moved and classified as a `uint64`.
    let needs = [
        (i64::TYPE, Features::SHADER_INT64),
        (u64::TYPE, Features::SHADER_INT64),
        (f64::TYPE, Features::SHADER_INT64 | Features::SHADER_F64),
    ];
    DeviceInfo {
        name: info.name,
        kind: match info.device_type {
            DeviceType::DiscreteGpu => DeviceKind::DiscreteGpu,
            DeviceType::IntegratedGpu => DeviceKind::IntegratedGpu,
            DeviceType::Cpu => DeviceKind::Cpu,
            DeviceType::VirtualGpu | DeviceType::Other => DeviceKind::Other,
        },
        version: (0, 0),
        missing_types: needs.into_iter().filter(|(_, needed)| !features.contains(*needed)).map(|(ty, _)| ty).collect(),
        limits: Limits {
            threads_per_block: limits.max_compute_invocations_per_workgroup,
            threads: [
                limits.max_compute_workgroup_size_x,
                limits.max_compute_workgroup_size_y,
                limits.max_compute_workgroup_size_z,
            ],
            blocks: [limits.max_compute_workgroups_per_dimension; 3],
            shared_bytes: limits.max_compute_workgroup_storage_size.into(),
            // Kernels count elements in 32 signed bits.
            buffer_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(i32::MAX as u64),
            multiprocessors: 0,
        },
    }
}
