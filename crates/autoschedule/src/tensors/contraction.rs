//! Recognises sums of products of two matrices: plain, batched or transposed products, and convolutions.

use kallitype_arith::matrix_factors;
use kallitype_ir::{Expr, Issuer, Op, Symbol};

use super::formulas::{Groups, is_cheap, is_dense_along, is_reduction, term_of, written_out};
use super::fusion::{Fusion, fusions};
use super::kernel::{Kernel, func_of};
use crate::analysis::{Graph, Node, NodeId, VarId};

/// What each of a sum's variables is to its product.
#[derive(Clone)]
pub struct Product {
    /// The dimensions that only one factor has, for each of the two.
    pub sides: [Vec<usize>; 2],
    /// Those along which a factor is dense come first.
    pub depth: Vec<VarId>,
    /// Whether both are.
    pub is_dense_in_depth: bool,
    factors: [Expr; 2],
    pub issuer: Option<Issuer>,
    /// Whether its instruction also takes a factor that is dense along a side.
    pub transposes: bool,
    pub factor_bytes: i64,
}

impl Product {
    pub fn of(kernel: &Kernel<'_>, graph: &Graph, id: NodeId) -> Option<Self> {
        Self::of_term(kernel, graph, &graph.nodes[id], &summand(kernel, graph, id)?)
    }

    /// A sum that is a product within each group of neighbouring points, as a grouped convolution is.
    pub fn in_groups(kernel: &Kernel<'_>, graph: &Graph, id: NodeId) -> Option<(Self, Groups)> {
        let node = &graph.nodes[id];
        let mut groups = None;
        let term = summand(kernel, graph, id)?.rewrite(|part| match Groups::counted_by(&part, &node.args) {
            Some(found) if *groups.get_or_insert(found) == found => Expr::number(part.ty(), 0),
            _ => part,
        });
        let groups = groups?;
        Some((Self::of_term(kernel, graph, node, &term)?, groups))
    }

    fn of_term(kernel: &Kernel<'_>, graph: &Graph, node: &Node, term: &Expr) -> Option<Self> {
        let update = &node.stages[1];
        let long_dims = || (0..node.rank()).filter(|dim| node.region[*dim].extent > 1);
        let vars: Vec<Symbol> = long_dims().map(|dim| node.args[dim].clone()).collect();
        let factors = matrix_factors(term, &vars)?;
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
        Some(Self {
            sides,
            depth,
            is_dense_in_depth,
            factors,
            issuer: instruction.map(|(it, _)| it.issuer),
            transposes: instruction.is_some_and(|(it, _)| it.transposes),
            factor_bytes,
        })
    }

    pub fn depth_extents(&self, node: &Node) -> Vec<i64> {
        self.depth.iter().map(|var| node.stages[1].ranges[*var].extent).collect()
    }

    /// The factor that varies with `var`, or the one that does not.
    pub fn factor_along(&self, var: &Symbol, varies: bool) -> &Expr {
        &self.factors[usize::from(self.factors[1].mentions(var) == varies)]
    }
}

/// With cheap formulas written out.
fn summand(kernel: &Kernel<'_>, graph: &Graph, id: NodeId) -> Option<Expr> {
    let (Op::Add, term) = is_reduction(graph, &kernel.user, id).then(|| term_of(&graph.nodes[id]))?? else {
        return None;
    };
    Some(written_out(graph, term, &|callee| is_cheap(graph, &kernel.user, callee)))
}

pub fn extents_of(node: &Node, dims: &[usize]) -> Vec<i64> {
    dims.iter().map(|dim| node.region[*dim].extent).collect()
}

pub fn size_of(extents: &[i64]) -> i64 {
    extents.iter().copied().fold(1, i64::saturating_mul)
}

/// A product or two of one shape, and the work on single elements after them.
pub struct Hosted {
    pub fusion: Fusion,
    /// The host's dimension for each of theirs.
    pub dims: Vec<usize>,
    pub products: Vec<(NodeId, Product)>,
}

impl Hosted {
    /// With as much of that work as there is. There is none if no pure Func reads the product point by point.
    pub fn of(kernel: &Kernel<'_>, graph: &Graph, id: NodeId, product: &Product) -> Option<Self> {
        let func = func_of(&graph.nodes[id]).symbol();
        let mut candidates = fusions(graph, &kernel.user, id, &|_| false).into_iter().rev();
        let (mut fusion, dims) = candidates.find_map(|it| it.dims_of(graph, func).map(|dims| (it, dims)))?;
        let mut products = vec![(id, product.clone())];
        products.extend(sibling(kernel, graph, &mut fusion, &dims, product));
        Some(Self { fusion, dims, products })
    }

    /// The product as its own host.
    pub fn by_itself(id: NodeId, node: &Node, product: &Product) -> Self {
        let fusion = Fusion { host: id, inside: Vec::new() };
        Self { fusion, dims: (0..node.rank()).collect(), products: vec![(id, product.clone())] }
    }

    /// The columns and the rows, each in the order that the host has in memory. A column is the nearer neighbour.
    pub fn oriented(&self, graph: &Graph) -> [Vec<usize>; 2] {
        let depth = |dim: &usize| graph.nodes[self.fusion.host].depth(self.dims[*dim]);
        let mut sides = self.products[0].1.sides.clone();
        for side in &mut sides {
            side.sort_by_key(depth);
        }
        sides.sort_by_key(|side| depth(&side[0]));
        sides
    }

    /// The same, if vectors can be stored along the columns.
    pub fn sides(&self, graph: &Graph) -> Option<[Vec<usize>; 2]> {
        let host = &graph.nodes[self.fusion.host];
        let sides = self.oriented(graph);
        (host.layout.is_none() || host.order[0] == self.dims[sides[0][0]]).then_some(sides)
    }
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
