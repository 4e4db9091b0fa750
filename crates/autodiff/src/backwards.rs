//! Runs the loops of an update in reverse, carrying adjoints from each iteration to the earlier ones that it read.
//!
//! ```text
//! for r in 1..n { f(r) = k * f(r - 1) }      gives      for r in (1..n).rev() { d_f(r - 1) += k * d_f(r) }
//! ```

use kallitype_arith::sub;
use kallitype_ir::{Expr, Op, Result};
use kallitype_lang::algorithm::Func;

use crate::build::{Builder, Store, read_all};
use crate::chain::add;
use crate::index::Substitution;
use crate::stage::Stage;

/// An amount that one iteration adds to one value of a point.
pub struct Increment {
    pub at: Vec<Expr>,
    pub value: usize,
    pub amount: Expr,
}

impl Builder {
    /// Updates `func` in the loops of `stage`, with its reductions reversed. Each iteration zeroes the points
    /// `cleared`, adds the `increments`, and makes the `stores`. The points may coincide.
    pub fn update_backwards(
        &mut self,
        func: &Func,
        stage: &Stage,
        increments: &[Increment],
        cleared: &[Vec<Expr>],
        mut stores: Vec<Store>,
    ) -> Result<()> {
        let mut clamp = |at: &[Expr]| self.clamp(func.symbol(), at, &stage.loops);
        let cleared: Vec<Vec<Expr>> = cleared.iter().map(|at| clamp(at)).collect();
        let incremented: Vec<Vec<Expr>> = increments.iter().map(|increment| clamp(&increment.at)).collect();

        // An iteration computes all its stores before it makes any, so each must hold all that happens to its point.
        for site in incremented.iter().chain(&cleared) {
            if stores.iter().any(|store| store.site == *site) {
                continue;
            }
            let is_kept = self.differs_from_all(site, &cleared);
            let mut values: Vec<Expr> = read_all(func, site)?.iter().map(|old| self.when(&is_kept, old)).collect();
            for (at, increment) in incremented.iter().zip(increments) {
                let is_elsewhere = self.differs_from_all(site, std::slice::from_ref(at));
                let total = &mut values[increment.value];
                *total = self.arith.select(&is_elsewhere, total, &add(total, &increment.amount));
            }
            stores.push(Store { site: site.clone(), values });
        }
        if stores.is_empty() {
            return Ok(());
        }

        let mut reversal = Substitution::new();
        for each in stage.reduction_loops() {
            let mirrored = sub(&kallitype_arith::add(&each.range.min, &each.range.max), &each.var());
            reversal.push((each.symbol.clone(), mirrored));
        }
        for store in &mut stores {
            store.site = self.arith.substitute_all(&store.site, &reversal);
            store.values = self.arith.substitute_all(&store.values, &reversal);
        }
        self.update(func, &stage.loops, &stores, &Expr::bool(true))
    }

    /// The condition that `point` is none of `others`.
    pub fn differs_from_all(&mut self, point: &[Expr], others: &[Vec<Expr>]) -> Expr {
        let mut from_all = Expr::bool(true);
        for other in others {
            let mut from_other = Expr::bool(false);
            for (own, theirs) in point.iter().zip(other) {
                let in_this_dimension = self.arith.binary(Op::Ne, own, theirs);
                from_other = self.arith.binary(Op::Or, &from_other, &in_this_dimension);
            }
            from_all = self.arith.and(&from_all, &from_other);
        }
        from_all
    }
}
