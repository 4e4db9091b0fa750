//! Complex numbers, as pairs of floats. A Func holds one as a tuple of two values.

use std::ops::{Add, Mul, Sub};

use kallitype_ir::{Expr, MathFn, Op, Result, Type, error};
use kallitype_lang::ops::Operand;

use crate::number::{Beside, Number, floats};

#[derive(Clone)]
pub(crate) struct Complex {
    pub re: Number,
    pub im: Number,
}

/// What [`apply`] can do. Each complex operand or result is a real and then an imaginary part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    Exp,
    /// Gives the length and the angle.
    Polar,
}

pub fn apply(arithmetic: Arithmetic, operands: &[Operand]) -> Result<Vec<Expr>> {
    let one = || floats("a complex function", operands).map(|[re, im]| Complex { re, im });
    let two =
        || floats("a complex operator", operands).map(|[a, b, re, im]| (Complex { re: a, im: b }, Complex { re, im }));
    let result = match arithmetic {
        Arithmetic::Add => two().map(|(a, b)| &a + &b)?,
        Arithmetic::Sub => two().map(|(a, b)| &a - &b)?,
        Arithmetic::Mul => two().map(|(a, b)| &a * &b)?,
        Arithmetic::Div => two().map(|(a, b)| (&a * &b.conjugate()).scaled(b.re.like(1) / b.norm()))?,
        Arithmetic::Exp => one().map(|z| Complex::on_circle(&z.im).scaled(z.re.apply(MathFn::Exp)))?,
        Arithmetic::Polar => one()
            .map(|z| Complex { re: z.norm().apply(MathFn::Sqrt), im: z.im.with(Op::Math(MathFn::Atan2), &z.re) })?,
    };
    Ok(result.into_values())
}

impl Complex {
    /// From one real value, or two.
    pub fn of(values: &[Expr]) -> Result<Self> {
        match values {
            [re] => Ok(Self { re: Number::float(re), im: Number::float(re).like(0) }),
            [re, im] => Ok(Self { re: Number::float(re), im: Number::float(re).like(Number(im.clone())) }),
            _ => Err(error!(Algorithm, "a complex number has two values, not {}", values.len())),
        }
    }

    pub fn ty(&self) -> Type {
        self.re.ty()
    }

    pub fn into_values(self) -> Vec<Expr> {
        vec![self.re.0, self.im.0]
    }

    pub fn on_circle(angle: &Number) -> Self {
        Self { re: angle.apply(MathFn::Cos), im: angle.apply(MathFn::Sin) }
    }

    pub fn conjugate(&self) -> Self {
        Self { re: self.re.clone(), im: -&self.im }
    }

    pub fn times_i(&self) -> Self {
        Self { re: -&self.im, im: self.re.clone() }
    }

    pub fn scaled(&self, factor: impl Beside) -> Self {
        let factor = self.re.like(factor);
        Self { re: &self.re * &factor, im: &self.im * &factor }
    }

    fn norm(&self) -> Number {
        &self.re * &self.re + &self.im * &self.im
    }
}

impl Add for &Complex {
    type Output = Complex;

    fn add(self, other: Self) -> Complex {
        Complex { re: &self.re + &other.re, im: &self.im + &other.im }
    }
}

impl Sub for &Complex {
    type Output = Complex;

    fn sub(self, other: Self) -> Complex {
        Complex { re: &self.re - &other.re, im: &self.im - &other.im }
    }
}

impl Mul for &Complex {
    type Output = Complex;

    fn mul(self, other: Self) -> Complex {
        Complex { re: &self.re * &other.re - &self.im * &other.im, im: &self.re * &other.im + &self.im * &other.re }
    }
}
