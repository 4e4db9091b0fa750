//! The inputs and Funcs of a pipeline, with their whole regions and what may be done with each.

use std::collections::BTreeSet;

use kallitype_ir::{Symbol, Type};
use kallitype_lang::algorithm::{Func, Input};
use kallitype_lang::check::ResolvedFuncs;
use kallitype_lang::plan::{Definition, Domain};
use kallitype_lang::recurrence::Recurrence;
use kallitype_lang::schedule::{Freedom, LoopVar, Producer};
use rustc_hash::FxHashMap;

use super::affine::Affine;
use super::sizes::Sizes;
use super::span::{Region, Span, include, points};
use super::var_set::{VarId, VarSet};
use super::work::{Access, Work};
use crate::class::MAX_CHANNELS;

/// A position in [`Graph::nodes`].
pub type NodeId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StageId {
    pub node: NodeId,
    /// Zero for the pure definition.
    pub index: usize,
}

pub struct Graph {
    /// Producers before their consumers. A wrapper comes straight after what it wraps.
    pub nodes: Vec<Node>,
    pub sizes: Sizes,
    /// The Funcs that the nodes were made of.
    pub resolved: ResolvedFuncs,
    pub(super) ids: FxHashMap<Symbol, NodeId>,
}

pub struct Node {
    pub origin: Origin,
    pub args: Vec<Symbol>,
    pub types: Vec<Type>,
    /// Empty for an input or an extern Func.
    pub stages: Vec<Stage>,
    pub rule: Rule,
    /// All that is computed or read of it.
    pub region: Region,
    /// The part of that which its consumers read.
    pub needed: Region,
    pub recurrence: Option<Recurrence>,
    /// For each dimension of a recurrence, a span that calls can lead to from anywhere.
    pub(super) limits: Vec<Option<Span>>,
    /// Whether an iteration carries it from one step to the next.
    pub is_state: bool,
    /// How many steps of iterations compute it.
    pub repeats: f64,
    /// The range of each of its values.
    pub values: Vec<Affine>,
    /// The stages that call it directly.
    pub consumers: Vec<StageId>,
    /// The strides, where they are constants, of a buffer whose layout is not ours to choose.
    pub layout: Option<Vec<Option<i64>>>,
    /// Its dimensions from the innermost: as they lie in memory, or else in the direction that the arguments' do.
    pub order: Vec<usize>,
    pub is_output: bool,
    /// How often it is read, if nothing is computed that is not read.
    pub read_count: f64,
    /// Whether most of its region is never read, as when its consumers follow a diagonal.
    pub is_sparse: bool,
    /// The dimensions that `bound` gives their whole region, wherever the Func is computed.
    pub(super) bounded_dims: Vec<usize>,
}

pub enum Origin {
    Given(Producer),
    /// A wrapper of that node, which is made only if the schedule stores it.
    WrapperOf(NodeId),
}

/// Where a Func may be computed. Of two that apply, the later counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Anywhere,
    /// Anywhere but inlined.
    Stored,
    Inline,
    Root,
    /// At the root, on the host, with each point computed once and in order.
    Serial,
    /// It is an input, or the user has scheduled it.
    Kept,
}

pub struct Stage {
    pub definition: Definition,
    /// The whole range of each loop variable.
    pub ranges: Region,
    /// For each variable whose iterations touch different elements, the dimension that it runs along.
    pub dims: Vec<Option<usize>>,
    /// Its variables in the order that their loops should have, innermost first.
    pub order: Vec<VarId>,
    pub freedom: Freedom,
    /// Whether it reads what it has stored, as an update or a recurrence may.
    pub is_in_place: bool,
    /// The variables along which data gives a reduction loop another length.
    pub ragged: VarSet,
    /// Whether its own values tell when a reduction loop ends.
    pub ends_early: bool,
    /// Whether only a condition ends a reduction loop, whose whole range must then never get threads or partial results.
    pub is_endless: bool,
    /// The other nodes that it calls directly.
    pub callees: Vec<NodeId>,
    /// One point of it, with only what must be inlined.
    pub work: Work,
    /// How many buffers that point reads and writes.
    pub buffer_count: usize,
}

impl Graph {
    pub fn stage(&self, id: StageId) -> &Stage {
        &self.nodes[id.node].stages[id.index]
    }

    pub fn wrapper_of(&self, node: NodeId) -> Option<NodeId> {
        self.nodes.get(node + 1).is_some_and(|next| next.wrapped() == Some(node)).then_some(node + 1)
    }

    /// The Func that a node is a wrapper of. A wrapper of an input has none.
    pub fn wrapped_func(&self, node: NodeId) -> Option<NodeId> {
        self.nodes[node].wrapped().filter(|original| !self.nodes[*original].is_input())
    }

    /// The node that a call in `caller` reads: the callee's wrapper, if it has one.
    pub fn resolve_call(&self, caller: NodeId, callee: &Symbol) -> NodeId {
        let callee = self.ids[callee];
        self.wrapper_of(callee).filter(|wrapper| caller != callee && caller != *wrapper).unwrap_or(callee)
    }

    pub fn node_of(&self, func: &Symbol) -> NodeId {
        self.ids[func]
    }

    /// The user's name for a node.
    pub fn name(&self, node: NodeId) -> String {
        match &self.nodes[node].origin {
            Origin::Given(producer) => producer.symbol().name().into(),
            Origin::WrapperOf(original) => format!("the copy of {}", self.name(*original)),
        }
    }

    /// How many buffers these nodes have: one for each value.
    pub fn buffer_count(&self, nodes: &BTreeSet<NodeId>) -> usize {
        nodes.iter().map(|node| self.nodes[*node].types.len()).sum()
    }

    pub fn forbid_float_atomics(&mut self) {
        for stage in self.nodes.iter_mut().flat_map(|node| &mut node.stages) {
            stage.freedom.has_atomics &= !stage.definition.values.iter().any(|value| value.ty().is_float());
        }
    }
}

impl Node {
    /// The node that this is a wrapper of.
    pub fn wrapped(&self) -> Option<NodeId> {
        if let Origin::WrapperOf(original) = self.origin { Some(original) } else { None }
    }

    pub fn func(&self) -> Option<&Func> {
        if let Origin::Given(Producer::Func(func)) = &self.origin { Some(func) } else { None }
    }

    pub fn input(&self) -> Option<&Input> {
        if let Origin::Given(Producer::Input(input)) = &self.origin { Some(input) } else { None }
    }

    pub fn is_input(&self) -> bool {
        self.input().is_some()
    }

    pub fn rank(&self) -> usize {
        self.args.len()
    }

    /// The pure variable of a dimension.
    pub fn var(&self, dim: usize) -> LoopVar {
        LoopVar { symbol: self.args[dim].clone(), reduction: false }
    }

    /// The place of a dimension in [`Node::order`].
    pub fn depth(&self, dim: usize) -> usize {
        self.order.iter().position(|each| *each == dim).unwrap_or(0)
    }

    /// The innermost dimension, beside `other`, that has a few points at every size, as the channels of a photo do.
    pub fn channel_dim(&self, other: usize) -> Option<usize> {
        let is_few = |span: &Span| span.is_fixed && (2..=MAX_CHANNELS).contains(&span.extent);
        self.order.iter().copied().find(|&dim| dim != other && is_few(&self.region[dim]))
    }

    /// How many elements an access to it moves with each step of `var`, if that is known before any schedule is.
    pub fn step(&self, access: &Access, var: VarId) -> Option<f64> {
        let mut total = 0.0;
        for (dim, coordinate) in access.coordinates.iter().enumerate().filter(|(_, each)| each.moves_with(var)) {
            let stride = self.layout.as_ref().map_or((self.order[0] == dim).then_some(1), |layout| layout[dim])?;
            total += stride as f64 * coordinate.coefficient(var);
        }
        Some(total)
    }

    /// A recurrence counts as one.
    pub fn has_updates(&self) -> bool {
        self.stages.iter().any(|stage| stage.is_in_place)
    }

    /// The other nodes that its stages call directly, once for each stage that does.
    pub fn callees(&self) -> impl Iterator<Item = NodeId> {
        self.stages.iter().flat_map(|stage| &stage.callees).copied()
    }

    pub fn point_bytes(&self) -> f64 {
        self.types.iter().map(|ty| ty.bytes() as f64).sum()
    }

    pub fn bytes(&self) -> f64 {
        points(&self.region) * self.point_bytes()
    }

    /// About how many operations computing all of it once takes.
    pub fn operations(&self) -> f64 {
        self.stages.iter().map(Stage::operations).sum()
    }

    /// What computing one point costs, beyond loading it if it were stored.
    pub fn operations_beyond_a_load(&self) -> f64 {
        let arithmetic: f64 =
            self.stages.iter().flat_map(|stage| &stage.work.operations).flat_map(|each| each.by_width).sum();
        let loads: usize = self.stages.iter().map(|stage| stage.work.loads.len()).sum();
        arithmetic + loads.saturating_sub(1) as f64
    }

    /// Widens what consumers need to what `bound` and the updates also cover. `own` is the node's id.
    pub fn widen(&self, own: NodeId, region: &mut Region) {
        if !self.region.is_empty() {
            for dim in &self.bounded_dims {
                region[*dim] = self.region[*dim];
            }
        }
        if let Some(recurrence) = &self.recurrence {
            self.widen_to_reach(recurrence, region);
        }
        for update in self.stages.iter().skip(1).rev() {
            let ranges = update.ranges_for(region);
            for access in update.work.reads.iter().filter(|read| read.source == own).chain(&update.work.stores) {
                include(region, &access.required(&ranges));
            }
        }
    }

    fn widen_to_reach(&self, recurrence: &Recurrence, region: &mut Region) {
        for (dim, span) in region.iter_mut().enumerate().filter(|(dim, _)| !recurrence.is_independent(*dim)) {
            *span = self.limits[dim].map_or(Span { is_fixed: false, ..*span }, |limits| span.union(&limits));
        }
        let steps = region[recurrence.order[0]].extent - 1;
        for (span, (below, above)) in region.iter_mut().zip(&recurrence.reaches) {
            let [below, above] = [below, above].map(|reach| reach.cone.as_ref().filter(|_| reach.limit.is_none()));
            let [below, above] = [below, above].map(|cone| cone.map_or(0, |cone| cone.drift * steps));
            *span = Span { min: span.min - below, extent: span.extent + below + above, ..*span };
        }
    }
}

impl Stage {
    /// The ranges of the variables that compute `region` of the Func.
    pub fn ranges_for(&self, region: &[Span]) -> Region {
        let mut ranges = self.ranges.clone();
        for (range, variable) in ranges.iter_mut().zip(&self.definition.iterators) {
            if let Domain::Pure(dim) = variable.domain {
                *range = region[dim];
            }
        }
        ranges
    }

    pub fn vars(&self) -> std::ops::Range<VarId> {
        0..self.dims.len()
    }

    /// The variable whose iterations are independent, and run along `dim`.
    pub fn var_along(&self, dim: usize) -> Option<VarId> {
        self.dims.iter().position(|each| *each == Some(dim))
    }

    /// The dimension whose block and tile `var` takes. Where several run along one, only the innermost does.
    pub fn own_dim(&self, var: VarId) -> Option<usize> {
        self.dims[var].filter(|dim| self.var_along(*dim) == Some(var))
    }

    /// The variables whose iterations must stay in order, innermost first.
    pub fn reductions(&self) -> impl DoubleEndedIterator<Item = VarId> + Clone {
        self.order.iter().copied().filter(|var| self.dims[*var].is_none())
    }

    /// Whether GPU threads can share its reduction. Every API has atomic updates of 32-bit elements.
    pub fn can_be_atomic(&self) -> bool {
        let has_32_bit_values = self.definition.values.iter().all(|value| value.ty().bits == 32);
        self.freedom.has_atomics && has_32_bit_values && self.reductions().next().is_some() && !self.is_uneven()
    }

    /// Whether how long a point takes depends on data.
    pub fn is_uneven(&self) -> bool {
        self.ends_early || self.is_endless || !self.ragged.is_empty()
    }

    pub fn is_pure(&self, var: VarId) -> bool {
        matches!(self.definition.iterators[var].domain, Domain::Pure(_))
    }

    /// Whether it stores nothing, as a definition that is `undef`.
    pub fn stores_nothing(&self) -> bool {
        self.work.stores.is_empty()
    }

    /// About how many operations running all of it once takes.
    pub fn operations(&self) -> f64 {
        points(&self.ranges) * self.work.distinct_values as f64
    }
}
