//! Symbolic bounds: the least and greatest values of an expression as some variables, and memory, range freely.
//!
//! What is unbounded gets the extremes of its type, or the infinities. Float endpoints are strict, so they round as
//! the values between them do.

use kallitype_ir::{Expr, ExprMap, FixedOp, Interval, MathFn, Op, Symbol, Traits, Type, deep};

use crate::{Linear, Range, Simplifier, add, conjuncts, offset, scale, sub};

/// Index variables with the intervals that they range over. No interval mentions a variable of the scope.
pub type Scope = [(Symbol, Interval)];

/// Each side of a `Select` is analysed afresh, so deeper ones are bounded without regard to their conditions.
const MAX_CASE_HEIGHT: u32 = 12;

/// Below 2³¹ by more than a few roundings to `float32` can hide.
const SURELY_INT32: f64 = 2.147e9;

#[derive(Clone)]
struct Bounds {
    min: Expr,
    max: Expr,
    /// Whether a float may also be NaN.
    nan: bool,
}

impl Bounds {
    fn new(min: Expr, max: Expr) -> Self {
        Self { min, max, nan: false }
    }

    fn point(value: &Expr) -> Self {
        Self::new(value.clone(), value.clone())
    }

    fn constant(ty: Type, range: Range) -> Self {
        let range = range.intersect(Range::of_type(if ty.is_index() { Type::OFFSET } else { ty }));
        Self::new(Expr::int(ty, range.low), Expr::int(ty, range.high))
    }

    fn any_float(ty: Type) -> Self {
        Self { min: Expr::float(ty, f64::NEG_INFINITY), max: Expr::float(ty, f64::INFINITY), nan: true }
    }

    fn is_point(&self) -> bool {
        self.min == self.max && !self.nan
    }

    fn is_infinite(&self) -> bool {
        [&self.min, &self.max].iter().any(|end| end.as_float().is_some_and(|value| !value.is_finite()))
    }
}

struct Analysis<'a> {
    arith: &'a mut Simplifier,
    scope: &'a Scope,
    oldest: u64,
    done: ExprMap<Bounds>,
}

impl Simplifier {
    /// Bounds on a simplified integer or float, free of the scope's variables and of memory. A NaN is not covered.
    /// Where a promise is broken, the interval may be empty.
    pub fn bounds(&mut self, expr: &Expr, scope: &Scope) -> Interval {
        self.bounds_of_all(std::slice::from_ref(expr), scope).swap_remove(0)
    }

    pub fn bounds_of_all(&mut self, exprs: &[Expr], scope: &Scope) -> Vec<Interval> {
        let oldest = scope.iter().map(|(symbol, _)| symbol.id()).min().unwrap_or(u64::MAX);
        let mut analysis = Analysis { arith: self, scope, oldest, done: ExprMap::default() };
        exprs.iter().map(|expr| analysis.of(expr)).map(|Bounds { min, max, .. }| Interval { min, max }).collect()
    }

    /// An interval that covers `interval` wherever in `scope` its variables are.
    pub fn widen(&mut self, interval: &Interval, scope: &Scope) -> Interval {
        let ends = self.bounds_of_all(&[interval.min.clone(), interval.max.clone()], scope);
        Interval { min: ends[0].min.clone(), max: ends[1].max.clone() }
    }

    pub fn hull(&mut self, a: &Interval, b: &Interval) -> Interval {
        Interval { min: self.min(&a.min, &b.min), max: self.max(&a.max, &b.max) }
    }
}

impl Analysis<'_> {
    fn may_vary(&self, expr: &Expr) -> bool {
        expr.newest() >= self.oldest || expr.has(Traits::READ | Traits::PROMISE | Traits::EFFECT | Traits::UNDEF)
    }

    fn of(&mut self, expr: &Expr) -> Bounds {
        if !self.may_vary(expr) {
            return Bounds::point(expr);
        }
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        }
        let found = deep(|| self.node(expr));
        self.done.insert(expr.clone(), found.clone());
        found
    }

    fn anything(&mut self, expr: &Expr) -> Bounds {
        if expr.ty().is_integer() {
            Bounds::constant(expr.ty(), self.arith.range(expr))
        } else {
            Bounds::any_float(expr.ty())
        }
    }

    fn apply<const N: usize>(&mut self, expr: &Expr, args: [&Expr; N]) -> Expr {
        self.arith.node(expr.with_args(args.map(Expr::clone)).with_strict(expr.ty().is_float()))
    }

    /// For an operation that never falls as its one operand grows.
    fn rising(&mut self, expr: &Expr, a: &Bounds) -> Bounds {
        Bounds { min: self.apply(expr, [&a.min]), max: self.apply(expr, [&a.max]), nan: a.nan }
    }

    fn hull(&mut self, a: &Bounds, b: &Bounds) -> Bounds {
        Bounds { min: self.arith.min(&a.min, &b.min), max: self.arith.max(&a.max, &b.max), nan: a.nan || b.nan }
    }

    fn node(&mut self, expr: &Expr) -> Bounds {
        match expr.op() {
            Op::Var(symbol) => {
                let interval =
                    self.scope.iter().find(|(other, _)| other == symbol).map(|(_, interval)| interval.clone());
                return interval.map_or_else(|| Bounds::point(expr), |Interval { min, max }| Bounds::new(min, max));
            }
            Op::Call { .. } | Op::Element(_) | Op::Load { .. } | Op::Undef => return self.anything(expr),
            Op::Print(_) | Op::Require(_) => return self.of(&expr.args()[1]),
            Op::Promise if !expr.ty().is_index() => {
                let [value, low, high] = [0, 1, 2].map(|at| self.of(&expr.args()[at]));
                return Bounds::new(self.arith.max(&value.min, &low.min), self.arith.min(&value.max, &high.max));
            }
            Op::Linear { .. } | Op::Promise => return self.linear(&Linear::of(expr), expr.ty()),
            _ => {}
        }
        let args: Vec<Bounds> = expr.args().iter().map(|arg| self.of(arg)).collect();
        if args.iter().all(Bounds::is_point) {
            return Bounds::point(&self.arith.node(expr.with_args(args.into_iter().map(|arg| arg.min))));
        }
        let found = match (expr.op(), args.as_slice()) {
            (Op::Likely, [a]) => Some(a.clone()),
            (Op::Cast | Op::Fixed(FixedOp::SaturatingCast), [a]) => self.cast(expr, a),
            (Op::Min | Op::Max, [a, b]) => {
                let both = Bounds::new(self.apply(expr, [&a.min, &b.min]), self.apply(expr, [&a.max, &b.max]));
                Some(Bounds { nan: b.nan, ..if a.nan { self.hull(&both, b) } else { both } })
            }
            (Op::Select, [condition, a, b]) if condition.is_point() => Some(Bounds {
                min: self.apply(expr, [&condition.min, &a.min, &b.min]),
                max: self.apply(expr, [&condition.min, &a.max, &b.max]),
                nan: a.nan || b.nan,
            }),
            (Op::Select, [_, a, b]) if expr.ty().is_index() && expr.height() <= MAX_CASE_HEIGHT => {
                let [condition, if_true, if_false] = expr.args() else { unreachable!("a select has three operands") };
                let otherwise = self.arith.not(condition);
                let a = self.given(condition, if_true).unwrap_or_else(|| a.clone());
                let b = self.given(&otherwise, if_false).unwrap_or_else(|| b.clone());
                Some(self.hull(&a, &b))
            }
            (Op::Select | Op::Mux, [_, choices @ ..]) => choices.iter().cloned().reduce(|a, b| self.hull(&a, &b)),
            (Op::Math(MathFn::Floor | MathFn::Ceil | MathFn::Round | MathFn::Trunc), [a]) => Some(self.rising(expr, a)),
            (_, [a]) if expr.ty().is_float() => self.float_unary(expr, a),
            (_, [a, b]) if expr.ty().is_float() => self.float_binary(expr, a, b),
            (_, [a, b]) if expr.args()[0].ty() == expr.ty() && !expr.ty().is_bool() => self.integer_binary(expr, a, b),
            _ => None,
        };
        found.unwrap_or_else(|| self.anything(expr))
    }

    fn linear(&mut self, form: &Linear, ty: Type) -> Bounds {
        if let Some(at) = form.terms.iter().rposition(|(atom, _)| *atom.op() == Op::Promise) {
            let (atom, coefficient) = &form.terms[at];
            let [value, low, high] =
                [0, 1, 2].map(|arg| self.of(&form.without(at).plus(&atom.args()[arg], *coefficient).to_expr(ty)));
            let (least, most) = if *coefficient > 0 { (low, high) } else { (high, low) };
            return Bounds::new(self.arith.max(&value.min, &least.min), self.arith.min(&value.max, &most.max));
        }
        let mut sum = Bounds::point(&Expr::int(ty, form.constant));
        for (atom, coefficient) in &form.terms {
            let Bounds { min, max, .. } = self.of(atom);
            let (least, most) = if *coefficient > 0 { (min, max) } else { (max, min) };
            sum = Bounds::new(add(&sum.min, &scale(&least, *coefficient)), add(&sum.max, &scale(&most, *coefficient)));
        }
        // Terms that move against each other are bounded too loosely one by one, so cancel them first.
        for (at, (atom, coefficient)) in form.terms.iter().enumerate().rev() {
            let cancels = |inner: &Expr| {
                Linear::of(inner).terms.iter().any(|(other, factor)| {
                    self.may_vary(other)
                        && form.coefficient(other).signum() == -(factor.signum() * coefficient.signum())
                })
            };
            match atom.parts() {
                (op @ (Op::Min | Op::Max), [a, b]) if cancels(a) || cancels(b) => {
                    let op = if (*op == Op::Min) == (*coefficient > 0) { Op::Min } else { Op::Max };
                    let [a, b] = [a, b].map(|side| self.of(&form.without(at).plus(side, *coefficient).to_expr(ty)));
                    return Bounds::new(
                        self.arith.binary(op.clone(), &a.min, &b.min),
                        self.arith.binary(op, &a.max, &b.max),
                    );
                }
                (Op::Mod, [a, b]) if b.is_const() && b.as_i64() != Some(0) && cancels(a) => {
                    let quotient = self.arith.div(a, b);
                    let whole = self.arith.mul(&quotient, b);
                    let exact = self.of(&form.without(at).plus(&sub(a, &whole), *coefficient).to_expr(ty));
                    return Bounds::new(self.arith.max(&sum.min, &exact.min), self.arith.min(&sum.max, &exact.max));
                }
                (Op::Div, [a, b]) if cancels(a) => {
                    let Some(divisor) = b.as_i64().filter(|divisor| *divisor > 0 && coefficient % divisor == 0) else {
                        continue;
                    };
                    let exact = self.of(&form.without(at).plus(a, coefficient / divisor).to_expr(ty));
                    let lost = coefficient / divisor * (1 - divisor);
                    let (min, max) = (offset(&exact.min, lost.min(0)), offset(&exact.max, lost.max(0)));
                    return Bounds::new(self.arith.max(&sum.min, &min), self.arith.min(&sum.max, &max));
                }
                _ => {}
            }
        }
        sum
    }

    /// Bounds on `expr` over only that part of the scope where `condition` can hold, if that is less.
    fn given(&mut self, condition: &Expr, expr: &Expr) -> Option<Bounds> {
        let (mut scope, mut is_narrower) = (self.scope.to_vec(), false);
        for part in conjuncts(condition).iter().filter(|part| !part.has(Traits::PROMISE | Traits::EFFECT)) {
            let is_alone = |var: &Symbol| self.scope.iter().all(|(other, _)| other == var || !part.mentions(other));
            if let Some((var, interval)) = scope.iter_mut().find(|(var, _)| part.mentions(var) && is_alone(var)) {
                let mut end = offset(&interval.max, 1);
                is_narrower |= self.arith.narrow(var, part, &mut interval.min, &mut end);
                interval.max = offset(&end, -1);
            }
        }
        let narrowed =
            || Analysis { arith: self.arith, scope: &scope, oldest: self.oldest, done: ExprMap::default() }.of(expr);
        is_narrower.then(narrowed)
    }

    fn span(&mut self, bounds: &Bounds) -> Range {
        let low = if bounds.min.ty().is_index() {
            self.arith.tight_range(&bounds.min)
        } else {
            self.arith.range(&bounds.min)
        }
        .low;
        Range { low, high: self.arith.range(&bounds.max).high }
    }

    fn cast(&mut self, expr: &Expr, a: &Bounds) -> Option<Bounds> {
        let (from, to) = (a.min.ty(), expr.ty());
        let may_wrap = *expr.op() == Op::Cast && from.is_integer() && to.is_integer() && !to.is_index();
        let is_coordinate = from.is_index() && to.is_signed() && to.bits >= 32;
        if may_wrap && !is_coordinate && !self.span(a).fits(to) {
            return None;
        }
        let cast = self.rising(expr, a);
        if !cast.nan || to.is_float() {
            return Some(cast);
        }
        Some(Bounds { nan: false, ..self.hull(&cast, &Bounds::point(&Expr::int(to, 0))) })
    }

    /// For an operation whose extremes are at the corners of its operands' intervals.
    fn corners(&mut self, expr: &Expr, a: &Bounds, b: &Bounds) -> Bounds {
        let mut all = [(&a.min, &b.min), (&a.max, &b.min), (&a.min, &b.max), (&a.max, &b.max)]
            .map(|(a, b)| Bounds::point(&self.apply(expr, [a, b])))
            .into_iter();
        let first = all.next().expect("there are four corners");
        Bounds { nan: a.nan || b.nan, ..all.fold(first, |so_far, corner| self.hull(&so_far, &corner)) }
    }

    fn pairwise(&mut self, expr: &Expr, a: &Bounds, for_min: &Expr, for_max: &Expr) -> Bounds {
        Bounds { min: self.apply(expr, [&a.min, for_min]), max: self.apply(expr, [&a.max, for_max]), nan: a.nan }
    }

    fn integer_binary(&mut self, expr: &Expr, a: &Bounds, b: &Bounds) -> Option<Bounds> {
        let (ty, left, right) = (expr.ty(), self.span(a), self.span(b));
        let exact = Range::apply(expr.op(), left, right);
        if !ty.is_index() && !exact.fits(ty) {
            return self.unless_it_wraps(expr, a, b);
        }
        Some(match expr.op() {
            Op::Add => self.pairwise(expr, a, &b.min, &b.max),
            Op::Sub => self.pairwise(expr, a, &b.max, &b.min),
            Op::Mul | Op::Div | Op::Shl | Op::Shr if b.is_point() && right.low >= 0 => {
                self.pairwise(expr, a, &b.min, &b.min)
            }
            Op::Mul if a.is_point() && left.low >= 0 => {
                Bounds::new(self.apply(expr, [&a.min, &b.min]), self.apply(expr, [&a.min, &b.max]))
            }
            Op::Mul if expr.args()[0] == expr.args()[1] => {
                let square = self.corners(expr, a, b);
                Bounds::new(self.arith.max(&square.min, &Expr::int(ty, 0)), square.max)
            }
            Op::Mul => self.corners(expr, a, b),
            Op::Div if b.is_point() || right.low > 0 || right.high < 0 => self.corners(expr, a, b),
            Op::Div if right.low >= 0 => self.hull(a, &Bounds::point(&Expr::int(ty, 0))),
            Op::Div if ty.is_index() => self.hull(a, &Bounds::new(scale(&a.max, -1), scale(&a.min, -1))),
            Op::Mod if ty.is_index() && !b.max.is_const() => {
                let magnitude = self.arith.max(&b.max, &scale(&b.min, -1));
                Bounds::new(Expr::int(ty, 0), self.arith.max(&offset(&magnitude, -1), &Expr::int(ty, 0)))
            }
            Op::Mod if !b.max.is_const() => {
                let positive = self.arith.max(&b.max, &Expr::int(ty, 1));
                let mut most = self.arith.binary(Op::Sub, &positive, &Expr::int(ty, 1));
                if right.low < 0 {
                    most = self.arith.max(&most, &Expr::unary(Op::Not, &b.min));
                }
                Bounds::new(Expr::int(ty, 0), self.arith.min(&most, &Expr::int(ty, exact.high)))
            }
            _ => Bounds::constant(ty, exact),
        })
    }

    /// For `int32` arithmetic that may wrap: the usual bounds where floats show that it does not, else the whole range.
    fn unless_it_wraps(&mut self, expr: &Expr, a: &Bounds, b: &Bounds) -> Option<Bounds> {
        let ends = [&a.min, &a.max, &b.min, &b.max];
        let is_huge = |end: &&Expr| end.as_i64().is_some_and(|value| value.abs() >= 1 << 30);
        if expr.ty() != Type::I32 || ends.iter().any(is_huge) {
            return None;
        }
        let corners: &[[&Expr; 2]] = match expr.op() {
            Op::Add => &[[&a.min, &b.min], [&a.max, &b.max]],
            Op::Sub => &[[&a.min, &b.max], [&a.max, &b.min]],
            Op::Mul => &[[&a.min, &b.min], [&a.max, &b.min], [&a.min, &b.max], [&a.max, &b.max]],
            _ => return None,
        };
        let mut fits = Expr::bool(true);
        let mut hull: Option<Bounds> = None;
        for [left, right] in corners {
            let rough = Expr::binary(expr.op().clone(), &left.cast(Type::F32), &right.cast(Type::F32));
            let is_small = Expr::binary(Op::Lt, &Expr::unary(Op::Abs, &rough), &Expr::float(Type::F32, SURELY_INT32));
            let is_small = self.arith.simplify(&is_small);
            fits = self.arith.and(&fits, &is_small);
            let corner = Bounds::point(&self.apply(expr, [left, right]));
            hull = Some(hull.map_or(corner.clone(), |hull| self.hull(&hull, &corner)));
        }
        let (hull, whole) = (hull?, Bounds::constant(Type::I32, Range::ALL));
        Some(Bounds::new(
            self.arith.select(&fits, &hull.min, &whole.min),
            self.arith.select(&fits, &hull.max, &whole.max),
        ))
    }

    /// For a rising function that is computed only to within a few units in the last place.
    fn approximately(&mut self, expr: &Expr, a: &Bounds) -> Bounds {
        let slack = match expr.ty().bits {
            ..32 => 2f64.powi(-5),
            _ => 2f64.powi(-19),
        };
        let ends = self.rising(expr, a);
        let mut widened = |end: &Expr, op: Op| {
            let [a, b] = [1.0 - slack, 1.0 + slack]
                .map(|factor| Expr::binary(Op::Mul, end, &Expr::float(end.ty(), factor)).with_strict(true));
            self.arith.simplify(&Expr::binary(op, &a, &b))
        };
        Bounds { min: widened(&ends.min, Op::Min), max: widened(&ends.max, Op::Max), nan: ends.nan }
    }

    fn float_unary(&mut self, expr: &Expr, a: &Bounds) -> Option<Bounds> {
        let zero = Expr::float(expr.ty(), 0.0);
        match expr.op() {
            Op::Neg => Some(self.rising(expr, &Bounds { min: a.max.clone(), max: a.min.clone(), nan: a.nan })),
            Op::Abs => {
                let ends = self.rising(expr, a);
                Some(Bounds { min: zero, max: self.arith.max(&ends.min, &ends.max), nan: a.nan })
            }
            Op::Math(MathFn::Sin | MathFn::Cos | MathFn::Tanh) => {
                let [min, max] = [-1.000_002, 1.000_002].map(|end| Expr::float(expr.ty(), end));
                Some(Bounds { min, max, nan: true })
            }
            Op::Math(MathFn::Exp) => Some(self.approximately(expr, a)),
            Op::Math(function @ (MathFn::Sqrt | MathFn::Log)) => {
                let nan = a.nan || !a.min.as_float().is_some_and(|min| min >= 0.0);
                let natural = Bounds { min: self.arith.max(&a.min, &zero), max: self.arith.max(&a.max, &zero), nan };
                Some(if *function == MathFn::Sqrt {
                    self.rising(expr, &natural)
                } else {
                    self.approximately(expr, &natural)
                })
            }
            _ => None,
        }
    }

    fn float_binary(&mut self, expr: &Expr, a: &Bounds, b: &Bounds) -> Option<Bounds> {
        let sign = |end: &Expr| end.as_float().filter(|value| value.is_normal()).map(f64::is_sign_positive);
        let steady_sign = sign(&b.min).filter(|first| Some(*first) == sign(&b.max));
        let finite = !a.is_infinite() && !b.is_infinite();
        let found = match expr.op() {
            Op::Add => self.pairwise(expr, a, &b.min, &b.max),
            Op::Sub => self.pairwise(expr, a, &b.max, &b.min),
            Op::Mul | Op::Div if b.is_point() && steady_sign == Some(true) => self.pairwise(expr, a, &b.min, &b.min),
            Op::Mul if finite || steady_sign.is_some() => self.corners(expr, a, b),
            Op::Div if (finite && b.is_point()) || steady_sign.is_some() => self.corners(expr, a, b),
            _ => return None,
        };
        let broken = [&found.min, &found.max].iter().any(|end| end.as_float().is_some_and(f64::is_nan));
        (!broken).then(|| Bounds { nan: a.nan || b.nan || (a.is_infinite() && b.is_infinite()), ..found })
    }
}
