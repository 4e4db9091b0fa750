//! One OpenCL device, with a context and an in-order queue of its own.

use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex};

use cl3::device::{CL_DEVICE_PLATFORM, CL_DEVICE_SINGLE_FP_CONFIG, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, cl_device_id};
use cl3::types::{cl_command_queue, cl_event};
use cl3::{command_queue as queue, context, event, kernel, memory, program};
use kallitype_runtime::{
    BufferArgument, Device, DeviceInfo, Kernel, Launch, MemoryHandle, Result, Rows, Spares, failure, lock,
};

use crate::discovery::ask;
use crate::object::{ALLOCATING, Checked, Object};
use crate::settings::build_options;

const DOWNLOADING: &str = "copying from the device";

pub struct OpenClDevice {
    info: DeviceInfo,
    spares: Spares<Box<Memory>>,
    queue: Arc<Queue>,
    context: Object,
    id: Object,
    options: CString,
}

struct Memory {
    object: Object,
    bytes: u64,
}

struct OpenClKernel {
    /// Held from setting the arguments until the launch is queued.
    object: Mutex<Object>,
    queue: Arc<Queue>,
}

/// # Safety
/// The handle is a live one from `allocate`.
unsafe fn raw_memory(handle: MemoryHandle) -> memory::cl_mem {
    // SAFETY: such a handle is the address of a `Memory`.
    unsafe { &*(handle.0 as *const Memory) }.object.raw
}

/// Takes one call at a time. OpenCL allows several at once, but NVIDIA's driver has been reported to hang on them, and
/// the commands run one after another anyway.
struct Queue(Mutex<Object>);

impl Queue {
    /// Queues a command, and drops its event, since the queue's order is all that is needed.
    fn submit(&self, doing: &str, command: impl FnOnce(cl_command_queue) -> Result<cl_event, i32>) -> Result<()> {
        // SAFETY: the call that gave the event passed its reference on.
        self.call(doing, |queue| command(queue).and_then(|event| unsafe { event::release_event(event) }))
    }

    fn call(&self, doing: &str, call: impl FnOnce(cl_command_queue) -> Result<(), i32>) -> Result<()> {
        let queue = lock(&self.0);
        call(queue.raw).checked(doing)
    }
}

impl OpenClDevice {
    pub fn open(id: cl_device_id, info: DeviceInfo) -> Result<Self> {
        let exact = ask::<u64>(id, CL_DEVICE_SINGLE_FP_CONFIG)? & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
        let options = build_options(if exact { "-w -cl-fp32-correctly-rounded-divide-sqrt" } else { "-w" });
        // Without a platform, which one the context gets is up to the implementation.
        let properties = [context::CL_CONTEXT_PLATFORM, ask::<isize>(id, CL_DEVICE_PLATFORM)?, 0];
        let context =
            context::create_context(&[id], properties.as_ptr(), None, null_mut()).checked("starting a device")?;
        // SAFETY: each object is new, but for the device, which is not counted; the context is the device's.
        unsafe {
            let context = Object::new(context, context::release_context);
            let queue = queue::create_command_queue(context.raw, id, 0).checked("starting a device")?;
            let queue = Arc::new(Queue(Object::new(queue, queue::release_command_queue).into()));
            Ok(Self { info, spares: Spares::default(), queue, context, id: Object::new(id, |_| Ok(())), options })
        }
    }
}

impl Device for OpenClDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn load(&self, source: &str, entries: &[&str]) -> Result<Vec<Box<dyn Kernel>>> {
        let program = program::create_program_with_source(self.context.raw, &[source]).checked("loading kernels")?;
        // SAFETY: the program is new.
        let program = unsafe { Object::new(program, program::release_program) };
        if let Err(mut error) =
            program::build_program(program.raw, &[self.id.raw], &self.options, None, null_mut()).checked("compiling")
        {
            let log = program::get_program_build_info(program.raw, self.id.raw, program::CL_PROGRAM_BUILD_LOG);
            error.message += &format!("\n{}", String::from(log.checked("reading the compiler's log")?));
            return Err(error);
        }
        let find = |name: &&str| {
            let name = CString::new(*name).map_err(|_| failure!(Argument, "{name:?} is not a kernel's name"))?;
            let kernel = kernel::create_kernel(program.raw, &name).checked("loading a kernel")?;
            // SAFETY: the kernel is new.
            let object = Mutex::new(unsafe { Object::new(kernel, kernel::release_kernel) });
            Ok(Box::new(OpenClKernel { object, queue: self.queue.clone() }) as _)
        };
        entries.iter().map(find).collect()
    }

    fn allocate(&self, bytes: u64) -> Result<MemoryHandle> {
        let create = || {
            // SAFETY: no host memory is given, and the buffer is new.
            let object = unsafe {
                let buffer =
                    memory::create_buffer(self.context.raw, memory::CL_MEM_READ_WRITE, bytes as usize, null_mut());
                Object::new(buffer.checked(ALLOCATING)?, memory::release_mem_object)
            };
            // A driver takes the memory only when it is first used, and a failure then could not name the buffer.
            let flags = memory::CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
            // SAFETY: the list is one live buffer.
            self.queue.submit(ALLOCATING, |queue| unsafe {
                queue::enqueue_migrate_mem_object(queue, 1, &object.raw, flags, 0, null())
            })?;
            Ok(Box::new(Memory { object, bytes }))
        };
        let memory = self.spares.take_or_create(bytes, create, || Ok(()))?;
        Ok(MemoryHandle(Box::into_raw(memory) as u64))
    }

    unsafe fn free(&self, memory: MemoryHandle) {
        // SAFETY: `allocate` made the handle from a box.
        let memory = unsafe { Box::from_raw(memory.0 as *mut Memory) };
        self.spares.keep(memory.bytes, memory);
    }

    unsafe fn upload(&self, memory: MemoryHandle, from: &[u8]) -> Result<()> {
        let len = from.len();
        let from = from.as_ptr().cast();
        // SAFETY: the caller vouches for the memory, and the call blocks until `from` has been read.
        self.queue.submit("copying to the device", |queue| unsafe {
            queue::enqueue_write_buffer(queue, raw_memory(memory), 1, 0, len, from, 0, null())
        })
    }

    unsafe fn download(&self, memory: MemoryHandle, to: &mut [u8]) -> Result<()> {
        let len = to.len();
        let to = to.as_mut_ptr().cast();
        // SAFETY: the caller vouches for the memory, and the call blocks until `to` has been written.
        self.queue.submit(DOWNLOADING, |queue| unsafe {
            queue::enqueue_read_buffer(queue, raw_memory(memory), 1, 0, len, to, 0, null())
        })
    }

    unsafe fn download_rows(&self, memory: MemoryHandle, rows: Rows, to: &mut [u8]) -> Result<()> {
        let Rows { offset, bytes, pitch } = rows;
        let offset = offset as usize;
        let count = to.len() / bytes;
        // NVIDIA refuses a rectangle unless the buffer has all of each of its rows, which it may not have of the last.
        let in_rectangle = if offset % pitch + bytes <= pitch { count - 1 } else { 0 };
        let (rectangle, rest) = to.split_at_mut(in_rectangle * bytes);
        // SAFETY: the caller vouches for the memory, and each call blocks until its part of `to` has been written.
        unsafe {
            let memory = raw_memory(memory);
            if in_rectangle > 0 {
                let corners = [[offset % pitch, offset / pitch, 0], [0; 3], [bytes, in_rectangle, 1]];
                let [from, at, size] = corners.each_ref().map(|corner| corner.as_ptr());
                let to = rectangle.as_mut_ptr().cast();
                self.queue.submit(DOWNLOADING, |queue| {
                    queue::enqueue_read_buffer_rect(queue, memory, 1, from, at, size, pitch, 0, bytes, 0, to, 0, null())
                })?;
            }
            for (row, to) in (in_rectangle..).zip(rest.chunks_mut(bytes)) {
                let (from, to) = (offset + row * pitch, to.as_mut_ptr().cast());
                self.queue.submit(DOWNLOADING, |queue| {
                    queue::enqueue_read_buffer(queue, memory, 1, from, bytes, to, 0, null())
                })?;
            }
        }
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        self.queue.call("waiting for the device", queue::finish)
    }

    fn release_cached_memory(&self) {
        self.spares.clear();
    }

    unsafe fn lend(&self, buffers: &[BufferArgument], work: &mut dyn FnMut(&[u64])) -> Result<()> {
        /// What `halide_buffer_t::device` points to on OpenCL.
        #[repr(C)]
        struct Handle {
            offset: u64,
            memory: memory::cl_mem,
        }
        let mut handles = Vec::new();
        for buffer in buffers {
            // SAFETY: the caller vouches for the memory.
            handles.push(Handle { offset: buffer.offset, memory: unsafe { raw_memory(buffer.memory) } });
        }
        let addresses: Vec<_> =
            handles.iter().map(|handle| std::ptr::from_ref(handle).expose_provenance() as u64).collect();
        self.synchronize()?;
        work(&addresses);
        Ok(())
    }
}

impl Kernel for OpenClKernel {
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        let object = lock(&self.object);
        let mut position = 0;
        let mut set = |size: usize, value: *const std::ffi::c_void| {
            // SAFETY: each call below passes a value of that size, or none for shared memory.
            let status = unsafe { kernel::set_kernel_arg(object.raw, position, size, value) };
            position += 1;
            status.checked("passing an argument")
        };
        for buffer in launch.buffers {
            // SAFETY: the caller vouches for the memory.
            let memory = unsafe { raw_memory(buffer.memory) };
            set(size_of_val(&memory), (&raw const memory).cast())?;
            set(8, (&raw const buffer.offset).cast())?;
        }
        for scalar in launch.scalars {
            set(8, (&raw const scalar.bits).cast())?;
        }
        let [x, y, z] = launch.first_block;
        set(16, [x, y, z, 0].as_ptr().cast())?;
        set(launch.shared_bytes.max(16) as usize, null())?;
        let local = launch.threads.map(|threads| threads as usize);
        let global = [0, 1, 2].map(|axis| local[axis] * launch.blocks[axis] as usize);
        // SAFETY: every argument is set, and the caller vouches for what the kernel does with them.
        self.queue.submit("launching a kernel", |queue| unsafe {
            queue::enqueue_nd_range_kernel(queue, object.raw, 3, null(), global.as_ptr(), local.as_ptr(), 0, null())
        })?;
        self.queue.call("launching a kernel", queue::flush)
    }
}
