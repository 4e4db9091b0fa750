//! Functions for the host: the entry point, parallel tasks, and their calls into the context.

use kallitype_ir::{
    Allocation, BufferArgument, Code, Dimension, Expr, Loop, Module, Op, Request, Result, Stmt, Symbol, Type,
};
use rustc_hash::FxHashMap;

use super::frame::{BufferSize, Closure, Frame, Slots};
use super::value::{Kind, Ty, Value, list};
use super::{Emitter, Function};
use crate::machine::Machine;

pub const ENTRY_NAME: &str = "kallitype_entry";

/// Requests share their slots, so there are enough for most from the start.
const FEWEST_REQUEST_SLOTS: usize = 16;
/// How much of the name of a loop goes into that of its task.
const MOST_LETTERS: usize = 40;

/// The fields of the context, in order.
#[derive(Clone, Copy)]
pub enum Field {
    Request,
    Allocate,
    Free,
    ParallelFor,
    Poll,
    Ticks,
    SeenTicks,
}

struct Task {
    function: Value,
    /// On the stack, until the caller ends its life.
    closure: Value,
}

/// The entry point, then the tasks. Unless it has the usual `name`, only the units that it is linked with see it.
pub fn host(module: &Module, name: &str, machine: &Machine) -> Result<Vec<Function>> {
    let mut emitter = Emitter::new(machine);
    let context = emitter.code.register(Ty::PTR);
    let inputs = emitter.code.register(Ty::PTR);
    let visibility = if name == ENTRY_NAME { "" } else { "hidden " };
    let status = machine.extension(32, true);
    let signature = format!("{visibility}{status}i32 @{name}({context}, {inputs}) #0");
    let offsets = module.slots().into_iter().zip((0..).step_by(8)).map(|((symbol, _), at)| (symbol, at)).collect();
    let size = |buffer: &BufferArgument| BufferSize {
        offsets: buffer.valid_offsets(),
        is_small: has_small_offsets(&buffer.dims),
    };
    let sizes = module.buffers.iter().map(|buffer| (buffer.symbol.clone(), size(buffer))).collect();
    emitter.host = Some(Frame {
        entry: name.into(),
        context,
        inputs,
        offsets,
        sizes,
        closure: None,
        tasks: Vec::new(),
        request_slots: None,
    });
    emitter.block(&module.body);
    emitter.code.effect(format_args!("ret i32 0"));
    let mut functions = std::mem::take(&mut emitter.frame().tasks);
    functions.insert(0, emitter.finish(format!("@{name}"), &signature)?);
    Ok(functions)
}

fn has_small_offsets(dims: &[Dimension]) -> Expr {
    let limit = Expr::int(Type::U64, i32::MAX);
    let reach = |dim: &Dimension| {
        let step = Expr::new(Type::U64, Op::Abs, [Expr::var(Type::OFFSET, &dim.stride).cast(Type::I64)]);
        let extent = Expr::var(Type::INDEX, &dim.extent).cast(Type::U64);
        let reach = Expr::binary(Op::Mul, &Expr::binary(Op::Min, &step, &limit), &extent);
        Expr::binary(Op::Min, &reach, &limit)
    };
    let total = dims.iter().map(reach).reduce(|a, b| Expr::binary(Op::Add, &a, &b));
    total.map_or(Expr::bool(true), |total| Expr::binary(Op::Lt, &total, &limit))
}

impl Emitter<'_> {
    pub(super) fn size_of(&self, buffer: &Symbol) -> Option<BufferSize> {
        self.host.as_ref()?.sizes.get(buffer).cloned()
    }

    pub(super) fn note_size(&mut self, buffer: &Symbol, size: BufferSize) {
        if let Some(frame) = &mut self.host {
            frame.sizes.insert(buffer.clone(), size);
        }
    }

    fn frame(&mut self) -> &mut Frame {
        self.host.as_mut().expect("only host code has a frame")
    }

    /// A variable that the function does not bind. It is loaded where it is used, to keep registers free.
    pub(super) fn input(&mut self, symbol: &Symbol, ty: Type) -> Value {
        let held = self.ty(ty);
        let stored = in_bytes(held);
        let Some(frame) = &mut self.host else { return self.unexpected(held, format_args!("the unbound {symbol:?}")) };
        let offset = match (frame.offsets.get(symbol), &mut frame.closure) {
            (Some(&offset), _) => offset,
            (None, Some(closure)) => {
                let offset = closure.bytes;
                closure.bytes += u64::from(stored.bits / 8 * stored.lanes).next_multiple_of(8);
                closure.variables.push(Expr::var(ty, symbol));
                frame.offsets.insert(symbol.clone(), offset);
                offset
            }
            (None, None) => return self.unexpected(held, format_args!("the unbound {symbol:?}")),
        };
        let inputs = frame.inputs.clone();
        let is_slot = frame.closure.is_none();
        let address = self.code.offset(Ty::I8, &inputs, &Value::int(Ty::I64, offset));
        let address = if is_slot { self.low_end(&address, stored) } else { address };
        let align = if is_slot { (stored.bits / 8).min(self.machine.pointer_bits / 8) } else { 8 };
        let value = self.code.pure(stored, format!("load {stored}, {address}, align {align}, !invariant.load !{{}}"));
        self.code.convert("trunc", &value, held)
    }

    /// Where a value of type `ty` is in a slot.
    fn low_end(&mut self, slot: &Value, ty: Ty) -> Value {
        let bits = if ty == Ty::PTR { self.machine.pointer_bits } else { ty.bits };
        let before = if self.machine.triple.starts_with("powerpc-") { 8 - bits / 8 } else { 0 };
        self.code.offset(Ty::I8, slot, &Value::int(Ty::I64, before))
    }

    /// A library's context has no means to stop a call.
    pub(super) fn is_interruptible(&self) -> bool {
        self.host.as_ref().is_some_and(|frame| frame.entry == ENTRY_NAME)
    }

    /// The address of a field.
    pub(super) fn context_field(&mut self, field: Field) -> Value {
        let context = self.frame().context.clone();
        self.code.offset(Ty::PTR, &context, &Value::int(Ty::I64, field as u8))
    }

    pub(super) fn call_context(&mut self, ty: Ty, callback: Field, args: &[&Value]) -> Value {
        let context = self.frame().context.to_string();
        let field = self.context_field(callback);
        let function = self.code.here(Ty::PTR, format!("load ptr, {field}"));
        let extension = |ty: Ty| if ty == Ty::I32 { self.machine.extension(32, false) } else { "" };
        let args = args.iter().map(|arg| format!("{} {}{}", arg.ty, extension(arg.ty), arg.name));
        let args = list([context].into_iter().chain(args));
        self.code.here(ty, format!("call {ty} {}({args})", function.name))
    }

    /// Makes a call that can write any buffer, and passes on its failure.
    fn call_checked(&mut self, callback: Field, args: &[&Value]) {
        let status = self.call_context(Ty::I32, callback, args);
        self.pass_on_failure(&status);
    }

    fn pass_on_failure(&mut self, status: &Value) {
        let failed = self.code.compare_int("ne", status, 0);
        self.code.return_if(&failed, status);
        self.code.wrote_anything();
        self.forget_reads();
    }

    pub(super) fn parallel_loop(&mut self, parallel: &Loop) {
        let begin = self.expr(&parallel.begin);
        let end = self.expr(&parallel.end);
        let Task { function, closure } = self.task(&parallel.var, &parallel.body);
        self.call_checked(Field::ParallelFor, &[&function, &begin, &end, &closure]);
        self.end_stack_space(&closure);
    }

    /// Runs the serial loop `nest` over `var` in a function of its own.
    pub(super) fn loop_apart(&mut self, var: &Symbol, nest: &Stmt) {
        let Task { function, closure } = self.task(var, std::slice::from_ref(nest));
        let context = self.frame().context.clone();
        let status = self.code.here(Ty::I32, format!("call i32 {}({context}, i64 0, {closure})", function.name));
        self.pass_on_failure(&status);
        self.end_stack_space(&closure);
    }

    /// Makes a function of `body`, whose second parameter is `var`, and fills its closure.
    fn task(&mut self, var: &Symbol, body: &[Stmt]) -> Task {
        let mut task = Emitter::new(self.machine);
        let [context, index, inputs] = [Ty::PTR, Ty::I64, Ty::PTR].map(|ty| task.code.register(ty));
        let parameters = list([&context, &index, &inputs]);
        let closure = Some(Closure::default());
        let tasks = std::mem::take(&mut self.frame().tasks);
        let sizes = std::mem::take(&mut self.frame().sizes);
        task.host = Some(Frame {
            entry: self.frame().entry.clone(),
            context,
            inputs,
            offsets: FxHashMap::default(),
            sizes,
            closure,
            tasks,
            request_slots: None,
        });
        task.bound.insert(var.clone(), index);
        task.block(body);
        task.code.effect(format_args!("ret i32 0"));

        let Frame { offsets, closure, sizes, mut tasks, .. } = task.host.take().expect("set above");
        self.frame().sizes = sizes;
        let mut name = format!("@{}_task{}_", self.frame().entry, tasks.len());
        for letter in var.name().chars().take(MOST_LETTERS) {
            name.push(if letter.is_ascii_alphanumeric() { letter } else { '_' });
        }
        // Not `hidden`, which promises that it is within 2 GiB: the JIT may put each unit anywhere.
        self.code.declarations.insert(format!("declare i32 {name}(ptr, i64, ptr)"));
        let status = self.machine.extension(32, true);
        match task.finish(name.clone(), &format!("hidden {status}i32 {name}({parameters}) #0")) {
            Ok(function) => tasks.push(function),
            Err(error) => self.report(error),
        }
        self.frame().tasks = tasks;

        let Closure { variables, bytes } = closure.expect("set above");
        let closure = self.start_stack_space(bytes, 8);
        for variable in &variables {
            let value = self.expr(variable);
            let value = self.code.convert("zext", &value, in_bytes(value.ty));
            let offset = offsets[variable.as_var().expect("closures hold variables")];
            let address = self.code.offset(Ty::I8, &closure, &Value::int(Ty::I64, offset));
            self.code.effect(format_args!("store {value}, {address}, align 8"));
        }
        Task { function: Value::new(Ty::PTR, name), closure }
    }

    pub(super) fn request(&mut self, request: &Request) {
        let slots = self.request_slots(request.args.len().max(request.results.len()));
        for (index, arg) in (0..).zip(&request.args) {
            let mut value = self.expr(arg);
            if arg.ty().code == Code::Handle {
                value = self.address_bits(&value);
            } else {
                let bits = self.code.convert("bitcast", &value, Ty::int(value.ty.bits));
                value = self.code.resize(&bits, 64, arg.ty().is_signed());
            }
            let slot = self.code.offset(Ty::I64, &slots, &Value::int(Ty::I64, index));
            self.code.effect(format_args!("store {value}, {slot}, align 8"));
        }
        self.call_checked(Field::Request, &[&Value::int(Ty::I32, request.service.0), &slots]);
        for (index, (symbol, ty)) in (0..).zip(&request.results) {
            let held = self.ty(*ty);
            let slot = self.code.offset(Ty::I64, &slots, &Value::int(Ty::I64, index));
            let slot = self.low_end(&slot, in_bytes(held));
            let value = self.code.here(in_bytes(held), format!("load {}, {slot}", in_bytes(held)));
            let value = self.code.convert("trunc", &value, held);
            self.bind(symbol, value);
            self.watched.insert(symbol.clone());
        }
    }

    /// The address of at least `needed` slots.
    fn request_slots(&mut self, needed: usize) -> Value {
        if let Some(slots) = self.frame().request_slots.clone().filter(|slots| slots.count >= needed) {
            return slots.address;
        }
        let count = needed.next_power_of_two().max(FEWEST_REQUEST_SLOTS);
        let address = self.code.alloca(8 * count as u64, 8);
        self.frame().request_slots = Some(Slots { address: address.clone(), count });
        address
    }

    pub(super) fn allocate_on_heap(&mut self, allocation: &Allocation) -> Value {
        // The size saturates after each factor, so no product overflows 128 bits.
        let mut bytes = Value::new(Ty::int(128), allocation.ty.bytes().to_string());
        let mut any_bits = Value::zero(Ty::I64);
        let limit = Value::new(bytes.ty, u64::MAX.to_string());
        let mut most = allocation.ty.bytes() as u128;
        for extent in &allocation.extents {
            let value = self.expr(extent);
            any_bits = self.code.binary("or", &any_bits, &value);
            let factor = self.code.resize(&value, 128, false);
            bytes = self.code.binary("mul", &bytes, &factor);
            most = most.saturating_mul(extent.as_int().map_or(1 << 31, i128::unsigned_abs));
            if most > u64::MAX.into() {
                bytes = self.code.overloaded("umin", &[&bytes, &limit]);
            }
        }
        let too_long = self.code.compare_int("ugt", &any_bits, i32::MAX);
        let bytes = self.code.resize(&bytes, 64, false);
        let bytes = self.code.select(&too_long, &Value::int(Ty::I64, -1), &bytes);
        let is_small = self.code.compare_int("ule", &bytes, i32::MAX);
        let is_small = self.operand(is_small, Type::BOOL);
        let len = self.code.with_int("lshr", &bytes, allocation.ty.bytes().ilog2());
        let len = self.operand(len, Type::OFFSET);
        self.note_size(&allocation.buffer, BufferSize::of_array(&len, is_small));
        let id = Value::int(Ty::I64, allocation.buffer.id());
        let address = self.call_context(Ty::PTR, Field::Allocate, &[&bytes, &id]);
        let failed = self.code.compare("eq", &address, &Value::zero(Ty::PTR));
        self.code.return_if(&failed, &Value::int(Ty::I32, 1));
        address
    }

    pub(super) fn free_on_heap(&mut self, address: &Value) {
        self.call_context(Ty::VOID, Field::Free, &[address]);
    }
}

/// `ty`, with each `bool` widened to the byte that it takes in memory.
pub fn in_bytes(ty: Ty) -> Ty {
    if ty.kind == Kind::Int && ty.bits == 1 { ty.ints(8) } else { ty }
}
