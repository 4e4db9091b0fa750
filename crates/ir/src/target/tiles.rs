//! AMX: the instructions of x86 that multiply *tiles*, which are small matrices in registers of their own.

use super::description::Target;
use super::names::{Feature, Os};
use crate::Type;

/// One way to add a product of two tiles to a third.
///
/// Each word of 4 bytes in a factor is a *group* of steps along the sum. The left factor has a row of groups for each
/// row of sums. The right one has a row for each group, with a word for each column of sums.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct TileInstruction {
    feature: Feature,
    pub factors: [Type; 2],
    pub sum: Type,
    pub mnemonic: &'static str,
}

const TILE_BYTES: TileInstruction = TileInstruction {
    feature: Feature::Avx512SapphireRapids,
    factors: [Type::I8; 2],
    sum: Type::I32,
    mnemonic: "tdpbssd",
};

pub const TILE_INSTRUCTIONS: &[TileInstruction] = &[
    TILE_BYTES,
    TileInstruction { factors: [Type::I8, Type::U8], mnemonic: "tdpbsud", ..TILE_BYTES },
    TileInstruction { factors: [Type::U8, Type::I8], mnemonic: "tdpbusd", ..TILE_BYTES },
    TileInstruction { factors: [Type::U8; 2], mnemonic: "tdpbuud", ..TILE_BYTES },
    TileInstruction { factors: [Type::BF16; 2], sum: Type::F32, mnemonic: "tdpbf16ps", ..TILE_BYTES },
];

impl TileInstruction {
    pub const REGISTERS: usize = 8;
    /// The most rows of a tile, and the most words in each.
    pub const SIDE: i64 = 16;

    pub fn group(&self) -> i64 {
        4 / self.factors[0].bytes() as i64
    }

    pub fn is_in(&self, target: &Target) -> bool {
        target.has(self.feature) && target.bits == 64 && target.os == Os::Linux
    }
}
