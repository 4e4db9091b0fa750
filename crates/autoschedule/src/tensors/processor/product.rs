//! A product, with the work on single elements that comes after it.
//!
//! ```text
//! for each tile, in parallel
//!   for each strip of the sum          only if a panel would not fit in the second cache
//!     pack the tile's rows of the left factor
//!     for each panel of the tile
//!       pack the panel
//!       for each block down the panel
//!         sum it in registers, and finish it
//! ```

use kallitype_ir::Result;
use kallitype_lang::schedule::{LoopLevel, LoopVar};

use super::packed::{Packed, Place, Request};
use super::sizes::{Block, Part, Shape};
use crate::analysis::{Graph, Node, NodeId, ceil_div, points};
use crate::stage_loops::innermost_of;
use crate::tensors::contraction::{Hosted, Product, extents_of, size_of};
use crate::tensors::formulas::can_move;
use crate::tensors::fusion::Fusion;
use crate::tensors::kernel::{GUARD, Kernel, func_of};
use crate::writer::StageWriter;

/// With less, packing does not pay, and the search does better.
const MIN_DEPTH: i64 = 24;
const MIN_ROWS: i64 = 12;
/// A right factor of so few panels is packed once, for all tasks.
const MOST_SHARED_PANELS: i64 = 2;

/// Whether a product has enough of these `columns` and `rows`, which are innermost first, to gain from packing.
pub fn gains_from_packing(kernel: &Kernel<'_>, node: &Node, product: &Product, [columns, rows]: [&[usize]; 2]) -> bool {
    let sum = node.types[0];
    sum.bits >= 32
        && size_of(&product.depth_extents(node)) >= MIN_DEPTH
        && size_of(&extents_of(node, rows)) >= MIN_ROWS
        && 2 * node.region[columns[0]].extent >= kernel.lanes_of(sum)
}

pub fn schedule(kernel: &mut Kernel<'_>, graph: &Graph, id: NodeId) -> Result<bool> {
    let node = &graph.nodes[id];
    let Some(product) = Product::of(kernel, graph, id) else { return Ok(false) };
    let alone = Hosted::by_itself(id, node, &product);
    let hosted = if can_move(node) { Hosted::of(kernel, graph, id, &product) } else { None };
    let Some([columns, rows]) = hosted.as_ref().unwrap_or(&alone).sides(graph) else { return Ok(false) };
    if !gains_from_packing(kernel, node, &product, [&columns, &rows]) {
        return Ok(false);
    }
    if can_move(node) && hosted.is_none() {
        return kernel.wrap(node);
    }
    let machine = kernel.rules.machine;
    let extents = [columns[0], rows[0]].map(|dim| node.region[dim].extent);
    let block = Block::best(machine, kernel.lanes_of(node.types[0]), extents, None);
    let biased = usize::from(size_of(&extents_of(node, &columns)) > size_of(&extents_of(node, &rows)));
    let pack = |kernel: &mut Kernel<'_>, (id, product): &(NodeId, Product)| {
        let request = Request { node: &graph.nodes[*id], product, column: columns[0], row: rows[0], biased };
        Packed::new(kernel, graph, &request)
    };
    let mut first = pack(kernel, &alone.products[0])?;
    let strips = first.strips_for(kernel, block, machine.caches.l2_bytes / 2.0);
    let tiles = Tiles { node, columns: &columns, rows: &rows, block, strips };
    match hosted.filter(|_| strips == 1) {
        Some(hosted) => {
            let mut all = vec![first];
            for sibling in &hosted.products[1..] {
                all.push(pack(kernel, sibling)?);
            }
            kernel.settle(graph, &hosted.fusion);
            tiles.write(
                kernel,
                &Host { node: &graph.nodes[hosted.fusion.host], index: 0, dims: hosted.dims },
                &all,
                None,
            )?;
        }
        None => {
            let strip = first.divide_into_strips(kernel, strips)?;
            kernel.settle(graph, &Fusion { host: id, inside: Vec::new() });
            tiles.start(kernel)?;
            tiles.write(kernel, &Host { node, index: 1, dims: alone.dims }, &[first], strip)?;
        }
    }
    Ok(true)
}

/// The stage that has the loops over blocks, and its dimension for each of the product's.
struct Host<'a> {
    node: &'a Node,
    index: usize,
    dims: Vec<usize>,
}

struct Tiles<'a> {
    node: &'a Node,
    columns: &'a [usize],
    rows: &'a [usize],
    block: Block,
    strips: i64,
}

impl Tiles<'_> {
    fn batch(&self) -> Vec<usize> {
        (0..self.node.rank()).filter(|dim| !self.columns.contains(dim) && !self.rows.contains(dim)).collect()
    }

    fn shape(&self, kernel: &Kernel<'_>, products: &[Packed]) -> Shape {
        let in_blocks = |dims: &[usize], size: i64| {
            let mut extents = extents_of(self.node, dims);
            extents[0] = ceil_div(extents[0], size);
            extents
        };
        let columns = in_blocks(self.columns, self.block.columns());
        let batch = size_of(&extents_of(self.node, &self.batch()));
        let panels = size_of(&columns);
        let bytes = kernel.rules.machine.caches.l2_bytes / panels as f64 / 2.0;
        let is_small = |it: &Packed| it.strips_for(kernel, self.block, bytes) == 1;
        let is_shared = batch == 1 && self.strips == 1 && panels <= MOST_SHARED_PANELS && products.iter().all(is_small);
        Shape {
            block: self.block,
            columns,
            rows: in_blocks(self.rows, self.block.rows),
            batch: batch as f64,
            steps: products.iter().map(Packed::steps).sum(),
            strips: self.strips as f64,
            packs: [!products[0].left.is_direct, !products[0].right.is_direct && !is_shared],
        }
    }

    fn write(
        &self,
        kernel: &mut Kernel<'_>,
        host: &Host<'_>,
        products: &[Packed],
        strip: Option<LoopVar>,
    ) -> Result<()> {
        let shape = self.shape(kernel, products);
        let [column_part, row_part] = shape.best_tile(kernel.rules.machine);
        let loops_of = |dims: &[usize]| dims.iter().map(|dim| host.node.var(host.dims[*dim])).collect::<Vec<_>>();
        let [columns, rows, batch] = [self.columns, self.rows, &self.batch()].map(loops_of);
        let func = func_of(host.node);
        kernel.at_root(host.node)?;
        let mut stage = kernel.stage(host.node, 0);
        if !host.node.is_output {
            stage.store_innermost(&[&columns[0]])?;
        }

        let mut stage = kernel.stage(host.node, host.index);
        let can_shift = |dim: usize, size: i64| host.index == 0 && self.node.region[dim].extent >= size;
        let tails = [(self.columns[0], self.block.columns()), (self.rows[0], self.block.rows)];
        let tails = tails.map(|(dim, size)| if can_shift(dim, size) { None } else { GUARD });
        let block = self.block.write(&mut stage, [&columns[0], &rows[0]], tails)?;
        let blocks = split_off(&mut stage, &rows, &row_part)?;
        let panels = split_off(&mut stage, &columns, &column_part)?;
        let tiles = [columns, rows, batch].concat();
        stage.reorder(&[&block, &blocks, &panels, strip.as_slice(), &tiles])?;
        let task = stage.fuse(&tiles, "task")?;
        stage.parallel(&task)?;

        let level = |var: &LoopVar| LoopLevel::at(func.symbol(), var.clone());
        let place = |var: &LoopVar| Place { level: level(var), task: level(&task) };
        let right = if shape.packs[1] { place(&panels[0]) } else { Place::ROOT };
        for product in products {
            product.in_registers(kernel, self.block, level(&blocks[0]))?;
            product.pack_left(
                kernel,
                self.block.lanes,
                &place(&innermost_of(&[strip.as_slice(), std::slice::from_ref(&task)])),
            )?;
            product.pack_right(kernel, self.block, &right)?;
        }
        let [wide, high] = [(column_part, self.block.columns()), (row_part, self.block.rows)]
            .map(|(part, size)| size_of(&part.sizes) * size);
        kernel.keep(func, format!("at the root, with a task for each {high} by {wide} tile of a product"));
        Ok(())
    }

    /// Schedules the first definition of a sum that is added to in its own memory.
    fn start(&self, kernel: &mut Kernel<'_>) -> Result<()> {
        let column = self.node.var(self.columns[0]);
        let rest = self.node.order.iter().filter(|dim| **dim != self.columns[0]);
        let rest: Vec<LoopVar> = rest.map(|dim| self.node.var(*dim)).collect();
        let rows = points(&self.node.region) / self.node.region[self.columns[0]].extent as f64;
        let rows_of_a_task = (rows / kernel.rules.machine.cores / 2.0).ceil() as i64;
        let mut stage = kernel.stage(self.node, 0);
        let lanes = stage.split(&column, "v", self.block.lanes, GUARD)?;
        stage.vectorize(&lanes)?;
        stage.reorder(&[&[lanes, column], &rest])?;
        let task = stage.fuse(&rest, "rows")?;
        stage.split(&task, "i", rows_of_a_task, GUARD)?;
        stage.parallel(&task)
    }
}

/// Gives the loops within a task's part of one side. The first dimension always has one.
fn split_off(stage: &mut StageWriter<'_>, loops: &[LoopVar], part: &Part) -> Result<Vec<LoopVar>> {
    let split = loops.iter().zip(&part.sizes).enumerate().filter(|(index, (_, size))| *index == 0 || **size > 1);
    split.map(|(_, (var, size))| stage.split(var, "t", *size, GUARD)).collect()
}
