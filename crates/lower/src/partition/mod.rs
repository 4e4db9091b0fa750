//! Loop partitioning: gives loops an interior in which every `Likely` side wins, so it has no clamps or guards.
//!
//! A condition is first made to hold for all iterations of the small loops inside (lanes, unrolled copies, taps),
//! and then tested just inside the innermost loop that it still depends on. If that loop is serial and the
//! condition is linear, the test becomes the loop's bounds. Clamps that are invariant in the innermost loop are
//! left alone, because hoisting makes them free. The border is one copy of the body, with scalar loops.

mod interior;
mod positions;
mod ranges;

use kallitype_arith::{Linear, Simplifier, conjuncts, strip_hints, sub};
use kallitype_ir::{Expr, Loop, LoopKind, LoopRole, Op, Partition, Result, Stmt, Symbol, Traits, Type, interrupt};

use self::interior::Resolved;
use crate::context::Context;

/// A serial loop this short belongs to the interior or the border as a whole.
const SHORT_LOOP: i64 = 16;
/// An allocation this small may live in registers, if the border has a separate one.
const REGISTER_BYTES: u64 = 4096;

pub fn partition_loops(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let place = Place { home: 0, policy: Partition::Auto, on_gpu: false, in_lanes: false, in_branch: false };
    partition_list(&mut cx.arith, body, place);
    Ok(())
}

/// Where a list of statements is.
#[derive(Clone, Copy)]
pub struct Place {
    /// The id of the variable of the innermost loop around it.
    home: u64,
    policy: Partition,
    on_gpu: bool,
    in_lanes: bool,
    /// Whether the list is one side of a choice that has been tried as a whole.
    in_branch: bool,
}

fn partition_list(arith: &mut Simplifier, body: &mut Vec<Stmt>, place: Place) {
    // Trying what is left of a chain of specialisations, at each link, would take quadratic time.
    if place.in_branch && matches!(body.as_slice(), [Stmt::If { otherwise, .. }] if !otherwise.is_empty()) {
        return partition_inside(arith, &mut body[0], place);
    }
    let mark = arith.mark();
    let mut rest = std::mem::take(body).into_iter().collect::<std::collections::VecDeque<Stmt>>();
    while let Some(Stmt::Let(..)) = rest.front().filter(|stmt| !stmt.exprs().iter().any(|expr| expr.has(Traits::READ)))
    {
        arith.assume_binding(&rest[0]);
        body.extend(rest.pop_front());
    }
    let rest = Vec::from(rest);
    let is_register = |stmt: &Stmt| matches!(stmt, Stmt::Allocate(allocation) if allocation.constant_len().is_some_and(|len| len.saturating_mul(allocation.ty.bytes() as u64) <= REGISTER_BYTES));
    let is_tile = !Stmt::any(&rest, &mut |stmt| matches!(stmt, Stmt::For(nest) if !is_small(nest)));
    let binds = rest.iter().any(|stmt| {
        matches!(stmt, Stmt::Let(..)) || matches!(stmt, Stmt::Request(request) if !request.results.is_empty())
    });
    let as_one = is_tile || (place.home != 0 && !binds && rest.iter().any(is_register));
    let groups: Vec<Vec<Stmt>> = if as_one { vec![rest] } else { rest.into_iter().map(|stmt| vec![stmt]).collect() };
    for group in groups.into_iter().take_while(|_| interrupt::check().is_ok()) {
        let is_whole = as_one || matches!(group[0], Stmt::For(_) | Stmt::If { .. });
        let (mut group, is_split) =
            if is_whole && !place.in_lanes { version(arith, group, place, is_tile) } else { (group, false) };
        if let (true, [Stmt::If { condition, then, .. }]) = (is_split, group.as_mut_slice()) {
            let mark = arith.mark();
            arith.assume(condition);
            *then = partition_each(arith, std::mem::take(then), place);
            arith.rewind(mark);
            body.append(&mut group);
        } else {
            body.extend(partition_each(arith, group, place));
        }
    }
    arith.rewind(mark);
}

/// Partitions what is inside each statement, and moves the resulting tests into loop bounds where that is possible.
fn partition_each(arith: &mut Simplifier, body: Vec<Stmt>, place: Place) -> Vec<Stmt> {
    let mut done = Vec::new();
    for mut stmt in body {
        if let Stmt::For(nest) = &stmt
            && let Some(parts) = positions::split_by_element(arith, nest, place)
        {
            done.extend(parts);
            continue;
        }
        partition_inside(arith, &mut stmt, place);
        match &stmt {
            Stmt::For(nest) if let Some(parts) = ranges::split_range(arith, nest) => done.extend(parts),
            Stmt::For(nest)
                if !place.on_gpu
                    && let Some(turns) = ranges::shift_last_turn(arith, nest) =>
            {
                done.push(turns)
            }
            _ => done.push(stmt),
        }
    }
    done
}

fn partition_inside(arith: &mut Simplifier, stmt: &mut Stmt, outer: Place) {
    let place = match stmt {
        Stmt::For(nest) => Place {
            home: nest.var.id(),
            policy: nest.partition,
            on_gpu: outer.on_gpu || matches!(nest.kind, LoopKind::GpuBlock(..)),
            in_lanes: outer.in_lanes || nest.kind == LoopKind::Vectorized,
            in_branch: false,
        },
        Stmt::If { otherwise, .. } => Place { in_branch: !otherwise.is_empty(), ..outer },
        _ => outer,
    };
    if !place.in_lanes {
        let Ok(()) = arith.within(stmt, |arith, body| {
            partition_list(arith, body, place);
            Ok::<_, std::convert::Infallible>(())
        });
    }
}

fn is_small(nest: &Loop) -> bool {
    match nest.kind {
        LoopKind::Vectorized | LoopKind::Unrolled => true,
        LoopKind::Serial => sub(&nest.end, &nest.begin).as_i64().is_some_and(|extent| extent <= SHORT_LOOP),
        _ => false,
    }
}

/// Replaces `body` by a choice between its interior and border forms, if that is worth a second copy.
fn version(arith: &mut Simplifier, body: Vec<Stmt>, place: Place, is_innermost: bool) -> (Vec<Stmt>, bool) {
    let is_marked = Stmt::any(&body, &mut |stmt| stmt.exprs().iter().any(|expr| expr.has(Traits::LIKELY)));
    // All threads must meet at one barrier, and a kernel has one nest of block and thread loops.
    let is_single = |stmt: &Stmt| crate::gpu::is_collective(stmt) || crate::gpu::is_gpu_loop(stmt);
    if !is_marked || Stmt::any(&body, &mut |stmt| is_single(stmt)) {
        return (body, false);
    }
    let Resolved { body: fast, conditions, involved, is_worthwhile, has_select } =
        interior::resolve(arith, body.clone(), place);
    let condition = tightest(arith, &conditions);
    // A lone clamp is the shift of a tail, which needs no second copy.
    let has_clamps = has_select || conjuncts(&condition).len() > 1;
    let has_scalar_clamps = is_innermost && !place.on_gpu && place.home != 0 && has_clamps;
    if conditions.is_empty() || !(is_worthwhile || has_scalar_clamps || place.policy == Partition::Always) {
        return (body, false);
    }
    if condition.as_bool() == Some(false) {
        return (body, false);
    }
    let mut slow = body;
    as_border(&mut slow, &involved, place.on_gpu);
    let mark = arith.mark();
    arith.assume(&condition);
    let fast = arith.simplify_body(fast);
    arith.rewind(mark);
    (vec![Stmt::If { condition: Expr::unary(Op::Likely, &condition), then: fast, otherwise: slow }], true)
}

/// Makes `body` the compact form that runs at the borders: no further copies, and no vectors along `involved`.
fn as_border(body: &mut [Stmt], involved: &[Symbol], on_gpu: bool) {
    let mut strip = strip_hints(Traits::LIKELY);
    Stmt::map_exprs(body, |expr| strip.apply(expr));
    Stmt::edit_all(body, &mut |stmt| {
        if let Stmt::For(nest) = stmt {
            nest.partition = Partition::Never;
            if nest.role == LoopRole::Scheduled {
                nest.role = LoopRole::Derived;
            }
            if involved.contains(&nest.var) && nest.kind != LoopKind::Serial {
                // On a GPU only constant indices keep an array in registers.
                nest.kind = if on_gpu { LoopKind::Unrolled } else { LoopKind::Serial };
            }
        }
    });
}

/// The conjunction of `form <= 0` over all forms, without those that differ from a stricter one by a constant.
fn tightest(arith: &mut Simplifier, forms: &[Linear]) -> Expr {
    let mut kept: Vec<Linear> = Vec::new();
    for form in forms {
        match kept.iter_mut().find(|other| other.terms == form.terms) {
            Some(other) => other.constant = other.constant.max(form.constant),
            None => kept.push(form.clone()),
        }
    }
    kept.into_iter().fold(Expr::bool(true), |all, form| {
        let one = arith.not_above_zero(form, Type::INDEX);
        arith.and(&all, &one)
    })
}
