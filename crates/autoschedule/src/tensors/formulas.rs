//! Definitions as formulas, with the pure Funcs that they call written out.

use kallitype_ir::{Expr, ExprSet, Op, Symbol, Type, deep};

use crate::analysis::{Graph, Node, NodeId, Rule, Stage, points};
use crate::machine::MIB;
use crate::user_schedule::UserSchedule;

/// A formula of inputs and of Funcs that have their schedules is computed where it is used, up to this size.
const MAX_CHEAP_READS: usize = 3;
const MAX_CHEAP_OPERATIONS: usize = 12;
/// Storing less than this is faster than computing it again, and troubles nobody.
const MOST_STORED_POINTS: f64 = 16.0 * MIB;
/// Nor is it worth saving memory that is within a small multiple of the largest argument's.
const MOST_GROWTH: f64 = 4.0;

/// Runs of neighbouring points along a dimension, such as the channels of a group normalisation.
#[derive(Clone, Copy, PartialEq)]
pub struct Groups {
    pub dim: usize,
    pub size: i64,
}

impl Groups {
    /// If a coordinate is one of `args` divided by a constant.
    pub fn counted_by(coordinate: &Expr, args: &[Symbol]) -> Option<Self> {
        let (Op::Div, [var, size]) = coordinate.parts() else { return None };
        let dim = args.iter().position(|arg| Some(arg) == var.as_var())?;
        Some(Self { dim, size: size.as_i64().filter(|size| *size > 0)? })
    }
}

/// Whether nothing has scheduled a Func, and it is a formula of others.
pub fn is_pure(graph: &Graph, user: &UserSchedule, id: NodeId) -> bool {
    let node = &graph.nodes[id];
    is_open(node, user) && node.stages.len() == 1 && !node.has_updates()
}

/// Whether nothing has scheduled it, and it has one update, which combines terms into each of its points.
pub fn is_reduction(graph: &Graph, user: &UserSchedule, id: NodeId) -> bool {
    let node = &graph.nodes[id];
    let [start, update] = &node.stages[..] else { return false };
    is_open(node, user)
        && update.definition.site == start.definition.site
        && update.reductions().next().is_some()
        && !update.is_uneven()
        && !start.stores_nothing()
}

fn is_open(node: &Node, user: &UserSchedule) -> bool {
    let is_unscheduled =
        node.func().is_some_and(|func| !user.has_loops(func.symbol()) && !user.is_placed(func.symbol()));
    is_unscheduled && node.rule < Rule::Serial && !node.is_state && node.repeats <= 1.0 && !node.is_sparse
}

/// Whether it may be computed inside another's kernel.
pub fn can_move(node: &Node) -> bool {
    node.rule <= Rule::Stored && !node.is_output
}

/// Whether it is too large to store.
pub fn is_oversized(graph: &Graph, id: NodeId) -> bool {
    let arguments = graph.nodes.iter().filter(|node| node.is_input() || node.is_output);
    let largest = arguments.map(|node| points(&node.region)).fold(0.0, f64::max);
    points(&graph.nodes[id].region) >= MOST_STORED_POINTS.max(MOST_GROWTH * largest)
}

/// The operation of a reduction's update, and what it combines with the old value.
pub fn term_of(node: &Node) -> Option<(&Op, &Expr)> {
    let own = node.func()?.symbol();
    let [value] = &node.stages[1].definition.values[..] else { return None };
    let is_old = |expr: &Expr| expr.op().symbol() == Some(own) && expr.args() == node.stages[1].definition.site;
    match value.args() {
        [old, term] | [term, old] if is_old(old) && calls_to(term, own).is_empty() && !value.is_strict() => {
            Some((value.op(), term))
        }
        _ => None,
    }
}

/// `expr`, with the definitions of the pure Funcs that `inlines` picks in place of their calls.
pub fn written_out(graph: &Graph, expr: &Expr, inlines: &dyn Fn(NodeId) -> bool) -> Expr {
    expr.rewrite(|call| {
        let Op::Call { callee, value } = call.op() else { return call };
        let id = graph.node_of(callee);
        if !inlines(id) {
            return call;
        }
        let node = &graph.nodes[id];
        let own = deep(|| written_out(graph, &node.stages[0].definition.values[*value as usize], inlines));
        own.substitute(&node.args.iter().cloned().zip(call.args().iter().cloned()).collect())
    })
}

/// Whether a Func costs little more than reading it would, as a boundary condition or a conversion of an input does.
pub fn is_cheap(graph: &Graph, user: &UserSchedule, func: NodeId) -> bool {
    let mut budget = MAX_CHEAP_OPERATIONS;
    let mut pending = vec![func];
    let mut reads = 0;
    while let Some(id) = pending.pop() {
        let node = &graph.nodes[id];
        if id != func && node.rule == Rule::Kept && !node.has_updates() {
            reads += 1;
            continue;
        }
        let is_formula = node.rule == Rule::Inline || is_pure(graph, user, id) && can_move(node);
        if !is_formula || node.stages.len() != 1 || operations(node) >= budget {
            return false;
        }
        budget -= 1 + operations(node);
        pending.extend(callees(graph, &node.stages[0]));
    }
    reads <= MAX_CHEAP_READS
}

/// Those on values, and not on coordinates.
fn operations(node: &Node) -> usize {
    let mut count = 0;
    let mut seen = ExprSet::default();
    for value in &node.stages[0].definition.values {
        value.visit_unseen(&mut seen, |part| {
            let is_arithmetic = !part.args().is_empty() && !matches!(part.op(), Op::Call { .. } | Op::Likely);
            let cost = if matches!(part.op(), Op::Math(_)) { MAX_CHEAP_OPERATIONS } else { 1 };
            count += if is_arithmetic && ![Type::I32, Type::BOOL].contains(&part.ty()) { cost } else { 0 };
            true
        });
    }
    count
}

/// What a stage calls, by its own name and not through a wrapper that the search might make.
pub fn callees(graph: &Graph, stage: &Stage) -> Vec<NodeId> {
    stage.callees.iter().map(|id| graph.nodes[*id].wrapped().unwrap_or(*id)).collect()
}

/// Likewise, what calls a Func.
pub fn callers(graph: &Graph, id: NodeId) -> Vec<NodeId> {
    let stages = graph.nodes[graph.wrapper_of(id).unwrap_or(id)].consumers.iter();
    stages.map(|stage| stage.node).filter(|caller| *caller != id).collect()
}

/// The distinct calls to a Func in an expression.
pub fn calls_to(expr: &Expr, func: &Symbol) -> Vec<Expr> {
    let mut found = Vec::new();
    expr.visit(|node| {
        found.extend(matches!(node.op(), Op::Call { callee, .. } if callee == func).then(|| node.clone()));
        true
    });
    found
}

/// Whether a variable moves some read in `expr` along the innermost dimension of its source.
pub fn is_dense_along(graph: &Graph, expr: &Expr, var: &Symbol) -> bool {
    expr.any(|call| {
        let Op::Call { callee, .. } = call.op() else { return false };
        graph.nodes[graph.node_of(callee)].order.first().is_some_and(|dim| call.args()[*dim].mentions(var))
    })
}

/// Of the inputs and stored Funcs that a node is, or is a formula of.
pub fn narrowest_bytes(graph: &Graph, id: NodeId) -> i64 {
    let node = &graph.nodes[id];
    let own = node.types[0].bytes() as i64;
    match &node.stages[..] {
        [only] => only.work.loads.first().map_or(own, |load| narrowest_bytes(graph, load.source).min(own)),
        _ => own,
    }
}

/// The reads in a reduction's update in which each point has elements of its own, past any short formulas.
pub fn unshared_reads(graph: &Graph, user: &UserSchedule, node: &Node) -> Vec<Expr> {
    let update = &node.stages[1];
    let inner = &update.definition.iterators[update.reductions().next().expect("it is a reduction")].symbol;
    let is_short = |id: NodeId| is_pure(graph, user, id) && graph.nodes[id].stages[0].work.loads.len() <= 4;
    let is_last = |id: NodeId| is_short(id) && graph.nodes[id].callees().all(|it| !is_short(it));
    let mut found = Vec::new();
    for value in &update.definition.values {
        written_out(graph, value, &is_last).visit(|call| {
            let has_own = |dim: usize| call.args().iter().any(|at| at.mentions(&node.args[dim]) && !at.mentions(inner));
            let is_unshared = || (0..node.rank()).filter(|dim| node.region[*dim].extent > 1).all(has_own);
            if matches!(call.op(), Op::Call { .. }) && call.mentions(inner) && is_unshared() {
                found.push(call.clone());
            }
            true
        });
    }
    found
}
