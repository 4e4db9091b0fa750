//! Compiling again only when the schedule or the target has changed.

use std::sync::{Arc, Mutex};

use kallitype_engine::{Program, Run, unprofiled, without_panic};
use kallitype_ir::{Feature, Result, Target};
use kallitype_lang::Watch;
use kallitype_lang::check::Checked;
use kallitype_lang::plan::Plan;
use kallitype_runtime::lock;

/// A program that is run for a GPU and for the host in turn keeps both.
const MOST_TARGETS: usize = 4;

/// The programs of one pipeline, whose schedule lives in its handles.
#[derive(Default)]
pub struct ProgramCache(Mutex<Vec<Entry>>);

#[derive(Clone)]
struct Entry {
    /// Over everything that `plan` was made from.
    watch: Watch,
    plan: Arc<Plan>,
    program: Arc<Program>,
}

impl Entry {
    fn target(&self) -> &Target {
        self.program.executable().target()
    }
}

impl ProgramCache {
    /// The program for a target, if nothing that it was planned from has changed.
    pub fn current(&self, target: &Target) -> Option<Arc<Program>> {
        let entries = lock(&self.0);
        let entry = entries.iter().find(|entry| entry.watch.is_current() && entry.target() == target)?;
        Some(entry.program.clone())
    }

    /// Calls `check` unless there is a [`current`](Self::current) program, and compiles if its plan is new.
    pub fn get(&self, target: &Target, check: impl FnOnce() -> Result<Checked>) -> Result<Arc<Program>> {
        if let Some(program) = self.current(target) {
            return Ok(program);
        }
        let (watch, checked) = Watch::over(|| without_panic(check));
        let Checked { plan, arguments, .. } = checked?;
        let old = lock(&self.0).iter().find(|entry| entry.target() == target).cloned();
        let entry = match old {
            Some(old) if *old.plan == plan => Entry { watch, ..old },
            _ => Entry { watch, program: Program::compile(&plan, &arguments, target)?.into(), plan: plan.into() },
        };
        let program = entry.program.clone();
        // A program can hold the last handle to a foreign buffer, so is dropped outside the lock.
        let _displaced = self.insert(entry);
        Ok(program)
    }

    /// Gives back the entry for the same target, or else the oldest if there are too many.
    fn insert(&self, entry: Entry) -> Option<Entry> {
        let mut entries = lock(&self.0);
        let displaced = match entries.iter().position(|old| old.target() == entry.target()) {
            Some(position) => Some(entries.remove(position)),
            None if entries.len() == MOST_TARGETS => Some(entries.remove(0)),
            None => None,
        };
        entries.push(entry);
        displaced
    }

    /// The last run of this plan that was profiled, on `target` with a profiler.
    pub fn last_run(&self, plan: &Plan, target: &Target) -> Option<Arc<Run>> {
        let machine = |target: &Target| unprofiled(target).without(Feature::Jit);
        let entries = lock(&self.0);
        let suitable =
            entries.iter().filter(|entry| machine(entry.target()) == machine(target) && *entry.plan == *plan);
        suitable.filter_map(|entry| entry.program.executable().last_run()).max_by_key(|run| run.when)
    }

    /// For a change that a [`Watch`] does not see, such as a new requirement.
    pub fn clear(&self) {
        let _entries = std::mem::take(&mut *lock(&self.0));
    }
}
