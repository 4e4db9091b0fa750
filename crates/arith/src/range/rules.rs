//! The range of one node, given those of its operands. That of a vector covers all its lanes.

use kallitype_ir::{Expr, FixedOp, MathFn, Op, Type, Value};

use super::float::FloatRange;
use super::integer::Range;
use crate::linear::Linear;

/// A walk that applies these rules, and is asked for the ranges of operands.
pub trait Operands {
    fn integer(&mut self, operand: &Expr) -> Range;
    fn float(&mut self, operand: &Expr) -> FloatRange;
}

/// The range that an integer would have if its outermost operation did not wrap. There is none where it is unbounded:
/// for a variable or a read, which can be anything, and for a result that outgrows 128 bits.
pub fn unwrapped(expr: &Expr, operands: &mut impl Operands) -> Option<Range> {
    let ty = expr.ty().element();
    match expr.parts() {
        (Op::Const(_), _) => expr.as_int().map(Range::exactly),
        (Op::Lanes(lanes), _) => lanes.iter().map(|bits| Range::exactly(ty.wrap((*bits).into()))).reduce(Range::hull),
        (Op::Linear { .. }, _) => Some(linear(&Linear::of(expr), operands)),
        (Op::Likely | Op::Promise | Op::Broadcast, [value, ..]) => Some(operands.integer(value)),
        (Op::Select | Op::Mux, [_, choices @ ..]) | (Op::Shuffle(_), choices) => {
            choices.iter().map(|choice| operands.integer(choice)).reduce(Range::hull)
        }
        (Op::Cast | Op::Fixed(FixedOp::SaturatingCast), [a]) if a.ty().is_float() => {
            Some(operands.float(a).truncated().saturated(ty))
        }
        (Op::Call { .. } | Op::Element(_) | Op::Load { .. } | Op::Extern(_), _) => None,
        (_, args) if !args.iter().all(|arg| arg.ty().is_integer()) => None,
        (Op::Cast, [a]) => Some(operands.integer(a)),
        (Op::Fixed(FixedOp::SaturatingCast), [a]) => Some(operands.integer(a).saturated(ty)),
        _ if ty.is_bool() => None,
        (Op::Abs, [a]) => Some(operands.integer(a).absolute()),
        (Op::Not, [a]) => Some(operands.integer(a).complement()),
        (Op::PopCount | Op::LeadingZeros | Op::TrailingZeros, [a]) => Some(Range::new(0, a.ty().bits)),
        (op @ Op::Fixed(FixedOp::SaturatingAdd | FixedOp::SaturatingSub), [a, b]) => {
            Range::apply(op, operands.integer(a), operands.integer(b)).map(|exact| exact.saturated(ty))
        }
        (op, [a, b]) => Range::apply(op, operands.integer(a), operands.integer(b)),
        (Op::Fixed(_), [_, _, _]) => scaled_product(expr, operands),
        _ => None,
    }
}

/// No term of an index overflows 64 bits.
pub fn linear(form: &Linear, operands: &mut impl Operands) -> Range {
    let mut sum = Range::exactly(form.constant);
    for (atom, coefficient) in &form.terms {
        let atom = operands.integer(atom);
        let first = atom.low.saturating_mul((*coefficient).into());
        let last = atom.high.saturating_mul((*coefficient).into());
        let term = Range::new(first.min(last), first.max(last)).saturated(Type::OFFSET);
        sum.low += term.low;
        sum.high += term.high;
    }
    sum
}

/// `a * b >> shift` saturates, so it never wraps, and can be evaluated at the corners.
fn scaled_product(expr: &Expr, operands: &mut impl Operands) -> Option<Range> {
    let [a, b, shift] = expr.args() else { return None };
    let ty = expr.ty().element();
    let left = operands.integer(a);
    let right = operands.integer(b);
    let shifts = operands.integer(shift);
    let shifted_by = |amount: i128| {
        left.at_corners(right, |a, b| {
            let values = [Value::int(ty, a), Value::int(ty, b), Value::int(shift.ty().element(), amount)];
            expr.op().apply(ty, &values).map(Value::as_int)
        })
    };
    Some(shifted_by(shifts.low)?.hull(shifted_by(shifts.high)?))
}

/// The range of a float, if it is bounded at all.
pub fn float(expr: &Expr, operands: &mut impl Operands) -> Option<FloatRange> {
    let ty = expr.ty().element();
    match expr.parts() {
        (Op::Const(_), _) => expr.as_float().map(FloatRange::exactly),
        (Op::Lanes(lanes), _) => {
            lanes.iter().map(|bits| FloatRange::exactly(f64::from_bits(*bits))).reduce(FloatRange::hull)
        }
        (Op::Likely | Op::Promise | Op::Broadcast, [value, ..]) => Some(operands.float(value)),
        (Op::Select | Op::Mux, [_, choices @ ..]) | (Op::Shuffle(_), choices) => {
            choices.iter().map(|choice| operands.float(choice)).reduce(FloatRange::hull)
        }
        (Op::Cast | Op::Fixed(FixedOp::SaturatingCast), [a]) if a.ty().is_integer() => {
            Some(FloatRange::of_integers(operands.integer(a), ty))
        }
        (Op::Extern(_) | Op::Bundle | Op::Reduce(_) | Op::Reinterpret, _) => None,
        (_, args) if !args.iter().all(|arg| arg.ty().is_float()) => None,
        (Op::Cast | Op::Fixed(FixedOp::SaturatingCast), [a]) => Some(operands.float(a).converted(ty)),
        (Op::Sub, [a, whole])
            if let (Op::Math(rounding), [same]) = whole.parts()
                && same == a
                && let Some(fraction) = FloatRange::fraction(*rounding, operands.float(a), expr.is_strict()) =>
        {
            Some(fraction)
        }
        (Op::Math(MathFn::Fma), [a, b, c]) => {
            let product = FloatRange::binary(&Op::Mul, Type::F32, operands.float(a), operands.float(b))?;
            FloatRange::binary(&Op::Add, ty, product, operands.float(c))
        }
        (op, [a]) => FloatRange::unary(op, ty, operands.float(a)),
        (op, [a, b]) => FloatRange::binary(op, ty, operands.float(a), operands.float(b)),
        _ => None,
    }
}
