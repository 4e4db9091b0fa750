//! Finds when a condition holds all over a tile, so that most tiles can have code that does not test it.

use kallitype_arith::{Simplifier, conjuncts};
use kallitype_ir::{Expr, ExprMap, Interval, Op, Symbol, Traits};

use super::block::Block;
use super::nest::{Item, Nest};
use super::span::Span;
use crate::exprs::all_of;

/// A test, which mentions none of their variables, that is true only if `condition` is throughout some spans.
pub fn throughout(arith: &mut Simplifier, condition: &Expr, spans: &[&Span]) -> Expr {
    if condition.has(Traits::READ) && spans.iter().any(|span| span.moves(condition)) {
        return Expr::bool(false);
    }
    let range = |(var, count): (Symbol, i64)| (var, Interval { min: Expr::index(0), max: Expr::index(count - 1) });
    let mut scope: Vec<_> = spans.iter().flat_map(|span| span.ranges()).map(range).collect();
    scope.sort_by_key(|(var, _)| var.id());
    let fails = arith.simplify(&Expr::unary(Op::Not, condition));
    let may_fail = arith.sometimes(&fails, &scope);
    let tests: Vec<Expr> = all_false(arith, &may_fail);
    all_of(arith, &tests)
}

/// Conditions that all hold exactly if `condition` does not.
pub fn all_false(arith: &mut Simplifier, condition: &Expr) -> Vec<Expr> {
    match condition.parts() {
        (Op::Or, sides) => sides.iter().flat_map(|side| all_false(arith, side)).collect(),
        _ => conjuncts(&arith.not(condition)),
    }
}

impl Block<'_> {
    /// The body of a loop over `var` for the iterations that no edge or mask cuts, and the test for those; if any may be.
    pub fn without_edges(&mut self, items: &[Item], var: &Symbol) -> Option<(Expr, Vec<Item>)> {
        let mut tests = Vec::new();
        let items = self.items_without_edges(items, var, &mut tests);
        (!tests.is_empty()).then(|| (all_of(&mut self.cx.arith, &tests), items))
    }

    fn items_without_edges(&mut self, items: &[Item], var: &Symbol, tests: &mut Vec<Expr>) -> Vec<Item> {
        let mut simpler = items.to_vec();
        for item in &mut simpler {
            match item {
                Item::Nest(nest) => self.drop_edges(nest, var, tests),
                Item::If { then, otherwise, .. } if otherwise.is_empty() => {
                    *then = self.items_without_edges(then, var, tests)
                }
                _ => {}
            }
        }
        simpler
    }

    fn drop_edges(&mut self, nest: &mut Nest, var: &Symbol, tests: &mut Vec<Expr>) {
        let own = self.axes.columns_of(nest);
        let read = self.axes.columns_read_by(nest).unwrap_or_default();
        let spans = [self.rows_of(nest), self.columns(nest, &own), self.columns(nest, &read)];
        let spans = spans.each_ref();
        let is_spanned = |counter: &Symbol| spans.iter().any(|span| span.counters().any(|each| each.var == *counter));
        let loose: Vec<Symbol> = nest.counters.iter().map(|it| it.var.clone()).filter(|it| !is_spanned(it)).collect();
        let arith = &mut self.cx.arith;
        let mut assume = |condition: &Expr| {
            if !condition.mentions(var) || condition.has(Traits::READ) || loose.iter().any(|it| condition.mentions(it))
            {
                return false;
            }
            let test = throughout(arith, condition, &spans);
            let is_possible = test.as_bool() != Some(false);
            tests.extend(is_possible.then_some(test));
            is_possible
        };

        nest.conditions.retain(|condition| !assume(condition));
        for counter in nest.counters.iter_mut().filter(|counter| is_spanned(&counter.var)) {
            let most = Expr::index(counter.most);
            if assume(&Expr::binary(Op::Le, &most, &counter.extent)) {
                counter.extent = most;
            }
        }
        // A mask chooses a constant, and is taken to do so seldom.
        let mut masks = ExprMap::default();
        for store in &nest.stores {
            store.value.visit(|node| {
                if let (Op::Select, [condition, a, b]) = node.parts()
                    && a.is_const() != b.is_const()
                    && assume(&if b.is_const() { condition.clone() } else { Expr::unary(Op::Not, condition) })
                {
                    masks.insert(condition.clone(), Expr::bool(b.is_const()));
                }
                true
            });
        }
        for store in &mut nest.stores {
            store.value = arith.simplify(&store.value.rewrite(|node| masks.get(&node).cloned().unwrap_or(node)));
        }
    }
}
