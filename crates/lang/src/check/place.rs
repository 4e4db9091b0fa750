//! Finds the levels at which each Func is computed, stored and allocated, and refuses those that cannot work.

use std::collections::{BTreeMap, BTreeSet};

use kallitype_ir::{Error, Result, error};

use super::member::Placement;
use super::tree::{LevelId, ROOT, Tree, Use};
use crate::plan::{FuncId, Warning};
use crate::schedule::{Directive, Kind, LoopLevel};

impl Tree<'_> {
    /// Adds the loops of Funcs that are computed together. All their consumers are already in the tree.
    pub fn place(&mut self, group: &[FuncId]) -> Result<()> {
        let mut present: BTreeMap<LevelId, Vec<FuncId>> = BTreeMap::new();
        for &func in group.iter().filter(|func| !self.members[func.0].func.inlined) {
            for level in self.compute_levels(func)? {
                self.check_surroundings(func, level)?;
                self.store(func, level)?;
                self.levels[level].computed.push(func);
                present.entry(level).or_default().push(func);
            }
        }
        for (level, funcs) in present {
            let body = self.produce(&funcs, level)?;
            self.levels[level].bodies.push(body);
        }
        Ok(())
    }

    fn compute_levels(&self, func: FuncId) -> Result<BTreeSet<LevelId>> {
        let member = &self.members[func.0];
        let uses = self.uses[func.0].iter();
        match &member.compute.level {
            LoopLevel::Root => Ok([ROOT].into()),
            LoopLevel::Inlined => {
                let all: BTreeSet<_> = uses.map(|each| each.level).collect();
                let nested = |level: &LevelId| self.outwards(*level).skip(1).any(|outer| all.contains(&outer));
                Ok(all.iter().copied().filter(|level| !nested(level)).collect())
            }
            site => uses
                .map(|Use { level, user }| self.find(site, *level).ok_or_else(|| self.misplaced(func, *user)))
                .collect(),
        }
    }

    fn refusal(&self, func: FuncId, placement: &Placement, why: String) -> Error {
        error!(Schedule, "{}.{}: {why}", self.members[func.0].symbol(), placement.directive).at(&placement.location)
    }

    /// The error for a compute level that is not around the use in `user`.
    fn misplaced(&self, func: FuncId, user: FuncId) -> Error {
        let member = &self.members[func.0];
        let uses = &self.uses[func.0];
        let name = member.symbol();
        let mut why = format!("{} uses {name} outside that loop", self.members[user.0].symbol());
        if let LoopLevel::At { func: host, var, .. } = &member.compute.level {
            let found = self.members.iter().position(|other| other.symbol() == host);
            let mut stages = self.stages.iter().filter(|staged| Some(staged.stage.func.0) == found);
            match found {
                None => why = format!("{host} is not in this pipeline"),
                Some(found) if self.members[found].func.inlined => {
                    why = format!("{host} is inlined, so it has no loops")
                }
                _ if !stages.any(|staged| staged.schedule.position(var).is_some()) => {
                    why = format!("{host} has no loop over {var}");
                }
                _ => {}
            }
        }
        let around_all = |site: &LoopLevel| uses.iter().all(|each| self.find(site, each.level).is_some());
        let mut sites: Vec<_> =
            self.outwards(uses[0].level).flat_map(|level| self.names(level)).filter(around_all).collect();
        sites.reverse();
        let lines: String =
            sites.into_iter().map(|site| format!("\n  {name}.{}", Directive::ComputeAt(site))).collect();
        self.refusal(func, &member.compute, format!("{why}. The legal places are, outermost first:{lines}"))
    }

    /// Records where the values computed at `computed` live, and where their memory is allocated.
    fn store(&mut self, func: FuncId, computed: LevelId) -> Result<()> {
        let member = &self.members[func.0];
        if member.is_output {
            return Ok(());
        }
        let stored = self.further_out(func, &member.store, computed, "computed")?;
        let allocated = self.further_out(func, &member.hoist, stored, "stored")?;
        let in_block = || self.outwards(allocated).any(|level| matches!(self.kind(level), Kind::Block(_)));
        if member.func.memory.is_shared() && !in_block() {
            let why = "store_in(GPUShared) needs a level inside a GPU block loop".into();
            let outermost = member.hoist.as_ref().or(member.store.as_ref()).unwrap_or(&member.compute);
            return Err(self.refusal(func, outermost, why));
        }
        // Other Funcs of the group are added only after this one, so a repeat is always last.
        if self.levels[stored].stored.last() != Some(&func) {
            self.levels[stored].stored.push(func);
        }
        if self.levels[allocated].allocated.last() != Some(&func) {
            self.levels[allocated].allocated.push(func);
        }
        Ok(())
    }

    /// The level that `placement` names, which must be `inner` or have only ordered loops between it and `inner`.
    fn further_out(&self, func: FuncId, placement: &Option<Placement>, inner: LevelId, verb: &str) -> Result<LevelId> {
        let Some(placement) = placement else { return Ok(inner) };
        let name = self.members[func.0].symbol();
        let shared = self.outwards(inner).find(|level| !self.kind(*level).is_ordered());
        let why = match (self.find(&placement.level, inner), shared) {
            // A level comes after those around it.
            (Some(outer), Some(shared)) if outer < shared => format!(
                "the iterations of {} would all write to the same memory at once, which is a race condition",
                self.describe(shared)
            ),
            (Some(outer), _) => return Ok(outer),
            (None, _) => format!("that loop is not around the level at which {name} is {verb}"),
        };
        let open = self.outwards(inner).take_while(|level| shared.is_none_or(|shared| *level >= shared));
        let mut sites: Vec<_> = open.flat_map(|level| self.names(level)).collect();
        sites.reverse();
        let directive = |site| match placement.directive {
            Directive::StoreAt(_) => Directive::StoreAt(site),
            _ => Directive::HoistStorage(site),
        };
        let lines: String = sites.into_iter().map(|site| format!("\n  {name}.{}", directive(site))).collect();
        Err(self.refusal(func, placement, format!("{why}. The legal places are, outermost first:{lines}")))
    }

    /// What calls back into the runtime can be neither in a kernel nor in a vector.
    fn check_surroundings(&self, func: FuncId, level: LevelId) -> Result<()> {
        let member = &self.members[func.0];
        let what = match &member.func {
            func if func.external.is_some() => "an extern",
            func if func.memoize.is_some() => "a memoized",
            func if func.asynchronous => "an async",
            _ => return Ok(()),
        };
        let closed = |level: &LevelId| self.kind(*level).is_gpu() || self.kind(*level) == Kind::Vectorized;
        let Some(level) = self.outwards(level).filter(closed).last() else { return Ok(()) };
        let why = format!("{what} Func cannot be computed inside {}; compute it further out", self.describe(level));
        Err(self.refusal(func, &member.compute, why))
    }

    /// A stage can prefetch only what has memory at that point.
    pub fn idle_prefetches(&self, is_input: impl Fn(&kallitype_ir::Symbol) -> bool) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for level in 0..self.levels.len() {
            for (staged, each) in self.owners(level) {
                let here = staged.schedule.prefetches.iter().filter(|prefetch| Some(&prefetch.at) == each.var.as_ref());
                for prefetch in here.filter(|prefetch| !is_input(&prefetch.source)) {
                    let source = &prefetch.source;
                    let func = self.members.iter().position(|member| member.symbol() == source).map(FuncId);
                    let outside = |func| self.outwards(level).skip(1).any(|o| self.levels[o].stored.contains(&func));
                    if !func.is_some_and(|func| self.members[func.0].is_output || outside(func)) {
                        let name = &staged.name;
                        let at = &prefetch.at;
                        let message = format!(
                            "{name}.prefetch({source}) has no effect, because {source} is not stored outside the loop \
                             over {at}; prefetch an input of the pipeline, or a Func that is computed further out"
                        );
                        warnings.push(Warning { message, location: prefetch.location.clone() });
                    }
                }
            }
        }
        warnings
    }
}
