//! The handle to the gradients of a pipeline, and its tangents.

use kallitype_autodiff::{self as autodiff, Motion, Seed};
use kallitype_lang::ops;
use pyo3::prelude::*;

use crate::algorithm::{Func, range};
use crate::argument::{Input, Param};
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

#[pyfunction]
pub fn tangents(
    py: Python<'_>,
    outputs: Vec<Func>,
    inputs: Vec<(Input, Func)>,
    params: Vec<(Param, Term)>,
) -> Result<Vec<Func>> {
    let outputs: Vec<_> = outputs.into_iter().map(|output| output.0).collect();
    let mut motions: Vec<_> = inputs.into_iter().map(|(input, tangent)| Motion::Input(input.0, tangent.0)).collect();
    for (param, tangent) in params {
        let tangent = ops::cast(param.0.ty(), tangent.0)?;
        motions.push(Motion::Param(param.0, tangent));
    }
    let location = user_line(py);
    Ok(detached(py, || autodiff::tangents(&outputs, &motions, &location))?.into_iter().map(Func).collect())
}
