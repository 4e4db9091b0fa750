//! Leaves out the first and last iterations of a loop if they change nothing, as those above a causal mask's diagonal.

use kallitype_arith::{Linear, Scope, Simplifier, conjuncts, offset, scale};
use kallitype_ir::{Expr, Loop, Op, Traits};

use crate::exprs::index_var;

/// An iteration matters only if all the `tests` hold somewhere in `scope`.
pub fn trim(arith: &mut Simplifier, serial: &mut Loop, tests: &[Expr], scope: &Scope) {
    let var = index_var(&serial.var);
    for excess in tests.iter().filter_map(excesses).flatten() {
        let slope = excess.coefficient(&var);
        let least = arith.bounds(&excess.plus(&var, -slope).to_index(), scope).min;
        if slope == 0 || least.newest() >= serial.var.id() || least.has(Traits::READ) {
            continue;
        }
        if slope > 0 {
            let last = arith.div(&scale(&least, -1), &Expr::index(slope));
            serial.end = arith.min(&serial.end, &offset(&last, 1));
        } else {
            let first = arith.div_up(&least, &Expr::index(-slope));
            serial.begin = arith.max(&serial.begin, &first);
        }
    }
}

/// Sums that are all at most zero exactly if a simplified condition holds.
pub fn excesses(condition: &Expr) -> Option<Vec<Linear>> {
    let mut pending = Vec::new();
    for test in conjuncts(condition).iter().filter(|test| test.as_bool() != Some(true)) {
        let (Op::Le, [a, b]) = test.parts() else { return None };
        pending.push(a.ty().is_index().then(|| Linear::difference(a, b))?);
    }
    let mut found = Vec::new();
    while let Some(excess) = pending.pop() {
        let is_greatest = |(atom, factor): &&(Expr, i64)| *atom.op() == if *factor > 0 { Op::Max } else { Op::Min };
        match excess.terms.iter().find(is_greatest) {
            Some((atom, factor)) => {
                pending.extend(atom.args().iter().map(|side| excess.clone().plus(atom, -factor).plus(side, *factor)));
            }
            None => found.push(excess),
        }
    }
    Some(found)
}
