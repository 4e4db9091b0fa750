//! Tells from two accesses to a buffer whether they can only meet at an element when the same thread makes both.
//! Such accesses need no barrier between them, and a buffer that has no others can live in registers.

use kallitype_arith::{Linear, Range, Simplifier, gcd};
use kallitype_ir::{Combiner, Expr, LoopKind, Op, Stmt, StoreMode, Symbol, Traits};

use super::grid::Grid;
use crate::exprs::index_var;
use crate::walk::{elements_read_by, within};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
    Atomic(Combiner),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub buffer: Symbol,
    pub how: Use,
    pub coordinates: Vec<Coordinate>,
    /// For each thread axis, one more than the greatest id that makes the access.
    threads: [i128; 3],
}

#[derive(Clone, Debug, PartialEq)]
pub struct Coordinate {
    /// The terms that one thread never changes: multiples of thread ids, and what is fixed in the block.
    pub anchor: Linear,
    /// The range of the other terms.
    pub reach: Range,
    /// Whether those are constants once loops are unrolled.
    pub is_static: bool,
    patterns: [Option<ThreadPattern>; 3],
}

/// What a coordinate says about which thread makes the access: that it is
/// `step × id + base + jitter + a multiple of period`, for the id along one axis.
#[derive(Clone, Debug, PartialEq)]
struct ThreadPattern {
    step: i64,
    base: Linear,
    jitter: Range,
    period: i64,
}

impl ThreadPattern {
    /// Whether the coordinates can be equal only for equal ids, both below `threads`.
    fn agrees(&self, other: &Self, threads: i128) -> bool {
        let step = i128::from(self.step).abs();
        let jitter = self.jitter.hull(other.jitter);
        let wraps_late = |period: i64| period == 0 || i128::from(period) >= step.saturating_mul(threads);
        self.step == other.step
            && self.base == other.base
            && jitter.high - jitter.low < step
            && wraps_late(gcd(self.period, other.period))
    }
}

impl Access {
    /// Whether two different threads might make these accesses to one element.
    pub fn may_meet(&self, other: &Self) -> bool {
        self.may_meet_along(other, 0..3)
    }

    /// The same, for threads whose ids differ along one of `axes`.
    pub fn may_meet_along(&self, other: &Self, mut axes: std::ops::Range<usize>) -> bool {
        let same_id = |axis: usize| {
            let threads = self.threads[axis].max(other.threads[axis]);
            let agree = |(a, b): (&Coordinate, &Coordinate)| {
                a.patterns[axis].as_ref().zip(b.patterns[axis].as_ref()).is_some_and(|(a, b)| a.agrees(b, threads))
            };
            threads <= 1 || self.coordinates.iter().zip(&other.coordinates).any(agree)
        };
        self.buffer == other.buffer && !axes.all(same_id)
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.how != other.how || self.how == Use::Write) && self.may_meet(other)
    }
}

/// Collects the accesses to the buffers that `wanted` picks.
pub struct Accesses<'a, Wanted> {
    grid: &'a Grid,
    wanted: Wanted,
    pub unrolled: Vec<Symbol>,
    pub found: Vec<Access>,
}

impl<'a, Wanted: Fn(&Symbol) -> bool> Accesses<'a, Wanted> {
    pub fn new(grid: &'a Grid, wanted: Wanted) -> Self {
        Self { grid, wanted, unrolled: Vec::new(), found: Vec::new() }
    }

    /// Adds those of `stmt` and of the statements inside it.
    pub fn add_all(&mut self, arith: &mut Simplifier, stmt: &mut Stmt) {
        self.add_own(arith, stmt);
        if let Stmt::For(nest) = stmt
            && matches!(nest.kind, LoopKind::Unrolled | LoopKind::Vectorized)
        {
            self.unrolled.push(nest.var.clone());
        }
        within(arith, stmt, |arith, body| {
            for inner in body.iter_mut() {
                self.add_all(arith, inner);
            }
        });
    }

    pub fn add_own(&mut self, arith: &mut Simplifier, stmt: &Stmt) {
        for read in elements_read_by(stmt) {
            if let Op::Element(buffer) = read.op() {
                self.add(arith, buffer, Use::Read, read.args());
            }
        }
        if let Stmt::Store(store) = stmt {
            let how = if let StoreMode::Atomic(combiner) = store.mode { Use::Atomic(combiner) } else { Use::Write };
            self.add(arith, &store.buffer, how, &store.index);
        }
    }

    fn add(&mut self, arith: &mut Simplifier, buffer: &Symbol, how: Use, index: &[Expr]) {
        if !(self.wanted)(buffer) {
            return;
        }
        let axes = &self.grid.threads;
        let threads = [0, 1, 2].map(|axis| {
            let id = index_var(&axes.ids[axis]);
            (arith.range(&id).high + 1).min(arith.range(&axes.extents[axis]).high)
        });
        let coordinates = index.iter().map(|coordinate| self.coordinate(arith, coordinate, threads)).collect();
        let access = Access { buffer: buffer.clone(), how, coordinates, threads };
        if !self.found.contains(&access) {
            self.found.push(access);
        }
    }

    fn coordinate(&self, arith: &mut Simplifier, coordinate: &Expr, threads: [i128; 3]) -> Coordinate {
        let form = Linear::of(coordinate).unmarked();
        let (base, moving) = form.split(|atom, _| self.grid.is_fixed_in_block(atom));
        let patterns = [0, 1, 2].map(|axis| {
            let id = index_var(&self.grid.threads.ids[axis]);
            let step = Some(moving.coefficient(&id)).filter(|step| *step != 0)?;
            let span = i128::from(step).abs().saturating_mul(threads[axis]);
            let (coarse, jitter) = moving.clone().plus(&id, -step).split(|_, factor| i128::from(factor).abs() >= span);
            Some(ThreadPattern {
                step,
                base: base.clone(),
                jitter: arith.linear_range(&jitter),
                period: coarse.content(),
            })
        });
        let (ids, rest) = moving.split(|atom, _| atom.as_var().is_some_and(|var| self.grid.threads.ids.contains(var)));
        let varies =
            |expr: &Expr| expr.has(Traits::READ) || expr.as_var().is_some_and(|var| !self.unrolled.contains(var));
        let is_static = !rest.terms.iter().any(|(atom, _)| atom.any(varies));
        Coordinate { anchor: base.plus_linear(&ids, 1), reach: arith.linear_range(&rest), is_static, patterns }
    }
}
