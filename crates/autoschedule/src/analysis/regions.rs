//! Finds the range of each Func's values, and the whole region of it that the outputs need.

use std::collections::BTreeSet;

use kallitype_arith::Magnitude;
use kallitype_lang::algorithm::Func;
use kallitype_lang::plan::{self, Bound};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use super::affine::Affine;
use super::graph::{Graph, NodeId, Rule, StageId};
use super::span::{Region, Span, include, points};
use super::trace::{Trace, Unroll, trace};

/// The extent that is assumed where nothing bounds a region.
const ASSUMED_EXTENT: i64 = 1 << 16;
/// If inlining makes one point visit more nodes than this, it is traced with nothing inlined.
const MAX_VISITED_NODES: usize = 1 << 18;
/// A stored constant is still loaded, so its range is widened by this much, to keep it from folding.
const UNFOLDING_SLACK: f64 = 1e-3;
/// A Func is sparse if less than this share of its region is read.
const SPARSE_SHARE: f64 = 0.5;
const VERY_SPARSE_SHARE: f64 = 0.1;

/// A region that something outside the graph needs of a node.
pub struct Request {
    pub node: NodeId,
    pub region: Region,
}

impl Graph {
    /// Goes from producers to consumers.
    pub(super) fn find_values(&mut self) {
        for id in 0..self.nodes.len() {
            let [stage] = &self.nodes[id].stages[..] else { continue };
            let stored = self.trace_point(StageId { node: id, index: 0 }).stored_values;
            let mut values: Vec<Affine> = stored.iter().map(|value| value.without_vars(&stage.ranges)).collect();
            for value in &mut values {
                value.high += if value.is_exact() { UNFOLDING_SLACK } else { 0.0 };
            }
            if values.len() == self.nodes[id].types.len() {
                self.nodes[id].values = values;
            }
        }
    }

    /// Goes from consumers to producers. It also gives each stage its ranges and its work.
    pub(super) fn find_regions(&mut self, requests: Vec<Request>, funcs: &[(Func, plan::Func)]) {
        let mut needed: Vec<Option<Region>> = vec![None; self.nodes.len()];
        for Request { node, region } in requests {
            add_need(&mut needed[node], region);
        }
        let bounds: FxHashMap<NodeId, &[Bound]> =
            funcs.iter().map(|(_, func)| (self.ids[&func.symbol], &func.bounds[..])).collect();
        for id in (0..self.nodes.len()).rev() {
            let mut region = needed[id].take().unwrap_or_else(|| smallvec![Span::POINT; self.nodes[id].rank()]);
            self.limit_region(id, &mut region, bounds.get(&id).copied().unwrap_or_default());
            self.nodes[id].needed = region.clone();
            // Updates can widen the region, and so their own ranges, so they are measured again.
            for _ in 0..=usize::from(self.nodes[id].has_updates()) {
                for index in 0..self.nodes[id].stages.len() {
                    self.measure_stage(StageId { node: id, index }, &region);
                }
                self.nodes[id].widen(id, &mut region);
            }
            for stage in &self.nodes[id].stages {
                for read in stage.work.reads_of_others(id) {
                    let original = self.nodes[read.source].wrapped().unwrap_or(read.source);
                    let is_input = self.nodes[original].is_input();
                    let part = if is_input { read.touched(&stage.ranges) } else { read.required(&stage.ranges) };
                    add_need(&mut needed[read.source], part);
                }
            }
            self.nodes[id].region = region;
        }
    }

    /// Gives a size to the dimensions that nothing bounds, and applies the user's `bounds`.
    fn limit_region(&self, id: NodeId, region: &mut Region, bounds: &[Bound]) {
        let original = &self.nodes[self.nodes[id].wrapped().unwrap_or(id)];
        for (dim, span) in region.iter_mut().enumerate() {
            if Magnitude::of(span.extent.max(0)) == Magnitude::Unbounded {
                let assumed = Span { extent: ASSUMED_EXTENT, is_fixed: false, ..Span::POINT };
                *span = original.region.get(dim).copied().unwrap_or(assumed);
            }
        }
        for (span, bound) in region.iter_mut().zip(bounds) {
            let Some(extent) = &bound.extent else { continue };
            *span = match &bound.min {
                Some(min) => self.sizes.span(min, extent),
                None => Span { min: span.min, tag: span.tag, ..self.sizes.span(extent, extent) },
            };
        }
    }

    fn measure_stage(&mut self, id: StageId, region: &[Span]) {
        self.nodes[id.node].stages[id.index].ranges = self.stage(id).ranges_for(region);
        let work = self.trace_point(id).work;
        let touched: BTreeSet<NodeId> = work.reads.iter().map(|read| read.source).chain([id.node]).collect();
        let buffer_count = self.buffer_count(&touched);
        let stage = &mut self.nodes[id.node].stages[id.index];
        stage.work = work;
        stage.buffer_count = buffer_count;
    }

    /// One point of a stage, with wrappers and what must be inlined.
    fn trace_point(&self, stage: StageId) -> Trace {
        let unrolls = vec![Unroll::NONE; self.stage(stage).ranges.len()];
        let must_inline = |callee: NodeId| self.nodes[callee].rule == Rule::Inline;
        trace(self, stage, &unrolls, &must_inline, MAX_VISITED_NODES)
            .or_else(|| trace(self, stage, &unrolls, &|_| false, usize::MAX))
            .unwrap_or_default()
    }

    /// No one loop is around the uses of a sparse Func that several stages read. On a processor, one that has updates
    /// is left with no schedule, which computes it in each of those stages.
    pub(super) fn find_sparse(&mut self, on_gpu: bool) {
        // How often each node is read, if nothing is computed that is not read, and in which stored stages.
        let mut reads = vec![0.0; self.nodes.len()];
        let mut readers = vec![FxHashSet::default(); self.nodes.len()];
        for (id, node) in self.nodes.iter_mut().enumerate().rev() {
            let is_whole = node.rule > Rule::Stored || node.recurrence.is_some();
            let share_read = if is_whole { 1.0 } else { (reads[id] / points(&node.region)).min(1.0) };
            node.read_count = reads[id];
            node.is_sparse = share_read < SPARSE_SHARE;
            let own_readers = std::mem::take(&mut readers[id]);
            let can_follow_readers = node.stages.len() > 1 && node.bounded_dims.is_empty() && !on_gpu;
            if share_read < VERY_SPARSE_SHARE && own_readers.len() > 1 && can_follow_readers {
                node.rule = Rule::Kept;
            }
            for (index, stage) in node.stages.iter().enumerate() {
                for load in &stage.work.loads {
                    reads[load.source] += share_read * points(&stage.ranges);
                }
                for read in &stage.work.reads {
                    if node.is_sparse {
                        readers[read.source].extend(own_readers.iter().copied());
                    } else {
                        readers[read.source].insert(StageId { node: id, index });
                    }
                }
            }
        }
    }
}

fn add_need(needed: &mut Option<Region>, part: Region) {
    match needed {
        Some(all) => include(all, &part),
        None => *needed = Some(part),
    }
}
