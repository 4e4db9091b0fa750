//! Keeps each kernel within the number of buffers that its API can bind.

use std::collections::BTreeSet;

use super::kernel::Kernel;
use crate::analysis::{Graph, Rule};
use crate::model::{Choice, Model, Place};

/// How many buffers a kernel reads and writes: one for each value of what is stored outside it.
pub fn bound_by(kernel: &Kernel<'_>) -> usize {
    let group = kernel.group;
    let reads = kernel.nests.iter().flat_map(|(_, nest)| &nest.point.reads).map(|read| read.source);
    let outside = reads.filter(|source| group.sites.site(*source).is_none());
    count(group.model.graph, &outside.chain([kernel.outer.node]).collect())
}

/// Whether one point of a node needs more than `most` buffers, both with the inlining at hand and with none.
pub fn are_too_many(graph: &Graph, node: usize, is_inlined: &[bool], most: usize) -> bool {
    let mut stages = graph.nodes[node].stages.iter().enumerate();
    stages.any(|(index, stage)| stage.buffers > most && count(graph, &touched(graph, node, index, is_inlined)) > most)
}

/// The node, and the stored nodes that one of its stages reads.
fn touched(graph: &Graph, node: usize, stage: usize, is_inlined: &[bool]) -> BTreeSet<usize> {
    let (mut seen, mut pending) = (BTreeSet::new(), graph.nodes[node].stages[stage].callees.clone());
    while let Some(callee) = pending.pop() {
        if seen.insert(callee) && is_inlined[callee] {
            pending.extend(&graph.nodes[callee].stages[0].callees);
        }
    }
    seen.into_iter().filter(|callee| !is_inlined[*callee]).chain([node]).collect()
}

/// Stores enough of the inlined Funcs that no Func reads too many buffers through them, as a long sum of inputs would.
pub fn store_partial_results(model: &Model<'_>, choices: &mut [Choice]) {
    let (graph, Some(gpu)) = (model.graph, &model.machine.gpu) else { return };
    // For each node so far, the stored nodes that a call to it reads.
    let mut sources: Vec<BTreeSet<usize>> = Vec::new();
    for (at, node) in graph.nodes.iter().enumerate() {
        let callees = || node.stages.iter().flat_map(|stage| &stage.callees).copied();
        let read = loop {
            let read: BTreeSet<usize> = callees().flat_map(|callee| &sources[callee]).copied().collect();
            let can_help = |callee: &usize| graph.nodes[*callee].rule == Rule::Anywhere && sources[*callee].len() > 1;
            match callees().filter(can_help).max_by_key(|callee| sources[*callee].len()) {
                Some(widest) if count(graph, &read) + node.types.len() > gpu.buffers => {
                    choices[widest].place = Place::Root;
                    sources[widest] = BTreeSet::from([widest]);
                }
                _ => break read,
            }
        };
        sources.push(if choices[at].place == Place::Inline { read } else { BTreeSet::from([at]) });
    }
}

fn count(graph: &Graph, nodes: &BTreeSet<usize>) -> usize {
    nodes.iter().map(|node| graph.nodes[*node].types.len()).sum()
}
