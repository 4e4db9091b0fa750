//! Finds the blocks of scores that a mask hides whole, as in `select(j <= i, score, -inf)`, so that they can be skipped.
//!
//! Their weights are zero. But zero times infinity is NaN, so a sum must still hear of any hidden value that is not
//! finite. It is enough to know where the first and the last of those are, which is the same for every row.

use kallitype_arith::conjuncts;
use kallitype_ir::{Expr, MathFn, Op, Symbol, Traits, Type};
use rustc_hash::FxHashMap;

use super::dependent::{Group, Member, formula_of};
use crate::recurrence::linear;

/// A comparison that holds on one side of some position along a reduction.
pub(super) struct Edge {
    /// In terms of the peak's variables.
    test: Expr,
    variable: Symbol,
    /// Whether it hides the positions after the edge, and not those before.
    pub hides_later: bool,
}

impl Edge {
    pub fn shows(&self, position: &Expr) -> Expr {
        self.test.substitute(&FxHashMap::from_iter([(self.variable.clone(), position.clone())]))
    }
}

/// Those of the mask on the scores, if hidden blocks can be skipped.
pub(super) fn edges(group: &Group) -> Vec<Edge> {
    let peak = &group.members[0].reduction;
    let score = formula_of(&peak.term);
    let is_hidden = |expr: &Expr| expr.fold().unwrap_or(expr.clone()).as_float() == Some(f64::NEG_INFINITY);
    let tests = match score.parts() {
        (Op::Select, [shown, _, other]) if is_hidden(other) => conjuncts(shown),
        (Op::Select, [hidden, other, _]) if is_hidden(other) => match hidden.parts() {
            (Op::Lt, [a, b]) => vec![Expr::binary(Op::Le, b, a)],
            (Op::Le, [a, b]) => vec![Expr::binary(Op::Lt, b, a)],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    };
    let position = Expr::var(Type::I32, &peak.variable);
    let edge = |test: Expr| {
        let (Op::Lt | Op::Le, [a, b]) = test.parts() else { return None };
        let excess = (a.ty() == Type::I32 && !test.has(Traits::READ)).then(|| linear(a).plus_linear(&linear(b), -1))?;
        let slope = excess.coefficient(&position);
        let is_straight = excess.terms.iter().all(|(atom, _)| *atom == position || !atom.mentions(&peak.variable));
        (is_straight && slope != 0).then(|| Edge {
            test: test.clone(),
            variable: peak.variable.clone(),
            hides_later: slope > 0,
        })
    };
    let edges: Vec<Edge> = tests.into_iter().filter_map(edge).collect();

    // Searching for each row would take as long as skipping saves.
    let is_masked = |dim: &usize| {
        let own = group.members[0].dims.iter().position(|each| each == dim);
        own.is_some_and(|own| edges.iter().any(|edge| edge.test.mentions(&peak.args[own])))
    };
    let varies_by_row = |member: &Member| {
        let mut args = member.reduction.args.iter().zip(&member.dims);
        hidden_term(group, member).is_some_and(|term| args.any(|(arg, dim)| is_masked(dim) && term.mentions(arg)))
    };
    if group.members[1..].iter().any(varies_by_row) { Vec::new() } else { edges }
}

/// The term of a sum where its weight is zero, unless that is just zero.
pub(super) fn hidden_term(group: &Group, member: &Member) -> Option<Expr> {
    let peak = &group.members[0].reduction;
    let term = member.term.rewrite(|node| match node.op() {
        Op::Math(MathFn::Exp | MathFn::FastExp) if node.any(|part| peak.is_called_by(part)) => {
            Expr::number(node.ty(), 0)
        }
        _ => node.fold().unwrap_or(node),
    });
    (term.as_float() != Some(0.0)).then_some(term)
}
