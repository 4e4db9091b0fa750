//! A product whose rows are then reduced, as in attention, a softmax after a layer, or two layers in a row.
//!
//! Rows go along the vectors, so every reduction is lane by lane. What has a row is the right factor of a product, and
//! is one panel wide; nothing is stored of it for more rows than that.
//!
//! ```text
//! for each task, in parallel
//!   pack the factors that have no rows
//!   for each panel's width of rows
//!     compute each product and reduction in turn, and then the result
//! ```

use kallitype_ir::Result;
use kallitype_lang::algorithm::Func;
use kallitype_lang::schedule::{Directive, LoopLevel, LoopVar, Schedules};

use super::packed::{Packed, Place, Request};
use super::product::gains_from_packing;
use super::sizes::Block;
use crate::analysis::{Graph, Node, NodeId, ceil_div};
use crate::tensors::chains::Chain;
use crate::tensors::contraction::{Product, extents_of, size_of};
use crate::tensors::kernel::{GUARD, Kernel, func_of};
use crate::writer::{StageWriter, loop_of};

/// There are at least so many tasks for each core, if there are rows enough.
const TASKS_PER_CORE: i64 = 2;
/// So many rows of the result are turned together.
const TURNED_TOGETHER: i64 = 4;

/// The loops of the host that the other Funcs are computed at.
struct Levels {
    rows: Place,
    /// For a factor that has no rows.
    shared: Place,
    block: Block,
}

pub fn schedule(kernel: &mut Kernel<'_>, graph: &Graph, first: NodeId) -> Result<bool> {
    let Some(chain) = Chain::all_after(kernel, graph, first).next_back() else { return Ok(false) };
    let host = &graph.nodes[chain.fusion.host];
    let node = &graph.nodes[first];
    let lanes = kernel.lanes_of(node.types[0]);
    let rows = host.region[chain.row].extent;
    let block = Block::best(kernel.rules.machine, lanes, [rows, i32::MAX.into()], None);
    // A product that has fewer columns than terms is smaller than its factor, so storing it costs little.
    let is_worth_it = |([own, other], product): ([Vec<usize>; 2], Product)| {
        gains_from_packing(kernel, node, &product, [&own, &other])
            && size_of(&extents_of(node, &other)) > size_of(&product.depth_extents(node))
    };
    let is_worth_it = with_sides(kernel, graph, &chain, first).is_some_and(is_worth_it);
    // Each product is computed inside a wrapper for all its users, which a wrapper for some would go round.
    let has_bypass = chain.reductions(graph).any(|id| kernel.has_wrapper_for_some(&graph.nodes[id]));
    if rows < block.columns() || !is_worth_it || has_bypass {
        return Ok(false);
    }

    let levels = write_host(kernel, host, &chain, block)?;
    // The products are told apart before anything that they read has been scheduled.
    let reductions: Vec<_> = chain.reductions(graph).map(|id| (id, with_sides(kernel, graph, &chain, id))).collect();
    kernel.settle(graph, &chain.fusion);
    for (id, product) in reductions {
        let node = &graph.nodes[id];
        let row = chain.row_of(id);
        match product {
            Some(([own, other], product)) if gains_from_packing(kernel, node, &product, [&own, &other]) => {
                let request = Request { node, product: &product, column: row, row: other[0], biased: 1 };
                write_product(kernel, graph, &request, &levels)?;
            }
            _ => write_reduction(kernel, node, &node.var(row), &levels)?,
        }
    }
    Ok(true)
}

/// A product of the chain, and its sides.
fn with_sides(kernel: &Kernel<'_>, graph: &Graph, chain: &Chain, id: NodeId) -> Option<([Vec<usize>; 2], Product)> {
    let product = Product::of(kernel, graph, id)?;
    Some((chain.sides_of(id, &product)?, product))
}

fn write_host(kernel: &mut Kernel<'_>, host: &Node, chain: &Chain, block: Block) -> Result<Levels> {
    let batch_size = size_of(&extents_of(host, &chain.batch));
    let shares = ceil_div(TASKS_PER_CORE * kernel.rules.machine.cores as i64, batch_size);
    let panels_of_a_task = ceil_div(ceil_div(host.region[chain.row].extent, block.columns()), shares);
    let is_along = |dim: &&usize| **dim != chain.row && !chain.batch.contains(dim);
    let along: Vec<LoopVar> = host.order.iter().filter(is_along).map(|dim| host.var(*dim)).collect();
    let row = host.var(chain.row);
    let tiles: Vec<LoopVar> = [chain.row].iter().chain(&chain.batch).map(|dim| host.var(*dim)).collect();
    let innermost = host.var(host.order[0]);

    kernel.at_root(host)?;
    let mut stage = kernel.stage(host, 0);
    if !host.is_output {
        stage.store_innermost(&[&innermost])?;
    }
    let rows = stage.split(&row, "b", block.columns(), None)?;
    let panels = stage.split(&row, "t", panels_of_a_task, GUARD)?;
    let inner = if along.first() == Some(&innermost) {
        let lanes = stage.split(&innermost, "v", block.lanes, GUARD)?;
        vec![lanes, stage.split(&rows, "u", TURNED_TOGETHER.min(block.lanes), None)?]
    } else {
        vec![stage.split(&rows, "v", block.lanes, None)?]
    };
    stage.vectorize(&inner[0])?;
    inner[1..].iter().try_for_each(|var| stage.unroll(var))?;
    stage.reorder(&[&inner, &[rows], &along, std::slice::from_ref(&panels), &tiles])?;
    let task = stage.fuse(&tiles, "task")?;
    stage.parallel(&task)?;
    kernel.keep(func_of(host), format!("at the root, with all that {} rows need computed together", block.columns()));

    let [panels, task] = [panels, task].map(|var| LoopLevel::at(func_of(host).symbol(), var));
    let shared = if batch_size == 1 { Place::ROOT } else { Place { level: task.clone(), task: task.clone() } };
    Ok(Levels { rows: Place { level: panels, task }, shared, block })
}

fn write_product(kernel: &mut Kernel<'_>, graph: &Graph, request: &Request<'_>, levels: &Levels) -> Result<()> {
    let node = request.node;
    let [column, row] = [request.column, request.row].map(|dim| node.var(dim));
    let machine = kernel.rules.machine;
    let extents = [levels.block.columns(), node.region[request.row].extent];
    let lanes = kernel.lanes_of(node.types[0]);
    let block = Block::best(machine, lanes, extents, Some(levels.block.vectors));
    let mut packed = Packed::new(kernel, graph, request)?;
    packed.right.is_direct = false;

    // A panel that is made here is best used before it leaves the first cache, unless the sums are larger still.
    let has_few_sums = (node.region[request.row].extent as f64) < packed.steps() / 4.0;
    let strips = packed.strips_for(
        kernel,
        block,
        if has_few_sums { machine.caches.l1_bytes } else { machine.caches.l2_bytes } / 2.0,
    );
    let (host, index, strip) = if strips > 1 {
        let strip = packed.divide_into_strips(kernel, strips)?;
        write_lanes(&mut kernel.stage(node, 0), &column, block).map(drop)?;
        (func_of(node).clone(), 1, strip)
    } else {
        let location = kernel.writer.location.clone();
        (kernel.writer.schedule.wrap(func_of(node), &[], location)?, 0, None)
    };
    place(kernel, &host, &column, levels, "the product, for one panel of rows")?;
    let mut stage = kernel.writer.stage(&host, index);
    let inner = block.write(&mut stage, [&column, &row], [GUARD, if index == 0 { None } else { GUARD }])?;
    let others = (0..node.rank()).filter(|dim| *dim != request.row).map(|dim| node.var(dim));
    stage.reorder(&[&inner, std::slice::from_ref(&row), &others.collect::<Vec<_>>(), strip.as_slice()])?;

    packed.in_registers(kernel, block, LoopLevel::at(host.symbol(), row))?;
    packed.pack_left(kernel, lanes, &levels.shared)?;
    let level = strip.map_or(levels.rows.level.clone(), |strip| LoopLevel::at(host.symbol(), strip));
    packed.pack_right(kernel, block, &Place { level, task: levels.rows.task.clone() })
}

fn write_reduction(kernel: &mut Kernel<'_>, node: &Node, row: &LoopVar, levels: &Levels) -> Result<()> {
    place(kernel, func_of(node), row, levels, "for one panel of rows, with a lane for each")?;
    write_lanes(&mut kernel.stage(node, 0), row, levels.block)?;
    let update = &node.stages[1];
    let steps: Vec<LoopVar> = update.reductions().map(|var| loop_of(update, var)).collect();
    let pure: Vec<LoopVar> = (0..node.rank()).map(|dim| node.var(dim)).collect();
    let mut stage = kernel.stage(node, 1);
    let inner = write_lanes(&mut stage, row, levels.block)?;
    stage.reorder(&[&inner, &steps, &pure])
}

fn place(kernel: &mut Kernel<'_>, func: &Func, row: &LoopVar, levels: &Levels, reason: &str) -> Result<()> {
    let mut stage = kernel.writer.stage(func, 0);
    stage.apply(Directive::ComputeAt(levels.rows.level.clone()))?;
    stage.apply(Directive::HoistStorage(levels.rows.task.clone()))?;
    stage.store_innermost(&[row])?;
    kernel.keep(func, reason.into());
    Ok(())
}

/// Makes the width of a panel the innermost loops of a stage, and gives those.
fn write_lanes(stage: &mut StageWriter<'_>, row: &LoopVar, block: Block) -> Result<Vec<LoopVar>> {
    let vectors = stage.split(row, "b", block.columns(), GUARD)?;
    let lanes = stage.split(&vectors, "v", block.lanes, None)?;
    stage.vectorize(&lanes)?;
    stage.unroll(&vectors)?;
    let inner = vec![lanes, vectors];
    stage.put_innermost(&inner)?;
    Ok(inner)
}
