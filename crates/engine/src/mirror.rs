//! The buffers of a running pipeline that kernels touch, each knowing where its newest values are.

use std::sync::{Arc, Mutex};

use kallitype_ir::{BufferArgument, Result, Type, error};
use kallitype_runtime::{self as runtime, Access, Buffer, Device, DeviceMemory, View, dense_dims, lock};
use smallvec::SmallVec;

use crate::{IntoCompilerError, element_type};

pub(crate) struct Mirror<'a> {
    label: &'a str,
    state: Mutex<State>,
}

enum State {
    /// While `blank`, its values are of no use, so are not copied.
    Shared { view: Arc<View>, blank: bool, temporary: bool },
    /// An intermediate that never leaves one device.
    Resident { bytes: u64, memory: Option<DeviceMemory> },
}

/// The live mirrors of a call. Generated code holds their addresses.
#[derive(Default)]
#[expect(clippy::vec_box, reason = "the addresses must not change")]
pub(crate) struct Mirrors<'a>(Mutex<Vec<Box<Mirror<'a>>>>);

impl<'a> Mirrors<'a> {
    /// Gives the mirror's handle.
    pub fn keep(&self, mirror: Mirror<'a>) -> u64 {
        let mut mirrors = lock(&self.0);
        std::ptr::from_ref::<Mirror>(mirrors.push_mut(Box::new(mirror))).expose_provenance() as u64
    }

    pub fn release(&self, handle: u64) {
        lock(&self.0).retain(|mirror| std::ptr::from_ref::<Mirror>(mirror).addr() as u64 != handle);
    }
}

impl<'a> Mirror<'a> {
    pub fn of_argument(buffer: &'a BufferArgument, view: &Arc<View>, overwritten: bool) -> Self {
        let state = State::Shared { view: view.clone(), blank: overwritten, temporary: false };
        Self { label: buffer.symbol.name(), state: state.into() }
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
            return Ok(Self { label, state: State::Resident { bytes, memory: None }.into() });
        }
        let (ty, dims) = (element_type(ty), dense_dims(&extents, 0..extents.len()).lift()?);
        let buffer = match host {
            // SAFETY: the caller vouches for the memory, and dropping a temporary does not touch it.
            Some(host) => unsafe { Buffer::from_raw(host, ty, &dims, false, None) },
            // Values pass from one device to another through the host.
            None => Buffer::with_dims(ty, &dims),
        };
        Ok(Self {
            label,
            state: State::Shared { view: buffer.about(label)?.view(), blank: true, temporary: true }.into(),
        })
    }

    /// # Safety
    /// The handle came from [`Mirrors::keep`], and is not released while the result is in use.
    pub unsafe fn from_handle(handle: u64) -> &'a Self {
        // SAFETY: by this function's contract.
        unsafe { &*std::ptr::with_exposed_provenance(handle as usize) }
    }

    pub fn on_host(&self, write: bool) -> Result<()> {
        match &mut *lock(&self.state) {
            State::Shared { view, blank, .. } => view.on_host(access(write, blank)).map(drop).about(self.label),
            State::Resident { .. } => Err(error!(Internal, "{} has no memory on the host", self.label)),
        }
    }

    /// How far the element at the minimum coordinates is from the start of a device's memory, in bytes.
    pub fn offset(&self) -> u64 {
        match &*lock(&self.state) {
            State::Shared { view, .. } => view.offset(),
            State::Resident { .. } => 0,
        }
    }

    pub fn on_device(&self, device: &Arc<dyn Device>, write: bool) -> Result<runtime::BufferArgument> {
        match &mut *lock(&self.state) {
            State::Shared { view, blank, .. } => view.on_device(device, access(write, blank)).about(self.label),
            State::Resident { bytes, memory } => {
                let memory = match memory {
                    Some(memory) => memory,
                    None => memory.insert(DeviceMemory::new(device, *bytes).about(self.label)?),
                };
                Ok(runtime::BufferArgument { memory: memory.handle(), offset: 0 })
            }
        }
    }
}

fn access(write: bool, blank: &mut bool) -> Access {
    match write {
        false => Access::Read,
        true if std::mem::take(blank) => Access::Overwrite,
        true => Access::Write,
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // The host's memory may be gone, so nothing must be fetched into it.
        if let Self::Shared { view, temporary: true, .. } = self {
            view.storage().and_then(|storage| storage.set_device_dirty(false)).expect("clearing a flag cannot fail");
        }
    }
}
