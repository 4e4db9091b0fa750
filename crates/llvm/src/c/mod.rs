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
mod parser;
mod specifiers;
mod statements;
mod tokens;
mod types;
mod value;

use std::fmt::Write;

use kallitype_ir::{Result, error};

use crate::emit::Unit;
use crate::machine::Machine;
use parser::{Body, Case, Name, Parsed, Parser};
use value::{Operand, Value};

pub fn translate(source: &str, machine: &Machine) -> Result<Unit> {
    let fault = |line: u32, cause| {
        let text = source.lines().nth(line as usize - 1).unwrap_or_default().trim();
        error!(Internal, "the runtime's C has {cause}, in `{text}`")
    };
    let tokens = tokens::preprocess(source, &machine.macros).map_err(|found| fault(found.line, found.cause))?;
    let mut parser = Parser::new(machine, tokens, specifiers::predefined(machine));
    while !parser.peek().is_empty() {
        parser.declaration().map_err(|cause| fault(parser.tokens[parser.position.saturating_sub(1)].line, cause))?;
    }
    let mut text: String = parser.globals.into_values().collect();
    if !parser.kept.is_empty() {
        let count = parser.kept.len();
        let kept = parser.kept.join(", ptr ");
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
