//! Turns the `int32` expressions that are used as coordinates into indices, which are assumed not to overflow.
//!
//! Indices obey the laws of the integers, so bounds analysis and the simplifier see through them. Where data could
//! break that assumption, the arithmetic stays in `int32`, and wraps:
//!
//! ```text
//! clamp(x + 1, 0, last)                 becomes   max(min(x + 1, last), 0)
//! clamp(int32(flow[x]) + 1, 0, last)    becomes   index(max(min(int32(flow[x]) + 1, int32(last)), 0))
//! ```

use kallitype_arith::{Linear, Simplifier, scale, strip_hints, sub};
use kallitype_ir::{Expr, ExprMap, Op, Traits, Type, deep};
use kallitype_lang::plan::Parameters;

use super::overflow::Overflow;
use super::values::{Values, is_clamped_data};
use crate::exprs::depends_only_on_arguments;

/// A simplified `int32` that mentions no Func, as an index.
pub fn to_index(arith: &mut Simplifier, expr: &Expr) -> Expr {
    Coordinates::new(u64::MAX, Parameters::Trusted).convert(arith, expr)
}

/// A simplified condition on the arguments, with its comparisons of `int32` variables as facts about indices.
pub fn as_condition(arith: &mut Simplifier, condition: &Expr) -> Expr {
    condition.rewrite(|expr| match expr.parts() {
        (op @ (Op::Eq | Op::Ne | Op::Lt | Op::Le), [a, b]) if a.ty() == Type::I32 => {
            let a = arith.cast(a, Type::INDEX);
            let b = arith.cast(b, Type::INDEX);
            arith.binary(op.clone(), &a, &b)
        }
        _ => arith.node(expr),
    })
}

/// `|index|`, in a form whose lower bound is zero.
fn magnitude(index: &Expr) -> Expr {
    Expr::binary(Op::Max, &Expr::binary(Op::Max, index, &scale(index, -1)), &Expr::index(0))
}

/// What a shift by a constant `amount` multiplies or divides by.
fn shift_factor(amount: &Expr) -> Option<Expr> {
    amount.as_i64().filter(|bits| (0..31).contains(bits)).map(|bits| Expr::index(1 << bits))
}

/// `index & mask`, if that keeps or clears some low bits.
fn masked(index: &Expr, mask: i64) -> Option<Expr> {
    let is_low = |mask: i64| mask >= 0 && mask & (mask + 1) == 0;
    if is_low(mask) {
        return Some(Expr::binary(Op::Mod, index, &Expr::index(mask + 1)));
    }
    let size = Expr::index(!mask + 1);
    is_low(!mask).then(|| Expr::binary(Op::Mul, &Expr::binary(Op::Div, index, &size), &size))
}

/// Converts coordinates, and remembers the results.
pub struct Coordinates {
    last_argument: u64,
    pub values: Values,
    pub overflow: Overflow,
    converted: ExprMap<Expr>,
    addresses: ExprMap<Expr>,
}

impl Coordinates {
    pub fn new(last_argument: u64, parameters: Parameters) -> Self {
        Self {
            last_argument,
            values: Values::default(),
            overflow: Overflow::new(last_argument, parameters),
            converted: ExprMap::default(),
            addresses: ExprMap::default(),
        }
    }

    /// A coordinate that holds no data, or that goes straight to memory, as an index.
    pub fn convert(&mut self, arith: &mut Simplifier, expr: &Expr) -> Expr {
        let clamped = self.values.clamp_reads(arith, expr);
        self.address(arith, &clamped)
    }

    /// A condition on coordinates, with its arithmetic done on indices.
    pub fn convert_guard(&mut self, arith: &mut Simplifier, condition: &Expr) -> Expr {
        let converted = self.within_coordinate(arith, condition);
        arith.simplify(&strip_hints(Traits::LIKELY).apply(&converted))
    }

    /// The outermost sums and products need not wrap, whatever is in them: their result must lie in a buffer.
    fn address(&mut self, arith: &mut Simplifier, expr: &Expr) -> Expr {
        if let Some(done) = self.addresses.get(expr) {
            return done.clone();
        }
        let wraps = self.overflow.may_overflow(arith, expr);
        let index = deep(|| match expr.parts() {
            (op @ (Op::Add | Op::Sub | Op::Mul), [a, b]) if wraps => {
                let left = self.address(arith, a);
                let right = self.address(arith, b);
                arith.binary(op.clone(), &left, &right)
            }
            (Op::Shl, [a, amount]) if wraps && let Some(factor) = shift_factor(amount) => {
                let shifted = self.address(arith, a);
                arith.mul(&shifted, &factor)
            }
            _ => {
                let inner = self.within_coordinate(arith, expr);
                arith.cast(&inner, Type::INDEX)
            }
        });
        self.addresses.insert(expr.clone(), index.clone());
        index
    }

    /// `expr` with its `int32` arithmetic done on indices; the type stays.
    fn within_coordinate(&mut self, arith: &mut Simplifier, expr: &Expr) -> Expr {
        if expr.args().is_empty() || matches!(expr.op(), Op::Element(_)) {
            return expr.clone();
        }
        if let Some(done) = self.converted.get(expr) {
            return done.clone();
        }
        let result =
            deep(|| if expr.ty().is_index() { self.mark_clamps(arith, expr) } else { self.convert_node(arith, expr) });
        self.converted.insert(expr.clone(), result.clone());
        result
    }

    /// The simplifier has already done some arithmetic on indices, and its clamps lack their marks.
    fn mark_clamps(&mut self, arith: &mut Simplifier, index: &Expr) -> Expr {
        if !matches!(index.op(), Op::Min | Op::Max | Op::Linear { .. }) {
            return index.clone();
        }
        let mut args: Vec<Expr> = index.args().iter().map(|arg| self.within_coordinate(arith, arg)).collect();
        if let (Op::Min | Op::Max, [a, b]) = (index.op(), args.as_slice()) {
            args = vec![self.likely_if_clamped(a, b), self.likely_if_clamped(b, a)];
        }
        if args == index.args() { index.clone() } else { arith.node(index.with_args(args)) }
    }

    fn convert_node(&mut self, arith: &mut Simplifier, expr: &Expr) -> Expr {
        if is_clamped_data(arith, expr) {
            return expr.clone();
        }
        let mut wraps = self.overflow.may_overflow(arith, expr);
        // Once the choice is known, a side that had become an index would turn the arithmetic around it into one too.
        let chooses_data = wraps && matches!(expr.op(), Op::Select | Op::Mux);
        let mut args = Vec::new();
        for arg in expr.args() {
            wraps |= self.overflow.may_overflow(arith, arg);
            let is_other_side = chooses_data && arg.ty() == Type::I32 && !self.overflow.holds_data(arg);
            let stays = is_other_side || self.is_hash(arith, expr, arg);
            args.push(if stays { arg.clone() } else { self.within_coordinate(arith, arg) });
        }
        let converted = expr.with_args(args);
        let lifted = if wraps { None } else { self.on_indices(arith, &converted) };
        match lifted {
            Some(lifted) => arith.simplify(&lifted.cast(expr.ty())),
            None => arith.node(converted),
        }
    }

    /// Whether `operand` is meant to overflow, and `user` to see what that leaves.
    fn is_hash(&mut self, arith: &mut Simplifier, user: &Expr, operand: &Expr) -> bool {
        if operand.ty() != Type::I32 || self.overflow.holds_data(operand) {
            return false;
        }
        match user.parts() {
            (Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Shl, _) if user.ty() == Type::I32 => false,
            // A remainder by anything but a power of two shows the overflow, and is bounded without seeing inside.
            (Op::Mod, [_, divisor]) if divisor.as_i64().is_none_or(|divisor| divisor.count_ones() != 1) => {
                !self.overflow.surely_fits(arith, operand)
            }
            _ => !self.overflow.fits(arith, operand),
        }
    }

    /// The outermost operation of `expr`, done on indices.
    fn on_indices(&mut self, arith: &mut Simplifier, expr: &Expr) -> Option<Expr> {
        let mut index = |arg: &Expr| arith.cast(arg, Type::INDEX);
        match expr.parts() {
            (op @ (Op::Eq | Op::Ne | Op::Lt | Op::Le), [a, b]) if a.ty() == Type::I32 && !expr.has(Traits::READ) => {
                Some(Expr::binary(op.clone(), &index(a), &index(b)))
            }
            _ if expr.ty() != Type::I32 => None,
            (op @ (Op::Min | Op::Max), [a, b]) => {
                let a = index(a);
                let b = index(b);
                Some(Expr::binary(op.clone(), &self.likely_if_clamped(&a, &b), &self.likely_if_clamped(&b, &a)))
            }
            (op @ (Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Mod), [a, b]) => {
                Some(Expr::binary(op.clone(), &index(a), &index(b)))
            }
            (Op::Shl, [a, b]) => Some(Expr::binary(Op::Mul, &index(a), &shift_factor(b)?)),
            (Op::Shr, [a, b]) => Some(Expr::binary(Op::Div, &index(a), &shift_factor(b)?)),
            (Op::And, [a, b]) => masked(&index(a), b.as_i64()?),
            (Op::Not, [a]) => Some(sub(&Expr::index(-1), &index(a))),
            (Op::Select, [condition, a, b]) => Some(Expr::select(condition, &index(a), &index(b))),
            (op @ (Op::Likely | Op::Promise), args) => Some(Expr::new(Type::INDEX, op.clone(), args.iter().map(index))),
            (Op::Cast, [a]) => match a.parts() {
                (Op::Abs, [value]) if value.ty() == Type::I32 => Some(magnitude(&index(value))),
                (Op::AbsDiff, [a, b]) if a.ty() == Type::I32 => Some(magnitude(&sub(&index(a), &index(b)))),
                _ if a.ty() == Type::I64 && self.overflow.fits(arith, a) => Some(a.cast(Type::INDEX)),
                _ => None,
            },
            _ => None,
        }
    }

    /// Marks a coordinate that is clamped against a fixed limit as the likely result, as boundary conditions do.
    fn likely_if_clamped(&self, operand: &Expr, other: &Expr) -> Expr {
        let is_fixed = |expr: &Expr| depends_only_on_arguments(expr, self.last_argument);
        let is_affine = Linear::of(operand).terms.iter().all(|(atom, _)| atom.as_var().is_some() || is_fixed(atom));
        if is_affine && !is_fixed(operand) && is_fixed(other) {
            Expr::unary(Op::Likely, operand)
        } else {
            operand.clone()
        }
    }
}
