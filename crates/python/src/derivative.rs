//! The handle to the gradients of a pipeline.

use kallitype_autodiff::{self as autodiff, Seed};
use pyo3::prelude::*;

use crate::algorithm::{Func, range};
use crate::argument::Param;
use crate::error::{Result, detached, user_line};
use crate::expr::Term;
use crate::schedule::Source;

#[pyclass(frozen)]
pub struct Derivative(autodiff::Derivative);

#[derive(FromPyObject)]
enum Subject {
    Buffer(Source),
    Scalar(Param),
}

/// An output, its adjoint, and the min and extent of each dimension.
type Given = (Func, Func, Vec<(Term, Term)>);

#[pymethods]
impl Derivative {
    #[new]
    fn new(py: Python<'_>, seeds: Vec<Given>) -> Result<Self> {
        let seed = |(output, adjoint, region): Given| {
            Ok(Seed { output: output.0, adjoint: adjoint.0, region: region.iter().map(range).collect::<Result<_>>()? })
        };
        let (seeds, location) = (seeds.into_iter().map(seed).collect::<Result<Vec<_>>>()?, user_line(py));
        Ok(Self(detached(py, || autodiff::Derivative::new(&seeds, &location))?))
    }

    #[staticmethod]
    fn of_loss(py: Python<'_>, loss: Func) -> Result<Self> {
        let location = user_line(py);
        Ok(Self(detached(py, || autodiff::Derivative::new(&[Seed::loss(&loss.0, &location)?], &location))?))
    }

    fn adjoint(&self, subject: Subject, definition: usize) -> Result<Option<Func>> {
        let symbol = match subject {
            Subject::Buffer(source) => source.owning_symbol(),
            Subject::Scalar(param) => param.0.symbol().clone(),
        };
        Ok(self.0.of(&symbol, definition)?.map(Func))
    }
}
