//! The values of C expressions, as LLVM operands.

use super::types::Type;

#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// Of an integer type, and within its range; or an address.
    Number(i128),
    /// Any other constant, as LLVM spells it.
    Constant(String),
    Register(u32),
}

#[derive(Clone, Debug)]
pub struct Value {
    pub ty: Type,
    pub operand: Operand,
    /// Whether the operand is the address of the value.
    pub is_place: bool,
}

impl std::fmt::Display for Operand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Constant(text) => f.write_str(text),
            Self::Register(number) => write!(f, "%r{number}"),
        }
    }
}

impl Value {
    pub fn new(ty: Type, operand: Operand) -> Self {
        Self { ty, operand, is_place: false }
    }

    pub fn place(ty: Type, address: Operand) -> Self {
        Self { ty, operand: address, is_place: true }
    }

    /// The operand as an instruction takes it, without its type.
    pub fn bare(&self) -> String {
        match &self.operand {
            Operand::Number(0) if self.is_place || matches!(self.ty, Type::Pointer(_)) => "null".into(),
            Operand::Number(address) if self.is_place || matches!(self.ty, Type::Pointer(_)) => {
                format!("inttoptr (i64 {address} to ptr)")
            }
            operand => operand.to_string(),
        }
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.is_place { write!(f, "ptr {}", self.bare()) } else { write!(f, "{} {}", self.ty, self.bare()) }
    }
}
