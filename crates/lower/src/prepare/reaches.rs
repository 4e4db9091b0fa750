//! Where the calls of a recurrence to itself lead from a box, in terms of indices.

use kallitype_arith::{Simplifier, add, scale, sub};
use kallitype_ir::{Expr, Interval, Op};
use kallitype_lang::recurrence::{Cone, Reach, Recurrence};

use crate::exprs::{Region, all_of};

pub struct Reaches {
    /// Below and above, for each dimension.
    sides: Vec<[Side; 2]>,
    /// The outermost dimension of the order.
    leading: usize,
    is_descending: bool,
}

struct Side {
    reach: Reach,
    /// Which way is outwards.
    sign: i64,
}

impl Reaches {
    /// `range_of` gives the values that a uniform `int32` of the algorithm can have.
    pub fn new(recurrence: &Recurrence, mut range_of: impl FnMut(&Expr) -> Interval) -> Self {
        let mut side = |Reach { limit, cone }: &Reach, sign: i64| {
            let mut furthest = |limit: &Expr| if sign < 0 { range_of(limit).min } else { range_of(limit).max };
            let cone =
                cone.as_ref().map(|cone| Cone { drift: cone.drift, start: cone.start.as_ref().map(&mut furthest) });
            Side { reach: Reach { limit: limit.as_ref().map(furthest), cone }, sign }
        };
        let sides = recurrence.reaches.iter().map(|(below, above)| [side(below, -1), side(above, 1)]).collect();
        Self { sides, leading: recurrence.order[0], is_descending: recurrence.is_descending[recurrence.order[0]] }
    }

    /// For a Func whose whole box is needed in turn, as an output's is. A cone then widens until it meets its limit.
    pub fn closed(mut self) -> Self {
        for side in self.sides.iter_mut().flatten().filter(|side| side.reach.limit.is_some()) {
            side.reach.cone = None;
        }
        self
    }

    /// The box around `needed` and all the points that calls lead to from there.
    pub fn around(&self, arith: &mut Simplifier, needed: &[Interval]) -> Region {
        let along = |arith: &mut Simplifier, dim: usize, steps: &Expr| {
            let [below, above] = &self.sides[dim];
            Interval { min: below.end(arith, &needed[dim].min, steps), max: above.end(arith, &needed[dim].max, steps) }
        };
        let time = along(arith, self.leading, &Expr::index(0));
        let steps = arith.max(&sub(&time.max, &time.min), &Expr::index(0));
        (0..needed.len()).map(|dim| along(arith, dim, &steps)).collect()
    }

    /// A condition that holds at each `point` that calls lead to from `needed`.
    pub(crate) fn is_in_cone(&self, arith: &mut Simplifier, point: &[Expr], needed: &[Interval]) -> Expr {
        let time = &point[self.leading];
        let Interval { min, max } = &needed[self.leading];
        let steps_left = if self.is_descending { sub(time, min) } else { sub(max, time) };
        let mut tests = Vec::new();
        for (([below, above], needed), coordinate) in self.sides.iter().zip(needed).zip(point) {
            tests.extend(below.edge_of_cone(arith, &needed.min, &steps_left).map(|edge| arith.le(&edge, coordinate)));
            tests.extend(above.edge_of_cone(arith, &needed.max, &steps_left).map(|edge| arith.le(coordinate, &edge)));
        }
        all_of(arith, &tests)
    }
}

impl Side {
    /// How far out calls lead from `from` in so many `steps`.
    fn end(&self, arith: &mut Simplifier, from: &Expr, steps: &Expr) -> Expr {
        let by_limit = self.reach.limit.as_ref().map(|limit| self.further_out(arith, from, limit));
        let ends = by_limit.into_iter().chain(self.edge_of_cone(arith, from, steps));
        ends.reduce(|a, b| arith.binary(if self.sign < 0 { Op::Max } else { Op::Min }, &a, &b)).unwrap_or(from.clone())
    }

    fn edge_of_cone(&self, arith: &mut Simplifier, from: &Expr, steps: &Expr) -> Option<Expr> {
        let Cone { drift, start } = self.reach.cone.as_ref()?;
        let tip = start.as_ref().map_or(from.clone(), |start| self.further_out(arith, from, start));
        Some(add(&tip, &scale(steps, self.sign * drift)))
    }

    fn further_out(&self, arith: &mut Simplifier, a: &Expr, b: &Expr) -> Expr {
        arith.binary(if self.sign < 0 { Op::Min } else { Op::Max }, a, b)
    }
}
