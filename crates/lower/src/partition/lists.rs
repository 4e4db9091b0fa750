//! Walks the nest, and decides which statements are worth a copy for the interior and one for the border.

use kallitype_arith::{Simplifier, conjuncts};
use kallitype_ir::{Expr, Loop, LoopKind, Op, Partition, Result, Stmt, Traits, interrupt};

use super::border::{as_border, strips_of};
use super::interior::{Interior, find_interior};
use super::place::Place;
use super::positions::split_by_element;
use super::ranges::{peel_shifted_tail, split_range};
use crate::context::Context;
use crate::exprs::loop_range;
use crate::remarks::Remarks;
use crate::walk::{
    any_expr, any_stmt, constant_bytes, elements_read_in, is_collective, is_gpu_loop, is_let, reads_memory,
    variables_bound_by, within,
};

/// An allocation this small may live in registers, if the border has a separate one.
const REGISTER_BYTES: u64 = 4096;

/// On a GPU the test for the interior costs about as much as the clamps of this many reads, which share their terms.
const LEAST_CLAMPED_READS: usize = 4;

pub fn partition_loops(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    let place = Place {
        loop_var: None,
        policy: Partition::Auto,
        on_gpu: false,
        is_whole_thread: false,
        threads: Vec::new(),
        narrowest_masked_lane: cx.module.target.narrowest_masked_lane(),
        in_lanes: false,
        in_branch: false,
        in_unrolled: false,
        strips: Vec::new(),
    };
    partition_list(&mut cx.arith, &mut cx.remarks, body, &place);
    Ok(())
}

fn partition_list(arith: &mut Simplifier, remarks: &mut Remarks, body: &mut Vec<Stmt>, place: &Place) {
    // Trying what is left of a chain of specialisations, at each link, would take quadratic time.
    if place.in_branch && matches!(body.as_slice(), [Stmt::If { otherwise, .. }] if !otherwise.is_empty()) {
        return partition_inside(arith, remarks, &mut body[0], place);
    }
    // The bindings that open the list stay outside both copies, so that the test can use them.
    let mark = arith.mark();
    let bindings = body.iter().take_while(|stmt| is_let(stmt) && !reads_memory(stmt)).count();
    let rest = body.split_off(bindings);
    for binding in body.iter() {
        arith.assume_binding(binding);
    }

    let is_tile = !any_stmt(&rest, |stmt| matches!(stmt, Stmt::For(nest) if !place.keeps_whole(nest)));
    let binds = rest.iter().any(|stmt| !variables_bound_by(stmt).is_empty());
    let as_one = is_tile || (place.loop_var.is_some() && !binds && rest.iter().any(allocates_registers));
    let as_one = as_one && !(place.on_gpu && any_stmt(&rest, is_collective));
    let groups: Vec<Vec<Stmt>> = if as_one { vec![rest] } else { rest.into_iter().map(|stmt| vec![stmt]).collect() };
    for group in groups {
        if interrupt::check().is_err() {
            break;
        }
        let may_copy = !place.in_lanes && (as_one || matches!(group[0], Stmt::For(_) | Stmt::If { .. }));
        if may_copy && let Some(interior) = worthwhile_interior(arith, remarks, &group, place, is_tile) {
            body.push(choose_between(arith, remarks, interior, group, place));
        } else {
            body.extend(partition_each(arith, remarks, group, place));
        }
    }
    arith.rewind(mark);
}

fn allocates_registers(stmt: &Stmt) -> bool {
    let Stmt::Allocate(allocation) = stmt else { return false };
    constant_bytes(allocation).is_some_and(|bytes| bytes <= REGISTER_BYTES)
}

/// The interior form of `body`, if that is worth a second copy.
fn worthwhile_interior(
    arith: &mut Simplifier,
    remarks: &mut Remarks,
    body: &[Stmt],
    place: &Place,
    is_innermost: bool,
) -> Option<Interior> {
    // All threads must meet at one barrier, and a kernel has one nest of block and thread loops.
    let must_stay_single = |stmt: &Stmt| is_collective(stmt) || is_gpu_loop(stmt);
    if !any_expr(body, |expr| expr.has(Traits::LIKELY)) || any_stmt(body, must_stay_single) {
        return None;
    }
    let interior = find_interior(arith, body.to_vec(), place);
    if is_innermost {
        interior.remark_on_kept_clamps(remarks);
    }
    // A lone clamp is the shift of a tail, which needs no second copy.
    let has_clamps = interior.has_select || conjuncts(&interior.condition).len() > 1;
    let has_scalar_clamps = if place.on_gpu {
        place.is_whole_thread && interior.has_boundary && clamped_reads(body) >= LEAST_CLAMPED_READS
    } else {
        is_innermost && place.loop_var.is_some() && !place.in_unrolled && has_clamps
    };
    let is_wanted = interior.frees_vectors || has_scalar_clamps || place.policy == Partition::Always;
    let is_reached = interior.condition.as_bool() != Some(false) && !place.divides_warps(&interior.condition);
    (is_wanted && interior.differs && is_reached).then_some(interior)
}

/// The distinct reads that have a clamp, taking a loop around one to make it many.
fn clamped_reads(body: &[Stmt]) -> usize {
    let count = |body: &[Stmt]| elements_read_in(body).iter().filter(|read| read.has(Traits::LIKELY)).count();
    let is_repeated = any_stmt(body, |stmt| matches!(stmt, Stmt::For(nest) if count(&nest.body) > 0));
    if is_repeated { usize::MAX } else { count(body) }
}

/// A choice between the interior, which is partitioned further, and the border.
fn choose_between(
    arith: &mut Simplifier,
    remarks: &mut Remarks,
    interior: Interior,
    mut border: Vec<Stmt>,
    place: &Place,
) -> Stmt {
    let strips = strips_of(&border, &interior, place);
    if strips.is_empty() {
        as_border(&mut border, &interior, place);
    } else {
        border = partition_each(arith, remarks, border, &Place { strips, ..place.clone() });
    }
    let mark = arith.mark();
    arith.assume(&interior.condition);
    let simplified = arith.simplify_body(interior.body);
    arith.rewind(mark);
    let condition = Expr::unary(Op::Likely, &interior.condition);
    arith.assume(&condition);
    let then = partition_each(arith, remarks, simplified, place);
    arith.rewind(mark);
    Stmt::If { condition, then, otherwise: border }
}

/// Partitions what is inside each statement, and moves the resulting tests into loop bounds where that is possible.
fn partition_each(arith: &mut Simplifier, remarks: &mut Remarks, body: Vec<Stmt>, place: &Place) -> Vec<Stmt> {
    let mut done = Vec::new();
    for mut stmt in body {
        if let Stmt::For(nest) = &stmt
            && let Some(parts) = split_by_element(arith, remarks, nest, place)
        {
            done.extend(parts);
            continue;
        }
        partition_inside(arith, remarks, &mut stmt, place);
        match &stmt {
            Stmt::For(nest) if let Some(parts) = split_range(arith, nest) => done.extend(parts),
            Stmt::For(nest)
                if !place.on_gpu
                    && let Some(peeled) = peel_shifted_tail(arith, nest) =>
            {
                done.push(peeled)
            }
            _ => done.push(stmt),
        }
    }
    done
}

fn partition_inside(arith: &mut Simplifier, remarks: &mut Remarks, stmt: &mut Stmt, outer: &Place) {
    let mut place = match stmt {
        Stmt::For(nest) => Place {
            loop_var: Some(nest.var.clone()),
            policy: nest.partition,
            on_gpu: outer.on_gpu || matches!(nest.kind, LoopKind::GpuBlock(..)),
            is_whole_thread: matches!(nest.kind, LoopKind::GpuThread(_)),
            in_lanes: outer.in_lanes || nest.kind == LoopKind::Vectorized,
            in_branch: false,
            in_unrolled: nest.kind == LoopKind::Unrolled,
            ..outer.clone()
        },
        Stmt::If { otherwise, .. } => Place { in_branch: !otherwise.is_empty(), ..outer.clone() },
        _ => outer.clone(),
    };
    if let Stmt::For(nest @ Loop { kind: LoopKind::GpuThread(_), .. }) = stmt {
        place.threads.push((nest.var.clone(), loop_range(&nest.begin, &nest.end)));
    }
    if !place.in_lanes {
        within(arith, stmt, |arith, body| partition_list(arith, remarks, body, &place));
    }
}
