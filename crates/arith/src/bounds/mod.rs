//! Symbolic bounds: the least and greatest values of an expression as some variables, and memory, range freely.
//!
//! ```text
//! 2 * x + min(y, 3)    with x in first..=last    lies in   2 * first + min(y, 3) ..= 2 * last + min(y, 3)
//! ```
//!
//! Where no rule gives ends in terms of the operands' ends, the constant range serves. So data gets the extremes of its
//! type, or the infinities, and [`Magnitude`](crate::Magnitude) tells such ends from real ones. Float ends are strict, so
//! they round as the values between them do.

mod analysis;
mod floats;
mod integers;
mod mirrors;
mod sums;

use kallitype_ir::{Expr, Interval};

use crate::facts::Simplifier;
use analysis::Analysis;
pub use analysis::Scope;

impl Simplifier {
    /// Bounds on a simplified integer or float, free of the scope's variables and of memory. A NaN is not covered.
    /// Where a promise is broken, the interval may be empty.
    pub fn bounds(&mut self, expr: &Expr, scope: &Scope) -> Interval {
        self.bounds_of_all(std::slice::from_ref(expr), scope).swap_remove(0)
    }

    pub fn bounds_of_all(&mut self, exprs: &[Expr], scope: &Scope) -> Vec<Interval> {
        intervals(Analysis::new(self, scope), exprs)
    }

    /// The same for a small part of a fused loop: `(8 * chunk + lane) % width` then has 8 values, if they are in one row.
    pub fn bounds_within_periods(&mut self, exprs: &[Expr], scope: &Scope) -> Vec<Interval> {
        let mut analysis = Analysis::new(self, scope);
        analysis.follows_periods = true;
        intervals(analysis, exprs)
    }

    /// A condition, free of the scope, that holds if the simplified `condition` does anywhere in it.
    pub fn sometimes(&mut self, condition: &Expr, scope: &Scope) -> Expr {
        Analysis::new(self, scope).sometimes(condition)
    }

    /// An interval that covers `interval` wherever in `scope` its variables are.
    pub fn widen(&mut self, interval: &Interval, scope: &Scope) -> Interval {
        let ends = self.bounds_of_all(&[interval.min.clone(), interval.max.clone()], scope);
        Interval { min: ends[0].min.clone(), max: ends[1].max.clone() }
    }

    pub fn hull(&mut self, a: &Interval, b: &Interval) -> Interval {
        Interval { min: self.min(&a.min, &b.min), max: self.max(&a.max, &b.max) }
    }
}

fn intervals(mut analysis: Analysis, exprs: &[Expr]) -> Vec<Interval> {
    let mut intervals = Vec::new();
    for expr in exprs {
        analysis.cases = 0;
        let bounds = analysis.of(expr);
        intervals.push(Interval { min: bounds.min, max: bounds.max });
    }
    intervals
}
