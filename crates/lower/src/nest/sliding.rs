//! Sliding windows: a Func that is stored outside a loop computes only what earlier iterations have not.
//!
//! ```text
//! for y in 0..h { compute f over y..y + 3;  use it }
//! ```
//!
//! becomes
//!
//! ```text
//! for y in 0..h { compute f over (if y == 0 { y } else { y + 2 })..y + 3;  use it }
//! ```
//!
//! After each production, all that the iteration could need of the Func is valid, counted as if no consumer slid.
//! Every Func keeps that invariant alone, so chains of them are right. [`warm_up`](super::warm_up) keeps them small.

use std::collections::BTreeSet;

use kallitype_arith::{Direction, direction, offset};
use kallitype_ir::{Expr, Interval, LoopKind, Op, RemarkKind, Symbol};
use kallitype_lang::plan::{self, Split, Tail};

use super::builder::{Builder, Slide};
use crate::exprs::{Region, extent, index_var};
use crate::prepare::SourceId;
use crate::remarks::Explanation;

/// The longest side of a window that is about one vector.
const SMALL_WINDOW: i64 = 64;

/// What one iteration needs of a Func.
struct Window<'a> {
    full: &'a Region,
    /// The part that no earlier iteration of the loops tried so far has computed.
    fresh: Region,
    slides: Vec<Slide>,
    /// Whether it moves with any of those loops.
    has_moved: bool,
}

/// How trying one loop went.
enum Outcome {
    Slid,
    /// It does not slide along this loop, but may along the next one out.
    Skipped(Obstacle),
    /// It can slide along no loop further out.
    Stopped(Option<Obstacle>),
}

/// Why a Func does not slide. A number is a dimension.
#[derive(Clone, Copy)]
enum Obstacle {
    SeveralProductions,
    ExternQuery,
    NoDimensions,
    SeveralDimensions,
    NotSteady(usize),
    Scattered(usize),
    TailRepeatsUpdates(usize),
    Bounded(usize),
}

impl Builder<'_> {
    /// Whether a Func that the open level computes is stored outside a loop, with a window that can be seen.
    pub(super) fn may_slide(&mut self, func: SourceId) -> bool {
        let Some(storage) = self.storage.get(&func).filter(|storage| storage.depth < self.loops.len()) else {
            return false;
        };
        if self.is_asking_in_a_loop() {
            if self.loops[storage.depth..].iter().any(|open| !open.is_single()) {
                self.remark_not_slid(func, Obstacle::ExternQuery);
            }
            return false;
        }
        true
    }

    /// The part of `full` that the current iteration has to compute. Loops are tried from the innermost outwards.
    pub(super) fn slide(&mut self, func: SourceId, full: &Region) -> Region {
        let mut window = Window { full, fresh: full.clone(), slides: Vec::new(), has_moved: false };
        let mut first_obstacle = None;
        for depth in (self.storage[&func].depth..self.loops.len()).rev() {
            if self.loops[depth].is_single() {
                continue;
            }
            match self.slide_along(func, depth, &mut window) {
                Outcome::Slid => {}
                Outcome::Skipped(obstacle) => first_obstacle = first_obstacle.or(Some(obstacle)),
                Outcome::Stopped(obstacle) => {
                    first_obstacle = first_obstacle.or(obstacle);
                    break;
                }
            }
        }
        if let Some(obstacle) = first_obstacle.filter(|_| window.slides.is_empty()) {
            self.remark_not_slid(func, obstacle);
        }
        if let Some(production) = self.storage.get_mut(&func).and_then(|storage| storage.productions.last_mut()) {
            production.window_depth = window.slides.last().map_or(production.window_depth, |slide| slide.depth);
            production.slides = window.slides;
        }
        window.fresh
    }

    /// Takes out of the window what the last iteration of the loop at `depth` left valid.
    fn slide_along(&mut self, func: SourceId, depth: usize, window: &mut Window) -> Outcome {
        if self.storage[&func].is_shared {
            return Outcome::Stopped(Some(Obstacle::SeveralProductions));
        }
        let variables = self.loops[depth].clone();
        let moves = |expr: &Expr| variables.scope.iter().any(|(symbol, _)| expr.mentions(symbol));
        let is_serial = matches!(self.loops[depth].kind, LoopKind::Serial | LoopKind::Unrolled);
        let reshapes_inner_loops = self.loops[depth + 1..].iter().any(|inner| moves(&inner.end));
        // What an inner loop left behind is valid only if later productions never write junk or partial sums.
        let has_updates = self.algorithm.sources[func].builds_on_itself();
        let writes_junk = self.overshoots(func, None) && !self.reads_only_from_outside(func, depth);
        let is_clobbered = window.has_moved && (has_updates || writes_junk);
        if !is_serial || reshapes_inner_loops || is_clobbered || self.may_be_made_of_junk(func, depth) {
            // The checker allows only serial loops here, and the rest follow an inner loop that has been tried.
            return Outcome::Stopped(None);
        }

        let Window { full, fresh, .. } = window;
        let moving: Vec<usize> =
            (0..full.len()).filter(|dim| moves(&full[*dim].min) || moves(&full[*dim].max)).collect();
        let had_moved = window.has_moved;
        window.has_moved |= !moving.is_empty();
        let is_first = self.cx.arith.le(&index_var(&variables.var), &Expr::index(0));
        let dim = match moving[..] {
            [dim] if variables.held_back.is_some() => {
                fresh[dim] = self.new_and_needed(&full[dim], &variables.var);
                window.slides.push(Slide { depth: depth + 1, dim: Some(dim) });
                return Outcome::Stopped(None);
            }
            [] => {
                // The window stands still, so all of it is computed in the first iteration and none after.
                let Some(dim) = (0..full.len()).find(|dim| self.obstacle_in(func, *dim).is_none()) else {
                    let obstacle =
                        if full.is_empty() { Some(Obstacle::NoDimensions) } else { self.obstacle_in(func, 0) };
                    return Outcome::Stopped(obstacle);
                };
                fresh[dim].max = self.cx.arith.select(&is_first, &fresh[dim].max, &offset(&fresh[dim].min, -1));
                None
            }
            [dim] if variables.bindings.is_empty() => {
                if let Some(obstacle) = self.obstacle_in(func, dim) {
                    return Outcome::Skipped(obstacle);
                }
                if fresh[dim] != full[dim] {
                    return Outcome::Skipped(Obstacle::NotSteady(dim));
                }
                fresh[dim] = self.new_part(&full[dim], &variables.var, &is_first);
                if fresh[dim] == full[dim] && had_moved {
                    return Outcome::Skipped(Obstacle::NotSteady(dim));
                }
                self.loops[depth].has_first_apart |= had_moved && self.is_worth_peeling(full);
                Some(dim)
            }
            _ => return Outcome::Skipped(Obstacle::SeveralDimensions),
        };
        window.slides.push(Slide { depth: depth + 1, dim });
        // A fold that the user has sized keeps nothing for the loops further out.
        let has_own_fold = self.plan.funcs[func].storage.iter().any(|stored| stored.fold.is_some());
        if has_own_fold && window.has_moved { Outcome::Stopped(None) } else { Outcome::Slid }
    }

    /// Beside a window this small, a loop over however many of its rows are new costs as much as the rows.
    fn is_worth_peeling(&self, window: &Region) -> bool {
        let is_small = window.iter().all(|side| extent(side).as_i64().is_some_and(|length| length <= SMALL_WINDOW));
        let is_peeled = self.loops.iter().any(|open| open.has_first_apart);
        is_small && !is_peeled && !self.cx.has_gpu() && !self.plan.funcs.iter().any(|func| func.asynchronous)
    }

    /// Whether all that a Func reads was ready before the loop at `depth` began. A tail that runs over a point of an
    /// earlier iteration then gives it the same value again.
    fn reads_only_from_outside(&self, func: SourceId, depth: usize) -> bool {
        self.algorithm.sources[func].reads().all(|read| {
            let is_input = self.algorithm.sources[read.source].definitions.is_empty();
            let production = self.storage.get(&read.source).and_then(|storage| storage.productions.last());
            is_input || self.regions.contains_key(&read.source) && production.is_some_and(|each| each.depth <= depth)
        })
    }

    /// Whether the Func is computed for the tail of a stage inside the loop at `depth`, from a producer that is computed
    /// between the two, and so not for that tail. A later iteration may need such a point.
    fn may_be_made_of_junk(&self, func: SourceId, depth: usize) -> bool {
        let with_tails =
            self.running.iter().filter(|(stage, _)| self.stage_overshoots(&self.plan.stages[stage.0], None));
        let starts = with_tails.filter_map(|(_, running)| running.loops.first());
        let start =
            starts.map(|(var, _)| self.loops.partition_point(|open| open.newest() < var.id())).max().unwrap_or(0);
        let mut sources = BTreeSet::from([func]);
        while let Some(reader) = sources.pop_last().filter(|_| start > depth) {
            let production = self.storage.get(&reader).and_then(|storage| storage.productions.last());
            match production.filter(|_| reader != func && self.regions.contains_key(&reader)) {
                Some(each) if each.depth <= depth => {}
                Some(each) if each.depth <= start => return true,
                _ => sources.extend(
                    self.algorithm.sources[reader].reads().map(|read| read.source).filter(|source| *source < reader),
                ),
            }
        }
        false
    }

    fn remark_not_slid(&mut self, func: SourceId, obstacle: Obstacle) {
        let vars = &self.plan.funcs[func].args;
        let explanation = match obstacle {
            Obstacle::SeveralProductions => Explanation::new(
                "it is computed in several loops that share its storage",
                "compute it in one loop, or store it where it is computed",
            ),
            Obstacle::ExternQuery => Explanation::new(
                "an extern Func is asked for its bounds inside the loop, so what is needed cannot be foreseen",
                "compute the extern Func and what it reads outside that loop",
            ),
            Obstacle::NoDimensions => {
                Explanation::new("it has no dimension to slide along", "compute it where it is stored")
            }
            Obstacle::SeveralDimensions => Explanation::new(
                "the loop is fused, or moves what is needed of it along several dimensions at once",
                "compute it at a loop that moves along one dimension",
            ),
            Obstacle::NotSteady(dim) => Explanation::new(
                format!("what is needed of {} cannot be shown to move one way", vars[dim]),
                "read it at coordinates that only rise or only fall, or compute it where it is stored",
            ),
            Obstacle::Scattered(dim) => Explanation::new(
                format!("an update does not have {} as a pure variable, so cannot be done piece by piece", vars[dim]),
                "compute it where it is stored",
            ),
            Obstacle::TailRepeatsUpdates(dim) => Explanation::new(
                format!("it has updates, and a tail on {} would overwrite finished points", vars[dim]),
                "give those splits the tail GuardWithIf",
            ),
            Obstacle::Bounded(dim) => Explanation::new(
                format!("its extent in {} is bounded or aligned", vars[dim]),
                "remove that bound, or compute it where it is stored",
            ),
        };
        self.remark_on_storage(RemarkKind::NotSlid, func, explanation);
    }

    /// The part of a window that was not in it one iteration of `var` earlier.
    fn new_part(&mut self, window: &Interval, var: &Symbol, is_first: &Expr) -> Interval {
        let arith = &mut self.cx.arith;
        let earlier = [(var.clone(), offset(&index_var(var), -1))];
        let before_min = arith.substitute(&window.min, &earlier);
        let before_max = arith.substitute(&window.max, &earlier);
        let low = direction(&window.min, var);
        let high = direction(&window.max, var);
        let mut part = window.clone();
        if low == Direction::Rising || (low == Direction::Constant && high != Direction::Falling) {
            let unseen = arith.max(&window.min, &offset(&before_max, 1));
            part.min = arith.select(is_first, &window.min, &unseen);
        } else if matches!(high, Direction::Falling | Direction::Constant) {
            let unseen = arith.min(&window.max, &offset(&before_min, -1));
            part.max = arith.select(is_first, &window.max, &unseen);
        } else {
            // Behind a mirror, say, it rises nearly always. When it does not, it starts afresh.
            let has_fallen = arith.binary(Op::Lt, &window.min, &before_min);
            let starts_afresh = arith.binary(Op::Or, is_first, &has_fallen);
            let unseen = arith.max(&window.min, &offset(&before_max, 1));
            part.min = arith.select(&starts_afresh, &window.min, &unseen);
        }
        part
    }

    /// Why a Func cannot be computed a piece of `dim` at a time, if it cannot.
    fn obstacle_in(&self, func: SourceId, dim: usize) -> Option<Obstacle> {
        let definitions = &self.algorithm.sources[func].definitions;
        let bound = &self.plan.funcs[func].bounds[dim];
        if !definitions.iter().all(|definition| definition.is_pure_in(dim)) {
            Some(Obstacle::Scattered(dim))
        } else if self.algorithm.sources[func].builds_on_itself() && self.overshoots(func, Some(dim)) {
            Some(Obstacle::TailRepeatsUpdates(dim))
        } else if bound.extent.is_some() || bound.modulus.is_some() {
            Some(Obstacle::Bounded(dim))
        } else {
            None
        }
    }

    /// Whether a tail can take a sliding Func over points that earlier iterations computed.
    pub(super) fn recomputes_old_points(&self, func: SourceId) -> bool {
        let slides = self.storage[&func].productions.last().map_or(&[][..], |production| &production.slides);
        slides.iter().any(|slide| self.overshoots(func, slide.dim))
    }

    /// Whether a stage of the Func can run past its region in `dim`, or in any dimension.
    pub(super) fn overshoots(&self, func: SourceId, dim: Option<usize>) -> bool {
        self.plan.stages.iter().any(|stage| stage.func.0 == func && self.stage_overshoots(stage, dim))
    }

    fn stage_overshoots(&self, stage: &plan::Stage, dim: Option<usize>) -> bool {
        // For each axis, whether it runs along the dimension.
        let mut is_along = vec![dim.is_none(); stage.axes.len()];
        for (axis, iterator) in self.algorithm.definition_of(stage).iterators.iter().enumerate() {
            is_along[axis] |= dim.is_some_and(|dim| iterator.is_pure_var_of(dim));
        }
        for split in &stage.splits {
            match split {
                Split::Split { old, tail: Tail::RoundUp | Tail::ShiftInwards, .. } if is_along[old.0] => return true,
                Split::Split { old, outer, inner, .. } => {
                    is_along[outer.0] = is_along[old.0];
                    is_along[inner.0] = is_along[old.0];
                }
                Split::Fuse { inner, outer, fused } => is_along[fused.0] = is_along[inner.0] || is_along[outer.0],
            }
        }
        false
    }
}
