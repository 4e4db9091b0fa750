//! Updates of one element that other threads may make at the same time.

use kallitype_ir::{Combiner, Expr, Type, error};

use super::Emitter;
use super::builder::{Carried, Writes};
use super::value::{Kind, Ty, Value};

impl Emitter<'_> {
    /// Combines `value`, which has its type in memory, into the element at `address`.
    pub(super) fn atomic(&mut self, combiner: Combiner, ty: Type, address: &Value, value: &Value) {
        if value.ty.bits > self.machine.widest_atomic() {
            let cause = format!("{} has no atomic operations on {ty}", self.machine.triple);
            return drop(self.fail(Ty::VOID, error!(Schedule, "{cause}; use rfactor in place of atomic")));
        }
        let scope = if self.machine.is_gpu() { "syncscope(\"device\") " } else { "" };
        let operation = match (combiner, value.ty.kind) {
            (Combiner::Add, Kind::Float) => Some("fadd"),
            _ if ty.is_float() => None,
            (Combiner::Add, _) if ty.is_bool() => Some("xor"),
            (Combiner::Add, _) => Some("add"),
            (Combiner::Min, _) => Some(if ty.is_signed() { "min" } else { "umin" }),
            (Combiner::Max, _) => Some(if ty.is_signed() { "max" } else { "umax" }),
            (Combiner::And, _) => Some("and"),
            (Combiner::Or, _) => Some("or"),
            (Combiner::Xor, _) => Some("xor"),
            (Combiner::Mul, _) => None,
        };
        if let Some(operation) = operation {
            self.code.here(value.ty, format!("atomicrmw {operation} {address}, {value} {scope}monotonic"));
            return;
        }

        // A wrong first guess costs only another try, so it can be an ordinary load.
        let bits = Ty::int(value.ty.bits);
        let guess = self.code.here(bits, format!("load volatile {bits}, {address}"));
        self.code.open_loop(Writes::default());
        let old = self.code.register(bits);
        let [a, b] = [&old, value].map(|operand| {
            let operand = self.code.convert(if ty.is_bool() { "trunc" } else { "bitcast" }, operand, Self::lane_ty(ty));
            self.operand(operand, ty)
        });
        let new = self.scoped(|this| this.expr(&Expr::binary(combiner.op(), &a, &b)));
        let new = self.code.convert("bitcast", &new, Ty::int(new.ty.bits));
        let new = self.code.resize(&new, bits.bits, false);
        let pair = self.code.here(bits, format!("cmpxchg {address}, {old}, {new} {scope}monotonic monotonic")).name;
        let found = self.code.here(bits, format!("extractvalue {{{bits}, i1}} {pair}, 0"));
        let again = self.code.compare("ne", &found, &old);
        self.code.close_loop(&again, &[Carried { phi: old, first: guess, next: found }]);
    }
}
