//! The instructions that multiply neighbouring lanes and add each group of products into one wider lane.

use super::description::Target;
use super::names::{Arch, Feature};
use crate::Type;

/// One way to carry out [`Op::Dot`](crate::Op::Dot).
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct DotInstruction {
    arch: Arch,
    /// Any one of these will do. With none, every processor of the architecture has it.
    features: &'static [Feature],
    pub factors: [Type; 2],
    /// How many products go into each lane of the result, which is 32 bits wide.
    pub group: u16,
    /// Whether it takes the sum so far as its first operand. If not, an addition follows.
    pub accumulates: bool,
    /// Whether LLVM wants the factors as 32-bit lanes.
    pub takes_words: bool,
    /// LLVM's name for it at each width of register, in bits, narrowest first.
    pub intrinsics: &'static [(u32, &'static str)],
}

const ARM_DOT: DotInstruction = DotInstruction {
    arch: Arch::Arm,
    features: &[Feature::ArmDotProd],
    factors: [Type::I8; 2],
    group: 4,
    accumulates: true,
    takes_words: false,
    intrinsics: &[(64, "aarch64.neon.sdot.v2i32.v8i8"), (128, "aarch64.neon.sdot.v4i32.v16i8")],
};

/// The best come first.
const DOT_INSTRUCTIONS: &[DotInstruction] = &[
    DotInstruction {
        arch: Arch::X86,
        features: &[Feature::Avx512Zen4, Feature::AvxVnni],
        factors: [Type::U8, Type::I8],
        group: 4,
        accumulates: true,
        takes_words: true,
        intrinsics: &[
            (128, "x86.avx512.vpdpbusd.128"),
            (256, "x86.avx512.vpdpbusd.256"),
            (512, "x86.avx512.vpdpbusd.512"),
        ],
    },
    DotInstruction {
        arch: Arch::X86,
        features: &[Feature::Avx512Zen4, Feature::AvxVnni],
        factors: [Type::I16; 2],
        group: 2,
        accumulates: true,
        takes_words: true,
        intrinsics: &[
            (128, "x86.avx512.vpdpwssd.128"),
            (256, "x86.avx512.vpdpwssd.256"),
            (512, "x86.avx512.vpdpwssd.512"),
        ],
    },
    DotInstruction {
        arch: Arch::X86,
        features: &[],
        factors: [Type::I16; 2],
        group: 2,
        accumulates: false,
        takes_words: false,
        intrinsics: &[(128, "x86.sse2.pmadd.wd"), (256, "x86.avx2.pmadd.wd"), (512, "x86.avx512.pmaddw.d.512")],
    },
    DotInstruction {
        arch: Arch::X86,
        features: &[Feature::Avx512Zen4],
        factors: [Type::BF16; 2],
        group: 2,
        accumulates: true,
        takes_words: false,
        intrinsics: &[
            (128, "x86.avx512bf16.dpbf16ps.128"),
            (256, "x86.avx512bf16.dpbf16ps.256"),
            (512, "x86.avx512bf16.dpbf16ps.512"),
        ],
    },
    ARM_DOT,
    DotInstruction {
        factors: [Type::U8; 2],
        intrinsics: &[(64, "aarch64.neon.udot.v2i32.v8i8"), (128, "aarch64.neon.udot.v4i32.v16i8")],
        ..ARM_DOT
    },
];

impl Target {
    /// The best come first.
    pub fn dot_instructions(&self) -> Vec<&'static DotInstruction> {
        let is_present = |each: &&DotInstruction| {
            let has_feature = each.features.is_empty() || each.features.iter().any(|feature| self.has(*feature));
            each.arch == self.arch && (self.arch == Arch::X86 || self.bits == 64) && has_feature
        };
        DOT_INSTRUCTIONS.iter().filter(is_present).collect()
    }
}
