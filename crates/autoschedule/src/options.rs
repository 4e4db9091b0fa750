//! What a caller can tell the scheduler.

use kallitype_ir::{Arch, DeviceApi, Feature, Symbol, Target, Value};
use rustc_hash::FxHashMap;

use crate::machine::{Caches, Card, GpuLimits, Machine};

/// What is assumed of a processor that is not this one.
const DEFAULT_CORES: usize = 8;
const MIN_L3_BYTES: u64 = 1 << 16;

/// The min and extent of each dimension of a buffer.
pub type Extents = Vec<(i64, i64)>;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The cores, or a GPU's multiprocessors. By default, those of this machine, or of the card.
    pub parallelism: Option<usize>,
    /// In bytes.
    pub last_level_cache: Option<u64>,
    /// By default this machine's, if the target runs on it.
    pub caches: Option<Caches>,
    /// By default a typical one.
    pub card: Option<Card>,
    /// The extents of the buffers at hand, by the symbol of the input or output Func. Estimates come first.
    pub buffers: FxHashMap<Symbol, Extents>,
    /// Their strides, where they are not dense with the first dimension innermost.
    pub strides: FxHashMap<Symbol, Vec<i64>>,
    /// The values of the parameters at hand.
    pub scalars: FxHashMap<Symbol, Value>,
    /// Zero gives the schedule that the model likes best, and each other number one that it finds nearly as good.
    pub variation: u64,
    /// Whether every run must give the same bits. Threads then never add floats to one element as they arrive.
    pub is_deterministic: bool,
    /// Whether scans, time steps and short rows are left to the search too, as they are where its prices are fitted.
    pub skips_rules: bool,
    pub fragments: Fragments,
}

/// Which kernels the rules may give fragments. When the compiler refuses one, the next of these is tried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fragments {
    #[default]
    Anywhere,
    /// Not in those that go on to reduce a product.
    InProducts,
    Nowhere,
}

impl Options {
    /// The machine that `target` and these options describe.
    pub(crate) fn machine(&self, target: &Target) -> Machine {
        let gpu = target.default_gpu_api().map(|api| match api {
            DeviceApi::Cuda => GpuLimits::CUDA,
            DeviceApi::OpenCl => GpuLimits::OPENCL,
            _ => GpuLimits::SHADERS,
        });
        let runs_here = target.check_runs_here().is_ok();
        let is_hopper = target.has(Feature::CudaCapability90a);
        let mut card = self.card.unwrap_or(if is_hopper { Card::HOPPER } else { Card::TYPICAL });
        let cores = match self.parallelism {
            Some(cores) => cores.max(1) as f64,
            None if gpu.is_some() => card.multiprocessors,
            None if runs_here => std::thread::available_parallelism().map_or(1, usize::from) as f64,
            None => DEFAULT_CORES as f64,
        };
        card.multiprocessors = cores;
        let mut caches =
            self.caches.unwrap_or_else(|| if runs_here { Caches::of_this_machine() } else { Caches::TYPICAL });
        if let Some(bytes) = self.last_level_cache {
            caches.l3_bytes = bytes.max(MIN_L3_BYTES) as f64;
            caches.l2_bytes = caches.l2_bytes.min(caches.l3_bytes);
        }
        let vector_bytes = target.vector_bytes() as i64;
        let has_32_registers = vector_bytes == 64 || (target.arch != Arch::X86 && target.bits == 64);
        Machine {
            cores,
            vector_bytes,
            vector_registers: if has_32_registers { 32.0 } else { 16.0 },
            narrowest_permuted_bits: target.narrowest_permuted_lane(),
            narrowest_masked_bits: target.narrowest_masked_lane(),
            caches,
            gpu,
            card,
        }
    }
}
