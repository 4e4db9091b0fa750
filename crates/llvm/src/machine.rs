//! What the emitter and LLVM need to know about a target.

use kallitype_ir::{Arch, DotInstruction, Feature, Processor, Result, Target, error};

use crate::platform::Platform;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    X86,
    /// With 64 bits.
    Arm,
    Ptx,
    /// Any for which LLVM alone picks the instructions.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    pub family: Family,
    pub triple: String,
    pub cpu: String,
    /// The processor that instructions are ordered for.
    pub tune: &'static str,
    pub features: String,
    pub pointer_bits: u32,
    /// That of a 64-bit field in a C struct, in bytes.
    pub widest_alignment: u64,
    /// What a C compiler would define.
    pub macros: Vec<&'static str>,
    /// The widths of the widest vector registers, in bits.
    pub int_bits: u32,
    pub float_bits: u32,
    pub has_fma: bool,
    pub converts_float16: bool,
    pub converts_bfloat16: bool,
    /// Whether one gather instruction beats a load for each lane.
    pub gathers_quickly: bool,
    /// The narrowest lane, in bits, that one instruction can load or store under a mask.
    pub narrowest_masked_lane: u32,
    /// The narrowest that one instruction can pick from anywhere in two registers.
    pub narrowest_permuted_lane: u32,
    pub has_sse41: bool,
    /// Whether a GPU can copy to shared memory while the thread goes on.
    pub has_async_copies: bool,
    /// Whether a kernel can start before the last has ended, and wait for it by itself.
    pub starts_kernels_early: bool,
    pub dot_instructions: Vec<&'static DotInstruction>,
    pub strict_float: bool,
    /// Whether debuggers, profilers and exceptions are told how to pass through the code.
    pub has_unwind_tables: bool,
}

/// Those of one architecture are together.
const FEATURES: [(Feature, &str); 26] = [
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
    (Feature::Avx512Zen4, "+avx512vnni,+avx512bf16,+avx512bitalg,+avx512vbmi2,+avx512vpopcntdq"),
    (Feature::Avx2, "+fast-variable-crosslane-shuffle,+fast-variable-perlane-shuffle"),
    (Feature::Avx10_1, "+avx512fp16"),
    (Feature::X86Apx, "+egpr,+push2pop2,+ppx,+ndd"),
    (Feature::ArmDotProd, "+dotprod"),
    (Feature::ArmFp16, "+fullfp16"),
    (Feature::Sve, "+sve"),
    (Feature::Sve2, "+sve2"),
    (Feature::NoNeon, "-neon"),
    (Feature::Vsx, "+altivec,+vsx"),
    (Feature::PowerArch207, "+power8-altivec,+direct-move"),
    (Feature::Rvv, "+v"),
    (Feature::WasmSimd128, "+simd128"),
    (Feature::WasmBulkMemory, "+bulk-memory"),
    (Feature::WasmThreads, "+atomics,+bulk-memory"),
    (Feature::WasmMvpOnly, "-sign-ext,-nontrapping-fptoint"),
];

/// Each compute capability, with the oldest PTX version that has it and every instruction that the emitter uses.
/// A driver compiles PTX for any later card too.
const PTX_VERSIONS: [(u32, u32); 9] =
    [(50, 63), (60, 63), (61, 63), (70, 63), (75, 63), (80, 70), (86, 71), (89, 78), (90, 78)];

impl Machine {
    pub fn cpu(target: &Target) -> Result<Self> {
        let Platform { triple, cpu, features: base, widest_alignment, macros } = Platform::of(target)?;
        let family = match (target.arch, target.bits) {
            (Arch::X86, _) => Family::X86,
            (Arch::Arm, 64) => Family::Arm,
            _ => Family::Other,
        };
        let features = FEATURES.iter().filter(|(feature, _)| target.has(*feature)).map(|(_, names)| *names);
        let features: Vec<_> = base.split_terminator(',').chain(features).collect();
        Ok(Self {
            family,
            triple,
            cpu: cpu.into(),
            pointer_bits: target.bits.into(),
            widest_alignment,
            macros,
            tune: match target.processor {
                _ if family != Family::X86 => "",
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
            narrowest_masked_lane: target.narrowest_masked_lane().map_or(u32::MAX, u32::from),
            narrowest_permuted_lane: target.narrowest_permuted_lane().map_or(u32::MAX, u32::from),
            has_sse41: target.has(Feature::Sse41),
            converts_bfloat16: false,
            has_async_copies: false,
            starts_kernels_early: false,
            dot_instructions: target.dot_instructions(),
            strict_float: target.has(Feature::StrictFloat),
            has_unwind_tables: false,
        })
    }

    /// For code that is linked into a program. On 32-bit ARM, unwind tables would need libgcc.
    pub fn linked(target: &Target) -> Result<Self> {
        let has_unwind_tables = !matches!((target.arch, target.bits), (Arch::Arm | Arch::Wasm, 32));
        Ok(Self { has_unwind_tables, ..Self::cpu(target)? })
    }

    /// For such code that runs on every processor of the target's kind. Of several libraries in a program, any may supply
    /// the runtime for all.
    pub fn baseline(target: &Target) -> Result<Self> {
        let mut plain = Target::new(target.arch, target.bits, target.os);
        let is_kept = |feature: &Feature| {
            matches!(feature, Feature::NoNeon | Feature::ArmV7s | Feature::SoftFloatAbi | Feature::Simulator)
                || feature.arch() == Some(Arch::Wasm)
        };
        for feature in target.features().filter(is_kept) {
            plain.set(feature, true);
        }
        Self::linked(&plain)
    }

    /// Those of each function.
    pub fn attributes(&self) -> String {
        if self.is_gpu() {
            return String::new();
        }
        let mut text = format!(r#""target-cpu"="{}" "target-features"="{}""#, self.cpu, self.features);
        if self.has_unwind_tables {
            text += " uwtable";
        }
        if !self.tune.is_empty() {
            text += &format!(r#" "tune-cpu"="{}""#, self.tune);
        }
        // Windows has its own probes.
        if self.family != Family::Other && !self.triple.contains("windows") {
            text += r#" "probe-stack"="inline-asm""#;
        }
        text
    }

    /// In bits.
    pub fn widest_atomic(&self) -> u32 {
        let is_narrow = ["__mips__", "__powerpc__", "__riscv"].iter().any(|name| self.macros.contains(name));
        if is_narrow { self.pointer_bits } else { 64 }
    }

    /// The attribute with which C passes an integer in a wider register.
    pub fn extension(&self, bits: u32, signed: bool) -> &'static str {
        let is = |names: &[&str]| names.iter().any(|name| self.triple.starts_with(name));
        match bits {
            32 if is(&["riscv64", "mips64"]) => "signext ",
            32 if !is(&["powerpc64"]) => "",
            ..=32 if signed => "signext ",
            ..=32 => "zeroext ",
            _ => "",
        }
    }

    pub fn ptx(capability: u32, target: &Target) -> Result<Self> {
        let Some((capability, version)) = PTX_VERSIONS.into_iter().rfind(|(oldest, _)| *oldest <= capability) else {
            let major = capability / 10;
            let minor = capability % 10;
            return Err(error!(Target, "CUDA needs compute capability 5.0 or later, not {major}.{minor}"));
        };
        let is_hopper_alone = capability == 90 && target.has(Feature::CudaCapability90a);
        let (suffix, version) = if is_hopper_alone { ("a", 80) } else { ("", version) };
        Ok(Self {
            family: Family::Ptx,
            triple: "nvptx64-nvidia-cuda".into(),
            cpu: format!("sm_{capability}{suffix}"),
            tune: "",
            pointer_bits: 64,
            widest_alignment: 8,
            macros: Vec::new(),
            features: format!("+ptx{version}"),
            int_bits: 32,
            float_bits: 32,
            has_fma: true,
            converts_float16: true,
            gathers_quickly: false,
            narrowest_masked_lane: 8,
            narrowest_permuted_lane: u32::MAX,
            has_sse41: false,
            converts_bfloat16: capability >= 80,
            has_async_copies: capability >= 80,
            starts_kernels_early: capability >= 90,
            dot_instructions: Vec::new(),
            strict_float: target.has(Feature::StrictFloat),
            has_unwind_tables: false,
        })
    }

    pub fn is_gpu(&self) -> bool {
        self.family == Family::Ptx
    }
}
