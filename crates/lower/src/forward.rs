//! Frees the loads of an unrolled scan on a GPU from the stores between them, so that all are in flight at once.
//!
//! Two rows of a buffer are plainly different here. Once they are offsets with a stride that is known only at run
//! time, the driver's compiler has to assume that a store may change the next load, and waits for each in turn.
//!
//! ```text
//! f[x, 1] = f[x, 0] + f[x, 1]
//! f[x, 2] = f[x, 1] + f[x, 2]
//! ```
//!
//! becomes
//!
//! ```text
//! let a = f[x, 0];  let b = f[x, 1];  let c = f[x, 2]
//! let first = a + b;       f[x, 1] = first
//! let second = first + c;  f[x, 2] = second
//! ```

use kallitype_arith::sub;
use kallitype_ir::{Expr, Result, Rewriter, Stmt, Store, StoreMode, Symbol, Symbols, Traits, deep};

use crate::context::Context;
use crate::exprs::buffer_read_by;
use crate::walk::{is_block_loop, is_vector_loop};

/// The most stores in one run, which bounds the registers that the loads take.
const MAX_RUN: usize = 32;

pub fn forward_stores(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    forward_in_list(&mut cx.symbols, body, false);
    Ok(())
}

fn forward_in_list(symbols: &mut Symbols, body: &mut Vec<Stmt>, on_gpu: bool) {
    for stmt in body.iter_mut() {
        if is_vector_loop(stmt) {
            continue;
        }
        let on_gpu = on_gpu || is_block_loop(stmt);
        for inner in stmt.bodies_mut() {
            deep(|| forward_in_list(symbols, inner, on_gpu));
        }
    }
    if !on_gpu || body.iter().filter_map(scanned_buffer).count() < 2 {
        return;
    }
    let old = std::mem::take(body);
    let runs = old.chunk_by(|a, b| scanned_buffer(a).is_some() && scanned_buffer(a) == scanned_buffer(b));
    for run in runs.flat_map(|run| run.chunks(MAX_RUN)) {
        body.extend(if run.len() > 1 { forward_run(symbols, run) } else { run.to_vec() });
    }
}

/// The buffer of a plain store at coordinates that vary and read nothing.
fn scanned_buffer(stmt: &Stmt) -> Option<&Symbol> {
    let Stmt::Store(store) = stmt else { return None };
    let is_plain = store.mode == StoreMode::Plain && store.mask.is_none();
    let is_direct = store.index.iter().all(|at| !at.has(Traits::READ)) && !store.index.iter().all(Expr::is_const);
    (is_plain && is_direct).then_some(&store.buffer)
}

/// Rewrites consecutive stores to one buffer.
fn forward_run(symbols: &mut Symbols, run: &[Stmt]) -> Vec<Stmt> {
    let mut early_loads = Vec::new();
    let mut rest = Vec::new();
    // The stores so far, each with a variable for its value.
    let mut earlier_stores: Vec<Store> = Vec::new();
    let mut is_changed = false;
    for stmt in run {
        let Stmt::Store(store) = stmt else { continue };
        let forward = |node: Expr| {
            if buffer_read_by(&node) != Some(&store.buffer) || node.args().iter().any(|at| at.has(Traits::READ)) {
                return node;
            }
            match last_writer(&earlier_stores, node.args()) {
                Writer::Unknown => node,
                Writer::Store(writer) => {
                    is_changed = true;
                    writer.value.clone()
                }
                Writer::BeforeTheRun => {
                    is_changed = true;
                    let symbol = symbols.fresh("early");
                    let loaded = Expr::var(node.ty(), &symbol);
                    early_loads.push(Stmt::Let(symbol, node));
                    loaded
                }
            }
        };
        let value = Rewriter::new(|expr| expr.has(Traits::READ), forward).apply(&store.value);
        let symbol = symbols.fresh("stored");
        let new_store = Store { value: Expr::var(value.ty(), &symbol), ..store.clone() };
        rest.push(Stmt::Let(symbol, value));
        rest.push(Stmt::Store(new_store.clone()));
        earlier_stores.push(new_store);
    }
    if is_changed { [early_loads, rest].concat() } else { run.to_vec() }
}

/// What last wrote an element.
enum Writer<'a> {
    Store(&'a Store),
    BeforeTheRun,
    Unknown,
}

fn last_writer<'a>(stores: &'a [Store], coordinates: &[Expr]) -> Writer<'a> {
    for store in stores.iter().rev() {
        let distances: Vec<_> = store.index.iter().zip(coordinates).map(|(a, b)| sub(a, b).as_i64()).collect();
        if distances.iter().all(|distance| *distance == Some(0)) {
            return Writer::Store(store);
        }
        let is_elsewhere = distances.iter().flatten().any(|distance| *distance != 0);
        if !is_elsewhere {
            return Writer::Unknown;
        }
    }
    Writer::BeforeTheRun
}
