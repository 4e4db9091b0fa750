//! What the threads of one call share, and the requests that its code makes of that.

use std::sync::{Arc, OnceLock};

use kallitype_compile::without_panic;
use kallitype_ir::{Error, Field, Module, Probe, Result, Service, Value, error};
use kallitype_runtime::View;

use crate::code::Code;
use crate::exchange::Exchange;
use crate::handlers::Handlers;
use crate::memoize::Digests;
use crate::mirror::{Mirror, Mirrors};
use crate::print::print_line;
use crate::recorder::{Mark, Recorder};
use crate::save::save;
use crate::signature::{Signature, failure};
use crate::trace::OpenEvents;

pub(crate) struct Call<'a> {
    pub module: &'a Module,
    pub signature: &'a Signature,
    pub code: &'a Code,
    pub slots: &'a [u64],
    pub views: &'a [Arc<View>],
    pub mirrors: Mirrors<'a>,
    pub digests: Digests<'a>,
    pub recorder: Option<&'a Recorder>,
    pub handlers: Handlers,
    pub first_error: OnceLock<Error>,
}

/// What one thread of a call is in the middle of.
#[derive(Default)]
pub(crate) struct Activity<'a> {
    /// What the profiler sees.
    pub mark: Option<Mark>,
    pub events: OpenEvents<'a>,
}

impl<'a> Call<'a> {
    /// Serves a thread's request for the service at `position`.
    ///
    /// # Safety
    /// The arguments are those that the service describes.
    pub unsafe fn serve(&self, position: usize, mut args: Exchange, activity: &mut Activity<'a>) -> Result<()> {
        let Activity { mark, events } = activity;
        let kernels = &self.code.kernels;
        match &self.module.services[position] {
            service @ Service::Fail { types, .. } => return Err(failure(service, args.values(types))),
            Service::Print { message, types, event } => {
                let shown: Vec<Value> = args.values(types).collect();
                if let Some((event, trace)) = event.as_ref().zip(self.handlers.trace) {
                    // SAFETY: by the contract of `with_handlers`.
                    events.report(event, &shown, |raw| unsafe { trace(self.handlers.user_context, raw) });
                } else {
                    let line = Value::format(message, shown);
                    if !self.handlers.print_line(&line) {
                        print_line(line);
                    }
                }
            }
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
                let mirror = unsafe { Mirror::of_intermediate(label, *ty, extents, host, kernels.is_one_device())? };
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
                let after_copies = || self.lap(Recorder::end_copies);
                // SAFETY: by this function's contract.
                unsafe { kernels.launch(self.module, forms, &self.mirrors, args, after_copies)? };
                self.lap(|recorder| recorder.end_kernel(mark.as_ref()))?;
            }
            Service::Recall { keys, inputs, arrays } => {
                let inputs = inputs.iter().map(|&input| self.digests.get(input));
                // SAFETY: by this function's contract.
                unsafe { self.code.memoized.recall(*keys, inputs, arrays, args)? };
            }
            Service::Remember { arrays, evictable } => {
                // SAFETY: by this function's contract.
                unsafe { self.code.memoized.remember(arrays, *evictable, args)? };
            }
            Service::Extern { device, .. } => {
                let work = device.map(|api| self.mirrors.begin_work(kernels.device(api)));
                // SAFETY: by this function's contract; whoever defined the stage vouched for the function.
                unsafe { self.signature.externs.call(self.module, position, work, args)? };
            }
            Service::Save { path, array } => {
                // SAFETY: by this function's contract.
                let view = unsafe { args.array(*array)? };
                save(path, &view)?;
            }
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

    /// What `work` gives, or nothing once its error is recorded.
    pub fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        match without_panic(work) {
            Ok(value) => Some(value),
            Err(error) => {
                self.first_error.get_or_init(|| error);
                None
            }
        }
    }

    /// If the call is profiled, waits for the devices and then has `account` book the time since the last lap.
    fn lap(&self, account: impl FnOnce(&Recorder)) -> Result<()> {
        if let Some(recorder) = self.recorder {
            self.code.kernels.synchronize()?;
            account(recorder);
        }
        Ok(())
    }
}
