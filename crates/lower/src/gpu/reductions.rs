//! Has the threads of a row combine their values with shuffles, where all would update one element atomically.
//!
//! ```text
//! gpu_thread t in 0..64 { for k { atomic sum += in[t + 64 * k] } }
//! ```
//!
//! becomes
//!
//! ```text
//! gpu_thread t in 0..64 { own = 0;  for k { own += in[t + 64 * k] }  own = that of its warp;  totals[t / 32] = own }
//! gpu_thread t in 0..1 { atomic sum += totals[0] + totals[1] }
//! ```

use kallitype_arith::{add, scale, sub};
use kallitype_ir::{Allocation, Combiner, Expr, Loop, Memory, Op, Stmt, Store, StoreMode, Symbol, Traits, deep};

use super::buffers::{PrivateArray, read_by, with_allocations};
use super::grid::{Grid, Level, axis_at};
use crate::context::Context;
use crate::exprs::index_var;

const WARP: i64 = 32;

/// Gives whether it changed anything.
pub fn reduce_across_threads(cx: &mut Context, grid: &Grid, body: &mut Vec<Stmt>) -> bool {
    let Some(width) = grid.threads.extents[0].as_i64().filter(|it| *it > 1 && (it % WARP == 0 || WARP % it == 0))
    else {
        return false;
    };
    let mut has_changed = false;
    for mut stmt in std::mem::take(body) {
        if axis_at(&stmt, Level::Thread) != Some(0) {
            for inner in stmt.bodies_mut() {
                has_changed |= deep(|| reduce_across_threads(cx, grid, inner));
            }
        } else if let Stmt::For(row) = &stmt
            && let Some(updates) = common_updates(row)
        {
            body.extend(Reduction { cx, grid, width }.replace(row, &updates));
            has_changed = true;
            continue;
        }
        body.push(stmt);
    }
    has_changed
}

/// The atomic stores in a loop over threads, if each has a buffer of its own and one place throughout the loop.
fn common_updates(row: &Loop) -> Option<Vec<Update<'_>>> {
    let mut updates = Vec::new();
    let mut inner: Vec<&Symbol> = vec![&row.var];
    let mut others = Vec::new();
    Stmt::visit_all(&row.body, &mut |stmt| match stmt {
        Stmt::Store(store @ Store { mode: StoreMode::Atomic(combiner), .. }) => {
            updates.push(Update { store, combiner: *combiner })
        }
        Stmt::Store(Store { buffer, .. }) | Stmt::Allocate(Allocation { buffer, .. }) => others.push(buffer),
        Stmt::For(Loop { var, .. }) | Stmt::Let(var, _) => inner.push(var),
        _ => {}
    });
    let is_fixed = |at: &Expr| !at.has(Traits::READ) && !inner.iter().any(|var| at.mentions(var));
    let read = read_by(&row.body);
    let is_common = |Update { store, .. }: &Update<'_>| {
        let stores = updates.iter().filter(|each| each.store.buffer == store.buffer).count();
        let is_alone = stores == 1 && !others.contains(&&store.buffer) && !read.contains(&store.buffer);
        is_alone && store.index.iter().all(is_fixed) && store.value.ty().bits >= 32
    };
    (!updates.is_empty() && updates.iter().all(is_common)).then_some(updates)
}

struct Update<'a> {
    store: &'a Store,
    combiner: Combiner,
}

struct Reduction<'a> {
    cx: &'a mut Context,
    grid: &'a Grid,
    /// The threads of a row.
    width: i64,
}

impl Reduction<'_> {
    fn replace(mut self, row: &Loop, updates: &[Update<'_>]) -> Vec<Stmt> {
        let thread = index_var(&row.var);
        let owns: Vec<PrivateArray> =
            updates.iter().map(|update| PrivateArray::new(self.cx, "own", update.store.value.ty(), &[])).collect();
        let mut body = Vec::new();
        let mut work = row.body.clone();
        for (update, own) in updates.iter().zip(&owns) {
            body.push(own.write(update.identity()));
            update.redirect(&mut work, own);
        }
        body.push(Stmt::when(self.cx.arith.binary(Op::Lt, &thread, &row.end), work));

        let lane = self.cx.arith.rem(&thread, &Expr::index(WARP));
        let is_first = self.cx.arith.le(&lane, &Expr::index(0));
        let mut shared = Vec::new();
        let mut last = Vec::new();
        for (update, own) in updates.iter().zip(&owns) {
            let ty = update.store.value.ty();
            for bit in 0..self.width.min(WARP).ilog2() {
                let other = Expr::new(ty, Op::InThread, [own.read(), self.partner(&thread, bit)]);
                body.push(own.write(update.combined(&own.read(), &other)));
            }
            if self.width <= WARP {
                body.push(Stmt::when(is_first.clone(), vec![update.apply(own.read())]));
                continue;
            }
            let warps = self.width / WARP;
            let buffer = self.cx.symbols.fresh("totals");
            let warp = self.cx.arith.div(&thread, &Expr::index(WARP));
            body.push(Stmt::when(is_first.clone(), vec![Stmt::Store(Store::plain(&buffer, vec![warp], own.read()))]));
            let totals = (0..warps).map(|warp| Expr::new(ty, Op::Element(buffer.clone()), [Expr::index(warp)]));
            last.push(update.apply(totals.reduce(|a, b| update.combined(&a, &b)).expect("there are several warps")));
            shared.push(Allocation { buffer, ty, extents: vec![Expr::index(warps)], memory: Memory::GpuShared });
        }
        let owns = owns.into_iter().map(|own| own.allocation).collect();
        let mut rows = vec![self.row(self.width, with_allocations(owns, body))];
        rows.extend((!last.is_empty()).then(|| self.row(1, last)));
        with_allocations(shared, rows)
    }

    fn row(&self, threads: i64, body: Vec<Stmt>) -> Stmt {
        Stmt::For(self.grid.loop_along(Level::Thread, 0, Expr::index(threads), body))
    }

    /// The position in the block of the thread whose own differs in one bit.
    fn partner(&mut self, thread: &Expr, bit: u32) -> Expr {
        let [_, y, z] = self.grid.threads.ids.each_ref().map(index_var);
        let row = add(&y, &Expr::binary(Op::Mul, &z, &self.grid.threads.extents[1]));
        let above = self.cx.arith.div(thread, &Expr::index(1 << bit));
        let is_set = self.cx.arith.rem(&above, &Expr::index(2));
        let step = scale(&sub(&Expr::index(1), &scale(&is_set, 2)), 1 << bit);
        self.cx.arith.simplify(&add(&add(thread, &step), &scale(&row, self.width)))
    }
}

impl Update<'_> {
    fn identity(&self) -> Expr {
        self.combiner.identity(self.store.value.ty())
    }

    fn combined(&self, a: &Expr, b: &Expr) -> Expr {
        Expr::binary(self.combiner.op(), a, b)
    }

    /// Has `work` combine its terms into a thread's `own` value.
    fn redirect(&self, work: &mut [Stmt], own: &PrivateArray) {
        Stmt::edit_all(work, &mut |stmt| {
            if let Stmt::Store(store) = stmt
                && store.buffer == self.store.buffer
            {
                let kept = Store::plain(&own.allocation.buffer, Vec::new(), store.value.clone());
                *store = Store { mode: StoreMode::Combine(self.combiner), ..kept };
            }
        });
    }

    /// If no thread had a term, the element may not even exist.
    fn apply(&self, total: Expr) -> Stmt {
        let has_terms = Expr::binary(Op::Ne, &total, &self.identity()).with_strict(true);
        Stmt::when(has_terms, vec![Stmt::Store(Store { value: total, ..self.store.clone() })])
    }
}
