//! The variables that definitions loop over.

use std::fmt;

use kallitype_lang::algorithm as lang;

use crate::{Expr, Result};

/// A coordinate of the grid, of type `i32`. In a schedule it names a loop.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Var(pub(crate) lang::Var);

/// A new [`Var`] for each label: `let [x, y] = vars(["x", "y"]);`.
pub fn vars<const N: usize>(labels: [&str; N]) -> [Var; N] {
    labels.map(Var::new)
}

impl Var {
    /// A variable unlike any other. The label is only for messages.
    pub fn new(label: &str) -> Self {
        Self(lang::Var::new(label))
    }

    /// The loop of one iteration around all the others of a stage.
    pub fn outermost() -> Self {
        Self(lang::Var::outermost())
    }
}

impl From<Var> for Expr {
    fn from(var: Var) -> Self {
        Self(Ok(var.0.into()))
    }
}

impl From<&Var> for Expr {
    fn from(var: &Var) -> Self {
        (*var).into()
    }
}

impl fmt::Debug for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A dimension of an [`RDom`](crate::RDom), or the name of a loop that a schedule makes from such dimensions.
#[derive(Clone, Debug)]
pub struct RVar(pub(crate) Result<lang::RVar>);

impl RVar {
    /// A name for a loop that comes from splitting or fusing those of a reduction.
    pub fn new(label: &str) -> Self {
        Self(Ok(lang::RVar::new(label)))
    }
}

impl From<RVar> for Expr {
    fn from(var: RVar) -> Self {
        Self::wrap(var.0.map(|var| var.expr()))
    }
}

impl From<&RVar> for Expr {
    fn from(var: &RVar) -> Self {
        var.clone().into()
    }
}
