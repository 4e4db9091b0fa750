//! Tells whoever has planned a pipeline whether anything that the plan was made from has changed since.
//!
//! Schedules, constraints and ranges can change after a pipeline has run, so a cached plan can go out of date. Each
//! of them is kept in a [`Watched`] cell, which remembers who has read it and tells just those of the next change.
//!
//! ```text
//! let (watch, plan) = Watch::over(|| check(out));
//! unrelated.vectorize(x, 8);      // watch.is_current() still holds, since planning never read this schedule
//! out.vectorize(x, 8);            // now it does not
//! ```

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

thread_local! {
    /// The watch that this thread's reads count towards.
    static ACTIVE: RefCell<Option<Watch>> = const { RefCell::new(None) };
}

/// Whether the cells that some work read are all still as it found them. Asking costs one load.
#[derive(Clone, Debug)]
pub struct Watch {
    is_current: Arc<AtomicBool>,
}

impl Watch {
    /// Does `work`, and watches each cell that it reads on this thread.
    pub fn over<T>(work: impl FnOnce() -> T) -> (Self, T) {
        let watch = Self { is_current: Arc::new(AtomicBool::new(true)) };
        let _outer = RestoreOnDrop(ACTIVE.replace(Some(watch.clone())));
        (watch, work())
    }

    pub fn is_current(&self) -> bool {
        self.is_current.load(Ordering::Acquire)
    }
}

struct RestoreOnDrop(Option<Watch>);

impl Drop for RestoreOnDrop {
    fn drop(&mut self) {
        ACTIVE.set(self.0.take());
    }
}

/// A value that a plan can depend on, and that can change afterwards.
#[derive(Debug, Default)]
pub(crate) struct Watched<T> {
    value: Mutex<T>,
    /// Touched only while `value` is locked, so that no change can fall between a read and its record.
    readers: Mutex<Vec<Weak<AtomicBool>>>,
}

impl<T> Watched<T> {
    pub fn new(value: T) -> Self {
        Self { value: Mutex::new(value), readers: Mutex::default() }
    }

    pub fn read(&self) -> impl Deref<Target = T> {
        let value = lock(&self.value);
        ACTIVE.with_borrow(|active| {
            if let Some(watch) = active {
                self.add_reader(Arc::downgrade(&watch.is_current));
            }
        });
        value
    }

    /// The value, to be changed. Every watch that has read it is then out of date.
    pub fn edit(&self) -> MutexGuard<'_, T> {
        let value = lock(&self.value);
        for reader in lock(&self.readers).drain(..) {
            if let Some(is_current) = reader.upgrade() {
                is_current.store(false, Ordering::Release);
            }
        }
        value
    }

    fn add_reader(&self, reader: Weak<AtomicBool>) {
        let mut readers = lock(&self.readers);
        if readers.last().is_some_and(|last| last.ptr_eq(&reader)) {
            return;
        }
        // Sweeping only before the list would grow keeps the mean cost of a read constant.
        if readers.len() == readers.capacity() {
            readers.retain(|reader| reader.strong_count() > 0);
        }
        readers.push(reader);
    }
}

/// Every change under these locks is one assignment or push, so a panic elsewhere leaves nothing half done.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
