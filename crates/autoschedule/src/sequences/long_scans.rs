//! Splits a scan into independent blocks, where there are too few such scans to fill the machine.

use kallitype_ir::Result;
use kallitype_lang::algorithm::Func;
use kallitype_lang::plan::Tail;
use kallitype_lang::schedule::{Directive, LoopLevel, LoopVar};

use super::slices::lanes_for;
use crate::analysis::{Graph, Node, NodeId, ceil_div, points};
use crate::machine::Machine;
use crate::writer::Writer;

const GUARD: Option<Tail> = Some(Tail::GuardWithIf);

/// The terms are read twice, so it takes this many cores for each scan to gain.
const CPU_MIN_CORES_PER_SCAN: f64 = 4.0;
const CPU_MIN_BLOCK: i64 = 1 << 14;
const CPU_BLOCKS_PER_CORE: i64 = 4;
/// With this many scans for each multiprocessor, a thread takes a whole one.
const GPU_ENOUGH_SCANS: f64 = 256.0;
/// A thread's block is one cache line of 32-bit values.
const GPU_BLOCK: i64 = 32;
const GPU_MIN_BLOCKS: i64 = 8;
const GPU_MIN_POINTS: f64 = 1024.0;
const GPU_THREADS: i64 = 128;

pub struct LongScan<'a> {
    node: &'a Node,
    machine: &'a Machine,
    dim: usize,
    block: i64,
}

impl<'a> LongScan<'a> {
    pub fn of(graph: &'a Graph, machine: &'a Machine, id: NodeId) -> Option<Self> {
        let node = &graph.nodes[id];
        let [dim] = node.recurrence.as_ref()?.order[..] else { return None };
        node.stages[0].freedom.scan?;
        let length = node.region[dim].extent;
        let scans = points(&node.region) / length as f64;
        let block = if machine.has_gpu() {
            let is_long = length >= GPU_MIN_BLOCKS * GPU_BLOCK && !is_one_threads_work(node, machine);
            (scans < GPU_ENOUGH_SCANS * machine.cores && is_long).then_some(GPU_BLOCK)?
        } else {
            let blocks = (CPU_BLOCKS_PER_CORE * machine.cores as i64).min(length / CPU_MIN_BLOCK);
            let is_innermost = node.order.iter().find(|other| node.region[**other].extent > 1) == Some(&dim);
            let is_worthwhile = machine.cores.min(blocks as f64) >= CPU_MIN_CORES_PER_SCAN * scans && is_innermost;
            is_worthwhile.then(|| ceil_div(length, blocks * CPU_MIN_BLOCK) * CPU_MIN_BLOCK)?
        };
        Some(Self { node, machine, dim, block })
    }

    /// Its totals and its carry are left to be scheduled.
    pub fn write(&self, func: &Func, writer: &mut Writer) -> Result<()> {
        let mut stage = writer.stage(func, 0);
        let within = stage.split_scan(&self.node.var(self.dim), self.block)?;
        if !self.node.is_output {
            stage.apply(Directive::ComputeAt(LoopLevel::Root))?;
        }
        let blocks: Vec<LoopVar> = self.node.order.iter().map(|dim| self.node.var(*dim)).collect();
        if self.machine.has_gpu() {
            let threads = stage.split(&blocks[0], "t", GPU_THREADS, GUARD)?;
            stage.reorder(&[&[within, threads.clone()], &blocks])?;
            let blocks = vec![stage.fuse(&blocks, "blocks")?];
            stage.apply(Directive::Gpu { blocks, threads: vec![threads], api: None })?;
        } else {
            stage.reorder(&[std::slice::from_ref(&within), &blocks])?;
            let lanes = stage.split(&within, "v", lanes_for(self.node, self.machine), GUARD)?;
            stage.vectorize(&lanes)?;
            let var = stage.fuse(&blocks, "task")?;
            stage.apply(Directive::Parallel { var, factor: None, tail: None })?;
        }
        writer.set_reason(func, format!("a scan in independent blocks of {}", self.block));
        writer.by_rule.push(func.symbol().clone());
        Ok(())
    }
}

/// Whether a thread of a GPU goes through all of it in less time than two more kernels take to launch.
pub fn is_one_threads_work(node: &Node, machine: &Machine) -> bool {
    machine.has_gpu() && points(&node.region) < GPU_MIN_POINTS
}
