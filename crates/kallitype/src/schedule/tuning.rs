//! Choosing among automatic schedules by timing them.

use std::fmt;
use std::time::Duration;

use kallitype_engine::without_panic;
use kallitype_front::automatic::expect_like;
use kallitype_front::tuning::{Workload, tune};

use crate::buffer::convert::sealed::Loan;
use crate::error::Blame;
use crate::types::value_of;
use crate::{Element, Error, Input, IntoView, Outputs, Param, Result, Schedule, Target};

/// The arguments that [`Schedule::autotune`] times its candidates on. A fault in one is reported by [`run`](Self::run).
#[must_use = "nothing is timed until `run`"]
pub struct Autotune<'a> {
    given: &'a Schedule,
    target: &'a Target,
    workload: Workload,
    fault: Option<Error>,
    progress: Box<dyn FnMut(&str) + Send + 'a>,
}

impl Schedule {
    /// As [`complete`](Self::complete), but times the schedules that the cost model finds nearly as good too, and
    /// keeps the fastest whose values agree with the first's.
    ///
    /// The compile cache remembers the winner, so the same call later returns at once.
    pub fn autotune<'a>(&'a self, target: &'a Target) -> Autotune<'a> {
        Autotune { given: self, target, workload: Workload::default(), fault: None, progress: Box::new(|_| {}) }
    }
}

impl<'a> Autotune<'a> {
    /// Gives an input its values, without copying them.
    #[track_caller]
    pub fn bind<T: Element, const N: usize>(mut self, input: &Input<T, N>, to: impl IntoView<'a, T, N>) -> Self {
        match (input.lang.clone(), to.into_view()) {
            (Ok(input), Ok(view)) => {
                self.workload.inputs.insert(input.symbol().clone(), view.raw);
            }
            (Err(fault), _) | (_, Err(fault)) => self.fault = self.fault.or(Some(fault)),
        }
        self
    }

    /// Gives a parameter its value.
    pub fn set<T: Element>(mut self, param: &Param<T>, value: T) -> Self {
        self.workload.scalars.insert(param.lang.symbol().clone(), value_of(value));
        self
    }

    /// Has `progress` called with a line about each schedule that is tried.
    pub fn progress(self, progress: impl FnMut(&str) + Send + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Searches for about `time`, computing outputs of the sizes and layouts of `outputs`, which keep their values.
    #[track_caller]
    pub fn run(mut self, mut outputs: impl Outputs, time: Duration) -> Result<Schedule> {
        if let Some(fault) = self.fault {
            return Err(fault);
        }
        let mut loan = Loan::default();
        outputs.lend(&mut loan)?;
        self.workload.outputs = loan.views.into_vec();
        let mut scheduler = self.given.scheduler(self.target)?;
        scheduler.expect_outputs(&self.workload.outputs);
        for (input, view) in &self.workload.inputs {
            expect_like(&mut scheduler.options, input, view);
        }
        let mut report = |line: &str| {
            (self.progress)(line);
            Ok(())
        };
        let best = without_panic(|| tune(&scheduler, self.workload, time.as_secs_f64(), &mut report)).blame()?;
        Ok(self.given.completed_by(best))
    }
}

impl fmt::Debug for Autotune<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Autotune")
            .field("target", self.target)
            .field("workload", &self.workload)
            .finish_non_exhaustive()
    }
}
