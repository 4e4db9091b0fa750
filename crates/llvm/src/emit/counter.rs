//! Loop counters, and their constant multiples, which are counted too rather than multiplied.
//!
//! This stands in for LLVM's strength reduction, which on a CPU would double the compile time to find the row pointers
//! and displacements that addresses already have. Freezing a counter hides it from that pass.
//!
//! ```text
//! for x in 0..n { f[8 * x] }     is written as     for m in (0..8 * n).step_by(8) { f[m] }
//! ```

use super::builder::Carried;
use super::emitter::{Counter, Emitter, Multiple};
use super::value::Value;
use crate::machine::Family;

/// Each multiple takes a register for the whole loop.
const MOST_MULTIPLES: usize = 3;
/// Keeps every multiple far from overflow.
const GREATEST_STEP: i64 = 1 << 24;

impl Emitter<'_> {
    /// `a * b`, if that is a multiple of the innermost loop's counter.
    pub(super) fn counted_multiple(&mut self, a: &Value, b: &Value) -> Option<Value> {
        let counter = self.counters.last_mut().filter(|counter| counter.index == *a)?;
        let step = b.as_int().filter(|step| (2..=GREATEST_STEP).contains(step))?;
        let multiples = counter.multiples.as_mut()?;
        if multiples.len() < MOST_MULTIPLES && multiples.iter().all(|multiple| multiple.step != step) {
            multiples.push(Multiple { step, register: self.code.register_beside(a) });
        }
        multiples.iter().find(|multiple| multiple.step == step).map(|multiple| multiple.register.clone())
    }

    /// `elements * bytes`, if `elements` is counted and the processor cannot scale an index in a vector's address.
    pub(super) fn counted_in_bytes(&mut self, elements: &Value, bytes: i64) -> Option<Value> {
        let has_registers_to_spare = self.machine.family != Family::X86 && self.machine.pointer_bits == 64;
        let counter = self.counters.last_mut().filter(|_| has_registers_to_spare && bytes > 1)?;
        let multiples = counter.multiples.as_mut()?;
        let step = multiples.iter().find(|multiple| multiple.register == *elements)?.step * bytes;
        if multiples.iter().all(|multiple| multiple.step != step) {
            // The loop's test is on the first, so that the count of elements can die.
            multiples.insert(0, Multiple { step, register: self.code.register_beside(elements) });
        }
        multiples.iter().find(|multiple| multiple.step == step).map(|multiple| multiple.register.clone())
    }

    /// Closes a loop in which `counter` goes from `begin` up to `end`.
    pub(super) fn count_and_close(&mut self, counter: Counter, begin: &Value, end: &Value, mut carried: Vec<Carried>) {
        let mut multiples = counter.multiples.unwrap_or_default();
        multiples.push(Multiple { step: 1, register: counter.index });
        // The test is on a multiple if there is one, so that the plain counter can die.
        let mut again = None;
        if self.machine.is_gpu() && counter.is_innermost {
            // NVIDIA's assembler unrolls a loop, and so overlaps its loads, only if the test is on a plain counter.
            let phi = self.code.register(begin.ty);
            let next = self.code.here(phi.ty, format!("add nsw {phi}, 1"));
            let next = self.code.here(phi.ty, format!("freeze {next}"));
            again = Some(self.code.compare("slt", &next, end));
            carried.push(Carried { phi, first: begin.clone(), next });
        }
        for Multiple { step, register: phi } in multiples {
            let first = self.scaled(begin, step);
            let past = again.is_none().then(|| self.scaled(end, step));
            let mut next = self.code.here(phi.ty, format!("add nsw {phi}, {step}"));
            if !self.machine.is_gpu() {
                next = self.code.here(phi.ty, format!("freeze {next}"));
            }
            if let Some(past) = past {
                again = Some(self.code.compare("ne", &next, &past));
            }
            carried.push(Carried { phi, first, next });
        }
        let mut again = again.expect("there is a counter");
        if let Some(goes_on) = counter.goes_on {
            again = self.code.here(again.ty, format!("and {again}, {}", goes_on.name));
        }
        self.code.close_loop(&again, &carried);
    }

    fn scaled(&mut self, limit: &Value, step: i64) -> Value {
        match limit.as_int() {
            _ if step == 1 => limit.clone(),
            Some(known) => Value::int(limit.ty, i128::from(known) * i128::from(step)),
            None => self.code.with_int("mul", limit, step),
        }
    }
}
