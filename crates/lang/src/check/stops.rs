//! Finds the updates that stop changing a point once its own values say so, and lets their loops end there.
//!
//! ```text
//! z[x] = select(z[x] < 4, z[x] * z[x] + c, z[x]) for r in 0..500      is      z[x] = z[x] * z[x] + c where z[x] < 4
//! ```

use kallitype_ir::{Expr, Op, Symbol, Target, Traits};

use crate::algorithm::calls_in;
use crate::plan::{Definition, Domain};

/// Makes such a condition the predicate of an update of `func`, if lanes can still run under it.
pub(super) fn stop_early(func: &Symbol, update: &mut Definition, target: &Target) {
    let is_unusual = |expr: &Expr| expr.has(Traits::EFFECT | Traits::UNDEF | Traits::BUNDLE);
    let steps = || update.iterators.iter().filter(|iterator| matches!(iterator.domain, Domain::Reduction { .. }));
    let is_steady = |expr: &Expr| !steps().any(|iterator| expr.mentions(&iterator.symbol));
    if steps().next().is_none()
        || update.predicate.is_some()
        || update.exprs().any(is_unusual)
        || !update.site.iter().all(is_steady)
    {
        return;
    }
    let tests = update.values.iter().filter(|value| *value.op() == Op::Select).map(|choice| &choice.args()[0]);
    let tests = tests.filter(|test| is_steady(test) && calls_in([*test]).contains(func));
    let old = update.old_values(func);
    let leaves_alone = |(test, goes_on): &(Expr, bool)| assuming(&update.values, test, !goes_on) == old;
    let Some((test, goes_on)) = tests.flat_map(|test| [true, false].map(|way| (test.clone(), way))).find(leaves_alone)
    else {
        return;
    };
    if target.default_gpu_api().is_some() || can_be_masked(update, target) {
        let predicate = if goes_on { test.clone() } else { Expr::unary(Op::Not, &test) };
        update.values = assuming(&update.values, &test, goes_on);
        update.predicate = Some(predicate);
    }
}

fn can_be_masked(update: &Definition, target: &Target) -> bool {
    let Some(bits) = target.narrowest_masked_lane() else { return false };
    !update.exprs().any(|expr| expr.any(|node| matches!(node.op(), Op::Call { .. }) && node.ty().bits.max(8) < bits))
}

/// `values` where `test` has the value `holds`.
fn assuming(values: &[Expr], test: &Expr, holds: bool) -> Vec<Expr> {
    let decide = |node: Expr| match node.parts() {
        _ if node == *test => Expr::bool(holds),
        (Op::Select, [condition, a, b]) if let Some(holds) = condition.as_bool() => if holds { a } else { b }.clone(),
        (Op::Add, [kept, zero] | [zero, kept]) if zero.as_int() == Some(0) => kept.clone(),
        (Op::Not | Op::Cast, [operand]) if operand.is_const() => node.fold().unwrap_or(node),
        _ => node,
    };
    values.iter().map(|value| value.rewrite(decide)).collect()
}
