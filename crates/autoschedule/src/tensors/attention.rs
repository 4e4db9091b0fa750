//! A product, a softmax of its rows, and sums that are weighted by that, in one pass over blocks of keys.

use kallitype_ir::{Expr, Issuer, Op, Result};
use kallitype_lang::algorithm::{Func, calls_in};
use kallitype_lang::schedule::{Directive, LoopLevel, LoopVar, Schedules};

use super::contraction::{Product, extents_of, size_of};
use super::formulas::{callers, calls_to, can_move, is_pure, is_reduction, term_of, written_out};
use super::fusion::{Fusion, fusions};
use super::kernel::{Kernel, func_of};
use super::tiles::{block_width, shared_out};
use crate::analysis::{Graph, Node, NodeId, ceil_power_of_two};
use crate::machine::KIB;
use crate::writer::{int, loop_of};

/// The most values that each query has, or gets, at once.
const MOST_DEPTH: i64 = 256;
const MOST_WIDTH: i64 = 128;
const MIN_QUERIES: i64 = 8;

/// The scores that a maximum is taken of.
struct Scores {
    /// The sum that they are made from, and the pure Funcs on the way from that.
    id: NodeId,
    between: Vec<NodeId>,
    product: Product,
    /// The dimension of that product that runs through the keys.
    column: usize,
    /// The dimensions of the maximum that are rows of that product.
    rows: Vec<usize>,
}

impl Scores {
    fn of(kernel: &Kernel<'_>, graph: &Graph, peak: NodeId) -> Option<Self> {
        let node = &graph.nodes[peak];
        let (Op::Maximum, term) = term_of(node)? else { return None };
        let key = &node.stages[1].definition.iterators[node.stages[1].reductions().next()?].symbol;
        let is_formula = |id: NodeId| is_pure(graph, &kernel.user, id) && can_move(&graph.nodes[id]);
        let term = written_out(graph, term, &is_formula);
        let (id, product) = calls_in([&term])
            .iter()
            .map(|it| graph.node_of(it))
            .find_map(|id| Some((id, Product::of(kernel, graph, id)?)))?;
        let [call] = &calls_to(&term, func_of(&graph.nodes[id]).symbol())[..] else { return None };
        let own_dim = |at: &Expr| node.args.iter().position(|arg| Some(arg) == at.as_var());
        let is_keys = |side: &Vec<usize>| matches!(side[..], [only] if call.args()[only].mentions(key));
        let keys = product.sides.iter().position(is_keys)?;
        let column = product.sides[keys][0];
        let rows = product.sides[1 - keys].iter().map(|dim| own_dim(&call.args()[*dim])).collect::<Option<_>>()?;
        let is_plain = call.args().iter().filter(|at| own_dim(at).is_none()).count() == 1;

        let mut between = Vec::new();
        let mut pending = callers(graph, id);
        while let Some(caller) = pending.pop() {
            if is_formula(caller) && !between.contains(&caller) {
                between.push(caller);
                pending.extend(callers(graph, caller));
            }
        }
        (is_plain && can_move(&graph.nodes[id])).then_some(Self { id, between, product, column, rows })
    }
}

/// How many queries a block takes, and how many keys at a time.
struct Sizes {
    queries: i64,
    keys: i64,
    slots: i64,
}

pub fn schedule(kernel: &mut Kernel<'_>, graph: &Graph, peak: NodeId) -> Result<bool> {
    let Some(scores) = Scores::of(kernel, graph, peak) else { return Ok(false) };
    let node = &graph.nodes[peak];
    let depth: i64 = size_of(&scores.product.depth_extents(&graph.nodes[scores.id]));
    if depth > MOST_DEPTH || size_of(&extents_of(node, &scores.rows)) < MIN_QUERIES {
        return Ok(false);
    }
    let Some(sizes) = Sizes::choose(kernel, node, &scores, depth) else { return Ok(false) };
    let is_open = |id: NodeId| is_reduction(graph, &kernel.user, id);
    for reader in fusions(graph, &kernel.user, peak, &is_open) {
        let mut writer = kernel.writer.clone();
        let location = writer.location.clone();
        let Ok(made) = writer.schedule.fuse_reductions(func_of(&graph.nodes[reader.host]), int(sizes.keys), location)
        else {
            continue;
        };
        let restated = (kernel.rules.analyse)(&writer.schedule, &kernel.user)?;
        if restated.nodes.iter().any(|it| it.func().is_some_and(|func| func.symbol() == func_of(node).symbol())) {
            continue;
        }
        // A softmax that is a Func of its own can be fused too, but its scores are then needed again after the pass.
        let mut trial = Kernel { writer, ..kernel.clone() };
        if write(&mut trial, &restated, &made, &sizes)? {
            *kernel = trial;
            return Ok(true);
        }
    }
    Ok(false)
}

impl Sizes {
    fn choose(kernel: &Kernel<'_>, peak: &Node, scores: &Scores, depth: i64) -> Option<Self> {
        let card = &kernel.rules.machine.card;
        let all_queries: f64 = crate::analysis::points(&peak.region);
        let rows: i64 = size_of(&extents_of(peak, &scores.rows));
        let is_many = rows > 64 && all_queries >= 128.0 * card.multiprocessors;
        let queries = if is_many { 128 } else { 64 };
        let row_bytes = (ceil_power_of_two(depth) * scores.product.factor_bytes) as f64;
        // There are two slots of keys and two of values, whose width and type are not known yet.
        let value_bytes = (MOST_WIDTH * scores.product.factor_bytes) as f64;
        let length = peak.stages[1].reductions().map(|var| peak.stages[1].ranges[var].extent).max().unwrap_or(1);
        let has_groups = scores.product.issuer == Some(Issuer::WarpGroup);
        let fits = |keys: &i64| {
            let weights = if scores.product.factor_bytes == 2 && scores.product.issuer.is_some() {
                0
            } else {
                4 * queries * keys
            };
            let tiles = (queries + 2 * keys) as f64 * row_bytes + (2 * keys) as f64 * value_bytes + weights as f64;
            tiles + 16.0 * KIB <= kernel.block_bytes() && (*keys <= 64 || has_groups && length > 64)
        };
        Some(Self { queries, keys: [128, 64, 32, 16].into_iter().find(fits)?, slots: 2 })
    }
}

/// `made` is what `fuse_reductions` gave.
fn write(kernel: &mut Kernel<'_>, graph: &Graph, made: &[Func], sizes: &Sizes) -> Result<bool> {
    let ids: Vec<NodeId> = made.iter().map(|func| graph.node_of(func.symbol())).collect();
    let fused = &graph.nodes[ids[0]];
    let blocks = &ids[1..=fused.types.len()];
    let Some(scores) = Scores::of(kernel, graph, blocks[0]) else { return Ok(false) };
    let is_inside = |id: &NodeId| blocks.contains(id) || scores.between.contains(id);
    let is_private = scores.between.iter().chain([&scores.id]).all(|id| callers(graph, *id).iter().all(is_inside));
    let mut hosts = fusions(graph, &kernel.user, ids[0], &|_| false).into_iter().rev();
    let found = hosts.find_map(|it| it.dims_of(graph, made[0].symbol()).map(|dims| (it, dims)));
    let (Some((Fusion { host, mut inside }, dims)), true) = (found, is_private) else { return Ok(false) };

    // The call to the peak of a block tells which of the fused dimensions are its.
    let update = &fused.stages[1];
    let call = calls_to(&update.definition.values[0], made[1].symbol()).remove(0);
    let peak_dims: Vec<usize> =
        call.args().iter().filter_map(|at| fused.args.iter().position(|arg| Some(arg) == at.as_var())).collect();
    let rows: Vec<usize> = scores.rows.iter().map(|dim| peak_dims[*dim]).collect();
    let columns: Vec<usize> = (0..fused.rank()).filter(|dim| !peak_dims.contains(dim)).collect();
    let has_rows_on_the_right = |id: &NodeId| {
        let product = Product::of(kernel, graph, *id);
        graph.nodes[*id].rank() > peak_dims.len() + 1 && product.is_none()
    };
    if blocks.iter().any(has_rows_on_the_right) {
        return Ok(false);
    }
    let width = block_width(size_of(&extents_of(fused, &columns)), MOST_WIDTH);
    let (column_parts, _) = shared_out(&extents_of(fused, &columns), width);
    let (row_parts, _) = shared_out(&extents_of(fused, &rows), sizes.queries);
    let tiled = rows.iter().zip(row_parts).chain(columns.iter().zip(column_parts)).map(|(dim, side)| (*dim, side));
    let others = peak_dims.iter().filter(|dim| !rows.contains(dim)).map(|dim| (*dim, 1));
    let host_node = &graph.nodes[host];
    let mut sides: Vec<(LoopVar, i64)> =
        tiled.chain(others).map(|(dim, side)| (host_node.var(dims[dim]), side)).collect();
    // Under a mask some queries take longer, and those of all the heads should start first. Many heads even that out.
    let heads = size_of(&extents_of(fused, &peak_dims)) / size_of(&extents_of(fused, &rows));
    if update.definition.predicate.is_some() && heads as f64 <= kernel.rules.machine.card.multiprocessors {
        sides.rotate_left(rows.len());
    }
    kernel.at_root(host_node)?;
    let block = kernel.tile_host(func_of(host_node), 0, &sides)?;

    inside.extend(blocks.iter().chain(&scores.between).chain([&scores.id]));
    kernel.settle(graph, &Fusion { host, inside });
    kernel.keep(func_of(host_node), format!("one kernel, with a block for each {} queries", sizes.queries));
    kernel.as_fragment(fused, LoopLevel::at(func_of(host_node).symbol(), block), None)?;
    let step = loop_of(update, update.reductions().next().expect("it goes through the blocks"));
    let pure: Vec<LoopVar> = (0..fused.rank()).map(|dim| fused.var(dim)).collect();
    kernel.stage(fused, 1).reorder(&[&pure, std::slice::from_ref(&step)])?;
    kernel.keep(&made[0], format!("the peak and the sums so far, corrected after each {} keys", sizes.keys));

    let level = LoopLevel::at(made[0].symbol(), step);
    for node in blocks.iter().map(|id| &graph.nodes[*id]) {
        kernel.as_fragment(node, level.clone(), None)?;
        kernel.stage(node, 1).apply(Directive::Unscheduled)?;
        kernel.keep(func_of(node), "over one block of keys".into());
    }
    let node = &graph.nodes[scores.id];
    kernel.stage(node, 0).store_innermost(&[&node.var(scores.column)])?;
    kernel.in_one_step(graph, node, &scores.product.depth, level, sizes.slots)?;
    kernel.keep(func_of(node), "the scores of one block of keys, which never leave the registers".into());
    Ok(true)
}
