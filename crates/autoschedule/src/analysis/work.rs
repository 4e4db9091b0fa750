//! The distinct operations and accesses of one block of a stage, and what each operation costs.

use kallitype_ir::{FixedOp, MathFn, Op, Type};
use smallvec::SmallVec;

use super::{Form, Region, Span};

/// A set of a stage's roots, one bit for each.
pub type Roots = u64;

#[derive(Debug, Default)]
pub struct Work {
    pub operations: Vec<Operations>,
    pub loads: Vec<Access>,
    pub stores: Vec<Access>,
    /// The loads of each source, merged where they move together.
    pub reads: Vec<Access>,
    /// How many distinct values it makes.
    pub size: usize,
    /// How many operations were looked at to find those.
    pub steps: usize,
    /// How many values are live at once on average, if they are computed in order.
    pub live: f64,
    /// The values that wait long between uses, and those uses: the stores and loads if no register can keep them.
    pub waiting: (f64, f64),
    /// The roots along which something is clamped, so that their loops have borders.
    pub bordered: Roots,
    /// Whether it has a 64-bit type, which some GPUs lack.
    pub is_wide: bool,
}

/// The operations that depend on the same roots.
#[derive(Debug)]
pub struct Operations {
    pub varies: Roots,
    /// Those of `varies` that they depend on only through a division, so that neighbouring lanes share a value.
    pub coarse: Roots,
    /// Instructions, for elements of 1, 2, 4 and 8 bytes.
    pub by_width: [f64; 4],
    /// Those of them that are on floats.
    pub floats: f64,
    /// Instructions on coordinates, which a processor mostly folds into addresses.
    pub indexing: f64,
}

#[derive(Clone, Debug)]
pub struct Access {
    /// A position in [`Graph::nodes`](super::Graph::nodes).
    pub source: usize,
    pub bytes: i64,
    pub at: SmallVec<[Form; 4]>,
    pub varies: Roots,
    pub coarse: Roots,
    /// The roots along which its address follows no pattern.
    pub irregular: Roots,
    /// For each dimension, how many loads of the block differ from this one only there, itself included.
    pub siblings: SmallVec<[u16; 4]>,
}

impl Access {
    pub fn region(&self, roots: &[Span], is_input: bool) -> Region {
        self.at.iter().map(|form| if is_input { form.span(roots) } else { form.required(roots) }).collect()
    }

    pub fn moves_with(&self, other: &Self) -> bool {
        self.source == other.source && self.at.iter().zip(&other.at).all(|(a, b)| a.terms == b.terms)
    }
}

impl Work {
    /// Each load and store, and whether it is a store.
    pub fn accesses(&self) -> impl Iterator<Item = (&Access, bool)> {
        self.loads.iter().map(|load| (load, false)).chain(self.stores.iter().map(|store| (store, true)))
    }

    /// The size of the narrowest element that varies along `root`, which decides how many lanes fill a vector.
    pub fn narrowest(&self, root: usize) -> i64 {
        let is_dense = |access: &&Access| access.varies >> root & 1 == 1 && access.irregular >> root & 1 == 0;
        let narrowest = self.loads.iter().filter(is_dense).chain(&self.stores).map(|access| access.bytes).min();
        // Gathers go lane by lane, so where they are most of the work, more lanes only make the code longer.
        let gathers = self.loads.iter().filter(|load| load.irregular >> root & 1 == 1).count();
        narrowest.unwrap_or(4).max(if gathers >= 4 && gathers >= self.loads.len() / 2 { 4 } else { 1 })
    }
}

/// About how many vector instructions an operation takes. `by_constant` says that its last operand is uniform.
pub fn instructions(op: &Op, ty: Type, by_constant: bool) -> f64 {
    use MathFn::*;
    match op {
        Op::Reinterpret | Op::Likely | Op::Promise | Op::Bundle | Op::Undef => 0.0,
        Op::Mul if ty.is_float() => 1.1,
        Op::Mul => [3.0, 1.0, 1.5, 5.0][ty.bytes().ilog2().min(3) as usize],
        Op::Div if ty.is_float() => 9.0,
        Op::Div if by_constant => 3.0,
        Op::Mod if by_constant => 5.0,
        Op::Div | Op::Mod => 30.0,
        Op::AbsDiff | Op::Select => 1.5,
        Op::PopCount | Op::LeadingZeros | Op::TrailingZeros => 6.0,
        Op::Fixed(FixedOp::MulShiftRight | FixedOp::RoundingMulShiftRight | FixedOp::RoundingShiftRight) => 3.0,
        Op::Math(Floor | Ceil | Round | Trunc | IsNan | IsInf | IsFinite) => 1.5,
        Op::Math(FastInverse | FastInverseSqrt) => 3.0,
        Op::Math(Sqrt | FastExp | FastLog | FastSin | FastCos) => 12.0,
        Op::Math(Exp | Log | FastPow) => 22.0,
        Op::Math(Pow) => 70.0,
        Op::Math(_) => 40.0,
        Op::Extern(_) | Op::Print(_) => 100.0,
        _ => 1.0,
    }
}
