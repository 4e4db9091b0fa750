//! How far from a point the calls of a recurrence can lead, which is how much more than is needed must be computed.
//!
//! ```text
//! f[x - 1] where x >= 1           down to 0, and no higher than x
//! f[min(x + 1, last), t - 1]      up to last, and at most one further for each step along t
//! ```

use kallitype_arith::{Linear, Ranges};
use kallitype_ir::{Expr, Op, Type, deep};

use super::forms::{facts, is_uniform, linear, to_int32};
use super::summary::{Cone, Reach};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Below,
    Above,
}

/// One call of a recurrence to itself.
pub(super) struct Call {
    site: Vec<Expr>,
    coordinates: Vec<Expr>,
    /// What its case's guard says.
    facts: Vec<Linear>,
    /// For each dimension, its coordinate less the point's, if that is a constant.
    pub steps: Vec<Option<i64>>,
}

impl Side {
    pub fn sign(self) -> i64 {
        if self == Self::Below { -1 } else { 1 }
    }

    fn opposite(self) -> Self {
        if self == Self::Below { Self::Above } else { Self::Below }
    }

    /// The operation that chooses what is further out.
    fn outermost(self) -> Op {
        if self == Self::Below { Op::Min } else { Op::Max }
    }

    fn further(self, a: Option<Expr>, b: Option<Expr>) -> Option<Expr> {
        match (a, b) {
            (Some(a), Some(b)) if a != b => Some(Expr::binary(self.outermost(), &a, &b)),
            (a, b) => a.or(b),
        }
    }
}

impl Reach {
    /// `None` if nothing bounds it. `outermost` is the first dimension of the order.
    pub(super) fn of(calls: &[Call], dim: usize, side: Side, outermost: usize) -> Option<Self> {
        let mut limit = Some(None);
        let mut cone = Some(Cone { drift: 0, start: None });
        for call in calls {
            let coordinate = &call.coordinates[dim];
            let own_cone = call.cone(coordinate, dim, side);
            let own_limit = match &own_cone {
                Some(Cone { drift: ..=0, start }) => Some(start.clone()),
                _ => call.limit(coordinate, side).map(Some),
            };
            limit = limit.zip(own_limit).map(|(all, own)| side.further(all, own));
            let keeps_pace = |own: &Cone| own.drift <= 0 || dim != outermost && call.steps[outermost] != Some(0);
            cone = cone.zip(own_cone.filter(keeps_pace)).map(|(all, own)| all.with(own, side));
        }
        let cone = cone.filter(|cone| cone.drift > 0);
        (limit.is_some() || cone.is_some()).then(|| Self { limit: limit.flatten(), cone })
    }
}

impl Cone {
    fn with(self, other: Self, side: Side) -> Self {
        Self { drift: self.drift.max(other.drift), start: side.further(self.start, other.start) }
    }
}

impl Call {
    pub fn new(site: &[Expr], coordinates: &[Expr], guard: &Expr) -> Self {
        let step = |(var, coordinate): (&Expr, &Expr)| linear(coordinate).plus(var, -1).as_constant();
        let steps = site.iter().zip(coordinates).map(step).collect();
        Self { site: site.to_vec(), coordinates: coordinates.to_vec(), facts: facts(guard), steps }
    }

    pub fn has_limit(&self, dim: usize, side: Side) -> bool {
        self.limit(&self.coordinates[dim], side).is_some()
    }

    /// How `expr` relates to the point's coordinate in `dim`.
    fn cone(&self, expr: &Expr, dim: usize, side: Side) -> Option<Cone> {
        if let Some(step) = linear(expr).plus(&self.site[dim], -1).as_constant() {
            return Some(Cone { drift: step * side.sign(), start: None });
        }
        if is_uniform(expr) {
            return Some(Cone { drift: 0, start: Some(expr.clone()) });
        }
        let inside = |operand: &Expr| deep(|| self.cone(operand, dim, side));
        match expr.parts() {
            (Op::Likely, [inner]) => inside(inner),
            (op, [a, b]) if *op == side.outermost() => Some(inside(a)?.with(inside(b)?, side)),
            // Either operand bounds it, and the one that follows the point says more.
            (Op::Min | Op::Max, [a, b]) if is_uniform(a) => inside(b).or(inside(a)),
            (Op::Min | Op::Max, [a, b]) => inside(a).or(inside(b)),
            (Op::Select, [_, a, b]) => Some(inside(a)?.with(inside(b)?, side)),
            _ => None,
        }
    }

    /// A uniform value that the `int32` `expr` does not pass.
    fn limit(&self, expr: &Expr, side: Side) -> Option<Expr> {
        let form = linear(expr);
        let mut sum = Linear::constant(form.constant);
        for (atom, factor) in &form.terms {
            let own_side = if *factor > 0 { side } else { side.opposite() };
            sum = sum.plus_linear(&linear(&deep(|| self.limit_of_atom(atom, own_side))?), *factor);
        }
        Some(to_int32(&sum))
    }

    fn limit_of_atom(&self, atom: &Expr, side: Side) -> Option<Expr> {
        if is_uniform(atom) {
            return Some(atom.clone());
        }
        let stated = self.facts.iter().filter(|fact| fact.coefficient(atom) == side.sign()).find_map(|fact| {
            Some(to_int32(&fact.clone().plus(atom, -side.sign()).times(-side.sign()))).filter(is_uniform)
        });
        let by_form = || match atom.parts() {
            (op, [a, b]) if *op == side.outermost() => {
                side.further(Some(self.limit(a, side)?), Some(self.limit(b, side)?))
            }
            (Op::Min | Op::Max, [a, b]) => self.limit(b, side).or_else(|| self.limit(a, side)),
            (Op::Select, [_, a, b]) => side.further(Some(self.limit(a, side)?), Some(self.limit(b, side)?)),
            (Op::Promise, [_, low, high]) => self.limit(if side == Side::Below { low } else { high }, side),
            (Op::Mod, [_, divisor]) if side == Side::Above && is_uniform(divisor) => {
                let size = Side::Above.further(Some(divisor.clone()), Some(to_int32(&linear(divisor).times(-1))))?;
                Side::Above.further(Some(to_int32(&linear(&size).shifted(-1))), Some(Expr::int(Type::I32, 0)))
            }
            (Op::Mod, _) if side == Side::Below => Some(Expr::int(Type::I32, 0)),
            _ => {
                let range = Ranges::default().of(atom);
                let end = if side == Side::Below { range.low } else { range.high };
                (end.unsigned_abs() <= u16::MAX.into()).then(|| Expr::int(Type::I32, end))
            }
        };
        stated.or_else(by_form)
    }
}

/// A uniform value that the `int32` `expr` is never below, and one that it is never above.
pub(crate) fn limits_of(expr: &Expr) -> [Option<Expr>; 2] {
    let call = Call::new(&[], &[], &Expr::bool(true));
    [Side::Below, Side::Above].map(|side| call.limit(expr, side))
}
