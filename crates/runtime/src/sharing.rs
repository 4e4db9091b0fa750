//! Device memory that another library also uses. Its work and ours are on different streams, so each use of such
//! memory is ordered after the other's work so far, and before its work to come.

use std::any::Any;
use std::sync::Arc;

use crate::{Device, Result, Streams, failure};

/// Where another library's work on some memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    On(u64),
    /// The library has made our stream wait for it, but cannot be made to wait in turn.
    Yielded,
    Unknown,
}

/// Another library, as the user of one storage.
///
/// # Safety
/// A stream that it names is alive until the caller's work on the storage is queued.
pub unsafe trait Sharer: Any + Send + Sync {
    fn device(&self) -> &Arc<dyn Device>;

    /// Asked on the calling thread, before each use of the storage.
    fn turn(&self) -> Result<Turn>;
}

/// Makes what is queued on `device` from now on come after a sharer's `work`.
pub(crate) fn wait_for(device: &Arc<dyn Device>, work: Turn) -> Result<()> {
    let streams = streams_of(device)?;
    match work {
        // SAFETY: the sharer vouches for its stream.
        Turn::On(stream) => unsafe { streams.order(stream, streams.own()) },
        Turn::Yielded => Ok(()),
        Turn::Unknown => streams.synchronize_all(),
    }
}

/// Makes the sharer that reported `work` see what has been queued on `device`.
pub(crate) fn hand_back(device: &Arc<dyn Device>, work: Turn) -> Result<()> {
    let Turn::On(stream) = work else { return device.synchronize() };
    let streams = streams_of(device)?;
    // SAFETY: the sharer vouches for its stream.
    unsafe { streams.order(streams.own(), stream) }
}

pub fn streams_of(device: &Arc<dyn Device>) -> Result<&dyn Streams> {
    device.streams().ok_or_else(|| failure!(Argument, "the memory of {} cannot be shared", device.info().name))
}
