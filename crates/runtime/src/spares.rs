//! Freed device allocations kept for the next run, for APIs whose own allocation is slow.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::{Result, lock};

const MOST_BYTES: u64 = 512 << 20;
const MOST_ALLOCATIONS: usize = 256;

/// Allocations by size. Dropping a `T` frees it.
pub struct Spares<T>(Mutex<VecDeque<Spare<T>>>);

struct Spare<T> {
    bytes: u64,
    allocation: T,
}

impl<T> Default for Spares<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Spares<T> {
    /// A spare of this size, or else a new allocation. If that fails, frees the spares, calls `settle` and tries again.
    pub fn take_or_create(
        &self,
        bytes: u64,
        create: impl Fn() -> Result<T>,
        settle: impl FnOnce() -> Result<()>,
    ) -> Result<T> {
        if let Some(spare) = self.take(bytes) {
            return Ok(spare);
        }
        create().or_else(|_| {
            self.clear();
            settle()?;
            create()
        })
    }

    fn take(&self, bytes: u64) -> Option<T> {
        let mut spares = lock(&self.0);
        let position = spares.iter().rposition(|spare| spare.bytes == bytes)?;
        spares.remove(position).map(|spare| spare.allocation)
    }

    /// Keeps an allocation, freeing the oldest if there are too many.
    pub fn keep(&self, bytes: u64, allocation: T) {
        let mut spares = lock(&self.0);
        spares.push_back(Spare { bytes, allocation });
        while spares.len() > MOST_ALLOCATIONS || spares.iter().map(|spare| spare.bytes).sum::<u64>() > MOST_BYTES {
            spares.pop_front();
        }
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_go_first_when_too_much_is_kept() {
        let spares = Spares::default();
        for (bytes, name) in [(MOST_BYTES / 2, "old"), (16, "small"), (MOST_BYTES / 2, "new")] {
            spares.keep(bytes, name);
        }
        assert_eq!(
            [MOST_BYTES / 2, MOST_BYTES / 2, 16].map(|bytes| spares.take(bytes)),
            [Some("new"), None, Some("small")]
        );
    }
}
