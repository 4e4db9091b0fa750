//! The machine that code is compiled for, written as Halide writes it: `x86-64-linux-avx2-cuda`, or `host-cuda`.

mod features;
mod host;
mod names;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use features::{GPU_APIS, TRACE_ALL};
pub use names::{Arch, Feature, Os, Processor};

use crate::{DeviceApi, Error, Result, Type, error};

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

    /// This machine's processor, and never an accelerator.
    pub fn host() -> Self {
        static HOST: LazyLock<Target> = LazyLock::new(host::detect);
        HOST.clone()
    }

    /// What `HL_TARGET` names, or else the host.
    pub fn from_environment() -> Result<Self> {
        Self::from_variable("HL_TARGET")
    }

    /// What `HL_JIT_TARGET` names, or else the host, with the `jit` feature. It can run on this machine.
    pub fn jit_from_environment() -> Result<Self> {
        let target = Self::from_variable("HL_JIT_TARGET")?.with(Feature::Jit);
        target.check_runs_here().map_err(|cause| error!(Target, "HL_JIT_TARGET: {cause}"))?;
        Ok(target)
    }

    fn from_variable(variable: &str) -> Result<Self> {
        let text = std::env::var_os(variable).unwrap_or_default();
        text.to_string_lossy().parse().map_err(|cause| error!(Target, "{variable}: {cause}"))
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

    /// Refuses, by name, a feature that would change what a pipeline does but is not implemented.
    pub fn check_supported(&self) -> Result<()> {
        self.check_features_suit_arch()?;
        match self.features().find_map(|feature| Some((feature, feature.refusal()?))) {
            Some((feature, why)) => Err(error!(Target, "the target feature `{feature}` is not supported: {why}")),
            None => Ok(()),
        }
    }

    /// Refuses a target whose host code this machine cannot run. Whether it has a GPU is the runtime's to say.
    pub fn check_runs_here(&self) -> Result<()> {
        self.check_runs_on(&Self::host())
    }

    fn check_runs_on(&self, host: &Self) -> Result<()> {
        let lacked = |feature: &Feature| feature.arch().is_some() && *feature != Feature::NoNeon && !host.has(*feature);
        let cause = if (self.arch, self.bits, self.os) != (host.arch, host.bits, host.os) {
            format!("it is {}-{}-{}", host.arch, host.bits, host.os)
        } else if let Some(feature) = self.features().find(lacked) {
            format!("its processor lacks `{feature}`")
        } else {
            return Ok(());
        };
        Err(error!(Target, "code for {self} cannot run on this machine, because {cause}; start the target with `host`"))
    }

    fn check_features_suit_arch(&self) -> Result<()> {
        match self.features().find(|feature| feature.arch().is_some_and(|arch| arch != self.arch)) {
            Some(feature) => Err(error!(Target, "the target feature `{feature}` is not one of {}: {self}", self.arch)),
            None => Ok(()),
        }
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::host()
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = |cause: String| {
            let form = "write `host` or ARCH-BITS-OS, then any features, as in `host-cuda` or `x86-64-linux-avx2`";
            error!(Target, "cannot read the target {text:?}: {cause}; {form}")
        };
        let mut words = if text.is_empty() { "host" } else { text }.split('-').peekable();
        let from_host = words.next_if_eq(&"host").is_some();
        let mut target = if from_host { Self::host() } else { Self::new(Arch::Unknown, 0, Os::Unknown) };
        let mut given = Vec::new();
        for word in words {
            let Some(part) = target.apply(word).map_err(malformed)? else { continue };
            if given.contains(&part) {
                return Err(malformed(format!("it gives the {part} twice")));
            }
            given.push(part);
        }
        if let Some(part) = ["architecture", "bits", "system"].iter().find(|part| !from_host && !given.contains(part)) {
            return Err(malformed(format!("it does not give the {part}")));
        }
        target.check_features_suit_arch()?;
        Ok(target)
    }
}

impl Target {
    /// Applies one word of a target string. If it sets a part that can be given only once, names that part.
    fn apply(&mut self, word: &str) -> Result<Option<&'static str>, String> {
        if let Some(arch) = Arch::from_name(word) {
            self.arch = arch;
            Ok(Some("architecture"))
        } else if matches!(word, "32" | "64") {
            self.bits = if word == "32" { 32 } else { 64 };
            Ok(Some("bits"))
        } else if let Some(os) = Os::from_name(word) {
            self.os = os;
            Ok(Some("system"))
        } else if let Some(processor) = Processor::from_name(word) {
            self.processor = processor;
            Ok(Some("processor"))
        } else if let Some(bits) = word.strip_prefix("vector_bits_") {
            self.vector_bits = bits.parse().map_err(|_| format!("{bits:?} is not a number of bits"))?;
            Ok(Some("vector width"))
        } else if word == "trace_all" {
            TRACE_ALL.into_iter().for_each(|feature| self.set(feature, true));
            Ok(None)
        } else {
            let feature = Feature::from_name(if word == "hvx_128" { "hvx" } else { word });
            self.set(feature.ok_or_else(|| format!("{word:?} is no architecture, system or feature"))?, true);
            Ok(None)
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.arch, self.bits, self.os)?;
        if self.processor != Processor::Generic {
            write!(f, "-{}", self.processor)?;
        }
        let traces_all = TRACE_ALL.into_iter().all(|feature| self.lists(feature));
        let alone = |feature: &Feature| !(traces_all && TRACE_ALL.contains(feature));
        let mut words: Vec<_> = self.features().filter(alone).map(Feature::name).collect();
        words.extend(traces_all.then_some("trace_all"));
        words.extend(self.lists(Feature::Hvx).then_some("hvx_128"));
        words.sort_unstable();
        words.iter().try_for_each(|word| write!(f, "-{word}"))?;
        if self.vector_bits > 0 { write!(f, "-vector_bits_{}", self.vector_bits) } else { Ok(()) }
    }
}
