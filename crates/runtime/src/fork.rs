//! Keeps a child of `fork` away from a driver that its parent has used.
//!
//! The child inherits the driver's queues and locks, but not the threads that serve them, so a call may wait for ever.
//! Starting the driver afresh does not help, since its library is loaded already. So each call fails at once, and what
//! the parent made is never freed.

use std::mem::ManuallyDrop;
use std::sync::{Arc, OnceLock};

use crate::process::{count_forks, generation};
use crate::{BufferArgument, Device, DeviceInfo, Driver, Kernel, Launch, MemoryHandle, Result, Rows, Streams, failure};

/// `driver`, with devices and kernels that fail in a child of `fork` if the parent has used it.
pub fn unforkable(driver: impl Driver + 'static) -> Arc<dyn Driver> {
    Arc::new(GuardedDriver { driver, first_use: OnceLock::new() })
}

/// Makes `exit` in a child of `fork` flush C's streams and end the process, before the exit handlers that have been
/// registered so far. This is for a driver whose handler joins its threads, which crashes where they do not exist.
pub fn skip_exit_handlers_in_children() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::{c_int, c_void};

        unsafe extern "C" {
            fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        }

        extern "C" fn leave_if_child(status: c_int, registered_in: *mut c_void) {
            if registered_in.addr() != generation() {
                // SAFETY: null stands for every stream, and the process is ending anyway.
                unsafe {
                    libc::fflush(std::ptr::null_mut());
                    libc::_exit(status);
                }
            }
        }

        count_forks();
        // SAFETY: the handler takes its argument only as a number.
        unsafe { on_exit(leave_if_child, std::ptr::without_provenance_mut(generation())) };
    }
}

struct GuardedDriver<D> {
    driver: D,
    first_use: OnceLock<Origin>,
}

/// The process that started a driver.
#[derive(Clone)]
struct Origin {
    api: Arc<str>,
    generation: usize,
}

/// A device or a kernel.
struct Guarded<T> {
    inner: ManuallyDrop<T>,
    origin: Origin,
}

impl Origin {
    #[inline]
    fn check(&self) -> Result<()> {
        if self.generation == generation() {
            return Ok(());
        }
        Err(failure!(
            Unavailable,
            "{} cannot be used in a child of fork once the parent has used it, nor can values that were left on its \
             device; start the process with the method spawn or forkserver, or have the child work on the host, after \
             copy_to_host in the parent",
            self.api
        ))
    }
}

impl<D: Driver> GuardedDriver<D> {
    fn origin(&self) -> Result<&Origin> {
        count_forks();
        let origin = self.first_use.get_or_init(|| Origin { api: self.api().into(), generation: generation() });
        origin.check().map(|()| origin)
    }
}

impl<T> Guarded<T> {
    fn new(inner: T, origin: &Origin) -> Self {
        Self { inner: ManuallyDrop::new(inner), origin: origin.clone() }
    }

    #[inline]
    fn get(&self) -> Result<&T> {
        self.origin.check().map(|()| &*self.inner)
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        if self.origin.check().is_ok() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.inner) };
        }
    }
}

impl<D: Driver> Driver for GuardedDriver<D> {
    fn api(&self) -> &str {
        self.driver.api()
    }

    fn list(&self) -> Result<Vec<DeviceInfo>> {
        self.origin()?;
        self.driver.list()
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Device>> {
        let origin = self.origin()?;
        Ok(Arc::new(Guarded::new(self.driver.open(index)?, origin)))
    }
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide the device's own method")]
impl Device for Guarded<Arc<dyn Device>> {
    fn info(&self) -> &DeviceInfo {
        self.inner.info()
    }

    fn is_lost(&self) -> bool {
        self.get().is_ok_and(|device| device.is_lost())
    }

    fn has_16_bit_memory(&self) -> bool {
        self.inner.has_16_bit_memory()
    }

    fn resources(&self) -> Option<crate::Resources> {
        self.inner.resources()
    }

    /// Only CUDA has streams, and its driver refuses a child by itself.
    fn streams(&self) -> Option<&dyn Streams> {
        self.inner.streams()
    }

    fn load(&self, source: &str, entries: &[&str]) -> Result<Vec<Box<dyn Kernel>>> {
        let kernels = self.get()?.load(source, entries)?;
        Ok(kernels.into_iter().map(|kernel| Box::new(Guarded::new(kernel, &self.origin)) as _).collect())
    }

    fn allocate(&self, bytes: u64) -> Result<MemoryHandle> {
        self.get()?.allocate(bytes)
    }

    unsafe fn free(&self, memory: MemoryHandle) {
        if let Ok(device) = self.get() {
            // SAFETY: the contract is the same.
            unsafe { device.free(memory) };
        }
    }

    unsafe fn upload(&self, memory: MemoryHandle, from: &[u8]) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.get()?.upload(memory, from) }
    }

    unsafe fn download(&self, memory: MemoryHandle, to: &mut [u8]) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.get()?.download(memory, to) }
    }

    unsafe fn download_rows(&self, memory: MemoryHandle, rows: Rows, to: &mut [u8]) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.get()?.download_rows(memory, rows, to) }
    }

    fn synchronize(&self) -> Result<()> {
        self.get()?.synchronize()
    }

    fn release_cached_memory(&self) {
        if let Ok(device) = self.get() {
            device.release_cached_memory();
        }
    }

    unsafe fn lend(&self, buffers: &[BufferArgument], work: &mut dyn FnMut(&[u64])) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.get()?.lend(buffers, work) }
    }
}

impl Kernel for Guarded<Box<dyn Kernel>> {
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.get()?.launch(launch) }
    }
}
