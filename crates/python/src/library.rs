//! The ways into the standard library.

use kallitype_front::enums::{Filter, Interpolation, Routine, Statistic};
use kallitype_front::library::{self, Arguments};
use pyo3::prelude::*;

use crate::error::Result;
use crate::expr::{Node, Term, nodes, operands};
use crate::func::{Func, RDom, Source};
use crate::interpreter::Interpreter;
use crate::member::Member;

#[pyfunction]
pub fn statistic(kind: Member<Statistic>, domain: Option<&RDom>, term: Term) -> Result<Node> {
    Ok(Node(library::statistic(kind.0, domain.map(|domain| &domain.0), &term.0, Interpreter)?))
}

#[pyfunction]
pub fn interpolate(source: Source, place: Vec<Term>, method: Member<Interpolation>) -> Result<Node> {
    Ok(Node(library::interpolate(&source.into(), &operands(place), method.0, Interpreter)?))
}

#[pyfunction]
pub fn apply_routine(routine: Member<Routine>, values: Vec<Term>) -> Result<Vec<Node>> {
    Ok(nodes(routine.0.apply(&operands(values))?))
}

#[pyfunction]
pub fn apply_filter(
    kind: Member<Filter>,
    sources: Vec<Source>,
    dims: Vec<usize>,
    numbers: Vec<Term>,
    method: Member<Interpolation>,
) -> Result<Vec<Func>> {
    let sources = sources.into_iter().map(Into::into).collect();
    let arguments = Arguments { sources, dims, numbers: operands(numbers), method: method.0 };
    Ok(kind.0.apply(&arguments, Interpreter)?.into_iter().map(Func).collect())
}
