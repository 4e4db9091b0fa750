//! Solves coordinates for loop variables, which turns a scatter into a gather.
//!
//! A scatter cannot be vectorised or run in parallel, and a gather can.
//!
//! ```text
//! for x { for r in 0..3 { d_a(x + r) += d_out(x) * k(r) } }
//! ```
//!
//! is solved for `x = t - r`, and so becomes
//!
//! ```text
//! for t { for r in 0..3 { d_a(t) += d_out(t - r) * k(r) } }
//! ```

use kallitype_arith::{Linear, Range, Simplifier, add, offset, scale, sub};
use kallitype_ir::{Expr, Interval, Op, Symbol, Traits};

use crate::build::Limit;
use crate::index::{Loop, Substitution, extent, is_uniform, mentions_any, span};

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
    pub values: Substitution,
    /// An iteration counts only if it keeps these.
    pub limits: Vec<Limit>,
    /// The coordinates that are not solved, which may be anything.
    pub unsolved: Vec<Option<Expr>>,
}

/// A loop variable that is a term of a coordinate.
struct Variable {
    of: Loop,
    coefficient: i64,
}

/// `(variable + shift) / divisor` or `(variable + shift) % divisor`, in a coordinate.
struct Division {
    variable: Loop,
    shift: Expr,
    divisor: i64,
}

impl Inverse {
    /// Solves `at = targets` for as many of `loops` as it can.
    pub fn new(arith: &mut Simplifier, loops: &[Loop], at: &[Expr], targets: &[Expr]) -> Self {
        let mut inverse = Self {
            free: loops.to_vec(),
            values: loops.iter().map(|each| (each.symbol.clone(), each.var())).collect(),
            limits: Vec::new(),
            unsolved: at.iter().cloned().map(Some).collect(),
        };
        let mark = arith.mark();
        for each in loops {
            inverse.eliminate_if_single(arith, each);
        }
        while let Some(further) = inverse.solve_one_more(arith, targets) {
            inverse = further;
        }
        arith.rewind(mark);
        inverse
    }

    /// Makes the unsolved coordinates into limits, so that only the iterations that hit the targets count.
    pub fn test_unsolved(&mut self, targets: &[Expr]) {
        for (index, target) in self.unsolved.iter_mut().zip(targets) {
            if let Some(index) = index.take() {
                self.limits.push(Limit::zero(sub(&index, target)));
            }
        }
    }

    /// Replaces variables, all at once.
    pub fn substitute(&mut self, arith: &mut Simplifier, values: &[(Symbol, Expr)]) {
        for (_, value) in &mut self.values {
            *value = arith.substitute(value, values);
        }
        for limit in &mut self.limits {
            limit.index = arith.substitute(&limit.index, values);
        }
        for index in self.unsolved.iter_mut().flatten() {
            *index = arith.substitute(index, values);
        }
    }

    /// Coordinates with few variables leave no choice, so they go first.
    fn solve_one_more(&self, arith: &mut Simplifier, targets: &[Expr]) -> Option<Self> {
        let variable_count = |index: &Expr| self.free.iter().filter(|each| index.mentions(&each.symbol)).count();
        let mut dims: Vec<usize> = (0..self.unsolved.len()).filter(|dim| self.unsolved[*dim].is_some()).collect();
        dims.sort_by_key(|dim| self.unsolved[*dim].as_ref().map(variable_count));
        dims.into_iter().find_map(|dim| self.clone().solve(arith, dim, &targets[dim]))
    }

    /// Solves one coordinate for its *pivot*: the variable that moves it furthest.
    fn solve(mut self, arith: &mut Simplifier, dim: usize, target: &Expr) -> Option<Self> {
        for _ in 0..MAX_SPLITS {
            let Some(division) = self.find_division(dim) else { break };
            self.split(arith, &division);
        }
        let coordinate = Linear::of(&self.unsolved[dim].take()?);
        let mut variables = Vec::new();
        for (atom, coefficient) in &coordinate.terms {
            if let Some(each) = self.loop_of(atom) {
                variables.push(Variable { of: each.clone(), coefficient: *coefficient });
            }
        }
        let pivot = variables.iter().max_by_key(|variable| variable.reach())?;
        if !self.dominates(arith, pivot, &coordinate) {
            return None;
        }

        // The value that the pivot's term must have.
        let wanted = Linear::of(target).plus_linear(&coordinate, -1).plus(&pivot.of.var(), pivot.coefficient);
        let stride = pivot.coefficient.abs();
        let is_unit = |variable: &&Variable| {
            let mentions = coordinate.terms.iter().filter(|(atom, _)| atom.mentions(&variable.of.symbol));
            variable.coefficient.abs() == 1 && mentions.count() == 1
        };
        if stride > 1
            && let Some(unit) = variables.iter().find(is_unit)
        {
            self.eliminate_pair(arith, pivot, unit, wanted);
            return Some(self);
        }
        let wanted = wanted.to_index();
        let divisor = Expr::index(stride);
        self.limits.push(Limit::zero(arith.rem(&wanted, &divisor)));
        let value = scale(&arith.div(&wanted, &divisor), pivot.coefficient.signum());
        self.eliminate(arith, &pivot.of, value);
        (stride <= MAX_EMPTY_STRIDE).then_some(self)
    }

    /// Whether the non-linear terms of `coordinate` depend neither on data nor on `pivot`, and move it no further.
    fn dominates(&self, arith: &mut Simplifier, pivot: &Variable, coordinate: &Linear) -> bool {
        for (atom, coefficient) in &coordinate.terms {
            if atom.as_var().is_some() || !mentions_any(atom, &self.free) {
                continue;
            }
            let size = span(arith, atom, &self.free).and_then(|range| arith.constant_max(&extent(&range)));
            let is_small = size.is_some_and(|size| size.saturating_mul(coefficient.abs()) <= pivot.reach());
            if !is_small || atom.has(Traits::READ) || atom.mentions(&pivot.of.symbol) {
                return false;
            }
        }
        true
    }

    /// Solves a coordinate such as `2 * x + r` for both variables. Of the values of `unit`, only one in each stride of
    /// `pivot` can hit the target, so a shorter loop over those takes its place.
    fn eliminate_pair(&mut self, arith: &mut Simplifier, pivot: &Variable, unit: &Variable, wanted: Linear) {
        let stride = pivot.coefficient.abs();
        let divisor = Expr::index(stride);
        let sign = unit.coefficient;
        let least = scale(if sign > 0 { &unit.of.range.min } else { &unit.of.range.max }, sign);
        let wanted = wanted.plus(&unit.of.var(), sign).plus(&least, -1).to_index();
        let phase = Loop::reduction(Expr::index(0), arith.div(&offset(&extent(&unit.of.range), -1), &divisor));
        self.insert_inside(&phase, &unit.of);

        let unit_term = Linear::of(&arith.rem(&wanted, &divisor)).plus(&least, 1).plus(&phase.var(), stride);
        let pivot_value = scale(&sub(&arith.div(&wanted, &divisor), &phase.var()), pivot.coefficient.signum());
        self.eliminate(arith, &unit.of, unit_term.times(sign).to_index());
        self.eliminate(arith, &pivot.of, pivot_value);
        self.eliminate_if_single(arith, &phase);
    }

    /// A term of a coordinate that divides a variable by a constant.
    fn find_division(&self, dim: usize) -> Option<Division> {
        let coordinate = Linear::of(self.unsolved[dim].as_ref()?);
        coordinate.terms.iter().find_map(|(atom, _)| self.as_division(atom))
    }

    fn as_division(&self, atom: &Expr) -> Option<Division> {
        let (Op::Div | Op::Mod, [dividend, divisor]) = atom.parts() else { return None };
        if atom.has(Traits::READ) {
            return None;
        }
        let divisor = divisor.as_i64()?;
        let dividend = Linear::of(dividend);
        let variables = dividend.terms.iter().filter_map(|(atom, _)| self.loop_of(atom));
        let long_variables = variables.filter(|each| each.is_pure || guess_extent(each) > divisor);
        let variable = long_variables.max_by_key(|each| guess_extent(each))?.clone();
        let rest = dividend.plus(&variable.var(), -1).to_index();
        let shift = if is_uniform(&rest) { rest } else { Expr::index(0) };
        Some(Division { variable, shift, divisor })
    }

    /// Replaces a divided variable by a quotient and a remainder, which makes the coordinate linear.
    fn split(&mut self, arith: &mut Simplifier, Division { variable, shift, divisor }: &Division) {
        let min = arith.div(&add(&variable.range.min, shift), &Expr::index(*divisor));
        let max = arith.div(&add(&variable.range.max, shift), &Expr::index(*divisor));
        let remainder = Loop::reduction(Expr::index(0), Expr::index(divisor - 1));
        // The limit on the variable itself covers the quotient.
        let quotient = Loop::pure("", &Interval { min, max });
        arith.assume_range(&remainder.var(), Range::new(0, divisor - 1));
        self.insert_inside(&remainder, variable);
        self.insert_inside(&quotient, variable);
        let value = Linear::of(&remainder.var()).plus(&quotient.var(), *divisor).plus(shift, -1);
        self.eliminate(arith, variable, value.to_index());
    }

    /// Removes a free loop, whose variable has been found to be `value`.
    fn eliminate(&mut self, arith: &mut Simplifier, each: &Loop, value: Expr) {
        self.free.retain(|other| other.symbol != each.symbol);
        if !each.is_pure {
            self.limits.push(Limit { index: value.clone(), range: each.range.clone() });
        }
        self.substitute(arith, &[(each.symbol.clone(), value)]);
    }

    fn eliminate_if_single(&mut self, arith: &mut Simplifier, each: &Loop) {
        if each.range.min == each.range.max {
            self.eliminate(arith, each, each.range.min.clone());
        }
    }

    /// Adds a loop just inside the free loop `outer`.
    fn insert_inside(&mut self, new: &Loop, outer: &Loop) {
        let position = self.free.iter().position(|each| each.symbol == outer.symbol).unwrap_or(0);
        self.free.insert(position, new.clone());
    }

    fn loop_of(&self, atom: &Expr) -> Option<&Loop> {
        self.free.iter().find(|each| atom.as_var() == Some(&each.symbol))
    }
}

impl Variable {
    /// About how far it moves the coordinate.
    fn reach(&self) -> i64 {
        guess_extent(&self.of).saturating_mul(self.coefficient.abs())
    }
}

fn guess_extent(each: &Loop) -> i64 {
    extent(&each.range).as_i64().unwrap_or(if each.is_pure { PURE_EXTENT } else { REDUCTION_EXTENT })
}
