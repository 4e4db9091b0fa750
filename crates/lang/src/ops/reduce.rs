//! Inline reductions and lambdas: expressions that stand for a call to a Func made on the spot.

use kallitype_ir::{Expr, Location, Result, Type, Value, error};

use super::coerce::number;
use super::{Contest, Operand, add, convert, max, min, mul, saturating_add};
use crate::algorithm::{Func, Mentions, RDom, Var};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// Of a `bool`, how many are true, as an `int32`.
    Sum,
    SaturatingSum,
    Product,
    Minimum,
    Maximum,
    /// The coordinates of the first least value, and then that value.
    Argmin,
    /// The coordinates of the first greatest value, and then that value.
    Argmax,
}

impl Reduction {
    /// The name of the function, and so a name for the Func that it makes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::SaturatingSum => "saturating_sum",
            Self::Product => "product",
            Self::Minimum => "minimum",
            Self::Maximum => "maximum",
            Self::Argmin => "argmin",
            Self::Argmax => "argmax",
        }
    }

    fn identity(self, ty: Type) -> Expr {
        let extreme = |infinity: f64| Value::float(Type::F64, infinity).cast(ty).into();
        match self {
            Self::Sum | Self::SaturatingSum => Expr::number(ty, 0),
            Self::Product => Expr::number(ty, 1),
            Self::Minimum | Self::Argmin => extreme(f64::INFINITY),
            Self::Maximum | Self::Argmax => extreme(f64::NEG_INFINITY),
        }
    }
}

/// Reduces `term` over `domain`, or else over the one domain that it mentions, by defining the undefined `func`.
/// Only `Argmin` and `Argmax` give more than one value.
pub fn reduce(
    kind: Reduction,
    domain: Option<&RDom>,
    term: impl Into<Operand>,
    func: &Func,
    location: Location,
) -> Result<Vec<Expr>> {
    define(kind, domain, term.into().expr(), func, &location).map_err(|error| error.at(&location))
}

fn define(kind: Reduction, domain: Option<&RDom>, term: Expr, func: &Func, location: &Location) -> Result<Vec<Expr>> {
    let name = kind.name();
    if func.is_defined() {
        return Err(error!(Algorithm, "{name} needs a Func with no definition, but {} has one", func.name()));
    }
    let counts = kind == Reduction::Sum && term.ty().is_bool();
    let term = if counts { convert(&term, Type::I32) } else { number(term)? };
    let domain = domain_of(name, domain, &term)?;
    let Lifted { term, args, at } = lift(&term, &domain)?;
    let indices: Vec<Expr> = domain.vars().iter().map(|var| var.expr()).collect();
    let mut initial = vec![kind.identity(term.ty())];
    if matches!(kind, Reduction::Argmin | Reduction::Argmax) {
        // The first point is the answer if no value beats the identity.
        initial.splice(0..0, domain.vars().iter().filter_map(|var| Some(var.range()?.0)));
    }
    func.define(&args, &initial, location.clone())?;
    let old = func.call(&args)?;
    let best = &old[old.len() - 1];
    let update = match kind {
        Reduction::Sum => vec![add(best, term)?],
        Reduction::SaturatingSum => vec![saturating_add(best, term)?],
        Reduction::Product => vec![mul(best, term)?],
        Reduction::Minimum => vec![min(best, term)?],
        Reduction::Maximum => vec![max(best, term)?],
        Reduction::Argmin | Reduction::Argmax => {
            let least = kind == Reduction::Argmin;
            let wins = Contest { least, ties_replace: false, nan_wins: term.ty().is_float() }.wins(&term, best);
            indices.iter().chain([&term]).zip(&old).map(|(new, old)| Expr::select(&wins, new, old)).collect()
        }
    };
    func.update_over(&domain, &args, &update, location.clone())?;
    func.call(&at)
}

/// `domain`, or else the one that the term of the reduction `name` mentions.
pub fn domain_of(name: &str, domain: Option<&RDom>, term: &Expr) -> Result<RDom> {
    match (domain, &Mentions::of([term])?.domains[..]) {
        (Some(domain), _) | (None, [domain]) => Ok(domain.clone()),
        (None, []) => {
            Err(error!(Algorithm, "the term of {name} uses no reduction domain, so there is nothing to reduce"))
        }
        (None, _) => {
            Err(error!(Algorithm, "the term of {name} uses several reduction domains; say which to reduce over"))
        }
    }
}

/// A term as a function of all its variables but those of the domain that it is reduced over.
struct Lifted {
    term: Expr,
    /// The pure variables of `term`.
    args: Vec<Expr>,
    /// What to call it at, to get the original.
    at: Vec<Expr>,
}

/// Variables of other domains are replaced by pure ones.
fn lift(term: &Expr, domain: &RDom) -> Result<Lifted> {
    let own: Vec<_> = domain.vars().iter().map(|var| var.symbol()).collect();
    let mentions = Mentions::of([term].into_iter().chain(&domain.predicate()))?;
    let mut at: Vec<Expr> =
        mentions.free.iter().filter(|free| !own.contains(free)).map(|free| Expr::var(Type::I32, free)).collect();
    let mut args = at.clone();
    let mut stand_ins = rustc_hash::FxHashMap::default();
    for var in mentions.domains.iter().filter(|other| !other.is(domain)).flat_map(RDom::vars) {
        if term.mentions(&var.symbol()) {
            let stand_in = Var::new("").expr();
            stand_ins.insert(var.symbol(), stand_in.clone());
            args.push(stand_in);
            at.push(var.expr());
        }
    }
    Ok(Lifted { term: term.substitute(&stand_ins), args, at })
}

/// A Func of `args`, followed by any implicit variables that `values` use.
pub fn lambda(name: &str, args: &[Var], values: &[Expr], location: Location) -> Result<Func> {
    let mut site: Vec<Expr> = args.iter().map(|arg| arg.expr()).collect();
    if args.iter().all(|arg| arg.implicit_index().is_none() && *arg != Var::placeholder()) {
        site.push(Var::placeholder().expr());
    }
    let func = Func::new(name, location.clone());
    func.define(&site, values, location)?;
    Ok(func)
}

/// The Vars and RVars in some expressions, in the order of first use.
pub(super) fn free_variables<'a>(exprs: impl Iterator<Item = &'a Expr> + Clone) -> Result<Vec<Expr>> {
    let mentions = Mentions::of(exprs.clone())?;
    let rvars = mentions.domains.iter().flat_map(RDom::vars);
    let rvars = rvars.filter(|var| exprs.clone().any(|expr| expr.mentions(&var.symbol()))).map(|var| var.expr());
    Ok(mentions.free.iter().map(|free| Expr::var(Type::I32, free)).chain(rvars).collect())
}
