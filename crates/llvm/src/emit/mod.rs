//! Writes LLVM IR for the host and for CUDA kernels.

mod atomic;
mod builder;
mod cast;
mod constants;
mod counter;
mod division;
mod expr;
mod float;
mod host;
mod instructions;
mod integer;
mod kernel;
mod memory;
mod narrow;
mod poll;
mod range;
mod stmt;
mod sums;
mod tile;
mod unit;
mod value;
mod x86;

use kallitype_ir::{Code, Error, Expr, ExprMap, Result, Symbol, Type, error};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::machine::Machine;
use builder::Builder;
pub use host::{ENTRY_NAME, host};
pub use kernel::{kernel, kernel_name};
pub use unit::{Function, Unit};
use value::{Ty, Value};
pub use value::{global, list};

/// Translates one function.
struct Emitter<'a> {
    machine: &'a Machine,
    code: Builder,
    /// Variables, and the addresses of buffers.
    bound: FxHashMap<Symbol, Value>,
    /// The expressions that read no memory and have been emitted in an open list of statements.
    values: ExprMap<Value>,
    /// The keys of `values`, oldest first.
    emitted: Vec<Expr>,
    /// Those that do read memory, which are forgotten when one of `read_buffers` may have changed.
    reads: ExprMap<Value>,
    read_buffers: FxHashSet<Symbol>,
    /// The constants that LLVM has been given as such.
    pooled: FxHashSet<String>,
    ranges: range::Ranges,
    narrowed: narrow::Narrowed,
    tiles: tile::Tiles,
    /// Those of the open loops, outermost first.
    counters: Vec<counter::Counter>,
    /// How many loops the function has so far.
    loop_count: usize,
    /// How many of the open loops look for an interruption.
    polling_loops: usize,
    /// Absent in a kernel.
    host: Option<host::Frame>,
    /// A number for each buffer, by which alias metadata tells them apart.
    alias_sets: FxHashMap<Symbol, usize>,
    /// The buffers that nothing writes while a kernel runs.
    read_only: FxHashSet<Symbol>,
    /// The results of requests. The caller may watch such a buffer, as the profiler does, so no store to it can wait.
    watched: FxHashSet<Symbol>,
    /// Set inside a maths function, whose multiply-adds are fused in one fixed way whatever the number of lanes.
    in_maths: bool,
    /// Whether a loop stores to one address again and again.
    accumulates_in_memory: bool,
    first_error: Option<Error>,
}

impl<'a> Emitter<'a> {
    fn new(machine: &'a Machine) -> Self {
        Self {
            machine,
            code: Builder::new(),
            bound: FxHashMap::default(),
            values: ExprMap::default(),
            emitted: Vec::new(),
            reads: ExprMap::default(),
            read_buffers: FxHashSet::default(),
            pooled: FxHashSet::default(),
            ranges: range::Ranges::default(),
            narrowed: narrow::Narrowed::default(),
            tiles: tile::Tiles::default(),
            counters: Vec::new(),
            loop_count: 0,
            polling_loops: 0,
            host: None,
            alias_sets: FxHashMap::default(),
            read_only: FxHashSet::default(),
            watched: FxHashSet::default(),
            in_maths: false,
            accumulates_in_memory: false,
            first_error: None,
        }
    }

    /// The function, given all of its first line that comes between `define` and the brace.
    fn finish(mut self, name: String, signature: &str) -> Result<Function> {
        if let Some(error) = self.first_error {
            return Err(error);
        }
        Ok(Function {
            name,
            definition: format!("define {signature} {{\n{}}}\n", self.code.finish()),
            declarations: self.code.declarations,
            alias_sets: self.alias_sets.len(),
            accumulates_in_memory: self.accumulates_in_memory,
        })
    }

    /// Notes a failure, and gives a value to carry on with.
    fn fail(&mut self, ty: Ty, error: Error) -> Value {
        self.first_error.get_or_insert(error);
        Value::poison(ty)
    }

    /// Notes input that lowering should never have made.
    fn unexpected(&mut self, ty: Ty, what: impl std::fmt::Display) -> Value {
        self.fail(ty, error!(Internal, "the LLVM back end met {what}"))
    }

    /// How a value is held in registers. A 16-bit float is held as its bits.
    fn ty(&self, ty: Type) -> Ty {
        if ty == Type::INDEX && !self.machine.is_gpu() { Ty::I64 } else { Self::lane_ty(ty) }
    }

    /// The same, but with an index at its nominal width, as in a vector.
    fn lane_ty(ty: Type) -> Ty {
        let element = match ty.code {
            Code::Handle => Ty::PTR,
            Code::Float if ty.bits > 16 => Ty::I32.floats(ty.bits.into()),
            _ => Ty::int(ty.bits.into()),
        };
        element.with_lanes(ty.lanes.into())
    }

    /// A variable that stands for `value`, so that work on it can be written as an expression.
    fn operand(&mut self, value: Value, ty: Type) -> Expr {
        let symbol = Symbol::unique("operand");
        let value = self.fit(&value, self.ty(ty));
        self.bound.insert(symbol.clone(), value);
        Expr::var(ty, &symbol)
    }

    /// Moves an index between the widths that it can be held in.
    fn fit(&mut self, value: &Value, ty: Ty) -> Value {
        if value.ty.bits == ty.bits { value.clone() } else { self.code.resize(value, ty.bits, true) }
    }

    fn forget_reads(&mut self) {
        if !self.reads.is_empty() {
            self.reads = ExprMap::default();
            self.read_buffers.clear();
        }
    }

    /// Runs `emit`, then forgets the expressions that it emitted.
    fn scoped<R>(&mut self, emit: impl FnOnce(&mut Self) -> R) -> R {
        let mark = self.emitted.len();
        let result = emit(self);
        for expr in self.emitted.drain(mark..) {
            self.values.remove(&expr);
        }
        self.forget_reads();
        result
    }
}
