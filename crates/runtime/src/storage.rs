//! The memory behind a buffer and all its views, and the lock under which its [coherence](crate::coherence) is kept.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError, TryLockError};
#[cfg(not(test))]
use std::sync::{Mutex, MutexGuard, atomic::AtomicBool};

#[cfg(test)]
use loom::sync::{Mutex, MutexGuard, atomic::AtomicBool};
use smallvec::SmallVec;

use crate::allocation::HostMemory;
use crate::block::Block;
use crate::coherence::Coherence;
use crate::process::generation;
use crate::shape::span;
use crate::sharing::wait_for;
use crate::{Copies, Dim, Owner, PerProcess, Result, Sharer, failure, lock};

pub struct Storage {
    /// For borrowed memory, the address in it is one on the device.
    pub(crate) host: HostMemory,
    pub(crate) read_only: bool,
    /// Halide's flag: the host was written since a device last used the storage. It is only reported.
    pub(crate) host_dirty: std::sync::atomic::AtomicBool,
    /// Until a device is used, the host needs no lock.
    has_met_device: AtomicBool,
    coherence: Mutex<Coherence>,
    /// The [`generation`] of the process that last took the lock.
    generation: AtomicUsize,
    memory: Memory,
}

pub(crate) enum Memory {
    Own {
        _owner: Owner,
    },
    Foreign(Option<Owner>),
    /// Another library's, and only on its device.
    Borrowed(Arc<dyn Sharer>),
}

// SAFETY: the pointer is to plain bytes that `memory` keeps alive.
unsafe impl Send for Storage {}
// SAFETY: as for `Send`.
unsafe impl Sync for Storage {}

impl Storage {
    pub(crate) fn zeroed(dims: &[Dim], element_bytes: usize) -> Result<Self> {
        let span = span(dims, element_bytes);
        let block = Block::new(span.len() as u64, true)?;
        let first = block.start().wrapping_offset(-span.start);
        Ok(Self::new(first, dims, element_bytes, false, Memory::Own { _owner: Box::new(block) }))
    }

    /// `first` is the element at the minimum coordinates.
    pub(crate) fn new(first: *mut u8, dims: &[Dim], element_bytes: usize, read_only: bool, memory: Memory) -> Self {
        let is_foreign = matches!(memory, Memory::Foreign(_));
        Self {
            host: HostMemory::new(first, dims, element_bytes, is_foreign),
            read_only,
            host_dirty: is_foreign.into(),
            has_met_device: AtomicBool::new(matches!(memory, Memory::Borrowed(_))),
            coherence: Mutex::default(),
            generation: generation().into(),
            memory,
        }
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

    pub fn copies(&self) -> Result<Copies> {
        Ok(self.coherence()?.copies)
    }

    pub(crate) fn sharers(&self) -> Result<SmallVec<[Arc<dyn Sharer>; 2]>> {
        let mut sharers: SmallVec<_> = self.lender().cloned().into_iter().collect();
        if self.has_met_device() {
            sharers.extend(self.coherence()?.sharers().cloned());
        }
        Ok(sharers)
    }

    /// Ends [`View::share`](crate::View::share). All later use of the memory, by this buffer or the next to get it,
    /// comes after that library's work.
    pub fn unshare(&self, sharer: &Arc<dyn Sharer>) -> Result<()> {
        let waited = sharer.turn().and_then(|work| wait_for(sharer.device(), work));
        self.coherence()?.unshare(&self.host, sharer);
        waited
    }

    #[inline]
    pub(crate) fn has_met_device(&self) -> bool {
        self.has_met_device.load(Ordering::Acquire)
    }

    /// As [`Storage::coherence`], for a step that may make a mirror.
    pub(crate) fn coherence_for_device(&self) -> Result<MutexGuard<'_, Coherence>> {
        let coherence = self.coherence()?;
        self.has_met_device.store(true, Ordering::Release);
        self.host_dirty.store(false, Ordering::Relaxed);
        Ok(coherence)
    }

    pub(crate) fn coherence(&self) -> Result<MutexGuard<'_, Coherence>> {
        if self.generation.load(Ordering::Acquire) != generation() {
            self.adopt_after_fork()?;
        }
        Ok(self.coherence.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// A thread of the parent may have held the lock, and is not here to release it.
    #[cold]
    fn adopt_after_fork(&self) -> Result<()> {
        static ADOPTING: PerProcess<std::sync::Mutex<()>> = PerProcess::new(Default::default);
        let _alone = lock(ADOPTING.get());
        let is_inherited = self.generation.load(Ordering::Acquire) != generation();
        if is_inherited && matches!(self.coherence.try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(failure!(
                Unavailable,
                "another thread was using the buffer on a GPU at the moment of fork, so the child cannot; start the \
                 process with the method spawn or forkserver"
            ));
        }
        self.generation.store(generation(), Ordering::Release);
        Ok(())
    }
}
