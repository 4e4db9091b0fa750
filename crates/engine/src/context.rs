//! The other side of the calling convention in [`kallitype_ir::Module`]: what generated code calls while it runs.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use kallitype_ir::{Error, Module, Result, Stmt, error, interrupt};
use kallitype_runtime::{Access, Scratch, View, parallel_for};

use crate::admit::title;
use crate::call::{Activity, Call};
use crate::code::Code;
use crate::convert::IntoCompilerError;
use crate::exchange::Exchange;
use crate::handlers::{HandledMemory, Handlers};
use crate::memoize::Digests;
use crate::mirror::Mirrors;
use crate::recorder::Recorder;
use crate::signature::Signature;
use crate::ticks;
use crate::trace::OpenEvents;

const SUCCEEDED: i32 = 0;

const FAILED: i32 = -1;

type Task = unsafe extern "C" fn(*mut Context<'_, '_>, i64, *const c_void) -> i32;

/// One thread's part in a call. Generated code knows the fields that come before `call`.
#[repr(C)]
struct Context<'c, 'a> {
    request: unsafe extern "C" fn(&mut Context<'_, '_>, u32, *mut u64) -> i32,
    allocate: extern "C" fn(&mut Context<'_, '_>, u64, u64) -> *mut u8,
    free: extern "C" fn(&mut Context<'_, '_>, *mut u8),
    parallel_for: unsafe extern "C" fn(&mut Context<'_, '_>, Task, i64, i64, *const c_void) -> i32,
    poll: extern "C" fn(&mut Context<'_, '_>) -> i32,
    ticks: &'static AtomicU32,
    seen_ticks: u32,
    call: &'c Call<'a>,
    scratch: Scratch,
    handled_memory: HandledMemory<'c>,
    activity: Activity<'a>,
}

/// Enters the code, and gives the first failure of any of its threads.
///
/// # Safety
/// `code` was compiled from the signature's module, whose demands `slots` meets. The addresses in it are those of `views`.
pub(crate) unsafe fn run(
    signature: &Signature,
    code: &Code,
    slots: &[u64],
    views: &[Arc<View>],
    recorder: Option<&Recorder>,
) -> Result<()> {
    let module = &*signature.module;
    for &index in &code.host_buffers {
        let buffer = &module.buffers[index];
        views[index].on_host(if buffer.is_output { Access::Write } else { Access::Read }).about(title(buffer))?;
    }
    let call = Call {
        module,
        signature,
        code,
        slots,
        views,
        mirrors: Mirrors::default(),
        digests: Digests::of(views),
        recorder,
        handlers: Handlers::current(),
        first_error: OnceLock::new(),
    };
    // SAFETY: the caller vouches for the slots, and this is the context that the code expects.
    let status = unsafe { code.host.entry()(std::ptr::from_mut(&mut Context::new(&call)).cast(), slots.as_ptr()) };
    if status != SUCCEEDED {
        call.mirrors.discard_junk();
    }
    for &index in code.host_buffers.iter().filter(|index| module.buffers[**index].is_output) {
        views[index].end_host_write().about(title(&module.buffers[index]))?;
    }
    match call.first_error.into_inner() {
        Some(error) => Err(error),
        None if status == SUCCEEDED => Ok(()),
        None => Err(error!(Internal, "the pipeline failed with status {status} and gave no reason")),
    }
}

impl<'c, 'a> Context<'c, 'a> {
    fn new(call: &'c Call<'a>) -> Self {
        Self {
            request,
            allocate,
            free,
            parallel_for: run_in_parallel,
            poll,
            ticks: &ticks::TICKS,
            seen_ticks: ticks::now(),
            call,
            scratch: Scratch::default(),
            handled_memory: HandledMemory::new(&call.handlers),
            activity: Activity::default(),
        }
    }

    /// The test that an outer loop of generated code makes in each iteration.
    #[inline]
    fn may_continue(&mut self) -> bool {
        self.ticks.load(Ordering::Relaxed) == self.seen_ticks || poll(self) == SUCCEEDED
    }
}

/// Fails if the thread that made the call is to stop. Other threads learn of that, or of any failure, from the call.
#[cold]
extern "C" fn poll(context: &mut Context<'_, '_>) -> i32 {
    context.seen_ticks = ticks::now();
    context.call.attempt(interrupt::check);
    if context.call.first_error.get().is_some() { FAILED } else { SUCCEEDED }
}

extern "C" fn allocate(context: &mut Context<'_, '_>, bytes: u64, symbol_id: u64) -> *mut u8 {
    let Context { call, scratch, handled_memory, .. } = context;
    let explain = |error: Error| {
        let name = allocation_name(call.module, symbol_id);
        let cause = if bytes == u64::MAX { "out of memory: its size overflows".into() } else { error.message };
        error!(Run, "{name}: {cause}; compute it in smaller pieces, or bound the coordinates it is called at")
    };
    let mut allocate = || handled_memory.allocate(bytes).unwrap_or_else(|| scratch.allocate(bytes).lift());
    call.attempt(|| allocate().map_err(explain)).unwrap_or(std::ptr::null_mut())
}

fn allocation_name(module: &Module, symbol_id: u64) -> &str {
    let mut name = "an intermediate";
    Stmt::visit_all(&module.body, &mut |stmt| {
        if let Stmt::Allocate(allocation) = stmt
            && allocation.buffer.id() == symbol_id
        {
            name = allocation.buffer.name();
        }
    });
    name
}

extern "C" fn free(context: &mut Context<'_, '_>, start: *mut u8) {
    context.scratch.free(start);
    context.handled_memory.free(start);
}

unsafe extern "C" fn run_in_parallel(
    context: &mut Context<'_, '_>,
    task: Task,
    begin: i64,
    end: i64,
    closure: *const c_void,
) -> i32 {
    if !context.may_continue() {
        return FAILED;
    }
    // The code marks its Func again after the loop.
    if let Some(mark) = &context.activity.mark {
        mark.clear();
    }
    let iterations =
        Iterations { call: context.call, events: &context.activity.events, task, closure: closure.expose_provenance() };
    let handlers = &context.call.handlers;
    let succeeded = if handlers.do_par_for.is_some() || handlers.do_task.is_some() {
        context.call.attempt(|| iterations.run_by_handlers(begin, end)).is_some()
    } else {
        parallel_for(begin, end, &|indices| iterations.run(indices))
    };
    if succeeded { SUCCEEDED } else { FAILED }
}

/// The body of a parallel loop that is running.
struct Iterations<'c, 'a> {
    call: &'c Call<'a>,
    events: &'c OpenEvents<'a>,
    task: Task,
    closure: usize,
}

impl Iterations<'_, '_> {
    /// Whether all succeeded.
    #[inline]
    fn run(&self, mut indices: impl Iterator<Item = i64>) -> bool {
        let mut context = Context::new(self.call);
        context.activity.events.clone_from(self.events);
        let closure = std::ptr::with_exposed_provenance(self.closure);
        // SAFETY: the task came with this closure, which lives until the loop returns.
        indices.all(|index| context.may_continue() && unsafe { (self.task)(&mut context, index, closure) } == SUCCEEDED)
    }

    #[cold]
    fn run_by_handlers(&self, begin: i64, end: i64) -> Result<()> {
        unsafe extern "C" fn run_one(_: *mut c_void, index: c_int, iterations: *mut u8) -> c_int {
            // SAFETY: a handler passes on the closure that it was given, which is `self` below.
            let iterations = unsafe { &*iterations.cast::<Iterations<'_, '_>>() };
            if iterations.run(std::iter::once(index.into())) { SUCCEEDED } else { FAILED }
        }
        let (Ok(first), Ok(count)) = (c_int::try_from(begin), c_int::try_from((end - begin).max(0))) else {
            return Err(error!(Limit, "a parallel loop from {begin} to {end} is past the 32 bits of a handler"));
        };
        let handlers = &self.call.handlers;
        let closure = || std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: by the contract of `with_handlers`.
        let status = unsafe {
            match (handlers.do_par_for, handlers.do_task) {
                (Some(do_par_for), _) => do_par_for(handlers.user_context(), run_one, first, count, closure()),
                (None, Some(do_task)) => {
                    let run = |index| do_task(handlers.user_context(), run_one, index as c_int, closure());
                    let succeeded =
                        parallel_for(begin, end, &|mut indices| indices.all(|index| run(index) == SUCCEEDED));
                    if succeeded { SUCCEEDED } else { FAILED }
                }
                (None, None) => SUCCEEDED,
            }
        };
        if status == SUCCEEDED { Ok(()) } else { Err(error!(Run, "a parallel loop gave the error code {status}")) }
    }
}

unsafe extern "C" fn request(context: &mut Context<'_, '_>, service: u32, slots: *mut u64) -> i32 {
    if !context.may_continue() {
        return FAILED;
    }
    let call = context.call;
    // SAFETY: generated code passes what the service's description says.
    let served = call.attempt(|| unsafe { call.serve(service as usize, Exchange::new(slots), &mut context.activity) });
    if served.is_some() { SUCCEEDED } else { FAILED }
}
