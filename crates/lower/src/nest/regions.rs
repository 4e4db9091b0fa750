//! Bounds inference: the region of each Func that one iteration of a level needs, and whether it needs any.
//!
//! It starts from the stages whose loops are open, and works back through their producers:
//!
//! ```text
//! h[x, y] = g[x, y - 1] + g[x, y + 1];  g[x, y] = select(p, f[x + 1, y], 0)
//! one iteration of h's y needs    g over (0..w, y - 1..y + 2)    and so, if p,    f over (1..w + 1, y - 1..y + 2)
//! ```

use std::collections::{BTreeMap, BTreeSet};

use kallitype_arith::{Scope, Simplifier};
use kallitype_ir::{Expr, Interval, LoopKind, Result, Stmt, Symbol, error, interrupt};
use kallitype_lang::plan::{FuncId, Level, Node, Split, StageId};

use super::builder::{Builder, Production};
use super::narrowing::where_it_holds;
use super::patches::shrink;
use super::tree::visit;
use crate::conditions::{ConditionalRegion, MAX_CONDITION_HEIGHT, case_of, is_reproducible};
use crate::exprs::{Region, all_of, extent};
use crate::prepare::{Definition, SourceId};

/// Inside a loop, a region this small keeps a fixed size, rather than shrink where a condition fails.
const SMALL_EXTENT: i64 = 256;

/// What consumers read of a Func in one iteration.
#[derive(Clone)]
struct Need {
    /// If every consumer were computed whole.
    full: Region,
    /// Given that sliding consumers compute only what is new.
    fresh: Region,
    /// Where this is false, nothing that they read matters.
    condition: Expr,
}

impl Need {
    fn nothing(rank: usize) -> Self {
        let empty = vec![Interval { min: Expr::index(0), max: Expr::index(-1) }; rank];
        Self { full: empty.clone(), fresh: empty, condition: Expr::bool(false) }
    }
}

#[derive(Default)]
struct Needs {
    /// The Funcs computed at the level, and those inside it through which they are consumed.
    relevant: BTreeSet<SourceId>,
    found: BTreeMap<SourceId, Need>,
    /// Whether something computed in the level may be kept for later iterations. What those need is not known yet, so
    /// only conditions that never change can then be used.
    is_kept: bool,
    /// All the Funcs that are computed at the level or within it, in order.
    inside: Vec<SourceId>,
    /// The stages whose loops are open, each with the ranges that its iterators have left.
    running: Vec<(StageId, Vec<(Symbol, Interval)>)>,
}

/// A definition that runs in the level.
struct Consumer<'a> {
    definition: &'a Definition,
    /// The ranges of its iterators, for each part of a [`Need`].
    full: &'a Scope,
    fresh: &'a Scope,
    /// Where this is false, nothing that it computes matters.
    condition: &'a Expr,
    must_meet: &'a [(usize, Interval)],
}

impl Builder<'_> {
    /// Decides the regions of the Funcs that `level` computes. Returns the checks that their bounds need.
    pub(super) fn infer_regions(&mut self, level: &Level) -> Result<Vec<Stmt>> {
        if level.computed.is_empty() {
            return Ok(Vec::new());
        }
        let mut needs = self.needs_of_running_stages(level)?;
        if let [(stage, scope)] = needs.running.as_slice()
            && !needs.is_kept
            && self.may_branch()
            && !self.cx.has_gpu()
        {
            self.find_data_tests(level, &needs.inside, *stage, scope);
        }
        for func in &level.computed {
            if let Some(argument) = self.algorithm.sources[func.0].argument {
                let whole = self.algorithm.arguments.whole_region(argument);
                needs.found.insert(func.0, Need { full: whole.clone(), fresh: whole, condition: Expr::bool(true) });
            }
        }
        for (func, region) in self.carried_regions(level) {
            needs.found.insert(func, Need { full: region.clone(), fresh: region, condition: Expr::bool(true) });
        }
        // Consumers come last in the plan, so all that is needed of a Func is known by the time that it is popped.
        let mut checks = Vec::new();
        while let Some((func, mut need)) = needs.found.pop_last() {
            interrupt::check()?;
            if !self.can_be_skipped(func) {
                need.condition = Expr::bool(true);
            }
            let is_here = level.computed.binary_search(&FuncId(func)).is_ok();
            if is_here {
                self.begin_production(func, &need.condition);
            }
            if self.is_unread_state(func, &need.full) {
                need = Need::nothing(need.full.len());
            }
            if self.plan.funcs[func].external.is_some() {
                self.infer_extern(func, &need, is_here, &mut needs, &mut checks)?;
            } else {
                self.infer_func(func, &need, is_here, &mut needs, &mut checks)?;
            }
        }
        Ok(checks)
    }

    /// What one iteration needs of each Func that `level` computes, if nothing slides. No Func there may be extern.
    pub(super) fn whole_needs(&mut self, level: &Level) -> Result<Vec<(SourceId, Region)>> {
        let mut needs = self.needs_of_running_stages(level)?;
        needs.is_kept = true;
        let mut found = Vec::new();
        while let Some((func, need)) = needs.found.pop_last() {
            self.infer_func(func, &need, false, &mut needs, &mut Vec::new())?;
            if level.computed.contains(&FuncId(func)) {
                found.push((func, need.full));
            }
        }
        Ok(found)
    }

    /// Not if its values go to a file or to the next step, or if its loops are not all its own.
    pub(super) fn can_be_skipped(&self, func: SourceId) -> bool {
        let planned = &self.plan.funcs[func];
        let is_state = self.plan.other_side_of(FuncId(func)).is_some();
        planned.trace.file.is_none() && !planned.asynchronous && !is_state && !self.sharing_loops.contains(&func)
    }

    /// Lanes and GPU threads lose more by parting ways than they could gain.
    fn may_branch(&self) -> bool {
        self.loops.iter().all(|open| matches!(open.kind, LoopKind::Serial | LoopKind::Unrolled | LoopKind::Parallel))
    }

    fn begin_production(&mut self, func: SourceId, is_needed: &Expr) {
        let is_needed = if self.may_branch() { is_needed.clone() } else { case_of(&mut self.cx.arith, is_needed) };
        self.is_needed.insert(func, is_needed);
        if let Some(storage) = self.storage.get_mut(&func) {
            let depth = self.loops.len();
            storage.productions.push(Production {
                depth,
                slides: Vec::new(),
                window_depth: depth,
                trail: None,
                first: None,
                folds: None,
            });
        }
    }

    /// What the stages whose loops are open need in one iteration.
    fn needs_of_running_stages(&mut self, level: &Level) -> Result<Needs> {
        let mut running = BTreeSet::new();
        let mut inside = BTreeSet::new();
        visit(&level.body, &mut |node| match node {
            Node::Point(stage) if self.running.contains_key(stage) => {
                running.insert(*stage);
            }
            Node::Point(stage) => {
                inside.insert(self.plan.stages[stage.0].func.0);
            }
            Node::External(func) => {
                inside.insert(func.0);
            }
            _ => {}
        });
        let mut needs = Needs::default();
        for func in inside {
            needs.inside.push(func);
            let is_queried = self.loops.is_empty() && self.plan.funcs[func].external.is_some();
            let is_here = level.computed.binary_search(&FuncId(func)).is_ok();
            let mut reads = self.algorithm.sources[func].reads();
            if is_queried || is_here || reads.any(|access| needs.relevant.contains(&access.source)) {
                needs.relevant.insert(func);
            }
            needs.is_kept |= self.storage.get(&func).is_some_and(|storage| storage.depth < self.loops.len());
            // So is a memoized value, for other runs too.
            needs.is_kept |= self.plan.funcs[func].memoize.is_some();
        }
        for stage in running {
            let scope = self.remaining_ranges(stage);
            // In a shared loop, a stage that has finished must not stretch what the others need.
            let (mut untested, _) = self.running[&stage].guards_by_readiness(self.innermost_id());
            untested.retain(is_reproducible);
            let condition = &all_of(&mut self.cx.arith, &untested);
            let definition = self.definition_of(stage);
            self.demand(&Consumer { definition, full: &scope, fresh: &scope, condition, must_meet: &[] }, &mut needs)?;
            needs.running.push((stage, scope));
        }
        Ok(needs)
    }

    /// Decides what to compute of `func`, which the level itself computes if `is_here`, and adds what that needs.
    fn infer_func(
        &mut self,
        func: SourceId,
        need: &Need,
        is_here: bool,
        needs: &mut Needs,
        checks: &mut Vec<Stmt>,
    ) -> Result<()> {
        let slides = is_here && self.may_slide(func) && self.may_go_on_from_earlier(func, &need.full);
        let needed = if slides { &need.full } else { &need.fresh };
        let reached = self.start_of_state(func, needed, checks).unwrap_or_else(|| self.reached_from(func, needed));
        let bounded = self.apply_bounds(func, &reached, is_here.then_some(checks));
        let full = if need.full == *needed {
            bounded.clone()
        } else {
            let reached = self.reached_from(func, &need.full);
            self.apply_bounds(func, &reached, None)
        };
        if is_here {
            self.plan_recurrence(func, needed, &bounded);
            if let Some(storage) = self.storage.get_mut(&func).filter(|storage| storage.depth == self.loops.len()) {
                storage.checked_needs.push(reached);
            }
        }
        let fresh = if slides { self.slide(func, &full) } else { bounded };
        let full = self.by_definition(func, full);
        let fresh = self.by_definition(func, fresh);
        // A tail that recomputes old points must find their inputs too.
        let demanded = if slides && self.recomputes_old_points(func) { &full } else { &fresh };
        for (index, definition) in self.algorithm.sources[func].definitions.iter().enumerate() {
            let consumer = Consumer {
                definition,
                full: &definition.scope_covering(&mut self.cx.arith, &full[index]),
                fresh: &definition.scope_covering(&mut self.cx.arith, &demanded[index]),
                condition: &need.condition,
                must_meet: &if needs.is_kept { Vec::new() } else { self.must_meet(definition, &full[index]) },
            };
            self.demand(&consumer, needs)?;
        }
        if is_here {
            self.regions.insert(func, fresh);
        }
        Ok(())
    }

    /// The same for an extern Func, which has to be asked.
    fn infer_extern(
        &mut self,
        func: SourceId,
        need: &Need,
        is_here: bool,
        needs: &mut Needs,
        checks: &mut Vec<Stmt>,
    ) -> Result<()> {
        let wanted = self.apply_bounds(func, &need.full, is_here.then_some(&mut *checks));
        let ranges = self.query(func, &wanted, checks);
        let definition = &self.algorithm.sources[func].definitions[0];
        let scope = definition.scope(&ranges);
        let condition = &need.condition;
        self.demand(&Consumer { definition, full: &scope, fresh: &scope, condition, must_meet: &[] }, needs)?;
        if is_here {
            self.regions.insert(func, vec![ranges[..wanted.len()].to_vec()]);
        }
        Ok(())
    }

    /// The range of each iterator of a running stage over those of its loops that have not begun.
    fn remaining_ranges(&mut self, stage: StageId) -> Vec<(Symbol, Interval)> {
        let running = &self.running[&stage];
        let bound = self.innermost_id();
        let arith = &mut self.cx.arith;
        let inner: Vec<_> = running.loops.iter().filter(|(symbol, _)| symbol.id() > bound).cloned().collect();
        let values = running.simplified_iterators(arith);
        let mut ranges = arith.bounds_of_all(&values, &inner);
        if self.plan.stages[stage.0].splits.iter().any(|split| matches!(split, Split::Fuse { .. })) {
            for (range, in_chunk) in ranges.iter_mut().zip(arith.bounds_within_periods(&values, &inner)) {
                if arith.constant_max(&extent(range)).is_none_or(|most| most > SMALL_EXTENT / 8) {
                    *range = in_chunk;
                }
            }
        }
        self.definition_of(stage).scope(&ranges)
    }

    /// Adds to `needs` what a definition reads.
    fn demand(&mut self, consumer: &Consumer, needs: &mut Needs) -> Result<()> {
        let Consumer { definition, full, fresh, must_meet, .. } = *consumer;
        let func = definition.writes.source;
        for access in &definition.reads {
            if access.source == func || !needs.relevant.contains(&access.source) {
                continue;
            }
            let arith = &mut self.cx.arith;
            let is_used = arith.simplify(&access.is_needed);
            let is_needed = arith.sometimes(&is_used, full);
            let runs = arith.simplify(&definition.case);
            let mut condition = all_of(arith, [consumer.condition, &runs, &is_needed]);
            if needs.is_kept || condition.height() > MAX_CONDITION_HEIGHT {
                condition = case_of(arith, &condition);
            }
            let mut read_over = |scope: &Scope| {
                let mut region = access.region(arith, scope);
                if !is_used.is_const() && !needs.is_kept {
                    let used = where_it_holds(arith, scope, &is_used);
                    for (loaded, used) in region.iter_mut().zip(access.region(arith, &used)) {
                        if self.loops.is_empty() || !is_small(arith, loaded) {
                            *loaded = used;
                        }
                    }
                }
                shrink(arith, &mut region, definition, must_meet);
                region
            };
            let whole = read_over(full);
            let fresh = if full == fresh { whole.clone() } else { read_over(fresh) };
            self.refuse_unbounded(&whole, access.source, func)?;
            let mut need = Need { full: whole, fresh, condition };
            if let Some(other) = needs.found.remove(&access.source) {
                need = self.both_needs(&other, &need, needs.is_kept);
            }
            needs.found.insert(access.source, need);
        }
        Ok(())
    }

    fn both_needs(&mut self, a: &Need, b: &Need, is_kept: bool) -> Need {
        let prefers_fixed_sizes = !is_kept && !self.loops.is_empty() && a.condition != b.condition;
        let arith = &mut self.cx.arith;
        let mut union = |first: &Region, second: &Region| {
            let first = ConditionalRegion { region: first.clone(), condition: a.condition.clone() };
            let second = ConditionalRegion { region: second.clone(), condition: b.condition.clone() };
            let mut both = first.union(arith, &second);
            for dim in (0..both.region.len()).filter(|_| prefers_fixed_sizes) {
                let hull = arith.hull(&first.region[dim], &second.region[dim]);
                let is_used = !a.condition.is_const() || !b.condition.is_const();
                if is_used && is_small(arith, &hull) {
                    both.region[dim] = hull;
                }
            }
            both
        };
        let ConditionalRegion { region: full, condition } = union(&a.full, &b.full);
        let is_whole = a.full == a.fresh && b.full == b.fresh;
        let fresh = if is_whole { full.clone() } else { union(&a.fresh, &b.fresh).region };
        Need { full, fresh, condition }
    }

    pub(super) fn refuse_unbounded(&mut self, region: &Region, source: SourceId, consumer: SourceId) -> Result<()> {
        let has_bound = |dim: usize| self.plan.funcs.get(source).is_some_and(|func| func.bounds[dim].extent.is_some());
        let is_unbounded =
            |(dim, interval): &(usize, &Interval)| !has_bound(*dim) && self.cx.arith.is_unbounded(interval);
        let Some((dim, _)) = region.iter().enumerate().find(is_unbounded) else { return Ok(()) };
        let name = &self.algorithm.sources[source].buffers[0];
        let consumer = &self.plan.funcs[consumer];
        let error = error!(
            Algorithm,
            "{} uses {name} at a coordinate that nothing bounds (dimension {dim}). Clamp that coordinate",
            consumer.symbol
        );
        Err(error.at(&consumer.location))
    }

    /// The region that each definition must cover for the last to be right over `region`.
    fn by_definition(&mut self, func: SourceId, region: Region) -> Vec<Region> {
        let definitions = &self.algorithm.sources[func].definitions;
        let mut regions = vec![region; definitions.len().max(1)];
        for (at, definition) in definitions.iter().enumerate().skip(1).rev() {
            let mut earlier = regions[at].clone();
            let must_meet = self.must_meet(definition, &regions[at]);
            let own = definition.reads.iter().find(|access| access.source == func);
            for access in own.into_iter().chain((!definition.combiners.is_empty()).then_some(&definition.writes)) {
                let scope = definition.scope_covering(&mut self.cx.arith, &regions[at]);
                let mut read = access.region(&mut self.cx.arith, &scope);
                shrink(&mut self.cx.arith, &mut read, definition, &must_meet);
                earlier = self.union(&earlier, &read);
            }
            regions[at - 1] = earlier;
        }
        regions
    }
}

fn is_small(arith: &mut Simplifier, interval: &Interval) -> bool {
    arith.constant_max(&extent(interval)).is_some_and(|most| most <= SMALL_EXTENT)
}
