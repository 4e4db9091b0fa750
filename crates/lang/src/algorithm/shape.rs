//! The shape of an input or output buffer: the variables that hold it, and what the user promises about it.

use std::sync::Arc;

use kallitype_ir::{Constraint, Expr, Field, Owner, Result, Symbol, Type, error};
use rustc_hash::FxHashSet;

use super::family::Family;
use super::shape_data::ShapeData;
use super::symbols::disown;
use super::uniform::check_uniform;
use crate::ops::{Operand, add, lossless_cast, sub};
use crate::plan;

#[derive(Clone)]
pub struct Shape {
    data: Arc<ShapeData>,
    /// The input's family, or an `OutputField`.
    owner: Owner,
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
        sub(add(self.field(dim, Field::Min)?, self.field(dim, Field::Extent)?)?, 1)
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
        let value = lossless_cast(Type::I32, &value).filter(|_| value.ty().is_integer());
        let value = value.ok_or_else(|| error!(Algorithm, "{} must be an int32; cast it", what()))?;
        Ok(disown(&value, |symbol| self.is_kept_alive_by(symbol)))
    }

    /// Whether `symbol` is a field of this input, or of one that keeps this alive through constraints.
    fn is_kept_alive_by(&self, symbol: &Symbol) -> bool {
        let mut pending = vec![symbol.clone()];
        let mut seen = FxHashSet::default();
        while let Some(field) = pending.pop() {
            let family = Family::of_input(&field);
            let Some(input) = family.as_ref().and_then(|family| family.input.as_ref()) else { continue };
            if !seen.insert(input.shape.symbol.clone()) {
                continue;
            }
            for constraint in input.shape.constraints() {
                constraint.value.visit(|node| {
                    pending.extend(node.as_var().cloned());
                    true
                });
            }
        }
        seen.contains(self.symbol())
    }

    pub fn constraints(&self) -> Vec<Constraint> {
        self.data.constraints()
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
        plan::Buffer {
            symbol: self.data.symbol.clone(),
            ty: self.data.ty,
            dims: self.data.dims.clone(),
            constraints: self.constraints(),
            expected: Vec::new(),
            alignment: self.alignment(),
            location: self.data.location.clone(),
        }
    }
}

impl std::fmt::Debug for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.symbol().fmt(f)
    }
}
