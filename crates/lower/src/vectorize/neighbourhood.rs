//! The reads that always happen together, among which a strided load may find its siblings.

use kallitype_arith::Linear;
use kallitype_ir::{Expr, LoopKind, Stmt, Symbol};
use rustc_hash::FxHashMap;

use crate::walk::elements_read_in;

/// The reads of a run of statements that always execute together.
#[derive(Default)]
pub struct Neighbourhood {
    pub reads: Vec<Expr>,
    pub written: Vec<Symbol>,
    /// For each buffer asked about, and each offset without its constant, the constants that go with it.
    pub constants: FxHashMap<Symbol, FxHashMap<Linear, Vec<i64>>>,
}

impl Neighbourhood {
    /// Whether a statement runs straight through, and binds no buffer.
    pub fn admits(stmt: &Stmt) -> bool {
        match stmt {
            Stmt::For(nest) => nest.kind == LoopKind::Vectorized && nest.body.iter().all(Self::admits),
            other => matches!(other, Stmt::Store(_) | Stmt::Let(..)),
        }
    }

    pub fn of(run: &[Stmt]) -> Self {
        let mut written = Vec::new();
        Stmt::visit_all(run, &mut |stmt| {
            if let Stmt::Store(store) = stmt {
                written.push(store.buffer.clone());
            }
        });
        Self { reads: elements_read_in(run), written, constants: FxHashMap::default() }
    }
}
