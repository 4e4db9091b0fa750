//! The threads that LLVM compiles on.
//!
//! LLVM cannot be stopped half way. So a caller that is interrupted leaves its threads behind, and they free what they
//! hold when they finish.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};

use kallitype_ir::{Result, error, interrupt};

/// LLVM recurses along chains of instructions. Only the pages that it touches cost memory.
const STACK_BYTES: usize = 256 << 20;

/// How many jobs have begun and not ended.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// Runs each job on a thread of its own.
pub fn run_all<T: Send + 'static>(jobs: Vec<impl FnOnce() -> Result<T> + Send + 'static>) -> Result<Vec<T>> {
    // Nothing is sent. The channel closes when the last job ends, however it does.
    let (sender, receiver) = channel::<()>();
    let mut threads = Vec::new();
    for job in jobs {
        let held = (sender.clone(), Running::begin());
        let run = move || {
            let _held = held;
            job()
        };
        threads.push(std::thread::Builder::new().name("kallitype-llvm".into()).stack_size(STACK_BYTES).spawn(run));
    }
    drop(sender);
    while receiver.recv_timeout(interrupt::INTERVAL) == Err(RecvTimeoutError::Timeout) {
        interrupt::check().inspect_err(|_| guard_exit())?;
    }
    let mut results = Vec::new();
    for thread in threads {
        let thread = thread.map_err(|cause| error!(Limit, "cannot start a thread to compile on: {cause}"))?;
        results.push(thread.join().map_err(|_| error!(Internal, "a compiling thread panicked"))??);
    }
    Ok(results)
}

struct Running;

impl Running {
    fn begin() -> Self {
        RUNNING.fetch_add(1, Ordering::Relaxed);
        Self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, Ordering::Release);
    }
}

/// `exit` would destroy LLVM's tables under a thread that was left behind. Handlers run newest first, so this one
/// comes before LLVM's, and ends the process there with the status that it was given.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn guard_exit() {
    use std::ffi::{c_int, c_void};

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn leave(status: c_int, process: *mut c_void) {
        // A child of `fork` inherits the count, but not the threads.
        if process.addr() == std::process::id() as usize && RUNNING.load(Ordering::Acquire) > 0 {
            // SAFETY: a null stream stands for all of them, and the process is exiting already.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(status);
            }
        }
    }
    // SAFETY: the handler does not read through its argument.
    unsafe { on_exit(leave, std::ptr::without_provenance_mut(std::process::id() as usize)) };
}

/// Where no handler learns the status of an exit, no thread is left behind.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn guard_exit() {
    while RUNNING.load(Ordering::Acquire) > 0 {
        std::thread::sleep(interrupt::INTERVAL);
    }
}
