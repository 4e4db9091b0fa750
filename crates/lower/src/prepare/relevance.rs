//! Finds the condition under which each read of a definition can affect its result.
//!
//! ```text
//! select(sharpen, f[x] - g[x], f[x])     needs f always, and g only if sharpen
//! ```

use std::cmp::Reverse;

use kallitype_arith::{Simplifier, conjuncts};
use kallitype_ir::{Expr, ExprMap, ExprSet, Op, Traits, deep};

use crate::conditions::{MAX_CONDITION_HEIGHT, either};
use crate::exprs::{all_of, buffer_read_by};

/// Further tests around a read are ignored.
const MAX_TESTS: usize = 8;
/// A condition is taken apart only at this many levels of `&&`, `||` and `!`.
const MAX_CONNECTIVES: u32 = 4;

/// Conditions that all hold wherever a node matters.
type Tests = Vec<Expr>;

/// Says which tests a condition may be made of.
pub type Usable<'a> = &'a dyn Fn(&Expr) -> bool;

/// The condition for each `Op::Element` that has one. It holds wherever the read matters.
pub fn conditions_of_reads<'a>(
    arith: &mut Simplifier,
    exprs: impl Iterator<Item = &'a Expr>,
    is_usable: Usable,
) -> ExprMap<Expr> {
    let mut tests: ExprMap<Tests> = ExprMap::default();
    let mut nodes = Vec::new();
    let mut seen = ExprSet::default();
    for expr in exprs {
        tests.insert(expr.clone(), Tests::new());
        expr.visit_unseen(&mut seen, |node| {
            nodes.extend(node.has(Traits::READ).then(|| node.clone()));
            node.has(Traits::READ)
        });
    }
    let mut conditions = ExprMap::default();
    if !nodes.iter().any(may_ignore_an_operand) {
        return conditions;
    }
    // Every user of a node is taller than it is.
    nodes.sort_by_key(|node| Reverse(node.height()));
    for node in nodes {
        let mut own = tests.remove(&node).unwrap_or_default();
        // Prints and requirements are carried out whether or not their values are used.
        if matches!(node.op(), Op::Print(_) | Op::Require(_)) {
            own.clear();
        }
        for (position, operand) in node.args().iter().enumerate().filter(|(_, arg)| arg.has(Traits::READ)) {
            let mut here = own.clone();
            add_tests(arith, &node, position, is_usable, &mut here);
            let merged = match tests.remove(operand) {
                Some(elsewhere) => common_tests(arith, elsewhere, here),
                None => here,
            };
            tests.insert(operand.clone(), merged);
        }
        if buffer_read_by(&node).is_some() && !own.is_empty() {
            conditions.insert(node, all_of(arith, &own));
        }
    }
    conditions
}

/// A boundary condition does not count: its likely side is nearly always needed.
fn may_ignore_an_operand(node: &Expr) -> bool {
    match node.parts() {
        (Op::Select, [_, sides @ ..]) => sides.iter().all(|side| *side.op() != Op::Likely),
        (Op::And | Op::Or, _) => node.ty().is_bool(),
        _ => false,
    }
}

/// Adds what must hold for `node` to use its operand at `position`.
fn add_tests(arith: &mut Simplifier, node: &Expr, position: usize, is_usable: Usable, tests: &mut Tests) {
    let (condition, outcome) = match (node.op(), position) {
        _ if !may_ignore_an_operand(node) => return,
        (Op::Select, 0) => return,
        (Op::Select, _) => (&node.args()[0], position == 1),
        (op, _) => (&node.args()[1 - position], *op == Op::And),
    };
    for test in conjuncts(&implied(arith, condition, outcome, is_usable, MAX_CONNECTIVES)) {
        if test.as_bool() != Some(true) && !tests.contains(&test) && tests.len() < MAX_TESTS {
            tests.push(test);
        }
    }
}

/// A usable condition that holds if `condition` has this `outcome`.
fn implied(arith: &mut Simplifier, condition: &Expr, outcome: bool, is_usable: Usable, connectives: u32) -> Expr {
    match condition.parts() {
        (Op::Likely, [inner]) => implied(arith, inner, outcome, is_usable, connectives),
        (Op::Not, [inner]) if connectives > 0 => implied(arith, inner, !outcome, is_usable, connectives - 1),
        (op @ (Op::And | Op::Or), [a, b]) if connectives > 0 => {
            let a = deep(|| implied(arith, a, outcome, is_usable, connectives - 1));
            let b = deep(|| implied(arith, b, outcome, is_usable, connectives - 1));
            if (*op == Op::And) == outcome { arith.and(&a, &b) } else { either(arith, &a, &b) }
        }
        _ if condition.height() > MAX_CONDITION_HEIGHT || !is_usable(condition) => Expr::bool(true),
        _ if outcome => condition.clone(),
        _ => arith.not(condition),
    }
}

/// What holds if all of `a` do, or all of `b`.
fn common_tests(arith: &mut Simplifier, a: Tests, mut b: Tests) -> Tests {
    let (mut common, only_in_a): (Tests, Tests) = a.into_iter().partition(|test| b.contains(test));
    b.retain(|test| !common.contains(test));
    if !only_in_a.is_empty() && !b.is_empty() {
        let first = all_of(arith, &only_in_a);
        let second = all_of(arith, &b);
        let one_of_them = either(arith, &first, &second);
        if !one_of_them.is_const() && one_of_them.height() <= MAX_CONDITION_HEIGHT / 2 {
            common.push(one_of_them);
        }
    }
    common
}
