//! Freed device allocations kept for the next run, for APIs whose own allocation is slow.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::lock;

const MOST_BYTES: u64 = 512 << 20;
const MOST_ALLOCATIONS: usize = 256;

/// Allocations by size. Dropping a `T` frees it.
pub struct Spares<T>(Mutex<VecDeque<(u64, T)>>);

impl<T> Default for Spares<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Spares<T> {
    pub fn take(&self, bytes: u64) -> Option<T> {
        let mut spares = lock(&self.0);
        let position = spares.iter().rposition(|(size, _)| *size == bytes)?;
        spares.remove(position).map(|(_, allocation)| allocation)
    }

    /// Keeps an allocation, freeing the oldest if there are too many.
    pub fn keep(&self, bytes: u64, allocation: T) {
        let mut spares = lock(&self.0);
        spares.push_back((bytes, allocation));
        while spares.len() > MOST_ALLOCATIONS || spares.iter().map(|(size, _)| size).sum::<u64>() > MOST_BYTES {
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
