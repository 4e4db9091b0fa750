//! Frees the loads of an unrolled scan on a GPU from the stores between them, so that all are in flight at once.
//!
//! Two rows of a buffer are plainly different here. Once they are offsets with a stride that is known only at run
//! time, the driver's compiler has to assume that a store may change the next load, and waits for each in turn.

use kallitype_arith::sub;
use kallitype_ir::{Expr, Loop, LoopKind, Op, Result, Rewriter, Stmt, StoreMode, Symbol, Traits, deep};

use crate::context::Context;

/// The most stores in one run, which bounds the registers that the loads take.
const MAX_RUN: usize = 32;

pub fn forward_stores(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    forward_in(cx, body, false);
    Ok(())
}

fn forward_in(cx: &mut Context, body: &mut Vec<Stmt>, on_gpu: bool) {
    for stmt in body.iter_mut().filter(|stmt| !matches!(stmt, Stmt::For(Loop { kind: LoopKind::Vectorized, .. }))) {
        let on_gpu = on_gpu || matches!(stmt, Stmt::For(Loop { kind: LoopKind::GpuBlock(..), .. }));
        stmt.bodies_mut().for_each(|inner| deep(|| forward_in(cx, inner, on_gpu)));
    }
    if on_gpu && body.iter().filter_map(scanned).nth(1).is_some() {
        let old = std::mem::take(body);
        let runs = old.chunk_by(|a, b| scanned(a).is_some() && scanned(a) == scanned(b));
        for run in runs.flat_map(|run| run.chunks(MAX_RUN)) {
            body.extend(if run.len() > 1 { forwarded(cx, run) } else { run.to_vec() });
        }
    }
}

/// The buffer of a plain store at coordinates that vary and read nothing.
fn scanned(stmt: &Stmt) -> Option<&Symbol> {
    let Stmt::Store(store) = stmt else { return None };
    let is_plain = store.mode == StoreMode::Plain && store.mask.is_none();
    let is_direct = store.index.iter().all(|at| !at.has(Traits::READ)) && !store.index.iter().all(Expr::is_const);
    (is_plain && is_direct).then_some(&store.buffer)
}

fn forwarded(cx: &mut Context, run: &[Stmt]) -> Vec<Stmt> {
    let (mut loads, mut rest) = (Vec::new(), Vec::new());
    // The coordinates of each store so far, and the value that it left there.
    let mut written: Vec<(Vec<Expr>, Expr)> = Vec::new();
    let mut is_changed = false;
    for stmt in run {
        let Stmt::Store(store) = stmt else { continue };
        let resolve = |node: Expr| {
            if *node.op() != Op::Element(store.buffer.clone()) || node.args().iter().any(|at| at.has(Traits::READ)) {
                return node;
            }
            for (coordinates, value) in written.iter().rev() {
                let gaps: Vec<_> = coordinates.iter().zip(node.args()).map(|(a, b)| sub(a, b).as_i64()).collect();
                if gaps.iter().all(|gap| *gap == Some(0)) {
                    is_changed = true;
                    return value.clone();
                } else if !gaps.iter().any(|gap| gap.is_some_and(|gap| gap != 0)) {
                    return node;
                }
            }
            is_changed = true;
            let (symbol, ty) = (cx.symbols.fresh("early"), node.ty());
            loads.push(Stmt::Let(symbol.clone(), node));
            Expr::var(ty, &symbol)
        };
        let value = Rewriter::new(|expr| expr.has(Traits::READ), resolve).apply(&store.value);
        let symbol = cx.symbols.fresh("stored");
        let kept = Expr::var(value.ty(), &symbol);
        written.push((store.index.clone(), kept.clone()));
        rest.extend([Stmt::Let(symbol, value), Stmt::Store(kallitype_ir::Store { value: kept, ..store.clone() })]);
    }
    if is_changed { loads.into_iter().chain(rest).collect() } else { run.to_vec() }
}
