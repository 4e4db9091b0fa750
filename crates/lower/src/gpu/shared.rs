//! Lays out a block's shared memory. Buffers take turns in one place where a barrier parts all their accesses.

use kallitype_ir::{Allocation, DeviceApi, Expr, Op, SharedBuffer, Stmt, Symbol, Type};

use super::uses::uses;
use crate::context::Context;
use crate::exprs::{index_var, offset_constant};

/// The first and last stretch between barriers in which a buffer is used.
type Lifetime = Option<(usize, usize)>;

/// Counts only barriers that every thread passes exactly once, if it runs anything that uses shared memory.
fn lifetimes(body: &[Stmt], buffers: &[&Symbol]) -> Vec<Lifetime> {
    let (mut found, mut stretch, mut users) = (vec![None; buffers.len()], 0, Vec::new());
    for stmt in body {
        stretch += usize::from(*stmt == Stmt::Barrier);
        let used = uses(std::slice::from_ref(stmt));
        let mut is_user = false;
        for (lifetime, _) in found.iter_mut().zip(buffers).filter(|(_, buffer)| used.contains_key(**buffer)) {
            lifetime.get_or_insert((stretch, stretch)).1 = stretch;
            is_user = true;
        }
        users.extend(is_user.then_some(stmt));
    }
    match users[..] {
        [Stmt::If { then, otherwise, .. }] => {
            let both =
                |(a, b): (Lifetime, Lifetime)| a.into_iter().chain(b).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            lifetimes(then, buffers).into_iter().zip(lifetimes(otherwise, buffers)).map(both).collect()
        }
        _ => found,
    }
}

fn fold(op: Op, a: &Expr, b: &Expr) -> Expr {
    let result = Expr::binary(op, a, b);
    result.fold().unwrap_or(result)
}

/// The buffers and their total size in bytes. Sizes that are not constants are bound in `host`.
pub fn lay_out(
    cx: &mut Context,
    api: DeviceApi,
    allocations: &[Allocation],
    body: &[Stmt],
    host: &mut Vec<Stmt>,
) -> (Vec<SharedBuffer>, Expr) {
    let number = |value: i64| offset_constant(value);
    // Far past any device's limit, yet too small to overflow.
    let capped = |size: &Expr| fold(Op::Min, size, &number(i32::MAX.into()));
    let widened = |extent: &Expr| extent.as_i64().map_or_else(|| extent.cast(Type::OFFSET), number);
    let len = |allocation: &Allocation| {
        allocation.extents.iter().fold(number(1), |len, extent| capped(&fold(Op::Mul, &len, &widened(extent))))
    };
    let lifetimes = lifetimes(body, &allocations.iter().map(|allocation| &allocation.buffer).collect::<Vec<_>>());
    let mut order: Vec<_> = (0..allocations.len()).collect();
    order.sort_by_key(|at| lifetimes[*at]);

    let mut places: Vec<(Vec<&Allocation>, usize)> = Vec::new();
    for at in order {
        let (first, last) = lifetimes[at].unwrap_or_default();
        match places.iter_mut().find(|(_, until)| *until < first) {
            Some((tenants, until)) => {
                tenants.push(&allocations[at]);
                *until = last;
            }
            None => places.push((vec![&allocations[at]], last)),
        }
    }

    let mut parameter = |size: &Expr| {
        let size = capped(size);
        size.as_i64().map(Expr::index).unwrap_or_else(|| {
            let symbol = cx.symbols.fresh("shared");
            host.push(Stmt::Let(symbol.clone(), size.cast(Type::INDEX)));
            index_var(&symbol)
        })
    };
    let mut buffers = Vec::new();
    let mut total = number(0);
    for (tenants, _) in places {
        let offset = parameter(&total);
        let mut bytes = number(0);
        for tenant in tenants {
            let element = tenant.ty.bytes().max(if api.uses_wgsl() { 4 } else { 1 });
            bytes = fold(Op::Max, &bytes, &fold(Op::Mul, &len(tenant), &number(element as i64)));
            buffers.push(SharedBuffer {
                symbol: tenant.buffer.clone(),
                ty: tenant.ty,
                offset: offset.clone(),
                len: parameter(&len(tenant)),
            });
        }
        total = fold(Op::Add, &total, &fold(Op::And, &fold(Op::Add, &bytes, &number(15)), &number(!15)));
    }
    (buffers, total)
}
