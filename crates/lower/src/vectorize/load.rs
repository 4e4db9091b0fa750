//! Vector loads: dense wherever lanes are near one another, with a shuffle to put them in place.

use kallitype_arith::Linear;
use kallitype_ir::{Expr, LoopRole, Op, RemarkKind, Symbol, Type};

use super::address::{Address, MAX_STRIDE, Place, at_distance};
use super::lanes::{LaneValues, distinct, shuffle};
use super::vectorizer::{LaneLoop, Vectorizer};
use crate::exprs::buffer_read_by;
use crate::remarks::Explanation;

/// Fewer separate elements than this cost too little for a remark.
const LEAST_GATHER: usize = 4;

impl Vectorizer<'_> {
    pub(super) fn load(&mut self, buffer: &Symbol, coordinates: &[Expr], ty: Type) -> LaneValues {
        let offset = self.offset(buffer, coordinates);
        let is_dense = offset.terms.iter().all(|(atom, step)| !self.varies(atom) || (*step == 1 && atom.height() == 1));
        let group = if is_dense { None } else { self.group(buffer, &offset, ty) };
        let (bases, lanes) = match self.address(&offset, group.is_none()) {
            Address::Near { bases, lanes } => (bases, lanes),
            Address::Scattered(offsets) => {
                self.remark_on_gather(buffer, &offset);
                let gather = Op::Load { buffer: buffer.clone(), align: 0 };
                return offsets.with_expr(Expr::new(
                    ty.with_lanes(offsets.expr.ty().lanes),
                    gather,
                    [offsets.expr.clone()],
                ));
            }
        };
        let (firsts, map) = distinct(lanes.iter());
        let mut wanted: Vec<Place> = firsts.iter().map(|lane| lanes[*lane]).collect();
        if let Some(loaded) = group.and_then(|group| self.load_with_group(buffer, &bases, &wanted, group, ty)) {
            return LaneValues::new(loaded, map);
        }
        wanted.sort_unstable();

        // A GPU reads a gap as slowly as an element, and has no vector shuffles to save.
        let gap = if self.on_gpu { 1 } else { MAX_STRIDE };
        let mut pieces: Vec<(Place, i64)> = Vec::new();
        for run in wanted.chunk_by(|a, b| a.base == b.base && b.distance.saturating_sub(a.distance) <= gap) {
            let first = run[0];
            let span = run[run.len() - 1].distance - run[0].distance + 1;
            let width = if span == run.len() as i64 {
                span
            } else {
                1 << run.len().next_power_of_two().min(span as usize).ilog2()
            };
            // The last piece is moved back, so that nothing past the last element is read.
            let starts = (0..span).step_by(width as usize).map(|start| start.min(span - width));
            pieces.extend(starts.map(|start| (Place { distance: first.distance + start, ..first }, width)));
        }
        if pieces.len() == wanted.len() && self.innermost_lanes_differ(&lanes) && wanted.len() >= LEAST_GATHER {
            self.remark_on_gather(buffer, &offset);
        }
        let pick = |lane: &usize| {
            let Place { base, distance } = lanes[*lane];
            let mut skipped = 0;
            for (start, width) in &pieces {
                if start.base == base && (start.distance..start.distance + width).contains(&distance) {
                    return (skipped + distance - start.distance) as u32;
                }
                skipped += width;
            }
            unreachable!("the pieces cover every lane")
        };
        let picks = firsts.iter().map(pick).collect();
        let loads: Vec<Expr> = pieces
            .iter()
            .map(|(start, width)| {
                self.dense_load(buffer, &bases[start.base], start.distance, ty.with_lanes(*width as u16))
            })
            .collect();
        LaneValues::new(shuffle(&loads, picks), map)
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
