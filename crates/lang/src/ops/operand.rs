//! What the operations of the language take.

use kallitype_ir::{Expr, Type, Value};

/// An expression, or a number that has no type until it meets one.
#[derive(Clone, Debug)]
pub enum Operand {
    Expr(Expr),
    /// Takes the type of the other operand, which must hold it exactly. One past `int32` is an `int64` or `uint64`.
    Int(i128),
    /// A `float64` beside a `float64`, and otherwise a `float32`.
    Float(f64),
}

impl Operand {
    /// The operand on its own: `int32` or else a 64-bit integer, or `float32`.
    pub fn expr(&self) -> Expr {
        match self {
            Self::Expr(expr) => expr.clone(),
            Self::Int(value) if i32::try_from(*value).is_ok() => Expr::int(Type::I32, *value),
            Self::Int(value) => {
                Value::saturated(if *value > i64::MAX.into() { Type::U64 } else { Type::I64 }, *value).into()
            }
            Self::Float(value) => Expr::float(Type::F32, *value),
        }
    }

    /// The value of a constant, with all the digits of a literal.
    pub fn value(&self) -> Option<Value> {
        if let Self::Float(value) = self { Some(Value::float(Type::F64, *value)) } else { self.expr().as_value() }
    }

    pub(super) fn is_literal(&self) -> bool {
        !matches!(self, Self::Expr(_))
    }
}

macro_rules! operand_from {
    ($($source:ty => $convert:expr;)*) => {$(
        impl From<$source> for Operand {
            fn from(source: $source) -> Self {
                $convert(source)
            }
        }
    )*};
}

operand_from! {
    Expr => Self::Expr;
    &Expr => |expr: &Expr| Self::Expr(expr.clone());
    &Operand => Self::clone;
    Value => |value| Self::Expr(Expr::from(value));
    bool => |value| Self::Expr(Expr::bool(value));
    i32 => |value: i32| Self::Int(value.into());
    i64 => |value: i64| Self::Int(value.into());
    f64 => Self::Float;
}
