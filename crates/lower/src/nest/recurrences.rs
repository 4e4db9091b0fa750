//! What a recurrence computes beyond the points that are needed of it, and how little of that it has to keep.
//!
//! ```text
//! f[x, t] = select(t <= 0, a[x], f[x - 1, t - 1] + f[x + 1, t - 1])       f[50, 3] is needed
//!
//! t = 3          *            The box around the cone is computed, but each loop leaves out what it can.
//! t = 2        * * *          With t outermost, two rows are live at once.
//! t = 1      * * * * *
//! t = 0    * * * * * * *
//! ```

use kallitype_arith::{Direction, add, direction, offset, scale, sub};
use kallitype_ir::{Expr, Interval, Op, Traits};
use kallitype_lang::plan::{ExternalArg, Skew, Stage, Window};
use kallitype_lang::recurrence::{Cone, Reach, Recurrence};

use super::builder::Builder;
use crate::exprs::{Region, all_of};
use crate::prepare::SourceId;

/// Which way is outwards from a region, and the operations that choose what is further out and further in.
struct Side {
    sign: i64,
    outer: Op,
    inner: Op,
}

const BELOW: Side = Side { sign: -1, outer: Op::Min, inner: Op::Max };
const ABOVE: Side = Side { sign: 1, outer: Op::Max, inner: Op::Min };

impl<'a> Builder<'a> {
    /// The box around `needed` and all the points that the Func's calls to itself lead to from there.
    pub(super) fn reached_from(&mut self, func: SourceId, needed: &Region) -> Region {
        let Some(recurrence) = &self.plan.funcs[func].recurrence else { return needed.clone() };
        let leading = recurrence.order[0];
        let time = self.reached_along(func, &recurrence.reaches[leading], &needed[leading], &Expr::index(0));
        let steps = self.cx.arith.max(&sub(&time.max, &time.min), &Expr::index(0));
        let sides = recurrence.reaches.iter().zip(needed);
        sides.map(|(reaches, side)| self.reached_along(func, reaches, side, &steps)).collect()
    }

    fn reached_along(&mut self, func: SourceId, reaches: &(Reach, Reach), needed: &Interval, steps: &Expr) -> Interval {
        let min = self.reached_end(func, &reaches.0, &needed.min, steps, &BELOW);
        Interval { min, max: self.reached_end(func, &reaches.1, &needed.max, steps, &ABOVE) }
    }

    fn reached_end(&mut self, func: SourceId, reach: &Reach, end: &Expr, steps: &Expr, side: &Side) -> Expr {
        let by_limit = reach.limit.as_ref().map(|limit| self.further_out(func, end, limit, side));
        let by_cone = reach.cone.as_ref().map(|cone| self.edge_of_cone(func, cone, end, steps, side));
        let ends = by_limit.into_iter().chain(by_cone);
        ends.reduce(|a, b| self.cx.arith.binary(side.inner.clone(), &a, &b)).unwrap_or(end.clone())
    }

    /// How far out calls lead from `end` in so many `steps`.
    fn edge_of_cone(&mut self, func: SourceId, cone: &Cone, end: &Expr, steps: &Expr, side: &Side) -> Expr {
        let tip = cone.start.as_ref().map_or(end.clone(), |start| self.further_out(func, end, start, side));
        add(&tip, &scale(steps, side.sign * cone.drift))
    }

    /// `end`, or else the `limit` of the algorithm if that is further out in any step of an iteration.
    fn further_out(&mut self, func: SourceId, end: &Expr, limit: &Expr, side: &Side) -> Expr {
        let limit = self.index(limit);
        let Interval { min, max } = self.cx.arith.bounds(&limit, &self.algorithm.sources[func].definitions[0].steps);
        self.cx.arith.binary(side.outer.clone(), end, if side.sign < 0 { &min } else { &max })
    }

    /// Whether a Func that is stored outside some loops can build on what their earlier iterations left of it.
    pub(super) fn may_go_on_from_earlier(&self, func: SourceId, needed: &Region) -> bool {
        let Some(recurrence) = &self.plan.funcs[func].recurrence else { return true };
        let variables = || self.loops[self.storage[&func].depth..].iter().flat_map(|open| &open.scope);
        let moves_only = |side: &Interval, allowed: &[Direction]| {
            let is_allowed = |end: &Expr| variables().all(|(var, _)| allowed.contains(&direction(end, var)));
            [&side.min, &side.max].into_iter().all(|end| !end.has(Traits::READ) && is_allowed(end))
        };
        needed.iter().enumerate().filter(|(dim, _)| !recurrence.is_independent(*dim)).all(|(dim, side)| {
            let only_looks_back = recurrence.distances.iter().all(|distance| distance[dim] >= Some(0));
            let may_rise = only_looks_back && !recurrence.is_descending[dim] && !has_cones(recurrence);
            moves_only(side, if may_rise { &[Direction::Constant, Direction::Rising] } else { &[Direction::Constant] })
        })
    }

    /// Notes which points of `region` lead to what is `needed`, and how many slices of it are live at once.
    pub(super) fn plan_recurrence(&mut self, func: SourceId, needed: &Region, region: &Region) {
        let Some(recurrence) = &self.plan.funcs[func].recurrence else { return };
        let storage = self.storage.get(&func);
        let repeats = storage.map_or(0, |own| self.loops[own.depth..].iter().filter(|open| !open.is_single()).count());
        // Later iterations may count on all of the region.
        if repeats == 0 {
            let cone = self.is_in_cone(func, recurrence, needed);
            self.cones.insert(func, cone);
        }
        let trail = if repeats <= 1 { self.trail(func, needed, region) } else { None };
        if let Some(production) = self.storage.get_mut(&func).and_then(|storage| storage.productions.last_mut()) {
            production.trail = trail;
        }
    }

    fn is_in_cone(&mut self, func: SourceId, recurrence: &Recurrence, needed: &Region) -> Expr {
        let point = &self.algorithm.sources[func].definitions[0].site;
        let leading = recurrence.order[0];
        let steps_left = if recurrence.is_descending[leading] {
            sub(&point[leading], &needed[leading].min)
        } else {
            sub(&needed[leading].max, &point[leading])
        };
        let mut tests = Vec::new();
        for (((below, above), needed), coordinate) in recurrence.reaches.iter().zip(needed).zip(point) {
            if let Some(cone) = &below.cone {
                let edge = self.edge_of_cone(func, cone, &needed.min, &steps_left, &BELOW);
                tests.push(self.cx.arith.le(&edge, coordinate));
            }
            if let Some(cone) = &above.cone {
                let edge = self.edge_of_cone(func, cone, &needed.max, &steps_left, &ABOVE);
                tests.push(self.cx.arith.le(coordinate, &edge));
            }
        }
        all_of(&mut self.cx.arith, &tests)
    }

    /// The dimension that is computed slice by slice, and how many slices the Func's calls and its consumers need.
    fn trail(&mut self, func: SourceId, needed: &Region, region: &Region) -> Option<(usize, Expr)> {
        let Stage { window, skew, .. } = self.only_order_of(func).filter(|_| self.is_only_loaded_from(func))?;
        let Window { dim, depth } = (*window)?;
        let is_descending = &self.plan.funcs[func].recurrence.as_ref()?.is_descending;
        let slices_since_needed = |dim: usize| {
            if is_descending[dim] {
                sub(&needed[dim].max, &region[dim].min)
            } else {
                sub(&region[dim].max, &needed[dim].min)
            }
        };
        let mut slices = slices_since_needed(dim);
        if let Some(Skew { inner, factor, .. }) = skew.filter(|skew| skew.outer == dim) {
            slices = add(&slices, &scale(&slices_since_needed(inner), factor));
        }
        Some((dim, offset(&self.cx.arith.max(&slices, &Expr::index(depth)), 1)))
    }

    /// A stage of the Func, if all take its points in one order.
    fn only_order_of(&self, func: SourceId) -> Option<&'a Stage> {
        let mut stages = self.plan.stages.iter().filter(|stage| stage.func.0 == func);
        let first = stages.next()?;
        stages.all(|other| (other.window, other.skew) == (first.window, first.skew)).then_some(first)
    }

    /// Whether nothing takes the Func's memory as a whole, or while it is being filled.
    fn is_only_loaded_from(&self, func: SourceId) -> bool {
        let own = &self.plan.funcs[func];
        let externals = self.plan.funcs.iter().flat_map(|other| &other.external);
        let is_passed =
            externals.flat_map(|each| &each.args).any(|arg| *arg == ExternalArg::Buffer(own.symbol.clone()));
        !is_passed
            && own.memoize.is_none()
            && own.trace.file.is_none()
            && !own.asynchronous
            && own.ring_buffer.is_none()
    }

    /// If the slices of `dim` are diagonals, the other dimension, and how many slices one step along that moves.
    pub(super) fn slope(&self, func: SourceId, dim: usize) -> Option<(usize, i64)> {
        let is_descending = &self.plan.funcs[func].recurrence.as_ref()?.is_descending;
        let Skew { inner, factor, .. } = self.only_order_of(func)?.skew.filter(|skew| skew.outer == dim)?;
        Some((inner, if is_descending[inner] == is_descending[dim] { factor } else { -factor }))
    }
}

fn has_cones(recurrence: &Recurrence) -> bool {
    recurrence.reaches.iter().any(|(below, above)| below.cone.is_some() || above.cone.is_some())
}
