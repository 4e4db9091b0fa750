//! Iterations, loops at a point, and the standard library.

use std::sync::Arc;

use kallitype_front::enums::{Filter, Interpolation, Routine, Statistic};
use kallitype_front::library::{self, Arguments};
use kallitype_front::loops::{Steps, WhileLoop};
use kallitype_front::{Func, Range};
use kallitype_ir::{Expr, Result};
use kallitype_lang::algorithm::RDom;
use kallitype_lang::ops::Operand;
use kallitype_lang::schedule::Producer;

use crate::convert::objects;
use crate::export::functions;

objects! {
    Arc<Steps>: "kallitype_steps", "Steps";
    Arc<WhileLoop>: "kallitype_while_loop", "while loop";
}

functions!(
    fn kallitype_new_steps(caller: Program, count: Operand) -> Result<Arc<Steps>> {
        Steps::new(&count, caller).map(Arc::new)
    }

    fn kallitype_steps_index(_: Program, steps: Arc<Steps>) -> Expr {
        steps.index()
    }

    /// Without `has_region`, that of an input serves.
    fn kallitype_steps_carry(
        caller: Program,
        steps: Arc<Steps>,
        start: Producer,
        has_region: bool,
        region: Vec<Range>,
    ) -> Result<Func> {
        steps.carry(&start, has_region.then_some(&region), caller)
    }

    /// `until` may be null.
    fn kallitype_steps_finish(
        _: Program,
        steps: Arc<Steps>,
        afters: Vec<Func>,
        until: Option<Operand>,
    ) -> Result<Vec<Func>> {
        steps.finish(&afters, until.map(|until| until.expr()).as_ref())
    }

    fn kallitype_new_while_loop(caller: Program, start: Vec<Operand>) -> Result<Arc<WhileLoop>> {
        WhileLoop::new(&start, caller).map(Arc::new)
    }

    fn kallitype_while_loop_values(_: Program, open: Arc<WhileLoop>) -> Vec<Expr> {
        open.values()
    }

    fn kallitype_while_loop_finish(
        caller: Program,
        open: Arc<WhileLoop>,
        condition: Operand,
        next: Vec<Operand>,
        limit: Operand,
    ) -> Result<Vec<Expr>> {
        open.finish(&condition, &next, &limit, caller)
    }

    /// The domain may be null.
    fn kallitype_statistic(caller: Program, kind: Statistic, domain: Option<RDom>, term: Operand) -> Result<Expr> {
        library::statistic(kind, domain.as_ref(), &term, caller)
    }

    fn kallitype_interpolate(
        caller: Program,
        source: Producer,
        place: Vec<Operand>,
        method: Interpolation,
    ) -> Result<Expr> {
        library::interpolate(&source, &place, method, caller)
    }

    fn kallitype_apply_routine(_: Program, routine: Routine, values: Vec<Operand>) -> Result<Vec<Expr>> {
        routine.apply(&values)
    }

    fn kallitype_apply_filter(
        caller: Program,
        filter: Filter,
        sources: Vec<Producer>,
        dims: Vec<usize>,
        numbers: Vec<Operand>,
        method: Interpolation,
    ) -> Result<Vec<Func>> {
        filter.apply(&Arguments { sources, dims, numbers, method }, caller)
    }
);
