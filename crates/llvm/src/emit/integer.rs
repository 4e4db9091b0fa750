//! Operations on integers, with the fixed-point ones that processors have instructions for.

use kallitype_arith::Range;
use kallitype_ir::{Expr, FixedOp, Op, Type};

use super::Emitter;

use super::value::{Ty, Value};
use crate::machine::Family;

impl Emitter<'_> {
    pub(super) fn integer_operation(&mut self, expr: &Expr) -> Value {
        match expr.parts() {
            (op @ (Op::Div | Op::Mod), [a, b]) => self.divide(op, a, b),
            (Op::Add | Op::Sub, _) if let Some(sum) = self.x86_dot_product(expr) => sum,
            (op @ (Op::Shl | Op::Shr), [a, amount]) => self.shift(*op == Op::Shl, a, amount),
            (_, [a]) => self.unary(expr, a),
            (_, [a, b]) => self.binary(expr, a, b),
            _ => self.expanded(expr),
        }
    }

    fn unary(&mut self, expr: &Expr, operand: &Expr) -> Value {
        let ty = operand.ty();
        let mut a = self.expr(operand);
        if matches!(expr.op(), Op::PopCount | Op::LeadingZeros | Op::TrailingZeros) {
            a = self.fit(&a, Self::lane_ty(ty));
        }
        let never_poison = Value::int(Ty::BOOL, 0);
        match expr.op() {
            Op::Not => self.code.with_int("xor", &a, -1),
            Op::Neg => self.code.negate(&a),
            Op::Abs if ty.is_signed() => self.code.overloaded("abs", &[&a, &never_poison]),
            Op::Abs => a,
            Op::PopCount => self.code.overloaded("ctpop", &[&a]),
            Op::LeadingZeros => self.code.overloaded("ctlz", &[&a, &never_poison]),
            Op::TrailingZeros => self.code.overloaded("cttz", &[&a, &never_poison]),
            _ => self.expanded(expr),
        }
    }

    fn binary(&mut self, expr: &Expr, a: &Expr, b: &Expr) -> Value {
        let ty = a.ty();
        let by_sign = |if_signed, if_unsigned| if ty.is_signed() { if_signed } else { if_unsigned };

        let a = self.expr(a);
        let b = self.expr(b);
        // Masked-off lanes of an index may overflow, and poison there would spread to the mask.
        let exact = ty.is_index() && !ty.is_vector();
        match expr.op() {
            Op::Add => self.code.binary(if exact { "add nsw" } else { "add" }, &a, &b),
            Op::Sub => self.code.binary(if exact { "sub nsw" } else { "sub" }, &a, &b),
            Op::Mul if exact && let Some(multiple) = self.counted_multiple(&a, &b) => multiple,
            Op::Mul => self.code.binary(if exact { "mul nsw" } else { "mul" }, &a, &b),
            Op::And => self.code.binary("and", &a, &b),
            Op::Or => self.code.binary("or", &a, &b),
            Op::Xor => self.code.binary("xor", &a, &b),
            Op::Eq => self.code.compare("eq", &a, &b),
            Op::Ne => self.code.compare("ne", &a, &b),
            Op::Lt => self.code.compare(by_sign("slt", "ult"), &a, &b),
            Op::Le => self.code.compare(by_sign("sle", "ule"), &a, &b),
            Op::Min => self.code.overloaded(by_sign("smin", "umin"), &[&a, &b]),
            Op::Max => self.code.overloaded(by_sign("smax", "umax"), &[&a, &b]),
            Op::AbsDiff => {
                let most = self.code.overloaded(by_sign("smax", "umax"), &[&a, &b]);
                let least = self.code.overloaded(by_sign("smin", "umin"), &[&a, &b]);
                self.code.binary("sub", &most, &least)
            }
            _ => self.expanded(expr),
        }
    }

    fn shift(&mut self, left: bool, value: &Expr, amount: &Expr) -> Value {
        let a = self.expr(value);
        let signed = value.ty().is_signed();
        let Range { low, high } = self.ranges.of(amount);
        let by = if low == high {
            Value::int(a.ty.element(), low.abs().min(a.ty.bits.into()))
        } else {
            self.uniform_or_vector(amount)
        };
        let by = self.code.resize(&by, a.ty.bits, amount.ty().is_signed());
        if low >= 0 || low == high {
            return self.shift_one_way(left == (low >= 0), signed, &a, &by, high.abs());
        }
        let back = self.code.negate(&by);
        let forwards = self.shift_one_way(left, signed, &a, &by, high);
        let backwards = self.shift_one_way(!left, signed, &a, &back, -low);
        let negative = self.code.compare_int("slt", &by, 0);
        self.code.select(&negative, &backwards, &forwards)
    }

    /// The amount is unsigned, matters only up to `most`, and may be a scalar where `a` is a vector.
    fn shift_one_way(&mut self, left: bool, signed: bool, a: &Value, amount: &Value, most: i128) -> Value {
        let bits = a.ty.bits;
        let lanes = a.ty.lanes;
        let instruction = if left {
            "shl"
        } else if signed {
            "ashr"
        } else {
            "lshr"
        };
        if most < bits.into() {
            let amount = self.code.splat(amount, lanes);
            return self.code.binary(instruction, a, &amount);
        }
        let limited = self.code.overloaded("umin", &[amount, &Value::int(amount.ty, bits - 1)]);
        let limited = self.code.splat(&limited, lanes);
        let shifted = self.code.binary(instruction, a, &limited);
        if instruction == "ashr" {
            return shifted;
        }
        let in_range = self.code.compare_int("ule", amount, bits - 1);
        let keep = self.code.resize(&in_range, bits, true);
        let keep = self.code.splat(&keep, lanes);
        self.code.binary("and", &shifted, &keep)
    }

    pub(super) fn fixed(&mut self, expr: &Expr, first: &Expr) -> Value {
        let ty = expr.ty();
        let from = first.ty();
        let in_x86_vector = self.machine.family == Family::X86 && ty.is_vector();
        let (Op::Fixed(op), args) = expr.parts() else { return self.expanded(expr) };
        if !ty.is_integer() || !from.is_integer() || ty.is_bool() || ty.is_index() || from == Type::INDEX {
            return self.expanded(expr);
        }
        let sign = if ty.is_signed() { "s" } else { "u" };
        match (op, args) {
            (FixedOp::SaturatingCast, _) => {
                let value = self.expr(first);
                let range = self.ranges.of(first);
                self.saturate(&value, from.is_signed(), range, ty)
            }
            (FixedOp::SaturatingAdd | FixedOp::SaturatingSub, [a, b]) => {
                let a = self.expr(a);
                let b = self.expr(b);
                let name = if *op == FixedOp::SaturatingAdd { "add" } else { "sub" };
                self.code.overloaded(&format!("{sign}{name}.sat"), &[&a, &b])
            }
            // LLVM recognises an average in its widened form.
            (FixedOp::HalvingAdd | FixedOp::RoundingHalvingAdd, [a, b]) if ty.bits <= 16 => {
                let [a, b] = [a, b].map(|operand| {
                    let operand = self.expr(operand);
                    self.code.resize(&operand, 2 * operand.ty.bits, ty.is_signed())
                });
                let sum = self.code.binary("add", &a, &b);
                let sum = self.code.with_int("add", &sum, *op == FixedOp::RoundingHalvingAdd);
                let half = self.code.with_int("lshr", &sum, 1);
                self.code.resize(&half, ty.bits.into(), false)
            }
            (FixedOp::MulShiftRight, [a, b, shift])
                if ty.bits <= 32
                    && shift.as_uniform_int().is_some_and(|by| (1..2).contains(&(by / i128::from(ty.bits)))) =>
            {
                let a = self.expr(a);
                let b = self.expr(b);
                let high = self.multiply_high(&a, &b, ty.is_signed());
                let rest = shift.as_uniform_int().unwrap_or(0) - i128::from(ty.bits);
                self.code.with_int(if ty.is_signed() { "ashr" } else { "lshr" }, &high, rest)
            }
            (FixedOp::RoundingMulShiftRight, [a, b, shift])
                if in_x86_vector
                    && self.machine.has_sse41
                    && ty.element() == Type::I16
                    && shift.as_uniform_int() == Some(15) =>
            {
                self.x86_rounding_product(a, b)
            }
            _ => self.expanded(expr),
        }
    }

    /// Clamps integers in `range` to the type `to`, in the form that LLVM turns into saturating packs.
    pub(super) fn saturate(&mut self, value: &Value, signed: bool, range: Range, to: Type) -> Value {
        let (low, high) = to.range();
        let top_bit_clear = range.high < 1 << (value.ty.bits - 1);
        let packs = !self.machine.is_gpu() && to.is_vector() && u32::from(to.bits) < value.ty.bits && to.bits <= 16;
        let as_signed = signed || top_bit_clear;
        let clamps_both_ends = packs && as_signed && !range.fits(to);
        if clamps_both_ends && let Some(packed) = self.x86_pack(value, to) {
            let is_done = packed.ty.bits == to.bits.into();
            return if is_done { packed } else { self.saturate(&packed, true, Range::of_type(Type::I16), to) };
        }
        let mut value = value.clone();
        if clamps_both_ends || range.low < low {
            value = self.code.overloaded("smax", &[&value, &Value::int(value.ty, low)]);
        }
        if clamps_both_ends || range.high > high {
            value =
                self.code.overloaded(if as_signed { "smin" } else { "umin" }, &[&value, &Value::int(value.ty, high)]);
        }
        self.code.resize(&value, to.bits.into(), signed)
    }
}
