//! What an index is congruent to, which decides divisions and lets vector accesses be aligned.
//!
//! ```text
//! 8 * x + 16 * y + 3     is   3 modulo 8
//! ```

use kallitype_ir::{Expr, Op, deep};

use crate::linear::gcd;
use crate::{Alignment, Linear, Simplifier};

impl Simplifier {
    /// What a simplified index or offset is congruent to.
    pub fn alignment(&mut self, index: &Expr) -> Alignment {
        if let Some(value) = index.as_i64() {
            return Alignment::exactly(value);
        }
        if let Some(known) = self.alignments.get(index) {
            return *known;
        }
        let found = deep(|| self.alignment_of_node(index)).unwrap_or(Alignment::UNKNOWN);
        self.alignments.insert(index.clone(), found);
        found
    }

    pub fn linear_alignment(&mut self, form: &Linear) -> Alignment {
        self.alignment_of_sum(form).unwrap_or(Alignment::UNKNOWN)
    }

    fn alignment_of_node(&mut self, index: &Expr) -> Option<Alignment> {
        match index.parts() {
            (Op::Linear { .. }, _) => self.alignment_of_sum(&Linear::of(index)),
            (Op::Likely | Op::Promise | Op::Cast, [a, ..]) if a.ty().is_index() => Some(self.alignment(a)),
            (Op::Mul, [a, b]) => self.alignment(a).times(self.alignment(b)),
            (Op::Min | Op::Max, [a, b]) | (Op::Select, [_, a, b]) => self.alignment(a).either(self.alignment(b)),
            (Op::Div, [a, b]) => {
                let divisor = b.as_i64().filter(|divisor| *divisor > 0)?;
                let a = self.alignment(a);
                a.modulo(divisor).map(|_| Alignment::new(a.modulus / divisor, a.remainder.div_euclid(divisor)))
            }
            (Op::Mod, [a, b]) => {
                let divisor = b.as_i64().filter(|divisor| *divisor > 0)?;
                let a = self.alignment(a);
                Some(Alignment::new(gcd(a.modulus, divisor), a.remainder))
            }
            _ => None,
        }
    }

    fn alignment_of_sum(&mut self, form: &Linear) -> Option<Alignment> {
        let mut sum = Alignment::exactly(form.constant);
        for (atom, coefficient) in &form.terms {
            sum = sum.plus(self.alignment(atom).times(Alignment::exactly(*coefficient))?)?;
        }
        Some(sum)
    }
}
