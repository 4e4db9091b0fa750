//! Targets as strings, in the environment and elsewhere.

use std::fmt;
use std::str::FromStr;

use super::description::Target;
use super::features::TRACE_ALL;
use super::names::{Arch, Feature, Os, Processor};
use crate::{Error, Result, error};

impl Target {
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
            for feature in TRACE_ALL {
                self.set(feature, true);
            }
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
        if traces_all {
            words.push("trace_all");
        }
        if self.lists(Feature::Hvx) {
            words.push("hvx_128");
        }
        words.sort_unstable();
        for word in words {
            write!(f, "-{word}")?;
        }
        if self.vector_bits > 0 { write!(f, "-vector_bits_{}", self.vector_bits) } else { Ok(()) }
    }
}
