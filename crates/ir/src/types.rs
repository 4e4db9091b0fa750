//! Scalar and vector types.

use std::fmt;

/// How the bits of a value are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Code {
    /// Signed, and wraps.
    Int,
    /// Unsigned, and wraps. With one bit it is `bool`, which takes a byte (0 or 1) in memory.
    UInt,
    Float,
    BFloat,
    /// An opaque pointer.
    Handle,
    /// Signed, and assumed never to overflow, so it obeys the laws of the integers and a back end may hold it in
    /// a wider register. Only lowering makes such values.
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Type {
    pub code: Code,
    pub bits: u8,
    pub lanes: u16,
}

impl Type {
    pub const BOOL: Self = Self::uint(1);
    pub const I8: Self = Self::int(8);
    pub const I16: Self = Self::int(16);
    pub const I32: Self = Self::int(32);
    pub const I64: Self = Self::int(64);
    pub const U8: Self = Self::uint(8);
    pub const U16: Self = Self::uint(16);
    pub const U32: Self = Self::uint(32);
    pub const U64: Self = Self::uint(64);
    pub const F16: Self = Self::float(16);
    pub const F32: Self = Self::float(32);
    pub const F64: Self = Self::float(64);
    pub const BF16: Self = Self::scalar(Code::BFloat, 16);
    pub const HANDLE: Self = Self::scalar(Code::Handle, 64);
    /// A coordinate, extent or loop variable.
    pub const INDEX: Self = Self::scalar(Code::Index, 32);
    /// A distance in elements within a buffer, or a stride.
    pub const OFFSET: Self = Self::scalar(Code::Index, 64);

    pub const fn scalar(code: Code, bits: u8) -> Self {
        Self { code, bits, lanes: 1 }
    }

    pub const fn int(bits: u8) -> Self {
        Self::scalar(Code::Int, bits)
    }

    pub const fn uint(bits: u8) -> Self {
        Self::scalar(Code::UInt, bits)
    }

    pub const fn float(bits: u8) -> Self {
        Self::scalar(Code::Float, bits)
    }

    pub const fn with_lanes(self, lanes: u16) -> Self {
        Self { lanes, ..self }
    }

    pub const fn with_bits(self, bits: u8) -> Self {
        Self { bits, ..self }
    }

    pub const fn with_code(self, code: Code) -> Self {
        Self { code, ..self }
    }

    /// The type of one lane.
    pub const fn element(self) -> Self {
        self.with_lanes(1)
    }

    /// The size of one lane in memory.
    pub const fn bytes(self) -> usize {
        self.bits.div_ceil(8) as usize
    }

    /// Whether values can have this type.
    pub fn exists(self) -> bool {
        let widths: &[u8] = match self.code {
            Code::Int => &[8, 16, 32, 64],
            Code::UInt => &[1, 8, 16, 32, 64],
            Code::Float => &[16, 32, 64],
            Code::BFloat => &[16],
            Code::Handle => &[64],
            Code::Index => &[32, 64],
        };
        self.lanes > 0 && widths.contains(&self.bits)
    }

    pub const fn is_vector(self) -> bool {
        self.lanes > 1
    }

    pub const fn is_bool(self) -> bool {
        matches!(self.code, Code::UInt) && self.bits == 1
    }

    /// Whether this is a float of any kind, `bfloat16` included.
    /// Whether every value of `other` is exactly one of this type.
    pub fn holds_all_of(self, other: Self) -> bool {
        let significant_bits = |ty: Self| match ty {
            Self::BF16 => 8,
            Self::F16 => 11,
            Self::F32 => 24,
            _ => 53,
        };
        match (self.is_float(), other.is_float()) {
            (true, true) => self == other || self.bits > other.bits,
            (true, false) => other.is_integer() && other.bits <= significant_bits(self),
            (false, true) => false,
            (false, false) => self.range().0 <= other.range().0 && other.range().1 <= self.range().1,
        }
    }

    pub const fn is_float(self) -> bool {
        matches!(self.code, Code::Float | Code::BFloat)
    }

    /// Whether this is an integer of any kind, `bool` and indices included.
    pub const fn is_integer(self) -> bool {
        matches!(self.code, Code::Int | Code::UInt | Code::Index)
    }

    /// Whether this is a signed integer or an index.
    pub const fn is_signed(self) -> bool {
        matches!(self.code, Code::Int | Code::Index)
    }

    pub const fn is_index(self) -> bool {
        matches!(self.code, Code::Index)
    }

    /// The least and greatest values of an integer type.
    pub const fn range(self) -> (i128, i128) {
        if self.is_signed() { (-(1 << (self.bits - 1)), (1 << (self.bits - 1)) - 1) } else { (0, (1 << self.bits) - 1) }
    }

    /// `value` reduced to this integer type's range. An index keeps 64 bits, so that overflow can be seen.
    pub const fn wrap(self, value: i128) -> i128 {
        let spare = 128 - if self.is_index() { 64 } else { self.bits as u32 };
        if self.is_signed() { (value << spare) >> spare } else { (((value as u128) << spare) >> spare) as i128 }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.bits) {
            (Code::UInt, 1) => write!(f, "bool"),
            (Code::Int, bits) => write!(f, "int{bits}"),
            (Code::UInt, bits) => write!(f, "uint{bits}"),
            (Code::Float, bits) => write!(f, "float{bits}"),
            (Code::BFloat, bits) => write!(f, "bfloat{bits}"),
            (Code::Handle, _) => write!(f, "handle"),
            (Code::Index, 64) => write!(f, "offset"),
            (Code::Index, _) => write!(f, "index"),
        }?;
        if self.is_vector() { write!(f, "x{}", self.lanes) } else { Ok(()) }
    }
}
