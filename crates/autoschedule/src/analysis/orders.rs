//! Orders dimensions and loops as the arguments lie in memory. Halide's programs put the innermost dimension first,
//! and NumPy's last.

use super::graph::{Graph, Node, Stage};
use super::span::points;
use crate::class::MAX_CHANNELS;

impl Graph {
    pub(super) fn find_orders(&mut self) {
        let arguments = self.nodes.iter().filter(|node| node.is_input() || node.is_output);
        let votes: f64 = arguments.map(|node| points(&node.region) * direction(node)).sum();
        for id in 0..self.nodes.len() {
            if let Some(original) = self.nodes[id].wrapped() {
                self.nodes[id].order = self.nodes[original].order.clone();
            } else if votes < 0.0 && self.nodes[id].layout.is_none() {
                self.nodes[id].order.reverse();
            }
            // The two sides of a state take turns in one another's memory.
            if self.nodes[id].is_state && self.nodes[id].layout.is_none() {
                let node = &mut self.nodes[id];
                node.layout = Some((0..node.rank()).map(|dim| (node.order[0] == dim).then_some(1)).collect());
            }
            for index in 0..self.nodes[id].stages.len() {
                let node = &self.nodes[id];
                let stage = &node.stages[index];
                let depth = |var: usize| match stage.dims[var] {
                    Some(dim) => node.depth(dim),
                    None => self.depth_of_reduction(id, stage, var),
                };
                let mut order = stage.order.clone();
                order.sort_by_key(|&var| depth(var));
                self.nodes[id].stages[index].order = order;
            }
        }
    }

    /// Where the order of a reduction is free, and all its variables walk through one operand, they follow that.
    fn depth_of_reduction(&self, id: usize, stage: &Stage, var: usize) -> usize {
        let mut reads = stage.work.reads_of_others(id).filter(|_| stage.freedom.is_commutative);
        let walked = reads.find(|read| stage.reductions().all(|each| read.dim_along(each).is_some()));
        walked.and_then(|read| Some(self.nodes[read.source].depth(read.dim_along(var)?))).unwrap_or(0)
    }
}

/// One if the long dimensions of an argument go from the innermost outwards, minus one if inwards, and otherwise zero.
fn direction(node: &Node) -> f64 {
    let mut long = node.order.iter().filter(|&&dim| node.region[dim].extent > MAX_CHANNELS);
    match (long.next(), long.next()) {
        (Some(inner), Some(outer)) => f64::from(inner < outer) - f64::from(inner > outer),
        _ => 0.0,
    }
}
