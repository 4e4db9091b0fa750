//! What a function for the host has besides its statements.

use kallitype_ir::{Expr, Symbol};
use rustc_hash::FxHashMap;

use super::unit::Function;
use super::value::Value;

pub struct Frame {
    /// The name of the entry point.
    pub entry: String,
    pub context: Value,
    /// The entry point's slots, or a task's closure.
    pub inputs: Value,
    /// Where in `inputs` each symbol is, in bytes.
    pub offsets: FxHashMap<Symbol, u64>,
    /// Only in a task.
    pub closure: Option<Closure>,
    /// For each buffer whose size is known, whether all its offsets fit in 32 bits.
    pub is_small: FxHashMap<Symbol, Expr>,
    /// All tasks of the module so far.
    pub tasks: Vec<Function>,
    /// Room for the slots of any request so far.
    pub request_slots: Option<Slots>,
}

/// The variables that a task has turned out to need.
#[derive(Default)]
pub struct Closure {
    pub variables: Vec<Expr>,
    pub bytes: u64,
}

#[derive(Clone)]
pub struct Slots {
    pub address: Value,
    pub count: usize,
}
