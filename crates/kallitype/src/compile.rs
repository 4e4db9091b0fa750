//! From a pipeline and a schedule to machine code, or to a description of that code.

use kallitype_engine::{Program, without_panic};
use kallitype_explain::{Subject, page};
use kallitype_lang::check::{Checked, check};
use kallitype_lang::plan::Plan;

use crate::buffer::extents;
use crate::call::Planned;
use crate::error::Blame;
use crate::{Compiled, Pipeline, Remark, Result, Schedule, Target};

/// Compiling, and seeing inside.
impl Pipeline {
    /// Checks the schedule, and makes machine code that runs on this machine.
    #[track_caller]
    pub fn compile(&self, schedule: &Schedule, target: &Target) -> Result<Compiled> {
        let checked = self.check(schedule, target)?;
        let program = Program::compile(&checked.plan, &checked.arguments, &target.0).blame()?.into();
        let warnings = warnings(&checked.plan).collect();
        Ok(Compiled { program, warnings, source: Planned { checked, schedule: schedule.lang.clone() }.into() })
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
        let checked = &self.check(schedule, target)?;
        let sizes = extents(size)?;
        let sizes = (N > 0).then_some(&sizes[..]);
        without_panic(|| page(Subject { checked, schedule: &schedule.lang, target: &target.0, sizes, run: None }))
            .blame()
    }

    /// The optimisations that the compiler gives up on under this schedule, and why. The target can be any.
    ///
    /// ```
    /// # use kallitype::*;
    /// let x = Var::new("x");
    /// let table = Input::<f32, 1>::new("table");
    /// let squares = Func::new("squares", [x], table.at((x * x).clamp(0, 99)));
    /// let pipeline = Pipeline::new([&squares])?;
    /// let mut schedule = Schedule::new(&pipeline);
    /// schedule.of(&squares).vectorize_by(x, 8);
    /// for remark in pipeline.remarks(&schedule, &Target::host())? {
    ///     println!("{remark}");
    /// }
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn remarks(&self, schedule: &Schedule, target: &Target) -> Result<Vec<Remark>> {
        let plan = self.check(schedule, target)?.plan;
        let module = without_panic(|| kallitype_engine::lower(&plan, &target.0)).blame()?;
        Ok(module.remarks.into_iter().map(Remark).collect())
    }

    #[track_caller]
    pub(crate) fn check(&self, schedule: &Schedule, target: &Target) -> Result<Checked> {
        let directives = schedule.directives_for(self)?;
        without_panic(|| check(&self.0, directives, &target.0)).blame()
    }
}

pub(crate) fn warnings(plan: &Plan) -> impl Iterator<Item = String> {
    plan.warnings.iter().map(|warning| format!("{}: {}", warning.location, warning.message))
}
