//! Lays out a block's shared memory. Buffers use one place in turn where a barrier parts all their accesses.
//!
//! In `write a;  barrier;  b = a;  barrier;  c = b`, for example, `c` can go where `a` was.

use kallitype_ir::{Allocation, DeviceApi, Expr, Memory, Op, SharedBuffer, Stmt, Type};

use super::buffers::element_bytes;
use super::uses::uses;
use crate::context::Context;
use crate::exprs::{index_var, offset_constant};
use crate::walk::constant_bytes;

/// Each place starts at a multiple of this, as the widest vector access needs.
const ALIGNMENT_BYTES: i64 = 16;

pub struct SharedMemory {
    pub buffers: Vec<SharedBuffer>,
    pub bytes: Expr,
}

/// The first and last stretch between barriers in which a buffer is used.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Lifetime {
    first: usize,
    last: usize,
}

/// Buffers that share one place.
struct Slot<'a> {
    tenants: Vec<&'a Allocation>,
    /// The last stretch in which one of them is used.
    busy_until: usize,
}

/// Sizes that are not constants are bound in `host`.
pub fn lay_out(
    cx: &mut Context,
    api: DeviceApi,
    allocations: &[Allocation],
    body: &[Stmt],
    host: &mut Vec<Stmt>,
) -> SharedMemory {
    let mut buffers = Vec::new();
    let mut total = offset_constant(0);
    for slot in assign_slots(allocations, body) {
        let offset = as_parameter(cx, &total, host);
        let mut bytes = offset_constant(0);
        for tenant in slot.tenants {
            let len = len_of(tenant);
            let element_bytes = offset_constant(element_bytes(api, tenant.ty) as i64);
            bytes = folded(Op::Max, &bytes, &folded(Op::Mul, &len, &element_bytes));
            let len = as_parameter(cx, &len, host);
            let is_async = tenant.memory == Memory::GpuSharedAsync;
            buffers.push(SharedBuffer {
                symbol: tenant.buffer.clone(),
                ty: tenant.ty,
                offset: offset.clone(),
                len,
                is_async,
            });
        }
        let padded = folded(Op::Add, &bytes, &offset_constant(ALIGNMENT_BYTES - 1));
        total = folded(Op::Add, &total, &folded(Op::And, &padded, &offset_constant(-ALIGNMENT_BYTES)));
    }
    SharedMemory { buffers, bytes: total }
}

fn assign_slots<'a>(allocations: &'a [Allocation], body: &[Stmt]) -> Vec<Slot<'a>> {
    let mut by_lifetime: Vec<_> = lifetimes(body, allocations).into_iter().zip(allocations).collect();
    by_lifetime.sort_by_key(|(lifetime, _)| *lifetime);
    let mut slots: Vec<Slot> = Vec::new();
    for (lifetime, allocation) in by_lifetime {
        let Lifetime { first, last } = lifetime.unwrap_or_default();
        let size = |slot: &Slot| slot.tenants.iter().map(|tenant| constant_bytes(tenant)).max();
        match slots.iter_mut().rev().filter(|slot| slot.busy_until < first).max_by_key(|slot| size(slot)) {
            Some(slot) => {
                slot.tenants.push(allocation);
                slot.busy_until = last;
            }
            None => slots.push(Slot { tenants: vec![allocation], busy_until: last }),
        }
    }
    slots
}

/// Counts only barriers that every thread passes exactly once, if it runs anything that uses shared memory.
fn lifetimes(body: &[Stmt], allocations: &[Allocation]) -> Vec<Option<Lifetime>> {
    let mut found = vec![None; allocations.len()];
    let mut stretch = 0;
    let mut users = Vec::new();
    for stmt in body {
        if *stmt == Stmt::Barrier {
            stretch += 1;
        }
        let used = uses(std::slice::from_ref(stmt));
        let mut is_user = false;
        for (lifetime, allocation) in found.iter_mut().zip(allocations) {
            if used.contains_key(&allocation.buffer) {
                lifetime.get_or_insert(Lifetime { first: stretch, last: stretch }).last = stretch;
                is_user = true;
            }
        }
        if is_user {
            users.push(stmt);
        }
    }
    let [Stmt::If { then, otherwise, .. }] = users[..] else { return found };
    let sides = lifetimes(then, allocations).into_iter().zip(lifetimes(otherwise, allocations));
    let hull = |sides: (Option<Lifetime>, Option<Lifetime>)| match sides {
        (Some(a), Some(b)) => Some(Lifetime { first: a.first.min(b.first), last: a.last.max(b.last) }),
        (a, b) => a.or(b),
    };
    sides.map(hull).collect()
}

fn len_of(allocation: &Allocation) -> Expr {
    let mut len = offset_constant(1);
    for extent in &allocation.extents {
        let extent = extent.as_i64().map_or_else(|| extent.cast(Type::OFFSET), offset_constant);
        len = capped(&folded(Op::Mul, &len, &extent));
    }
    len
}

/// A size as an index that a kernel can use: a constant, or a variable that is bound in `host`.
fn as_parameter(cx: &mut Context, size: &Expr, host: &mut Vec<Stmt>) -> Expr {
    let size = capped(size);
    if let Some(constant) = size.as_i64() {
        return Expr::index(constant);
    }
    let symbol = cx.symbols.fresh("shared");
    host.push(Stmt::Let(symbol.clone(), size.cast(Type::INDEX)));
    index_var(&symbol)
}

/// Stops a size far past any device's limit, where it is still too small to overflow.
fn capped(size: &Expr) -> Expr {
    folded(Op::Min, size, &offset_constant(i32::MAX.into()))
}

fn folded(op: Op, a: &Expr, b: &Expr) -> Expr {
    let result = Expr::binary(op, a, b);
    result.fold().unwrap_or(result)
}
