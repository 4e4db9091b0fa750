//! On CUDA, a long reduction down the columns of an array, as in a vector times a matrix.
//!
//! A thread for each column would leave most of the card idle, and each would wait for one small load at a time. So the
//! rows are cut into strips, and a thread takes a vector of columns down one strip. The search merges the strips.

use kallitype_ir::Result;
use kallitype_lang::algorithm::{Func, MAX_RANK};
use kallitype_lang::schedule::{Directive, LoopLevel, LoopVar, Schedules};

use super::formulas::{is_dense_along, narrowest_bytes, unshared_reads};
use super::kernel::{GUARD, Kernel, VECTOR_BYTES, func_of};
use crate::analysis::{Graph, Node, NodeId, ceil_div, points};
use crate::writer::loop_of;

/// With fewer, there would be so many strips that merging them takes as long.
const MIN_COLUMNS: f64 = 2048.0;
const MIN_STEPS_IN_A_STRIP: f64 = 16.0;
const THREADS_PER_MULTIPROCESSOR: f64 = 512.0;
const THREADS: i64 = 128;
const MOST_LANES: i64 = 8;
/// A thread loads so many vectors before it waits for any.
const UNROLLED: i64 = 8;

/// How threads share out the columns.
struct Across {
    /// Innermost first.
    loops: Vec<LoopVar>,
    lanes: i64,
}

pub fn schedule(kernel: &mut Kernel<'_>, graph: &Graph, id: NodeId) -> Result<bool> {
    let node = &graph.nodes[id];
    let update = &node.stages[1];
    let columns = points(&node.region);
    let terms = points(&update.ranges);
    let all_threads = THREADS_PER_MULTIPROCESSOR * kernel.rules.machine.cores;
    // So the partial results are too few for this rule to take them again.
    let is_large = terms >= 2.0 * all_threads * MOST_LANES as f64 && columns >= MIN_COLUMNS;
    if !is_large || !update.freedom.is_associative || node.rank() == MAX_RANK {
        return Ok(false);
    }
    let Some(mut across) = Across::of(kernel, graph, node) else { return Ok(false) };
    let mut reductions = update.reductions();
    let outer = reductions.next_back().expect("it is a reduction");
    let mut steps: Vec<LoopVar> = reductions.map(|var| loop_of(update, var)).collect();
    let strips = (all_threads * across.lanes as f64 / columns).min(terms / columns / MIN_STEPS_IN_A_STRIP) as i64;
    if strips.min(update.ranges[outer].extent) < 2 {
        return Ok(false);
    }

    let strip = kernel.writer.labelled_loop("strip", false);
    let length = ceil_div(update.ranges[outer].extent, strips);
    let length = if steps.is_empty() { ceil_div(length, UNROLLED) * UNROLLED } else { length };
    let outer_loop = loop_of(update, outer);
    let mut stage = kernel.stage(node, 1);
    steps.push(stage.split(&outer_loop, "s", length, GUARD)?);
    let partial = stage.rfactor(&[(outer_loop, strip.clone())])?;
    across.loops.push(strip);
    let thread = across.write_kernel(kernel, &partial)?;
    across.write_thread(kernel, &partial, thread, &steps)?;
    kernel.keep(&partial, format!("in registers, for {} columns of {}", across.lanes, func_of(node).name()));
    Ok(true)
}

impl Across {
    fn of(kernel: &Kernel<'_>, graph: &Graph, node: &Node) -> Option<Self> {
        unshared_reads(graph, &kernel.user, node).into_iter().find_map(|read| {
            let source = graph.node_of(read.op().symbol()?);
            let dense = (0..node.rank()).find(|dim| is_dense_along(graph, &read, &node.args[*dim]))?;
            let widest = (VECTOR_BYTES / narrowest_bytes(graph, source)).min(MOST_LANES);
            let others = node.order.iter().copied().filter(|dim| *dim != dense);
            let loops = [dense].into_iter().chain(others).map(|dim| node.var(dim)).collect();
            let extent = node.region[dense].extent;
            (extent >= 2 * widest).then(|| Self { loops, lanes: kallitype_arith::gcd(widest, extent) })
        })
    }

    /// Gives the partial results a wrapper that has the grid, and gives its loop over threads.
    fn write_kernel(&self, kernel: &mut Kernel<'_>, partial: &Func) -> Result<LoopLevel> {
        let host = kernel.writer.schedule.wrap(partial, &[], kernel.writer.location.clone())?;
        let mut stage = kernel.writer.stage(&host, 0);
        stage.apply(Directive::ComputeAt(LoopLevel::Root))?;
        stage.store_innermost(&self.loops.iter().collect::<Vec<_>>())?;
        stage.reorder(&[&self.loops])?;
        let lanes = stage.split(&self.loops[0], "v", self.lanes, GUARD)?;
        stage.vectorize(&lanes)?;
        let block = stage.fuse(&self.loops, "block")?;
        let thread = stage.split(&block, "t", THREADS, GUARD)?;
        stage.apply(Directive::Gpu { blocks: vec![block], threads: vec![thread.clone()], api: None })?;
        kernel.keep(&host, "at the root, with a thread for each strip of a few columns".into());
        Ok(LoopLevel::at(host.symbol(), thread))
    }

    /// `steps` are innermost first.
    fn write_thread(
        &self,
        kernel: &mut Kernel<'_>,
        partial: &Func,
        thread: LoopLevel,
        steps: &[LoopVar],
    ) -> Result<()> {
        let mut start = kernel.writer.stage(partial, 0);
        start.apply(Directive::ComputeAt(thread))?;
        start.store_innermost(&[&self.loops[0]])?;
        let lanes = start.split(&self.loops[0], "v", self.lanes, GUARD)?;
        start.vectorize(&lanes)?;

        let mut update = kernel.writer.stage(partial, 1);
        let lanes = update.split(&self.loops[0], "v", self.lanes, GUARD)?;
        update.vectorize(&lanes)?;
        let unrolled = update.split(&steps[0], "u", UNROLLED, GUARD)?;
        update.unroll(&unrolled)?;
        update.reorder(&[&[lanes, unrolled], steps, &self.loops])
    }
}
