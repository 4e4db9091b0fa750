//! Applies `bound`, `bound_extent`, `align_bounds` and `align_extent` to the region that is needed of a Func.
//!
//! With `align_bounds(x, 8)`, for example, a need for 3 to 12 becomes 0 to 15.

use kallitype_arith::{add, offset, sub};
use kallitype_ir::{Fault, Interval, Op, Result, Stmt};
use kallitype_lang::plan;

use super::builder::{Builder, Storage};
use super::built::Executed;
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

    /// Leaves out of `region` the reads that a check has put inside what the Func itself stores. That is how
    /// `bound_extent` gives storage a constant size.
    pub(super) fn keep_to_bounds(
        &mut self,
        func: SourceId,
        storage: &Storage,
        executed: &[Executed],
        region: &mut Region,
    ) -> Result<()> {
        let planned = &self.plan.funcs[func];
        let is_bounded = |dim: &usize| planned.bounds[*dim].extent.is_some();
        // The other threads of a kernel go on after a check has failed in one.
        let is_plain = !storage.is_shared && !self.cx.has_gpu() && planned.definitions.len() == 1;
        // The two sides of a state take turns in one another's memory.
        let is_plain = is_plain && self.plan.other_side_of(plan::FuncId(func)).is_none();
        let ([needed], true) = (&storage.checked_needs[..], is_plain && (0..region.len()).any(|dim| is_bounded(&dim)))
        else {
            return Ok(());
        };
        let (own, others): (Vec<_>, Vec<_>) = executed.iter().cloned().partition(|each| each.func == func);
        let (Some(stored), Some(read)) = (self.touched(func, &own)?, self.touched(func, &others)?) else {
            return Ok(());
        };
        let given = self.apply_bounds(func, needed, Some(&mut Vec::new()));
        for dim in (0..region.len()).filter(is_bounded) {
            let mut holds = |outer, inner| encloses(&mut self.cx.arith, outer, inner).as_bool() == Some(true);
            if holds(&needed[dim], &read[dim]) && holds(&stored[dim], &given[dim]) {
                region[dim] = stored[dim].clone();
            }
        }
        Ok(())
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
