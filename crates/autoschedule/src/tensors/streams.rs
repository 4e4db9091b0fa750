//! On CUDA, one reduction of the rows of products that are too large to store. It takes them a block of columns at a time.
//!
//! ```text
//! for each block of rows                  a block of threads
//!   for each block of columns
//!     compute that tile of each product, in registers, and combine it into the reduction
//! ```

use kallitype_ir::Result;
use kallitype_lang::schedule::{LoopLevel, LoopVar};

use super::chains::Chain;
use super::contraction::{Product, extents_of, size_of};
use super::formulas::is_oversized;
use super::kernel::{Kernel, func_of};
use super::tiles::{block_width, shared_out};
use crate::analysis::{Graph, NodeId, ceil_power_of_two};
use crate::machine::KIB;
use crate::writer::loop_of;

/// The most terms of a sum in those products, and the most columns of the reduction that a block has.
const MOST_DEPTH: i64 = 256;
const MOST_WIDTH: i64 = 128;
const SLOTS: i64 = 2;
/// The rows of a block and the columns of a step, the best first.
const TILES: [[i64; 2]; 5] = [[64, 64], [64, 32], [64, 16], [32, 16], [16, 16]];

/// One of the large products.
struct Source {
    id: NodeId,
    product: Product,
    column: usize,
}

pub fn schedule(kernel: &mut Kernel<'_>, graph: &Graph, first: NodeId) -> Result<bool> {
    if !is_oversized(graph, first) {
        return Ok(false);
    }
    let Some(chain) = Chain::all_after(kernel, graph, first).next() else { return Ok(false) };
    let mut reductions: Vec<NodeId> = chain.reductions(graph).collect();
    let Some(last) = reductions.pop() else { return Ok(false) };
    let sink = &graph.nodes[last];
    let host = &graph.nodes[chain.fusion.host];
    let source = |id: &NodeId| {
        let product = Product::of(kernel, graph, *id)?;
        let [column] = chain.sides_of(*id, &product)?[1][..] else { return None };
        let is_shallow = size_of(&product.depth_extents(&graph.nodes[*id])) <= MOST_DEPTH;
        (is_shallow && is_oversized(graph, *id)).then_some(Source { id: *id, product, column })
    };
    let sources: Option<Vec<Source>> = reductions.iter().map(source).collect();
    let steps: Vec<usize> = sink.stages[1].reductions().collect();
    let (Some(sources), Some(dims), &[key]) =
        (sources, chain.fusion.dims_of(graph, func_of(sink).symbol()), &steps[..])
    else {
        return Ok(false);
    };
    let row = chain.row_of(last);
    let (batch, columns): (Vec<usize>, Vec<usize>) =
        (0..sink.rank()).filter(|dim| *dim != row).partition(|dim| chain.batch.contains(&dims[*dim]));
    if !columns.is_empty() && Product::of(kernel, graph, last).is_none() {
        return Ok(false);
    }
    let width = block_width(size_of(&extents_of(sink, &columns)), MOST_WIDTH);
    let fits = |[rows, keys]: &[i64; 2]| {
        let depth = |it: &Source| ceil_power_of_two(size_of(&it.product.depth_extents(&graph.nodes[it.id])));
        let row_bytes: i64 = sources.iter().map(|it| depth(it) * it.product.factor_bytes).sum();
        let own = if columns.is_empty() { 0 } else { 4 * (rows * keys + SLOTS * keys * width + rows * width) };
        ((rows + SLOTS * keys) * row_bytes + own) as f64 + 4.0 * KIB <= kernel.block_bytes()
    };
    let Some([rows, keys]) = TILES.into_iter().find(fits) else { return Ok(false) };

    let tiled = columns.iter().copied().zip(shared_out(&extents_of(sink, &columns), width).0).chain([(row, rows)]);
    let sides = tiled.chain(batch.iter().map(|dim| (*dim, 1)));
    let sides: Vec<(LoopVar, i64)> = sides.map(|(dim, side)| (host.var(dims[dim]), side)).collect();
    kernel.at_root(host)?;
    let block = kernel.tile_host(func_of(host), 0, &sides)?;
    kernel.settle(graph, &chain.fusion);
    kernel.keep(
        func_of(host),
        format!("one kernel, with a block for each {rows} rows of a product that is never stored"),
    );
    kernel.as_fragment(sink, LoopLevel::at(func_of(host).symbol(), block), None)?;
    kernel.split_depth(sink, &[(key, keys)])?;
    kernel.keep(func_of(sink), format!("in registers, {keys} terms at a time"));

    let level = LoopLevel::at(func_of(sink).symbol(), loop_of(&sink.stages[1], key));
    for Source { id, product, column } in sources {
        let node = &graph.nodes[id];
        kernel.stage(node, 0).store_innermost(&[&node.var(column)])?;
        kernel.in_one_step(graph, node, &product.depth, level.clone(), SLOTS)?;
        kernel.keep(func_of(node), "one tile at a time, which never leaves the registers".into());
    }
    Ok(true)
}
