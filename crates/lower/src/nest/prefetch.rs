//! Prefetches: touches one element in each cache line of what a later iteration will read.
//!
//! ```text
//! prefetch(in, y, y, 2)    opens the loop over y with    for i in 0..ceil(w / 16) { prefetch in[16 * i, y + 2] }
//! ```

use kallitype_arith::{add, scale};
use kallitype_ir::{Expr, Stmt};
use kallitype_lang::plan::{self, Prefetch, StageId};

use super::builder::{Builder, CACHE_LINE_BYTES};
use super::built::Executed;
use crate::exprs::{extent, index_var};

impl Builder<'_> {
    /// The prefetches that open the body of `nest`, one iteration of which runs `executed`.
    pub(super) fn prefetches(&mut self, nest: &plan::Loop, executed: &[Executed]) -> Vec<Stmt> {
        let mut body = Vec::new();
        for (stage, axis) in &nest.axes {
            for prefetch in self.plan.stages[stage.0].prefetches.iter().filter(|prefetch| prefetch.at == *axis) {
                body.extend(self.prefetch(*stage, prefetch, executed).into_iter().flatten());
            }
        }
        body
    }

    /// Gives nothing where there is nothing to fetch yet, as when the source is stored inside the loop.
    fn prefetch(&mut self, stage: StageId, prefetch: &Prefetch, executed: &[Executed]) -> Option<Vec<Stmt>> {
        let id = *self.algorithm.callees.get(&prefetch.source)?;
        let source = &self.algorithm.sources[id];
        let (_, from) = self.running.get(&stage)?.axes.iter().find(|(axis, _)| *axis == prefetch.from)?.clone();
        if source.argument.is_none() && !self.storage.contains_key(&id) {
            return None;
        }
        let region = self.touched(id, executed).ok()??;
        let ahead = [(from.clone(), add(&index_var(&from), &self.index(&prefetch.offset)))];
        let func = self.plan.funcs.get(id);
        let order: Vec<usize> = func.map_or_else(
            || (0..region.len()).collect(),
            |func| func.storage.iter().map(|storage| storage.dim).collect(),
        );

        let mut body = Vec::new();
        for (buffer, ty) in source.buffers.iter().zip(source.types.iter().copied()) {
            let mut index = vec![Expr::index(0); region.len()];
            let mut loops = Vec::new();
            for (place, dim) in order.iter().enumerate().rev() {
                let step = if place == 0 { CACHE_LINE_BYTES / ty.bytes() as i64 } else { 1 };
                let [min, size] =
                    [region[*dim].min.clone(), extent(&region[*dim])].map(|end| self.cx.arith.substitute(&end, &ahead));
                let var = self.cx.symbols.fresh("prefetch");
                index[*dim] = add(&min, &scale(&index_var(&var), step));
                loops.push((var, self.cx.arith.div_up(&size, &Expr::index(step))));
            }
            let mut nest = Stmt::Prefetch { buffer: buffer.clone(), ty, index };
            for (var, end) in loops.into_iter().rev() {
                nest = Stmt::serial(&var, &Expr::index(0), &end, vec![nest]);
            }
            body.push(nest);
        }
        Some(body)
    }
}
