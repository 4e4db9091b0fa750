//! Reductions over rows of uneven length on a processor: lanes along each row, and many short tasks of rows.

use kallitype_ir::Result;
use kallitype_lang::algorithm::Func;
use kallitype_lang::plan::Tail;
use kallitype_lang::schedule::{Directive, LoopLevel, LoopVar};

use super::slices::{MIN_SIDE, MIN_TASK_OPERATIONS, lanes_for};
use crate::analysis::{Graph, Node, NodeId, Stage, VarId};
use crate::machine::Machine;
use crate::writer::{StageWriter, Writer, loop_of};

const GUARD: Option<Tail> = Some(Tail::GuardWithIf);

/// With this many, the cores end at about the same time even if some rows are far longer than most.
const TASKS_PER_CORE: f64 = 32.0;

pub struct Rows<'a> {
    node: &'a Node,
    update: &'a Stage,
    machine: &'a Machine,
    /// The reduction variable that has the lanes.
    along: VarId,
}

impl<'a> Rows<'a> {
    pub fn of(graph: &'a Graph, machine: &'a Machine, id: NodeId) -> Option<Self> {
        let node = &graph.nodes[id];
        let [_, update] = &node.stages[..] else { return None };
        let along = update.reductions().next().filter(|_| !update.ragged.is_empty() && !update.ends_early)?;
        let is_whole_row = |dim: usize| update.vars().any(|var| update.is_pure(var) && update.dims[var] == Some(dim));
        let has_other_lanes = update.vars().any(|var| {
            update.dims[var] == node.order.first().copied()
                && !update.ragged.contains(var)
                && update.ranges[var].extent >= MIN_SIDE
        });
        let has_masks = update.work.accesses().all(|access| machine.masks(access.element_bytes));
        let fits = update.freedom.is_commutative && (0..node.rank()).all(is_whole_row) && !has_other_lanes;
        (fits && has_masks && !machine.has_gpu()).then_some(Self { node, update, machine, along })
    }

    pub fn write(&self, func: &Func, is_placed: bool, writer: &mut Writer) -> Result<()> {
        let lanes = lanes_for(self.node, self.machine);
        let lane = writer.labelled_loop("lane", false);
        let rows: Vec<LoopVar> = self.node.order.iter().map(|dim| self.node.var(*dim)).collect();

        let mut update = writer.stage(func, 1);
        let merged = update.split(&loop_of(self.update, self.along), "l", lanes, GUARD)?;
        let partial = update.rfactor(&[(merged.clone(), lane.clone())])?;
        if self.update.freedom.has_atomics {
            update.apply(Directive::Atomic { trusted: false })?;
            update.vectorize(&merged)?;
        }
        let row = update.split(&rows[0], "one", 1, GUARD)?;
        update.reorder(&[&[merged, row.clone()], &rows])?;
        self.share_out(&rows, self.update, 1, &mut update)?;

        let mut start = writer.stage(func, 0);
        if !self.node.is_output && !is_placed {
            start.apply(Directive::ComputeAt(LoopLevel::Root))?;
        }
        let vector = start.split(&rows[0], "v", lanes, GUARD)?;
        start.vectorize(&vector)?;
        start.reorder(&[&[vector], &rows])?;
        self.share_out(&rows, &self.node.stages[0], lanes, &mut start)?;

        writer.stage(&partial, 0).apply(Directive::ComputeAt(LoopLevel::at(func.symbol(), row)))?;
        let steps: Vec<LoopVar> = self.update.reductions().map(|var| loop_of(self.update, var)).collect();
        for (index, steps) in [&[], &steps[..]].into_iter().enumerate() {
            let mut stage = writer.stage(&partial, index);
            stage.reorder(&[std::slice::from_ref(&lane), steps, &rows])?;
            stage.vectorize(&lane)?;
        }
        writer.set_reason(func, "rows of uneven length, in many short tasks".into());
        writer.set_reason(&partial, format!("one result for each of the {lanes} lanes along a row"));
        writer.by_rule.extend([func, &partial].map(|each| each.symbol().clone()));
        Ok(())
    }

    /// Makes tasks of `rows`, which take so many points `at_once`.
    fn share_out(&self, rows: &[LoopVar], stage: &Stage, at_once: i64, writer: &mut StageWriter<'_>) -> Result<()> {
        let iterations = crate::analysis::points(&self.node.region) / at_once as f64;
        let tasks =
            (stage.operations() / at_once as f64 / MIN_TASK_OPERATIONS).min(TASKS_PER_CORE * self.machine.cores);
        if tasks < 2.0 || self.machine.cores == 1.0 {
            return Ok(());
        }
        let task = writer.fuse(rows, "task")?;
        writer.split(&task, "i", (iterations / tasks).ceil() as i64, GUARD)?;
        writer.apply(Directive::Parallel { var: task, factor: None, tail: None })
    }
}
