//! Types and scalars, between Python and the compiler.

use kallitype_ir::{Code, Type, Value, error};
use kallitype_lang::ops::check_type;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::{IntoPyObjectExt, intern};

use crate::error::Result;
use crate::protocol::refuse_masked;

/// A `TypeCode`'s number, the bits and the lanes.
pub type TypeKey = (usize, u8, u16);

/// The type of `Expr()` and `Buffer()`.
pub const UNDEFINED: Type = Type::HANDLE.with_bits(0);

const CODES: [Code; 5] = [Code::Int, Code::UInt, Code::Float, Code::Handle, Code::BFloat];

pub fn type_key(ty: Type) -> TypeKey {
    (CODES.iter().position(|code| *code == ty.code).unwrap_or(0), ty.bits, ty.lanes)
}

/// The Python package's `Type`, whether or not a value can have it.
pub struct AnyType(pub Type);

impl FromPyObject<'_, '_> for AnyType {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let key = object.getattr(intern!(object.py(), "_key")).and_then(|key| key.extract::<TypeKey>());
        match key {
            Ok((code, bits, lanes)) if code < CODES.len() => Ok(Self(Type { code: CODES[code], bits, lanes })),
            _ => Err(PyTypeError::new_err(format!("expected a Type, such as UInt(8), not {:?}", *object))),
        }
    }
}

impl AnyType {
    /// Refuses a type that no value has.
    pub fn scalar(&self) -> Result<Type> {
        check_type(self.0)?;
        Ok(self.0)
    }
}

/// A Python or NumPy number as a value of `ty`. Floats are rounded, but an integer must keep its value.
pub fn value_of(ty: Type, number: &Bound<'_, PyAny>) -> Result<Value> {
    refuse_masked(number)?;
    if ty.is_float() {
        return Ok(Value::float(ty, number.extract()?));
    }
    let whole = match number.extract::<i128>() {
        Ok(whole) => Some(whole),
        Err(_) => Some(number.extract::<f64>()?).filter(|float| float.fract() == 0.0).map(|float| float as i128),
    };
    match whole.filter(|whole| (ty.range().0..=ty.range().1).contains(whole)) {
        Some(whole) => Ok(Value::int(ty, whole)),
        None => Err(error!(Argument, "the value {number} cannot be losslessly converted to type {ty}").into()),
    }
}

pub fn number_of(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    match value.ty() {
        Type::BOOL => value.as_bool().into_bound_py_any(py),
        ty if ty.is_float() => value.as_float().into_bound_py_any(py),
        ty if ty.is_signed() => (value.as_int() as i64).into_bound_py_any(py),
        _ => (value.as_int() as u64).into_bound_py_any(py),
    }
}
