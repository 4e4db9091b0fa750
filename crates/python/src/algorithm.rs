//! Handles to Funcs and reduction domains.

use kallitype_ir::{Expr, Op, error};
use kallitype_lang::algorithm::{self, Accumulate, Var};
use kallitype_lang::ops::boundary::Boundary;
use kallitype_lang::ops::{self, Reduction};
use kallitype_lang::plan::{External, ExternalArg};
use pyo3::prelude::*;

use crate::argument::{Input, Shape};
use crate::error::{Result, user_line};
use crate::expr::{Node, Term, exprs, nodes, operands};
use crate::schedule::Source;
use crate::target::{api_named, member};
use crate::value::{AnyType, TypeKey, type_key};

#[pyclass(frozen, eq, from_py_object)]
#[derive(Clone, PartialEq)]
pub struct Func(pub algorithm::Func);

#[pyclass(frozen)]
pub struct RDom(algorithm::RDom);

/// The variable, min and extent of each dimension of a domain.
type Axes = Vec<(Node, Node, Node)>;

fn axes(vars: Vec<algorithm::RVar>) -> Axes {
    let axis = |var: algorithm::RVar| var.range().map(|(min, extent)| (Node(var.expr()), Node(min), Node(extent)));
    vars.into_iter().filter_map(axis).collect()
}

pub fn range((min, extent): &(Term, Term)) -> Result<(Expr, Expr)> {
    Ok((min.expr()?, extent.expr()?))
}

fn vars(nodes: &[PyRef<'_, Node>]) -> Result<Vec<Var>> {
    nodes.iter().map(|node| node.symbol().map(Var::from_symbol)).collect()
}

#[derive(FromPyObject)]
enum ExternArgument {
    Buffer(Source),
    Scalar(Term),
}

#[pymethods]
impl Func {
    #[new]
    fn new(py: Python<'_>, name: &str, types: Vec<AnyType>, rank: Option<usize>) -> Result<Self> {
        let types = types.into_iter().map(|ty| ty.0).collect();
        Ok(Self(algorithm::Func::declare(name, Some(types), rank, user_line(py))?))
    }

    /// A Func of `args`, followed by any implicit variables that `values` use.
    #[staticmethod]
    fn of(py: Python<'_>, name: &str, args: Vec<PyRef<'_, Node>>, values: Vec<Term>) -> Result<Self> {
        Ok(Self(ops::lambda(name, &vars(&args)?, &exprs(&values)?, user_line(py))?))
    }

    /// Extends `source` past `bounds`, by the boundary condition of this name.
    #[staticmethod]
    fn extended(
        py: Python<'_>,
        name: &str,
        source: Source,
        bounds: Vec<Option<(Term, Term)>>,
        exterior: Vec<Term>,
    ) -> Result<Self> {
        use Boundary::*;
        let all = [ConstantExterior(operands(exterior)?), RepeatEdge, RepeatImage, MirrorImage, MirrorInterior];
        let boundary = all.iter().find(|each| each.name() == name);
        let boundary = boundary.ok_or_else(|| error!(Algorithm, "{name} is not a boundary condition"))?;
        let bounds: Vec<_> = bounds.iter().map(|each| each.as_ref().map(range).transpose()).collect::<Result<_>>()?;
        Ok(Self(match source {
            Source::Func(func) => boundary.of_func(name, &func.0, &bounds, user_line(py)),
            Source::Input(Input(input)) => boundary.of_input(name, &input, Some(&bounds), user_line(py)),
        }?))
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn defined(&self) -> bool {
        self.0.is_defined()
    }

    #[getter]
    fn types(&self) -> Result<Vec<TypeKey>> {
        Ok(self.0.types()?.into_iter().map(type_key).collect())
    }

    #[getter]
    fn rank(&self) -> Result<usize> {
        Ok(self.0.rank()?)
    }

    #[getter]
    fn args(&self) -> Vec<Node> {
        nodes(self.0.args().unwrap_or_default().into_iter().map(Var::expr))
    }

    #[getter]
    fn updates(&self) -> usize {
        self.0.body().map_or(0, |body| body.definitions.len().saturating_sub(1))
    }

    #[getter]
    fn extern_name(&self) -> Option<String> {
        self.0.body().ok()?.external.as_ref().map(|external| external.name.clone())
    }

    /// Whether all that it does is to read another Func, or an input, at its own coordinates.
    #[getter]
    fn is_copy(&self) -> Result<bool> {
        let body = self.0.body()?;
        let [only] = &body.definitions[..] else { return Ok(false) };
        Ok(only.values.iter().all(|value| matches!(value.parts(), (Op::Call { .. }, site) if site == only.site)))
    }

    /// The site, values and reduction variables of a definition.
    fn definition(&self, index: usize) -> Result<(Vec<Node>, Vec<Node>, Axes)> {
        let (definition, vars) = self.0.definition(index)?;
        Ok((nodes(definition.site), nodes(definition.values), axes(vars)))
    }

    fn call(&self, site: Vec<Term>) -> Result<Vec<Node>> {
        Ok(nodes(self.0.call(&exprs(&site)?)?))
    }

    fn define(&self, py: Python<'_>, site: Vec<Term>, values: Vec<Term>) -> Result<()> {
        Ok(self.0.define(&exprs(&site)?, &exprs(&values)?, user_line(py))?)
    }

    /// `operator` is a position in `+ - * /`.
    fn accumulate(&self, py: Python<'_>, site: Vec<Term>, operator: usize, values: Vec<Term>) -> Result<()> {
        let operator = member(&[Accumulate::Add, Accumulate::Sub, Accumulate::Mul, Accumulate::Div], operator)?;
        Ok(self.0.accumulate(&exprs(&site)?, operator, &operands(values)?, user_line(py))?)
    }

    /// Defines this Func as the inline reduction of this name, and gives its values.
    fn reduce(&self, py: Python<'_>, name: &str, domain: Option<&RDom>, term: Term) -> Result<Vec<Node>> {
        use Reduction::*;
        let kind =
            [Sum, SaturatingSum, Product, Minimum, Maximum, Argmin, Argmax].into_iter().find(|k| k.name() == name);
        let kind = kind.ok_or_else(|| error!(Algorithm, "{name} is not a reduction"))?;
        Ok(nodes(ops::reduce(kind, domain.map(|domain| &domain.0), term.expr()?, &self.0, user_line(py))?))
    }

    fn define_extern(
        &self,
        py: Python<'_>,
        name: String,
        arguments: Vec<ExternArgument>,
        types: Vec<AnyType>,
        args: Vec<PyRef<'_, Node>>,
        device: Option<[Option<String>; 1]>,
    ) -> Result<()> {
        let argument = |argument: &ExternArgument| match argument {
            ExternArgument::Buffer(source) => Ok(ExternalArg::Buffer(source.owning_symbol())),
            ExternArgument::Scalar(term) => term.expr().map(ExternalArg::Scalar),
        };
        let device = device.map(|[api]| api.as_deref().map(api_named).transpose()).transpose()?;
        let external = External { name, args: arguments.iter().map(argument).collect::<Result<_>>()?, device };
        let types: Vec<_> = types.into_iter().map(|ty| ty.0).collect();
        Ok(self.0.define_extern(external, &types, &vars(&args)?, user_line(py))?)
    }

    fn output_shapes(&self) -> Result<Vec<Shape>> {
        Ok(self.0.output_shapes()?.into_iter().map(Shape).collect())
    }

    fn estimates(&self) -> Result<Vec<Option<(i64, i64)>>> {
        Ok(self.0.schedule().estimates(&self.0)?)
    }
}

#[pymethods]
impl RDom {
    #[new]
    fn new(name: &str, ranges: Vec<(Term, Term)>) -> Result<Self> {
        Ok(Self(algorithm::RDom::new(name, &ranges.iter().map(range).collect::<Result<Vec<_>>>()?)?))
    }

    #[getter]
    fn axes(&self) -> Axes {
        axes(self.0.vars())
    }

    #[getter]
    fn predicate(&self) -> Option<Node> {
        self.0.predicate().map(Node)
    }

    fn only_var(&self) -> Result<Node> {
        Ok(Node(self.0.only_var()?.expr()))
    }

    fn restrict(&self, condition: Term) -> Result<()> {
        Ok(self.0.restrict(&condition.expr()?)?)
    }
}
