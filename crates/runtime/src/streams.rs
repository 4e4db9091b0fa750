//! What a device must offer for its memory to be shared with other libraries.

use std::sync::OnceLock;

use crate::{Owner, Result};

/// A device whose memory has addresses, and whose queue is one of many streams, as in CUDA.
pub trait Streams {
    /// The number by which other libraries know the device.
    fn ordinal(&self) -> i32;

    /// The stream that is the device's queue.
    fn own(&self) -> u64;

    /// Makes the work that is queued on `later` from now on wait for what is on `earlier` now. The host does not wait.
    ///
    /// # Safety
    /// Both are live streams of this device.
    unsafe fn order(&self, earlier: u64, later: u64) -> Result<()>;

    /// Waits for the work of every stream.
    fn synchronize_all(&self) -> Result<()>;

    /// Whether work that is queued on `stream` goes into a graph, to be run later.
    ///
    /// # Safety
    /// It is a live stream of this device.
    unsafe fn is_capturing(&self, stream: u64) -> Result<bool>;

    /// Runs `work`, and puts this thread's launches, allocations and frees into the graph that `stream` is capturing.
    /// Copying and waiting fail meanwhile. `kept` lives as long as the graph.
    ///
    /// # Safety
    /// The stream is alive and capturing. `work` frees just what it allocates, and does not unwind.
    unsafe fn record(&self, stream: u64, kept: Owner, work: &mut dyn FnMut()) -> Result<()>;
}

static ON_SHORTAGE: OnceLock<fn(i32)> = OnceLock::new();

/// Names the function that has other libraries free the memory that they only cache, given a [`Streams::ordinal`].
pub fn on_shortage(relieve: fn(i32)) {
    ON_SHORTAGE.get_or_init(|| relieve);
}

/// For a device that has run out of memory, to call before it tries again.
pub fn report_shortage(ordinal: i32) {
    if let Some(relieve) = ON_SHORTAGE.get() {
        relieve(ordinal);
    }
}
