//! Recording work in a CUDA graph that another library is capturing.
//!
//! While a thread records, its launches, allocations and frees go to the capturing stream. So the graph owns its
//! intermediates, and shares nothing with the work on Kallitype's own stream.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Mutex;

use kallitype_runtime::{Owner, Result, lock};

use crate::api::{Handle, call};
use crate::queue::{Queue, while_recording};

/// What graphs have let go of. The driver says so on a thread that may not call it, which dropping these would.
static RELEASED: Mutex<Vec<Owner>> = Mutex::new(Vec::new());

/// # Safety
/// `stream` is alive.
pub unsafe fn is_capturing(queue: Queue, stream: Handle) -> Result<bool> {
    let mut status = 0;
    // SAFETY: the caller vouches for the stream, and the pointer is to a local.
    queue.enter(|api| unsafe { call!(api.cuStreamIsCapturing(stream, &mut status)) })?;
    Ok(status != 0)
}

/// # Safety
/// `stream` is alive and capturing. `work` does not unwind.
pub unsafe fn record(queue: Queue, stream: Handle, kept: Owner, work: &mut dyn FnMut()) -> Result<()> {
    drop_released();
    // SAFETY: by the contract.
    unsafe { give_to_graph(queue, stream, kept)? };
    while_recording(stream, work);
    Ok(())
}

/// Keeps `kept` alive as long as the graph that `stream` is capturing, or anything instantiated from it.
///
/// # Safety
/// As for [`record`].
unsafe fn give_to_graph(queue: Queue, stream: Handle, kept: Owner) -> Result<()> {
    const NO_DESTRUCTOR_SYNC: u32 = 1;
    const MOVE_REFERENCE: u32 = 1;
    let mut status = 0;
    let mut graph = Handle::NULL;
    let mut object = Handle::NULL;
    // SAFETY: the pointers are to locals or optional, and `release` is given the box that it expects.
    queue.enter(|api| unsafe {
        call!(api.cuStreamGetCaptureInfo_v2(stream, &mut status, null_mut(), &mut graph, null_mut(), null_mut()))?;
        let kept = Box::into_raw(Box::new(kept)).cast();
        call!(api.cuUserObjectCreate(&mut object, kept, release, 1, NO_DESTRUCTOR_SYNC))?;
        call!(api.cuGraphRetainUserObject(graph, object, 1, MOVE_REFERENCE))
    })
}

unsafe extern "system" fn release(kept: *mut c_void) {
    // SAFETY: the driver calls this once, with the box that `give_to_graph` made.
    let kept = unsafe { Box::from_raw(kept.cast::<Owner>()) };
    lock(&RELEASED).push(*kept);
}

pub fn drop_released() {
    // Dropping may call the driver, which may be waiting for `release`, so the lock is let go first.
    let released = std::mem::take(&mut *lock(&RELEASED));
    drop(released);
}
