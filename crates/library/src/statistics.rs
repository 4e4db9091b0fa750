//! Reductions that are built from the language's own, and running totals.

use kallitype_ir::{Expr, Location, Op, Result, Type, error};
use kallitype_lang::algorithm::{Func, RDom};
use kallitype_lang::ops::{self, Reduction};

use crate::Grid;
use crate::number::Number;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    /// As a float. That of no points is NaN.
    Mean,
    /// The mean of the squared distance from the mean.
    Variance,
    Any,
    All,
}

/// Over `domain`, or else over the one domain that `term` mentions.
pub fn statistic(kind: Statistic, domain: Option<&RDom>, term: &Expr, location: &Location) -> Result<Expr> {
    let domain = ops::domain_of(&format!("{kind:?}").to_lowercase(), domain, term)?;
    let over = |kind: Reduction, name: &str, term: Number| reduce(kind, name, &domain, term, location);
    let mean = |name: &str, term: Number| {
        let total = over(Reduction::Sum, name, term)?;
        Ok(total / count_of(&domain, location)?)
    };
    let found = match kind {
        Statistic::Mean => mean("mean", Number::float(term))?,
        Statistic::Variance => {
            let distance = Number::float(term) - mean("mean", Number::float(term))?;
            mean("variance", &distance * &distance)?
        }
        _ if !term.ty().is_bool() => {
            return Err(error!(Algorithm, "any and all take a bool, not a {}; compare it", term.ty()));
        }
        Statistic::Any => over(Reduction::Maximum, "any", Number(term.cast(Type::U8)))?.with(Op::Ne, 0),
        Statistic::All => over(Reduction::Minimum, "all", Number(term.cast(Type::U8)))?.with(Op::Ne, 0),
    };
    Ok(found.0)
}

pub(crate) fn reduce(kind: Reduction, name: &str, domain: &RDom, term: Number, location: &Location) -> Result<Number> {
    let func = Func::new(name, location.clone());
    Ok(Number(ops::reduce(kind, Some(domain), term.0, &func, location.clone())?.remove(0)))
}

fn count_of(domain: &RDom, location: &Location) -> Result<Number> {
    if domain.predicate().is_some() {
        return reduce(Reduction::Sum, "count", domain, Number::int(1), location);
    }
    let extents = domain.vars().into_iter().filter_map(|var| Some(Number(var.range()?.1).max(0).cast(Type::F32)));
    Ok(extents.fold(Number::int(1).cast(Type::F32), |count, extent| count * extent))
}

/// The total from the coordinate `start` up to each point, along every dimension of `source`. Integers of under 32
/// bits are summed as `int32`.
pub fn cumsum(source: &Grid, start: &Expr) -> Result<Func> {
    let point = source.point()?;
    let mut grid = source.clone();
    for &dim in &source.dims {
        let term = grid.at(&point)?;
        let term = if term.ty().is_integer() && term.ty().bits < 32 { term.cast(Type::I32) } else { term };
        let total = Func::declare(
            &format!("cumsum{dim}"),
            Some(vec![term.ty()]),
            Some(point.0.len()),
            source.location.clone(),
        )?;
        let before = Number(total.call_one(&point.with(dim, point.along(dim) - 1).0)?);
        let is_first = point.along(dim).is_at_most(Number(start.clone()));
        total.define(&point.0, &[is_first.choose(&term, before + &term).0], source.location.clone())?;
        grid.func = total;
    }
    Ok(grid.func)
}
