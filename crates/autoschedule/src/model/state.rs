//! What every evaluation of some choices shares.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::analysis::{Graph, NodeId, StageId, Unroll, Work, trace};
use crate::cpu::CpuWeights;
use crate::gpu::GpuWeights;
use crate::hashing::{hash, mix};
use crate::machine::Machine;

/// The cost of a group that cannot be compiled. It is finite so that mending one of several counts as progress.
pub const IMPOSSIBLE: f64 = 1e18;

/// The most nodes of expressions that inlining and unrolling may put in one block, beyond those of a few points.
pub(super) const MAX_BLOCK_NODES: usize = 10_000;
const FEW_POINTS: usize = 4;

/// What each step of an evaluation adds to [`Model::effort`]. A unit is about 50 ns.
pub mod effort {
    pub const PLACING_A_NODE: usize = 1;
    pub const LOOKING_UP_A_MEMBER: usize = 2;
    pub const BUILDING_A_MEMBER: usize = 40;
    pub const TRACING_A_NODE: usize = 6;
    pub const FINDING_A_FOOTPRINT: usize = 4;
    pub const PRICING_A_CPU_NEST: usize = 12;
    pub const PRICING_A_CPU_LOAD: usize = 2;
    pub const PRICING_A_GPU_NEST: usize = 30;
    pub const PRICING_A_GPU_ACCESS: usize = 3;
}

pub struct Model<'a> {
    pub graph: &'a Graph,
    pub machine: &'a Machine,
    pub prices: Prices<'a>,
    /// The nodes that the compiler has found no constant size for inside a kernel.
    pub unbounded: Vec<NodeId>,
    traces: RefCell<FxHashMap<u64, Option<Rc<Work>>>>,
    effort: Cell<u64>,
}

/// The weights of both cost models.
#[derive(Clone, Copy)]
pub struct Prices<'a> {
    pub cpu: &'a CpuWeights,
    pub gpu: &'a GpuWeights,
}

impl Prices<'_> {
    pub fn fitted() -> Self {
        Self { cpu: CpuWeights::fitted(), gpu: GpuWeights::fitted() }
    }
}

/// Which nodes are inlined.
pub struct Inlining {
    pub is_inlined: Vec<bool>,
    /// For each node, a hash of it and of what is inlined into it.
    pub keys: Vec<u64>,
}

impl<'a> Model<'a> {
    pub fn new(graph: &'a Graph, machine: &'a Machine, prices: Prices<'a>) -> Self {
        Self { graph, machine, prices, unbounded: Vec::new(), traces: RefCell::default(), effort: Cell::new(0) }
    }

    /// How much has been computed, which stands in for time so that the result does not depend on a clock.
    pub fn effort(&self) -> u64 {
        self.effort.get()
    }

    pub fn spend(&self, effort: usize) {
        self.effort.set(self.effort.get() + effort as u64);
    }

    /// The work of one block of a stage; `None` if it is too large.
    pub(super) fn work(&self, inlining: &Inlining, stage: StageId, unrolls: &[Unroll]) -> Option<Rc<Work>> {
        let key = mix(inlining.keys[stage.node], hash((stage.index, unrolls)));
        let traced = || {
            let limit = MAX_BLOCK_NODES + FEW_POINTS * self.graph.stage(stage).work.visited_nodes;
            let trace = trace(self.graph, stage, unrolls, &|callee| inlining.is_inlined[callee], limit);
            self.spend(effort::TRACING_A_NODE * trace.as_ref().map_or(limit, |trace| trace.work.visited_nodes));
            trace.map(|trace| Rc::new(trace.work))
        };
        self.traces.borrow_mut().entry(key).or_insert_with(traced).clone()
    }
}
