//! x86 instructions that LLVM does not reliably find by itself.

use kallitype_arith::DotProduct;
use kallitype_ir::{Expr, Type};

use super::Emitter;
use super::instructions::Pick;
use super::value::{Ty, Value};
use crate::machine::Family;

/// The intrinsic for registers of `width` bits. `first_in` is the instruction set that introduced it.
fn intrinsic_name(first_in: &str, name: &str, width: u32) -> String {
    match width {
        128 if first_in == "ssse3" || first_in == "sse2" && name.starts_with("pack") => {
            format!("x86.{first_in}.{name}.128")
        }
        128 => format!("x86.{first_in}.{name}"),
        256 => format!("x86.avx2.{name}"),
        _ => format!("x86.avx512.{}.512", name.replace("pmadd.wd", "pmaddw.d")),
    }
}

impl Emitter<'_> {
    /// An instruction on 16-bit lanes that gives lanes of `result_bits`.
    pub(super) fn x86_words(&mut self, result_bits: u32, first_in: &str, name: &str, args: &[&Value]) -> Value {
        let width = (16 * args[0].ty.lanes).next_power_of_two().clamp(128, self.machine.int_bits);
        let name = intrinsic_name(first_in, name, width);
        let result = Ty::int(result_bits).with_lanes(width / result_bits);
        self.code.piecewise(width / 16, args, |code, pieces| code.intrinsic(result, &name, pieces))
    }

    /// Emits a sum of products of 16-bit values two products at a time, with `pmaddwd`.
    pub(super) fn x86_dot_product(&mut self, sum: &Expr) -> Option<Value> {
        if self.machine.family != Family::X86 {
            return None;
        }
        let is_emitted = |part: &Expr| self.reads.contains_key(part) || self.values.contains_key(part);
        let DotProduct { products, others } = DotProduct::of(sum, &mut self.ranges, is_emitted)?;

        // Unpacking works within 128 bits, so lanes are summed in the order it leaves them and put right once.
        let lanes = u32::from(sum.ty().lanes);
        let per_register = self.machine.int_bits / 16;
        let mut order: Vec<u32> = (0..lanes).collect();
        if lanes.is_multiple_of(per_register) {
            order.sort_by_key(|lane| (lane / per_register, lane / 4 % 2));
        }
        let mut interleaved = Vec::new();
        let mut restored = vec![Pick { source: 0, lane: 0 }; order.len()];
        for (place, lane) in (0..).zip(order) {
            interleaved.extend([Pick { source: 0, lane }, Pick { source: 1, lane }]);
            restored[lane as usize].lane = place;
        }

        let zero = Expr::number(Type::I16.with_lanes(sum.ty().lanes), 0);
        let mut total: Option<Value> = None;
        for pair in products.chunks(2) {
            let [a, b] = [0, 1].map(|side| {
                let first = self.expr(&pair[0][side]);
                let second = self.expr(pair.get(1).map_or(&zero, |factors| &factors[side]));
                self.code.shuffle(&[first, second], &interleaved)
            });
            let two_products = self.x86_words(32, "sse2", "pmadd.wd", &[&a, &b]);
            total = Some(match total {
                Some(total) => self.code.binary("add", &total, &two_products),
                None => two_products,
            });
        }
        let mut total = self.code.shuffle(&[total?], &restored);
        for term in others {
            let value = self.expr(&term.value);
            total = self.code.binary(if term.is_subtracted { "sub" } else { "add" }, &total, &value);
        }
        Some(total)
    }

    /// `rounding_mul_shift_right(a, b, 15)` on `int16`.
    pub(super) fn x86_rounding_product(&mut self, a: &Expr, b: &Expr) -> Value {
        let may_overflow = [a, b].iter().all(|operand| self.ranges.of(operand).low == i16::MIN.into());
        let a = self.expr(a);
        let b = self.expr(b);
        let product = self.x86_words(16, "ssse3", "pmul.hr.sw", &[&a, &b]);
        if !may_overflow {
            return product;
        }
        // Only the square of the least value overflows, and only it gives the least value.
        let overflowed = self.code.compare_int("eq", &product, i16::MIN);
        let flip = self.code.resize(&overflowed, 16, true);
        self.code.binary("xor", &product, &flip)
    }

    /// Saturates signed lanes to half their width: to `to` if that is it, or else to a signed type on the way there.
    pub(super) fn x86_pack(&mut self, value: &Value, to: Type) -> Option<Value> {
        let Ty { bits, lanes, .. } = value.ty;
        let to_unsigned = !to.is_signed() && 2 * u32::from(to.bits) == bits;
        // AVX-512 narrows a single register with one instruction, which LLVM finds.
        let fewest_bits = if self.machine.int_bits == 512 { 1024 } else { 256 };
        if self.machine.family != Family::X86 || bits * lanes < fewest_bits || !lanes.is_power_of_two() {
            return None;
        }
        let (first_in, name) = match (bits, to_unsigned) {
            (16, false) => ("sse2", "packsswb"),
            (16, true) => ("sse2", "packuswb"),
            (32, false) => ("sse2", "packssdw"),
            (32, true) if self.machine.has_sse41 => ("sse41", "packusdw"),
            _ => return None,
        };
        let width = (bits * lanes / 2).min(self.machine.int_bits);
        let name = intrinsic_name(first_in, name, width);
        let per_register = width / bits;
        let per_block = 128 / bits;
        // The instruction takes 128 bits of each operand in turn.
        let place = |lane: u32| {
            lane % per_register / per_block * 2 * per_block + lane / per_register * per_block + lane % per_block
        };
        let in_order: Vec<_> = (0..2 * per_register).map(|lane| Pick { source: 0, lane: place(lane) }).collect();
        Some(self.code.piecewise(2 * per_register, &[value], |code, pair| {
            let [a, b] = [0, per_register].map(|start| code.slice(pair[0], start, per_register));
            let packed = code.intrinsic(pair[0].ty.ints(bits / 2), &name, &[&a, &b]);
            code.shuffle(&[packed], &in_order)
        }))
    }

    /// A mask for elements of so many `bits`, with false lanes added where AVX-512 would need them.
    ///
    /// LLVM adds them with a move that clears the upper bits, and takes that for a plain copy when it spills the result.
    /// So they are cleared by a constant that it cannot see.
    pub(super) fn mask_of_whole_registers(&mut self, mask: &Value, bits: u32) -> Value {
        let lanes = mask.ty.lanes.next_power_of_two().max(128 / bits);
        let has_mask_registers = self.machine.family == Family::X86 && self.machine.float_bits == 512;
        if !has_mask_registers || lanes == mask.ty.lanes || mask.is_constant() {
            return mask.clone();
        }
        let code = &mut self.code;
        let word = |first: u32| {
            let kept = Value::int(Ty::I64, ((1u128 << mask.ty.lanes.saturating_sub(first).min(64)) - 1) as i64);
            let hidden = code.pure(Ty::I64, format!(r#"call i64 asm "", "=r,0"({kept}) nounwind memory(none)"#));
            code.convert("bitcast", &hidden, mask.ty.with_lanes(64))
        };
        let words: Vec<Value> = (0..lanes).step_by(64).map(word).collect();
        let kept = code.concat(&words);
        let [kept, padded] = [&kept, mask].map(|each| code.slice(each, 0, lanes));
        code.select(&kept, &padded, &Value::zero(padded.ty))
    }

    /// One lane of offsets. Moves out of a vector are what limits a gather, so each takes 64 bits.
    pub(super) fn offset_lane(&mut self, offsets: &Value, lane: u32) -> Value {
        let Ty { bits, lanes, .. } = offsets.ty;
        let code = &mut self.code;
        let in_words =
            self.machine.family == Family::X86 && (8..64).contains(&bits) && (bits * lanes).is_multiple_of(64);
        if !in_words || offsets.is_constant() {
            return code.lane(offsets, lane);
        }
        let words = code.convert("bitcast", offsets, Ty::I64.with_lanes(bits * lanes / 64));
        let word = code.lane(&words, lane * bits / 64);
        // The empty assembly keeps LLVM from undoing this, and hides which bits are zero: knowing them through a
        // `freeze`, LLVM 22 drops the mask that picks the low lane.
        let word = code.pure(word.ty, format!(r#"call i64 asm "", "=r,0"({word}) nounwind memory(none)"#));
        let shifted = code.with_int("lshr", &word, lane * bits % 64);
        code.resize(&shifted, bits, false)
    }
}
