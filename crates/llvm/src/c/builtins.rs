//! GNU C's atomic functions and assembly statements.

use super::tokens::unquote;
use super::types::Type;
use super::{Operand, Parsed, Parser, Value};
use crate::emit::list;

impl Parser<'_> {
    /// `operation` is what follows `__atomic_`.
    pub(super) fn atomic(&mut self, operation: &str) -> Parsed<Value> {
        self.expect("(")?;
        let arguments = self.list(")", Self::assignment)?;
        let place = self.dereference(arguments.first().ok_or("too few arguments")?.clone())?;
        let ty = place.ty.clone();
        let size = self.layout(&ty).size;
        if size * 8 > self.machine.pointer_bits.into() {
            return Err("an atomic that is wider than a pointer".into());
        }
        let order = |value: &Value| match value.operand {
            Operand::Number(number @ 0..=5) => {
                Ok(["monotonic", "acquire", "acquire", "release", "acq_rel", "seq_cst"][number as usize])
            }
            _ => Err("a memory order that is not constant"),
        };
        Ok(match (operation, &arguments[1..]) {
            ("load_n", [how]) => {
                self.compute(ty.clone(), format_args!("load atomic {ty}, {place} {}, align {size}", order(how)?))
            }
            ("store_n", [value, how]) => {
                let value = self.convert(value.clone(), &ty)?;
                self.effect(format_args!("store atomic {value}, {place} {}, align {size}", order(how)?));
                value
            }
            ("compare_exchange_n", [expected, new, _, success, failure]) => {
                let expected = self.dereference(expected.clone())?;
                let old = self.read(expected.clone());
                let new = self.convert(new.clone(), &ty)?;
                let orders = format!("{} {}", order(success)?, order(failure)?);
                let pair = self.compute(Type::Void, format_args!("cmpxchg {place}, {old}, {new} {orders}")).operand;
                let found = self.compute(ty.clone(), format_args!("extractvalue {{{ty}, i1}} {pair}, 0"));
                self.store(&expected, found.clone())?;
                self.binary("==", found, old)?
            }
            ("exchange_n" | "fetch_add" | "fetch_sub" | "fetch_and" | "fetch_or", [value, how]) => {
                let value = self.convert(value.clone(), &ty)?;
                let name = operation.strip_prefix("fetch_").unwrap_or("xchg");
                self.compute(ty, format_args!("atomicrmw {name} {place}, {value} {}", order(how)?))
            }
            _ => return Err(format!("this use of `__atomic_{operation}`")),
        })
    }

    /// The operands are 32-bit, in the x86 registers `a` to `d`. There are no outputs or several.
    pub(super) fn assembly(&mut self) -> Parsed<()> {
        self.expect("volatile")?;
        self.expect("(")?;
        let template = self.next()?;
        let mut constraints = Vec::new();
        let [mut outputs, mut inputs] = [Vec::new(), Vec::new()];
        for operands in [&mut outputs, &mut inputs] {
            let mut separator = ":";
            while self.eat(separator) {
                let mut constraint = String::from_utf8_lossy(&unquote(self.next()?)).into_owned();
                let register = constraint.pop().ok_or("an empty constraint")?;
                constraints.push(format!("{constraint}{{{register}x}}"));
                operands.push(self.primary()?);
                separator = ",";
            }
        }
        let inputs = inputs.into_iter().map(|input| self.convert(input, &Type::INT)).collect::<Parsed<Vec<_>>>()?;
        let call = format!("asm sideeffect {template}, \"{}\"({})", constraints.join(","), list(inputs));
        if outputs.is_empty() {
            self.effect(format_args!("call void {call}"));
        } else {
            let ty = format!("{{{}}}", list(outputs.iter().map(|_| Type::INT)));
            let results = self.compute(Type::Void, format_args!("call {ty} {call}")).operand;
            for (at, output) in outputs.iter().enumerate() {
                let result = self.compute(Type::INT, format_args!("extractvalue {ty} {results}, {at}"));
                self.store(output, result)?;
            }
        }
        self.expect(")")?;
        self.expect(";")
    }
}
