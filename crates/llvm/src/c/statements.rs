//! Statements and control flow.

use super::tokens::is_word;
use super::types::Type;
use super::{Case, Operand, Parsed, Parser, Value};

impl Parser<'_> {
    pub(super) fn statement(&mut self) -> Parsed<()> {
        if self.starts_type(self.peek()) {
            return self.declaration();
        }
        match self.next()? {
            ";" => Ok(()),
            "{" => self.scoped(|this| {
                while !this.eat("}") {
                    this.statement()?;
                }
                Ok(())
            }),
            "if" => self.if_else(),
            keyword @ ("for" | "while") => self.scoped(|this| this.top_tested_loop(keyword == "for")),
            "do" => {
                let [top, test, end] = [(); 3].map(|()| self.fresh());
                self.jump(top, top);
                self.loop_body(test, end)?;
                self.jump(test, test);
                self.expect("while")?;
                let again = self.primary()?;
                self.branch(again, top, end, end)?;
                self.expect(";")
            }
            "switch" => self.switch(),
            keyword @ ("case" | "default") => {
                let value = (keyword == "case").then(|| self.constant()).transpose()?;
                let block = self.fresh();
                self.body.cases.last_mut().ok_or("a case with no switch")?.push(Case { value, block });
                self.jump(block, block);
                self.expect(":")?;
                self.statement()
            }
            "break" => self.leave(format!("br label %b{}", self.body.breaks.last().ok_or("a stray break")?)),
            "continue" => self.leave(format!("br label %b{}", self.body.continues.last().ok_or("a stray continue")?)),
            "goto" => self.next().and_then(|label| self.leave(format!("br label %at.{label}"))),
            "return" if self.peek() == ";" => self.leave("ret void".into()),
            "return" => {
                let value = self.expression()?;
                let ty = self.body.result.clone();
                let value = self.convert(value, &ty)?;
                self.leave(format!("ret {value}"))
            }
            "__asm__" => self.assembly(),
            label if is_word(label) && self.eat(":") => {
                let block = self.fresh();
                self.effect(format_args!("br label %at.{label}\nat.{label}:"));
                self.jump(block, block);
                self.statement()
            }
            _ => {
                self.position -= 1;
                self.expression()?;
                self.expect(";")
            }
        }
    }

    fn scoped(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<()>) -> Parsed<()> {
        self.scopes.push(Default::default());
        parse(self)?;
        self.scopes.pop();
        Ok(())
    }

    /// Ends a statement that does not go on to the next.
    fn leave(&mut self, terminator: String) -> Parsed<()> {
        let unreached = self.fresh();
        self.end_block(format_args!("{terminator}"), unreached);
        self.expect(";")
    }

    /// Goes to `yes` or `no`, and starts the block `next`.
    pub(super) fn branch(&mut self, condition: Value, yes: u32, no: u32, next: u32) -> Parsed<()> {
        let condition = self.convert(condition, &Type::Bool)?;
        let bit = self.compute(Type::Bool, format_args!("trunc {condition} to i1")).operand;
        self.end_block(format_args!("br i1 {bit}, label %b{yes}, label %b{no}"), next);
        Ok(())
    }

    fn if_else(&mut self) -> Parsed<()> {
        let [yes, no, end] = [(); 3].map(|()| self.fresh());
        let condition = self.primary()?;
        self.branch(condition, yes, no, yes)?;
        self.statement()?;
        self.jump(end, no);
        if self.eat("else") {
            self.statement()?;
        }
        self.jump(end, end);
        Ok(())
    }

    fn top_tested_loop(&mut self, is_for: bool) -> Parsed<()> {
        let [test, step, body, end] = [(); 4].map(|()| self.fresh());
        self.expect("(")?;
        if is_for {
            self.statement()?;
        }
        self.jump(test, test);
        let condition =
            if self.peek() == ";" { Value::new(Type::Bool, Operand::Number(1)) } else { self.expression()? };
        self.branch(condition, body, end, step)?;
        if self.eat(";") && self.peek() != ")" {
            self.expression()?;
        }
        self.expect(")")?;
        self.jump(test, body);
        self.loop_body(step, end)?;
        self.jump(step, end);
        Ok(())
    }

    fn loop_body(&mut self, next: u32, end: u32) -> Parsed<()> {
        self.body.continues.push(next);
        self.body.breaks.push(end);
        self.statement()?;
        self.body.continues.pop();
        self.body.breaks.pop();
        Ok(())
    }

    /// The cases are known only after the body, so the jump to them comes last.
    fn switch(&mut self) -> Parsed<()> {
        let [choose, body, end] = [(); 3].map(|()| self.fresh());
        let value = self.primary().and_then(|value| self.promoted(value))?;
        self.jump(choose, body);
        self.body.breaks.push(end);
        self.body.cases.push(Vec::new());
        self.statement()?;
        self.body.breaks.pop();
        self.jump(end, choose);
        let cases = self.body.cases.pop().expect("pushed above");
        let ty = &value.ty;
        let default = cases.iter().find(|case| case.value.is_none()).map_or(end, |case| case.block);
        let cases: String =
            cases.iter().filter_map(|case| Some(format!(" {ty} {}, label %b{}", case.value?, case.block))).collect();
        self.end_block(format_args!("switch {value}, label %b{default} [{cases} ]"), end);
        Ok(())
    }
}
