//! Does vector arithmetic in the narrowest lanes that hold its values, so that a register holds more of them.
//!
//! Working from the leaves up, an operation on widened operands becomes the widening of a narrow operation wherever
//! ranges show that to be the same. Idioms of fixed point become the operations that processors have for them.
//!
//! ```text
//! int32(a: uint8) + int32(b: uint8)                    becomes   int32(uint16(a) + uint16(b))
//! uint8(min(int32(a: uint8) + int32(b: uint8), 255))   becomes   saturating_add(a, b)
//! int32(a: int16) * int32(b: int16) >> 16              becomes   int32(mul_shift_right(a, b, 16))
//! ```

use kallitype_arith::{LowBits, Ranges, free_cast, is_modular};
use kallitype_ir::{Code, DotInstruction, Expr, ExprMap, FixedOp, Op, Type, deep};

use super::dots::DotFinder;

pub struct Narrower {
    register_bits: u32,
    dot_instructions: Vec<&'static DotInstruction>,
    ranges: Ranges,
    low_bits: LowBits,
    done: ExprMap<Expr>,
}

impl Narrower {
    pub fn new(register_bits: u32, dot_instructions: Vec<&'static DotInstruction>) -> Self {
        Self {
            register_bits,
            dot_instructions,
            ranges: Ranges::default(),
            low_bits: LowBits::default(),
            done: ExprMap::default(),
        }
    }

    pub fn rewrite(&mut self, expr: &Expr) -> Expr {
        if is_splat_or_constant(expr) || !(expr.ty().is_vector() || matches!(expr.op(), Op::Reduce(_))) {
            return expr.clone();
        }
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        }
        // Narrowing the products first would hide a dot product.
        let dots = DotFinder { instructions: &self.dot_instructions, ranges: &mut self.ranges }.rewrite(expr);
        let whole = dots.as_ref().unwrap_or(expr);
        let rebuilt = deep(|| whole.with_args(whole.args().iter().map(|arg| self.rewrite(arg))));
        let result = self.node(&rebuilt);
        self.done.insert(expr.clone(), result.clone());
        result
    }

    /// Narrows one operation, whose operands are already as narrow as they get.
    fn node(&mut self, expr: &Expr) -> Expr {
        let ty = expr.ty();
        let Some(narrowed) = self.one_step_narrower(expr) else { return expr.clone() };
        let range = self.ranges.of(expr);
        self.ranges.learn(&narrowed, range);
        if narrowed.ty() == ty {
            return narrowed;
        }
        let narrowest = self.node(&narrowed);
        let widened = self.cast(&narrowest, ty).unwrap_or_else(|| narrowest.cast(ty));
        self.ranges.learn(&widened, range);
        widened
    }

    /// The same values as `expr`, perhaps in a narrower type.
    fn one_step_narrower(&mut self, expr: &Expr) -> Option<Expr> {
        let ty = expr.ty();
        let wide = expr.args().last()?.ty();
        if !is_plain_integer(wide) || !ty.is_integer() || !ty.is_vector() {
            return None;
        }
        let fits_one_register = u32::from(wide.bits) * u32::from(wide.lanes) <= self.register_bits;
        match expr.parts() {
            (Op::Cast, [operand]) => self.cast(operand, ty),
            (Op::Fixed(FixedOp::SaturatingCast), [operand]) if is_plain_integer(ty) => self.saturated(operand, ty),
            _ if fits_one_register || wide.bits == 8 => None,
            _ => [Code::UInt, Code::Int].into_iter().find_map(|code| {
                let half = wide.with_bits(wide.bits / 2).with_code(code);
                self.in_type(expr, half).or_else(|| self.high_product(expr, half))
            }),
        }
    }

    /// `operand` as `ty`, if it fits and that takes no work.
    fn exactly(&mut self, operand: &Expr, ty: Type) -> Option<Expr> {
        let narrow = free_cast(operand, ty)?;
        let range = self.ranges.of(operand);
        if !range.fits(ty) {
            return None;
        }
        self.ranges.learn(&narrow, range);
        Some(narrow)
    }

    /// The same operation on operands of type `half`.
    fn in_type(&mut self, expr: &Expr, half: Type) -> Option<Expr> {
        let (op, args) = expr.parts();
        let is_modular = is_modular(expr, half.bits);
        let compares = matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le);
        let needs_whole_values = match op {
            Op::Div | Op::Mod | Op::Shr => args[1].as_uniform_int().is_some(),
            _ => compares || matches!(op, Op::Min | Op::Max | Op::AbsDiff | Op::Abs),
        };
        let is_slow = half.bits == 8 && matches!(op, Op::Mul | Op::Div | Op::Mod | Op::Shl | Op::Shr);
        if !(is_modular || needs_whole_values) || is_slow || args.iter().all(is_splat_or_constant) {
            return None;
        }
        let mut operands = Vec::new();
        for arg in args {
            operands.push(if arg.ty().is_bool() {
                arg.clone()
            } else if is_modular {
                free_cast(arg, half)?
            } else {
                self.exactly(arg, half)?
            });
        }
        let ty = match op {
            _ if compares => expr.ty(),
            Op::Abs | Op::AbsDiff => half.with_code(Code::UInt),
            _ => half,
        };
        self.ranges.of(expr).fits(ty).then(|| Expr::new(ty, op.clone(), operands))
    }

    /// A product that is shifted so far that it fits in `half` again.
    fn high_product(&mut self, expr: &Expr, half: Type) -> Option<Expr> {
        let product = self.shifted_product(expr, half)?;
        self.ranges.of(expr).fits(half).then_some(product)
    }

    /// `expr` saturated to 16 bits, if it is one of the shifted products that have an instruction.
    fn shifted_product(&mut self, expr: &Expr, half: Type) -> Option<Expr> {
        let (op, [value, amount]) = expr.parts() else { return None };
        let shift = match op {
            Op::Shr => amount.as_uniform_int()?,
            Op::Div => amount.as_uniform_int().filter(|divisor| divisor.count_ones() == 1)?.checked_ilog2()?.into(),
            _ => return None,
        };
        if half.bits != 16 || value.ty().bits < 32 {
            return None;
        }
        let (fixed, product) = match (value.parts(), shift) {
            (_, 16..32) => (FixedOp::MulShiftRight, value),
            ((Op::Add, [product, half_unit]), 15)
                if half.is_signed() && half_unit.as_uniform_int() == Some(1 << 14) =>
            {
                (FixedOp::RoundingMulShiftRight, product)
            }
            _ => return None,
        };
        let [a, b] = self.exact_operands(product, half).filter(|_| *product.op() == Op::Mul)?;
        Some(Expr::new(half, Op::Fixed(fixed), [a, b, Expr::number(half.with_code(Code::UInt), shift as i64)]))
    }

    /// The operands of arithmetic that does not wrap, as `ty`.
    fn exact_operands(&mut self, expr: &Expr, ty: Type) -> Option<[Expr; 2]> {
        let (Op::Add | Op::Sub | Op::Mul, [a, b]) = expr.parts() else { return None };
        let operands = [self.exactly(a, ty)?, self.exactly(b, ty)?];
        self.ranges.is_exact(expr).then_some(operands)
    }

    /// `operand` as `ty`, if there is a better way than to compute it and then cast it.
    fn cast(&mut self, operand: &Expr, ty: Type) -> Option<Expr> {
        if let (Op::Cast, [inner]) = operand.parts()
            && inner.ty().is_integer()
            && (ty.bits <= operand.ty().bits || self.ranges.of(inner).fits(operand.ty()))
        {
            return Some(self.cast(inner, ty).unwrap_or_else(|| inner.cast(ty)));
        }
        if !is_plain_integer(ty) || ty.is_index() || ty.bits >= operand.ty().bits {
            return None;
        }
        // A clamp to the range of the type is a saturating cast.
        let (least, most) = ty.range();
        let mut unclamped = operand;
        while let (op @ (Op::Min | Op::Max), [value, limit]) = unclamped.parts()
            && limit.as_uniform_int() == Some(if *op == Op::Min { most } else { least })
        {
            unclamped = value;
        }
        if !unclamped.is(operand) && self.ranges.of(operand).fits(ty) {
            return Some(self.saturating_cast(unclamped, ty));
        }
        self.low_bits.of(operand, ty)
    }

    fn saturating_cast(&mut self, operand: &Expr, ty: Type) -> Expr {
        let plain = || Expr::new(ty, Op::Fixed(FixedOp::SaturatingCast), [operand.clone()]);
        self.saturated(operand, ty).unwrap_or_else(plain)
    }

    /// `operand` saturated to `ty`, if there is a better way than to compute it first.
    fn saturated(&mut self, operand: &Expr, ty: Type) -> Option<Expr> {
        let fixed = match operand.parts() {
            (Op::Cast, [inner]) if is_plain_integer(inner.ty()) && self.ranges.of(inner).fits(operand.ty()) => {
                return Some(self.saturating_cast(inner, ty));
            }
            (Op::Add, _) if ty.bits <= 16 => FixedOp::SaturatingAdd,
            (Op::Sub, _) if ty.bits <= 16 => FixedOp::SaturatingSub,
            _ => return self.shifted_product(operand, ty),
        };
        Some(Expr::new(ty, Op::Fixed(fixed), self.exact_operands(operand, ty)?))
    }
}

fn is_plain_integer(ty: Type) -> bool {
    ty.is_integer() && !ty.is_bool()
}

/// Whether a vector is made outside vector arithmetic, so that it costs the same at any width.
fn is_splat_or_constant(expr: &Expr) -> bool {
    matches!(expr.op(), Op::Broadcast | Op::Lanes(_))
}
