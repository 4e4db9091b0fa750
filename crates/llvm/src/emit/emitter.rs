//! What is known while one function is being written.

use kallitype_arith::Ranges;
use kallitype_ir::{Code, Error, Expr, ExprMap, Kernel, Result, Symbol, Type, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::builder::Builder;
use super::frame::Frame;
use super::gathers::Gathered;
use super::tile::Tiles;
use super::unit::Function;
use super::value::{Ty, Value};
use crate::machine::Machine;

/// Translates one function.
pub struct Emitter<'a> {
    pub machine: &'a Machine,
    pub code: Builder,
    /// Variables, and the addresses of buffers.
    pub bound: FxHashMap<Symbol, Value>,
    /// The expressions that read no memory and have been emitted in an open list of statements.
    pub values: ExprMap<Value>,
    /// The keys of `values`, oldest first.
    pub emitted: Vec<Expr>,
    /// Those that do read memory, which are forgotten when one of `read_buffers` may have changed.
    pub reads: ExprMap<Value>,
    pub read_buffers: FxHashSet<Symbol>,
    /// The constants that LLVM has been given as such.
    pub pooled: FxHashSet<String>,
    pub ranges: Ranges,
    pub tiles: Tiles,
    /// Those of the open loops, outermost first.
    pub counters: Vec<Counter>,
    /// How many loops the function has so far.
    pub loop_count: usize,
    /// How many of the open loops look for an interruption.
    pub polling_loops: usize,
    /// Absent in a kernel.
    pub host: Option<Frame>,
    /// A number for each buffer, by which alias metadata tells them apart.
    pub alias_sets: FxHashMap<Symbol, usize>,
    /// Whether the kernel stores only 16-bit floats, whose rounding hides the error of the card's own `exp`.
    pub rounds_coarsely: bool,
    /// Those whose stores wait for the loads that follow them, in a kernel that starts early.
    pub held_buffers: FxHashSet<Symbol>,
    /// Set by [`Emitter::interleaving`].
    pub interleaves_whole: bool,
    /// The kernel that is being emitted, if the GPU can make its asynchronous copies.
    pub copying_kernel: Option<&'a Kernel>,
    /// The results of requests. The caller may watch such a buffer, as the profiler does, so no store to it can wait.
    pub watched: FxHashSet<Symbol>,
    /// The buffers that the store at hand streams its loads from.
    pub streamed: Vec<Symbol>,
    /// The value of the store at hand, until its `gathers` are first asked for.
    pub unsurveyed_value: Option<Expr>,
    pub gathers: Vec<Gathered>,
    /// Set inside a maths function, whose multiply-adds are fused in one fixed way whatever the number of lanes.
    pub in_maths: bool,
    /// Whether a loop stores to one address again and again.
    pub accumulates_in_memory: bool,
    first_error: Option<Error>,
}

impl<'a> Emitter<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self {
            machine,
            code: Builder::new(),
            bound: FxHashMap::default(),
            values: ExprMap::default(),
            emitted: Vec::new(),
            reads: ExprMap::default(),
            read_buffers: FxHashSet::default(),
            pooled: FxHashSet::default(),
            ranges: Ranges::default(),
            tiles: Tiles::default(),
            counters: Vec::new(),
            loop_count: 0,
            polling_loops: 0,
            host: None,
            alias_sets: FxHashMap::default(),
            rounds_coarsely: false,
            held_buffers: FxHashSet::default(),
            interleaves_whole: false,
            copying_kernel: None,
            watched: FxHashSet::default(),
            streamed: Vec::new(),
            unsurveyed_value: None,
            gathers: Vec::new(),
            in_maths: false,
            accumulates_in_memory: false,
            first_error: None,
        }
    }

    /// The function, given all of its first line that comes between `define` and the brace.
    pub fn finish(mut self, name: String, signature: &str) -> Result<Function> {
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

    /// Notes a failure. The function is finished all the same, and then thrown away.
    pub fn report(&mut self, error: Error) {
        self.first_error.get_or_insert(error);
    }

    /// The same, giving a value to carry on with.
    pub fn fail(&mut self, ty: Ty, error: Error) -> Value {
        self.report(error);
        Value::poison(ty)
    }

    /// Notes input that lowering should never have made.
    pub fn report_unexpected(&mut self, what: impl std::fmt::Display) {
        self.report(error!(Internal, "the LLVM back end met {what}"));
    }

    /// The same, giving a value to carry on with.
    pub fn unexpected(&mut self, ty: Ty, what: impl std::fmt::Display) -> Value {
        self.report_unexpected(what);
        Value::poison(ty)
    }

    /// How a value is held in registers. A 16-bit float is held as its bits.
    pub fn ty(&self, ty: Type) -> Ty {
        if ty == Type::INDEX && !self.machine.is_gpu() { Ty::I64 } else { Self::lane_ty(ty) }
    }

    /// The same, but with an index at its nominal width, as in a vector.
    pub fn lane_ty(ty: Type) -> Ty {
        let element = match ty.code {
            Code::Handle => Ty::PTR,
            Code::Float if ty.bits > 16 => Ty::I32.floats(ty.bits.into()),
            _ => Ty::int(ty.bits.into()),
        };
        element.with_lanes(ty.lanes.into())
    }

    /// A variable that stands for `value`, so that work on it can be written as an expression.
    pub fn operand(&mut self, value: Value, ty: Type) -> Expr {
        let symbol = Symbol::unique("operand");
        let value = self.fit(&value, self.ty(ty));
        self.bound.insert(symbol.clone(), value);
        Expr::var(ty, &symbol)
    }

    /// Moves an index between the widths that it can be held in.
    pub fn fit(&mut self, value: &Value, ty: Ty) -> Value {
        if value.ty.bits == ty.bits { value.clone() } else { self.code.resize(value, ty.bits, true) }
    }

    pub fn forget_reads(&mut self) {
        if !self.reads.is_empty() {
            self.reads = ExprMap::default();
            self.read_buffers.clear();
        }
    }

    /// Runs `emit`, then forgets the expressions that it emitted.
    pub fn scoped<R>(&mut self, emit: impl FnOnce(&mut Self) -> R) -> R {
        let mark = self.emitted.len();
        let result = emit(self);
        for expr in self.emitted.drain(mark..) {
            self.values.remove(&expr);
        }
        self.forget_reads();
        result
    }
}

/// That of an open loop.
pub struct Counter {
    pub index: Value,
    /// The id of its symbol.
    pub variable: u64,
    pub is_innermost: bool,
    /// Absent where counting them does not pay.
    pub multiples: Option<Vec<Multiple>>,
    /// Where this is false, the loop ends early.
    pub goes_on: Option<Value>,
}

/// A register that goes up by `step` as a loop's counter goes up by one.
pub struct Multiple {
    pub step: i64,
    pub register: Value,
}

impl Counter {
    pub fn new(index: Value, variable: u64, is_innermost: bool, machine: &Machine) -> Self {
        let multiples = (is_innermost && !machine.is_gpu()).then(Vec::new);
        Self { index, variable, is_innermost, multiples, goes_on: None }
    }
}
