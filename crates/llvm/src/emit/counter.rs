//! Loop counters, and their constant multiples, which are counted too rather than multiplied.
//!
//! This stands in for LLVM's strength reduction, which on a CPU would double the compile time to find the row pointers
//! and displacements that addresses already have. Freezing a counter hides it from that pass.

use super::Emitter;
use super::builder::Carried;
use super::value::Value;

/// Each multiple takes a register for the whole loop.
const MOST_MULTIPLES: usize = 3;
/// Keeps every multiple far from overflow.
const GREATEST_STEP: i64 = 1 << 24;

pub struct Counter {
    pub index: Value,
    /// The id of its symbol.
    pub variable: u64,
    /// Each step, and the register that counts by it. Absent where counting them does not pay.
    multiples: Option<Vec<(i64, Value)>>,
}

impl Counter {
    pub fn new(index: Value, variable: u64, with_multiples: bool) -> Self {
        Self { index, variable, multiples: with_multiples.then(Vec::new) }
    }
}

impl Emitter<'_> {
    /// `a * b`, if that is a multiple of the innermost loop's counter.
    pub(super) fn counted_multiple(&mut self, a: &Value, b: &Value) -> Option<Value> {
        let counter = self.counters.last_mut().filter(|counter| counter.index == *a)?;
        let (step, multiples) =
            (b.as_int().filter(|step| (2..=GREATEST_STEP).contains(step))?, counter.multiples.as_mut()?);
        if multiples.len() < MOST_MULTIPLES && multiples.iter().all(|multiple| multiple.0 != step) {
            multiples.push((step, self.code.register_beside(a)));
        }
        multiples.iter().find(|multiple| multiple.0 == step).map(|multiple| multiple.1.clone())
    }

    /// Closes a loop in which `counter` goes from `begin` up to `end`.
    pub(super) fn count_and_close(&mut self, counter: Counter, begin: &Value, end: &Value, mut carried: Vec<Carried>) {
        let mut again = None;
        // The test is on a multiple if there is one, so that the plain counter can die.
        for (step, phi) in counter.multiples.into_iter().flatten().chain([(1, counter.index)]) {
            let mut scaled = |limit: &Value| match limit.as_int() {
                _ if step == 1 => limit.clone(),
                Some(known) => Value::int(limit.ty, i128::from(known) * i128::from(step)),
                None => self.code.with_int("mul", limit, step),
            };
            let (first, past) = (scaled(begin), again.is_none().then(|| scaled(end)));
            let mut next = self.code.here(phi.ty, format!("add nsw {phi}, {step}"));
            if !self.machine.is_gpu() {
                next = self.code.here(phi.ty, format!("freeze {next}"));
            }
            again = again.or(past.map(|past| self.code.compare("ne", &next, &past)));
            carried.push(Carried { phi, first, next });
        }
        self.code.close_loop(&again.expect("there is a counter"), &carried);
    }
}
