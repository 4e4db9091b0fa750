//! Memory for a pipeline's intermediates. Freed blocks wait in bounded caches, so that a pipeline that has run once
//! neither calls the system's allocator nor takes page faults.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use smallvec::SmallVec;

use crate::block::{Block, HUGE};
use crate::{PerProcess, Result, lock};

/// Threads are dealt to this many caches of small blocks, so that each normally has its own.
const THREAD_CACHES: usize = 64;
const THREAD_CACHE_BYTES: usize = 16 << 20;
/// The bound on the one cache of huge blocks, which all threads share.
const HUGE_CACHE_BYTES: usize = 1 << 30;
const MOST_BLOCKS: usize = 256;
/// Room after the last element, for a vector load that is wider than the values it wants.
const SLACK: u64 = 64;

#[repr(align(128))]
struct Cache {
    /// Oldest first.
    blocks: Vec<Block>,
    bytes: usize,
    most_bytes: usize,
}

/// Those of the threads, and then that of huge blocks.
static CACHES: PerProcess<Vec<Mutex<Cache>>> = PerProcess::new(|| {
    let limits = std::iter::repeat_n(THREAD_CACHE_BYTES, THREAD_CACHES).chain([HUGE_CACHE_BYTES]);
    limits.map(|most_bytes| Mutex::new(Cache { blocks: Vec::new(), bytes: 0, most_bytes })).collect()
});

/// The cache that this thread uses for blocks of a size.
fn cache_for(bytes: u64) -> &'static Mutex<Cache> {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static OWN_CACHE: usize = THREADS.fetch_add(1, Ordering::Relaxed) % THREAD_CACHES);
    let index = if bytes >= HUGE as u64 { THREAD_CACHES } else { OWN_CACHE.with(|own| *own) };
    &CACHES.get()[index]
}

impl Cache {
    /// The smallest block that is large enough and not wasteful; of equals the newest, which is the warmest.
    fn take(&mut self, bytes: u64) -> Option<Block> {
        let mut best = None;
        let mut best_size = u64::MAX;
        for (position, block) in self.blocks.iter().enumerate().rev() {
            let size = block.bytes() as u64;
            if size >= bytes && size / 2 <= bytes && size < best_size {
                best = Some(position);
                best_size = size;
                if size == bytes {
                    break;
                }
            }
        }
        best.map(|position| self.remove(position))
    }

    fn remove(&mut self, position: usize) -> Block {
        let block = self.blocks.remove(position);
        self.bytes -= block.bytes();
        block
    }
}

fn recycle(block: Block) {
    let cache = cache_for(block.bytes() as u64);
    let mut cache = lock(cache);
    if block.bytes() > cache.most_bytes {
        return;
    }
    while cache.bytes + block.bytes() > cache.most_bytes || cache.blocks.len() == MOST_BLOCKS {
        cache.remove(0);
    }
    cache.bytes += block.bytes();
    cache.blocks.push(block);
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
        let cached = lock(cache_for(class)).take(class);
        let block = match cached {
            Some(block) => block,
            None => Block::new(class, false).or_else(|_| {
                release_cached_memory();
                Block::new(bytes.saturating_add(SLACK), false)
            })?,
        };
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
        let mut cache = lock(cache);
        cache.blocks = Vec::new();
        cache.bytes = 0;
    }
}
