//! Automatic schedules, and the handles that their printed source needs.

use kallitype_autoschedule::{Language, Options};
use kallitype_engine::without_panic;
use kallitype_front::automatic::{Automatic, Scheduler};
use kallitype_ir::Location;
use kallitype_lang::schedule::Producer;

use super::Source;
use crate::error::{Blame, refuse};
use crate::{Func, Pipeline, Result, Schedule, Target};

impl Schedule {
    /// A schedule that is tuned for `target` and for outputs of about `size`. It is right at every size.
    ///
    /// [Estimates](crate::Shape::set_estimate) come before `size`, which may be `[]`. The size of an input with no
    /// estimate is taken from the output's.
    ///
    /// ```
    /// # use kallitype::*;
    /// let [x, y] = vars(["x", "y"]);
    /// let rows = Func::new("rows", [x, y], x * y);
    /// let out = Func::new("out", [x, y], rows.at((x, y - 1)) + rows.at((x, y + 1)));
    /// let pipeline = Pipeline::new([&out])?;
    ///
    /// let schedule = Schedule::auto(&pipeline, &Target::host(), [1920, 1080])?;
    /// println!("{}", schedule.source().unwrap());
    /// let sums: Buffer<i32, 2> = pipeline.compile(&schedule, &Target::host())?.call().run([4, 3])?;
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn auto<const N: usize>(pipeline: &Pipeline, target: &Target, size: [usize; N]) -> Result<Self> {
        Self::new(pipeline).complete(target, size)
    }

    /// As [`Schedule::auto`], for the Funcs that have no directives yet. What this schedule says is kept.
    #[track_caller]
    pub fn complete<const N: usize>(&self, target: &Target, size: [usize; N]) -> Result<Self> {
        let mut scheduler = self.scheduler(target)?;
        let pipeline = &self.pipeline.0;
        if N > 0 && pipeline.outputs().iter().all(|output| pipeline.funcs()[output.func.0].body.args.len() != N) {
            refuse!(Argument, "the size has {N} dimensions, but no output of {:?} has", self.pipeline);
        }
        scheduler.expect_sizes(&size.map(|extent| extent.try_into().unwrap_or(i32::MAX)));
        Ok(self.completed_by(without_panic(|| scheduler.schedule(0)).blame()?))
    }

    #[track_caller]
    pub(super) fn scheduler(&self, target: &Target) -> Result<Scheduler> {
        Ok(Scheduler {
            algorithm: self.pipeline.0.clone(),
            given: self.directives_for(&self.pipeline)?.clone(),
            target: target.0.clone(),
            options: Options::default(),
            location: Location::caller(),
        })
    }

    pub(super) fn completed_by(&self, automatic: Automatic) -> Self {
        Self { source: Some(automatic.source(Language::Rust).into()), lang: automatic.schedule, ..self.clone() }
    }

    /// If this was made automatically, Rust statements that give the same directives to a mutable `schedule` of
    /// `pipeline`. Each Func has a comment that says why it is where it is.
    pub fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }
}

impl Pipeline {
    /// Every Func that the outputs need, producers first.
    pub fn funcs(&self) -> Vec<Func> {
        self.0.funcs().iter().map(|node| Func(Ok(node.func.clone()))).collect()
    }

    /// Every input, in the order of first use, for [`Schedule::wrap`].
    pub fn inputs(&self) -> Vec<Source> {
        self.0.arguments().inputs.iter().map(|entry| Source(Ok(Producer::from(&entry.input)))).collect()
    }
}

impl From<&Source> for Source {
    fn from(source: &Source) -> Self {
        source.clone()
    }
}
