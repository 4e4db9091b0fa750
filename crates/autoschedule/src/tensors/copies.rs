//! On CUDA, stores a factor of a product first, in a layout from which its tiles can be fetched 16 bytes at a time.
//!
//! That takes one more pass over the factor. It pays where each element is fetched several times, and would otherwise be
//! fetched by itself: the planes of a channels-first image, rows of an odd length, weights that have to be scaled.

use kallitype_arith::{matrix_factors, narrowed};
use kallitype_ir::{Expr, Op, Result, Symbol, Traits};
use kallitype_lang::algorithm::Func;
use kallitype_lang::schedule::{Directive, LoopLevel, LoopVar, Schedules};

use super::contraction::{Product, extents_of, size_of};
use super::formulas::{can_move, is_cheap, is_oversized, term_of, written_out};
use super::kernel::{GUARD, Kernel, VECTOR_BYTES, func_of};
use super::products::suits_tiles;
use crate::analysis::{Graph, Node, NodeId, VarId, ceil_div, ceil_power_of_two, points};
use crate::writer::int;

/// A smaller product takes less time than another launch.
const MIN_TERMS: f64 = (1 << 27) as f64;
/// Without an instruction, the search's tiles of threads are as fast until the product fills the card several times.
const MIN_PLAIN_TERMS: f64 = 16.0 * MIN_TERMS;
/// The shortest dimension that can be the innermost.
const MIN_ROW: i64 = 16;
const USUAL_TILE_SIDE: i64 = 128;
/// How often each element has to be fetched. Without an instruction, fetching is a small part of the time.
const MIN_FETCHES: f64 = 2.0;
const MIN_PLAIN_FETCHES: f64 = 8.0;
const THREADS: i64 = 256;
/// Along a row of the copy. One that transposes has few, so that a warp reads as few cache lines as it writes.
const ROW_THREADS: i64 = 32;
const TRANSPOSING_ROW_THREADS: i64 = 2;

/// An input, or a cheap formula of inputs, that a product multiplies.
struct Factor {
    id: NodeId,
    /// In the product's variables.
    coordinates: Vec<Expr>,
    formula: Expr,
    caller: NodeId,
}

/// The variables that change within a tile of a product.
struct TileVars {
    all: Vec<Symbol>,
    /// Those along which a factor can be fetched in vectors, the best first.
    fetchable: Vec<Symbol>,
    /// The first of those, which the sum runs along.
    depth: VarId,
}

pub fn schedule(kernel: &mut Kernel<'_>, graph: &Graph, id: NodeId) -> Result<bool> {
    let node = &graph.nodes[id];
    let terms = points(&node.stages[1].ranges);
    let least_terms = |product: &Product| if product.issuer.is_some() { MIN_TERMS } else { MIN_PLAIN_TERMS };
    let is_large = |product: &Product| terms >= least_terms(product) && suits_tiles(node, product);
    let Some(product) = Product::of(kernel, graph, id).filter(is_large) else { return Ok(false) };
    let Some(vars) = TileVars::of(node, &product) else { return Ok(false) };
    let Some(factors) = term_of(node).and_then(|(_, term)| matrix_factors(term, &vars.all)) else { return Ok(false) };

    let mut copies = Vec::new();
    for factor in factors.iter().filter_map(|factor| Factor::of(kernel, graph, id, factor)) {
        if factor.is_fetched_in_vectors(kernel, graph, &vars) {
            continue;
        }
        let is_other = |side: &&Vec<usize>| !factor.formula.mentions(&node.args[side[0]]);
        let others = product.sides.iter().find(is_other).map_or(1, |side| size_of(&extents_of(node, side)));
        let uses = terms / points(&graph.nodes[factor.id].region);
        let fetches = uses / others as f64 * ceil_div(others, USUAL_TILE_SIDE) as f64;
        let pays = fetches >= if product.issuer.is_some() { MIN_FETCHES } else { MIN_PLAIN_FETCHES };
        match factor.best_innermost(graph, &vars).filter(|_| pays) {
            Some(innermost) => copies.push((factor, innermost)),
            None if product.issuer.is_none() => return Ok(false),
            None => {}
        }
    }
    let Some((factor, innermost)) = copies.first() else { return Ok(false) };
    if !graph.nodes[factor.id].is_input() {
        // At a boundary, a thread's stores are one vector only if no end of the row can come between them.
        kernel.expect_length(graph, node, vars.depth)?;
    }
    factor.store(kernel, graph, *innermost).map(|()| true)
}

impl TileVars {
    fn of(node: &Node, product: &Product) -> Option<Self> {
        let update = &node.stages[1];
        let symbol = |var: &VarId| update.definition.iterators[*var].symbol.clone();
        let depth = *product.depth.iter().find(|var| update.ranges[**var].extent >= MIN_ROW)?;
        let sides = product.sides.concat();
        let across = sides.iter().filter(|dim| product.transposes && node.region[**dim].extent >= MIN_ROW);
        Some(Self {
            all: sides.iter().map(|dim| node.args[*dim].clone()).chain(product.depth.iter().map(symbol)).collect(),
            fetchable: [symbol(&depth)].into_iter().chain(across.map(|dim| node.args[*dim].clone())).collect(),
            depth,
        })
    }

    /// The place in `fetchable` of the variable that takes a coordinate from one element to the next, if only that does.
    fn stepping(&self, coordinate: &Expr) -> Option<usize> {
        let mut movers = self.all.iter().filter(|var| coordinate.mentions(var));
        let (Some(var), None) = (movers.next(), movers.next()) else { return None };
        let is_scaled = coordinate.any(|part| matches!(part.op(), Op::Mul | Op::Div | Op::Mod) && part.mentions(var));
        self.fetchable.iter().position(|each| each == var).filter(|_| !is_scaled)
    }
}

impl Factor {
    /// It is past any Funcs that only widen it.
    fn of(kernel: &Kernel<'_>, graph: &Graph, mut caller: NodeId, factor: &Expr) -> Option<Self> {
        let is_formula = |id: NodeId| is_cheap(graph, &kernel.user, id);
        let formula = narrowed(&written_out(graph, factor, &is_formula));
        let mut call = factor.clone();
        loop {
            let Op::Call { callee, .. } = call.op() else { return None };
            let id = graph.node_of(callee);
            let node = &graph.nodes[id];
            if call.ty() == formula.ty() {
                let has_room = can_move(node) && node.types.len() == 1 && !is_oversized(graph, id);
                let can_be_stored = node.is_input() || is_formula(id) && has_room;
                return can_be_stored.then(|| Self { id, coordinates: call.args().to_vec(), formula, caller });
            }
            (call, caller) = (narrowed(&written_out(graph, &call, &|each| each == id)), id);
        }
    }

    fn is_fetched_in_vectors(&self, kernel: &Kernel<'_>, graph: &Graph, vars: &TileVars) -> bool {
        let read = without_padding(&self.formula);
        let Op::Call { callee, .. } = read.op() else { return false };
        let is_clamp = |part: &Expr| matches!(part.op(), Op::Min | Op::Max | Op::Select);
        let is_clamped = read.args().iter().any(|at| at.any(is_clamp) && vars.all.iter().any(|var| at.mentions(var)));
        let innermost = graph.nodes[graph.node_of(callee)].order[0];
        // Where the padding is zero, what its clamps would read is not fetched.
        (*read != self.formula || !is_clamped)
            && vars.stepping(&read.args()[innermost]).is_some()
            && has_aligned_rows(kernel, graph, callee)
    }

    /// One that needs no transposition, if that will do.
    fn best_innermost(&self, graph: &Graph, vars: &TileVars) -> Option<usize> {
        let rank_of = |dim: usize| vars.stepping(&self.coordinates[dim]);
        let present = self.order(graph)[0];
        let best = (0..self.coordinates.len()).filter_map(|dim| Some((rank_of(dim)?, dim))).min();
        if rank_of(present).is_some() { Some(present) } else { best.map(|(_, dim)| dim) }
    }

    /// Its dimensions as they lie in memory, in the first input that has as many.
    fn order<'a>(&self, graph: &'a Graph) -> &'a [usize] {
        let mut node = &graph.nodes[self.id];
        while let Some(source) = node.callees().map(|id| &graph.nodes[id]).find(|it| it.rank() == node.rank()) {
            node = source;
        }
        &node.order
    }

    fn store(&self, kernel: &mut Kernel<'_>, graph: &Graph, innermost: usize) -> Result<()> {
        let node = &graph.nodes[self.id];
        let copy = self.own_func(kernel, graph)?;
        let order = self.order(graph);
        let along = node.var(innermost);
        let others: Vec<LoopVar> = order.iter().filter(|dim| **dim != innermost).map(|dim| node.var(*dim)).collect();
        let lanes = VECTOR_BYTES / node.types[0].bytes() as i64;
        let vectors = ceil_power_of_two(ceil_div(node.region[innermost].extent, lanes));
        let row_threads = vectors.min(if order[0] == innermost { ROW_THREADS } else { TRANSPOSING_ROW_THREADS });

        let mut stage = kernel.writer.stage(&copy, 0);
        stage.apply(Directive::ComputeAt(LoopLevel::Root))?;
        stage.store_innermost(&[&along].into_iter().chain(&others).collect::<Vec<_>>())?;
        stage.apply(Directive::AlignStorage { var: along.clone(), alignment: int(lanes) })?;
        stage.reorder(&[std::slice::from_ref(&along), &others])?;
        let rows = stage.fuse(&others, "rows")?;
        let lanes = stage.split(&along, "v", lanes, GUARD)?;
        stage.vectorize(&lanes)?;
        let threads =
            vec![stage.split(&along, "t", row_threads, GUARD)?, stage.split(&rows, "t", THREADS / row_threads, GUARD)?];
        stage.apply(Directive::Gpu {
            blocks: vec![along.clone(), rows.clone()],
            threads: threads.clone(),
            api: None,
        })?;
        stage.reorder(&[&[lanes], &threads, &[along, rows]])?;
        kernel.keep(&copy, "at the root, in a layout that a product can fetch in vectors".into());
        Ok(())
    }

    fn own_func(&self, kernel: &mut Kernel<'_>, graph: &Graph) -> Result<Func> {
        let caller = func_of(&graph.nodes[self.caller]).symbol().clone();
        let location = kernel.writer.location.clone();
        match graph.nodes[self.id].input() {
            Some(input) => kernel.writer.schedule.wrap(input, &[caller], location),
            None => Ok(func_of(&graph.nodes[self.id]).clone()),
        }
    }
}

/// What a value is where no test of its coordinates makes it zero.
fn without_padding(value: &Expr) -> &Expr {
    let is_zero = |side: &Expr| *side.fold().as_ref().unwrap_or(side).op() == Op::Const(0);
    match value.parts() {
        (Op::Select, [test, zero, inner] | [test, inner, zero]) if is_zero(zero) && !test.has(Traits::READ) => {
            without_padding(inner)
        }
        (Op::Likely, [inner]) => without_padding(inner),
        _ => value,
    }
}

/// At its typical strides.
fn has_aligned_rows(kernel: &Kernel<'_>, graph: &Graph, input: &Symbol) -> bool {
    let node = &graph.nodes[graph.node_of(input)];
    let inputs = &kernel.rules.pipeline.arguments().inputs;
    let dims = inputs.iter().filter(|entry| entry.input.symbol() == input).flat_map(|entry| &entry.buffer.dims);
    dims.enumerate().filter(|(dim, _)| node.region[*dim].extent > 1).all(|(dim, shape)| {
        let stride = graph.sizes.get(&shape.stride).value as i64;
        if dim == node.order[0] { stride == 1 } else { stride * node.types[0].bytes() as i64 % VECTOR_BYTES == 0 }
    })
}
