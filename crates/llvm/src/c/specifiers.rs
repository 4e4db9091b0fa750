//! How types are spelled, and how each target lays them out.

use rustc_hash::FxHashMap;

use super::tokens::{is_word, unquote};
use super::types::{Field, Layout, Record, Signature, Type};
use super::{Name, Operand, Parsed, Parser, Value};
use crate::machine::Machine;

/// What a declaration says besides a name and a type.
#[derive(Clone, Default)]
pub struct Qualities {
    pub is_typedef: bool,
    pub is_static: bool,
    pub is_extern: bool,
    pub is_const: bool,
    pub is_weak: bool,
    pub is_kept: bool,
    is_stdcall: bool,
    pub alignment: u64,
    pub symbol: Option<String>,
}

pub struct Declarator<'a> {
    /// Empty if there is none.
    pub name: &'a str,
    pub ty: Type,
    /// The names of a function's parameters.
    pub parameters: Vec<&'a str>,
}

pub fn predefined(machine: &Machine) -> FxHashMap<&'static str, Name> {
    let int = |bits, signed| Type::Int { bits, signed };
    let word = machine.pointer_bits;
    let sized = [
        ("int8_t", "uint8_t", 8),
        ("int16_t", "uint16_t", 16),
        ("int32_t", "uint32_t", 32),
        ("int64_t", "uint64_t", 64),
    ];
    let pairs = sized.into_iter().chain([
        ("int", "unsigned", 32),
        ("intptr_t", "uintptr_t", word),
        ("ptrdiff_t", "size_t", word),
    ]);
    let integers = pairs.flat_map(|(signed, unsigned, bits)| [(signed, int(bits, true)), (unsigned, int(bits, false))]);
    let others = [
        ("void", Type::Void),
        ("__uint128_t", int(128, false)),
        ("bool", Type::Bool),
        ("char", Type::CHAR),
        ("float", Type::Float(32)),
        ("double", Type::Float(64)),
    ];
    let values = [("NULL", Type::Void.pointer(), 0), ("false", Type::Bool, 0), ("true", Type::Bool, 1)];
    let orders = [
        ("__ATOMIC_RELAXED", 0),
        ("__ATOMIC_ACQUIRE", 2),
        ("__ATOMIC_RELEASE", 3),
        ("__ATOMIC_ACQ_REL", 4),
        ("__ATOMIC_SEQ_CST", 5),
    ];
    let values = values.into_iter().chain(orders.map(|(name, number)| (name, Type::INT, number)));
    let values = values.map(|(name, ty, number)| (name, Name::Value(Value::new(ty, Operand::Number(number)))));
    integers.chain(others).map(|(name, ty)| (name, Name::Type(ty))).chain(values).collect()
}

impl<'a> Parser<'a> {
    pub(super) fn layout(&self, ty: &Type) -> Layout {
        let scalar = |bits: u32| {
            let size = u64::from(bits / 8);
            Layout { size, alignment: size.min(self.machine.widest_alignment) }
        };
        match ty {
            Type::Void | Type::Bool | Type::Function(_) => scalar(8),
            Type::Int { bits, .. } | Type::Float(bits) => scalar(*bits),
            Type::Pointer(_) => scalar(self.machine.pointer_bits),
            Type::Array(element, length) => {
                let element = self.layout(element);
                Layout { size: element.size * length, ..element }
            }
            Type::Record(at) => {
                let record = self.records[*at].layout;
                Layout { alignment: record.alignment.max(1), ..record }
            }
        }
    }

    /// The integer with a pointer's width.
    pub(super) fn word(&self, signed: bool) -> Type {
        Type::Int { bits: self.machine.pointer_bits, signed }
    }

    pub(super) fn starts_type(&self, word: &str) -> bool {
        let keywords = ["struct", "union", "enum", "typedef", "static", "extern", "const", "volatile", "__attribute__"];
        is_word(word) && (keywords.contains(&word) || matches!(self.find(word), Some(Name::Type(_))))
    }

    fn qualities(&mut self, qualities: &mut Qualities) -> Parsed<()> {
        loop {
            let mut ignored = false;
            let flag = match self.peek() {
                "typedef" => &mut qualities.is_typedef,
                "static" => &mut qualities.is_static,
                "extern" => &mut qualities.is_extern,
                "const" => &mut qualities.is_const,
                "__stdcall" => &mut qualities.is_stdcall,
                "inline" => &mut ignored,
                "__asm__" => {
                    qualities.symbol = Some(String::from_utf8_lossy(&unquote(self.ahead(2))).into());
                    self.position += 4;
                    continue;
                }
                "__attribute__" => {
                    self.position += 3;
                    self.list(")", |this| this.attribute(qualities))?;
                    self.expect(")")?;
                    continue;
                }
                _ => return Ok(()),
            };
            *flag = true;
            self.position += 1;
        }
    }

    fn attribute(&mut self, qualities: &mut Qualities) -> Parsed<()> {
        match self.next()? {
            "weak" => qualities.is_weak = true,
            "used" => qualities.is_kept = true,
            "unused" => {}
            "aligned" => qualities.alignment = self.constant()? as u64,
            other => return Err(format!("the attribute `{other}`")),
        }
        Ok(())
    }

    pub(super) fn specifiers(&mut self) -> Parsed<(Type, Qualities)> {
        let mut qualities = Qualities::default();
        self.qualities(&mut qualities)?;
        let ty = match self.next()? {
            keyword @ ("struct" | "union") => self.record(keyword == "union")?,
            "enum" => self.enumeration()?,
            word => match self.find(word) {
                Some(Name::Type(ty)) => ty.clone(),
                _ => return Err(format!("`{word}` in place of a type")),
            },
        };
        if self.tokens[self.position - 1].text == "unsigned" {
            self.eat("int");
        }
        self.qualities(&mut qualities)?;
        Ok((ty, qualities))
    }

    fn record(&mut self, is_union: bool) -> Parsed<Type> {
        let new = self.records.len();
        let at = if self.peek() == "{" { new } else { self.next().map(|tag| *self.tags.entry(tag).or_insert(new))? };
        if at == new {
            self.records.push(Record::default());
        }
        if self.eat("{") {
            let mut record = Record::default();
            while !self.eat("}") {
                let (base, shared) = self.specifiers()?;
                self.list(";", |this| {
                    let mut qualities = shared.clone();
                    let Declarator { name, ty, .. } = this.declarator(base.clone(), &mut qualities)?;
                    let Layout { size, alignment } = this.layout(&ty);
                    let alignment = alignment.max(qualities.alignment);
                    let offset = if is_union { 0 } else { record.layout.size.next_multiple_of(alignment) };
                    record.layout.size = record.layout.size.max(offset + size);
                    record.layout.alignment = record.layout.alignment.max(alignment);
                    record.fields.push(Field { name, ty, offset });
                    Ok(())
                })?;
            }
            record.layout.size = record.layout.size.next_multiple_of(record.layout.alignment.max(1));
            self.records[at] = record;
        }
        Ok(Type::Record(at))
    }

    fn enumeration(&mut self) -> Parsed<Type> {
        if self.peek() != "{" {
            // The tag is of no use, since every enumeration is an `int`.
            self.position += 1;
        }
        if self.eat("{") {
            let mut value = -1;
            self.list("}", |this| {
                let name = this.next()?;
                value = if this.eat("=") { this.constant()? } else { value + 1 };
                this.bind(name, Name::Value(Value::new(Type::INT, Operand::Number(value))));
                Ok(())
            })?;
        }
        Ok(Type::INT)
    }

    /// Afterwards `qualities` says whether what is declared is itself constant.
    pub(super) fn declarator(&mut self, mut ty: Type, qualities: &mut Qualities) -> Parsed<Declarator<'a>> {
        while self.eat("*") {
            ty = ty.pointer();
            qualities.is_const = false;
            self.qualities(qualities)?;
        }
        if self.peek() == "(" && self.ahead(1) == "*" {
            // What follows the brackets applies first, so what is inside them is read twice.
            let inside = self.position + 1;
            self.position = inside;
            self.declarator(Type::Void, &mut Qualities::default())?;
            self.expect(")")?;
            let (ty, _) = self.suffixes(ty, qualities)?;
            let end = std::mem::replace(&mut self.position, inside);
            let declarator = self.declarator(ty, qualities)?;
            self.position = end;
            return Ok(declarator);
        }
        let name = if is_word(self.peek()) { self.next()? } else { "" };
        let (ty, parameters) = self.suffixes(ty, qualities)?;
        self.qualities(qualities)?;
        Ok(Declarator { name, ty, parameters })
    }

    fn suffixes(&mut self, ty: Type, qualities: &Qualities) -> Parsed<(Type, Vec<&'a str>)> {
        if self.eat("[") {
            let length = if self.peek() == "]" { 0 } else { self.constant()? as u64 };
            self.expect("]")?;
            return Ok((Type::Array(self.suffixes(ty, qualities)?.0.into(), length), Vec::new()));
        }
        if !self.eat("(") {
            return Ok((ty, Vec::new()));
        }
        let mut is_variadic = false;
        let parameters = self.list(")", |this| {
            if this.eat("...") {
                is_variadic = true;
                return Ok(("", Type::Void));
            }
            let (base, mut qualities) = this.specifiers()?;
            let Declarator { name, ty, .. } = this.declarator(base, &mut qualities)?;
            Ok((name, if let Type::Array(element, _) = ty { Type::Pointer(element) } else { ty }))
        })?;
        let (names, parameters) = parameters.into_iter().filter(|(_, ty)| *ty != Type::Void).unzip();
        let is_stdcall = qualities.is_stdcall && self.machine.macros.contains(&"__i386__");
        Ok((Type::Function(Signature { result: ty, parameters, is_variadic, is_stdcall }.into()), names))
    }

    /// What is between the brackets of a cast, and the closing one.
    pub(super) fn type_name(&mut self) -> Parsed<Type> {
        let (base, mut qualities) = self.specifiers()?;
        let ty = self.declarator(base, &mut qualities)?.ty;
        self.expect(")")?;
        Ok(ty)
    }
}
