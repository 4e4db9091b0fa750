//! The processor or GPU that a schedule is for. It follows from the target and the options alone.

use kallitype_ir::{Arch, DeviceApi, Target};

use crate::options::Options;

pub const KIB: f64 = 1024.0;
pub const MIB: f64 = KIB * KIB;

/// The threads of a GPU that run in step.
pub const WARP: i64 = 32;
/// The most threads along the z axis of a thread block.
pub const MAX_THREADS_ALONG_Z: i64 = 64;

/// What is assumed of a processor that is not this one, and of every GPU.
const DEFAULT_CORES: usize = 8;
const DEFAULT_MULTIPROCESSORS: usize = 132;
const DEFAULT_L3_BYTES: f64 = 16.0 * MIB;
const MIN_L3_BYTES: u64 = 1 << 16;

#[derive(Clone, Debug)]
pub struct Machine {
    /// Cores, or a GPU's multiprocessors.
    pub cores: f64,
    pub vector_bytes: i64,
    pub vector_registers: f64,
    /// The narrowest element, in bits, that one instruction can pick from anywhere in two registers.
    pub narrowest_permuted_bits: Option<u8>,
    /// The capacity of each core's two caches, and of the one that they share.
    pub l1_bytes: f64,
    pub l2_bytes: f64,
    pub l3_bytes: f64,
    pub gpu: Option<GpuLimits>,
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
    pub fn new(target: &Target, options: &Options) -> Self {
        let gpu = target.default_gpu_api().map(|api| match api {
            DeviceApi::Cuda => GpuLimits::CUDA,
            DeviceApi::OpenCl => GpuLimits::OPENCL,
            _ => GpuLimits::SHADERS,
        });
        let cores = match options.parallelism {
            Some(cores) => cores.max(1),
            None if gpu.is_some() => DEFAULT_MULTIPROCESSORS,
            None if target.check_runs_here().is_ok() => std::thread::available_parallelism().map_or(1, usize::from),
            None => DEFAULT_CORES,
        };
        let vector_bytes = target.vector_bytes() as i64;
        let has_avx512 = vector_bytes == 64;
        let has_32_registers = has_avx512 || (target.arch != Arch::X86 && target.bits == 64);
        let l2_bytes = if has_avx512 { MIB } else { 512.0 * KIB };
        let l3_bytes = options.last_level_cache.map_or(DEFAULT_L3_BYTES, |bytes| bytes.max(MIN_L3_BYTES) as f64);
        Self {
            cores: cores as f64,
            vector_bytes,
            vector_registers: if has_32_registers { 32.0 } else { 16.0 },
            narrowest_permuted_bits: target.narrowest_permuted_lane(),
            l1_bytes: if has_avx512 { 48.0 * KIB } else { 32.0 * KIB },
            l2_bytes: l2_bytes.min(l3_bytes),
            l3_bytes,
            gpu,
        }
    }

    pub fn permutes(&self, element_bytes: i64) -> bool {
        self.narrowest_permuted_bits.is_some_and(|bits| 8 * element_bytes >= bits.into())
    }

    pub fn has_gpu(&self) -> bool {
        self.gpu.is_some()
    }
}

impl GpuLimits {
    const CUDA: Self = Self {
        threads_per_block: 512,
        shared_bytes: 48.0 * KIB,
        shared_element_bytes: 1.0,
        buffer_bytes: 4096.0 * MIB,
        buffers_per_kernel: 248,
        has_64_bit_types: true,
        unrolled_product_steps: 32,
    };

    const OPENCL: Self = Self {
        threads_per_block: 256,
        shared_bytes: 32.0 * KIB,
        buffer_bytes: 512.0 * MIB,
        buffers_per_kernel: 56,
        ..Self::CUDA
    };

    const SHADERS: Self = Self {
        threads_per_block: 256,
        shared_bytes: 16.0 * KIB,
        shared_element_bytes: 4.0,
        buffer_bytes: 128.0 * MIB,
        buffers_per_kernel: 8,
        has_64_bit_types: false,
        unrolled_product_steps: 2,
    };
}
