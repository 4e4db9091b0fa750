//! Finds the rows of inputs and outputs that the next iteration of a loop over rows will touch for the first time.
//!
//! Stages that alternate on each row leave memory idle while the heavy one computes, and the processor idle while a
//! light one waits for memory. The rows found here are fetched during the heavy one; see [`crate::overlap`].

use kallitype_arith::{add, offset, sub};
use kallitype_ir::{Expr, Interval, Loop, LoopKind, LoopRole, Stmt, Symbol};
use kallitype_lang::plan;

use super::builder::Builder;
use super::built::Executed;
use crate::exprs::{Region, extent, index_var};

/// More rows than this would take too many registers and too much of the cache.
const MAX_ROWS: usize = 8;

struct NewRows {
    /// The outer coordinates of each.
    rows: Vec<Vec<Expr>>,
    /// Their innermost coordinates.
    span: Interval,
}

impl Builder<'_> {
    /// The hints that close the body of the innermost open loop, which ran `executed`.
    pub(super) fn lookahead(&mut self, nest: &plan::Loop, executed: &[Executed]) -> Vec<Stmt> {
        let on_host = self.loops.iter().all(|open| matches!(open.kind, LoopKind::Serial | LoopKind::Parallel));
        let has_own_hints = self.plan.stages.iter().any(|stage| !stage.prefetches.is_empty());
        let Some(open) = self.loops.last().filter(|open| open.kind == LoopKind::Serial && !open.is_single()) else {
            return Vec::new();
        };
        if !on_host || has_own_hints || nest.inside.computed.is_empty() {
            return Vec::new();
        }
        let var = open.var.clone();
        let mut hints = Vec::new();
        for (id, source) in self.algorithm.sources.iter().enumerate() {
            let Some(first) = source.argument else { continue };
            let Ok(Some(now)) = self.touched(id, executed) else { continue };
            let Some(NewRows { rows, span }) = self.next_rows(&now, &var) else { continue };
            for (at, buffer) in (first..).zip(&source.buffers) {
                let position = self.cx.symbols.fresh("ahead");
                let spans = &self.algorithm.arguments.shapes[at];
                let prefetch = |row: &Vec<Expr>| {
                    let coordinates = [add(&span.min, &index_var(&position))].into_iter().chain(row.iter().cloned());
                    let index = coordinates.zip(spans).map(|(coordinate, span)| sub(&coordinate, &span.min)).collect();
                    Stmt::Prefetch { buffer: buffer.clone(), ty: self.cx.module.buffers[at].ty, index }
                };
                let body = rows.iter().map(prefetch).collect();
                let along_row = Loop::new(&position, &Expr::index(0), &extent(&span), LoopKind::Serial, body);
                hints.push(Stmt::For(Loop { role: LoopRole::PrefetchHint, ..along_row }));
            }
        }
        hints
    }

    /// What the next iteration of `var` touches for the first time, if that is just a few long rows.
    fn next_rows(&mut self, now: &Region, var: &Symbol) -> Option<NewRows> {
        let arith = &mut self.cx.arith;
        let (span, outer) = now.split_first()?;
        let moves = |interval: &Interval| interval.min.mentions(var) || interval.max.mentions(var);
        if moves(span) || arith.constant_max(&extent(span)).is_some() || !outer.iter().any(moves) {
            return None;
        }
        let later = [(var.clone(), offset(&index_var(var), 1))];
        let mut rows = vec![Vec::new()];
        for interval in outer {
            let mut min = arith.substitute(&interval.min, &later);
            let max = arith.substitute(&interval.max, &later);
            if moves(interval) {
                min = arith.max(&min, &offset(&interval.max, 1));
            }
            let count = usize::try_from(arith.constant_max(&extent(&Interval { min, max: max.clone() }))?).ok()?;
            if rows.len() * count > MAX_ROWS {
                return None;
            }
            let extend =
                |row: &Vec<Expr>, back: usize| row.iter().cloned().chain([offset(&max, -(back as i64))]).collect();
            rows = rows.iter().flat_map(|row| (0..count).map(move |back| extend(row, back))).collect();
        }
        Some(NewRows { rows, span: span.clone() })
    }
}
