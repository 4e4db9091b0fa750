//! The test by which `argmin` and its like decide that a new key replaces the best so far.

use kallitype_ir::{Expr, MathFn, Op, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Contest {
    /// Whether the least key is the best, and not the greatest.
    pub least: bool,
    /// Whether the last of equal keys is kept, and not the first.
    pub ties_replace: bool,
    /// Whether a NaN beats every number. If not, it beats nothing.
    pub nan_wins: bool,
}

impl Contest {
    /// The condition that `new` replaces `old`.
    pub fn wins(self, new: &Expr, old: &Expr) -> Expr {
        let [low, high] = if self.least { [new, old] } else { [old, new] };
        let is_nan = |key: &Expr| Expr::new(Type::BOOL, Op::Math(MathFn::IsNan), [key.clone()]);
        let not = |condition: Expr| Expr::unary(Op::Not, &condition);
        match (self.ties_replace, self.nan_wins) {
            (false, false) => Expr::binary(Op::Lt, low, high),
            (true, false) => Expr::binary(Op::Le, low, high),
            (false, true) => Expr::binary(Op::And, &not(Expr::binary(Op::Le, high, low)), &not(is_nan(old))),
            (true, true) => Expr::binary(Op::Or, &Expr::binary(Op::Le, low, high), &is_nan(new)),
        }
    }

    /// The contest that `condition` holds between `old` and some new key, and that key.
    pub fn recognize(condition: &Expr, old: &Expr) -> Option<(Self, Expr)> {
        let mut comparison = condition;
        while matches!(comparison.op(), Op::And | Op::Or | Op::Not) {
            comparison = &comparison.args()[0];
        }
        let (Op::Lt | Op::Le, [low, high]) = comparison.parts() else { return None };
        let new = if high == old { low } else { high };
        for least in [false, true] {
            for ties_replace in [false, true] {
                for nan_wins in [false, true] {
                    let contest = Self { least, ties_replace, nan_wins };
                    if contest.wins(new, old) == condition.with_strict(false) {
                        return Some((contest, new.clone()));
                    }
                }
            }
        }
        None
    }

    /// The contest that is won where this one is lost, if no key is NaN.
    pub fn opposite(self) -> Self {
        Self { least: !self.least, ties_replace: !self.ties_replace, ..self }
    }
}
