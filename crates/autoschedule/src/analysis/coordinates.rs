//! Finds the Funcs that have to be inlined, because other Funcs are indexed by their values.

use kallitype_ir::{Expr, ExprSet, Op, Traits};

use super::{Graph, Rule, Stage};

impl Graph {
    /// A Func that turns its own coordinates into another's has bounds only where it is inlined.
    pub(super) fn inline_coordinates(&mut self) {
        let mut follows_site = vec![false; self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate().filter(|(_, node)| node.stages.len() == 1) {
            unclamped(&node.stages[0].definition.values, |part| match part.op() {
                Op::Var(symbol) => follows_site[at] |= node.args.contains(symbol),
                Op::Call { callee, .. } => follows_site[at] |= follows_site[self.positions[callee]],
                _ => {}
            });
        }
        let mut is_coordinate = vec![false; self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate().rev() {
            let (mut seen, mut coordinates) = (ExprSet::default(), Vec::new());
            for Stage { definition, .. } in &node.stages {
                coordinates.extend(
                    definition.site.iter().chain(definition.values.iter().filter(|_| is_coordinate[at])).cloned(),
                );
                for expr in definition.exprs() {
                    expr.visit_unseen(&mut seen, |part| {
                        coordinates
                            .extend(part.args().iter().filter(|_| matches!(part.op(), Op::Call { .. })).cloned());
                        part.has(Traits::READ)
                    });
                }
            }
            unclamped(&coordinates, |part| {
                if let Op::Call { callee, .. } = part.op() {
                    is_coordinate[self.positions[callee]] = follows_site[self.positions[callee]];
                }
            });
        }
        for (node, _) in
            self.nodes.iter_mut().zip(is_coordinate).filter(|(node, is)| *is && node.rule == Rule::Anywhere)
        {
            node.rule = Rule::Inline;
        }
    }
}

/// Shows the parts of `exprs` whose range passes through to the result.
fn unclamped(exprs: &[Expr], mut show: impl FnMut(&Expr)) {
    let mut seen = ExprSet::default();
    for expr in exprs {
        expr.visit_unseen(&mut seen, |part| {
            show(part);
            let is_clamp = |outer: Op, inner: Op| {
                *part.op() == outer
                    && part.args()[0].op() == &inner
                    && part.has(Traits::READ)
                    && !part.args()[1].has(Traits::READ)
            };
            let stops = matches!(part.op(), Op::Call { .. } | Op::Mod)
                || is_clamp(Op::Max, Op::Min)
                || is_clamp(Op::Min, Op::Max);
            !stops && !part.ty().is_bool() && (part.ty().bits > 16 || !part.has(Traits::READ))
        });
    }
}
