//! The rules that one stage's loops must obey so that the result does not change: order, races and tails.
//!
//! ```text
//! total[] += in[r]         parallel(r)             refused: two iterations may update one element
//!                          atomic().parallel(r)    allowed, since + is associative
//! scan[r] += scan[r - 1]   atomic().parallel(r)    refused: the order of the iterations decides the result
//! ```

use std::cell::OnceCell;

use kallitype_arith::{Linear, ScanStep};
use kallitype_ir::{Expr, Op, Result, Symbol, Traits, Type, error};

use super::associative::Reduction;
use super::dependence::Accesses;
use super::ordering::{Ordering, can_scan};
use super::stage::{Kind, Splitting, StageSchedule, Step};
use crate::algorithm::calls_in;
use crate::plan::{AxisId, Definition, Domain, IterVar, MAX_LANES, MAX_TILE_LANES, MAX_UNROLL, Tail};
use crate::recurrence::{Distance, Recurrence, is_uniform, linear, self_calls};

/// A stage with its definition, and what has been worked out about them.
pub(crate) struct Legality<'a> {
    func: &'a Symbol,
    definition: &'a Definition,
    is_update: bool,
    stage: &'a StageSchedule,
    accesses: OnceCell<Accesses>,
    reduction: OnceCell<Option<Reduction>>,
}

/// What a schedule may do with the reduction loops of a definition.
#[derive(Clone, Debug, Default)]
pub struct Freedom {
    /// For each iterator, whether the result can depend on the order of its iterations.
    pub ordered: Vec<bool>,
    pub is_associative: bool,
    pub is_commutative: bool,
    /// Whether hardware can apply it atomically.
    pub has_atomics: bool,
    /// The iterator, if any, along which it is a scan that can be vectorised.
    pub scan: Option<usize>,
    /// For each iterator, whether its iterations are independent while all the reduction loops outside it stand still.
    pub is_free_inside: Vec<bool>,
}

impl Freedom {
    /// That of the only definition of a recurrence.
    pub fn of_recurrence(func: &Symbol, definition: &Definition, recurrence: &Recurrence) -> Self {
        let dim_of = |iterator: &IterVar| definition.site.iter().position(|at| at.as_var() == Some(&iterator.symbol));
        let dims: Vec<usize> = definition.iterators.iter().filter_map(dim_of).collect();
        let ordered: Vec<bool> = dims.iter().map(|dim| !recurrence.is_independent(*dim)).collect();
        let steps_by_one = |dim: usize| {
            let is_along =
                |distance: &&Distance| (0..dims.len()).all(|other| other == dim || distance[other] == Some(0));
            recurrence.distances.iter().filter(is_along).all(|distance| distance[dim] == Some(1))
        };
        let innermost = ordered.iter().position(|is_ordered| *is_ordered);
        Self {
            scan: innermost.filter(|at| steps_by_one(dims[*at]) && can_scan(func, definition, recurrence, dims[*at])),
            is_free_inside: dims.iter().map(|dim| !recurrence.order.contains(dim)).collect(),
            ordered,
            ..Self::default()
        }
    }

    pub fn of(func: &Symbol, update: &Definition) -> Self {
        let stage = StageSchedule::new(update);
        let legality = Legality::new(func, update, true, &stage);
        let reduction = legality.reduction();
        let count = update.iterators.len();
        let outside = |inner: usize| (0..count).map(|other| other > inner).collect::<Vec<bool>>();
        Self {
            ordered: legality.ordered_iterators(),
            is_associative: reduction.is_some(),
            is_commutative: reduction.is_some_and(Reduction::is_commutative),
            has_atomics: reduction.and_then(Reduction::combiners).is_some(),
            scan: (0..count).find(|iterator| legality.scans_along(*iterator)),
            is_free_inside: (0..count).map(|inner| legality.independent(&outside(inner))[inner]).collect(),
        }
    }
}

impl<'a> Legality<'a> {
    pub fn new(func: &'a Symbol, definition: &'a Definition, is_update: bool, stage: &'a StageSchedule) -> Self {
        Self { func, definition, is_update, stage, accesses: OnceCell::new(), reduction: OnceCell::new() }
    }

    pub fn check(&self) -> Result<()> {
        self.check_sizes()?;
        if !self.is_update
            && let Some(recurrence) = Recurrence::of(self.func, self.definition)?
        {
            return self.check_recurrence(&recurrence);
        }
        self.check_order()?;
        self.check_races()?;
        for step in &self.stage.steps {
            if let Step::Split(split) = step {
                self.check_tail(split)?;
            }
        }
        Ok(())
    }

    fn check_recurrence(&self, recurrence: &Recurrence) -> Result<()> {
        let ordering = Ordering::of(self.func, self.definition, recurrence, self.stage)?;
        for step in &self.stage.steps {
            let Step::Split(split @ Splitting { tail: Some(tail), .. }) = step else { continue };
            if !matches!(tail, Tail::GuardWithIf | Tail::Predicate) && !ordering.is_spare(self.stage, split.old) {
                let label = self.label(split.old);
                return Err(error!(
                    Schedule,
                    "splitting {label} with the tail {tail:?} would add or repeat steps of the recurrence; use GuardWithIf"
                ));
            }
            self.check_tail(split)?;
        }
        Ok(())
    }

    /// Whether the innermost loop of an update is a vector of consecutive steps of a scan.
    pub fn is_scan(&self) -> bool {
        self.is_update && self.stage.consecutive_lanes().is_some_and(|iterator| self.scans_along(iterator))
    }

    /// Whether each step of an iterator reads only its own element and the last one's, in a way that lanes can share.
    fn scans_along(&self, iterator: usize) -> bool {
        let Definition { site, values, iterators, predicate, .. } = self.definition;
        let ([value], None) = (&values[..], predicate) else { return false };
        let var = Expr::var(Type::I32, &iterators[iterator].symbol);
        let forms = |coordinates: &[Expr]| coordinates.iter().map(linear).collect::<Vec<_>>();
        let own = forms(site);
        let is_plain = |form: &Linear| form.terms.iter().all(|(atom, _)| atom.as_var().is_some() || is_uniform(atom));
        let earlier: Vec<Linear> = own.iter().map(|form| form.clone().shifted(-form.coefficient(&var))).collect();
        let mut calls = self_calls(self.func, values);
        calls.retain(|call| forms(call.args()) != own);
        let [previous] = &calls[..] else { return false };
        own.iter().all(is_plain)
            && !value.has(Traits::BUNDLE | Traits::UNDEF)
            && forms(previous.args()) == earlier
            && ScanStep::of(value, previous).is_some()
    }

    pub fn reduction(&self) -> Option<&Reduction> {
        self.reduction.get_or_init(|| Reduction::of(self.func, self.definition)).as_ref()
    }

    fn independent(&self, fixed: &[bool]) -> Vec<bool> {
        self.accesses.get_or_init(|| Accesses::of(self.func, self.definition)).independent(fixed)
    }

    /// For each iterator, whether the result can depend on the order of its iterations.
    pub fn ordered_iterators(&self) -> Vec<bool> {
        let independent = self.independent(&vec![false; self.definition.iterators.len()]);
        independent.iter().zip(&self.stage.axes).map(|(free, axis)| axis.reduction && !free).collect()
    }

    fn label(&self, axis: AxisId) -> &str {
        &self.stage.axes[axis.0].label
    }

    fn check_sizes(&self) -> Result<()> {
        let lanes = if self.stage.atomic.is_some() { MAX_TILE_LANES } else { MAX_LANES };
        for (kind, limit, unit) in [(Kind::Vectorized, lanes, "lanes"), (Kind::Unrolled, MAX_UNROLL, "copies")] {
            let loops = self.stage.loops.iter().filter(|each| each.kind == kind);
            let size = loops.filter_map(|each| self.stage.axis(each).extent).fold(1, i64::saturating_mul);
            if size > limit {
                let kind = kind.adjective();
                return Err(error!(Limit, "the {kind} loops make {size} {unit}, and the limit is {limit}; split them"));
            }
        }
        Ok(())
    }

    /// Two of the `ordered` iterators' axes that the loops visit the wrong way round, as (inner, outer) by definition.
    fn swapped(&self, ordered: &[bool]) -> Option<(AxisId, AxisId)> {
        let mut order: Vec<AxisId> = (0..ordered.len()).filter(|iterator| ordered[*iterator]).map(AxisId).collect();
        for step in &self.stage.steps {
            let place = |axis: &AxisId| order.iter().position(|each| each == axis);
            match step {
                Step::Split(split) => {
                    if let Some(place) = place(&split.old) {
                        order.splice(place..=place, [split.inner, split.outer]);
                    }
                }
                Step::Fuse { inner, outer, fused } => match (place(inner), place(outer)) {
                    (Some(first), Some(second)) if second == first + 1 => {
                        order.splice(first..=second, [*fused]);
                    }
                    (Some(first), Some(second)) if second < first => return Some((*outer, *inner)),
                    (Some(first), Some(second)) => return Some((order[first + 1], order[second])),
                    (Some(place), None) | (None, Some(place)) => order[place] = *fused,
                    (None, None) => {}
                },
            }
            order.retain(|axis| self.stage.axes[axis.0].extent != Some(1));
        }
        let loops = self.stage.loops.iter().map(|each| each.axis).filter(|axis| order.contains(axis));
        order.iter().copied().zip(loops).find(|(wanted, found)| wanted != found)
    }

    fn check_order(&self) -> Result<()> {
        let reductions: Vec<_> =
            self.stage.axes[..self.definition.iterators.len()].iter().map(|a| a.reduction).collect();
        if self.swapped(&reductions).is_none() || self.reduction().is_some_and(Reduction::is_commutative) {
            return Ok(());
        }
        let swapped = self.swapped(&self.ordered_iterators()).filter(|_| !self.stores_one_value());
        let Some((inner, outer)) = swapped else { return Ok(()) };
        let inner = self.label(inner);
        let outer = self.label(outer);
        Err(error!(
            Schedule,
            "this changes the order of the reduction, and the update is not associative and commutative, so the \
             result could change; keep {inner} inside {outer}"
        ))
    }

    /// Whether all the iterations that store to an element store the same, as in `seen[bin[r], y] = y`.
    fn stores_one_value(&self) -> bool {
        let Definition { site, values, iterators, predicate, .. } = self.definition;
        let mut reductions = iterators.iter().filter(|iterator| !matches!(iterator.domain, Domain::Pure(_)));
        let is_in_values = |iterator: &IterVar| values.iter().any(|value| value.mentions(&iterator.symbol));
        let is_impure = |node: &Expr| matches!(node.op(), Op::Extern(function) if function.call_site.is_some());
        !reductions.any(is_in_values)
            && !values.iter().any(|value| value.has(Traits::EFFECT | Traits::BUNDLE) || value.any(is_impure))
            && !calls_in(site.iter().chain(values).chain(predicate)).contains(self.func)
    }

    /// The places of the loops whose iterations run at once and may touch one element.
    pub fn racing_loops(&self) -> Vec<usize> {
        (0..self.stage.loops.len()).filter(|place| self.races(*place)).collect()
    }

    fn races(&self, place: usize) -> bool {
        let loops = &self.stage.loops;
        let axis = self.stage.axis(&loops[place]);
        if loops[place].kind.is_ordered() || !axis.reduction || axis.extent == Some(1) || place == 0 && self.is_scan() {
            return false;
        }
        // An iterator is fixed if all its loops are further out and in order. GPU threads do not wait for one another
        // between the iterations of such loops, and a loop outside a vector need not either.
        let mut fixed = vec![loops.iter().all(|each| !each.kind.is_gpu()); self.definition.iterators.len()];
        for (other, each) in loops.iter().enumerate() {
            if other <= place || !each.kind.is_ordered() {
                for iterator in &self.stage.axis(each).iterators {
                    fixed[*iterator] = false;
                }
            }
        }
        let independent = self.independent(&fixed);
        axis.iterators.iter().any(|iterator| self.stage.axes[*iterator].reduction && !independent[*iterator])
    }

    fn check_races(&self) -> Result<()> {
        if self.stage.allow_races && self.stage.atomic.is_none() {
            return Ok(());
        }
        let Some(place) = self.racing_loops().pop() else { return Ok(()) };
        let each = &self.stage.loops[place];
        let way_out = match (&self.stage.atomic, self.reduction()) {
            (Some(_), Some(_)) => return Ok(()),
            (Some(atomic), None) if atomic.trusted || self.stage.allow_races || self.stores_one_value() => {
                return Ok(());
            }
            (None, Some(_)) => "call atomic() first, or use rfactor",
            (_, None) => "the update is not associative, so atomic() and rfactor cannot help: keep the loop serial",
        };
        let label = self.label(each.axis);
        let kind = each.kind.adjective();
        Err(error!(
            Schedule,
            "iterations of {label} may update the same element, so a {kind} loop is a race condition; {way_out}"
        ))
    }

    fn check_tail(&self, split: &Splitting) -> Result<()> {
        let Some(tail) = split.tail else { return Ok(()) };
        let axis = &self.stage.axes[split.old.0];
        let overruns = !axis.spare && !split.exact;
        let fault = match tail {
            Tail::GuardWithIf | Tail::Predicate => return Ok(()),
            _ if axis.reduction => "would add or repeat steps of the reduction",
            Tail::ShiftInwards if self.is_update => "would apply the update twice to some points",
            Tail::RoundUp if self.is_update && overruns => {
                "would run into the next tile, and apply the update twice to some points"
            }
            Tail::PredicateLoads if overruns => "would store unloaded values over points of the next tile",
            Tail::ShiftInwardsAndBlend | Tail::RoundUpAndBlend if !split.exact && self.blend_races(split) => {
                "rewrites points that another thread or lane may be writing, which is a race condition"
            }
            _ => return Ok(()),
        };
        Err(error!(Schedule, "splitting {} with the tail {tail:?} {fault}; use GuardWithIf", axis.label))
    }

    /// Whether the points that a blending tail reads and writes back can be written at the same time.
    fn blend_races(&self, blend: &Splitting) -> bool {
        let iterators = &self.stage.axes[blend.old.0].iterators;
        let related =
            |axis: AxisId| self.stage.axes[axis.0].iterators.iter().any(|iterator| iterators.contains(iterator));
        // The lanes of one tile are different points, but those of different tiles need not be.
        let mut crosses_tiles: Vec<bool> = (0..self.stage.axes.len()).map(|axis| related(AxisId(axis))).collect();
        for step in &self.stage.steps {
            match step {
                Step::Split(split) => {
                    crosses_tiles[split.outer.0] = crosses_tiles[split.old.0];
                    crosses_tiles[split.inner.0] = crosses_tiles[split.old.0] && split.inner != blend.inner;
                }
                Step::Fuse { inner, outer, fused } => {
                    crosses_tiles[fused.0] = crosses_tiles[inner.0] || crosses_tiles[outer.0];
                }
            }
        }
        let atomic = self.stage.atomic.is_some() && !self.racing_loops().is_empty();
        atomic
            || self.stage.loops.iter().any(|each| match each.kind {
                Kind::Serial | Kind::Unrolled => false,
                Kind::Vectorized => crosses_tiles[each.axis.0],
                _ => related(each.axis),
            })
    }
}
