//! Solves a comparison with data for the variable of a loop. It is done in 64 bits, which no data can overflow.

use kallitype_arith::{Linear, Scope, Simplifier};
use kallitype_ir::{Expr, Interval, Loop, Op, Symbol, Type};

use crate::exprs::{index_var, loop_range};

/// An `int32` that rises with the variable of a loop: `index + shift`.
pub struct Position {
    pub index: Expr,
    pub shift: Option<Expr>,
    /// How much it rises by in each iteration.
    pub step: i64,
}

/// A condition that keeps a position on one side of `limit`.
pub struct Limit {
    pub position: Position,
    pub limit: Expr,
    pub is_lower: bool,
    is_strict: bool,
}

pub fn wide(expr: &Expr) -> Expr {
    expr.cast(Type::I64)
}

fn number(value: i64) -> Expr {
    Expr::int(Type::I64, value)
}

impl Position {
    pub fn of(expr: &Expr, var: &Symbol) -> Option<Self> {
        let (moving, shift) = match expr.parts() {
            _ if expr.ty() != Type::I32 => return None,
            (Op::Add, [moving, shift] | [shift, moving]) if !shift.mentions(var) => (moving, Some(shift.clone())),
            (Op::Sub, [moving, shift]) if !shift.mentions(var) => {
                (moving, Some(Expr::binary(Op::Sub, &Expr::int(Type::I32, 0), shift)))
            }
            _ => (expr, None),
        };
        let (Op::Cast, [index]) = moving.parts() else { return None };
        let form = Linear::of(index);
        let step = form.coefficient(&index_var(var));
        let is_linear = index.ty() == Type::INDEX && !form.plus(&index_var(var), -step).to_index().mentions(var);
        (is_linear && step > 0).then(|| Self { index: index.clone(), shift, step })
    }

    /// A condition under which it stays from `least` to `greatest`, and so does not wrap, throughout `scope`.
    pub fn stays_within(&self, arith: &mut Simplifier, scope: &Scope, least: &Expr, greatest: &Expr) -> Expr {
        let Interval { min, max } = arith.bounds(&self.index, scope);
        let shift = self.shift.as_ref().map_or(number(0), wide);
        let [min, max] = [min, max].map(|end| Expr::binary(Op::Add, &wide(&end), &shift));
        Expr::binary(Op::And, &Expr::binary(Op::Le, &wide(least), &min), &Expr::binary(Op::Le, &max, &wide(greatest)))
    }
}

impl Limit {
    pub fn of(condition: &Expr, var: &Symbol) -> Option<Self> {
        let (op @ (Op::Lt | Op::Le), [a, b]) = condition.parts() else { return None };
        let is_lower = b.mentions(var);
        let (moving, limit) = if is_lower { (b, a) } else { (a, b) };
        let position = Position::of(moving, var).filter(|_| !limit.mentions(var))?;
        Some(Self { position, limit: limit.clone(), is_lower, is_strict: *op == Op::Lt })
    }

    /// The first iteration of `nest` in which it can hold, or else the one after the last, as an `int32`. `inner` has
    /// the loops inside.
    pub fn solved(&self, arith: &mut Simplifier, nest: &Loop, inner: &Scope) -> Expr {
        let Position { index, shift, step } = &self.position;
        let rest = arith.bounds(&Linear::of(index).plus(&index_var(&nest.var), -step).to_index(), inner);
        let passed = shift.iter().chain([if self.is_lower { &rest.max } else { &rest.min }]);
        let room = passed.fold(wide(&self.limit), |room, part| Expr::binary(Op::Sub, &room, &wide(part)));
        let rounded = Expr::binary(Op::Add, &room, &number(step - i64::from(self.is_lower != self.is_strict)));
        let found = Expr::binary(Op::Min, &Expr::binary(Op::Div, &rounded, &number(*step)), &wide(&nest.end));
        let mut found = Expr::binary(Op::Max, &found, &wide(&nest.begin));
        if shift.is_some() {
            let scope = [&[(nest.var.clone(), loop_range(&nest.begin, &nest.end))], inner].concat();
            let [least, greatest] = [i32::MIN, i32::MAX].map(|end| number(end.into()));
            let never_wraps = self.position.stays_within(arith, &scope, &least, &greatest);
            found = Expr::select(&never_wraps, &found, &wide(if self.is_lower { &nest.begin } else { &nest.end }));
        }
        arith.simplify(&found.cast(Type::I32))
    }
}
