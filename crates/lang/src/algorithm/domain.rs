//! Reduction domains: the boxes, narrowed by predicates, that updates loop over.

use std::sync::{Arc, Mutex};

use kallitype_ir::{Expr, Op, Result, Symbol, Traits, Type, error};
use rustc_hash::FxHashMap;

use super::family::Family;
use super::limits::check_rank;
use super::param::Param;
use super::symbols::{disown, owner_of};
use super::uniform::check_uniform;
use super::var::Var;
use crate::ops::{Operand, convert};
use crate::plan::{Domain, IterVar};
use crate::recurrence::{limits_of, linear, to_int32};
use crate::schedule::LoopVar;
use crate::watch::lock;

#[derive(Clone)]
pub struct RDom(Arc<Data>);

struct Data {
    name: String,
    /// Innermost first, with symbols that have no owner.
    axes: Vec<Axis>,
    state: Mutex<State>,
}

#[derive(Clone)]
struct Axis {
    symbol: Symbol,
    min: Expr,
    extent: Expr,
}

#[derive(Default)]
struct State {
    predicate: Option<Expr>,
    used: bool,
}

/// A dimension of a reduction domain, or the name of a loop that a schedule makes from such dimensions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RVar(Symbol);

impl RDom {
    /// A box with a min and an extent for each dimension, innermost first. They may differ from point to point.
    pub fn new(name: &str, ranges: &[(Expr, Expr)]) -> Result<Self> {
        check_rank(name, ranges.len())?;
        if ranges.is_empty() {
            return Err(error!(Algorithm, "the reduction domain {name} needs at least one dimension"));
        }
        let mut axes = Vec::new();
        for (dim, (min, extent)) in ranges.iter().enumerate() {
            let suffix = ["x", "y", "z", "w"].get(dim).map_or_else(|| dim.to_string(), |letter| letter.to_string());
            let symbol = Symbol::unique(&format!("{name}${suffix}"));
            axes.push(Axis { symbol, min: checked_bound(name, min)?, extent: checked_bound(name, extent)? });
        }
        let domain = Self(Arc::new(Data { name: name.into(), axes, state: Mutex::default() }));
        for axis in domain.ragged_axes() {
            domain.narrow(&axis.condition())?;
        }
        Ok(domain)
    }

    /// The domain of an existing definition, with the same variables. There is none if it has only pure iterators.
    pub(crate) fn from_iterators(iterators: &[IterVar], predicate: Option<Expr>) -> Option<Self> {
        let axis = |iterator: &IterVar| match &iterator.domain {
            Domain::Reduction { min, extent } => {
                Some(Axis { symbol: iterator.symbol.clone(), min: min.clone(), extent: extent.clone() })
            }
            Domain::Pure(_) => None,
        };
        let axes: Vec<Axis> = iterators.iter().filter_map(axis).collect();
        let name = axes.first()?.symbol.name().split('$').next()?.into();
        Some(Self(Arc::new(Data { name, axes, state: Mutex::new(State { predicate, used: true }) })))
    }

    /// The domain that a variable in an expression belongs to.
    pub fn of(symbol: &Symbol) -> Option<Self> {
        owner_of(symbol).map(Self)
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn rank(&self) -> usize {
        self.0.axes.len()
    }

    /// Whether the two have the same variables.
    pub fn is(&self, other: &Self) -> bool {
        self.0.axes[0].symbol == other.0.axes[0].symbol
    }

    pub fn var(&self, dim: usize) -> Result<RVar> {
        let missing =
            || error!(Algorithm, "{} has {} dimensions, so it has no dimension {dim}", self.name(), self.rank());
        self.vars().into_iter().nth(dim).ok_or_else(missing)
    }

    pub fn vars(&self) -> Vec<RVar> {
        self.0.axes.iter().map(|axis| RVar(axis.symbol.with_owner(Some(self.0.clone())))).collect()
    }

    /// The variable of a domain that has only one.
    pub fn only_var(&self) -> Result<RVar> {
        if self.rank() > 1 {
            let name = self.name();
            let rank = self.rank();
            return Err(error!(
                Algorithm,
                "{name} has {rank} dimensions, so it is not one variable; use {name}.x or another"
            ));
        }
        self.var(0)
    }

    /// `where`: leaves out the points at which `condition` is false.
    pub fn restrict(&self, condition: &Expr) -> Result<()> {
        // It is evaluated at every iteration, so what it reads must be in range by itself.
        let meaning = if condition.has(Traits::READ) { Axis::clamped_value } else { Axis::value };
        self.narrow(&condition.substitute(&self.meanings(meaning)))
    }

    /// What a definition that loops over [`RDom::iterators`] has in place of each variable.
    pub(super) fn promised_values(&self) -> FxHashMap<Symbol, Expr> {
        self.meanings(|axis| Expr::new(Type::I32, Op::Promise, [axis.value(), axis.min.clone(), axis.max()]))
    }

    fn meanings(&self, meaning: impl Fn(&Axis) -> Expr) -> FxHashMap<Symbol, Expr> {
        self.ragged_axes().map(|axis| (axis.symbol.clone(), meaning(axis))).collect()
    }

    fn ragged_axes(&self) -> impl Iterator<Item = &Axis> {
        self.0.axes.iter().filter(|axis| axis.is_ragged())
    }

    fn narrow(&self, condition: &Expr) -> Result<()> {
        let name = self.name();
        if !condition.ty().is_bool() {
            return Err(error!(Algorithm, "the condition on {name} must be a bool, not {}", condition.ty()));
        }
        let mut foreign = None;
        let condition = disown(condition, |symbol| {
            let Some(domain) = Self::of(symbol) else { return false };
            if !domain.is(self) {
                foreign = Some(symbol.clone());
            }
            true
        });
        if let Some(symbol) = foreign {
            return Err(error!(
                Algorithm,
                "the condition on {name} uses {symbol}, which belongs to another reduction domain"
            ));
        }
        let mut state = lock(&self.0.state);
        if state.used {
            return Err(error!(
                Algorithm,
                "{name} is already used in a definition, so it cannot be narrowed; call where first"
            ));
        }
        state.predicate = Some(match state.predicate.take() {
            Some(earlier) => Expr::binary(Op::And, &earlier, &condition),
            None => condition,
        });
        Ok(())
    }

    /// The conjunction of the conditions so far. The domain's own variables have no owner in it.
    pub fn predicate(&self) -> Option<Expr> {
        lock(&self.0.state).predicate.clone()
    }

    pub(super) fn iterators(&self) -> Vec<IterVar> {
        self.0.axes.iter().map(|axis| IterVar { symbol: axis.symbol.clone(), domain: axis.domain() }).collect()
    }

    /// `symbol` with this domain as its owner, if it is one of the domain's variables.
    pub(super) fn adopt(&self, symbol: &Symbol) -> Option<Symbol> {
        self.0.axes.iter().any(|axis| axis.symbol == *symbol).then(|| symbol.with_owner(Some(self.0.clone())))
    }

    pub(super) fn mark_used(&self) {
        lock(&self.0.state).used = true;
    }
}

/// Whether this reads an embedded buffer at a place that only parameters decide, so is known before a run starts.
fn is_lookup(expr: &Expr) -> bool {
    let Op::Call { callee, .. } = expr.op() else { return false };
    let varies = |node: &Expr| node.as_var().is_some_and(|symbol| Param::of(symbol).is_none());
    let unusual = Traits::READ | Traits::UNDEF | Traits::BUNDLE | Traits::EFFECT;
    Family::of_input(callee).is_some_and(|family| family.input.as_ref().is_some_and(|input| input.embedded))
        && expr.args().iter().all(|coordinate| !coordinate.has(unusual) && !coordinate.any(varies))
}

fn checked_bound(name: &str, bound: &Expr) -> Result<Expr> {
    super::untyped::require_type(bound)?;
    if !bound.ty().is_integer() {
        return Err(error!(Algorithm, "the bounds of {name} must be integers, not {}", bound.ty()));
    }
    if bound.as_int().is_some_and(|value| i32::try_from(value).is_err()) {
        return Err(error!(Algorithm, "the bounds of {name} must fit in int32"));
    }
    if bound.has(Traits::UNDEF | Traits::BUNDLE | Traits::EFFECT) {
        return Err(error!(Algorithm, "the bounds of {name} cannot use undef, scatter, gather, print or require"));
    }
    Ok(convert(bound, Type::I32))
}

/// Whether a bound is known before a run starts.
fn is_fixed(bound: &Expr) -> bool {
    let without_lookups = bound.rewrite(|node| if is_lookup(&node) { Expr::number(node.ty(), 0) } else { node });
    check_uniform(&without_lookups, String::new).is_ok()
}

/// Where the bounds differ from point to point, the axis is *ragged*. Its loop then counts from zero up to the greatest
/// extent that it can have, under a condition.
impl Axis {
    fn is_ragged(&self) -> bool {
        !is_fixed(&self.min) || !is_fixed(&self.extent)
    }

    fn domain(&self) -> Domain {
        if !self.is_ragged() {
            return Domain::Reduction { min: self.min.clone(), extent: self.extent.clone() };
        }
        let [_, greatest] = limits_of(&to_int32(&linear(&self.extent)));
        let extent = greatest.filter(is_fixed).unwrap_or(Expr::int(Type::I32, i32::MAX));
        Domain::Reduction { min: Expr::int(Type::I32, 0), extent }
    }

    /// There are no iterations if the max would wrap.
    fn condition(&self) -> Expr {
        let is_inside = Expr::binary(Op::Lt, &Expr::var(Type::I32, &self.symbol), &self.extent);
        if self.min.as_int() == Some(0) {
            return is_inside;
        }
        Expr::binary(Op::And, &is_inside, &Expr::binary(Op::Le, &self.min, &self.max()))
    }

    fn max(&self) -> Expr {
        to_int32(&linear(&self.min).plus_linear(&linear(&self.extent), 1).shifted(-1))
    }

    fn value(&self) -> Expr {
        to_int32(&linear(&self.min).plus(&Expr::var(Type::I32, &self.symbol), 1))
    }

    fn clamped_value(&self) -> Expr {
        Expr::binary(Op::Max, &Expr::binary(Op::Min, &self.value(), &self.max()), &self.min)
    }
}

impl RVar {
    /// A loop name unlike any other.
    pub fn new(label: &str) -> Self {
        Self(Symbol::unique(label))
    }

    /// The loop name that everyone who asks for `name` gets; the same loop as [`Var::named`] names.
    pub fn named(name: &str) -> Self {
        Self(Var::named(name).symbol())
    }

    pub fn id(&self) -> u64 {
        self.0.id()
    }

    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// With no owner, so that a schedule may keep it.
    pub fn symbol(&self) -> Symbol {
        self.0.with_owner(None)
    }

    pub fn domain(&self) -> Option<RDom> {
        RDom::of(&self.0)
    }

    /// The min and extent, unless this is only the name of a loop.
    pub fn range(&self) -> Option<(Expr, Expr)> {
        let axis = self.domain()?.0.axes.iter().find(|axis| axis.symbol == self.0)?.clone();
        Some((axis.min, axis.extent))
    }

    /// Only a variable of a domain can be used in a definition.
    pub fn expr(&self) -> Expr {
        Expr::var(Type::I32, &self.0)
    }
}

impl From<&RVar> for Operand {
    fn from(var: &RVar) -> Self {
        Self::Expr(var.expr())
    }
}

impl From<&RVar> for LoopVar {
    fn from(var: &RVar) -> Self {
        Self { symbol: var.symbol(), reduction: true }
    }
}

impl From<RVar> for LoopVar {
    fn from(var: RVar) -> Self {
        Self::from(&var)
    }
}

impl std::fmt::Debug for RDom {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
