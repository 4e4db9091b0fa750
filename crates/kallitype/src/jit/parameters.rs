//! The traits by which the types of a closure's parameters decide what a call takes.

use kallitype_engine::Argument;
use kallitype_front::Parameter;

use super::arrays::Read;
use crate::types::value_of;
use crate::{Element, Func, Input, Param, Result};

/// A closure that takes the parameters `P`, and returns a [`Func`] or a `Result` of one.
pub trait Definition<P> {
    #[doc(hidden)]
    fn define(self, parameters: P) -> Result<Func>;
}

pub trait Declare: Sized {
    #[track_caller]
    fn declare(listed: &mut Vec<Parameter>) -> Result<Self>;
}

pub trait DeclareAll: Sized {
    #[track_caller]
    fn declare_all(listed: &mut Vec<Parameter>) -> Result<Self>;
}

pub trait Give<P> {
    #[track_caller]
    fn give(self) -> Result<Argument>;
}

pub trait GiveAll<P> {
    #[track_caller]
    fn give_all(self) -> Result<Vec<Argument>>;
}

impl<T: Element, const N: usize> Declare for Input<T, N> {
    fn declare(listed: &mut Vec<Parameter>) -> Result<Self> {
        let input = Self::new(&format!("argument{}", listed.len()));
        listed.push(Parameter::Input(input.lang.clone()?));
        Ok(input)
    }
}

impl<T: Element> Declare for Param<T> {
    fn declare(listed: &mut Vec<Parameter>) -> Result<Self> {
        let param = Self::new(&format!("argument{}", listed.len()));
        listed.push(Parameter::Scalar(param.lang.clone()));
        Ok(param)
    }
}

impl<T: Element> Give<Param<T>> for T {
    fn give(self) -> Result<Argument> {
        Ok(Argument::Scalar(value_of(self)))
    }
}

impl<R: Read<T, N>, T: Element, const N: usize> Give<Input<T, N>> for R {
    fn give(self) -> Result<Argument> {
        Ok(Argument::Buffer(self.axes()?.0))
    }
}

impl<R: Read<T, N>, T: Element, const N: usize> GiveAll<(Input<T, N>,)> for R {
    fn give_all(self) -> Result<Vec<Argument>> {
        Ok(vec![self.give()?])
    }
}

impl<T: Element> GiveAll<(Param<T>,)> for T {
    fn give_all(self) -> Result<Vec<Argument>> {
        Ok(vec![Give::<Param<T>>::give(self)?])
    }
}

/// What a closure may return.
pub trait Defined {
    fn into_func(self) -> Result<Func>;
}

impl Defined for Func {
    fn into_func(self) -> Result<Func> {
        Ok(self)
    }
}

impl Defined for Result<Func> {
    fn into_func(self) -> Result<Func> {
        self
    }
}

macro_rules! parameters {
    ($(($($P:ident $index:tt),+))+) => {$(
        impl<$($P: Declare),+> DeclareAll for ($($P,)+) {
            fn declare_all(listed: &mut Vec<Parameter>) -> Result<Self> {
                Ok(($($P::declare(listed)?,)+))
            }
        }

        impl<Define: FnOnce($($P),+) -> Output, Output: Defined, $($P),+> Definition<($($P,)+)> for Define {
            fn define(self, parameters: ($($P,)+)) -> Result<Func> {
                self($(parameters.$index),+).into_func()
            }
        }
    )+};
}

macro_rules! values {
    ($(($($P:ident $V:ident $index:tt),+))+) => {$(
        impl<$($P, $V: Give<$P>),+> GiveAll<($($P,)+)> for ($($V,)+) {
            fn give_all(self) -> Result<Vec<Argument>> {
                Ok(vec![$(self.$index.give()?),+])
            }
        }
    )+};
}

parameters! {
    (P0 0)
    (P0 0, P1 1)
    (P0 0, P1 1, P2 2)
    (P0 0, P1 1, P2 2, P3 3)
    (P0 0, P1 1, P2 2, P3 3, P4 4)
    (P0 0, P1 1, P2 2, P3 3, P4 4, P5 5)
    (P0 0, P1 1, P2 2, P3 3, P4 4, P5 5, P6 6)
    (P0 0, P1 1, P2 2, P3 3, P4 4, P5 5, P6 6, P7 7)
}

values! {
    (P0 V0 0, P1 V1 1)
    (P0 V0 0, P1 V1 1, P2 V2 2)
    (P0 V0 0, P1 V1 1, P2 V2 2, P3 V3 3)
    (P0 V0 0, P1 V1 1, P2 V2 2, P3 V3 3, P4 V4 4)
    (P0 V0 0, P1 V1 1, P2 V2 2, P3 V3 3, P4 V4 4, P5 V5 5)
    (P0 V0 0, P1 V1 1, P2 V2 2, P3 V3 3, P4 V4 4, P5 V5 5, P6 V6 6)
    (P0 V0 0, P1 V1 1, P2 V2 2, P3 V3 3, P4 V4 4, P5 V5 5, P6 V6 6, P7 V7 7)
}
