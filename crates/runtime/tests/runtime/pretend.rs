//! A device whose memory is vectors, and whose kernels are closures. The model checker's tests use it too, so it takes
//! its `Mutex` from the module that includes it.

use std::sync::Arc;

use kallitype_runtime::*;

use super::Mutex;

/// What new memory holds.
const JUNK: u8 = 0xee;

pub struct Pretend {
    info: DeviceInfo,
    memory: Mutex<Vec<Vec<u8>>>,
}

pub fn info() -> DeviceInfo {
    let limits = Limits {
        threads_per_block: 256,
        threads: [256, 256, 64],
        blocks: [65_535; 3],
        shared_bytes: 1000,
        buffer_bytes: 1 << 16,
        multiprocessors: 1,
    };
    DeviceInfo { name: "Pretend".into(), kind: DeviceKind::Other, version: (1, 0), missing_types: Vec::new(), limits }
}

impl Pretend {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { info: info(), memory: Mutex::default() })
    }

    pub fn device(self: &Arc<Self>) -> Arc<dyn Device> {
        self.clone()
    }

    /// Does what a pipeline of one kernel would to each element of a view of `i32`s, and gives their old values.
    pub fn run(self: &Arc<Self>, view: &View, access: Access, change: impl Fn(i32) -> i32) -> Vec<i32> {
        view.begin_run().unwrap();
        let device = self.device();
        let resident = view.resident_strides(|other| Arc::ptr_eq(other, &device)).unwrap();
        let tightest = tighter_layouts(view.dims()).first().map(|dims| strides_of(dims));
        let strides = resident.or(tightest).unwrap_or_else(|| strides_of(view.dims()));
        let used = view.on_device(&device, &strides, access).unwrap();
        let old = self.kernel(view, used.place(), &strides, change);
        used.queued().unwrap();
        view.end_run().unwrap();
        old
    }

    pub fn kernel(&self, view: &View, place: BufferArgument, strides: &[i64], change: impl Fn(i32) -> i32) -> Vec<i32> {
        let mut offsets = vec![place.offset as i64];
        for (dim, stride) in view.dims().iter().zip(strides).rev() {
            let along = |first: i64| (0..i64::from(dim.extent)).map(move |step| first + 4 * step * stride);
            offsets = offsets.into_iter().flat_map(along).collect();
        }
        let bytes = &mut self.memory.lock().unwrap()[place.memory.0 as usize];
        let mut old = Vec::new();
        for offset in offsets {
            let element: &mut [u8; 4] = bytes[offset as usize..].first_chunk_mut().unwrap();
            old.push(i32::from_ne_bytes(*element));
            *element = change(i32::from_ne_bytes(*element)).to_ne_bytes();
        }
        old
    }

    pub fn allocated_bytes(&self) -> usize {
        self.memory.lock().unwrap().iter().map(Vec::len).sum()
    }
}

impl Device for Pretend {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn load(&self, _: &str, _: &[&str]) -> Result<Vec<Box<dyn Kernel>>> {
        Err(failure!(Unavailable, "no kernels"))
    }

    fn allocate(&self, bytes: u64) -> Result<MemoryHandle> {
        let mut memory = self.memory.lock().unwrap();
        memory.push(vec![JUNK; bytes as usize]);
        Ok(MemoryHandle(memory.len() as u64 - 1))
    }

    unsafe fn free(&self, memory: MemoryHandle) {
        self.memory.lock().unwrap()[memory.0 as usize].clear();
    }

    unsafe fn upload(&self, memory: MemoryHandle, from: &[u8]) -> Result<()> {
        self.memory.lock().unwrap()[memory.0 as usize][..from.len()].copy_from_slice(from);
        Ok(())
    }

    unsafe fn download(&self, memory: MemoryHandle, to: &mut [u8]) -> Result<()> {
        to.copy_from_slice(&self.memory.lock().unwrap()[memory.0 as usize][..to.len()]);
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
