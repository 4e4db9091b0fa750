//! Small expressions and intervals that many passes build or ask about.

use kallitype_arith::{Simplifier, add, offset, sub};
use kallitype_ir::{Expr, Interval, Op, Symbol, Traits, Type};

/// A box: an interval for each dimension.
pub type Region = Vec<Interval>;

pub fn index_var(symbol: &Symbol) -> Expr {
    Expr::var(Type::INDEX, symbol)
}

/// A constant of the 64-bit type that offsets into buffers have.
pub fn offset_constant(value: i64) -> Expr {
    Expr::int(Type::OFFSET, value)
}

/// `first` times each of `factors`, in the type of `first`, and not simplified.
pub fn product(first: Expr, factors: &[Expr]) -> Expr {
    let ty = first.ty();
    factors.iter().fold(first, |product, factor| Expr::binary(Op::Mul, &product, &factor.cast(ty)))
}

/// The simplified conjunction of simplified conditions.
pub fn all_of<'a>(arith: &mut Simplifier, conditions: impl IntoIterator<Item = &'a Expr>) -> Expr {
    conditions.into_iter().fold(Expr::bool(true), |all, condition| arith.and(&all, condition))
}

/// Whether the caller could evaluate `expr` before the pipeline runs. `last_argument` is the newest argument's id.
pub fn depends_only_on_arguments(expr: &Expr, last_argument: u64) -> bool {
    expr.newest() <= last_argument && !expr.has(Traits::READ)
}

/// The buffer of an `Op::Element`.
pub fn buffer_read_by(expr: &Expr) -> Option<&Symbol> {
    if let Op::Element(buffer) = expr.op() { Some(buffer) } else { None }
}

pub fn extent(interval: &Interval) -> Expr {
    offset(&sub(&interval.max, &interval.min), 1)
}

/// The `extent` coordinates from `min` on.
pub fn interval_from(min: &Expr, extent: &Expr) -> Interval {
    Interval { min: min.clone(), max: offset(&add(min, extent), -1) }
}

/// The values of a loop's variable, which stops short of `end`.
pub fn loop_range(begin: &Expr, end: &Expr) -> Interval {
    Interval { min: begin.clone(), max: offset(end, -1) }
}

pub fn empty_interval() -> Interval {
    Interval { min: Expr::index(0), max: Expr::index(-1) }
}

/// The condition that `interval` has no coordinates.
pub fn is_empty(arith: &mut Simplifier, interval: &Interval) -> Expr {
    arith.le(&offset(&interval.max, 1), &interval.min)
}

/// The condition that both ends of `inner` are within `outer`.
pub fn encloses(arith: &mut Simplifier, outer: &Interval, inner: &Interval) -> Expr {
    let starts_within = arith.le(&outer.min, &inner.min);
    let ends_within = arith.le(&inner.max, &outer.max);
    arith.and(&starts_within, &ends_within)
}
