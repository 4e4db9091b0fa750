//! Finds the Funcs that have to be inlined, because other Funcs are indexed by their values.
//!
//! ```text
//! shifted(x) = x + 3
//! out(x) = image(shifted(x))
//! ```
//!
//! Inlined, `shifted` bounds the read of `image`. Stored, it could hold any `int32`.

use kallitype_ir::{Expr, ExprSet, Op, Traits};

use super::graph::{Graph, Node, Rule};

impl Graph {
    pub(super) fn inline_coordinates(&mut self) {
        // Whether each node's values are unbounded functions of its own coordinates.
        let mut follows_own_coordinates = vec![false; self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            let [stage] = &node.stages[..] else { continue };
            visit_unclamped(&stage.definition.values, |part| {
                follows_own_coordinates[id] |= match part.op() {
                    Op::Var(symbol) => node.args.contains(symbol),
                    Op::Call { callee, .. } => follows_own_coordinates[self.ids[callee]],
                    _ => false,
                };
            });
        }
        let mut is_coordinate = vec![false; self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate().rev() {
            visit_unclamped(&coordinates_in(node, is_coordinate[id]), |part| {
                if let Op::Call { callee, .. } = part.op() {
                    let callee = self.ids[callee];
                    is_coordinate[callee] = follows_own_coordinates[callee];
                }
            });
        }
        for (node, is_coordinate) in self.nodes.iter_mut().zip(is_coordinate) {
            if is_coordinate && node.rule == Rule::Anywhere {
                node.rule = Rule::Inline;
            }
        }
    }
}

/// The expressions of `node` that serve as coordinates. Its values do if it is itself one.
fn coordinates_in(node: &Node, is_coordinate: bool) -> Vec<Expr> {
    let mut seen = ExprSet::default();
    let mut coordinates = Vec::new();
    for stage in &node.stages {
        coordinates.extend_from_slice(&stage.definition.site);
        if is_coordinate {
            coordinates.extend_from_slice(&stage.definition.values);
        }
        for expr in stage.definition.exprs() {
            expr.visit_unseen(&mut seen, |part| {
                if let Op::Call { .. } = part.op() {
                    coordinates.extend_from_slice(part.args());
                }
                part.has(Traits::READ)
            });
        }
    }
    coordinates
}

/// Visits the parts of `exprs` whose range passes through to the result.
fn visit_unclamped(exprs: &[Expr], mut visit: impl FnMut(&Expr)) {
    let mut seen = ExprSet::default();
    for expr in exprs {
        expr.visit_unseen(&mut seen, |part| {
            visit(part);
            !bounds_its_operands(part)
        });
    }
}

fn bounds_its_operands(expr: &Expr) -> bool {
    let is_clamp = |outer: Op, inner: Op| {
        *expr.op() == outer
            && *expr.args()[0].op() == inner
            && expr.has(Traits::READ)
            && !expr.args()[1].has(Traits::READ)
    };
    let is_narrow_data = expr.ty().bits <= 16 && expr.has(Traits::READ);
    matches!(expr.op(), Op::Call { .. } | Op::Mod)
        || is_clamp(Op::Max, Op::Min)
        || is_clamp(Op::Min, Op::Max)
        || expr.ty().is_bool()
        || is_narrow_data
}
