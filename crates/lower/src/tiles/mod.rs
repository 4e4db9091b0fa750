//! Gives the products that go into a Func in `AMXTile` to AMX.
//!
//! The Func stays in memory, so anything may come before and after. Its sums are in tile registers only for a *run* of
//! products: a loop that has nothing else, or several in a row.
//!
//! ```text
//! for ko { vectorized y, x, k { sum[x, y] += a[64 * ko + k, y] * b[k % 4, x, 16 * ko + k / 4] } }
//! ```
//!
//! becomes
//!
//! ```text
//! if the system grants tiles, and the strides are those of a tile {
//!     shape the tiles;  load sum;  for ko { load a;  load b;  multiply };  store sum;  release the tiles
//! } else {
//!     for ko, y, group { vectorized x, k { ... } }
//! }
//! ```
//!
//! A target that has no AMX gets only the second.

mod product;
mod run;

use kallitype_ir::{Allocation, Expr, LoopKind, Memory, Result, Stmt, TileOperation, Type, deep, error};
use rustc_hash::FxHashSet;

use self::product::{Matcher, Product};
use self::run::{Run, instruction};
use crate::context::Context;
use crate::exprs::{offset_constant, product};
use crate::walk::{any_stmt, is_gpu_loop, is_or_contains, is_vector_loop};

pub fn multiply_tiles(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    if !any_stmt(body, |stmt| matches!(stmt, Stmt::Allocate(allocation) if allocation.memory == Memory::AmxTile)) {
        return Ok(());
    }
    let strides = cx.strides.clone();
    let mut matcher = Matcher { cx, strides, sums: FxHashSet::default(), idle: Vec::new(), granted: None };
    Stmt::edit_all(body, &mut |stmt| {
        if let Stmt::Allocate(Allocation { buffer, memory: memory @ Memory::AmxTile, .. }) = stmt {
            *memory = Memory::Auto;
            if matcher.sums.insert(buffer.clone()) {
                matcher.idle.push(buffer.clone());
            }
        }
    });
    matcher.list(body);
    if let Some(name) = matcher.idle.first().filter(|_| !matcher.cx.lacks_expected_constants) {
        return Err(error!(
            Schedule,
            "{name} is stored in AMXTile, but no product of whole tiles goes into it. Give its update atomic, and \
             vectorize up to 16 rows, 16 columns and 64 bytes of the sum. The factors must be bytes or bfloat16, the \
             left dense along the sum, and the right with 4 bytes of the sum for each column"
        ));
    }
    if let Some(granted) = matcher.granted {
        body.insert(0, instruction(TileOperation::Request, None, vec![(granted, Type::BOOL)]));
    }
    Ok(())
}

impl Matcher<'_> {
    fn list(&mut self, body: &mut Vec<Stmt>) {
        let mut run = Run::default();
        for mut stmt in std::mem::take(body) {
            if let Some(part) = self.run_of(&stmt) {
                self.idle.retain(|sum| sum != part.buffer());
                if let Err(part) = run.append(part) {
                    self.finish(std::mem::replace(&mut run, *part), body);
                }
                continue;
            }
            self.finish(std::mem::take(&mut run), body);
            match &mut stmt {
                Stmt::Allocate(Allocation { buffer, extents, .. }) => {
                    let stride = |dim: usize| product(offset_constant(1), &extents[..dim]);
                    self.strides.insert(buffer.clone(), (0..extents.len()).map(stride).collect());
                }
                other if is_vector_loop(other) => self.keep_innermost_lanes(other),
                other if is_gpu_loop(other) => {}
                other => {
                    for inner in other.bodies_mut() {
                        deep(|| self.list(inner));
                    }
                }
            }
            body.push(stmt);
        }
        self.finish(run, body);
    }

    /// If `stmt` is a product, or a loop of them.
    fn run_of(&mut self, stmt: &Stmt) -> Option<Run> {
        match stmt {
            Stmt::For(nest) if nest.kind == LoopKind::Serial => {
                let products: Option<Vec<Product>> = nest.body.iter().map(|inner| self.product(inner)).collect();
                Run::in_loop(nest, products?)
            }
            _ => self.product(stmt).map(Run::of),
        }
    }

    fn finish(&mut self, run: Run, out: &mut Vec<Stmt>) {
        if !run.is_in(&self.cx.module.target) {
            return out.extend(run.in_vectors());
        }
        let granted = self.granted.get_or_insert_with(|| self.cx.symbols.fresh("has_tiles"));
        let condition = self.cx.arith.and(&Expr::var(Type::BOOL, granted), &run.condition());
        out.push(Stmt::If { condition, then: run.in_tiles(), otherwise: run.in_vectors() });
    }

    /// A whole tile is too much for one vector, so what touches one in any other way goes a row at a time.
    fn keep_innermost_lanes(&self, stmt: &mut Stmt) {
        let sums = |stmt: &Stmt| matches!(stmt, Stmt::Store(store) if self.sums.contains(&store.buffer));
        if is_or_contains(stmt, sums) {
            Stmt::edit_all(std::slice::from_mut(stmt), &mut |stmt| match stmt {
                Stmt::For(nest) if any_stmt(&nest.body, is_vector_loop) => nest.kind = LoopKind::Serial,
                _ => {}
            });
        }
    }
}
