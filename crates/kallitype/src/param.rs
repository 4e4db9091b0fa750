//! The scalars that a pipeline is given when it runs.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use kallitype_ir::Location;
use kallitype_lang::algorithm as lang;

use crate::error::{Blame, refuse};
use crate::types::{type_of, value_of};
use crate::{Element, Expr, Result};

/// A scalar that is given when the pipeline runs. A clone is the same parameter.
///
/// ```
/// # use kallitype::*;
/// let x = Var::new("x");
/// let step = Param::<i32>::with_default("step", 1);
/// let pipeline = Pipeline::new([&Func::new("ramp", [x], x * &step)])?;
/// let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
/// let ramp: Buffer<i32, 1> = compiled.set(&step, 5).run([3])?;
/// assert_eq!(ramp.as_slice()?, [0, 5, 10]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Param<T> {
    pub(crate) lang: lang::Param,
    element: PhantomData<T>,
}

impl<T: Element> Param<T> {
    pub(crate) fn wrap(lang: lang::Param) -> Self {
        Self { lang, element: PhantomData }
    }

    /// A parameter unlike any other. The label is only for messages.
    #[track_caller]
    pub fn new(label: &str) -> Self {
        Self::wrap(lang::Param::new(label, type_of::<T>(), Location::caller()).expect("elements are values"))
    }

    /// A parameter that has `default` in a run that does not set it.
    #[track_caller]
    pub fn with_default(label: &str, default: T) -> Self {
        let param = Self::new(label);
        param.lang.set(value_of(default)).expect("the value has the parameter's type");
        param
    }

    /// Gives a typical value, for [`Schedule::auto`](crate::Schedule::auto). Any other still works.
    #[track_caller]
    pub fn set_estimate(&self, value: T) -> Result<()> {
        self.lang.set_estimate(value_of(value)).blame()
    }

    /// Refuses runs with a value outside `range`, which the compiler can then rely on.
    #[track_caller]
    pub fn set_range(&self, range: RangeInclusive<T>) -> Result<()> {
        if range.is_empty() {
            refuse!(Algorithm, "the range {range:?} of {} is empty", self.lang.name());
        }
        let (min, max) = range.into_inner();
        self.lang.set_min(Some(value_of(min).into())).blame()?;
        self.lang.set_max(Some(value_of(max).into())).blame()
    }
}

impl<T: Element> From<Param<T>> for Expr {
    fn from(param: Param<T>) -> Self {
        (&param).into()
    }
}

impl<T: Element> From<&Param<T>> for Expr {
    fn from(param: &Param<T>) -> Self {
        Self(Ok((&param.lang).into()))
    }
}
