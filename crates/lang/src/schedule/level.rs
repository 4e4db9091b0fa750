//! The names of loops, and of places in the loop nest.

use std::sync::Arc;

use kallitype_ir::{Result, Symbol, error};

use crate::algorithm::Var;
use crate::watch::Watched;

/// The name of a loop: a `Var`, or an `RVar` if `reduction` is set.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LoopVar {
    pub symbol: Symbol,
    pub reduction: bool,
}

impl LoopVar {
    pub fn outermost() -> Self {
        Var::outermost().into()
    }
}

impl From<Var> for LoopVar {
    fn from(var: Var) -> Self {
        Self { symbol: var.symbol(), reduction: false }
    }
}

/// A place in the loop nest, where a Func can be computed or stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum LoopLevel {
    #[default]
    Inlined,
    Root,
    /// Inside the loop `var` of one definition of `func` (0 is the pure one), or of each that has such a loop.
    At {
        func: Symbol,
        var: LoopVar,
        definition: Option<usize>,
    },
    /// A place that can be given after the directive that uses it.
    Late(LateLevel),
}

impl LoopLevel {
    /// The loop `var` of each definition of `func` that has one.
    pub fn at(func: &Symbol, var: impl Into<LoopVar>) -> Self {
        Self::At { func: func.with_owner(None), var: var.into(), definition: None }
    }

    /// The place that this names now.
    pub fn settled(&self) -> Result<LoopLevel> {
        let Self::Late(cell) = self else { return Ok(self.clone()) };
        cell.get().ok_or_else(|| error!(Schedule, "this LoopLevel was never given a place; call set() on it first"))
    }
}

/// A shared cell that holds a [`LoopLevel`]. Two are equal when they are the same cell.
#[derive(Clone, Debug, Default)]
pub struct LateLevel(Arc<Watched<Option<LoopLevel>>>);

impl LateLevel {
    /// The place that it was last set to, which is never itself late.
    pub fn get(&self) -> Option<LoopLevel> {
        self.0.read().clone()
    }

    /// Takes the place that `level` names now.
    pub fn set(&self, level: &LoopLevel) {
        let place = level.settled().ok();
        *self.0.edit() = place;
    }
}

impl PartialEq for LateLevel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
