//! What a caller can tell the scheduler.

use kallitype_ir::{Symbol, Value};
use rustc_hash::FxHashMap;

use crate::analysis::Extents;
use crate::machine::{Caches, Card};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The cores, or a GPU's multiprocessors. By default, those of this machine, or of the card.
    pub parallelism: Option<usize>,
    /// In bytes.
    pub last_level_cache: Option<u64>,
    /// By default this machine's, if the target runs on it.
    pub caches: Option<Caches>,
    /// By default a typical one.
    pub card: Option<Card>,
    /// The extents of the buffers at hand, by the symbol of the input or output Func. Estimates come first.
    pub buffers: FxHashMap<Symbol, Extents>,
    /// Their strides, where they are not dense with the first dimension innermost.
    pub strides: FxHashMap<Symbol, Vec<i64>>,
    /// The values of the parameters at hand.
    pub scalars: FxHashMap<Symbol, Value>,
    /// Zero gives the schedule that the model likes best, and each other number one that it finds nearly as good.
    pub variation: u64,
    /// Whether every run must give the same bits. Threads then never add floats to one element as they arrive.
    pub is_deterministic: bool,
}
