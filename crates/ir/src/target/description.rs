//! A target as plain data, and what follows from its features.

use super::features::GPU_APIS;
use super::names::{Arch, Feature, Os, Processor};
use crate::{DeviceApi, Result, Type, error};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub arch: Arch,
    /// The width of a pointer: 32, 64, or zero if unknown.
    pub bits: u8,
    pub os: Os,
    pub processor: Processor,
    /// The width of a vector where the architecture leaves it open; zero if not given.
    pub vector_bits: u16,
    features: u128,
}

impl Target {
    pub const fn new(arch: Arch, bits: u8, os: Os) -> Self {
        Self { arch, bits, os, processor: Processor::Generic, vector_bits: 0, features: 0 }
    }

    /// Whether the target has `feature`, by name or through one that implies it, as `avx2` does `sse41`.
    pub fn has(&self, feature: Feature) -> bool {
        self.lists(feature)
            || feature.arch().is_some() && self.features().any(|listed| listed.closure() & feature.bit() != 0)
    }

    /// Whether the target has `feature` by name, which is what Halide's `has_feature` tells.
    pub fn lists(&self, feature: Feature) -> bool {
        self.features & feature.bit() != 0
    }

    /// The features that the target has by name.
    pub fn features(&self) -> impl Iterator<Item = Feature> {
        Feature::ALL.iter().copied().filter(|feature| self.lists(*feature))
    }

    pub fn set(&mut self, feature: Feature, on: bool) {
        self.features = if on { self.features | feature.bit() } else { self.features & !feature.bit() };
    }

    #[must_use]
    pub fn with(&self, feature: Feature) -> Self {
        Self { features: self.features | feature.bit(), ..*self }
    }

    #[must_use]
    pub fn without(&self, feature: Feature) -> Self {
        Self { features: self.features & !feature.bit(), ..*self }
    }

    /// The GPU APIs that are turned on, the default one first.
    pub fn gpu_apis(&self) -> impl Iterator<Item = DeviceApi> {
        GPU_APIS.into_iter().filter(|(feature, _)| self.lists(*feature)).map(|(_, api)| api)
    }

    /// The API of a GPU directive that names none.
    pub fn default_gpu_api(&self) -> Option<DeviceApi> {
        self.gpu_apis().next()
    }

    pub fn has_api(&self, api: DeviceApi) -> bool {
        self.lists(Feature::of_api(api))
    }

    /// The size of the widest vector register that has every integer and float operation; at least 16.
    pub fn vector_bytes(&self) -> usize {
        self.natural_vector_size(Type::U8).max(16)
    }

    /// How many lanes of `ty` fill a vector register.
    pub fn natural_vector_size(&self, ty: Type) -> usize {
        let scalable = usize::from(self.vector_bits / 8);
        let bytes = match self.arch {
            Arch::X86 if self.has(if ty.is_float() { Feature::Avx512 } else { Feature::Avx512Skylake }) => 64,
            Arch::X86 if self.has(if ty.is_float() { Feature::Avx } else { Feature::Avx2 }) => 32,
            Arch::Arm if scalable > 0 && (self.has(Feature::Sve) || self.has(Feature::Sve2)) => scalable,
            Arch::RiscV if self.has(Feature::Rvv) => scalable,
            Arch::Wasm if self.has(Feature::WasmSimd128) => 16,
            Arch::Hexagon if self.has(Feature::Hvx) && !ty.is_float() => 128,
            Arch::RiscV | Arch::Wasm | Arch::Hexagon | Arch::Mips => 0,
            _ => 16,
        };
        (bytes / ty.bytes().max(1)).max(1)
    }

    /// The narrowest lane, in bits, that one instruction can load or store under a mask.
    pub fn narrowest_masked_lane(&self) -> Option<u8> {
        if [Feature::Avx512Skylake, Feature::Sve, Feature::Sve2, Feature::Rvv].into_iter().any(|each| self.has(each)) {
            Some(8)
        } else {
            self.has(Feature::Avx).then_some(32)
        }
    }

    /// The narrowest lane, in bits, that one instruction can pick from anywhere in two whole vector registers.
    pub fn narrowest_permuted_lane(&self) -> Option<u8> {
        if self.has(Feature::Avx512Cannonlake) { Some(8) } else { self.has(Feature::Avx512Skylake).then_some(16) }
    }

    /// Refuses, by name, a feature that would change what a pipeline does but is not implemented.
    pub fn check_supported(&self) -> Result<()> {
        self.check_features_suit_arch()?;
        match self.features().find_map(|feature| Some((feature, feature.refusal()?))) {
            Some((feature, why)) => Err(error!(Target, "the target feature `{feature}` is not supported: {why}")),
            None => Ok(()),
        }
    }

    /// Whether code measures itself. Halide's two profilers are one here.
    pub fn is_profiled(&self) -> bool {
        self.has(Feature::Profile) || self.has(Feature::ProfileByTimer)
    }

    /// The highest CUDA compute capability named, as ten times its version.
    pub fn cuda_capability(&self) -> Option<u32> {
        let number =
            |feature: Feature| feature.name().strip_prefix("cuda_capability_")?.trim_end_matches('a').parse().ok();
        self.features().filter_map(number).max()
    }

    /// The target with the features of a CUDA card of this compute capability, as far as they choose instructions.
    #[must_use]
    pub fn on_cuda_card(&self, capability: u32) -> Self {
        match capability {
            90 if !self.lists(Feature::CudaCapability90) => self.with(Feature::CudaCapability90a),
            80.. => self.with(Feature::CudaCapability80),
            _ => self.clone(),
        }
    }

    pub(super) fn check_features_suit_arch(&self) -> Result<()> {
        match self.features().find(|feature| feature.arch().is_some_and(|arch| arch != self.arch)) {
            Some(feature) => Err(error!(Target, "the target feature `{feature}` is not one of {}: {self}", self.arch)),
            None => Ok(()),
        }
    }
}
