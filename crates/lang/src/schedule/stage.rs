//! The loops of one definition, and what each loop directive does to them.
//!
//! An *axis* is a range of iterations, and a loop runs over one. Splits and fuses make new axes from old ones, and are
//! kept as *steps*, from which lowering works out the coordinates.
//!
//! ```text
//! f[x, y] = ...                  axes x y            loops x y        steps
//! f.split(x, xo, xi, 8)          axes x y xo xi      loops xi xo y    steps x -> xo, xi
//! ```

use std::sync::Arc;

use kallitype_ir::{DeviceApi, Expr, Location, Partition, Result, Symbol, Type, error};

use super::source::listed;
use super::{Cut, Directive, LoopLevel, LoopVar};
use crate::plan::{AxisId, Blocks, Definition, Domain, LoopAlign, Skew, Streaming, Tail};

/// A fused extent past this counts as unknown, so that arithmetic on it cannot overflow.
const MAX_KNOWN_EXTENT: i64 = 1 << 62;

/// The state that the directives on one definition, or on one specialisation of it, have led to.
#[derive(Clone, Debug)]
pub(crate) struct StageSchedule {
    /// What `rfactor` has put in place of the definition.
    pub factored: Option<Definition>,
    /// Laid out like [`Stage::axes`](crate::plan::Stage::axes).
    pub axes: Vec<Axis>,
    pub steps: Vec<Step>,
    /// Innermost first.
    pub loops: Vec<Loop>,
    pub skew: Option<Skew>,
    pub blocks: Option<Blocks>,
    pub atomic: Option<Atomic>,
    pub allow_races: bool,
    /// Whether any directive, `unscheduled` included, has named the stage.
    pub touched: bool,
    pub prefetches: Vec<Prefetch>,
    pub streaming: Streaming,
    pub with: Option<With>,
    /// Shared, since each directive is tried on a copy of its stage.
    pub specializations: Vec<(Expr, Arc<StageSchedule>)>,
    /// What happens instead of the stage when no specialisation applies.
    pub failure: Option<(String, Location)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub label: String,
    /// Where it is a constant.
    pub extent: Option<i64>,
    /// The definition's iterators that it is made from.
    pub iterators: Vec<usize>,
    pub reduction: bool,
    /// Whether running past its end only reaches points beyond the region that is needed.
    pub spare: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Split(Splitting),
    Fuse { inner: AxisId, outer: AxisId, fused: AxisId },
}

#[derive(Clone, Debug)]
pub(crate) struct Splitting {
    pub old: AxisId,
    pub outer: AxisId,
    pub inner: AxisId,
    pub factor: Expr,
    pub tail: Option<Tail>,
    /// Whether the factor is known to divide the extent.
    pub exact: bool,
    pub location: Location,
}

#[derive(Clone, Debug)]
pub(crate) struct Loop {
    /// `None` for a loop that a directive made without naming it.
    pub var: Option<LoopVar>,
    pub axis: AxisId,
    pub kind: Kind,
    pub partition: Partition,
    /// The directive that set `kind`.
    pub location: Option<Location>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Serial,
    Parallel,
    Unrolled,
    Vectorized,
    Block(Option<DeviceApi>),
    Thread(Option<DeviceApi>),
    Lane(Option<DeviceApi>),
}

#[derive(Clone, Debug)]
pub(crate) struct Atomic {
    pub trusted: bool,
    pub location: Location,
}

#[derive(Clone, Debug)]
pub(crate) struct Prefetch {
    pub source: Symbol,
    pub at: LoopVar,
    pub from: LoopVar,
    pub offset: Expr,
    pub location: Location,
}

#[derive(Clone, Debug)]
pub(crate) struct With {
    pub level: LoopLevel,
    pub align: Vec<(Option<LoopVar>, LoopAlign)>,
    pub location: Location,
}

impl Kind {
    /// Whether its iterations run one after another.
    pub fn is_ordered(self) -> bool {
        matches!(self, Self::Serial | Self::Unrolled)
    }

    pub fn is_gpu(self) -> bool {
        matches!(self, Self::Block(_) | Self::Thread(_) | Self::Lane(_))
    }

    pub fn adjective(self) -> &'static str {
        match self {
            Self::Serial => "serial",
            Self::Parallel => "parallel",
            Self::Unrolled => "unrolled",
            Self::Vectorized => "vectorized",
            Self::Block(_) => "GPU block",
            Self::Thread(_) => "GPU thread",
            Self::Lane(_) => "GPU lane",
        }
    }
}

/// An integer expression as an `int32`.
pub(super) fn as_int32(expr: &Expr, what: &str) -> Result<Expr> {
    if !expr.ty().is_integer() || expr.ty().is_bool() {
        return Err(error!(Schedule, "the {what} must be an integer, but it is a {}", expr.ty()));
    }
    match constant(expr).map(i32::try_from) {
        Some(Ok(value)) => Ok(Expr::int(Type::I32, value)),
        Some(Err(_)) => Err(error!(Schedule, "the {what} must fit in 32 bits")),
        None => Ok(expr.cast(Type::I32)),
    }
}

/// Like [`as_int32`], for a number that must be at least one.
pub(super) fn as_positive(expr: &Expr, what: &str) -> Result<Expr> {
    let expr = as_int32(expr, what)?;
    match expr.as_int() {
        Some(value) if value < 1 => Err(error!(Schedule, "the {what} must be at least 1, but it is {value}")),
        _ => Ok(expr),
    }
}

fn constant(expr: &Expr) -> Option<i128> {
    expr.rewrite(|node| node.fold().unwrap_or(node)).as_int()
}

impl StageSchedule {
    /// One serial loop for each iterator: then `Var::outermost`.
    pub fn new(definition: &Definition) -> Self {
        let mut this = Self {
            factored: None,
            axes: Vec::new(),
            steps: Vec::new(),
            loops: Vec::new(),
            skew: None,
            blocks: None,
            atomic: None,
            allow_races: false,
            touched: false,
            prefetches: Vec::new(),
            streaming: Streaming::default(),
            with: None,
            specializations: Vec::new(),
            failure: None,
        };
        for (index, iterator) in definition.iterators.iter().enumerate() {
            let reduction = matches!(iterator.domain, Domain::Reduction { .. });
            let extent = match &iterator.domain {
                Domain::Pure(_) => None,
                Domain::Reduction { extent, .. } => constant(extent).map(|extent| extent.max(0) as i64),
            };
            let label = iterator.symbol.name().replace('$', ".");
            this.add_iterator(
                &iterator.symbol,
                Axis { label, extent, iterators: vec![index], reduction, spare: !reduction },
            );
        }
        let axis =
            Axis { label: "outermost".into(), extent: Some(1), iterators: vec![], reduction: false, spare: false };
        this.add_iterator(&LoopVar::outermost().symbol, axis);
        this
    }

    fn add_iterator(&mut self, symbol: &Symbol, axis: Axis) {
        let var = Some(LoopVar { symbol: symbol.with_owner(None), reduction: axis.reduction });
        let axis = self.add_axis(axis);
        self.loops.push(Loop { var, axis, kind: Kind::Serial, partition: Partition::Auto, location: None });
    }

    fn add_axis(&mut self, axis: Axis) -> AxisId {
        self.axes.push(axis);
        AxisId(self.axes.len() - 1)
    }

    pub fn axis(&self, each: &Loop) -> &Axis {
        &self.axes[each.axis.0]
    }

    /// The iterator whose consecutive values are the lanes of the innermost loop, if there is one.
    pub fn consecutive_lanes(&self) -> Option<usize> {
        let mut axis = self.loops.first().filter(|innermost| innermost.kind == Kind::Vectorized)?.axis;
        for step in self.steps.iter().rev() {
            match step {
                Step::Split(split) if split.inner == axis => axis = split.old,
                Step::Split(Splitting { outer: made, .. }) | Step::Fuse { fused: made, .. } if *made == axis => {
                    return None;
                }
                _ => {}
            }
        }
        self.axes[axis.0].iterators.first().copied()
    }

    /// The place in `loops` of the loop named `var`.
    pub fn position(&self, var: &LoopVar) -> Option<usize> {
        self.loops.iter().position(|each| each.var.as_ref().is_some_and(|own| own.symbol == var.symbol))
    }

    pub fn find(&self, var: &LoopVar) -> Result<usize> {
        self.position(var).ok_or_else(|| {
            let names = listed(self.loops.iter().filter_map(|each| each.var.as_ref()));
            let namesake = self.loops.iter().flat_map(|each| &each.var).any(|own| own.to_string() == var.to_string());
            let note = if namesake { " (a different variable has the same name)" } else { "" };
            error!(Schedule, "there is no loop over {var}{note}; the loops are, innermost first: {names}")
        })
    }

    /// The places of the loops named `vars`, which must all differ.
    pub fn find_all<'a>(&self, vars: impl IntoIterator<Item = &'a LoopVar>) -> Result<Vec<usize>> {
        let mut places = Vec::new();
        for var in vars {
            let place = self.find(var)?;
            if places.contains(&place) {
                return Err(error!(Schedule, "{var} is named twice"));
            }
            places.push(place);
        }
        Ok(places)
    }

    /// Carries out a directive that concerns only this stage's loops.
    pub fn apply(&mut self, directive: &Directive, location: &Location) -> Result<()> {
        use Directive as D;
        match directive {
            D::Split { cut, tail } => self.tile(std::slice::from_ref(cut), *tail, location)?,
            D::Tile { cuts, tail } => self.tile(cuts, *tail, location)?,
            D::Fuse { inner, outer, fused } => self.fuse(inner, outer, fused)?,
            D::Reorder(vars) => self.reorder(self.find_all(vars)?),
            D::Rename { old, new } => {
                let place = self.find(old)?;
                self.name(place, new)?;
            }
            D::Serial(var) => self.mark(self.find(var)?, Kind::Serial, location),
            D::Parallel { var, factor, tail } => {
                if let Some(factor) = factor {
                    self.split(self.find(var)?, factor, *tail, location)?;
                }
                self.mark(self.find(var)?, Kind::Parallel, location);
            }
            D::Vectorize { var, factor, tail } | D::Unroll { var, factor, tail } => {
                let place = self.find(var)?;
                if let Some(factor) = factor {
                    self.split(place, factor, *tail, location)?;
                }
                let kind = if matches!(directive, D::Unroll { .. }) { Kind::Unrolled } else { Kind::Vectorized };
                self.mark(place, kind, location);
            }
            D::Gpu { blocks, threads, api } => self.gpu(blocks.iter(), threads.iter(), *api, location)?,
            D::GpuLanes { var, api } => self.mark(self.find(var)?, Kind::Lane(*api), location),
            D::GpuTile { cuts, tail, api } => {
                self.tile(cuts, *tail, location)?;
                self.gpu(cuts.iter().map(|cut| &cut.outer), cuts.iter().map(|cut| &cut.inner), *api, location)?;
            }
            D::GpuSingleThread { api } => {
                for kind in [Kind::Thread(*api), Kind::Block(*api)] {
                    let place = self.find(&LoopVar::outermost())?;
                    self.split(place, &Expr::int(Type::I32, 1), None, location)?;
                    self.mark(place, kind, location);
                }
            }
            D::Partition { var, policy } => {
                let place = self.find(var)?;
                self.loops[place].partition = *policy;
            }
            D::PartitionAll(policy) => {
                for each in &mut self.loops {
                    each.partition = *policy;
                }
            }
            D::Atomic { trusted } => self.atomic = Some(Atomic { trusted: *trusted, location: location.clone() }),
            D::AllowRaceConditions => self.allow_races = true,
            D::StreamStores => self.streaming.stores = true,
            D::StreamLoads(sources) if sources.is_empty() => self.streaming.all_loads = true,
            D::StreamLoads(sources) => self.streaming.sources.extend(sources.iter().map(|each| each.with_owner(None))),
            D::Prefetch { source, at, from, offset } => {
                self.find(at)?;
                self.find(from)?;
                self.prefetches.push(Prefetch {
                    source: source.with_owner(None),
                    at: at.clone(),
                    from: from.clone(),
                    offset: as_int32(offset, "offset")?,
                    location: location.clone(),
                });
            }
            D::ComputeWith { level, align } => {
                self.find_all(align.iter().filter_map(|(var, _)| var.as_ref()))?;
                self.with = Some(With { level: level.clone(), align: align.clone(), location: location.clone() });
            }
            D::Specialize(condition) => self.specialize(condition)?,
            D::SpecializeFail(_) if self.failure.is_some() => {
                return Err(error!(Schedule, "the stage already has a specialize_fail"));
            }
            D::SpecializeFail(message) => self.failure = Some((message.clone(), location.clone())),
            D::Unscheduled if self.touched => return Err(error!(Schedule, "the stage already has a schedule")),
            _ => {}
        }
        self.touched = true;
        Ok(())
    }

    fn specialize(&mut self, condition: &Expr) -> Result<()> {
        if !condition.ty().is_bool() {
            return Err(error!(Schedule, "the condition must be a bool, but it is a {}", condition.ty()));
        }
        if self.specializations.iter().all(|(known, _)| known != condition) {
            if self.failure.is_some() {
                return Err(error!(Schedule, "no specialisation can follow specialize_fail; call specialize first"));
            }
            let earlier = std::mem::take(&mut self.specializations);
            let copy = self.clone();
            self.specializations = earlier;
            self.specializations.push((condition.clone(), Arc::new(copy)));
        }
        Ok(())
    }

    fn mark(&mut self, place: usize, kind: Kind, location: &Location) {
        self.loops[place].kind = kind;
        self.loops[place].location = Some(location.clone());
    }

    fn gpu<'a>(
        &mut self,
        blocks: impl ExactSizeIterator<Item = &'a LoopVar>,
        threads: impl Iterator<Item = &'a LoopVar>,
        api: Option<DeviceApi>,
        location: &Location,
    ) -> Result<()> {
        let block_count = blocks.len();
        for (index, place) in self.find_all(blocks.chain(threads))?.into_iter().enumerate() {
            self.mark(place, if index < block_count { Kind::Block(api) } else { Kind::Thread(api) }, location);
        }
        Ok(())
    }

    fn name(&mut self, place: usize, var: &LoopVar) -> Result<()> {
        if self.position(var).is_some_and(|other| other != place) {
            return Err(error!(Schedule, "{var} already names another loop; use a new variable"));
        }
        let axis = &mut self.axes[self.loops[place].axis.0];
        match (axis.reduction, var.reduction) {
            (true, false) => return Err(error!(Schedule, "{var} would be a reduction loop, so it must be an RVar")),
            (false, true) => return Err(error!(Schedule, "{var} would be a pure loop, so it must be a Var")),
            _ => {}
        }
        axis.label = if *var == LoopVar::outermost() { "outermost".into() } else { var.to_string() };
        self.loops[place].var = Some(var.clone());
        Ok(())
    }

    fn tile(&mut self, cuts: &[Cut], tail: Option<Tail>, location: &Location) -> Result<()> {
        for Cut { old, outer, inner, factor } in cuts {
            let place = self.find(old)?;
            self.split(place, factor, tail, location)?;
            self.loops[place + 1].var = None;
            self.name(place + 1, outer)?;
            self.name(place, inner)?;
        }
        let order = cuts.iter().map(|cut| &cut.inner).chain(cuts.iter().map(|cut| &cut.outer));
        self.reorder(self.find_all(order)?);
        Ok(())
    }

    /// Leaves a nameless inner loop at `place`, and the outer one, with the old name, after it.
    fn split(&mut self, place: usize, factor: &Expr, tail: Option<Tail>, location: &Location) -> Result<()> {
        let old = self.loops[place].clone();
        let (outer, inner) = self.split_axis(old.axis, as_positive(factor, "factor")?, tail, location);
        self.loops[place].axis = outer;
        self.loops.insert(place, Loop { var: None, axis: inner, ..old });
        Ok(())
    }

    /// Gives the outer and inner axes.
    pub fn split_axis(&mut self, old: AxisId, factor: Expr, tail: Option<Tail>, at: &Location) -> (AxisId, AxisId) {
        let axis = self.axes[old.0].clone();
        let size = factor.as_i64();
        let exact = size == Some(1) || axis.extent.zip(size).is_some_and(|(extent, size)| extent % size == 0);
        let tiles = axis.extent.zip(size).map(|(extent, size)| (extent + size - 1) / size);
        let shifts = matches!(tail, Some(Tail::ShiftInwards | Tail::ShiftInwardsAndBlend));
        let outer = self.add_axis(Axis { extent: tiles, spare: axis.spare && !shifts, ..axis.clone() });
        let inner = self.add_axis(Axis { label: format!("{}.inner", axis.label), extent: size, spare: false, ..axis });
        self.steps.push(Step::Split(Splitting { old, outer, inner, factor, tail, exact, location: at.clone() }));
        (outer, inner)
    }

    fn fuse(&mut self, inner: &LoopVar, outer: &LoopVar, fused: &LoopVar) -> Result<()> {
        let places = self.find_all([inner, outer])?;
        self.loops[places[0]].axis = self.fuse_axes(self.loops[places[0]].axis, self.loops[places[1]].axis);
        self.loops.remove(places[1]);
        self.name(self.find(inner)?, fused)
    }

    pub fn fuse_axes(&mut self, inner: AxisId, outer: AxisId) -> AxisId {
        let a = &self.axes[inner.0];
        let b = &self.axes[outer.0];
        let mut iterators = [&a.iterators[..], &b.iterators].concat();
        iterators.sort_unstable();
        iterators.dedup();
        let extent =
            a.extent.zip(b.extent).and_then(|(a, b)| a.checked_mul(b)).filter(|extent| *extent < MAX_KNOWN_EXTENT);
        let reduction = a.reduction || b.reduction;
        let fused =
            self.add_axis(Axis { label: a.label.clone(), extent, iterators, reduction, spare: b.spare && !reduction });
        self.steps.push(Step::Fuse { inner, outer, fused });
        fused
    }

    /// Puts the loops at `places`, in that order from the inside, into the places that they hold between them.
    fn reorder(&mut self, mut places: Vec<usize>) {
        let moved: Vec<_> = places.iter().map(|place| self.loops[*place].clone()).collect();
        places.sort_unstable();
        for (place, each) in places.into_iter().zip(moved) {
            self.loops[place] = each;
        }
    }

    /// This stage and all its specialisations.
    pub fn variants(&self) -> Vec<&Self> {
        let mut all = vec![self];
        let mut next = 0;
        while let Some(stage) = all.get(next).copied() {
            all.extend(stage.specializations.iter().map(|(_, inner)| &**inner));
            next += 1;
        }
        all
    }
}
