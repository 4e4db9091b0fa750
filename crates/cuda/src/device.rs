//! One GPU: its memory and its stream.

use std::sync::Mutex;

use kallitype_runtime::{
    BufferArgument, Device, DeviceInfo, ErrorKind, Kernel, MemoryHandle, Owner, Resources, Result, Rows, Streams,
    failure, lock, report_shortage,
};

use crate::api::{Api, Attribute, CopySide, Handle, RectangleCopy, call};
use crate::graph;
use crate::memory::Memory;
use crate::queue::{Queue, recording};

pub struct Gpu {
    info: DeviceInfo,
    queue: Queue,
    memory: Memory,
    ordinal: i32,
    /// A wait is for the latest record, so one event serves all.
    event: Mutex<Handle>,
}

impl Gpu {
    pub fn open(api: &'static Api, ordinal: i32, info: DeviceInfo) -> Result<Self> {
        const NO_TIMING: u32 = 2;
        let device = api.device(ordinal)?;
        let queue = Queue::open(api, device)?;
        let memory = Memory::new(queue, device, info.limits.buffer_bytes)?;
        let mut event = Handle::NULL;
        // SAFETY: the pointer is to a local.
        queue.enter(|api| unsafe { call!(api.cuEventCreate(&mut event, NO_TIMING)) })?;
        Ok(Self { queue, info, memory, ordinal, event: event.into() })
    }

    /// Allocates once all memory that is only cached, by us or by another library, has gone back to the driver.
    #[cold]
    fn allocate_in_shortage(&self, bytes: u64) -> Result<u64> {
        if recording().is_none() {
            self.memory.release_idle()?;
            report_shortage(self.ordinal);
        }
        self.memory.allocate(bytes).map_err(|error| match error.kind {
            ErrorKind::OutOfMemory => {
                let name = &self.info.name;
                let total = self.info.limits.buffer_bytes;
                failure!(OutOfMemory, "out of memory: {bytes} bytes are not free of the {total} on {name}")
            }
            _ => error,
        })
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
        let foreign = if earlier == self.own() { later } else { earlier };
        // An event would draw our stream, and with it the work of every thread, into the graph.
        // SAFETY: the caller vouches for the streams.
        if unsafe { self.is_capturing(foreign)? } {
            return Err(failure!(
                Argument,
                "a CUDA graph is being captured, and can hold only operators and callables whose arguments are all \
                 tensors on its stream and do not overlap; use compile_to_callable, or do this outside the capture"
            ));
        }
        let event = lock(&self.event);
        // SAFETY: likewise.
        self.queue.enter(|api| unsafe {
            call!(api.cuEventRecord(*event, Handle::at(earlier)))?;
            call!(api.cuStreamWaitEvent(Handle::at(later), *event, 0))
        })
    }

    unsafe fn is_capturing(&self, stream: u64) -> Result<bool> {
        // SAFETY: the caller vouches for the stream.
        unsafe { graph::is_capturing(self.queue, Handle::at(stream)) }
    }

    unsafe fn record(&self, stream: u64, kept: Owner, work: &mut dyn FnMut()) -> Result<()> {
        // SAFETY: the contracts are the same.
        unsafe { graph::record(self.queue, Handle::at(stream), kept, work) }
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

    fn resources(&self) -> Option<Resources> {
        let api = self.queue.api;
        let device = api.device(self.ordinal).ok()?;
        let get = |attribute| api.attribute(device, attribute).ok().filter(|value| *value > 0);
        // The memory moves data on both edges of its clock.
        let bytes_per_tick = 2.0 * f64::from(get(Attribute::MemoryBusBits)?) / 8.0;
        let ticks_per_cycle = f64::from(get(Attribute::MemoryKilohertz)?) / f64::from(get(Attribute::Kilohertz)?);
        Some(Resources {
            resident_threads: get(Attribute::ResidentThreads)?,
            resident_blocks: get(Attribute::ResidentBlocks)?,
            registers: get(Attribute::ResidentRegisters)?,
            shared_bytes: get(Attribute::ResidentSharedBytes)?,
            l2_bytes: get(Attribute::L2Bytes)?,
            memory_bytes_per_cycle: bytes_per_tick * ticks_per_cycle,
        })
    }

    fn streams(&self) -> Option<&dyn Streams> {
        Some(self)
    }

    fn load(&self, source: &str, entries: &[&str]) -> Result<Vec<Box<dyn Kernel>>> {
        crate::kernel::load(self.queue, source, entries)
    }

    fn allocate(&self, bytes: u64) -> Result<MemoryHandle> {
        match self.memory.allocate(bytes) {
            Err(error) if error.kind == ErrorKind::OutOfMemory => self.allocate_in_shortage(bytes).map(MemoryHandle),
            result => result.map(MemoryHandle),
        }
    }

    unsafe fn free(&self, memory: MemoryHandle) {
        // Freeing fails only once the context is lost, and its memory with it; the next use reports that.
        // SAFETY: the caller vouches for `memory`.
        let _ = unsafe { self.memory.free(memory.0) };
    }

    unsafe fn upload(&self, memory: MemoryHandle, from: &[u8]) -> Result<()> {
        self.queue.check_not_recording()?;
        let queue = self.queue;
        let MemoryHandle(address) = memory;
        // SAFETY: the caller vouches for `memory`, and `from` is borrowed until the copy has finished.
        queue.enter(|api| unsafe {
            call!(api.cuMemcpyHtoDAsync_v2(address, from.as_ptr(), from.len(), queue.stream))
        })?;
        // Pinned memory is read after the call returns.
        self.synchronize()
    }

    unsafe fn download(&self, memory: MemoryHandle, to: &mut [u8]) -> Result<()> {
        self.queue.check_not_recording()?;
        let queue = self.queue;
        let MemoryHandle(address) = memory;
        // SAFETY: as in `upload`.
        queue.enter(|api| unsafe {
            call!(api.cuMemcpyDtoHAsync_v2(to.as_mut_ptr(), address, to.len(), queue.stream))
        })?;
        self.synchronize()
    }

    unsafe fn download_rows(&self, memory: MemoryHandle, rows: Rows, to: &mut [u8]) -> Result<()> {
        let address = memory.0 + rows.offset;
        if to.len() == rows.bytes {
            // SAFETY: a handle is an address, and the caller vouches for the row there.
            return unsafe { self.download(MemoryHandle(address), to) };
        }
        self.queue.check_not_recording()?;
        let copy = RectangleCopy {
            from: CopySide::on_device(address, rows.pitch),
            to: CopySide::on_host(to.as_mut_ptr(), rows.bytes),
            row_bytes: rows.bytes,
            rows: to.len() / rows.bytes,
        };
        // SAFETY: as in `upload`.
        self.queue.enter(|api| unsafe { call!(api.cuMemcpy2DAsync_v2(&copy, self.queue.stream)) })?;
        self.synchronize()
    }

    fn synchronize(&self) -> Result<()> {
        self.memory.synchronize()
    }

    fn release_cached_memory(&self) {
        graph::drop_released();
        // As in `free`.
        let _ = self.memory.release_idle();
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
