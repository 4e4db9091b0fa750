//! Puts a barrier between two accesses only where different threads may make them to one element, and one writes.
//!
//! ```text
//! f[t] = ..;  g[t] = f[t]        needs none, since each thread reads what it wrote itself
//! f[t] = ..;  g[t] = f[t + 1]    becomes    f[t] = ..;  barrier;  g[t] = f[t + 1]
//! ```

use kallitype_arith::{Simplifier, offset};
use kallitype_ir::{Stmt, Symbol};
use rustc_hash::FxHashSet;

use super::grid::{Grid, Level, axis_at, has_loops};
use super::ownership::{Access, Accesses};
use crate::walk::{is_gpu_loop, within};

/// The accesses of some code that no barrier of its own separates from the code around it.
#[derive(Default)]
struct Exposed {
    /// Those before its first barrier.
    head: Vec<Access>,
    /// Those after its last.
    tail: Vec<Access>,
    /// Whether every way through has a barrier.
    has_barrier: bool,
}

struct Inserter<'a> {
    grid: &'a Grid,
    /// The buffers that the kernel writes and that more than one thread can reach.
    contested: FxHashSet<Symbol>,
}

pub fn insert_barriers(arith: &mut Simplifier, grid: &Grid, body: &mut Vec<Stmt>) {
    let mut contested = FxHashSet::default();
    Stmt::visit_all(body, &mut |stmt| match stmt {
        Stmt::Store(store) => {
            contested.insert(store.buffer.clone());
        }
        Stmt::Free(private) => {
            contested.remove(private);
        }
        _ => {}
    });
    Inserter { grid, contested }.list(arith, body);
}

fn conflict(earlier: &[Access], later: &[Access]) -> bool {
    earlier.iter().any(|a| later.iter().any(|b| a.conflicts_with(b)))
}

impl Inserter<'_> {
    fn list(&self, arith: &mut Simplifier, body: &mut Vec<Stmt>) -> Exposed {
        let mut whole = Exposed::default();
        for mut stmt in std::mem::take(body) {
            let next = self.statement(arith, &mut stmt);
            if conflict(&whole.tail, &next.head) {
                body.push(Stmt::Barrier);
                whole.tail.clear();
                whole.has_barrier = true;
            }
            if !whole.has_barrier {
                whole.head.extend(next.head);
            }
            if next.has_barrier {
                whole.tail.clear();
                whole.has_barrier = true;
            }
            whole.tail.extend(next.tail);
            body.push(stmt);
        }
        whole
    }

    fn statement(&self, arith: &mut Simplifier, stmt: &mut Stmt) -> Exposed {
        let mut accesses = Accesses::new(self.grid, |buffer| self.contested.contains(buffer));
        if axis_at(stmt, Level::Thread) == Some(0) || !has_loops(stmt, Level::Thread) {
            accesses.add_all(arith, stmt);
            return Exposed { head: accesses.found.clone(), tail: accesses.found, has_barrier: false };
        }
        accesses.add_own(arith, stmt);
        let own = accesses.found;
        let repeats = matches!(stmt, Stmt::For(_)) && !is_gpu_loop(stmt);
        let always_runs = match &*stmt {
            Stmt::For(nest) => arith.proves_le(&offset(&nest.begin, 1), &nest.end),
            _ => false,
        };
        let mut whole = Exposed { head: own.clone(), tail: own.clone(), has_barrier: false };
        within(arith, stmt, |arith, body| {
            let mut inside = self.list(arith, body);
            if conflict(&own, &inside.head) {
                body.insert(0, Stmt::Barrier);
            }
            if repeats && conflict(&inside.tail, &inside.head) {
                body.push(Stmt::Barrier);
                inside = Exposed { tail: Vec::new(), has_barrier: true, ..inside };
            }
            whole.head.extend(inside.head);
            whole.tail.extend(inside.tail);
            whole.has_barrier = always_runs && inside.has_barrier;
        });
        whole
    }
}
