//! Ownership of OpenCL's objects, and its error codes as ours.

use std::ffi::c_void;

use cl3::error_codes::{self as code, error_text};
use kallitype_runtime::{Result, failure};

/// One reference to an object, released when dropped. OpenCL keeps what queued work still needs.
pub struct Object {
    pub raw: *mut c_void,
    release: unsafe fn(*mut c_void) -> Result<(), i32>,
}

// SAFETY: every OpenCL call may be made from any thread, and at once, but for setting a kernel's arguments, which is
// done under a lock.
unsafe impl Send for Object {}
// SAFETY: as above.
unsafe impl Sync for Object {}

impl Object {
    /// # Safety
    /// `raw` is a reference that the caller owns, and `release` is for its kind.
    pub unsafe fn new(raw: *mut c_void, release: unsafe fn(*mut c_void) -> Result<(), i32>) -> Self {
        Self { raw, release }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: promised to `new`. A failure leaves nothing to do.
        let _ = unsafe { (self.release)(self.raw) };
    }
}

pub const ALLOCATING: &str = "allocating";

pub trait Checked<T> {
    fn checked(self, doing: &str) -> Result<T>;
}

impl<T> Checked<T> for Result<T, i32> {
    fn checked(self, doing: &str) -> Result<T> {
        self.map_err(|status| match (status, error_text(status)) {
            (code::CL_MEM_OBJECT_ALLOCATION_FAILURE | code::CL_OUT_OF_HOST_MEMORY | code::CL_OUT_OF_RESOURCES, text)
                if status != code::CL_OUT_OF_RESOURCES || doing == ALLOCATING => {
                failure!(OutOfMemory, "OpenCL ran out of memory while {doing} ({text})")
            }
            (code::CL_OUT_OF_RESOURCES | code::CL_INVALID_WORK_GROUP_SIZE, text) => failure!(
                Limit,
                "OpenCL ran out of resources while {doing} ({text}); use fewer threads in a block, or less shared memory"
            ),
            (_, text) => failure!(Device, "OpenCL failed while {doing}: {text} ({status})"),
        })
    }
}
