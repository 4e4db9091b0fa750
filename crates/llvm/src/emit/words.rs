//! Gathers of a few adjacent narrow elements, with one load of a word for each lane.

use kallitype_arith::LowBits;
use kallitype_ir::{Expr, Op, Type, WordGather};

use super::Emitter;
use super::builder::RARELY;
use super::value::{Ty, Value};

/// The low bits of offsets, worked out in narrow lanes as far as they can be.
pub(super) fn in_32_bits(offsets: &Expr) -> Expr {
    LowBits::default().of(offsets, Type::I32.with_lanes(offsets.ty().lanes)).unwrap_or_else(|| offsets.cast(Type::I32))
}

impl Emitter<'_> {
    /// `None` if nothing is known of the buffer's size.
    pub(super) fn gather_words(&mut self, expr: &Expr, gather: &WordGather) -> Option<Value> {
        self.size_of(gather.buffer).filter(|_| self.tiles.position(gather.buffer).is_none())?;
        let words = self
            .words_by_permutes(gather)
            .or_else(|| self.gather_with_neighbours(expr))
            .unwrap_or_else(|| self.words_by_loads(gather));
        self.read_buffers.insert(gather.buffer.clone());
        let wanted_bits = u32::from(gather.count) * u32::from(gather.element.bits);
        Some(self.code.with_int("and", &words, (1i64 << wanted_bits) - 1))
    }

    /// Any bits past those of the elements are junk.
    pub(super) fn words_by_loads(&mut self, gather: &WordGather) -> Value {
        let size = self.size_of(gather.buffer).expect("the caller has checked");
        let lanes = gather.starts.ty().lanes;
        let ints = Type::I32.with_lanes(lanes);
        let last_start = Expr::binary(Op::Sub, &size.offsets.max, &Expr::int(Type::OFFSET, gather.per_word() - 1));
        let holds_a_word = Expr::binary(Op::Le, &size.offsets.min, &last_start);
        let is_usual = self.expr(&Expr::binary(Op::And, &size.is_small, &holds_a_word));
        // Worked out before the branch, the coordinates are shared with other gathers.
        let wanted = self.expr(&in_32_bits(gather.starts));
        let wanted = self.operand(wanted, ints);
        let quick = self.reading_arm(|this| {
            if gather.count == gather.per_word() {
                return vec![this.gather_as(gather.buffer, gather.element, &wanted, Ty::I32)];
            }
            // The last word of the buffer must not reach past its end, so it starts early.
            let start = Expr::binary(Op::Min, &wanted, &last_start.cast(Type::I32).broadcast(lanes));
            let words = this.gather_as(gather.buffer, gather.element, &start, Ty::I32);
            let lead = this.expr(&Expr::binary(Op::Sub, &wanted, &start));
            let lead = this.code.with_int("shl", &lead, gather.element.bits.ilog2());
            vec![this.code.binary("lshr", &words, &lead)]
        });
        let slow = self.reading_arm(|this| {
            let elements = this.gather_in_a_loop(&gather.to_expr().args()[0]);
            vec![this.code.convert("bitcast", &elements, Ty::I32.with_lanes(lanes.into()))]
        });
        let is_unusual = self.code.with_int("xor", &is_usual, 1);
        self.code.branch(&is_unusual, RARELY, slow, quick).remove(0)
    }
}
