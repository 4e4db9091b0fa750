//! One wgpu device, as the runtime sees it.

use std::sync::Arc;

use kallitype_runtime::{Device, DeviceInfo, Kernel, MemoryHandle, Result, Rows, Spares};
use wgpu::{Buffer, BufferUsages, Features};

use crate::gpu::{Gpu, buffer};
use crate::kernel::WgpuKernel;

pub struct WgpuDevice {
    info: DeviceInfo,
    spares: Spares<Box<Buffer>>,
    gpu: Arc<Gpu>,
}

impl WgpuDevice {
    pub fn open(adapter: &wgpu::Adapter, info: DeviceInfo) -> Result<Self> {
        Ok(Self { info, spares: Spares::default(), gpu: Arc::new(Gpu::open(adapter)?) })
    }
}

impl Device for WgpuDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn is_lost(&self) -> bool {
        self.gpu.is_lost()
    }

    fn has_16_bit_memory(&self) -> bool {
        self.gpu.device.features().contains(Features::SHADER_I16)
    }

    /// A WGSL module binds the buffers of one kernel, so it has one entry.
    fn load(&self, source: &str, entries: &[&str]) -> Result<Vec<Box<dyn Kernel>>> {
        Ok(entries
            .iter()
            .map(|entry| Box::new(WgpuKernel::new(&self.gpu, self.info.kind, source, entry)) as _)
            .collect())
    }

    fn allocate(&self, bytes: u64) -> Result<MemoryHandle> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let create = || self.gpu.checked("allocating", || Box::new(self.gpu.buffer(bytes, usage)));
        let buffer = self.spares.take_or_create(bytes, create, || self.gpu.wait())?;
        Ok(MemoryHandle(Box::into_raw(buffer) as u64))
    }

    unsafe fn free(&self, memory: MemoryHandle) {
        // SAFETY: `allocate` made the handle from a box.
        let buffer = unsafe { Box::from_raw(memory.0 as *mut Buffer) };
        self.spares.keep(buffer.size(), buffer);
    }

    unsafe fn upload(&self, memory: MemoryHandle, from: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        self.gpu.write(unsafe { buffer(memory) }, from)
    }

    unsafe fn download(&self, memory: MemoryHandle, to: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        self.gpu.read(unsafe { buffer(memory) }, to)
    }

    unsafe fn download_rows(&self, memory: MemoryHandle, rows: Rows, to: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        self.gpu.read_rows(unsafe { buffer(memory) }, rows, to)
    }

    fn synchronize(&self) -> Result<()> {
        self.gpu.wait()
    }

    fn release_cached_memory(&self) {
        self.spares.clear();
    }
}
