//! Checks on what the schedule and the parameters promise, made before the pipeline runs wherever that is possible.

use kallitype_ir::{ErrorKind, Expr, Fault, Interval, Location, Stmt};

use super::builder::Builder;
use super::built::Executed;
use crate::exprs::depends_only_on_arguments;
use crate::failure::Failure;

impl Builder<'_> {
    /// Has the caller test that no parameter is large enough to overflow a coordinate.
    pub(super) fn check_sums_with_parameters(&mut self, executed: &[Executed]) {
        for Executed { func, definition, ranges, .. } in executed {
            let prepared = &self.algorithm.sources[*func].definitions[*definition];
            let arith = &mut self.cx.arith;
            let bounds = arith.bounds_of_all(&prepared.sums_with_parameters, &prepared.scope(ranges));
            let Some(Interval { min, max }) = bounds.into_iter().reduce(|a, b| arith.hull(&a, &b)) else { continue };
            let above = arith.le(&Expr::index(i32::MIN.into()), &min);
            let below = arith.le(&max, &Expr::index(i32::MAX.into()));
            let fits = arith.and(&above, &below);
            let func = &self.plan.funcs[*func];
            let opening = format!("with these parameters a coordinate in {} runs from ", func.symbol);
            let parts = [&opening, " to ", ", which overflows int32; clamp the parameter"];
            let failure = Failure::of_schedule(Fault::Overflow, &parts, &[&min, &max], Some(&func.location));
            self.cx.check_before_running(fits, Failure { kind: ErrorKind::Argument, ..failure });
        }
    }

    /// Makes sure of a simplified condition: before the pipeline starts if it can be known then, else right here.
    pub(super) fn ensure(&mut self, condition: Expr, failure: Failure) -> Option<Stmt> {
        let is_early = |expr: &Expr| depends_only_on_arguments(expr, self.cx.arith.last_argument);
        if self.specializations == 0 && is_early(&condition) && failure.shown.iter().all(is_early) {
            self.cx.check_before_running(condition, failure);
            return None;
        }
        self.cx.assertion(&condition, failure)
    }

    /// An expression of the schedule, as an index.
    pub(super) fn index(&mut self, expr: &Expr) -> Expr {
        self.algorithm.arguments.index(self.cx, expr)
    }

    /// The same, for a factor or size that `what` names, with a check that it is positive.
    pub(super) fn positive(
        &mut self,
        expr: &Expr,
        what: &str,
        location: Option<&Location>,
        checks: &mut Vec<Stmt>,
    ) -> Expr {
        let value = self.index(expr);
        let condition = self.cx.arith.le(&Expr::index(1), &value);
        let failure = Failure::of_schedule(
            Fault::FactorNotPositive,
            &[&format!("{what} is "), ", but must be positive"],
            &[&value],
            location,
        );
        checks.extend(self.ensure(condition, failure));
        self.cx.arith.max(&value, &Expr::index(1))
    }
}
