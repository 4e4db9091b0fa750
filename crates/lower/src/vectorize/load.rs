//! Vector loads: dense wherever lanes are near one another, with a shuffle to put them in place.

use kallitype_arith::Linear;
use kallitype_ir::{Expr, Op, Symbol, Type};

use super::Vectorizer;
use super::address::{Address, Place, at_distance};
use super::lanes::{Spread, distinct, shuffle};

/// Lanes up to this far apart are loaded together with the elements between them.
pub const MAX_STRIDE: i64 = 4;

impl Vectorizer<'_> {
    pub(super) fn load(&mut self, buffer: &Symbol, coordinates: &[Expr], ty: Type) -> Spread {
        let offset = self.offset(buffer, coordinates);
        let is_dense = offset.terms.iter().all(|(atom, step)| !self.varies(atom) || (*step == 1 && atom.height() == 1));
        let group = if is_dense { None } else { self.group(buffer, &offset, ty) };
        let (bases, lanes) = match self.address(&offset, group.is_none()) {
            Address::Near { bases, lanes } => (bases, lanes),
            Address::Scattered(offsets) => {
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
            return Spread::new(loaded, map);
        }
        wanted.sort_unstable();

        // A GPU reads a gap as slowly as an element, and has no vector shuffles to save.
        let gap = if self.on_gpu { 1 } else { MAX_STRIDE };
        let mut pieces: Vec<(Place, i64)> = Vec::new();
        for run in wanted.chunk_by(|a, b| a.base == b.base && b.distance.saturating_sub(a.distance) <= gap) {
            let (first, span) = (run[0], run[run.len() - 1].distance - run[0].distance + 1);
            let width = if span == run.len() as i64 {
                span
            } else {
                1 << run.len().next_power_of_two().min(span as usize).ilog2()
            };
            // The last piece is moved back, so that nothing past the last element is read.
            let starts = (0..span).step_by(width as usize).map(|start| start.min(span - width));
            pieces.extend(starts.map(|start| (Place { distance: first.distance + start, ..first }, width)));
        }
        let pick = |lane: &usize| {
            let (Place { base, distance }, mut skipped) = (lanes[*lane], 0);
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
        Spread::new(shuffle(&loads, picks), map)
    }

    pub(super) fn dense_load(&mut self, buffer: &Symbol, base: &Linear, distance: i64, ty: Type) -> Expr {
        let offset = at_distance(base, distance);
        Expr::new(ty, Op::Load { buffer: buffer.clone(), align: self.alignment(buffer, &offset, ty) }, [offset])
    }
}
