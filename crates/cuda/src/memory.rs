//! Device memory, from a pool of the driver's.
//!
//! Allocating and freeing are ordered on a stream like any other work, so neither waits, and a graph can record both.
//! The driver takes idle memory back from the pool when another library of the process would otherwise run out.

use kallitype_runtime::Result;

use crate::api::{Attribute, Handle, Queue, call};

// Values of `CUmemPool_attribute`.
const RELEASE_THRESHOLD: i32 = 4;
const USED_BYTES: i32 = 7;

/// `CUmemPoolProps`.
#[repr(C)]
pub struct PoolProperties {
    kind: i32,
    exports: i32,
    location_kind: i32,
    device: i32,
    rest: [u64; 9],
}

pub struct Memory {
    queue: Queue,
    /// Some virtual GPUs have no pools. There each allocation is made and freed by itself.
    pool: Option<Handle>,
    most_idle_bytes: u64,
}

impl Memory {
    pub fn new(queue: Queue, device: i32, most_idle_bytes: u64) -> Result<Self> {
        const PINNED: i32 = 1;
        const ON_DEVICE: i32 = 1;
        let pool = queue.enter(|api| {
            if api.attribute(device, Attribute::MemoryPools)? == 0 {
                return Ok(None);
            }
            let properties =
                PoolProperties { kind: PINNED, exports: 0, location_kind: ON_DEVICE, device, rest: [0; 9] };
            let mut pool = Handle::NULL;
            // SAFETY: the pointers are to locals.
            unsafe { call!(api.cuMemPoolCreate(&mut pool, &properties))? };
            Ok(Some(pool))
        })?;
        let memory = Self { queue, pool, most_idle_bytes };
        memory.limit_idle_bytes()?;
        Ok(memory)
    }

    pub fn allocate(&self, bytes: u64) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the pointer is to a local, and the pool is never destroyed.
        self.queue.enter(|api| unsafe {
            match self.pool {
                Some(pool) => {
                    call!(api.cuMemAllocFromPoolAsync(&mut address, bytes as usize, pool, self.queue.target()))
                }
                None => self
                    .queue
                    .check_not_recording()
                    .and_then(|()| call!(api.cuMemAlloc_v2(&mut address, bytes as usize))),
            }
        })?;
        Ok(address)
    }

    /// # Safety
    /// `address` came from [`Memory::allocate`], and no work that is queued later uses it.
    pub unsafe fn free(&self, address: u64) -> Result<()> {
        // SAFETY: by the contract.
        self.queue.enter(|api| unsafe {
            match self.pool {
                Some(_) => call!(api.cuMemFreeAsync(address, self.queue.target())),
                None => self.queue.synchronize().and_then(|()| call!(api.cuMemFree_v2(address))),
            }
        })
    }

    /// The driver shrinks the pool to a threshold whenever the host waits. It counts the memory in use too, so the
    /// threshold has to follow that.
    pub fn limit_idle_bytes(&self) -> Result<()> {
        let Some(pool) = self.pool else { return Ok(()) };
        let mut used_bytes = 0;
        // SAFETY: both attributes are 64-bit integers, and the pointers are to locals.
        self.queue.enter(|api| unsafe {
            call!(api.cuMemPoolGetAttribute(pool, USED_BYTES, &mut used_bytes))?;
            call!(api.cuMemPoolSetAttribute(pool, RELEASE_THRESHOLD, &(used_bytes + self.most_idle_bytes)))
        })
    }

    pub fn release_idle(&self) -> Result<()> {
        let Some(pool) = self.pool else { return Ok(()) };
        // Memory is idle only once the host has seen that the work before its freeing is done.
        self.queue.synchronize()?;
        // SAFETY: the pool is never destroyed.
        self.queue.enter(|api| unsafe { call!(api.cuMemPoolTrimTo(pool, 0)) })
    }
}
