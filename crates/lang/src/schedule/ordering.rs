//! Whether the loops of a recurrence compute each point after those that it calls.
//!
//! Each call's distance becomes a sign for each loop. From the outside, the first that is not zero must be positive,
//! and its loop must run in order. That loop *carries* the call, and those inside it are free.
//!
//! ```text
//! f[x, t] calls f[x + 1, t - 1]      loops t, x: (+, -), carried by t      loops x, t: (-, +), refused
//! ```

use kallitype_arith::ScanStep;
use kallitype_ir::{Result, Symbol, error};

use super::stage::{Kind, StageSchedule, Step};
use crate::plan::{AxisId, Definition, Domain, Skew, Window};
use crate::recurrence::{Distance, Recurrence, linear, self_calls};

/// Each split of a dimension that a call moves along doubles its cases.
const MAX_SIGN_VECTORS: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    Zero,
    Back,
    /// Forward, or not known.
    Any,
}

/// What follows from loops that are legal.
#[derive(Default)]
pub(crate) struct Ordering {
    /// The place of the innermost loop that carries a call.
    innermost_carrier: usize,
    pub is_scan: bool,
    pub window: Option<Window>,
}

struct Loops<'a> {
    func: &'a Symbol,
    definition: &'a Definition,
    recurrence: &'a Recurrence,
    stage: &'a StageSchedule,
}

impl Ordering {
    pub fn of(func: &Symbol, definition: &Definition, recurrence: &Recurrence, stage: &StageSchedule) -> Result<Self> {
        if stage.blocks.as_ref().is_some_and(|blocks| !can_scan(func, definition, recurrence, blocks.dim)) {
            return Err(error!(
                Schedule,
                "split_scan would sum the floats of {func} in another order, which strict_float forbids"
            ));
        }
        let loops = Loops { func, definition, recurrence, stage };
        let distances: Vec<Distance> = recurrence.distances.iter().map(|each| skewed(each, stage.skew)).collect();
        let mut ordering = Self { innermost_carrier: stage.loops.len(), ..Self::default() };
        for distance in &distances {
            for signs in loops.signs(distance)? {
                let Some(place) = loops.carrier(&signs, distance)? else { continue };
                ordering.innermost_carrier = ordering.innermost_carrier.min(place);
                ordering.is_scan |= !stage.loops[place].kind.is_ordered();
            }
        }
        ordering.window = loops.window(&distances).filter(|_| stage.blocks.is_none());
        Ok(ordering)
    }

    /// Whether a tail may add or repeat iterations of `axis`, as it may inside all the loops that carry a call.
    pub fn is_spare(&self, stage: &StageSchedule, axis: AxisId) -> bool {
        let own = &stage.axes[axis.0].iterators;
        let mut outside = stage.loops[self.innermost_carrier.min(stage.loops.len())..].iter();
        // A piece of `Var::outermost` has no points to go to, so it would take the same steps again.
        stage.skew.is_none()
            && !own.is_empty()
            && !outside.any(|each| stage.axis(each).iterators.iter().any(|other| own.contains(other)))
    }
}

fn skewed(distance: &Distance, skew: Option<Skew>) -> Distance {
    let mut distance = distance.clone();
    if let Some(Skew { inner, outer, factor }) = skew {
        distance[outer] = distance[outer].zip(distance[inner]).map(|(outer, inner)| outer + factor * inner);
    }
    distance
}

impl Loops<'_> {
    fn dim(&self, iterator: usize) -> usize {
        match self.definition.iterators[iterator].domain {
            Domain::Pure(dim) => dim,
            Domain::Reduction { .. } => unreachable!("a recurrence is a pure definition"),
        }
    }

    /// The ways in which a call can lie from its point, each with a sign for every axis.
    fn signs(&self, distance: &Distance) -> Result<Vec<Vec<Sign>>> {
        let mut first = vec![Sign::Zero; self.stage.axes.len()];
        for (iterator, sign) in first.iter_mut().enumerate().take(distance.len()) {
            *sign = match distance[self.dim(iterator)] {
                Some(0) => Sign::Zero,
                Some(1..) => Sign::Back,
                _ => Sign::Any,
            };
        }
        let mut all = vec![first];
        for (position, step) in self.stage.steps.iter().enumerate() {
            let is_at_blocks = position == 0 && self.stage.blocks.is_some();
            let mut crossing = Vec::new();
            for signs in &mut all {
                match *step {
                    Step::Fuse { inner, outer, fused } => {
                        signs[fused.0] = if signs[outer.0] == Sign::Zero { signs[inner.0] } else { signs[outer.0] };
                    }
                    Step::Split(ref split) => {
                        signs[split.inner.0] = signs[split.old.0];
                        if signs[split.old.0] == Sign::Any {
                            signs[split.outer.0] = Sign::Any;
                        } else if signs[split.old.0] == Sign::Back && !is_at_blocks {
                            let mut in_earlier_tile = signs.clone();
                            in_earlier_tile[split.outer.0] = Sign::Back;
                            in_earlier_tile[split.inner.0] = Sign::Any;
                            crossing.push(in_earlier_tile);
                        }
                    }
                }
            }
            all.append(&mut crossing);
            if all.len() > MAX_SIGN_VECTORS {
                return Err(error!(Limit, "the loops that {} recurs along have too many splits", self.func));
            }
        }
        Ok(all)
    }

    /// The place of the loop that carries a call. There is none if no two iterations lie that way.
    fn carrier(&self, signs: &[Sign], distance: &Distance) -> Result<Option<usize>> {
        let Self { func, stage, .. } = *self;
        let is_single = |place: &usize| stage.axis(&stage.loops[*place]).extent == Some(1);
        let sign = |place: &usize| signs[stage.loops[*place].axis.0];
        let places = 0..stage.loops.len();
        if places.clone().any(|place| is_single(&place) && sign(&place) == Sign::Back) {
            return Ok(None);
        }
        let Some(place) = places.rev().find(|place| !is_single(place) && sign(place) != Sign::Zero) else {
            return Ok(None);
        };
        let each = &stage.loops[place];
        let label = &stage.axis(each).label;
        if sign(&place) == Sign::Any {
            let outermost = &self.definition.site[self.recurrence.order[0]];
            return Err(error!(
                Schedule,
                "with {label} so far out, {func} would be read before it is computed; keep the loops over {outermost} \
                 outermost, and those of each split in their order"
            ));
        }
        let is_in_order = each.kind.is_ordered() || place == 0 && self.is_scan(distance);
        if !is_in_order {
            return Err(error!(
                Schedule,
                "each iteration of {label} needs the values of {func} from an earlier one, so the loop cannot be {}; \
                 choose a loop inside it, or make one with skew",
                each.kind.adjective()
            ));
        }
        Ok(Some(place))
    }

    /// Whether the innermost loop is a vector of consecutive steps, and the call is to the step before.
    fn is_scan(&self, distance: &Distance) -> bool {
        let Some(dim) = self.stage.consecutive_lanes().map(|iterator| self.dim(iterator)) else { return false };
        let is_one_back = distance.iter().enumerate().all(|(other, by)| *by == Some(i64::from(other == dim)));
        is_one_back && self.stage.skew.is_none() && can_scan(self.func, self.definition, self.recurrence, dim)
    }

    /// The dimension that the points are computed along, slice by slice, if no loop cuts across that.
    fn window(&self, distances: &[Distance]) -> Option<Window> {
        let stage = self.stage;
        let is_moved_along = |iterator: &usize| distances.iter().any(|each| each[self.dim(*iterator)] != Some(0));
        let mut loops = stage.loops.iter().rev().filter(|each| stage.axis(each).iterators.iter().any(is_moved_along));
        let [leading] = stage.axis(loops.clone().next()?).iterators[..] else { return None };
        let is_own = |each: &&super::Loop| stage.axis(each).iterators == [leading] && each.kind != Kind::Vectorized;
        let own_count = loops.clone().take_while(is_own).count();
        if loops.by_ref().skip(own_count).any(|each| stage.axis(each).iterators.contains(&leading)) {
            return None;
        }
        let dim = self.dim(leading);
        // Diagonals that no call leaves may run at once, and each would pass through the slices of its neighbours.
        if stage.skew.is_some_and(|skew| skew.inner == dim && distances.iter().all(|each| each[skew.outer] == Some(0)))
        {
            return None;
        }
        let depths: Option<Vec<i64>> = distances.iter().map(|each| each[dim].filter(|by| *by >= 0)).collect();
        Some(Window { dim, depth: depths?.into_iter().max()? })
    }
}

/// Whether lanes can take many steps of a recurrence along `dim` at once, as far as the call to the last one goes.
pub(super) fn can_scan(func: &Symbol, definition: &Definition, recurrence: &Recurrence, dim: usize) -> bool {
    let [value] = &recurrence.cases[0].values[..] else { return false };
    let back = if recurrence.is_descending[dim] { 1 } else { -1 };
    let is_previous = |call: &&kallitype_ir::Expr| {
        let mut steps =
            call.args().iter().zip(&definition.site).map(|(at, var)| linear(at).plus(var, -1).as_constant());
        (0..).zip(&mut steps).all(|(other, step)| step == Some(if other == dim { back } else { 0 }))
    };
    let calls = self_calls(func, std::slice::from_ref(value));
    matches!(calls.iter().filter(is_previous).collect::<Vec<_>>()[..], [previous] if ScanStep::of(value, previous).is_some())
}
