//! Turns the `int32` expressions that are used as coordinates into indices, which are assumed not to overflow.

use kallitype_arith::{Linear, Range, Simplifier, scale, sub};
use kallitype_ir::{Expr, ExprMap, ExprSet, Interval, Op, Rewriter, Symbol, Traits, Type, deep};
use rustc_hash::FxHashMap;

use super::Definition;

/// Arithmetic that overflows even when coordinates and parameters are this small is meant to, as in a hash.
const SMALL: Range = Range { low: -1 << 10, high: 1 << 10 };

/// A simplified `int32` that mentions no Func, as an index.
pub fn to_index(arith: &mut Simplifier, expr: &Expr) -> Expr {
    Coordinates::new(u64::MAX).convert(arith, expr)
}

/// A simplified condition on the arguments, with its comparisons of `int32` variables as facts about indices.
pub fn as_condition(arith: &mut Simplifier, condition: &Expr) -> Expr {
    condition.rewrite(|expr| match expr.parts() {
        (op @ (Op::Eq | Op::Ne | Op::Lt | Op::Le), [a, b]) if a.ty() == Type::I32 => {
            let (a, b) = (arith.cast(a, Type::INDEX), arith.cast(b, Type::INDEX));
            arith.binary(op.clone(), &a, &b)
        }
        _ => arith.node(expr),
    })
}

/// `|index|`, in a form whose lower bound is zero.
fn magnitude(index: &Expr) -> Expr {
    Expr::binary(Op::Max, &Expr::binary(Op::Max, index, &scale(index, -1)), &Expr::index(0))
}

pub struct Coordinates {
    last_argument: u64,
    /// The value of each pure Func that has a buffer.
    definitions: FxHashMap<Symbol, Expr>,
    pure: Vec<Symbol>,
    value_bounds: FxHashMap<Symbol, Option<Interval>>,
    converted: ExprMap<Expr>,
    small_ranges: ExprMap<Range>,
}

impl Coordinates {
    pub fn new(last_argument: u64) -> Self {
        Self {
            last_argument,
            definitions: FxHashMap::default(),
            pure: Vec::new(),
            value_bounds: FxHashMap::default(),
            converted: ExprMap::default(),
            small_ranges: ExprMap::default(),
        }
    }

    pub fn define(&mut self, buffers: &[Symbol], values: &[Expr], pure: &[Symbol]) {
        self.definitions.extend(buffers.iter().cloned().zip(values.iter().cloned()));
        self.pure = pure.to_vec();
    }

    pub fn convert(&mut self, arith: &mut Simplifier, expr: &Expr) -> Expr {
        let inner = self.within_coordinate(arith, expr);
        arith.cast(&inner, Type::INDEX)
    }

    /// `expr` with its `int32` arithmetic done on indices; the type stays.
    fn within_coordinate(&mut self, arith: &mut Simplifier, expr: &Expr) -> Expr {
        if expr.ty().is_index() || expr.is_const() {
            return expr.clone();
        }
        if let Some(done) = self.converted.get(expr) {
            return done.clone();
        }
        let result = deep(|| self.convert_node(arith, expr));
        self.converted.insert(expr.clone(), result.clone());
        result
    }

    fn convert_node(&mut self, arith: &mut Simplifier, expr: &Expr) -> Expr {
        if let Op::Element(buffer) = expr.op() {
            return self.clamp_to_values(arith, buffer, expr);
        }
        if self.is_clamped_data(arith, expr) {
            return expr.clone();
        }
        let is_int32 = expr.ty() == Type::I32;
        let passes_overflow_on = is_int32 && matches!(expr.op(), Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Shl);
        let mut args = Vec::new();
        for arg in expr.args() {
            let wraps = !passes_overflow_on && arg.ty() == Type::I32 && !self.small_range(arith, arg).fits(Type::I32);
            args.push(if wraps { arg.clone() } else { self.within_coordinate(arith, arg) });
        }
        let mut index = |arg: &Expr| arith.cast(arg, Type::INDEX);
        let power =
            |amount: &Expr| amount.as_i64().filter(|bits| (0..31).contains(bits)).map(|bits| Expr::index(1 << bits));
        let lifted = match (expr.op(), args.as_slice()) {
            (op @ (Op::Eq | Op::Ne | Op::Lt | Op::Le), [a, b]) if a.ty() == Type::I32 && !expr.has(Traits::READ) => {
                let (a, b) = (index(a), index(b));
                return arith.binary(op.clone(), &a, &b);
            }
            _ if !is_int32 => None,
            (op @ (Op::Min | Op::Max), [a, b]) => {
                let (a, b) = (index(a), index(b));
                Some(Expr::binary(op.clone(), &self.usual_winner(&a, &b), &self.usual_winner(&b, &a)))
            }
            (op @ (Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Mod), [a, b]) => {
                Some(Expr::binary(op.clone(), &index(a), &index(b)))
            }
            (Op::Shl, [a, b]) => power(b).map(|factor| Expr::binary(Op::Mul, &index(a), &factor)),
            (Op::Shr, [a, b]) => power(b).map(|divisor| Expr::binary(Op::Div, &index(a), &divisor)),
            (Op::And, [a, b]) => b.as_i64().and_then(|mask| {
                let a = index(a);
                let low_bits = |mask: i64| Expr::binary(Op::Mod, &a, &Expr::index(mask + 1));
                let is_low = |mask: i64| mask >= 0 && mask & (mask + 1) == 0;
                let cleared = |mask: i64| {
                    let size = Expr::index(mask + 1);
                    Expr::binary(Op::Mul, &Expr::binary(Op::Div, &a, &size), &size)
                };
                is_low(mask).then(|| low_bits(mask)).or_else(|| is_low(!mask).then(|| cleared(!mask)))
            }),
            (Op::Not, [a]) => Some(sub(&Expr::index(-1), &index(a))),
            (Op::Select, [condition, a, b]) => Some(Expr::select(condition, &index(a), &index(b))),
            (Op::Likely | Op::Promise, _) => Some(Expr::new(Type::INDEX, expr.op().clone(), args.iter().map(index))),
            (Op::Cast, [a]) => match a.parts() {
                (Op::Abs, [value]) if value.ty() == Type::I32 => Some(magnitude(&index(value))),
                (Op::AbsDiff, [a, b]) if a.ty() == Type::I32 => Some(magnitude(&sub(&index(a), &index(b)))),
                _ if a.ty() == Type::I64 && self.small_range(arith, a).fits(Type::I32) => Some(a.cast(Type::INDEX)),
                _ => None,
            },
            _ => None,
        };
        match lifted {
            Some(index) => arith.simplify(&index.cast(Type::I32)),
            None => arith.node(expr.with_args(args)),
        }
    }

    /// Whether a value comes from memory alone and is explicitly limited to a constant range. It then needs no help
    /// to be bounded, and can be shared with the definition's values as it is.
    fn is_clamped_data(&self, arith: &mut Simplifier, expr: &Expr) -> bool {
        let against_constant = |expr: &Expr, op: Op| *expr.op() == op && expr.args()[1].is_const();
        let is_limited = match expr.parts() {
            (Op::Max, [inner, _]) => against_constant(expr, Op::Max) && against_constant(inner, Op::Min),
            (Op::Min | Op::Mod | Op::And, _) if expr.ty().is_integer() => {
                let range = arith.range(expr);
                range.high - range.low < 1 << 24
            }
            _ => false,
        };
        let mut moves = false;
        if is_limited {
            expr.visit(|part| {
                moves |= part.as_var().is_some() && part.newest() > self.last_argument;
                !matches!(part.op(), Op::Element(_))
            });
        }
        is_limited && !moves && expr.has(Traits::READ)
    }

    /// Marks a coordinate that is clamped against a fixed limit as the likely result, as boundary conditions do.
    fn usual_winner(&self, operand: &Expr, other: &Expr) -> Expr {
        let is_fixed = |expr: &Expr| expr.newest() <= self.last_argument && !expr.has(Traits::READ);
        let is_affine = Linear::of(operand).terms.iter().all(|(atom, _)| atom.as_var().is_some() || is_fixed(atom));
        if is_affine && !is_fixed(operand) && is_fixed(other) {
            Expr::unary(Op::Likely, operand)
        } else {
            operand.clone()
        }
    }

    /// The range that an integer would have, without wrapping, if coordinates and parameters were small.
    fn small_range(&mut self, arith: &mut Simplifier, expr: &Expr) -> Range {
        if let Some(known) = self.small_ranges.get(expr) {
            return *known;
        }
        let range = deep(|| match expr.parts() {
            (Op::Var(_), _) => SMALL,
            (Op::Cast, [a]) if a.ty().is_index() || a.ty().is_float() => SMALL,
            (Op::Cast, [a]) if a.ty() == Type::I32 && expr.ty() == Type::I64 => self.small_range(arith, a),
            (Op::Cast, [a]) if matches!(a.op(), Op::Abs | Op::AbsDiff) && a.args()[0].ty() == Type::I32 => {
                let other = a.args().get(1).map_or(Range::new(0, 0), |other| self.small_range(arith, other));
                Range::apply(&Op::AbsDiff, self.small_range(arith, &a.args()[0]), other)
            }
            (Op::Likely | Op::Promise, [a, ..]) => self.small_range(arith, a),
            (Op::Select | Op::Mux, [_, choices @ ..]) => {
                choices.iter().map(|choice| self.small_range(arith, choice)).reduce(Range::hull).unwrap_or(Range::ALL)
            }
            (op @ (Op::Mod | Op::Shr | Op::And), [a, b]) => {
                let (a, b) = (self.small_range(arith, a), self.small_range(arith, b));
                let overflowed = !a.fits(expr.ty()) || !b.fits(expr.ty());
                if overflowed { arith.range(expr) } else { Range::apply(op, a, b).intersect(arith.range(expr)) }
            }
            (op @ (Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Div | Op::Min | Op::Max), [a, b]) => {
                let (a, b) = (self.small_range(arith, a), self.small_range(arith, b));
                let overflowed = !a.fits(expr.ty()) || !b.fits(expr.ty());
                if overflowed { Range::ALL } else { Range::apply(op, a, b) }
            }
            _ => arith.range(expr),
        });
        self.small_ranges.insert(expr.clone(), range);
        range
    }

    /// Clamps a value that is read from a Func to what that Func can hold. This tells bounds analysis, and keeps
    /// the read in range where a rounded-up loop finds memory that was never written.
    fn clamp_to_values(&mut self, arith: &mut Simplifier, buffer: &Symbol, read: &Expr) -> Expr {
        if !self.value_bounds.contains_key(buffer) {
            let bounds = self.definitions.get(buffer).cloned().and_then(|value| self.bound_value(arith, &value));
            self.value_bounds.insert(buffer.clone(), bounds);
        }
        let Some(Interval { min, max }) = &self.value_bounds[buffer] else { return read.clone() };
        if read.ty().is_float() {
            // In this order a NaN passes through.
            return Expr::binary(Op::Max, min, &Expr::binary(Op::Min, max, read));
        }
        let capped = arith.min(read, max);
        arith.max(&capped, min)
    }

    fn bound_value(&mut self, arith: &mut Simplifier, value: &Expr) -> Option<Interval> {
        if value.has(Traits::UNDEF) || !(value.ty().is_integer() || value.ty().is_float()) || value.ty().is_bool() {
            return None;
        }
        let anywhere = Interval { min: Expr::index(i32::MIN.into()), max: Expr::index(i32::MAX.into()) };
        let scope: Vec<_> = self.pure.iter().map(|symbol| (symbol.clone(), anywhere.clone())).collect();
        let restate = |expr: Expr| match expr.parts() {
            (Op::Element(buffer), _) => self.clamp_to_values(arith, buffer, &expr),
            // Arithmetic on the extremes of `anywhere` overflows, as that on real coordinates does not.
            (Op::Cast, [index]) if index.ty().is_index() && !expr.ty().is_index() => {
                let capped = Expr::binary(Op::Min, index, &anywhere.max.cast(index.ty()));
                expr.with_args([Expr::binary(Op::Max, &capped, &anywhere.min.cast(index.ty()))])
            }
            _ => expr,
        };
        let mut clamped = Rewriter::new(|expr| !expr.ty().is_index(), restate);
        let value = clamped.apply(value);
        drop(clamped);
        let bounds = arith.bounds(&value, &scope);
        let mut is_huge = |end: &Expr| match end.as_float() {
            Some(value) => !value.is_finite(),
            None => {
                end.ty().is_integer() && {
                    let range = arith.range(end);
                    range.low >= 1 << 30 || range.high <= -(1 << 30)
                }
            }
        };
        (!is_huge(&bounds.min) && !is_huge(&bounds.max)).then_some(bounds)
    }
}

/// Makes the float operations that decide a coordinate strict, wherever the definition uses them. A fused
/// multiply-add could otherwise land one element outside the bounds, which round after each step.
pub fn round_as_bounds_do(definition: &mut Definition) {
    let (mut seen, mut inside, mut deciding) = (ExprSet::default(), ExprSet::default(), ExprSet::default());
    let Definition { site, values, predicate, .. } = definition;
    let mut note = |coordinate: &Expr| {
        coordinate.visit_unseen(&mut inside, |expr| {
            if expr.ty().is_float() && matches!(expr.op(), Op::Add | Op::Sub | Op::Mul | Op::Div) {
                deciding.insert(expr.clone());
            }
            !matches!(expr.op(), Op::Element(_))
        });
    };
    site.iter().for_each(&mut note);
    for expr in site.iter().chain(&*values).chain([&*predicate]) {
        expr.visit_unseen(&mut seen, |expr| {
            if matches!(expr.op(), Op::Element(_)) {
                expr.args().iter().for_each(&mut note);
            }
            true
        });
    }
    if deciding.is_empty() {
        return;
    }
    fn mark(expr: &Expr, deciding: &ExprSet, done: &mut ExprMap<Expr>) -> Expr {
        if let Some(known) = done.get(expr) {
            return known.clone();
        }
        let rebuilt = deep(|| expr.with_args(expr.args().iter().map(|arg| mark(arg, deciding, done))));
        let result = if deciding.contains(expr) { rebuilt.with_strict(true) } else { rebuilt };
        done.insert(expr.clone(), result.clone());
        result
    }
    let mut done = ExprMap::default();
    site.iter_mut().chain(values).chain([predicate]).for_each(|expr| *expr = mark(expr, &deciding, &mut done));
}
