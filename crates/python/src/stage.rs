//! Handles to stages, and to places in the loop nest.

use kallitype_front as front;

use pyo3::prelude::*;

use crate::directives::{Directives, IntoKind};
use crate::error::Result;
use crate::expr::Term;
use crate::func::Func;
use crate::interpreter::Interpreter;
use crate::level::{LoopLevel, LoopName};

/// One definition of a Func, or a specialisation of it.
#[pyclass(frozen)]
pub struct Stage(front::Stage);

#[pymethods]
impl Stage {
    /// An update of `func`, or with none its pure definition.
    #[new]
    fn new(func: &Func, update: Option<i64>) -> Result<Self> {
        Ok(Self(update.map_or(Ok(func.0.pure_stage()), |index| func.0.update(index))?))
    }

    #[getter]
    fn give(&self) -> Directives {
        Directives(self.0.clone())
    }

    #[getter]
    fn definition(&self) -> usize {
        self.0.definition()
    }

    #[getter]
    fn name(&self) -> String {
        self.0.name()
    }

    /// The names of the loops, innermost first.
    fn loops(&self) -> Result<Vec<String>> {
        Ok(self.0.loops()?.iter().map(|var| var.symbol.to_string()).collect())
    }

    fn level(&self, var: LoopName, definition: Option<usize>) -> LoopLevel {
        LoopLevel(self.0.level(var.into_kind(), definition))
    }

    fn specialize(&self, condition: Term) -> Result<Self> {
        Ok(Self(self.0.specialize(&condition.0, Interpreter)?))
    }

    fn rfactor(&self, preserved: Vec<(LoopName, LoopName)>) -> Result<Func> {
        Ok(Func(front::Func(self.0.rfactor(&preserved.into_kind(), Interpreter)?)))
    }

    fn hexagon(&self) -> Result<()> {
        Ok(self.0.hexagon()?)
    }
}
