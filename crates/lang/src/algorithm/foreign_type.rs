//! The types of C and C++, as far as the declarations of compiled functions need them.

use std::str::FromStr;

use kallitype_ir::{Error, Result, Type, error};

#[derive(Clone, Debug, PartialEq)]
pub enum ForeignType {
    Void,
    /// It is neither `int8_t` nor `uint8_t`.
    Char,
    Scalar(Type),
    Record(Record),
    Const(Box<Self>),
    Pointer(Box<Self>),
}

/// A struct, a class or a union.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub keyword: RecordKeyword,
    /// Its namespaces, outermost first, and then its name. Each is an identifier.
    pub path: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RecordKeyword {
    Struct,
    Class,
    Union,
}

impl ForeignType {
    pub fn pointer(self) -> Self {
        Self::Pointer(self.into())
    }

    pub fn constant(self) -> Self {
        Self::Const(self.into())
    }

    pub fn pointer_to_struct(name: &str) -> Self {
        Self::Record(Record { keyword: RecordKeyword::Struct, path: vec![name.into()] }).pointer()
    }

    /// The one that it is made from, if any.
    pub fn record(&self) -> Option<&Record> {
        match self {
            Self::Record(record) => Some(record),
            Self::Const(inner) | Self::Pointer(inner) => inner.record(),
            _ => None,
        }
    }
}

/// Reads words with spaces between them, and each `const` after what it applies to: `class audio::Clip const *`.
impl FromStr for ForeignType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || error!(Argument, "a handle cannot be declared as {text:?}");
        let mut words = text.split_whitespace();
        let first = words.next().ok_or_else(unknown)?;
        let mut record = |keyword| words.next().and_then(|name| record_named(keyword, name));
        let base = match first {
            "void" => Some(Self::Void),
            "char" => Some(Self::Char),
            "struct" => record(RecordKeyword::Struct),
            "class" => record(RecordKeyword::Class),
            "union" => record(RecordKeyword::Union),
            _ => SCALARS.iter().find(|(name, _)| *name == first).map(|(_, ty)| Self::Scalar(*ty)),
        };
        let mut ty = base.ok_or_else(unknown)?;
        for word in words {
            ty = match word {
                "const" => ty.constant(),
                "*" => ty.pointer(),
                _ => return Err(unknown()),
            };
        }
        Ok(ty)
    }
}

const SCALARS: [(&str, Type); 11] = [
    ("bool", Type::BOOL),
    ("int8_t", Type::I8),
    ("int16_t", Type::I16),
    ("int32_t", Type::I32),
    ("int64_t", Type::I64),
    ("uint8_t", Type::U8),
    ("uint16_t", Type::U16),
    ("uint32_t", Type::U32),
    ("uint64_t", Type::U64),
    ("float", Type::F32),
    ("double", Type::F64),
];

fn record_named(keyword: RecordKeyword, name: &str) -> Option<ForeignType> {
    let is_identifier = |part: &String| {
        part.starts_with(|first: char| !first.is_ascii_digit())
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    let path: Vec<String> = name.trim_start_matches("::").split("::").map(String::from).collect();
    path.iter().all(is_identifier).then_some(ForeignType::Record(Record { keyword, path }))
}
