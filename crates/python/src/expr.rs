//! Expressions, and the language's operations by name.

use kallitype_ir::{Arch, Expr, Feature, MathFn, Op, Os, Symbol, Type, error};
use kallitype_lang::algorithm::Var;
use kallitype_lang::ops::{self, Operand, Shown, TargetQuery};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString};

use crate::error::{Result, warn};
use crate::target::member;
use crate::value::{AnyType, TypeKey, UNDEFINED, number_of, type_key, value_of};

#[pyclass(frozen, eq)]
#[derive(PartialEq)]
pub struct Node(pub Expr);

/// A node, or a Python number that has no type yet.
#[derive(Clone)]
pub struct Term(pub Operand);

impl FromPyObject<'_, '_> for Term {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(if let Ok(flag) = object.cast::<PyBool>() {
            flag.is_true().into()
        } else if object.is_instance_of::<PyInt>() {
            let whole = object.extract().ok().filter(|whole| (i64::MIN.into()..=u64::MAX.into()).contains(whole));
            Operand::Int(whole.ok_or_else(|| refusal(format!("{} does not fit in 64 bits", *object)))?)
        } else if let Ok(float) = object.cast::<PyFloat>() {
            Operand::Float(float.value())
        } else {
            let expr = object.cast::<Node>()?.get().0.clone();
            if expr.ty() == UNDEFINED {
                return Err(refusal("an undefined Expr, such as Expr(), cannot be used here".into()));
            }
            Operand::Expr(expr)
        }))
    }
}

fn refusal(message: String) -> PyErr {
    crate::error::located_error(&message)
}

impl Term {
    /// The term on its own.
    pub fn expr(&self) -> Result<Expr> {
        Ok(operands([self.clone()])?[0].expr())
    }
}

pub fn exprs(terms: &[Term]) -> Result<Vec<Expr>> {
    terms.iter().map(Term::expr).collect()
}

pub fn nodes(exprs: impl IntoIterator<Item = Expr>) -> Vec<Node> {
    exprs.into_iter().map(Node).collect()
}

/// Terms that meet in one operation. Warns of a float that loses digits by becoming a `float32` there.
pub fn operands(terms: impl IntoIterator<Item = Term>) -> Result<Vec<Operand>> {
    let operands: Vec<Operand> = terms.into_iter().map(|term| term.0).collect();
    for operand in &operands {
        if let Operand::Float(value) = *operand
            && f64::from(value as f32) != value
            && !value.is_nan()
            && !operands.iter().any(|other| matches!(other, Operand::Expr(expr) if expr.ty() == Type::F64))
        {
            warn(&format!("{value:?} will lose precision as a float32; write f32({value:?}) or f64({value:?})"))?;
        }
    }
    Ok(operands)
}

/// The text and values of a message.
pub fn words(words: &[Bound<'_, PyAny>]) -> Result<Vec<Shown>> {
    let word = |word: &Bound<'_, PyAny>| match word.cast::<PyString>() {
        Ok(text) => Ok(Shown::Text(text.to_string())),
        Err(_) => Ok(Shown::Value(word.extract::<Term>()?.expr()?)),
    };
    words.iter().map(word).collect()
}

#[pymethods]
impl Node {
    /// A term on its own, or with none the undefined node.
    #[new]
    #[pyo3(signature = (term=None))]
    fn new(term: Option<Term>) -> Result<Self> {
        term.map_or(Ok(Expr::new(UNDEFINED, Op::Undef, [])), |term| term.expr()).map(Self)
    }

    #[staticmethod]
    fn constant(ty: AnyType, number: &Bound<'_, PyAny>) -> Result<Self> {
        Ok(Self(value_of(ty.scalar()?, number)?.into()))
    }

    /// The variable of this name, or with no name a new one.
    #[staticmethod]
    fn var(name: &str) -> Self {
        Self(if name.is_empty() { Var::new("") } else { Var::named(name) }.expr())
    }

    #[getter]
    fn ty(&self) -> TypeKey {
        type_key(self.0.ty())
    }

    fn __str__(&self) -> String {
        crate::repr::repr(&self.0)
    }

    /// The name of a variable.
    #[getter]
    fn name(&self) -> Result<&str> {
        self.symbol().map(Symbol::name)
    }

    /// The value of a constant.
    #[getter]
    fn number<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0.as_value().map(|value| number_of(py, value)).transpose()
    }
}

impl Node {
    pub fn symbol(&self) -> Result<&Symbol> {
        Ok(self.0.as_var().ok_or_else(|| error!(Algorithm, "{} is not a variable", self.0))?)
    }
}

macro_rules! named {
    ($name:ident, $operands:ident; $($pattern:pat => [$($function:ident)*] $args:tt;)*) => {
        match ($name, &$operands[..]) {
            $($((stringify!($function), $pattern) => Some(ops::$function $args),)*)*
            _ => None,
        }
    };
}

fn math_function(name: &str) -> Option<MathFn> {
    use MathFn::*;
    #[rustfmt::skip]
    const ALL: [(&str, MathFn); 29] = [
        ("sqrt", Sqrt), ("floor", Floor), ("ceil", Ceil), ("round", Round), ("trunc", Trunc), ("exp", Exp),
        ("log", Log), ("sin", Sin), ("cos", Cos), ("tan", Tan), ("asin", Asin), ("acos", Acos), ("atan", Atan),
        ("sinh", Sinh), ("cosh", Cosh), ("tanh", Tanh), ("asinh", Asinh), ("acosh", Acosh), ("atanh", Atanh),
        ("erf", Erf), ("fast_exp", FastExp), ("fast_log", FastLog), ("fast_sin", FastSin), ("fast_cos", FastCos),
        ("fast_inverse", FastInverse), ("fast_inverse_sqrt", FastInverseSqrt), ("is_nan", IsNan), ("is_inf", IsInf),
        ("is_finite", IsFinite),
    ];
    ALL.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
}

/// Applies the operation of `lang::ops` that has this name.
#[pyfunction]
pub fn apply(name: &str, terms: Vec<Term>) -> Result<Node> {
    let operands = operands(terms)?;
    let plain = named! { name, operands;
        [a, b] => [
            add sub mul div modulo floor_div min max lt le gt ge eq ne and or xor shl shr pow fast_pow absd atan2 hypot
            div_round_to_zero mod_round_to_zero saturating_add saturating_sub halving_add halving_sub
            rounding_halving_add widening_add widening_sub widening_mul widening_shift_left widening_shift_right
            widen_right_add widen_right_sub widen_right_mul rounding_shift_left rounding_shift_right
        ] (a, b);
        [a] => [neg abs not logical_not popcount count_leading_zeros count_trailing_zeros fract] (a);
        [a, b, c] => [clamp unsafe_promise_clamped lerp mul_shift_right rounding_mul_shift_right] (a, b, c);
        seed @ ([] | [_]) => [random_float random_int random_uint] (seed.first().cloned());
        [selector, choices @ ..] => [mux] (selector, choices);
        all => [concat_bits bundle] (all);
    };
    let other = || match (name, &operands[..], math_function(name)) {
        (_, [a], Some(function)) => ops::math(function, a),
        ("likely", [a], _) => Ok(ops::likely(a)),
        ("strict_float", [a], _) => Ok(ops::strict_float(a)),
        ("select", [cases @ .., otherwise], _) if cases.len() % 2 == 0 => {
            let cases: Vec<_> = cases.chunks(2).map(|case| (case[0].clone(), case[1].clone())).collect();
            ops::select_first(&cases, otherwise.clone())
        }
        _ => Err(error!(Algorithm, "{name} does not take {} arguments", operands.len())),
    };
    Ok(Node(plain.unwrap_or_else(other)?))
}

/// As [`apply`], for an operation that is given the type of its result.
#[pyfunction]
pub fn apply_typed(name: &str, ty: AnyType, terms: Vec<Term>) -> Result<Node> {
    Ok(Node(match (name, &terms[..]) {
        ("cast", [a]) => ops::cast(ty.0, &a.0),
        ("saturating_cast", [a]) => ops::saturating_cast(ty.0, &a.0),
        ("reinterpret", [a]) => ops::reinterpret(ty.0, a.expr()?),
        ("extract_bits", [a, lowest]) => ops::extract_bits(ty.0, a.expr()?, &lowest.0),
        ("undef", []) => ops::undef(ty.0),
        _ => Err(error!(Algorithm, "{name} does not take {} arguments", terms.len())),
    }?))
}

/// `value`, with a message that is printed if `test` holds, or that ends the run unless it does.
#[pyfunction]
pub fn with_message(test: Term, value: Term, message: Vec<Bound<'_, PyAny>>, required: bool) -> Result<Node> {
    let (value, message) = (value.expr()?, words(&message)?);
    Ok(Node(if required { ops::require(test.0, value, &message) } else { ops::print_when(test.0, value, &message) }?))
}

#[pyfunction]
pub fn can_represent(ty: AnyType, other: AnyType) -> Result<bool> {
    let [ty, other] = [ty, other].map(|ty| AnyType(ty.0.element()).scalar());
    Ok(ops::lossless_cast(ty?, &ops::undef(other?)?).is_some())
}

/// What is known only once there is a target. `about` is the type or the enumeration's number that `name` asks of.
#[pyfunction]
pub fn target_query(name: &str, about: &Bound<'_, PyAny>) -> Result<Node> {
    let query = match name {
        "arch" => TargetQuery::ArchIs(member(Arch::ALL, about.extract()?)?),
        "os" => TargetQuery::OsIs(member(Os::ALL, about.extract()?)?),
        "feature" => TargetQuery::HasFeature(member(Feature::ALL, about.extract()?)?),
        "vector_size" => TargetQuery::NaturalVectorSize(about.extract::<AnyType>()?.scalar()?),
        _ => TargetQuery::Bits,
    };
    Ok(Node(query.expr()))
}
