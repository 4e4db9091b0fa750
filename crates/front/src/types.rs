//! Questions about types, and their names in settings.

use kallitype_ir::{Code, Result, Type, Value, error};
use kallitype_lang::ops::{self, check_type};

/// Whether every value of `other` is also one of `ty`.
pub fn can_represent(ty: Type, other: Type) -> Result<bool> {
    check_type(ty.element())?;
    Ok(ops::lossless_cast(ty.element(), &ops::undef(other.element())?).is_some() && ty.lanes == other.lanes)
}

/// The least value of a lane, which for floats is minus infinity.
pub fn least(ty: Type) -> Result<Value> {
    let ty = ty.element();
    check_type(ty)?;
    Ok(if ty.is_float() { Value::float(ty, f64::NEG_INFINITY) } else { Value::int(ty, ty.range().0) })
}

/// The greatest value of a lane, which for floats is infinity.
pub fn greatest(ty: Type) -> Result<Value> {
    let ty = ty.element();
    check_type(ty)?;
    Ok(if ty.is_float() { Value::float(ty, f64::INFINITY) } else { Value::int(ty, ty.range().1) })
}

/// The type with a name such as `uint8`.
pub fn parse(name: &str) -> Result<Type> {
    match name {
        "bool" => return Ok(Type::BOOL),
        "handle" | "handle64" => return Ok(Type::HANDLE),
        _ => {}
    }
    for (word, code) in [("int", Code::Int), ("uint", Code::UInt), ("float", Code::Float), ("bfloat", Code::BFloat)] {
        for bits in [8, 16, 32, 64] {
            if name == format!("{word}{bits}") {
                return Ok(Type::scalar(code, bits));
            }
        }
    }
    Err(error!(Argument, "'{name}' is not a type; give one such as UInt(8), or a name such as uint8, float32 or bool"))
}

/// Names with commas between them.
pub fn parse_list(names: &str) -> Result<Vec<Type>> {
    names.split(',').map(|name| parse(name.trim())).collect()
}
