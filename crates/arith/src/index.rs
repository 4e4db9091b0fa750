//! Canonical forms of the operations on indices that are not linear. All operands are already simplified.
//!
//! ```text
//! (8 * tile + lane) / 8     becomes   tile, where lane is in 0..8
//! min(x + 1, x + 3)         becomes   x + 1
//! 2 * x + 1 <= 8            becomes   x <= 3
//! ```

use kallitype_ir::{Expr, Op, Type};

use crate::linear::{gcd, order};
use crate::{Linear, Magnitude, Simplifier, offset, scale};

/// Longer chains of `min` or `max` are not searched for redundant operands.
const MAX_CHAIN: usize = 8;

/// A linear form as `high × factor + low`, where `low` is in `0..factor`.
struct Digits {
    high: Linear,
    low: Linear,
    factor: i64,
}

/// The constant that stands for `constant` in a dividend. It is the least natural one, so that equal remainders look
/// alike, unless that would turn `x - 3` into a sum that overflows an `int32`.
fn residue(constant: i64, divisor: i64) -> i64 {
    const LARGEST_NORMALISED_DIVISOR: i64 = 1 << 24;
    if divisor > LARGEST_NORMALISED_DIVISOR { constant % divisor } else { constant.rem_euclid(divisor) }
}

impl Simplifier {
    pub fn mul(&mut self, a: &Expr, b: &Expr) -> Expr {
        let factored = |expr: &Expr| {
            let form = Linear::of(expr);
            let content = gcd(form.content(), form.constant) * form.terms.last().map_or(1, |(_, last)| last.signum());
            (form.divided(content).to_expr(expr.ty()), content)
        };
        match (a.as_i64(), b.as_i64()) {
            (_, Some(factor)) => scale(a, factor),
            (Some(factor), _) => scale(b, factor),
            _ => {
                let (a, first) = factored(a);
                let (b, second) = factored(b);
                let (a, b) = if order(&a) <= order(&b) { (a, b) } else { (b, a) };
                scale(&Expr::binary(Op::Mul, &a, &b), first.saturating_mul(second))
            }
        }
    }

    pub fn div(&mut self, a: &Expr, b: &Expr) -> Expr {
        match b.as_i64() {
            Some(0) => b.clone(),
            Some(divisor) => {
                let magnitude = divisor.saturating_abs();
                self.quotient(Linear::of(a), magnitude, a.ty()).times(divisor.signum()).to_expr(a.ty())
            }
            None if a.as_i64() == Some(0) => a.clone(),
            None => Expr::binary(Op::Div, a, b),
        }
    }

    /// `a / b`, rounded up, for a positive `b`.
    pub fn div_up(&mut self, a: &Expr, b: &Expr) -> Expr {
        self.div(&Linear::of(a).plus(b, 1).shifted(-1).to_expr(a.ty()), b)
    }

    fn quotient(&mut self, form: Linear, divisor: i64, ty: Type) -> Linear {
        let (whole, rest) = form.split(|_, coefficient| coefficient % divisor == 0);
        let mut result = whole.divided(divisor);
        // A term with a known remainder divides alone, which lets those of neighbouring coordinates be shared.
        let mut remainder = Linear::constant(rest.constant);
        for (atom, coefficient) in &rest.terms {
            let term = Linear::default().plus(atom, *coefficient);
            match self.linear_alignment(&term).modulo(divisor) {
                Some(left) => {
                    result = result.plus(&Expr::binary(Op::Div, &term.to_expr(ty), &Expr::int(ty, divisor)), 1);
                    remainder = remainder.shifted(left);
                }
                None => remainder = remainder.plus_linear(&term, 1),
            }
        }
        let residue = residue(remainder.constant, divisor);
        result = result.shifted((remainder.constant - residue) / divisor);
        remainder.constant = residue;
        if let Some(period) = self.single_period(&remainder, divisor) {
            return result.shifted(period);
        }
        if let Some(Digits { high, factor, .. }) = self.digits(&remainder, divisor) {
            return result.plus_linear(&self.quotient(high, divisor / factor, ty), 1);
        }
        if let [(atom, 1)] = remainder.terms.as_slice()
            && let (Op::Div, [inner, first]) = atom.parts()
            && let Some(first) = first.as_i64().filter(|first| *first > 0)
            && let Some(both) = first.checked_mul(divisor).filter(|both| Magnitude::of(*both).is_moderate())
        {
            let inner = Linear::of(inner).shifted(remainder.constant * first);
            return result.plus_linear(&self.quotient(inner, both, ty), 1);
        }
        result.plus(&Expr::binary(Op::Div, &remainder.to_expr(ty), &Expr::int(ty, divisor)), 1)
    }

    /// `form / divisor`, if that is a constant.
    fn single_period(&mut self, form: &Linear, divisor: i64) -> Option<i64> {
        let range = self.linear_range(form);
        let period = range.low.div_euclid(divisor.into());
        if period == range.high.div_euclid(divisor.into()) { period.try_into().ok() } else { None }
    }

    /// Splits `form` at a factor of `divisor`.
    fn digits(&mut self, form: &Linear, divisor: i64) -> Option<Digits> {
        form.terms.iter().find_map(|(_, coefficient)| {
            let factor = Some(gcd(*coefficient, divisor)).filter(|factor| *factor > 1)?;
            let (high, low) = form.split(|_, coefficient| coefficient % factor == 0);
            let period = self.single_period(&low, factor)?;
            let high = high.divided(factor).shifted(period);
            let low = low.shifted(period.checked_mul(-factor)?);
            Some(Digits { high, low, factor })
        })
    }

    pub fn rem(&mut self, a: &Expr, b: &Expr) -> Expr {
        match b.as_i64() {
            Some(0) => b.clone(),
            Some(divisor) => self.remainder(Linear::of(a), divisor.saturating_abs(), a.ty()).to_expr(a.ty()),
            None if self.range(a).low >= 0 && self.proves_le(&offset(a, 1), b) => a.clone(),
            None => Expr::binary(Op::Mod, a, b),
        }
    }

    fn remainder(&mut self, form: Linear, divisor: i64, ty: Type) -> Linear {
        let mut rest = Linear::constant(form.constant);
        for (atom, coefficient) in &form.terms {
            let term = Linear::default().plus(atom, *coefficient);
            rest = match self.linear_alignment(&term).modulo(divisor) {
                Some(left) => rest.shifted(left),
                None => rest.plus_linear(&term, 1),
            };
        }
        rest.constant = residue(rest.constant, divisor);
        if let Some(period) = self.single_period(&rest, divisor) {
            return rest.shifted(period.saturating_mul(-divisor));
        }
        if let Some(Digits { high, low, factor }) = self.digits(&rest, divisor) {
            return low.plus_linear(&self.remainder(high, divisor / factor, ty), factor);
        }
        Linear::of(&Expr::binary(Op::Mod, &rest.to_expr(ty), &Expr::int(ty, divisor)))
    }

    /// The lesser of two simplified values of any type.
    pub fn min(&mut self, a: &Expr, b: &Expr) -> Expr {
        self.binary(Op::Min, a, b)
    }

    /// The greater of two simplified values of any type.
    pub fn max(&mut self, a: &Expr, b: &Expr) -> Expr {
        self.binary(Op::Max, a, b)
    }

    /// A chain of `op` without redundant operands, outermost first, so that its invariant part can be hoisted.
    pub(crate) fn extremum(&mut self, op: &Op, a: &Expr, b: &Expr) -> Expr {
        let beats = |this: &mut Self, a: &Expr, b: &Expr| {
            if *op == Op::Min { this.proves_le(a, b) } else { this.proves_le(b, a) }
        };
        if beats(self, a, b) {
            return a.clone();
        }
        if beats(self, b, a) {
            return b.clone();
        }
        let mut left = chain(op, a);
        let mut right = chain(op, b);
        if left.len() + right.len() > MAX_CHAIN {
            left = vec![a.clone()];
            right = vec![b.clone()];
        } else if left.len() + right.len() > 2 {
            right.retain(|candidate| !left.iter().any(|other| beats(self, other, candidate)));
            left.retain(|candidate| !right.iter().any(|other| beats(self, other, candidate)));
        }
        left.append(&mut right);
        left.sort_by_key(order);
        left.into_iter().reduce(|outer, inner| Expr::binary(op.clone(), &inner, &outer)).unwrap_or_else(|| a.clone())
    }

    /// The condition `form <= 0`.
    pub fn not_above_zero(&mut self, form: Linear, ty: Type) -> Expr {
        if self.at_most_zero(&form) {
            return Expr::bool(true);
        }
        if self.at_most_zero(&form.clone().times(-1).shifted(1)) {
            return Expr::bool(false);
        }
        let content = form.content().max(1);
        let limit = form.constant.saturating_neg().div_euclid(content);
        let left = Linear { constant: 0, ..form }.divided(content);
        Expr::binary(Op::Le, &left.to_expr(ty), &Expr::int(ty, limit))
    }

    /// The condition `form == 0`.
    pub(crate) fn is_zero(&mut self, form: Linear, ty: Type) -> Expr {
        if let Some(value) = form.as_constant() {
            return Expr::bool(value == 0);
        }
        let alignment = self.linear_alignment(&form);
        let negated = form.clone().times(-1);
        if alignment.remainder != 0
            || self.at_most_zero(&form.clone().shifted(1))
            || self.at_most_zero(&negated.clone().shifted(1))
        {
            return Expr::bool(false);
        }
        if self.at_most_zero(&form) && self.at_most_zero(&negated) {
            return Expr::bool(true);
        }
        let form = if form.terms.last().is_some_and(|(_, last)| *last < 0) { negated } else { form };
        let common = gcd(form.content(), form.constant);
        let form = form.divided(common);
        let right = Expr::int(ty, form.constant.saturating_neg());
        Expr::binary(Op::Eq, &Linear { constant: 0, ..form }.to_expr(ty), &right)
    }
}

/// The operands of a chain of `op`, with a constant that is added to the chain moved into each.
pub(crate) fn chain(op: &Op, expr: &Expr) -> Vec<Expr> {
    let form = Linear::of(expr);
    let [(atom, 1)] = form.terms.as_slice() else { return vec![expr.clone()] };
    let mut operands = Vec::new();
    let mut rest = atom;
    while rest.op() == op && operands.len() <= MAX_CHAIN {
        operands.push(offset(&rest.args()[0], form.constant));
        rest = &rest.args()[1];
    }
    operands.push(offset(rest, form.constant));
    operands
}
