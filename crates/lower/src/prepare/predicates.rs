//! Works out which points of its domain an update really changes.
//!
//! ```text
//! r in 0..n, where r != 0                     becomes   where r >= 1
//! f[x] = select(r < x, f[x] + g[r], f[x])     changes nothing unless r < x
//! ```

use kallitype_arith::{Linear, Simplifier, conjuncts, offset};
use kallitype_ir::{Combiner, Expr, Op, Symbol, Traits, Type};

use super::algorithm::Definition;
use super::coordinates::Coordinates;
use crate::exprs::all_of;

/// How many operations are looked through, between the stored value and the old one.
const MAX_STEPS: u32 = 6;

/// A `where` clause with its limits on coordinates as comparisons of indices, which loops can be split by. Arithmetic on
/// a parameter has to wrap, so it stays as it is.
pub fn on_indices(arith: &mut Simplifier, coordinates: &mut Coordinates, predicate: &Expr) -> Expr {
    let is_parameter = |part: &Expr| part.as_var().is_some() && !part.ty().is_index();
    let never_wraps = |side: &Expr| side.ty() == Type::I32 && (is_parameter(side) || !side.any(is_parameter));
    let is_limit = |test: &Expr| {
        let compares_coordinates = matches!(test.op(), Op::Lt | Op::Le) && test.args().iter().all(never_wraps);
        compares_coordinates && test.newest() > arith.last_argument && !test.has(Traits::READ | Traits::EFFECT)
    };
    let (limits, others): (Vec<_>, Vec<_>) = conjuncts(predicate).into_iter().partition(is_limit);
    if limits.is_empty() {
        return predicate.clone();
    }
    let limits: Vec<Expr> = limits.iter().map(|limit| coordinates.convert_guard(arith, limit)).collect();
    all_of(arith, &[limits, others].concat())
}

/// Turns each `!=` of the `where` clause that excludes an end of the domain into the inequality that it amounts to.
pub fn sharpen_exclusions(arith: &mut Simplifier, definition: &mut Definition) {
    let mut tests = conjuncts(&definition.predicate);
    while let Some((position, form)) = excluded_end(arith, definition, &tests) {
        tests[position] = arith.not_above_zero(form.shifted(1), Type::INDEX);
        definition.predicate = all_of(arith, &tests);
    }
}

/// The position of a test `form != 0` for which the domain and the other tests show `form <= 0`, and that form.
fn excluded_end(arith: &mut Simplifier, definition: &Definition, tests: &[Expr]) -> Option<(usize, Linear)> {
    let mut candidates = Vec::new();
    for (position, test) in tests.iter().enumerate() {
        if let (Op::Not, [equality]) = test.parts()
            && let (Op::Eq, [a, b]) = equality.parts()
            && a.ty() == Type::INDEX
            && !test.has(Traits::READ | Traits::EFFECT)
        {
            candidates.extend([(position, Linear::difference(a, b)), (position, Linear::difference(b, a))]);
        }
    }
    if candidates.is_empty() {
        return None;
    }
    let mark = arith.mark();
    assume_domain(arith, definition);
    for test in tests.iter().filter(|test| *test.op() == Op::Le) {
        arith.assume(test);
    }
    let found = candidates.into_iter().find(|(_, form)| arith.at_most_zero(form));
    arith.rewind(mark);
    found
}

pub fn assume_domain(arith: &mut Simplifier, definition: &Definition) {
    for iterator in &definition.iterators {
        if let Some(range) = iterator.reduction_range() {
            arith.assume_loop(&iterator.symbol, &range.min, &offset(&range.max, 1));
        }
    }
}

/// A condition that holds at each point where the definition does anything. `buffers` are those of its Func.
pub fn has_effect(arith: &mut Simplifier, definition: &Definition, buffers: &[Symbol]) -> Expr {
    if definition.store_count != 1 || definition.exprs().any(|expr| expr.has(Traits::EFFECT)) {
        return Expr::bool(true);
    }
    let mut common: Option<Vec<Expr>> = None;
    for (position, value) in definition.values.iter().enumerate() {
        let old = Expr::new(value.ty(), Op::Element(buffers[position].clone()), definition.site.iter().cloned());
        let tests = match definition.combiners.get(position) {
            Some(Combiner::Add) => tests_for_nonzero(arith, value),
            Some(_) => Vec::new(),
            None if *value == old => continue,
            None => tests_for_change(arith, value, &old, MAX_STEPS),
        };
        common.get_or_insert_with(|| tests.clone()).retain(|test| tests.contains(test));
    }
    let changes = all_of(arith, &common.unwrap_or_default());
    arith.and(&definition.predicate, &changes)
}

/// Conditions that all hold wherever `new` is not `old`.
fn tests_for_change(arith: &mut Simplifier, new: &Expr, old: &Expr, steps: u32) -> Vec<Expr> {
    let keeps = |side: &Expr| side == old || *side.op() == Op::Undef;
    match new.parts() {
        _ if steps == 0 => Vec::new(),
        (Op::Select, [condition, if_true, if_false]) if keeps(if_true) || keeps(if_false) => {
            let (condition, changed) =
                if keeps(if_false) { (condition.clone(), if_true) } else { (arith.not(condition), if_false) };
            [conjuncts(&condition), tests_for_change(arith, changed, old, steps - 1)].concat()
        }
        // Adding zero changes a negative zero, which matters only to strict floats.
        _ if new.ty().is_float() && (new.is_strict() || arith.is_strict()) => Vec::new(),
        (Op::Add | Op::Sub, [a, term]) | (Op::Add, [term, a]) if a == old => tests_for_nonzero(arith, term),
        _ => Vec::new(),
    }
}

/// Conditions that all hold wherever `term` is not zero.
fn tests_for_nonzero(arith: &mut Simplifier, term: &Expr) -> Vec<Expr> {
    let is_zero = |value: &Expr| value.as_int() == Some(0) || value.as_float() == Some(0.0);
    match term.parts() {
        (Op::Select, [condition, _, zero]) if is_zero(zero) => conjuncts(condition),
        (Op::Select, [condition, zero, _]) if is_zero(zero) => conjuncts(&arith.not(condition)),
        (Op::Cast, [inner]) if inner.ty().is_bool() => conjuncts(inner),
        (Op::Cast, [inner]) => kallitype_ir::deep(|| tests_for_nonzero(arith, inner)),
        _ => Vec::new(),
    }
}
