//! LLVM's types and operands, as text.

use std::fmt::{self, Display, Formatter, Write};
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Void,
    Int,
    Float,
    /// Only as the operand of an instruction. Elsewhere a `bfloat16` is held as its bits.
    BFloat,
    /// With its address space.
    Pointer(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ty {
    pub kind: Kind,
    pub bits: u32,
    /// One for a scalar.
    pub lanes: u32,
}

impl Ty {
    pub const VOID: Self = Self { kind: Kind::Void, bits: 0, lanes: 1 };
    pub const BOOL: Self = Self::int(1);
    pub const I8: Self = Self::int(8);
    pub const I32: Self = Self::int(32);
    pub const I64: Self = Self::int(64);
    pub const PTR: Self = Self::pointer(0);

    pub const fn int(bits: u32) -> Self {
        Self { kind: Kind::Int, bits, lanes: 1 }
    }

    pub const fn pointer(space: u8) -> Self {
        Self { kind: Kind::Pointer(space), bits: 64, lanes: 1 }
    }

    pub const fn with_lanes(self, lanes: u32) -> Self {
        Self { lanes, ..self }
    }

    pub const fn element(self) -> Self {
        self.with_lanes(1)
    }

    /// As many integers, of `bits` each.
    pub const fn ints(self, bits: u32) -> Self {
        Self { kind: Kind::Int, bits, ..self }
    }

    /// As many floats, of `bits` each.
    pub const fn floats(self, bits: u32) -> Self {
        Self { kind: Kind::Float, bits, ..self }
    }

    /// How the names of overloaded intrinsics spell this type.
    pub fn mangled(self) -> String {
        let lanes = if self.lanes > 1 { format!("v{}", self.lanes) } else { String::new() };
        match self.kind {
            Kind::Pointer(space) => format!("{lanes}p{space}"),
            Kind::Float => format!("{lanes}f{}", self.bits),
            Kind::BFloat => format!("{lanes}bf16"),
            Kind::Int | Kind::Void => format!("{lanes}i{}", self.bits),
        }
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match (self.kind, self.bits) {
            _ if self.lanes > 1 => write!(f, "<{} x {}>", self.lanes, self.element()),
            (Kind::Void, _) => f.write_str("void"),
            (Kind::Int, bits) => write!(f, "i{bits}"),
            (Kind::BFloat, _) => f.write_str("bfloat"),
            (Kind::Float, 16) => f.write_str("half"),
            (Kind::Float, 32) => f.write_str("float"),
            (Kind::Float, _) => f.write_str("double"),
            (Kind::Pointer(0), _) => f.write_str("ptr"),
            (Kind::Pointer(space), _) => write!(f, "ptr addrspace({space})"),
        }
    }
}

/// A register or a constant. It prints with its type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value {
    pub ty: Ty,
    pub name: Rc<str>,
}

impl Value {
    pub fn new(ty: Ty, name: impl Into<Rc<str>>) -> Self {
        Self { ty, name: name.into() }
    }

    pub fn zero(ty: Ty) -> Self {
        Self::new(ty, "zeroinitializer")
    }

    pub fn poison(ty: Ty) -> Self {
        Self::new(ty, "poison")
    }

    /// `value`, wrapped to fit, in every lane.
    pub fn int(ty: Ty, value: impl Into<i128>) -> Self {
        let spare = 128 - ty.bits;
        Self::new(ty.element(), ((value.into() << spare) >> spare).to_string()).repeated(ty.lanes)
    }

    /// `value`, rounded to fit, in every lane.
    pub fn float(ty: Ty, value: f64) -> Self {
        let rounded = if ty.bits == 32 { f64::from(value as f32) } else { value };
        Self::new(ty.element(), format!("0x{:016X}", rounded.to_bits())).repeated(ty.lanes)
    }

    /// A vector of constants.
    pub fn vector(lanes: &[Value]) -> Self {
        match lanes {
            [only] => only.clone(),
            _ => Self::new(lanes[0].ty.with_lanes(lanes.len() as u32), format!("<{}>", list(lanes))),
        }
    }

    /// This constant scalar in each of `lanes` lanes.
    pub fn repeated(self, lanes: u32) -> Self {
        if lanes == 1 { self } else { Self::new(self.ty.with_lanes(lanes), format!("splat ({self})")) }
    }

    pub fn is_constant(&self) -> bool {
        !self.name.starts_with('%')
    }

    /// The value of a scalar integer constant, read as signed.
    pub fn as_int(&self) -> Option<i64> {
        self.name.parse().ok()
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.name)
    }
}

/// The items with commas between them.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut text = String::new();
    for item in items {
        let separator = if text.is_empty() { "" } else { ", " };
        let _ = write!(text, "{separator}{item}");
    }
    text
}

/// The global called `name`, whatever characters that has.
pub fn global(name: &str) -> String {
    let escape = |byte: u8| match byte {
        b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b'_' => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    format!("@\"{}\"", name.bytes().map(escape).collect::<String>())
}
