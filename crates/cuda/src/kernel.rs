//! Loading PTX, and launching its kernels. Each takes its buffers, its scalars, its first block's position and its
//! tensor maps.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use kallitype_runtime::{Kernel, Launch, Result, TensorMapArgument, failure, lock};
use smallvec::SmallVec;

use crate::api::{Handle, LaunchAttribute, LaunchSettings, TensorMap, call};
use crate::queue::{Queue, recording};

// Values of `CUjit_option`.
const ERROR_LOG: i32 = 5;
const ERROR_LOG_BYTES: i32 = 6;
// Values of `CUfunction_attribute`.
const MOST_THREADS: i32 = 0;
const MOST_DYNAMIC_SHARED_BYTES: i32 = 8;
/// What a kernel may use without asking.
const USUAL_SHARED_BYTES: u64 = 48 << 10;

struct Module {
    queue: Queue,
    handle: Handle,
}

struct Function {
    module: Arc<Module>,
    handle: Handle,
    /// Less than the device's limit if the kernel uses many registers.
    most_threads: u32,
    /// Whether it waits for earlier kernels by itself, and so may start before they end.
    starts_early: bool,
    /// The most that has been asked for.
    shared_bytes: Mutex<u64>,
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| failure!(Argument, "PTX cannot contain a zero byte"))
}

pub fn load(queue: Queue, ptx: &str, entries: &[&str]) -> Result<Vec<Box<dyn Kernel>>> {
    let text = c_string(ptx)?;
    let mut log = [0u8; 4096];
    let mut handle = Handle::NULL;
    let mut options = [ERROR_LOG, ERROR_LOG_BYTES];
    let mut values = [log.as_mut_ptr().expose_provenance(), log.len() - 1];
    // SAFETY: the pointers are to locals, and there are two options.
    let loaded = queue.enter(|api| unsafe {
        call!(api.cuModuleLoadDataEx(&mut handle, text.as_ptr(), 2, options.as_mut_ptr(), values.as_mut_ptr()))
    });
    if let Err(mut error) = loaded {
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        error.message = format!("{}\n{log}", error.message).trim_end().into();
        return Err(error);
    }
    let module = Arc::new(Module { queue, handle });
    let find = |entry: &&str| {
        let name = c_string(entry)?;
        let mut handle = Handle::NULL;
        let mut most_threads = 0;
        // SAFETY: the pointers are to locals, and the module is loaded.
        queue.enter(|api| unsafe {
            call!(api.cuModuleGetFunction(&mut handle, module.handle, name.as_ptr()))?;
            call!(api.cuFuncGetAttribute(&mut most_threads, MOST_THREADS, handle))
        })?;
        let shared_bytes = Mutex::new(USUAL_SHARED_BYTES);
        let most_threads = most_threads as u32;
        let starts_early = waits_by_itself(ptx, entry);
        Ok(Box::new(Function { module: module.clone(), handle, most_threads, starts_early, shared_bytes }) as _)
    };
    entries.iter().map(find).collect()
}

/// Whether an entry waits for earlier kernels before it touches global memory. A read-only load could pass that wait.
fn waits_by_itself(ptx: &str, entry: &str) -> bool {
    let body = ptx.split(".entry ").find_map(|rest| rest.strip_prefix(entry)?.strip_prefix('('));
    let Some((before, after)) = body.and_then(|body| body.split_once("griddepcontrol.wait;")) else { return false };
    !["ld.global", "st.global", "bra"].iter().any(|name| before.contains(name)) && !after.contains(".nc.")
}

impl Drop for Module {
    fn drop(&mut self) {
        // Unloading fails only once the context is lost, and the module with it.
        if self.queue.synchronize().is_ok() {
            // SAFETY: no function of the module is left, and none is running.
            let _ = self.queue.enter(|api| unsafe { call!(api.cuModuleUnload(self.handle)) });
        }
    }
}

impl Function {
    fn encode(&self, argument: &TensorMapArgument) -> Result<TensorMap> {
        const PROMOTES_128_BYTES: i32 = 2;
        let queue = self.module.queue;
        let encode = queue
            .api
            .cuTensorMapEncodeTiled
            .ok_or_else(|| failure!(Limit, "matrix instructions need a driver for CUDA 12"))?;
        let TensorMapArgument { first_element, element_bytes, rank, extents, byte_strides, box_extents, steps } =
            argument;
        // Both are numbered by their sizes: unsigned types from one byte, and swizzles from none, at 16 bytes.
        let ty = element_bytes.ilog2() as i32;
        let swizzle = (box_extents[0] * element_bytes / 16).ilog2() as i32;
        let address = first_element.memory.0.wrapping_add(first_element.offset);
        let (strides, sizes) = (byte_strides[1..].as_ptr(), box_extents.as_ptr());
        let mut map = TensorMap::default();
        queue.enter(|api| {
            // SAFETY: each array has an entry for each of `rank` dimensions, and the driver touches no device memory.
            match unsafe {
                encode(
                    &mut map,
                    ty,
                    *rank,
                    address,
                    extents.as_ptr(),
                    strides,
                    sizes,
                    steps.as_ptr(),
                    0,
                    swizzle,
                    PROMOTES_128_BYTES,
                    0,
                )
            } {
                0 => Ok(()),
                status => Err(api.error("cuTensorMapEncodeTiled", status)),
            }
        })?;
        Ok(map)
    }

    fn allow_shared(&self, bytes: u64) -> Result<()> {
        let mut allowed = lock(&self.shared_bytes);
        if bytes > *allowed {
            // SAFETY: the module is loaded.
            self.module.queue.enter(|api| unsafe {
                call!(api.cuFuncSetAttribute(self.handle, MOST_DYNAMIC_SHARED_BYTES, bytes as i32))
            })?;
            *allowed = bytes;
        }
        Ok(())
    }
}

impl Kernel for Function {
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        let threads: u32 = launch.threads.iter().product();
        let most = self.most_threads;
        if threads > most {
            return Err(failure!(
                Limit,
                "a block has {threads} threads, but the device has registers for {most} of them; use smaller tiles"
            ));
        }
        if launch.shared_bytes > USUAL_SHARED_BYTES {
            self.allow_shared(launch.shared_bytes)?;
        }
        let addresses = launch.buffers.iter().map(|buffer| buffer.memory.0.wrapping_add(buffer.offset));
        let scalars = launch.scalars.iter().map(|scalar| scalar.bits).chain(launch.first_block.map(u64::from));
        // The driver reads each parameter's own size from the low end of its slot.
        let slots: SmallVec<[u64; 64]> = addresses.chain(scalars).collect();
        let mut parameters: SmallVec<[*const u64; 64]> = slots.iter().map(std::ptr::from_ref).collect();
        let maps: SmallVec<[TensorMap; 2]> =
            launch.tensor_maps.iter().map(|map| self.encode(map)).collect::<Result<_>>()?;
        parameters.extend(maps.iter().map(|map| map.0.as_ptr()));
        let parameters = parameters.as_mut_ptr();
        let [gx, gy, gz] = launch.blocks;
        let [tx, ty, tz] = launch.threads;
        let shared = launch.shared_bytes as u32;
        let queue = self.module.queue;
        if let Some(launch_with) = queue.api.cuLaunchKernelEx
            && self.starts_early
            && recording().is_none()
        {
            let settings = LaunchSettings {
                blocks: launch.blocks,
                threads: launch.threads,
                shared_bytes: shared,
                stream: queue.stream,
                attribute: &LaunchAttribute::MAY_START_EARLY,
                attribute_count: 1,
            };
            // SAFETY: as below, and the kernel touches no memory until earlier ones have ended.
            return queue.enter(|api| match unsafe { launch_with(&settings, self.handle, parameters, null_mut()) } {
                0 => Ok(()),
                status => Err(api.error("cuLaunchKernelEx", status)),
            });
        }
        // SAFETY: the caller vouches for the arguments, which the driver copies before it returns.
        queue.enter(|api| unsafe {
            call!(api.cuLaunchKernel(
                self.handle,
                gx,
                gy,
                gz,
                tx,
                ty,
                tz,
                shared,
                queue.target(),
                parameters,
                null_mut()
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_kernel_that_waits_before_it_reads_starts_early() {
        let bodies = [
            ("k1", "griddepcontrol.wait; ld.global.b32;", true),
            ("k", "ld.global.b32;", false),
            ("k2", "ld.global.b32; griddepcontrol.wait;", false),
            ("k3", "griddepcontrol.wait; ld.global.nc.b32;", false),
        ];
        let ptx = bodies.map(|(name, body, _)| format!(".visible .entry {name}() {{ {body} }}\n")).concat();
        for (name, _, waits) in bodies {
            assert_eq!(super::waits_by_itself(&ptx, name), waits, "{name}");
        }
    }
}
