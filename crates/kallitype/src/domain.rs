//! Reduction domains, and the reductions over them that need no update.

use kallitype_ir as ir;
use kallitype_lang::algorithm as lang;
use kallitype_lang::ops::{self, Reduction};
use kallitype_library::statistics::{Statistic, statistic};

use crate::error::Blame;
use crate::expr::{nth, ranges};
use crate::{Element, Expr, Input, RVar, Result};

/// A reduction domain: a box of `N` dimensions that an update loops over in order, dimension 0 innermost.
///
/// ```
/// # use kallitype::*;
/// let [x] = vars(["x"]);
/// let window = RDom::new("window", [(-1, 3)]);
/// let [offset] = window.vars();
/// let sums = Func::new("sums", [x], window.sum((x + offset) * 10));
/// # Pipeline::new([&sums])?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RDom<const N: usize>(Result<lang::RDom>);

impl<const N: usize> RDom<N> {
    /// A box with a min and an extent for each dimension. They may use parameters and the shapes of buffers, and
    /// also the [`Var`](crate::Var)s of an update, for a box that differs from point to point.
    #[track_caller]
    pub fn new(label: &str, min_and_extent: [(impl Into<Expr>, impl Into<Expr>); N]) -> Self {
        Self(match ranges(min_and_extent) {
            Ok(ranges) => lang::RDom::new(label, &ranges).blame(),
            Err(fault) => Err(fault),
        })
    }

    /// All the coordinates of an input.
    #[track_caller]
    pub fn over<T: Element>(label: &str, input: &Input<T, N>) -> Self {
        let shape = input.shape();
        Self::new(label, std::array::from_fn(|dim| (shape.min(dim), shape.extent(dim))))
    }

    /// The variable of each dimension.
    pub fn vars(&self) -> [RVar; N] {
        std::array::from_fn(|dim| RVar(self.0.clone().and_then(|domain| domain.var(dim).blame())))
    }

    /// Leaves out the points where `condition` is false. This must come before any definition uses the domain.
    #[track_caller]
    pub fn restrict(&self, condition: impl Into<Expr>) -> Result<()> {
        self.0.clone()?.restrict(&condition.into().ir()?).blame()
    }

    #[track_caller]
    fn reduce(&self, kind: Reduction, term: Expr) -> Result<Vec<ir::Expr>> {
        let func = lang::Func::new(kind.name(), ir::Location::caller());
        ops::reduce(kind, Some(&self.0.clone()?), term.0?, &func, ir::Location::caller()).blame()
    }

    #[track_caller]
    fn total(&self, kind: Reduction, term: Expr) -> Expr {
        nth(&self.reduce(kind, term), 0)
    }

    #[track_caller]
    fn best(&self, kind: Reduction, term: Expr) -> ([Expr; N], Expr) {
        let values = self.reduce(kind, term);
        (std::array::from_fn(|dim| nth(&values, dim)), nth(&values, N))
    }

    #[track_caller]
    fn statistic(&self, kind: Statistic, term: Expr) -> Expr {
        let location = ir::Location::caller();
        match &self.0 {
            Ok(domain) => Expr::apply([term], |[term]| statistic(kind, Some(domain), &term.expr(), &location)),
            Err(fault) => Expr(Err(fault.clone())),
        }
    }

    /// The sum of `term` over the domain. To schedule a reduction, write it as an update instead.
    #[track_caller]
    pub fn sum(&self, term: impl Into<Expr>) -> Expr {
        self.total(Reduction::Sum, term.into())
    }

    /// As [`sum`](Self::sum), with each addition kept within the type.
    #[track_caller]
    pub fn saturating_sum(&self, term: impl Into<Expr>) -> Expr {
        self.total(Reduction::SaturatingSum, term.into())
    }

    /// The product of `term` over the domain.
    #[track_caller]
    pub fn product(&self, term: impl Into<Expr>) -> Expr {
        self.total(Reduction::Product, term.into())
    }

    /// The least value of `term` in the domain.
    #[track_caller]
    pub fn minimum(&self, term: impl Into<Expr>) -> Expr {
        self.total(Reduction::Minimum, term.into())
    }

    /// The greatest value of `term` in the domain.
    #[track_caller]
    pub fn maximum(&self, term: impl Into<Expr>) -> Expr {
        self.total(Reduction::Maximum, term.into())
    }

    /// The mean of `term` over the domain, as a float.
    #[track_caller]
    pub fn mean(&self, term: impl Into<Expr>) -> Expr {
        self.statistic(Statistic::Mean, term.into())
    }

    /// The mean of the squared distance of `term` from its mean.
    #[track_caller]
    pub fn variance(&self, term: impl Into<Expr>) -> Expr {
        self.statistic(Statistic::Variance, term.into())
    }

    /// Whether `term` holds at some point of the domain.
    #[track_caller]
    pub fn any(&self, term: impl Into<Expr>) -> Expr {
        self.statistic(Statistic::Any, term.into())
    }

    /// Whether `term` holds at every point of the domain.
    #[track_caller]
    pub fn all(&self, term: impl Into<Expr>) -> Expr {
        self.statistic(Statistic::All, term.into())
    }

    /// The first point where `term` is least, and its value there.
    #[track_caller]
    pub fn argmin(&self, term: impl Into<Expr>) -> ([Expr; N], Expr) {
        self.best(Reduction::Argmin, term.into())
    }

    /// The first point where `term` is greatest, and its value there.
    #[track_caller]
    pub fn argmax(&self, term: impl Into<Expr>) -> ([Expr; N], Expr) {
        self.best(Reduction::Argmax, term.into())
    }
}
