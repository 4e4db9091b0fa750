//! Vector loads: dense wherever lanes are near one another, with a shuffle to put them in place.

use kallitype_arith::Linear;
use kallitype_ir::{Expr, LoopRole, Op, RemarkKind, Symbol, Type};

use super::address::{Address, MAX_STRIDE, Place, at_distance};
use super::vectorizer::{LaneLoop, Vectorizer};
use crate::exprs::buffer_read_by;
use crate::lanes::{Distinct, LaneValues, distinct, shuffle};
use crate::remarks::Explanation;

/// Fewer separate elements than this cost too little for a remark.
const LEAST_GATHER: usize = 4;

/// Adjacent elements that one instruction loads.
struct DenseRun {
    start: Place,
    width: i64,
}

impl Vectorizer<'_> {
    pub(super) fn load(&mut self, buffer: &Symbol, coordinates: &[Expr], ty: Type) -> LaneValues {
        let offset = self.offset(buffer, coordinates);
        let is_dense = offset.terms.iter().all(|(atom, step)| !self.varies(atom) || (*step == 1 && atom.height() == 1));
        let group = if is_dense || self.mask.is_some() { None } else { self.group(buffer, &offset, ty) };
        let (bases, lanes) = match self.address(&offset, group.is_none()) {
            Address::Near { bases, lanes } => (bases, lanes),
            Address::Scattered(offsets) => {
                self.remark_on_gather(buffer, &offset);
                let gather = Op::Load { buffer: buffer.clone(), align: 0 };
                return offsets.with_expr(Expr::new(
                    ty.with_lanes(offsets.expr.ty().lanes),
                    gather,
                    [self.safe_offsets(&offsets)],
                ));
            }
        };
        let Distinct { firsts, numbers: map } = distinct(lanes.iter());
        let is_scattered = bases.len() == firsts.len() && bases.len() > 1;
        if is_scattered && let Some(loaded) = group.and_then(|group| self.load_from_words(buffer, &offset, group, ty)) {
            return loaded;
        }
        let mut wanted: Vec<Place> = firsts.iter().map(|lane| lanes[*lane]).collect();
        if let Some(loaded) = group.and_then(|group| self.load_with_group(buffer, &bases, &wanted, group, ty)) {
            return LaneValues::new(loaded, map);
        }
        wanted.sort_unstable();

        let pieces = self.cover(&wanted);
        if pieces.len() == wanted.len() && wanted.len() >= LEAST_GATHER && self.innermost_lanes_differ(&lanes) {
            self.remark_on_gather(buffer, &offset);
        }
        let picks = firsts.iter().map(|lane| position_in(&pieces, lanes[*lane])).collect();
        let mut loads = Vec::new();
        for DenseRun { start, width } in pieces {
            let mut load = self.dense_load(buffer, &bases[start.base], start.distance, ty.with_lanes(width as u16));
            if self.mask.is_some() {
                load = self.masked_load(load, &readers(&lanes, start, width));
            }
            loads.push(load);
        }
        LaneValues::new(shuffle(&loads, picks), map)
    }

    /// Dense loads that between them read all of `places`, which are sorted.
    fn cover(&self, places: &[Place]) -> Vec<DenseRun> {
        // A GPU reads a gap as slowly as an element, and has no vector shuffles to save.
        let gap = if self.on_gpu { 1 } else { MAX_STRIDE };
        let mut pieces = Vec::new();
        for run in places.chunk_by(|a, b| a.base == b.base && b.distance.saturating_sub(a.distance) <= gap) {
            let first = run[0];
            let span = run[run.len() - 1].distance - first.distance + 1;
            let has_gaps = span != run.len() as i64;
            let width = if has_gaps { 1 << run.len().next_power_of_two().min(span as usize).ilog2() } else { span };
            for start in (0..span).step_by(width as usize) {
                // The last piece is moved back, so that nothing past the last element is read.
                let distance = first.distance + start.min(span - width);
                pieces.push(DenseRun { start: Place { distance, ..first }, width });
            }
        }
        pieces
    }

    /// If not, the elements are broadcast along the innermost vectorised loop, as those of a matrix product are.
    fn innermost_lanes_differ(&self, places: &[Place]) -> bool {
        let innermost = self.lanes.last().map_or(1, |lane| lane.extent as usize);
        places.iter().take(innermost).any(|place| *place != places[0])
    }

    fn remark_on_gather(&mut self, buffer: &Symbol, offset: &Linear) {
        // A GPU's threads load elements one by one anyway.
        if self.on_gpu || self.lanes.iter().any(|lane| lane.role != LoopRole::Scheduled) {
            return;
        }
        let (varying, _) = offset.split(|atom, _| self.varies(atom));
        let mut is_from_data = false;
        let mut is_irregular = false;
        for (atom, _) in &varying.terms {
            atom.visit(|node| {
                let varies = self.varies(node);
                is_from_data |= varies && buffer_read_by(node).is_some();
                is_irregular |= varies && !matches!(node.op(), Op::Var(_) | Op::Linear { .. } | Op::Mul | Op::Cast);
                varies
            });
        }
        let Some(LaneLoop { var, .. }) = self.lanes.last() else { return };
        let explanation = if is_from_data {
            Explanation::new(
                format!("the lanes of {var} read {buffer} at coordinates that come from data"),
                "vectorize a loop that those coordinates do not depend on, or compute the values in place of looking them up",
            )
        } else if is_irregular {
            Explanation::new(
                format!("the lanes of {var} read {buffer} at coordinates that are clamped, wrapped or scaled"),
                "let the loop be partitioned, or vectorize one along which the coordinates rise by one",
            )
        } else {
            Explanation::new(
                format!("the lanes of {var} read {buffer} with a stride that is large or unknown"),
                format!(
                    "vectorize along the innermost dimension of {buffer}, or change its layout with reorder_storage or set_stride"
                ),
            )
        };
        self.remarks.add_at_directive(RemarkKind::Gathered, var, explanation);
    }

    pub(super) fn dense_load(&mut self, buffer: &Symbol, base: &Linear, distance: i64, ty: Type) -> Expr {
        let offset = at_distance(base, distance);
        Expr::new(ty, Op::Load { buffer: buffer.clone(), align: self.alignment(buffer, &offset, ty) }, [offset])
    }
}

/// The lane that has the element at `place`, when `pieces` are laid end to end.
fn position_in(pieces: &[DenseRun], place: Place) -> u32 {
    let mut skipped = 0;
    for DenseRun { start, width } in pieces {
        if start.base == place.base && (start.distance..start.distance + width).contains(&place.distance) {
            return (skipped + place.distance - start.distance) as u32;
        }
        skipped += width;
    }
    unreachable!("the pieces cover every lane")
}

/// For each of `width` elements from `start` on, the lanes that read it.
fn readers(lanes: &[Place], start: Place, width: i64) -> Vec<Vec<usize>> {
    let mut readers = vec![Vec::new(); width as usize];
    for (lane, place) in lanes.iter().enumerate() {
        if place.base == start.base && (start.distance..start.distance + width).contains(&place.distance) {
            readers[(place.distance - start.distance) as usize].push(lane);
        }
    }
    readers
}
