//! State that belongs to a process. A child of `fork` has none of its parent's threads, and may have inherited a
//! lock that one of them held, so it starts such state afresh.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// How many forks lie between the first process and this one.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// A value made on first use, and again on first use in a child of `fork`. It is never dropped.
pub struct PerProcess<T: 'static> {
    current: AtomicPtr<Made<T>>,
    make: fn() -> T,
}

struct Made<T> {
    generation: usize,
    value: T,
}

impl<T: Send + Sync> PerProcess<T> {
    pub const fn new(make: fn() -> T) -> Self {
        Self { current: AtomicPtr::new(null_mut()), make }
    }

    #[inline]
    pub fn get(&self) -> &'static T {
        let seen = self.current.load(Ordering::Acquire);
        // SAFETY: what is published here is never freed.
        match unsafe { seen.as_ref() } {
            Some(made) if made.generation == generation() => &made.value,
            _ => self.replace(seen),
        }
    }

    #[cold]
    fn replace(&self, seen: *mut Made<T>) -> &'static T {
        count_forks();
        let made = Box::into_raw(Box::new(Made { generation: generation(), value: (self.make)() }));
        if self.current.compare_exchange(seen, made, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: another thread came first, so this value was never shared.
            drop(unsafe { Box::from_raw(made) });
        }
        self.get()
    }
}

/// How many forks lie between this process and the first that [counted](count_forks) them.
#[inline]
pub(crate) fn generation() -> usize {
    GENERATION.load(Ordering::Relaxed)
}

pub(crate) fn count_forks() {
    static COUNTING: AtomicBool = AtomicBool::new(false);
    extern "C" fn forked() {
        GENERATION.fetch_add(1, Ordering::Relaxed);
    }
    if !COUNTING.swap(true, Ordering::Relaxed) {
        #[cfg(unix)]
        // SAFETY: the handler only adds to an atomic.
        unsafe {
            libc::pthread_atfork(None, None, Some(forked));
        }
    }
}

/// Locks a mutex whose contents stay valid when a holder panics.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
