//! Finds the Funcs after a product that can all be computed a few of its rows at a time.

use kallitype_ir::Expr;
use rustc_hash::FxHashMap;

use super::contraction::Product;
use super::formulas::{callers, calls_to, can_move, is_pure, is_reduction};
use super::fusion::{Fusion, fusions};
use super::kernel::{Kernel, func_of};
use crate::analysis::{Graph, NodeId};

/// A product, at least one reduction of its rows, and all else that only they use of the same rows.
pub struct Chain {
    pub fusion: Fusion,
    /// The dimensions of the host that every Func has: one that is a side of the product, and the others.
    pub row: usize,
    pub batch: Vec<usize>,
    /// Where the row is in each Func.
    rows: Positions,
}

/// For each Func, its dimension that stands for one of the host's.
type Positions = FxHashMap<NodeId, usize>;

impl Chain {
    /// Those that start with `first`, if that is a product, from the shortest.
    pub fn all_after<'a>(
        kernel: &'a Kernel<'_>,
        graph: &'a Graph,
        first: NodeId,
    ) -> impl DoubleEndedIterator<Item = Self> + 'a {
        let product = Product::of(kernel, graph, first);
        let may_join = |id: NodeId| product.is_some() && is_reduction(graph, &kernel.user, id);
        fusions(graph, &kernel.user, first, &may_join).into_iter().filter_map(move |fusion| {
            let mut chain = Self::of(graph, fusion, first, product.as_ref()?)?;
            chain.add_private(kernel, graph);
            Some(chain)
        })
    }

    fn of(graph: &Graph, fusion: Fusion, first: NodeId, product: &Product) -> Option<Self> {
        if !fusion.inside[1..].iter().any(|id| graph.nodes[*id].has_updates()) {
            return None;
        }
        let host = &graph.nodes[fusion.host];
        let shared = host.order.iter().filter_map(|dim| Some((*dim, follow(graph, &fusion, *dim)?)));
        let mut shared: Vec<(usize, Positions)> = shared.collect();
        let is_a_side = |positions: &Positions| product.sides.iter().flatten().any(|dim| *dim == positions[&first]);
        let (row, rows) = shared.remove(shared.iter().position(|(_, positions)| is_a_side(positions))?);
        // The other side has to be reduced, or the product would be computed for one column at a time.
        let other = &product.sides[usize::from(product.sides[0].contains(&rows[&first]))];
        let is_reduced = shared.iter().all(|(_, positions)| !other.contains(&positions[&first]));
        is_reduced.then(|| Self { fusion, row, batch: shared.into_iter().map(|(dim, _)| dim).collect(), rows })
    }

    /// Brings in the reductions that only the chain uses, row by row, and what is on the way to them.
    fn add_private(&mut self, kernel: &Kernel<'_>, graph: &Graph) {
        let given = self.fusion.inside.clone();
        for id in (0..self.fusion.host).rev().filter(|id| !given.contains(id) && can_move(&graph.nodes[*id])) {
            let is_open = is_pure(graph, &kernel.user, id) || is_reduction(graph, &kernel.user, id);
            let is_member = |it: &NodeId| *it == self.fusion.host || self.fusion.inside.contains(it);
            if !is_open || !callers(graph, id).iter().all(is_member) {
                continue;
            }
            let mut larger = Fusion { host: self.fusion.host, inside: [&self.fusion.inside[..], &[id]].concat() };
            larger.inside.sort_unstable();
            if let Some(rows) = follow(graph, &larger, self.row)
                && self.batch.iter().all(|dim| follow(graph, &larger, *dim).is_some())
            {
                (self.fusion, self.rows) = (larger, rows);
            }
        }
    }

    /// Producers first.
    pub fn reductions(&self, graph: &Graph) -> impl Iterator<Item = NodeId> {
        self.fusion.inside.iter().copied().filter(|id| graph.nodes[*id].has_updates())
    }

    pub fn row_of(&self, id: NodeId) -> usize {
        self.rows[&id]
    }

    /// The side of one of its products that has the row, which comes first in it, and the other side.
    pub fn sides_of(&self, id: NodeId, product: &Product) -> Option<[Vec<usize>; 2]> {
        let row = self.row_of(id);
        let own = product.sides.iter().position(|side| side.contains(&row))?;
        let mut sides = [own, 1 - own].map(|side| product.sides[side].clone());
        sides[0].sort_by_key(|dim| *dim != row);
        Some(sides)
    }
}

/// Follows a dimension of the host through the Funcs inside, if each uses the others only at its own coordinate in it.
fn follow(graph: &Graph, fusion: &Fusion, dim: usize) -> Option<Positions> {
    let mut positions = Positions::from_iter([(fusion.host, dim)]);
    for id in fusion.inside.iter().rev() {
        let mut found = None;
        for caller in callers(graph, *id) {
            let var = &graph.nodes[caller].args[*positions.get(&caller)?];
            let exprs = graph.nodes[caller].stages.iter().flat_map(|stage| stage.definition.exprs());
            for call in exprs.flat_map(|expr| calls_to(expr, func_of(&graph.nodes[*id]).symbol())) {
                let own = call.args().iter().position(|at| at.as_var() == Some(var))?;
                let is_alone = call.args().iter().filter(|at: &&Expr| at.mentions(var)).count() == 1;
                if !is_alone || *found.get_or_insert(own) != own {
                    return None;
                }
            }
        }
        positions.insert(*id, found?);
    }
    Some(positions)
}
