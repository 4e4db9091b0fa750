//! Aligned memory from the system, whose refusal is an error and not an abort.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Result, failure};

const ALIGNMENT: usize = 128;
const PAGE: usize = 4096;
/// Blocks of this size start at differing places in a page, so that one row of each falls in different cache sets.
const STAGGERED: usize = 64 << 10;
/// From where one such block starts in its page to where the next does. An odd multiple visits every place.
const STAGGER_STEP: usize = 13 * ALIGNMENT;
/// Blocks of this size ask for huge pages.
pub(crate) const HUGE: usize = 4 << 20;

pub(crate) struct Block {
    base: NonNull<u8>,
    layout: Layout,
    start: *mut u8,
    bytes: usize,
}

// SAFETY: a block owns plain bytes, and hands out only raw pointers to them.
unsafe impl Send for Block {}
// SAFETY: as for `Send`.
unsafe impl Sync for Block {}

impl Block {
    pub fn new(bytes: u64, zeroed: bool) -> Result<Self> {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let refused = || failure!(OutOfMemory, "out of memory: could not allocate {bytes} bytes");
        let bytes = usize::try_from(bytes).map_err(|_| refused())?;
        let staggered = bytes >= STAGGERED;
        let boundary = if staggered { PAGE } else { ALIGNMENT };
        // Aligning by hand lets zeroed memory come from `calloc`, which leaves fresh pages untouched.
        let layout = Layout::from_size_align(bytes.saturating_add(2 * boundary), 1).map_err(|_| refused())?;
        // SAFETY: the size is not zero.
        let base = unsafe { if zeroed { alloc::alloc_zeroed(layout) } else { alloc::alloc(layout) } };
        let base = NonNull::new(base).ok_or_else(refused)?;
        let aligned = base.as_ptr().map_addr(|address| address.next_multiple_of(boundary));
        #[cfg(target_os = "linux")]
        if bytes >= HUGE {
            // SAFETY: the range is within the allocation, and this advice does not change its contents.
            unsafe { libc::madvise(aligned.cast(), bytes, libc::MADV_HUGEPAGE) };
        }
        let stagger =
            if staggered { MADE.fetch_add(1, Ordering::Relaxed).wrapping_mul(STAGGER_STEP) % PAGE } else { 0 };
        Ok(Self { base, layout, start: aligned.wrapping_add(stagger), bytes })
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `base` came from the global allocator with this layout.
        unsafe { alloc::dealloc(self.base.as_ptr(), self.layout) };
    }
}
