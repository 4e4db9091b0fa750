//! Stripes a buffer over the registers of a warp's lanes, which read one another's with shuffles.
//!
//! Runs of `step` elements along one dimension go to the lanes in turn. That is right only if each lane writes just its
//! own elements and each row of lanes reads just its own row's. A shuffle needs the lane that has the value to take
//! part, so it is a statement of its own, which [`super::guards`] makes every thread of the block run.

use kallitype_arith::{Linear, add, offset, scale, strip_hints};
use kallitype_ir::{Allocation, Expr, ExprMap, Loop, LoopKind, Op, Rewriter, Stmt, Traits, deep};

use super::buffers::{CountedLoop, PrivateArray};
use super::grid::Grid;
use crate::context::Context;
use crate::exprs::index_var;
use crate::walk::{any_stmt, constant_trip_count, elements_read_by, is_let, map_own_exprs};

const WARP: i64 = 32;
/// A lane may not know which of its registers another wants, so offers up to this many.
const MOST_OFFERED: usize = 8;

struct Stripes<'a> {
    cx: &'a mut Context,
    grid: &'a Grid,
    /// One lane's part.
    own: Allocation,
    dim: usize,
    step: i64,
    lanes: i64,
}

/// Where an element is kept.
struct Home {
    /// The lane that has it, unless that is this one.
    other_lane: Option<Expr>,
    /// Its coordinates in that lane's part.
    slot: Vec<Expr>,
}

/// A register that a lane offers in a shuffle.
struct Offer {
    /// Coordinates on which a row of lanes agrees.
    slot: Vec<Expr>,
    /// The condition on which this lane wants it.
    is_wanted: Expr,
}

/// How many lanes a row of threads has, if no row lies in two warps.
fn width(grid: &Grid) -> Option<i64> {
    let [lanes, rest @ ..] = grid.threads.extents.each_ref().map(Expr::as_i64);
    lanes.filter(|lanes| (1..=WARP).contains(lanes) && (WARP % lanes == 0 || rest == [Some(1); 2]))
}

/// Rewrites `scope` to use one lane's part of a buffer that rows do not share, and gives that part.
pub fn stripe(cx: &mut Context, grid: &Grid, row: Allocation, scope: &mut Vec<Stmt>) -> Option<Allocation> {
    let lanes = width(grid)?;
    let id = index_var(&grid.threads.ids[0]);
    let mut along = None;
    Stmt::visit_all(scope, &mut |stmt| match stmt {
        Stmt::Store(store) if store.buffer == row.buffer && along.is_none() => {
            along = store.index.iter().map(|at| Linear::of(at).coefficient(&id)).enumerate().find(|(_, by)| *by > 0);
        }
        _ => {}
    });
    let (dim, step) = along?;
    let mut own = row;
    let stripes_per_lane = (own.extents[dim].as_i64()? - 1) / step.checked_mul(lanes)? + 1;
    own.extents[dim] = Expr::index(stripes_per_lane * step);
    let mut stripes = Stripes { cx, grid, own, dim, step, lanes };
    stripes.list(scope)?;
    Some(stripes.own)
}

impl Stripes<'_> {
    fn id(&self, axis: usize) -> Expr {
        index_var(&self.grid.threads.ids[axis])
    }

    fn list(&mut self, body: &mut Vec<Stmt>) -> Option<()> {
        for mut stmt in std::mem::take(body) {
            let mut shuffles = Vec::new();
            match &stmt {
                Stmt::For(nest) if nest.kind == LoopKind::Vectorized => self.vector_loop(&mut stmt, &mut shuffles)?,
                _ => {
                    self.accesses(&mut stmt, &[], &mut shuffles)?;
                    self.within(&mut stmt, |this, inner| this.list(inner))?;
                }
            }
            let free = |stmt: &Stmt| if let Stmt::Allocate(it) = stmt { Some(it.buffer.clone()) } else { None };
            let frees: Vec<_> = shuffles.iter().filter_map(free).map(Stmt::Free).collect();
            body.extend(shuffles.into_iter().chain([stmt]).chain(frees));
        }
        Some(())
    }

    fn within(&mut self, stmt: &mut Stmt, mut work: impl FnMut(&mut Self, &mut Vec<Stmt>) -> Option<()>) -> Option<()> {
        let mark = self.cx.arith.mark();
        if let Stmt::For(nest) = stmt {
            self.cx.arith.assume_loop(&nest.var, &nest.begin, &nest.end);
        }
        let is_done = stmt.bodies_mut().all(|inner| deep(|| work(self, inner)).is_some());
        self.cx.arith.rewind(mark);
        is_done.then_some(())
    }

    /// The shuffles for all of a vector go before its loop, which must therefore not write what they fetch.
    fn vector_loop(&mut self, stmt: &mut Stmt, shuffles: &mut Vec<Stmt>) -> Option<()> {
        self.nested(stmt, &mut Vec::new(), shuffles)?;
        let buffer = &self.own.buffer;
        let whole = std::slice::from_ref(stmt);
        let writes = any_stmt(whole, |stmt| matches!(stmt, Stmt::Store(store) if store.buffer == *buffer));
        let binds = any_stmt(whole, is_let);
        (shuffles.is_empty() || !writes && !binds).then_some(())
    }

    fn nested(&mut self, stmt: &mut Stmt, loops: &mut Vec<CountedLoop>, shuffles: &mut Vec<Stmt>) -> Option<()> {
        self.accesses(stmt, loops, shuffles)?;
        let outside = loops.len();
        if let Stmt::For(nest) = stmt {
            constant_trip_count(nest)?;
            loops.push(CountedLoop::of(nest));
        }
        self.within(stmt, |this, body| {
            for inner in body {
                this.nested(inner, loops, shuffles)?;
            }
            Some(())
        })?;
        loops.truncate(outside);
        Some(())
    }

    /// Rewrites a statement's own accesses. The shuffles that they need, in all iterations of `loops`, join `shuffles`.
    fn accesses(&mut self, stmt: &mut Stmt, loops: &[CountedLoop], shuffles: &mut Vec<Stmt>) -> Option<()> {
        let buffer = self.own.buffer.clone();
        let mut values = ExprMap::default();
        for read in elements_read_by(stmt).into_iter().filter(|read| read.op().symbol() == Some(&buffer)) {
            let Home { other_lane, slot } = self.home_of(read.args())?;
            let value = match other_lane {
                None => read.with_args(slot),
                Some(lane) => {
                    let array = PrivateArray::new(self.cx, buffer.name(), read.ty(), loops);
                    let fill = loops.iter().rfold(array.write(self.fetch(&lane, &slot)?), unrolled);
                    shuffles.extend([Stmt::Allocate(array.allocation.clone()), fill]);
                    array.read()
                }
            };
            values.insert(read, value);
        }
        let replace = |expr: Expr| values.get(&expr).cloned().unwrap_or(expr);
        let mut rewriter = Rewriter::new(|expr| expr.has(Traits::READ), replace);
        map_own_exprs(stmt, |expr| rewriter.apply(expr));
        if let Stmt::Store(store) = stmt
            && store.buffer == buffer
        {
            let Home { other_lane: None, slot } = self.home_of(&store.index)? else { return None };
            store.index = slot;
        }
        Some(())
    }

    fn home_of(&mut self, index: &[Expr]) -> Option<Home> {
        if index.iter().any(|at| at.has(Traits::READ)) {
            return None;
        }
        let id = self.id(0);
        let arith = &mut self.cx.arith;
        let mut strip = strip_hints(Traits::LIKELY | Traits::PROMISE);
        let mut slot: Vec<_> = index.iter().map(|at| arith.simplify(&strip.apply(at))).collect();
        let step = Expr::index(self.step);
        let lanes = Expr::index(self.lanes);
        let run = arith.div(&slot[self.dim], &step);
        slot[self.dim] = add(&scale(&arith.div(&run, &lanes), self.step), &arith.rem(&slot[self.dim], &step));
        let lane = arith.rem(&run, &lanes);
        Some(Home { other_lane: (arith.simplify(&id) != lane).then_some(lane), slot })
    }

    /// What another lane has at some coordinates. Threads that do not want it evaluate this too.
    fn fetch(&mut self, lane: &Expr, slot: &[Expr]) -> Option<Expr> {
        let row = add(&self.id(1), &Expr::binary(Op::Mul, &self.id(2), &self.grid.threads.extents[1]));
        let thread = add(&scale(&row, self.lanes), lane);
        let mut value = None;
        for offer in self.offers(slot)? {
            let element = Expr::new(self.own.ty, Op::Element(self.own.buffer.clone()), offer.slot);
            let shuffled = Expr::new(self.own.ty, Op::InThread, [element, thread.clone()]);
            value = Some(match value {
                Some(others) => Expr::select(&offer.is_wanted, &shuffled, &others),
                None => shuffled,
            });
        }
        value
    }

    /// All that `slot` can be in the lanes of a row, if that is not too many.
    fn offers(&mut self, slot: &[Expr]) -> Option<Vec<Offer>> {
        let mut offers = vec![Offer { slot: Vec::new(), is_wanted: Expr::bool(true) }];
        for (coordinate, extent) in slot.iter().zip(&self.own.extents) {
            let (varying, agreed) = Linear::of(coordinate).split(|atom, _| atom.mentions(&self.grid.threads.ids[0]));
            let range = self.cx.arith.linear_range(&varying);
            if (range.high - range.low + 1).saturating_mul(offers.len() as i128) > MOST_OFFERED as i128 {
                return None;
            }
            for offer in std::mem::take(&mut offers) {
                for value in range.low..=range.high {
                    let at = agreed.clone().shifted(value as i64).to_index();
                    let capped = Expr::binary(Op::Min, &at, &offset(extent, -1));
                    let is_it = Expr::binary(Op::Eq, &varying.to_index(), &Expr::index(value as i64));
                    offers.push(Offer {
                        slot: [&offer.slot[..], &[Expr::binary(Op::Max, &capped, &Expr::index(0))]].concat(),
                        is_wanted: Expr::binary(Op::And, &offer.is_wanted, &is_it),
                    });
                }
            }
        }
        Some(offers)
    }
}

fn unrolled(stmt: Stmt, around: &CountedLoop) -> Stmt {
    Stmt::For(Loop::new(&around.var, &Expr::index(0), &around.extent, LoopKind::Unrolled, vec![stmt]))
}
