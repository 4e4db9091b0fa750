//! The buffers of a running pipeline that kernels touch. The runtime knows where the newest values of each are.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use kallitype_ir::{BufferArgument, Result, Type, error};
use kallitype_runtime::{
    self as runtime, Access, Buffer, Device, DeviceMemory, DeviceUse, Strides, View, dense_dims, lock, strides_of,
};
use smallvec::SmallVec;

use crate::convert::{IntoCompilerError, element_type};

/// One buffer of a call, as the host and the devices see it.
pub(crate) struct Mirror<'a> {
    label: &'a str,
    state: State,
}

enum State {
    Shared(Shared),
    /// An intermediate that never leaves one device.
    Resident {
        bytes: u64,
        memory: OnceLock<DeviceMemory>,
    },
}

/// A buffer whose values may move between the host and devices.
struct Shared {
    view: Arc<View>,
    /// Those that kernels use.
    strides: Strides,
    /// Its values are of no use, so are not copied.
    is_blank: AtomicBool,
    /// A kernel has begun to overwrite memory that held anything.
    has_junk: AtomicBool,
}

/// The live mirrors of a call. Generated code holds their addresses.
#[derive(Default)]
pub(crate) struct Mirrors<'a> {
    #[expect(clippy::vec_box, reason = "the addresses must not change")]
    live: Mutex<Vec<Box<Mirror<'a>>>>,
    queueing: Mutex<()>,
}

/// The buffers of one piece of work for a device, until it is queued.
///
/// The tasks of a parallel loop may each write a part of one buffer. They queue their work under a lock, so that each
/// finds the memory that the one before it wrote.
pub(crate) struct Work<'a> {
    pub device: &'a Arc<dyn Device>,
    uses: SmallVec<[(&'a Shared, DeviceUse<'a>); 8]>,
    _queueing: MutexGuard<'a, ()>,
}

impl<'a> Mirrors<'a> {
    /// Gives the mirror's handle.
    pub fn keep(&self, mirror: Mirror<'a>) -> u64 {
        let mut live = lock(&self.live);
        std::ptr::from_ref::<Mirror>(live.push_mut(Box::new(mirror))).expose_provenance() as u64
    }

    pub fn release(&self, handle: u64) {
        lock(&self.live).retain(|mirror| std::ptr::from_ref::<Mirror>(mirror).addr() as u64 != handle);
    }

    pub fn begin_work<'w>(&'w self, device: &'w Arc<dyn Device>) -> Work<'w> {
        Work { device, uses: SmallVec::new(), _queueing: lock(&self.queueing) }
    }

    /// After a failure, keeps what the device's memory happened to hold from passing for an output's values.
    pub fn discard_junk(&self) {
        for mirror in lock(&self.live).iter() {
            if let State::Shared(shared) = &mirror.state
                && shared.has_junk.load(Ordering::Relaxed)
            {
                // The failure that ended the run is the one to report.
                let _ = shared.view.set_device_dirty(false);
            }
        }
    }
}

impl<'a> Mirror<'a> {
    pub fn of_argument(buffer: &'a BufferArgument, view: &Arc<View>, strides: Strides, overwritten: bool) -> Self {
        Self { label: buffer.symbol.name(), state: State::Shared(Shared::new(view.clone(), strides, overwritten)) }
    }

    /// # Safety
    /// `host`, if given, is a dense array with these extents that lives while the mirror is used.
    pub unsafe fn of_intermediate(
        label: &'a str,
        ty: Type,
        extents: impl Iterator<Item = i64>,
        host: Option<*mut u8>,
        one_device: bool,
    ) -> Result<Self> {
        let too_long = |extent| error!(Run, "{label}: out of memory: an extent of {extent} does not fit in 32 bits");
        let narrow = |extent: i64| i32::try_from(extent.max(0)).map_err(|_| too_long(extent));
        let extents: SmallVec<[i32; 8]> = extents.map(narrow).collect::<Result<_>>()?;
        if host.is_none() && one_device {
            let bytes = extents.iter().fold(ty.bytes() as u64, |bytes, &extent| bytes.saturating_mul(extent as u64));
            return Ok(Self { label, state: State::Resident { bytes, memory: OnceLock::new() } });
        }
        let ty = element_type(ty);
        let dims = dense_dims(&extents, 0..extents.len()).lift()?;
        let buffer = match host {
            // SAFETY: the caller vouches for the memory, and dropping a buffer does not touch it.
            Some(host) => unsafe { Buffer::from_raw(host, ty, &dims, false, None) },
            // Values pass from one device to another through the host.
            None => Buffer::with_dims(ty, &dims),
        };
        Ok(Self { label, state: State::Shared(Shared::new(buffer.about(label)?.view(), strides_of(&dims), true)) })
    }

    /// # Safety
    /// The handle came from [`Mirrors::keep`], and is not released while the result is in use.
    pub unsafe fn from_handle(handle: u64) -> &'a Self {
        // SAFETY: by this function's contract.
        unsafe { &*std::ptr::with_exposed_provenance(handle as usize) }
    }

    pub fn on_host(&self, write: bool) -> Result<()> {
        match &self.state {
            State::Shared(shared) => shared.view.on_host(shared.access(write)).map(drop).about(self.label),
            State::Resident { .. } => Err(error!(Internal, "{} has no memory on the host", self.label)),
        }
    }
}

impl Shared {
    fn new(view: Arc<View>, strides: Strides, is_blank: bool) -> Self {
        Self { view, strides, is_blank: is_blank.into(), has_junk: false.into() }
    }

    fn access(&self, write: bool) -> Access {
        if !write {
            return Access::Read;
        }
        let was_blank = self.is_blank.swap(false, Ordering::Relaxed);
        if was_blank { Access::Overwrite } else { Access::Write }
    }
}

impl<'a> Work<'a> {
    /// Brings a buffer to the device, and gives the place of its element at the minimum coordinates.
    pub fn add(&mut self, mirror: &'a Mirror<'_>, write: bool) -> Result<runtime::BufferArgument> {
        match &mirror.state {
            State::Shared(shared) => {
                let used = shared.view.on_device(self.device, &shared.strides, shared.access(write));
                let used = used.about(mirror.label)?;
                let place = used.place();
                self.uses.push((shared, used));
                Ok(place)
            }
            State::Resident { bytes, memory } => {
                let memory = match memory.get() {
                    Some(memory) => memory,
                    None => {
                        let new = DeviceMemory::new(self.device, *bytes).about(mirror.label)?;
                        memory.get_or_init(|| new)
                    }
                };
                Ok(runtime::BufferArgument { memory: memory.handle(), offset: 0 })
            }
        }
    }

    /// Says that the work is on the device's queue. Without this call it is taken to have failed.
    pub fn queued(self) -> Result<()> {
        for (shared, used) in self.uses {
            if !used.has_values() {
                shared.has_junk.store(true, Ordering::Relaxed);
            }
            used.queued().lift()?;
        }
        Ok(())
    }
}
