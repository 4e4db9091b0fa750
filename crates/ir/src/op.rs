//! Every operation that an expression can apply, with its meaning.
//!
//! Unless a variant says otherwise, the operands have the type of the result. Every operation is total, and all
//! operands are evaluated, also those of `Select` and `Mux`.

use std::sync::Arc;

use crate::{Symbol, Type};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A scalar. Integers are sign- or zero-extended; floats of every width are the bits of an `f64`.
    Const(u64),
    Var(Symbol),
    /// Converts a value. Integers wrap (also to `bool`, which keeps the low bit). Floats round to nearest even,
    /// once. Floats become integers by truncation; what is out of range saturates, and NaN gives zero.
    Cast,
    /// Reads the same bits as another type of the same size.
    Reinterpret,

    Add,
    Sub,
    Mul,
    /// On integers Euclidean, and zero for a zero divisor.
    Div,
    /// On integers Euclidean, and zero for a zero divisor. On floats `a - b * floor(a / b)`, kept between zero
    /// and `b` where rounding would take it outside.
    Mod,
    /// `a < b ? a : b`, so a NaN on either side gives `b`.
    Min,
    /// `a > b ? a : b`, so a NaN on either side gives `b`.
    Max,
    /// Of floats, as in IEEE 754-2019: NaN if either is, and -0 is below 0. Unlike `Min`, it can combine terms in any
    /// order.
    Minimum,
    Maximum,
    /// Flips the sign of a float. Integers use `0 - a`.
    Neg,
    /// The magnitude; unsigned for a signed integer.
    Abs,
    /// `|a - b|` without overflow; unsigned for signed integers.
    AbsDiff,

    Eq,
    Ne,
    Lt,
    Le,
    /// Bitwise on integers, and so logical on `bool`; likewise `Or`, `Xor` and `Not`.
    And,
    Or,
    Xor,
    Not,
    /// The amount has the width of the value, and either sign. A negative amount shifts the other way, and one of
    /// the width or more shifts every bit out.
    Shl,
    /// Arithmetic on signed integers. The amount is as for `Shl`.
    Shr,
    PopCount,
    /// The width for zero, like `TrailingZeros`.
    LeadingZeros,
    TrailingZeros,

    /// `[condition, if_true, if_false]`.
    Select,
    /// `[selector, choices..]`, with a selector of any integer type. One out of range picks the last choice.
    Mux,
    Math(MathFn),
    Fixed(FixedOp),
    /// Calls a C function of the process. Operands have any scalar types.
    Extern(Arc<CFunction>),

    /// One value of a Func or input at `int32` coordinates. Only in algorithms.
    Call {
        callee: Symbol,
        value: u32,
    },
    /// A value that leaves alone the element it would be stored to. Only in algorithms.
    Undef,
    /// `scatter` and `gather`: an update with bundles of `n` operands computes `n` sites and values, and then stores
    /// them in order. Only in algorithms.
    Bundle,
    /// `[condition, value, shown..]`: `value`, after printing a line if `condition` holds. Only in algorithms.
    Print(Arc<[Piece]>),
    /// `[condition, value, shown..]`: `value`, or the pipeline fails with the message. Only in algorithms.
    Require(Arc<[Piece]>),

    /// Its operand, marked as the usual winner of the `Min`, `Max` or `Select` that it is in. Gone before back ends.
    Likely,
    /// `[value, low, high]`: `value`, which bounds analysis may take to be in that range. Gone before back ends.
    Promise,
    /// `constant + Σ coefficient × operand`, the canonical form of an index. Gone before back ends.
    Linear {
        coefficients: Box<[i64]>,
        constant: i64,
    },
    /// An element of a buffer at `INDEX` coordinates, which count from its first element. Gone before back ends.
    Element(Symbol),

    /// `[offset]` or `[offset, mask]`, with the offset in elements and of type `INDEX` or `OFFSET`. A scalar offset
    /// with a vector result reads consecutive elements; a vector offset gathers. Masked-off lanes touch no memory
    /// and give zero. Only the alignment of an element is promised, unless `align` (in bytes) is greater.
    Load {
        buffer: Symbol,
        align: u16,
    },
    /// A scalar in every lane.
    Broadcast,
    /// A constant vector, each lane encoded as in `Const`.
    Lanes(Arc<[u64]>),
    /// Picks lanes from the operands laid end to end. They may be scalars, or vectors of different lengths.
    Shuffle(Arc<[u32]>),
    /// Combines all lanes of a vector into a scalar, in any order.
    Reduce(Combiner),
    /// `[sum, a, b]`, where the narrow vectors `a` and `b` have a group of lanes for each lane of `sum`: that, plus the
    /// products of its group in the type of `sum`. Floats are added in any order, and denormals may count as zero.
    Dot,
    /// `[value, thread]`: the scalar `value` as it is in another thread of the same warp, which is given by its
    /// position (`INDEX`) in the block; any other position gives junk.
    /// Only in CUDA kernels, and where every thread of a block evaluates it.
    InThread,
}

/// A float function. The `Is` tests give `bool`; `Pow` and `Atan2` take two operands, and `Fma` three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MathFn {
    Sqrt,
    Floor,
    Ceil,
    /// To nearest, ties to even.
    Round,
    Trunc,
    Exp,
    Log,
    Pow,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Atan2,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    /// Like the other `Fast` functions, only on `float32`, and may be approximate.
    FastExp,
    FastLog,
    FastPow,
    FastSin,
    FastCos,
    FastInverse,
    FastInverseSqrt,
    IsNan,
    IsInf,
    IsFinite,
    /// `a * b + c`, rounded once. For 16-bit floats that is to `float32`, and then to their own type.
    Fma,
}

/// An integer operation that is computed exactly and then saturated, or halved. Widening operations need no node:
/// they are a `Cast` of each operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FixedOp {
    /// One operand, of any numeric type.
    SaturatingCast,
    SaturatingAdd,
    SaturatingSub,
    HalvingAdd,
    HalvingSub,
    RoundingHalvingAdd,
    /// The amount is as for [`Op::Shr`]; halves round up.
    RoundingShiftRight,
    /// `[a, b, shift]`: `a * b >> shift`, saturated. The shift is unsigned, of the same width.
    MulShiftRight,
    RoundingMulShiftRight,
}

/// An associative and commutative operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combiner {
    Add,
    Mul,
    /// Of integers, like `Max`.
    Min,
    Max,
    /// Of floats, like `Maximum`.
    Minimum,
    Maximum,
    And,
    Or,
    Xor,
}

impl Combiner {
    /// The combiner that `op` is on values of type `ty`.
    pub fn of(op: &Op, ty: Type) -> Option<Self> {
        match op {
            Op::Add => Some(Self::Add),
            Op::Mul => Some(Self::Mul),
            Op::Min if ty.is_integer() => Some(Self::Min),
            Op::Max if ty.is_integer() => Some(Self::Max),
            Op::Minimum => Some(Self::Minimum),
            Op::Maximum => Some(Self::Maximum),
            Op::And => Some(Self::And),
            Op::Or => Some(Self::Or),
            Op::Xor => Some(Self::Xor),
            _ => None,
        }
    }

    pub fn op(self) -> Op {
        match self {
            Self::Add => Op::Add,
            Self::Mul => Op::Mul,
            Self::Min => Op::Min,
            Self::Max => Op::Max,
            Self::Minimum => Op::Minimum,
            Self::Maximum => Op::Maximum,
            Self::And => Op::And,
            Self::Or => Op::Or,
            Self::Xor => Op::Xor,
        }
    }
}

/// Part of a message. The parts are joined with nothing between them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Piece {
    Text(String),
    /// The next of the values shown.
    Value,
}

impl Op {
    /// The variable, Func or buffer that this operation names.
    pub fn symbol(&self) -> Option<&Symbol> {
        match self {
            Self::Var(symbol)
            | Self::Call { callee: symbol, .. }
            | Self::Element(symbol)
            | Self::Load { buffer: symbol, .. } => Some(symbol),
            _ => None,
        }
    }
}

/// What an [`Op::Extern`] calls.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CFunction {
    pub name: String,
    /// Unless the function is pure, a number that tells this call from others with the same operands.
    pub call_site: Option<u32>,
}

impl CFunction {
    pub fn pure(name: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), call_site: None })
    }
}
