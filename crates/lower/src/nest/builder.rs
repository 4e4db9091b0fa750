//! The state of the walk that builds the nest. Each other file of this folder adds the methods for one job.

use kallitype_arith::{Inequalities, Simplifier};
use kallitype_ir::{Expr, Interval, Location, LoopKind, Op, RemarkKind, Stmt, Symbol, Traits};
use kallitype_lang::plan::{self, AxisId, Plan, StageId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::built::Built;
use super::tree::sharing_loops;
use crate::context::Context;
use crate::exprs::Region;
use crate::prepare::{Algorithm, Definition, SourceId};
use crate::remarks::Explanation;

pub const CACHE_LINE_BYTES: i64 = 64;
/// A bound on an extent that is no greater is taken for the side of a tile, which most iterations reach.
const MAX_TILE_SIDE: i64 = 256;

pub struct Builder<'a> {
    pub cx: &'a mut Context,
    pub plan: &'a Plan,
    pub algorithm: &'a Algorithm,
    /// The loops around the place being built, outermost first.
    pub loops: Vec<NamedLoop>,
    /// The variables of loops whose stage has begun, by the address of the plan's node.
    pub variables: FxHashMap<*const plan::Loop, NamedLoop>,
    pub running: FxHashMap<StageId, RunningStage>,
    /// For each Func that is being computed, the region that each of its definitions is to cover.
    pub regions: FxHashMap<SourceId, Vec<Region>>,
    /// For each of those Funcs, the condition under which it is computed at all.
    pub is_needed: FxHashMap<SourceId, Expr>,
    /// For the recurrences among them, a condition on their pure variables without which a point leads to none that is
    /// needed.
    pub cones: FxHashMap<SourceId, Expr>,
    /// For some of them, a further condition that reads memory.
    pub data_tests: FxHashMap<SourceId, DataTest>,
    /// The Funcs that `compute_with` joins.
    pub sharing_loops: FxHashSet<SourceId>,
    pub storage: FxHashMap<SourceId, Storage>,
    /// How many branches of specialisations are open.
    pub specializations: usize,
    /// The bounds queries to extern Funcs that the open levels have made, outermost first.
    pub queries: Vec<Query>,
    /// The loops of one iteration that mark where async Funcs are computed.
    pub asynchronous: FxHashMap<Symbol, SourceId>,
    /// For each Func that a memoized one depends on, the scalar arguments that it mentions.
    pub scalars_used: FxHashMap<SourceId, Vec<Expr>>,
}

/// One loop, and the variables that it binds. Its stages count from zero.
#[derive(Clone)]
pub struct NamedLoop {
    pub kind: LoopKind,
    pub var: Symbol,
    pub outer_var: Symbol,
    pub end: Expr,
    /// The stage that waits while the loop runs through some negative iterations first, for its producers' sake.
    pub held_back: Option<StageId>,
    /// Whether its first iteration gets a copy of the body, so that the others slide by a constant.
    pub has_first_apart: bool,
    /// Definitions of the axes that were fused into this one, where their extents are not constants.
    pub bindings: Vec<Stmt>,
    /// The range of `var`, then those of the `bindings`.
    pub scope: Vec<(Symbol, Interval)>,
}

impl NamedLoop {
    pub fn is_single(&self) -> bool {
        self.end.as_i64() == Some(1) && self.bindings.is_empty()
    }

    pub fn newest(&self) -> u64 {
        self.scope.last().map_or(self.var.id(), |(symbol, _)| symbol.id())
    }
}

/// A stage whose loops are being built.
pub struct RunningStage {
    /// The value of each iterator of the definition. Promises record what the guards ensure.
    pub iterators: Vec<Expr>,
    /// The variables of all its loops, outermost first.
    pub loops: Vec<(Symbol, Interval)>,
    /// The variable of each axis that is a loop.
    pub axes: Vec<(AxisId, Symbol)>,
    /// Conditions that have yet to be tested.
    pub guards: Vec<Expr>,
    /// The part of the `where` clause that reads memory, in terms of the definition's iterators.
    pub predicate: Expr,
    /// What holds of the loops' variables at each point that changes anything.
    pub has_effect: Inequalities,
}

impl RunningStage {
    /// Given the ranges of the loops. A guard on a lone point is kept, though it would fold away: it says whether there
    /// is any point.
    pub fn simplified_iterators(&self, arith: &mut Simplifier) -> Vec<Expr> {
        let is_guarded_constant = |node: &Expr| matches!(node.parts(), (Op::Promise, [point, ..]) if point.is_const());
        let mut values = Vec::new();
        for value in &self.iterators {
            let simplified = arith.simplify(value);
            let has_lost_guard = value.has(Traits::PROMISE) && !simplified.has(Traits::PROMISE);
            values.push(if has_lost_guard && value.any(is_guarded_constant) { value.clone() } else { simplified });
        }
        values
    }

    /// The guards that can be tested once the variables up to `innermost_id` are bound, and then the others.
    pub fn guards_by_readiness(&self, innermost_id: u64) -> (Vec<Expr>, Vec<Expr>) {
        let first_unbound = self.loops.iter().map(|(symbol, _)| symbol.id()).find(|id| *id > innermost_id);
        self.guards.iter().cloned().partition(|guard| first_unbound.is_none_or(|id| guard.newest() < id))
    }
}

/// What decides whether a Func is computed in an iteration.
pub struct DataTest {
    /// The consumer makes the same reads as `is_used`, so those are in bounds if it has any points.
    pub consumer_has_points: Expr,
    pub is_used: Expr,
}

/// A Func whose storage level is being built.
pub struct Storage {
    /// How many loops are open at that level.
    pub depth: usize,
    /// Whether one run computes it in several places.
    pub is_shared: bool,
    /// Those that have been built so far. A specialisation has its own.
    pub productions: Vec<Production>,
    /// Why the dimension that it slides along is not folded, if it could have been expected to be.
    pub unfolded: Option<Unfolded>,
    /// What is needed of the Func in each place at that level where a check makes sure that its bounds hold it.
    pub checked_needs: Vec<Region>,
}

/// One place where a Func is computed.
pub struct Production {
    /// How many loops are open there.
    pub depth: usize,
    /// Innermost first.
    pub slides: Vec<Slide>,
    /// How many loops are open at the level throughout which one window of the Func is live.
    pub window_depth: usize,
    /// For a recurrence, a dimension of which only the last so many slices are ever live.
    pub trail: Option<(usize, Expr)>,
    /// For a recurrence that fills its storage once, the least coordinates that it computes.
    pub first: Option<Vec<Expr>>,
    /// Once that level has been built, for each dimension the size of a circular buffer that would do, if any.
    pub folds: Option<Vec<Option<Expr>>>,
}

impl Storage {
    pub fn slides(&self) -> bool {
        self.productions.iter().any(|production| !production.slides.is_empty())
    }
}

pub struct Unfolded {
    pub dim: usize,
    pub explanation: Explanation,
}

/// One loop that a Func slides along.
#[derive(Clone, Copy)]
pub struct Slide {
    /// How many loops are open just inside it.
    pub depth: usize,
    /// The dimension that moves, if any does.
    pub dim: Option<usize>,
}

/// A bounds query to an extern Func.
pub struct Query {
    pub func: SourceId,
    /// How many loops are open where it is made.
    pub depth: usize,
    /// The range of each iterator of the Func's stand-in definition.
    pub answer: Vec<Interval>,
    /// The variables of `answer`, each within the answer further out.
    pub scope: Vec<(Symbol, Interval)>,
}

impl<'a> Builder<'a> {
    pub fn new(cx: &'a mut Context, plan: &'a Plan, algorithm: &'a Algorithm) -> Self {
        Self {
            cx,
            plan,
            algorithm,
            loops: Vec::new(),
            variables: FxHashMap::default(),
            running: FxHashMap::default(),
            regions: FxHashMap::default(),
            is_needed: FxHashMap::default(),
            cones: FxHashMap::default(),
            data_tests: FxHashMap::default(),
            sharing_loops: sharing_loops(plan),
            storage: FxHashMap::default(),
            specializations: 0,
            queries: Vec::new(),
            asynchronous: FxHashMap::default(),
            scalars_used: FxHashMap::default(),
        }
    }

    pub fn definition_of(&self, stage: StageId) -> &'a Definition {
        self.algorithm.definition_of(&self.plan.stages[stage.0])
    }

    /// Where the user wrote a stage's definition.
    pub fn location_of(&self, stage: StageId) -> &'a Location {
        let stage = &self.plan.stages[stage.0];
        &self.plan.funcs[stage.func.0].definitions[stage.definition].location
    }

    /// Adds a remark about how a Func is stored, at the directive that says where.
    pub fn remark_on_storage(&mut self, kind: RemarkKind, func: SourceId, explanation: Explanation) {
        let func = &self.plan.funcs[func];
        self.cx.remarks.add(kind, &func.symbol, func.store_directive.as_ref().unwrap_or(&func.location), explanation);
    }

    /// The id of the newest variable that the open loops bind.
    pub fn innermost_id(&self) -> u64 {
        self.loops.last().map_or(0, |open| open.newest())
    }

    /// Makes what `built` tells the levels outside hold for all values of the variables of `scope`.
    pub fn widen(&mut self, built: &mut Built, scope: &[(Symbol, Interval)]) {
        for executed in &mut built.executed {
            for range in executed.ranges.iter_mut().chain(executed.must_meet.iter_mut().map(|(_, region)| region)) {
                *range = self.cx.arith.widen(range, scope);
            }
        }
        for extent in built.hoisting.iter_mut().flat_map(|allocation| &mut allocation.extents) {
            *extent = self.greatest_extent(extent, scope);
        }
    }

    /// Intervals lose sight of how the two ends of a region move together, which a constant bound does not.
    fn greatest_extent(&mut self, extent: &Expr, scope: &[(Symbol, Interval)]) -> Expr {
        let arith = &mut self.cx.arith;
        let widened = arith.bounds(extent, scope).max;
        if widened == *extent {
            return widened;
        }
        match arith.constant_max(extent).filter(|most| arith.constant_max(&widened).is_none_or(|loose| *most < loose)) {
            Some(most) if most <= MAX_TILE_SIDE => Expr::index(most),
            Some(most) => arith.min(&widened, &Expr::index(most)),
            None => widened,
        }
    }

    pub fn union(&mut self, a: &Region, b: &Region) -> Region {
        a.iter().zip(b).map(|(a, b)| self.cx.arith.hull(a, b)).collect()
    }
}
