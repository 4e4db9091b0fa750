//! Types and scalars, between Python and the compiler.

use kallitype_front::enumeration::Enumeration;
use kallitype_front::{literal, types};
use kallitype_ir::{Code, Type, Value};
use kallitype_lang::ops::check_type;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use pyo3::{IntoPyObjectExt, intern};

use crate::error::Result;
use crate::member::Member;
use crate::protocol::refuse_masked;

/// The Python package's `Type`, whether or not a value can have it. A NumPy dtype serves too.
pub struct AnyType(pub Type);

impl FromPyObject<'_, '_> for AnyType {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok((code, bits, lanes)) = object.getattr(intern!(object.py(), "_key")).and_then(|key| key.extract())
            && let Some(code) = Code::numbered(code)
        {
            return Ok(Self(Type { code, bits, lanes }));
        }
        let unfit = || PyTypeError::new_err(format!("expected a Type, such as UInt(8), not {:?}", *object));
        dtype_name(&object).and_then(|name| types::parse(&name).ok()).map(Self).ok_or_else(unfit)
    }
}

/// The name of one of NumPy's dtypes, or of one of its scalar classes.
fn dtype_name(object: &Bound<'_, PyAny>) -> Option<String> {
    let numpy = object.py().import("numpy").ok()?;
    let dtype = numpy.getattr("dtype").ok()?;
    let generic = numpy.getattr("generic").ok()?;
    let is_scalar_class = object.cast::<PyType>().is_ok_and(|class| class.is_subclass(&generic).unwrap_or(false));
    let is_dtype = is_scalar_class || object.is_instance(&dtype).ok()?;
    is_dtype.then(|| dtype.call1((object,)).ok()?.getattr("name").ok()?.extract().ok())?
}

impl<'py> IntoPyObject<'py> for AnyType {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        CLASS.import(py, "kallitype._expr", "Type")?.call1((Member(self.0.code), self.0.bits, self.0.lanes))
    }
}

impl AnyType {
    /// Refuses a type that no value has.
    pub fn scalar(&self) -> Result<Type> {
        check_type(self.0)?;
        Ok(self.0)
    }
}

pub fn types_of(types: Vec<AnyType>) -> Vec<Type> {
    types.into_iter().map(|ty| ty.0).collect()
}

#[pyfunction]
pub fn can_represent(ty: AnyType, other: AnyType) -> Result<bool> {
    Ok(types::can_represent(ty.0, other.0)?)
}

/// The least and the greatest value.
#[pyfunction]
pub fn limits(ty: AnyType) -> Result<(Number, Number)> {
    Ok((Number(types::least(ty.0)?), Number(types::greatest(ty.0)?)))
}

#[pyfunction]
pub fn parse_types(names: &str) -> Result<Vec<AnyType>> {
    Ok(types::parse_list(names)?.into_iter().map(AnyType).collect())
}

/// A Python or NumPy number as a value of `ty`.
pub fn value_of(ty: Type, number: &Bound<'_, PyAny>) -> Result<Value> {
    refuse_masked(number)?;
    if !ty.is_float()
        && let Ok(whole) = number.extract()
    {
        return Ok(literal::int_value(ty, whole)?);
    }
    Ok(literal::float_value(ty, number.extract()?)?)
}

/// A value on its way to becoming a Python number.
pub struct Number(pub Value);

impl<'py> IntoPyObject<'py> for Number {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self.0.ty() {
            Type::BOOL => self.0.as_bool().into_bound_py_any(py),
            ty if ty.is_float() => self.0.as_float().into_bound_py_any(py),
            ty if ty.is_signed() => (self.0.as_int() as i64).into_bound_py_any(py),
            _ => (self.0.as_int() as u64).into_bound_py_any(py),
        }
    }
}
