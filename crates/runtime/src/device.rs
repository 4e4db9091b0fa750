//! The boundary between Kallitype and an accelerator. No vendor's type crosses it.
//!
//! A device has one queue: launches, copies and frees take effect in the order they were asked for, from any thread.

use std::sync::Arc;

use crate::block::Block;
use crate::{Result, Streams, failure};

/// Finds the devices of one API. Nothing is loaded until `list` or `open` is called.
pub trait Driver: Send + Sync {
    /// The API's feature in a target string, such as `cuda`.
    fn api(&self) -> &str;

    /// The devices, best first, or why there are none.
    fn list(&self) -> Result<Vec<DeviceInfo>>;

    /// Starts the device at a position in `list`.
    fn open(&self, index: usize) -> Result<Arc<dyn Device>>;
}

pub trait Device: Send + Sync {
    fn info(&self) -> &DeviceInfo;

    /// Whether its driver has failed, and taken its memory and kernels with it. It can then be opened anew.
    fn is_lost(&self) -> bool {
        false
    }

    /// Whether its WGSL kernels can load and store 16-bit elements, and need not pick them out of words.
    fn has_16_bit_memory(&self) -> bool {
        false
    }

    /// What decides its speed, if it tells.
    fn resources(&self) -> Option<Resources> {
        None
    }

    /// Its streams, if its memory can be shared with other libraries.
    fn streams(&self) -> Option<&dyn Streams> {
        None
    }

    /// Compiles a module, in the API's own language, and gives its kernels of these names.
    fn load(&self, source: &str, entries: &[&str]) -> Result<Vec<Box<dyn Kernel>>>;

    /// Uninitialised memory, aligned to at least 16 bytes. `bytes` is a multiple of 16, and not zero.
    fn allocate(&self, bytes: u64) -> Result<MemoryHandle>;

    /// Frees memory once the work already queued is done with it.
    ///
    /// # Safety
    /// Here and below, `memory` is a live allocation of this device, and is large enough.
    unsafe fn free(&self, memory: MemoryHandle);

    /// Copies to the start of `memory`. `from` may change as soon as this returns.
    ///
    /// # Safety
    /// As for `free`.
    unsafe fn upload(&self, memory: MemoryHandle, from: &[u8]) -> Result<()>;

    /// Copies from the start of `memory`, and waits for that.
    ///
    /// # Safety
    /// As for `free`.
    unsafe fn download(&self, memory: MemoryHandle, to: &mut [u8]) -> Result<()>;

    /// Fills `to` with rows of `memory`, end to end, and waits for that. Unless a device does better, it copies all
    /// that comes before the end of the last.
    ///
    /// # Safety
    /// As for `free`.
    unsafe fn download_rows(&self, memory: MemoryHandle, rows: Rows, to: &mut [u8]) -> Result<()> {
        let count = to.len() / rows.bytes;
        if rows.offset == 0 && count == 1 {
            // SAFETY: the contract is the same.
            return unsafe { self.download(memory, to) };
        }
        let block = Block::new(rows.start_of(count - 1) + rows.bytes as u64, true)?;
        // SAFETY: the block is zeroed, and ours alone.
        let all = unsafe { std::slice::from_raw_parts_mut(block.start(), block.bytes()) };
        // SAFETY: the memory reaches the end of the last row.
        unsafe { self.download(memory, all)? };
        for (index, row) in to.chunks_exact_mut(rows.bytes).enumerate() {
            row.copy_from_slice(&all[rows.start_of(index) as usize..][..rows.bytes]);
        }
        Ok(())
    }

    /// Waits for all queued work.
    fn synchronize(&self) -> Result<()>;

    /// Gives back memory that is being kept for later allocations.
    fn release_cached_memory(&self) {}

    /// Runs foreign code on `buffers`, giving it for each what `halide_buffer_t` has as `device` on this API. It comes
    /// after all queued work, and before all later work.
    ///
    /// # Safety
    /// As for `free`.
    unsafe fn lend(&self, _buffers: &[BufferArgument], _work: &mut dyn FnMut(&[u64])) -> Result<()> {
        Err(failure!(Unavailable, "{} cannot run extern stages", self.info().name))
    }
}

pub trait Kernel: Send + Sync {
    /// Queues a run that has passed [`DeviceInfo::check_block`], with a grid within [`Limits::blocks`].
    ///
    /// # Safety
    /// The arguments are those that the kernel declares, and it stays within its buffers.
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceInfo {
    pub name: String,
    pub kind: DeviceKind,
    /// What code for it is compiled against, major then minor: for CUDA the compute capability.
    pub version: (u32, u32),
    /// The element types that its kernels cannot use, such as `float64`.
    pub missing_types: Vec<crate::ElementType>,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceKind {
    DiscreteGpu,
    IntegratedGpu,
    Other,
    /// Emulated on the processor.
    Cpu,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    pub threads_per_block: u32,
    /// The size of a block along each axis.
    pub threads: [u32; 3],
    /// The size of one launch's grid along each axis.
    pub blocks: [u32; 3],
    pub shared_bytes: u64,
    pub buffer_bytes: u64,
    pub multiprocessors: u32,
}

/// What a GPU has, beside its count of multiprocessors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resources {
    /// What each multiprocessor holds at once.
    pub resident_threads: u32,
    pub resident_blocks: u32,
    pub registers: u32,
    pub shared_bytes: u32,
    /// The cache that all of them share.
    pub l2_bytes: u32,
    /// The peak rate of its memory, by the multiprocessors' clock.
    pub memory_bytes_per_cycle: f64,
}

/// Whatever identifies an allocation to its device: an address, a pointer to an object or a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemoryHandle(pub u64);

/// Evenly spaced stretches of an allocation, of which there is at least one. All three are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    /// Where the first starts.
    pub offset: u64,
    /// The length of each, which is not zero.
    pub bytes: usize,
    /// From the start of one to the start of the next. It is at least `bytes`.
    pub pitch: usize,
}

impl Rows {
    pub fn start_of(&self, row: usize) -> u64 {
        self.offset + row as u64 * self.pitch as u64
    }
}

/// One run of a kernel, whose parameters are `buffers`, then `scalars`. No size in it is zero.
#[derive(Clone, Debug)]
pub struct Launch<'a> {
    /// What the kernel must add to its block's position: a grid past the limits is launched in parts.
    pub first_block: [u32; 3],
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared_bytes: u64,
    pub buffers: &'a [BufferArgument],
    pub scalars: &'a [ScalarArgument],
    /// Only CUDA kernels have any.
    pub tensor_maps: &'a [TensorMapArgument],
}

/// A part of a buffer, from which a kernel copies boxes. Each array has an entry for each dimension.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TensorMapArgument {
    pub first_element: BufferArgument,
    pub element_bytes: u32,
    pub rank: u32,
    pub extents: [u64; 5],
    pub byte_strides: [u64; 5],
    /// How far a box reaches, and how far apart its elements are.
    pub box_extents: [u32; 5],
    pub steps: [u32; 5],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BufferArgument {
    pub memory: MemoryHandle,
    /// In bytes from the start of `memory` to where the kernel's offsets, which may be negative, count from.
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScalarArgument {
    /// An integer sign- or zero-extended, or a float's own bits in the low end.
    pub bits: u64,
    /// The size of its type.
    pub bytes: u8,
}

impl DeviceInfo {
    /// Refuses a block that is too large for the device.
    pub fn check_block(&self, threads: [u64; 3], shared_bytes: u64) -> Result<()> {
        let Self { name, limits, .. } = self;
        let total = threads.iter().fold(1u64, |total, &along| total.saturating_mul(along));
        if total > limits.threads_per_block.into() {
            let [x, y, z] = threads;
            let most = limits.threads_per_block;
            return Err(failure!(
                Limit,
                "a block has {total} threads ({x} x {y} x {z}), but {name} allows {most}; use smaller tiles"
            ));
        }
        for ((asked, most), axis) in threads.into_iter().zip(limits.threads).zip(["x", "y", "z"]) {
            if asked > most.into() {
                return Err(failure!(
                    Limit,
                    "a block has {asked} threads along {axis}, but {name} allows {most}; use smaller tiles"
                ));
            }
        }
        if shared_bytes > limits.shared_bytes {
            return Err(failure!(
                Limit,
                "a block needs {shared_bytes} bytes of shared memory, but {name} has {}; use smaller tiles, or \
                 compute what is stored there at the root",
                limits.shared_bytes
            ));
        }
        Ok(())
    }
}

/// An allocation on a device, freed when dropped.
pub struct DeviceMemory {
    device: Arc<dyn Device>,
    handle: MemoryHandle,
}

impl DeviceMemory {
    pub fn new(device: &Arc<dyn Device>, bytes: u64) -> Result<Self> {
        let DeviceInfo { name, limits: Limits { buffer_bytes, .. }, .. } = device.info();
        match bytes.max(1).checked_next_multiple_of(16) {
            Some(padded) if padded <= *buffer_bytes => {
                Ok(Self { handle: device.allocate(padded)?, device: device.clone() })
            }
            _ => Err(failure!(
                Limit,
                "out of memory: a buffer needs {bytes} bytes, but the largest on {name} has {buffer_bytes}"
            )),
        }
    }

    pub fn device(&self) -> &Arc<dyn Device> {
        &self.device
    }

    pub fn handle(&self) -> MemoryHandle {
        self.handle
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: the handle came from this device, and is not used again.
        unsafe { self.device.free(self.handle) };
    }
}
