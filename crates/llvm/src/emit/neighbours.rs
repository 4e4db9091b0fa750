//! Gathers that read side by side, as the taps of an interpolation do, and so can share one wider load for each lane.
//!
//! ```text
//! in[clamp(i)],  in[clamp(i + 1)]     are both shifted out of     the eight bytes at clamp(i)
//! ```
//!
//! Which gathers belong together is only guessed from their offsets. The code tests that each lane is within its word.

use kallitype_ir::{Expr, Op, Type};

use super::Emitter;
use super::builder::RARELY;
use super::gathers::Gathered;
use super::host::in_bytes;
use super::value::{Ty, Value};
use super::words::in_32_bits;

impl Emitter<'_> {
    /// The bits of a gather or a gather of words, if it has neighbours. Any bits of a word past its elements are junk.
    pub(super) fn gather_with_neighbours(&mut self, expr: &Expr) -> Option<Value> {
        let gather = Gathered::of(expr)?;
        let size = self.size_of(&gather.buffer)?;
        let word = gather.shared_word(self.statement_gathers())?;
        let lanes = gather.starts.ty().lanes;
        let per_word = (word.ty.bytes() / gather.element.bytes()) as i64;
        // The last word of the buffer must not reach past its end, so it starts early.
        let last_start = Expr::binary(Op::Sub, &size.offsets.max, &Expr::int(Type::OFFSET, per_word - 1));
        let holds_a_word = Expr::binary(Op::Le, &size.offsets.min, &last_start);
        let is_usual = self.expr(&Expr::binary(Op::And, &size.is_small, &holds_a_word));
        let start = Expr::binary(Op::Min, &in_32_bits(&word.starts), &last_start.cast(Type::I32).broadcast(lanes));
        let words = self.shared_words(&gather, &start, word.ty, &is_usual);

        let lead = self.expr(&Expr::binary(Op::Sub, &in_32_bits(&gather.starts), &start));
        let is_within = self.code.compare_int("ule", &lead, per_word - gather.count);
        let all_within = self.code.reduce("and", &is_within);
        let fits = self.code.binary("and", &all_within, &is_usual);
        let result = in_bytes(Self::lane_ty(expr.ty()));
        let quick = self.reading_arm(|this| {
            let lead = this.code.with_int("shl", &lead, gather.element.bits.ilog2());
            let lead = this.code.resize(&lead, words.ty.bits, false);
            let shifted = this.code.binary("lshr", &words, &lead);
            let bits = this.code.resize(&shifted, result.bits, false);
            vec![this.code.convert("bitcast", &bits, result)]
        });
        let slow = self.reading_arm(|this| {
            let elements = this.gather_in_a_loop(if *expr.op() == Op::Reinterpret { &expr.args()[0] } else { expr });
            vec![this.code.convert("bitcast", &elements, result)]
        });
        let is_unusual = self.code.with_int("xor", &fits, 1);
        Some(self.code.branch(&is_unusual, RARELY, slow, quick).remove(0))
    }

    /// The words at `start`, which are loaded once for the whole group; zeros unless `is_usual`.
    fn shared_words(&mut self, gather: &Gathered, start: &Expr, word: Type, is_usual: &Value) -> Value {
        let word = word.with_lanes(start.ty().lanes);
        // No real load is of another type than its buffer's, or has an odd alignment.
        let key = Expr::new(word, Op::Load { buffer: gather.buffer.clone(), align: u16::MAX }, [start.clone()]);
        if let Some(known) = self.reads.get(&key) {
            return known.clone();
        }
        let offsets = self.expr(start);
        let offsets = self.operand(offsets, start.ty());
        let wide = Ty::int(word.bits.into());
        let load = self.reading_arm(|this| vec![this.gather_as(&gather.buffer, gather.element, &offsets, wide)]);
        let skip = self.code.empty_arm(vec![Value::zero(Self::lane_ty(word))]);
        let is_unusual = self.code.with_int("xor", is_usual, 1);
        let words = self.code.branch(&is_unusual, RARELY, skip, load).remove(0);
        self.reads.insert(key, words.clone());
        words
    }

    fn statement_gathers(&mut self) -> &[Gathered] {
        if let Some(value) = self.unsurveyed_value.take() {
            self.gathers = Gathered::all_in(&value);
        }
        &self.gathers
    }
}
