//! The compact copy of a body that runs at the borders.

use kallitype_arith::strip_hints;
use kallitype_ir::{Loop, LoopKind, LoopRole, Partition, Stmt, Symbol, Traits};

use super::interior::Interior;
use super::place::Place;
use crate::walk::{any_stmt, can_be_masked, constant_trip_count, elements_read_in};

const MOST_GATHERED_ELEMENTS: i64 = 256;
/// A row of fewer vectors is not worth a third copy of its body.
const SHORTEST_STRIP: i64 = 3;

/// Makes `body` the compact form that runs outside `interior`: with no further copies, and with vectors along the
/// loops that the border cuts only where they stay small.
pub fn as_border(body: &mut [Stmt], interior: &Interior, place: &Place) {
    let mut strip = strip_hints(Traits::LIKELY);
    Stmt::map_exprs(body, |expr| strip.apply(expr));
    Stmt::edit_all(body, &mut |stmt| {
        let Stmt::For(nest) = stmt else { return };
        nest.partition = Partition::Never;
        if nest.role == LoopRole::Scheduled {
            nest.role = LoopRole::Derived;
        }
        if !interior.involved.contains(&nest.var) || nest.kind == LoopKind::Serial {
            return;
        }
        if place.on_gpu {
            // There only constant indices keep an array in registers.
            nest.kind = LoopKind::Unrolled;
        } else if !keeps_vectors(nest, interior, place) {
            nest.kind = LoopKind::Serial;
        }
    });
}

/// A guard needs masks, and a clamp makes gathers. Those beat scalars, but take long to compile if they are many.
fn keeps_vectors(nest: &Loop, interior: &Interior, place: &Place) -> bool {
    let Some(lanes) = constant_trip_count(nest).filter(|_| nest.kind == LoopKind::Vectorized) else { return false };
    let has_masks = can_be_masked(&nest.body, place.narrowest_masked_lane);
    if !interior.clamped.contains(&nest.var) {
        return has_masks;
    }
    let is_straight = nest.body.iter().all(|stmt| matches!(stmt, Stmt::Store(_) | Stmt::Let(..)));
    (has_masks || is_straight) && elements_read_in(&nest.body).len() as i64 * lanes <= MOST_GATHERED_ELEMENTS
}

/// The loops in `body` that store a row of several vectors, of which a clamp spoils only the one at the edge. To run
/// all of such a tile as scalars would cost as much as a dozen tiles.
pub fn strips_of(body: &[Stmt], interior: &Interior, place: &Place) -> Vec<Symbol> {
    let mut strips = Vec::new();
    if place.on_gpu || !place.strips.is_empty() {
        return strips;
    }
    let is_clamped = |nest: &Loop, kind: LoopKind| nest.kind == kind && interior.clamped.contains(&nest.var);
    Stmt::visit_all(body, &mut |stmt| {
        let Stmt::For(nest) = stmt else { return };
        let is_vector = |inner: &Stmt| matches!(inner, Stmt::For(lanes) if is_clamped(lanes, LoopKind::Vectorized));
        let moves =
            |inner: &Stmt| matches!(inner, Stmt::Store(store) if store.index.iter().any(|at| at.mentions(&nest.var)));
        if is_clamped(nest, LoopKind::Serial)
            && constant_trip_count(nest).is_some_and(|vectors| vectors >= SHORTEST_STRIP)
            && any_stmt(&nest.body, is_vector)
            && any_stmt(&nest.body, moves)
        {
            strips.push(nest.var.clone());
        }
    });
    strips
}
