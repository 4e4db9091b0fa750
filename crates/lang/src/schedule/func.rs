//! The schedule of one Func: the directives that it was given, and the loops that they lead to.

use std::sync::Arc;

use kallitype_ir::{Error, Symbol};
use rustc_hash::FxHashMap;

use super::source::stage_name;
use super::stage::StageSchedule;
use super::{Applied, StagePath};
use crate::algorithm::{Body, WeakFunc};

#[derive(Clone, Debug, Default)]
pub struct FuncSchedule {
    pub(super) log: Vec<Applied>,
    /// How many of `log` a clone took over from its original.
    pub(super) inherited: usize,
    /// For the first definitions; the rest have the default.
    pub(super) stages: Vec<StageSchedule>,
    /// What a directive has put in place of all the Func's definitions.
    pub(super) restated: Option<Arc<Body>>,
    pub(super) reason: Option<String>,
    /// Only in the first output of a schedule that was automatic.
    pub(super) typical: Option<Arc<Typical>>,
    /// Only in a schedule that is attached, and that was automatic.
    pub(super) origin: Option<Arc<Origin>>,
}

/// The values of parameters, and of the fields of shapes, that a schedule was tuned for.
pub type Typical = FxHashMap<Symbol, f64>;

/// How a Func came by its automatic directives.
#[derive(Debug)]
pub(super) struct Origin {
    /// What the user had given it.
    pub given: FuncSchedule,
    /// What was made of that for each pipeline. The last is the one that is attached.
    pub made: Vec<MadeFor>,
}

#[derive(Clone, Debug)]
pub(super) struct MadeFor {
    /// Those of the pipeline.
    pub outputs: Vec<WeakFunc>,
    pub schedule: FuncSchedule,
}

impl PartialEq for FuncSchedule {
    fn eq(&self, other: &Self) -> bool {
        self.log == other.log
    }
}

impl FuncSchedule {
    pub fn is_empty(&self) -> bool {
        self.log.is_empty() && self.stages.is_empty() && self.reason.is_none()
    }

    /// Why the automatic scheduler chose this. The next directive outdates it.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    pub fn set_reason(&mut self, reason: String) {
        self.reason = Some(reason);
    }

    /// What was said of this Func, in order. [`Schedules::replay`](super::Schedules::replay) takes each.
    pub fn directives(&self) -> &[Applied] {
        &self.log[self.inherited..]
    }

    /// The same, after what a clone took over from its original.
    pub fn in_force(&self) -> &[Applied] {
        &self.log
    }

    /// The wrappers, clones and intermediate Funcs that the directives made.
    pub fn derived(&self) -> impl Iterator<Item = &Symbol> {
        let iteration = self.restated.iter().flat_map(|body| &body.iteration);
        let starts = iteration.flat_map(|iteration| &iteration.states).map(|state| &state.before);
        self.log.iter().flat_map(|applied| applied.directive.derived()).chain(starts)
    }

    /// One Python statement for each directive.
    pub fn source(&self, func: &Symbol) -> String {
        let mut text = String::new();
        for Applied { stage, directive, .. } in self.directives() {
            let made: Vec<&str> = directive.derived().into_iter().map(Symbol::name).collect();
            if !made.is_empty() {
                text += &format!("{} = ", made.join(", "));
            }
            text += &format!("{}.{directive}\n", self.stage_source(func, stage));
        }
        text
    }

    fn stage_source(&self, func: &Symbol, path: &StagePath) -> String {
        let mut text = stage_name(func, path.definition);
        let mut stage = self.stages.get(path.definition);
        for branch in &path.branches {
            let Some((condition, inner)) = stage.and_then(|stage| stage.specializations.get(*branch)) else { break };
            text += &format!(".specialize({condition})");
            stage = Some(&**inner);
        }
        text
    }

    /// Says which directive an error is about.
    pub(super) fn blame(&self, func: &Symbol, applied: &Applied, mut error: Error) -> Error {
        error.message = format!("{}.{}: {}", self.stage_source(func, &applied.stage), applied.directive, error.message);
        error.at(&applied.location)
    }

    pub(super) fn record(&mut self, applied: Applied) {
        self.log.push(applied);
        self.reason = None;
    }
}
