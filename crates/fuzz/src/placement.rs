//! Random schedules: where each Func goes, and how it is stored.
//!
//! Directives are proposed blindly, and kept if the checker accepts them. So whatever it accepts gets tested.

use std::sync::Arc;

use kallitype_ir::{ErrorKind, Expr, Location, Memory, Op, Result, Symbol, Target, Type};
use kallitype_lang::algorithm::{Body, Func, Pipeline, RVar, Var};
use kallitype_lang::check::check;
use kallitype_lang::schedule::{
    Cut, Directive, LoopAlign, LoopLevel, LoopVar, Packing, Producer, Schedule, Schedules, StagePath,
};

use crate::choices::Source;
use crate::expression::{World, int};

/// How many times unrolling and specialising may multiply the code of one pipeline.
const MAX_CODE_GROWTH: i32 = 18;

pub(crate) struct Scheduler<'a> {
    pub pipeline: &'a Pipeline,
    pub world: &'a World,
    pub target: &'a Target,
    pub schedule: Schedule,
    /// The Funcs that have loops, consumers first, with where they are computed.
    pub placed: Vec<Placed>,
    /// How many times more the code may be multiplied by unrolling and specialising.
    pub code_budget: i32,
    /// How many times larger the tiles of the stage at hand may become. Tails recompute up to a whole tile.
    pub tile_budget: i32,
}

pub(crate) struct Placed {
    func: Func,
    level: LoopLevel,
}

pub(crate) fn schedule(source: &mut Source, pipeline: &Pipeline, world: &World, target: &Target) -> Result<Schedule> {
    let mut scheduler = Scheduler::new(pipeline, world, target);
    for producer in Producer::all_of(pipeline).into_iter().rev() {
        source.part(|source| {
            source.part(|source| match scheduler.stand_in(source, &producer)? {
                Some(made) => scheduler.func(source, &made),
                None => Ok(()),
            })?;
            match &producer {
                Producer::Func(func) => scheduler.func(source, func),
                Producer::Input(_) => Ok(()),
            }
        })?;
    }
    Ok(scheduler.schedule)
}

/// What a user might say before asking for an automatic schedule: some stand-ins, and some Funcs at the root.
pub(crate) fn beginning(source: &mut Source, pipeline: &Pipeline, world: &World, target: &Target) -> Result<Schedule> {
    let mut scheduler = Scheduler::new(pipeline, world, target);
    for producer in Producer::all_of(pipeline).into_iter().rev() {
        source.part(|source| -> Result<()> {
            let made = scheduler.stand_in(source, &producer)?;
            let own = if let Producer::Func(func) = &producer { Some(func) } else { None };
            if let Some(func) = made.as_ref().or(own).filter(|_| source.chance(15)) {
                scheduler.give(func, &StagePath::PURE, vec![Directive::ComputeAt(LoopLevel::Root)])?;
            }
            Ok(())
        })?;
    }
    Ok(scheduler.schedule)
}

/// What can be said of the bounds and storage of a Func.
#[derive(Clone, Copy)]
enum StorageStep {
    Nothing,
    AlignBounds,
    Bound,
    BoundExtent,
    Reorder,
    Align,
    BoundStorage,
    Fold,
    StoreIn,
    Async,
    RingBuffer,
    Memoize,
}

impl<'a> Scheduler<'a> {
    fn new(pipeline: &'a Pipeline, world: &'a World, target: &'a Target) -> Self {
        let schedule = Schedule::default();
        Self { pipeline, world, target, schedule, placed: vec![], code_budget: MAX_CODE_GROWTH, tile_budget: 0 }
    }

    /// Makes a change if the result is a legal schedule.
    pub fn attempt<T>(&mut self, change: impl FnOnce(&mut Schedule) -> Result<T>) -> Result<Option<T>> {
        let mut changed = self.schedule.clone();
        match change(&mut changed).and_then(|made| check(self.pipeline, &changed, self.target).map(|_| made)) {
            Ok(made) => {
                self.schedule = changed;
                Ok(Some(made))
            }
            Err(error) if error.kind == ErrorKind::Internal => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Gives all of `directives`, or none.
    pub fn give(&mut self, func: &Func, stage: &StagePath, directives: Vec<Directive>) -> Result<bool> {
        let apply = |schedule: &mut Schedule| {
            for directive in directives {
                schedule.apply(func, stage, directive, Location::caller())?;
            }
            Ok(())
        };
        Ok(self.attempt(apply)?.is_some())
    }

    pub fn loops(&self, func: &Func, stage: &StagePath) -> Result<Vec<LoopVar>> {
        self.schedule.get(func.symbol()).unwrap_or(&Default::default()).loops(func, stage)
    }

    /// Perhaps makes a wrapper or a clone.
    fn stand_in(&mut self, source: &mut Source, producer: &Producer) -> Result<Option<Func>> {
        // Kernels stage their inputs in wrappers.
        let unwrapped = if self.target.default_gpu_api().is_some() { 10 } else { 24 };
        let form = source.weighted(&[unwrapped, 1, 2, 1]);
        // Some reach it only through others. Producers come first in the list.
        let mut callers: Vec<Symbol> = Vec::new();
        for node in self.pipeline.funcs() {
            if node.callees.iter().any(|callee| callee == producer.symbol() || callers.contains(callee)) {
                callers.push(node.func.symbol().clone());
            }
        }
        if form == 0 || callers.is_empty() {
            return Ok(None);
        }
        let consumer = [source.pick(&callers)];
        self.attempt(|schedule| match (form, producer) {
            (1, _) => schedule.wrap(producer.clone(), &[], Location::caller()),
            (3, Producer::Func(func)) => schedule.clone_in(func, &consumer, Location::caller()),
            _ => schedule.wrap(producer.clone(), &consumer, Location::caller()),
        })
    }

    /// Schedules a Func whose consumers all have their schedules.
    pub fn func(&mut self, source: &mut Source, func: &Func) -> Result<()> {
        let is_output = self.pipeline.outputs().iter().any(|output| self.pipeline.funcs()[output.func.0].func == *func);
        let derived = source.part(|source| self.restate(source, func))?;
        self.place_and_loop(source, func, is_output)?;
        derived.iter().rev().try_for_each(|derived| source.part(|source| self.func(source, derived)))
    }

    /// Gives the Funcs that this makes.
    fn restate(&mut self, source: &mut Source, func: &Func) -> Result<Vec<Func>> {
        let here = Location::caller();
        let body = func.body()?;
        if body.definitions.len() > 1 && source.chance(50) {
            self.give(func, &StagePath::PURE, vec![Directive::MergeUpdates])?;
        }
        if body.iteration.is_some() && source.chance(40) {
            return self.attempt(|schedule| schedule.record_steps(func, here)).map(Vec::from_iter);
        }
        if let Some(packed) = source.part(|source| self.pack_factors(source, func))? {
            return Ok(packed);
        }
        if !self.body(func)?.is_recurrence(func.symbol()) || source.chance(30) {
            return Ok(Vec::new());
        }
        let vars: Vec<LoopVar> = source.shuffled(func.args()?.into_iter().map(LoopVar::from).collect());
        let factor = int(source.pick(&[2, 1, 3, 4, 8]));
        for var in &vars {
            let cut =
                Cut { old: var.clone(), outer: var.clone(), inner: Var::named("block").into(), factor: factor.clone() };
            if let Some(made) = self.attempt(|schedule| schedule.split_scan(func, cut, here.clone()))? {
                return Ok(made);
            }
            if source.chance(70)
                && let Some(steps) =
                    self.attempt(|schedule| schedule.tile_steps(func, var.clone(), factor.clone(), here.clone()))?
            {
                return Ok(vec![steps]);
            }
        }
        if let [inner, outer, ..] = &vars[..] {
            let skew = Directive::Skew { inner: inner.clone(), outer: outer.clone(), factor };
            self.give(func, &StagePath::PURE, vec![skew, Directive::Reorder(vec![inner.clone(), outer.clone()])])?;
        }
        Ok(Vec::new())
    }

    fn pack_factors(&mut self, source: &mut Source, func: &Func) -> Result<Option<Vec<Func>>> {
        if self.body(func)?.definitions.len() != 2 || source.chance(25) {
            return Ok(None);
        }
        let loops = self.loops(func, &StagePath { definition: 1, branches: vec![] })?;
        let (steps, sides): (Vec<LoopVar>, Vec<LoopVar>) = loops.into_iter().partition(|var| var.reduction);
        if steps.is_empty() || sides.is_empty() {
            return Ok(None);
        }
        for (left, right) in source.shuffled(vec![(Type::U8, Type::I8), (Type::I16, Type::I16), (Type::I32, Type::I32)])
        {
            let packing = Packing {
                column: source.pick(&sides),
                depth: source.pick(&steps),
                within: RVar::named("within").into(),
                group: int(source.pick(&[4, 2, 1, 3])),
                left,
                right,
                multiple: int(source.pick(&[1, 2])),
            };
            if let Some(made) = self.attempt(|schedule| schedule.pack_factors(func, packing, Location::caller()))? {
                return Ok(Some(made));
            }
        }
        Ok(None)
    }

    /// As the schedule has restated it.
    fn body(&self, func: &Func) -> Result<Arc<Body>> {
        self.schedule.get(func.symbol()).unwrap_or(&Default::default()).body(func)
    }

    fn place_and_loop(&mut self, source: &mut Source, func: &Func, is_output: bool) -> Result<()> {
        let level = source.part(|source| if is_output { Ok(LoopLevel::Root) } else { self.place(source, func) })?;
        let body = self.body(func)?;
        let definitions = body.definitions.len();
        if level == LoopLevel::Inlined && definitions == 1 && !body.is_recurrence(func.symbol()) {
            return Ok(());
        }
        let shares = source.part(|source| self.share_loops(source, func, &level))?;
        self.placed.push(Placed { func: func.clone(), level: level.clone() });
        if self.target.default_gpu_api().is_some() && level != LoopLevel::Root {
            source.part(|source| self.stage_in_shared_memory(source, func))?;
        }
        source.try_several(0..=2, |source| self.storage(source, func, &level, is_output))?;
        if shares {
            return Ok(());
        }
        for definition in 0..definitions {
            source.part(|source| self.stage(source, func, &StagePath { definition, branches: vec![] }, &level))?;
        }
        Ok(())
    }

    /// Every loop so far, and the root.
    fn levels(&self) -> Result<Vec<LoopLevel>> {
        let mut levels = vec![LoopLevel::Root];
        for Placed { func: host, .. } in &self.placed {
            for definition in 0..self.body(host)?.definitions.len() {
                for var in self.loops(host, &StagePath { definition, branches: vec![] })? {
                    let level = LoopLevel::at(host.symbol(), var);
                    if !levels.contains(&level) {
                        levels.push(level);
                    }
                }
            }
        }
        Ok(levels)
    }

    /// Gives the first of a few random levels that is accepted.
    fn try_levels(
        &mut self,
        source: &mut Source,
        func: &Func,
        directive: fn(LoopLevel) -> Directive,
    ) -> Result<LoopLevel> {
        let levels = self.levels()?;
        let first = source.below(levels.len());
        for level in levels.iter().cycle().skip(first).take(6) {
            if self.give(func, &StagePath::PURE, vec![directive(level.clone())])? {
                return Ok(level.clone());
            }
        }
        Ok(LoopLevel::Inlined)
    }

    fn place(&mut self, source: &mut Source, func: &Func) -> Result<LoopLevel> {
        let level = match source.weighted(&[3, 3, 9]) {
            0 => return Ok(LoopLevel::Inlined),
            1 => LoopLevel::Inlined,
            _ => self.try_levels(source, func, Directive::ComputeAt)?,
        };
        if matches!(level, LoopLevel::Inlined | LoopLevel::Root) {
            self.give(func, &StagePath::PURE, vec![Directive::ComputeAt(LoopLevel::Root)])?;
            return Ok(LoopLevel::Root);
        }
        if source.chance(45) {
            source.part(|source| self.try_levels(source, func, Directive::StoreAt))?;
        }
        if source.chance(15) {
            source.part(|source| self.try_levels(source, func, Directive::HoistStorage))?;
        }
        Ok(level)
    }

    /// Copies the loops of another Func at the same level, and shares some of them.
    fn share_loops(&mut self, source: &mut Source, func: &Func, level: &LoopLevel) -> Result<bool> {
        let peers: Vec<_> =
            self.placed.iter().filter(|peer| peer.level == *level).map(|peer| peer.func.clone()).collect();
        if !source.chance(50) || peers.is_empty() {
            return Ok(false);
        }
        let mut shares = false;
        let peer = peers[peers.len() - 1 - source.below(peers.len())].clone();
        let log = self.schedule.get(peer.symbol()).map(|own| own.directives().to_vec()).unwrap_or_default();
        for definition in 0..self.body(func)?.definitions.len() {
            let theirs = StagePath { definition: source.below(self.body(&peer)?.definitions.len()), branches: vec![] };
            let var = source.pick(&self.loops(&peer, &theirs)?);
            let level = LoopLevel::At { func: peer.symbol().clone(), var, definition: Some(theirs.definition) };
            let align = source.pick(&[LoopAlign::Auto, LoopAlign::AlignStart, LoopAlign::AlignEnd, LoopAlign::NoAlign]);
            let copied = log.iter().filter(|applied| applied.stage == theirs).map(|applied| applied.directive.clone());
            let mut directives: Vec<_> = copied.filter(Directive::is_for_stage).collect();
            directives.push(Directive::ComputeWith { level, align: vec![(None, align)] });
            shares |= self.give(func, &StagePath { definition, branches: vec![] }, directives)?;
        }
        Ok(shares)
    }

    /// A tile that is filled by asynchronous copies, or some iterations ahead, or both.
    fn stage_in_shared_memory(&mut self, source: &mut Source, func: &Func) -> Result<()> {
        let is_copy = |value: &Expr| matches!(value.op(), Op::Call { .. }) && value.ty().bits >= 32;
        let may_be_async = func.body()?.definitions.iter().all(|each| each.values.iter().all(is_copy));
        let memory = if may_be_async { Memory::GpuSharedAsync } else { Memory::GpuShared };
        if !source.chance(if may_be_async { 80 } else { 25 })
            || !self.give(func, &StagePath::PURE, vec![Directive::StoreIn(memory)])?
        {
            return Ok(());
        }
        let ring = Directive::RingBuffer(int(source.pick(&[2, 3, 4])));
        for level in source.shuffled(self.levels()?) {
            if self.give(func, &StagePath::PURE, vec![Directive::HoistStorage(level), ring.clone()])? {
                break;
            }
        }
        Ok(())
    }

    fn storage(&mut self, source: &mut Source, func: &Func, level: &LoopLevel, is_output: bool) -> Result<()> {
        let vars: Vec<LoopVar> = func.args()?.into_iter().map(LoopVar::from).collect();
        let own = u32::from(!is_output);
        // At the root all of a Func is live at once, so a fold there is nearly always refused as too small.
        let folds = 3 * u32::from(*level != LoopLevel::Root);
        let form = source.pick_weighted(&[
            (30, StorageStep::Nothing),
            (3, StorageStep::AlignBounds),
            (1, StorageStep::Bound),
            (1, StorageStep::BoundExtent),
            (4 * own, StorageStep::Reorder),
            (2 * own, StorageStep::Align),
            (own, StorageStep::BoundStorage),
            (folds, StorageStep::Fold),
            (3 * own, StorageStep::StoreIn),
            (2 * own, StorageStep::Async),
            (2 * own, StorageStep::RingBuffer),
            (own, StorageStep::Memoize),
        ]);
        if matches!(form, StorageStep::Nothing) || vars.is_empty() {
            return Ok(());
        }
        let var = vars[vars.len() - 1 - source.below(vars.len())].clone();
        let size = |source: &mut Source, sizes: &[i32]| -> Expr { int(source.pick(sizes)) };
        let directive = match form {
            StorageStep::Nothing => return Ok(()),
            StorageStep::AlignBounds => {
                let remainder = source.chance(70).then(|| size(source, &[0, 1]));
                Directive::AlignBounds { var, modulus: size(source, &[2, 3, 4]), remainder }
            }
            StorageStep::Bound => {
                Directive::Bound { var, min: Some(int(-40)), extent: Some(size(source, &[128, 131])) }
            }
            StorageStep::BoundExtent => Directive::Bound { var, min: None, extent: Some(size(source, &[48, 61])) },
            StorageStep::Reorder => Directive::ReorderStorage(source.shuffled(vars)),
            StorageStep::Align => Directive::AlignStorage { var, alignment: size(source, &[4, 3, 16]) },
            StorageStep::BoundStorage => Directive::BoundStorage { var, bound: int(128) },
            StorageStep::Fold => {
                Directive::FoldStorage { var, extent: size(source, &[32, 48, 24, 16, 64, 8]), forward: true }
            }
            StorageStep::StoreIn => {
                Directive::StoreIn(source.pick(&[Memory::Heap, Memory::Stack, Memory::GpuShared, Memory::Heap]))
            }
            StorageStep::Async => Directive::Async,
            StorageStep::RingBuffer => Directive::RingBuffer(size(source, &[2, 3, 4, 7])),
            StorageStep::Memoize => Directive::Memoize { eviction_key: None },
        };
        self.give(func, &StagePath::PURE, vec![directive])?;
        Ok(())
    }
}
