//! The simplifier's walk, and what it does at each node.
//!
//! Indices go to canonical forms, so that equal ones are the same node. Other values are folded, decided by their
//! ranges, or rewritten by the table of rules.
//!
//! ```text
//! (x + 3) * 2 - x               becomes   x + 6
//! min(int32(a: uint8), 300)     becomes   int32(a)
//! ```

use kallitype_ir::{Expr, FixedOp, Op, Rewriter, Symbol, Traits, Type, deep};

use crate::{Linear, Range, Simplifier, add, rules, sub};

/// `int32` sums of coordinates count as coordinates while their coefficients add up to no more than this.
const MAX_COORDINATE_WEIGHT: u64 = 4;
const MAX_COORDINATE_OFFSET: u64 = 1 << 24;
/// A negation is not pushed into an `Or` whose operands are taller than this.
const MAX_NEGATED_HEIGHT: u32 = 15;
/// The float divisors whose reciprocals are far from overflow and from the denormals.
const INVERTIBLE: std::ops::Range<f64> = 1e-30..1e30;

impl Simplifier {
    pub fn simplify(&mut self, expr: &Expr) -> Expr {
        if expr.is_const() {
            return expr.clone();
        }
        if let Some(done) = self.frame(expr).simplified.get(expr) {
            return done.clone();
        }
        let result = deep(|| {
            // Each copy of an unrolled loop then pays for one choice, and not for all.
            if let (Op::Mux, [selector, choices @ ..]) = expr.parts()
                && let Some(choice) = chosen(&self.simplify(selector), choices)
            {
                return self.simplify(choice);
            }
            let rebuilt = expr.with_args(expr.args().iter().map(|arg| self.simplify(arg)));
            self.node(rebuilt)
        });
        self.frame(expr).simplified.insert(expr.clone(), result.clone());
        if result != *expr && !result.is_const() && result.newest() == expr.newest() {
            self.frame(expr).simplified.entry(result.clone()).or_insert_with(|| result.clone());
        }
        result
    }

    /// Applies an operation to simplified operands, and simplifies the result.
    pub fn binary(&mut self, op: Op, a: &Expr, b: &Expr) -> Expr {
        self.node(Expr::binary(op, a, b))
    }

    pub fn le(&mut self, a: &Expr, b: &Expr) -> Expr {
        self.binary(Op::Le, a, b)
    }

    pub fn and(&mut self, a: &Expr, b: &Expr) -> Expr {
        self.binary(Op::And, a, b)
    }

    pub fn not(&mut self, a: &Expr) -> Expr {
        self.node(Expr::unary(Op::Not, a))
    }

    pub fn select(&mut self, condition: &Expr, a: &Expr, b: &Expr) -> Expr {
        self.node(Expr::select(condition, a, b))
    }

    pub fn cast(&mut self, a: &Expr, ty: Type) -> Expr {
        if a.ty() == ty { a.clone() } else { self.node(a.cast(ty)) }
    }

    /// Replaces variables in a simplified expression by simplified values, and simplifies what changed.
    pub fn substitute(&mut self, expr: &Expr, values: &[(Symbol, Expr)]) -> Expr {
        self.substitute_all(std::slice::from_ref(expr), values).swap_remove(0)
    }

    pub fn substitute_all(&mut self, exprs: &[Expr], values: &[(Symbol, Expr)]) -> Vec<Expr> {
        let oldest = values.iter().map(|(symbol, _)| symbol.id()).min().unwrap_or(u64::MAX);
        let replace = |expr: Expr| match values.iter().find(|(symbol, _)| Some(symbol) == expr.as_var()) {
            Some((_, value)) => value.clone(),
            None => self.node(expr),
        };
        let mut rewriter = Rewriter::new(|expr| expr.newest() >= oldest, replace);
        exprs.iter().map(|expr| rewriter.apply(expr)).collect()
    }

    /// Simplifies one node whose operands are simplified.
    pub fn node(&mut self, expr: Expr) -> Expr {
        let searches = matches!(expr.op(), Op::Min | Op::Max | Op::Le | Op::Lt | Op::Eq | Op::Div | Op::Mod)
            && expr.args()[0].ty().is_index();
        if searches && let Some(done) = self.frame(&expr).simplified.get(&expr) {
            return done.clone();
        }
        let result = self.rewrite(&expr).unwrap_or_else(|| expr.clone());
        let result = self.known.get(&result).cloned().unwrap_or(result);
        if searches {
            self.frame(&expr).simplified.insert(expr.clone(), result.clone());
        }
        result
    }

    fn rewrite(&mut self, expr: &Expr) -> Option<Expr> {
        let ty = expr.ty();
        match expr.parts() {
            (Op::Const(_) | Op::Call { .. } | Op::Element(_) | Op::Load { .. }, _) => None,
            (Op::Var(_), _) => {
                let range = self.declared.get(expr)?;
                (range.low == range.high).then(|| Expr::int(ty, range.low))
            }
            (Op::Linear { coefficients, constant }, atoms) => {
                let mut sum = Linear::constant(*constant);
                for (atom, coefficient) in atoms.iter().zip(coefficients) {
                    sum = sum.plus(atom, *coefficient);
                }
                Some(sum.to_expr(ty))
            }
            (Op::Likely | Op::Promise, [a, ..]) if a.is_const() => Some(a.clone()),
            (Op::Likely, [a]) => (*a.op() == Op::Likely).then(|| a.clone()),
            (op, [a, b]) if a.ty().is_index() && b.ty().is_index() => self.index_node(op, a, b),
            (Op::Select, [condition, a, b]) if condition.is_const() => {
                Some(if condition.as_bool()? { a.clone() } else { b.clone() })
            }
            (Op::Mux, [selector, choices @ ..]) if selector.is_const() => chosen(selector, choices).cloned(),
            // Where `undef` is decides which stores happen, so no rule may move or absorb it.
            _ if expr.has(Traits::UNDEF) => None,
            (_, [_, ..]) if expr.args().iter().all(Expr::is_const) => expr.fold(),
            (Op::Cast, [a]) => self.cast_node(a, ty),
            (Op::Fixed(FixedOp::SaturatingCast), [a]) if a.ty().is_integer() && ty.is_integer() => {
                self.range(a).fits(ty).then(|| self.cast(a, ty))
            }
            (Op::Not, [a]) if ty.is_bool() && *a.op() != Op::Not => self.negation(a),
            _ => self.value_node(expr),
        }
    }

    fn index_node(&mut self, op: &Op, a: &Expr, b: &Expr) -> Option<Expr> {
        Some(match op {
            Op::Add => add(a, b),
            Op::Sub => sub(a, b),
            Op::Mul => self.mul(a, b),
            Op::Div => self.div(a, b),
            Op::Mod => self.rem(a, b),
            Op::Min | Op::Max => self.extremum(op, a, b),
            Op::Le => self.not_above_zero(Linear::difference(a, b), a.ty()),
            Op::Lt => self.not_above_zero(Linear::difference(a, b).shifted(1), a.ty()),
            Op::Eq => self.is_zero(Linear::difference(a, b), a.ty()),
            Op::Ne => {
                let equal = self.binary(Op::Eq, a, b);
                self.not(&equal)
            }
            _ => return None,
        })
    }

    fn negation(&mut self, condition: &Expr) -> Option<Expr> {
        match condition.parts() {
            (Op::Le, [a, b]) if a.ty().is_integer() => Some(self.binary(Op::Lt, b, a)),
            (Op::Lt, [a, b]) if a.ty().is_integer() => Some(self.binary(Op::Le, b, a)),
            (Op::Or, [a, b]) if a.height().max(b.height()) <= MAX_NEGATED_HEIGHT => {
                let a = self.not(a);
                let b = self.not(b);
                Some(self.and(&a, &b))
            }
            _ => None,
        }
    }

    fn cast_node(&mut self, a: &Expr, to: Type) -> Option<Expr> {
        let from = a.ty();
        match a.parts() {
            _ if from == to => Some(a.clone()),
            (Op::Linear { coefficients, constant }, atoms) if to == Type::OFFSET => {
                let mut sum = Linear::constant(*constant);
                for (atom, coefficient) in atoms.iter().zip(coefficients) {
                    sum = sum.plus(&self.cast(atom, to), *coefficient);
                }
                Some(sum.to_expr(to))
            }
            // This one says that a wide value fits a coordinate, which is worth remembering.
            (Op::Cast, [inner]) if from == Type::INDEX && inner.ty() == Type::I64 => None,
            (Op::Cast, [inner]) if inner.ty().is_integer() && from.is_integer() => {
                let is_coordinate = inner.ty() == Type::INDEX && from == Type::I32;
                let keeps_value = from.is_index() || self.range(inner).fits(from) || (is_coordinate && to.is_index());
                let drops_the_same_bits = to.is_integer() && !to.is_index() && to.bits <= from.bits;
                // Widening before a conversion to float is what the hardware does anyway.
                ((keeps_value && !to.is_float()) || drops_the_same_bits).then(|| self.cast(inner, to))
            }
            (Op::Likely, [inner]) => Some(Expr::unary(Op::Likely, &self.cast(inner, to))),
            _ => None,
        }
    }

    fn value_node(&mut self, expr: &Expr) -> Option<Expr> {
        let strict = self.strict_float || expr.is_strict();
        if let (op, [a, b]) = expr.parts() {
            let commutes = matches!(op, Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Eq | Op::Ne)
                || (matches!(op, Op::Min | Op::Max) && a.ty().is_integer());
            if commutes && a.is_const() {
                return Some(self.node(expr.with_args([b.clone(), a.clone()])));
            }
            if a.ty() == Type::I32
                && let Some(lifted) = self.on_coordinates(op, a, b)
            {
                return Some(lifted);
            }
            if a.ty().is_integer()
                && b.ty() == a.ty()
                && let Some(decided) = self.by_range(op, a, b)
            {
                return Some(decided);
            }
            if *op == Op::Div
                && !strict
                && b.ty().bits >= 32
                && let Some(divisor) = b.as_float()
                && INVERTIBLE.contains(&divisor.abs())
            {
                return Some(self.binary(Op::Mul, a, &Expr::float(b.ty(), divisor.recip())));
            }
        }
        rules::apply(expr, strict).map(|rewritten| self.simplify(&rewritten))
    }

    /// Does an `int32` operation on coordinates as an index operation, so that it can be reasoned about.
    fn on_coordinates(&mut self, op: &Op, a: &Expr, b: &Expr) -> Option<Expr> {
        fn coordinate(expr: &Expr) -> Option<Expr> {
            match expr.parts() {
                (Op::Cast, [inner]) if inner.ty() == Type::INDEX => Some(inner.clone()),
                (Op::Likely, [inner]) => Some(Expr::unary(Op::Likely, &coordinate(inner)?)),
                _ => None,
            }
        }
        let compares = matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le);
        let arithmetic = matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Mod | Op::Min | Op::Max);
        if !(compares || arithmetic) || coordinate(a).or_else(|| coordinate(b)).is_none() {
            return None;
        }
        let mut lift = |expr: &Expr| {
            let small = expr.as_i64().is_some_and(|value| value.unsigned_abs() <= MAX_COORDINATE_OFFSET);
            coordinate(expr).or_else(|| {
                (small || compares && !expr.has(Traits::READ) && expr.newest() <= self.last_argument)
                    .then(|| self.cast(expr, Type::INDEX))
            })
        };
        let a = lift(a)?;
        let b = lift(b)?;
        let result = self.binary(op.clone(), &a, &b);
        if compares {
            return Some(result);
        }
        let form = Linear::of(&result);
        let weight = form.terms.iter().fold(0u64, |sum, (_, k)| sum.saturating_add(k.unsigned_abs()));
        let modest = weight <= MAX_COORDINATE_WEIGHT && form.constant.unsigned_abs() <= MAX_COORDINATE_OFFSET;
        let safe = match op {
            Op::Mul if !a.is_const() && !b.is_const() => false,
            Op::Add | Op::Sub | Op::Mul => modest || self.range(&result).fits(Type::I32),
            _ => true,
        };
        safe.then(|| self.cast(&result, Type::I32))
    }

    /// Decides an integer operation from the ranges of its operands.
    fn by_range(&mut self, op: &Op, a: &Expr, b: &Expr) -> Option<Expr> {
        if !matches!(op, Op::Min | Op::Max | Op::Lt | Op::Le | Op::Eq | Op::Ne | Op::Div | Op::Mod) {
            return None;
        }
        let (left, right) =
            if a == b { (Range::exactly(0), Range::exactly(0)) } else { (self.range(a), self.range(b)) };
        let below = left.high < right.low;
        let above = left.low > right.high;
        let at_most = left.high <= right.low;
        let at_least = left.low >= right.high;
        match op {
            Op::Min | Op::Max if at_most || at_least => Some(if at_most == (*op == Op::Min) { a } else { b }.clone()),
            Op::Lt if below || at_least => Some(Expr::bool(below)),
            Op::Le if at_most || above => Some(Expr::bool(at_most)),
            Op::Eq | Op::Ne if below || above || a == b => Some(Expr::bool((a == b) == (*op == Op::Eq))),
            Op::Div if below && left.low >= 0 => Some(Expr::int(a.ty(), 0)),
            Op::Mod if below && left.low >= 0 => Some(a.clone()),
            _ => None,
        }
    }
}

/// What a `mux` gives, if its selector is a constant.
fn chosen<'a>(selector: &Expr, choices: &'a [Expr]) -> Option<&'a Expr> {
    usize::try_from(selector.as_int()?).ok().and_then(|at| choices.get(at)).or(choices.last())
}
