//! One Func of a plan while it is being checked: its definitions, and its schedule gathered from the directives.

use std::sync::Arc;

use kallitype_ir::{Expr, Location, Memory, Result, Symbol, deep, error};

use crate::algorithm::Iteration;
use crate::plan::{self, Bound, Definition, Domain, ExternalArg, Memoize, StorageDim, Warning};
use crate::schedule::{Applied, Directive, Kind, LoopLevel, LoopVar, StageSchedule, Step};

pub(super) struct Member {
    pub func: plan::Func,
    pub is_output: bool,
    /// If it is the result of one.
    pub iteration: Option<Iteration>,
    pub compute: Placement,
    pub store: Option<Placement>,
    pub hoist: Option<Placement>,
    /// What runs for each of the user's definitions.
    pub choices: Vec<Choice>,
    pub variants: Vec<Variant>,
}

/// A level that is not late, and the directive that named it.
#[derive(Clone)]
pub(super) struct Placement {
    pub level: LoopLevel,
    pub directive: Directive,
    pub location: Location,
}

pub(super) enum Choice {
    /// A position in [`Member::variants`].
    Variant(usize),
    /// The first of `special` whose condition holds, or else `general`.
    Among {
        special: Vec<(Expr, Choice)>,
        general: Box<Choice>,
    },
    Fail {
        message: String,
        location: Location,
    },
}

/// A definition under one schedule, which has no specialisations left.
pub(super) struct Variant {
    /// The user's number for the definition.
    pub index: usize,
    /// A position in [`plan::Func::definitions`].
    pub definition: usize,
    pub schedule: StageSchedule,
}

impl Member {
    /// `func` is as the algorithm has it, and `stages` has one schedule for each of its definitions.
    pub fn new(mut func: plan::Func, stages: Vec<StageSchedule>, is_output: bool) -> Self {
        let written = std::mem::take(&mut func.definitions);
        let level = if is_output || func.external.is_some() { LoopLevel::Root } else { LoopLevel::Inlined };
        let compute =
            Placement { directive: Directive::ComputeAt(level.clone()), level, location: func.location.clone() };
        let mut this = Self {
            func,
            is_output,
            iteration: None,
            compute,
            store: None,
            hoist: None,
            choices: vec![],
            variants: vec![],
        };
        for (index, (definition, stage)) in written.into_iter().zip(stages).enumerate() {
            let first = this.func.definitions.len();
            let choice = this.choice(index, first, &definition, stage);
            if this.func.definitions.len() == first {
                this.func.definitions.push(definition);
            }
            this.choices.push(choice);
        }
        this
    }

    fn choice(&mut self, index: usize, first: usize, written: &Definition, mut stage: StageSchedule) -> Choice {
        let mut special = Vec::new();
        for (condition, inner) in std::mem::take(&mut stage.specializations) {
            special.push((condition, deep(|| self.choice(index, first, written, Arc::unwrap_or_clone(inner)))));
        }
        let general = if let Some((message, location)) = stage.failure.take() {
            Choice::Fail { message, location }
        } else {
            let wanted = stage.factored.take().unwrap_or_else(|| written.clone());
            let definitions = &mut self.func.definitions;
            let definition = (first..definitions.len()).find(|known| definitions[*known].exprs().eq(wanted.exprs()));
            let definition = definition.unwrap_or_else(|| {
                definitions.push(wanted);
                definitions.len() - 1
            });
            self.variants.push(Variant { index, definition, schedule: stage });
            Choice::Variant(self.variants.len() - 1)
        };
        if special.is_empty() { general } else { Choice::Among { special, general: Box::new(general) } }
    }

    /// Replaces every expression of the definitions and the schedule.
    pub fn map_exprs(&mut self, mut replace: impl FnMut(&Expr) -> Expr) {
        let func = &mut self.func;
        func.definitions = func.definitions.iter().map(|definition| definition.map(&mut replace)).collect();
        self.iteration = self.iteration.as_ref().map(|iteration| iteration.map(&mut replace));
        let mut exprs: Vec<&mut Expr> = func.ring_buffer.iter_mut().collect();
        exprs.extend(func.memoize.iter_mut().flat_map(|memoize| &mut memoize.eviction_key));
        for Bound { min, extent, modulus, remainder, .. } in &mut func.bounds {
            exprs.extend([min, extent, modulus, remainder].into_iter().flatten());
        }
        for StorageDim { alignment, bound, fold, .. } in &mut func.storage {
            exprs.extend([alignment, bound, fold].into_iter().flatten());
        }
        for arg in func.external.iter_mut().flat_map(|external| &mut external.args) {
            if let ExternalArg::Scalar(expr) = arg {
                exprs.push(expr);
            }
        }
        for Variant { schedule, .. } in &mut self.variants {
            exprs.extend(schedule.blocks.iter_mut().map(|blocks| &mut blocks.origin));
            exprs.extend(schedule.prefetches.iter_mut().map(|prefetch| &mut prefetch.offset));
            for step in &mut schedule.steps {
                if let Step::Split(split) = step {
                    exprs.push(&mut split.factor);
                }
            }
        }
        let mut choices: Vec<_> = self.choices.iter_mut().collect();
        while let Some(choice) = choices.pop() {
            if let Choice::Among { special, general } = choice {
                choices.push(general);
                for (condition, choice) in special {
                    exprs.push(condition);
                    choices.push(choice);
                }
            }
        }
        for expr in exprs {
            *expr = replace(expr);
        }
    }

    pub fn symbol(&self) -> &Symbol {
        &self.func.symbol
    }

    /// Carries out the directives that are about the Func as a whole. One that `needs_memory` cannot be inlined.
    pub fn apply_directives(&mut self, log: &[Applied], needs_memory: bool, warnings: &mut Vec<Warning>) -> Result<()> {
        for applied in log {
            let place = |level: &LoopLevel| -> Result<_> {
                let level = level.settled().map_err(|error| self.blame(applied, error))?;
                Ok(Placement { level, directive: applied.directive.clone(), location: applied.location.clone() })
            };
            let given = |placement: Placement| (placement.level != LoopLevel::Inlined).then_some(placement);
            match &applied.directive {
                // A Func that is scheduled inside its consumers can still be realised by itself.
                Directive::ComputeAt(_) | Directive::StoreAt(_) | Directive::HoistStorage(_) if self.is_output => {}
                Directive::ComputeAt(level) => self.compute = place(level)?,
                Directive::StoreAt(level) => self.store = given(place(level)?),
                Directive::HoistStorage(level) => self.hoist = given(place(level)?),
                _ => {}
            }
        }
        if self.compute.level == LoopLevel::Inlined && needs_memory {
            self.compute.level = LoopLevel::Root;
        }
        self.func.inlined = self.compute.level == LoopLevel::Inlined && self.choices.len() == 1;
        self.func.store_directive = self.store.as_ref().map(|store| store.location.clone());
        for applied in log {
            match self.why_ineffective(&applied.directive) {
                Some(reason) => warnings.push(Warning {
                    message: format!("{}.{} has no effect, because {reason}", self.symbol(), applied.directive),
                    location: applied.location.clone(),
                }),
                None => self.set(&applied.directive, &applied.location),
            }
        }
        if self.func.memory == Memory::Register {
            self.bound_scattered_storage();
        }
        if self.func.trace.file.is_some() {
            // A sliding window would never hold all the values at once.
            self.store = None;
        }
        self.check_placement(log)
    }

    /// What updates write does not follow what is needed, so there `bound_extent` can only be the size of the storage.
    fn bound_scattered_storage(&mut self) {
        let plan::Func { definitions, bounds, storage, .. } = &mut self.func;
        for stored in storage.iter_mut().filter(|stored| stored.bound.is_none()) {
            let is_pure = |each: &Definition| each.iterators.iter().any(|var| var.domain == Domain::Pure(stored.dim));
            let bound = &mut bounds[stored.dim];
            if bound.min.is_none() && bound.extent.is_some() && !definitions.iter().all(is_pure) {
                stored.bound = bound.extent.take();
                stored.location = bound.location.clone();
            }
        }
    }

    fn blame(&self, applied: &Applied, mut error: kallitype_ir::Error) -> kallitype_ir::Error {
        error.message = format!("{}.{}: {}", self.symbol(), applied.directive, error.message);
        error.at(&applied.location)
    }

    fn why_ineffective(&self, directive: &Directive) -> Option<String> {
        use Directive as D;
        let name = self.symbol();
        let needs_loops = directive.is_for_storage()
            || matches!(directive, D::Split { .. } | D::Tile { .. } | D::Fuse { .. } | D::Prefetch { .. })
            || matches!(directive, D::StreamStores | D::StreamLoads(_))
            || matches!(directive, D::Bound { .. } | D::AlignBounds { .. })
            || matches!(directive, D::TraceLoads | D::TraceStores | D::TraceRealizations | D::DebugToFile(_));
        if self.func.inlined && needs_loops {
            Some(format!("{name} is inlined; give it a place with compute_root or compute_at"))
        } else if self.is_output && directive.is_for_storage() {
            Some(format!("{name} is an output, whose buffer the caller provides"))
        } else {
            None
        }
    }

    fn set(&mut self, directive: &Directive, location: &Location) {
        use Directive as D;
        let func = &mut self.func;
        let dim = |var: &LoopVar| func.args.iter().position(|arg| *arg == var.symbol).unwrap_or_default();
        let stored = |var: &LoopVar| func.storage.iter().position(|each| each.dim == dim(var)).unwrap_or_default();
        let int32 = |expr: &Expr| Some(expr.cast(kallitype_ir::Type::I32));
        let location = Some(location.clone());
        match directive {
            D::Bound { var, min, extent } => {
                let bound = &mut func.bounds[dim(var)];
                let min = min.as_ref().and_then(int32).or(bound.min.take());
                let extent = extent.as_ref().and_then(int32).or(bound.extent.take());
                *bound = Bound { min, extent, location, ..bound.clone() };
            }
            D::AlignBounds { var, modulus, remainder } => {
                let bound = &mut func.bounds[dim(var)];
                let remainder = remainder.as_ref().and_then(int32);
                *bound = Bound { modulus: int32(modulus), remainder, location, ..bound.clone() };
            }
            D::ReorderStorage(vars) => {
                let mut places: Vec<_> = vars.iter().map(stored).collect();
                let moved: Vec<_> = places.iter().map(|place| func.storage[*place].clone()).collect();
                places.sort_unstable();
                for (place, each) in places.into_iter().zip(moved) {
                    func.storage[place] = each;
                }
            }
            D::AlignStorage { var, alignment: size }
            | D::BoundStorage { var, bound: size }
            | D::FoldStorage { var, extent: size, .. } => {
                let place = stored(var);
                let storage = &mut func.storage[place];
                storage.location = location;
                match directive {
                    D::AlignStorage { .. } => storage.alignment = int32(size),
                    D::BoundStorage { .. } => storage.bound = int32(size),
                    _ => storage.fold = int32(size),
                }
            }
            D::StoreIn(memory) => func.memory = *memory,
            D::Async => func.asynchronous = true,
            D::RingBuffer(extent) => func.ring_buffer = int32(extent),
            D::Memoize { eviction_key } => func.memoize = Some(Memoize { eviction_key: eviction_key.clone() }),
            D::TraceLoads => func.trace.loads = true,
            D::TraceStores => func.trace.stores = true,
            D::TraceRealizations => func.trace.realizations = true,
            D::TraceTag(tag) => func.trace.tags.push(tag.clone()),
            D::DebugToFile(path) => func.trace.file = Some(path.clone()),
            _ => {}
        }
    }

    /// Refuses directives that need the Func to be somewhere that it is not.
    fn check_placement(&self, log: &[Applied]) -> Result<()> {
        let name = self.symbol();
        let unplaced = self.compute.level == LoopLevel::Inlined;
        let inlined = format!("{name} is inlined; give it a place with compute_root or compute_at");
        let same = |a: &Option<Placement>, b: &Placement| a.as_ref().is_none_or(|a| a.level == b.level);
        let stored = self.store.as_ref().unwrap_or(&self.compute);
        for applied in log {
            let reason = match &applied.directive {
                Directive::StoreAt(_) if unplaced && self.store.is_some() => inlined.clone(),
                Directive::HoistStorage(_) if unplaced && self.hoist.is_some() => inlined.clone(),
                Directive::Memoize { .. } | Directive::ComputeWith { .. } if unplaced => inlined.clone(),
                Directive::Specialize(_) | Directive::SpecializeFail(_) if self.func.inlined => inlined.clone(),
                Directive::Memoize { .. } if self.is_output => {
                    format!("{name} is an output, whose buffer the caller provides; memoize a Func that it copies")
                }
                Directive::Memoize { .. } if !same(&self.store, &self.compute) || !same(&self.hoist, stored) => {
                    "a memoized Func must be stored where it is computed; remove store_at and hoist_storage".into()
                }
                Directive::StoreIn(Memory::GpuSharedAsync) if self.choices.len() > 1 => {
                    format!("{name} has updates, so it is no copy; store it in GPUShared")
                }
                // The slots are then those of its factors.
                Directive::RingBuffer(_) if self.func.memory == Memory::GpuFragment => continue,
                Directive::RingBuffer(_) if self.func.ring_buffer.is_some() && same(&self.hoist, stored) => {
                    "a ring buffer needs a loop to go round; add hoist_storage outside the level that stores it".into()
                }
                _ => continue,
            };
            return Err(self.blame(applied, error!(Schedule, "{reason}")));
        }
        if self.func.inlined
            && let Some(Variant { schedule, .. }) = self.variants.first()
            && let Some(each) = schedule.loops.iter().find(|each| each.kind != Kind::Serial)
        {
            let label = &schedule.axis(each).label;
            let kind = each.kind.adjective();
            let location = each.location.as_ref().unwrap_or(&self.func.location);
            return Err(
                error!(Schedule, "{name} cannot have a {kind} loop over {label}, because {inlined}").at(location)
            );
        }
        Ok(())
    }
}
