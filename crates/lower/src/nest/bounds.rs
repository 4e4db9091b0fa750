//! Applies `bound`, `bound_extent`, `align_bounds` and `align_extent` to the region that is needed of a Func.
//!
//! With `align_bounds(x, 8)`, for example, a need for 3 to 12 becomes 0 to 15.

use kallitype_arith::{add, offset, sub};
use kallitype_ir::{Fault, Interval, Op, Stmt};
use kallitype_lang::plan;

use super::builder::Builder;
use crate::exprs::{Region, encloses, extent, is_empty};
use crate::failure::Failure;
use crate::prepare::SourceId;

impl Builder<'_> {
    /// Applies `bound` and its relatives. Without `checks`, `needed` spans many productions.
    pub(super) fn apply_bounds(
        &mut self,
        func: SourceId,
        needed: &Region,
        mut checks: Option<&mut Vec<Stmt>>,
    ) -> Region {
        let func = &self.plan.funcs[func];
        let mut region = needed.clone();
        for (dim, (bound, interval)) in func.bounds.iter().zip(&mut region).enumerate() {
            if let Some(min) = &bound.min {
                interval.min = self.index(min);
            }
            if let Some(size) = bound.extent.as_ref().filter(|_| bound.min.is_some() || checks.is_some()) {
                interval.max = offset(&add(&interval.min, &self.index(size)), -1);
            }
            if let Some(checks) = checks.as_mut().filter(|_| *interval != needed[dim]) {
                checks.extend(self.check_bound(func, dim, interval, &needed[dim]));
            }
            if let Some(modulus) = &bound.modulus {
                let what = format!("the alignment of {} of {}", func.args[dim], func.symbol);
                let mut unused = Vec::new();
                let modulus = self.positive(
                    modulus,
                    &what,
                    bound.location.as_ref(),
                    checks.as_deref_mut().unwrap_or(&mut unused),
                );
                if let Some(remainder) = &bound.remainder {
                    let remainder = self.index(remainder);
                    let steps = self.cx.arith.div(&sub(&interval.min, &remainder), &modulus);
                    interval.min = add(&self.cx.arith.mul(&steps, &modulus), &remainder);
                }
                let steps = self.cx.arith.div_up(&extent(interval), &modulus);
                interval.max = offset(&add(&interval.min, &self.cx.arith.mul(&steps, &modulus)), -1);
            }
        }
        region
    }

    /// Makes sure that the bounds `given` to a dimension hold all that is `wanted` of it.
    fn check_bound(&mut self, func: &plan::Func, dim: usize, given: &Interval, wanted: &Interval) -> Option<Stmt> {
        let is_covered = encloses(&mut self.cx.arith, given, wanted);
        let is_unwanted = is_empty(&mut self.cx.arith, wanted);
        let condition = self.cx.arith.binary(Op::Or, &is_covered, &is_unwanted);
        let opening = format!("the bounds given for {} of {} run from ", func.args[dim], func.symbol);
        let parts = [&opening, " to ", ", but it is needed from ", " to ", ""];
        let shown = [&given.min, &given.max, &wanted.min, &wanted.max];
        let location = func.bounds[dim].location.as_ref();
        self.ensure(condition, Failure::of_schedule(Fault::BoundsTooSmall, &parts, &shown, location))
    }
}
