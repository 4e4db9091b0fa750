//! CUDA kernels: their parameters, their place in the grid and their shared memory.

use kallitype_ir::{Expr, ExprSet, Kernel, Op, Result, Stmt, Store, Symbol, Traits, deep};
use rustc_hash::FxHashSet;

use super::host::in_bytes;
use super::value::{Ty, Value};
use super::{Emitter, Function};
use crate::machine::Machine;

/// In one block.
const MOST_THREADS: u32 = 1024;
const GLOBAL: Ty = Ty::pointer(1);
const SHARED: Ty = Ty::pointer(3);

/// The symbol of the kernel at `index` in the list given to [`emit_ptx`](crate::emit_ptx).
pub fn kernel_name(index: usize) -> String {
    format!("kernel{index}")
}

pub fn kernel(kernel: &Kernel, index: usize, machine: &Machine) -> Result<Function> {
    let mut emitter = Emitter::new(machine);
    let mut parameters = Vec::new();
    let starts_early = emitter.start_early(kernel);
    // NVIDIA's assembler moves a read-only load past a barrier, which would undo fetching a step ahead.
    let mut fetched = FxHashSet::default();
    note_fetches(&kernel.body, false, &mut fetched);
    for buffer in &kernel.buffers {
        let is_read_only = !buffer.written && !starts_early && !fetched.contains(&buffer.symbol);
        let address = emitter.code.register(GLOBAL);
        let align = usize::from(buffer.align).max(buffer.ty.bytes());
        let access = if is_read_only { "readonly " } else { "" };
        parameters.push(format!("{GLOBAL} noalias {access}align {align} {}", address.name));
        emitter.bind(&buffer.symbol, address);
        if is_read_only {
            emitter.code.read_only.insert(buffer.symbol.clone());
        }
    }
    for (symbol, ty) in &kernel.scalars {
        let held = emitter.ty(*ty);
        let parameter = emitter.code.register(in_bytes(held));
        parameters.push(parameter.to_string());
        let value = emitter.code.convert("trunc", &parameter, held);
        emitter.bind(symbol, value);
    }
    bind_place_in_grid(&mut emitter, kernel, &mut parameters);
    for map in &kernel.tensor_maps {
        let address = emitter.code.register(Ty::PTR);
        parameters.push(format!(r#"ptr byval([128 x i8]) align 64 "nvvm.grid_constant" {}"#, address.name));
        emitter.bind(&map.symbol, address);
    }
    emitter.rounds_coarsely = kernel.buffers.iter().all(|it| !it.written || it.ty.is_float() && it.ty.bits == 16);
    emitter.copying_kernel = machine.has_async_copies.then_some(kernel);
    for shared in &kernel.shared {
        // The swizzle of a matrix in it repeats after so many bytes.
        emitter.code.declarations.insert("@shared = external addrspace(3) global [0 x i8], align 1024".into());
        let offset = emitter.expr(&shared.offset);
        let address = emitter.code.offset(Ty::I8, &Value::new(SHARED, "@shared"), &offset);
        emitter.bind(&shared.symbol, address);
    }
    emitter.block(&kernel.body);
    emitter.code.release_stores();
    emitter.code.effect(format_args!("ret void"));

    // With a size known only at launch, the kernel must stay launchable with the most threads that a block can have.
    let bounds = match kernel.threads {
        [Some(x), Some(y), Some(z)] if (1..=MOST_THREADS).contains(&x.saturating_mul(y).saturating_mul(z)) => x * y * z,
        _ => MOST_THREADS,
    };
    let extra = blocks_at_once(kernel, bounds).map_or(String::new(), |count| format!(r#" "nvvm.minctasm"="{count}""#));
    let name = format!("@{}", kernel_name(index));
    let signature =
        format!(r#"ptx_kernel void {name}({}) #0 convergent "nvvm.maxntid"="{bounds}"{extra}"#, parameters.join(", "));
    emitter.finish(name, &signature)
}

/// How many blocks of a kernel with matrix instructions a multiprocessor should have room for. Left alone, the assembler
/// may take a few registers more than that allows.
fn blocks_at_once(kernel: &Kernel, threads: u32) -> Option<u32> {
    const REGISTERS: u32 = 1 << 16;
    const SPARE_REGISTERS: u64 = 32;
    let size = |stmt: &Stmt| if let Stmt::Allocate(array) = stmt { array.constant_len() } else { None };
    let mut sizes: Vec<u64> = kernel.body.iter().filter_map(size).collect();
    sizes.sort_unstable();
    // One array is made from another, so no more than two large ones are needed at once.
    let elements = SPARE_REGISTERS + sizes.iter().rev().take(2).sum::<u64>();
    let has_instructions = Stmt::any(&kernel.body, &mut |stmt| matches!(stmt, Stmt::Instruction(_)));
    let count = (REGISTERS / threads / u32::try_from(elements).ok()?).min(512 / threads);
    (has_instructions && count > 1).then_some(count)
}

/// Binds the ids of the block and the thread, and adds a parameter for the first block of the launch along each axis.
fn bind_place_in_grid(emitter: &mut Emitter<'_>, kernel: &Kernel, parameters: &mut Vec<String>) {
    for (axis, letter) in ["x", "y", "z"].into_iter().enumerate() {
        let first_block = emitter.code.register(Ty::I32);
        parameters.push(first_block.to_string());
        let mut block = emitter.code.intrinsic(Ty::I32, &format!("nvvm.read.ptx.sreg.ctaid.{letter}"), &[]);
        if axis > 0 {
            block = emitter.code.binary("add nuw nsw", &block, &first_block);
        }
        emitter.bind(&kernel.block_ids[axis], block);
        let thread = match kernel.threads[axis] {
            Some(1) => Value::int(Ty::I32, 0),
            threads => {
                let read = emitter.code.call(Ty::I32, &format!("@llvm.nvvm.read.ptx.sreg.tid.{letter}"), &[]);
                let most = threads.unwrap_or(MOST_THREADS).max(1);
                emitter.code.pure(Ty::I32, format!("{read}, !range !{{i32 0, i32 {most}}}"))
            }
        };
        emitter.bind(&kernel.thread_ids[axis], thread);
    }
}

/// Finds the buffers that a loop with a barrier loads from, other than in its inner loops.
fn note_fetches(body: &[Stmt], is_in_step: bool, fetched: &mut FxHashSet<Symbol>) {
    for stmt in body {
        for expr in stmt.exprs().into_iter().filter(|_| is_in_step) {
            expr.visit_unseen(&mut ExprSet::default(), |node| {
                if let Op::Load { buffer, .. } = node.op() {
                    fetched.insert(buffer.clone());
                }
                node.has(Traits::READ)
            });
        }
        let is_in_step = if let Stmt::For(nest) = stmt { nest.body.contains(&Stmt::Barrier) } else { is_in_step };
        for inner in stmt.bodies() {
            deep(|| note_fetches(inner, is_in_step, fetched));
        }
    }
}

impl Emitter<'_> {
    /// A warp shuffle, which moves 32 bits at a time and uses the low five bits of the thread's position.
    pub(super) fn in_thread(&mut self, value: &Expr, thread: &Expr) -> Value {
        let value = self.expr(value);
        let thread = self.expr(thread);
        let bits = self.code.convert("bitcast", &value, Ty::int(value.ty.bits));
        let wide = self.code.resize(&bits, bits.ty.bits.max(32), false);
        let words = self.code.convert("bitcast", &wide, Ty::I32.with_lanes(wide.ty.bits / 32));
        let [all_lanes, last_lane] = [-1, 31].map(|number| Value::int(Ty::I32, number));
        let moved = self.code.lanewise(&[&words], |code, word| {
            let call = code.call(Ty::I32, "@llvm.nvvm.shfl.sync.idx.i32", &[&all_lanes, word[0], &thread, &last_lane]);
            code.here(Ty::I32, call)
        });
        let moved = self.code.convert("bitcast", &moved, wide.ty);
        let moved = self.code.resize(&moved, bits.ty.bits, false);
        self.code.convert("bitcast", &moved, value.ty)
    }

    pub(super) fn async_copy_bytes(&self, store: &Store) -> Option<u16> {
        self.copying_kernel?.async_copy_bytes(store)
    }

    /// Starts copying what `store` loads, in pieces of `bytes`.
    pub(super) fn copy_async(&mut self, store: &Store, bytes: u16) {
        let ty = store.value.ty();
        let ends = self.ends_of(store);
        // Only the largest pieces can pass by the first cache, which would hold them for nothing.
        let caches = if bytes == 16 { "cg" } else { "ca" };
        for start in (0..ty.bytes() * usize::from(ty.lanes)).step_by(bytes.into()) {
            let [to, from] = [0, 1].map(|end| self.code.offset(Ty::I8, &ends[end], &Value::int(Ty::I32, start as i64)));
            self.synchronizing_call(&format!("cp.async.{caches}.shared.global.{bytes}"), &[&to, &from]);
        }
    }

    /// The store of `then`, if that copies 16 bytes asynchronously to a place where `otherwise` puts zeros.
    pub(super) fn copy_or_zeros<'a>(&self, then: &'a [Stmt], otherwise: &[Stmt]) -> Option<&'a Store> {
        let ([Stmt::Store(copy)], [Stmt::Store(zeros)]) = (then, otherwise) else { return None };
        let ty = copy.value.ty();
        let is_one_piece = self.async_copy_bytes(copy) == Some(16) && ty.bytes() * usize::from(ty.lanes) == 16;
        let is_zero = *zeros.value.unbroadcast().op() == Op::Const(0) && zeros.value.ty() == ty && zeros.mask.is_none();
        (is_one_piece && is_zero && zeros.buffer == copy.buffer && zeros.index == copy.index).then_some(copy)
    }

    /// Does what [`Self::copy_or_zeros`] found. A copy of no bytes reads nothing, and fills its place with zeros.
    pub(super) fn copy_async_if(&mut self, condition: &Expr, copy: &Store) {
        let [to, from] = self.ends_of(copy);
        let condition = self.expr(condition);
        let bytes = self.code.select(&condition, &Value::int(Ty::I32, 16), &Value::int(Ty::I32, 0));
        self.synchronizing_call("cp.async.cg.shared.global.16.s", &[&to, &from, &bytes]);
    }

    /// The address that a copy stores to, and the one that it loads from.
    fn ends_of(&mut self, copy: &Store) -> [Value; 2] {
        let ty = copy.value.ty();
        let source = copy.value.op().symbol().expect("a copy loads its value");
        [
            self.element_address(&copy.buffer, ty, &copy.index[0]),
            self.element_address(source, ty, &copy.value.args()[0]),
        ]
    }

    pub(super) fn await_copies(&mut self, pending: u32) {
        if self.machine.has_async_copies {
            self.synchronizing_call("cp.async.commit.group", &[]);
            self.synchronizing_call("cp.async.wait.group", &[&Value::int(Ty::I32, pending)]);
        }
    }

    pub(super) fn barrier(&mut self) {
        self.synchronizing_call("barrier0", &[]);
    }

    /// Calls an intrinsic across which no access to memory may be moved.
    fn synchronizing_call(&mut self, name: &str, args: &[&Value]) {
        self.code.release_stores();
        let call = self.code.call(Ty::VOID, &format!("@llvm.nvvm.{name}"), args);
        self.code.here(Ty::VOID, call);
        self.code.wrote_anything();
        self.forget_reads();
    }
}
