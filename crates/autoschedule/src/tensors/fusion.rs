//! Finds how far a kernel can go on after a reduction, with no result leaving a block.

use kallitype_ir::{Expr, Symbol};

use super::formulas::{callers, calls_to, can_move, is_pure, written_out};
use crate::analysis::{Graph, NodeId};
use crate::user_schedule::UserSchedule;

/// More Funcs than this are not tried in one kernel.
const MAX_FUNCS: usize = 24;

/// A host, and the Funcs inside its kernel, producers first.
pub struct Fusion {
    pub host: NodeId,
    pub inside: Vec<NodeId>,
}

/// Each way to end the kernel of `first`, from the shortest. `may_join` picks the other reductions that can be in it.
pub fn fusions(graph: &Graph, user: &UserSchedule, first: NodeId, may_join: &dyn Fn(NodeId) -> bool) -> Vec<Fusion> {
    let mut found = Vec::new();
    let mut inside = vec![first];
    while inside.len() < MAX_FUNCS && inside.iter().all(|id| can_move(&graph.nodes[*id])) {
        let mut outside: Vec<NodeId> =
            inside.iter().flat_map(|id| callers(graph, *id)).filter(|id| !inside.contains(id)).collect();
        outside.sort_unstable();
        outside.dedup();
        let Some(&next) = outside.first().filter(|next| is_pure(graph, user, **next) || may_join(**next)) else {
            break;
        };
        if outside.len() == 1 && is_pure(graph, user, next) {
            found.push(Fusion { host: next, inside: inside.clone() });
        }
        inside.push(next);
    }
    found
}

impl Fusion {
    /// The host's values, in terms of the reductions inside and of what is outside.
    pub fn formulas(&self, graph: &Graph) -> Vec<Expr> {
        graph.nodes[self.host].stages[0].definition.values.iter().map(|value| self.written_out(graph, value)).collect()
    }

    pub fn written_out(&self, graph: &Graph, expr: &Expr) -> Expr {
        written_out(graph, expr, &|id| self.inside.contains(&id) && graph.nodes[id].stages.len() == 1)
    }

    /// For each dimension of a Func inside, that of the host, if each point of the host uses one point of its own.
    pub fn dims_of(&self, graph: &Graph, func: &Symbol) -> Option<Vec<usize>> {
        let args = &graph.nodes[self.host].args;
        let calls: Vec<Expr> = self.formulas(graph).iter().flat_map(|value| calls_to(value, func)).collect();
        let site = calls.first()?.args();
        let dims: Vec<usize> =
            site.iter().map(|at| args.iter().position(|arg| Some(arg) == at.as_var())).collect::<Option<_>>()?;
        let is_permutation = dims.len() == args.len() && (0..args.len()).all(|dim| dims.contains(&dim));
        (is_permutation && calls.iter().all(|call| call.args() == site)).then_some(dims)
    }
}
