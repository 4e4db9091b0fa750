//! Gives a running minimum or maximum of floats one result, whatever the order of its terms.
//!
//! `max(a, b)` is `a > b ? a : b`, one instruction on any processor. As the step of a reduction that will not do: a NaN
//! would erase the terms before it, and the order would decide between 0 and -0. So over a reduction domain
//!
//! ```text
//! peak[x] = max(peak[x], row[r, x])
//! ```
//!
//! takes the `maximum` of IEEE 754-2019 instead, which is associative and commutative. If other values of a tuple
//! are chosen by comparing the same two operands, as in a hand-written `argmax`, all are chosen by one [`Contest`].

use kallitype_ir::{Expr, ExprMap, Op, Symbol, deep};

use crate::ops::Contest;

/// The values of an update of `func` over a reduction domain, with their running extrema restated.
pub(super) fn restate(func: &Symbol, values: &[Expr]) -> Vec<Expr> {
    let mut values = values.to_vec();
    for at in 0..values.len() {
        if !values[at].ty().is_float() || choose_together(func, &mut values, at) {
            continue;
        }
        for (written, meant) in [(Op::Min, Op::Minimum), (Op::Max, Op::Maximum)] {
            let mut chain = Chain { func, written, meant, done: ExprMap::default() };
            if let Some(restated) = chain.restate(&values[at]) {
                values[at] = restated;
            }
        }
    }
    values
}

fn is_call_to(func: &Symbol, expr: &Expr) -> bool {
    matches!(expr.op(), Op::Call { callee, .. } if callee == func)
}

/// If the value at `key` is an extremum that other values follow, has one contest choose them all, and says so.
fn choose_together(func: &Symbol, values: &mut [Expr], key: usize) -> bool {
    let extremum = values[key].clone();
    let (op @ (Op::Min | Op::Max), [a, b]) = extremum.parts() else { return false };
    let [old, new] = if is_call_to(func, a) { [a, b] } else { [b, a] };
    if !is_call_to(func, old) {
        return false;
    }
    let least = *op == Op::Min;
    let mut is_followed = false;
    for at in 0..values.len() {
        let follower = values[at].clone();
        let (Op::Select, [condition, if_true, if_false]) = follower.parts() else { continue };
        let Some((written, _)) = Contest::recognize(condition, old).filter(|(_, rival)| rival == new) else { continue };
        let agrees = written.least == least;
        let contest = if agrees { written } else { written.opposite() };
        let [if_won, if_lost] = if agrees { [if_true, if_false] } else { [if_false, if_true] };
        let wins = Contest { nan_wins: true, ..contest }.wins(new, old);
        values[at] = Expr::select(&wins, if_won, if_lost);
        values[key] = Expr::select(&wins, new, old);
        is_followed = true;
    }
    is_followed
}

/// A run of `written` operations, and of choices among them, that leads down to a call to `func`.
struct Chain<'a> {
    func: &'a Symbol,
    written: Op,
    meant: Op,
    done: ExprMap<Option<Expr>>,
}

impl Chain<'_> {
    /// `None` if `expr` is no such run.
    fn restate(&mut self, expr: &Expr) -> Option<Expr> {
        if is_call_to(self.func, expr) {
            return Some(expr.clone());
        }
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        }
        let restated = deep(|| match expr.parts() {
            (op, [a, b]) if *op == self.written => {
                let [a, b] = self.restate_either(a, b)?;
                Some(Expr::binary(self.meant.clone(), &a, &b))
            }
            (Op::Select, [condition, a, b]) => {
                let [a, b] = self.restate_either(a, b)?;
                Some(expr.with_args([condition.clone(), a, b]))
            }
            _ => None,
        });
        self.done.insert(expr.clone(), restated.clone());
        restated
    }

    fn restate_either(&mut self, a: &Expr, b: &Expr) -> Option<[Expr; 2]> {
        match (self.restate(a), self.restate(b)) {
            (None, None) => None,
            (first, second) => Some([first.unwrap_or_else(|| a.clone()), second.unwrap_or_else(|| b.clone())]),
        }
    }
}
