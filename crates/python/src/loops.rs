//! Handles to iterations and to loops at a point, while their steps are being defined.

use kallitype_front::loops;
use pyo3::prelude::*;

use crate::error::Result;
use crate::expr::{Bounds, Node, Term, nodes, operands, ranges};
use crate::func::{Func, Source, funcs_of};
use crate::interpreter::Interpreter;

#[pyclass(frozen)]
pub struct Steps(loops::Steps);

#[pyclass(frozen)]
pub struct WhileLoop(loops::WhileLoop);

#[pymethods]
impl Steps {
    #[new]
    fn new(count: Term) -> Result<Self> {
        Ok(Self(loops::Steps::new(&count.0, Interpreter)?))
    }

    #[getter]
    fn index(&self) -> Node {
        Node(self.0.index())
    }

    fn carry(&self, start: Source, region: Option<Vec<Bounds>>) -> Result<Func> {
        Ok(Func(self.0.carry(&start.into(), region.map(ranges).as_deref(), Interpreter)?))
    }

    fn finish(&self, afters: Vec<Func>, until: Option<Term>) -> Result<Vec<Func>> {
        let results = self.0.finish(&funcs_of(afters), until.map(|until| until.0.expr()).as_ref())?;
        Ok(results.into_iter().map(Func).collect())
    }
}

#[pymethods]
impl WhileLoop {
    #[new]
    fn new(start: Vec<Term>) -> Result<Self> {
        Ok(Self(loops::WhileLoop::new(&operands(start), Interpreter)?))
    }

    #[getter]
    fn values(&self) -> Vec<Node> {
        nodes(self.0.values())
    }

    fn finish(&self, condition: Term, following: Vec<Term>, limit: Term) -> Result<Vec<Node>> {
        Ok(nodes(self.0.finish(&condition.0, &operands(following), &limit.0, Interpreter)?))
    }
}
