//! Statements and control flow.

use kallitype_ir::{
    Allocation, Expr, Instruction, Loop, LoopKind, Memory, Operation, Stmt, Store, Symbol, Type, deep, interrupt,
};
use rustc_hash::FxHashSet;

use super::Emitter;
use super::builder::{Arm, Carried, RARELY, Writes};
use super::emitter::Counter;
use super::frame::BufferSize;
use super::poll::{USUAL_ITERATIONS, iterations};
use super::value::{Ty, Value};

/// LLVM's register allocator takes time that is quadratic in the loops of a function.
const MANY_LOOPS: usize = 128;

impl Emitter<'_> {
    pub(super) fn bind(&mut self, symbol: &Symbol, value: Value) {
        self.bound.insert(symbol.clone(), value);
    }

    pub(super) fn block(&mut self, body: &[Stmt]) {
        deep(|| {
            // A fence in each iteration of a loop would be slow, and is needed only if it passes work to other threads.
            let needs_fences = self.counters.is_empty() || Stmt::any(body, &mut is_parallel_loop);
            self.scoped(|this| {
                let mut on_heap = FxHashSet::default();
                for (index, stmt) in body.iter().enumerate() {
                    if let Err(error) = interrupt::check() {
                        return this.report(error);
                    }
                    this.stmt(stmt, &body[index + 1..], &mut on_heap);
                    if needs_fences {
                        this.fence_streams(stmt);
                    }
                    this.code.end_statement();
                }
            });
        });
    }

    fn stmt(&mut self, stmt: &Stmt, following: &[Stmt], on_heap: &mut FxHashSet<Symbol>) {
        let is_host = self.host.is_some();
        match stmt {
            Stmt::Let(symbol, expr) => {
                let value = self.expr(expr);
                self.bind(symbol, value);
            }
            Stmt::For(Loop { kind: LoopKind::Serial, var, .. }) if is_host && self.is_better_apart(stmt) => {
                self.loop_apart(var, stmt)
            }
            Stmt::For(serial @ Loop { kind: LoopKind::Serial, .. }) => self.serial_loop(serial),
            Stmt::For(parallel @ Loop { kind: LoopKind::Parallel, .. }) if is_host => self.parallel_loop(parallel),
            Stmt::If { condition, then, otherwise } if let Some(copy) = self.copy_or_zeros(then, otherwise) => {
                self.copy_async_if(condition, copy)
            }
            Stmt::If { condition, then, otherwise } => self.if_else(condition, then, otherwise),
            Stmt::BreakUnless(condition) if following.is_empty() && !self.counters.is_empty() => {
                let goes_on = self.expr(condition);
                self.counters.last_mut().expect("there is a loop").goes_on = Some(goes_on);
            }
            Stmt::Store(store) if let Some(bytes) = self.async_copy_bytes(store) => self.copy_async(store, bytes),
            Stmt::Store(store) => self.store(store),
            Stmt::Allocate(allocation @ Allocation { memory: Memory::Heap, buffer, .. }) if is_host => {
                let address = self.allocate_on_heap(allocation);
                self.bind(buffer, address);
                on_heap.insert(buffer.clone());
            }
            Stmt::Allocate(allocation @ Allocation { memory: Memory::Stack, .. }) => {
                self.allocate_on_stack(allocation, following)
            }
            Stmt::Free(buffer) if self.tiles.end(buffer) => {}
            Stmt::Free(buffer) => {
                let address = self.address_of(buffer);
                if on_heap.remove(buffer) { self.free_on_heap(&address) } else { self.end_stack_space(&address) }
            }
            Stmt::Request(request) if is_host => self.request(request),
            Stmt::Prefetch { buffer, ty, index } if index.len() == 1 => self.prefetch(buffer, *ty, &index[0]),
            Stmt::Barrier if !is_host => self.barrier(),
            Stmt::AwaitCopies { pending } if !is_host => self.await_copies(*pending),
            Stmt::Instruction(instruction) => self.instruction(instruction),
            _ => self.report_unexpected(format_args!("a statement that cannot be here:\n{stmt}")),
        }
    }

    fn allocate_on_stack(&mut self, allocation: &Allocation, following: &[Stmt]) {
        if self.tiles.start(&allocation.buffer, Self::lane_ty(allocation.ty), following) {
            return;
        }
        let address = match allocation.constant_len().and_then(|len| len.checked_mul(allocation.ty.bytes() as u64)) {
            Some(bytes) => self.start_stack_space(bytes, if self.machine.is_gpu() { 16 } else { 64 }),
            None => self.unexpected(Ty::PTR, "a stack allocation with no constant size"),
        };
        let len = allocation.constant_len().unwrap_or(0);
        let is_small = Expr::bool(len <= i32::MAX as u64);
        self.note_size(&allocation.buffer, BufferSize::of_array(&Expr::int(Type::OFFSET, len), is_small));
        self.bind(&allocation.buffer, address);
    }

    /// Memory that shares its place in the frame with whatever is not live at the same time.
    pub(super) fn start_stack_space(&mut self, bytes: u64, align: u32) -> Value {
        let address = self.code.alloca(bytes, align);
        self.mark_lifetime("start", &address);
        address
    }

    pub(super) fn end_stack_space(&mut self, address: &Value) {
        self.mark_lifetime("end", address);
    }

    fn mark_lifetime(&mut self, event: &str, address: &Value) {
        let call =
            self.code.call(Ty::VOID, &format!("@llvm.lifetime.{event}.p0"), &[&Value::int(Ty::I64, -1), address]);
        self.code.here(Ty::VOID, call);
    }

    /// Emits one side of a branch, which hands on the values that `emit` gives.
    pub(super) fn arm(&mut self, emit: impl FnOnce(&mut Self) -> Vec<Value>) -> Arm {
        self.code.open();
        let values = self.scoped(emit);
        Arm { scope: self.code.close(), values }
    }

    /// The same, for a side that writes no buffer, so that what is known of memory outlives it.
    pub(super) fn reading_arm(&mut self, emit: impl FnOnce(&mut Self) -> Vec<Value>) -> Arm {
        let reads = std::mem::take(&mut self.reads);
        let read_buffers = std::mem::take(&mut self.read_buffers);
        let arm = self.arm(emit);
        self.reads = reads;
        self.read_buffers = read_buffers;
        arm
    }

    fn if_else(&mut self, condition: &Expr, then: &[Stmt], otherwise: &[Stmt]) {
        let condition = self.expr(condition);
        let before = self.tiles.values();
        let [yes, no] = [then, otherwise].map(|body| {
            self.tiles.set_values(&before);
            self.arm(|this| {
                this.block(body);
                this.tiles.values()
            })
        });
        let only_asks = matches!(then, [Stmt::Request(_)]) && otherwise.is_empty();
        let after = self.code.branch(&condition, if only_asks { RARELY } else { "" }, yes, no);
        self.tiles.set_values(&after);
    }

    /// Whether the function is long already, and `nest` has enough work to pay for a call.
    fn is_better_apart(&self, nest: &Stmt) -> bool {
        self.loop_count >= MANY_LOOPS
            && self.tiles.values().is_empty()
            && iterations(std::slice::from_ref(nest)) >= USUAL_ITERATIONS
    }

    fn serial_loop(&mut self, serial: &Loop) {
        let begin = self.expr(&serial.begin);
        let end = self.expr(&serial.end);
        match (begin.as_int(), end.as_int()) {
            (Some(first), Some(past)) if first >= past => {}
            (Some(_), Some(_)) => self.nonempty_loop(serial, begin, &end),
            _ => {
                let runs = self.code.compare("slt", &begin, &end);
                let skipped = self.code.empty_arm(self.tiles.values());
                let run = self.arm(|this| {
                    this.nonempty_loop(serial, begin, &end);
                    this.tiles.values()
                });
                let after = self.code.branch(&runs, "", run, skipped);
                self.tiles.set_values(&after);
            }
        }
    }

    fn nonempty_loop(&mut self, serial: &Loop, begin: Value, end: &Value) {
        let writes = writes_of(&serial.body);
        let before = self.tiles.values();
        let changes = self.tiles.which(&writes.buffers);
        self.forget_reads();
        self.code.open_loop(writes);
        let index = self.code.register(begin.ty);
        let mut at_top = before.clone();
        for &chunk in &changes {
            at_top[chunk] = self.code.register(before[chunk].ty);
        }
        self.tiles.set_values(&at_top);
        self.bind(&serial.var, index.clone());
        let is_innermost = !Stmt::any(&serial.body, &mut |stmt| matches!(stmt, Stmt::For(_)));
        self.counters.push(Counter::new(index, serial.var.id(), is_innermost, self.machine));
        let polls = self.should_poll(&serial.body);
        if polls {
            self.poll();
        }
        self.polling_loops += usize::from(polls);
        self.block(&serial.body);
        self.polling_loops -= usize::from(polls);
        let counter = self.counters.pop().expect("pushed above");

        let at_bottom = self.tiles.values();
        let carry = |&chunk: &usize| Carried {
            phi: at_top[chunk].clone(),
            first: before[chunk].clone(),
            next: at_bottom[chunk].clone(),
        };
        self.count_and_close(counter, &begin, end, changes.iter().map(carry).collect());
        let after: Vec<_> = at_bottom.iter().map(|value| self.code.after_loop(value)).collect();
        self.tiles.set_values(&after);
    }
}

fn is_parallel_loop(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::For(nest) if nest.kind == LoopKind::Parallel)
}

fn writes_of(body: &[Stmt]) -> Writes {
    let mut writes = Writes::default();
    Stmt::visit_all(body, &mut |stmt| match stmt {
        Stmt::Store(Store { buffer, .. }) | Stmt::Allocate(Allocation { buffer, .. }) => {
            writes.buffers.insert(buffer.clone());
        }
        Stmt::Request(_) | Stmt::Barrier | Stmt::AwaitCopies { .. } => writes.anything = true,
        Stmt::Instruction(Instruction { operation: Operation::Tile(_), .. }) => writes.anything = true,
        _ => {}
    });
    writes
}
