//! Values across lanes, kept only as wide as they have distinct lanes.
//!
//! An upsampled row or a value that depends on one of two vectorised loops is computed once for each distinct lane,
//! and is shuffled only when it meets something wider.

use std::rc::Rc;

use kallitype_ir::{Combiner, Expr, Op};

/// The value of a scalar expression in each lane of the vectorised loops.
#[derive(Clone)]
pub struct LaneValues {
    /// A scalar if all lanes are the same.
    pub expr: Expr,
    /// For each lane of the loops, the lane of `expr` that holds its value. Empty for a scalar.
    pub map: Rc<[u32]>,
}

impl LaneValues {
    pub fn uniform(expr: Expr) -> Self {
        Self { expr, map: Rc::from([]) }
    }

    pub fn new(expr: Expr, map: Rc<[u32]>) -> Self {
        if expr.ty().is_vector() { Self { expr, map } } else { Self::uniform(expr) }
    }

    pub fn with_expr(&self, expr: Expr) -> Self {
        Self { expr, map: self.map.clone() }
    }

    /// The same value, where further vectorised loops have brought the number of lanes to `total`.
    pub fn stretched(&self, total: usize) -> Self {
        if self.map.is_empty() || self.map.len() == total {
            return self.clone();
        }
        let repeats = total / self.map.len();
        Self { expr: self.expr.clone(), map: (0..total).map(|lane| self.map[lane / repeats]).collect() }
    }

    pub fn source(&self, lane: usize) -> u32 {
        self.map.get(lane).copied().unwrap_or(0)
    }

    /// The values in the given lanes of the loops.
    pub fn pick(&self, lanes: impl IntoIterator<Item = usize>) -> Expr {
        shuffle(std::slice::from_ref(&self.expr), lanes.into_iter().map(|lane| self.source(lane)).collect())
    }

    pub fn lane(&self, lane: usize) -> Expr {
        self.pick([lane])
    }

    /// For each group of lanes, the combination of their values.
    pub fn combined(&self, groups: &[&[usize]], combiner: Combiner) -> Expr {
        let depth = groups[0].len();
        if groups.len() > 1 && groups.iter().all(|group| group.len() == depth) {
            let layers = (0..depth).map(|layer| self.pick(groups.iter().map(|group| group[layer])));
            return layers.reduce(|a, b| Expr::binary(combiner.op(), &a, &b)).expect("a group has a lane");
        }
        let reduce = |group: &&[usize]| {
            let lanes = self.pick(group.iter().copied());
            if group.len() == 1 { lanes } else { Expr::new(lanes.ty().element(), Op::Reduce(combiner), [lanes]) }
        };
        shuffle(&groups.iter().map(reduce).collect::<Vec<_>>(), (0..groups.len() as u32).collect())
    }
}

/// The distinct keys of a list, numbered as they first appear.
pub struct Distinct {
    /// The first position of each.
    pub firsts: Vec<usize>,
    /// The number of the key at each position.
    pub numbers: Rc<[u32]>,
}

pub fn distinct<K: PartialEq>(keys: impl Iterator<Item = K>) -> Distinct {
    let mut seen = Vec::new();
    let mut firsts = Vec::new();
    let mut numbers = Vec::new();
    for (position, key) in keys.enumerate() {
        let number = seen.iter().rposition(|other| *other == key).unwrap_or(seen.len());
        if number == seen.len() {
            seen.push(key);
            firsts.push(position);
        }
        numbers.push(number as u32);
    }
    Distinct { firsts, numbers: numbers.into() }
}

/// The lane at which each of some vectors starts, when they are laid end to end.
pub fn first_lanes(vectors: &[Expr]) -> Vec<u32> {
    let mut starts = Vec::new();
    let mut next = 0;
    for vector in vectors {
        starts.push(next);
        next += u32::from(vector.ty().lanes);
    }
    starts
}

/// The lanes of a constant scalar or vector.
pub fn constant_lanes(expr: &Expr) -> Option<Vec<u64>> {
    match expr.parts() {
        (Op::Const(bits), _) => Some(vec![*bits]),
        (Op::Lanes(lanes), _) => Some(lanes.to_vec()),
        (Op::Broadcast, [scalar]) => constant_lanes(scalar).map(|one| one.repeat(expr.ty().lanes.into())),
        _ => None,
    }
}

/// Picks lanes from `sources` laid end to end, looking through other shuffles and constants.
pub fn shuffle(sources: &[Expr], picks: Vec<u32>) -> Expr {
    fn locate(sources: &[Expr], mut lane: u32) -> (&Expr, u32) {
        let mut rest = sources;
        while lane >= rest[0].ty().lanes.into() {
            lane -= u32::from(rest[0].ty().lanes);
            rest = &rest[1..];
        }
        match rest[0].parts() {
            // A network of shuffles is cheaper than the one shuffle that it amounts to.
            (Op::Shuffle(inner), sources) if !sources.iter().any(|source| matches!(source.op(), Op::Shuffle(_))) => {
                locate(sources, inner[lane as usize])
            }
            (Op::Broadcast, [scalar]) => (scalar, 0),
            _ => (&rest[0], lane),
        }
    }
    let ty = sources[0].ty().with_lanes(picks.len() as u16);
    if matches!(sources, [only] if only.ty() == ty) && picks.iter().copied().eq(0..ty.lanes.into()) {
        return sources[0].clone();
    }
    let located: Vec<(&Expr, u32)> = picks.iter().map(|pick| locate(sources, *pick)).collect();
    let constant = |(source, lane): &(&Expr, u32)| match source.op() {
        Op::Const(bits) => Some(*bits),
        Op::Lanes(lanes) => Some(lanes[*lane as usize]),
        _ => None,
    };
    if let Some(lanes) = located.iter().map(constant).collect::<Option<Vec<u64>>>() {
        let is_splat = lanes.iter().all(|lane| *lane == lanes[0]);
        let splat = || Expr::new(ty.element(), Op::Const(lanes[0]), []).broadcast(ty.lanes);
        return if is_splat { splat() } else { Expr::new(ty, Op::Lanes(lanes.into()), []) };
    }
    let Distinct { firsts, numbers: which } = distinct(located.iter().map(|(source, _)| *source));
    let used: Vec<Expr> = firsts.iter().map(|at| located[*at].0.clone()).collect();
    let starts = first_lanes(&used);
    let picks: Vec<u32> =
        located.iter().zip(which.iter()).map(|((_, lane), source)| starts[*source as usize] + lane).collect();
    match used.as_slice() {
        [only] if !only.ty().is_vector() => only.broadcast(ty.lanes),
        [only] if only.ty() == ty && picks.iter().copied().eq(0..ty.lanes.into()) => only.clone(),
        _ => Expr::new(ty, Op::Shuffle(picks.into()), used),
    }
}
