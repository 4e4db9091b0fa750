//! Updates of one element that other threads may make at the same time.

use kallitype_ir::{Combiner, Expr, Type, error};

use super::Emitter;
use super::builder::{Carried, RARELY, Writes};
use super::value::{Kind, Ty, Value};

/// The bits of the `float32` 2^-101. Adding a denormal to a number this large changes nothing, and adding any other
/// float to it gives no denormal.
const CLEAR_OF_DENORMALS: u32 = (127 - 101) << 23;

impl Emitter<'_> {
    /// Combines `value`, which has its type in memory, into the element at `address`.
    pub(super) fn atomic(&mut self, combiner: Combiner, ty: Type, address: &Value, value: &Value) {
        if value.ty.bits > self.machine.widest_atomic() {
            let cause = format!("{} has no atomic operations on {ty}", self.machine.triple);
            return self.report(error!(Schedule, "{cause}; use rfactor in place of atomic"));
        }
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
            (Combiner::Mul | Combiner::Minimum | Combiner::Maximum, _) => None,
        };
        let Some(operation) = operation else { return self.compare_and_swap(combiner, ty, address, value) };
        let instruction = format!("atomicrmw {operation} {address}, {value} {}monotonic", self.atomic_scope());
        if matches!(combiner, Combiner::Min | Combiner::Max) {
            return self.if_more_extreme(combiner, ty, address, value, instruction);
        }
        if !self.machine.is_gpu() || ty != Type::F32 {
            self.code.here(value.ty, instruction);
            return;
        }

        // The GPU's instruction flushes denormals, so it takes only the terms for which that makes no difference.
        let bits = self.code.convert("bitcast", value, Ty::I32);
        let magnitude = self.code.with_int("and", &bits, i32::MAX);
        let is_tiny = self.code.compare_int("ult", &magnitude, CLEAR_OF_DENORMALS);
        let exact = self.arm(|this| {
            this.add_tiny(address, value, &magnitude);
            Vec::new()
        });
        let quick = self.arm(|this| {
            this.code.here(value.ty, instruction);
            Vec::new()
        });
        self.code.branch(&is_tiny, RARELY, exact, quick);
    }

    /// Zeros are common. One changes nothing but a negative zero, so its thread need not wait for the element.
    fn add_tiny(&mut self, address: &Value, value: &Value, magnitude: &Value) {
        let is_zero = self.code.compare_int("eq", magnitude, 0);
        let zero = self.arm(|this| {
            let negative_zero = Value::int(Ty::I32, i32::MIN);
            let bits = this.code.convert("bitcast", value, Ty::I32);
            let scope = this.atomic_scope();
            this.code.here(Ty::I32, format!("cmpxchg {address}, {negative_zero}, {bits} {scope}monotonic monotonic"));
            Vec::new()
        });
        let other = self.arm(|this| {
            this.compare_and_swap(Combiner::Add, Type::F32, address, value);
            Vec::new()
        });
        self.code.branch(&is_zero, "", zero, other);
    }

    /// Few terms are a new least or greatest, and the others need not queue for the element.
    fn if_more_extreme(&mut self, combiner: Combiner, ty: Type, address: &Value, value: &Value, instruction: String) {
        let seen = self.load_atomic(address, value.ty);
        let sign = if ty.is_signed() { 's' } else { 'u' };
        let order = if combiner == Combiner::Min { "lt" } else { "gt" };
        let is_more_extreme = self.code.compare(&format!("{sign}{order}"), value, &seen);
        let update = self.arm(|this| {
            this.code.here(value.ty, instruction);
            Vec::new()
        });
        let skip = self.code.empty_arm(Vec::new());
        self.code.branch(&is_more_extreme, "", update, skip);
    }

    fn load_atomic(&mut self, address: &Value, bits: Ty) -> Value {
        let scope = self.atomic_scope();
        self.code
            .here(bits, format!("load atomic volatile {bits}, {address} {scope}monotonic, align {}", bits.bits / 8))
    }

    fn atomic_scope(&self) -> &'static str {
        if self.machine.is_gpu() { "syncscope(\"device\") " } else { "" }
    }

    /// Any update, as a loop that tries until no other thread has come in between.
    fn compare_and_swap(&mut self, combiner: Combiner, ty: Type, address: &Value, value: &Value) {
        let scope = self.atomic_scope();
        let bits = Ty::int(value.ty.bits);
        let guess = self.load_atomic(address, bits);
        self.code.open_loop(Writes::default());
        let old = self.code.register(bits);
        let [a, b] = [&old, value].map(|operand| {
            let operand = self.code.convert(if ty.is_bool() { "trunc" } else { "bitcast" }, operand, Self::lane_ty(ty));
            self.operand(operand, ty)
        });
        let new = self.scoped(|this| this.expr(&Expr::binary(combiner.op(), &a, &b)));
        let new = self.code.convert("bitcast", &new, Ty::int(new.ty.bits));
        let new = self.code.resize(&new, bits.bits, false);
        // An update that changes nothing, such as adding zero, need not contend with the others.
        let changes = self.code.compare("ne", &new, &old);
        let swap = self.arm(|this| {
            let pair = this.code.here(bits, format!("cmpxchg {address}, {old}, {new} {scope}monotonic monotonic")).name;
            vec![this.code.here(bits, format!("extractvalue {{{bits}, i1}} {pair}, 0"))]
        });
        let leave = self.code.empty_arm(vec![old.clone()]);
        let found = self.code.branch(&changes, "", swap, leave).remove(0);
        let again = self.code.compare("ne", &found, &old);
        self.code.close_loop(&again, &[Carried { phi: old, first: guess, next: found }]);
    }
}
