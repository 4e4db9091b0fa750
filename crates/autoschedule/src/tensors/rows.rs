//! Reductions along rows, and what uses them, as in a softmax or a normalisation.
//!
//! The threads along a row go through it once for each reduction, and then for the host. Only the first pass goes to
//! memory: the others find the row in the threads' registers if it is short, and otherwise in a cache.

use kallitype_ir::{Expr, Result, Symbol};
use kallitype_lang::schedule::{Directive, LoopLevel, LoopVar};

use super::formulas::{callers, calls_to, can_move, is_dense_along, is_pure, is_reduction, term_of, written_out};
use super::fusion::{Fusion, fusions};
use super::kernel::{GUARD, Kernel, func_of};
use crate::analysis::{Graph, Node, NodeId, ceil_div, points};
use crate::writer::{StageWriter, loop_of};

const MIN_LENGTH: i64 = 32;
const VECTOR_BYTES: i64 = 16;
/// A thread loads so many before it waits for any.
const VECTORS_OF_A_THREAD: i64 = 4;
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
        keeps_rows_apart(graph, &fusion, &node.args).then_some(fusion)
    });
    let Some(fusion) = found else { return Ok(false) };
    let host = &graph.nodes[fusion.host];
    let reductions: Vec<&Node> =
        fusion.inside.iter().map(|id| &graph.nodes[*id]).filter(|it| it.has_updates()).collect();
    let (rows, along): (Vec<usize>, Vec<usize>) =
        host.order.iter().partition(|dim| node.args.contains(&host.args[**dim]));
    if !along.is_empty() && along[0] != host.order[0] || rows.is_empty() {
        return Ok(false);
    }

    let update = &node.stages[1];
    let inner = update.reductions().next().expect("it is a reduction");
    let sources =
        update.work.loads.iter().filter(|load| load.source != first).map(|load| narrowest_bytes(graph, load.source));
    let widest = VECTOR_BYTES / sources.min().unwrap_or(4).max(2);
    let lanes = kallitype_arith::gcd(widest, update.ranges[inner].extent);
    let threads = ceil_div(length(node), widest * VECTORS_OF_A_THREAD).unsigned_abs().next_power_of_two() as i64;
    let threads = threads.clamp(8, *THREADS.end());
    let pass = Pass { lanes, threads, unrolled: ceil_div(length(node), lanes * threads).min(MOST_UNROLLED) };
    let rows_in_a_block = (THREADS.start() / threads).max(1);

    // With a constant length, only the last of a thread's vectors is tested.
    kernel.expect_length(graph, node, inner)?;
    if let Some(dim) = along.first() {
        kernel.expect_output_extent(graph, host, *dim)?;
    }
    kernel.at_root(host)?;
    let mut stage = kernel.stage(host, 0);
    let [rows, along] = [rows, along].map(|dims| dims.into_iter().map(|dim| host.var(dim)).collect::<Vec<_>>());
    stage.reorder(&[&along, &rows])?;
    let block = stage.fuse(&rows, "block")?;
    let row = stage.split(&block, "i", rows_in_a_block, GUARD)?;
    if !along.is_empty() {
        pass.write(&along, &mut stage)?;
    }
    stage.apply(Directive::Gpu { blocks: Vec::new(), threads: vec![row.clone()], api: None })?;
    stage.apply(Directive::Gpu { blocks: vec![block], threads: Vec::new(), api: None })?;
    kernel.settle(graph, &fusion);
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

/// Of the inputs and stored Funcs that a node is, or is a formula of.
fn narrowest_bytes(graph: &Graph, id: NodeId) -> i64 {
    let node = &graph.nodes[id];
    let own = node.types[0].bytes() as i64;
    match &node.stages[..] {
        [only] => only.work.loads.first().map_or(own, |load| narrowest_bytes(graph, load.source).min(own)),
        _ => own,
    }
}

/// Whether threads can share out a reduction, and each point of it has terms of its own that lie side by side.
fn runs_along_rows(kernel: &Kernel<'_>, graph: &Graph, id: NodeId) -> bool {
    let node = &graph.nodes[id];
    if !is_reduction(graph, &kernel.user, id) || !node.stages[1].can_be_atomic() || length(node) < MIN_LENGTH {
        return false;
    }
    let Some((_, term)) = term_of(node) else { return false };
    let update = &node.stages[1];
    let inner = &update.definition.iterators[update.reductions().next().expect("it is a reduction")].symbol;
    let is_direct = |id: NodeId| is_pure(graph, &kernel.user, id) && graph.nodes[id].stages[0].work.loads.len() <= 4;
    let term =
        written_out(graph, term, &|callee| is_direct(callee) && graph.nodes[callee].callees().all(|it| !is_direct(it)));
    let long_dims = || (0..node.rank()).filter(|dim| node.region[*dim].extent > 1);
    term.any(|call| {
        let is_own = |dim: usize| call.args().iter().any(|at| at.mentions(&node.args[dim]) && !at.mentions(inner));
        call.op().symbol().is_some()
            && !call.args().is_empty()
            && long_dims().all(is_own)
            && is_dense_along(graph, call, inner)
    })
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

/// Whether each Func of the kernel uses the reductions only of its own row, and the row is used more than once.
fn keeps_rows_apart(graph: &Graph, fusion: &Fusion, rows: &[Symbol]) -> bool {
    let host = &graph.nodes[fusion.host];
    let reductions: Vec<&Node> =
        fusion.inside.iter().map(|id| &graph.nodes[*id]).filter(|it| it.has_updates()).collect();
    let definitions = reductions.iter().flat_map(|it| &it.stages).chain(&host.stages).map(|stage| &stage.definition);
    let formulas: Vec<Expr> =
        definitions.flat_map(|it| it.exprs()).map(|expr| fusion.written_out(graph, expr)).collect();
    let is_own_row = |call: &Expr| call.args().iter().map(Expr::as_var).eq(rows.iter().map(Some));
    let calls = |node: &Node| formulas.iter().flat_map(|it| calls_to(it, func_of(node).symbol())).collect::<Vec<_>>();
    let is_used = reductions.len() > 1 || host.rank() > rows.len();
    is_used
        && rows.iter().all(|row| host.args.contains(row))
        && reductions.iter().all(|it| calls(it).iter().all(is_own_row))
}
