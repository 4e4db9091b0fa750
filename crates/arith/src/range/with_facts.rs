//! Ranges at one point of a loop nest, where facts are known and indices obey the laws of the integers.

use kallitype_ir::{Expr, Op, Type, deep};

use super::float::FloatRange;
use super::integer::Range;
use super::rules::{self, Operands};
use crate::facts::Simplifier;
use crate::linear::Linear;

impl Simplifier {
    /// Constant bounds on an integer expression. See [`Simplifier::tight_range`] for a slower and better answer.
    pub fn range(&mut self, expr: &Expr) -> Range {
        if let Some(value) = expr.as_int() {
            return Range::exactly(value);
        }
        if let Some(range) = self.frame(expr).ranges.get(expr) {
            return *range;
        }
        let mut range = deep(|| self.range_of_node(expr));
        if let Some(declared) = self.declared.get(expr) {
            range = range.intersect(*declared);
        }
        self.frame(expr).ranges.insert(expr.clone(), range);
        range
    }

    /// Constant bounds on a float expression.
    pub fn float_range(&mut self, expr: &Expr) -> FloatRange {
        if let Some(range) = self.frame(expr).float_ranges.get(expr) {
            return *range;
        }
        let range = deep(|| rules::float(expr, self)).unwrap_or(FloatRange::ANY);
        self.frame(expr).float_ranges.insert(expr.clone(), range);
        range
    }

    pub fn linear_range(&mut self, form: &Linear) -> Range {
        rules::linear(form, self)
    }

    fn range_of_node(&mut self, expr: &Expr) -> Range {
        let ty = expr.ty();
        let unwrapped = match expr.parts() {
            // A coordinate that is used as a value is one that has not overflowed.
            (Op::Cast, [index]) if index.ty() == Type::INDEX && !ty.is_index() => {
                Some(self.range(index).saturated(Type::I32))
            }
            _ => rules::unwrapped(expr, self),
        };
        match unwrapped {
            Some(exact) if ty.is_index() => exact.saturated(Type::OFFSET),
            Some(exact) => exact.wrapped(ty),
            None => Range::of_type(ty),
        }
    }
}

impl Operands for Simplifier {
    fn integer(&mut self, operand: &Expr) -> Range {
        self.range(operand)
    }

    fn float(&mut self, operand: &Expr) -> FloatRange {
        self.float_range(operand)
    }
}
