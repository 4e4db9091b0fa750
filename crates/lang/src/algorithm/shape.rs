//! The shape of an input or output buffer: the variables that hold it, and what the user promises about it.

use std::sync::Arc;

use kallitype_ir::{Constraint, Dimension, Expr, Field, Location, Op, Owner, Result, Symbol, Traits, Type, error};
use rustc_hash::FxHashSet;

use super::{Input, Param, disown, owner_of};
use crate::ops::{self, Operand, TargetQuery};
use crate::plan;
use crate::watch::Watched;

const FIELDS: [Field; 3] = [Field::Min, Field::Extent, Field::Stride];

#[derive(Clone)]
pub struct Shape {
    data: Arc<ShapeData>,
    /// The input's family, or an [`OutputField`].
    owner: Owner,
}

pub(super) struct ShapeData {
    symbol: Symbol,
    ty: Type,
    dims: Vec<Dimension>,
    location: Location,
    state: Watched<State>,
}

/// Owns the fields of every output. They mean something only in a pipeline that has the output, and so holds it.
pub(super) struct OutputField;

struct State {
    /// For each dimension, in the order of `FIELDS`.
    constraints: Vec<[Option<Expr>; 3]>,
    estimates: Vec<Option<(i64, i64)>>,
    alignment: u32,
}

impl ShapeData {
    pub(super) fn new(name: &str, ty: Type, rank: usize, location: Location) -> Arc<Self> {
        let dimension = |dim| {
            let [min, extent, stride] =
                ["min", "extent", "stride"].map(|field| Symbol::unique(&format!("{name}.{field}.{dim}")));
            Dimension { min, extent, stride }
        };
        let constraints = (0..rank).map(|dim| [None, None, (dim == 0).then(|| Expr::int(Type::I32, 1))]).collect();
        let state = Watched::new(State { constraints, estimates: vec![None; rank], alignment: 0 });
        Arc::new(Self { symbol: Symbol::unique(name), ty, dims: (0..rank).map(dimension).collect(), location, state })
    }

    pub(super) fn symbol(&self) -> &Symbol {
        &self.symbol
    }

    /// Whether `symbol` is the buffer or a field of its shape.
    pub(super) fn has(&self, symbol: &Symbol) -> bool {
        self.symbol == *symbol || self.dims.iter().any(|dim| FIELDS.iter().any(|field| dim.field(*field) == symbol))
    }

    pub(super) fn ty(&self) -> Type {
        self.ty
    }

    pub(super) fn rank(&self) -> usize {
        self.dims.len()
    }

    pub(super) fn location(&self) -> &Location {
        &self.location
    }
}

impl Shape {
    pub(super) fn new(data: Arc<ShapeData>, owner: Owner) -> Self {
        Self { data, owner }
    }

    /// With no owner.
    pub fn symbol(&self) -> &Symbol {
        &self.data.symbol
    }

    pub fn name(&self) -> &str {
        self.data.symbol.name()
    }

    pub fn ty(&self) -> Type {
        self.data.ty
    }

    pub fn rank(&self) -> usize {
        self.data.rank()
    }

    fn check_dim(&self, dim: usize) -> Result<()> {
        if dim >= self.rank() {
            return Err(error!(
                Algorithm,
                "{} has {} dimensions, so it has no dimension {dim}",
                self.name(),
                self.rank()
            ));
        }
        Ok(())
    }

    /// The `int32` variable that holds one field.
    pub fn field(&self, dim: usize, field: Field) -> Result<Expr> {
        self.check_dim(dim)?;
        Ok(Expr::var(Type::I32, &self.data.dims[dim].field(field).with_owner(Some(self.owner.clone()))))
    }

    /// The last coordinate of a dimension.
    pub fn max(&self, dim: usize) -> Result<Expr> {
        ops::sub(ops::add(self.field(dim, Field::Min)?, self.field(dim, Field::Extent)?)?, 1)
    }

    /// The min and extent of each dimension.
    pub fn ranges(&self) -> Vec<(Expr, Expr)> {
        let variable = |symbol: &Symbol| Expr::var(Type::I32, &symbol.with_owner(Some(self.owner.clone())));
        self.data.dims.iter().map(|dim| (variable(&dim.min), variable(&dim.extent))).collect()
    }

    /// Requires a field to equal `value`, or with `None` lets it be anything. The innermost stride starts as 1.
    pub fn constrain(&self, dim: usize, field: Field, value: Option<Operand>) -> Result<()> {
        self.check_dim(dim)?;
        let value = value.map(|value| self.checked_constraint(value.expr())).transpose()?;
        self.data.state.edit().constraints[dim][field as usize] = value;
        Ok(())
    }

    fn checked_constraint(&self, value: Expr) -> Result<Expr> {
        let what = || format!("a constraint on {}", self.name());
        check_uniform(&value, what)?;
        let value = ops::lossless_cast(Type::I32, &value).filter(|_| value.ty().is_integer());
        let value = value.ok_or_else(|| error!(Algorithm, "{} must be an int32; cast it", what()))?;
        Ok(disown(&value, |symbol| Input::of(symbol).is_some_and(|input| input.shape().holds(self))))
    }

    /// Whether this is `other`, or keeps it alive through constraints.
    fn holds(&self, other: &Shape) -> bool {
        let (mut pending, mut seen) = (vec![self.clone()], FxHashSet::default());
        while let Some(shape) = pending.pop() {
            if seen.insert(shape.symbol().clone()) {
                for constraint in shape.constraints() {
                    constraint.value.visit(|node| {
                        pending.extend(node.as_var().and_then(Input::of).map(|input| input.shape()));
                        true
                    });
                }
            }
        }
        seen.contains(other.symbol())
    }

    pub fn constraints(&self) -> Vec<Constraint> {
        let state = self.data.state.read();
        let of_dim = |(dim, values): (usize, &[Option<Expr>; 3])| {
            FIELDS
                .into_iter()
                .zip(values.clone())
                .filter_map(move |(field, value)| Some(Constraint { dim, field, value: value? }))
        };
        state.constraints.iter().enumerate().flat_map(of_dim).collect()
    }

    /// In bytes; zero if none was asked for.
    pub fn alignment(&self) -> u32 {
        self.data.state.read().alignment
    }

    pub fn set_alignment(&self, bytes: u32) -> Result<()> {
        if !bytes.is_power_of_two() {
            return Err(error!(Algorithm, "the alignment of {} must be a power of two, not {bytes}", self.name()));
        }
        self.data.state.edit().alignment = bytes;
        Ok(())
    }

    /// A typical min and extent for each dimension, where one was given.
    pub fn estimates(&self) -> Vec<Option<(i64, i64)>> {
        self.data.state.read().estimates.clone()
    }

    pub fn set_estimate(&self, dim: usize, min: i64, extent: i64) -> Result<()> {
        self.check_dim(dim)?;
        self.data.state.edit().estimates[dim] = Some((min, extent));
        Ok(())
    }

    pub fn snapshot(&self) -> plan::Buffer {
        let ShapeData { symbol, ty, dims, location, .. } = &*self.data;
        let (constraints, alignment) = (self.constraints(), self.alignment());
        plan::Buffer {
            symbol: symbol.clone(),
            ty: *ty,
            dims: dims.clone(),
            constraints,
            alignment,
            location: location.clone(),
        }
    }
}

/// Whether a variable has one value for a whole run: a parameter, a field of a shape, or a fact about the target.
pub(crate) fn is_uniform(symbol: &Symbol) -> bool {
    TargetQuery::of(symbol).is_some()
        || Param::of(symbol).is_some()
        || Input::of(symbol).is_some()
        || owner_of::<OutputField>(symbol).is_some()
}

/// Checks that `expr` depends only on parameters and shapes. `what` names it in the error.
pub fn check_uniform(expr: &Expr, what: impl Fn() -> String) -> Result<()> {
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
    fault.map_or(Ok(()), |fault| {
        Err(error!(Algorithm, "{} may use only parameters and the shapes of buffers, not {fault}", what()))
    })
}

impl std::fmt::Debug for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.symbol().fmt(f)
    }
}
