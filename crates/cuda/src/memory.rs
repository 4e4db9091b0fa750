//! Device memory, from a pool of the driver's.
//!
//! Allocating and freeing are ordered on a stream like any other work, so neither waits, and a graph can record both.
//! The driver takes idle memory back from the pool when another library of the process would otherwise run out.
//! But it counts memory as idle only once the host has waited for the stream that freed it. So when much has been freed,
//! the host waits. The kernels that used so much take far longer than it then takes to queue the next ones.
//!
//! Each such step in the stream costs the card about a microsecond, so the latest small blocks are kept as spares.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use kallitype_runtime::{Result, lock};

use crate::api::{Attribute, Handle, PoolProperties, call};
use crate::queue::{Queue, recording};

/// The parts of the card's memory that may be idle in the pool, and that may be so without the driver's knowing.
const IDLE_SHARE: u64 = 8;
const UNSEEN_SHARE: u64 = 128;
/// The part that may be in spares, and how many there may be.
const SPARE_SHARE: u64 = 128;
const MOST_SPARES: usize = 256;

/// A `CUmemPool_attribute`.
const RELEASE_THRESHOLD: i32 = 4;

pub struct Memory {
    queue: Queue,
    /// Some virtual GPUs have no pools. There each allocation is made and freed by itself.
    pool: Option<Handle>,
    card_bytes: u64,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// By address.
    sizes: HashMap<u64, u64>,
    used_bytes: u64,
    /// Freed since the host last waited, and not allocated again.
    unseen_bytes: u64,
    /// Oldest first. To the pool they are still in use.
    spares: VecDeque<Spare>,
    spare_bytes: u64,
}

struct Spare {
    address: u64,
    bytes: u64,
}

impl Memory {
    pub fn new(queue: Queue, device: i32, card_bytes: u64) -> Result<Self> {
        let pool = queue.enter(|api| {
            if api.attribute(device, Attribute::MemoryPools)? == 0 {
                return Ok(None);
            }
            let properties = PoolProperties::on_device(device);
            let mut pool = Handle::NULL;
            // SAFETY: the pointers are to locals.
            unsafe { call!(api.cuMemPoolCreate(&mut pool, &properties))? };
            Ok(Some(pool))
        })?;
        let memory = Self { queue, pool, card_bytes, ledger: Mutex::default() };
        memory.synchronize()?;
        Ok(memory)
    }

    pub fn allocate(&self, bytes: u64) -> Result<u64> {
        let mut address = 0;
        let Some(pool) = self.pool else {
            self.queue.check_not_recording()?;
            // SAFETY: the pointer is to a local.
            self.queue.enter(|api| unsafe { call!(api.cuMemAlloc_v2(&mut address, bytes as usize)) })?;
            return Ok(address);
        };
        if recording().is_none()
            && let Some(spare) = lock(&self.ledger).take_spare(bytes)
        {
            return Ok(spare);
        }
        // SAFETY: likewise, and the pool is never destroyed.
        self.queue.enter(|api| unsafe {
            call!(api.cuMemAllocFromPoolAsync(&mut address, bytes as usize, pool, self.queue.target()))
        })?;
        // A graph's memory is its own, and not the pool's.
        if recording().is_none() {
            lock(&self.ledger).add(address, bytes);
        }
        Ok(address)
    }

    /// # Safety
    /// `address` came from [`Memory::allocate`], and no work that is queued later uses it.
    pub unsafe fn free(&self, address: u64) -> Result<()> {
        if self.pool.is_none() {
            self.queue.synchronize()?;
            // SAFETY: by the contract, and the earlier work is done.
            return self.queue.enter(|api| unsafe { call!(api.cuMemFree_v2(address)) });
        }
        if recording().is_some() || !lock(&self.ledger).keep_spare(address, self.card_bytes / SPARE_SHARE) {
            // SAFETY: by the contract.
            return unsafe { self.return_to_pool(address) };
        }
        self.shed_spares(self.card_bytes / SPARE_SHARE)
    }

    fn shed_spares(&self, most_bytes: u64) -> Result<()> {
        loop {
            let Some(address) = lock(&self.ledger).take_excess(most_bytes) else { return Ok(()) };
            // SAFETY: a spare was freed, and nothing has been given it since.
            unsafe { self.return_to_pool(address)? };
        }
    }

    /// # Safety
    /// As for [`Memory::free`].
    unsafe fn return_to_pool(&self, address: u64) -> Result<()> {
        // This comes first, since another thread may get the address as soon as it is free.
        let unseen_bytes = lock(&self.ledger).remove(address);
        // SAFETY: by the contract.
        self.queue.enter(|api| unsafe { call!(api.cuMemFreeAsync(address, self.queue.target())) })?;
        if unseen_bytes > self.card_bytes / UNSEEN_SHARE && recording().is_none() {
            self.synchronize()?;
        }
        Ok(())
    }

    /// Waits for the stream. The driver then shrinks the pool to a threshold, which counts the memory in use too.
    pub fn synchronize(&self) -> Result<()> {
        if let Some(pool) = self.pool {
            let threshold = lock(&self.ledger).settle() + self.card_bytes / IDLE_SHARE;
            // SAFETY: the attribute is a 64-bit integer, and the pointer is to a local.
            self.queue.enter(|api| unsafe { call!(api.cuMemPoolSetAttribute(pool, RELEASE_THRESHOLD, &threshold)) })?;
        }
        self.queue.synchronize()
    }

    pub fn release_idle(&self) -> Result<()> {
        let Some(pool) = self.pool else { return Ok(()) };
        self.queue.check_not_recording()?;
        self.shed_spares(0)?;
        self.synchronize()?;
        // SAFETY: the pool is never destroyed.
        self.queue.enter(|api| unsafe { call!(api.cuMemPoolTrimTo(pool, 0)) })
    }
}

impl Ledger {
    fn add(&mut self, address: u64, bytes: u64) {
        self.sizes.insert(address, bytes);
        self.used_bytes += bytes;
        self.unseen_bytes = self.unseen_bytes.saturating_sub(bytes);
    }

    /// Keeps a block unless it is over `most_bytes`, and says whether it did.
    fn keep_spare(&mut self, address: u64, most_bytes: u64) -> bool {
        let Some(&bytes) = self.sizes.get(&address).filter(|bytes| (1..=most_bytes).contains(bytes)) else {
            return false;
        };
        self.spares.push_back(Spare { address, bytes });
        self.spare_bytes += bytes;
        true
    }

    /// The latest of this size, which is the likeliest to be in the card's cache.
    fn take_spare(&mut self, bytes: u64) -> Option<u64> {
        let position = self.spares.iter().rposition(|spare| spare.bytes == bytes)?;
        self.spare_bytes -= bytes;
        self.spares.remove(position).map(|spare| spare.address)
    }

    /// The oldest spare, if there are too many.
    fn take_excess(&mut self, most_bytes: u64) -> Option<u64> {
        if self.spare_bytes <= most_bytes && self.spares.len() <= MOST_SPARES {
            return None;
        }
        let Spare { address, bytes } = self.spares.pop_front()?;
        self.spare_bytes -= bytes;
        Some(address)
    }

    /// Gives the bytes that are now unseen.
    fn remove(&mut self, address: u64) -> u64 {
        let bytes = self.sizes.remove(&address).unwrap_or(0);
        self.used_bytes -= bytes;
        self.unseen_bytes += bytes;
        self.unseen_bytes
    }

    /// Notes that the host is about to wait, and gives the bytes in use.
    fn settle(&mut self) -> u64 {
        self.unseen_bytes = 0;
        self.used_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_that_is_reused_is_counted_once() {
        let mut ledger = Ledger::default();
        ledger.add(1, 500);
        for _ in 0..3 {
            ledger.add(2, 100);
            ledger.add(3, 10);
            assert_eq!([ledger.remove(2), ledger.remove(3)], [100, 110]);
        }
        assert_eq!(ledger.settle(), 500);
        assert_eq!(ledger.remove(1), 500);
    }

    #[test]
    fn the_latest_spare_is_reused_and_the_oldest_is_shed() {
        let mut ledger = Ledger::default();
        for (address, bytes) in [(1, 40), (2, 40), (3, 40), (4, 101)] {
            ledger.add(address, bytes);
            assert_eq!(ledger.keep_spare(address, 100), bytes <= 100);
        }
        assert_eq!([ledger.take_excess(100), ledger.take_excess(100)], [Some(1), None]);
        assert_eq!([30, 40, 40, 40].map(|bytes| ledger.take_spare(bytes)), [None, Some(3), Some(2), None]);
    }
}
