//! Specialisations: each side of a branch is built with what its condition says assumed.
//!
//! ```text
//! out.specialize(n == 4)    gives    if n == 4 { out[x] = in[4 * x] } else { out[x] = in[n * x] }
//! ```
//!
//! A point whose reads depend on a few parameters is specialised unasked, so that it loads only what it uses.

use std::collections::BTreeMap;

use kallitype_arith::Simplifier;
use kallitype_ir::{Expr, Loop, LoopKind, Op, Result, Stmt, Type, deep};
use kallitype_lang::plan::{Node, StageId};

use super::builder::Builder;
use super::built::{Built, Executed};
use crate::conditions::{choose, is_reproducible};
use crate::exprs::depends_only_on_arguments;
use crate::prepare::{Definition, as_condition};

/// A point that would need more copies than this is not specialised unasked.
const MAX_AUTOMATIC_CASES: usize = 8;

impl Builder<'_> {
    pub(super) fn branch(&mut self, condition: &Expr, then: &[Node], otherwise: &[Node]) -> Result<Built> {
        let condition = self.algorithm.arguments.translate(self.cx, condition);
        let condition = with_whole_strides(&mut self.cx.arith, &condition);
        self.both_sides(&condition, |this, holds| this.nodes(if holds { then } else { otherwise }))
    }

    /// A point, with a copy for each case in which it makes different reads.
    pub(super) fn point_by_cases(&mut self, stage: StageId) -> Result<Built> {
        let definition = self.definition_of(stage);
        if count_cases(&mut self.cx.arith, definition, MAX_AUTOMATIC_CASES).is_some()
            && let Some(test) = open_test(&mut self.cx.arith, definition)
        {
            return self.both_sides(&test, |this, _| this.point_by_cases(stage));
        }
        Ok(self.point(stage))
    }

    /// A choice between what `build` makes for each outcome of a simplified condition on the arguments.
    fn both_sides(&mut self, test: &Expr, mut build: impl FnMut(&mut Self, bool) -> Result<Built>) -> Result<Built> {
        let condition = as_condition(&mut self.cx.arith, test);
        if let Some(holds) = condition.as_bool() {
            return self.assuming(test, holds, &mut build);
        }
        self.specializations += 1;
        let first = self.assuming(test, true, &mut build)?;
        let second = self.assuming(test, false, &mut build)?;
        self.specializations -= 1;

        // The caller could judge a rounded value otherwise than the code does, so it must then allow for both sides.
        let executed = if is_reproducible(&condition) {
            self.either_side(&condition, [&first.executed, &second.executed])
        } else {
            [first.executed, second.executed].concat()
        };
        Ok(Built {
            executed,
            hoisting: [first.hoisting, second.hoisting].concat(),
            body: vec![Stmt::If { condition, then: first.body, otherwise: second.body }],
        })
    }

    fn assuming(
        &mut self,
        test: &Expr,
        holds: bool,
        build: &mut impl FnMut(&mut Self, bool) -> Result<Built>,
    ) -> Result<Built> {
        let mark = self.cx.arith.mark();
        assume_outcome(&mut self.cx.arith, test, holds);
        let built = build(self, holds);
        self.cx.arith.rewind(mark);
        built
    }

    /// What a branch executes. Only one side runs, so its tails and its reads must not count against the other.
    fn either_side(&mut self, condition: &Expr, sides: [&[Executed]; 2]) -> Vec<Executed> {
        // An inlined Func with updates runs in any number of places on each side.
        let mut places: BTreeMap<_, [Vec<&Executed>; 2]> = BTreeMap::new();
        for (side, all) in sides.into_iter().enumerate() {
            for each in all {
                places.entry((each.func, each.definition)).or_default()[side].push(each);
            }
        }
        let arith = &mut self.cx.arith;
        let opposite = arith.not(condition);
        let mut merged = Vec::new();
        for [then, otherwise] in places.into_values() {
            let mut only_if = |case: &Expr, executed: &Executed| Executed {
                case: arith.and(&executed.case, case),
                ..executed.clone()
            };
            merged.extend(then.iter().skip(otherwise.len()).map(|executed| only_if(condition, executed)));
            merged.extend(otherwise.iter().skip(then.len()).map(|executed| only_if(&opposite, executed)));
            merged.extend(then.iter().zip(&otherwise).map(|(a, b)| choose_executed(arith, condition, a, b)));
        }
        merged
    }
}

/// The user's condition sees a stride as an `int32`. Addresses use all its 64 bits, so it is those that must be known.
fn with_whole_strides(arith: &mut Simplifier, condition: &Expr) -> Expr {
    fn stride_in(expr: &Expr) -> Option<&Expr> {
        match expr.parts() {
            (Op::Cast, [inner]) if expr.ty().is_integer() && expr.ty().bits == 32 => stride_in(inner),
            (Op::Var(_), _) if expr.ty() == Type::OFFSET => Some(expr),
            _ => None,
        }
    }
    condition.rewrite(|node| match node.parts() {
        (op @ (Op::Eq | Op::Ne), [a, b]) if let Some((stride, value)) = stride_in(a).zip(b.as_int()) => {
            arith.binary(op.clone(), stride, &Expr::int(Type::OFFSET, value))
        }
        _ => arith.node(node),
    })
}

fn choose_executed(arith: &mut Simplifier, condition: &Expr, a: &Executed, b: &Executed) -> Executed {
    let mut merged = Executed { must_meet: Vec::new(), ..a.clone() };
    merged.case = choose_case(arith, condition, &a.case, &b.case);
    for (range, other) in merged.ranges.iter_mut().zip(&b.ranges) {
        *range = choose(arith, condition, range, other);
    }
    for (is_made, other) in merged.loads.iter_mut().zip(&b.loads) {
        *is_made = choose_case(arith, condition, is_made, other);
    }
    for (dim, region) in &a.must_meet {
        if let Some((_, other)) = b.must_meet.iter().find(|(other, _)| other == dim) {
            merged.must_meet.push((*dim, choose(arith, condition, region, other)));
        }
    }
    merged
}

fn choose_case(arith: &mut Simplifier, condition: &Expr, a: &Expr, b: &Expr) -> Expr {
    if a != b && a.as_bool() == Some(false) {
        let opposite = arith.not(condition);
        return arith.and(&opposite, b);
    }
    arith.select(condition, a, b)
}

/// Assumes a test both as it is written, which decides a `select` on it, and as a fact about indices.
fn assume_outcome(arith: &mut Simplifier, test: &Expr, holds: bool) {
    let mut forms = vec![as_condition(arith, test), test.clone()];
    forms.dedup();
    if !holds {
        forms = forms.iter().map(|form| arith.not(form)).collect();
    }
    for form in &forms {
        arith.assume(form);
    }
}

/// A test, not yet decided, on which it depends whether some of the definition's reads are needed.
fn open_test(arith: &mut Simplifier, definition: &Definition) -> Option<Expr> {
    let mut cases = definition.reads.iter().map(|access| arith.simplify(&access.case));
    let mut test = cases.find(|case| !case.is_const())?;
    while matches!(test.op(), Op::And | Op::Or | Op::Not) {
        test = test.args()[0].clone();
    }
    Some(test)
}

/// How many copies of a point it takes to decide every such test, unless that is more than `limit`.
fn count_cases(arith: &mut Simplifier, definition: &Definition, limit: usize) -> Option<usize> {
    let Some(test) = open_test(arith, definition) else { return (limit >= 1).then_some(1) };
    let mut count = 0;
    for holds in [true, false] {
        // The first side must leave one copy for the second.
        let room = limit.checked_sub(count + usize::from(holds)).filter(|_| limit >= 2)?;
        let mark = arith.mark();
        assume_outcome(arith, &test, holds);
        let is_stuck = open_test(arith, definition).as_ref() == Some(&test);
        let copies = if is_stuck { None } else { count_cases(arith, definition, room) };
        arith.rewind(mark);
        count += copies?;
    }
    Some(count)
}

/// Moves a choice on the arguments out of a loop that holds nothing else, so that each side gets a loop of its own.
pub fn unswitched(mut nest: Loop, last_argument: u64) -> Stmt {
    let is_on_one_thread = matches!(nest.kind, LoopKind::Serial | LoopKind::Unrolled | LoopKind::Vectorized);
    let choice = choice_in(&nest.body, last_argument).filter(|_| is_on_one_thread);
    let Some((guards, Stmt::If { condition, then, otherwise })) = choice else { return Stmt::For(nest) };
    let condition = condition.clone();
    let sides = [then, otherwise]
        .map(|side| guards.iter().rev().fold(side.clone(), |body, guard| vec![Stmt::when((*guard).clone(), body)]));
    nest.body.clear();
    let [then, otherwise] = sides.map(|body| vec![deep(|| unswitched(Loop { body, ..nest.clone() }, last_argument))]);
    Stmt::If { condition, then, otherwise }
}

/// The choice that `body` consists of, with the conditions of the guards around it, outermost first.
fn choice_in(mut body: &[Stmt], last_argument: u64) -> Option<(Vec<&Expr>, &Stmt)> {
    let mut guards = Vec::new();
    while let [choice @ Stmt::If { condition, then, otherwise }] = body {
        if !otherwise.is_empty() {
            return depends_only_on_arguments(condition, last_argument).then_some((guards, choice));
        }
        guards.push(condition);
        body = then;
    }
    None
}
