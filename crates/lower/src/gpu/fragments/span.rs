//! One side of a matrix, and the loop variables that count along it.

use kallitype_arith::Simplifier;
use kallitype_ir::{Expr, Op, Symbol};

use super::nest::Counter;
use crate::exprs::index_var;

/// A position along it is a number whose digits are the values of its variables.
#[derive(Clone, Default)]
pub struct Span {
    /// Innermost first.
    pub digits: Vec<Digit>,
    /// It may be padded, and then the last digit goes past its size.
    pub size: i64,
}

#[derive(Clone)]
pub struct Digit {
    pub size: i64,
    /// A nest may not vary along it.
    pub counter: Option<Counter>,
}

/// The value of each of some variables.
pub type Bindings = Vec<(Symbol, Expr)>;

impl Span {
    /// Its size is padded to a `multiple`.
    pub fn new(digits: Vec<Digit>, multiple: i64) -> Self {
        let size = digits.iter().map(|digit| digit.size).product();
        Self { digits, size: rounded_up(size, multiple) }
    }

    pub fn of(counters: impl IntoIterator<Item = Counter>, multiple: i64) -> Self {
        let digit = |counter: Counter| Digit { size: counter.most, counter: Some(counter) };
        Self::new(counters.into_iter().map(digit).collect(), multiple)
    }

    pub fn counters(&self) -> impl Iterator<Item = &Counter> {
        self.digits.iter().flat_map(|digit| &digit.counter)
    }

    pub fn moves(&self, expr: &Expr) -> bool {
        self.counters().any(|counter| expr.mentions(&counter.var))
    }

    /// Each variable, and how many values it takes, padding included.
    pub fn ranges(&self) -> Vec<(Symbol, i64)> {
        let mut left = self.size;
        let mut ranges = Vec::new();
        for (at, Digit { size, counter }) in self.digits.iter().enumerate() {
            let count = if at + 1 == self.digits.len() { left } else { *size };
            ranges.extend(counter.iter().map(|counter| (counter.var.clone(), count)));
            left = rounded_up(left, *size) / size;
        }
        ranges
    }

    /// The conditions on its variables for a position to be no junk.
    pub fn limits(&self) -> Vec<Expr> {
        self.counters().map(|counter| Expr::binary(Op::Lt, &index_var(&counter.var), &counter.extent)).collect()
    }

    pub fn at(&self, arith: &mut Simplifier, position: &Expr) -> Bindings {
        let mut rest = position.clone();
        let mut bindings = Vec::new();
        for (at, Digit { size, counter }) in self.digits.iter().enumerate() {
            let size = Expr::index(*size);
            let value = if at + 1 == self.digits.len() { rest.clone() } else { arith.rem(&rest, &size) };
            bindings.extend(counter.iter().map(|counter| (counter.var.clone(), value.clone())));
            rest = arith.div(&rest, &size);
        }
        bindings
    }

    /// The same, but a position past an edge gets the values of one that is inside.
    pub fn clamped_at(&self, arith: &mut Simplifier, position: &Expr) -> Bindings {
        let mut bindings = self.at(arith, position);
        for ((_, value), counter) in bindings.iter_mut().zip(self.counters()) {
            *value = arith.min(value, &kallitype_arith::offset(&counter.extent, -1));
        }
        bindings
    }

    /// How many neighbouring positions, up to the power of two `most`, differ only in the first variable.
    pub fn run_length(&self, most: i64) -> i64 {
        match &self.digits[..] {
            [Digit { counter: Some(_), .. }] => kallitype_arith::gcd(self.size, most),
            [Digit { counter: Some(_), size }, ..] => kallitype_arith::gcd(*size, most),
            _ => 1,
        }
    }
}

pub fn rounded_up(number: i64, multiple: i64) -> i64 {
    (number + multiple - 1) / multiple * multiple
}
