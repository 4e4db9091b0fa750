//! Walks the nest, and moves each limit that it can out of a loop and into its bounds.

use kallitype_arith::{conjuncts, offset};
use kallitype_ir::{
    Allocation, Combiner, Expr, Loop, LoopKind, Memory, Op, Result, Stmt, Store, StoreMode, Symbol, Traits, Type, deep,
    error,
};

use super::limit::Limit;
use super::path::{Path, inside};
use super::runs::{may_change_in, with_unclamped_form};
use crate::context::Context;
use crate::exprs::index_var;
use crate::walk::{any_stmt, is_gpu_loop};

/// A loop this long may be one that only its guards end.
const ENDLESS: i64 = 1 << 16;

pub fn trim_ragged_loops(cx: &mut Context, body: &mut Vec<Stmt>) -> Result<()> {
    trim_all(cx, body);
    let mut endless = None;
    Stmt::edit_all(body, &mut |stmt| {
        if let Stmt::For(nest) = stmt
            && computes_its_own_end(nest)
        {
            endless = Some(nest.var.clone());
        }
    });
    let Some(var) = endless else { return Ok(()) };
    let advice = "give that Func a place with compute_root, or clamp the extent";
    Err(cx.remarks.blame(&var, error!(Schedule, "{var} ends where a Func says that is computed inside it; {advice}")))
}

/// Whether a loop of billions of iterations has a limit that each of them computes again.
fn computes_its_own_end(nest: &Loop) -> bool {
    let is_limit = |test: &Expr| {
        let is_endless = |limit: Limit| nest.end.as_i64() >= Some((1 << 30) / limit.position.step);
        Limit::of(test, &nest.var).is_some_and(is_endless) && may_change_in(test, &nest.body)
    };
    let is_inside =
        |stmt: &Stmt| matches!(stmt, Stmt::If { condition, .. } if conjuncts(condition).iter().any(is_limit));
    nest.end.as_i64() >= Some(ENDLESS)
        && any_stmt(&nest.body, |stmt| matches!(stmt, Stmt::Allocate(_)))
        && any_stmt(&nest.body, is_inside)
}

fn trim_all(cx: &mut Context, body: &mut [Stmt]) {
    for stmt in body {
        match stmt {
            Stmt::For(nest @ Loop { kind: LoopKind::Serial | LoopKind::Parallel, .. }) => {
                if let Some(trimmed) = deep(|| trim(cx, nest)) {
                    *stmt = trimmed;
                }
            }
            other => other.bodies_mut().for_each(|inner| deep(|| trim_all(cx, inner))),
        }
    }
}

/// Trims the loops in `nest`, and gives what is to replace it if it is ragged itself.
fn trim(cx: &mut Context, nest: &mut Loop) -> Option<Stmt> {
    let mut body = Vec::new();
    let mut ends = Vec::new();
    let mut untested = Vec::new();
    let path = Path::through(&nest.body);
    if let Some(path) = path.as_ref().filter(|_| nest.end.as_i64() >= Some(ENDLESS)) {
        path.narrow(&mut cx.arith, &nest.var, &mut nest.begin, &mut nest.end);
    }
    for (path, test) in
        path.iter().flat_map(|path| path.condition.into_iter().flat_map(conjuncts).map(move |test| (path, test)))
    {
        let limit = Limit::of(&test, &nest.var).filter(|_| !may_change_in(&test, &nest.body));
        let end = limit.as_ref().and_then(|limit| Some((limit.is_lower, bind_end(cx, nest, path, limit, &mut body)?)));
        if end.is_none() || !path.around.is_empty() || limit.is_some_and(|limit| limit.position.shift.is_some()) {
            untested.push(test);
        }
        ends.extend(end);
    }
    let (Some(path), false) = (path, ends.is_empty()) else {
        trim_all(cx, &mut nest.body);
        return None;
    };
    let inner = path.scope();
    let runs = cx.arith.le(&offset(&nest.begin, 1), &nest.end);
    for (is_lower, end) in ends {
        let (side, op) = if is_lower { (&mut nest.begin, Op::Max) } else { (&mut nest.end, Op::Min) };
        *side = cx.arith.binary(op, side, &index_var(&end));
    }
    if let [Stmt::If { condition, .. }] = &mut nest.body[..]
        && condition.has(Traits::READ)
    {
        *condition = untested.into_iter().reduce(|a, b| Expr::binary(Op::And, &a, &b)).unwrap_or(Expr::bool(true));
    }
    trim_all(cx, &mut nest.body);
    let is_fixed = |test: &Expr| !may_change_in(test, &nest.body) && !inner.iter().any(|(var, _)| test.mentions(var));
    if any_stmt(&nest.body, |stmt| is_gpu_loop(stmt) || matches!(stmt, Stmt::Let(..))) {
        body.push(Stmt::For(nest.clone()));
    } else {
        let has_any = cx.arith.le(&offset(&nest.begin, 1), &nest.end);
        body.push(Stmt::when(
            has_any,
            vec![with_unclamped_form(&mut cx.arith, &mut cx.symbols, nest.clone(), &inner, &is_fixed)],
        ));
    }
    Some(Stmt::when(runs, body))
}

/// Adds to `out` what binds a variable to the end that `limit` gives `nest`.
fn bind_end(cx: &mut Context, nest: &Loop, path: &Path, limit: &Limit, out: &mut Vec<Stmt>) -> Option<Symbol> {
    let mut end = limit.solved(&mut cx.arith, nest, &path.scope());
    let data: Vec<&Expr> = limit.position.shift.iter().chain([&limit.limit]).collect();
    let around = path.needed_for(&data, &end, &nest.var, cx.arith.last_argument)?;
    let mut ending = None;
    if !around.is_empty() {
        let buffer = cx.symbols.fresh("furthest");
        let (nearest, combiner) =
            if limit.is_lower { (&nest.end, Combiner::Min) } else { (&nest.begin, Combiner::Max) };
        let combined = Store { mode: StoreMode::Combine(combiner), ..Store::plain(&buffer, Vec::new(), end) };
        out.extend([
            Stmt::Allocate(Allocation {
                buffer: buffer.clone(),
                ty: Type::I32,
                extents: Vec::new(),
                memory: Memory::Auto,
            }),
            Stmt::Store(Store::plain(&buffer, Vec::new(), nearest.cast(Type::I32))),
            inside(around, Stmt::Store(combined)),
        ]);
        end = Expr::new(Type::I32, Op::Element(buffer.clone()), []);
        ending = Some(Stmt::Free(buffer));
    }
    let symbol = cx.symbols.fresh(if limit.is_lower { "first" } else { "end" });
    out.push(Stmt::Let(symbol.clone(), end.cast(Type::INDEX)));
    out.extend(ending);
    Some(symbol)
}
