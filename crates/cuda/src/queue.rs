//! Where work goes: Kallitype's own stream, or the one that a graph is being captured on.

use std::cell::Cell;

use kallitype_runtime::{Result, failure};

use crate::api::{Api, Handle, call};

thread_local! {
    static RECORDING: Cell<Option<Handle>> = const { Cell::new(None) };
}

/// The capturing stream that this thread's work goes to, if any.
#[inline]
pub fn recording() -> Option<Handle> {
    RECORDING.get()
}

/// Runs `work`, which does not unwind, with this thread's work going to a capturing stream.
pub fn while_recording(stream: Handle, work: &mut dyn FnMut()) {
    let outer = RECORDING.replace(Some(stream));
    work();
    RECORDING.set(outer);
}

/// A device's primary context, which other CUDA libraries in the process share, and Kallitype's stream in it.
#[derive(Clone, Copy)]
pub struct Queue {
    pub api: &'static Api,
    context: Handle,
    pub stream: Handle,
}

impl Queue {
    /// Both last as long as the process.
    pub fn open(api: &'static Api, device: i32) -> Result<Self> {
        const NON_BLOCKING: u32 = 1;
        let mut context = Handle::NULL;
        let mut stream = Handle::NULL;
        // SAFETY: the pointer is to a local.
        unsafe { call!(api.cuDevicePrimaryCtxRetain(&mut context, device))? };
        // SAFETY: likewise.
        Self { api, context, stream }.enter(|api| unsafe { call!(api.cuStreamCreate(&mut stream, NON_BLOCKING)) })?;
        Ok(Self { api, context, stream })
    }

    /// Runs `work` with the context current. If the thread had another, it gets that back.
    ///
    /// By default a graph capture on any thread is spoilt by every call that allocates, frees or waits. Ours concern
    /// only our own stream and memory, so the thread is exempt from that rule meanwhile.
    #[inline]
    pub fn enter<T>(&self, work: impl FnOnce(&'static Api) -> Result<T>) -> Result<T> {
        const RELAXED: i32 = 2;
        let api = self.api;
        let mut before = Handle::NULL;
        let mut capture_mode = RELAXED;
        // SAFETY: the pointers are to locals, and the context is never released.
        unsafe {
            call!(api.cuCtxGetCurrent(&mut before))?;
            if before != self.context {
                call!(api.cuCtxSetCurrent(self.context))?;
            }
            call!(api.cuThreadExchangeStreamCaptureMode(&mut capture_mode))?;
        }
        let result = work(api);
        // SAFETY: the pointer is to a local.
        unsafe { call!(api.cuThreadExchangeStreamCaptureMode(&mut capture_mode))? };
        if before != self.context && before != Handle::NULL {
            // SAFETY: it was this thread's context a moment ago.
            unsafe { call!(api.cuCtxSetCurrent(before))? };
        }
        result
    }

    /// The stream that this thread's launches, allocations and frees go to.
    #[inline]
    pub fn target(&self) -> Handle {
        recording().unwrap_or(self.stream)
    }

    /// Refuses work in which the host takes part, if this thread is recording a graph.
    pub fn check_not_recording(&self) -> Result<()> {
        if recording().is_some() {
            return Err(failure!(
                Argument,
                "a CUDA graph cannot hold a pipeline that passes values between the host and the GPU, as a stage on \
                 the host, an extern stage or a require in a kernel does; call it outside the capture"
            ));
        }
        Ok(())
    }

    pub fn synchronize(&self) -> Result<()> {
        self.check_not_recording()?;
        // SAFETY: the stream is never destroyed.
        self.enter(|api| unsafe { call!(api.cuStreamSynchronize(self.stream)) })
    }
}
