//! Operators on expressions of one type, so that formulas read as they do on paper.

use std::ops::{Add, Div, Mul, Neg, Sub};

use kallitype_ir::{Expr, MathFn, Op, Result, Type, error};
use kallitype_lang::ops::{self, Operand, convert};

/// A literal beside it takes its type.
#[derive(Clone, Debug, PartialEq)]
pub struct Number(pub Expr);

pub trait Beside {
    fn beside(self, ty: Type) -> Expr;
}

impl Beside for Number {
    fn beside(self, ty: Type) -> Expr {
        convert(&self.0, ty)
    }
}

impl Beside for &Number {
    fn beside(self, ty: Type) -> Expr {
        convert(&self.0, ty)
    }
}

impl Beside for f64 {
    fn beside(self, ty: Type) -> Expr {
        convert(&Expr::float(Type::F64, self), ty)
    }
}

impl Beside for i32 {
    fn beside(self, ty: Type) -> Expr {
        Expr::number(ty, self.into())
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident),+) => {$(
        impl<R: Beside> $Trait<R> for &Number {
            type Output = Number;

            fn $method(self, right: R) -> Number {
                self.with(Op::$Trait, right)
            }
        }

        impl<R: Beside> $Trait<R> for Number {
            type Output = Number;

            fn $method(self, right: R) -> Number {
                self.with(Op::$Trait, right)
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for &Number {
    type Output = Number;

    fn neg(self) -> Number {
        Number(if self.ty().is_float() { Expr::unary(Op::Neg, &self.0) } else { (self.like(0) - self).0 })
    }
}

/// The type that values of `ty` are computed in.
pub fn working_type(ty: Type) -> Type {
    if ty == Type::F64 { ty } else { Type::F32 }
}

/// Some operands in the one float type that they are computed in.
pub fn floats<const N: usize>(name: &str, operands: &[Operand]) -> Result<[Number; N]> {
    let is_double = operands.iter().any(|operand| operand.expr().ty() == Type::F64);
    let cast = |operand| ops::cast(if is_double { Type::F64 } else { Type::F32 }, operand).map(Number);
    let all = operands.iter().map(cast).collect::<Result<Vec<_>>>()?;
    all.try_into().map_err(|_| error!(Algorithm, "{name} takes {N} values, not {}", operands.len()))
}

impl Number {
    pub fn int(value: i32) -> Self {
        Self(Expr::int(Type::I32, value))
    }

    /// A value in its [`working_type`].
    pub fn float(value: &Expr) -> Self {
        Self(convert(value, working_type(value.ty())))
    }

    pub fn ty(&self) -> Type {
        self.0.ty()
    }

    pub fn cast(&self, ty: Type) -> Self {
        Self(convert(&self.0, ty))
    }

    /// Another number in this one's type.
    pub fn like(&self, other: impl Beside) -> Self {
        Self(other.beside(self.ty()))
    }

    pub fn with(&self, op: Op, other: impl Beside) -> Self {
        let result = Expr::binary(op, &self.0, &other.beside(self.ty()));
        Self(result.fold().unwrap_or(result))
    }

    pub fn rem(&self, other: impl Beside) -> Self {
        self.with(Op::Mod, other)
    }

    pub fn min(&self, other: impl Beside) -> Self {
        self.with(Op::Min, other)
    }

    pub fn max(&self, other: impl Beside) -> Self {
        self.with(Op::Max, other)
    }

    pub fn is_below(&self, other: impl Beside) -> Self {
        self.with(Op::Lt, other)
    }

    pub fn is_at_most(&self, other: impl Beside) -> Self {
        self.with(Op::Le, other)
    }

    pub fn equals(&self, other: impl Beside) -> Self {
        self.with(Op::Eq, other)
    }

    /// This is the condition.
    pub fn choose(&self, if_true: &Self, if_false: impl Beside) -> Self {
        Self(Expr::select(&self.0, &if_true.0, &if_false.beside(if_true.ty())))
    }

    pub fn apply(&self, function: MathFn) -> Self {
        let is_test = matches!(function, MathFn::IsNan | MathFn::IsInf | MathFn::IsFinite);
        Self(Expr::new(if is_test { Type::BOOL } else { self.ty() }, Op::Math(function), [self.0.clone()]))
    }

    /// Of a float.
    pub fn abs(&self) -> Self {
        Self(Expr::unary(Op::Abs, &self.0))
    }

    pub fn reinterpret(&self, ty: Type) -> Self {
        Self(Expr::new(ty, Op::Reinterpret, [self.0.clone()]))
    }

    /// Has its outermost operation round as it is written.
    pub fn exact(&self) -> Self {
        Self(if self.0.args().is_empty() { self.0.clone() } else { self.0.with_strict(true) })
    }
}

/// Of at least one term.
pub fn sum(terms: impl IntoIterator<Item = Number>) -> Number {
    terms.into_iter().reduce(|a, b| a + b).expect("there is a term")
}
