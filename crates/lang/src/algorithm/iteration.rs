//! Iterations: Funcs that are computed again and again, each time from what they gave the time before.
//!
//! The graph holds one step, and so has no cycle:
//!
//! ```text
//! start -> before -> ... -> after -> result
//! ```
//!
//! `before` is defined as the start, and `result` as `after`. The result's [`Iteration`] says that between steps the
//! values of `after` become those of `before`. The Funcs in between are the *step*.

use std::collections::BTreeSet;
use std::sync::Arc;

use kallitype_ir::{Expr, ExprSet, Interval, Symbol, Type, deep};
use rustc_hash::FxHashMap;

use super::symbols::owner_of;

#[derive(Clone, Debug, PartialEq)]
pub struct Iteration {
    /// An `int32` that counts the steps from zero, and that only they may mention. It identifies the iteration.
    pub index: Symbol,
    /// How many steps there are; none if it is negative.
    pub count: Expr,
    pub states: Vec<State>,
    /// The position of a state that is one `bool`. Once it is false, no step changes any state.
    pub running: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub before: Symbol,
    pub after: Symbol,
    /// Where a step can read `before`. Its ends are uniform.
    pub region: Vec<Interval>,
}

/// The owner of each [`Iteration::index`].
struct StepIndex;

pub fn new_step_index() -> Expr {
    Expr::var(Type::I32, &Symbol::unique("step").with_owner(Some(Arc::new(StepIndex))))
}

pub fn is_step_index(symbol: &Symbol) -> bool {
    owner_of::<StepIndex>(symbol).is_some()
}

/// The owner of a variable that stands for the step which the consumers of a recurrence use, until they are all known.
struct LastStep;

pub(crate) fn new_last_step() -> Expr {
    Expr::var(Type::I32, &Symbol::unique("last").with_owner(Some(Arc::new(LastStep))))
}

pub(crate) fn is_last_step(symbol: &Symbol) -> bool {
    owner_of::<LastStep>(symbol).is_some()
}

impl Iteration {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let regions = self.states.iter().flat_map(|state| &state.region);
        regions.flat_map(|side| [&side.min, &side.max]).chain([&self.count])
    }

    pub fn map(&self, mut replace: impl FnMut(&Expr) -> Expr) -> Self {
        let mut iteration = Self { count: replace(&self.count), ..self.clone() };
        for side in iteration.states.iter_mut().flat_map(|state| &mut state.region) {
            *side = Interval { min: replace(&side.min), max: replace(&side.max) };
        }
        iteration
    }

    /// Both Funcs of each state.
    pub fn funcs(&self) -> impl Iterator<Item = &Symbol> + Clone {
        self.states.iter().flat_map(|state| [&state.before, &state.after])
    }
}

/// One Func of a graph, as [`find_steps`] needs it.
pub(crate) struct Vertex<'a> {
    pub symbol: &'a Symbol,
    pub iteration: Option<&'a Iteration>,
    pub exprs: Vec<&'a Expr>,
    /// The other Funcs that it calls.
    pub callees: Vec<usize>,
}

/// One iteration in a graph, whose Funcs it names by position.
#[derive(Clone, Debug)]
pub struct Step {
    pub iteration: Iteration,
    /// Those that have the iteration in their definition.
    pub results: Vec<usize>,
    /// For each state.
    pub befores: Vec<usize>,
    pub afters: Vec<usize>,
    /// All that are computed in each step.
    pub funcs: BTreeSet<usize>,
}

/// An iteration that is part of another's step comes before that one.
pub(crate) fn find_steps(graph: &[Vertex<'_>]) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    if graph.iter().all(|vertex| vertex.iteration.is_none()) {
        return steps;
    }
    let positions: FxHashMap<&Symbol, usize> = graph.iter().map(|vertex| vertex.symbol).zip(0..).collect();
    let indices: Vec<Vec<Symbol>> = graph.iter().map(|vertex| indices_in(&vertex.exprs)).collect();
    for result in producers_first(graph, 0..graph.len()) {
        let Some(iteration) = graph[result].iteration else { continue };
        if let Some(known) = steps.iter_mut().find(|step| step.iteration.index == iteration.index) {
            known.results.push(result);
            continue;
        }
        let befores: Vec<usize> = iteration.states.iter().map(|state| positions[&state.before]).collect();
        let afters: Vec<usize> = iteration.states.iter().map(|state| positions[&state.after]).collect();
        let mut funcs: BTreeSet<usize> = afters.iter().copied().collect();
        for func in producers_first(graph, afters.iter().copied()) {
            let changes = |callee: &usize| befores.contains(callee) || funcs.contains(callee);
            if indices[func].contains(&iteration.index) || graph[func].callees.iter().any(changes) {
                funcs.insert(func);
            }
        }
        for inner in steps.iter().rev() {
            if inner.results.iter().any(|result| funcs.contains(result)) {
                funcs.extend(inner.funcs.iter().chain(&inner.befores));
            }
        }
        steps.push(Step { iteration: iteration.clone(), results: vec![result], befores, afters, funcs });
    }
    steps
}

/// The step indices that some expressions mention.
pub(crate) fn indices_in(exprs: &[&Expr]) -> Vec<Symbol> {
    let mut found = Vec::new();
    let mut seen = ExprSet::default();
    for expr in exprs {
        expr.visit_unseen(&mut seen, |node| {
            found.extend(node.as_var().filter(|symbol| is_step_index(symbol)).cloned());
            true
        });
    }
    found
}

/// `roots`, and all that they call.
fn producers_first(graph: &[Vertex<'_>], roots: impl Iterator<Item = usize>) -> Vec<usize> {
    fn visit(graph: &[Vertex<'_>], func: usize, is_seen: &mut [bool], order: &mut Vec<usize>) {
        if !std::mem::replace(&mut is_seen[func], true) {
            for callee in &graph[func].callees {
                deep(|| visit(graph, *callee, is_seen, order));
            }
            order.push(func);
        }
    }
    let mut order = Vec::new();
    let mut is_seen = vec![false; graph.len()];
    for root in roots {
        visit(graph, root, &mut is_seen, &mut order);
    }
    order
}
