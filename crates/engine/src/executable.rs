//! A compiled pipeline, and the ways to call it.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use kallitype_ir::{BufferArgument, Fault, Module, Result, ScalarArgument, Service, Target, Value};
use kallitype_lang::plan::{Parameters, Plan};
use kallitype_runtime::{Buffer, Dim, Dims, View, dense_dims, lock};
use smallvec::SmallVec;

use crate::admit::{self, refuse, title};
use crate::backend::{self, Code};
use crate::convert::without_panic;
use crate::disk::PipelineEntry;
use crate::lookup::{self, Lookup};
use crate::once::CompiledOnce;
use crate::profile::{self, Recorder, Run};
use crate::signature::{Signature, Slots, slots};
use crate::{IntoCompilerError, context, element_type, layout, query};

/// Machine code for one plan. Any number of threads can call it at once.
///
/// Scalars are passed in the order of [`Plan::params`], and buffers are the inputs and then each output's.
pub struct Executable {
    usual: Variant,
    /// A tail that the user left to the compiler is fastest in a form that needs a whole tile. This is for smaller
    /// buffers.
    guarded: Option<Fallback>,
    /// For parameters so large that they overflow a coordinate.
    wrapping: Option<Fallback>,
    input_count: usize,
    /// As [`Plan::output_tiles`] gives them.
    output_tiles: Vec<Vec<i32>>,
    lookups: Vec<Lookup>,
    last: Mutex<LastCall>,
}

/// A variant that is compiled when it is first needed.
struct Fallback {
    plan: Plan,
    variant: CompiledOnce<Variant>,
}

#[derive(Clone, Copy, Default)]
enum Choice {
    #[default]
    Usual,
    Guarded,
    Wrapping,
}

struct Variant {
    signature: Signature,
    code: CompiledOnce<Code>,
    /// Where the code is to be kept on disk.
    entry: Option<PipelineEntry>,
    /// The plan, if the module came from disk, and so has no real body.
    restored: Option<Plan>,
    /// Of the last run, if the target asks for one.
    profile: Mutex<Option<Arc<Run>>>,
}

/// Shapes and scalars that were admitted, so that the next call need not evaluate anything.
#[derive(Default)]
struct LastCall {
    given: Slots,
    admitted: Slots,
    choice: Choice,
    registers: Vec<u64>,
}

/// Compiles a plan to run on this machine.
pub fn compile(plan: &Plan, target: &Target) -> Result<Executable> {
    target.check_supported()?;
    target.check_runs_here()?;
    let executable = Executable::lower(plan, target)?;
    executable.usual.code()?;
    Ok(executable)
}

/// The plan for calls whose parameters overflow a coordinate of `usual`, which is `plan` lowered; nothing if none can.
pub fn wrapping_plan(plan: &Plan, usual: &Module) -> Option<Plan> {
    usual.services.iter().find(|service| matches!(service, Service::Fail { fault: Fault::Overflow, .. }))?;
    Some(Plan { parameters: Parameters::Data, ..plan.with_guarded_tails().unwrap_or_else(|| plan.clone()) })
}

impl Variant {
    fn lower(plan: &Plan, target: &Target) -> Result<Self> {
        without_panic(|| {
            let entry = PipelineEntry::of(plan, target)?;
            let (module, code, restored) = match entry.as_ref().and_then(|entry| entry.restore(target)) {
                Some((module, host)) => {
                    let code = CompiledOnce::ready(Code::new(&module, host)?);
                    (module, code, Some(plan.clone()))
                }
                None => (backend::lower(plan, target)?, CompiledOnce::new(), None),
            };
            Ok(Self { signature: Signature::new(module)?, code, entry, restored, profile: Mutex::default() })
        })
    }

    fn code(&self) -> Result<&Code> {
        self.code.get_or_compile(|| without_panic(|| Code::compile(&self.signature.module, self.entry.as_ref())))
    }

    fn run(&self, slots: &mut Slots, views: &[Arc<View>]) -> Result<()> {
        let module = &self.signature.module;
        let separated = admit::separate(&module.buffers, views)?;
        let views = separated.as_deref().unwrap_or(views);
        for (buffer, view) in module.buffers.iter().zip(views) {
            admit::check_memory(buffer, view)?;
        }
        let code = self.code()?;
        if code.device_arguments.is_empty() {
            self.run_code(code, slots, views)
        } else {
            self.run_in_step(code, slots, views)
        }
    }

    /// Runs code that uses a device. However that ends, memory that the user can reach is left with the newest values.
    fn run_in_step(&self, code: &Code, slots: &mut Slots, views: &[Arc<View>]) -> Result<()> {
        let buffers = &self.signature.module.buffers;
        for argument in &code.device_arguments {
            views[argument.buffer].begin_run().about(title(&buffers[argument.buffer]))?;
        }
        let stand_ins = layout::tighten(&self.signature, code, views, slots)?;
        let mut used = Cow::Borrowed(views);
        for stand_in in &stand_ins {
            used.to_mut()[stand_in.buffer] = stand_in.view.clone();
        }
        let mut outcome = self.run_code(code, slots, &used);
        for stand_in in stand_ins.iter().filter(|stand_in| buffers[stand_in.buffer].is_output) {
            let copy_back =
                |()| views[stand_in.buffer].copy_from(&stand_in.view).about(title(&buffers[stand_in.buffer]));
            outcome = outcome.and_then(copy_back);
        }
        for argument in code.device_arguments.iter().filter(|argument| buffers[argument.buffer].is_output) {
            outcome = outcome.and(views[argument.buffer].end_run().about(title(&buffers[argument.buffer])));
        }
        outcome
    }

    fn run_code(&self, code: &Code, slots: &mut Slots, views: &[Arc<View>]) -> Result<()> {
        let module = &self.signature.module;
        for (index, view) in views.iter().enumerate() {
            slots[self.signature.address_slot(index)] = view.address().expose_provenance() as u64;
        }
        // SAFETY: the slots were admitted, and hold the addresses of views with those shapes that do not overlap.
        let run = |recorder: Option<&Recorder>| unsafe { context::run(&self.signature, code, slots, views, recorder) };
        if !module.target.is_profiled() {
            return run(None);
        }
        let profile = profile::record(module, |recorder| code.gpu.synchronize().and_then(|()| run(Some(recorder))))?;
        let scalars = module.scalars.iter().zip(&*slots).map(|(each, slot)| Value::from_slot(each.ty, *slot)).collect();
        let shapes = views.iter().map(|view| view.dims().into()).collect();
        *lock(&self.profile) = Some(Run { profile, scalars, shapes, when: Instant::now() }.into());
        Ok(())
    }
}

impl Executable {
    /// Leaves the making of machine code to the first run, before which the target must be found to run here.
    pub(crate) fn lower(plan: &Plan, target: &Target) -> Result<Self> {
        let (plan, lookups) = lookup::separate(plan)?;
        let usual = Variant::lower(&plan, target)?;
        let guarded = plan.with_guarded_tails();
        let wrapping = wrapping_plan(&plan, &usual.signature.module);
        let fallback = |plan| Fallback { plan, variant: CompiledOnce::new() };
        Ok(Self {
            usual,
            guarded: guarded.map(fallback),
            wrapping: wrapping.map(fallback),
            input_count: plan.inputs.len(),
            output_tiles: plan.output_tiles(),
            lookups,
            last: Mutex::default(),
        })
    }

    /// Whether buffers of these shapes would be admitted. `views` are as for [`Executable::infer_bounds`].
    pub(crate) fn check_shapes(&self, scalars: &[Value], views: &[Arc<View>], shapes: &[Dims]) -> Result<()> {
        let dims: Vec<&[Dim]> = shapes.iter().map(|dims| &dims[..]).collect();
        let mut slots = slots(&self.all_scalars(scalars, views)?, dims.iter().copied());
        admit::check_shapes(&self.usual.signature, &dims, &mut slots, &mut Vec::new())
    }

    /// The lowered pipeline, for people to read.
    pub fn lowered(&self) -> String {
        let again = self.usual.restored.as_ref().map(|plan| without_panic(|| backend::lower(plan, self.target())));
        again.map_or_else(|| self.module().to_string(), |again| again.map_or_else(|e| e.to_string(), |m| m.to_string()))
    }

    /// The lowered pipeline, whose body may be left out.
    pub fn module(&self) -> &Module {
        &self.usual.signature.module
    }

    /// The last run that was profiled.
    pub fn last_run(&self) -> Option<Arc<Run>> {
        let fallbacks = self.guarded.iter().chain(&self.wrapping);
        let variants = fallbacks.filter_map(|fallback| fallback.variant.get()).chain([&self.usual]);
        variants.filter_map(|variant| lock(&variant.profile).clone()).max_by_key(|run| run.when)
    }

    pub fn target(&self) -> &Target {
        &self.module().target
    }

    pub fn scalars(&self) -> &[ScalarArgument] {
        let all = &self.module().scalars;
        &all[..all.len() - self.lookups.len()]
    }

    pub fn inputs(&self) -> &[BufferArgument] {
        &self.module().buffers[..self.input_count]
    }

    /// One for each value of each output.
    pub fn outputs(&self) -> &[BufferArgument] {
        &self.module().buffers[self.input_count..]
    }

    /// The caller's scalars, checked, and then those that are read from `inputs`.
    #[inline]
    fn all_scalars<'a>(&self, given: &'a [Value], inputs: &[Arc<View>]) -> Result<Cow<'a, [Value]>> {
        admit::check_scalars(self.scalars(), given)?;
        let mut scalars = Cow::Borrowed(given);
        for lookup in &self.lookups {
            let value = lookup.value(&scalars, inputs)?;
            scalars.to_mut().push(value);
        }
        Ok(scalars)
    }

    /// `None` if the pipeline needs no such variant, or cannot have one.
    fn variant(&self, choice: Choice) -> Option<&Variant> {
        let fallback = match choice {
            Choice::Usual => return Some(&self.usual),
            Choice::Guarded => self.guarded.as_ref()?,
            Choice::Wrapping => self.wrapping.as_ref()?,
        };
        fallback.variant.get_or_compile(|| Variant::lower(&fallback.plan, self.target())).ok()
    }

    /// The first variant for which `attempt` succeeds, and what it gives.
    fn first_that_suits<T>(&self, mut attempt: impl FnMut(&Variant) -> Result<T>) -> Result<(Choice, T)> {
        let mut outcome = attempt(&self.usual).map(|found| (Choice::Usual, found));
        if outcome.is_err()
            && let Some(guarded) = self.variant(Choice::Guarded)
        {
            outcome = attempt(guarded).map(|found| (Choice::Guarded, found));
        }
        if outcome.is_err()
            && let Some(Ok(found)) = self.variant(Choice::Wrapping).map(attempt)
        {
            outcome = Ok((Choice::Wrapping, found));
        }
        outcome
    }

    /// A variant that [`Executable::first_that_suits`] has chosen.
    fn chosen(&self, choice: Choice) -> &Variant {
        self.variant(choice).unwrap_or(&self.usual)
    }

    /// Computes all of each output. Work on a device may still be queued when this returns, unless the user can
    /// reach the memory that it writes.
    pub fn run(&self, scalars: &[Value], buffers: &[Arc<View>]) -> Result<()> {
        admit::check_kinds(&self.module().buffers, buffers)?;
        if buffers[self.input_count..].iter().all(|view| view.is_empty()) {
            return admit::check_scalars(self.scalars(), scalars);
        }
        let scalars = &*self.all_scalars(scalars, buffers)?;
        let mut slots = slots(scalars, buffers.iter().map(|view| view.dims()));
        // A thread that finds the record in use checks for itself, and never waits.
        let variant = match self.last.try_lock() {
            Ok(mut last) => self.admit(&mut last, &mut slots, buffers)?,
            Err(_) => self.admit(&mut LastCall::default(), &mut slots, buffers)?,
        };
        variant.run(&mut slots, buffers)
    }

    fn admit(&self, last: &mut LastCall, slots: &mut Slots, buffers: &[Arc<View>]) -> Result<&Variant> {
        // An extern stage may answer differently each time.
        if last.given != *slots || !self.module().queries.is_empty() {
            let shapes: SmallVec<[&[Dim]; 16]> = buffers.iter().map(|view| view.dims()).collect();
            let (choice, admitted) = self.first_that_suits(|variant| {
                let mut slots = slots.clone();
                admit::check_shapes(&variant.signature, &shapes, &mut slots, &mut last.registers).map(|()| slots)
            })?;
            last.given.clone_from(slots);
            last.admitted = admitted;
            last.choice = choice;
        }
        slots.copy_from_slice(&last.admitted);
        Ok(self.chosen(last.choice))
    }

    /// Computes each output from zero up to `sizes`, into new buffers.
    pub fn realize(&self, scalars: &[Value], inputs: &[Arc<View>], sizes: &[i32]) -> Result<Vec<Buffer>> {
        let region = dense_dims(sizes, 0..sizes.len()).lift()?;
        self.realize_regions(scalars, inputs, &vec![region; self.outputs().len()])
    }

    /// Computes a region, whose strides are ignored, of each of [`Executable::outputs`]. Where the pipeline writes
    /// more than that, or constraints call for more, the result is a crop of a larger buffer.
    pub fn realize_regions(&self, scalars: &[Value], inputs: &[Arc<View>], regions: &[Dims]) -> Result<Vec<Buffer>> {
        admit::check_kinds(self.inputs(), inputs)?;
        admit::check_scalars(self.scalars(), scalars)?;
        admit::check_count("output buffers", self.outputs().len(), regions.len())?;
        let mut asked: Vec<Dims> = inputs.iter().map(|view| view.dims().into()).collect();
        let mut idle = true;
        for (output, region) in self.outputs().iter().zip(regions) {
            admit::check_rank(output, region.len())?;
            let extents: SmallVec<[i32; 8]> = region.iter().map(|dim| dim.extent).collect();
            let mut dims = dense_dims(&extents, 0..extents.len()).lift()?;
            dims.iter_mut().zip(region).for_each(|(dim, asked)| dim.min = asked.min);
            idle &= Buffer::unallocated(element_type(output.ty), &dims).about(title(output))?.view().is_empty();
            asked.push(dims);
        }
        let mut plan = None;
        if !idle {
            let scalars = self.all_scalars(scalars, inputs)?;
            plan = Some(self.first_that_suits(|variant| self.fit(variant, &scalars, &asked))?);
        }
        let shapes = plan.as_ref().map_or(&asked, |(_, (shapes, _))| shapes);
        let mut views = inputs.to_vec();
        for (output, shape) in self.outputs().iter().zip(&shapes[self.input_count..]) {
            views.push(Buffer::with_dims(element_type(output.ty), shape).about(title(output))?.view());
        }
        if let Some((choice, (_, mut slots))) = plan {
            self.chosen(choice).run(&mut slots, &views)?;
        }
        let results = self.outputs().iter().zip(regions).zip(&views[self.input_count..]);
        let crop = |((output, region), view): ((&BufferArgument, &Dims), &Arc<View>)| {
            let mut dims = region.iter().enumerate();
            let view = dims.try_fold(View::clone(view), |view, (index, dim)| view.cropped(index, dim.min, dim.extent));
            let buffer = Buffer::from(view.about(title(output))?);
            buffer.set_name(output.symbol.name());
            Ok(buffer)
        };
        results.map(crop).collect()
    }

    /// Shapes that a variant admits and whose outputs contain those `asked` for, and their slots.
    fn fit(&self, variant: &Variant, scalars: &[Value], asked: &[Dims]) -> Result<(Vec<Dims>, Slots)> {
        let mut shapes = asked.to_vec();
        query::solve(&variant.signature, scalars, &mut shapes, |index| index >= self.input_count, &[])?;
        for ((buffer, shape), asked) in self.module().buffers.iter().zip(&shapes).zip(asked) {
            let mut dims = shape.iter().zip(asked).enumerate();
            if let Some((dim, (has, asked))) =
                dims.find(|(_, (has, asked))| has.min > asked.min || has.max() < asked.max())
            {
                let (min, max, from, to) = (has.min, has.max(), asked.min, asked.max());
                let fault =
                    format!("is constrained to {min} to {max} in dimension {dim}, but {from} to {to} was asked for");
                return Err(refuse(buffer, fault));
            }
        }
        let dims: Vec<&[Dim]> = shapes.iter().map(|dims| &dims[..]).collect();
        let mut slots = slots(scalars, dims.iter().copied());
        admit::check_shapes(&variant.signature, &dims, &mut slots, &mut Vec::new())?;
        Ok((shapes, slots))
    }

    /// A bounds query, with Halide's answer: as [`Executable::infer_bounds`], but outputs also grow to whole tiles
    /// where their constraints allow it.
    pub fn answer_query(&self, scalars: &[Value], buffers: &[Arc<View>]) -> Result<Vec<Dims>> {
        match self.solve(&self.usual, scalars, buffers, &self.output_tiles)? {
            (shapes, true) => Ok(shapes),
            _ => self.infer_bounds(scalars, buffers),
        }
    }

    /// Gives the least shape that each buffer with no memory must have: for an input the region that is
    /// read, and for an output the region given, grown to what is written. The other shapes are as they were.
    pub fn infer_bounds(&self, scalars: &[Value], buffers: &[Arc<View>]) -> Result<Vec<Dims>> {
        // A tail inside a tile that is smaller than its factor overruns an output of any size, so it must be guarded.
        match self.solve(&self.usual, scalars, buffers, &[])? {
            (_, false) if let Some(guarded) = self.variant(Choice::Guarded) => {
                Ok(self.solve(guarded, scalars, buffers, &[])?.0)
            }
            (shapes, _) => Ok(shapes),
        }
    }

    /// The shapes that a variant asks for, and whether they settled.
    fn solve(
        &self,
        variant: &Variant,
        scalars: &[Value],
        buffers: &[Arc<View>],
        tiles: &[Vec<i32>],
    ) -> Result<(Vec<Dims>, bool)> {
        admit::check_kinds(&self.module().buffers, buffers)?;
        let scalars = &*self.all_scalars(scalars, buffers)?;
        let mut shapes: Vec<Dims> = buffers.iter().map(|view| view.dims().into()).collect();
        let is_open = |index: usize| !buffers[index].is_allocated();
        let settled = query::solve(&variant.signature, scalars, &mut shapes, is_open, tiles)?;
        Ok((shapes, settled))
    }
}
