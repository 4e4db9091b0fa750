//! Fetches a step ahead. Where each turn of a loop fills shared memory and then waits at a barrier, the loads for the
//! next turn go into registers just before that barrier, so that they are under way while this turn computes.

use kallitype_arith::{Linear, offset};
use kallitype_ir::{
    Allocation, Expr, ExprSet, Loop, LoopKind, Op, Partition, Rewriter, Stmt, Store, Symbol, Traits, Type, deep,
};
use rustc_hash::FxHashSet;

use super::grid::Grid;
use super::{elements_read, private_array};
use crate::context::Context;

/// How many registers a thread may spend on this in one loop.
const MOST_WORDS: u64 = 48;

pub fn fetch_ahead(cx: &mut Context, grid: &Grid, shared: &[Allocation], body: &mut Vec<Stmt>) {
    let mut changing = FxHashSet::default();
    Stmt::visit_all(body, &mut |stmt| match stmt {
        Stmt::Store(Store { buffer, .. }) | Stmt::Allocate(Allocation { buffer, .. }) => {
            changing.insert(buffer.clone());
        }
        _ => {}
    });
    Fetcher { cx, grid, shared, changing, loops: Vec::new(), arrays: Vec::new() }.list(body);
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
    fn list(&mut self, body: &mut Vec<Stmt>) {
        for mut stmt in std::mem::take(body) {
            stmt.bodies_mut().for_each(|inner| deep(|| self.list(inner)));
            let Stmt::For(nest @ Loop { kind: LoopKind::Serial, .. }) = &mut stmt else {
                body.push(stmt);
                continue;
            };
            let first = self.rotate(nest);
            let frees: Vec<_> = self.arrays.iter().map(|array| Stmt::Free(array.buffer.clone())).collect();
            body.extend(self.arrays.drain(..).map(Stmt::Allocate).chain(first).chain([stmt]).chain(frees));
        }
    }

    /// Gives the loads for the first turn.
    fn rotate(&mut self, nest: &mut Loop) -> Option<Stmt> {
        let barrier = nest.body.iter().position(|stmt| *stmt == Stmt::Barrier)?;
        let mut early = Vec::new();
        for stmt in nest.body[..barrier].iter_mut().take_while(|stmt| !matches!(stmt, Stmt::Let(..))) {
            let (mut late, arrays) = (stmt.clone(), self.arrays.len());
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
        let mut for_turn = |turn: Expr| {
            let (mut loads, values) = (early.clone(), [(nest.var.clone(), turn.clone())]);
            Stmt::map_exprs(&mut loads, |expr| self.cx.arith.substitute(expr, &values));
            Stmt::when(self.cx.arith.le(&offset(&turn, 1), &nest.end), loads)
        };
        let (first, next) = (for_turn(nest.begin.clone()), for_turn(offset(&Expr::var(Type::INDEX, &nest.var), 1)));
        nest.body.insert(barrier, next);
        self.separate_whole_tiles(nest);
        Some(first)
    }

    /// Gives the turns in which no edge cuts the block's tiles a copy of the body, which then needs no guards. All
    /// threads take the same side, so both may have barriers.
    fn separate_whole_tiles(&mut self, nest: &mut Loop) {
        let (grid, mut seen, mut whole) = (self.grid, ExprSet::default(), Expr::bool(true));
        let (var, last_block_id) = (&nest.var, grid.blocks.ids[0].id());
        let is_own = |part: &Expr| part.as_var().is_some_and(|it| it.id() > last_block_id && it != var);
        let rises = |(atom, factor): &(Expr, i64)| {
            *factor > 0 && atom.as_var().is_some_and(|it| it == var || grid.blocks.ids.contains(it))
        };
        Stmt::visit_all(&nest.body, &mut |stmt| {
            let Stmt::If { condition, .. } = stmt else { return };
            condition.visit_unseen(&mut seen, |part| {
                if let (Op::Min, [a, b]) = part.parts()
                    && part.ty() == Type::INDEX
                    && !part.has(Traits::READ)
                    && !part.any(is_own)
                    && let Some((end, edge)) =
                        [(a, b), (b, a)].into_iter().find(|(end, _)| Linear::of(end).unmarked().terms.iter().any(rises))
                {
                    let fits = self.cx.arith.le(end, edge);
                    whole = self.cx.arith.and(&whole, &fits);
                }
                true
            });
        });
        if !whole.is_const() && nest.partition != Partition::Never {
            let (condition, cut) = (Expr::unary(Op::Likely, &whole), std::mem::take(&mut nest.body));
            nest.body = vec![Stmt::If { condition, then: cut.clone(), otherwise: cut }];
        }
    }

    /// Makes `stmt` take what it loads from new arrays, and gives the statements that fill those.
    fn split(&mut self, stmt: &mut Stmt) -> Option<Vec<Stmt>> {
        let reads = elements_read(stmt);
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
        let (mut outermost, mut loads) = (Vec::new(), Vec::new());
        store.value.visit(|part| {
            let is_read = matches!(part.op(), Op::Element(_));
            outermost.extend(is_read.then(|| part.clone()));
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
