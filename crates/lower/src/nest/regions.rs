//! Bounds inference: the region of each Func that one iteration of a level needs.

use std::collections::{BTreeMap, BTreeSet};

use kallitype_arith::{add, offset, sub};
use kallitype_ir::{Expr, Fault, Interval, Result, Stmt, Symbol, error, interrupt};
use kallitype_lang::plan::{Level, Node, StageId};

use super::{Builder, Region, extent, visit};
use crate::context::Failure;
use crate::prepare::{Definition, RootRange, SourceId};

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

/// The ranges of a definition's roots when it covers `region`.
fn scope_over(definition: &Definition, region: &Region) -> Vec<(Symbol, Interval)> {
    let range = |range: &RootRange| match range {
        RootRange::Pure(dim) => region[*dim].clone(),
        RootRange::Reduction(range) => range.clone(),
    };
    definition.roots.iter().map(|root| (root.symbol.clone(), range(&root.range))).collect()
}

impl<'a> Builder<'a> {
    /// Decides the regions of the Funcs that `level` computes. Returns the checks that their bounds need.
    pub(super) fn infer_regions(&mut self, level: &Level) -> Result<Vec<Stmt>> {
        if level.computed.is_empty() {
            return Ok(Vec::new());
        }
        let (mut owners, mut inside) = (BTreeSet::new(), BTreeSet::new());
        visit(&level.body, &mut |node| match node {
            Node::Point(stage) if self.running.contains_key(stage) => drop(owners.insert(*stage)),
            Node::Point(stage) => drop(inside.insert(self.plan.stages[stage.0].func.0)),
            Node::External(func) => drop(inside.insert(func.0)),
            _ => {}
        });
        let computed: BTreeSet<SourceId> = level.computed.iter().map(|func| func.0).collect();
        let mut needs = Needs::default();
        for func in inside {
            let mut reads = self.algorithm.sources[func].definitions.iter().flat_map(|definition| &definition.reads);
            let is_queried = self.loops.is_empty() && self.plan.funcs[func].external.is_some();
            if is_queried || computed.contains(&func) || reads.any(|access| needs.relevant.contains(&access.source)) {
                needs.relevant.insert(func);
            }
        }

        for stage in owners {
            let (definition, scope) = (self.definition_of(stage), self.remaining_ranges(stage));
            self.demand(definition, self.plan.stages[stage.0].func.0, &scope, &scope, &mut needs)?;
        }
        for func in &computed {
            if let Some(first) = self.algorithm.sources[*func].argument {
                let whole = self.whole(first);
                needs.found.insert(*func, Need { full: whole.clone(), fresh: whole });
            }
        }

        let mut checks = Vec::new();
        while let Some((func, need)) = needs.found.pop_last() {
            interrupt::check()?;
            let is_here = computed.contains(&func);
            if self.plan.funcs[func].external.is_some() {
                let wanted = self.apply_bounds(func, &need.full, is_here.then_some(&mut checks));
                let (definition, ranges) =
                    (&self.algorithm.sources[func].definitions[0], self.query(func, &wanted, &mut checks));
                let scope = super::external::scope_of(definition, &ranges);
                self.demand(definition, func, &scope, &scope, &mut needs)?;
                self.regions.extend(is_here.then(|| (func, vec![ranges[..wanted.len()].to_vec()])));
                continue;
            }
            let slides = is_here && self.is_stored_outside(func) && !self.is_asking_in_a_loop();
            let needed = if slides { &need.full } else { &need.fresh };
            let bounded = self.apply_bounds(func, needed, is_here.then_some(&mut checks));
            let full = if need.full == *needed { bounded.clone() } else { self.apply_bounds(func, &need.full, None) };
            let fresh = if slides { self.slide(func, &full) } else { bounded };
            let (full, fresh) = (self.by_definition(func, full), self.by_definition(func, fresh));
            // A tail that recomputes old points must find their inputs too.
            let demanded = if slides && self.recomputes_old_points(func) { &full } else { &fresh };
            for (at, definition) in self.algorithm.sources[func].definitions.iter().enumerate() {
                self.demand(
                    definition,
                    func,
                    &scope_over(definition, &full[at]),
                    &scope_over(definition, &demanded[at]),
                    &mut needs,
                )?;
            }
            if is_here {
                self.regions.insert(func, fresh);
            }
        }
        Ok(checks)
    }

    /// All the coordinates of one of the module's buffers.
    pub(super) fn whole(&self, buffer: usize) -> Region {
        let spans = self.algorithm.arguments.shapes[buffer].iter();
        spans.map(|span| Interval { min: span.min.clone(), max: offset(&add(&span.min, &span.extent), -1) }).collect()
    }

    pub(super) fn definition_of(&self, stage: StageId) -> &'a Definition {
        let stage = &self.plan.stages[stage.0];
        &self.algorithm.sources[stage.func.0].definitions[stage.definition]
    }

    /// The range of each root of a running stage over those of its loops that have not begun.
    pub(super) fn remaining_ranges(&mut self, stage: StageId) -> Vec<(Symbol, Interval)> {
        let (running, bound) = (&self.running[&stage], self.innermost_id());
        let inner: Vec<_> = running.loops.iter().filter(|(symbol, _)| symbol.id() > bound).cloned().collect();
        let roots: Vec<Expr> = running.roots.iter().map(|root| self.cx.arith.simplify(root)).collect();
        let ranges = self.cx.arith.bounds_of_all(&roots, &inner);
        self.definition_of(stage).roots.iter().map(|root| root.symbol.clone()).zip(ranges).collect()
    }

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

    pub(super) fn union(&mut self, a: &Region, b: &Region) -> Region {
        a.iter().zip(b).map(|(a, b)| self.cx.arith.hull(a, b)).collect()
    }

    pub(super) fn refuse_unbounded(&mut self, region: &Region, source: SourceId, consumer: SourceId) -> Result<()> {
        let has_bound = |dim: usize| self.plan.funcs.get(source).is_some_and(|func| func.bounds[dim].extent.is_some());
        let is_unbounded =
            |(dim, interval): &(usize, &Interval)| !has_bound(*dim) && self.cx.arith.is_unbounded(interval);
        let Some((dim, _)) = region.iter().enumerate().find(is_unbounded) else { return Ok(()) };
        let (name, consumer) = (&self.algorithm.sources[source].buffers[0], &self.plan.funcs[consumer]);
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
                let read = access.region(&mut self.cx.arith, &scope_over(definition, &regions[at]));
                earlier = self.union(&earlier, &read);
            }
            regions[at - 1] = earlier;
        }
        regions
    }

    /// Applies `bound` and its relatives. Without `checks`, `needed` spans many productions.
    fn apply_bounds(&mut self, func: SourceId, needed: &Region, mut checks: Option<&mut Vec<Stmt>>) -> Region {
        let func = &self.plan.funcs[func];
        let mut region = needed.clone();
        for (dim, (bound, interval)) in func.bounds.iter().zip(&mut region).enumerate() {
            if let Some(min) = &bound.min {
                interval.min = self.index(min);
            }
            if let Some(size) = bound.extent.as_ref().filter(|_| bound.min.is_some() || checks.is_some()) {
                interval.max = offset(&add(&interval.min, &self.index(size)), -1);
            }
            if let Some(checks) = checks.as_mut().filter(|_| *interval != needed[dim]) {
                let (wanted, arith) = (&needed[dim], &mut self.cx.arith);
                let (low, high) = (arith.le(&interval.min, &wanted.min), arith.le(&wanted.max, &interval.max));
                let (covers, is_empty) = (arith.and(&low, &high), arith.le(&offset(&wanted.max, 1), &wanted.min));
                let condition = arith.binary(kallitype_ir::Op::Or, &covers, &is_empty);
                let opening = format!("the bounds given for {} of {} run from ", func.args[dim], func.symbol);
                let parts = [&opening, " to ", ", but it is needed from ", " to ", ""];
                let shown = [&interval.min, &interval.max, &wanted.min, &wanted.max];
                let check = self.ensure(
                    condition,
                    Failure::of_schedule(Fault::BoundsTooSmall, &parts, &shown, bound.location.as_ref()),
                );
                checks.extend(check);
            }
            if let Some(modulus) = &bound.modulus {
                let what = format!("the alignment of {} of {}", func.args[dim], func.symbol);
                let mut unused = Vec::new();
                let modulus = self.positive(
                    modulus,
                    &what,
                    bound.location.as_ref(),
                    checks.as_deref_mut().unwrap_or(&mut unused),
                );
                if let Some(remainder) = &bound.remainder {
                    let remainder = self.index(remainder);
                    let steps = self.cx.arith.div(&sub(&interval.min, &remainder), &modulus);
                    interval.min = add(&self.cx.arith.mul(&steps, &modulus), &remainder);
                }
                let steps = self.cx.arith.div_up(&extent(interval), &modulus);
                interval.max = offset(&add(&interval.min, &self.cx.arith.mul(&steps, &modulus)), -1);
            }
        }
        region
    }
}
