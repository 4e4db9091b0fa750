//! The steps of a scan that compose into steps of the same form, so that lanes can take many at once.
//!
//! ```text
//! 0.5 * previous + a      then the same with b      is      0.25 * previous + (0.5 * a + b)
//! min(previous + 1, a)    then the same with b      is      min(previous + 2, min(a + 1, b))
//! ```

use kallitype_ir::{Expr, Op, Traits};

/// A longer way from the result to the previous value is not followed.
const MAX_DEPTH: u32 = 12;

/// `combine(scale_by(previous, scale), term)`.
#[derive(Clone, Debug, PartialEq)]
pub struct ScanStep {
    pub combine: Op,
    /// Absent if the previous value counts as it is.
    pub scale: Option<Expr>,
    pub term: Expr,
}

/// `scale * previous + term`. A part that is zero is absent.
struct Affine {
    scale: Option<Expr>,
    term: Option<Expr>,
}

impl ScanStep {
    /// The form of `value`, in which `previous` occurs. Floats must be free to be reassociated.
    pub fn of(value: &Expr, previous: &Expr) -> Option<Self> {
        let ty = value.ty();
        if ty != previous.ty() || ty.is_index() || ty.is_float() && ty.bits < 32 || value.has(Traits::EFFECT) {
            return None;
        }
        Self::sum(value, previous, MAX_DEPTH).or_else(|| Self::choice(value, previous, MAX_DEPTH))
    }

    /// The operation that applies a scale, and that joins two scales into one.
    pub fn scale_by(&self) -> Op {
        if self.combine == Op::Add { Op::Mul } else { Op::Add }
    }

    fn sum(value: &Expr, previous: &Expr, depth: u32) -> Option<Self> {
        let Affine { scale, term } = affine(value, previous, depth).filter(|_| !value.ty().is_bool())?;
        let scale = Some(scale?).filter(|scale| *scale != Expr::number(value.ty(), 1));
        Some(Self { combine: Op::Add, scale, term: term.unwrap_or(Expr::number(value.ty(), 0)) })
    }

    /// A step that is an extremum, with anything added before or after, or that is one operation on bits.
    fn choice(value: &Expr, previous: &Expr, depth: u32) -> Option<Self> {
        let depth = depth.checked_sub(1).filter(|_| !value.is_strict())?;
        let (op, [a, b]) = value.parts() else { return None };
        let (inner, other) = match [a, b].map(|operand| contains(operand, previous)) {
            [true, false] => (a, b),
            [false, true] if *op != Op::Sub => (b, a),
            _ => return None,
        };
        if matches!(op, Op::Add | Op::Sub) {
            let step = Self::choice(inner, previous, depth).filter(|step| extremum(&step.combine).is_some())?;
            let scale = step.scale.unwrap_or(Expr::number(value.ty(), 0));
            let [scale, term] = [scale, step.term].map(|part| Expr::binary(op.clone(), &part, other));
            return Some(Self { combine: step.combine, scale: Some(scale), term });
        }
        if extremum(op).is_none() && !matches!(op, Op::And | Op::Or | Op::Xor) {
            return None;
        }
        if inner == previous {
            return Some(Self { combine: op.clone(), scale: None, term: other.clone() });
        }
        if let Some(Self { scale: None, term, .. }) = Self::sum(inner, previous, depth) {
            return extremum(op).map(|_| Self { combine: op.clone(), scale: Some(term), term: other.clone() });
        }
        let step = Self::choice(inner, previous, depth)?;
        let is_alike = step.combine == *op || extremum(op).is_some() && extremum(&step.combine) == extremum(op);
        is_alike.then(|| Self { combine: op.clone(), term: Expr::binary(op.clone(), &step.term, other), ..step })
    }
}

/// Which way an operation chooses, if it is an extremum.
fn extremum(op: &Op) -> Option<Op> {
    match op {
        Op::Min | Op::Minimum => Some(Op::Min),
        Op::Max | Op::Maximum => Some(Op::Max),
        _ => None,
    }
}

fn contains(expr: &Expr, previous: &Expr) -> bool {
    expr.has(Traits::READ) && expr.any(|node| node == previous)
}

fn affine(value: &Expr, previous: &Expr, depth: u32) -> Option<Affine> {
    let ty = value.ty();
    if value == previous {
        return Some(Affine { scale: Some(Expr::number(ty, 1)), term: None });
    }
    if !contains(value, previous) {
        return Some(Affine { scale: None, term: Some(value.clone()) });
    }
    let depth = depth.checked_sub(1).filter(|_| !value.is_strict())?;
    let (op, [a, b]) = value.parts() else { return None };
    let [left, right] = [affine(a, previous, depth)?, affine(b, previous, depth)?];
    let apply = |a: &Expr, b: &Expr| {
        let result = Expr::binary(op.clone(), a, b);
        result.fold().unwrap_or(result)
    };
    let each_with = |Affine { scale, term }, factor: &Expr| Affine {
        scale: scale.map(|scale| apply(&scale, factor)),
        term: term.map(|term| apply(&term, factor)),
    };
    let join = |left: Option<Expr>, right: Option<Expr>| match (left, right) {
        (only, None) => only,
        (None, only) if *op == Op::Add => only,
        (left, Some(right)) => Some(apply(&left.unwrap_or(Expr::number(ty, 0)), &right)),
    };
    match op {
        Op::Add | Op::Sub => Some(Affine { scale: join(left.scale, right.scale), term: join(left.term, right.term) }),
        Op::Mul if left.scale.is_none() => Some(each_with(right, a)),
        Op::Mul if right.scale.is_none() => Some(each_with(left, b)),
        Op::Div if right.scale.is_none() && ty.is_float() => Some(each_with(left, b)),
        _ => None,
    }
}
