//! Conversions between numbers.

use kallitype_arith::{FloatRange, Range};
use kallitype_ir::{Code, Expr, Op, Type};

use super::Emitter;
use super::value::{Kind, Ty, Value};
use crate::machine::Family;

impl Emitter<'_> {
    pub(super) fn cast(&mut self, operand: &Expr, ty: Type) -> Value {
        let from = operand.ty();
        let to = self.ty(ty);
        if from == ty {
            return self.expr(operand);
        }
        if self.machine.converts_float16
            && let Some(value) = self.convert_float16(operand, ty)
        {
            return value;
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
                let as_signed = self.ranges.of(operand).high < 1 << (value.ty.bits - 1);
                self.code.convert(if as_signed { "sitofp" } else { "uitofp" }, &value, to)
            }
            // Told that no bits are lost, LLVM packs without masking first.
            (false, false) if to.lanes > 1 && to.bits < value.ty.bits && self.ranges.of(operand).fits(ty) => {
                self.code.convert(if ty.is_signed() { "trunc nsw" } else { "trunc nuw" }, &value, to)
            }
            (false, false) => {
                // LLVM moves `c` out of the address `int8(x + c)` as if the narrowing could not wrap.
                if ty.is_index() && !from.is_index() && !from.is_vector() && operand.any(is_narrowing) {
                    value = self.code.pure(value.ty, format!("freeze {value}"));
                }
                let value = self.code.resize(&value, to.bits, from.is_signed());
                self.code.convert("inttoptr", &value, to)
            }
        }
    }

    /// Between a 16-bit float, which is held as its bits, and `float32`.
    fn convert_float16(&mut self, operand: &Expr, ty: Type) -> Option<Value> {
        let to = self.ty(ty);
        match (operand.ty().element(), ty.element()) {
            (Type::F16, Type::F32) => {
                let bits = self.expr(operand);
                let half = self.code.convert("bitcast", &bits, to.floats(16));
                Some(self.code.convert("fpext", &half, to))
            }
            (Type::F32, Type::F16) => {
                let value = self.expr(operand);
                let half = self.code.convert("fptrunc", &value, to.floats(16));
                Some(self.code.convert("bitcast", &half, to))
            }
            (Type::F32, Type::BF16) if self.machine.converts_bfloat16 => {
                let value = self.expr(operand);
                let half = self.code.convert("fptrunc", &value, Ty { kind: Kind::BFloat, ..to });
                Some(self.code.convert("bitcast", &half, to))
            }
            _ => None,
        }
    }

    /// Truncates and saturates; NaN gives zero.
    fn float_to_integer(&mut self, x: &Value, range: FloatRange, ty: Type) -> Value {
        let to = Self::lane_ty(ty);
        if ty.is_bool() {
            return self.code.compare("oge", x, &Value::float(x.ty, 1.0));
        }
        let reach = range.truncated();
        if !range.may_be_nan && reach.fits(Type::I32) && ty.bits <= 32 {
            let value = self.code.convert("fptosi", x, to.ints(32));
            return self.saturate(&value, true, if ty.bits < 32 { Range::of_type(Type::I32) } else { reach }, ty);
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
                self.saturate(&value, ty.is_signed(), Range::of_type(wide), ty)
            }
            Family::X86 if x.ty.bits == 32 && ty.is_vector() && Range::of_type(ty).fits(Type::I32) => {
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
                    let every_lane = Value::int(Ty::int(16), -1);
                    let current_rounding = Value::int(Ty::I32, 4);
                    let args = [piece[0], &Value::zero(result), &every_lane, &current_rounding];
                    code.intrinsic(result, "x86.avx512.mask.cvttps2dq.512", &args)
                }
            }
        });
        if !may_overflow || ty.bits < 32 {
            return self.saturate(&value, true, Range::of_type(Type::I32), ty);
        }
        let above = self.code.compare("oge", &x, &Value::float(x.ty, 2f64.powi(31)));
        let flip = self.code.resize(&above, 32, true);
        self.code.binary("xor", &value, &flip)
    }

    fn clamp_and_truncate(&mut self, x: &Value, ty: Type) -> Value {
        let to = Self::lane_ty(ty);
        let (low, high) = ty.range();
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

fn is_narrowing(node: &Expr) -> bool {
    matches!(node.parts(), (Op::Cast, [operand]) if !operand.ty().is_float() && node.ty().bits < operand.ty().bits)
}
