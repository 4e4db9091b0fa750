//! Passes an adjoint back through a product of matrices whose factors are formulas.
//!
//! The chain rule alone would go through a factor's formula at every term. Summing its adjoint first does so once for
//! each point of the factor, and leaves plain products, which get the fast schedules:
//!
//! ```text
//! f(x, y) += tanh(a(r, y)) * b(x, r)      gives      d_factor(r, y) += d_f(x, y) * b(x, r)
//!                                                    d_a(r, y) = d_factor(r, y) * tanh'(a(r, y))
//! ```

use kallitype_arith::matrix_factors;
use kallitype_ir::{Expr, MathFn, Op, Result, Symbol, Type};
use kallitype_lang::algorithm::Func;

use crate::build::{Builder, is_read_of, read_adjoint};
use crate::chain::{Activity, WithAdjoint};
use crate::gather::Term;
use crate::index::{Loop, mentions_any, ranges, vars};
use crate::ledger::Ledger;
use crate::stage::Stage;

pub struct Product<'a> {
    func: &'a Func,
    stage: &'a Stage,
    factors: [Expr; 2],
}

impl<'a> Product<'a> {
    /// If `stage` adds one up, and it is not just of two reads.
    pub fn of(func: &'a Func, stage: &'a Stage) -> Option<Self> {
        let store = &stage.stores[0];
        let [value] = &store.values[..] else { return None };
        let term = match value.parts() {
            (Op::Add, [old, term] | [term, old]) if is_read_of(old, func) => term,
            _ => return None,
        };
        let is_box = |each: &Loop| !each.is_ragged() && !mentions_any(&each.range.max, &stage.loops);
        if stage.predicate.as_bool() != Some(true) || !stage.loops.iter().all(is_box) || !term.ty().is_float() {
            return None;
        }
        let pure: Vec<Symbol> = stage.pure_loops().iter().map(|each| each.symbol.clone()).collect();
        let product = Self { func, stage, factors: matrix_factors(term, &pure)? };
        let is_whole = store.site.iter().all(|at| at.as_var().is_some_and(|var| pure.contains(var)));
        let has_formula = !product.factors.iter().all(is_read);
        let is_small = |factor: &Expr| is_read(factor) || product.is_no_larger_than_a_read(factor);
        (is_whole && has_formula && product.factors.iter().all(is_small)).then_some(product)
    }

    /// Its adjoint is stored, which must not make the gradient's memory grow faster than the original's.
    fn is_no_larger_than_a_read(&self, factor: &Expr) -> bool {
        let own = vars(&loops_of(factor, &self.stage.loops));
        factor.any(|node| is_read(node) && own.iter().all(|var| node.args().contains(var)))
    }

    pub fn pass_back(&self, ledger: &mut Ledger, adjoint: &Expr) -> Result<()> {
        let activity = Activity::of(&self.factors);
        let [left, right] = &self.factors;
        for (factor, other) in [(left, right), (right, left)] {
            if !activity.is_active(factor) {
                continue;
            }
            let builder = &mut ledger.builder;
            let other =
                if activity.is_singular(other) { self.if_it_counts(builder, other, adjoint)? } else { other.clone() };
            let mut value = Expr::binary(Op::Mul, adjoint, &other.cast(adjoint.ty()));
            let mut stage = self.stage.clone();
            if !is_read(factor) {
                stage.loops = loops_of(factor, &stage.loops);
                value = self.summed(builder, "factor", value, &self.stage.loops, &stage.loops)?;
            }
            let factor = WithAdjoint { expr: factor.cast(adjoint.ty()), adjoint: value };
            for leaf in ledger.leaves(self.func, &stage, &[factor])? {
                ledger.contribute_leaf(&stage, &leaf, &stage.predicate);
            }
        }
        Ok(())
    }

    /// A row of the product whose adjoint is all zero must not spoil the gradient by having an infinite factor.
    fn if_it_counts(&self, builder: &mut Builder, factor: &Expr, adjoint: &Expr) -> Result<Expr> {
        let pure = self.stage.pure_loops();
        let weight = self.summed(builder, "rows", Expr::unary(Op::Abs, adjoint), pure, &loops_of(factor, pure))?;
        let counts = Expr::binary(Op::Ne, &weight, &Expr::number(weight.ty(), 0));
        let is_finite = Expr::new(Type::BOOL, Op::Math(MathFn::IsFinite), [factor.cast(adjoint.ty())]);
        Ok(builder.when(&Expr::binary(Op::Or, &counts, &is_finite), factor))
    }

    /// A read of the sum of `value` over those of `loops` that are not `kept`.
    fn summed(&self, builder: &mut Builder, role: &str, value: Expr, loops: &[Loop], kept: &[Loop]) -> Result<Expr> {
        let term = Term { loops: loops.to_vec(), at: vars(kept), value };
        let sum = builder.gather(&format!("d_{}_{role}", self.func.name()), &ranges(kept), &[term])?;
        read_adjoint(&sum, 0, &vars(kept))
    }
}

fn is_read(expr: &Expr) -> bool {
    matches!(expr.op(), Op::Call { .. })
}

fn loops_of(expr: &Expr, loops: &[Loop]) -> Vec<Loop> {
    loops.iter().filter(|each| expr.mentions(&each.symbol)).cloned().collect()
}
