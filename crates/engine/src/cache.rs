//! Compiling again only when the schedule or the target has changed.

use std::sync::{Arc, Mutex};

use kallitype_compile::without_panic;
use kallitype_ir::{Feature, Result, Target};
use kallitype_lang::Watch;
use kallitype_lang::check::Checked;
use kallitype_lang::plan::Plan;
use kallitype_runtime::lock;

use crate::{Program, Run, unprofiled};

/// A program that is run for a GPU and for the host in turn keeps both.
const MOST_TARGETS: usize = 4;

/// The programs of one pipeline, whose schedule lives in its handles.
#[derive(Default)]
pub struct ProgramCache(Mutex<Vec<Entry>>);

#[derive(Clone)]
struct Entry {
    watch: Watch,
    plan: Arc<Plan>,
    program: Arc<Program>,
}

impl ProgramCache {
    /// The program for a target, if nothing that it was planned from has changed.
    pub fn current(&self, target: &Target) -> Option<Arc<Program>> {
        let entries = lock(&self.0);
        let entry =
            entries.iter().find(|entry| entry.watch.is_current() && entry.program.executable().target() == target);
        entry.map(|entry| entry.program.clone())
    }

    /// Calls `check` unless there is a [`current`](Self::current) program, and compiles if its plan is new.
    pub fn get(&self, target: &Target, check: impl FnOnce() -> Result<Checked>) -> Result<Arc<Program>> {
        if let Some(program) = self.current(target) {
            return Ok(program);
        }
        let (watch, checked) = Watch::over(|| without_panic(check));
        let Checked { plan, arguments, .. } = checked?;
        let is_for_target = |entry: &Entry| entry.program.executable().target() == target;
        let old = lock(&self.0).iter().find(|entry| is_for_target(entry)).cloned();
        let entry = match old {
            Some(old) if *old.plan == plan => Entry { watch, ..old },
            _ => Entry { watch, program: Program::compile(&plan, &arguments, target)?.into(), plan: plan.into() },
        };
        let program = entry.program.clone();
        // A program can hold the last handle to a foreign buffer, so is dropped outside the lock.
        let _replaced = {
            let mut entries = lock(&self.0);
            let surplus = entries.iter().position(is_for_target).or((entries.len() == MOST_TARGETS).then_some(0));
            entries.push(entry);
            surplus.map(|position| entries.remove(position))
        };
        Ok(program)
    }

    /// The last run of this plan that was profiled, on `target` with a profiler.
    pub fn last_run(&self, plan: &Plan, target: &Target) -> Option<Arc<Run>> {
        let machine = |target: &Target| unprofiled(target).without(Feature::Jit);
        let suits =
            |entry: &&Entry| machine(entry.program.executable().target()) == machine(target) && *entry.plan == *plan;
        let entries = lock(&self.0);
        entries
            .iter()
            .filter(suits)
            .filter_map(|entry| entry.program.executable().last_run())
            .max_by_key(|run| run.when)
    }

    /// For a change that a [`Watch`] does not see, such as a new requirement.
    pub fn clear(&self) {
        let _entries = std::mem::take(&mut *lock(&self.0));
    }
}
