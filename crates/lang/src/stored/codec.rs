//! How numbers, text and lists are written. Symbols and expressions are numbers: positions in two tables, which
//! earlier records fill.

use std::sync::Arc;

use kallitype_ir::{Expr, ExprMap, Location, Result, Symbol, deep};
use rustc_hash::FxHashMap;

use super::envelope::damaged;
use super::record::Record;
use crate::algorithm::Var;
use crate::ops::TargetQuery;

pub(super) trait Stored: Sized {
    fn write(&self, writer: &mut Writer);
    fn read(reader: &mut Reader<'_>) -> Result<Self>;
}

#[derive(Default)]
pub(super) struct Writer {
    pub records: Vec<u8>,
    /// The record being written. Those that it turns out to need go into `records` before it.
    current: Vec<u8>,
    symbols: FxHashMap<u64, usize>,
    exprs: ExprMap<usize>,
    /// Whether a location keeps its folder, which only bytes that stay on this machine may.
    keeps_folders: bool,
}

pub(super) struct Reader<'a> {
    pub rest: &'a [u8],
    /// With no owners.
    pub symbols: Vec<Symbol>,
    pub exprs: Vec<Expr>,
}

impl Writer {
    /// For the compile cache, whose messages must be those of a fresh compile.
    pub fn keeping_folders() -> Self {
        Self { keeps_folders: true, ..Self::default() }
    }

    /// Writes a record that adds `symbols` to the table.
    pub fn record<'a>(&mut self, record: Record, symbols: impl IntoIterator<Item = &'a Symbol>) {
        let outer = std::mem::take(&mut self.current);
        deep(|| record.write(self));
        self.records.extend(std::mem::replace(&mut self.current, outer));
        for symbol in symbols {
            self.symbols.insert(symbol.id(), self.symbols.len());
        }
    }

    /// No record starts with this.
    pub const END_OF_RECORDS: u8 = u8::MAX;

    /// The records, and after them whatever was written outside any.
    pub fn finish(self) -> Vec<u8> {
        [self.records, vec![Self::END_OF_RECORDS], self.current].concat()
    }

    pub fn knows(&self, symbol: &Symbol) -> bool {
        self.symbols.contains_key(&symbol.id())
    }
}

/// Seven bits to a byte, lowest first; the top bit says that more follow.
impl Stored for u64 {
    fn write(&self, writer: &mut Writer) {
        let mut rest = *self;
        while rest >= 0x80 {
            writer.current.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        writer.current.push(rest as u8);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = u8::read(reader)?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(damaged("a number is too long"))
    }
}

impl Stored for u8 {
    fn write(&self, writer: &mut Writer) {
        writer.current.push(*self);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        reader.rest.split_off_first().copied().ok_or_else(|| damaged("it ends too soon"))
    }
}

/// Stores a type as another: `to` converts a reference, and `from` converts back or gives `None`.
macro_rules! stored_as {
    ($($ty:ty => $other:ty, $to:expr, $from:expr;)*) => {$(
        impl Stored for $ty {
            fn write(&self, writer: &mut Writer) {
                let to: fn(&Self) -> $other = $to;
                to(self).write(writer);
            }

            fn read(reader: &mut Reader<'_>) -> Result<Self> {
                let from: fn($other) -> Option<Self> = $from;
                from(Stored::read(reader)?).ok_or_else(|| damaged(concat!("it has an impossible ", stringify!($ty))))
            }
        }
    )*};
}

/// Stores the fields of each struct in the order listed.
macro_rules! stored_structs {
    ($($ty:ident { $($field:ident),* })*) => {$(
        impl Stored for $ty {
            fn write(&self, writer: &mut Writer) {
                $(self.$field.write(writer);)*
            }

            fn read(reader: &mut Reader<'_>) -> Result<Self> {
                Ok(Self { $($field: Stored::read(reader)?),* })
            }
        }
    )*};
}

/// Stores the number of a variant, and then its fields in the order listed.
macro_rules! stored_enums {
    ($($ty:ident {
        $($tag:literal $variant:ident $(($($item:ident),*))? $({$($field:ident),*})?),*
        $(; else $unlisted:pat => $instead:expr)?
    })*) => {$(
        impl Stored for $ty {
            fn write(&self, writer: &mut Writer) {
                match self {
                    $(Self::$variant $(($($item),*))? $({$($field),*})? => {
                        u8::write(&$tag, writer);
                        $($($item.write(writer);)*)?
                        $($($field.write(writer);)*)?
                    })*
                    $($unlisted => Self::write(&$instead, writer),)?
                }
            }

            fn read(reader: &mut Reader<'_>) -> Result<Self> {
                match u8::read(reader)? {
                    $($tag => {
                        $($(let $item = Stored::read(reader)?;)*)?
                        $($(let $field = Stored::read(reader)?;)*)?
                        Ok(Self::$variant $(($($item),*))? $({$($field),*})?)
                    })*
                    tag => Err(damaged(format!("no {} has the number {tag}", stringify!($ty)))),
                }
            }
        }
    )*};
}

pub(super) use {stored_as, stored_enums, stored_structs};

stored_as! {
    bool => u8, |value| (*value).into(), |byte| (byte < 2).then_some(byte == 1);
    u16 => u64, |value| (*value).into(), |value| value.try_into().ok();
    u32 => u64, |value| (*value).into(), |value| value.try_into().ok();
    usize => u64, |value| *value as u64, |value| value.try_into().ok();
    i64 => u64, |value| (value << 1 ^ value >> 63) as u64, |value| Some((value >> 1) as i64 ^ -(value as i64 & 1));
    i32 => i64, |value| (*value).into(), |value| value.try_into().ok();
    String => Vec<u8>, |text| text.as_bytes().to_vec(), |bytes| String::from_utf8(bytes).ok();
    Arc<str> => String, |text| text.to_string(), |text| Some(text.into());
}

impl<T: Stored> Stored for Vec<T> {
    fn write(&self, writer: &mut Writer) {
        self.len().write(writer);
        deep(|| {
            for item in self {
                item.write(writer);
            }
        });
    }

    /// Each item takes a byte or more, so a false length costs no more memory than the file's size allows.
    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        (0..usize::read(reader)?).map(|_| T::read(reader)).collect()
    }
}

impl<T: Stored> Stored for Option<T> {
    fn write(&self, writer: &mut Writer) {
        self.is_some().write(writer);
        if let Some(item) = self {
            item.write(writer);
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        if bool::read(reader)? { T::read(reader).map(Some) } else { Ok(None) }
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn write(&self, writer: &mut Writer) {
        self.0.write(writer);
        self.1.write(writer);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        Ok((A::read(reader)?, B::read(reader)?))
    }
}

impl Stored for Location {
    fn write(&self, writer: &mut Writer) {
        let Location { file, line } = if writer.keeps_folders { self.clone() } else { self.without_folder() };
        file.write(writer);
        line.write(writer);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self { file: Stored::read(reader)?, line: Stored::read(reader)? })
    }
}

impl Stored for Symbol {
    fn write(&self, writer: &mut Writer) {
        if !writer.knows(self) {
            let variable = || Record::Variable { label: self.name().into(), named: Var::is_named(self) };
            writer.record(TargetQuery::of(self).map_or_else(variable, Record::Query), [self]);
        }
        let position = writer.symbols[&self.id()];
        position.write(writer);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let position = usize::read(reader)?;
        reader.symbols.get(position).cloned().ok_or_else(|| damaged("a name is used before it is declared"))
    }
}

impl Stored for Expr {
    fn write(&self, writer: &mut Writer) {
        if !writer.exprs.contains_key(self) {
            let op = self.op().clone();
            let args = self.args().to_vec();
            writer.record(Record::Node { ty: self.ty(), op, strict: self.is_strict(), args }, []);
            writer.exprs.insert(self.clone(), writer.exprs.len());
        }
        let position = writer.exprs[self];
        position.write(writer);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let position = usize::read(reader)?;
        reader.exprs.get(position).cloned().ok_or_else(|| damaged("an expression is used before it is built"))
    }
}
