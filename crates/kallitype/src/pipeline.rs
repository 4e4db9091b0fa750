//! Pipelines: finished algorithms.

use std::fmt;
use std::sync::Arc;

use kallitype_ir::Location;
use kallitype_lang::algorithm as lang;

use crate::error::Blame;
use crate::expr::build::words;
use crate::expr::operands;
use crate::{Expr, Exprs, Func, Result};

/// Some output Funcs and all that they need. It no longer changes, and is cheap to clone.
///
/// ```
/// # use kallitype::*;
/// let x = Var::new("x");
/// let square = Func::new("square", [x], x * x);
/// let is_odd = Func::new("is_odd", [x], (x % 2).eq(1));
/// let pipeline = Pipeline::new([&square, &is_odd])?;
/// let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
/// let (squares, odd): (Buffer<i32, 1>, Buffer<bool, 1>) = compiled.call().run([4])?;
/// assert_eq!((squares.get([3])?, odd.get([3])?), (9, true));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Pipeline(pub(crate) Arc<lang::Pipeline>);

impl Pipeline {
    /// The pipeline that computes `outputs`, or the first fault in their definitions.
    #[track_caller]
    pub fn new<'a>(outputs: impl IntoIterator<Item = &'a Func>) -> Result<Self> {
        let outputs = outputs.into_iter().map(|func| func.0.clone()).collect::<Result<Vec<_>>>()?;
        Ok(Self(lang::Pipeline::new(&outputs, &Location::caller()).blame()?.into()))
    }

    /// The same pipeline, which refuses to run unless a `condition` on parameters and shapes holds. The error has
    /// `message` followed by `shown`.
    ///
    /// ```
    /// # use kallitype::*;
    /// let x = Var::new("x");
    /// let parts = Param::<i32>::new("parts");
    /// let pipeline = Pipeline::new([&Func::new("share", [x], x / &parts)])?;
    /// let pipeline = pipeline.require(Expr::from(&parts).gt(0), "too few parts:", &parts)?;
    /// # let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
    /// let refusal = compiled.set(&parts, 0).run::<Buffer<i32, 1>, 1>([8]).unwrap_err();
    /// assert!(refusal.message().contains("too few parts: 0"));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn require(self, condition: impl Into<Expr>, message: &str, shown: impl Exprs) -> Result<Self> {
        let condition = condition.into().ir()?;
        let message = words(message, &operands(shown)?);
        Ok(Self(Arc::unwrap_or_clone(self.0).require(&condition, &message, Location::caller()).blame()?.into()))
    }

    pub(crate) fn outputs(&self) -> impl Iterator<Item = &lang::Func> {
        self.0.outputs().iter().map(|output| &self.0.funcs()[output.func.0].func)
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pipeline({})", self.outputs().map(lang::Func::name).collect::<Vec<_>>().join(", "))
    }
}
