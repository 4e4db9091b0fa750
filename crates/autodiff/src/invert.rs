//! Solves coordinates for loop variables, which turns a scatter into a gather.

use kallitype_arith::{Linear, Range, Simplifier, add, offset, scale, sub};
use kallitype_ir::{Expr, Interval, Op, Symbol, Traits};

use crate::build::Limit;
use crate::index::{Loop, extent, mentions_any, span};

/// Guesses at extents that are not constant. They decide only which variable is solved for.
const PURE_EXTENT: i64 = 1 << 10;
const REDUCTION_EXTENT: i64 = 1 << 7;
/// With a longer stride, too much of a gather would find nothing.
const MAX_EMPTY_STRIDE: i64 = 8;
/// How many nested divisions are undone in one coordinate.
const MAX_SPLITS: usize = 3;

/// All the iterations of some loops at which coordinates have the values of some target variables.
#[derive(Clone)]
pub struct Inverse {
    /// The loops that remain.
    pub free: Vec<Loop>,
    /// Each original variable, in terms of `free` and the targets.
    pub values: Vec<(Symbol, Expr)>,
    /// An iteration counts only if it keeps these.
    pub limits: Vec<Limit>,
    /// The coordinates that are not solved, which may be anything.
    pub unsolved: Vec<Option<Expr>>,
}

fn point(index: &Expr) -> Interval {
    Interval { min: index.clone(), max: index.clone() }
}

fn guess_extent(each: &Loop) -> i64 {
    extent(&each.range).as_i64().unwrap_or(if each.is_pure { PURE_EXTENT } else { REDUCTION_EXTENT })
}

impl Inverse {
    pub fn new(arith: &mut Simplifier, loops: &[Loop], at: &[Expr], targets: &[Expr]) -> Self {
        let values = loops.iter().map(|each| (each.symbol.clone(), each.var())).collect();
        let unsolved = at.iter().cloned().map(Some).collect();
        let mut inverse = Self { free: loops.to_vec(), values, limits: Vec::new(), unsolved };
        let mark = arith.mark();
        for each in loops {
            inverse.fix_if_single(arith, each);
        }
        // Coordinates with few variables leave no choice, so they go first.
        loop {
            let count = |index: &Expr| inverse.free.iter().filter(|each| index.mentions(&each.symbol)).count();
            let open =
                inverse.unsolved.iter().enumerate().filter_map(|(dim, index)| Some((count(index.as_ref()?), dim)));
            let mut open: Vec<_> = open.collect();
            open.sort_unstable();
            match open.into_iter().find_map(|(_, dim)| inverse.clone().solve(arith, dim, &targets[dim])) {
                Some(further) => inverse = further,
                None => break,
            }
        }
        arith.rewind(mark);
        inverse
    }

    /// Makes the unsolved coordinates into limits, so that only the iterations that hit the targets count.
    pub fn test_unsolved(&mut self, targets: &[Expr]) {
        let tests =
            self.unsolved.iter_mut().zip(targets).filter_map(|(index, target)| Some(sub(&index.take()?, target)));
        self.limits.extend(tests.map(|difference| (difference, point(&Expr::index(0)))));
    }

    /// Replaces variables, all at once.
    pub fn substitute(&mut self, arith: &mut Simplifier, values: &[(Symbol, Expr)]) {
        let known =
            self.values.iter_mut().map(|(_, value)| value).chain(self.limits.iter_mut().map(|(index, _)| index));
        for index in known.chain(self.unsolved.iter_mut().flatten()) {
            *index = arith.substitute(index, values);
        }
    }

    fn eliminate(&mut self, arith: &mut Simplifier, each: &Loop, value: Expr) {
        self.free.retain(|other| other.symbol != each.symbol);
        self.limits.extend((!each.is_pure).then(|| (value.clone(), each.range.clone())));
        self.substitute(arith, &[(each.symbol.clone(), value)]);
    }

    fn fix_if_single(&mut self, arith: &mut Simplifier, each: &Loop) {
        if each.range.min == each.range.max {
            self.eliminate(arith, each, each.range.min.clone());
        }
    }

    /// Adds a loop just inside the free loop `beside`.
    fn insert(&mut self, new: &Loop, beside: &Loop) {
        let at = self.free.iter().position(|each| each.symbol == beside.symbol).unwrap_or(0);
        self.free.insert(at, new.clone());
    }

    fn loop_of(&self, atom: &Expr) -> Option<&Loop> {
        self.free.iter().find(|each| atom.as_var() == Some(&each.symbol))
    }

    fn solve(mut self, arith: &mut Simplifier, dim: usize, target: &Expr) -> Option<Self> {
        for _ in 0..MAX_SPLITS {
            if !self.split(arith, dim) {
                break;
            }
        }
        let form = Linear::of(&self.unsolved[dim].take()?);
        let variables: Vec<(Loop, i64)> =
            form.terms.iter().filter_map(|(atom, factor)| Some((self.loop_of(atom)?.clone(), *factor))).collect();
        let reach = |(each, factor): &(Loop, i64)| guess_extent(each).saturating_mul(factor.abs());
        let widest = variables.iter().max_by_key(|variable| reach(variable))?;
        let (pivot, stride) = (&widest.0, widest.1.abs());
        for (atom, factor) in
            form.terms.iter().filter(|(atom, _)| atom.as_var().is_none() && mentions_any(atom, &self.free))
        {
            let size = span(arith, atom, &self.free).and_then(|range| arith.constant_max(&extent(&range)))?;
            if atom.has(Traits::READ)
                || atom.mentions(&pivot.symbol)
                || size.saturating_mul(factor.abs()) > reach(widest)
            {
                return None;
            }
        }

        let mut wanted = Linear::of(target).plus_linear(&form, -1).plus(&pivot.var(), widest.1);
        let fine = variables.iter().find(|(_, factor)| stride > 1 && factor.abs() == 1);
        let Some((fine, sign)) = fine else {
            let (wanted, divisor) = (wanted.to_index(), Expr::index(stride));
            self.limits.push((arith.rem(&wanted, &divisor), point(&Expr::index(0))));
            let value = scale(&arith.div(&wanted, &divisor), widest.1.signum());
            self.eliminate(arith, pivot, value);
            return (stride <= MAX_EMPTY_STRIDE).then_some(self);
        };
        // Of the values of the fine variable, only one in each `stride` can hit the target.
        let least = scale(if *sign > 0 { &fine.range.min } else { &fine.range.max }, *sign);
        wanted = wanted.plus(&fine.var(), *sign).plus(&least, -1);
        let (wanted, divisor) = (wanted.to_index(), Expr::index(stride));
        let phase = Loop::reduction(Expr::index(0), arith.div(&offset(&extent(&fine.range), -1), &divisor));
        self.insert(&phase, fine);
        let fine_value = Linear::of(&arith.rem(&wanted, &divisor)).plus(&least, 1).plus(&phase.var(), stride);
        let pivot_value = scale(&sub(&arith.div(&wanted, &divisor), &phase.var()), widest.1.signum());
        self.eliminate(arith, fine, fine_value.times(*sign).to_index());
        self.eliminate(arith, pivot, pivot_value);
        self.fix_if_single(arith, &phase);
        Some(self)
    }

    /// Where the coordinate divides a variable by a constant, replaces that by a quotient and a remainder.
    fn split(&mut self, arith: &mut Simplifier, dim: usize) -> bool {
        let form = self.unsolved[dim].as_ref().map(Linear::of).unwrap_or_default();
        let divided = |(atom, _): &(Expr, i64)| {
            let (Op::Div | Op::Mod, [dividend, divisor]) = atom.parts() else { return None };
            let (dividend, divisor) = (Linear::of(dividend), divisor.as_i64().filter(|_| !atom.has(Traits::READ))?);
            let variables = dividend.terms.iter().filter_map(|(atom, _)| self.loop_of(atom));
            let each = variables
                .filter(|each| each.is_pure || guess_extent(each) > divisor)
                .max_by_key(|each| guess_extent(each))?;
            let rest = dividend.plus(&each.var(), -1).to_index();
            Some((each.clone(), divisor, if crate::index::is_uniform(&rest) { rest } else { Expr::index(0) }))
        };
        let Some((each, divisor, shift)) = form.terms.iter().find_map(divided) else { return false };
        let [min, max] =
            [&each.range.min, &each.range.max].map(|end| arith.div(&add(end, &shift), &Expr::index(divisor)));
        let remainder = Loop::reduction(Expr::index(0), Expr::index(divisor - 1));
        // The limit on the variable itself covers the quotient.
        let quotient = Loop::pure("", &Interval { min, max });
        arith.assume_range(&remainder.var(), Range::new(0, divisor - 1));
        self.insert(&remainder, &each);
        self.insert(&quotient, &each);
        let value = Linear::of(&remainder.var()).plus(&quotient.var(), divisor).plus(&shift, -1);
        self.eliminate(arith, &each, value.to_index());
        true
    }
}
