//! Works out where each lane of an access lands: which lanes are a constant distance apart, and from what base.

use kallitype_arith::{Linear, Range};
use kallitype_ir::{Expr, Op, Symbol, Traits, Type};

use super::vectorizer::{LaneLoop, Vectorizer};
use crate::lanes::{Distinct, LaneValues, constant_lanes, distinct};

/// Lanes up to this far apart are loaded together with the elements between them.
pub const MAX_STRIDE: i64 = 4;

/// Offsets in this range are summed in 32 bits, and can take a step this large without overflowing.
const NARROW_OFFSETS: Range = Range { low: -1 << 30, high: 1 << 30 };
const LARGEST_NARROW_STEP: u64 = 1 << 24;
const MAX_ALIGNMENT_BYTES: u32 = 64;

/// The offsets of all lanes.
pub enum Address {
    /// Each lane is a constant distance from one of `bases`.
    Near { bases: Vec<Linear>, lanes: Vec<Place> },
    /// No two lanes are known to be near each other. The offset is a vector of indices or offsets.
    Scattered(LaneValues),
}

/// Where one lane lands: so many elements after one of the bases.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub base: usize,
    pub distance: i64,
}

/// The terms of an offset, by how they differ among lanes.
#[derive(Default)]
struct Terms {
    /// Those that do not.
    common: Linear,
    /// For each lane, the sum of those that are constants in it.
    distances: Vec<i64>,
    /// Those that simplify well once the lane is known, such as `(x + lane) / 2`.
    regular: Linear,
    /// Those that have to be computed as vectors.
    irregular: Linear,
}

pub fn at_distance(base: &Linear, distance: i64) -> Expr {
    base.clone().shifted(distance).to_expr(Type::OFFSET)
}

impl Vectorizer<'_> {
    /// The offset of an element, still in terms of the lane variables.
    pub(super) fn offset(&mut self, buffer: &Symbol, coordinates: &[Expr]) -> Linear {
        let layout = &self.layouts[buffer];
        let mut offset = layout.own_lanes.clone();
        for (coordinate, stride) in coordinates.iter().zip(&layout.strides) {
            let wide = self.arith.cast(coordinate, Type::OFFSET);
            let stride = self.arith.simplify(stride);
            offset = offset.plus(&self.arith.mul(&wide, &stride), 1);
        }
        self.rejoin_digits(offset)
    }

    /// Finds the `t` in `3 * (t / 3) + t % 3`, which is where a fused loop goes through packed channels.
    fn rejoin_digits(&mut self, mut offset: Linear) -> Linear {
        let divides = |atom: &Expr| atom.args().first().is_some_and(|narrow| matches!(narrow.op(), Op::Div | Op::Mod));
        let divisions = |form: &Linear| form.terms.iter().filter(|(atom, _)| divides(atom)).count();
        for (atom, coefficient) in offset.terms.clone().into_iter().rev() {
            let (Op::Cast, [narrow]) = atom.parts() else { continue };
            let (Op::Mod, [whole, divisor]) = narrow.parts() else { continue };
            let Some(base) = divisor.as_i64().filter(|_| narrow.ty() == Type::INDEX) else { continue };
            let quotient = self.arith.div(whole, divisor);
            let [whole, quotient] = [whole, &quotient].map(|part| self.arith.cast(part, Type::OFFSET));
            let remainder = Linear::of(&whole).plus(&quotient, -base);
            let joined = offset.clone().plus(&atom, -coefficient).plus_linear(&remainder, coefficient);
            if divisions(&joined) + 2 <= divisions(&offset) {
                offset = joined;
            }
        }
        offset
    }

    /// The alignment in bytes that is known of an offset, as `Op::Load` wants it.
    pub(super) fn alignment(&mut self, buffer: &Symbol, offset: &Expr, ty: Type) -> u16 {
        let base = self.layouts[buffer].alignment.min(MAX_ALIGNMENT_BYTES);
        let bytes = ty.bytes() as u32;
        if !ty.is_vector() || base <= bytes {
            return 0;
        }
        (self.arith.alignment(offset).power_of_two(base / bytes) * bytes) as u16
    }

    /// Without `may_scatter`, each lane that is near no other gets a base of its own.
    pub(super) fn address(&mut self, offset: &Linear, may_scatter: bool) -> Address {
        let total = self.lane_count();
        let Terms { common, mut distances, regular, mut irregular } = self.sort_terms(offset);

        // What each lane adds to `common`, besides a constant.
        let mut parts = vec![Linear::default(); total];
        if !regular.terms.is_empty() {
            for (lane, part) in parts.iter_mut().enumerate() {
                *part = Linear::of(&self.in_lane(&regular.to_expr(Type::OFFSET), lane));
                distances[lane] = distances[lane].saturating_add(std::mem::take(&mut part.constant));
            }
        }
        // Few vector units multiply 64-bit lanes well, and scalar row addresses are shared among taps.
        if !self.has_wide_multiply && irregular.terms.iter().any(|(atom, _)| *atom.op() == Op::Mul) {
            let whole = std::mem::take(&mut irregular).to_expr(Type::OFFSET);
            for (lane, part) in parts.iter_mut().enumerate() {
                *part = std::mem::take(part).plus(&self.offset_in_lane(&whole, lane), 1);
            }
        }
        if !irregular.terms.is_empty() {
            let offsets = self.narrow_sum(&irregular);
            let distinct_offsets = distinct((0..total).map(|lane| offsets.source(lane))).firsts.len();
            let distinct_places = distinct((0..total).map(|lane| (offsets.source(lane), distances[lane]))).firsts.len();
            let has_neighbours = distinct_offsets < distinct_places;
            if may_scatter && !offsets.map.is_empty() && !has_neighbours && regular.terms.is_empty() && !self.on_gpu {
                return Address::Scattered(self.scattered(&common, &offsets, &distances));
            }
            for (lane, part) in parts.iter_mut().enumerate() {
                *part = std::mem::take(part).plus(&offsets.lane(lane).cast(Type::OFFSET), 1);
            }
        }

        let Distinct { firsts, numbers } = distinct(parts.iter());
        let bases = firsts.iter().map(|lane| common.clone().plus_linear(&parts[*lane], 1)).collect();
        let lanes = numbers.iter().zip(distances).map(|(base, distance)| Place { base: *base as usize, distance });
        Address::Near { bases, lanes: lanes.collect() }
    }

    fn sort_terms(&mut self, offset: &Linear) -> Terms {
        let (varying, fixed) = offset.split(|atom, _| self.varies(atom));
        let mut terms = Terms { distances: vec![fixed.constant; self.lane_count()], ..Terms::default() };
        for (atom, coefficient) in &fixed.terms {
            terms.common = terms.common.plus(&self.value(atom).expr, *coefficient);
        }
        for (atom, coefficient) in &varying.terms {
            if let Some(steps) = self.constant_in_each_lane(atom) {
                for (distance, step) in terms.distances.iter_mut().zip(steps) {
                    *distance = distance.saturating_add(step.saturating_mul(*coefficient));
                }
            } else if !atom.has(Traits::READ)
                && self.varying.keys().all(|var| !atom.mentions(var))
                && !self.is_costly(atom)
            {
                terms.regular = terms.regular.plus(atom, *coefficient);
            } else {
                terms.irregular = terms.irregular.plus(atom, *coefficient);
            }
        }
        terms
    }

    /// The value in each lane of an atom that mentions nothing but lane variables.
    fn constant_in_each_lane(&mut self, atom: &Expr) -> Option<Vec<i64>> {
        let is_other_var =
            |node: &Expr| node.as_var().is_some_and(|var| self.lanes.iter().all(|lane| lane.var != *var));
        if atom.has(Traits::READ) || atom.any(is_other_var) {
            return None;
        }
        let values = self.value(atom);
        let constants = constant_lanes(&values.expr)?;
        Some((0..self.lane_count()).map(|lane| constants[values.source(lane) as usize] as i64).collect())
    }

    /// Whether an atom is better computed once as a vector than once for each lane.
    fn is_costly(&mut self, atom: &Expr) -> bool {
        let mut found = false;
        atom.visit(|expr| {
            let varies = self.varies(expr);
            let is_simple = match expr.parts() {
                (Op::Div, [_, divisor]) => divisor.is_const(),
                (Op::Var(_) | Op::Linear { .. } | Op::Mul | Op::Cast, _) => expr.ty().is_index(),
                _ => false,
            };
            found |= varies && !is_simple;
            varies && !found
        });
        found && !self.on_gpu
    }

    fn in_lane(&mut self, expr: &Expr, mut lane: usize) -> Expr {
        let mut values = Vec::new();
        for LaneLoop { var, extent, .. } in self.lanes.iter().rev() {
            values.push((var.clone(), Expr::index((lane % *extent as usize) as i64)));
            lane /= *extent as usize;
        }
        self.arith.substitute(expr, &values)
    }

    /// One lane of an offset, computed from that lane of each coordinate.
    fn offset_in_lane(&mut self, offset: &Expr, lane: usize) -> Expr {
        match offset.parts() {
            (Op::Linear { .. } | Op::Mul | Op::Cast, args) if offset.ty() == Type::OFFSET && self.varies(offset) => {
                offset.with_args(args.iter().map(|arg| self.offset_in_lane(arg, lane)))
            }
            _ => self.value(offset).lane(lane),
        }
    }

    /// A sum of offsets, in 32-bit lanes if it is known to fit them.
    pub(super) fn narrow_sum(&mut self, form: &Linear) -> LaneValues {
        let narrow = |atom: &Expr| {
            matches!(atom.parts(), (Op::Cast, [inner]) if inner.ty() == Type::INDEX).then(|| atom.args()[0].clone())
        };
        let is_coordinate = matches!(form.terms.as_slice(), [(_, 1)]);
        let fits = is_coordinate || self.arith.linear_range(form).within(NARROW_OFFSETS);
        let indices = form
            .terms
            .iter()
            .try_fold(Linear::default(), |sum, (atom, factor)| Some(sum.plus(&narrow(atom)?, *factor)));
        match indices.filter(|_| fits) {
            Some(indices) => self.sum(&indices, Type::INDEX),
            None => self.sum(form, Type::OFFSET),
        }
    }

    /// `common + offsets + distances`, with the part that all lanes share added last and in 64 bits.
    pub(super) fn scattered(&mut self, common: &Linear, offsets: &LaneValues, distances: &[i64]) -> LaneValues {
        let widen = |this: &Self, offsets: &LaneValues| {
            this.lanewise(&Expr::new(Type::OFFSET, Op::Cast, []), std::slice::from_ref(offsets))
        };
        let steps: Vec<u64> = distances.iter().map(|distance| distance.wrapping_sub(distances[0]) as u64).collect();
        let mut offsets = offsets.clone();
        if steps.iter().any(|step| *step != 0) {
            if offsets.expr.ty().bits == 32
                && steps.iter().any(|step| (*step as i64).unsigned_abs() > LARGEST_NARROW_STEP)
            {
                offsets = widen(self, &offsets);
            }
            let ty = offsets.expr.ty().with_lanes(steps.len() as u16);
            let steps = LaneValues::new(Expr::new(ty, Op::Lanes(steps.into()), []), (0..ty.lanes.into()).collect());
            offsets = self.binary(Op::Add, &offsets, &steps);
        }
        if offsets.expr.ty().bits == 32 {
            offsets = widen(self, &offsets);
        }
        let base = at_distance(common, distances[0]);
        if base.as_i64() == Some(0) { offsets } else { self.binary(Op::Add, &LaneValues::uniform(base), &offsets) }
    }
}
