//! The state of the one pass: where it is in the tokens, what is declared, and the code so far.

use std::collections::BTreeMap;
use std::fmt::{Arguments, Write};

use rustc_hash::FxHashMap;

use super::tokens::Token;
use super::types::{Record, Type};
use super::value::{Operand, Value};
use crate::machine::Machine;

/// A failure is told without its place, which the parser knows.
pub type Parsed<T> = std::result::Result<T, String>;

#[derive(Clone)]
pub enum Name {
    Value(Value),
    Type(Type),
}

/// The function that is being written.
#[derive(Default)]
pub struct Body {
    pub allocas: String,
    pub code: String,
    /// Registers and blocks are numbered together.
    pub count: u32,
    pub block: u32,
    pub result: Type,
    pub breaks: Vec<u32>,
    pub continues: Vec<u32>,
    /// Those of each open `switch`.
    pub cases: Vec<Vec<Case>>,
}

pub struct Case {
    /// Absent for the default.
    pub value: Option<i128>,
    pub block: u32,
}

pub struct Parser<'a> {
    pub machine: &'a Machine,
    pub tokens: Vec<Token<'a>>,
    pub position: usize,
    pub scopes: Vec<FxHashMap<&'a str, Name>>,
    pub tags: FxHashMap<&'a str, usize>,
    pub records: Vec<Record<'a>>,
    /// The line or lines of IR for each global, by its name.
    pub globals: BTreeMap<String, String>,
    /// The static functions that only LLVM's own code calls.
    pub kept: Vec<String>,
    pub body: Body,
}

impl<'a> Parser<'a> {
    pub fn new(machine: &'a Machine, tokens: Vec<Token<'a>>, predefined: FxHashMap<&'a str, Name>) -> Self {
        Self {
            machine,
            tokens,
            position: 0,
            scopes: vec![predefined],
            tags: FxHashMap::default(),
            records: Vec::new(),
            globals: BTreeMap::new(),
            kept: Vec::new(),
            body: Body::default(),
        }
    }

    /// Empty at the end.
    pub fn ahead(&self, distance: usize) -> &'a str {
        self.tokens.get(self.position + distance).map_or("", |token| token.text)
    }

    pub fn peek(&self) -> &'a str {
        self.ahead(0)
    }

    pub fn next(&mut self) -> Parsed<&'a str> {
        let token = self.tokens.get(self.position).ok_or("an early end")?;
        self.position += 1;
        Ok(token.text)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.peek() == text;
        self.position += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(format!("`{}` in place of `{text}`", self.peek())) }
    }

    /// Items with commas between them, up to and with `end`.
    pub fn list<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if self.peek() != end {
                self.expect(",")?;
            }
        }
        Ok(items)
    }

    pub fn find(&self, name: &str) -> Option<&Name> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name))
    }

    pub fn bind(&mut self, name: &'a str, meaning: Name) {
        self.scopes.last_mut().expect("the file is a scope").insert(name, meaning);
    }

    pub fn fresh(&mut self) -> u32 {
        self.body.count += 1;
        self.body.count
    }

    pub fn effect(&mut self, instruction: Arguments<'_>) {
        let _ = writeln!(self.body.code, "  {instruction}");
    }

    pub fn compute(&mut self, ty: Type, instruction: Arguments<'_>) -> Value {
        let register = Operand::Register(self.fresh());
        self.effect(format_args!("{register} = {instruction}"));
        Value::new(ty, register)
    }

    /// Ends the current block with a `terminator`, and starts `block`.
    pub fn end_block(&mut self, terminator: Arguments<'_>, block: u32) {
        let _ = writeln!(self.body.code, "  {terminator}\nb{block}:");
        self.body.block = block;
    }

    /// Goes to `target`, and starts `block`.
    pub fn jump(&mut self, target: u32, block: u32) {
        self.end_block(format_args!("br label %b{target}"), block);
    }
}
