//! Bounds inference: the region of each Func that one iteration of a level needs.
//!
//! It starts from the stages whose loops are open, and works back through their producers:
//!
//! ```text
//! h[x, y] = g[x, y - 1] + g[x, y + 1];  g[x, y] = f[x + 1, y]
//! one iteration of h's y needs    g over (0..w, y - 1..y + 2)    and so    f over (1..w + 1, y - 1..y + 2)
//! ```

use std::collections::{BTreeMap, BTreeSet};

use kallitype_ir::{Expr, Interval, Result, Stmt, Symbol, error, interrupt};
use kallitype_lang::plan::{FuncId, Level, Node, StageId};

use super::builder::Builder;
use super::tree::visit;
use crate::exprs::Region;
use crate::prepare::{Definition, SourceId};

/// What consumers read of a Func in one iteration.
#[derive(Clone)]
struct Need {
    /// If every consumer were computed whole.
    full: Region,
    /// Given that sliding consumers compute only what is new.
    fresh: Region,
}

#[derive(Default)]
struct Needs {
    /// The Funcs computed at the level, and those inside it through which they are consumed.
    relevant: BTreeSet<SourceId>,
    found: BTreeMap<SourceId, Need>,
}

impl Builder<'_> {
    /// Decides the regions of the Funcs that `level` computes. Returns the checks that their bounds need.
    pub(super) fn infer_regions(&mut self, level: &Level) -> Result<Vec<Stmt>> {
        if level.computed.is_empty() {
            return Ok(Vec::new());
        }
        let mut needs = self.needs_of_running_stages(level)?;
        for func in &level.computed {
            if let Some(argument) = self.algorithm.sources[func.0].argument {
                let whole = self.algorithm.arguments.whole_region(argument);
                needs.found.insert(func.0, Need { full: whole.clone(), fresh: whole });
            }
        }
        // Consumers come last in the plan, so all that is needed of a Func is known by the time that it is popped.
        let mut checks = Vec::new();
        while let Some((func, need)) = needs.found.pop_last() {
            interrupt::check()?;
            let is_here = level.computed.binary_search(&FuncId(func)).is_ok();
            if self.plan.funcs[func].external.is_some() {
                self.infer_extern(func, &need, is_here, &mut needs, &mut checks)?;
            } else {
                self.infer_func(func, &need, is_here, &mut needs, &mut checks)?;
            }
        }
        Ok(checks)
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
            let is_queried = self.loops.is_empty() && self.plan.funcs[func].external.is_some();
            let is_here = level.computed.binary_search(&FuncId(func)).is_ok();
            let mut reads = self.algorithm.sources[func].reads();
            if is_queried || is_here || reads.any(|access| needs.relevant.contains(&access.source)) {
                needs.relevant.insert(func);
            }
        }
        for stage in running {
            let scope = self.remaining_ranges(stage);
            self.demand(self.definition_of(stage), self.plan.stages[stage.0].func.0, &scope, &scope, &mut needs)?;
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
        let slides = is_here && self.may_slide(func);
        let needed = if slides { &need.full } else { &need.fresh };
        let bounded = self.apply_bounds(func, needed, is_here.then_some(checks));
        let full = if need.full == *needed { bounded.clone() } else { self.apply_bounds(func, &need.full, None) };
        let fresh = if slides { self.slide(func, &full) } else { bounded };
        let full = self.by_definition(func, full);
        let fresh = self.by_definition(func, fresh);
        // A tail that recomputes old points must find their inputs too.
        let demanded = if slides && self.recomputes_old_points(func) { &full } else { &fresh };
        for (index, definition) in self.algorithm.sources[func].definitions.iter().enumerate() {
            let full_scope = definition.scope_covering(&full[index]);
            self.demand(definition, func, &full_scope, &definition.scope_covering(&demanded[index]), needs)?;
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
        self.demand(definition, func, &scope, &scope, needs)?;
        if is_here {
            self.regions.insert(func, vec![ranges[..wanted.len()].to_vec()]);
        }
        Ok(())
    }

    /// The range of each iterator of a running stage over those of its loops that have not begun.
    pub(super) fn remaining_ranges(&mut self, stage: StageId) -> Vec<(Symbol, Interval)> {
        let running = &self.running[&stage];
        let bound = self.innermost_id();
        let inner: Vec<_> = running.loops.iter().filter(|(symbol, _)| symbol.id() > bound).cloned().collect();
        let values: Vec<Expr> = running.iterators.iter().map(|value| self.cx.arith.simplify(value)).collect();
        let ranges = self.cx.arith.bounds_of_all(&values, &inner);
        self.definition_of(stage).scope(&ranges)
    }

    /// Adds to `needs` what a definition reads while its iterators range over `full`, and over `fresh`.
    fn demand(
        &mut self,
        definition: &Definition,
        consumer: SourceId,
        full: &[(Symbol, Interval)],
        fresh: &[(Symbol, Interval)],
        needs: &mut Needs,
    ) -> Result<()> {
        for access in definition
            .reads
            .iter()
            .filter(|access| access.source != consumer && needs.relevant.contains(&access.source))
        {
            let whole = access.region(&mut self.cx.arith, full);
            self.refuse_unbounded(&whole, access.source, consumer)?;
            let fresh = if full == fresh { whole.clone() } else { access.region(&mut self.cx.arith, fresh) };
            let need = match needs.found.remove(&access.source) {
                Some(other) => Need { full: self.union(&other.full, &whole), fresh: self.union(&other.fresh, &fresh) },
                None => Need { full: whole, fresh },
            };
            needs.found.insert(access.source, need);
        }
        Ok(())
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
            let own = definition.reads.iter().find(|access| access.source == func);
            for access in own.into_iter().chain((!definition.combiners.is_empty()).then_some(&definition.writes)) {
                let read = access.region(&mut self.cx.arith, &definition.scope_covering(&regions[at]));
                earlier = self.union(&earlier, &read);
            }
            regions[at - 1] = earlier;
        }
        regions
    }
}
