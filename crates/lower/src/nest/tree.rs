//! Questions about the plan's tree of loops.

use kallitype_ir::deep;
use kallitype_lang::plan::{FuncId, Level, Node, Plan};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::prepare::SourceId;

/// Shows `see` every node of `nodes`, at any depth, parents first.
pub fn visit<'a>(nodes: &'a [Node], see: &mut impl FnMut(&'a Node)) {
    for node in nodes {
        see(node);
        deep(|| match node {
            Node::Loop(nest) => visit(&nest.inside.body, see),
            Node::Branch { then, otherwise, .. } => {
                visit(then, see);
                visit(otherwise, see);
            }
            _ => {}
        });
    }
}

/// The Funcs computed at `level` whose stages are in `node`.
pub fn produced_by(level: &Level, node: &Node, plan: &Plan) -> Vec<SourceId> {
    let mut funcs = Vec::new();
    visit(std::slice::from_ref(node), &mut |node| match node {
        Node::Point(stage) => funcs.push(plan.stages[stage.0].func),
        Node::External(func) => funcs.push(*func),
        _ => {}
    });
    funcs.sort_unstable();
    funcs.dedup();
    funcs.into_iter().filter(|func| level.computed.binary_search(func).is_ok()).map(|func| func.0).collect()
}

/// Where `func` is computed among the parts of `level`, which are its checks and then one for each node.
pub fn parts_of(func: SourceId, level: &Level, plan: &Plan) -> Vec<usize> {
    let nodes = (1..).zip(&level.body);
    nodes.filter(|(_, node)| produced_by(level, node, plan).contains(&func)).map(|(at, _)| at).collect()
}

/// Whether `func` is anywhere allocated further out than it is stored.
pub fn is_hoisted(func: FuncId, plan: &Plan) -> bool {
    let mut found = false;
    visit(&plan.root.body, &mut |node| {
        if let Node::Loop(nest) = node {
            found |= nest.inside.stored.contains(&func) && !nest.inside.allocated.contains(&func);
        }
    });
    found
}

pub fn sharing_loops(plan: &Plan) -> FxHashSet<SourceId> {
    let mut funcs = FxHashSet::default();
    visit(&plan.root.body, &mut |node| match node {
        Node::Loop(nest) if nest.axes.len() > 1 => {
            funcs.extend(nest.axes.iter().map(|(stage, _)| plan.stages[stage.0].func.0));
        }
        _ => {}
    });
    funcs
}

/// Adds to `counts` in how many of the loops among `nodes` one run can compute each Func that it has.
pub fn count_productions(nodes: &[Node], counts: &mut FxHashMap<FuncId, usize>) {
    for node in nodes {
        deep(|| match node {
            Node::Loop(nest) => {
                for func in &nest.inside.computed {
                    counts.entry(*func).and_modify(|count| *count += 1);
                }
                count_productions(&nest.inside.body, counts);
            }
            Node::Branch { then, otherwise, .. } => {
                let mut other_side = counts.clone();
                count_productions(then, counts);
                count_productions(otherwise, &mut other_side);
                for (func, count) in counts.iter_mut() {
                    *count = other_side[func].max(*count);
                }
            }
            _ => {}
        });
    }
}
