//! Writes one function in SSA form, already free of repeated and loop-invariant instructions.
//!
//! Control flow is structured, so the open scopes form a stack, and each keeps its own text until it closes. An
//! instruction without effects is looked up by its text, and if new goes in front of the outermost loop that its
//! operands do not depend on. That does the work of LLVM's middle end at almost no cost:
//!
//! ```text
//! for x { a = mul y, 8;  b = mul y, 8;  c = add a, x }     is written as     a = mul y, 8;  for x { c = add a, x }
//! ```

use std::collections::BTreeSet;
use std::fmt::{Arguments, Write};
use std::ops::Range;
use std::rc::Rc;

use kallitype_ir::Symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use super::value::{Ty, Value, list};

/// What a loop may write.
#[derive(Default)]
pub struct Writes {
    pub buffers: FxHashSet<Symbol>,
    pub anything: bool,
}

/// Code that is entered only at its top and left only at its bottom.
pub struct Scope {
    text: String,
    first_block: u32,
    last_block: u32,
    /// The instructions in `last_block`.
    block_length: u32,
    /// Present if this is the body of a loop.
    writes: Option<Writes>,
    /// Its keys in `Builder::known`.
    known: Vec<Rc<str>>,
}

/// Elements of a buffer, counted from an address.
#[derive(Clone, PartialEq)]
pub struct Span {
    pub origin: Value,
    pub elements: Range<i64>,
}

impl Span {
    fn is_apart_from(&self, other: &Self) -> bool {
        self.origin == other.origin
            && (self.elements.end <= other.elements.start || other.elements.end <= self.elements.start)
    }
}

struct RecentStore {
    span: Span,
    what: String,
    value: Value,
    /// Where it is in the text, for as long as nothing can have read what it wrote.
    unread_line: Option<usize>,
}

const MOST_RECENT_STORES: usize = 32;

/// One side of a branch, and the values that it hands on.
pub struct Arm {
    pub scope: Scope,
    pub values: Vec<Value>,
}

/// A value that a loop carries from one iteration to the next.
pub struct Carried {
    pub phi: Value,
    pub first: Value,
    pub next: Value,
}

/// Metadata that marks the first side of a branch as rare.
pub const RARELY: &str = ", !prof !{!\"branch_weights\", i32 1, i32 2000}";

/// Several of LLVM's passes take time that is quadratic in the length of a block.
const LONG_BLOCK: u32 = 500;

pub struct Builder {
    scopes: Vec<Scope>,
    /// The scope that defines each register.
    depths: Vec<usize>,
    known: FxHashMap<Rc<str>, Value>,
    /// When each buffer was last written, and when all may have been, on `clock`.
    written_at: FxHashMap<Symbol, u64>,
    all_written_at: u64,
    /// The buffers that nothing changes while a kernel runs.
    pub read_only: FxHashSet<Symbol>,
    clock: u64,
    /// For each buffer, stores since the last branch that no later one may have overwritten.
    recent_stores: FxHashMap<Symbol, Vec<RecentStore>>,
    /// Stores that are yet to be written.
    held_stores: Vec<String>,
    blocks: u32,
    allocas: String,
    pub declarations: BTreeSet<String>,
}

impl Builder {
    pub fn new() -> Self {
        let mut builder = Self {
            scopes: Vec::new(),
            depths: Vec::new(),
            known: FxHashMap::default(),
            written_at: FxHashMap::default(),
            all_written_at: 0,
            read_only: FxHashSet::default(),
            clock: 0,
            recent_stores: FxHashMap::default(),
            held_stores: Vec::new(),
            blocks: 0,
            allocas: String::new(),
            declarations: BTreeSet::new(),
        };
        builder.open();
        builder
    }

    /// The instructions of the function.
    pub fn finish(&mut self) -> String {
        let scope = self.close();
        format!("b{}:\n{}{}", scope.first_block, self.allocas, scope.text)
    }

    fn top(&self) -> usize {
        self.scopes.len() - 1
    }

    fn register_in(&mut self, ty: Ty, depth: usize) -> Value {
        self.depths.push(depth);
        Value::new(ty, format!("%v{}", self.depths.len() - 1))
    }

    /// A register of the innermost scope that the caller will define: a parameter or a phi.
    pub fn register(&mut self, ty: Ty) -> Value {
        self.register_in(ty, self.top())
    }

    /// The same, in the scope that defines `other`, and with its type.
    pub fn register_beside(&mut self, other: &Value) -> Value {
        self.register_in(other.ty, self.depth_of(&other.name))
    }

    fn block(&mut self) -> u32 {
        self.blocks += 1;
        self.blocks
    }

    /// The innermost scope that defines a register in `text`.
    fn depth_of(&self, text: &str) -> usize {
        let number =
            |rest: &str| rest.bytes().take_while(u8::is_ascii_digit).fold(0, |n, d| n * 10 + (d - b'0') as usize);
        text.split("%v").skip(1).map(|rest| self.depths[number(rest)]).max().unwrap_or(0)
    }

    /// Where an instruction goes whose operands are all defined by scope `depth`.
    fn home(&self, depth: usize) -> usize {
        (depth..self.top()).find(|&index| self.scopes[index + 1].writes.is_some()).unwrap_or(self.top())
    }

    /// How many of the open loops `value` changes in.
    pub fn loop_depth(&self, value: &Value) -> usize {
        self.scopes[..=self.depth_of(&value.name)].iter().filter(|scope| scope.writes.is_some()).count()
    }

    /// Whether the innermost open loop may write `buffer`.
    pub fn loop_writes(&self, buffer: &Symbol) -> bool {
        let innermost = self.scopes.iter().rev().find_map(|scope| scope.writes.as_ref());
        innermost.is_some_and(|writes| writes.buffers.contains(buffer))
    }

    /// Whether this is directly inside a loop that `value` does not change in.
    pub fn is_invariant(&self, value: &Value) -> bool {
        self.scopes[self.top()].writes.is_some() && self.depth_of(&value.name) < self.top()
    }

    fn limit_block(&mut self, depth: usize, length: u32) {
        if self.scopes[depth].block_length >= length {
            // LLVM would merge two blocks that a plain branch joins.
            let block = self.block();
            let scope = &mut self.scopes[depth];
            let _ = writeln!(scope.text, "  callbr void asm \"\", \"\"() to label %b{block} []\nb{block}:");
            scope.last_block = block;
            scope.block_length = 0;
        }
    }

    /// Marks a point with few live values, where a long block is best ended.
    pub fn end_statement(&mut self) {
        self.limit_block(self.top(), LONG_BLOCK);
    }

    fn define(&mut self, ty: Ty, depth: usize, instruction: &str) -> Value {
        if !instruction.starts_with("phi") {
            self.limit_block(depth, 3 * LONG_BLOCK);
        }
        self.scopes[depth].block_length += 1;
        let value = self.register_in(ty, depth);
        self.scopes[depth].text.extend(["  ", &value.name, " = ", instruction, "\n"]);
        value
    }

    fn remember(&mut self, depth: usize, key: Rc<str>, value: &Value) {
        self.scopes[depth].known.push(key.clone());
        self.known.insert(key, value.clone());
    }

    /// An instruction that has no effect and cannot trap.
    pub fn pure(&mut self, ty: Ty, instruction: String) -> Value {
        if let Some(value) = self.known.get(instruction.as_str()) {
            return value.clone();
        }
        let depth = self.home(self.depth_of(&instruction));
        let value = self.define(ty, depth, &instruction);
        self.remember(depth, instruction.into(), &value);
        value
    }

    /// An instruction that runs here, every time.
    pub fn here(&mut self, ty: Ty, instruction: String) -> Value {
        if ty == Ty::VOID {
            self.effect(format_args!("{instruction}"));
            return Value::poison(ty);
        }
        self.define(ty, self.top(), &instruction)
    }

    pub fn effect(&mut self, instruction: Arguments<'_>) {
        let top = self.top();
        self.scopes[top].block_length += 1;
        let _ = writeln!(self.scopes[top].text, "  {instruction}");
    }

    fn read_key(&self, buffer: &Symbol, what: &str) -> String {
        let all_written_at = if self.read_only.contains(buffer) { 0 } else { self.all_written_at };
        format!("{what} at {}", self.written_at.get(buffer).map_or(0, |&time| time).max(all_written_at))
    }

    /// An instruction that only reads `buffer`, within `span` if given. It leaves only loops that would surely run it.
    /// Instructions that agree in `what` they read give the same value until the buffer is written.
    pub fn read(&mut self, ty: Ty, buffer: &Symbol, span: Option<Span>, what: &str, instruction: &str) -> Value {
        let recent = self.recent_stores.get_mut(buffer).map_or(&mut [][..], Vec::as_mut_slice);
        if let Some(store) = recent.iter().find(|store| store.what == what) {
            return store.value.clone();
        }
        for store in recent {
            if !span.as_ref().is_some_and(|span| span.is_apart_from(&store.span)) {
                store.unread_line = None;
            }
        }
        let key = self.read_key(buffer, what);
        if let Some(value) = self.known.get(key.as_str()) {
            return value.clone();
        }
        let leaves_alone = |writes: &Writes| !writes.anything && !writes.buffers.contains(buffer);
        let outermost = self.depth_of(instruction);
        let mut depth = self.top();
        while depth > outermost && self.scopes[depth].writes.as_ref().is_some_and(leaves_alone) {
            depth -= 1;
        }
        let value = self.define(ty, depth, instruction);
        self.remember(depth, key.into(), &value);
        value
    }

    /// An instruction that only writes `value` to `span` of `buffer`, where a read of `what` will now find it.
    pub fn write(&mut self, buffer: &Symbol, span: Span, what: &str, value: &Value, instruction: Arguments<'_>) {
        let top = self.top();
        let mut recent = self.recent_stores.remove(buffer).unwrap_or_default();
        for hidden in recent.iter().filter(|store| store.span == span) {
            if let Some(line) = hidden.unread_line {
                self.scopes[top].text.replace_range(line..=line, ";");
            }
        }
        recent.retain(|store| store.span.is_apart_from(&span));
        recent.drain(..recent.len().saturating_sub(MOST_RECENT_STORES));
        let unread_line = Some(self.scopes[top].text.len());
        recent.push(RecentStore { span, what: what.into(), value: value.clone(), unread_line });
        self.effect(instruction);
        self.wrote(buffer);
        self.recent_stores.insert(buffer.clone(), recent);
    }

    /// A store that nothing reads, and that is written only where its scope ends or another opens.
    pub fn hold_store(&mut self, instruction: String) {
        self.held_stores.push(instruction);
    }

    pub fn release_stores(&mut self) {
        for instruction in std::mem::take(&mut self.held_stores) {
            self.effect(format_args!("{instruction}"));
        }
    }

    pub fn wrote(&mut self, buffer: &Symbol) {
        self.recent_stores.remove(buffer);
        self.clock += 1;
        self.written_at.insert(buffer.clone(), self.clock);
    }

    pub fn wrote_anything(&mut self) {
        self.recent_stores.clear();
        self.clock += 1;
        self.all_written_at = self.clock;
    }

    pub fn alloca(&mut self, bytes: u64, align: u32) -> Value {
        let value = self.register_in(Ty::PTR, 0);
        let _ = writeln!(self.allocas, "  {} = alloca [{bytes} x i8], align {align}", value.name);
        value
    }

    /// Declares a function, and gives the instruction that calls it.
    pub fn call(&mut self, ty: Ty, function: &str, args: &[&Value]) -> String {
        self.declarations.insert(format!("declare {ty} {function}({})", list(args.iter().map(|arg| arg.ty))));
        format!("call {ty} {function}({})", list(args))
    }

    /// Opens one side of a branch.
    pub fn open(&mut self) {
        self.release_stores();
        self.recent_stores.clear();
        let block = self.block();
        let scope = Scope {
            text: String::new(),
            first_block: block,
            last_block: block,
            block_length: 0,
            writes: None,
            known: Vec::new(),
        };
        self.scopes.push(scope);
    }

    /// Opens the body of a loop that runs at least once.
    pub fn open_loop(&mut self, writes: Writes) {
        for buffer in &writes.buffers {
            self.wrote(buffer);
        }
        if writes.anything {
            self.wrote_anything();
        }
        self.open();
        let top = self.top();
        self.scopes[top].writes = Some(writes);
    }

    pub fn close(&mut self) -> Scope {
        self.release_stores();
        self.recent_stores.clear();
        let mut scope = self.scopes.pop().expect("a scope is open");
        for key in scope.known.drain(..) {
            self.known.remove(&key);
        }
        scope
    }

    /// A side of a branch that does nothing but hand on `values`.
    pub fn empty_arm(&mut self, values: Vec<Value>) -> Arm {
        self.open();
        Arm { scope: self.close(), values }
    }

    fn start_block(&mut self, block: u32) {
        let top = self.top();
        let _ = writeln!(self.scopes[top].text, "b{block}:");
        self.scopes[top].last_block = block;
        self.scopes[top].block_length = 0;
    }

    /// Runs one of two closed scopes, and gives the values of the one that ran.
    pub fn branch(&mut self, condition: &Value, weights: &str, then: Arm, otherwise: Arm) -> Vec<Value> {
        let join = self.block();
        let top = self.top();
        let yes = then.scope;
        let no = otherwise.scope;
        self.effect(format_args!("br {condition}, label %b{}, label %b{}{weights}", yes.first_block, no.first_block));
        for scope in [&yes, &no] {
            let _ = writeln!(self.scopes[top].text, "b{}:\n{}  br label %b{join}", scope.first_block, scope.text);
        }
        self.start_block(join);
        let merge = |(a, b): (Value, Value)| {
            if a == b {
                return a;
            }
            let phi = format!("phi {} [{}, %b{}], [{}, %b{}]", a.ty, a.name, yes.last_block, b.name, no.last_block);
            self.here(a.ty, phi)
        };
        then.values.into_iter().zip(otherwise.values).map(merge).collect()
    }

    /// Closes a loop, which repeats while `again` holds. Its values stay valid.
    pub fn close_loop(&mut self, again: &Value, carried: &[Carried]) {
        let body = self.close();
        let exit = self.block();
        let top = self.top();
        let before = self.scopes[top].last_block;
        let head = body.first_block;
        let latch = body.last_block;
        self.effect(format_args!("br label %b{head}"));
        self.start_block(head);
        for Carried { phi, first, next } in carried {
            let name = &phi.name;
            let ty = phi.ty;
            self.effect(format_args!("{name} = phi {ty} [{}, %b{before}], [{}, %b{latch}]", first.name, next.name));
        }
        self.scopes[top].text.push_str(&body.text);
        self.effect(format_args!("br {again}, label %b{head}, label %b{exit}"));
        self.start_block(exit);
    }

    /// `value`, defined in a loop that has just closed, as a value of the scope around it.
    pub fn after_loop(&mut self, value: &Value) -> Value {
        if let Some(number) = value.name.strip_prefix("%v").and_then(|number| number.parse::<usize>().ok()) {
            self.depths[number] = self.depths[number].min(self.top());
        }
        value.clone()
    }

    /// Returns `status` from the function if `failed`.
    pub fn return_if(&mut self, failed: &Value, status: &Value) {
        self.recent_stores.clear();
        let leave = self.block();
        let stay = self.block();
        self.effect(format_args!("br {failed}, label %b{leave}, label %b{stay}{RARELY}"));
        self.start_block(leave);
        self.effect(format_args!("ret {status}"));
        self.start_block(stay);
    }
}
