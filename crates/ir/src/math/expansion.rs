//! What a maths function expands to.

use crate::Expr;

/// A function's value, with the costly work that few arguments need set apart so that a back end can branch round it.
pub struct MathExpansion {
    pub usual: Expr,
    /// A condition, and the value that replaces `usual` in the lanes where it holds.
    pub rare: Option<(Expr, Expr)>,
}

impl MathExpansion {
    /// The value, without a branch.
    pub fn merged(self) -> Expr {
        match self.rare {
            Some((condition, rare)) => Expr::select(&condition, &rare, &self.usual),
            None => self.usual,
        }
    }
}
