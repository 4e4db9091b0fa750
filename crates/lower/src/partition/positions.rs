//! Partitions a vectorised loop by element and not by vector, where computing an element twice does no harm.
//!
//! Only the elements that really need a clamp or guard then run as scalars. The vectors at the two ends of the
//! interior overlap their neighbours, and the rest keep their alignment.
//!
//! With 8 lanes and an interior from 1 to 29, vectors start at 1, then at 8 and 16, and then at 21. Only the elements
//! 0 and 29 onwards are scalars.

use kallitype_arith::{Simplifier, add, offset, scale, sub};
use kallitype_ir::{Expr, Loop, LoopKind, Op, Partition, Stmt, StoreMode, Traits};

use super::border::as_border;
use super::interior::find_interior;
use super::place::{Place, is_small};
use super::ranges::{Solution, find_shift, solve};
use crate::exprs::index_var;
use crate::remarks::Remarks;
use crate::walk::{any_expr, can_be_masked, substitute};

/// The one vectorised loop that `body` consists of, but for small loops and guards around it.
fn vector_loop(body: &mut Vec<Stmt>) -> Option<&mut Vec<Stmt>> {
    if matches!(body.as_slice(), [Stmt::For(nest)] if nest.kind == LoopKind::Vectorized) {
        return Some(body);
    }
    match body.as_mut_slice() {
        [Stmt::For(nest)] => is_small(nest).then(|| vector_loop(&mut nest.body))?,
        [Stmt::If { then, otherwise, .. }] if otherwise.is_empty() => vector_loop(then),
        _ => None,
    }
}

fn can_repeat(body: &[Stmt]) -> bool {
    let mut private = Vec::new();
    let mut written = Vec::new();
    let mut has_effects = false;
    Stmt::visit_all(body, &mut |stmt| match stmt {
        Stmt::Allocate(allocation) => private.push(&allocation.buffer),
        Stmt::Store(store) if private.contains(&&store.buffer) => {}
        Stmt::Store(store) if store.mode == StoreMode::Plain => written.push(&store.buffer),
        Stmt::Store(_) | Stmt::Request(_) => has_effects = true,
        _ => {}
    });
    let has_history = |expr: &Expr| match expr.op() {
        Op::Element(buffer) => written.contains(&buffer),
        other => matches!(other, Op::Extern(_)),
    };
    !has_effects && !any_expr(body, |expr| expr.any(has_history))
}

pub fn split_by_element(
    arith: &mut Simplifier,
    remarks: &mut Remarks,
    nest: &Loop,
    outer: &Place,
) -> Option<Vec<Stmt>> {
    let is_eligible =
        nest.kind == LoopKind::Serial && nest.partition != Partition::Never && nest.begin.as_i64() == Some(0);
    if !is_eligible || outer.on_gpu || !any_expr(&nest.body, |expr| expr.has(Traits::LIKELY)) {
        return None;
    }
    let mut body = nest.body.clone();
    let [Stmt::For(Loop { var: lane, end, .. })] = vector_loop(&mut body)?.as_slice() else { return None };
    let lane = lane.clone();
    let lanes = end.as_i64()?;
    let var = index_var(&nest.var);
    let lane_var = index_var(&lane);
    let start = find_shift(nest).filter(|shift| shift.step == lanes).map_or(scale(&var, lanes), |shift| shift.start);

    // From here on the loop's variable is the position of one element.
    substitute(arith, &mut body, &lane, sub(&lane_var, &start));
    if any_expr(&body, |expr| expr.mentions(&nest.var)) || !can_repeat(&body) {
        return None;
    }
    substitute(arith, &mut body, &lane, var.clone());
    // A vector that starts anywhere would lose the known remainders that make resampling cheap.
    let resamples =
        |part: &Expr| matches!(part.op(), Op::Div | Op::Mod) && part.ty().is_index() && part.mentions(&nest.var);
    if any_expr(&body, |expr| expr.any(resamples)) {
        return None;
    }
    let place = Place { loop_var: Some(nest.var.clone()), policy: nest.partition, ..outer.clone() };
    let mut interior = find_interior(arith, body.clone(), &place);
    // A tail is better masked, which also serves where there is less than one vector in all.
    let is_masked_tail = !interior.has_clamps && can_be_masked(&body, place.narrowest_masked_lane);
    if !interior.condition.mentions(&nest.var) || is_masked_tail {
        return None;
    }

    let [begin, last_start] =
        [Expr::index(0), offset(&nest.end, -1)].map(|at| arith.substitute(&start, &[(nest.var.clone(), at)]));
    let runs = arith.le(&Expr::index(1), &nest.end);
    let end = arith.select(&runs, &offset(&last_start, lanes), &begin);
    let Solution { first, last, invariant } = solve(arith, &nest.var, &interior.condition, &begin, &end)?;
    let fits = arith.le(&offset(&first, lanes), &last);
    let has_interior = arith.and(&fits, &invariant);
    let first = arith.select(&has_interior, &first, &end);
    let last = arith.select(&has_interior, &last, &end);

    // Both the border and the interior run in phases of an outer loop, so that each is one copy of the body.
    let side = nest.outer_var.clone()?;
    let phase_is_at_most = |arith: &mut Simplifier, phase: i64| arith.le(&index_var(&side), &Expr::index(phase));
    let is_first = phase_is_at_most(arith, 0);
    let is_early = phase_is_at_most(arith, 1);
    let scalar = vector_loop(&mut body)?;
    let Some(Stmt::For(vector)) = scalar.pop() else { return None };
    *scalar = vector.body;
    as_border(&mut body, &interior, &place);
    let border =
        Stmt::serial(&nest.var, &arith.select(&is_first, &begin, &last), &arith.select(&is_first, &first, &end), body);

    // The phases are the vector before the first aligned one, the aligned ones, and the vector after them.
    let width = Expr::index(lanes);
    let aligned = arith.div_up(&first, &width);
    let aligned_end = arith.div(&last, &width);
    let [head, tail] = [&first, &last].map(|end| {
        let spare = arith.rem(end, &width);
        arith.min(&spare, &Expr::index(1))
    });
    let mut by_phase = |values: [&Expr; 3]| {
        let early = arith.select(&is_first, values[0], values[1]);
        arith.select(&is_early, &early, values[2])
    };
    let origin = by_phase([&first, &scale(&aligned, lanes), &offset(&last, -lanes)]);
    let count = by_phase([&head, &sub(&aligned_end, &aligned), &tail]);
    let mut fast = std::mem::take(&mut interior.body);
    substitute(arith, &mut fast, &nest.var, add(&add(&origin, &scale(&var, lanes)), &lane_var));
    let phases = arith.select(&has_interior, &Expr::index(3), &Expr::index(0));
    interior.remark_on_kept_clamps(remarks);
    let zero = Expr::index(0);
    Some(vec![
        Stmt::serial(&side, &zero, &phases, vec![Stmt::serial(&nest.var, &zero, &count, fast)]),
        Stmt::serial(&side, &zero, &Expr::index(2), vec![border]),
    ])
}
