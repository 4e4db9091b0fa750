//! The names of loops, and handles to places in the loop nest.

use kallitype_lang::schedule::{self, LateLevel, LoopVar};
use pyo3::prelude::*;

use crate::error::Result;
use crate::expr::Node;

/// Python gives a variable, and whether it is an `RVar`.
pub struct LoopName(pub LoopVar);

impl FromPyObject<'_, '_> for LoopName {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (node, reduction): (Bound<'_, Node>, bool) = object.extract()?;
        Ok(Self(LoopVar { symbol: node.get().symbol()?.with_owner(None), reduction }))
    }
}

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct LoopLevel(pub schedule::LoopLevel);

#[pymethods]
impl LoopLevel {
    /// A level that has no place until it is `set`.
    #[new]
    fn new() -> Self {
        Self(schedule::LoopLevel::Late(LateLevel::default()))
    }

    #[staticmethod]
    fn inlined() -> Self {
        Self(schedule::LoopLevel::Inlined)
    }

    #[staticmethod]
    fn root() -> Self {
        Self(schedule::LoopLevel::Root)
    }

    fn set(&self, place: &Self) {
        if let schedule::LoopLevel::Late(cell) = &self.0 {
            cell.set(&place.0);
        }
    }

    #[getter]
    fn definition(&self) -> Result<Option<usize>> {
        Ok(if let schedule::LoopLevel::At { definition, .. } = self.0.settled()? { definition } else { None })
    }
}
