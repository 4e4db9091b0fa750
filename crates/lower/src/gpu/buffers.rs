//! Making and reshaping the buffers of a kernel.

use kallitype_ir::{Allocation, Expr, Memory, Stmt, Symbol, Type};

use crate::context::Context;
use crate::exprs::index_var;
use crate::walk::readdress;

/// The buffer that a kernell is for, which is the last that it writes.
pub fn subject(body: &[Stmt]) -> Option<Symbol> {
    let mut last = None;
    Stmt::visit_all(body, &mut |stmt| {
        if let Stmt::Store(store) = stmt {
            last = Some(store.buffer.clone());
        }
    });
    last
}

pub fn with_allocations(allocations: Vec<Allocation>, body: Vec<Stmt>) -> Vec<Stmt> {
    let frees: Vec<_> = allocations.iter().map(|allocation| Stmt::Free(allocation.buffer.clone())).collect();
    allocations.into_iter().map(Stmt::Allocate).chain(body).chain(frees).collect()
}

/// A thread's own array with an element for each iteration of some loops, outermost first, and that element's coordinates.
pub fn private_array(cx: &mut Context, name: &str, ty: Type, loops: &[(Symbol, Expr)]) -> (Allocation, Vec<Expr>) {
    let dims = loops.iter().rev().map(|(var, extent)| (index_var(var), extent.clone()));
    let (index, extents) = dims.unzip();
    (Allocation { buffer: cx.symbols.fresh(name), ty, extents, memory: Memory::Stack }, index)
}

/// The position of the `Free` for the allocation of `buffer` at `at`.
pub fn freed_at(body: &[Stmt], at: usize, buffer: &Symbol) -> usize {
    let frees = |stmt: &Stmt| matches!(stmt, Stmt::Free(freed) if freed == buffer);
    at + body[at..].iter().position(frees).expect("an allocation is freed in its list")
}

/// Makes one buffer hold a copy for each value of some ids, by adding a dimension for each.
pub fn slice<'a>(allocation: &mut Allocation, scope: &mut [Stmt], by: impl Iterator<Item = (&'a Symbol, &'a Expr)>) {
    let (ids, extents): (Vec<_>, Vec<_>) = by.map(|(id, extent)| (index_var(id), extent.clone())).unzip();
    allocation.extents.extend(extents);
    reindex(scope, &allocation.buffer, |index| [index, &ids].concat());
}

/// Gives every access to `buffer` other coordinates.
pub fn reindex(body: &mut [Stmt], buffer: &Symbol, change: impl Fn(&[Expr]) -> Vec<Expr>) {
    readdress(body, |accessed, coordinates| (accessed == buffer).then(|| change(coordinates)));
}
