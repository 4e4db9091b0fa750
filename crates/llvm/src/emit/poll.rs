//! Lets a long serial loop be interrupted, in code that is compiled just in time.
//!
//! An outer loop begins each iteration by comparing two numbers in the context, and calls back a few times a second, when
//! they differ. Inner loops are left as they are: even a call that is never made takes registers from them.

use kallitype_ir::{Loop, Stmt, deep};

use super::Emitter;
use super::builder::RARELY;
use super::host::Field;
use super::value::{Ty, Value};

/// The iterations that a loop of unknown length is taken to have.
pub const USUAL_ITERATIONS: u64 = 1024;

impl Emitter<'_> {
    /// Whether a loop with this body is to poll: the outermost one around a row's work, and any around an image's.
    pub(super) fn should_poll(&self, body: &[Stmt]) -> bool {
        let least = if self.polling_loops == 0 { USUAL_ITERATIONS } else { USUAL_ITERATIONS * USUAL_ITERATIONS };
        self.is_interruptible() && self.tiles.values().is_empty() && iterations(body) >= least
    }

    pub(super) fn poll(&mut self) {
        let [ticks, seen] = [Field::Ticks, Field::SeenTicks].map(|field| self.context_field(field));
        let ticks = self.code.pure(Ty::PTR, format!("load ptr, {ticks}, !invariant.load !{{}}"));
        let ticks = self.code.here(Ty::I32, format!("load atomic i32, {ticks} monotonic, align 4"));
        let seen = self.code.here(Ty::I32, format!("load i32, {seen}"));
        let is_due = self.code.compare("ne", &ticks, &seen);
        let ask = self.reading_arm(|this| {
            let status = this.call_context(Ty::I32, Field::Poll, &[]);
            let failed = this.code.compare("ne", &status, &Value::zero(Ty::I32));
            this.code.return_if(&failed, &status);
            Vec::new()
        });
        let carry_on = self.code.empty_arm(Vec::new());
        self.code.branch(&is_due, RARELY, ask, carry_on);
    }
}

/// About how many iterations all the loops of `body` take.
pub fn iterations(body: &[Stmt]) -> u64 {
    let mut total = 0u64;
    for stmt in body {
        let inner = stmt.bodies().map(|inner| deep(|| iterations(inner))).max().unwrap_or(0);
        total = total.saturating_add(match stmt {
            Stmt::For(Loop { begin, end, .. }) => {
                let known = end.as_i64().zip(begin.as_i64()).map(|(end, begin)| end.abs_diff(begin));
                known.unwrap_or(USUAL_ITERATIONS).saturating_mul(inner.max(1))
            }
            _ => inner,
        });
    }
    total
}
