//! Device memory that waits for reuse. All work is on one stream, so a freed block can be handed out at once: what
//! used it before runs before what uses it next.

use std::collections::{HashMap, VecDeque};

pub struct Pool {
    /// The size of each block that is in use, by address.
    used: HashMap<u64, u64>,
    /// Addresses and sizes, oldest first.
    idle: VecDeque<(u64, u64)>,
    idle_bytes: u64,
    bound: u64,
}

const MOST_BLOCKS: usize = 256;

impl Pool {
    /// At most `bound` bytes will be kept idle.
    pub fn new(bound: u64) -> Self {
        Self { used: HashMap::new(), idle: VecDeque::new(), idle_bytes: 0, bound }
    }

    /// The smallest idle block that is large enough and not wasteful; of equals the newest, which may be in cache.
    pub fn take(&mut self, bytes: u64) -> Option<u64> {
        let fits = self.idle.iter().enumerate().rev().filter(|(_, (_, size))| *size >= bytes && size / 2 <= bytes);
        let (position, _) = fits.min_by_key(|(_, (_, size))| *size)?;
        let (address, size) = self.idle.remove(position)?;
        self.idle_bytes -= size;
        self.adopt(address, size);
        Some(address)
    }

    /// Notes a block that is in use.
    pub fn adopt(&mut self, address: u64, bytes: u64) {
        self.used.insert(address, bytes);
    }

    /// Takes a block back, and gives those that should now be freed.
    pub fn give_back(&mut self, address: u64) -> Vec<u64> {
        let Some(size) = self.used.remove(&address).filter(|&size| size <= self.bound) else { return vec![address] };
        self.idle.push_back((address, size));
        self.idle_bytes += size;
        self.shrink(self.bound)
    }

    /// Gives the blocks that must be freed to leave at most `bytes` idle.
    pub fn shrink(&mut self, bytes: u64) -> Vec<u64> {
        let mut surplus = Vec::new();
        while (self.idle_bytes > bytes || self.idle.len() > MOST_BLOCKS)
            && let Some((address, size)) = self.idle.pop_front()
        {
            self.idle_bytes -= size;
            surplus.push(address);
        }
        surplus
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_reused_within_the_bound() {
        let mut pool = Pool::new(1000);
        for (address, bytes) in [(1, 600), (2, 300), (3, 400), (4, 2000)] {
            pool.adopt(address, bytes);
        }
        assert_eq!([1, 2, 3, 4].map(|address| pool.give_back(address)), [vec![], vec![], vec![1], vec![4]]);
        assert_eq!([100, 500, 250].map(|bytes| pool.take(bytes)), [None, None, Some(2)]);
        assert_eq!(pool.shrink(0), [3]);
    }
}
