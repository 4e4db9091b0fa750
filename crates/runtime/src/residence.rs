//! A view's part in the [coherence protocol](crate::coherence). Whoever is about to touch its elements, on the host or
//! on a device, says so first, and gets the newest values. No call here changes an element outside the view.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use crate::allocation::{Allocation, Wanted};
use crate::coherence::Claim;
use crate::copy::Axis;
use crate::shape::{Strides, strides_of};
use crate::{
    Access, BufferArgument, Device, DeviceMemory, MemoryHandle, Result, Sharer, Storage, Turns, View, failure,
    may_overlap_itself, tighter_layouts, transfer,
};

/// What [`Device::allocate`] promises, and so what kernels may assume of a [`MemoryHandle`].
const DEVICE_ALIGNMENT: u64 = 16;

/// A view's memory on a device, from before work on it is queued until after. Dropping this without calling
/// [`DeviceUse::queued`] says that the work failed.
#[must_use]
pub struct DeviceUse<'a> {
    view: &'a View,
    place: BufferArgument,
    access: Access,
    /// None if the memory is no mirror.
    claim: Option<Claim>,
    /// A kernel needs a live handle even for a buffer with no elements.
    _placeholder: Option<DeviceMemory>,
}

/// While this lives, the view's memory on the host may be read and written at any time, and each run keeps it in step.
pub struct Exposure(Arc<View>);

/// A view's memory on a device, as another library is to see it.
pub struct SharedMemory {
    pub place: BufferArgument,
    pub strides: Strides,
}

/// What running code does.
impl View {
    /// Readies the host's memory for `access`, and gives [`View::address`].
    #[inline]
    pub fn on_host(&self, access: Access) -> Result<*mut u8> {
        let storage = self.storage_for(access)?;
        if storage.has_met_device() {
            refuse_borrowed(storage, "the host")?;
            if !self.is_empty() {
                storage.coherence()?.use_on_host(&storage.host, &self.region, access)?;
            }
        }
        if access != Access::Read {
            storage.host_dirty.store(true, Ordering::Relaxed);
        }
        Ok(self.address())
    }

    /// Readies memory on `device` for `access`. `strides` are the view's own, those of one of its
    /// [`tighter_layouts`], or its [resident](View::resident_strides) ones.
    pub fn on_device(&self, device: &Arc<dyn Device>, strides: &[i64], access: Access) -> Result<DeviceUse<'_>> {
        let storage = self.storage_for(access)?;
        let unclaimed = |place, _placeholder| DeviceUse { view: self, place, access, claim: None, _placeholder };
        if storage.lender().is_some_and(|lender| Arc::ptr_eq(lender.device(), device)) {
            return Ok(unclaimed(self.borrowed_place(), None));
        }
        refuse_borrowed(storage, "another device or API")?;
        if self.is_empty() {
            let memory = DeviceMemory::new(device, 0)?;
            return Ok(unclaimed(BufferArgument { memory: memory.handle(), offset: 0 }, Some(memory)));
        }
        let claim = self.claim(device, strides, access)?;
        let place = claim.allocation.place_of(&self.region, self.ty.bytes());
        Ok(DeviceUse { view: self, place, access, claim: Some(claim), _placeholder: None })
    }

    /// The strides with which the newest values already lie on a `wanted` device, if they do.
    pub fn resident_strides(&self, wanted: impl Fn(&Arc<dyn Device>) -> bool) -> Result<Option<Strides>> {
        let storage = self.storage()?;
        if storage.is_borrowed() {
            return Ok(Some(strides_of(&self.dims)));
        }
        Ok(storage.coherence()?.resident(&self.region, wanted).map(|allocation| self.strides_in(allocation)))
    }

    /// Begins a run that may use the view on a device. If the user can reach its memory, that may have been written.
    pub fn begin_run(&self) -> Result<()> {
        let Some(storage) = self.mirrored_storage() else { return Ok(()) };
        let mut coherence = storage.coherence()?;
        if coherence.is_reachable(&storage.host, &self.region) {
            coherence.outdate(&storage.host, &self.region);
        }
        Ok(())
    }

    /// Ends a run that may have written the view on a device. If the user can reach its memory, the values go there
    /// now or never.
    pub fn end_run(&self) -> Result<()> {
        let Some(storage) = self.mirrored_storage() else { return Ok(()) };
        let mut coherence = storage.coherence()?;
        // Only the host's memory knows which elements are one and the same.
        if !coherence.is_reachable(&storage.host, &self.region) && !may_overlap_itself(&storage.host.dims) {
            return Ok(());
        }
        let fetched = coherence.use_on_host(&storage.host, &self.region, Access::Read);
        coherence.discard(&self.region);
        coherence.outdate(&storage.host, &self.region);
        fetched
    }

    /// Says that the host's memory has been written, so that no device goes on using a copy that it took earlier.
    #[inline]
    pub fn end_host_write(&self) -> Result<()> {
        if let Some(storage) = self.mirrored_storage() {
            storage.coherence()?.outdate(&storage.host, &self.region);
        }
        Ok(())
    }

    /// Copies the elements to the host, and leaves the buffer as it is.
    ///
    /// # Safety
    /// An array of the view's extents can be written at `to` with these strides, and is no part of the view.
    pub(crate) unsafe fn read_into(&self, to: *mut u8, strides: &[i64]) -> Result<()> {
        let storage = self.storage()?;
        let bytes = self.ty.bytes();
        let axes = self.dims.iter().zip(strides).map(|(dim, &to)| Axis::new(dim.extent, dim.stride, to, bytes));
        let Some(lender) = storage.lender() else {
            // SAFETY: by this function's contract.
            unsafe { crate::copy::copy(self.on_host(Access::Read)?, to, bytes, axes) };
            return Ok(());
        };
        if self.is_empty() {
            return Ok(());
        }
        let turns = Turns::take([&**storage])?;
        // SAFETY: the lender keeps its memory alive, and the caller vouches for the rest.
        let moved =
            unsafe { transfer::download(&**lender.device(), self.borrowed_place(), to, bytes, axes.collect())? };
        let copies = &mut storage.coherence()?.copies;
        copies.to_host += 1;
        copies.bytes_to_host += moved;
        turns.finish()
    }

    fn claim(&self, device: &Arc<dyn Device>, strides: &[i64], access: Access) -> Result<Claim> {
        let storage = self.storage()?;
        let wanted = Wanted { device, region: &self.region, strides: self.along_storage(strides) };
        let mut spare = None;
        loop {
            let claim = storage.coherence_for_device()?.claim(&storage.host, &wanted, access, spare)?;
            match claim {
                Some(claim) => return Ok(claim),
                None => spare = Some(Allocation::new(&storage.host, &wanted)?),
            }
        }
    }

    #[inline]
    fn storage_for(&self, access: Access) -> Result<&Storage> {
        let storage = self.storage()?;
        if access != Access::Read && storage.read_only {
            return Err(failure!(Argument, "the buffer is read-only; write to a copy of it"));
        }
        Ok(storage)
    }

    /// The storage, if any of the view may be in a mirror.
    #[inline]
    fn mirrored_storage(&self) -> Option<&Storage> {
        let storage = self.storage.as_deref()?;
        (storage.has_met_device() && !storage.is_borrowed() && !self.is_empty()).then_some(storage)
    }

    fn borrowed_place(&self) -> BufferArgument {
        let first = self.address().addr() as u64;
        let lowest = first.wrapping_add_signed(self.span().start as i64);
        let start = lowest - lowest % DEVICE_ALIGNMENT;
        BufferArgument { memory: MemoryHandle(start), offset: first - start }
    }

    /// From strides for the view's dimensions to strides for the storage's.
    fn along_storage(&self, strides: &[i64]) -> Strides {
        let mut along: Strides = smallvec::smallvec![0; self.region.0.len()];
        for (source, &stride) in self.sources.iter().zip(strides) {
            if let Some(source) = *source {
                along[source] = stride;
            }
        }
        along
    }

    fn strides_in(&self, allocation: &Allocation) -> Strides {
        let mut strides = strides_of(&self.dims);
        for (index, source) in self.sources.iter().enumerate() {
            if let Some(source) = *source
                && self.dims[index].extent > 1
            {
                strides[index] = allocation.strides[source];
            }
        }
        strides
    }

    /// The strides to have on `device` when no pipeline asks for any.
    fn preferred_strides(&self, device: &Arc<dyn Device>) -> Result<Strides> {
        let tightest = || strides_of(tighter_layouts(&self.dims).first().unwrap_or(&self.dims));
        Ok(self.resident_strides(|other| Arc::ptr_eq(other, device))?.unwrap_or_else(tightest))
    }
}

/// What lets others use the memory.
impl View {
    /// Gives the host's memory, with the newest values, to an array of the user's.
    pub fn expose(self: Arc<Self>) -> Result<Exposure> {
        self.storage()?.coherence()?.exposed.push(self.region.clone());
        let exposure = Exposure(self);
        let view = &exposure.0;
        view.on_host(if view.is_read_only() { Access::Read } else { Access::Write })?;
        Ok(exposure)
    }

    /// Gives the memory on a device to another library, until [`Storage::unshare`].
    pub fn share(&self, sharer: Arc<dyn Sharer>) -> Result<SharedMemory> {
        let storage = self.storage()?;
        let strides = self.preferred_strides(sharer.device())?;
        let access = if self.is_read_only() { Access::Read } else { Access::Write };
        let used = self.on_device(sharer.device(), &strides, access)?;
        let allocation = used.claim.as_ref().map_or_else(Weak::new, |claim| Arc::downgrade(&claim.allocation));
        let place = used.place;
        storage.coherence()?.share(sharer, &self.region, allocation);
        used.queued()?;
        Ok(SharedMemory { place, strides })
    }

    /// Whether another library has the memory on a device, so that the host can copy from it but not write to it.
    #[inline]
    pub fn is_shared(&self) -> bool {
        let Some(storage) = self.storage.as_deref().filter(|storage| storage.has_met_device()) else { return false };
        storage.is_borrowed() || storage.coherence().is_ok_and(|coherence| coherence.is_any_shared(&self.region))
    }
}

/// Halide's explicit calls.
impl View {
    /// A device that has newer values than the host.
    pub fn newer_device(&self) -> Result<Option<Arc<dyn Device>>> {
        match self.mirrored_storage() {
            Some(storage) => Ok(storage.coherence()?.newer_device(&self.region).cloned()),
            None => Ok(self.lender().map(|lender| lender.device().clone())),
        }
    }

    pub fn device_dirty(&self) -> Result<bool> {
        Ok(self.newer_device()?.is_some())
    }

    pub fn host_dirty(&self) -> Result<bool> {
        let is_flagged = self.storage.as_ref().is_some_and(|storage| storage.host_dirty.load(Ordering::Relaxed));
        Ok(is_flagged && !self.device_dirty()?)
    }

    /// Says whether the host's memory was written behind the runtime's back.
    pub fn set_host_dirty(&self, dirty: bool) -> Result<()> {
        let Some(storage) = &self.storage else { return Ok(()) };
        if dirty {
            refuse_borrowed(storage, "the host")?;
            let mut coherence = storage.coherence()?;
            if coherence.newer_device(&self.region).is_some() && !coherence.is_reachable(&storage.host, &self.region) {
                return Err(failure!(
                    Argument,
                    "the buffer cannot be marked host-dirty while its newest values are on the device; call \
                     copy_to_host before writing to it, or set_device_dirty(false) to drop them"
                ));
            }
            coherence.outdate(&storage.host, &self.region);
        }
        storage.host_dirty.store(dirty, Ordering::Relaxed);
        Ok(())
    }

    /// Says whether the device's memory was written behind the runtime's back. Clearing the flag drops what was.
    pub fn set_device_dirty(&self, dirty: bool) -> Result<()> {
        let Some(storage) = &self.storage else { return Ok(()) };
        if !dirty {
            refuse_borrowed(storage, "the host")?;
            storage.coherence()?.discard(&self.region);
            return Ok(());
        }
        if storage.read_only {
            return Err(failure!(Argument, "a read-only buffer cannot be marked device-dirty"));
        }
        if self.host_dirty()? {
            return Err(failure!(
                Argument,
                "the buffer cannot be marked device-dirty while its newest values are on the host; call \
                 copy_to_device before writing to it, or set_host_dirty(false)"
            ));
        }
        let Some(storage) = self.mirrored_storage() else { return Ok(()) };
        let mut coherence = storage.coherence()?;
        if !coherence.is_reachable(&storage.host, &self.region)
            && let Some(allocation) = coherence.resident(&self.region, |_| true).cloned()
        {
            coherence.record_write(&storage.host, &allocation, &self.region);
        }
        Ok(())
    }

    /// Puts the values on `device`. Those of foreign memory then stay on devices between runs, until
    /// [`View::device_free`], and it is for the user to say when the host reads or writes them.
    pub fn copy_to_device(&self, device: &Arc<dyn Device>) -> Result<()> {
        let storage = self.storage()?;
        if storage.host.is_foreign {
            self.end_host_write()?;
        }
        self.begin_run()?;
        self.on_device(device, &self.preferred_strides(device)?, Access::Read)?.queued()?;
        self.keep_on_devices()
    }

    /// Lets the values of foreign memory stay on devices between runs, as after [`View::copy_to_device`].
    pub fn keep_on_devices(&self) -> Result<()> {
        let storage = self.storage()?;
        if storage.host.is_foreign && !self.is_empty() {
            storage.coherence()?.kept.add(&self.region);
        }
        Ok(())
    }

    /// Makes a mirror without filling it.
    pub fn device_malloc(&self, device: &Arc<dyn Device>) -> Result<()> {
        let storage = self.storage()?;
        let strides = self.preferred_strides(device)?;
        if storage.is_borrowed() || self.is_empty() {
            return self.on_device(device, &strides, Access::Read)?.queued();
        }
        self.claim(device, &strides, Access::Overwrite).map(drop)
    }

    /// Frees the memory on devices, after fetching any newer values from it.
    pub fn device_free(&self) -> Result<()> {
        if self.lender().is_some() {
            return Err(failure!(Argument, "the buffer shares its device memory with a tensor, so cannot free it"));
        }
        let Some(storage) = self.mirrored_storage() else { return Ok(()) };
        storage.coherence()?.free(&storage.host, &self.region)
    }

    /// Each device that has memory for any of the view.
    pub fn devices(&self) -> Result<Vec<Arc<dyn Device>>> {
        let mut devices: Vec<_> = self.lender().map(|lender| lender.device().clone()).into_iter().collect();
        if let Some(storage) = self.mirrored_storage() {
            for device in storage.coherence()?.devices(&self.region) {
                if !devices.iter().any(|known| Arc::ptr_eq(known, device)) {
                    devices.push(device.clone());
                }
            }
        }
        Ok(devices)
    }

    /// Waits for each of [`View::devices`].
    pub fn device_sync(&self) -> Result<()> {
        for device in self.devices()? {
            device.synchronize()?;
        }
        Ok(())
    }

    fn lender(&self) -> Option<&Arc<dyn Sharer>> {
        self.storage.as_ref()?.lender()
    }
}

fn refuse_borrowed(storage: &Storage, user: &str) -> Result<()> {
    let Some(lender) = storage.lender() else { return Ok(()) };
    Err(failure!(
        Argument,
        "the buffer is a tensor in the memory of {}, which {user} cannot use in place; compute all that touches it on \
         that GPU with CUDA, or move the tensor to the CPU",
        lender.device().info().name
    ))
}

impl DeviceUse<'_> {
    /// Where the element at the minimum coordinates is.
    pub fn place(&self) -> BufferArgument {
        self.place
    }

    /// False if the memory is to be overwritten, and holds anything until then.
    pub fn has_values(&self) -> bool {
        self.claim.as_ref().is_none_or(|claim| claim.has_values)
    }

    /// Says that the work is on the device's queue.
    pub fn queued(mut self) -> Result<()> {
        if let Some(claim) = self.claim.take().filter(|_| self.access != Access::Read) {
            let storage = self.view.storage()?;
            storage.coherence()?.record_write(&storage.host, &claim.allocation, &self.view.region);
        }
        Ok(())
    }
}

impl Drop for DeviceUse<'_> {
    fn drop(&mut self) {
        if let Some(claim) = self.claim.take().filter(|_| self.access != Access::Read)
            && let Ok(mut coherence) = self.view.storage().and_then(|storage| storage.coherence())
        {
            coherence.record_failure(&claim.allocation);
        }
    }
}

impl Exposure {
    pub fn view(&self) -> &View {
        &self.0
    }
}

impl Drop for Exposure {
    fn drop(&mut self) {
        let view = &self.0;
        let Ok(storage) = view.storage() else { return };
        let Ok(mut coherence) = storage.coherence() else { return };
        if let Some(position) = coherence.exposed.iter().rposition(|region| *region == view.region) {
            coherence.exposed.swap_remove(position);
        }
        coherence.outdate(&storage.host, &view.region);
    }
}
