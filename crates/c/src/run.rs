//! Compiling just in time and running, with the program's buffers, handlers and C functions.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Arc;

use kallitype_engine::{self as engine, Argument, ExternStage, Handlers, IntoCompilerError, RawBuffer};
use kallitype_front::{self as front, Destination, Parameter, Pipeline, target};
use kallitype_ir::{Feature, Result, Target, Type, Value, error};
use kallitype_runtime::{self as runtime, View};

use crate::abi::{List, Text, records};
use crate::buffer::{Binding, Buffer, Loan, RawLoan, refresh};
use crate::caller::Program;
use crate::convert::{FromC, objects};
use crate::export::functions;
use crate::object::Object;
use crate::records::{RawValue, from_records};
use crate::target::RawTarget;

type Callable = Arc<front::Callable>;

objects! {
    Callable: "kallitype_callable", "Callable";
}

records! {
    /// What a pipeline calls by this name: a C function, or else as an extern stage a callable.
    struct RawExtern as "kallitype_extern" {
        name: Text,
        function: *mut c_void,
        stage: *const Object<Callable>,
    }

    /// How a pipeline is compiled and run. A target with no architecture is the last one used, or the environment's.
    struct RawSetup as "kallitype_setup" {
        target: RawTarget,
        externs: List<RawExtern>,
        handlers: *const Handlers,
    }

    /// A scalar, or if that has no type a buffer.
    struct RawArgument as "kallitype_argument" {
        scalar: RawValue,
        buffer: RawLoan,
    }
}

struct Extern {
    name: String,
    function: *mut c_void,
    stage: Option<Callable>,
}

struct Setup {
    target: Target,
    externs: Vec<Extern>,
    handlers: Handlers,
}

enum Given {
    Scalar(Value),
    Buffer(Loan),
}

from_records! {
    Extern: RawExtern { name: String, function: *mut c_void, stage: Option<Callable> } => Ok(Extern { name, function, stage });
    Setup: RawSetup { target: Target, externs: Vec<Extern>, handlers: *const Handlers } => {
        // SAFETY: by this function's contract.
        Ok(Setup { target, externs, handlers: unsafe { handlers.as_ref() }.copied().unwrap_or(Handlers::NONE) })
    };
}

impl FromC for Given {
    type Raw = RawArgument;

    unsafe fn from_c(given: RawArgument) -> Result<Self> {
        // SAFETY: the contract is the same.
        unsafe {
            if given.scalar.ty.bits == 0 {
                Loan::from_c(given.buffer).map(Self::Buffer)
            } else {
                Value::from_c(given.scalar).map(Self::Scalar)
            }
        }
    }
}

impl Setup {
    /// Does `work` with the handlers and the functions in force.
    fn apply<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut functions = BTreeMap::new();
        let mut stages = BTreeMap::new();
        for Extern { name, function, stage } in &self.externs {
            if let Some(stage) = stage {
                stages.insert(name.clone(), as_extern_stage(stage.clone()));
            } else {
                functions.insert(name.clone(), function.expose_provenance());
            }
        }
        let guarded = || engine::with_extern_stages(stages, || engine::without_panic(work));
        // SAFETY: the program vouches for its handlers and functions.
        unsafe { engine::with_handlers(self.handlers, || engine::with_functions(functions, guarded)) }
    }

    /// The target that is meant, on which the pipeline can ask for the user context.
    fn target_for(&self, pipeline: &Pipeline) -> Result<Target> {
        let target = pipeline.use_target(target::specified(Some(&self.target)))?;
        Ok(target.with(Feature::UserContext))
    }

    /// Compiles if need be, and gives the inputs that the program's buffers are bound to, as they are now.
    fn prepare(&self, pipeline: &Pipeline, caller: Program<'_>) -> Result<(Target, Vec<Binding>)> {
        let target = self.target_for(pipeline)?;
        if !pipeline.is_compiled_for(&target) {
            refresh(&pipeline.inputs()?, None)?;
        }
        let program = pipeline.program(&target, caller)?;
        caller.begin_run();
        Ok((target.clone(), refresh(program.inputs(), Some(&target))?))
    }
}

fn end_run(inputs: &[Binding], target: &Target) -> Result<()> {
    inputs.iter().try_for_each(|input| input.loan.end_run(&input.view, &input.handle.view(), target, false))
}

/// The buffers that a run writes, or that are only asked about.
struct Outputs {
    loans: Vec<Loan>,
    views: Vec<Arc<View>>,
    buffers: Vec<front::Buffer>,
}

impl Outputs {
    fn new(loans: Vec<Loan>, target: &Target) -> Result<Self> {
        let views = loans.iter().map(|loan| loan.view_for_run(Some(target))).collect::<Result<Vec<_>>>()?;
        let buffers = views.iter().map(|view| runtime::Buffer::from(view.clone()).into()).collect();
        Ok(Self { loans, views, buffers })
    }

    fn buffers(&self) -> Vec<&front::Buffer> {
        self.buffers.iter().collect()
    }

    fn end_run(&self, target: &Target, were_written: bool) -> Result<()> {
        for ((loan, view), buffer) in self.loans.iter().zip(&self.views).zip(&self.buffers) {
            loan.end_run(view, &buffer.handle().view(), target, were_written)?;
        }
        Ok(())
    }
}

/// A callable in the place of a C function with Halide's convention. A user context before its arguments is passed on.
fn as_extern_stage(callable: Callable) -> ExternStage {
    Arc::new(move |types, slots| {
        let skipped = slots.len().saturating_sub(callable.argument_count());
        let user_context = slots[..skipped].first().map_or(0, |slot| *slot as usize);
        let handlers = Handlers { user_context: std::ptr::with_exposed_provenance_mut(user_context), ..Handlers::NONE };
        let work = || engine::without_panic(|| call_with_slots(&callable, &types[skipped..], &slots[skipped..]));
        // SAFETY: there are no handlers to vouch for.
        match unsafe { engine::with_handlers(handlers, work) } {
            Ok(()) => 0,
            Err(error) => {
                eprintln!("Error: {error}");
                -1
            }
        }
    })
}

fn call_with_slots(callable: &front::Callable, types: &[Type], slots: &[u64]) -> Result<()> {
    let mut given = Vec::new();
    for (position, (&ty, &slot)) in types.iter().zip(slots).enumerate() {
        if matches!(callable.0.parameters().get(position), Some(engine::Parameter::Scalar(_))) {
            given.push(Given::Scalar(Value::from_slot(ty, slot)));
        } else if ty == Type::HANDLE {
            let description: *mut RawBuffer = std::ptr::with_exposed_provenance_mut(slot as usize);
            let loan = RawLoan { description, owner: std::ptr::null_mut(), is_private: None, release: None };
            // SAFETY: an extern stage is given descriptions that live until it returns.
            given.push(Given::Buffer(unsafe { Loan::from_c(loan)? }));
        } else {
            return Err(error!(Argument, "a pipeline that is an extern stage was given a {ty} for a buffer"));
        }
    }
    call(callable, &given, &Nobody)
}

/// The caller of a pipeline that another pipeline calls.
struct Nobody;

impl front::Caller for &Nobody {
    fn location(self) -> kallitype_ir::Location {
        kallitype_ir::Location { file: "<an extern stage>".into(), line: 0 }
    }

    fn warn(self, _: &str) -> Result<()> {
        Ok(())
    }
}

fn call(callable: &front::Callable, given: &[Given], caller: impl front::Caller) -> Result<()> {
    let program = callable.0.program();
    let target = program.executable().target();
    let embedded: Vec<_> = program.inputs().iter().filter(|input| input.is_embedded()).cloned().collect();
    let embedded = refresh(&embedded, Some(target))?;
    let mut arguments = Vec::new();
    let mut lent = Vec::new();
    for (position, argument) in given.iter().enumerate() {
        arguments.push(match argument {
            Given::Scalar(value) => Argument::Scalar(*value),
            Given::Buffer(loan) => {
                let name = || callable.names().get(position).map_or("an argument".into(), ToString::to_string);
                let view = loan
                    .view_for_run(Some(target))
                    .map_err(|error| error!(Argument, "{}: {}", name(), error.message))?;
                lent.push((position, loan, view.clone(), runtime::Buffer::from(view.clone())));
                Argument::Buffer(view)
            }
        });
    }
    let outcome = callable.call(&arguments, || lent.iter().map(|(.., handle)| handle.clone()).collect(), caller);
    let is_query = lent.iter().any(|(_, _, view, _)| !view.is_allocated());
    for (position, loan, view, handle) in &lent {
        loan.end_run(view, &handle.view(), target, !is_query && *position >= callable.0.parameters().len())?;
    }
    end_run(&embedded, target)?;
    outcome
}

functions!(
    fn kallitype_compile(caller: Program, pipeline: Pipeline, setup: Setup) -> Result<()> {
        refresh(&pipeline.inputs()?, None)?;
        setup.apply(|| pipeline.program(&setup.target_for(&pipeline)?, caller).map(drop))
    }

    /// The target of a run that names none.
    fn kallitype_last_target(_: Program, pipeline: Pipeline) -> Result<Target> {
        pipeline.use_target(None)
    }

    /// Computes each output from zero up to `sizes`, into new buffers.
    fn kallitype_realize(caller: Program, pipeline: Pipeline, setup: Setup, sizes: Vec<i32>) -> Result<Vec<Buffer>> {
        setup.apply(|| {
            let (target, inputs) = setup.prepare(&pipeline, caller)?;
            let results = pipeline.realize(&sizes, Some(&target), caller);
            end_run(&inputs, &target)?;
            Ok(results?.into_iter().map(|result| Arc::new(result.into())).collect())
        })
    }

    /// If any buffer has no memory, nothing is computed, and each such one takes the shape that it needs.
    fn kallitype_fill(caller: Program, pipeline: Pipeline, setup: Setup, outputs: Vec<Loan>) -> Result<()> {
        setup.apply(|| {
            let (target, inputs) = setup.prepare(&pipeline, caller)?;
            let outputs = Outputs::new(outputs, &target)?;
            let outcome = pipeline.fill(&outputs.buffers(), Some(&target), caller);
            let mut views = inputs.iter().map(|input| &input.view).chain(&outputs.views);
            outputs.end_run(&target, views.all(|view| view.is_allocated()))?;
            end_run(&inputs, &target)?;
            outcome
        })
    }

    /// Binds each unbound input to a new buffer, as large as `outputs` need, or if there are none outputs of `sizes`.
    fn kallitype_infer_input_bounds(
        caller: Program,
        pipeline: Pipeline,
        setup: Setup,
        outputs: Vec<Loan>,
        sizes: Vec<i32>,
    ) -> Result<()> {
        setup.apply(|| {
            let (target, _) = setup.prepare(&pipeline, caller)?;
            let outputs = Outputs::new(outputs, &target)?;
            let buffers = outputs.buffers();
            let destination =
                if buffers.is_empty() { Destination::Sizes(&sizes) } else { Destination::Buffers(&buffers) };
            pipeline.infer_input_bounds(destination, Some(&target), caller)?;
            outputs.end_run(&target, false)
        })
    }

    /// It takes `arguments`, and then the outputs.
    fn kallitype_new_callable(
        caller: Program,
        pipeline: Pipeline,
        setup: Setup,
        arguments: Vec<Parameter>,
    ) -> Result<Callable> {
        refresh(&pipeline.inputs()?, None)?;
        let target = target::or_jit(Some(&setup.target))?.with(Feature::UserContext);
        setup.apply(|| front::Callable::new(&pipeline, &arguments, Some(&target), caller).map(Arc::new))
    }

    /// The setup's target has no bearing on it.
    fn kallitype_call(caller: Program, callable: Callable, setup: Setup, arguments: Vec<Given>) -> Result<()> {
        caller.begin_run();
        setup.apply(|| call(&callable, &arguments, caller))
    }

    fn kallitype_set_memoization_limit(_: Program, bytes: u64) -> () {
        engine::set_memoization_limit(bytes as usize);
    }

    fn kallitype_evict_memoized(_: Program, key: u64) -> () {
        engine::evict_memoized(key);
    }

    fn kallitype_release_cached_memory(_: Program) -> () {
        engine::release_cached_memory();
    }

    fn kallitype_thread_count(_: Program) -> usize {
        runtime::thread_count()
    }

    /// Zero stands for the default.
    fn kallitype_set_thread_count(_: Program, count: usize) -> Result<()> {
        runtime::set_thread_count(count).lift()
    }
);
