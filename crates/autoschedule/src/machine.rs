//! The processor or GPU that a schedule is for, as plain data. The cost models know nothing else of the hardware.

use std::fs;
use std::sync::LazyLock;

pub const KIB: f64 = 1024.0;
pub const MIB: f64 = KIB * KIB;

/// The threads of a GPU that run in step.
pub const WARP: i64 = 32;
/// The most threads along the z axis of a thread block.
pub const MAX_THREADS_ALONG_Z: i64 = 64;

#[derive(Clone, Debug)]
pub struct Machine {
    /// Cores, or a GPU's multiprocessors.
    pub cores: f64,
    pub vector_bytes: i64,
    pub vector_registers: f64,
    /// The narrowest element, in bits, that one instruction can pick from anywhere in two registers.
    pub narrowest_permuted_bits: Option<u8>,
    /// The narrowest that can be stored under a mask.
    pub narrowest_masked_bits: Option<u8>,
    pub caches: Caches,
    pub gpu: Option<GpuLimits>,
    /// It matters only if there is a GPU.
    pub card: Card,
}

/// The capacity of each core's two caches, and of the one that they share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Caches {
    pub l1_bytes: f64,
    pub l2_bytes: f64,
    pub l3_bytes: f64,
}

/// One GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Card {
    pub multiprocessors: f64,
    /// What each of them holds at once.
    pub resident_warps: f64,
    pub resident_thread_blocks: f64,
    pub registers: f64,
    pub shared_bytes: f64,
    /// What they share: the second cache, and the memory's peak rate by their clock.
    pub l2_bytes: f64,
    pub memory_bytes_per_cycle: f64,
    /// On CUDA, such as 86 for 8.6. With zero, only the target says which instructions there are.
    pub capability: u32,
}

impl Caches {
    /// For a processor that is not this one, or that does not tell.
    pub(crate) const TYPICAL: Self = Self { l1_bytes: 32.0 * KIB, l2_bytes: 512.0 * KIB, l3_bytes: 16.0 * MIB };

    /// As Linux lists them.
    pub fn of_this_machine() -> Self {
        static CACHES: LazyLock<Caches> = LazyLock::new(|| {
            let mut caches = Caches::TYPICAL;
            for index in 0.. {
                let read = |name| fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}"));
                let (Ok(level), Ok(kind), Ok(size)) = (read("level"), read("type"), read("size")) else { break };
                let Ok(kibibytes @ 1..) = size.trim().trim_end_matches('K').parse::<u32>() else { continue };
                match (level.trim(), kind.trim()) {
                    ("1", "Data") => caches.l1_bytes = f64::from(kibibytes) * KIB,
                    ("2", _) => caches.l2_bytes = f64::from(kibibytes) * KIB,
                    ("3", _) => caches.l3_bytes = f64::from(kibibytes) * KIB,
                    _ => {}
                }
            }
            caches
        });
        *CACHES
    }
}

impl Card {
    /// For a GPU that is not at hand, or that does not tell: a desktop card of the last few years.
    pub const TYPICAL: Self = Self {
        multiprocessors: 64.0,
        resident_warps: 48.0,
        resident_thread_blocks: 16.0,
        registers: 65536.0,
        shared_bytes: 100.0 * KIB,
        l2_bytes: 16.0 * MIB,
        memory_bytes_per_cycle: 384.0,
        capability: 0,
    };

    /// An H100, for a target that names its kind.
    pub const HOPPER: Self = Self {
        multiprocessors: 132.0,
        resident_warps: 64.0,
        resident_thread_blocks: 32.0,
        registers: 65536.0,
        shared_bytes: 228.0 * KIB,
        l2_bytes: 50.0 * MIB,
        memory_bytes_per_cycle: 1690.0,
        capability: 90,
    };
}

/// Limits that every device of an API meets.
#[derive(Clone, Debug)]
pub struct GpuLimits {
    pub threads_per_block: i64,
    pub shared_bytes: f64,
    /// The least that an element of shared memory takes.
    pub shared_element_bytes: f64,
    pub buffer_bytes: f64,
    /// Where buffers are parameters, a few slots are left for scalars.
    pub buffers_per_kernel: usize,
    pub has_64_bit_types: bool,
    /// The most steps of a product to unroll. Some compilers of shaders take minutes over a long body.
    pub unrolled_product_steps: i64,
}

impl Machine {
    pub fn permutes(&self, element_bytes: i64) -> bool {
        self.narrowest_permuted_bits.is_some_and(|bits| 8 * element_bytes >= bits.into())
    }

    pub fn masks(&self, element_bytes: i64) -> bool {
        self.narrowest_masked_bits.is_some_and(|bits| 8 * element_bytes >= bits.into())
    }

    pub fn has_gpu(&self) -> bool {
        self.gpu.is_some()
    }
}

impl GpuLimits {
    pub const CUDA: Self = Self {
        threads_per_block: 512,
        shared_bytes: 48.0 * KIB,
        shared_element_bytes: 1.0,
        buffer_bytes: 4096.0 * MIB,
        buffers_per_kernel: 248,
        has_64_bit_types: true,
        unrolled_product_steps: 32,
    };

    pub const OPENCL: Self = Self {
        threads_per_block: 256,
        shared_bytes: 32.0 * KIB,
        buffer_bytes: 512.0 * MIB,
        buffers_per_kernel: 56,
        ..Self::CUDA
    };

    pub const SHADERS: Self = Self {
        threads_per_block: 256,
        shared_bytes: 16.0 * KIB,
        shared_element_bytes: 4.0,
        buffer_bytes: 128.0 * MIB,
        buffers_per_kernel: 8,
        has_64_bit_types: false,
        unrolled_product_steps: 2,
    };
}
