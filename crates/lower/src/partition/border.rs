//! The compact copy of a body that runs at the borders.

use kallitype_arith::strip_hints;
use kallitype_ir::{LoopKind, LoopRole, Partition, Stmt, Symbol, Traits};

/// Makes `body` the compact form that runs at the borders: no further copies, and no vectors along `involved`.
pub fn as_border(body: &mut [Stmt], involved: &[Symbol], on_gpu: bool) {
    let mut strip = strip_hints(Traits::LIKELY);
    Stmt::map_exprs(body, |expr| strip.apply(expr));
    Stmt::edit_all(body, &mut |stmt| {
        if let Stmt::For(nest) = stmt {
            nest.partition = Partition::Never;
            if nest.role == LoopRole::Scheduled {
                nest.role = LoopRole::Derived;
            }
            if involved.contains(&nest.var) && nest.kind != LoopKind::Serial {
                // On a GPU only constant indices keep an array in registers.
                nest.kind = if on_gpu { LoopKind::Unrolled } else { LoopKind::Serial };
            }
        }
    });
}
