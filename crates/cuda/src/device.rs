//! One GPU: its memory and its stream.

use std::sync::Mutex;

use kallitype_runtime::{
    BufferArgument, Device, DeviceInfo, ErrorKind, Kernel, MemoryHandle, Result, Streams, failure, lock,
};

use crate::api::{Api, Handle, Queue, call};
use crate::pool::Pool;

pub struct Gpu {
    info: DeviceInfo,
    queue: Queue,
    pool: Mutex<Pool>,
    ordinal: i32,
    /// A wait is for the latest record, so one event serves all.
    event: Mutex<Handle>,
}

impl Gpu {
    pub fn open(api: &'static Api, ordinal: i32, info: DeviceInfo) -> Result<Self> {
        const NO_TIMING: u32 = 2;
        let pool = Mutex::new(Pool::new(info.limits.buffer_bytes / 8));
        let (queue, mut event) = (Queue::open(api, api.device(ordinal)?)?, Handle::NULL);
        // SAFETY: the pointer is to a local.
        queue.enter(|api| unsafe { call!(api.cuEventCreate(&mut event, NO_TIMING)) })?;
        Ok(Self { queue, info, pool, ordinal, event: event.into() })
    }

    fn allocate_new(&self, bytes: u64) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        self.queue.enter(|api| unsafe { call!(api.cuMemAlloc_v2(&mut address, bytes as usize)) })?;
        lock(&self.pool).adopt(address, bytes);
        Ok(address)
    }

    /// Freeing fails only once the context is lost, and its memory with it; the next use reports that.
    fn release(&self, addresses: Vec<u64>) {
        if !addresses.is_empty() && self.queue.synchronize().is_ok() {
            for address in addresses {
                // SAFETY: the pool has given the block up, and the work that used it has finished.
                let _ = self.queue.enter(|api| unsafe { call!(api.cuMemFree_v2(address)) });
            }
        }
    }
}

impl Streams for Gpu {
    fn ordinal(&self) -> i32 {
        self.ordinal
    }

    fn own(&self) -> u64 {
        self.queue.stream.address()
    }

    unsafe fn order(&self, earlier: u64, later: u64) -> Result<()> {
        let (event, foreign, mut capturing) =
            (lock(&self.event), if earlier == self.own() { later } else { earlier }, 0);
        // SAFETY: the caller vouches for the streams, and the pointer is to a local.
        self.queue.enter(|api| unsafe {
            // A graph would go on using the memory of intermediates after the pool had given it to others.
            call!(api.cuStreamIsCapturing(Handle::at(foreign), &mut capturing))?;
            if capturing != 0 {
                return Err(failure!(
                    Argument,
                    "a pipeline cannot be captured in a CUDA graph; call it outside the capture"
                ));
            }
            call!(api.cuEventRecord(*event, Handle::at(earlier)))?;
            call!(api.cuStreamWaitEvent(Handle::at(later), *event, 0))
        })
    }

    fn synchronize_all(&self) -> Result<()> {
        // SAFETY: there are no preconditions.
        self.queue.enter(|api| unsafe { call!(api.cuCtxSynchronize()) })
    }
}

impl Device for Gpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn streams(&self) -> Option<&dyn Streams> {
        Some(self)
    }

    fn load(&self, source: &str, entries: &[&str]) -> Result<Vec<Box<dyn Kernel>>> {
        crate::kernel::load(self.queue, source, entries)
    }

    fn allocate(&self, bytes: u64) -> Result<MemoryHandle> {
        let idle = lock(&self.pool).take(bytes);
        let address = idle.map_or_else(|| self.allocate_new(bytes), Ok).or_else(|_| {
            self.release_cached_memory();
            self.allocate_new(bytes)
        });
        address.map(MemoryHandle).map_err(|error| match error.kind {
            ErrorKind::OutOfMemory => {
                let (name, total) = (&self.info.name, self.info.limits.buffer_bytes);
                failure!(OutOfMemory, "out of memory: {bytes} bytes are not free of the {total} on {name}")
            }
            _ => error,
        })
    }

    unsafe fn free(&self, memory: MemoryHandle) {
        let surplus = lock(&self.pool).give_back(memory.0);
        self.release(surplus);
    }

    unsafe fn upload(&self, memory: MemoryHandle, from: &[u8]) -> Result<()> {
        let (queue, MemoryHandle(address)) = (self.queue, memory);
        // SAFETY: the caller vouches for `memory`, and `from` is borrowed until the copy has finished.
        queue.enter(|api| unsafe {
            call!(api.cuMemcpyHtoDAsync_v2(address, from.as_ptr(), from.len(), queue.stream))
        })?;
        // Pinned memory is read after the call returns.
        self.queue.synchronize()
    }

    unsafe fn download(&self, memory: MemoryHandle, to: &mut [u8]) -> Result<()> {
        let (queue, MemoryHandle(address)) = (self.queue, memory);
        // SAFETY: as in `upload`.
        queue.enter(|api| unsafe {
            call!(api.cuMemcpyDtoHAsync_v2(to.as_mut_ptr(), address, to.len(), queue.stream))
        })?;
        self.queue.synchronize()
    }

    fn synchronize(&self) -> Result<()> {
        self.queue.synchronize()
    }

    fn release_cached_memory(&self) {
        let idle = lock(&self.pool).shrink(0);
        self.release(idle);
    }

    unsafe fn lend(&self, buffers: &[BufferArgument], work: &mut dyn FnMut(&[u64])) -> Result<()> {
        let addresses: Vec<_> = buffers.iter().map(|buffer| buffer.memory.0.wrapping_add(buffer.offset)).collect();
        self.queue.synchronize()?;
        self.queue.enter(|api| {
            work(&addresses);
            // SAFETY: a context is current. The work may be on any of its streams.
            unsafe { call!(api.cuCtxSynchronize()) }
        })
    }
}
