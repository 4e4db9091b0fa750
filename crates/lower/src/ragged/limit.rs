//! Solves a comparison with data for the variable of a loop. No data can overflow the solution, and it needs no
//! 64-bit integers, which some GPUs lack.

use kallitype_arith::{Linear, Scope, Simplifier, sub};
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

    /// Its value where its index is `index`.
    fn at(&self, index: &Expr) -> Expr {
        self.shift.iter().fold(index.cast(Type::I32), |index, shift| Expr::binary(Op::Add, &index, shift))
    }

    /// Its first and last values in `scope`. They are in order unless it wraps.
    fn ends(&self, arith: &mut Simplifier, scope: &Scope) -> [Expr; 2] {
        let Interval { min, max } = arith.bounds(&self.index, scope);
        [self.at(&min), self.at(&max)]
    }

    /// What to add to its index to get its value, as an index, if it does not wrap from one iteration to the next.
    pub fn wrapped_shift(&self, arith: &mut Simplifier, scope: &Scope) -> Expr {
        let first = arith.bounds(&self.index, scope).min;
        sub(&self.at(&first).cast(Type::INDEX), &first)
    }

    /// A condition under which it stays from `least` to `greatest`, and does not wrap, throughout `scope`.
    pub fn stays_within(&self, arith: &mut Simplifier, scope: &Scope, least: &Expr, greatest: &Expr) -> Expr {
        let [first, last] = self.ends(arith, scope);
        let is_inside =
            Expr::binary(Op::And, &Expr::binary(Op::Le, least, &first), &Expr::binary(Op::Le, &last, greatest));
        Expr::binary(Op::And, &is_inside, &Expr::binary(Op::Le, &first, &last))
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
        let rest = if self.is_lower { &rest.max } else { &rest.min };
        let first = self.position.at(&Linear::of(rest).plus(&nest.begin, *step).to_index());
        let [begin, end] = [&nest.begin, &nest.end].map(|end| end.cast(Type::I32));

        // Either kind of limit is reached after the iterations whose positions are below it, or also equal to it.
        let is_strict = self.is_lower != self.is_strict;
        let any_is_below = Expr::binary(if is_strict { Op::Lt } else { Op::Le }, &first, &self.limit);
        let room = Expr::binary(Op::Sub, &distance(&first, &self.limit), &unsigned(is_strict.into()));
        let last_of_all = Expr::binary(Op::Sub, &distance(&begin, &end), &unsigned(1));
        let last_below = Expr::binary(Op::Min, &Expr::binary(Op::Div, &room, &unsigned(*step)), &last_of_all);
        let below = Expr::binary(Op::Add, &last_below, &unsigned(1)).cast(Type::I32);
        let mut found = Expr::select(&any_is_below, &Expr::binary(Op::Add, &begin, &below), &begin);
        if shift.is_some() {
            let scope = [&[(nest.var.clone(), loop_range(&nest.begin, &nest.end))], inner].concat();
            let [first, last] = self.position.ends(arith, &scope);
            let never_wraps = Expr::binary(Op::Le, &first, &last);
            found = Expr::select(&never_wraps, &found, if self.is_lower { &begin } else { &end });
        }
        arith.simplify(&found)
    }
}

fn unsigned(value: i64) -> Expr {
    Expr::int(Type::U32, value)
}

/// From one `int32` to another that is no smaller. A `uint32` holds any such distance.
fn distance(from: &Expr, to: &Expr) -> Expr {
    Expr::binary(Op::Sub, to, from).cast(Type::U32)
}
