//! Finds the range of each Func's values, and the whole region of it that the outputs need.

use kallitype_arith::Magnitude;
use kallitype_lang::algorithm::Func;
use kallitype_lang::plan;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Copies, Form, Graph, Region, Rule, Span, Work, merge, points, trace};

/// The extent that is assumed where nothing bounds a region.
const ASSUMED_EXTENT: i64 = 1 << 16;

impl Graph {
    /// One point of a stage, with wrappers and what must be inlined.
    fn plain(&self, node: usize, stage: usize) -> (Work, Vec<Form>) {
        let copies = vec![Copies::ONE; self.nodes[node].stages[stage].roots.len()];
        let is_inlined = |callee: usize| self.nodes[callee].rule == Rule::Inline;
        let traced = trace(self, (node, stage), &copies, &is_inlined, 1 << 18);
        traced.or_else(|| trace(self, (node, stage), &copies, &|_| false, usize::MAX)).unwrap_or_default()
    }

    pub(super) fn find_values(&mut self) {
        for at in 0..self.nodes.len() {
            if let [stage] = &self.nodes[at].stages[..] {
                let flat = self.plain(at, 0).1.iter().map(|form| form.flattened(&stage.roots)).collect::<Vec<_>>();
                // A stored constant is still loaded, so it must not fold.
                let opaque = |form: Form| Form { high: form.high + if form.is_exact() { 1e-3 } else { 0.0 }, ..form };
                if flat.len() == self.nodes[at].types.len() {
                    self.nodes[at].values = flat.into_iter().map(opaque).collect();
                }
            }
        }
    }

    pub(super) fn find_regions(&mut self, given: Vec<(usize, Region)>, funcs: &[(Func, plan::Func)]) {
        let mut needs: Vec<Option<Region>> = vec![None; self.nodes.len()];
        given.into_iter().for_each(|(node, region)| merge(&mut needs[node], region));
        let bounds: FxHashMap<usize, _> =
            funcs.iter().map(|(_, func)| (self.positions[&func.symbol], &func.bounds)).collect();
        for at in (0..self.nodes.len()).rev() {
            let node = &self.nodes[at];
            let mut region = needs[at].take().unwrap_or_else(|| node.args.iter().map(|_| Span::POINT).collect());
            let whole = node.copies().map_or(node, |original| &self.nodes[original]);
            for (dim, span) in region
                .iter_mut()
                .enumerate()
                .filter(|(_, span)| Magnitude::of(span.extent.max(0)) == Magnitude::Unbounded)
            {
                let unknown = Span { extent: ASSUMED_EXTENT, is_fixed: false, ..Span::POINT };
                *span = whole.region.get(dim).copied().unwrap_or(unknown);
            }
            for (span, bound) in region.iter_mut().zip(bounds.get(&at).into_iter().copied().flatten()) {
                let Some(extent) = &bound.extent else { continue };
                let given = self.sizes.span(bound.min.as_ref().unwrap_or(extent), extent);
                *span = if bound.min.is_some() { given } else { Span { min: span.min, drift: span.drift, ..given } };
            }
            for _ in 0..node.stages.len().min(2) {
                for index in 0..self.nodes[at].stages.len() {
                    let stage = &mut self.nodes[at].stages[index];
                    stage.roots = stage.roots_for(&region);
                    let work = self.plain(at, index).0;
                    let sources: FxHashSet<usize> = work.reads.iter().map(|read| read.source).chain([at]).collect();
                    let buffers = sources.iter().map(|source| self.nodes[*source].types.len()).sum();
                    let stage = &mut self.nodes[at].stages[index];
                    stage.work = work;
                    stage.buffers = buffers;
                }
                self.nodes[at].widen(at, &mut region);
            }
            let node = &self.nodes[at];
            for stage in &node.stages {
                for read in stage.work.reads.iter().filter(|read| read.source != at) {
                    let source = &self.nodes[read.source];
                    let is_input = self.nodes[source.copies().unwrap_or(read.source)].is_input();
                    merge(&mut needs[read.source], read.region(&stage.roots, is_input));
                }
            }
            self.nodes[at].region = region;
        }
    }

    /// No one loop is around the uses of a sparse Func that several stages read. On a processor, one that has updates
    /// is left with no schedule, which computes it in each of those stages.
    pub(super) fn find_sparse(&mut self, on_gpu: bool) {
        // How often each node is read, if nothing is computed that is not read, and in which stored stages.
        let mut reads = vec![0.0; self.nodes.len()];
        let mut readers = vec![FxHashSet::default(); self.nodes.len()];
        for (at, node) in self.nodes.iter_mut().enumerate().rev() {
            let share_read = if node.rule > Rule::Stored { 1.0 } else { (reads[at] / points(&node.region)).min(1.0) };
            node.is_sparse = share_read < 0.5;
            let own_readers = std::mem::take(&mut readers[at]);
            if share_read < 0.1 && node.stages.len() > 1 && own_readers.len() > 1 && node.bounded.is_empty() && !on_gpu
            {
                node.rule = Rule::Kept;
            }
            for (index, stage) in node.stages.iter().enumerate() {
                for load in &stage.work.loads {
                    reads[load.source] += share_read * points(&stage.roots);
                }
                for read in &stage.work.reads {
                    if node.is_sparse {
                        readers[read.source].extend(own_readers.iter().copied());
                    } else {
                        readers[read.source].insert((at, index));
                    }
                }
            }
        }
    }
}
