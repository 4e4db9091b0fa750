//! Expressions, and the language's operations.

use kallitype_front::buffer::UNDEFINED;
use kallitype_front::enums::{TargetArch, TargetFeature, TargetOS};
use kallitype_front::operation::{self, Operation, Values};
use kallitype_front::{Range, literal, names};
use kallitype_ir::{Expr, Op, Symbol, error};
use kallitype_lang::algorithm::Var;
use kallitype_lang::ops::{self, Operand, Shown, TargetQuery};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString};

use crate::error::{Result, located_error};
use crate::interpreter::Interpreter;
use crate::member::Member;
use crate::value::{AnyType, Number, value_of};

#[pyclass(frozen, eq)]
#[derive(PartialEq)]
pub struct Node(pub Expr);

/// A node, or a Python number that has no type yet.
#[derive(Clone)]
pub struct Term(pub Operand);

/// A word of a message: text, or a term.
pub struct Word(Shown);

/// A min and an extent.
pub type Bounds = (Term, Term);

impl FromPyObject<'_, '_> for Term {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(flag) = object.cast::<PyBool>() {
            return Ok(Self(flag.is_true().into()));
        }
        if object.is_instance_of::<PyInt>() {
            return match object.extract() {
                Ok(whole) if (i64::MIN.into()..=u64::MAX.into()).contains(&whole) => Ok(Self(Operand::Int(whole))),
                _ => Err(located_error(&format!("{} does not fit in 64 bits", *object))),
            };
        }
        if let Ok(float) = object.cast::<PyFloat>() {
            return Ok(Self(Operand::Float(float.value())));
        }
        let expr = object.cast::<Node>()?.get().0.clone();
        if expr.ty() == UNDEFINED {
            return Err(located_error("an undefined Expr, such as Expr(), cannot be used here"));
        }
        Ok(Self(Operand::Expr(expr)))
    }
}

impl FromPyObject<'_, '_> for Word {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.cast::<PyString>() {
            Ok(text) => Ok(Self(Shown::Text(text.to_string()))),
            Err(_) => Ok(Self(Shown::Value(object.extract::<Term>()?.alone()?))),
        }
    }
}

impl Term {
    pub fn alone(&self) -> Result<Expr> {
        Ok(literal::alone(&self.0, Interpreter)?)
    }
}

pub fn operands(terms: Vec<Term>) -> Vec<Operand> {
    terms.into_iter().map(|term| term.0).collect()
}

pub fn range_of((min, extent): Bounds) -> Range {
    Range { min: min.0, extent: extent.0 }
}

pub fn ranges(region: Vec<Bounds>) -> Vec<Range> {
    region.into_iter().map(range_of).collect()
}

pub fn shown(words: Vec<Word>) -> Vec<Shown> {
    words.into_iter().map(|word| word.0).collect()
}

pub fn nodes(exprs: impl IntoIterator<Item = Expr>) -> Vec<Node> {
    exprs.into_iter().map(Node).collect()
}

#[pyfunction]
pub fn apply(operation: Member<Operation>, terms: Vec<Term>) -> Result<Node> {
    Ok(Node(operation.0.apply(operands(terms), Interpreter)?))
}

/// Some terms, and whether they were written as a tuple.
type Choice = (Vec<Term>, bool);

fn values_of(arguments: Vec<Choice>) -> Vec<Values> {
    arguments.into_iter().map(|(terms, is_tuple)| Values { operands: operands(terms), is_tuple }).collect()
}

#[pyfunction]
pub fn select_tuples(arguments: Vec<Choice>) -> Result<Vec<Node>> {
    Ok(nodes(operation::select_tuples(&values_of(arguments), Interpreter)?))
}

#[pyfunction]
pub fn mux_tuples(arguments: Vec<Choice>) -> Result<Vec<Node>> {
    Ok(nodes(operation::mux_tuples(&values_of(arguments), Interpreter)?))
}

#[pyfunction]
pub fn evaluate(terms: Vec<Term>, may_use_gpu: bool) -> Result<Vec<Number>> {
    Ok(kallitype_front::evaluate(&operands(terms), may_use_gpu, Interpreter)?.into_iter().map(Number).collect())
}

impl Node {
    pub fn symbol(&self) -> Result<&Symbol> {
        Ok(self.0.as_var().ok_or_else(|| error!(Algorithm, "{} is not a variable", self.0))?)
    }

    pub fn as_var(&self) -> Result<Var> {
        self.symbol().map(Var::from_symbol)
    }
}

#[pymethods]
impl Node {
    /// A term on its own, or with none the undefined node.
    #[new]
    #[pyo3(signature = (term = None))]
    fn new(term: Option<Term>) -> Result<Self> {
        term.map_or(Ok(Expr::new(UNDEFINED, Op::Undef, [])), |term| term.alone()).map(Self)
    }

    #[getter]
    fn ty(&self) -> AnyType {
        AnyType(self.0.ty())
    }

    /// The name of a variable.
    #[getter]
    fn name(&self) -> Result<&str> {
        self.symbol().map(Symbol::name)
    }

    /// The value of a constant.
    #[getter]
    fn number(&self) -> Option<Number> {
        self.0.as_value().map(Number)
    }

    /// Which implicit variable a variable is, if it is one.
    #[getter]
    fn implicit_index(&self) -> Result<Option<usize>> {
        Ok(self.as_var()?.implicit_index())
    }

    fn __str__(&self) -> String {
        kallitype_front::notation::text(&self.0)
    }

    #[staticmethod]
    fn var(name: &str) -> Self {
        Self(names::var(name).expr())
    }

    #[staticmethod]
    fn implicit(index: usize) -> Result<Self> {
        Ok(Self(Var::implicit(index)?.expr()))
    }

    #[staticmethod]
    fn placeholder() -> Self {
        Self(Var::placeholder().expr())
    }

    #[staticmethod]
    fn outermost() -> Self {
        Self(Var::outermost().expr())
    }

    #[staticmethod]
    fn constant(ty: AnyType, number: &Bound<'_, PyAny>) -> Result<Self> {
        Ok(Self(value_of(ty.scalar()?, number)?.into()))
    }

    #[staticmethod]
    fn cast(ty: AnyType, value: Term) -> Result<Self> {
        Ok(Self(ops::cast(ty.0, value.0)?))
    }

    #[staticmethod]
    fn saturating_cast(ty: AnyType, value: Term) -> Result<Self> {
        Ok(Self(ops::saturating_cast(ty.0, value.0)?))
    }

    #[staticmethod]
    fn reinterpret(ty: AnyType, value: Term) -> Result<Self> {
        Ok(Self(ops::reinterpret(ty.0, value.alone()?)?))
    }

    #[staticmethod]
    fn extract_bits(ty: AnyType, value: Term, lowest: Term) -> Result<Self> {
        Ok(Self(ops::extract_bits(ty.0, value.alone()?, lowest.0)?))
    }

    #[staticmethod]
    fn undef(ty: AnyType) -> Result<Self> {
        Ok(Self(ops::undef(ty.0)?))
    }

    #[staticmethod]
    fn print_when(condition: Term, value: Term, message: Vec<Word>) -> Result<Self> {
        Ok(Self(ops::print_when(condition.0, value.alone()?, &shown(message))?))
    }

    #[staticmethod]
    fn require(condition: Term, value: Term, message: Vec<Word>) -> Result<Self> {
        Ok(Self(ops::require(condition.0, value.alone()?, &shown(message))?))
    }

    #[staticmethod]
    fn target_arch_is(arch: Member<TargetArch>) -> Self {
        Self(TargetQuery::ArchIs(arch.0).expr())
    }

    #[staticmethod]
    fn target_os_is(os: Member<TargetOS>) -> Self {
        Self(TargetQuery::OsIs(os.0).expr())
    }

    #[staticmethod]
    fn target_has_feature(feature: Member<TargetFeature>) -> Self {
        Self(feature.0.map_or(Expr::bool(false), |feature| TargetQuery::HasFeature(feature).expr()))
    }

    #[staticmethod]
    fn target_natural_vector_size(ty: AnyType) -> Result<Self> {
        Ok(Self(TargetQuery::NaturalVectorSize(ty.scalar()?).expr()))
    }

    #[staticmethod]
    fn target_bits() -> Self {
        Self(TargetQuery::Bits.expr())
    }
}
