//! Finds out what the processor that runs this process can do.

use std::sync::LazyLock;

use super::description::Target;
use super::names::{Arch, Feature, Os, Processor};
use crate::{Result, error};

impl Target {
    /// This machine's processor, and never an accelerator.
    pub fn host() -> Self {
        static HOST: LazyLock<Target> = LazyLock::new(detect);
        HOST.clone()
    }

    /// Refuses a target whose host code this machine cannot run. Whether it has a GPU is the runtime's to say.
    pub fn check_runs_here(&self) -> Result<()> {
        self.check_runs_on(&Self::host())
    }

    pub(super) fn check_runs_on(&self, host: &Self) -> Result<()> {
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
}

impl Default for Target {
    fn default() -> Self {
        Self::host()
    }
}

fn detect() -> Target {
    let arch = match std::env::consts::ARCH {
        "x86" | "x86_64" => Arch::X86,
        "arm" | "aarch64" => Arch::Arm,
        "powerpc" | "powerpc64" => Arch::PowerPc,
        "riscv32" | "riscv64" => Arch::RiscV,
        _ => Arch::Unknown,
    };
    let os = if cfg!(target_os = "macos") { Some(Os::Osx) } else { Os::from_name(std::env::consts::OS) };
    let mut target = Target::new(arch, usize::BITS as u8, os.unwrap_or(Os::Unknown));
    target.processor = processor();
    for (feature, present) in features() {
        target.set(feature, present);
    }
    target
}

#[cfg(target_arch = "x86_64")]
fn features() -> Vec<(Feature, bool)> {
    macro_rules! has {
        ($($name:tt),+) => { $(std::arch::is_x86_feature_detected!($name))&&+ };
    }
    let avx2 = has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt");
    let avx512 = avx2 && has!("avx512f", "avx512cd");
    let skylake = avx512 && has!("avx512vl", "avx512bw", "avx512dq");
    let cannonlake = skylake && has!("avx512ifma", "avx512vbmi");
    let zen4 = cannonlake && has!("avx512bf16", "avx512vnni", "avx512bitalg", "avx512vbmi2", "avx512vpopcntdq");
    let vnni = avx2 && has!("avxvnni");
    vec![
        (Feature::Sse41, has!("sse4.1")),
        (Feature::Avx, has!("avx")),
        (Feature::Fma, has!("avx", "fma")),
        (Feature::F16c, has!("avx", "f16c")),
        (Feature::Avx2, avx2),
        (Feature::AvxVnni, vnni),
        (Feature::Avx512, avx512),
        (Feature::Avx512Skylake, skylake),
        (Feature::Avx512Cannonlake, cannonlake),
        (Feature::Avx512Zen4, zen4),
        (Feature::Avx512Zen5, zen4 && vnni && processor() == Processor::ZnVer5),
        (Feature::Avx512SapphireRapids, zen4 && vnni && has!("avx512fp16")),
    ]
}

#[cfg(target_arch = "aarch64")]
fn features() -> Vec<(Feature, bool)> {
    use std::arch::is_aarch64_feature_detected as has;
    vec![(Feature::ArmDotProd, has!("dotprod")), (Feature::ArmFp16, has!("fp16"))]
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn features() -> Vec<(Feature, bool)> {
    Vec::new()
}

#[cfg(target_arch = "x86_64")]
fn processor() -> Processor {
    use std::arch::x86_64::__cpuid;
    if __cpuid(0).ebx != u32::from_le_bytes(*b"Auth") {
        return Processor::Generic;
    }
    let signature = __cpuid(1).eax;
    let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    let model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
    match (family, model) {
        (0x17, ..0x30) => Processor::ZnVer1,
        (0x17, _) => Processor::ZnVer2,
        (0x19, 0x10..0x20 | 0x60..0x80 | 0xa0..0xb0) => Processor::ZnVer4,
        (0x19, _) => Processor::ZnVer3,
        (0x1a, _) => Processor::ZnVer5,
        _ => Processor::Generic,
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn processor() -> Processor {
    Processor::Generic
}
