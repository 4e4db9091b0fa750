//! C's types.

use std::rc::Rc;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Type {
    #[default]
    Void,
    /// A byte that is zero or one.
    Bool,
    Int {
        bits: u32,
        signed: bool,
    },
    Float(u32),
    Pointer(Rc<Type>),
    /// The length is zero until it is known.
    Array(Rc<Type>, u64),
    /// A position in `Parser::records`.
    Record(usize),
    Function(Rc<Signature>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    pub result: Type,
    pub parameters: Vec<Type>,
    pub is_variadic: bool,
    pub is_stdcall: bool,
}

#[derive(Clone, Copy)]
pub struct Integer {
    pub bits: u32,
    pub signed: bool,
}

/// A struct or a union.
#[derive(Default)]
pub struct Record<'a> {
    pub fields: Vec<Field<'a>>,
    pub layout: Layout,
}

pub struct Field<'a> {
    pub name: &'a str,
    pub ty: Type,
    pub offset: u64,
}

/// In bytes.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub size: u64,
    pub alignment: u64,
}

impl Type {
    pub const INT: Self = Self::Int { bits: 32, signed: true };
    pub const CHAR: Self = Self::Int { bits: 8, signed: true };

    pub fn pointer(self) -> Self {
        Self::Pointer(self.into())
    }

    /// A `bool` counts as one.
    pub fn integer(&self) -> Option<Integer> {
        match *self {
            Self::Bool => Some(Integer { bits: 8, signed: false }),
            Self::Int { bits, signed } => Some(Integer { bits, signed }),
            _ => None,
        }
    }
}

/// As LLVM spells a scalar.
impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Bool => f.write_str("i8"),
            Self::Int { bits, .. } => write!(f, "i{bits}"),
            Self::Float(bits) => f.write_str(if *bits == 32 { "float" } else { "double" }),
            Self::Pointer(_) => f.write_str("ptr"),
            _ => f.write_str("an-aggregate-as-a-value"),
        }
    }
}
