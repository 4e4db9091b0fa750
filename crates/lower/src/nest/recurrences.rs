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
use kallitype_ir::{Expr, Interval, Traits};
use kallitype_lang::plan::{ExternalArg, Skew, Stage, Window};
use kallitype_lang::recurrence::Recurrence;

use super::builder::Builder;
use crate::exprs::Region;
use crate::prepare::{Reaches, SourceId};

impl<'a> Builder<'a> {
    /// The box around `needed` and all the points that the Func's calls to itself lead to from there.
    pub(super) fn reached_from(&mut self, func: SourceId, needed: &Region) -> Region {
        self.reaches(func).map_or(needed.clone(), |reaches| reaches.around(&mut self.cx.arith, needed))
    }

    /// With limits that hold in every step of any iteration that the Func is part of.
    fn reaches(&mut self, func: SourceId) -> Option<Reaches> {
        let recurrence = self.plan.funcs[func].recurrence.as_ref()?;
        let reaches = Reaches::new(recurrence, |limit| {
            let limit = self.index(limit);
            self.cx.arith.bounds(&limit, &self.algorithm.sources[func].definitions[0].steps)
        });
        Some(if self.algorithm.sources[func].argument.is_some() { reaches.closed() } else { reaches })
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
        let Some(reaches) = self.reaches(func) else { return };
        let storage = self.storage.get(&func);
        let repeats = storage.map_or(0, |own| self.loops[own.depth..].iter().filter(|open| !open.is_single()).count());
        // Later iterations may count on all of the region.
        if repeats == 0 {
            let cone =
                reaches.is_in_cone(&mut self.cx.arith, &self.algorithm.sources[func].definitions[0].site, needed);
            self.cones.insert(func, cone);
        }
        let trail = if repeats <= 1 { self.trail(func, needed, region) } else { None };
        if let Some(production) = self.storage.get_mut(&func).and_then(|storage| storage.productions.last_mut()) {
            production.trail = trail;
            production.first = Some(region.iter().map(|side| side.min.clone()).collect()).filter(|_| repeats == 0);
        }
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
