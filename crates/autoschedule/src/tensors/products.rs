//! On CUDA, a product with the work on single elements that comes after it.

use kallitype_ir::Result;
use kallitype_lang::schedule::{LoopLevel, LoopVar};

use super::contraction::{Hosted, Product, extents_of, size_of};
use super::formulas::{Groups, callees, callers, can_move};
use super::kernel::{GUARD, Kernel, func_of};
use super::tiles::{Shape, Tiling};
use crate::analysis::{Graph, Node, NodeId, ceil_div, points};
use crate::writer::loop_of;

/// With less along any side, most of a tile would be padding.
const MIN_DEPTH: i64 = 16;
const MIN_SIDE: i64 = 8;
const MIN_PLAIN_SIDE: i64 = 32;
/// While a factor this large is read from memory, an instruction has time for any padding.
const LONG_SIDE: i64 = 1024;
/// A result is stored more slowly if it is dense along its rows, and not its columns.
const TURNING_COST: f64 = 1.05;

pub fn suits_tiles(node: &Node, product: &Product) -> bool {
    let sides = product.sides.each_ref().map(|side| size_of(&extents_of(node, side)));
    let depth = size_of(&product.depth_extents(node));
    let streams_a_factor = product.issuer.is_some() && depth >= LONG_SIDE && sides.iter().any(|it| *it >= LONG_SIDE);
    let least = if product.issuer.is_some() { MIN_SIDE } else { MIN_PLAIN_SIDE };
    depth >= MIN_DEPTH && node.types[0].bytes() == 4 && (streams_a_factor || sides.iter().all(|side| *side >= least))
}

/// Without an instruction, the search does better if it can load vectors along a side, and stage both operands.
fn gains_from_fragments(graph: &Graph, product: &Product, id: NodeId) -> bool {
    let node = &graph.nodes[id];
    let is_shared = |operand: NodeId| operand != id && callers(graph, operand).iter().any(|caller| *caller != id);
    let has_shared_operand = || callees(graph, &node.stages[1]).into_iter().any(is_shared);
    suits_tiles(node, product) && (product.issuer.is_some() || product.is_dense_in_depth || has_shared_operand())
}

pub fn schedule(kernel: &mut Kernel<'_>, graph: &Graph, id: NodeId) -> Result<bool> {
    let node = &graph.nodes[id];
    let whole = Product::of(kernel, graph, id).map(|product| (product, None));
    let found =
        whole.or_else(|| Product::in_groups(kernel, graph, id).map(|(product, groups)| (product, Some(groups))));
    let Some((product, groups)) = found.filter(|(product, _)| gains_from_fragments(graph, product, id)) else {
        return Ok(false);
    };
    if !can_move(node) {
        // Its sums get a Func of their own, which can.
        return Ok(node.is_output && kernel.stage(node, 1).rfactor(&[]).is_ok());
    }
    let Some(hosted) = Hosted::of(kernel, graph, id, &product) else { return kernel.wrap(node) };
    let [mut columns, mut rows] = hosted.oriented(graph);
    let Hosted { fusion, dims, products } = hosted;
    let host = &graph.nodes[fusion.host];
    let others: Vec<usize> = (0..node.rank()).filter(|dim| !rows.contains(dim) && !columns.contains(dim)).collect();
    let pure = fusion.inside.iter().chain([&fusion.host]).map(|id| &graph.nodes[*id]).filter(|it| it.stages.len() == 1);
    let in_a_group = |dim: &usize| groups.filter(|it| it.dim == *dim).map_or(node.region[*dim].extent, |it| it.size);
    let sides = [&rows, &columns].map(|side| side.iter().map(in_a_group).collect::<Vec<_>>());
    let shape = Shape {
        batch: points(&node.region) / size_of(&sides.concat()) as f64,
        rows: sides[0].clone(),
        columns: sides[1].clone(),
        is_turned: false,
        depth: product.depth_extents(node),
        issuer: product.issuer,
        factor_bytes: product.factor_bytes,
        products: products.len() as i64,
        final_operations: pure.map(Node::operations_beyond_a_load).sum(),
        result_bytes: host.point_bytes(),
        block_bytes: kernel.block_bytes(),
    };
    let [straight, turned] =
        [&shape, &shape.turned()].map(|it| it.best_tiling(&kernel.rules.machine.card, products.len() == 1));
    let Some(mut tiling) = straight else { return Ok(false) };
    if let Some(turned) = turned.filter(|turned| turned.cycles * TURNING_COST < tiling.cycles) {
        (tiling, columns, rows) = (turned, rows, columns);
    }
    if tiling.strips > 1 && divide_into_strips(kernel, node, &product, &tiling)? {
        return Ok(true);
    }

    let tiled =
        columns.iter().zip(&tiling.columns).chain(rows.iter().zip(&tiling.rows)).map(|(dim, side)| (*dim, *side));
    if let Some(Groups { dim, size }) = groups {
        // No tile may reach into a second group.
        let span = &node.region[dim];
        let starts_a_group = span.min % size == 0 && (span.is_fixed || host.is_output);
        if !starts_a_group || tiled.clone().any(|(each, side)| each == dim && size % side != 0) {
            return Ok(false);
        }
        kernel.expect_output_from_zero(host, dims[dim])?;
    }
    let sides: Vec<(LoopVar, i64)> =
        tiled.chain(others.iter().map(|dim| (*dim, 1))).map(|(dim, side)| (host.var(dims[dim]), side)).collect();
    kernel.at_root(host)?;
    let block = kernel.tile_host(func_of(host), 0, &sides)?;
    let [tile_rows, tile_columns] = [&tiling.rows, &tiling.columns].map(|side| side.iter().product::<i64>());
    kernel.settle(graph, &fusion);
    kernel.keep(
        func_of(host),
        format!("one kernel, with a block for each {tile_rows} by {tile_columns} tile of a product"),
    );
    for (id, product) in products {
        let node = &graph.nodes[id];
        // Its innermost dimension is a column.
        let order: Vec<LoopVar> = columns.iter().chain(&rows).map(|dim| node.var(*dim)).collect();
        kernel.stage(node, 0).store_innermost(&order.iter().collect::<Vec<_>>())?;
        kernel.as_fragment(node, LoopLevel::at(func_of(host).symbol(), block.clone()), Some(tiling.slots))?;
        let (parts, _) = super::tiles::shared_out(&product.depth_extents(node), tiling.depth.iter().product());
        kernel.split_depth(node, &product.depth.iter().copied().zip(parts).collect::<Vec<_>>())?;
        let how = if product.issuer.is_some() { "by matrix instructions" } else { "in registers" };
        kernel
            .keep(func_of(node), format!("a product of matrices, {how}, with {} steps in shared memory", tiling.slots));
    }
    Ok(true)
}

/// Factors the reduction variable that has the most steps. The partial sums are then a batch of products.
fn divide_into_strips(kernel: &mut Kernel<'_>, node: &Node, product: &Product, tiling: &Tiling) -> Result<bool> {
    let extents = product.depth_extents(node);
    let steps = |at: &usize| ceil_div(extents[*at], tiling.depth[*at]);
    let Some(longest) = (0..extents.len()).max_by_key(steps).filter(|at| steps(at) > 1) else { return Ok(false) };
    let var = loop_of(&node.stages[1], product.depth[longest]);
    let strip = kernel.writer.labelled_loop("strip", false);
    let mut update = kernel.stage(node, 1);
    update.split(&var, "s", ceil_div(steps(&longest), tiling.strips) * tiling.depth[longest], GUARD)?;
    update.rfactor(&[(var, strip)])?;
    Ok(true)
}
