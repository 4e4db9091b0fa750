//! The grammar of expressions.

use std::fmt::Write;

use super::tokens::{is_word, unquote};
use super::types::Type;
use super::{Name, Operand, Parsed, Parser, Value};
use crate::emit::list;

/// Zero for what is no binary operator.
fn precedence(operator: &str) -> u8 {
    match operator {
        "||" => 1,
        "&&" => 2,
        "|" => 3,
        "^" => 4,
        "&" => 5,
        "==" | "!=" => 6,
        "<" | "<=" | ">" | ">=" => 7,
        "<<" | ">>" => 8,
        "+" | "-" => 9,
        "*" | "/" | "%" => 10,
        _ => 0,
    }
}

pub(super) fn int(number: i128) -> Value {
    Value::new(Type::INT, Operand::Number(number))
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Parsed<Value> {
        let value = self.assignment()?;
        if self.eat(",") { self.expression() } else { Ok(value) }
    }

    pub(super) fn constant(&mut self) -> Parsed<i128> {
        match self.conditional()? {
            Value { operand: Operand::Number(number), is_place: false, .. } => Ok(number),
            _ => Err("an integer that is not constant".into()),
        }
    }

    pub(super) fn assignment(&mut self) -> Parsed<Value> {
        let left = self.conditional()?;
        let Some(operator) = self.peek().strip_suffix('=') else { return Ok(left) };
        self.position += 1;
        let mut right = self.assignment()?;
        if !operator.is_empty() {
            right = self.binary(operator, left.clone(), right)?;
        }
        self.store(&left, right)
    }

    fn conditional(&mut self) -> Parsed<Value> {
        let condition = self.operation(1)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        // The type is known only after both arms, so the first is converted in a block that comes after the second.
        let [yes, no, convert_yes, end] = [(); 4].map(|()| self.fresh());
        self.branch(condition.clone(), yes, no, yes)?;
        let a = self.expression().map(|a| self.read(a))?;
        self.jump(convert_yes, no);
        self.expect(":")?;
        let b = self.conditional().map(|b| self.read(b))?;
        let ty = self.common_type(&a.ty, &b.ty);
        let b = self.convert(b, &ty)?;
        let after_no = self.body.block;
        self.jump(end, convert_yes);
        let a = self.convert(a, &ty)?;
        self.jump(end, end);
        Ok(match condition.operand {
            Operand::Number(0) if !condition.is_place => b,
            Operand::Number(_) if !condition.is_place => a,
            _ if ty == Type::Void => a,
            _ => {
                let arms = format!(
                    "{} [{}, %b{convert_yes}], [{}, %b{after_no}]",
                    if a.is_place { "ptr".into() } else { ty.to_string() },
                    a.bare(),
                    b.bare()
                );
                Value { is_place: a.is_place, ..self.compute(ty, format_args!("phi {arms}")) }
            }
        })
    }

    /// Binary operators of at least this precedence.
    fn operation(&mut self, least: u8) -> Parsed<Value> {
        let mut left = self.unary()?;
        while let level = precedence(self.peek())
            && level >= least
        {
            let operator = self.next()?;
            if level > 2 {
                let first = self.read(left);
                let second = self.operation(level + 1)?;
                left = self.binary(operator, first, second)?;
                continue;
            }
            let [second, end] = [(); 2].map(|()| self.fresh());
            let before = self.body.block;
            let (yes, no) = if operator == "&&" { (second, end) } else { (end, second) };
            self.branch(left, yes, no, second)?;
            let right = self.operation(level + 1).and_then(|right| self.convert(right, &Type::Bool))?;
            let after = self.body.block;
            let early = u8::from(operator == "||");
            self.jump(end, end);
            left =
                self.compute(Type::Bool, format_args!("phi i8 [{early}, %b{before}], [{}, %b{after}]", right.bare()));
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<Value> {
        let is_cast = |this: &Self| this.peek() == "(" && this.starts_type(this.ahead(1));
        if is_cast(self) {
            self.position += 1;
            let ty = self.type_name()?;
            let value = self.unary()?;
            return self.convert(value, &ty);
        }
        if self.eat("sizeof") {
            let mark = self.body.code.len();
            let block = self.body.block;
            let ty = if is_cast(self) && self.eat("(") { self.type_name()? } else { self.unary()?.ty };
            self.body.code.truncate(mark);
            self.body.block = block;
            return Ok(Value::new(self.word(false), Operand::Number(self.layout(&ty).size.into())));
        }
        if !["-", "+", "!", "~", "*", "&", "++", "--"].contains(&self.peek()) {
            return self.postfix();
        }
        let operator = self.next()?;
        let value = self.unary()?;
        match operator {
            "-" if matches!(value.ty, Type::Float(_)) => self.binary("*", int(-1), value),
            "-" | "+" => self.binary(operator, int(0), value),
            "!" => self.binary("==", value, int(0)),
            "~" => self.binary("^", value, int(-1)),
            "*" => self.dereference(value),
            "&" if value.is_place => Ok(Value::new(value.ty.pointer(), value.operand)),
            "&" => Err("the address of what has none".into()),
            _ => self.binary(&operator[1..], value.clone(), int(1)).and_then(|new| self.store(&value, new)),
        }
    }

    pub(super) fn dereference(&mut self, pointer: Value) -> Parsed<Value> {
        match self.read(pointer) {
            Value { ty: Type::Pointer(to), operand, .. } => Ok(Value::place(Type::clone(&to), operand)),
            _ => Err("something in place of a pointer".into()),
        }
    }

    fn postfix(&mut self) -> Parsed<Value> {
        let mut value = self.primary()?;
        while ["[", "(", ".", "->", "++", "--"].contains(&self.peek()) {
            value = match self.next()? {
                "[" => {
                    let index = self.expression()?;
                    self.expect("]")?;
                    self.binary("+", value, index).and_then(|address| self.dereference(address))?
                }
                "(" => self.call(value)?,
                "." => self.field(&value)?,
                "->" => self.dereference(value).and_then(|record| self.field(&record))?,
                step => {
                    let old = self.read(value.clone());
                    self.binary(&step[1..], old.clone(), int(1)).and_then(|new| self.store(&value, new))?;
                    old
                }
            };
        }
        Ok(value)
    }

    fn field(&mut self, record: &Value) -> Parsed<Value> {
        let name = self.next()?;
        let fields = if let Type::Record(at) = record.ty { &self.records[at].fields[..] } else { &[] };
        let field = fields.iter().find(|field| field.name == name).ok_or(format!("the unknown field `{name}`"))?;
        Ok(self.part(record, field.ty.clone(), field.offset.into()))
    }

    fn call(&mut self, function: Value) -> Parsed<Value> {
        let function = self.dereference(function)?;
        let Type::Function(signature) = &function.ty else { return Err("a call of what is no function".into()) };
        let mut wanted = signature.parameters.iter();
        let arguments = self.list(")", |this| {
            let value = match (this.assignment()?, wanted.next()) {
                (value, Some(ty)) => this.convert(value, ty)?,
                _ if !signature.is_variadic => return Err("too many arguments".into()),
                (value @ Value { ty: Type::Float(_), .. }, _) => this.convert(value, &Type::Float(64))?,
                (value, _) => this.promoted(value)?,
            };
            Ok(format!("{} {}{}", value.ty, this.extension(&value.ty), value.bare()))
        })?;
        if wanted.next().is_some() {
            return Err("too few arguments".into());
        }
        let convention = signature.convention();
        let result = signature.result.clone();
        let types = signature.list();
        let call = format!("call {convention}{result} ({types}) {}({})", function.bare(), list(arguments));
        if result == Type::Void {
            self.effect(format_args!("{call}"));
            return Ok(Value::new(result, Operand::Number(0)));
        }
        Ok(self.compute(result, format_args!("{call}")))
    }

    /// Literals that follow one another, and a NUL.
    pub(super) fn string(&mut self) -> Parsed<Vec<u8>> {
        let mut bytes = Vec::new();
        while self.peek().starts_with('"') {
            bytes.extend(unquote(self.next()?));
        }
        bytes.push(0);
        Ok(bytes)
    }

    pub(super) fn primary(&mut self) -> Parsed<Value> {
        if self.peek().starts_with('"') {
            let symbol = format!("@.text{}", self.position);
            let bytes = self.string()?;
            let mut text = String::new();
            for &byte in &bytes {
                let is_plain = (b' '..=b'~').contains(&byte) && !b"\"\\".contains(&byte);
                let _ = if is_plain { text.write_char(byte.into()) } else { write!(text, "\\{byte:02X}") };
            }
            let definition =
                format!("{symbol} = private unnamed_addr constant [{} x i8] c\"{text}\", align 1\n", bytes.len());
            self.globals.insert(symbol.clone(), definition);
            return Ok(Value::place(Type::Array(Type::CHAR.into(), bytes.len() as u64), Operand::Constant(symbol)));
        }
        match self.next()? {
            "(" => {
                let value = self.expression()?;
                self.expect(")")?;
                Ok(value)
            }
            text if text.starts_with('\'') => Ok(int(unquote(text)[0].into())),
            text if let Some(operation) = text.strip_prefix("__atomic_") => self.atomic(operation),
            text if is_word(text)
                && let Some(Name::Value(value)) = self.find(text) =>
            {
                Ok(value.clone())
            }
            text => number(text).ok_or_else(|| format!("`{text}` in place of a value")),
        }
    }
}

fn number(text: &str) -> Option<Value> {
    if text.contains('.') {
        let (digits, bits) = text.strip_suffix('f').map_or((text, 64), |digits| (digits, 32));
        return Some(Value::float(bits, digits.parse().ok()?));
    }
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
    let suffix = text[digits.len()..].to_lowercase();
    let (digits, radix) =
        digits.strip_prefix("0x").map_or((digits, if digits.starts_with('0') { 8 } else { 10 }), |digits| (digits, 16));
    let value = i128::from_str_radix(digits, radix).ok()?;
    let suits = |&(bits, signed): &(u32, bool)| {
        let allowed = if signed { !suffix.contains('u') } else { suffix.contains('u') || radix != 10 };
        allowed && (bits == 64 || !suffix.contains('l')) && value >> (bits - u32::from(signed)) == 0
    };
    let (bits, signed) = [(32, true), (32, false), (64, true), (64, false)].into_iter().find(suits)?;
    Some(Value::new(Type::Int { bits, signed }, Operand::Number(value)))
}
