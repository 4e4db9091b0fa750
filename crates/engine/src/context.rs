//! The other side of the calling convention in [`kallitype_ir::Module`]: what generated code calls while it runs.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use kallitype_ir::{Array, Error, Field, Module, Probe, Result, Service, Stmt, Type, Value, error, interrupt};
use kallitype_runtime::{Access, Buffer, Dim, Dims, Scratch, View, parallel_for};
use smallvec::SmallVec;

use crate::admit::title;
use crate::backend::Code;
use crate::convert::without_panic;
use crate::memoize::Digests;
use crate::mirror::{Mirror, Mirrors};
use crate::profile::{Mark, Recorder};
use crate::signature::Signature;
use crate::{IntoCompilerError, element_type, print, save, ticks};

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
    /// What the profiler sees this thread doing.
    mark: Option<Mark>,
}

/// What the threads of a call share.
struct Call<'a> {
    module: &'a Module,
    signature: &'a Signature,
    code: &'a Code,
    slots: &'a [u64],
    views: &'a [Arc<View>],
    mirrors: Mirrors<'a>,
    digests: Digests<'a>,
    recorder: Option<&'a Recorder>,
    /// The first failure.
    error: OnceLock<Error>,
}

/// # Safety
/// `code` was compiled from the signature's module, whose demands `slots` meets. The addresses in it are those of `views`.
pub(crate) unsafe fn run(
    signature: &Signature,
    code: &Code,
    slots: &[u64],
    views: &[Arc<View>],
    recorder: Option<&Recorder>,
) -> Result<()> {
    let module = &signature.module;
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
        error: OnceLock::new(),
    };
    // SAFETY: the caller vouches for the slots, and this is the context that the code expects.
    let status = unsafe { code.host.entry()(std::ptr::from_mut(&mut Context::new(&call)).cast(), slots.as_ptr()) };
    if status != 0 {
        call.mirrors.discard_junk();
    }
    for &index in code.host_buffers.iter().filter(|index| module.buffers[**index].is_output) {
        views[index].end_host_write().about(title(&module.buffers[index]))?;
    }
    match call.error.into_inner() {
        Some(error) => Err(error),
        None if status == 0 => Ok(()),
        None => Err(error!(Internal, "the pipeline failed with status {status} and gave no reason")),
    }
}

impl<'c, 'a> Context<'c, 'a> {
    fn new(call: &'c Call<'a>) -> Self {
        Self {
            request,
            allocate,
            free,
            parallel_for: share_loop,
            poll,
            ticks: &ticks::TICKS,
            seen_ticks: ticks::now(),
            call,
            scratch: Scratch::default(),
            mark: None,
        }
    }

    /// What an outer loop of generated code does on each turn.
    #[inline]
    fn may_go_on(&mut self) -> bool {
        self.ticks.load(Ordering::Relaxed) == self.seen_ticks || poll(self) == 0
    }
}

impl Call<'_> {
    /// What `work` gives, or nothing once its error is recorded.
    fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        without_panic(work).map_err(|error| self.error.set(error)).ok()
    }
}

/// Fails if the thread that made the call is to stop. Other threads learn of that, or of any failure, from the call.
#[cold]
extern "C" fn poll(context: &mut Context<'_, '_>) -> i32 {
    context.seen_ticks = ticks::now();
    context.call.attempt(interrupt::check);
    if context.call.error.get().is_some() { FAILED } else { 0 }
}

extern "C" fn allocate(context: &mut Context<'_, '_>, bytes: u64, symbol: u64) -> *mut u8 {
    let Context { call, scratch, .. } = context;
    let explain = |error: kallitype_runtime::Error| {
        let mut name = "an intermediate";
        Stmt::visit_all(&call.module.body, &mut |stmt| match stmt {
            Stmt::Allocate(allocation) if allocation.buffer.id() == symbol => name = allocation.buffer.name(),
            _ => {}
        });
        let cause = if bytes == u64::MAX { "out of memory: its size overflows".into() } else { error.message };
        error!(Run, "{name}: {cause}; compute it in smaller pieces, or bound the coordinates it is called at")
    };
    call.attempt(|| scratch.allocate(bytes).map_err(explain)).unwrap_or(std::ptr::null_mut())
}

extern "C" fn free(context: &mut Context<'_, '_>, start: *mut u8) {
    context.scratch.free(start);
}

unsafe extern "C" fn share_loop(
    context: &mut Context<'_, '_>,
    task: Task,
    begin: i64,
    end: i64,
    closure: *const c_void,
) -> i32 {
    if !context.may_go_on() {
        return FAILED;
    }
    let (call, closure) = (context.call, closure.expose_provenance());
    // The code marks its Func again after the loop.
    context.mark.iter().for_each(Mark::clear);
    let succeeded = parallel_for(begin, end, &|mut indices| {
        let mut context = Context::new(call);
        let closure = std::ptr::with_exposed_provenance(closure);
        // SAFETY: the task came with this closure, which lives until the loop returns.
        indices.all(|index| context.may_go_on() && unsafe { task(&mut context, index, closure) } == 0)
    });
    if succeeded { 0 } else { FAILED }
}

unsafe extern "C" fn request(context: &mut Context<'_, '_>, service: u32, slots: *mut u64) -> i32 {
    if !context.may_go_on() {
        return FAILED;
    }
    let call = context.call;
    // SAFETY: generated code passes what the service's description says.
    call.attempt(|| unsafe { call.serve(service as usize, Exchange::new(slots), &mut context.mark) })
        .map_or(FAILED, |()| 0)
}

/// The slots of a request: its arguments are read in turn, and then its results are written over them.
pub(crate) struct Exchange {
    slots: *mut u64,
    read: usize,
}

impl Exchange {
    /// # Safety
    /// There are as many slots as will be read, and as will be written.
    pub unsafe fn new(slots: *mut u64) -> Self {
        Self { slots, read: 0 }
    }

    pub fn next(&mut self) -> u64 {
        self.read += 1;
        // SAFETY: by the contract of `new`.
        unsafe { self.slots.add(self.read - 1).read() }
    }

    pub fn integer(&mut self) -> i64 {
        self.next() as i64
    }

    pub fn values(&mut self, types: &[Type]) -> impl Iterator<Item = Value> {
        types.iter().map(|ty| Value::from_slot(*ty, self.next()))
    }

    /// An array of the pipeline's, as a view that does not own its memory.
    ///
    /// # Safety
    /// The next arguments are such an array, which outlives the view.
    pub unsafe fn array(&mut self, array: Array) -> Result<Arc<View>> {
        let (buffer, offset, dims) = self.layout(array)?;
        let first = std::ptr::with_exposed_provenance_mut(buffer.wrapping_add(offset) as usize);
        // SAFETY: by this function's contract.
        Ok(unsafe { Buffer::from_raw(first, element_type(array.ty), &dims, !array.written, None) }.lift()?.view())
    }

    /// An array's buffer, the offset in bytes of its first element, and its shape.
    pub fn layout(&mut self, Array { ty, rank, .. }: Array) -> Result<(u64, u64, Dims)> {
        let (buffer, offset) = (self.next(), self.next().wrapping_mul(ty.bytes() as u64));
        let strides: SmallVec<[i64; 8]> = (0..rank).map(|_| self.integer()).collect();
        let dims = strides.into_iter().map(|stride| Ok(Dim { stride, ..self.range()? })).collect::<Result<Dims>>()?;
        Ok((buffer, offset, dims))
    }

    /// A min and an extent.
    pub fn range(&mut self) -> Result<Dim> {
        let (min, extent) = (self.integer(), self.integer().max(0));
        match (min.try_into(), extent.try_into()) {
            (Ok(min), Ok(extent)) => Ok(Dim { min, extent, stride: 0 }),
            _ => Err(error!(Run, "{extent} coordinates from {min} overflow 32 bits")),
        }
    }

    pub fn reply(self, results: impl IntoIterator<Item = u64>) {
        for (position, result) in results.into_iter().enumerate() {
            // SAFETY: by the contract of `new`.
            unsafe { self.slots.add(position).write(result) };
        }
    }
}

/// The error that a [`Service::Fail`] stands for.
pub(crate) fn failure(service: &Service, shown: impl Iterator<Item = Value>) -> Error {
    match service {
        Service::Fail { kind, message, location, .. } => {
            Error { kind: *kind, message: Value::format(message, shown), location: location.clone() }
        }
        _ => error!(Internal, "a check names a service that is no failure"),
    }
}

impl Call<'_> {
    /// # Safety
    /// The arguments are those that the service describes.
    unsafe fn serve(&self, position: usize, mut args: Exchange, mark: &mut Option<Mark>) -> Result<()> {
        match &self.module.services[position] {
            service @ Service::Fail { types, .. } => return Err(failure(service, args.values(types))),
            Service::Print { message, types } => print::print_line(Value::format(message, args.values(types))),
            Service::MirrorArgument { buffer, overwritten, .. } => {
                let view = &self.views[*buffer];
                let stride = |dim| self.slots[self.signature.field_slot(*buffer, dim, Field::Stride)] as i64;
                let strides = (0..view.dims().len()).map(stride).collect();
                let mirror = Mirror::of_argument(&self.module.buffers[*buffer], view, strides, *overwritten);
                args.reply([self.mirrors.keep(mirror)]);
            }
            Service::Mirror { label, ty, rank, on_host } => {
                let host = on_host.then(|| std::ptr::with_exposed_provenance_mut(args.next() as usize));
                let extents = (0..*rank).map(|_| args.integer());
                // SAFETY: the host's memory is that of an allocation with these extents, which outlives the mirror.
                let mirror =
                    unsafe { Mirror::of_intermediate(label, *ty, extents, host, self.code.gpu.is_one_device())? };
                args.reply([self.mirrors.keep(mirror)]);
            }
            Service::DropMirror => self.mirrors.release(args.next()),
            Service::UseOnHost { write } => {
                self.lap(Recorder::end_host_work)?;
                // SAFETY: the argument is a live mirror.
                unsafe { Mirror::from_handle(args.next()) }.on_host(*write)?;
                self.lap(Recorder::end_copies)?;
            }
            Service::Launch { forms } => {
                self.lap(Recorder::end_host_work)?;
                let staged = || self.lap(Recorder::end_copies);
                // SAFETY: by this function's contract.
                unsafe { self.code.gpu.launch(self.module, forms, &self.mirrors, args, staged)? };
                self.lap(|recorder| recorder.end_kernel(mark.as_ref()))?;
            }
            Service::Recall { keys, inputs, arrays } => {
                let inputs = inputs.iter().map(|&input| self.digests.get(input));
                // SAFETY: by this function's contract.
                unsafe { self.code.memoized.recall(position, *keys, inputs, arrays, args)? };
            }
            // SAFETY: by this function's contract.
            Service::Remember { arrays, evictable } => unsafe {
                self.code.memoized.remember(arrays, *evictable, args)?
            },
            // SAFETY: by this function's contract; whoever defined the stage vouched for the function.
            Service::Extern { device, .. } => unsafe {
                let work = device.map(|api| self.mirrors.begin_work(self.code.gpu.device(api)));
                self.signature.externs.call(self.module, position, work, args)?
            },
            // SAFETY: by this function's contract.
            Service::Save { path, array } => save::save(path, &*unsafe { args.array(*array)? })?,
            Service::Profile(probe) => {
                let recorder = self.recorder.ok_or_else(|| error!(Internal, "profiled code has no recorder"))?;
                match probe {
                    Probe::Mark { .. } => args.reply([mark.get_or_insert_with(|| recorder.mark()).handle()]),
                    Probe::Step { func } => recorder.begin_step(*func),
                    Probe::Hold { func } => recorder.hold(*func, args.integer()),
                }
            }
        }
        Ok(())
    }

    /// If the call is profiled, waits for the devices and then has `end` account for the time since the last lap.
    fn lap(&self, end: impl FnOnce(&Recorder)) -> Result<()> {
        self.recorder.map_or(Ok(()), |recorder| self.code.gpu.synchronize().map(|()| end(recorder)))
    }
}
