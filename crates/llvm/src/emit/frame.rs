//! What a function for the host has besides its statements.

use kallitype_ir::{Expr, Interval, Op, Symbol, Type};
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
    /// Of the buffers whose size is known.
    pub sizes: FxHashMap<Symbol, BufferSize>,
    /// All tasks of the module so far.
    pub tasks: Vec<Function>,
    /// Room for the slots of any request so far.
    pub request_slots: Option<Slots>,
}

#[derive(Clone)]
pub struct BufferSize {
    /// Those that can be read.
    pub offsets: Interval,
    /// Whether they all fit in 32 bits.
    pub is_small: Expr,
}

impl BufferSize {
    /// That of an allocation of `len` elements, which is an offset.
    pub fn of_array(len: &Expr, is_small: Expr) -> Self {
        let max = Expr::binary(Op::Sub, len, &Expr::int(Type::OFFSET, 1));
        Self { offsets: Interval { min: Expr::int(Type::OFFSET, 0), max: max.fold().unwrap_or(max) }, is_small }
    }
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
