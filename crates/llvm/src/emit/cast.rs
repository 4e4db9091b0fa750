//! Conversions between numbers.

use kallitype_ir::{Code, Expr, Op, Type};

use super::Emitter;
use super::range::{FloatRange, uniform_int, within};
use super::value::{Ty, Value};
use crate::machine::Family;

/// The float that `expr` is the truncation of, with any constant limits on the integer moved onto the float, where
/// they also spare the conversion its own checks. `depth` bounds the search.
pub fn clamped_float(expr: &Expr, depth: u32) -> Option<Expr> {
    if depth == 0 || !expr.ty().is_signed() || expr.ty().bits != 32 {
        return None;
    }
    match expr.parts() {
        (Op::Cast, [x]) if matches!(x.ty().element(), Type::F32 | Type::F64) => Some(x.clone()),
        (Op::Cast, [same]) => clamped_float(same, depth - 1),
        (op @ (Op::Min | Op::Max), [value, limit]) => {
            let limit = uniform_int(limit).filter(|limit| (0..=1 << 24).contains(limit))?;
            let x = clamped_float(value, depth - 1)?;
            let limit = Expr::number(x.ty(), limit as i64);
            // NaN stands for zero, so it must pass an upper limit and lose to a lower one.
            let (a, b) = if *op == Op::Min { (&limit, &x) } else { (&x, &limit) };
            Some(Expr::binary(op.clone(), a, b).with_strict(*op == Op::Min))
        }
        _ => None,
    }
}

impl Emitter<'_> {
    pub(super) fn cast(&mut self, operand: &Expr, ty: Type) -> Value {
        let (from, to) = (operand.ty(), self.ty(ty));
        if from == ty {
            return self.expr(operand);
        }
        if self.machine.converts_float16 {
            let (half, single) = (to.floats(16), to.floats(32));
            match (from.element(), ty.element()) {
                (Type::F16, Type::F32) => {
                    let bits = self.expr(operand);
                    let value = self.code.convert("bitcast", &bits, half);
                    return self.code.convert("fpext", &value, single);
                }
                (Type::F32, Type::F16) => {
                    let value = self.expr(operand);
                    let value = self.code.convert("fptrunc", &value, half);
                    return self.code.convert("bitcast", &value, to);
                }
                _ => {}
            }
        }
        if let Some(steps) = operand.cast(ty).expand_half() {
            return self.expr(&steps);
        }
        let mut value = self.expr(operand);
        if from.code == Code::Handle {
            value = self.address_bits(&value);
        }
        match (from.is_float(), ty.is_float()) {
            (true, true) => self.code.convert(if ty.bits > from.bits { "fpext" } else { "fptrunc" }, &value, to),
            (true, false) => {
                let range = self.ranges.of_float(operand);
                self.float_to_integer(&value, range, ty)
            }
            (false, true) => {
                // x86 converts only signed integers of 32 bits or more.
                let value = self.code.resize(&value, value.ty.bits.max(32), from.is_signed());
                let as_signed = self.ranges.of(operand).1 < 1 << (value.ty.bits - 1);
                self.code.convert(if as_signed { "sitofp" } else { "uitofp" }, &value, to)
            }
            // Told that no bits are lost, LLVM packs without masking first.
            (false, false)
                if to.lanes > 1 && to.bits < value.ty.bits && within(self.ranges.of(operand), ty.range()) =>
            {
                self.code.convert(if ty.is_signed() { "trunc nsw" } else { "trunc nuw" }, &value, to)
            }
            (false, false) => {
                let value = self.code.resize(&value, to.bits, from.is_signed());
                self.code.convert("inttoptr", &value, to)
            }
        }
    }

    /// Truncates and saturates; NaN gives zero.
    fn float_to_integer(&mut self, x: &Value, range: FloatRange, ty: Type) -> Value {
        let (to, limits, int32) = (Self::lane_ty(ty), ty.range(), Type::I32.range());
        if ty.is_bool() {
            return self.code.compare("oge", x, &Value::float(x.ty, 1.0));
        }
        let reach = (range.low as i128, range.high as i128);
        if !range.may_be_nan && within(reach, int32) && ty.bits <= 32 {
            let value = self.code.convert("fptosi", x, to.ints(32));

            return self.saturate(&value, true, if ty.bits < 32 { int32 } else { reach }, ty);
        }
        match self.machine.family {
            Family::Arm => {
                let name =
                    format!("fpto{}i.sat.{}.{}", if ty.is_signed() { 's' } else { 'u' }, to.mangled(), x.ty.mangled());
                self.code.intrinsic(to, &name, &[x])
            }
            Family::Ptx if x.ty.bits == 32 && ty.bits <= 32 => {
                let (name, wide) =
                    if ty.is_signed() { ("nvvm.f2i.rz", Type::I32) } else { ("nvvm.f2ui.rz", Type::U32) };
                let value = self.code.lanewise(&[x], |code, lane| code.intrinsic(Ty::I32, name, lane));
                self.saturate(&value, ty.is_signed(), wide.range(), ty)
            }
            Family::X86 if x.ty.bits == 32 && ty.is_vector() && within(limits, int32) => {
                self.x86_truncate(x, range, ty)
            }
            _ => self.clamp_and_truncate(x, ty),
        }
    }

    /// The instruction gives the least `int32` for NaN and for everything out of range.
    fn x86_truncate(&mut self, x: &Value, range: FloatRange, ty: Type) -> Value {
        let mut x = x.clone();
        if range.may_be_nan && ty.is_signed() {
            let is_number = self.code.compare("ord", &x, &x);
            x = self.code.select(&is_number, &x, &Value::zero(x.ty));
        }
        let may_overflow = range.high >= 2f64.powi(31);
        if may_overflow && ty.bits < 32 {
            let most = Value::float(x.ty, ty.range().1 as f64);
            let above = self.code.compare("olt", &most, &x);
            x = self.code.select(&above, &most, &x);
        }
        let lanes = x.ty.lanes.next_power_of_two().clamp(4, self.machine.float_bits / 32);
        let value = self.code.piecewise(lanes, &[&x], |code, piece| {
            let result = piece[0].ty.ints(32);
            match lanes {
                4 => code.intrinsic(result, "x86.sse2.cvttps2dq", piece),
                8 => code.intrinsic(result, "x86.avx.cvtt.ps2dq.256", piece),
                _ => {
                    let (every_lane, current_rounding) = (Value::int(Ty::int(16), -1), Value::int(Ty::I32, 4));
                    let args = [piece[0], &Value::zero(result), &every_lane, &current_rounding];
                    code.intrinsic(result, "x86.avx512.mask.cvttps2dq.512", &args)
                }
            }
        });
        if !may_overflow || ty.bits < 32 {
            return self.saturate(&value, true, Type::I32.range(), ty);
        }
        let above = self.code.compare("oge", &x, &Value::float(x.ty, 2f64.powi(31)));
        let flip = self.code.resize(&above, 32, true);
        self.code.binary("xor", &value, &flip)
    }

    fn clamp_and_truncate(&mut self, x: &Value, ty: Type) -> Value {
        let (to, (low, high)) = (Self::lane_ty(ty), ty.range());
        let [least, most, past] = [low, high, high + 1].map(|limit| Value::float(x.ty, limit as f64));
        let above_least = self.code.compare("ogt", x, &least);
        let mut clamped = self.code.select(&above_least, x, &least);
        let most_is_exact = u32::from(ty.bits) < x.ty.bits;
        if most_is_exact {
            let below_most = self.code.compare("olt", &clamped, &most);
            clamped = self.code.select(&below_most, &clamped, &most);
        }
        let convert = if ty.is_signed() || ty.bits < 32 { "fptosi" } else { "fptoui" };
        let mut value = self.code.convert(convert, &clamped, to.ints(to.bits.max(32)));
        if !most_is_exact {
            let above = self.code.compare("oge", x, &past);
            value = self.code.select(&above, &Value::int(value.ty, high), &value);
        }
        if ty.is_signed() {
            let is_number = self.code.compare("ord", x, x);
            value = self.code.select(&is_number, &value, &Value::zero(value.ty));
        }
        self.code.resize(&value, to.bits, false)
    }
}
