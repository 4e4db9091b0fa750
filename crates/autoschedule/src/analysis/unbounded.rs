//! Finds the Funcs that have to be inlined, because they are read where nothing bounds them.
//!
//! ```text
//! edge(x) = image(clamp(x, 0, last))
//! out(x) = edge(places(x))
//! ```
//!
//! Inlined, `edge` clamps whatever `places` holds. Stored, it would need a value for every `int32`.

use kallitype_ir::{Expr, ExprMap, ExprSet, Op, Symbol, Traits, deep};
use kallitype_lang::plan::Domain;

use super::graph::{Graph, Rule};
use super::loops::ENDLESS_EXTENT;

impl Graph {
    pub(super) fn inline_unbounded(&mut self) {
        // For each node, its arguments that nothing bounds.
        let mut unbounded_args: Vec<Vec<Symbol>> = vec![Vec::new(); self.nodes.len()];
        for id in (0..self.nodes.len()).rev() {
            let mut unbounded = std::mem::take(&mut unbounded_args[id]);
            let node = &mut self.nodes[id];
            if unbounded.is_empty() || !matches!(node.rule, Rule::Anywhere | Rule::Inline) {
                unbounded.clear();
            } else {
                node.rule = Rule::Inline;
            }
            for stage in &self.nodes[id].stages {
                for iterator in &stage.definition.iterators {
                    if let Domain::Reduction { extent, .. } = &iterator.domain
                        && extent.as_i64() >= Some(ENDLESS_EXTENT)
                    {
                        unbounded.push(iterator.symbol.clone());
                    }
                }
                let (mut seen, mut known) = (ExprSet::default(), ExprMap::default());
                for expr in stage.definition.exprs() {
                    expr.visit_unseen(&mut seen, |part| {
                        if let Op::Call { callee, .. } = part.op() {
                            let callee = self.ids[callee];
                            for (arg, coordinate) in self.nodes[callee].args.iter().zip(part.args()) {
                                if self.is_unbounded(coordinate, &unbounded, &mut known) {
                                    unbounded_args[callee].push(arg.clone());
                                }
                            }
                        }
                        part.has(Traits::READ)
                    });
                }
            }
        }
    }

    /// Whether `coordinate` grows freely with one of `vars`, or with an input of wide integers. A ragged variable is
    /// clamped to its row, which bounds it no better if the row's length is itself a reduction.
    fn is_unbounded(&self, coordinate: &Expr, vars: &[Symbol], known: &mut ExprMap<bool>) -> bool {
        if let Some(known) = known.get(coordinate) {
            return *known;
        }
        let mut operands = coordinate.args().iter();
        let mut is_unbounded = |operand: &Expr| deep(|| self.is_unbounded(operand, vars, known));
        let answer = match coordinate.op() {
            _ if !coordinate.ty().is_integer() || coordinate.ty().bits < 32 => false,
            Op::Var(symbol) => vars.contains(symbol),
            Op::Call { callee, value } => {
                let callee = &self.nodes[self.ids[callee]];
                match &callee.stages[..] {
                    [] => callee.is_input(),
                    [only] if callee.recurrence.is_none() => is_unbounded(&only.definition.values[*value as usize]),
                    _ => !vars.is_empty(),
                }
            }
            Op::Add | Op::Sub | Op::Cast | Op::Max => operands.any(is_unbounded),
            Op::Min => operands.all(is_unbounded),
            Op::Promise => operands.step_by(2).all(is_unbounded),
            _ => false,
        };
        known.insert(coordinate.clone(), answer);
        answer
    }
}
