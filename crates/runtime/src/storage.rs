//! The memory behind a buffer and all its views, and which side has its newest values.
//!
//! A device holds a mirror of the whole, laid out as on the host. Whoever is about to touch either side says so
//! first, and gets the newest values. Memory that is borrowed from another library is only on its device.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::block::Block;
use crate::copy::{Axis, copy};
use crate::shape::{element_count, span};
use crate::{Device, DeviceMemory, Dim, Dims, MemoryHandle, Result, Sharer, Turns, failure, lock, may_overlap_itself};

/// Whatever keeps foreign memory alive.
pub type Owner = Box<dyn Any + Send + Sync>;

/// What is about to be done to a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Access {
    Read,
    /// Read, written, or both.
    Write,
    /// Every element is written before any is read, so the old values need not be fetched.
    Overwrite,
}

/// How often a storage has been copied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Copies {
    pub to_device: u64,
    pub to_host: u64,
}

pub struct Storage {
    /// The lowest address: on the host, unless the memory is borrowed.
    pub(crate) start: *mut u8,
    bytes: usize,
    element_bytes: usize,
    /// The shape that it was made with. Between those elements may lie another's memory.
    pub(crate) dims: Dims,
    pub(crate) read_only: bool,
    /// The host was written since the mirrors were last looked at.
    host_dirty: AtomicBool,
    /// A mirror is newer than the host.
    device_dirty: AtomicBool,
    mirrors: Mutex<Mirrors>,
    memory: Memory,
}

enum Memory {
    Own { _block: Block },
    Foreign(Option<Owner>),
    Borrowed(Arc<dyn Sharer>),
}

/// What [`Device::allocate`] promises, and so what kernels may assume of a [`MemoryHandle`].
const DEVICE_ALIGNMENT: u64 = 16;

#[derive(Default)]
struct Mirrors {
    /// The one used last comes first.
    all: Vec<Mirror>,
    copies: Copies,
    /// The libraries that have been given device memory.
    sharers: Vec<Arc<dyn Sharer>>,
}

struct Mirror {
    memory: DeviceMemory,
    current: bool,
}

// SAFETY: the pointer is to plain bytes that `memory` keeps alive.
unsafe impl Send for Storage {}
// SAFETY: as for `Send`.
unsafe impl Sync for Storage {}

impl Storage {
    pub(crate) fn zeroed(dims: &[Dim], element_bytes: usize) -> Result<Self> {
        let block = Block::new(span(dims, element_bytes).len() as u64, true)?;
        Ok(Self::new(block.start(), dims, element_bytes, false, Memory::Own { _block: block }))
    }

    pub(crate) fn foreign(
        start: *mut u8,
        dims: &[Dim],
        element_bytes: usize,
        read_only: bool,
        owner: Option<Owner>,
    ) -> Self {
        Self::new(start, dims, element_bytes, read_only, Memory::Foreign(owner))
    }

    pub(crate) fn borrowed(
        start: u64,
        dims: &[Dim],
        element_bytes: usize,
        read_only: bool,
        from: Arc<dyn Sharer>,
    ) -> Self {
        let start = std::ptr::without_provenance_mut(start as usize);
        let storage = Self::new(start, dims, element_bytes, read_only, Memory::Borrowed(from));
        storage.device_dirty.store(true, Ordering::Release);
        storage
    }

    fn new(start: *mut u8, dims: &[Dim], element_bytes: usize, read_only: bool, memory: Memory) -> Self {
        let (bytes, dims) = (span(dims, element_bytes).len(), dims.into());
        let (host_dirty, device_dirty, mirrors) = Default::default();
        Self { start, bytes, element_bytes, dims, read_only, host_dirty, device_dirty, mirrors, memory }
    }

    /// What was given to keep foreign memory alive.
    pub fn owner(&self) -> Option<&Owner> {
        if let Memory::Foreign(owner) = &self.memory { owner.as_ref() } else { None }
    }

    /// The library whose device memory this is, if it is borrowed.
    pub fn lender(&self) -> Option<&Arc<dyn Sharer>> {
        if let Memory::Borrowed(lender) = &self.memory { Some(lender) } else { None }
    }

    /// Whether this is another library's device memory, and has none on the host.
    pub fn is_borrowed(&self) -> bool {
        self.lender().is_some()
    }

    /// How far the lowest address is from the start of a device's memory.
    pub(crate) fn lead(&self) -> u64 {
        if self.is_borrowed() { self.start.addr() as u64 % DEVICE_ALIGNMENT } else { 0 }
    }

    pub(crate) fn sharers(&self) -> impl Iterator<Item = Arc<dyn Sharer>> {
        self.lender().cloned().into_iter().chain(lock(&self.mirrors).sharers.clone())
    }

    /// Notes that another library has been given the memory on its device, until [`Storage::unshare`].
    pub fn share(&self, sharer: Arc<dyn Sharer>) {
        lock(&self.mirrors).sharers.push(sharer);
    }

    /// Orders all later use of the memory, by this buffer or the next to get it, after that library's work.
    pub fn unshare(&self, sharer: &Arc<dyn Sharer>) -> Result<()> {
        let waited = Turns::of(&**sharer).map(drop);
        lock(&self.mirrors).sharers.retain(|other| !Arc::ptr_eq(other, sharer));
        waited
    }

    /// The device that has newer values than the host, if any.
    pub fn newest_device(&self) -> Option<Arc<dyn Device>> {
        let mirror = || Some(lock(&self.mirrors).all.iter().find(|mirror| mirror.current)?.memory.device().clone());
        self.lender().map(|lender| lender.device().clone()).or_else(mirror).filter(|_| self.device_dirty())
    }

    /// Copies borrowed memory, from the address `from` on, to the host.
    ///
    /// # Safety
    /// The bytes are within the storage.
    pub(crate) unsafe fn fetch(&self, from: *const u8, to: &mut [u8]) -> Result<()> {
        let Some(lender) = self.lender().filter(|_| !to.is_empty()) else { return Ok(()) };
        let turns = Turns::take([self])?;
        // SAFETY: the lender keeps the memory alive.
        unsafe { lender.device().download(MemoryHandle(from.addr() as u64), to)? };
        lock(&self.mirrors).copies.to_host += 1;
        turns.finish()
    }

    #[cold]
    fn only_on_its_device(&self, user: &str) -> Result<()> {
        let Some(lender) = self.lender() else { return Ok(()) };
        Err(failure!(
            Argument,
            "the buffer is a tensor in the memory of {}, which {user} cannot use in place; compute all that touches it on \
             that GPU with CUDA, or move the tensor to the CPU",
            lender.device().info().name
        ))
    }

    #[inline]
    pub(crate) fn on_host(&self, access: Access) -> Result<()> {
        if self.device_dirty() {
            self.only_on_its_device("the host")?;
            let mut mirrors = lock(&self.mirrors);
            match access {
                Access::Overwrite => self.device_dirty.store(false, Ordering::Release),
                _ => self.bring_home(&mut mirrors)?,
            }
        }
        if access != Access::Read {
            self.host_dirty.store(true, Ordering::Release);
        }
        Ok(())
    }

    pub(crate) fn on_device(&self, device: &Arc<dyn Device>, access: Access) -> Result<MemoryHandle> {
        if self.lender().is_some_and(|lender| Arc::ptr_eq(lender.device(), device)) {
            return Ok(MemoryHandle(self.start.addr() as u64 - self.lead()));
        }
        self.only_on_its_device("another device or API")?;
        let mirrors = &mut *lock(&self.mirrors);
        let position = mirrors.on(device, self.bytes)?;
        if self.host_dirty() {
            self.host_dirty.store(false, Ordering::Release);
            mirrors.all.iter_mut().for_each(|mirror| mirror.current = false);
        }
        let handle = mirrors.all[position].memory.handle();
        if !mirrors.all[position].current && access != Access::Overwrite && self.bytes > 0 {
            self.bring_home(mirrors)?;
            mirrors.wait_for_sharers()?;
            // SAFETY: the mirror is as large as the host's memory, which `self` keeps alive.
            unsafe { device.upload(handle, std::slice::from_raw_parts(self.start, self.bytes))? };
            mirrors.copies.to_device += 1;
        }
        if access != Access::Read {
            mirrors.all.iter_mut().for_each(|mirror| mirror.current = false);
            self.device_dirty.store(true, Ordering::Release);
        }
        mirrors.all[position].current = true;
        mirrors.all.swap(0, position);
        Ok(handle)
    }

    fn bring_home(&self, mirrors: &mut Mirrors) -> Result<()> {
        if self.device_dirty()
            && self.bytes > 0
            && let Some(Mirror { memory, .. }) = mirrors.all.iter().find(|mirror| mirror.current)
        {
            mirrors.wait_for_sharers()?;
            // SAFETY: `to` is the storage or a block of its size, as is the mirror.
            let download = |to| unsafe {
                memory.device().download(memory.handle(), std::slice::from_raw_parts_mut(to, self.bytes))
            };
            let dense = element_count(&self.dims).checked_mul(self.element_bytes as u64) == Some(self.bytes as u64);
            if dense && !may_overlap_itself(&self.dims) {
                download(self.start)?;
            } else {
                let staging = Block::new(self.bytes as u64, true)?;
                download(staging.start())?;
                let first = span(&self.dims, self.element_bytes).start.unsigned_abs();
                let axes =
                    self.dims.iter().map(|dim| Axis::new(dim.extent, dim.stride, dim.stride, self.element_bytes));
                // SAFETY: both have the storage's layout.
                unsafe { copy(staging.start().add(first), self.start.add(first), self.element_bytes, axes) };
            }
            mirrors.copies.to_host += 1;
        }
        self.device_dirty.store(false, Ordering::Release);
        Ok(())
    }

    /// Brings the newest values to the host if that memory overlaps `addresses`, where another may now use it.
    pub fn share_with(&self, addresses: &std::ops::Range<usize>) -> Result<()> {
        let overlaps = self.start.addr() < addresses.end && addresses.start < self.start.addr() + self.bytes;
        if overlaps { self.on_host(Access::Write) } else { Ok(()) }
    }

    pub fn host_dirty(&self) -> bool {
        self.host_dirty.load(Ordering::Acquire)
    }

    #[inline]
    pub fn device_dirty(&self) -> bool {
        self.device_dirty.load(Ordering::Acquire)
    }

    /// Says whether the host's memory was written behind the runtime's back.
    pub fn set_host_dirty(&self, dirty: bool) -> Result<()> {
        if dirty {
            self.only_on_its_device("the host")?;
        }
        if dirty && self.device_dirty() {
            return Err(failure!(
                Argument,
                "the buffer cannot be marked host-dirty while its newest values are on the device; call \
                 copy_to_host before writing to it, or set_device_dirty(false) to drop them"
            ));
        }
        self.host_dirty.store(dirty, Ordering::Release);
        Ok(())
    }

    /// Says whether the device's memory was written behind the runtime's back. Clearing the flag drops what was.
    pub fn set_device_dirty(&self, dirty: bool) -> Result<()> {
        if self.is_borrowed() {
            return if dirty { Ok(()) } else { self.only_on_its_device("the host") };
        }
        if dirty && self.read_only {
            return Err(failure!(Argument, "a read-only buffer cannot be marked device-dirty"));
        }
        if dirty && self.host_dirty() {
            return Err(failure!(
                Argument,
                "the buffer cannot be marked device-dirty while its newest values are on the host; call \
                 copy_to_device before writing to it, or set_host_dirty(false)"
            ));
        }
        let mut mirrors = lock(&self.mirrors);
        if self.device_dirty.swap(dirty, Ordering::AcqRel) != dirty {
            mirrors.all.iter_mut().enumerate().for_each(|(position, mirror)| mirror.current = dirty && position == 0);
        }
        Ok(())
    }

    pub fn has_device_allocation(&self) -> bool {
        self.is_borrowed() || !lock(&self.mirrors).all.is_empty()
    }

    /// Makes a mirror without filling it.
    pub fn device_malloc(&self, device: &Arc<dyn Device>) -> Result<()> {
        if self.is_borrowed() {
            return self.on_device(device, Access::Read).map(drop);
        }
        lock(&self.mirrors).on(device, self.bytes).map(drop)
    }

    /// Frees the mirrors, after fetching any newer values from them.
    ///
    /// # Safety
    /// No pipeline is running on the buffer.
    pub unsafe fn device_free(&self) -> Result<()> {
        let mut mirrors = lock(&self.mirrors);
        if self.is_borrowed() || !mirrors.sharers.is_empty() {
            return Err(failure!(Argument, "the buffer shares its device memory with a tensor, so cannot free it"));
        }
        self.bring_home(&mut mirrors)?;
        mirrors.all.clear();
        Ok(())
    }

    /// Waits for every device that has a mirror.
    pub fn device_sync(&self) -> Result<()> {
        self.lender().map_or(Ok(()), |lender| lender.device().synchronize())?;
        lock(&self.mirrors).all.iter().try_for_each(|mirror| mirror.memory.device().synchronize())
    }

    pub fn copies(&self) -> Copies {
        lock(&self.mirrors).copies
    }
}

impl Mirrors {
    /// For a copy, which the host waits for, so that there is nothing to finish.
    fn wait_for_sharers(&self) -> Result<()> {
        self.sharers.iter().try_for_each(|sharer| Turns::of(&**sharer).map(drop))
    }

    /// The position of the mirror on a device, which is made if need be.
    fn on(&mut self, device: &Arc<dyn Device>, bytes: usize) -> Result<usize> {
        if let Some(position) = self.all.iter().position(|mirror| Arc::ptr_eq(mirror.memory.device(), device)) {
            return Ok(position);
        }
        self.all.push(Mirror { memory: DeviceMemory::new(device, bytes as u64)?, current: false });
        Ok(self.all.len() - 1)
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        // Foreign memory lives on, and its owner would otherwise never see what a device computed for it.
        if matches!(self.memory, Memory::Foreign(_))
            && let Err(error) = self.on_host(Access::Read)
        {
            eprintln!("kallitype: a buffer was dropped and its values could not be fetched from the device: {error}");
        }
    }
}
