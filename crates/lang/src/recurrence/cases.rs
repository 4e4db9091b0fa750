//! Divides a recurrence at the selects on coordinates that its calls are under.
//!
//! ```text
//! a[x] + select(x > 0, f[x - 1], 0)      is      a[x] + f[x - 1] where x > 0,  and  a[x] + 0 where x <= 0
//! ```

use kallitype_arith::{Linear, conjuncts};
use kallitype_ir::{Expr, Op, Result, Symbol, Traits, error};

use super::forms::{asserting, facts, self_calls};
use super::summary::Case;

const MAX_CASES: usize = 64;

/// The case with the most calls to `func` comes first.
pub(super) fn split(func: &Symbol, values: &[Expr]) -> Result<Vec<Case>> {
    let mut cases: Vec<Case> = Vec::new();
    let mut pending = vec![Case { guard: Expr::bool(true), values: values.to_vec() }];
    for _ in 0..2 * MAX_CASES {
        let Some(case) = pending.pop() else { break };
        if let Some(condition) = first_guard(func, &case.values) {
            pending.extend([true, false].map(|holds| case.assuming(&condition, holds)));
            continue;
        }
        let is_base = self_calls(func, &case.values).is_empty();
        match cases.iter_mut().find(|other| is_base && other.values == case.values) {
            Some(same) => same.guard = Expr::binary(Op::Or, &same.guard, &case.guard),
            None => cases.push(case),
        }
    }
    if !pending.is_empty() {
        return Err(error!(Limit, "the selects around the calls of {func} to itself make over {MAX_CASES} cases"));
    }
    cases.sort_by_key(|case| std::cmp::Reverse(self_calls(func, &case.values).len()));
    Ok(cases)
}

/// The outermost condition on coordinates that chooses for or against a call to `func`.
fn first_guard(func: &Symbol, values: &[Expr]) -> Option<Expr> {
    let mut found = None;
    for value in values {
        value.visit(|node| {
            if let (Op::Select, [condition, sides @ ..]) = node.parts()
                && found.is_none()
                && !condition.has(Traits::READ | Traits::EFFECT)
                && !self_calls(func, sides).is_empty()
            {
                found = Some(condition.clone());
            }
            found.is_none() && node.has(Traits::READ)
        });
    }
    found
}

impl Case {
    fn assuming(&self, condition: &Expr, holds: bool) -> Self {
        let assumed = asserting(condition, holds);
        let guard = if self.guard.is_const() { assumed.clone() } else { Expr::binary(Op::And, &self.guard, &assumed) };
        let known = Known { parts: conjuncts(&guard), facts: facts(&guard) };
        let decide = |node: Expr| match node.parts() {
            (Op::Select, [test, if_true, if_false]) if !test.has(Traits::READ | Traits::EFFECT) => {
                let is_true = if test == condition { holds } else { known.implies(&asserting(test, true)) };
                match is_true {
                    true => if_true.clone(),
                    false if test == condition || known.implies(&asserting(test, false)) => if_false.clone(),
                    false => node,
                }
            }
            _ => node,
        };
        Self { guard: guard.clone(), values: self.values.iter().map(|value| value.rewrite(decide)).collect() }
    }
}

/// What a guard says.
struct Known {
    parts: Vec<Expr>,
    facts: Vec<Linear>,
}

impl Known {
    fn implies(&self, condition: &Expr) -> bool {
        let is_known = |wanted: &Linear| {
            wanted.as_constant().is_some_and(|excess| excess <= 0)
                || self.facts.iter().any(|fact| fact.terms == wanted.terms && fact.constant >= wanted.constant)
        };
        match condition.parts() {
            _ if self.parts.contains(condition) => true,
            (Op::And, [a, b]) => self.implies(a) && self.implies(b),
            (Op::Or, [a, b]) => self.implies(a) || self.implies(b),
            (Op::Ne, [a, b]) if a.ty().is_integer() => {
                self.implies(&Expr::binary(Op::Lt, a, b)) || self.implies(&Expr::binary(Op::Lt, b, a))
            }
            _ => {
                let wanted = facts(condition);
                !wanted.is_empty() && wanted.iter().all(is_known)
            }
        }
    }
}

/// Whether no point meets both conditions, as far as their limits on coordinates show.
pub(crate) fn are_disjoint(a: &Expr, b: &Expr) -> bool {
    Known { parts: conjuncts(a), facts: facts(a) }.implies(&asserting(b, false))
}
