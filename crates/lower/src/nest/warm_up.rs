//! Starts a loop early, so that a chain of sliding Funcs fills its windows a step at a time.
//!
//! A first iteration that fills them all at once needs room for the reach of the whole chain in its first Func, so
//! memory grows with the square of the chain's length. With `h[y] = g[y + 1] + g[y - 1]`, and `g` the same of `f`:
//!
//! ```text
//! for y in 0..n { f over (if y == 0 { -2 } else { y + 2 })..=y + 2;  g likewise;  h[y] }      f keeps 5 rows
//! ```
//!
//! becomes
//!
//! ```text
//! for y in -4..n { f[y + 2];  if y >= -2 { g[y + 1] };  if y >= 0 { h[y] } }                  f keeps 3 rows
//! ```

use kallitype_arith::{Direction, direction, offset, sub};
use kallitype_ir::{Expr, Interval, LoopKind, Op, Result, Symbol, Type};
use kallitype_lang::plan::{self, Split, StageId};

use super::builder::{Builder, NamedLoop};
use crate::exprs::{Region, extent, index_var};
use crate::prepare::SourceId;

/// A shorter chain wastes only a row or two.
const SHORTEST_CHAIN: usize = 3;
const MOST_EARLY_ITERATIONS: i64 = 4096;

impl Builder<'_> {
    /// How many iterations early the innermost open loop, which is `nest`, is to start.
    pub(super) fn early_iterations(&mut self, nest: &plan::Loop, variables: &NamedLoop) -> Result<i64> {
        if !self.may_start_early(nest, variables) {
            return Ok(0);
        }
        let mut windows = Vec::new();
        for (func, region) in self.whole_needs(&nest.inside)? {
            let Some(window) = self.rising_window(func, &region, &variables.var) else { return Ok(0) };
            windows.push(window);
        }
        let mut early = 0;
        for window in &windows {
            let next_max = self.in_iteration(&window.max, &variables.var, &offset(&index_var(&variables.var), 1));
            let step = self.cx.arith.constant_max(&sub(&next_max, &window.max)).filter(|step| *step > 0);
            let Some((length, step)) = self.cx.arith.constant_max(&extent(window)).zip(step) else { return Ok(0) };
            early = early.max((length - 1) / step);
        }
        for window in &windows {
            let first_needed = self.in_iteration(&window.min, &variables.var, &Expr::index(0));
            let last_skipped = self.in_iteration(&window.max, &variables.var, &Expr::index(-early - 1));
            if !self.cx.arith.proves_le(&offset(&last_skipped, 1), &first_needed) {
                return Ok(0);
            }
        }
        Ok(if early <= MOST_EARLY_ITERATIONS { early } else { 0 })
    }

    /// Whether the loop computes only a chain of plain Funcs that it could slide.
    fn may_start_early(&self, nest: &plan::Loop, variables: &NamedLoop) -> bool {
        let [(stage, _)] = nest.axes[..] else { return false };
        let level = &nest.inside;
        let is_plain = |func: SourceId| {
            let planned = &self.plan.funcs[func];
            let is_stored_outside = self.storage.get(&func).is_some_and(|storage| !storage.is_shared);
            let is_watched = planned.memoize.is_some() || planned.trace.realizations;
            let is_bounded = planned.bounds.iter().any(|bound| bound.location.is_some());
            is_stored_outside && !self.algorithm.sources[func].builds_on_itself() && !is_watched && !is_bounded
        };
        level.computed.len() >= SHORTEST_CHAIN
            && variables.kind == LoopKind::Serial
            && !variables.is_single()
            && !self.cx.has_gpu()
            && !self.plan.stages[stage.0].splits.iter().any(|split| matches!(split, Split::Fuse { .. }))
            && level.computed.iter().all(|func| is_plain(func.0) && !self.sharing_loops.contains(&func.0))
            && !self.plan.funcs.iter().any(|func| func.asynchronous || func.external.is_some())
            && !self.computes_others_into_outer_storage(&level.body, &level.computed)
    }

    /// The one dimension of `region` that moves with `var`, if it only rises, and loops further out could add nothing.
    fn rising_window(&self, func: SourceId, region: &Region, var: &Symbol) -> Option<Interval> {
        let moves = |dim: usize, var: &Symbol| region[dim].min.mentions(var) || region[dim].max.mentions(var);
        let [dim] = (0..region.len()).filter(|dim| moves(*dim, var)).collect::<Vec<_>>()[..] else { return None };
        let mut between = self.loops[self.storage[&func].depth..].iter().filter(|open| !open.is_single());
        let rises = [&region[dim].min, &region[dim].max].iter().all(|end| direction(end, var) == Direction::Rising);
        let is_steady = rises && between.all(|open| moves(dim, &open.var)) && !self.overshoots(func, Some(dim));
        is_steady.then(|| region[dim].clone())
    }

    fn in_iteration(&mut self, end: &Expr, var: &Symbol, iteration: &Expr) -> Expr {
        self.cx.arith.substitute(end, &[(var.clone(), iteration.clone())])
    }

    /// The part of a window that is new in this iteration, and that an iteration from zero on will need.
    pub(super) fn new_and_needed(&mut self, window: &Interval, var: &Symbol) -> Interval {
        let first_needed = self.in_iteration(&window.min, var, &Expr::index(0));
        let last_seen = self.in_iteration(&window.max, var, &offset(&index_var(var), -1));
        let unseen = self.cx.arith.max(&window.min, &offset(&last_seen, 1));
        Interval { min: self.cx.arith.max(&unseen, &first_needed), max: window.max.clone() }
    }

    /// Keeps the stage that owns an early loop out of the iterations before zero, once its producers have their regions.
    pub(super) fn hold_back(&mut self, stage: StageId, var: &Symbol) {
        let iteration = index_var(var);
        let zero = Expr::index(0);
        let guard = self.cx.arith.le(&zero, &iteration);
        let promised = Expr::new(Type::INDEX, Op::Promise, [iteration.clone(), zero, iteration.clone()]);
        if let Some(running) = self.running.get_mut(&stage) {
            running.guards.push(guard);
            for value in &mut running.iterators {
                *value = value.rewrite(|node| if node == iteration { promised.clone() } else { node });
            }
        }
    }
}
