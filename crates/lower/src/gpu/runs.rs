//! Finds scalar accesses to neighbouring elements, as unrolling leaves them. LLVM merges those of a CUDA kernel into one
//! wide access, if the first is known to be aligned.
//!
//! Of `in[p]`, `in[p + 1]`, `in[p + 2]` and `in[p + 4]`, the first starts a run of three and the second one of two.

use kallitype_ir::{Expr, Op, Stmt, StoreMode, Symbol, Traits};
use rustc_hash::FxHashSet;

use crate::walk::visit_nodes;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    Load,
    Store,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Access {
    direction: Direction,
    buffer: Symbol,
    /// The offset is the sum of these two.
    base: Expr,
    step: i64,
}

#[derive(Default)]
pub struct Runs(FxHashSet<Access>);

impl Access {
    fn new(direction: Direction, buffer: &Symbol, offset: &Expr) -> Self {
        let (base, step) = match offset.parts() {
            (Op::Add, [base, step]) if let Some(step) = step.as_i64() => (base, step),
            _ => (offset, 0),
        };
        Self { direction, buffer: buffer.clone(), base: base.clone(), step }
    }
}

impl Runs {
    pub fn of(body: &[Stmt]) -> Self {
        let mut accesses = FxHashSet::default();
        visit_nodes(body, |node| {
            if let (Op::Load { buffer, .. }, [offset]) = node.parts()
                && !node.ty().is_vector()
            {
                accesses.insert(Access::new(Direction::Load, buffer, offset));
            }
            node.has(Traits::READ)
        });
        Stmt::visit_all(body, &mut |stmt| match stmt {
            Stmt::Store(store) if store.mode == StoreMode::Plain && !store.value.ty().is_vector() => {
                accesses.insert(Access::new(Direction::Store, &store.buffer, &store.index[0]));
            }
            _ => {}
        });
        Self(accesses)
    }

    /// How many consecutive elements, up to `most`, are accessed from `offset` on.
    pub fn length(&self, direction: Direction, buffer: &Symbol, offset: &Expr, most: usize) -> usize {
        let first = Access::new(direction, buffer, offset);
        let is_made = |step: &i64| self.0.contains(&Access { step: *step, ..first.clone() });
        (first.step..).take(most).take_while(is_made).count()
    }
}
