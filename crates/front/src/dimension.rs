//! The dimensions of inputs and outputs: what must hold of them, and what is typical.

use kallitype_ir::{Expr, Field, Result, error};
use kallitype_lang::algorithm::Shape;
use kallitype_lang::ops::Operand;

use crate::enumeration::Enumeration;
use crate::enums::MemoryType;
use crate::{Caller, Range, evaluate, literal};

/// One dimension of an input or output.
#[derive(Clone, Debug)]
pub struct Dimension {
    shape: Shape,
    index: usize,
}

impl Dimension {
    pub fn of(shape: &Shape, index: i64) -> Result<Self> {
        match usize::try_from(index) {
            Ok(index) if index < shape.rank() => Ok(Self { shape: shape.clone(), index }),
            _ => Err(error!(Argument, "{} has {} dimensions, so none is number {index}", shape.name(), shape.rank())),
        }
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn field(&self, field: Field) -> Result<Expr> {
        self.shape.field(self.index, field)
    }

    pub fn max(&self) -> Result<Expr> {
        self.shape.max(self.index)
    }

    pub fn constraint(&self, field: Field) -> Option<Expr> {
        let mut constraints = self.shape.constraints().into_iter();
        constraints.find(|each| each.dim == self.index && each.field == field).map(|each| each.value)
    }

    /// With no value, the field may be anything.
    pub fn constrain(&self, field: Field, value: Option<Operand>) -> Result<()> {
        self.shape.constrain(self.index, field, value)
    }

    /// A typical min and extent.
    pub fn estimate(&self) -> Option<(i64, i64)> {
        self.shape.estimates()[self.index]
    }

    /// What is not given stays as it was, which to begin with is the one coordinate zero.
    pub fn set_estimate(&self, min: Option<&Operand>, extent: Option<&Operand>, caller: impl Caller) -> Result<()> {
        let (old_min, old_extent) = self.estimate().unwrap_or((0, 1));
        let min = min.map_or(Ok(old_min), |min| whole_number(min, caller))?;
        let extent = extent.map_or(Ok(old_extent), |extent| whole_number(extent, caller))?;
        self.shape.set_estimate(self.index, min, extent)
    }
}

/// An estimate, which may be an expression of constants.
fn whole_number(estimate: &Operand, caller: impl Caller) -> Result<i64> {
    let value = match literal::alone(estimate, caller)?.as_value() {
        Some(value) => value,
        None => evaluate(std::slice::from_ref(estimate), false, caller)?[0],
    };
    Ok(value.cast(kallitype_ir::Type::I64).as_int() as i64)
}

pub fn set_estimates(shape: &Shape, estimates: &[Range], caller: impl Caller) -> Result<()> {
    if estimates.len() != shape.rank() {
        let name = shape.name();
        return Err(error!(
            Argument,
            "{name} has {} dimensions, but was given {} estimates",
            shape.rank(),
            estimates.len()
        ));
    }
    for (index, Range { min, extent }) in estimates.iter().enumerate() {
        Dimension { shape: shape.clone(), index }.set_estimate(Some(min), Some(extent), caller)?;
    }
    Ok(())
}

/// In bytes. Unless more was asked for, it is that of an element.
pub fn host_alignment(shape: &Shape) -> u32 {
    if shape.alignment() > 0 { shape.alignment() } else { shape.ty().bytes() as u32 }
}

/// Only `Auto` and `Heap` say what is so: an argument is in ordinary memory.
pub fn store_in(shape: &Shape, memory: MemoryType) -> Result<()> {
    if matches!(memory, MemoryType::Auto | MemoryType::Heap) {
        return Ok(());
    }
    let name = shape.name();
    let memory = memory.member_name();
    Err(error!(Schedule, "{name} cannot be stored in MemoryType.{memory}, which is not supported; remove store_in"))
}
