//! Handles to Funcs, to their values at a point, and to reduction domains.

use kallitype_front::enums::{Accumulate, BoundaryCondition, DeviceAPI, NameMangling, Reduction};
use kallitype_front::{self as front, Caller, Extern, literal, names};
use kallitype_lang::algorithm::{self, Var};
use kallitype_lang::schedule::Producer;
use pyo3::prelude::*;

use crate::error::Result;
use crate::expr::{Bounds, Node, Term, nodes, operands, range_of, ranges};
use crate::interpreter::Interpreter;
use crate::level::LoopName;
use crate::member::Member;
use crate::parameter::{Input, Shape};
use crate::value::{AnyType, types_of};

#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Func(pub front::Func);

#[pyclass(frozen)]
pub struct FuncRef(front::FuncRef);

#[pyclass(frozen)]
pub struct RDom(pub algorithm::RDom);

/// What a Func can read.
#[derive(FromPyObject)]
pub enum Source {
    Func(Func),
    Input(Input),
}

impl From<Source> for Producer {
    fn from(source: Source) -> Self {
        match source {
            Source::Func(func) => Self::Func(func.0.0),
            Source::Input(input) => Self::Input(input.0),
        }
    }
}

#[derive(FromPyObject)]
enum ExternArgument {
    Buffer(Source),
    Scalar(Term),
}

/// The variable, min and extent of a dimension of a domain.
type Axis = (Node, Node, Node);

fn axes(vars: Vec<algorithm::RVar>) -> Vec<Axis> {
    let axis = |var: algorithm::RVar| var.range().map(|(min, extent)| (Node(var.expr()), Node(min), Node(extent)));
    vars.into_iter().filter_map(axis).collect()
}

fn vars(nodes: &[PyRef<'_, Node>]) -> Result<Vec<Var>> {
    nodes.iter().map(|node| node.as_var()).collect()
}

pub fn funcs_of(funcs: Vec<Func>) -> Vec<front::Func> {
    funcs.into_iter().map(|func| func.0).collect()
}

#[pymethods]
impl Func {
    fn same_as(&self, other: &Func) -> bool {
        self.0.0.symbol() == other.0.0.symbol()
    }

    #[new]
    fn new(name: &str, types: Vec<AnyType>, rank: Option<usize>) -> Result<Self> {
        Ok(Self(front::Func::declare(name, types_of(types), rank, Interpreter)?))
    }

    #[staticmethod]
    fn of_values(name: &str, values: Vec<Term>) -> Result<Self> {
        Ok(Self(front::Func::of_values(name, &operands(values), Interpreter)?))
    }

    #[staticmethod]
    fn of_input(input: &Input) -> Result<Self> {
        Ok(Self(front::Func(input.0.to_func(Interpreter.location())?)))
    }

    #[staticmethod]
    fn lambda_func(args: Vec<PyRef<'_, Node>>, values: Vec<Term>) -> Result<Self> {
        Ok(Self(front::Func::lambda(&vars(&args)?, &operands(values), Interpreter)?))
    }

    #[staticmethod]
    fn extended(
        source: Source,
        condition: Member<BoundaryCondition>,
        exterior: Vec<Term>,
        bounds: Option<Vec<Option<Bounds>>>,
    ) -> Result<Self> {
        let bounds: Option<Vec<_>> = bounds.map(|bounds| bounds.into_iter().map(|each| each.map(range_of)).collect());
        Ok(Self(front::Func::extended(
            &source.into(),
            condition.0,
            operands(exterior),
            bounds.as_deref(),
            Interpreter,
        )?))
    }

    #[staticmethod]
    fn reduce(kind: Member<Reduction>, name: &str, domain: Option<&RDom>, term: Term) -> Result<Vec<Node>> {
        Ok(nodes(front::Func::reduce(kind.0, name, domain.map(|domain| &domain.0), &term.0, Interpreter)?))
    }

    #[staticmethod]
    fn wrapper(source: Source, consumers: Option<Vec<Func>>) -> Result<Self> {
        Ok(Self(front::Func::wrapper(source.into(), consumers.map(funcs_of).as_deref(), Interpreter)?))
    }

    fn clone_in(&self, consumers: Vec<Func>) -> Result<Self> {
        Ok(Self(self.0.clone_in(&funcs_of(consumers), Interpreter)?))
    }

    fn tile_steps(&self, var: &Node, count: Term) -> Result<Self> {
        Ok(Self(self.0.tile_steps(var.as_var()?, &count.0, Interpreter)?))
    }

    fn split_scan(&self, old: &Node, outer: &Node, inner: &Node, size: Term) -> Result<Vec<Self>> {
        let made = self.0.split_scan([old.as_var()?, outer.as_var()?, inner.as_var()?], &size.0, Interpreter)?;
        Ok(made.into_iter().map(Self).collect())
    }

    fn fuse_reductions(&self, size: Term) -> Result<Vec<Self>> {
        Ok(self.0.fuse_reductions(&size.0, Interpreter)?.into_iter().map(Self).collect())
    }

    fn pack_factors(&self, loops: [LoopName; 3], sizes: [Term; 2], types: [AnyType; 2]) -> Result<Vec<Self>> {
        let sizes = sizes.each_ref().map(|size| &size.0);
        let made = self.0.pack_factors(loops.map(|each| each.0), sizes, types.map(|ty| ty.0), Interpreter)?;
        Ok(made.into_iter().map(Self).collect())
    }

    fn record_steps(&self) -> Result<Self> {
        Ok(Self(self.0.record_steps(Interpreter)?))
    }

    fn define(&self, site: Vec<Term>, values: Vec<Term>) -> Result<()> {
        Ok(self.0.define(&operands(site), &operands(values), Interpreter)?)
    }

    fn define_extern(
        &self,
        function: String,
        arguments: Vec<ExternArgument>,
        types: Vec<AnyType>,
        args: Vec<PyRef<'_, Node>>,
        mangling: Member<NameMangling>,
        device: Member<DeviceAPI>,
    ) -> Result<()> {
        let argument = |argument| match argument {
            ExternArgument::Buffer(source) => front::ExternArgument::Buffer(source.into()),
            ExternArgument::Scalar(term) => front::ExternArgument::Scalar(term.0),
        };
        let stage = Extern {
            function,
            arguments: arguments.into_iter().map(argument).collect(),
            types: types_of(types),
            vars: vars(&args)?,
            mangling: mangling.0,
            device: device.0,
        };
        Ok(self.0.define_extern(stage, Interpreter)?)
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.0.name()
    }

    #[getter]
    fn defined(&self) -> bool {
        self.0.0.is_defined()
    }

    #[getter]
    fn types(&self) -> Result<Vec<AnyType>> {
        Ok(self.0.0.types()?.into_iter().map(AnyType).collect())
    }

    #[getter]
    fn rank(&self) -> Result<usize> {
        Ok(self.0.0.rank()?)
    }

    #[getter]
    fn args(&self) -> Vec<Node> {
        nodes(self.0.0.args().unwrap_or_default().into_iter().map(Var::expr))
    }

    #[getter]
    fn update_count(&self) -> usize {
        self.0.update_count()
    }

    #[getter]
    fn extern_name(&self) -> Option<String> {
        self.0.extern_name()
    }

    fn site(&self, update: i64) -> Result<Vec<Node>> {
        Ok(nodes(self.0.definition(Some(update))?.site))
    }

    fn values(&self, update: Option<i64>) -> Result<Vec<Node>> {
        Ok(nodes(self.0.definition(update)?.values))
    }

    fn axes(&self, update: i64) -> Result<Vec<Axis>> {
        Ok(axes(self.0.definition(Some(update))?.reduction_vars))
    }

    fn output_shapes(&self) -> Result<Vec<Shape>> {
        Ok(self.0.0.output_shapes()?.into_iter().map(Shape).collect())
    }

    fn only_type(&self) -> Result<AnyType> {
        Ok(AnyType(self.0.only_type()?))
    }

    fn only_value(&self, update: Option<i64>) -> Result<Node> {
        Ok(Node(self.0.only_value(update)?))
    }

    fn only_output(&self) -> Result<Shape> {
        Ok(Shape(self.0.only_output()?))
    }

    fn set_estimates(&self, estimates: Vec<Bounds>) -> Result<()> {
        Ok(self.0.set_estimates(ranges(estimates), Interpreter)?)
    }

    fn copy_between_memories(&self) -> Result<()> {
        Ok(self.0.copy_between_memories()?)
    }
}

#[pymethods]
impl FuncRef {
    #[new]
    fn new(func: &Func, site: Vec<Term>) -> Result<Self> {
        Ok(Self(front::FuncRef::new(&func.0, &operands(site), Interpreter)?))
    }

    #[getter]
    fn func(&self) -> Func {
        Func(self.0.func().clone())
    }

    #[getter]
    fn site(&self) -> Vec<Node> {
        nodes(self.0.site().iter().cloned())
    }

    #[getter]
    fn is_untyped(&self) -> bool {
        self.0.is_untyped()
    }

    fn is_at(&self, func: &Func, site: Vec<Term>) -> bool {
        *self.0.func() == func.0 && site.iter().map(|term| term.0.expr()).eq(self.0.site().iter().cloned())
    }

    fn values(&self) -> Result<Vec<Node>> {
        Ok(nodes(self.0.values()?))
    }

    fn value(&self) -> Result<Node> {
        Ok(Node(self.0.value()?))
    }

    fn element(&self, index: i64) -> Result<Node> {
        Ok(Node(self.0.element(index)?))
    }

    fn set_element(&self, index: i64, value: Term) -> Result<()> {
        Ok(self.0.set_element(index, &value.0, Interpreter)?)
    }

    fn combined(&self, operator: Member<Accumulate>, others: Vec<Term>) -> Result<Vec<Node>> {
        Ok(nodes(self.0.combined(operator.0, operands(others), Interpreter)?))
    }

    fn accumulate(&self, operator: Member<Accumulate>, values: Vec<Term>) -> Result<()> {
        Ok(self.0.accumulate(operator.0, &operands(values), Interpreter)?)
    }
}

#[pymethods]
impl RDom {
    #[new]
    fn new(name: &str, region: Vec<Bounds>) -> Result<Self> {
        Ok(Self(algorithm::RDom::new(&names::or_fresh(name, "r"), &literal::region(&ranges(region), Interpreter)?)?))
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn axes(&self) -> Vec<Axis> {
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
        Ok(self.0.restrict(&condition.alone()?)?)
    }
}
