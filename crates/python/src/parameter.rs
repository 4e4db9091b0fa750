//! Handles to what a pipeline is given: parameters, inputs, and the shapes of inputs and outputs.

use std::sync::Arc;

use kallitype_engine::bound_buffer;
use kallitype_front::enums::{ArgumentKind, Field, MemoryType};
use kallitype_front::{self as front, Caller, dimension, literal, parameter};
use kallitype_ir::Value;
use kallitype_lang::algorithm;
use kallitype_lang::schedule::{Attached, Schedules};
use pyo3::prelude::*;

use crate::buffer::{Buffer, Shared};
use crate::error::Result;
use crate::expr::{Bounds, Node, Term, operands, ranges};
use crate::interpreter::Interpreter;
use crate::member::Member;
use crate::value::{AnyType, value_of};

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Param(pub algorithm::Param);

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Input(pub algorithm::Input);

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Shape(pub algorithm::Shape);

#[pyclass(frozen)]
pub struct Dimension(front::Dimension);

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Parameter(pub front::Parameter);

pub fn parameters_of(parameters: Vec<Parameter>) -> Vec<front::Parameter> {
    parameters.into_iter().map(|parameter| parameter.0).collect()
}

fn constant(value: Option<Value>) -> Option<Node> {
    value.map(|value| Node(value.into()))
}

#[pymethods]
impl Param {
    #[new]
    fn new(name: &str, ty: AnyType) -> Result<Self> {
        Ok(Self(parameter::new_param(name, ty.0, Interpreter)?))
    }

    #[staticmethod]
    fn user_context() -> Self {
        Self(parameter::user_context())
    }

    #[getter]
    fn parameter(&self) -> Parameter {
        Parameter(front::Parameter::Scalar(self.0.clone()))
    }

    #[getter]
    fn node(&self) -> Node {
        Node(self.0.expr())
    }

    #[getter]
    fn is_set(&self) -> bool {
        self.0.value().is_some()
    }

    #[getter]
    fn min(&self) -> Option<Node> {
        constant(self.0.range().0)
    }

    #[getter]
    fn max(&self) -> Option<Node> {
        constant(self.0.range().1)
    }

    #[getter]
    fn estimate(&self) -> Option<Node> {
        constant(self.0.estimate())
    }

    fn set(&self, number: &Bound<'_, PyAny>) -> Result<()> {
        Ok(self.0.set(value_of(self.0.ty(), number)?)?)
    }

    fn set_estimate(&self, estimate: Term) -> Result<()> {
        Ok(self.0.set_estimate(estimate.0)?)
    }

    fn set_min(&self, min: Option<Term>) -> Result<()> {
        Ok(self.0.set_min(min.map(|term| term.0))?)
    }

    fn set_max(&self, max: Option<Term>) -> Result<()> {
        Ok(self.0.set_max(max.map(|term| term.0))?)
    }
}

#[pymethods]
impl Input {
    #[new]
    fn new(name: &str, ty: AnyType, rank: usize) -> Result<Self> {
        Ok(Self(parameter::new_input(name, ty.0, rank, Interpreter)?))
    }

    /// The input that stands for `buffer` in expressions; or given a name, a new one that does.
    #[staticmethod]
    #[pyo3(signature = (buffer, name = None))]
    fn of_buffer(buffer: &Buffer, name: Option<&str>) -> Result<Self> {
        buffer.view()?;
        match name {
            Some(name) => Ok(Self(buffer.0.new_input(name, Interpreter)?)),
            None => Ok(Self(buffer.0.input(Interpreter)?)),
        }
    }

    #[getter]
    fn parameter(&self) -> Parameter {
        Parameter(front::Parameter::Input(self.0.clone()))
    }

    #[getter]
    fn shape(&self) -> Shape {
        Shape(self.0.shape())
    }

    #[getter]
    fn bound(&self) -> Option<Shared> {
        bound_buffer(&self.0).map(|buffer| Shared(Arc::unwrap_or_clone(buffer)))
    }

    fn bind(&self, buffer: Option<&Buffer>) -> Result<()> {
        if let Some(buffer) = buffer {
            buffer.check_unmoved()?;
        }
        Ok(parameter::bind(&self.0, buffer.map(|buffer| &buffer.0))?)
    }

    fn call(&self, site: Vec<Term>) -> Result<Node> {
        Ok(Node(self.0.call(&literal::each_alone(&operands(site), Interpreter)?)?))
    }

    fn trace_loads(&self) {
        Attached.trace_input(&self.0, None, Interpreter.location());
    }
}

#[pymethods]
impl Shape {
    /// As that of an output.
    #[getter]
    fn parameter(&self) -> Parameter {
        Parameter(front::Parameter::Output(self.0.clone()))
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn ty(&self) -> AnyType {
        AnyType(self.0.ty())
    }

    #[getter]
    fn rank(&self) -> usize {
        self.0.rank()
    }

    #[getter]
    fn host_alignment(&self) -> u32 {
        dimension::host_alignment(&self.0)
    }

    fn set_host_alignment(&self, bytes: u32) -> Result<()> {
        Ok(self.0.set_alignment(bytes)?)
    }

    fn dim(&self, index: i64) -> Result<Dimension> {
        Ok(Dimension(front::Dimension::of(&self.0, index)?))
    }

    fn set_estimates(&self, estimates: Vec<Bounds>) -> Result<()> {
        Ok(dimension::set_estimates(&self.0, &ranges(estimates), Interpreter)?)
    }

    fn store_in(&self, memory_type: Member<MemoryType>) -> Result<()> {
        Ok(dimension::store_in(&self.0, memory_type.0)?)
    }
}

#[pymethods]
impl Dimension {
    #[getter]
    fn shape(&self) -> Shape {
        Shape(self.0.shape().clone())
    }

    #[getter]
    fn estimate(&self) -> Option<(i64, i64)> {
        self.0.estimate()
    }

    fn field(&self, field: Member<Field>) -> Result<Node> {
        Ok(Node(self.0.field(field.0)?))
    }

    fn max(&self) -> Result<Node> {
        Ok(Node(self.0.max()?))
    }

    fn constraint(&self, field: Member<Field>) -> Option<Node> {
        self.0.constraint(field.0).map(Node)
    }

    fn constrain(&self, field: Member<Field>, value: Option<Term>) -> Result<()> {
        Ok(self.0.constrain(field.0, value.map(|term| term.0))?)
    }

    fn set_estimate(&self, min: Option<Term>, extent: Option<Term>) -> Result<()> {
        Ok(self.0.set_estimate(min.as_ref().map(|term| &term.0), extent.as_ref().map(|term| &term.0), Interpreter)?)
    }
}

#[pymethods]
impl Parameter {
    #[getter]
    fn id(&self) -> u64 {
        self.0.symbol().id()
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn kind(&self) -> Member<ArgumentKind> {
        Member(self.0.kind())
    }

    #[getter]
    fn ty(&self) -> AnyType {
        AnyType(self.0.ty())
    }

    #[getter]
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn scalar(&self) -> Result<Param> {
        Ok(Param(self.0.scalar()?.clone()))
    }

    fn value(&self) -> Result<Node> {
        Ok(Node(self.0.value()?.into()))
    }

    fn input(&self) -> Result<Input> {
        Ok(Input(self.0.input()?.clone()))
    }

    fn shape(&self) -> Result<Shape> {
        Ok(Shape(self.0.shape()?))
    }
}
