//! Running a compiled pipeline.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use kallitype_engine::{Program, Scalars, Views, bound_buffer, element_type, without_panic};
use kallitype_explain::{Subject, page};
use kallitype_ir::{Value, error};
use kallitype_lang::check::Checked;
use kallitype_lang::schedule::Schedule;
use kallitype_runtime::{self as runtime, Dim};
use smallvec::{SmallVec, smallvec};

use crate::buffer::convert::sealed::Loan;
use crate::buffer::{extents, region_of};
use crate::error::{Blame, refuse};
use crate::types::value_of;
use crate::{Element, Error, ErrorKind, Input, IntoView, Outputs, Param, Profile, Result, Results, Target};

/// Machine code for one pipeline, schedule and target. Any number of threads can run it at once.
#[derive(Clone)]
pub struct Compiled {
    pub(crate) program: Arc<Program>,
    pub(crate) warnings: Arc<[String]>,
    pub(crate) source: Arc<Planned>,
}

/// What some code was compiled from.
pub(crate) struct Planned {
    pub checked: Checked,
    pub schedule: Schedule,
}

/// The arguments of a run. It can be run any number of times.
///
/// A fault in an argument is reported by the run.
#[derive(Clone)]
#[must_use = "nothing is computed until `run` or `run_into`"]
pub struct Call<'a> {
    program: &'a Program,
    scalars: SmallVec<[Option<Value>; 8]>,
    inputs: SmallVec<[Option<Arc<runtime::View>>; 8]>,
    fault: Option<Error>,
    borrows: PhantomData<&'a [u8]>,
}

impl Compiled {
    /// Starts a call, with nothing bound or set.
    pub fn call(&self) -> Call<'_> {
        let scalars = smallvec![None; self.program.params().len()];
        let inputs = smallvec![None; self.program.inputs().len()];
        Call { program: &self.program, scalars, inputs, fault: None, borrows: PhantomData }
    }

    /// Starts a call with [`Call::bind`].
    #[track_caller]
    pub fn bind<'a, T: Element, const N: usize>(
        &'a self,
        input: &Input<T, N>,
        to: impl IntoView<'a, T, N>,
    ) -> Call<'a> {
        self.call().bind(input, to)
    }

    /// Starts a call with [`Call::set`].
    #[track_caller]
    pub fn set<T: Element>(&self, param: &Param<T>, value: T) -> Call<'_> {
        self.call().set(param, value)
    }

    /// What it was compiled for.
    pub fn target(&self) -> Target {
        Target(self.program.executable().target().clone())
    }

    /// What in the schedule is allowed but probably not meant, each with its line.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The loops, loads and stores that it runs, for people to read. The form of the text may change.
    pub fn lowered(&self) -> String {
        self.program.executable().lowered()
    }

    /// The page of [`Pipeline::explain`](crate::Pipeline::explain), with the arguments and the profile of the last
    /// run if the target has the feature `profile`.
    #[track_caller]
    pub fn explain(&self) -> Result<String> {
        let executable = self.program.executable();
        let Planned { checked, schedule } = &*self.source;
        let target = executable.target();
        let run = executable.last_run();
        without_panic(|| page(Subject { checked, schedule, target, sizes: None, run: run.as_deref() })).blame()
    }
}

impl<'a> Call<'a> {
    /// Gives an input its values, without copying them.
    #[track_caller]
    pub fn bind<T: Element, const N: usize>(mut self, input: &Input<T, N>, to: impl IntoView<'a, T, N>) -> Self {
        match (self.position(input), to.into_view()) {
            (Ok(position), Ok(view)) => self.inputs[position] = Some(view.raw),
            (Err(fault), _) | (_, Err(fault)) => self.fault = self.fault.or(Some(fault)),
        }
        self
    }

    /// Gives a parameter its value.
    #[track_caller]
    pub fn set<T: Element>(mut self, param: &Param<T>, value: T) -> Self {
        let position = self.program.params().iter().position(|each| each.symbol() == param.lang.symbol());
        let unused = || error!(Argument, "the pipeline does not use the parameter {}", param.lang.name());
        match position.ok_or_else(unused).blame() {
            Ok(position) => self.scalars[position] = Some(value_of(value)),
            Err(fault) => self.fault = self.fault.or(Some(fault)),
        }
        self
    }

    /// Computes each output from zero up to `size`, into new memory.
    ///
    /// If the schedule writes past that size, or a constraint asks for another layout, the results are copied.
    #[track_caller]
    pub fn run<R: Results<N>, const N: usize>(&self, size: [usize; N]) -> Result<R> {
        let mut results = R::allocate(size)?;
        let mut loan = Loan::default();
        results.lend(&mut loan)?;
        let types = self.program.executable().outputs().iter().map(|output| element_type(output.ty));
        match self.fill(&loan) {
            Err(error) if error.kind() == ErrorKind::Argument && types.eq(loan.views.iter().map(|view| view.ty())) => {
                let made = self.program.executable().realize(&self.scalars()?, &self.views()?, &extents(size)?);
                for (from, to) in made.blame()?.iter().zip(&loan.views) {
                    to.copy_from(&from.view()).blame()?;
                }
            }
            outcome => outcome?,
        }
        Ok(results)
    }

    /// Computes each output at all the coordinates of the memory given for it.
    ///
    /// What a GPU computes for a [`Buffer`](crate::Buffer) stays on the device until it is read. Any other memory
    /// has the results when this returns.
    ///
    /// ```
    /// # use kallitype::*;
    /// let x = Var::new("x");
    /// let pipeline = Pipeline::new([&Func::new("square", [x], x * x)])?;
    /// let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
    /// let mut squares = [0; 3];
    /// compiled.call().run_into(ViewMut::from_slice([3], &mut squares)?.with_min([10])?)?;
    /// assert_eq!(squares, [100, 121, 144]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn run_into(&self, mut outputs: impl Outputs) -> Result<()> {
        let mut loan = Loan::default();
        outputs.lend(&mut loan)?;
        self.fill(&loan)
    }

    /// As [`Call::run_into`], and gives the time and memory that each Func took, which is then not printed. The
    /// target must have the feature `profile`.
    #[track_caller]
    pub fn profile(&self, outputs: impl Outputs) -> Result<Profile> {
        if !self.program.executable().target().is_profiled() {
            refuse!(Target, "the pipeline was compiled with no profiler; use a target such as `host-profile`");
        }
        let (outcome, profile) = kallitype_engine::profiled(|| self.run_into(outputs));
        outcome?;
        profile.ok_or_else(|| error!(Argument, "the outputs are empty, so nothing ran")).blame()
    }

    /// A bounds query: the coordinates of `input` that are read to compute `region` of each output.
    ///
    /// Inputs need not be bound, unless the algorithm uses their shapes, as a boundary condition does.
    ///
    /// ```
    /// # use kallitype::*;
    /// let x = Var::new("x");
    /// let samples = Input::<u8, 1>::new("samples");
    /// let pipeline = Pipeline::new([&Func::new("out", [x], samples.at(2 * x - 1) + samples.at(2 * x + 1))])?;
    /// # let compiled = pipeline.compile(&Schedule::new(&pipeline), &Target::host())?;
    /// assert_eq!(compiled.call().required(&samples, [0..10])?, [-1..20]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn required<T: Element, const N: usize>(
        &self,
        input: &Input<T, N>,
        region: impl IntoIterator<Item = Range<i32>>,
    ) -> Result<[Range<i32>; N]> {
        let executable = self.program.executable();
        let position = self.position(input)?;
        let scalars = self.scalars()?;
        let dim =
            |range: Range<i32>| Dim { min: range.start, extent: range.end.saturating_sub(range.start), stride: 1 };
        let region: Vec<_> = region.into_iter().map(dim).collect();
        let mut views = Views::new();
        for (index, buffer) in executable.module().buffers.iter().enumerate() {
            let bound = if buffer.is_output || index == position { None } else { self.view(index) };
            let dims = match self.inputs.get(index) {
                Some(Some(view)) => view.dims().to_vec(),
                Some(None) => vec![Dim::default(); buffer.dims.len()],
                None => region.clone(),
            };
            let shape = runtime::Buffer::unallocated(element_type(buffer.ty), &dims).blame()?;
            views.push(bound.unwrap_or_else(|| shape.view()));
        }
        Ok(region_of(&executable.infer_bounds(&scalars, &views).blame()?[position]))
    }

    #[track_caller]
    fn fill(&self, loan: &Loan) -> Result<()> {
        let executable = self.program.executable();
        let scalars = self.scalars()?;
        let mut views = self.views()?;
        let wanted = executable.outputs().len();
        let given = loan.views.len();
        if wanted != given {
            refuse!(Argument, "the pipeline makes {wanted} buffers, not {given}; use a tuple with one for each");
        }
        views.extend(loan.views.iter().cloned());
        executable.run(&scalars, &views).blame()
    }

    #[track_caller]
    fn position<T, const N: usize>(&self, input: &Input<T, N>) -> Result<usize> {
        let input = input.lang.as_ref().map_err(Error::clone)?;
        match self.program.inputs().iter().position(|each| each.symbol() == input.symbol()) {
            Some(_) if input.is_embedded() => refuse!(Argument, "the input {} is a constant", input.name()),
            Some(position) => Ok(position),
            None => refuse!(Argument, "the pipeline does not use the input {}", input.name()),
        }
    }

    fn view(&self, position: usize) -> Option<Arc<runtime::View>> {
        self.inputs[position].clone().or_else(|| Some(bound_buffer(&self.program.inputs()[position])?.view()))
    }

    #[track_caller]
    fn views(&self) -> Result<Views> {
        let unbound = |name| error!(Argument, "the input {name} has no values; give it some with `bind`");
        let inputs = self.program.inputs().iter().enumerate();
        let views = inputs.map(|(position, input)| self.view(position).ok_or_else(|| unbound(input.name())));
        views.collect::<kallitype_ir::Result<_>>().blame()
    }

    /// Every run starts here, so this is where a fault in an argument comes out.
    #[track_caller]
    fn scalars(&self) -> Result<Scalars> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let unset = |name| error!(Argument, "the parameter {name} has no value; give it one with `set`");
        let params = self.program.params().iter().zip(&self.scalars);
        let values = params.map(|(param, value)| value.or_else(|| param.value()).ok_or_else(|| unset(param.name())));
        values.collect::<kallitype_ir::Result<_>>().blame()
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled").field("target", &self.target()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("scalars", &self.scalars).field("inputs", &self.inputs).finish_non_exhaustive()
    }
}
