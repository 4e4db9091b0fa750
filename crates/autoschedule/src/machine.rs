//! The processor or GPU that a schedule is for. It follows from the target and the options alone.

use kallitype_ir::{Arch, DeviceApi, Target};

use crate::Options;

#[derive(Clone, Debug)]
pub struct Machine {
    /// Cores, or a GPU's multiprocessors.
    pub cores: f64,
    pub vector_bytes: i64,
    pub registers: f64,
    /// The capacity of each core's two caches, and of the one that they share.
    pub caches: [f64; 3],
    pub gpu: Option<Gpu>,
}

/// Limits that every device of an API meets.
#[derive(Clone, Debug)]
pub struct Gpu {
    pub threads: i64,
    pub shared_bytes: f64,
    /// The least that an element of shared memory takes.
    pub shared_element: f64,
    pub buffer_bytes: f64,
    /// The most buffers of one kernel. Where they are parameters, a few slots are left for scalars.
    pub buffers: usize,
    pub has_wide_types: bool,
    /// The most steps of a product to unroll. Some compilers of shaders take minutes over a long body.
    pub product_steps: i64,
}

const KIB: f64 = 1024.0;
const MIB: f64 = KIB * KIB;

impl Machine {
    pub fn new(target: &Target, options: &Options) -> Self {
        let gpu = target.default_gpu_api().map(|api| match api {
            DeviceApi::Cuda => Gpu::for_kernels(512, 48.0, 4096.0, 248),
            DeviceApi::OpenCl => Gpu::for_kernels(256, 32.0, 512.0, 56),
            _ => Gpu::FOR_SHADERS,
        });
        let cores = match options.parallelism {
            Some(cores) => cores.max(1),
            None if gpu.is_some() => 132,
            None if target.check_runs_here().is_ok() => std::thread::available_parallelism().map_or(1, usize::from),
            None => 8,
        };
        let vector_bytes = target.vector_bytes() as i64;
        let has_many = vector_bytes == 64 || (target.arch != Arch::X86 && target.bits == 64);
        let (near, middle) = if vector_bytes == 64 { (48.0, 1024.0) } else { (32.0, 512.0) };
        let shared = options.last_level_cache.map_or(16.0 * MIB, |bytes| bytes.max(1 << 16) as f64);
        let caches = [near * KIB, (middle * KIB).min(shared), shared];
        Self { cores: cores as f64, vector_bytes, registers: if has_many { 32.0 } else { 16.0 }, caches, gpu }
    }
}

impl Gpu {
    const FOR_SHADERS: Self = Self {
        threads: 256,
        shared_bytes: 16.0 * KIB,
        shared_element: 4.0,
        buffer_bytes: 128.0 * MIB,
        buffers: 8,
        has_wide_types: false,
        product_steps: 2,
    };

    fn for_kernels(threads: i64, shared_kib: f64, buffer_mib: f64, buffers: usize) -> Self {
        let (shared_bytes, buffer_bytes) = (shared_kib * KIB, buffer_mib * MIB);
        Self {
            threads,
            shared_bytes,
            shared_element: 1.0,
            buffer_bytes,
            buffers,
            has_wide_types: true,
            product_steps: 32,
        }
    }
}
