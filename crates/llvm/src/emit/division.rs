//! Euclidean division and remainder, without a divide instruction for each lane.

use kallitype_arith::Range;
use kallitype_ir::{Expr, Op};

use super::Emitter;
use super::value::Value;
use crate::machine::Family;

impl Emitter<'_> {
    pub(super) fn divide(&mut self, op: &Op, dividend: &Expr, divisor: &Expr) -> Value {
        let a = self.expr(dividend);
        if let Some(constant) = divisor.as_uniform_int().filter(|&constant| constant > 0 && constant.count_ones() == 1)
        {
            let shift = if dividend.ty().is_signed() { "ashr" } else { "lshr" };
            return match op {
                Op::Div => self.code.with_int(shift, &a, constant.ilog2()),
                _ => self.code.with_int("and", &a, constant - 1),
            };
        }
        let Range { low, high } = self.ranges.of(divisor);
        let b = match divisor.as_uniform_int() {
            Some(0) => return Value::zero(a.ty),
            Some(constant) => Value::int(a.ty.element(), constant),
            None => self.uniform_or_vector(divisor),
        };
        let mut size = match divisor.as_uniform_int() {
            Some(constant) => Value::int(b.ty, constant.abs()),
            None if low < 0 => self.code.overloaded("abs", &[&b, &Value::int(b.ty.ints(1).element(), 0)]),
            None => b.clone(),
        };
        if divisor.as_uniform_int().is_none() {
            // Also where the divisor is known not to be zero, because this may run ahead of the code that needs it.
            size = self.code.overloaded("umax", &[&size, &Value::int(size.ty, 1)]);
        }

        // Flooring division of a negative `a` is `!(!a / size)`.
        let mut result = if self.ranges.of(dividend).low < 0 {
            let sign = self.code.with_int("ashr", &a, a.ty.bits - 1);
            let folded = self.code.binary("xor", &a, &sign);
            let quotient = self.divide_unsigned(&folded, &size, true);
            self.code.binary("xor", &quotient, &sign)
        } else {
            self.divide_unsigned(&a, &size, dividend.ty().is_signed())
        };
        if *op == Op::Mod {
            // A zero divisor has become one, which leaves the zero that is wanted.
            let size = self.code.splat(&size, a.ty.lanes);
            let product = self.code.binary("mul", &result, &size);
            return self.code.binary("sub", &a, &product);
        }
        if high < 0 {
            return self.code.negate(&result);
        }
        if low < 0 {
            let sign = self.code.with_int("ashr", &b, b.ty.bits - 1);
            let sign = self.code.splat(&sign, a.ty.lanes);
            let flipped = self.code.binary("xor", &result, &sign);
            result = self.code.binary("sub", &flipped, &sign);
        }
        if low <= 0 {
            let nonzero = self.code.compare_int("ne", &b, 0);
            let keep = self.code.resize(&nonzero, a.ty.bits, true);
            let keep = self.code.splat(&keep, a.ty.lanes);
            result = self.code.binary("and", &result, &keep);
        }
        result
    }

    /// `b` is not zero, and may be a scalar where `a` is a vector. If `top_bit_clear`, that is so in `a`.
    fn divide_unsigned(&mut self, a: &Value, b: &Value, top_bit_clear: bool) -> Value {
        let bits = a.ty.bits;
        let lanes = a.ty.lanes;
        let in_vectors = lanes > 1 && bits <= 32 && !self.machine.is_gpu();
        if b.is_constant() && b.ty.lanes == 1 {
            // LLVM multiplies by a reciprocal, in fewer steps when it can see the spare bit.
            let a = if top_bit_clear { self.code.with_int("and", a, (1i128 << (bits - 1)) - 1) } else { a.clone() };
            return self.code.binary("udiv", &a, &b.clone().repeated(lanes));
        }
        if in_vectors && b.ty.lanes == 1 {
            return self.divide_by_uniform(a, b);
        }
        let b = self.code.splat(b, lanes);
        if !in_vectors {
            return self.code.binary("udiv", a, &b);
        }
        // A quotient of integers this small is never rounded up to the next whole number.
        let float = a.ty.floats(if bits == 32 { 64 } else { 32 });
        let [x, y] = [a, &b].map(|operand| self.code.convert("uitofp", operand, float));
        let quotient = self.code.binary("fdiv", &x, &y);
        let to_integer = if bits == 32 && !top_bit_clear { "fptoui" } else { "fptosi" };
        let quotient = self.code.convert(to_integer, &quotient, a.ty.ints(32));
        self.code.resize(&quotient, bits, false)
    }

    /// Multiplies by a reciprocal that is worked out once, outside the loops (Granlund and Montgomery's method).
    fn divide_by_uniform(&mut self, a: &Value, b: &Value) -> Value {
        let bits = a.ty.bits;
        let lanes = a.ty.lanes;
        if bits == 8 {
            let a = self.code.resize(a, 16, false);
            let b = self.code.resize(b, 16, false);
            let quotient = self.divide_by_uniform(&a, &b);
            return self.code.resize(&quotient, 8, false);
        }
        let code = &mut self.code;
        let wide = code.resize(b, 64, false);
        let less = code.with_int("sub", &wide, 1);
        let zeros = code.overloaded("ctlz", &[&less, &Value::int(less.ty.ints(1), 0)]);
        let log = code.binary("sub", &Value::int(wide.ty, 64), &zeros);
        let power = code.binary("shl", &Value::int(wide.ty, 1), &log);
        let excess = code.binary("sub", &power, &wide);
        let excess = code.with_int("shl", &excess, bits);
        let multiplier = code.binary("udiv", &excess, &wide);
        let multiplier = code.with_int("add", &multiplier, 1);
        let first_shift = code.overloaded("umin", &[&log, &Value::int(log.ty, 1)]);
        let second_shift = code.binary("sub", &log, &first_shift);
        let [multiplier, first_shift, second_shift] = [multiplier, first_shift, second_shift].map(|scalar| {
            let scalar = code.resize(&scalar, bits, false);
            code.splat(&scalar, lanes)
        });

        let high = self.multiply_high(a, &multiplier, false);
        let rest = self.code.binary("sub", a, &high);
        let rest = self.code.binary("lshr", &rest, &first_shift);
        let sum = self.code.binary("add", &high, &rest);
        self.code.binary("lshr", &sum, &second_shift)
    }

    /// The upper half of the full product.
    pub(super) fn multiply_high(&mut self, a: &Value, b: &Value, signed: bool) -> Value {
        let bits = a.ty.bits;
        if self.machine.family == Family::X86 && a.ty.lanes > 1 && bits == 16 {
            let name = if signed { "pmulh.w" } else { "pmulhu.w" };
            return self.x86_words(16, "sse2", name, &[a, b]);
        }
        let [a, b] = [a, b].map(|operand| self.code.resize(operand, 2 * bits, signed));
        let product = self.code.binary("mul", &a, &b);
        let high = self.code.with_int("lshr", &product, bits);
        self.code.resize(&high, bits, false)
    }
}
