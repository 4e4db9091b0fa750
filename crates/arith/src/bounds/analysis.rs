//! The walk that finds symbolic bounds, and the rules that hold for every type.

use kallitype_ir::{Expr, ExprMap, FixedOp, Interval, MathFn, Op, Symbol, Traits, Type, deep};

use crate::{Linear, Range, Simplifier, conjuncts, offset, sub};

/// Index variables with the intervals that they range over. No interval mentions a variable of the scope.
pub type Scope = [(Symbol, Interval)];

/// Each side of a `Select` is analysed afresh, so deeper ones are bounded without regard to their conditions.
const MAX_CASE_HEIGHT: u32 = 12;

#[derive(Clone)]
pub struct Bounds {
    pub min: Expr,
    pub max: Expr,
    pub may_be_nan: bool,
}

impl Bounds {
    pub fn new(min: Expr, max: Expr) -> Self {
        Self { min, max, may_be_nan: false }
    }

    pub fn point(value: &Expr) -> Self {
        Self::new(value.clone(), value.clone())
    }

    pub fn constant(ty: Type, range: Range) -> Self {
        let range = range.intersect(Range::of_type(if ty.is_index() { Type::OFFSET } else { ty }));
        Self::new(Expr::int(ty, range.low), Expr::int(ty, range.high))
    }

    pub fn is_point(&self) -> bool {
        self.min == self.max && !self.may_be_nan
    }

    pub fn is_constant(&self) -> bool {
        self.min.is_const() && self.max.is_const()
    }

    /// With its ends swapped, as the operand of an operation that falls.
    pub fn reversed(&self) -> Self {
        Self { min: self.max.clone(), max: self.min.clone(), may_be_nan: self.may_be_nan }
    }
}

pub struct Analysis<'a> {
    pub arith: &'a mut Simplifier,
    scope: &'a Scope,
    /// The least id of a variable of the scope.
    oldest: u64,
    done: ExprMap<Bounds>,
    /// How many cases the sums of the expression at hand have been taken apart into.
    pub cases: usize,
    /// Whether a remainder is told apart from the whole period where its dividend does not cross a multiple.
    pub follows_periods: bool,
}

impl<'a> Analysis<'a> {
    pub fn new(arith: &'a mut Simplifier, scope: &'a Scope) -> Self {
        let oldest = scope.iter().map(|(symbol, _)| symbol.id()).min().unwrap_or(u64::MAX);
        Self { arith, scope, oldest, done: ExprMap::default(), cases: 0, follows_periods: false }
    }

    pub fn of(&mut self, expr: &Expr) -> Bounds {
        if !self.may_vary(expr) {
            return Bounds::point(expr);
        }
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        }
        let found = match deep(|| self.node(expr)) {
            Some(found) => self.tightened(expr, found),
            None => self.constant_bounds(expr),
        };
        self.done.insert(expr.clone(), found.clone());
        found
    }

    pub fn may_vary(&self, expr: &Expr) -> bool {
        expr.newest() >= self.oldest || expr.has(Traits::READ | Traits::PROMISE | Traits::EFFECT | Traits::UNDEF)
    }

    fn constant_bounds(&mut self, expr: &Expr) -> Bounds {
        let ty = expr.ty();
        if ty.is_integer() {
            return Bounds::constant(ty, self.arith.range(expr));
        }
        // Rounding is monotonic, so an end that is rounded to the type still covers every value of the type.
        let range = self.arith.float_range(&expr.with_strict(true));
        Bounds { min: Expr::float(ty, range.low), max: Expr::float(ty, range.high), may_be_nan: range.may_be_nan }
    }

    /// The simplifier drops a clamp that constant ranges show to be idle, so bounds must be no looser than those.
    fn tightened(&mut self, expr: &Expr, mut bounds: Bounds) -> Bounds {
        let ty = expr.ty();
        if bounds.may_be_nan {
            bounds.may_be_nan = self.arith.float_range(expr).may_be_nan;
        } else if ty.is_integer() && !ty.is_index() && !bounds.is_point() {
            let range = self.arith.range(expr);
            if bounds.min.as_int().is_some_and(|min| min < range.low) {
                bounds.min = Expr::int(ty, range.low);
            }
            if bounds.max.as_int().is_some_and(|max| max > range.high) {
                bounds.max = Expr::int(ty, range.high);
            }
        }
        bounds
    }

    /// There are none if only the constant range is known.
    fn node(&mut self, expr: &Expr) -> Option<Bounds> {
        let ty = expr.ty();
        match expr.op() {
            Op::Var(symbol) => {
                return Some(match self.scope.iter().find(|(other, _)| other == symbol) {
                    Some((_, interval)) => Bounds::new(interval.min.clone(), interval.max.clone()),
                    None => Bounds::point(expr),
                });
            }
            Op::Call { .. } | Op::Element(_) | Op::Load { .. } | Op::Undef => return None,
            Op::Print(_) | Op::Require(_) => return Some(self.of(&expr.args()[1])),
            Op::Promise if !ty.is_index() => {
                let [value, low, high] = [0, 1, 2].map(|at| self.of(&expr.args()[at]));
                return Some(self.intersection(&value, &Bounds::new(low.min, high.max)));
            }
            Op::Linear { .. } | Op::Promise => return Some(self.sum(&Linear::of(expr), ty)),
            _ => {}
        }
        let args: Vec<Bounds> = expr.args().iter().map(|arg| self.of(arg)).collect();
        if args.iter().all(Bounds::is_point) {
            return Some(Bounds::point(&self.arith.node(expr.with_args(args.into_iter().map(|arg| arg.min)))));
        }
        match (expr.op(), args.as_slice()) {
            (Op::Likely, [a]) => Some(a.clone()),
            (Op::Cast | Op::Fixed(FixedOp::SaturatingCast), [a]) => self.cast(expr, a),
            (Op::Min, _)
                if ty.is_index()
                    && let Some(bounds) = self.mirrored(expr) =>
            {
                Some(bounds)
            }
            (Op::Min | Op::Max, [a, b]) => {
                let numbers = self.pairwise(expr, a, b);
                // Where `a` is NaN the result is `b`.
                let all = if a.may_be_nan { self.hull(&numbers, b) } else { numbers };
                Some(Bounds { may_be_nan: b.may_be_nan, ..all })
            }
            (Op::Select, [condition, a, b]) => Some(self.select(expr, condition, a, b)),
            (Op::Mux, [_, choices @ ..]) => choices.iter().cloned().reduce(|a, b| self.either(&a, &b)),
            (Op::Math(MathFn::Floor | MathFn::Ceil | MathFn::Round | MathFn::Trunc), [a]) => Some(self.rising(expr, a)),
            (_, [a]) if ty.is_float() => self.float_unary(expr, a),
            (_, [a, b]) if ty.is_float() => self.float_binary(expr, a, b),
            (Op::Math(MathFn::Fma), [a, b, c]) => self.fused_product(expr, a, b, c),
            _ if ty.is_bool() || !expr.args().iter().all(|arg| arg.ty().is_integer()) => None,
            _ => self.integer_operation(expr, &args),
        }
    }

    fn cast(&mut self, expr: &Expr, a: &Bounds) -> Option<Bounds> {
        let from = a.min.ty();
        let to = expr.ty();
        let may_wrap = *expr.op() == Op::Cast && from.is_integer() && to.is_integer() && !to.is_index();
        let is_coordinate = from.is_index() && to.is_signed() && to.bits >= 32;
        if may_wrap && !is_coordinate && !self.span(a).fits(to) {
            return self.cast_unless_it_wraps(expr, a);
        }
        let cast = self.rising(expr, a);
        if !cast.may_be_nan || to.is_float() {
            return Some(cast);
        }
        Some(Bounds { may_be_nan: false, ..self.hull(&cast, &Bounds::point(&Expr::int(to, 0))) })
    }

    fn select(&mut self, expr: &Expr, condition: &Bounds, a: &Bounds, b: &Bounds) -> Bounds {
        if condition.is_point() {
            return Bounds {
                min: self.apply(expr, [&condition.min, &a.min, &b.min]),
                max: self.apply(expr, [&condition.min, &a.max, &b.max]),
                may_be_nan: a.may_be_nan || b.may_be_nan,
            };
        }
        let [condition, if_true, if_false] = expr.args() else { unreachable!("a select has three operands") };
        // Bounds on arithmetic that may wrap have this form, and stay tight when they are widened over outer loops.
        if expr.ty() == Type::I32
            && if_false.as_i64().is_some_and(|end| end == i32::MIN.into() || end == i32::MAX.into())
        {
            return self.unless_always(condition, a, b);
        }
        if !expr.ty().is_index() {
            return self.either(a, b);
        }
        // The rare side of a boundary condition can reach anywhere, and must not count against the interior.
        if *if_false.op() == Op::Likely {
            let is_inside = self.arith.not(condition);
            return self.unless_always(&is_inside, b, a);
        }
        if *if_true.op() == Op::Likely {
            return self.unless_always(condition, a, b);
        }
        if expr.height() > MAX_CASE_HEIGHT {
            return self.hull(a, b);
        }
        let otherwise = self.arith.not(condition);
        let a = self.given(condition, if_true).unwrap_or_else(|| a.clone());
        let b = self.given(&otherwise, if_false).unwrap_or_else(|| b.clone());
        self.hull(&a, &b)
    }

    /// Bounds on a choice between two values. The ends of a float can be NaN, as when it is a constant or a parameter.
    fn either(&mut self, a: &Bounds, b: &Bounds) -> Bounds {
        let mut both = self.hull(a, b);
        if !a.min.ty().is_float() {
            return both;
        }
        for (end, first, second) in [(&mut both.min, &a.min, &b.min), (&mut both.max, &a.max, &b.max)] {
            both.may_be_nan |= self.arith.float_range(first).may_be_nan;
            // A `min` or `max` passes over a NaN only in its first operand.
            if self.arith.float_range(second).may_be_nan {
                let is_number = self.arith.binary(Op::Eq, second, second);
                *end = self.arith.select(&is_number, end, first);
                both.may_be_nan = true;
            }
        }
        both
    }

    /// `usual` alone where `condition` holds throughout the scope, and elsewhere its hull with `other`.
    fn unless_always(&mut self, condition: &Expr, usual: &Bounds, other: &Bounds) -> Bounds {
        let always = self.always(condition);
        let either = self.hull(usual, other);
        Bounds::new(
            self.arith.select(&always, &usual.min, &either.min),
            self.arith.select(&always, &usual.max, &either.max),
        )
    }

    /// A condition, free of the scope, that holds if `condition` does anywhere in it.
    pub fn sometimes(&mut self, condition: &Expr) -> Expr {
        match condition.parts() {
            _ if !self.may_vary(condition) => condition.clone(),
            (Op::And | Op::Or, [a, b]) => {
                let a = deep(|| self.sometimes(a));
                let b = deep(|| self.sometimes(b));
                self.arith.binary(condition.op().clone(), &a, &b)
            }
            (op @ (Op::Le | Op::Eq), [a, b]) if a.ty().is_index() => {
                let excess = self.of(&sub(a, b));
                let zero = Expr::int(a.ty(), 0);
                let reaches_down = self.arith.le(&excess.min, &zero);
                let reaches_up = if *op == Op::Eq { self.arith.le(&zero, &excess.max) } else { Expr::bool(true) };
                self.arith.and(&reaches_down, &reaches_up)
            }
            _ => Some(self.of(condition)).filter(Bounds::is_point).map_or(Expr::bool(true), |exact| exact.min),
        }
    }

    /// A condition, free of the scope, under which `condition` holds throughout it.
    fn always(&mut self, condition: &Expr) -> Expr {
        match condition.parts() {
            _ if !self.may_vary(condition) => condition.clone(),
            (Op::And, _) => {
                let mut all = Expr::bool(true);
                for part in conjuncts(condition) {
                    let holds = self.always(&part);
                    all = self.arith.and(&all, &holds);
                }
                all
            }
            (op @ (Op::Lt | Op::Le), [a, b]) => {
                let low = self.of(a);
                let high = self.of(b);
                if low.may_be_nan || high.may_be_nan {
                    Expr::bool(false)
                } else {
                    self.arith.binary(op.clone(), &low.max, &high.min)
                }
            }
            _ => Expr::bool(false),
        }
    }

    /// Bounds on `expr` over only that part of the scope where `condition` can hold, if that is less.
    fn given(&mut self, condition: &Expr, expr: &Expr) -> Option<Bounds> {
        let mut scope = self.scope.to_vec();
        let mut is_narrower = false;
        for part in conjuncts(condition).iter().filter(|part| !part.has(Traits::PROMISE | Traits::EFFECT)) {
            let is_alone = |var: &Symbol| self.scope.iter().all(|(other, _)| other == var || !part.mentions(other));
            if let Some((var, interval)) = scope.iter_mut().find(|(var, _)| part.mentions(var) && is_alone(var)) {
                let mut end = offset(&interval.max, 1);
                is_narrower |= self.arith.narrow(var, part, &mut interval.min, &mut end);
                interval.max = offset(&end, -1);
            }
        }
        is_narrower.then(|| Analysis::new(self.arith, &scope).of(expr))
    }

    /// The operation of `expr` on other operands, simplified.
    pub fn apply<const N: usize>(&mut self, expr: &Expr, args: [&Expr; N]) -> Expr {
        self.arith.node(expr.with_args(args.map(Expr::clone)).with_strict(expr.ty().is_float()))
    }

    /// For an operation that never falls as its one operand grows.
    pub fn rising(&mut self, expr: &Expr, a: &Bounds) -> Bounds {
        Bounds { min: self.apply(expr, [&a.min]), max: self.apply(expr, [&a.max]), may_be_nan: a.may_be_nan }
    }

    /// For an operation that never falls as either of its operands grows.
    pub fn pairwise(&mut self, expr: &Expr, a: &Bounds, b: &Bounds) -> Bounds {
        let min = self.apply(expr, [&a.min, &b.min]);
        let max = self.apply(expr, [&a.max, &b.max]);
        Bounds { min, max, may_be_nan: a.may_be_nan || b.may_be_nan }
    }

    /// For an operation whose extremes are at the corners of its operands' intervals.
    pub fn corners(&mut self, expr: &Expr, a: &Bounds, b: &Bounds) -> Bounds {
        let mut bounds = Bounds::point(&self.apply(expr, [&a.min, &b.min]));
        for corner in [[&a.max, &b.min], [&a.min, &b.max], [&a.max, &b.max]] {
            let corner = Bounds::point(&self.apply(expr, corner));
            bounds = self.hull(&bounds, &corner);
        }
        Bounds { may_be_nan: a.may_be_nan || b.may_be_nan, ..bounds }
    }

    pub fn hull(&mut self, a: &Bounds, b: &Bounds) -> Bounds {
        let min = self.arith.min(&a.min, &b.min);
        let max = self.arith.max(&a.max, &b.max);
        Bounds { min, max, may_be_nan: a.may_be_nan || b.may_be_nan }
    }

    pub fn intersection(&mut self, a: &Bounds, b: &Bounds) -> Bounds {
        Bounds::new(self.arith.max(&a.min, &b.min), self.arith.min(&a.max, &b.max))
    }

    /// Constants that integer bounds lie between.
    pub fn span(&mut self, bounds: &Bounds) -> Range {
        let is_index = bounds.min.ty().is_index();
        let least = if is_index { self.arith.tight_range(&bounds.min) } else { self.arith.range(&bounds.min) };
        Range { low: least.low, high: self.arith.range(&bounds.max).high }
    }
}
