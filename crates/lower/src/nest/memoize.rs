//! Memoized Funcs: a look-up in the caller's cache, around the Func and the producers that only it needs.
//!
//! ```text
//! compute f    becomes    found = recall(key, f);  if !found { compute f;  remember(f) }
//! ```

use std::collections::BTreeSet;

use kallitype_ir::{Expr, ExprSet, Service, Stmt, Type};
use kallitype_lang::plan::{ExternalArg, Func, FuncId, Level};

use super::builder::Builder;
use super::built::{Built, merge_parts};
use crate::context::Question;
use crate::exprs::index_var;
use crate::prepare::SourceId;

impl Builder<'_> {
    /// `produced` has the Funcs that each node of the level computes.
    pub(super) fn memoize(&mut self, func: SourceId, level: &Level, produced: &[Vec<SourceId>], parts: &mut [Built]) {
        let Some(memoize) = &self.plan.funcs[func].memoize else { return };
        let Some(region) = self.regions.get(&func).and_then(|regions| regions.last().cloned()) else { return };
        // Such a Func gets no storage.
        let mut executed = parts.iter().flat_map(|part| &part.executed);
        if !executed.any(|each| each.func == func && each.case.as_bool() != Some(false)) {
            return;
        }
        let ancestors = self.ancestors(func);
        let skipped = self.needed_only_by(func, &ancestors, level, produced);
        let positions: Vec<usize> = (1..).zip(&skipped).filter(|(_, skipped)| **skipped).map(|(at, _)| at).collect();
        let Some(part) = merge_parts(parts, &positions) else { return };

        let mut args = self.key(&ancestors, level);
        args.push(Expr::int(Type::U64, self.first_twin(func) as u64));
        let inputs = ancestors.range(self.plan.funcs.len()..).map(|source| source - self.plan.funcs.len()).collect();
        let recall =
            Service::Recall { keys: args.len(), inputs, arrays: self.pass_arrays(func, &region, true, &mut args) };
        let Question { request: recall, mut answers } =
            self.cx.question(recall, args, &[Type::BOOL, Type::U64, Type::U64]);
        let found = answers.remove(0);
        let arrays = self.pass_arrays(func, &region, false, &mut answers);
        let eviction_key = memoize.eviction_key.as_ref().map(|key| self.algorithm.arguments.translate(self.cx, key));
        let remember = Service::Remember { arrays, evictable: eviction_key.is_some() };
        answers.extend(eviction_key);
        part.body.push(self.cx.request(remember, answers));
        let look_up =
            vec![Stmt::Request(recall), Stmt::when(self.cx.arith.not(&found), std::mem::take(&mut part.body))];
        // Values that were skipped must not be remembered.
        part.body = vec![Stmt::when(self.is_needed[&func].clone(), look_up)];
    }

    /// The first Func that is defined and memoized as `func` is, as its clones are. They all share their values.
    fn first_twin(&self, func: SourceId) -> SourceId {
        let own = &self.plan.funcs[func];
        let eviction_key = |func: &'_ Func| func.memoize.as_ref().map(|memoize| memoize.eviction_key.clone());
        let is_twin = |other: &Func| {
            own.external.is_none() && other.definitions == own.definitions && eviction_key(other) == eviction_key(own)
        };
        self.plan.funcs[..func].iter().position(is_twin).unwrap_or(func)
    }

    /// `func`, and all that its values come from.
    fn ancestors(&self, func: SourceId) -> BTreeSet<SourceId> {
        let mut found = BTreeSet::new();
        let mut pending = vec![func];
        while let Some(source) = pending.pop() {
            if found.insert(source) {
                let reads = self.algorithm.sources[source].reads();
                pending.extend(reads.map(|access| access.source));
                pending.extend(self.plan.other_side_of(FuncId(source)).map(|other| other.0));
            }
        }
        found
    }

    /// For each node of the level, whether it is there only for the sake of `func`.
    fn needed_only_by(
        &self,
        func: SourceId,
        ancestors: &BTreeSet<SourceId>,
        level: &Level,
        produced: &[Vec<SourceId>],
    ) -> Vec<bool> {
        let mut shared = vec![false; self.algorithm.sources.len()];
        for func in produced.iter().filter(|funcs| funcs.len() > 1).flatten() {
            shared[*func] = true;
        }
        for iteration in self.plan.iterations.iter().filter(|iteration| iteration.states.len() > 1) {
            for func in iteration.states.iter().flat_map(|(before, after)| [before, after]) {
                shared[func.0] = true;
            }
        }
        let mut private = BTreeSet::from([func]);
        // Consumers come first, so each Func's readers are known by the time that it is judged.
        for id in (0..self.plan.funcs.len()).rev().filter(|id| *id != func) {
            let source = &self.algorithm.sources[id];
            let outlives = level.allocated.binary_search(&FuncId(id)).is_err()
                && (self.regions.contains_key(&id) || source.argument.is_some());
            if ancestors.contains(&id) && !shared[id] && !outlives {
                private.insert(id);
                continue;
            }
            for access in source.reads() {
                shared[access.source] = true;
            }
            if let Some(other) = self.plan.other_side_of(FuncId(id)) {
                shared[other.0] = true;
            }
        }
        produced.iter().map(|funcs| funcs.first().is_some_and(|func| private.contains(func))).collect()
    }

    /// The scalars that, with the region and the inputs, decide the values.
    fn key(&mut self, ancestors: &BTreeSet<SourceId>, level: &Level) -> Vec<Expr> {
        let mut key = Vec::new();
        let mut seen = ExprSet::default();
        for &source in ancestors.range(..self.plan.funcs.len()) {
            if !self.scalars_used.contains_key(&source) {
                let scalars = self.scalars_of(source);
                self.scalars_used.insert(source, scalars);
            }
            key.extend(self.scalars_used[&source].iter().filter(|scalar| seen.insert((*scalar).clone())).cloned());
        }
        // A consumer's tail can take the region past what an outer level computed. Such junk is right only here.
        if ancestors
            .iter()
            .any(|source| self.regions.contains_key(source) && level.computed.binary_search(&FuncId(*source)).is_err())
        {
            key.clear();
            for (symbol, ty) in self.cx.module.slots() {
                let is_address = self.cx.strides.contains_key(&symbol);
                if !is_address {
                    key.push(Expr::var(ty, &symbol));
                }
            }
            key.extend(self.loops.iter().map(|open| index_var(&open.var)));
        }
        key
    }

    /// The parameters and fields of shapes that a Func's own definitions mention.
    fn scalars_of(&mut self, func: SourceId) -> Vec<Expr> {
        let mut exprs = Vec::new();
        for definition in &self.algorithm.sources[func].definitions {
            exprs.extend(definition.exprs().cloned());
            for range in definition.iterators.iter().filter_map(|iterator| iterator.reduction_range()) {
                exprs.extend([range.min.clone(), range.max.clone()]);
            }
        }
        for (planned, iteration) in self.plan.iterations.iter().zip(&self.algorithm.iterations) {
            if planned.states.iter().any(|(_, after)| after.0 == func) {
                exprs.push(iteration.count.clone());
            }
        }
        for arg in self.plan.funcs[func].external.iter().flat_map(|external| &external.args) {
            if let ExternalArg::Scalar(scalar) = arg {
                exprs.push(self.algorithm.arguments.translate(self.cx, scalar));
            }
        }
        let mut scalars = Vec::new();
        let mut seen = ExprSet::default();
        for expr in exprs {
            expr.visit_unseen(&mut seen, |node| {
                if node.as_var().is_some_and(|symbol| symbol.id() <= self.cx.arith.last_argument) {
                    scalars.push(node.clone());
                }
                true
            });
        }
        scalars
    }
}
