//! Repeats the steps of an iteration, two to a turn, so that the two buffers of each state take turns with no copy.
//!
//! The last step writes the buffer that consumers read. So with an odd count, the first turn has only its second half:
//!
//! ```text
//! if n is odd { start into b } else { start into a }
//! for turn in 0..(n + 1) / 2 {
//!     if turn > 0 or n is even { step from a into b }
//!     step from b into a
//! }
//! ```

use kallitype_arith::{offset, scale, sub};
use kallitype_ir::{ErrorKind, Expr, Fault, Interval, Op, Stmt, Store, Symbol, Type};
use kallitype_lang::plan::{self, FuncId, Level};

use super::builder::Builder;
use super::built::{Built, Executed, merge_parts};
use super::tree::parts_of;
use crate::exprs::{Region, encloses, index_var, is_empty};
use crate::failure::Failure;
use crate::prepare::{Iteration, SourceId};
use crate::walk::{rename_buffer, substitute};

impl Builder<'_> {
    /// What is computed of each state that `level` has, even if nothing else needs it.
    pub(super) fn carried_regions(&mut self, level: &Level) -> Vec<(SourceId, Region)> {
        let mut regions = Vec::new();
        for (planned, Iteration { scope, .. }) in self.plan.iterations.iter().zip(&self.algorithm.iterations) {
            for (before, after) in planned.states.iter().filter(|(_, after)| level.computed.contains(after)) {
                let mut region = Vec::new();
                for side in &self.plan.funcs[after.0].carried {
                    let side = Interval { min: self.index(&side.min), max: self.index(&side.max) };
                    region.push(self.cx.arith.widen(&side, scope));
                }
                regions.extend([(before.0, region.clone()), (after.0, region)]);
            }
        }
        regions
    }

    /// Whether no consumer has added to a state's region, where that starts with its ends as far apart as they can be,
    /// the wrong way round. A shifted tail would make real coordinates of those.
    pub(super) fn is_unread_state(&self, func: SourceId, needed: &Region) -> bool {
        let is_open =
            |side: &Interval| side.min.as_i64() == Some(i32::MAX.into()) && side.max.as_i64() == Some(i32::MIN.into());
        self.plan.other_side_of(FuncId(func)).is_some() && needed.iter().any(is_open)
    }

    /// If a step starts from `func`, all that a step computes of that state, with checks that no more is `needed`.
    pub(super) fn start_of_state(&mut self, func: SourceId, needed: &Region, checks: &mut Vec<Stmt>) -> Option<Region> {
        let after = self.plan.other_side_of(FuncId(func)).filter(|other| other.0 > func)?;
        let computed = self.regions.get(&after.0)?.last()?.clone();
        for (computed, needed) in computed.iter().zip(needed) {
            let is_covered = encloses(&mut self.cx.arith, computed, needed);
            let is_unwanted = is_empty(&mut self.cx.arith, needed);
            let condition = self.cx.arith.binary(Op::Or, &is_covered, &is_unwanted);
            let parts = ["a step reads a state of its iteration at ", ", but its region is empty"];
            let location = Some(&self.plan.funcs[func].location);
            let failure = Failure::of_schedule(Fault::BoundsTooSmall, &parts, &[&needed.min], location);
            checks.extend(self.ensure(condition, Failure { kind: ErrorKind::Argument, ..failure }));
        }
        Some(computed)
    }

    /// Makes one part, which has the loop, of each iteration whose last Func is `func`.
    pub(super) fn repeat_steps(&mut self, func: FuncId, level: &Level, parts: &mut [Built]) {
        for (planned, iteration) in self.plan.iterations.iter().zip(&self.algorithm.iterations) {
            if planned.funcs.last() != Some(&func) {
                continue;
            }
            let positions_of = |funcs: &mut dyn Iterator<Item = FuncId>| {
                let mut positions: Vec<usize> = funcs.flat_map(|func| parts_of(func.0, level, self.plan)).collect();
                positions.sort_unstable();
                positions.dedup();
                positions
            };
            let starts = positions_of(&mut planned.states.iter().map(|(before, _)| *before));
            let repeated = positions_of(&mut planned.funcs.iter().copied());
            let mut whole = merge_parts(parts, &starts).map(std::mem::take).unwrap_or_default();
            let Some(step) = merge_parts(parts, &repeated) else { continue };
            let body =
                self.in_turns(planned, iteration, std::mem::take(&mut whole.body), std::mem::take(&mut step.body));
            whole.append(Built { body, ..std::mem::take(step) });
            *step = whole;
        }
    }

    fn in_turns(
        &mut self,
        planned: &plan::Iteration,
        iteration: &Iteration,
        start: Vec<Stmt>,
        step: Vec<Stmt>,
    ) -> Vec<Stmt> {
        let Iteration { index, count, .. } = iteration;
        let [zero, two] = [0, 2].map(Expr::index);
        let odd = self.cx.arith.rem(count, &two);
        let turns = sub(count, &self.cx.arith.div(count, &two));
        let number = sub(&scale(&index_var(index), 2), &odd);
        let mut first = self.with_buffers_exchanged(planned, step.clone());
        substitute(&mut self.cx.arith, &mut first, index, number.clone());
        let mut second = step;
        substitute(&mut self.cx.arith, &mut second, index, offset(&number, 1));
        let mut turn = [vec![Stmt::when(self.cx.arith.le(&zero, &number), first)], second].concat();

        let then = self.with_buffers_exchanged(planned, start.clone());
        let mut body = vec![Stmt::If { condition: self.cx.arith.le(&odd, &zero), then, otherwise: start }];
        if let Some((_, after)) = planned.running.map(|state| planned.states[state]) {
            let flag = &self.algorithm.sources[after.0].buffers[0];
            body.push(Stmt::Store(Store::plain(flag, Vec::new(), Expr::bool(true))));
            turn = vec![Stmt::when(Expr::new(Type::BOOL, Op::Element(flag.clone()), []), turn)];
        }
        body.push(Stmt::serial(index, &zero, &turns, turn));
        body
    }

    fn with_buffers_exchanged(&mut self, planned: &plan::Iteration, mut body: Vec<Stmt>) -> Vec<Stmt> {
        let spare = Symbol::unique("spare");
        for (before, after) in &planned.states {
            let [before, after] = [before, after].map(|func| &self.algorithm.sources[func.0].buffers);
            for (before, after) in before.iter().zip(after) {
                for (old, new) in [(before, &spare), (after, before), (&spare, after)] {
                    rename_buffer(&mut body, old, new);
                }
            }
        }
        body
    }

    /// What is touched of either buffer of the state that `func` is a side of.
    pub(super) fn touched_of_state(
        &mut self,
        func: SourceId,
        executed: &[Executed],
    ) -> kallitype_ir::Result<Option<Region>> {
        let Some(other) = self.plan.other_side_of(FuncId(func)) else { return Ok(None) };
        let [first, second] = [func.min(other.0), func.max(other.0)].map(|side| self.touched(side, executed));
        Ok(first?.into_iter().chain(second?).reduce(|a, b| self.union(&a, &b)))
    }
}
