//! Complex numbers.

use std::ops;

use kallitype_library::complex::{Arithmetic, apply};

use super::several;
use crate::{Expr, Exprs};

/// A pair of floats. A Func holds one as two values: `Complex::from(f.tuple_at(x))`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Complex {
    /// The real part.
    pub re: Expr,
    /// The imaginary part.
    pub im: Expr,
}

impl Complex {
    /// From its two parts.
    pub fn new(re: impl Into<Expr>, im: impl Into<Expr>) -> Self {
        Self { re: re.into(), im: im.into() }
    }

    /// With the imaginary part negated.
    #[track_caller]
    pub fn conj(&self) -> Self {
        Self::new(&self.re, -&self.im)
    }

    /// `e` to this power.
    #[track_caller]
    pub fn exp(&self) -> Self {
        several(self.clone(), |parts| apply(Arithmetic::Exp, parts)).into()
    }

    /// Its length and its angle.
    #[track_caller]
    pub fn to_polar(&self) -> [Expr; 2] {
        several(self.clone(), |parts| apply(Arithmetic::Polar, parts))
    }
}

impl From<[Expr; 2]> for Complex {
    fn from([re, im]: [Expr; 2]) -> Self {
        Self { re, im }
    }
}

impl Exprs for Complex {
    fn into_list(self) -> Vec<Expr> {
        vec![self.re, self.im]
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident),+) => {$(
        impl ops::$Trait for Complex {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: Self) -> Self {
                several([self.re, self.im, other.re, other.im], |parts| apply(Arithmetic::$Trait, parts)).into()
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);
