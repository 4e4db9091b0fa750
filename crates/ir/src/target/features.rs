//! How features relate to one another, to architectures and to what Kallitype implements.

use super::names::Arch;
use super::names::Feature::{self, *};
use crate::DeviceApi;

/// In the order that the default API is chosen.
pub(super) const GPU_APIS: [(Feature, DeviceApi); 7] = [
    (Metal, DeviceApi::Metal),
    (OpenCl, DeviceApi::OpenCl),
    (Cuda, DeviceApi::Cuda),
    (D3d12Compute, DeviceApi::D3d12),
    (Vulkan, DeviceApi::Vulkan),
    (WebGpu, DeviceApi::WebGpu),
    (OpenGlCompute, DeviceApi::OpenGl),
];

/// What `trace_all` stands for.
pub(super) const TRACE_ALL: [Feature; 3] = [TraceLoads, TraceStores, TraceRealizations];

impl Feature {
    pub(super) const fn bit(self) -> u128 {
        1 << self as u32
    }

    /// The feature that turns on a GPU API.
    pub fn of_api(api: DeviceApi) -> Self {
        GPU_APIS.into_iter().find(|entry| entry.1 == api).expect("every API has a feature").0
    }

    /// The features that every processor with this one also has, one step away.
    fn implies(self) -> &'static [Feature] {
        match self {
            Avx => &[Sse41],
            Fma | Fma4 | F16c => &[Avx],
            Avx2 => &[Fma, F16c],
            AvxVnni | Avx512 => &[Avx2],
            Avx512Knl | Avx512Skylake => &[Avx512],
            Avx512Cannonlake => &[Avx512Skylake],
            Avx512Zen4 => &[Avx512Cannonlake],
            Avx512Zen5 | Avx512SapphireRapids => &[Avx512Zen4, AvxVnni],
            Avx10_1 => &[Avx512Zen4],
            ArmV81a => &[ArmV8a],
            ArmV82a => &[ArmV81a],
            ArmV83a => &[ArmV82a],
            ArmV84a => &[ArmV83a],
            ArmV85a => &[ArmV84a],
            ArmV86a => &[ArmV85a],
            ArmV87a => &[ArmV86a],
            ArmV88a => &[ArmV87a],
            ArmV89a => &[ArmV88a],
            _ => &[],
        }
    }

    /// This feature and all that it implies, as a set of bits.
    pub(super) fn closure(self) -> u128 {
        self.implies().iter().fold(self.bit(), |set, implied| set | implied.closure())
    }

    /// The architecture whose instructions this feature chooses among, if it is such a feature.
    pub fn arch(self) -> Option<Arch> {
        match self {
            X86Apx => Some(Arch::X86),
            _ if self.closure() & Sse41.bit() != 0 => Some(Arch::X86),
            ArmV7s | NoNeon | Sve | Sve2 | ArmDotProd | ArmFp16 => Some(Arch::Arm),
            _ if self.closure() & ArmV8a.bit() != 0 => Some(Arch::Arm),
            Vsx | PowerArch207 => Some(Arch::PowerPc),
            Rvv => Some(Arch::RiscV),
            WasmMvpOnly | WasmSimd128 | WasmThreads | WasmBulkMemory => Some(Arch::Wasm),
            _ => None,
        }
    }

    /// Why nothing can be compiled with this feature, if that is so.
    pub fn refusal(self) -> Option<&'static str> {
        match self {
            Hvx | HvxV62 | HvxV65 | HvxV66 | HvxV68 | HexagonDma => Some("there is no Hexagon back end"),
            Msan | Tsan | Asan | SanitizerCoverage => {
                Some("code is not built for sanitizers; set KALLITYPE_CHECK=1 to check every load and store")
            }
            CheckUnsafePromises => Some("set KALLITYPE_CHECK=1 to check every load and store"),
            EnableBacktraces => Some("the runtime prints no backtraces"),
            EmbedBitcode => Some("no bitcode is embedded"),
            _ => None,
        }
    }
}
