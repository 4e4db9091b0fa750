//! Device memory that another library also uses. Its work and ours are on different streams, so each use of such
//! memory is ordered after the other's work so far, and before its work to come.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::{Device, Owner, Result, Storage, failure};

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

pub fn streams_of(device: &Arc<dyn Device>) -> Result<&dyn Streams> {
    device.streams().ok_or_else(|| failure!(Argument, "the memory of {} cannot be shared", device.info().name))
}

/// The turns of all who share some storages, which are waited for until this is [finished](Turns::finish).
#[must_use]
pub struct Turns(SmallVec<[(Arc<dyn Device>, Turn); 2]>);

impl Turns {
    /// Makes work that is queued from now on wait for that of all who share `storages`.
    pub fn take<'a>(storages: impl IntoIterator<Item = &'a Storage>) -> Result<Self> {
        let mut turns = Self(SmallVec::new());
        for storage in storages {
            for sharer in storage.sharers()? {
                turns.wait_for(&*sharer)?;
            }
        }
        Ok(turns)
    }

    pub(crate) fn of(sharer: &dyn Sharer) -> Result<Self> {
        let mut turns = Self(SmallVec::new());
        turns.wait_for(sharer).map(|()| turns)
    }

    fn wait_for(&mut self, sharer: &dyn Sharer) -> Result<()> {
        let (device, turn) = (sharer.device(), sharer.turn()?);
        if self.0.iter().any(|(known, same)| Arc::ptr_eq(known, device) && *same == turn) {
            return Ok(());
        }
        let streams = streams_of(device)?;
        match turn {
            // SAFETY: the sharer vouches for its stream.
            Turn::On(stream) => unsafe { streams.order(stream, streams.own())? },
            Turn::Yielded => {}
            Turn::Unknown => streams.synchronize_all()?,
        }
        self.0.push((device.clone(), turn));
        Ok(())
    }

    /// Lets the others see what has been queued.
    pub fn finish(self) -> Result<()> {
        self.0.iter().try_for_each(|(device, turn)| match turn {
            // SAFETY: as in `wait_for`.
            Turn::On(stream) => streams_of(device).and_then(|streams| unsafe { streams.order(streams.own(), *stream) }),
            Turn::Yielded | Turn::Unknown => device.synchronize(),
        })
    }
}
