//! Handles to what a pipeline is given: parameters, inputs, and the shapes of inputs and outputs.

use std::sync::Arc;

use kallitype_engine::{bound_buffer, scalar_type};
use kallitype_ir::{Field, Value, error};
use kallitype_lang::algorithm;
use pyo3::prelude::*;

use crate::algorithm::Func;
use crate::buffer::{Buffer, Shared};
use crate::error::{Result, user_line};
use crate::expr::{Node, Term, exprs};
use crate::target::member;
use crate::value::{AnyType, TypeKey, type_key, value_of};

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Param(pub algorithm::Param);

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Input(pub algorithm::Input);

#[pyclass(frozen)]
pub struct Shape(pub algorithm::Shape);

const FIELDS: [Field; 3] = [Field::Min, Field::Extent, Field::Stride];

#[pymethods]
impl Param {
    #[new]
    fn new(py: Python<'_>, name: &str, ty: AnyType) -> Result<Self> {
        Ok(Self(algorithm::Param::new(name, ty.0, user_line(py))?))
    }

    #[getter]
    fn node(&self) -> Node {
        Node(self.0.expr())
    }

    /// The value, the least and greatest allowed, and the estimate.
    #[getter]
    fn settings(&self) -> [Option<Node>; 4] {
        let (min, max) = self.0.range();
        [self.0.value(), min, max, self.0.estimate()].map(|value| value.map(|value: Value| Node(value.into())))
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
    fn new(py: Python<'_>, name: &str, ty: AnyType, rank: usize) -> Result<Self> {
        Ok(Self(algorithm::Input::new(name, ty.0, rank, user_line(py))?))
    }

    /// An input that stands for one particular buffer.
    #[staticmethod]
    fn embedded(py: Python<'_>, name: &str, buffer: &Buffer) -> Result<Self> {
        let (view, binding) = (buffer.view()?, Arc::new(buffer.handle()));
        Ok(Self(algorithm::Input::embedded(name, scalar_type(view.ty()), view.dims().len(), binding, user_line(py))?))
    }

    /// Lets the compiler rely on the bounds that the bound buffer has now, and on its rows being dense if they are.
    fn assume_shape(&self) -> Result<()> {
        let (shape, view) = (self.0.shape(), bound_buffer(&self.0).map(|buffer| buffer.view()));
        for (index, dim) in view.iter().flat_map(|view| view.dims()).enumerate() {
            let stride = (index == 0 && dim.stride == 1).then_some(1);
            for (field, value) in FIELDS.into_iter().zip([Some(dim.min), Some(dim.extent), stride]) {
                shape.constrain(index, field, value.map(Into::into))?;
            }
        }
        Ok(())
    }

    #[getter]
    fn shape(&self) -> Shape {
        Shape(self.0.shape())
    }

    #[getter]
    pub fn bound(&self) -> Option<Shared> {
        bound_buffer(&self.0).map(|buffer| Shared(Arc::unwrap_or_clone(buffer)))
    }

    fn bind(&self, buffer: Option<&Buffer>) -> Result<()> {
        let (name, ty) = (self.0.name(), self.0.ty());
        if let Some(held) = buffer.map(Buffer::view).transpose()?.map(|view| scalar_type(view.ty()))
            && held != ty
        {
            return Err(error!(Argument, "the input {name} has type {ty}, but the buffer holds {held}").into());
        }
        self.0.bind(buffer.map(|buffer| Arc::new(buffer.handle()) as _));
        Ok(())
    }

    fn call(&self, site: Vec<Term>) -> Result<Node> {
        Ok(Node(self.0.call(&exprs(&site)?)?))
    }

    fn to_func(&self, py: Python<'_>) -> Result<Func> {
        Ok(Func(self.0.to_func(user_line(py))?))
    }
}

#[pymethods]
impl Shape {
    #[getter]
    fn id(&self) -> u64 {
        self.0.symbol().id()
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn ty(&self) -> TypeKey {
        type_key(self.0.ty())
    }

    #[getter]
    fn rank(&self) -> usize {
        self.0.rank()
    }

    #[getter]
    fn alignment(&self) -> u32 {
        self.0.alignment()
    }

    #[getter]
    fn estimates(&self) -> Vec<Option<(i64, i64)>> {
        self.0.estimates()
    }

    /// `field` is a position in min, extent, stride.
    fn field(&self, dim: usize, field: usize) -> Result<Node> {
        Ok(Node(self.0.field(dim, member(&FIELDS, field)?)?))
    }

    fn constraint(&self, dim: usize, field: usize) -> Result<Option<Node>> {
        let wanted = (dim, member(&FIELDS, field)?);
        Ok(self.0.constraints().into_iter().find(|each| (each.dim, each.field) == wanted).map(|each| Node(each.value)))
    }

    fn constrain(&self, dim: usize, field: usize, value: Option<Term>) -> Result<()> {
        Ok(self.0.constrain(dim, member(&FIELDS, field)?, value.map(|term| term.0))?)
    }

    fn set_alignment(&self, bytes: u32) -> Result<()> {
        Ok(self.0.set_alignment(bytes)?)
    }

    fn set_estimate(&self, dim: usize, min: i64, extent: i64) -> Result<()> {
        Ok(self.0.set_estimate(dim, min, extent)?)
    }
}
