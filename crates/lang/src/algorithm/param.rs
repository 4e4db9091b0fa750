//! Scalar parameters.

use std::sync::{Arc, Mutex};

use kallitype_ir::{Expr, Location, Result, Symbol, Type, Value, error};

use super::foreign_type::ForeignType;
use super::symbols::owner_of;
use crate::ops::{Operand, check_type};
use crate::plan;
use crate::watch::{Watched, lock};

/// A scalar that is given when the pipeline runs.
#[derive(Clone)]
pub struct Param(Arc<Data>);

struct Data {
    symbol: Symbol,
    ty: Type,
    location: Location,
    state: Mutex<State>,
    range: Watched<Range>,
}

#[derive(Default)]
struct State {
    value: Option<Value>,
    estimate: Option<Value>,
    pointer_type: Option<ForeignType>,
}

/// The part of a parameter that a plan depends on.
#[derive(Default)]
struct Range {
    min: Option<Value>,
    max: Option<Value>,
}

impl Param {
    pub fn new(name: &str, ty: Type, location: Location) -> Result<Self> {
        check_type(ty).map_err(|error| error.at(&location))?;
        Ok(Self(Arc::new(Data {
            symbol: Symbol::unique(name),
            ty,
            location,
            state: Mutex::default(),
            range: Watched::default(),
        })))
    }

    /// The parameter that a variable in an expression stands for.
    pub fn of(symbol: &Symbol) -> Option<Self> {
        owner_of(symbol).map(Self)
    }

    /// With no owner.
    pub fn symbol(&self) -> &Symbol {
        &self.0.symbol
    }

    pub fn name(&self) -> &str {
        self.0.symbol.name()
    }

    pub fn ty(&self) -> Type {
        self.0.ty
    }

    pub fn location(&self) -> &Location {
        &self.0.location
    }

    pub fn expr(&self) -> Expr {
        Expr::var(self.0.ty, &self.0.symbol.with_owner(Some(self.0.clone())))
    }

    /// The value that front ends use when a run gives none.
    pub fn value(&self) -> Option<Value> {
        lock(&self.0.state).value
    }

    pub fn set(&self, value: impl Into<Operand>) -> Result<()> {
        lock(&self.0.state).value = Some(self.constant("value", value.into())?);
        Ok(())
    }

    /// The least and greatest values allowed.
    pub fn range(&self) -> (Option<Value>, Option<Value>) {
        let range = self.0.range.read();
        (range.min, range.max)
    }

    pub fn set_min(&self, min: Option<Operand>) -> Result<()> {
        self.0.range.edit().min = min.map(|min| self.constant("minimum", min)).transpose()?;
        Ok(())
    }

    pub fn set_max(&self, max: Option<Operand>) -> Result<()> {
        self.0.range.edit().max = max.map(|max| self.constant("maximum", max)).transpose()?;
        Ok(())
    }

    pub fn estimate(&self) -> Option<Value> {
        lock(&self.0.state).estimate
    }

    pub fn set_estimate(&self, estimate: impl Into<Operand>) -> Result<()> {
        lock(&self.0.state).estimate = Some(self.constant("estimate", estimate.into())?);
        Ok(())
    }

    /// What a compiled function declares a handle to be, if not a `void *`.
    pub fn pointer_type(&self) -> Option<ForeignType> {
        lock(&self.0.state).pointer_type.clone()
    }

    pub fn set_pointer_type(&self, ty: ForeignType) -> Result<()> {
        if self.ty() != Type::HANDLE || !matches!(ty, ForeignType::Pointer(_)) {
            return Err(error!(Argument, "only a handle has a C++ type, which is a pointer; {} does not", self.name()));
        }
        lock(&self.0.state).pointer_type = Some(ty);
        Ok(())
    }

    /// Floats are rounded; anything else must fit exactly.
    fn constant(&self, what: &str, operand: Operand) -> Result<Value> {
        let name = self.name();
        let ty = self.ty();
        let given = operand.value().ok_or_else(|| error!(Argument, "the {what} of {name} must be a constant"))?;
        let value = given.cast(ty);
        let exact = given.as_int() == value.as_int() && given.as_float() == value.as_float();
        if ty.is_float() || exact {
            Ok(value)
        } else {
            Err(error!(Argument, "the {what} of {name} must fit in {ty}, and {given} does not"))
        }
    }

    pub fn snapshot(&self) -> plan::Param {
        let (min, max) = self.range();
        plan::Param {
            symbol: self.symbol().clone(),
            ty: self.ty(),
            min: min.map(Expr::from),
            max: max.map(Expr::from),
            expected: None,
            location: self.location().clone(),
        }
    }
}

impl From<&Param> for Operand {
    fn from(param: &Param) -> Self {
        Self::Expr(param.expr())
    }
}

impl std::fmt::Debug for Param {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.symbol().fmt(f)
    }
}
