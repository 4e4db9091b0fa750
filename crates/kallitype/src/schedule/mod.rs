//! Schedules: how a pipeline is computed, kept apart from what it computes.

mod automatic;
mod choices;
mod func;
mod loops;
mod table;
mod tuning;

use std::fmt;
use std::sync::Arc;

pub use choices::{Align, Loop, Loops, Memory, Partition, Tail};
use kallitype_ir::{self as ir, Location};
use kallitype_lang::schedule::{self as lang, Directive, Packing, Producer, Schedules, StagePath};
use kallitype_lang::{algorithm, plan};
pub use tuning::Autotune;

use crate::error::{Blame, refuse};
use crate::types::type_of;
use crate::{Element, Error, Expr, Func, GpuApi, Input, Pipeline, RVar, Result, Var};

/// The order, place and parallelism of a pipeline's loops. No schedule changes the result, float rounding aside.
///
/// A new schedule inlines each Func into its callers and computes the outputs serially. Directives return no
/// `Result`: the first faulty one is kept with its line, and [`Pipeline::compile`] reports it.
///
/// ```
/// # use kallitype::*;
/// let [x, y, yo, yi] = vars(["x", "y", "yo", "yi"]);
/// let rows = Func::new("rows", [x, y], x * y);
/// let out = Func::new("out", [x, y], rows.at((x, y - 1)) + rows.at((x, y + 1)));
/// let pipeline = Pipeline::new([&out])?;
///
/// let mut schedule = Schedule::new(&pipeline);
/// schedule.of(&out).split(y, yo, yi, 32).parallel(yo).vectorize_by(x, 8);
/// schedule.of(&rows).store_at(&out, yo).compute_at(&out, yi).vectorize_by(x, 8);
/// println!("{}", pipeline.loop_nest(&schedule, &Target::host())?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Schedule {
    pub(crate) pipeline: Pipeline,
    pub(crate) lang: lang::Schedule,
    pub(crate) fault: Option<Error>,
    /// What the automatic scheduler added, until another directive follows.
    pub(crate) source: Option<Arc<str>>,
}

/// Gives directives to a Func's pure definition, an [update](Self::update) or a [specialisation](Self::specialize).
///
/// Those that say where and how the Func as a whole is computed and stored go to the pure definition.
#[derive(Debug)]
pub struct Stage<'a> {
    schedule: &'a mut Schedule,
    func: Result<algorithm::Func>,
    path: StagePath,
    tail: Option<plan::Tail>,
    device_api: Option<ir::DeviceApi>,
}

/// What a Func can call: a `&Func` or an `&Input`.
#[derive(Clone, Debug)]
pub struct Source(Result<Producer>);

impl From<&Func> for Source {
    fn from(func: &Func) -> Self {
        Self(func.0.clone().map(Producer::Func))
    }
}

impl<T: Element, const N: usize> From<&Input<T, N>> for Source {
    fn from(input: &Input<T, N>) -> Self {
        Self(input.lang.clone().map(Producer::Input))
    }
}

impl Schedule {
    /// A schedule with no directives, except that the inner stages of a [`Derivative`](crate::Derivative) are computed
    /// at the root.
    pub fn new(pipeline: &Pipeline) -> Self {
        Self { pipeline: pipeline.clone(), lang: lang::Schedule::attached_to(&pipeline.0), fault: None, source: None }
    }

    /// The pure definition of a Func of the pipeline, or of one that this schedule made.
    #[track_caller]
    pub fn of(&mut self, func: &Func) -> Stage<'_> {
        let known = self.known(func.into());
        let func = self.note(known).and(func.0.clone());
        Stage { schedule: self, func, path: StagePath::PURE, tail: None, device_api: None }
    }

    /// A new Func that copies `source`, and that `consumers` call in its place; all do if none is listed.
    ///
    /// Scheduling it stages a tile in a cache, in registers or in shared memory. This is Halide's `in`.
    ///
    /// ```
    /// # use kallitype::*;
    /// let [x, y, xi, yi] = vars(["x", "y", "xi", "yi"]);
    /// let image = Input::<f32, 2>::new("image");
    /// let rows = Func::new("rows", [x, y], image.at((x, y)));
    /// let turned = Func::new("turned", [x, y], rows.at((y, x)));
    /// let pipeline = Pipeline::new([&turned])?;
    ///
    /// // Read each tile a row at a time, and turn it in the cache.
    /// let mut schedule = Schedule::new(&pipeline);
    /// schedule.of(&turned).tile([x, y], [xi, yi], [8, 8]).vectorize(xi);
    /// let tile = schedule.wrap(&rows, &[&turned]);
    /// schedule.of(&tile).compute_at(&turned, x).vectorize(x);
    /// # pipeline.compile(&schedule, &Target::host())?;
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn wrap(&mut self, source: impl Into<Source>, consumers: &[&Func]) -> Func {
        let made = match (self.known(source.into()), symbols(consumers)) {
            (Ok(source), Ok(consumers)) => self.lang.wrap(source, &consumers, Location::caller()).blame(),
            (Err(fault), _) | (_, Err(fault)) => Err(fault),
        };
        Func(self.note(made))
    }

    /// A new Func with the definitions of `func` and its directives so far, which `consumers` call in its place.
    #[track_caller]
    pub fn clone_in(&mut self, func: &Func, consumers: &[&Func]) -> Func {
        let made = match (self.known(func.into()).and(func.0.clone()), symbols(consumers)) {
            (Ok(func), Ok(consumers)) => self.lang.clone_in(&func, &consumers, Location::caller()).blame(),
            (Err(fault), _) | (_, Err(fault)) => Err(fault),
        };
        Func(self.note(made))
    }

    /// Prints a line for each read of an input.
    #[track_caller]
    pub fn trace_loads<T: Element, const N: usize>(&mut self, input: &Input<T, N>) {
        let known = self.known(input.into());
        if let Ok(Producer::Input(input)) = self.note(known) {
            self.lang.trace_input(&input, None, Location::caller());
        }
    }

    /// The directives, if the schedule has no fault and is for `pipeline`.
    #[track_caller]
    pub(crate) fn directives_for(&self, pipeline: &Pipeline) -> Result<&lang::Schedule> {
        if !pipeline.outputs().eq(self.pipeline.outputs()) {
            refuse!(Schedule, "the schedule is for another pipeline, {:?}; make one for {pipeline:?}", self.pipeline);
        }
        self.fault.clone().map_or(Ok(&self.lang), Err)
    }

    /// Keeps the first fault.
    fn note<T>(&mut self, result: Result<T>) -> Result<T> {
        self.source = None;
        if self.fault.is_none() {
            self.fault = result.as_ref().err().cloned();
        }
        result
    }

    /// Refuses what the pipeline does not use, since its directives would have no effect.
    #[track_caller]
    fn known(&self, source: Source) -> Result<Producer> {
        let source = source.0?;
        let pipeline = &self.pipeline.0;
        let symbol = source.symbol();
        let made = |by: &ir::Symbol| self.lang.get(by).is_some_and(|own| own.derived().any(|made| made == symbol));
        let is_known = match &source {
            Producer::Input(_) => pipeline.arguments().inputs.iter().any(|entry| entry.input.symbol() == symbol),
            Producer::Func(func) => {
                pipeline.position(symbol).is_some()
                    || func.members().iter().any(|member| made(member.symbol()))
                    || func.origin_input().is_some_and(|input| made(input.symbol()))
            }
        };
        if !is_known {
            refuse!(Schedule, "{symbol} cannot be scheduled, because no output of the pipeline uses it");
        }
        Ok(source)
    }
}

fn symbols(funcs: &[&Func]) -> Result<Vec<ir::Symbol>> {
    funcs.iter().map(|func| Ok(func.0.clone()?.symbol().clone())).collect()
}

/// Two are equal when they have the same directives, wherever those were written.
impl PartialEq for Schedule {
    fn eq(&self, other: &Self) -> bool {
        self.lang == other.lang && self.fault == other.fault
    }
}

/// Lists the directives, in Halide's spelling.
impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lang.source(&self.pipeline.0))?;
        if let Some(fault) = &self.fault {
            writeln!(f, "<{fault}>")?;
        }
        Ok(())
    }
}

/// Choosing the stage, and how the directives that follow are made.
impl Stage<'_> {
    /// One of the Func's updates, counted from zero.
    pub fn update(&mut self, index: usize) -> Stage<'_> {
        self.at(StagePath::update(index))
    }

    /// A copy of this stage as it is so far, for runs in which a `condition` on parameters and shapes holds.
    ///
    /// ```
    /// # use kallitype::*;
    /// let x = Var::new("x");
    /// let samples = Input::<f32, 1>::new("samples");
    /// samples.shape().free_stride(0)?;
    /// let half = Func::new("half", [x], samples.at(x) / 2);
    /// let pipeline = Pipeline::new([&half])?;
    ///
    /// // Any stride works, and a dense input gets vectors.
    /// let mut schedule = Schedule::new(&pipeline);
    /// schedule.of(&half).specialize(samples.shape().stride(0).eq(1)).vectorize_by(x, 8);
    /// # pipeline.compile(&schedule, &Target::host())?;
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn specialize(&mut self, condition: impl Into<Expr>) -> Stage<'_> {
        let condition = condition.into().ir();
        let location = Location::caller();
        let path = self.change(|schedule, func, path| schedule.specialize(func, path, condition?, location).blame());
        self.at(path.unwrap_or_default())
    }

    /// Moves this update, which must be associative, into a new Func of partial results, and leaves it to merge them.
    ///
    /// Each reduction variable in `preserved` becomes a pure dimension of the new Func, which can run in parallel.
    ///
    /// ```
    /// # use kallitype::*;
    /// let row = Var::new("row");
    /// let [x, y] = RDom::new("all", [(0, 100), (0, 100)]).vars();
    /// let total = Func::new("total", [], 0);
    /// total.accumulate((), &x * &y)?;
    /// let pipeline = Pipeline::new([&total])?;
    ///
    /// // Sum the rows in parallel, and then the sums.
    /// let mut schedule = Schedule::new(&pipeline);
    /// let sums = schedule.of(&total).update(0).rfactor(&[(&y, row)]);
    /// schedule.of(&sums).compute_root().update(0).parallel(row);
    /// let total: Buffer<i32, 0> = pipeline.compile(&schedule, &Target::host())?.call().run([])?;
    /// assert_eq!(total.get([])?, 4950 * 4950);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn rfactor(&mut self, preserved: &[(&RVar, Var)]) -> Func {
        let pair = |(reduction, pure): &(&RVar, Var)| Ok((Loop::from(*reduction).0?, pure.0.into()));
        let pairs = preserved.iter().map(pair).collect::<Result<Vec<_>>>();
        let location = Location::caller();
        Func(self.change(|schedule, func, path| schedule.rfactor(func, path, &pairs?, location).blame()))
    }

    /// Has this recurrence take `count` steps along `time` on one tile after another. Gives the Func that takes them,
    /// which is to be computed at a tile of this one.
    #[track_caller]
    pub fn tile_steps(&mut self, time: Var, count: i32) -> Func {
        let count = ir::Expr::int(ir::Type::I32, count);
        let location = Location::caller();
        Func(self.change(|schedule, func, _| schedule.tile_steps(func, time.0.into(), count, location).blame()))
    }

    /// Splits this scan into independent blocks. Gives the total of each block, and what each starts from.
    #[track_caller]
    pub fn split_scan(&mut self, old: Var, outer: Var, inner: Var, size: i32) -> (Func, Func) {
        let [old, outer, inner] = [old, outer, inner].map(|var| var.0.into());
        let cut = kallitype_lang::schedule::Cut { old, outer, inner, factor: ir::Expr::int(ir::Type::I32, size) };
        let location = Location::caller();
        let made = self.change(|schedule, func, _| schedule.split_scan(func, cut, location).blame());
        (Func(made.clone().map(|made| made[0].clone())), Func(made.map(|made| made[1].clone())))
    }

    /// Has a maximum that this Func uses, and the sums that depend on it, run in one pass over blocks of `size` terms.
    /// Gives the Func of all their results, and then that of the blocks of each, which must be `N` in all.
    #[track_caller]
    pub fn fuse_reductions<const N: usize>(&mut self, size: i32) -> [Func; N] {
        let size = ir::Expr::int(ir::Type::I32, size);
        self.derive("fuse_reductions", |schedule, func, location| {
            schedule.fuse_reductions(func, size, location).blame()
        })
    }

    /// Has this sum of products read copies of its factors, as `L` and `R`, in which each `group` of steps along `r` is
    /// together. Their count is padded to a `multiple`. Gives the two copies, and then, if one is stored with a bias,
    /// the Func that sums the other.
    #[track_caller]
    pub fn pack_factors<L: Element, R: Element, const N: usize>(
        &mut self,
        column: Var,
        [r, ri]: [&RVar; 2],
        group: i32,
        multiple: i32,
    ) -> [Func; N] {
        let [group, multiple] = [group, multiple].map(|size| ir::Expr::int(ir::Type::I32, size));
        self.derive("pack_factors", |schedule, func, location| {
            let [depth, within] = [Loop::from(r).0?, Loop::from(ri).0?];
            let [left, right] = [type_of::<L>(), type_of::<R>()];
            let packing = Packing { column: column.0.into(), depth, within, group, left, right, multiple };
            schedule.pack_factors(func, packing, location).blame()
        })
    }

    /// Gives a directive that makes `N` Funcs.
    #[track_caller]
    fn derive<const N: usize>(
        &mut self,
        name: &str,
        give: impl FnOnce(&mut lang::Schedule, &algorithm::Func, Location) -> Result<Vec<algorithm::Func>>,
    ) -> [Func; N] {
        let location = Location::caller();
        let made = self.change(|schedule, func, _| {
            let made = give(schedule, func, location.clone())?;
            let miscounted = |made: Vec<_>| ir::error!(Schedule, "{name} gives {} Funcs, not {N}", made.len());
            <[_; N]>::try_from(made).map_err(|made| miscounted(made).at(&location)).blame()
        });
        std::array::from_fn(|at| Func(made.clone().map(|made| made[at].clone())))
    }

    /// Has this result of [`Steps`](crate::Steps) read a recurrence, which it gives, whose last dimension is time.
    #[track_caller]
    pub fn record_steps(&mut self) -> Func {
        let location = Location::caller();
        Func(self.change(|schedule, func, _| schedule.record_steps(func, location).blame()))
    }

    /// Chooses the tail of the splits that follow in this chain of calls.
    pub fn tail(&mut self, tail: Tail) -> &mut Self {
        self.tail = tail.lang();
        self
    }

    /// Chooses the API of the GPU directives that follow in this chain of calls, in place of the target's default.
    pub fn on(&mut self, api: GpuApi) -> &mut Self {
        self.device_api = Some(api.ir());
        self
    }

    fn at(&mut self, path: StagePath) -> Stage<'_> {
        Stage { schedule: self.schedule, func: self.func.clone(), path, tail: self.tail, device_api: self.device_api }
    }

    fn change<T>(
        &mut self,
        change: impl FnOnce(&mut lang::Schedule, &algorithm::Func, &StagePath) -> Result<T>,
    ) -> Result<T> {
        let result = self.func.clone().and_then(|func| change(&mut self.schedule.lang, &func, &self.path));
        self.schedule.note(result)
    }

    #[track_caller]
    fn give(&mut self, directive: impl FnOnce() -> Result<Directive>) -> &mut Self {
        let location = Location::caller();
        // A fault stays in the schedule.
        let _ = self.change(|schedule, func, path| schedule.apply(func, path, directive()?, location).blame());
        self
    }
}
