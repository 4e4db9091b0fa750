//! Making and reshaping the buffers of a kernel.

use kallitype_ir::{Allocation, DeviceApi, Expr, Loop, Memory, Op, Stmt, Store, Symbol, Type};
use rustc_hash::FxHashSet;

use crate::context::Context;
use crate::exprs::{buffer_read_by, index_var};
use crate::walk::{elements_read_in, is_free_of, readdress};

/// The buffer that a kernel is for, which is the last that it writes.
pub fn main_buffer(body: &[Stmt]) -> Option<Symbol> {
    let mut last = None;
    Stmt::visit_all(body, &mut |stmt| {
        if let Stmt::Store(store) = stmt {
            last = Some(store.buffer.clone());
        }
    });
    last
}

/// What an element takes in shared or private memory. WGSL has none that is smaller than a word.
pub fn element_bytes(api: DeviceApi, ty: Type) -> usize {
    if api.uses_wgsl() { ty.bytes().max(4) } else { ty.bytes() }
}

/// The buffers that `body` writes or allocates, which cannot be read early.
pub fn changed_by(body: &[Stmt]) -> FxHashSet<Symbol> {
    let mut changed = FxHashSet::default();
    Stmt::visit_all(body, &mut |stmt| {
        if let Stmt::Store(Store { buffer, .. }) | Stmt::Allocate(Allocation { buffer, .. }) = stmt {
            changed.insert(buffer.clone());
        }
    });
    changed
}

/// The buffers that `body` reads, while they still have coordinates.
pub fn read_by(body: &[Stmt]) -> FxHashSet<Symbol> {
    elements_read_in(body).iter().filter_map(buffer_read_by).cloned().collect()
}

pub fn with_allocations(allocations: Vec<Allocation>, body: Vec<Stmt>) -> Vec<Stmt> {
    let frees: Vec<_> = allocations.iter().map(|allocation| Stmt::Free(allocation.buffer.clone())).collect();
    allocations.into_iter().map(Stmt::Allocate).chain(body).chain(frees).collect()
}

/// A loop from zero, without its body.
#[derive(Clone)]
pub struct CountedLoop {
    pub var: Symbol,
    pub extent: Expr,
}

impl CountedLoop {
    pub fn of(nest: &Loop) -> Self {
        Self { var: nest.var.clone(), extent: nest.end.clone() }
    }
}

/// A thread's own array, with an element for each iteration of some loops.
pub struct PrivateArray {
    pub allocation: Allocation,
    /// The coordinates of the current iteration's element.
    index: Vec<Expr>,
}

impl PrivateArray {
    /// `loops` are outermost first.
    pub fn new(cx: &mut Context, name: &str, ty: Type, loops: &[CountedLoop]) -> Self {
        let extents = loops.iter().rev().map(|each| each.extent.clone()).collect();
        Self {
            allocation: Allocation { buffer: cx.symbols.fresh(name), ty, extents, memory: Memory::Stack },
            index: loops.iter().rev().map(|each| index_var(&each.var)).collect(),
        }
    }

    pub fn read(&self) -> Expr {
        Expr::new(self.allocation.ty, Op::Element(self.allocation.buffer.clone()), self.index.clone())
    }

    pub fn write(&self, value: Expr) -> Stmt {
        Stmt::Store(Store::plain(&self.allocation.buffer, self.index.clone(), value))
    }
}

/// The position of the `Free` for the allocation of `buffer` at `at`.
pub fn freed_at(body: &[Stmt], at: usize, buffer: &Symbol) -> usize {
    at + body[at..].iter().position(|stmt| is_free_of(stmt, buffer)).expect("an allocation is freed in its list")
}

/// Makes one buffer hold a copy for each value of some ids, by adding a dimension for each.
pub fn add_copies<'a>(
    allocation: &mut Allocation,
    scope: &mut [Stmt],
    by: impl Iterator<Item = (&'a Symbol, &'a Expr)>,
) {
    let (ids, extents): (Vec<_>, Vec<_>) = by.map(|(id, extent)| (index_var(id), extent.clone())).unzip();
    allocation.extents.extend(extents);
    reindex(scope, &allocation.buffer, |index| [index, &ids].concat());
}

/// Gives every access to `buffer` other coordinates.
pub fn reindex(body: &mut [Stmt], buffer: &Symbol, change: impl Fn(&[Expr]) -> Vec<Expr>) {
    readdress(body, |accessed, coordinates| (accessed == buffer).then(|| change(coordinates)));
}
