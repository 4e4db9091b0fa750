//! The instructions that multiply small matrices, and where a GPU's threads keep the elements of those.

use super::description::Target;
use super::names::Feature;
use crate::Type;

/// One way to add a product of two matrices to a third.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct MatrixInstruction {
    /// All of these are needed, and a card of at least this compute capability.
    pub features: &'static [Feature],
    capability: u32,
    pub issuer: Issuer,
    /// Each factor may have any of these types.
    pub factors: &'static [Type],
    pub sum: Type,
    /// How many products go into each sum.
    pub depth: u16,
    /// Whether a factor can be stored with its depth outermost.
    pub transposes: bool,
    pub sums: FragmentLayout,
    /// The depth runs across in both factors, so the right one is transposed.
    pub left: FragmentLayout,
    pub right: FragmentLayout,
}

/// Who carries out an instruction together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Issuer {
    /// A warp, with everything in its registers.
    Warp,
    /// Four warps, each with its own rows. They take any multiple of the columns, read the right factor and perhaps
    /// the left from shared memory, and run on while it works.
    WarpGroup,
}

/// Where the 32 lanes of a warp keep a matrix. Each bit of a lane's number, and of the number of one of its elements,
/// moves the position in the matrix by a step. Bits are listed from the lowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FragmentLayout {
    pub lane_bits: &'static [Step],
    pub element_bits: &'static [Step],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Down(u16),
    Across(u16),
}

/// A place in a matrix, or the size of one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cell {
    pub row: i64,
    pub column: i64,
}

use Step::{Across, Down};

/// Four neighbouring lanes share a row, and each has a word of it: four bytes, two halves or one float.
const BYTE_LANES: &[Step] = &[Across(4), Across(8), Down(1), Down(2), Down(4)];
const PAIR_LANES: &[Step] = &[Across(2), Across(4), Down(1), Down(2), Down(4)];
const WORD_LANES: &[Step] = &[Across(1), Across(2), Down(1), Down(2), Down(4)];

const MMA_FLOAT16: MatrixInstruction = MatrixInstruction {
    features: &[],
    capability: 80,
    issuer: Issuer::Warp,
    factors: &[Type::F16],
    sum: Type::F32,
    depth: 16,
    transposes: true,
    sums: FragmentLayout { lane_bits: PAIR_LANES, element_bits: &[Across(1), Down(8)] },
    left: FragmentLayout { lane_bits: PAIR_LANES, element_bits: &[Across(1), Down(8), Across(8)] },
    right: FragmentLayout { lane_bits: PAIR_LANES, element_bits: &[Across(1), Across(8)] },
};

const MMA_BYTES: MatrixInstruction = MatrixInstruction {
    factors: &[Type::I8, Type::U8],
    sum: Type::I32,
    depth: 32,
    transposes: false,
    left: FragmentLayout { lane_bits: BYTE_LANES, element_bits: &[Across(1), Across(2), Down(8), Across(16)] },
    right: FragmentLayout { lane_bits: BYTE_LANES, element_bits: &[Across(1), Across(2), Across(16)] },
    ..MMA_FLOAT16
};

/// It drops all but 10 bits of each factor's mantissa.
const MMA_TF32: MatrixInstruction = MatrixInstruction {
    features: &[Feature::CudaTf32],
    factors: &[Type::F32],
    depth: 8,
    transposes: false,
    left: FragmentLayout { lane_bits: WORD_LANES, element_bits: &[Down(8), Across(4)] },
    right: FragmentLayout { lane_bits: WORD_LANES, element_bits: &[Across(4)] },
    ..MMA_FLOAT16
};

const HOPPER: &[Feature] = &[Feature::CudaCapability90a];
const WGMMA_FLOAT16: MatrixInstruction =
    MatrixInstruction { features: HOPPER, issuer: Issuer::WarpGroup, ..MMA_FLOAT16 };
const WGMMA_BYTES: MatrixInstruction = MatrixInstruction { features: HOPPER, issuer: Issuer::WarpGroup, ..MMA_BYTES };

/// The best come first.
pub const MATRIX_INSTRUCTIONS: &[MatrixInstruction] = &[
    MatrixInstruction { factors: &[Type::I8], ..WGMMA_BYTES },
    MatrixInstruction { factors: &[Type::U8], ..WGMMA_BYTES },
    WGMMA_FLOAT16,
    MatrixInstruction { factors: &[Type::BF16], ..WGMMA_FLOAT16 },
    MMA_BYTES,
    MMA_FLOAT16,
    MatrixInstruction { factors: &[Type::BF16], ..MMA_FLOAT16 },
    MatrixInstruction {
        features: &[Feature::CudaCapability90a, Feature::CudaTf32],
        issuer: Issuer::WarpGroup,
        ..MMA_TF32
    },
    MMA_TF32,
];

impl Target {
    /// The best instruction of its CUDA cards for sums of products of values of these types, and what it wants them
    /// converted to, which changes no value.
    pub fn matrix_instruction(&self, factors: [Type; 2], sum: Type) -> Option<(&'static MatrixInstruction, [Type; 2])> {
        let capability = self.cuda_capability()?;
        MATRIX_INSTRUCTIONS.iter().find_map(|each| {
            let is_present = capability >= each.capability && each.features.iter().all(|feature| self.has(*feature));
            let [left, right] = factors.map(|ty| each.factors.iter().copied().find(|wider| wider.holds_all_of(ty)));
            (is_present && each.sum == sum).then_some((each, [left?, right?]))
        })
    }
}

impl FragmentLayout {
    /// How many elements each lane has.
    pub fn elements(&self) -> usize {
        1 << self.element_bits.len()
    }

    pub fn size(&self) -> Cell {
        let last = self.cell(31, self.elements() - 1);
        Cell { row: last.row + 1, column: last.column + 1 }
    }

    pub fn cell(&self, lane: usize, element: usize) -> Cell {
        let mut cell = Cell::default();
        for (number, steps) in [(lane, self.lane_bits), (element, self.element_bits)] {
            for (_, step) in steps.iter().enumerate().filter(|(bit, _)| number >> bit & 1 == 1) {
                match *step {
                    Down(rows) => cell.row += i64::from(rows),
                    Across(columns) => cell.column += i64::from(columns),
                }
            }
        }
        cell
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn cells(layout: &FragmentLayout) -> impl Iterator<Item = (i64, i64, Cell)> {
        let places = (0..32).flat_map(|lane| (0..layout.elements()).map(move |element| (lane, element)));
        places.map(|(lane, element)| (lane as i64, element as i64, layout.cell(lane, element)))
    }

    #[test]
    fn each_layout_has_every_element_of_its_matrix_once() {
        for each in MATRIX_INSTRUCTIONS {
            let depth = each.depth.into();
            for (layout, row, column) in [(&each.sums, 16, 8), (&each.left, 16, depth), (&each.right, 8, depth)] {
                assert_eq!(layout.size(), Cell { row, column });
                let distinct: BTreeSet<Cell> = cells(layout).map(|(.., cell)| cell).collect();
                assert_eq!([distinct.len(), cells(layout).count()], [(row * column) as usize; 2]);
            }
        }
    }

    /// The manual of PTX gives positions in terms of a lane's group of four, and its place in that.
    #[test]
    fn layouts_agree_with_the_formulas_of_ptx() {
        for each in MATRIX_INSTRUCTIONS {
            let in_word = 4 / each.factors[0].bytes() as i64;
            let along = |lane: i64, element: i64| lane % 4 * in_word + element % in_word;
            for (lane, element, cell) in cells(&each.sums) {
                assert_eq!(cell, Cell { row: lane / 4 + element / 2 * 8, column: lane % 4 * 2 + element % 2 });
            }
            for (lane, element, cell) in cells(&each.left) {
                let word = element / in_word;
                let column = along(lane, element) + word / 2 * 4 * in_word;
                assert_eq!(cell, Cell { row: lane / 4 + word % 2 * 8, column });
            }
            for (lane, element, cell) in cells(&each.right) {
                let column = along(lane, element) + element / in_word * 4 * in_word;
                assert_eq!(cell, Cell { row: lane / 4, column });
            }
        }
    }

    #[test]
    fn float32_is_narrowed_only_when_asked() {
        let chosen = |target: &str, factors, sum| {
            let found = target.parse::<Target>().unwrap().matrix_instruction(factors, sum);
            found.map(|(instruction, factors)| (instruction.issuer, factors))
        };
        let hopper = "host-cuda-cuda_capability_90a";
        assert_eq!(chosen(hopper, [Type::F32; 2], Type::F32), None);
        assert_eq!(chosen(hopper, [Type::F16, Type::BF16], Type::F32), None);
        assert_eq!(chosen("host-cuda-cuda_capability_75", [Type::F16; 2], Type::F32), None);
        assert_eq!(chosen(hopper, [Type::BF16, Type::I8], Type::F32), Some((Issuer::WarpGroup, [Type::BF16; 2])));
        assert_eq!(chosen(hopper, [Type::U8, Type::I8], Type::I32), Some((Issuer::Warp, [Type::U8, Type::I8])));
        let asked = "host-cuda-cuda_capability_80-cuda_tf32";
        assert_eq!(chosen(asked, [Type::F32; 2], Type::F32), Some((Issuer::Warp, [Type::F32; 2])));
    }
}
