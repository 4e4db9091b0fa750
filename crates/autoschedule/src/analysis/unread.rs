//! Finds the tuples that are inlined because a value of theirs is never read.
//!
//! A stored Func computes all its values, and so all the Funcs that they need. An inlined one computes only those that
//! are read.

use kallitype_ir::{Expr, ExprSet, Op, Traits};
use rustc_hash::FxHashSet;

use super::graph::{Graph, NodeId, Rule};

/// One of the values of a node.
#[derive(PartialEq, Eq, Hash)]
struct Value {
    node: NodeId,
    index: usize,
}

impl Graph {
    /// Inlines each Func whose unread values would need a Func that nothing else does.
    pub(super) fn inline_partly_read(&mut self) {
        let mut read: FxHashSet<Value> = FxHashSet::default();
        let mut is_needed = vec![false; self.nodes.len()];
        // For each node, what its unread values read.
        let mut dead_reads: Vec<Vec<Value>> = self.nodes.iter().map(|_| Vec::new()).collect();
        for (id, node) in self.nodes.iter().enumerate().rev().filter(|(_, node)| node.wrapped().is_none()) {
            for stage in &node.stages {
                let mut unread = Vec::new();
                for (index, value) in stage.definition.values.iter().enumerate() {
                    if node.rule == Rule::Anywhere && !read.contains(&Value { node: id, index }) {
                        unread.push(value);
                    }
                }
                for value in self.values_read_by(stage.definition.exprs().filter(|expr| !unread.contains(expr))) {
                    is_needed[value.node] |= value.node != id;
                    read.insert(value);
                }
                dead_reads[id].extend(self.values_read_by(unread));
            }
        }
        for (id, values) in dead_reads.iter().enumerate() {
            if values.iter().any(|value| !is_needed[value.node] && !self.nodes[value.node].is_input()) {
                self.nodes[id].rule = Rule::Inline;
            }
        }
    }

    fn values_read_by<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<Value> {
        let mut seen = ExprSet::default();
        let mut values = Vec::new();
        for expr in exprs {
            expr.visit_unseen(&mut seen, |part| {
                if let Op::Call { callee, value } = part.op() {
                    values.push(Value { node: self.ids[callee], index: *value as usize });
                }
                part.has(Traits::READ)
            });
        }
        values
    }
}
