//! Calls that are made while the tensors' library captures a CUDA graph. They are recorded in it, and do not run.

use std::sync::Arc;

use kallitype_engine::{self as engine, IntoCompilerError, Program, without_panic};
use kallitype_ir::{self as ir, Value, error};
use kallitype_runtime::{self as runtime, Access, Buffer, Device, Sharer, View, streams_of, strides_of};
use pyo3::prelude::*;

use crate::dlpack::lender_of;
use crate::error::Result;

pub struct Capture {
    device: Arc<dyn Device>,
    stream: u64,
}

impl Capture {
    /// The capture that a call belongs in, if all its arguments are tensors whose current stream is capturing.
    pub fn of(py: Python<'_>, arguments: &[engine::Argument]) -> Result<Option<Self>> {
        let mut capture: Option<Self> = None;
        for argument in arguments {
            let engine::Argument::Buffer(view) = argument else { continue };
            let Some(lender) = lender_of(view) else { return Ok(None) };
            let Some(stream) = lender.current_stream(py)? else { return Ok(None) };
            let belongs = match &capture {
                Some(first) => first.stream == stream,
                // SAFETY: a library keeps its current stream alive.
                None => unsafe { streams_of(lender.device())?.is_capturing(stream)? },
            };
            if !belongs {
                return Ok(None);
            }
            capture = Some(Self { device: lender.device().clone(), stream });
        }
        Ok(capture)
    }

    /// Records a run. The graph keeps the code alive, and has its own copy of each Buffer that is not a CUDA tensor.
    pub fn record(&self, program: &Arc<Program>, scalars: &[Value], views: &[Arc<View>]) -> ir::Result<()> {
        let executable = program.executable();
        if executable.module().kernels.iter().any(|kernel| kernel.api != ir::DeviceApi::Cuda) {
            return Err(error!(Argument, "a CUDA graph cannot hold stages that run on another API"));
        }
        let mut views = views.to_vec();
        let mut constants = Vec::new();
        for view in views.iter_mut().filter(|view| lender_of(view).is_none()) {
            *view = self.copy_to_device(view).lift()?;
            constants.push(view.clone());
        }
        let kept = Box::new((program.clone(), constants));
        let mut outcome = Ok(());
        let mut run = || outcome = runtime::on_this_thread(|| without_panic(|| executable.run(scalars, &views)));
        // SAFETY: this thread's library is capturing on the stream. Every view is on the device already, so the run
        // allocates only intermediates, which it frees.
        unsafe { streams_of(&self.device).lift()?.record(self.stream, kept, &mut run) }.lift()?;
        outcome
    }

    fn copy_to_device(&self, view: &View) -> runtime::Result<Arc<View>> {
        let copy = Buffer::with_dims(view.ty(), view.dims())?.view();
        copy.copy_from(view)?;
        copy.on_device(&self.device, &strides_of(copy.dims()), Access::Read)?.queued()?;
        self.device.synchronize()?;
        Ok(copy)
    }
}
