//! Pipelines: a finished algorithm, and the step from it to machine code.

use std::fmt;
use std::sync::Arc;

use kallitype_engine::{Program, without_panic};
use kallitype_explain::{Subject, page};
use kallitype_ir::Location;
use kallitype_lang::algorithm as lang;
use kallitype_lang::check::{Checked, check};
use kallitype_lang::plan::Plan;

use crate::buffer::extents;
use crate::error::{Blame, refuse};
use crate::expr::build::words;
use crate::expr::operands;
use crate::{Compiled, Expr, Exprs, Func, Result, Schedule, Target};

/// Some output Funcs and all that they need. It no longer changes, and is cheap to clone.
///
/// ```
/// # use kallitype::*;
/// let x = Var::new("x");
/// let (square, is_odd) = (Func::new("square", [x], x * x), Func::new("is_odd", [x], (x % 2).eq(1)));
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
    /// let (x, parts) = (Var::new("x"), Param::<i32>::new("parts"));
    /// let pipeline = Pipeline::new([&Func::new("share", [x], x / &parts)])?;
    /// let pipeline = pipeline.require(Expr::from(&parts).gt(0), "too few parts:", &parts)?;
    /// # let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
    /// let refusal = compiled.set(&parts, 0).run::<Buffer<i32, 1>, 1>([8]).unwrap_err();
    /// assert!(refusal.message().contains("too few parts: 0"));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn require(self, condition: impl Into<Expr>, message: &str, shown: impl Exprs) -> Result<Self> {
        let (condition, message) = (condition.into().ir()?, words(message, &operands(shown)?));
        Ok(Self(Arc::unwrap_or_clone(self.0).require(&condition, &message, Location::caller()).blame()?.into()))
    }

    /// Checks the schedule, and makes machine code that runs on this machine.
    #[track_caller]
    pub fn compile(&self, schedule: &Schedule, target: &Target) -> Result<Compiled> {
        let checked = self.check(schedule, target)?;
        let program = Program::compile(&checked.plan, &checked.arguments, &target.0).blame()?.into();
        let warnings = warnings(&checked.plan).collect();
        Ok(Compiled { program, warnings, source: (checked, schedule.lang.clone()).into() })
    }

    /// Checks the schedule, and gives an outline of its loops for people to read. The target can be any.
    #[track_caller]
    pub fn loop_nest(&self, schedule: &Schedule, target: &Target) -> Result<String> {
        Ok(self.check(schedule, target)?.plan.loop_nest())
    }

    /// One self-contained HTML page with the stages, loops, sizes and code. The target can be any, and nothing is run.
    ///
    /// The figures are for outputs of `size`, or if that is empty for the estimates. [`Compiled::explain`] adds a profile.
    #[track_caller]
    pub fn explain<const N: usize>(&self, schedule: &Schedule, target: &Target, size: [usize; N]) -> Result<String> {
        let (checked, sizes) = (&self.check(schedule, target)?, extents(size)?);
        let sizes = (N > 0).then_some(&sizes[..]);
        without_panic(|| page(Subject { checked, schedule: &schedule.lang, target: &target.0, sizes, run: None }))
            .blame()
    }

    #[track_caller]
    pub(crate) fn check(&self, schedule: &Schedule, target: &Target) -> Result<Checked> {
        let directives = self.directives(schedule)?;
        without_panic(|| check(&self.0, directives, &target.0)).blame()
    }

    /// The directives of a schedule that has no fault and is for this pipeline.
    #[track_caller]
    pub(crate) fn directives<'a>(&self, schedule: &'a Schedule) -> Result<&'a kallitype_lang::schedule::Schedule> {
        if !self.outputs().eq(schedule.pipeline.outputs()) {
            refuse!(Schedule, "the schedule is for another pipeline, {:?}; make one for {self:?}", schedule.pipeline);
        }
        schedule.fault.clone().map_or(Ok(&schedule.lang), Err)
    }

    fn outputs(&self) -> impl Iterator<Item = &lang::Func> {
        self.0.outputs().iter().map(|output| &self.0.funcs()[output.func.0].func)
    }
}

pub(crate) fn warnings(plan: &Plan) -> impl Iterator<Item = String> {
    plan.warnings.iter().map(|warning| format!("{}: {}", warning.location, warning.message))
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pipeline({})", self.outputs().map(lang::Func::name).collect::<Vec<_>>().join(", "))
    }
}
