//! Memory for a pipeline's intermediates. Freed blocks wait in bounded caches, so that a pipeline that has run once
//! neither calls the system's allocator nor takes page faults.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use smallvec::SmallVec;

use crate::block::{Block, HUGE};
use crate::{PerProcess, Result, lock};

/// Threads are dealt to this many caches of small blocks in turn, so that each normally has its own.
const SHELVES: usize = 64;
const SHELF_BYTES: usize = 16 << 20;
/// The bound on the one cache of huge blocks, which all threads share.
const HUGE_BYTES: usize = 1 << 30;
const MOST_BLOCKS: usize = 256;
/// Room after the last element, for a vector load that is wider than the values it wants.
const SLACK: u64 = 64;

/// Oldest first.
#[derive(Default)]
#[repr(align(128))]
struct Cache {
    blocks: Vec<Block>,
    bytes: usize,
}

/// The shelves, then the cache of huge blocks.
static CACHES: PerProcess<Vec<Mutex<Cache>>> = PerProcess::new(|| (0..=SHELVES).map(|_| Mutex::default()).collect());

/// The cache for blocks of a size, and the bytes that it may hold.
fn cache_for(bytes: u64) -> (&'static Mutex<Cache>, usize) {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static SHELF: usize = THREADS.fetch_add(1, Ordering::Relaxed) % SHELVES);
    let (index, bound) = if bytes >= HUGE as u64 { (SHELVES, HUGE_BYTES) } else { (SHELF.with(|s| *s), SHELF_BYTES) };
    (&CACHES.get()[index], bound)
}

impl Cache {
    /// The smallest block that is large enough and not wasteful; of equals the newest, which is the warmest.
    fn take(&mut self, bytes: u64) -> Option<Block> {
        let mut best: Option<(usize, u64)> = None;
        for (position, block) in self.blocks.iter().enumerate().rev() {
            let size = block.bytes() as u64;
            if size >= bytes && size / 2 <= bytes && best.is_none_or(|(_, smallest)| size < smallest) {
                best = Some((position, size));
                if size == bytes {
                    break;
                }
            }
        }
        best.map(|(position, _)| self.remove(position))
    }

    fn remove(&mut self, position: usize) -> Block {
        let block = self.blocks.remove(position);
        self.bytes -= block.bytes();
        block
    }
}

fn recycle(block: Block) {
    let (cache, bound) = cache_for(block.bytes() as u64);
    if block.bytes() <= bound {
        let mut cache = lock(cache);
        while cache.bytes + block.bytes() > bound || cache.blocks.len() == MOST_BLOCKS {
            cache.remove(0);
        }
        cache.bytes += block.bytes();
        cache.blocks.push(block);
    }
}

/// Rounds up by at most an eighth, so that sizes that differ a little share blocks.
fn size_class(bytes: u64) -> u64 {
    let padded = bytes.saturating_add(SLACK);
    padded.checked_next_multiple_of(1 << (padded.ilog2() - 3).max(6)).unwrap_or(u64::MAX)
}

/// The allocations of one pipeline or task. Dropping it frees those that are left, as after a failure.
#[derive(Default)]
pub struct Scratch {
    live: SmallVec<[Block; 16]>,
}

impl Scratch {
    /// Uninitialised memory, aligned to 64 bytes and followed by 64 that may be read.
    pub fn allocate(&mut self, bytes: u64) -> Result<*mut u8> {
        let class = size_class(bytes);
        let cached = lock(cache_for(class).0).take(class);
        let block = cached.map_or_else(|| Block::new(class, false), Ok).or_else(|_| {
            release_cached_memory();
            Block::new(bytes.saturating_add(SLACK), false)
        })?;
        let start = block.start();
        self.live.push(block);
        Ok(start)
    }

    /// Frees one of this value's allocations, in any order.
    pub fn free(&mut self, start: *mut u8) {
        if let Some(position) = self.live.iter().rposition(|block| block.start() == start) {
            recycle(self.live.swap_remove(position));
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        while let Some(block) = self.live.pop() {
            recycle(block);
        }
    }
}

/// How much memory is being kept for later calls.
pub fn cached_bytes() -> usize {
    CACHES.get().iter().map(|cache| lock(cache).bytes).sum()
}

/// Gives the memory that is being kept for later calls back to the system.
pub fn release_cached_memory() {
    for cache in CACHES.get() {
        drop(std::mem::take(&mut *lock(cache)));
    }
}
