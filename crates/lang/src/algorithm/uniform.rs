//! Expressions that have one value for a whole run, as bounds, constraints and split factors must.

use kallitype_ir::{Expr, Op, Result, Symbol, Traits, error};

use super::family::Family;
use super::iteration::{indices_in, is_last_step, is_step_index};
use super::param::Param;
use super::shape_data::OutputField;
use super::symbols::owner_of;
use super::untyped::require_type;
use crate::ops::TargetQuery;

/// Whether a variable is the same at every point: a parameter, a field of a shape, a fact about the target, or the
/// number of a step.
pub(crate) fn is_uniform(symbol: &Symbol) -> bool {
    TargetQuery::of(symbol).is_some()
        || is_step_index(symbol)
        || is_last_step(symbol)
        || Param::of(symbol).is_some()
        || Family::of_input(symbol).is_some()
        || owner_of::<OutputField>(symbol).is_some()
}

/// Checks that `expr` depends only on parameters and shapes. `what` names it in the error.
pub fn check_uniform(expr: &Expr, what: impl Fn() -> String) -> Result<()> {
    if !indices_in(&[expr]).is_empty() {
        return Err(error!(Algorithm, "{} cannot depend on the number of a step", what()));
    }
    check_uniform_in_a_step(expr, what)
}

/// The same, but it may also depend on the numbers of steps.
pub(crate) fn check_uniform_in_a_step(expr: &Expr, what: impl Fn() -> String) -> Result<()> {
    require_type(expr)?;
    let mut fault = None;
    expr.any(|node| {
        fault = match node.op() {
            Op::Var(symbol) if !is_uniform(symbol) => Some(format!("the variable {symbol}")),
            Op::Call { callee, .. } => Some(format!("the values of {callee}")),
            _ => None,
        };
        fault.is_some()
    });
    if expr.has(Traits::UNDEF | Traits::BUNDLE | Traits::EFFECT) {
        fault.get_or_insert("undef, scatter, gather, print or require".into());
    }
    match fault {
        Some(fault) => {
            Err(error!(Algorithm, "{} may use only parameters and the shapes of buffers, not {fault}", what()))
        }
        None => Ok(()),
    }
}
