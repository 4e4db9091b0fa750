//! Takes tail guards out of a kernel's tiles. Each is a branch, across which loads can be neither shared nor overlapped.
//!
//! ```text
//! unrolled i in 0..4 { if 4 * t + i < n { own[i] = shared[4 * t + i] } }
//! ```
//!
//! loses its guard if `shared` is large enough, since no one reads the junk that `own` then gets.

use kallitype_arith::{Linear, Simplifier, conjuncts, offset};
use kallitype_ir::{Allocation, DeviceApi, Expr, ExprSet, LoopKind, Op, Stmt, Store, Symbol, Traits, Type, deep};
use rustc_hash::FxHashMap;

use super::grid::Grid;
use crate::exprs::all_of;
use crate::walk::{elements_read_by, is_collective, is_guard, is_or_contains, within};

/// That a coordinate of a buffer, plus what is fixed in a thread, is at most zero.
#[derive(Clone, PartialEq)]
struct Limit {
    buffer: Symbol,
    dim: usize,
    rest: Linear,
}

struct Tails<'a> {
    grid: &'a Grid,
    private: FxHashMap<Symbol, Vec<Expr>>,
    shared: &'a [Allocation],
}

/// If every store to a private buffer keeps a coordinate below some limit, nothing needs the elements past it. They
/// may then hold junk, provided that computing it stays within the kernel's own buffers.
pub fn drop_guards(arith: &mut Simplifier, grid: &Grid, shared: &[Allocation], body: &mut [Stmt]) {
    let mut tails = Tails { grid, private: FxHashMap::default(), shared };
    let mut repeated = Vec::new();
    Stmt::visit_all(body, &mut |stmt| {
        if let Stmt::Allocate(Allocation { buffer, extents, .. }) = stmt
            && tails.private.insert(buffer.clone(), extents.clone()).is_some()
        {
            repeated.push(buffer);
        }
    });
    tails.private.retain(|buffer, _| !repeated.contains(&buffer));

    let mut limits = Vec::new();
    Stmt::visit_all(body, &mut |stmt| {
        if let Stmt::If { condition, then, .. } = stmt {
            for limit in conjuncts(condition).iter().filter_map(|part| tails.limit(part, then)) {
                if !limits.contains(&limit) {
                    limits.push(limit);
                }
            }
        }
    });
    if limits.is_empty() {
        return;
    }
    each_in_context(arith, body, &mut |arith, stmt| {
        if let Stmt::Store(Store { buffer, index, .. }) = stmt {
            limits.retain(|it| it.buffer != *buffer || arith.at_most_zero(&it.rest.clone().plus(&index[it.dim], 1)));
        }
    });
    each_in_context(arith, body, &mut |arith, stmt| {
        let Stmt::If { condition, then, otherwise } = stmt else { return };
        let (spare, needed): (Vec<_>, Vec<_>) = conjuncts(condition)
            .into_iter()
            .partition(|part| tails.limit(part, then).is_some_and(|limit| limits.contains(&limit)));
        if !spare.is_empty() && otherwise.is_empty() && tails.stays_inside(arith, then) {
            let needed = all_of(arith, &needed);
            *condition = if *condition.op() == Op::Likely { Expr::unary(Op::Likely, &needed) } else { needed };
        }
    });
}

/// Where no edge cuts a block's tiles, runs a copy of `body` that then needs no guards. That may depend on the `iteration`
/// of a loop around it. Barriers stay outside both copies, since PoCL gets those on two sides of a branch wrong.
/// Only a CUDA loop is copied whole, so that it becomes one loop over whole tiles and one over the rest.
pub fn separate_whole_tiles(arith: &mut Simplifier, grid: &Grid, iteration: Option<&Symbol>, body: &mut Vec<Stmt>) {
    let whole = tiles_are_whole(arith, grid, iteration, body);
    if whole.is_const() {
        return;
    }
    let condition = Expr::unary(Op::Likely, &whole);
    if iteration.is_some() && grid.api == DeviceApi::Cuda {
        *body = vec![Stmt::If { condition, then: body.clone(), otherwise: std::mem::take(body) }];
    } else {
        copy_between_barriers(&condition, iteration.is_some(), body);
    }
}

/// Unless `always`, only what has guards in unrolled loops is worth a copy.
fn copy_between_barriers(condition: &Expr, always: bool, body: &mut Vec<Stmt>) {
    let has = |stmt: &Stmt, test: &dyn Fn(&Stmt) -> bool| is_or_contains(stmt, |it| test(it));
    let is_plain = |stmt: &Stmt| matches!(stmt, Stmt::For(_) | Stmt::If { .. }) && !has(stmt, &is_collective);
    let unrolls_guards =
        |it: &Stmt| matches!(it, Stmt::For(nest) if nest.kind == LoopKind::Unrolled && has(it, &is_guard));
    for run in std::mem::take(body).chunk_by(|a, b| is_plain(a) && is_plain(b)) {
        let mut run = run.to_vec();
        if !is_plain(&run[0]) {
            for inner in run[0].bodies_mut() {
                deep(|| copy_between_barriers(condition, always, inner));
            }
        } else if always || run.iter().any(|stmt| has(stmt, &unrolls_guards)) {
            run = vec![Stmt::If { condition: condition.clone(), then: run.clone(), otherwise: run }];
        }
        body.append(&mut run);
    }
}

fn tiles_are_whole(arith: &mut Simplifier, grid: &Grid, iteration: Option<&Symbol>, body: &[Stmt]) -> Expr {
    let mut seen = ExprSet::default();
    let mut whole = Expr::bool(true);
    let is_own =
        |part: &Expr| part.as_var().is_some_and(|it| it.id() > grid.blocks.ids[0].id() && Some(it) != iteration);
    let rises = |(atom, factor): &(Expr, i64)| {
        *factor > 0 && atom.as_var().is_some_and(|it| Some(it) == iteration || grid.blocks.ids.contains(it))
    };
    Stmt::visit_all(body, &mut |stmt| {
        let Stmt::If { condition, .. } = stmt else { return };
        condition.visit_unseen(&mut seen, |part| {
            if let (Op::Min, [a, b]) = part.parts()
                && part.ty() == Type::INDEX
                && !part.has(Traits::READ)
                && !part.any(is_own)
                && let Some((end, edge)) =
                    [(a, b), (b, a)].into_iter().find(|(end, _)| Linear::of(end).unmarked().terms.iter().any(rises))
            {
                let fits = arith.le(end, edge);
                whole = arith.and(&whole, &fits);
            }
            true
        });
    });
    whole
}

impl Tails<'_> {
    /// The limit that `condition` stands for in every store of `body`.
    fn limit(&self, condition: &Expr, body: &[Stmt]) -> Option<Limit> {
        let (Op::Le, [a, b]) = condition.parts() else { return None };
        let excess = (a.ty() == Type::INDEX).then(|| Linear::difference(a, b).unmarked())?;
        let is_fixed = |atom: &Expr| atom.newest() <= self.grid.threads.ids[0].id() && !atom.has(Traits::READ);
        let of = |Store { buffer, index, .. }: &Store| {
            self.private.get(buffer)?;
            index.iter().enumerate().find_map(|(dim, at)| {
                let rest = excess.clone().plus(at, -1).unmarked();
                let limit = Limit { buffer: buffer.clone(), dim, rest };
                (!is_fixed(at) && limit.rest.terms.iter().all(|(atom, _)| is_fixed(atom))).then_some(limit)
            })
        };
        let mut all = Vec::new();
        Stmt::visit_all(body, &mut |stmt| match stmt {
            Stmt::Store(store) => all.push(of(store)),
            Stmt::For(_) | Stmt::If { .. } => {}
            _ => all.push(None),
        });
        all.dedup();
        all.pop().filter(|_| all.is_empty())?
    }

    /// Whether `body` touches only elements of the kernel's own buffers, whichever of its conditions hold.
    fn stays_inside(&self, arith: &mut Simplifier, body: &[Stmt]) -> bool {
        body.iter().all(|stmt| {
            let reads = elements_read_by(stmt);
            let written = if let Stmt::Store(store) = stmt { Some((&store.buffer, &store.index[..])) } else { None };
            let mut accesses = reads.iter().filter_map(|read| Some((read.op().symbol()?, read.args()))).chain(written);
            let mark = arith.mark();
            let own = accesses.all(|(buffer, index)| self.is_inside(arith, buffer, index));
            if let Stmt::For(nest) = stmt {
                arith.assume_loop(&nest.var, &nest.begin, &nest.end);
            }
            let all = own && stmt.bodies().all(|inner| self.stays_inside(arith, inner));
            arith.rewind(mark);
            all
        })
    }

    fn is_inside(&self, arith: &mut Simplifier, buffer: &Symbol, index: &[Expr]) -> bool {
        let shared = || self.shared.iter().find(|it| it.buffer == *buffer).map(|it| &it.extents);
        self.private.get(buffer).or_else(shared).is_some_and(|extents| {
            index.iter().zip(extents).all(|(at, extent)| {
                !at.has(Traits::READ | Traits::PROMISE)
                    && arith.proves_le(&Expr::index(0), at)
                    && arith.proves_le(at, &offset(extent, -1))
            })
        })
    }
}

/// Shows `see` each statement, parents first, with what is known where it stands assumed.
fn each_in_context(arith: &mut Simplifier, body: &mut [Stmt], see: &mut impl FnMut(&mut Simplifier, &mut Stmt)) {
    for stmt in body {
        see(arith, stmt);
        within(arith, stmt, |arith, inner| {
            each_in_context(arith, inner, see);
        });
    }
}
