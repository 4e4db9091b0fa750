//! Ranges that an expression's form alone shows, with indices as a back end holds them.

use kallitype_ir::{Expr, ExprMap, Type, deep};

use super::float::FloatRange;
use super::integer::Range;
use super::rules::{self, Operands};
use crate::linear::Linear;

/// Finds and remembers ranges that hold wherever an expression is computed, also ahead of the test that guards it.
#[derive(Default)]
pub struct Ranges {
    integers: ExprMap<Range>,
    floats: ExprMap<FloatRange>,
}

impl Ranges {
    pub fn of(&mut self, expr: &Expr) -> Range {
        if let Some(value) = expr.as_uniform_int() {
            return Range::exactly(value);
        }
        if let Some(known) = self.integers.get(expr) {
            return *known;
        }
        // A scalar index may be held in 64 bits, so that an overflow can be seen. Lanes that are masked off may wrap.
        let held = if expr.ty() == Type::INDEX { Type::OFFSET } else { expr.ty() };
        let range = deep(|| self.unwrapped(expr)).map_or(Range::of_type(held), |exact| exact.wrapped(held));
        self.integers.insert(expr.clone(), range);
        range
    }

    pub fn of_float(&mut self, expr: &Expr) -> FloatRange {
        if let Some(known) = self.floats.get(expr) {
            return *known;
        }
        let range = deep(|| rules::float(expr, self)).unwrap_or(FloatRange::ANY);
        self.floats.insert(expr.clone(), range);
        range
    }

    pub fn of_linear(&mut self, form: &Linear) -> Range {
        rules::linear(form, self)
    }

    /// The range that an integer would have if its outermost operation did not wrap, unless that is unbounded.
    pub fn unwrapped(&mut self, expr: &Expr) -> Option<Range> {
        rules::unwrapped(expr, self)
    }

    /// Whether the outermost operation of an integer is sure not to wrap.
    pub fn is_exact(&mut self, expr: &Expr) -> bool {
        self.unwrapped(expr).is_some_and(|exact| exact.fits(expr.ty()))
    }

    /// Records a range that is known in some other way. It bears only on what has not been asked about yet.
    pub fn learn(&mut self, expr: &Expr, range: Range) {
        let known = self.of(expr);
        self.integers.insert(expr.clone(), known.intersect(range));
    }
}

impl Operands for Ranges {
    fn integer(&mut self, operand: &Expr) -> Range {
        self.of(operand)
    }

    fn float(&mut self, operand: &Expr) -> FloatRange {
        self.of_float(operand)
    }
}
