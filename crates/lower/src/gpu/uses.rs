//! Which buffers some flattened code loads from and stores to.

use kallitype_ir::{ExprSet, Op, Stmt, Symbol, Traits};
use rustc_hash::FxHashMap;

/// Buffers, each with whether it is written.
pub type Uses = FxHashMap<Symbol, bool>;

pub fn add_uses(found: &mut Uses, more: &Uses) {
    for (buffer, written) in more {
        *found.entry(buffer.clone()).or_default() |= written;
    }
}

pub fn add_own_uses(stmt: &Stmt, seen: &mut ExprSet, found: &mut Uses) {
    for expr in stmt.exprs() {
        expr.visit_unseen(seen, |expr| {
            if let Op::Load { buffer, .. } = expr.op() {
                found.entry(buffer.clone()).or_default();
            }
            expr.has(Traits::READ)
        });
    }
    match stmt {
        Stmt::Store(store) => {
            found.insert(store.buffer.clone(), true);
        }
        Stmt::Instruction(instruction) => {
            for tile in &instruction.tiles {
                found.entry(tile.clone()).or_default();
            }
        }
        Stmt::Prefetch { buffer, .. } => {
            found.entry(buffer.clone()).or_default();
        }
        _ => {}
    }
}

/// The buffers that `body` loads from and stores to.
pub fn uses(body: &[Stmt]) -> Uses {
    let mut seen = ExprSet::default();
    let mut found = Uses::default();
    Stmt::visit_all(body, &mut |stmt| add_own_uses(stmt, &mut seen, &mut found));
    found
}
