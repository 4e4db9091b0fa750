//! What the emitter and LLVM need to know about a target.

use kallitype_ir::{Arch, Feature, Os, Processor, Result, Target, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    X86,
    Arm,
    Ptx,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    pub family: Family,
    pub triple: String,
    pub cpu: String,
    /// The processor that instructions are ordered for.
    pub tune: &'static str,
    pub features: String,
    /// The widths of the widest vector registers, in bits.
    pub int_bits: u32,
    pub float_bits: u32,
    pub has_fma: bool,
    pub converts_float16: bool,
    /// Whether one gather instruction beats a load for each lane.
    pub gathers_quickly: bool,
    /// The narrowest lane, in bits, that one instruction can load or store under a mask.
    pub narrowest_masked_lane: u32,
    pub has_sse41: bool,
    pub strict_float: bool,
}

const X86_FEATURES: [(Feature, &str); 14] = [
    (Feature::Sse41, "+sse4.1"),
    (Feature::Avx, "+avx,+popcnt"),
    (Feature::Fma, "+fma"),
    (Feature::Fma4, "+fma4"),
    (Feature::F16c, "+f16c"),
    (Feature::Avx2, "+avx2,+bmi,+bmi2,+lzcnt"),
    (Feature::AvxVnni, "+avxvnni"),
    (Feature::Avx512, "+avx512f,+avx512cd"),
    (Feature::Avx512Skylake, "+avx512vl,+avx512bw,+avx512dq"),
    (Feature::Avx512Cannonlake, "+avx512ifma,+avx512vbmi"),
    (Feature::Avx512Zen4, "+avx512vnni,+avx512bitalg,+avx512vbmi2,+avx512vpopcntdq"),
    (Feature::Avx2, "+fast-variable-crosslane-shuffle,+fast-variable-perlane-shuffle"),
    (Feature::Avx10_1, "+avx512fp16"),
    (Feature::X86Apx, "+egpr,+push2pop2,+ppx,+ndd"),
];

const ARM_FEATURES: [(Feature, &str); 2] = [(Feature::ArmDotProd, "+dotprod"), (Feature::ArmFp16, "+fullfp16")];

/// Each compute capability, with the oldest PTX version that has it and every instruction that the emitter uses.
/// A driver compiles PTX for any later card too.
const PTX_VERSIONS: [(u32, u32); 9] =
    [(50, 63), (60, 63), (61, 63), (70, 63), (75, 63), (80, 70), (86, 71), (89, 78), (90, 78)];

impl Machine {
    pub fn cpu(target: &Target) -> Result<Self> {
        let (family, arch, cpu, features) = match (target.arch, target.bits) {
            (Arch::X86, 64) => (Family::X86, "x86_64", "x86-64", &X86_FEATURES[..]),
            (Arch::Arm, 64) => (Family::Arm, "aarch64", "generic", &ARM_FEATURES[..]),
            _ => return Err(error!(Target, "cannot compile for {target}: the processor must be x86-64 or arm-64")),
        };
        let system = match target.os {
            Os::Linux => "unknown-linux-gnu",
            Os::Android => "unknown-linux-android",
            Os::Osx => "apple-macosx",
            Os::Ios => "apple-ios",
            Os::Windows => "pc-windows-msvc",
            os => return Err(error!(Target, "cannot compile for {target}: the system `{os}` is not supported")),
        };
        let features: Vec<_> = features.iter().filter(|entry| target.has(entry.0)).map(|entry| entry.1).collect();
        let masked_lanes = [(Feature::Avx512Skylake, 8), (Feature::Avx, 32)];
        Ok(Self {
            family,
            triple: format!("{arch}-{system}"),
            cpu: cpu.into(),
            tune: match target.processor {
                Processor::K8Sse3 => "k8-sse3",
                processor => processor.name().trim_start_matches("tune_"),
            },
            features: features.join(","),
            int_bits: if family == Family::X86 { 8 * target.vector_bytes() as u32 } else { 128 },
            float_bits: if target.has(Feature::Avx512) {
                512
            } else if target.has(Feature::Avx) {
                256
            } else {
                128
            },
            has_fma: family == Family::Arm || target.has(Feature::Fma) || target.has(Feature::Fma4),
            converts_float16: family == Family::Arm || target.has(Feature::F16c),
            // On AMD, and on earlier Intel processors with current microcode, it does not.
            gathers_quickly: target.has(Feature::Avx512SapphireRapids) && target.processor == Processor::Generic,
            narrowest_masked_lane: masked_lanes.iter().find(|entry| target.has(entry.0)).map_or(128, |entry| entry.1),
            has_sse41: target.has(Feature::Sse41),
            strict_float: target.has(Feature::StrictFloat),
        })
    }

    pub fn ptx(capability: u32, target: &Target) -> Result<Self> {
        let Some((capability, version)) = PTX_VERSIONS.into_iter().rfind(|entry| entry.0 <= capability) else {
            let (major, minor) = (capability / 10, capability % 10);
            return Err(error!(Target, "CUDA needs compute capability 5.0 or later, not {major}.{minor}"));
        };
        Ok(Self {
            family: Family::Ptx,
            triple: "nvptx64-nvidia-cuda".into(),
            cpu: format!("sm_{capability}"),
            tune: "",
            features: format!("+ptx{version}"),
            int_bits: 32,
            float_bits: 32,
            has_fma: true,
            converts_float16: true,
            gathers_quickly: false,
            narrowest_masked_lane: 8,
            has_sse41: false,
            strict_float: target.has(Feature::StrictFloat),
        })
    }

    pub fn is_gpu(&self) -> bool {
        self.family == Family::Ptx
    }
}
