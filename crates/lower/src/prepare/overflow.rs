//! Decides which `int32` arithmetic in a coordinate may be assumed not to overflow.
//!
//! Arithmetic on loop variables and shapes may, unless it overflows even for small ones, as a hash does. Arithmetic on
//! *data*, which is whatever comes from memory or from a float that varies, may only if its types and limits show that
//! it cannot overflow. Parameters are trusted like shapes, and [`sums_with_parameters`] lists what a call must then be
//! checked for. A call that fails the check runs a version that takes them for data.

use kallitype_arith::{Range, Simplifier};
use kallitype_ir::{Expr, ExprMap, ExprSet, FixedOp, Interval, Op, Traits, Type, deep};
use kallitype_lang::plan::Parameters;

use crate::exprs::depends_only_on_arguments;

/// Arithmetic that overflows even when coordinates and parameters are this small is meant to.
const SMALL: Range = Range { low: -1 << 10, high: 1 << 10 };
/// What they are taken to reach where they meet data.
const LARGE: Range = Range { low: -1 << 24, high: 1 << 24 };
/// What stays in this range with `LARGE` coordinates has room for an offset that is larger still.
const ROOMY: Range = Range { low: -1 << 30, high: 1 << 30 };

pub struct Overflow {
    parameters: Parameters,
    last_argument: u64,
    holds_data: ExprMap<bool>,
    small: Ranges,
    large: Ranges,
}

impl Overflow {
    pub fn new(last_argument: u64, parameters: Parameters) -> Self {
        let ranges = |reach| Ranges { reach, parameters, last_argument, done: ExprMap::default() };
        Self { parameters, last_argument, holds_data: ExprMap::default(), small: ranges(SMALL), large: ranges(LARGE) }
    }

    pub fn holds_data(&mut self, expr: &Expr) -> bool {
        if expr.has(Traits::READ) {
            return true;
        }
        if let Some(known) = self.holds_data.get(expr) {
            return *known;
        }
        let found = match expr.parts() {
            (Op::Var(_), _) => self.parameters == Parameters::Data && !expr.ty().is_index(),
            _ if is_from_float(expr) && expr.newest() > self.last_argument => true,
            (_, args) => deep(|| args.iter().any(|arg| self.holds_data(arg))),
        };
        self.holds_data.insert(expr.clone(), found);
        found
    }

    /// Whether data can take an `int32` to the end of its range, so that arithmetic on it must wrap.
    pub fn may_overflow(&mut self, arith: &mut Simplifier, expr: &Expr) -> bool {
        expr.ty() == Type::I32 && self.holds_data(expr) && !self.fits(arith, expr)
    }

    /// Whether an integer may be assumed to fit an `int32`, with no step on the way overflowing.
    pub fn fits(&mut self, arith: &mut Simplifier, expr: &Expr) -> bool {
        if self.holds_data(expr) {
            self.large.of(arith, expr).is_some_and(|range| range.within(ROOMY))
        } else {
            self.small.of(arith, expr).is_some_and(|range| range.fits(Type::I32))
        }
    }

    /// The same, for the coordinates of a large image.
    pub fn surely_fits(&mut self, arith: &mut Simplifier, expr: &Expr) -> bool {
        self.large.of(arith, expr).is_some_and(|range| range.fits(Type::I32))
    }
}

fn is_from_float(expr: &Expr) -> bool {
    let converts = matches!(expr.op(), Op::Cast | Op::Fixed(FixedOp::SaturatingCast));
    converts && expr.ty().is_integer() && expr.args()[0].ty().is_float()
}

/// The range that each integer would have, without wrapping, if what is trusted stayed within `reach`. There
/// is none once an operand has overflowed.
struct Ranges {
    reach: Range,
    parameters: Parameters,
    last_argument: u64,
    done: ExprMap<Option<Range>>,
}

impl Ranges {
    fn of(&mut self, arith: &mut Simplifier, expr: &Expr) -> Option<Range> {
        if let Some(known) = self.done.get(expr) {
            return *known;
        }
        let range = deep(|| self.of_node(arith, expr));
        self.done.insert(expr.clone(), range);
        range
    }

    fn of_node(&mut self, arith: &mut Simplifier, expr: &Expr) -> Option<Range> {
        let is_fixed = depends_only_on_arguments(expr, self.last_argument);
        let is_trusted = is_fixed && self.parameters == Parameters::Trusted;
        match expr.parts() {
            (Op::Var(_), _) if is_trusted => Some(self.reach),
            _ if is_from_float(expr) && is_trusted => Some(self.reach),
            _ if is_from_float(expr) => Some(self.of_conversion(arith, expr)),
            (Op::Cast, [a]) if a.ty().is_index() => Some(self.reach),
            (Op::Cast, [a]) if a.ty() == Type::I32 && expr.ty() == Type::I64 => self.of(arith, a),
            (Op::Cast, [a]) if matches!(a.op(), Op::Abs | Op::AbsDiff) && a.args()[0].ty() == Type::I32 => {
                let other = a.args().get(1).map_or(Some(Range::exactly(0)), |other| self.of(arith, other))?;
                Range::apply(&Op::AbsDiff, self.of(arith, &a.args()[0])?, other)
            }
            (Op::Likely, [a]) => self.of(arith, a),
            (Op::Promise, [_, low, high]) => Some(Range::new(self.of(arith, low)?.low, self.of(arith, high)?.high)),
            (Op::Select | Op::Mux, [_, choices @ ..]) => {
                choices.iter().map(|choice| self.of(arith, choice)).reduce(|a, b| Some(a?.hull(b?)))?
            }
            (op @ (Op::Mod | Op::Shr | Op::And | Op::Min | Op::Max), [a, b]) => {
                // These take what has overflowed as it is, and may bring it back into range.
                let wrapped = |range: Option<Range>| {
                    range.filter(|range| range.fits(expr.ty())).unwrap_or(Range::of_type(expr.ty()))
                };
                let left = wrapped(self.of(arith, a));
                let right = wrapped(self.of(arith, b));
                let whole = arith.range(expr);
                Some(Range::apply(op, left, right).map_or(whole, |range| range.intersect(whole)))
            }
            (op @ (Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Div), [a, b]) => {
                let left = self.of(arith, a)?;
                let right = self.of(arith, b)?;
                if left.fits(expr.ty()) && right.fits(expr.ty()) { Range::apply(op, left, right) } else { None }
            }
            _ => Some(arith.range(expr)),
        }
    }

    fn of_conversion(&mut self, arith: &mut Simplifier, conversion: &Expr) -> Range {
        let end = |value: i128| Expr::int(Type::INDEX, value);
        let mut scope = Vec::new();
        conversion.visit(|part| {
            if let Some(var) = part.as_var().filter(|_| part.ty() == Type::INDEX) {
                scope.push((var.clone(), Interval { min: end(self.reach.low), max: end(self.reach.high) }));
            }
            !matches!(part.op(), Op::Element(_))
        });
        let bounds = arith.bounds(conversion, &scope);
        Range { low: arith.range(&bounds.min).low, high: arith.range(&bounds.max).high }
    }
}

/// The indices in `exprs` that a trusted parameter could overflow to any effect: those that vary, and that are then
/// clamped or divided. One that goes straight to memory is kept in range by the buffer's bounds.
pub fn sums_with_parameters<'a>(arith: &mut Simplifier, exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<Expr> {
    let mut seen = ExprSet::default();
    let mut operands = Vec::new();
    let mut parameters = Vec::new();
    for expr in exprs {
        expr.visit_unseen(&mut seen, |node| {
            let varies = node.newest() > arith.last_argument;
            match node.op() {
                _ if node.ty() != Type::INDEX => {}
                Op::Min | Op::Max | Op::Div | Op::Mod if varies => operands.extend_from_slice(node.args()),
                Op::Cast if !varies && !node.has(Traits::READ) => parameters.push(node.clone()),
                _ => {}
            }
            true
        });
    }
    let parameters: ExprSet = parameters.into_iter().filter(|each| !arith.range(each).within(SMALL)).collect();
    if parameters.is_empty() {
        return Vec::new();
    }
    let mut sums = Vec::new();
    let mut listed = ExprSet::default();
    for operand in operands {
        let varies = !depends_only_on_arguments(&operand, arith.last_argument);
        let is_sum = matches!(operand.op(), Op::Linear { .. } | Op::Mul | Op::Likely);
        if varies && is_sum && is_made_from(&operand, &parameters) && listed.insert(operand.clone()) {
            sums.push(operand);
        }
    }
    sums
}

/// Whether index arithmetic alone leads from one of `atoms` to `index`.
fn is_made_from(index: &Expr, atoms: &ExprSet) -> bool {
    let mut found = false;
    index.visit(|part| {
        found |= atoms.contains(part);
        !found && part.ty().is_index() && *part.op() != Op::Cast
    });
    found
}
