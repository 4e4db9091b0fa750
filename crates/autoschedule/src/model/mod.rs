//! What a set of choices leads to: where each Func lands, the loops of each stage, and the regions inside them.

mod choice;
mod group;
mod nest;
mod sites;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub use choice::{Choice, Place, Turn};
pub use group::{Group, Member, View};
pub use nest::{Nest, WARP, evaluations};
use rustc_hash::FxHashMap;
pub use sites::{Level, Scope, Sites};

use crate::analysis::{Copies, Graph, Work, trace};
use crate::machine::Machine;
use crate::{hash, mix};

/// The most operations that inlining and unrolling may put in one block, beyond those of a few points.
const MAX_STEPS: usize = 10_000;

pub struct Model<'a> {
    pub graph: &'a Graph,
    pub machine: &'a Machine,
    /// The nodes that the compiler has found no constant size for inside a kernel.
    pub unbounded: Vec<usize>,
    traces: RefCell<FxHashMap<u64, Option<Rc<Work>>>>,
    /// How much has been computed, which stands in for time so that the result does not depend on a clock.
    effort: Cell<u64>,
}

impl<'a> Model<'a> {
    pub fn new(graph: &'a Graph, machine: &'a Machine) -> Self {
        Self { graph, machine, unbounded: Vec::new(), traces: RefCell::default(), effort: Cell::new(0) }
    }

    pub fn effort(&self) -> u64 {
        self.effort.get()
    }

    pub fn spend(&self, effort: usize) {
        self.effort.set(self.effort.get() + effort as u64);
    }

    /// The work of one block of a stage; `None` if it is too large.
    fn work(&self, sites: &Sites, node: usize, stage: usize, copies: &[Copies]) -> Option<Rc<Work>> {
        let key = mix(sites.inlining[node], hash((stage, copies)));
        let traced = || {
            let limit = MAX_STEPS + 4 * self.graph.nodes[node].stages[stage].work.steps;
            let work = trace(self.graph, (node, stage), copies, &|callee| sites.is_inlined[callee], limit);
            self.spend(6 * work.as_ref().map_or(limit, |(work, _)| work.steps));
            work.map(|(work, _)| Rc::new(work))
        };
        self.traces.borrow_mut().entry(key).or_insert_with(traced).clone()
    }
}
