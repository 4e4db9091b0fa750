//! Sums of products of two matrices: plain, batched or transposed products, and convolutions.

use kallitype_arith::matrix_factors;
use kallitype_ir::{Expr, Issuer, Op, Result, Symbol};
use kallitype_lang::schedule::{Directive, FuncSchedule, LoopLevel, LoopVar, Schedules};

use super::formulas::{can_move, is_cheap, is_dense_along, is_reduction, term_of, written_out};
use super::fusion::{Fusion, fusions};
use super::kernel::{GUARD, Kernel, func_of};
use super::tiles::{Shape, Tiling};
use crate::analysis::{Graph, Node, NodeId, VarId, ceil_div};
use crate::writer::loop_of;

/// With less along any side, most of a tile would be padding.
const MIN_DEPTH: i64 = 16;
const MIN_SIDE: i64 = 8;
const MIN_PLAIN_SIDE: i64 = 32;
/// A result is stored more slowly if it is dense along its rows, and not its columns.
const TURNING_COST: f64 = 1.05;

/// What each of a sum's variables is to its product.
#[derive(Clone)]
pub struct Product {
    /// The dimensions that only one factor has, for each of the two.
    pub sides: [Vec<usize>; 2],
    /// Those along which a factor is dense come first.
    pub depth: Vec<VarId>,
    /// Whether both are.
    is_dense_in_depth: bool,
    pub issuer: Option<Issuer>,
    pub factor_bytes: i64,
}

impl Product {
    pub fn of(kernel: &Kernel<'_>, graph: &Graph, id: NodeId) -> Option<Self> {
        let node = &graph.nodes[id];
        let (Op::Add, term) = is_reduction(graph, &kernel.user, id).then(|| term_of(node))?? else { return None };
        let update = &node.stages[1];
        let term = written_out(graph, term, &|callee| {
            !graph.nodes[callee].is_input() && is_cheap(graph, &kernel.user, callee)
        });
        let long_dims = || (0..node.rank()).filter(|dim| node.region[*dim].extent > 1);
        let vars: Vec<Symbol> = long_dims().map(|dim| node.args[dim].clone()).collect();
        let factors = matrix_factors(&term, &vars)?;
        let has_only = |own: usize, dim: &usize| {
            factors[own].mentions(&node.args[*dim]) && !factors[1 - own].mentions(&node.args[*dim])
        };
        let mut sides = [0, 1].map(|own| long_dims().filter(|dim| has_only(own, dim)).collect::<Vec<_>>());
        sides.sort_unstable();

        let on_sides = |condition: &Expr| sides.iter().flatten().any(|dim| condition.mentions(&node.args[*dim]));
        if update.definition.predicate.iter().any(on_sides) || !update.freedom.is_commutative {
            return None;
        }
        let mut depth: Vec<VarId> = update.reductions().collect();
        let dense_factors = |var: &VarId| {
            factors.iter().filter(|it| is_dense_along(graph, it, &update.definition.iterators[*var].symbol)).count()
        };
        depth.sort_by_key(|var| std::cmp::Reverse(dense_factors(var)));
        let is_dense_in_depth = dense_factors(&depth[0]) == 2;
        let types = factors.each_ref().map(Expr::ty);
        let instruction = kernel.target.matrix_instruction(types, term.ty());
        let types = instruction.map_or(types, |(_, types)| types);
        let factor_bytes = types[0].bytes().max(types[1].bytes()) as i64;
        Some(Self { sides, depth, is_dense_in_depth, issuer: instruction.map(|(it, _)| it.issuer), factor_bytes })
    }

    pub fn depth_extents(&self, node: &Node) -> Vec<i64> {
        self.depth.iter().map(|var| node.stages[1].ranges[*var].extent).collect()
    }

    /// Without an instruction, the search does better wherever it can load vectors along a side.
    fn gains_from_fragments(&self, node: &Node) -> bool {
        let size = |extents: Vec<i64>| extents.into_iter().fold(1, i64::saturating_mul);
        let least = if self.issuer.is_some() { MIN_SIDE } else { MIN_PLAIN_SIDE };
        (self.issuer.is_some() || self.is_dense_in_depth)
            && size(self.depth_extents(node)) >= MIN_DEPTH
            && node.types[0].bytes() == 4
            && self.sides.iter().all(|side| size(extents_of(node, side)) >= least)
    }
}

pub fn extents_of(node: &Node, dims: &[usize]) -> Vec<i64> {
    dims.iter().map(|dim| node.region[*dim].extent).collect()
}

pub fn schedule(kernel: &mut Kernel<'_>, graph: &Graph, id: NodeId) -> Result<bool> {
    let node = &graph.nodes[id];
    let Some(product) = Product::of(kernel, graph, id).filter(|product| product.gains_from_fragments(node)) else {
        return Ok(false);
    };
    let func = func_of(node);
    if !can_move(node) {
        // Its sums get a Func of their own, which can.
        return Ok(node.is_output && kernel.stage(node, 1).rfactor(&[]).is_ok());
    }
    let mut candidates = fusions(graph, &kernel.user, id, &|_| false).into_iter().rev();
    let Some((mut fusion, dims)) = candidates.find_map(|it| it.dims_of(graph, func.symbol()).map(|dims| (it, dims)))
    else {
        let wraps = |own: &FuncSchedule| own.directives().iter().any(|it| it.directive.consumers().is_some());
        let is_wrapped = kernel.writer.schedule.get(func.symbol()).is_some_and(wraps);
        let location = kernel.writer.location.clone();
        return Ok(!is_wrapped && kernel.writer.schedule.wrap(func, &[], location).is_ok());
    };
    let mut products = vec![(id, product.clone())];
    products.extend(sibling(kernel, graph, &mut fusion, &dims, &product));

    let host = &graph.nodes[fusion.host];
    let [mut columns, mut rows] = product.sides.clone();
    for side in [&mut columns, &mut rows] {
        side.sort_by_key(|dim| host.depth(dims[*dim]));
    }
    if host.depth(dims[rows[0]]) < host.depth(dims[columns[0]]) {
        (columns, rows) = (rows, columns);
    }
    let others: Vec<usize> = (0..node.rank()).filter(|dim| !rows.contains(dim) && !columns.contains(dim)).collect();
    let pure = fusion.inside.iter().chain([&fusion.host]).map(|id| &graph.nodes[*id]).filter(|it| it.stages.len() == 1);
    let shape = Shape {
        rows: extents_of(node, &rows),
        columns: extents_of(node, &columns),
        depth: product.depth_extents(node),
        batch: others.iter().map(|dim| node.region[*dim].extent as f64).product(),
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
        let order: Vec<usize> = [&columns[..], &rows, &others].concat();
        if !order.is_sorted() {
            kernel.stage(node, 0).apply(Directive::ReorderStorage(order.iter().map(|dim| node.var(*dim)).collect()))?;
        }
        kernel.as_fragment(node, LoopLevel::at(func_of(host).symbol(), block.clone()), Some(tiling.slots))?;
        let (parts, _) = super::tiles::shared_out(&product.depth_extents(node), tiling.depth.iter().product());
        kernel.split_depth(node, &product.depth.iter().copied().zip(parts).collect::<Vec<_>>())?;
        let how = if product.issuer.is_some() { "by matrix instructions" } else { "in registers" };
        kernel
            .keep(func_of(node), format!("a product of matrices, {how}, with {} steps in shared memory", tiling.slots));
    }
    Ok(true)
}

/// Brings into a kernel another product of the same shape that only it uses, as the other half of a gate is.
fn sibling(
    kernel: &Kernel<'_>,
    graph: &Graph,
    fusion: &mut Fusion,
    dims: &[usize],
    first: &Product,
) -> Option<(NodeId, Product)> {
    for id in (0..fusion.host).filter(|id| !fusion.inside.contains(id)) {
        if let Some(product) = Product::of(kernel, graph, id)
            && (&product.sides, product.issuer, product.factor_bytes)
                == (&first.sides, first.issuer, first.factor_bytes)
            && let Some(own) =
                fusions(graph, &kernel.user, id, &|_| false).into_iter().find(|it| it.host == fusion.host)
            && own.dims_of(graph, func_of(&graph.nodes[id]).symbol()).as_deref() == Some(dims)
        {
            fusion.inside.extend(own.inside);
            return Some((id, product));
        }
    }
    None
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
