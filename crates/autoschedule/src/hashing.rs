//! Hashes that are the same in every process, since they serve as keys and as noise.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

/// Combines two hashes.
pub fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x9e37_79b9_7f4a_7c15) * u128::from(b.rotate_left(23) ^ 0xd1b5_4a32_d192_ed03);
    product as u64 ^ (product >> 64) as u64 ^ a.rotate_left(31)
}

pub fn hash(value: impl Hash) -> u64 {
    // Without a seed, leading zeros would not count.
    let mut hasher = FxHasher::with_seed(0x2545_f491);
    value.hash(&mut hasher);
    mix(hasher.finish(), 3)
}
