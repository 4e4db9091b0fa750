//! Says which iteration of an update stores to a point, where at most one does.
//!
//! For `f(2 * r + 1) = ...`, the point `x` is written if it is odd and in range, and then by iteration `(x - 1) / 2`.

use kallitype_ir::{Expr, Op, Symbol, Type};

use crate::build::Builder;
use crate::index::{Loop, Substitution, loops_over, vars};
use crate::invert::Inverse;
use crate::stage::Stage;

pub struct Writer<'a> {
    stage: &'a Stage,
    /// The variables that stand for the point in `inverse`.
    point: Vec<Symbol>,
    inverse: Inverse,
}

/// The store to one point.
pub struct Write {
    /// The condition that there is one.
    pub happens: Expr,
    /// The value of each reduction variable when it does, innermost first.
    iteration: Substitution,
}

impl<'a> Writer<'a> {
    /// `None` if two iterations of `stage` may store to one point.
    pub fn of(builder: &mut Builder, stage: &'a Stage) -> Option<Self> {
        let loops = loops_over(&stage.needed_after);
        let targets = vars(&loops);
        let mut inverse = Inverse::new(&mut builder.arith, stage.reduction_loops(), &stage.stores[0].site, &targets);
        inverse.test_unsolved(&targets);
        if !inverse.free.is_empty() {
            return None;
        }
        Some(Self { stage, point: loops.into_iter().map(|each| each.symbol).collect(), inverse })
    }

    /// The store to the point `at`, which is in terms of `loops`.
    pub fn write_to(&self, builder: &mut Builder, at: &[Expr], loops: &[Loop]) -> Write {
        let point: Substitution = self.point.iter().cloned().zip(at.iter().cloned()).collect();
        let mut inverse = self.inverse.clone();
        inverse.substitute(&mut builder.arith, &point);
        let is_in_domain = builder.within(&inverse.limits, loops);
        let passes_predicate = builder.arith.substitute(&self.stage.predicate, &inverse.values);
        Write { happens: builder.arith.and(&is_in_domain, &passes_predicate), iteration: inverse.values }
    }

    /// The condition that an iteration before the current one stored to the point `at`.
    pub fn wrote_earlier(&self, builder: &mut Builder, at: &[Expr]) -> Expr {
        if at == self.stage.stores[0].site {
            return Expr::bool(false);
        }
        let write = self.write_to(builder, at, &self.stage.loops);
        let arith = &mut builder.arith;
        // Iterations are in lexicographic order: each loop decides unless it ties, and then those inside it do.
        let mut is_earlier = Expr::bool(false);
        for (symbol, then) in &write.iteration {
            let now = Expr::var(Type::INDEX, symbol);
            let is_before = arith.binary(Op::Lt, then, &now);
            let is_tied = arith.binary(Op::Eq, then, &now);
            let is_earlier_inside = arith.and(&is_tied, &is_earlier);
            is_earlier = arith.binary(Op::Or, &is_before, &is_earlier_inside);
        }
        arith.and(&write.happens, &is_earlier)
    }
}
