//! Finds a kernel's parameters, and makes them fit the space that its API promises.
//!
//! A kernel with too many scalars first works out for itself what the host would. If that is not enough, the host
//! writes the surplus into a table, which the kernel reads like any other buffer.

use kallitype_ir::{
    Allocation, Code, DeviceApi, Expr, ExprSet, Kernel, KernelBuffer, Loop, Memory, Op, Result, Rewriter, Stmt, Store,
    Symbol, Symbols, Type, error,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::host::Host;
use crate::exprs::offset_constant;

/// Scalars that reach a kernel in a buffer, each as the bits of an `int64`.
pub struct Table {
    buffer: Symbol,
    scalars: Vec<(Symbol, Type)>,
}

/// Gives the table, if the kernel needs one.
pub fn fit(host: &Host, symbols: &mut Symbols, kernel: &mut Kernel) -> Result<Option<Table>> {
    find(kernel);
    if surplus(kernel) == 0 {
        return Ok(None);
    }
    if let Some(fitting) = recomputing(host, kernel.clone()) {
        *kernel = fitting;
        return Ok(None);
    }
    // The table is a buffer itself. Shared memory is laid out before the kernel reads anything.
    let wanted = surplus(kernel) + BUFFER_SLOTS;
    let lays_out =
        |symbol: &Symbol| kernel.shared.iter().any(|it| it.offset.mentions(symbol) || it.len.mentions(symbol));
    let movable = kernel.scalars.iter().filter(|(symbol, ty)| !lays_out(symbol) && ty.code != Code::Handle);
    let scalars: Vec<_> = movable.take(wanted).cloned().collect();
    if scalars.len() < wanted || kernel.api.uses_wgsl() {
        let label = &kernel.label;
        let buffers = kernel.buffers.len();
        let scalars = kernel.scalars.len();
        return Err(error!(
            Limit,
            "the kernel of {label} needs {buffers} buffers and {scalars} scalars, which is more than a launch can \
             pass; compute it in several stages"
        ));
    }
    Ok(Some(Table { buffer: symbols.fresh("parameters"), scalars }))
}

/// A scalar takes at most one slot of eight bytes.
const BUFFER_SLOTS: usize = 2;
const LAUNCH_SLOTS: usize = 4;

/// How many slots too many the parameters take.
fn surplus(kernel: &Kernel) -> usize {
    let bytes = match kernel.api {
        DeviceApi::Cuda => 4096,
        DeviceApi::OpenCl => 1024,
        _ => 16384,
    };
    (LAUNCH_SLOTS + BUFFER_SLOTS * kernel.buffers.len() + kernel.scalars.len()).saturating_sub(bytes / 8)
}

/// The kernel with the host's formulas in place of its scalars, if that makes the rest fit.
fn recomputing(host: &Host, mut kernel: Kernel) -> Option<Kernel> {
    while surplus(&kernel) > 0 {
        let value = |symbol: &Symbol| host.values.get(symbol).filter(|value| !value.any(needs_host));
        let bindings = kernel.scalars.iter().filter_map(|(symbol, _)| Some((symbol.clone(), value(symbol)?.clone())));
        let bindings: FxHashMap<_, _> = bindings.collect();
        let bind = |expr: Expr| expr.as_var().and_then(|symbol| bindings.get(symbol)).cloned().unwrap_or(expr);
        let mut rewriter = Rewriter::new(|_| true, bind);
        Stmt::map_exprs(&mut kernel.body, |expr| rewriter.apply(expr));
        let before = std::mem::take(&mut kernel.scalars);
        find(&mut kernel);
        if kernel.scalars == before {
            return None;
        }
    }
    Some(kernel)
}

fn needs_host(expr: &Expr) -> bool {
    matches!(expr.op(), Op::Load { .. } | Op::Extern(_))
}

impl Table {
    /// The host's statements that make and fill it.
    pub fn fill(&self) -> Vec<Stmt> {
        let extents = vec![Expr::index(self.scalars.len() as i64)];
        let allocation = Allocation { buffer: self.buffer.clone(), ty: Type::I64, extents, memory: Memory::Heap };
        let mut body = vec![Stmt::Allocate(allocation)];
        for (position, (symbol, ty)) in (0..).zip(&self.scalars) {
            let bits = reinterpreted(Expr::var(*ty, symbol), bits_of(*ty)).cast(Type::I64);
            body.push(Stmt::Store(Store::plain(&self.buffer, vec![offset_constant(position)], bits)));
        }
        body
    }

    pub fn free(&self) -> Stmt {
        Stmt::Free(self.buffer.clone())
    }

    /// Has one form of the kernel begin by reading its scalars from the table.
    pub fn read_in(&self, kernel: &mut Kernel) {
        let mut reads = Vec::new();
        for (position, (symbol, ty)) in (0..).zip(&self.scalars) {
            let load = Op::Load { buffer: self.buffer.clone(), align: 0 };
            let bits = Expr::new(Type::I64, load, [offset_constant(position)]).cast(bits_of(*ty));
            reads.push(Stmt::Let(symbol.clone(), reinterpreted(bits, *ty)));
        }
        kernel.body.splice(..0, reads);
        kernel.scalars.retain(|scalar| !self.scalars.contains(scalar));
        kernel.buffers.push(KernelBuffer { symbol: self.buffer.clone(), ty: Type::I64, written: false, align: 0 });
    }
}

/// An integer type that holds the bits of `ty`.
fn bits_of(ty: Type) -> Type {
    if ty.is_float() { Type::scalar(Code::UInt, ty.bits) } else { ty }
}

fn reinterpreted(value: Expr, ty: Type) -> Expr {
    if value.ty() == ty { value } else { Expr::new(ty, Op::Reinterpret, [value]) }
}

/// Makes a parameter of each buffer and variable that the kernel uses and does not bind.
fn find(kernel: &mut Kernel) {
    kernel.buffers.clear();
    kernel.scalars.clear();
    let ids = kernel.block_ids.iter().chain(&kernel.thread_ids);
    let mut known: FxHashSet<_> = ids.chain(kernel.shared.iter().map(|shared| &shared.symbol)).cloned().collect();
    let mut exprs: Vec<_> = kernel.shared.iter().flat_map(|shared| [&shared.offset, &shared.len]).collect();
    Stmt::visit_all(&kernel.body, &mut |stmt| {
        exprs.extend(stmt.exprs());
        match stmt {
            Stmt::Let(symbol, _)
            | Stmt::For(Loop { var: symbol, .. })
            | Stmt::Allocate(Allocation { buffer: symbol, .. }) => {
                known.insert(symbol.clone());
            }
            Stmt::Instruction(instruction) => {
                known.extend(instruction.results.iter().map(|(symbol, _)| symbol.clone()))
            }
            Stmt::Store(store) if known.insert(store.buffer.clone()) => {
                let ty = store.value.ty().element();
                kernel.buffers.push(KernelBuffer { symbol: store.buffer.clone(), ty, written: true, align: 0 });
            }
            _ => {}
        }
    });
    let mut seen = ExprSet::default();
    for expr in exprs {
        expr.visit_unseen(&mut seen, |expr| {
            match expr.op() {
                Op::Var(symbol) if known.insert(symbol.clone()) => kernel.scalars.push((symbol.clone(), expr.ty())),
                Op::Load { buffer, .. } if known.insert(buffer.clone()) => {
                    kernel.buffers.push(KernelBuffer {
                        symbol: buffer.clone(),
                        ty: expr.ty().element(),
                        written: false,
                        align: 0,
                    });
                }
                _ => {}
            }
            true
        });
    }
}
