//! Keeps from being stored a product that is far larger than what the pipeline is given, and that several reductions use.
//!
//! The gradient of attention has such Funcs, with a point for each pair of tokens. Each reduction gets clones of them,
//! which makes it a [chain](super::chains) that computes them a few rows at a time.

use std::collections::{BTreeMap, BTreeSet};

use kallitype_ir::{Result, Symbol};
use kallitype_lang::schedule::Schedules;

use super::chains::Chain;
use super::contraction::Product;
use super::formulas::{callees, callers, can_move, is_oversized, is_pure, is_reduction};
use super::kernel::{Kernel, KernelRule, func_of};
use super::{processor, streams};
use crate::analysis::{Graph, NodeId};

const MOST_USERS: usize = 12;

/// A processor can compute any chain as it stands.
pub fn clone_unless_chained(kernel: &mut Kernel<'_>, graph: &Graph, first: NodeId) -> Result<bool> {
    let is_apart = is_oversized(graph, first) && Chain::all_after(kernel, graph, first).next().is_none();
    Ok(is_apart && clone_for_each_user(kernel, graph, first, processor::chain::schedule)?)
}

pub fn clone_for_streams(kernel: &mut Kernel<'_>, graph: &Graph, first: NodeId) -> Result<bool> {
    clone_for_each_user(kernel, graph, first, streams::schedule)
}

/// `streamer` is the rule that is to take the chains.
fn clone_for_each_user(kernel: &mut Kernel<'_>, graph: &Graph, first: NodeId, streamer: KernelRule) -> Result<bool> {
    if !is_oversized(graph, first) || Product::of(kernel, graph, first).is_none() {
        return Ok(false);
    }
    let can_be_cloned = |id: &NodeId| {
        let is_simple = is_pure(graph, &kernel.user, *id) || Product::of(kernel, graph, *id).is_some();
        is_oversized(graph, *id) && can_move(&graph.nodes[*id]) && is_simple
    };
    let read_by = |id: NodeId| graph.nodes[id].stages.iter().flat_map(|stage| callees(graph, stage));
    let mut large = BTreeSet::new();
    let mut users = BTreeSet::new();
    let mut pending = vec![first];
    while let Some(id) = pending.pop() {
        if !can_be_cloned(&id) {
            users.insert(id);
        } else if large.insert(id) {
            pending.extend(callers(graph, id).into_iter().chain(read_by(id).filter(can_be_cloned)));
        }
    }
    let shrinks = |id: &NodeId| is_reduction(graph, &kernel.user, *id) && !is_oversized(graph, *id);
    if !(2..=MOST_USERS).contains(&users.len()) || !users.iter().all(|id| shrinks(id) && can_move(&graph.nodes[*id])) {
        return Ok(false);
    }

    let mut chains: Vec<Vec<Symbol>> = Vec::new();
    for user in users {
        let mut own: BTreeMap<NodeId, Symbol> = BTreeMap::from([(user, func_of(&graph.nodes[user]).symbol().clone())]);
        for id in large.iter().rev() {
            let readers: BTreeSet<NodeId> = callers(graph, *id).into_iter().collect();
            let readers: Vec<Symbol> = readers.iter().filter_map(|reader| own.get(reader).cloned()).collect();
            if !readers.is_empty() {
                let location = kernel.writer.location.clone();
                let clone = kernel.writer.schedule.clone_in(func_of(&graph.nodes[*id]), &readers, location)?;
                own.insert(*id, clone.symbol().clone());
            }
        }
        kernel.wrap(&graph.nodes[user])?;
        own.remove(&user);
        chains.push(own.into_values().collect());
    }

    // The clones of a chain that no rule takes are stored, so with two such chains there would be more than before.
    let cloned = (kernel.rules.analyse)(&kernel.writer.schedule, &kernel.user)?;
    let mut starts = Vec::new();
    for id in (0..cloned.nodes.len()).filter(|id| is_reduction(&cloned, &kernel.user, *id)) {
        let func = func_of(&cloned.nodes[id]).symbol();
        if chains.iter().flatten().any(|clone| clone == func) && kernel.clone().try_rule(streamer, &cloned, id)? {
            starts.push(func.clone());
        }
    }
    Ok(chains.iter().filter(|clones| !clones.iter().any(|clone| starts.contains(clone))).count() <= 1)
}
