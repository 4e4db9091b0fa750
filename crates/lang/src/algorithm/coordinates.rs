//! The coordinates of a call or a definition, as the user gives them.

use kallitype_ir::{Expr, Result, Type, error};

use super::untyped::require_type;
use super::var::Var;
use crate::ops::convert;

/// Replaces the placeholder, if `args` has it, by the first `count` implicit variables.
pub(super) fn expand_placeholder(name: &str, args: &[Expr], count: usize) -> Result<Vec<Expr>> {
    let placeholder = Var::placeholder().id();
    let is_placeholder = |arg: &Expr| arg.as_var().is_some_and(|symbol| symbol.id() == placeholder);
    let mut args = args.to_vec();
    if let Some(position) = args.iter().position(is_placeholder) {
        args.splice(position..=position, Var::implicits(count).iter().map(|var| var.expr()));
    }
    if args.iter().any(is_placeholder) {
        return Err(error!(Algorithm, "the coordinates of {name} can have only one placeholder _"));
    }
    Ok(args)
}

/// The `int32` coordinates that `args` stands for, in something of this rank.
pub(super) fn coordinates(name: &str, rank: usize, args: &[Expr]) -> Result<Vec<Expr>> {
    let args = expand_placeholder(name, args, (rank + 1).saturating_sub(args.len()).min(rank))?;
    if args.len() != rank {
        return Err(error!(Algorithm, "{name} has {rank} dimensions, but is given {} coordinates", args.len()));
    }
    args.iter().try_for_each(require_type)?;
    let narrow = |(dim, arg): (usize, &Expr)| match arg.ty() {
        ty if ty == Type::I32 || ty.is_integer() && ty.bits < 32 => Ok(convert(arg, Type::I32)),
        ty => Err(error!(Algorithm, "coordinate {dim} of {name} is a {ty}, which may not fit in int32; cast it")),
    };
    args.iter().enumerate().map(narrow).collect()
}
