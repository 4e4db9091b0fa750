//! Bounds on sums of indices. Terms that move against each other are bounded too loosely one by one, so they are
//! cancelled first:
//!
//! ```text
//! min(x + 8, n) - x     is bounded as     min(8, n - x)
//! ```

use kallitype_ir::{Expr, Op, Type};

use super::analysis::{Analysis, Bounds};
use crate::{Linear, add, offset, scale, sub};

/// The ends of a deeper hull are not compared case by case, since the cases multiply.
const MAX_HULL_HEIGHT: u32 = 6;
/// After so many cases for one expression, the rest of its sums are bounded term by term.
const MAX_CASES: usize = 2000;

impl Analysis<'_> {
    pub(super) fn sum(&mut self, form: &Linear, ty: Type) -> Bounds {
        let may_split = self.cases < MAX_CASES;
        if let Some(at) = form.terms.iter().rposition(|(atom, _)| *atom.op() == Op::Promise)
            && (may_split || form.terms.len() == 1)
        {
            let (promise, coefficient) = &form.terms[at];
            let [value, low, high] = [0, 1, 2].map(|arg| self.with_atom_replaced(form, at, &promise.args()[arg]));
            let promised =
                if *coefficient > 0 { Bounds::new(low.min, high.max) } else { Bounds::new(high.min, low.max) };
            return self.intersection(&value, &promised);
        }
        let mut sum = Bounds::point(&Expr::int(ty, form.constant));
        for (atom, coefficient) in &form.terms {
            let atom = self.of(atom);
            let term = if *coefficient > 0 { atom } else { atom.reversed() };
            sum.min = add(&sum.min, &scale(&term.min, *coefficient));
            sum.max = add(&sum.max, &scale(&term.max, *coefficient));
        }
        for at in (0..form.terms.len()).rev().filter(|_| may_split) {
            if let Some(tighter) = self.cancelled(form, at, &sum) {
                return tighter;
            }
        }
        sum
    }

    /// Better bounds than `termwise`, if what is inside the term `at` moves against the other terms.
    fn cancelled(&mut self, form: &Linear, at: usize, termwise: &Bounds) -> Option<Bounds> {
        let (atom, coefficient) = &form.terms[at];
        let cancels = |inner: &Expr| {
            Linear::of(inner).terms.iter().any(|(other, factor)| {
                self.may_vary(other) && form.coefficient(other).signum() == -(factor.signum() * coefficient.signum())
            })
        };
        // The two ends of a hull, such as `max(x + p, x + 1) - min(x + p, x + 1)`, move together.
        let faces_other_end = match form.terms.as_slice() {
            [(low, -1), (high, 1)] | [(high, 1), (low, -1)] => {
                *low.op() == Op::Min && *high.op() == Op::Max && high.height() <= MAX_HULL_HEIGHT
            }
            _ => false,
        };
        match atom.parts() {
            (op @ (Op::Min | Op::Max), [a, b]) if faces_other_end || cancels(a) || cancels(b) => {
                let op = if (*op == Op::Min) == (*coefficient > 0) { Op::Min } else { Op::Max };
                let a = self.with_atom_replaced(form, at, a);
                let b = self.with_atom_replaced(form, at, b);
                Some(Bounds::new(self.arith.binary(op.clone(), &a.min, &b.min), self.arith.binary(op, &a.max, &b.max)))
            }
            (Op::Mod, [a, b]) if b.is_const() && b.as_i64() != Some(0) && cancels(a) => {
                let quotient = self.arith.div(a, b);
                let whole = self.arith.mul(&quotient, b);
                let exact = self.with_atom_replaced(form, at, &sub(a, &whole));
                Some(self.intersection(termwise, &exact))
            }
            (Op::Div, [a, b]) if cancels(a) => {
                let divisor = b.as_i64().filter(|divisor| *divisor > 0 && coefficient % divisor == 0)?;
                let unrounded = self.of(&form.without(at).plus(a, coefficient / divisor).to_expr(atom.ty()));
                let lost = coefficient / divisor * (1 - divisor);
                let rounded = Bounds::new(offset(&unrounded.min, lost.min(0)), offset(&unrounded.max, lost.max(0)));
                Some(self.intersection(termwise, &rounded))
            }
            _ => None,
        }
    }

    /// Bounds on `form` with `replacement` in place of the atom of the term `at`.
    fn with_atom_replaced(&mut self, form: &Linear, at: usize, replacement: &Expr) -> Bounds {
        let (atom, coefficient) = &form.terms[at];
        self.cases += 1;
        self.of(&form.without(at).plus(replacement, *coefficient).to_expr(atom.ty()))
    }
}
