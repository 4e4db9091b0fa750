//! Fetches a step ahead. Where each iteration of a loop fills shared memory and then waits at a barrier, the loads for the
//! next iteration go into registers just before that barrier, so that they are under way while this iteration computes.
//!
//! ```text
//! for k { tile[t] = in[k, t];  barrier;  use tile }
//! ```
//!
//! becomes
//!
//! ```text
//! ahead = in[0, t]
//! for k { tile[t] = ahead;  if k + 1 < n { ahead = in[k + 1, t] }  barrier;  use tile }
//! ```

use kallitype_arith::offset;
use kallitype_ir::{
    Allocation, Expr, ExprMap, Loop, LoopKind, Memory, Partition, Rewriter, Stmt, Store, Symbol, Traits, deep,
};
use rustc_hash::FxHashSet;

use super::buffers::{CountedLoop, PrivateArray, changed_by, with_allocations};
use super::grid::Grid;
use super::tails::separate_whole_tiles;
use crate::context::Context;
use crate::exprs::{buffer_read_by, index_var};
use crate::walk::{constant_trip_count, elements_read_by, substitute};

/// How many registers a thread may spend on this in one loop.
const MOST_WORDS: u64 = 48;

/// Tells whether there was such a loop.
pub fn fetch_ahead(cx: &mut Context, grid: &Grid, shared: &[Allocation], body: &mut Vec<Stmt>) -> bool {
    let changing = changed_by(body);
    Fetcher { cx, grid, shared, changing, loops: Vec::new(), arrays: Vec::new() }.list(body)
}

struct Fetcher<'a> {
    cx: &'a mut Context,
    grid: &'a Grid,
    shared: &'a [Allocation],
    /// The buffers that the kernel writes, which cannot be read early.
    changing: FxHashSet<Symbol>,
    /// The unrolled and vectorised loops around a load, outermost first.
    loops: Vec<CountedLoop>,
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
            body.extend(with_allocations(std::mem::take(&mut self.arrays), first.into_iter().chain([stmt]).collect()));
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
        let mut loads_for = |iteration: Expr| {
            let mut loads = early.clone();
            substitute(&mut self.cx.arith, &mut loads, &nest.var, iteration.clone());
            Stmt::when(self.cx.arith.le(&offset(&iteration, 1), &nest.end), loads)
        };
        let first = loads_for(nest.begin.clone());
        let next = loads_for(offset(&index_var(&nest.var), 1));
        nest.body.insert(barrier, next);
        if nest.partition != Partition::Never {
            separate_whole_tiles(&mut self.cx.arith, self.grid, Some(&nest.var), &mut nest.body);
        }
        Some(first)
    }

    /// Makes `stmt` take what it loads from new arrays, and gives the statements that fill those.
    fn split(&mut self, stmt: &mut Stmt) -> Option<Vec<Stmt>> {
        let reads = elements_read_by(stmt);
        if reads.iter().filter_map(buffer_read_by).any(|buffer| self.changing.contains(buffer)) {
            return None;
        }
        match stmt {
            Stmt::Store(store) if self.is_filled_through_registers(&store.buffer) => Some(self.split_store(store)),
            Stmt::For(nest @ Loop { kind: LoopKind::Unrolled | LoopKind::Vectorized, .. }) => {
                constant_trip_count(nest)?;
                self.loops.push(CountedLoop::of(nest));
                let loads = self.split_all(&mut nest.body);
                self.loops.pop();
                Some(vec![Stmt::For(Loop { body: loads?, ..nest.clone() })])
            }
            Stmt::If { condition, then, otherwise } if reads.is_empty() => {
                let then = self.split_all(then)?;
                Some(vec![Stmt::If { condition: condition.clone(), then, otherwise: self.split_all(otherwise)? }])
            }
            _ => None,
        }
    }

    fn is_filled_through_registers(&self, buffer: &Symbol) -> bool {
        self.shared.iter().any(|shared| shared.buffer == *buffer && shared.memory == Memory::GpuShared)
    }

    fn split_all(&mut self, body: &mut [Stmt]) -> Option<Vec<Stmt>> {
        let mut loads = Vec::new();
        for stmt in body {
            loads.extend(deep(|| self.split(stmt))?);
        }
        Some(loads)
    }

    fn split_store(&mut self, store: &mut Store) -> Vec<Stmt> {
        let mut outermost_reads = Vec::new();
        store.value.visit(|node| {
            let is_read = buffer_read_by(node).is_some();
            if is_read {
                outermost_reads.push(node.clone());
            }
            !is_read && node.has(Traits::READ)
        });
        let mut loads = Vec::new();
        let mut held = ExprMap::default();
        for read in outermost_reads {
            let array = PrivateArray::new(self.cx, "ahead", read.ty(), &self.loops);
            held.insert(read.clone(), array.read());
            loads.push(array.write(read));
            self.arrays.push(array.allocation);
        }
        let replace = |expr: Expr| held.get(&expr).cloned().unwrap_or(expr);
        store.value = Rewriter::new(|expr| expr.has(Traits::READ), replace).apply(&store.value);
        loads
    }
}
