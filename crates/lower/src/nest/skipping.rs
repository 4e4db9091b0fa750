//! Leaves out work that can have no effect: stages that are not needed, and iterations that change nothing.
//!
//! ```text
//! compute f;  for r in 0..n { out[0] = select(r < 3 && use_f, out[0] + f[r], out[0]) }
//! ```
//!
//! becomes
//!
//! ```text
//! if use_f { compute f };  for r in 0..n { if r < 3 { ... } }
//! ```
//!
//! and the simplifier then turns the second test into the bounds of its loop.

use kallitype_ir::{Expr, LoopKind, Stmt, Type};
use kallitype_lang::plan::{self, FuncId, Node, StageId};

use super::builder::{Builder, NamedLoop};
use super::built::Built;
use super::patches::meets;
use super::tree::visit;
use crate::conditions::case_of;
use crate::exprs::index_var;
use crate::prepare::{SourceId, covers};

/// A loop this short is better unrolled than trimmed.
const SHORT_LOOP: i64 = 16;

impl Builder<'_> {
    /// Makes all the loops of a stage, which are `built` from `contents`, run only if they are of use.
    pub(super) fn only_if_useful(&mut self, id: StageId, contents: &[Node], mut built: Built) -> Built {
        let stage = &self.plan.stages[id.0];
        let func = stage.func.0;
        let definition = self.definition_of(id);
        let region = self.regions[&func][stage.definition].clone();

        // The zeros of a Func that starts as `undef` are of no use if its updates fill all that is needed of it.
        let first_writes = &self.algorithm.sources[func].first_writes;
        if stage.definition == 0 && !first_writes.is_empty() && has_only_points_of(contents, id) {
            let is_overwritten = covers(&mut self.cx.arith, first_writes, &region);
            built.body = vec![Stmt::when(self.cx.arith.not(&is_overwritten), built.body)];
        }

        let must_meet = self.must_meet(definition, &region);
        if !must_meet.is_empty() && !self.computes_into_outer_storage(contents) {
            built.body = vec![Stmt::when(meets(&mut self.cx.arith, definition, &must_meet), built.body)];
            for executed in built.executed.iter_mut().filter(|executed| executed.func == func) {
                executed.must_meet.clone_from(&must_meet);
            }
        }
        self.only_if_needed(func, built)
    }

    pub(super) fn only_if_needed(&mut self, func: SourceId, mut built: Built) -> Built {
        if let Some(test) = self.data_tests.get(&func) {
            let if_used = Stmt::when(test.is_used.clone(), built.body);
            built.body = vec![Stmt::when(test.consumer_has_points.clone(), vec![if_used])];
        }
        let Some(is_needed) = self.is_needed.get(&func).filter(|condition| condition.as_bool() != Some(true)) else {
            return built;
        };
        let case = case_of(&mut self.cx.arith, is_needed);
        for executed in &mut built.executed {
            executed.case = self.cx.arith.and(&executed.case, &case);
        }
        // What is never needed has no storage to mention.
        built.body = if is_needed.as_bool() == Some(false) {
            Vec::new()
        } else {
            vec![Stmt::when(is_needed.clone(), built.body)]
        };
        built
    }

    /// A range of a loop's variable, as a condition, outside which no point inside the loop changes anything.
    pub(super) fn useful_iterations(&mut self, nest: &plan::Loop, variables: &NamedLoop) -> Expr {
        let mut is_useful = Expr::bool(true);
        let [(stage, _)] = nest.axes[..] else { return is_useful };
        let Some(running) = self.running.get(&stage).filter(|running| !running.has_effect.forms.is_empty()) else {
            return is_useful;
        };
        let is_long = variables.end.as_i64().is_none_or(|extent| extent > SHORT_LOOP);
        let has_free_bounds =
            matches!(nest.kind, LoopKind::Serial | LoopKind::Parallel) && variables.bindings.is_empty();
        if !is_long || !has_free_bounds || self.computes_into_outer_storage(&nest.inside.body) {
            return is_useful;
        }
        let mut has_effect = running.has_effect.clone();
        for (inner, range) in running.loops.iter().rev().take_while(|(symbol, _)| *symbol != variables.var) {
            has_effect = has_effect.without(inner, range);
        }
        let var = index_var(&variables.var);
        for form in has_effect.forms {
            let mut moving = form.terms.iter().filter(|(atom, _)| atom.newest() >= variables.var.id());
            if moving.next().is_some_and(|(atom, _)| *atom == var) && moving.next().is_none() {
                let test = self.cx.arith.not_above_zero(form, Type::INDEX);
                is_useful = self.cx.arith.and(&is_useful, &test);
            }
        }
        is_useful
    }

    /// Whether `contents` computes a Func that is stored further out. If that slides, every iteration must run.
    pub(super) fn computes_into_outer_storage(&self, contents: &[Node]) -> bool {
        self.computes_others_into_outer_storage(contents, &[])
    }

    /// The same, for the Funcs other than `own`.
    pub(super) fn computes_others_into_outer_storage(&self, contents: &[Node], own: &[FuncId]) -> bool {
        let mut found = false;
        visit(contents, &mut |node| {
            if let Node::Point(stage) = node {
                let func = self.plan.stages[stage.0].func;
                let is_other = !self.regions.contains_key(&func.0) && !own.contains(&func);
                found |= is_other && self.storage.contains_key(&func.0);
            }
        });
        found
    }
}

fn has_only_points_of(contents: &[Node], stage: StageId) -> bool {
    let mut is_alone = true;
    visit(contents, &mut |node| is_alone &= !matches!(node, Node::Point(other) if *other != stage));
    is_alone
}
