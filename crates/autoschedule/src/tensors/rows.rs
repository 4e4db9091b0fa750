//! Reductions along rows, and what uses them, as in a softmax or a normalisation.
//!
//! The threads along a row go through it once for each reduction, and then for the host. Only the first pass goes to
//! memory: the others find the row in the threads' registers if it is short, and otherwise in a cache.

use kallitype_ir::{Expr, Op, Result, Symbol, Traits};
use kallitype_lang::schedule::{Directive, LoopLevel, LoopVar};

use super::formulas::{
    Groups, callers, calls_to, can_move, is_dense_along, is_pure, is_reduction, narrowest_bytes, unshared_reads,
};
use super::fusion::{Fusion, fusions};
use super::kernel::{GUARD, Kernel, VECTOR_BYTES, func_of};
use crate::analysis::{Graph, Node, NodeId, ceil_div, ceil_power_of_two, points};
use crate::writer::{StageWriter, loop_of};

const MIN_LENGTH: i64 = 32;
/// A thread loads so many before it waits for any.
const VECTORS_OF_A_THREAD: i64 = 4;
/// How often a row may be reduced, on average, where a clamp leads to it again.
const MOST_REPEATS: f64 = 1.5;
const MOST_UNROLLED: i64 = 16;
const THREADS: std::ops::RangeInclusive<i64> = 128..=1024;

/// How the threads of a block go through a row.
#[derive(Clone, Copy)]
struct Pass {
    lanes: i64,
    threads: i64,
    unrolled: i64,
}

pub fn schedule(kernel: &mut Kernel<'_>, graph: &Graph, first: NodeId) -> Result<bool> {
    let node = &graph.nodes[first];
    let has_same_rows = |id: NodeId| graph.nodes[id].args == node.args && runs_along_rows(kernel, graph, id);
    if !has_same_rows(first) || points(&node.region) < kernel.rules.machine.cores / 2.0 {
        return Ok(false);
    }
    let mut candidates = fusions(graph, &kernel.user, first, &has_same_rows).into_iter().rev();
    let found = candidates.find_map(|mut fusion| {
        add_siblings(kernel, graph, &mut fusion, &has_same_rows);
        rows_of_host(graph, &fusion, &node.args).map(|rows| (fusion, rows))
    });
    let Some((fusion, rows)) = found else {
        return Ok(has_narrow_elements(graph, first) && can_move(node) && node.rank() > 0 && kernel.wrap(node)?);
    };
    let host = &graph.nodes[fusion.host];
    let reductions: Vec<&Node> =
        fusion.inside.iter().map(|id| &graph.nodes[*id]).filter(|it| it.has_updates()).collect();
    let along: Vec<usize> = host.order.iter().copied().filter(|dim| rows.iter().all(|row| row.dim != *dim)).collect();
    let has_groups = rows.iter().any(|row| row.size > 1);
    if (has_groups || !along.is_empty()) && along.first() != host.order.first() || rows.is_empty() {
        return Ok(false);
    }

    let update = &node.stages[1];
    let inner = update.reductions().next().expect("it is a reduction");
    let widest = VECTOR_BYTES / element_bytes(graph, first).max(2);
    let lanes = kallitype_arith::gcd(widest, update.ranges[inner].extent);
    let threads = ceil_power_of_two(ceil_div(length(node), widest * VECTORS_OF_A_THREAD));
    let threads = threads.clamp(8, *THREADS.end());
    let pass = Pass { lanes, threads, unrolled: ceil_div(length(node), lanes * threads).min(MOST_UNROLLED) };
    let rows_in_a_block = (THREADS.start() / threads).max(1);

    // With a constant length, only the last of a thread's vectors is tested.
    for var in update.reductions() {
        kernel.expect_length(graph, node, var)?;
    }
    for dim in &along {
        kernel.expect_output_extent(graph, host, *dim)?;
    }
    let groups = || rows.iter().filter(|row| row.size > 1);
    for row in groups() {
        kernel.expect_output_from_zero(host, row.dim)?;
    }
    kernel.at_root(host)?;
    let mut stage = kernel.stage(host, 0);
    let mut along: Vec<LoopVar> = along.into_iter().map(|dim| host.var(dim)).collect();
    for row in groups() {
        along.push(stage.split(&host.var(row.dim), "g", row.size, GUARD)?);
    }
    let rows: Vec<LoopVar> = rows.iter().map(|row| host.var(row.dim)).collect();
    stage.reorder(&[&along, &rows])?;
    let block = stage.fuse(&rows, "block")?;
    let row = stage.split(&block, "i", rows_in_a_block, GUARD)?;
    if !along.is_empty() {
        pass.write(&along, &mut stage)?;
    }
    stage.apply(Directive::Gpu { blocks: Vec::new(), threads: vec![row.clone()], api: None })?;
    stage.apply(Directive::Gpu { blocks: vec![block], threads: Vec::new(), api: None })?;
    kernel.inline_formulas(graph, &fusion);
    kernel.keep(func_of(host), format!("one kernel, with {threads} threads along each row"));
    for reduction in reductions {
        let update = &reduction.stages[1];
        kernel.stage(reduction, 0).apply(Directive::ComputeAt(LoopLevel::at(func_of(host).symbol(), row.clone())))?;
        let mut stage = kernel.stage(reduction, 1);
        stage.apply(Directive::Atomic { trusted: false })?;
        pass.write(&update.reductions().map(|var| loop_of(update, var)).collect::<Vec<_>>(), &mut stage)?;
        kernel.keep(func_of(reduction), "each thread's part of a row, and then shuffles".into());
    }
    Ok(true)
}

impl Pass {
    /// `loops` are innermost first.
    fn write(self, loops: &[LoopVar], stage: &mut StageWriter<'_>) -> Result<()> {
        let lanes = stage.split(&loops[0], "v", self.lanes, GUARD)?;
        stage.vectorize(&lanes)?;
        let turns = stage.fuse(loops, "turn")?;
        let threads = stage.split(&turns, "t", self.threads, GUARD)?;
        let unrolled = stage.split(&turns, "u", self.unrolled, GUARD)?;
        stage.unroll(&unrolled)?;
        stage.reorder(&[&[lanes, unrolled, turns, threads.clone()]])?;
        stage.apply(Directive::Gpu { blocks: Vec::new(), threads: vec![threads], api: None })
    }
}

fn length(node: &Node) -> i64 {
    let update = &node.stages[1];
    update.reductions().map(|var| update.ranges[var].extent).fold(1, i64::saturating_mul)
}

/// A thread of the search's schedules loads one element at a time, which is then too little to keep the memory busy.
fn has_narrow_elements(graph: &Graph, id: NodeId) -> bool {
    element_bytes(graph, id) < 4
}

/// The narrowest that a reduction reads.
fn element_bytes(graph: &Graph, id: NodeId) -> i64 {
    let sources = graph.nodes[id].stages[1].work.reads_of_others(id);
    sources.map(|read| narrowest_bytes(graph, read.source)).min().unwrap_or(4)
}

/// Whether threads can share out a reduction, and each point of it has terms of its own that lie side by side.
fn runs_along_rows(kernel: &Kernel<'_>, graph: &Graph, id: NodeId) -> bool {
    let node = &graph.nodes[id];
    if !is_reduction(graph, &kernel.user, id) || !node.stages[1].can_be_atomic() || length(node) < MIN_LENGTH {
        return false;
    }
    let update = &node.stages[1];
    let inner = &update.definition.iterators[update.reductions().next().expect("it is a reduction")].symbol;
    let reads = unshared_reads(graph, &kernel.user, node);
    reads.iter().any(|read| is_dense_along(graph, read, inner))
}

/// Brings in the reductions of the same rows that only the kernel uses, as a mean of squares beside a mean.
fn add_siblings(kernel: &Kernel<'_>, graph: &Graph, fusion: &mut Fusion, has_same_rows: &dyn Fn(NodeId) -> bool) {
    let first = fusion.inside[0];
    for id in (0..fusion.host).rev().filter(|id| graph.nodes[*id].func().is_some() && can_move(&graph.nodes[*id])) {
        let users = callers(graph, id);
        let is_private = !users.is_empty() && users.iter().all(|it| *it == fusion.host || fusion.inside.contains(it));
        let is_of_a_row = is_pure(graph, &kernel.user, id) && graph.nodes[id].args == graph.nodes[first].args;
        if is_private && !fusion.inside.contains(&id) && (is_of_a_row || has_same_rows(id)) {
            fusion.inside.push(id);
        }
    }
}

/// The dimensions of the host that say which row it uses, in the order that it has in memory. There are none unless
/// each Func of the kernel uses the reductions of only one row, and the search would do worse.
/// `args` are those of the reductions.
fn rows_of_host(graph: &Graph, fusion: &Fusion, args: &[Symbol]) -> Option<Vec<Groups>> {
    let host = &graph.nodes[fusion.host];
    let reductions: Vec<&Node> =
        fusion.inside.iter().map(|id| &graph.nodes[*id]).filter(|it| it.has_updates()).collect();
    let uses_by = |user: &Node| {
        let mut uses = Vec::new();
        for expr in user.stages.iter().flat_map(|stage| stage.definition.exprs()) {
            let formula = fusion.written_out(graph, expr);
            uses.extend(reductions.iter().flat_map(|it| calls_to(&formula, func_of(it).symbol())));
        }
        uses
    };
    let is_own_row = |call: &Expr| call.args().iter().map(Expr::as_var).eq(args.iter().map(Some));
    let uses = uses_by(host);
    let site = uses.first()?.args();
    if !reductions.iter().all(|it| uses_by(it).iter().all(is_own_row)) || uses.iter().any(|it| it.args() != site) {
        return None;
    }

    let alone = |at: &Expr| Some(Groups { dim: clamped_dim(at, &host.args)?, size: 1 });
    let row_dim = |at: &Expr| Groups::counted_by(at, &host.args).or_else(|| alone(at));
    let mut rows: Vec<Groups> = site.iter().map(row_dim).collect::<Option<_>>()?;
    rows.sort_by_key(|row| host.depth(row.dim));
    let host_rows: f64 = rows.iter().map(|row| ceil_div(host.region[row.dim].extent, row.size) as f64).product();
    if host_rows > MOST_REPEATS * points(&reductions[0].region) {
        return None;
    }
    let are_distinct = rows.windows(2).all(|pair| pair[0].dim != pair[1].dim);
    let is_used_again = reductions.len() > 1 || host.rank() > rows.len();
    (are_distinct && (is_used_again || has_narrow_elements(graph, fusion.inside[0]))).then_some(rows)
}

/// Which of `args` a coordinate is, apart from any limits that do not vary, such as a gradient puts on its regions.
fn clamped_dim(coordinate: &Expr, args: &[Symbol]) -> Option<usize> {
    let is_fixed = |limit: &Expr| !limit.has(Traits::READ) && !args.iter().any(|arg| limit.mentions(arg));
    match coordinate.parts() {
        (Op::Min | Op::Max, [inner, limit] | [limit, inner]) if is_fixed(limit) => clamped_dim(inner, args),
        (Op::Likely, [inner]) => clamped_dim(inner, args),
        _ => args.iter().position(|arg| Some(arg) == coordinate.as_var()),
    }
}
