//! The compact copy of a body that runs at the borders.

use kallitype_arith::strip_hints;
use kallitype_ir::{LoopKind, LoopRole, Partition, Stmt, Traits};

use super::interior::Interior;
use super::place::Place;
use crate::walk::can_be_masked;

/// Makes `body` the compact form that runs outside `interior`: with no further copies, and with no vectors along the
/// loops that the border cuts, unless a mask can do the cutting.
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
        } else if nest.kind != LoopKind::Vectorized
            || interior.clamped.contains(&nest.var)
            || !can_be_masked(&nest.body, place.narrowest_masked_lane)
        {
            nest.kind = LoopKind::Serial;
        }
    });
}
