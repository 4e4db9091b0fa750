//! Functions of a C or C++ program that serve a run in place of our own, with the signatures that Halide gives them.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};

use kallitype_ir::{Allocation, Result, error};

use crate::trace::{RawTraceEvent, c_text};

/// One iteration of a parallel loop. It takes the user context, the index and a closure.
pub type RawTask = unsafe extern "C" fn(*mut c_void, c_int, *mut u8) -> c_int;

/// Each function takes the user context first.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Handlers {
    pub user_context: *mut c_void,
    pub print: Option<unsafe extern "C" fn(*mut c_void, *const c_char)>,
    pub malloc: Option<unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void>,
    pub free: Option<unsafe extern "C" fn(*mut c_void, *mut c_void)>,
    pub do_task: Option<unsafe extern "C" fn(*mut c_void, RawTask, c_int, *mut u8) -> c_int>,
    pub do_par_for: Option<unsafe extern "C" fn(*mut c_void, RawTask, c_int, c_int, *mut u8) -> c_int>,
    pub trace: Option<unsafe extern "C" fn(*mut c_void, *const RawTraceEvent) -> i32>,
}

// SAFETY: whoever calls `with_handlers` vouches that any thread may call them.
unsafe impl Sync for Handlers {}

thread_local!(static CURRENT: Cell<Handlers> = const { Cell::new(Handlers::NONE) });

/// Has `handlers` serve the pipelines that `work`, which must not unwind, runs from this thread.
///
/// # Safety
/// Any thread may call them with the user context, and they do what their names say.
pub unsafe fn with_handlers<T>(handlers: Handlers, work: impl FnOnce() -> T) -> T {
    let outer = CURRENT.replace(handlers);
    let result = work();
    CURRENT.set(outer);
    result
}

impl Handlers {
    pub const NONE: Self = Self {
        user_context: std::ptr::null_mut(),
        print: None,
        malloc: None,
        free: None,
        do_task: None,
        do_par_for: None,
        trace: None,
    };

    #[inline]
    pub fn current() -> Self {
        CURRENT.get()
    }

    pub(crate) fn user_context(&self) -> *mut c_void {
        self.user_context
    }

    /// Whether there is a handler, which has then been given the line.
    pub(crate) fn print_line(&self, line: &str) -> bool {
        let Some(print) = self.print else { return false };
        // SAFETY: by the contract of `with_handlers`.
        unsafe { print(self.user_context, c_text(&format!("{line}\n")).as_ptr()) };
        true
    }
}

/// The allocations of one task that came from a handler. Dropping it frees those that are left, as after a failure.
pub(crate) struct HandledMemory<'a> {
    handlers: &'a Handlers,
    live: Vec<*mut u8>,
}

impl<'a> HandledMemory<'a> {
    pub fn new(handlers: &'a Handlers) -> Self {
        Self { handlers, live: Vec::new() }
    }

    /// Nothing if there is no handler.
    pub fn allocate(&mut self, bytes: u64) -> Option<Result<*mut u8>> {
        let malloc = self.handlers.malloc?;
        let refused = || error!(Run, "out of memory: the program's allocator has no {bytes} bytes");
        let Ok(size) = isize::try_from(bytes.max(1)) else { return Some(Err(refused())) };
        // SAFETY: by the contract of `with_handlers`.
        let block = unsafe { malloc(self.handlers.user_context, size as usize) }.cast::<u8>();
        if block.is_null() {
            return Some(Err(refused()));
        }
        self.live.push(block);
        let alignment = Allocation::ALIGNMENT as usize;
        let misaligned =
            || error!(Run, "the program's allocator must give memory that is aligned to {alignment} bytes");
        Some(if block.addr().is_multiple_of(alignment) { Ok(block) } else { Err(misaligned()) })
    }

    /// Does nothing unless `block` is one of these allocations.
    pub fn free(&mut self, block: *mut u8) {
        let Some(position) = self.live.iter().rposition(|own| *own == block) else { return };
        self.live.swap_remove(position);
        if let Some(free) = self.handlers.free {
            // SAFETY: by the contract of `with_handlers`.
            unsafe { free(self.handlers.user_context, block.cast()) };
        }
    }
}

impl Drop for HandledMemory<'_> {
    fn drop(&mut self) {
        while let Some(&block) = self.live.last() {
            self.free(block);
        }
    }
}
