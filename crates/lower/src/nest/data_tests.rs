//! Skips a producer in the iterations where its consumer's data says that it is not used.
//!
//! ```text
//! for y { compute sharp over row y;  for x { out[x, y] = select(is_blurred[y], sharp[x, y], in[x, y]) } }
//! ```
//!
//! becomes
//!
//! ```text
//! for y { if is_blurred[y] { compute sharp over row y };  for x { ... } }
//! ```

use kallitype_arith::{Scope, strip_hints};
use kallitype_ir::{Expr, Op, Traits};
use kallitype_lang::plan::{FuncId, Level, StageId};
use rustc_hash::FxHashMap;

use super::builder::{Builder, DataTest};
use crate::conditions::{MAX_CONDITION_HEIGHT, either, is_reproducible_given_memory};
use crate::exprs::all_of;
use crate::prepare::{Definition, SourceId, conditions_of_reads};
use crate::walk::elements_in;

impl Builder<'_> {
    /// Finds the tests of the Funcs that `level` computes for one running stage, whose iterators range over `scope`.
    /// `inside` has all the Funcs that are computed at the level or within it, consumers last.
    pub(super) fn find_data_tests(&mut self, level: &Level, inside: &[SourceId], stage: StageId, scope: &Scope) {
        let mut uses = self.tests_of_reads(level, self.definition_of(stage), scope);
        if !uses.values().any(|test| test.has(Traits::READ)) {
            return;
        }
        let ranges: Vec<Expr> = scope.iter().map(|(_, range)| self.cx.arith.le(&range.min, &range.max)).collect();
        let consumer_has_points = all_of(&mut self.cx.arith, &ranges);
        for &func in inside.iter().rev() {
            let is_used =
                uses.remove(&func).filter(|test| self.can_be_skipped(func) && test.height() <= MAX_CONDITION_HEIGHT);
            let is_used = is_used.unwrap_or(Expr::bool(true));
            for access in self.algorithm.sources[func].reads() {
                self.add_use(&mut uses, access.source, &is_used);
            }
            if is_used.has(Traits::READ) && level.computed.contains(&FuncId(func)) {
                self.data_tests.insert(func, DataTest { consumer_has_points: consumer_has_points.clone(), is_used });
            }
        }
    }

    /// For each source that `definition` reads, a test that fails only if none of those reads matters in `scope`.
    fn tests_of_reads(&mut self, level: &Level, definition: &Definition, scope: &Scope) -> FxHashMap<SourceId, Expr> {
        let mut uses = FxHashMap::default();
        let (fixed, moving): (Vec<_>, Vec<_>) = scope.iter().partition(|(_, range)| range.min == range.max);
        if fixed.is_empty() || definition.predicate.as_bool() != Some(true) {
            return uses;
        }
        let ready = self.sources_to_test(level, definition);
        let owners = &self.algorithm.owners;
        let is_unknown = |node: &Expr| match node.op() {
            Op::Element(buffer) => !ready.contains(&owners[buffer]),
            Op::Var(symbol) => moving.iter().any(|(iterator, _)| iterator == symbol),
            _ => false,
        };
        let is_usable = |test: &Expr| is_reproducible_given_memory(test) && !test.any(is_unknown);
        let conditions = conditions_of_reads(&mut self.cx.arith, definition.exprs(), &is_usable);
        if !conditions.values().any(|test| test.has(Traits::READ)) {
            return uses;
        }
        let values: Vec<_> = fixed.iter().map(|(symbol, range)| (symbol.clone(), range.min.clone())).collect();
        for read in elements_in(definition.exprs()) {
            let Op::Element(buffer) = read.op() else { continue };
            let test = conditions.get(&read).cloned().unwrap_or(Expr::bool(true));
            let test = self.cx.arith.substitute(&test, &values);
            let test = self.cx.arith.simplify(&strip_hints(Traits::PROMISE | Traits::LIKELY).apply(&test));
            self.add_use(&mut uses, owners[buffer], &test);
        }
        uses
    }

    /// Those that are complete when `level` starts, and that `definition` loads in every case.
    fn sources_to_test(&self, level: &Level, definition: &Definition) -> Vec<SourceId> {
        let is_complete = |source: SourceId| {
            let is_running = self.running.keys().any(|stage| self.plan.stages[stage.0].func.0 == source);
            let is_computed = self.regions.contains_key(&source) && !level.computed.contains(&FuncId(source));
            source >= self.plan.funcs.len() || is_computed && !is_running && self.can_be_skipped(source)
        };
        let is_always_loaded = |source: SourceId| {
            definition.reads.iter().all(|access| access.source != source || access.case.as_bool() == Some(true))
        };
        let sources = definition.reads.iter().map(|access| access.source);
        sources.filter(|source| is_complete(*source) && is_always_loaded(*source)).collect()
    }

    fn add_use(&mut self, uses: &mut FxHashMap<SourceId, Expr>, source: SourceId, test: &Expr) {
        let merged = uses.get(&source).map_or(test.clone(), |other| either(&mut self.cx.arith, other, test));
        uses.insert(source, merged);
    }
}
