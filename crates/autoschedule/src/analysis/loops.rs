//! The loops that an algorithm itself has: recurrences, iterations, and reductions whose length is left to data.

use kallitype_arith::conjuncts;
use kallitype_ir::{Expr, Interval, Op, Symbol, Traits, Type};
use kallitype_lang::algorithm::calls_in;
use kallitype_lang::plan::{self, FuncId, Iteration};

use super::graph::{Graph, Node, Rule, Stage};
use super::regions::Request;
use super::span::{Region, Span};
use super::var_set::VarSet;

/// What is assumed of a loop whose length is left to data.
const RAGGED_EXTENT: i64 = 32;
const EARLY_EXIT_EXTENT: i64 = 64;
/// What is assumed of one that only other coordinates keep from being endless.
const TRIANGLE_EXTENT: i64 = 256;
pub(super) const ENDLESS_EXTENT: i64 = 1 << 30;

impl Graph {
    pub(super) fn note_recurrence(&self, node: &mut Node, func: &plan::Func) {
        node.recurrence.clone_from(&func.recurrence);
        for (below, above) in func.recurrence.iter().flat_map(|recurrence| &recurrence.reaches) {
            let limits = [below, above].into_iter().flat_map(|reach| &reach.limit).map(|limit| self.point(limit));
            node.limits.push(limits.reduce(|a, b| a.union(&b)));
        }
    }

    /// Gives the region that is carried of it, if the node that is about to be added is a state.
    pub(super) fn place_in_iterations(
        &self,
        node: &mut Node,
        func: &plan::Func,
        id: FuncId,
        all: &[Iteration],
    ) -> Option<Request> {
        let around = all.iter().filter(|iteration| iteration.funcs.contains(&id));
        node.repeats = around.map(|iteration| self.typical_count(iteration) as f64).product();
        node.is_state =
            all.iter().flat_map(|iteration| &iteration.states).any(|(before, after)| [*before, *after].contains(&id));
        if !node.is_state {
            return None;
        }
        let is_undefined =
            node.stages.iter().all(|stage| stage.definition.values.iter().all(|value| *value.op() == Op::Undef));
        node.rule = node.rule.max(if is_undefined { Rule::Kept } else { Rule::Root });
        let side = |Interval { min, max }: &Interval| {
            let [first, last] = [min, max].map(|end| self.point(end));
            (first.min <= last.min).then(|| first.union(&last))
        };
        Some(Request { node: self.nodes.len(), region: func.carried.iter().map(side).collect::<Option<Region>>()? })
    }

    pub fn typical_count(&self, iteration: &Iteration) -> i64 {
        self.sizes.span(&Expr::int(Type::I32, 0), &iteration.count).extent
    }

    fn point(&self, coordinate: &Expr) -> Span {
        self.sizes.span(coordinate, &Expr::int(Type::I32, 1))
    }
}

impl Stage {
    /// Looks for conditions on data that end a loop. `func` is the stage's own.
    pub(super) fn note_uneven_loops(&mut self, func: &Symbol) {
        let iterators = &self.definition.iterators;
        let vars_in = |expr: &Expr| {
            let mentioned = (0..iterators.len()).filter(|var| expr.mentions(&iterators[*var].symbol));
            mentioned.fold(VarSet::EMPTY, |all, var| all | VarSet::only(var))
        };
        let endless = self.vars().filter(|var| !self.is_pure(*var) && self.ranges[*var].extent >= ENDLESS_EXTENT);
        let endless: Vec<_> = endless.collect();
        self.is_endless = self.definition.predicate.is_some() && !endless.is_empty();
        for test in self.definition.predicate.iter().flat_map(conjuncts) {
            if let (Op::Lt, [var, limit]) = test.parts()
                && let Some(var) = iterators.iter().position(|iterator| var.as_var() == Some(&iterator.symbol))
                && endless.contains(&var)
                && !limit.has(Traits::READ)
            {
                self.ragged |= vars_in(limit);
                self.ranges[var] = Span { extent: TRIANGLE_EXTENT, is_fixed: false, ..self.ranges[var] };
            }
            if !test.has(Traits::READ) {
                continue;
            }
            let mut with_data = VarSet::EMPTY;
            test.visit(|node| {
                with_data |= if matches!(node.op(), Op::Call { .. }) { vars_in(node) } else { VarSet::EMPTY };
                node.has(Traits::READ)
            });
            let reads_itself = calls_in([&test]).contains(func);
            for var in (0..iterators.len()).filter(|var| self.dims[*var].is_none() && !with_data.contains(*var)) {
                let is_compared = matches!(test.op(), Op::Lt | Op::Le) && vars_in(&test).contains(var);
                let assumed = match (reads_itself, is_compared) {
                    (true, _) => EARLY_EXIT_EXTENT,
                    (false, true) => RAGGED_EXTENT,
                    (false, false) => continue,
                };
                self.ends_early |= reads_itself;
                self.ragged |= if reads_itself { VarSet::EMPTY } else { with_data };
                let range = &mut self.ranges[var];
                *range = Span { min: range.min.max(0), extent: range.extent.min(assumed), is_fixed: false, ..*range };
            }
        }
    }
}
