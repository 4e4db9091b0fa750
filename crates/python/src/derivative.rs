//! The handle to the gradients of a pipeline, and its tangents.

use kallitype_front::derivative::{self, Adjoint, Rate};
use kallitype_lang::schedule::Producer;
use pyo3::prelude::*;

use crate::error::Result;
use crate::expr::{Bounds, Term, ranges};
use crate::func::{Func, Source, funcs_of};
use crate::interpreter::Interpreter;
use crate::parameter::{Input, Param};

#[pyclass(frozen)]
pub struct Derivative(derivative::Derivative);

#[derive(FromPyObject)]
enum Subject {
    Buffer(Source),
    Scalar(Param),
}

/// An output, its adjoint, and what that covers.
type Seed = (Func, Source, Option<Vec<Bounds>>);

#[pymethods]
impl Derivative {
    #[new]
    fn new(seeds: Vec<Seed>) -> Result<Self> {
        let adjoint = |(output, source, region): Seed| Adjoint {
            output: output.0,
            source: source.into(),
            region: region.map(ranges),
        };
        Ok(Self(derivative::Derivative::new(seeds.into_iter().map(adjoint).collect(), Interpreter)?))
    }

    #[staticmethod]
    fn of_loss(loss: &Func) -> Result<Self> {
        Ok(Self(derivative::Derivative::of_loss(&loss.0, Interpreter)?))
    }

    fn gradient(&self, subject: Subject, update: i64) -> Result<Option<Func>> {
        let symbol = match subject {
            Subject::Buffer(source) => Producer::from(source).owning_symbol(),
            Subject::Scalar(param) => param.0.symbol().clone(),
        };
        Ok(self.0.gradient(&symbol, update)?.map(Func))
    }
}

#[pyfunction]
pub fn tangents(outputs: Vec<Func>, inputs: Vec<(Input, Source)>, params: Vec<(Param, Term)>) -> Result<Vec<Func>> {
    let mut rates: Vec<_> = inputs.into_iter().map(|(input, rate)| Rate::Input(input.0, rate.into())).collect();
    rates.extend(params.into_iter().map(|(param, rate)| Rate::Param(param.0, rate.0)));
    Ok(derivative::tangents(&funcs_of(outputs), rates, Interpreter)?.into_iter().map(Func).collect())
}
