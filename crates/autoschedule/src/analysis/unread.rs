//! Finds the tuples that are inlined because a value of theirs is never read.
//!
//! A stored Func computes all its values, and so all the Funcs that they need. An inlined one computes only those that
//! are read.

use kallitype_ir::{Expr, ExprSet, Op, Traits};
use rustc_hash::FxHashSet;

use super::{Graph, Rule};

/// A node, and the number of one of its values.
type Value = (usize, usize);

impl Graph {
    /// Inlines each Func whose unread values would need a Func that nothing else does.
    pub(super) fn inline_partly_read(&mut self) {
        let mut read: FxHashSet<Value> = FxHashSet::default();
        let mut needed = vec![false; self.nodes.len()];
        let mut dead_callees = Vec::new();
        for (at, node) in self.nodes.iter().enumerate().rev().filter(|(_, node)| node.copies().is_none()) {
            for definition in node.stages.iter().map(|stage| &stage.definition) {
                let is_unread = |value: usize| node.rule == Rule::Anywhere && !read.contains(&(at, value));
                let unread: Vec<&Expr> = definition
                    .values
                    .iter()
                    .enumerate()
                    .filter(|(value, _)| is_unread(*value))
                    .map(|it| it.1)
                    .collect();
                let calls = self.calls(definition.exprs().filter(|expr| !unread.contains(expr)));
                dead_callees.extend(self.calls(unread).into_iter().map(|(callee, _)| (at, callee)));
                calls.iter().for_each(|(callee, _)| needed[*callee] |= *callee != at);
                read.extend(calls);
            }
        }
        for (node, callee) in dead_callees {
            if !needed[callee] && !self.nodes[callee].is_input() {
                self.nodes[node].rule = Rule::Inline;
            }
        }
    }

    fn calls<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<Value> {
        let (mut seen, mut calls) = (ExprSet::default(), Vec::new());
        for expr in exprs {
            expr.visit_unseen(&mut seen, |part| {
                if let Op::Call { callee, value } = part.op() {
                    calls.push((self.positions[callee], *value as usize));
                }
                part.has(Traits::READ)
            });
        }
        calls
    }
}
