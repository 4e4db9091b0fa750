//! Dot products, by the rows of the target's table of instructions.

use kallitype_ir::{Expr, Type};

use super::Emitter;
use super::value::{Kind, Ty, Value};

impl Emitter<'_> {
    /// There is no value if the target has no such instruction.
    pub(super) fn dot(&mut self, sum: &Expr, factors: [&Expr; 2]) -> Option<Value> {
        let types = factors.map(|factor| factor.ty().element());
        let instruction = self.machine.dot_instructions.iter().find(|each| each.factors == types)?;
        let lanes = u32::from(sum.ty().lanes);
        let wanted_bits = (32 * lanes).min(self.machine.int_bits);
        let (bits, name) = instruction.intrinsics.iter().find(|(bits, _)| *bits >= wanted_bits)?;

        // As 32-bit lanes, the factors split into registers just where the sum does.
        let words = Ty::I32.with_lanes(lanes);
        let [a, b] = factors.map(|factor| {
            let value = self.expr(factor);
            self.code.convert("bitcast", &value, words)
        });
        let operand = match types[0] {
            _ if instruction.takes_words => Ty::I32,
            Type::BF16 => Ty { kind: Kind::BFloat, ..Ty::int(16) },
            narrow => Ty::int(narrow.bits.into()),
        };
        let sum = self.expr(sum);
        Some(self.code.piecewise(bits / 32, &[&sum, &a, &b], |code, pieces| {
            let [a, b] = [1, 2].map(|at| code.convert("bitcast", pieces[at], operand.with_lanes(bits / operand.bits)));
            if instruction.accumulates {
                return code.intrinsic(pieces[0].ty, name, &[pieces[0], &a, &b]);
            }
            let products = code.intrinsic(pieces[0].ty, name, &[&a, &b]);
            code.binary("add", pieces[0], &products)
        }))
    }
}
