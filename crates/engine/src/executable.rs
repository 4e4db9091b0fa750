//! A compiled pipeline, and the ways to call it.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use kallitype_compile::{Lookup, separate_lookups, without_panic, wrapping_plan};
use kallitype_ir::{BufferArgument, Constraint, Module, Result, ScalarArgument, Target, Value};
use kallitype_lang::plan::Plan;
use kallitype_runtime::{Buffer, Dim, Dims, View, dense_dims};
use smallvec::SmallVec;

use crate::admit::{self, refuse, title};
use crate::convert::{IntoCompilerError, element_type};
use crate::once::CompiledOnce;
use crate::profile::Run;
use crate::query;
use crate::signature::{Slots, slots};
use crate::variant::Variant;

/// Machine code for one plan. Any number of threads can call it at once.
///
/// Scalars are passed in the order of [`Plan::params`], and buffers are the inputs and then each output's.
pub struct Executable {
    usual: Variant,
    /// For buffers that are smaller than a tile whose tail the user left to the compiler, or are not as expected.
    general: Option<Fallback>,
    /// As [`Buffer::expected`](kallitype_lang::plan::Buffer::expected), for each buffer.
    expected: Vec<Vec<Constraint>>,
    /// For parameters so large that they overflow a coordinate.
    wrapping: Option<Fallback>,
    target: Target,
    input_count: usize,
    /// As [`Plan::output_tiles`] gives them.
    output_tiles: Vec<Vec<i32>>,
    lookups: Vec<Lookup>,
    last_call: Mutex<LastCall>,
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
    General,
    Wrapping,
}

/// Shapes that a variant admits, and their slots.
struct Fit {
    shapes: Vec<Dims>,
    slots: Slots,
}

/// The answer of one variant to a bounds query.
struct Answer {
    shapes: Vec<Dims>,
    /// Whether the variant asks for no further change to them.
    is_settled: bool,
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
    let executable = compile_lazily(plan, target)?;
    executable.usual.code()?;
    Ok(executable)
}

/// Like [`compile`], but makes machine code only when a run needs it.
pub fn compile_lazily(plan: &Plan, target: &Target) -> Result<Executable> {
    target.check_supported()?;
    target.check_runs_here()?;
    Executable::lower(plan, target)
}

impl Executable {
    /// Leaves the making of machine code to the first run, before which the target must be found to run here.
    pub(crate) fn lower(plan: &Plan, target: &Target) -> Result<Self> {
        let (plan, lookups) = separate_lookups(plan)?;
        let usual = Variant::lower(&plan, target)?;
        let general = plan.general();
        let wrapping = wrapping_plan(&plan, &usual.signature.module);
        let fallback = |plan| Fallback { plan, variant: CompiledOnce::new() };
        Ok(Self {
            target: target.clone(),
            usual,
            general: general.map(fallback),
            expected: plan.buffers().map(|buffer| buffer.expected.clone()).collect(),
            wrapping: wrapping.map(fallback),
            input_count: plan.inputs.len(),
            output_tiles: plan.output_tiles(),
            lookups,
            last_call: Mutex::default(),
        })
    }

    /// Whether buffers of these shapes would be admitted. `views` are as for [`Executable::infer_bounds`].
    pub(crate) fn check_shapes(&self, scalars: &[Value], views: &[Arc<View>], shapes: &[Dims]) -> Result<()> {
        let dims: Vec<&[Dim]> = shapes.iter().map(|dims| &dims[..]).collect();
        let mut slots = slots(&self.all_scalars(scalars, views)?, dims.iter().copied());
        admit::check_shapes(&self.unassuming().signature, &dims, &mut slots, &mut Vec::new())
    }

    /// The lowered pipeline, for people to read.
    pub fn lowered(&self) -> String {
        without_panic(|| self.usual.lowered.listing()).unwrap_or_else(|error| error.to_string())
    }

    /// The lowered pipeline, whose body may be left out.
    pub fn module(&self) -> &Module {
        &self.usual.signature.module
    }

    /// The last run that was profiled.
    pub fn last_run(&self) -> Option<Arc<Run>> {
        let fallbacks = self.general.iter().chain(&self.wrapping);
        let variants = fallbacks.filter_map(|fallback| fallback.variant.get()).chain([&self.usual]);
        variants.filter_map(Variant::last_run).max_by_key(|run| run.when)
    }

    pub fn target(&self) -> &Target {
        &self.target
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
            let coordinates = lookup.locate(&scalars)?;
            let element = inputs[lookup.input].get_bits(&coordinates).about(&lookup.description);
            let bits = element.map_err(|error| error.at(&lookup.location))?;
            scalars.to_mut().push(Value::from_slot(lookup.ty, bits));
        }
        Ok(scalars)
    }

    /// `None` if the pipeline needs no such variant, or cannot have one.
    fn variant(&self, choice: Choice) -> Option<&Variant> {
        let fallback = match choice {
            Choice::Usual => return Some(&self.usual),
            Choice::General => self.general.as_ref()?,
            Choice::Wrapping => self.wrapping.as_ref()?,
        };
        fallback.variant.get_or_compile(|| Variant::lower(&fallback.plan, self.target())).ok()
    }

    /// The variant that answers questions, on which what is only expected has no bearing.
    fn unassuming(&self) -> &Variant {
        let has_expectations = self.general.as_ref().is_some_and(|general| general.plan.lacks_expected_constants);
        self.chosen(if has_expectations { Choice::General } else { Choice::Usual })
    }

    /// The first variant for which `attempt` succeeds, and what it gives.
    fn first_that_suits<T>(&self, mut attempt: impl FnMut(&Variant) -> Result<T>) -> Result<(Choice, T)> {
        let mut outcome = attempt(&self.usual).map(|found| (Choice::Usual, found));
        if outcome.is_err()
            && let Some(general) = self.variant(Choice::General)
        {
            outcome = attempt(general).map(|found| (Choice::General, found));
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
        let variant = match self.last_call.try_lock() {
            Ok(mut last) => self.admit(&mut last, &mut slots, buffers)?,
            Err(_) => self.admit(&mut LastCall::default(), &mut slots, buffers)?,
        };
        variant.run(&mut slots, buffers)
    }

    /// The variant that suits `slots`, which are changed to what its code expects.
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
        let mut is_empty = true;
        for (output, region) in self.outputs().iter().zip(regions) {
            let dims = dense_shape(output, region)?;
            is_empty &= Buffer::unallocated(element_type(output.ty), &dims).about(title(output))?.view().is_empty();
            asked.push(dims);
        }
        let views = if is_empty {
            self.with_new_outputs(inputs, &asked)?
        } else {
            let scalars = self.all_scalars(scalars, inputs)?;
            let (choice, mut fit) = self.first_that_suits(|variant| self.fit(variant, &scalars, &asked))?;
            let views = self.with_new_outputs(inputs, &fit.shapes)?;
            self.chosen(choice).run(&mut fit.slots, &views)?;
            views
        };
        let mut results = Vec::new();
        for ((output, region), view) in self.outputs().iter().zip(regions).zip(&views[self.input_count..]) {
            results.push(crop(output, view, region)?);
        }
        Ok(results)
    }

    /// `inputs`, and then a new buffer for each output. `shapes` has those of both.
    fn with_new_outputs(&self, inputs: &[Arc<View>], shapes: &[Dims]) -> Result<Vec<Arc<View>>> {
        let mut views = inputs.to_vec();
        for (output, shape) in self.outputs().iter().zip(&shapes[self.input_count..]) {
            views.push(Buffer::with_dims(element_type(output.ty), shape).about(title(output))?.view());
        }
        Ok(views)
    }

    /// Shapes that a variant admits, and whose outputs contain those `asked` for.
    fn fit(&self, variant: &Variant, scalars: &[Value], asked: &[Dims]) -> Result<Fit> {
        let mut shapes = asked.to_vec();
        // An expectation must not reshape an output, as a constraint would.
        if std::ptr::eq(variant, &self.usual) {
            for ((buffer, expected), shape) in self.module().buffers.iter().zip(&self.expected).zip(asked) {
                admit::check_expected(buffer, expected, shape)?;
            }
        }
        query::solve(&variant.signature, scalars, &mut shapes, |index| index >= self.input_count, &[])?;
        for ((buffer, shape), asked) in self.module().buffers.iter().zip(&shapes).zip(asked) {
            check_contains(buffer, shape, asked)?;
        }
        let dims: Vec<&[Dim]> = shapes.iter().map(|dims| &dims[..]).collect();
        let mut slots = slots(scalars, dims.iter().copied());
        admit::check_shapes(&variant.signature, &dims, &mut slots, &mut Vec::new())?;
        Ok(Fit { shapes, slots })
    }

    /// A bounds query, with Halide's answer: as [`Executable::infer_bounds`], but outputs also grow to whole tiles
    /// where their constraints allow it.
    pub fn answer_query(&self, scalars: &[Value], buffers: &[Arc<View>]) -> Result<Vec<Dims>> {
        let answer = self.solve(self.unassuming(), scalars, buffers, &self.output_tiles)?;
        if answer.is_settled { Ok(answer.shapes) } else { self.infer_bounds(scalars, buffers) }
    }

    /// Gives the least shape that each buffer with no memory must have: for an input the region that is
    /// read, and for an output the region given, grown to what is written. The other shapes are as they were.
    pub fn infer_bounds(&self, scalars: &[Value], buffers: &[Arc<View>]) -> Result<Vec<Dims>> {
        let answer = self.solve(self.unassuming(), scalars, buffers, &[])?;
        // A tail inside a tile that is smaller than its factor overruns an output of any size, so it must be guarded.
        if !answer.is_settled
            && let Some(general) = self.variant(Choice::General)
        {
            return Ok(self.solve(general, scalars, buffers, &[])?.shapes);
        }
        Ok(answer.shapes)
    }

    fn solve(&self, variant: &Variant, scalars: &[Value], buffers: &[Arc<View>], tiles: &[Vec<i32>]) -> Result<Answer> {
        admit::check_kinds(&self.module().buffers, buffers)?;
        let scalars = &*self.all_scalars(scalars, buffers)?;
        let mut shapes: Vec<Dims> = buffers.iter().map(|view| view.dims().into()).collect();
        let is_open = |index: usize| !buffers[index].is_allocated();
        let is_settled = query::solve(&variant.signature, scalars, &mut shapes, is_open, tiles)?;
        Ok(Answer { shapes, is_settled })
    }
}

/// A dense shape for an output, with the mins and extents of `region`.
fn dense_shape(output: &BufferArgument, region: &[Dim]) -> Result<Dims> {
    admit::check_rank(output, region.len())?;
    let extents: SmallVec<[i32; 8]> = region.iter().map(|dim| dim.extent).collect();
    let mut dims = dense_dims(&extents, 0..extents.len()).lift()?;
    for (dim, asked) in dims.iter_mut().zip(region) {
        dim.min = asked.min;
    }
    Ok(dims)
}

fn check_contains(buffer: &BufferArgument, shape: &[Dim], asked: &[Dim]) -> Result<()> {
    for (dim, (has, asked)) in shape.iter().zip(asked).enumerate() {
        if has.min > asked.min || has.max() < asked.max() {
            let has = format!("{} to {}", has.min, has.max());
            let asked = format!("{} to {}", asked.min, asked.max());
            let fault = format!("is constrained to {has} in dimension {dim}, but {asked} was asked for");
            return Err(refuse(buffer, fault));
        }
    }
    Ok(())
}

/// The part of a computed output that was asked for.
fn crop(output: &BufferArgument, computed: &View, region: &[Dim]) -> Result<Buffer> {
    let mut view = computed.clone();
    for (index, dim) in region.iter().enumerate() {
        view = view.cropped(index, dim.min, dim.extent).about(title(output))?;
    }
    let buffer = Buffer::from(view);
    buffer.set_name(output.symbol.name());
    Ok(buffer)
}
