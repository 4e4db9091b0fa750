//! The coordinates at which a definition touches one Func or input.

use kallitype_arith::{Linear, Scope, Simplifier, offset};
use kallitype_ir::{Expr, Interval};

use crate::exprs::Region;

/// A Func or an input: first the plan's Funcs, in their order, then its inputs.
pub type SourceId = usize;

/// What a definition reads of one source in one case, or all that it writes.
pub struct Access {
    pub source: SourceId,
    /// Where this is false, at some point of the definition, none of the reads affects the result.
    pub is_needed: Expr,
    /// What `is_needed` says of the arguments alone.
    pub case: Expr,
    /// The reads themselves, unless `case` is always true.
    pub elements: Vec<Expr>,
    /// For each dimension, the distinct coordinates used.
    dimensions: Vec<Vec<Taps>>,
}

/// Coordinates that differ only by a constant, as those of a stencil do.
struct Taps {
    base: Expr,
    least_offset: i64,
    greatest_offset: i64,
}

impl Access {
    pub fn new(source: SourceId) -> Self {
        Self::when(source, Expr::bool(true), Expr::bool(true))
    }

    pub fn when(source: SourceId, case: Expr, is_needed: Expr) -> Self {
        Self { source, is_needed, case, elements: Vec::new(), dimensions: Vec::new() }
    }

    pub fn rank(&self) -> usize {
        self.dimensions.len()
    }

    pub fn include(&mut self, coordinates: &[Expr]) {
        self.dimensions.resize_with(coordinates.len(), Vec::new);
        for (groups, coordinate) in self.dimensions.iter_mut().zip(coordinates) {
            let form = Linear::of(coordinate);
            let constant = form.constant;
            let base = Linear { constant: 0, ..form }.to_index();
            match groups.iter_mut().find(|taps| taps.base == base) {
                Some(taps) => {
                    taps.least_offset = taps.least_offset.min(constant);
                    taps.greatest_offset = taps.greatest_offset.max(constant);
                }
                None => groups.push(Taps { base, least_offset: constant, greatest_offset: constant }),
            }
        }
    }

    /// The box that is touched while the definition's iterators range over `scope`.
    pub fn region(&self, arith: &mut Simplifier, scope: &Scope) -> Region {
        // A specialisation may know more of them.
        let bases: Vec<Expr> = self.dimensions.iter().flatten().map(|taps| arith.simplify(&taps.base)).collect();
        let mut bounds_of_bases = arith.bounds_of_all(&bases, scope).into_iter();
        let mut region = Vec::new();
        for groups in &self.dimensions {
            let intervals = groups.iter().zip(&mut bounds_of_bases).map(|(taps, base)| Interval {
                min: offset(&base.min, taps.least_offset),
                max: offset(&base.max, taps.greatest_offset),
            });
            region.extend(intervals.reduce(|a, b| arith.hull(&a, &b)));
        }
        region
    }
}
