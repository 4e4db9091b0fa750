//! Multiplies once for each run of equal or consecutive weights. Integers wrap, so any grouping gives the same sum.
//!
//! ```text
//! 4 * a + 3 * b + 3 * c     becomes     a + (a + b + c) * 3
//! ```

use std::collections::BTreeMap;

use kallitype_arith::Summand;
use kallitype_ir::{Code, Expr, Op, Type};

/// How many terms of a sum are looked at together.
const MOST_TERMS: usize = 32;
/// Saving fewer multiplications does not pay for the longer chain of additions.
const LEAST_SAVING: usize = 2;

pub struct WeightedSum {
    ty: Type,
    /// The terms that have each weight, whatever its sign.
    groups: BTreeMap<i128, Vec<Summand>>,
    /// A run trades each multiplication for an addition, which is no gain where one instruction does both.
    joins_runs: bool,
}

impl WeightedSum {
    /// Takes a sum apart, if that is worth it. A partial sum or a product that `is_computed` already is kept whole.
    pub fn of(sum: &Expr, joins_runs: bool, is_computed: impl Fn(&Expr) -> bool) -> Option<Self> {
        let mut terms = Vec::new();
        let mut rest = sum;
        while let (op @ (Op::Add | Op::Sub), [a, b]) = rest.parts()
            && terms.len() < MOST_TERMS
            && !is_computed(rest)
        {
            terms.push((b, if *op == Op::Add { 1 } else { -1 }));
            rest = a;
        }
        terms.push((rest, 1));

        let mut weighted = Self { ty: sum.ty(), groups: BTreeMap::new(), joins_runs };
        let mut products_before = 0;
        for (term, sign) in terms.into_iter().rev() {
            let (value, weight) = match term.parts() {
                (Op::Mul, [value, weight] | [weight, value])
                    if let Some(weight) = weight.as_uniform_int()
                        && !is_computed(term) =>
                {
                    (value, sum.ty().with_code(Code::Int).wrap(weight * sign))
                }
                _ => (term, sign),
            };
            products_before += usize::from(weight.abs() != 1);
            let summand = Summand { value: value.clone(), is_subtracted: weight < 0 };
            weighted.groups.entry(weight.abs()).or_default().push(summand);
        }
        let products_after = weighted.groups.keys().filter(|weight| weighted.is_multiplied(**weight)).count();
        (products_after + LEAST_SAVING <= products_before).then_some(weighted)
    }

    /// The sum, with each term as `rewrite` gives it.
    pub fn factored(&self, mut rewrite: impl FnMut(&Expr) -> Expr) -> Option<Expr> {
        let mut total = None;
        // The terms whose weights are in the present run, and at least the present one.
        let mut running = None;
        for (&weight, group) in self.groups.iter().rev() {
            for term in group {
                running = Some(accumulate(running, rewrite(&term.value), term.is_subtracted));
            }
            let mut part = if self.ends_run(weight) { running.take() } else { running.clone() }?;
            if self.is_multiplied(weight) {
                let factor = Expr::int(self.ty.element(), weight).broadcast(self.ty.lanes);
                part = Expr::binary(Op::Mul, &part, &factor);
            }
            total = Some(accumulate(total, part, false));
        }
        total
    }

    fn ends_run(&self, weight: i128) -> bool {
        weight <= 1 || !self.joins_runs || !self.groups.contains_key(&(weight - 1))
    }

    fn is_multiplied(&self, weight: i128) -> bool {
        weight != 1 && self.ends_run(weight)
    }
}

fn accumulate(total: Option<Expr>, term: Expr, is_subtracted: bool) -> Expr {
    match total {
        Some(total) => Expr::binary(if is_subtracted { Op::Sub } else { Op::Add }, &total, &term),
        None if is_subtracted => Expr::binary(Op::Sub, &Expr::number(term.ty(), 0), &term),
        None => term,
    }
}
