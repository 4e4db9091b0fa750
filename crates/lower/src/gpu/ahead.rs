//! Fetches a step ahead. Where each iteration of a loop fills shared memory and then waits at a barrier, the loads for the
//! next iteration go into registers just before that barrier, so that they are under way while this iteration computes.

use kallitype_arith::offset;
use kallitype_ir::{Allocation, Expr, Loop, LoopKind, Op, Partition, Rewriter, Stmt, Store, Symbol, Traits, deep};
use rustc_hash::FxHashSet;

use super::buffers::private_array;
use super::grid::Grid;
use super::tails::separate_whole_tiles;
use crate::context::Context;
use crate::exprs::index_var;
use crate::walk::elements_read_by;

/// How many registers a thread may spend on this in one loop.
const MOST_WORDS: u64 = 48;

/// Tells whether there was such a loop.
pub fn fetch_ahead(cx: &mut Context, grid: &Grid, shared: &[Allocation], body: &mut Vec<Stmt>) -> bool {
    let mut changing = FxHashSet::default();
    Stmt::visit_all(body, &mut |stmt| match stmt {
        Stmt::Store(Store { buffer, .. }) | Stmt::Allocate(Allocation { buffer, .. }) => {
            changing.insert(buffer.clone());
        }
        _ => {}
    });
    Fetcher { cx, grid, shared, changing, loops: Vec::new(), arrays: Vec::new() }.list(body)
}

struct Fetcher<'a> {
    cx: &'a mut Context,
    grid: &'a Grid,
    shared: &'a [Allocation],
    changing: FxHashSet<Symbol>,
    /// The variables and extents of the unrolled and vectorised loops around a load, outermost first.
    loops: Vec<(Symbol, Expr)>,
    arrays: Vec<Allocation>,
}

impl Fetcher<'_> {
    fn list(&mut self, body: &mut Vec<Stmt>) -> bool {
        let mut found = false;
        for mut stmt in std::mem::take(body) {
            for inner in stmt.bodies_mut() {
                found |= deep(|| self.list(inner));
            }
            let Stmt::For(nest @ Loop { kind: LoopKind::Serial, .. }) = &mut stmt else {
                body.push(stmt);
                continue;
            };
            let first = self.rotate(nest);
            found |= first.is_some();
            let frees: Vec<_> = self.arrays.iter().map(|array| Stmt::Free(array.buffer.clone())).collect();
            body.extend(self.arrays.drain(..).map(Stmt::Allocate).chain(first).chain([stmt]).chain(frees));
        }
        found
    }

    /// Gives the loads for the first iteration.
    fn rotate(&mut self, nest: &mut Loop) -> Option<Stmt> {
        let barrier = nest.body.iter().position(|stmt| *stmt == Stmt::Barrier)?;
        let mut early = Vec::new();
        for stmt in nest.body[..barrier].iter_mut().take_while(|stmt| !matches!(stmt, Stmt::Let(..))) {
            let mut late = stmt.clone();
            let arrays = self.arrays.len();
            let words = |array: &Allocation| array.constant_len().unwrap_or(MOST_WORDS) * u64::from(array.ty.bits);
            match self.split(&mut late) {
                Some(loads) if self.arrays.iter().map(words).sum::<u64>() <= 32 * MOST_WORDS => {
                    early.extend(loads);
                    *stmt = late;
                }
                _ => self.arrays.truncate(arrays),
            }
        }
        if self.arrays.is_empty() {
            return None;
        }
        let mut for_iteration = |iteration: Expr| {
            let mut loads = early.clone();
            let values = [(nest.var.clone(), iteration.clone())];
            Stmt::map_exprs(&mut loads, |expr| self.cx.arith.substitute(expr, &values));
            Stmt::when(self.cx.arith.le(&offset(&iteration, 1), &nest.end), loads)
        };
        let first = for_iteration(nest.begin.clone());
        let next = for_iteration(offset(&index_var(&nest.var), 1));
        nest.body.insert(barrier, next);
        if nest.partition != Partition::Never {
            separate_whole_tiles(&mut self.cx.arith, self.grid, Some(&nest.var), &mut nest.body);
        }
        Some(first)
    }

    /// Makes `stmt` take what it loads from new arrays, and gives the statements that fill those.
    fn split(&mut self, stmt: &mut Stmt) -> Option<Vec<Stmt>> {
        let reads = elements_read_by(stmt);
        if reads.iter().filter_map(|read| read.op().symbol()).any(|buffer| self.changing.contains(buffer)) {
            return None;
        }
        let mut early = stmt.clone();
        match stmt {
            Stmt::Store(store) if self.shared.iter().any(|shared| shared.buffer == store.buffer) => {
                return Some(self.split_store(store));
            }
            Stmt::For(Loop { kind: LoopKind::Unrolled | LoopKind::Vectorized, var, begin, end, .. })
                if begin.as_i64() == Some(0) && end.is_const() =>
            {
                self.loops.push((var.clone(), end.clone()));
            }
            Stmt::If { .. } if reads.is_empty() => {}
            _ => return None,
        }
        let split_all = |(late, early): (&mut Vec<Stmt>, &mut Vec<Stmt>)| {
            *early = late.iter_mut().map(|stmt| deep(|| self.split(stmt))).collect::<Option<Vec<_>>>()?.concat();
            Some(())
        };
        let done = stmt.bodies_mut().zip(early.bodies_mut()).try_for_each(split_all);
        self.loops.truncate(self.loops.len() - usize::from(matches!(stmt, Stmt::For(_))));
        done.map(|()| vec![early])
    }

    fn split_store(&mut self, store: &mut Store) -> Vec<Stmt> {
        let mut outermost = Vec::new();
        let mut loads = Vec::new();
        store.value.visit(|part| {
            let is_read = matches!(part.op(), Op::Element(_));
            if is_read {
                outermost.push(part.clone());
            }
            !is_read && part.has(Traits::READ)
        });
        let mut held = Vec::new();
        for read in outermost {
            let (array, index) = private_array(self.cx, "ahead", read.ty(), &self.loops);
            held.push((read.clone(), Expr::new(read.ty(), Op::Element(array.buffer.clone()), index.clone())));
            loads.push(Stmt::Store(Store::plain(&array.buffer, index, read)));
            self.arrays.push(array);
        }
        let replace = |expr: Expr| held.iter().find(|(read, _)| *read == expr).map_or(expr, |(_, held)| held.clone());
        store.value = Rewriter::new(|expr| expr.has(Traits::READ), replace).apply(&store.value);
        loads
    }
}
