//! A front end for the part of C that the runtime of ahead-of-time code is written in, so that the runtime exists for
//! every target with no C compiler at hand. It sees only Kallitype's own C, and checks little.
//!
//! One pass parses and writes LLVM IR, with every variable in memory; LLVM then promotes them. Records and arrays are
//! laid out here, and are only bytes to LLVM.

mod builtins;
mod declarations;
mod expressions;
mod initialisers;
mod operators;
mod statements;
mod tokens;
mod types;

use std::collections::BTreeMap;
use std::fmt::{Arguments, Write};

use kallitype_ir::{Result, error};
use rustc_hash::FxHashMap;

use crate::emit::Unit;
use crate::machine::Machine;
use tokens::Token;
use types::{Record, Type};

/// A failure is told without its place, which the parser knows.
type Parsed<T> = std::result::Result<T, String>;

#[derive(Clone, Debug, PartialEq)]
enum Operand {
    /// Of an integer type, and within its range; or an address.
    Number(i128),
    /// Any other constant, as LLVM spells it.
    Constant(String),
    Register(u32),
}

#[derive(Clone, Debug)]
struct Value {
    ty: Type,
    operand: Operand,
    /// Whether the operand is the address of the value.
    is_place: bool,
}

#[derive(Clone)]
enum Name {
    Value(Value),
    Type(Type),
}

/// The function that is being written.
#[derive(Default)]
struct Body {
    allocas: String,
    code: String,
    /// Registers and blocks are numbered together.
    count: u32,
    block: u32,
    result: Type,
    breaks: Vec<u32>,
    continues: Vec<u32>,
    /// For each open `switch`, its cases; one with no value is the default.
    cases: Vec<Vec<(Option<i128>, u32)>>,
}

struct Parser<'a> {
    machine: &'a Machine,
    tokens: Vec<Token<'a>>,
    position: usize,
    scopes: Vec<FxHashMap<&'a str, Name>>,
    tags: FxHashMap<&'a str, usize>,
    records: Vec<Record<'a>>,
    /// The line or lines of IR for each global, by its name.
    globals: BTreeMap<String, String>,
    /// The static functions that only LLVM's own code calls.
    kept: Vec<String>,
    body: Body,
}

pub fn translate(source: &str, machine: &Machine) -> Result<Unit> {
    let fault = |line: u32, cause| {
        let text = source.lines().nth(line as usize - 1).unwrap_or_default().trim();
        error!(Internal, "the runtime's C has {cause}, in `{text}`")
    };
    let tokens = tokens::preprocess(source, &machine.macros).map_err(|(line, cause)| fault(line, cause))?;
    let (tags, records, globals, kept, body) = Default::default();
    let scopes = vec![types::predefined(machine)];
    let mut parser = Parser { machine, tokens, position: 0, scopes, tags, records, globals, kept, body };
    while !parser.peek().is_empty() {
        parser.declaration().map_err(|cause| fault(parser.tokens[parser.position.saturating_sub(1)].line, cause))?;
    }
    let mut text: String = parser.globals.into_values().collect();
    if !parser.kept.is_empty() {
        let (count, kept) = (parser.kept.len(), parser.kept.join(", ptr "));
        text += &format!(
            "@llvm.compiler.used = appending global [{count} x ptr] [ptr {kept}], section \"llvm.metadata\"\n"
        );
    }
    let _ = writeln!(text, "attributes #0 = {{ nounwind {} }}", machine.attributes());
    if !machine.macros.contains(&"__wasm__") {
        text += "!llvm.module.flags = !{!0}\n!0 = !{i32 8, !\"PIC Level\", i32 2}\n";
    }
    let passes = c"globaldce,function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,simplifycfg)";
    Ok(Unit { text, passes: Some(passes), constant: None })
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
    fn new(ty: Type, operand: Operand) -> Self {
        Self { ty, operand, is_place: false }
    }

    fn place(ty: Type, address: Operand) -> Self {
        Self { ty, operand: address, is_place: true }
    }

    /// The operand as an instruction takes it, without its type.
    fn bare(&self) -> String {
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

impl<'a> Parser<'a> {
    /// Empty at the end.
    fn ahead(&self, distance: usize) -> &'a str {
        self.tokens.get(self.position + distance).map_or("", |token| token.text)
    }

    fn peek(&self) -> &'a str {
        self.ahead(0)
    }

    fn next(&mut self) -> Parsed<&'a str> {
        let token = self.tokens.get(self.position).ok_or("an early end")?;
        self.position += 1;
        Ok(token.text)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek() == text;
        self.position += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(format!("`{}` in place of `{text}`", self.peek())) }
    }

    /// Items with commas between them, up to and with `end`.
    fn list<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
            if self.peek() != end {
                self.expect(",")?;
            }
        }
        Ok(items)
    }

    fn find(&self, name: &str) -> Option<&Name> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name))
    }

    fn bind(&mut self, name: &'a str, meaning: Name) {
        self.scopes.last_mut().expect("the file is a scope").insert(name, meaning);
    }

    fn fresh(&mut self) -> u32 {
        self.body.count += 1;
        self.body.count
    }

    fn effect(&mut self, instruction: Arguments<'_>) {
        let _ = writeln!(self.body.code, "  {instruction}");
    }

    fn compute(&mut self, ty: Type, instruction: Arguments<'_>) -> Value {
        let register = Operand::Register(self.fresh());
        self.effect(format_args!("{register} = {instruction}"));
        Value::new(ty, register)
    }

    /// Ends the current block with a `terminator`, and starts `block`.
    fn end_block(&mut self, terminator: Arguments<'_>, block: u32) {
        let _ = writeln!(self.body.code, "  {terminator}\nb{block}:");
        self.body.block = block;
    }

    /// Goes to `target`, and starts `block`.
    fn jump(&mut self, target: u32, block: u32) {
        self.end_block(format_args!("br label %b{target}"), block);
    }
}

#[cfg(test)]
mod tests {
    use kallitype_ir::Target;

    use crate::{Form, JitCode, Piece, Source};

    fn compile(text: &str, target: &str, form: Form) -> kallitype_ir::Result<Vec<Vec<u8>>> {
        Source::linked(&[Piece::C(text.into())], &target.parse()?, form)?.compile()
    }

    #[test]
    fn expressions_have_the_values_that_c_gives_them() {
        let cases = [
            ("-1 < 1u", 0),
            ("-one < 1ll && (uint8_t)-one == 255 && (int8_t)(200 * one) == -56", 1),
            ("-7 * one / 2 * 10 + -7 * one % 2", -31),
            ("(~0u * one >> 28) + (-16 * one >> 2)", 11),
            ("(bool)(256 * one) + (one ? 0.5 : 1) * 4", 3),
            ("TWICE(TWICE(one + 1)) + B", 14),
            ("sizeof table / sizeof *table * 100 + table[1].wide + table[2].narrow + last->narrow", 304),
            ("(last - table) * 10 + (one++ || one++) + ONLY_ONE", 21),
            ("classify(1) * 100 + classify(2) * 10 + classify(9)", 327),
        ];
        for (expression, wanted) in cases {
            let text = format!(
                "#define TWICE(x) (2 * (x))
                #if !defined(KALLITYPE_FRONT_END) || defined(NOTHING)
                #error
                #elif defined(KALLITYPE_FRONT_END) && !(defined(NOTHING))
                #define ONLY_ONE 0
                #endif
                enum {{ A = 5, B }};
                static const struct row {{ char narrow; int64_t wide; }} table[] = {{{{1}}, {{2, 4}}, {{0}}}},
                    *last = table + 2;
                static int classify(int n) {{
                    int sum = 0;
                    switch (n) {{ case 1: sum++; case 2: sum += 2; break; default: do sum++; while (sum < 7); }}
                    return sum;
                }}
                int kallitype_entry(void *unused, const uint64_t *slots) {{ int one = *slots; return {expression}; }}"
            );
            let code = JitCode::link(&compile(&text, &Target::host().to_string(), Form::Object).unwrap()).unwrap();
            // SAFETY: the function reads one slot.
            assert_eq!(unsafe { code.entry()(std::ptr::null_mut(), &1) }, wanted, "{expression}");
        }
    }

    #[test]
    fn records_are_laid_out_as_each_system_does() {
        let text = "int size = sizeof(struct { char a; int64_t b; void *c; });";
        for (target, size) in [("x86-64-linux", 24), ("x86-32-linux", 16), ("x86-32-windows", 24), ("arm-32-ios", 16)] {
            let ir = String::from_utf8(compile(text, target, Form::LlvmIr).unwrap().remove(0)).unwrap();
            assert!(ir.contains(&format!("[i32 {size}]")), "{target}: {ir}");
        }
    }

    #[test]
    fn what_is_outside_the_subset_is_refused_with_its_line() {
        let message = compile("int a;\nlong b;", "host", Form::Object).unwrap_err().message;
        assert!(message.contains("`long` in place of a type, in `long b;`"), "{message}");
    }
}
