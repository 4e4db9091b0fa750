//! Does vector arithmetic in the narrowest lanes that hold its values, so that a register holds more of them.
//!
//! Image code widens bytes to 32 bits to be safe, and seldom needs more than 16. Working from the leaves up, an
//! operation on widened operands becomes the widening of a narrow operation wherever ranges show that to be the same.

use kallitype_ir::{Code, Expr, ExprMap, FixedOp, Op, Type, deep};
use rustc_hash::FxHashMap;

use super::range::{Ranges, uniform_int, within};

pub struct Narrower<'a> {
    pub ranges: &'a mut Ranges,
    pub memory: &'a mut Narrowed,
    pub register_bits: u32,
}

#[derive(Default)]
pub struct Narrowed {
    rewritten: ExprMap<Expr>,
    truncated: FxHashMap<(Expr, Type), Option<Expr>>,
}

fn is_plain_integer(ty: Type) -> bool {
    ty.is_integer() && !ty.is_bool()
}

fn is_uniform(expr: &Expr) -> bool {
    matches!(expr.op(), Op::Broadcast | Op::Lanes(_))
}

/// Whether the low bits of the result depend only on the low bits of the operands.
fn is_modular(expr: &Expr, bits: u8) -> bool {
    match expr.parts() {
        (Op::Shl, [_, amount]) => uniform_int(amount).is_some_and(|amount| (0..bits.into()).contains(&amount)),
        (op, _) => matches!(op, Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Select),
    }
}

/// `expr` cast to the narrower `ty`, if that takes no work in vectors.
pub fn freely_cast(expr: &Expr, ty: Type) -> Option<Expr> {
    match expr.parts() {
        (Op::Broadcast, [scalar]) => {
            Some(scalar.cast(ty).fold().unwrap_or_else(|| scalar.cast(ty)).broadcast(ty.lanes))
        }
        (Op::Lanes(lanes), _) => {
            Some(Expr::new(ty, Op::Lanes(lanes.iter().map(|&lane| ty.wrap(lane.into()) as u64).collect()), []))
        }
        (Op::Cast, [narrow]) if narrow.ty().is_integer() && narrow.ty().bits <= ty.bits => Some(narrow.cast(ty)),
        _ => None,
    }
}

impl Narrower<'_> {
    pub fn rewrite(&mut self, expr: &Expr) -> Expr {
        if is_uniform(expr) || !(expr.ty().is_vector() || matches!(expr.op(), Op::Reduce(_))) {
            return expr.clone();
        }
        if let Some(done) = self.memory.rewritten.get(expr) {
            return done.clone();
        }
        if let Some(kept) = deep(|| self.paired_products(expr)) {
            return kept;
        }
        let rebuilt = deep(|| expr.with_args(expr.args().iter().map(|arg| self.rewrite(arg))));
        let result = self.node(&rebuilt);
        self.memory.rewritten.insert(expr.clone(), result.clone());
        result
    }

    /// A sum of neighbouring 32-bit products stays wide, since one instruction does it from narrow factors.
    fn paired_products(&mut self, sum: &Expr) -> Option<Expr> {
        let (Op::Add, halves @ [even, odd]) = sum.parts() else { return None };
        let ((Op::Shuffle(_), [product]), Op::Shuffle(_)) = (even.parts(), odd.op()) else { return None };
        if *product.op() != Op::Mul || odd.args() != even.args() || !matches!(sum.ty().element(), Type::I32 | Type::U32)
        {
            return None;
        }
        let product = product.with_args(product.args().iter().map(|factor| self.rewrite(factor)));
        Some(sum.with_args(halves.iter().map(|half| half.with_args([product.clone()]))))
    }

    /// Narrows one operation, whose operands are already as narrow as they get.
    fn node(&mut self, expr: &Expr) -> Expr {
        let (ty, Some(wide)) = (expr.ty(), expr.args().last().map(Expr::ty)) else { return expr.clone() };
        if !is_plain_integer(wide) || !ty.is_integer() || !ty.is_vector() {
            return expr.clone();
        }
        let narrowed = match expr.parts() {
            (Op::Cast, [operand]) => self.cast(operand, ty),
            (Op::Fixed(FixedOp::SaturatingCast), [operand]) if is_plain_integer(ty) => self.saturated(operand, ty),
            _ if u32::from(wide.bits) * u32::from(wide.lanes) <= self.register_bits || wide.bits == 8 => None,
            _ => [Code::UInt, Code::Int].into_iter().find_map(|code| {
                let half = wide.with_bits(wide.bits / 2).with_code(code);
                self.in_type(expr, half).or_else(|| self.high_product(expr, half))
            }),
        };
        let Some(narrowed) = narrowed else { return expr.clone() };
        let range = self.ranges.of(expr);
        self.ranges.learn(&narrowed, range);
        if narrowed.ty() == ty {
            return narrowed;
        }
        let narrowed = self.node(&narrowed);
        let widened = self.cast(&narrowed, ty).unwrap_or_else(|| narrowed.cast(ty));
        self.ranges.learn(&widened, range);
        widened
    }

    /// `operand` as `ty`, if it fits and that takes no work.
    fn exactly(&mut self, operand: &Expr, ty: Type) -> Option<Expr> {
        let narrow = freely_cast(operand, ty)?;
        let range = self.ranges.of(operand);
        within(range, ty.range()).then(|| self.ranges.learn(&narrow, range)).map(|()| narrow)
    }

    /// The same operation on operands of type `half`.
    fn in_type(&mut self, expr: &Expr, half: Type) -> Option<Expr> {
        let (op, args) = expr.parts();
        let modular = is_modular(expr, half.bits);
        let compares = matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le);
        let orders = match op {
            Op::Div | Op::Mod | Op::Shr => uniform_int(&args[1]).is_some(),
            _ => compares || matches!(op, Op::Min | Op::Max | Op::AbsDiff | Op::Abs),
        };
        let is_slow_on_bytes = matches!(op, Op::Mul | Op::Div | Op::Mod | Op::Shl | Op::Shr);
        if !(modular || orders) || half.bits == 8 && is_slow_on_bytes || args.iter().all(is_uniform) {
            return None;
        }
        let operand = |arg: &Expr| match arg.ty().is_bool() {
            true => Some(arg.clone()),
            false if modular => freely_cast(arg, half),
            false => self.exactly(arg, half),
        };
        let operands: Vec<_> = args.iter().map(operand).collect::<Option<_>>()?;
        let ty = match op {
            _ if compares => expr.ty(),
            Op::Abs | Op::AbsDiff => half.with_code(Code::UInt),
            _ => half,
        };
        within(self.ranges.of(expr), ty.range()).then(|| Expr::new(ty, op.clone(), operands))
    }

    /// The factors of a product of two `half`s.
    fn factors(&mut self, product: &Expr, half: Type) -> Option<[Expr; 2]> {
        let (Op::Mul, [a, b]) = product.parts() else { return None };
        let factors = [self.exactly(a, half)?, self.exactly(b, half)?];
        let exact = self.ranges.unwrapped(product)?;
        within(exact, product.ty().range()).then_some(factors)
    }

    /// A product that is shifted so far that it fits in `half` again.
    fn high_product(&mut self, expr: &Expr, half: Type) -> Option<Expr> {
        let product = self.shifted_product(expr, half)?;
        within(self.ranges.of(expr), half.range()).then_some(product)
    }

    /// `expr` saturated to 16 bits, if it is one of the shifted products that have an instruction.
    fn shifted_product(&mut self, expr: &Expr, half: Type) -> Option<Expr> {
        let (value, shift) = match expr.parts() {
            (Op::Shr, [value, amount]) => (value, uniform_int(amount)?),
            (Op::Div, [value, divisor]) => {
                (value, uniform_int(divisor).filter(|d| d.count_ones() == 1)?.checked_ilog2()?.into())
            }
            _ => return None,
        };
        let (op, product) = match (value.parts(), shift) {
            _ if half.bits != 16 || value.ty().bits < 32 => return None,
            (_, 16..32) => (FixedOp::MulShiftRight, value),
            ((Op::Add, [product, half_unit]), 15) if half.is_signed() && uniform_int(half_unit) == Some(1 << 14) => {
                (FixedOp::RoundingMulShiftRight, product)
            }
            _ => return None,
        };
        let [a, b] = self.factors(product, half)?;
        Some(Expr::new(half, Op::Fixed(op), [a, b, Expr::number(half.with_code(Code::UInt), shift as i64)]))
    }

    fn cast(&mut self, operand: &Expr, ty: Type) -> Option<Expr> {
        if let (Op::Cast, [inner]) = operand.parts()
            && inner.ty().is_integer()
            && (ty.bits <= operand.ty().bits || within(self.ranges.of(inner), operand.ty().range()))
        {
            return Some(self.cast(inner, ty).unwrap_or_else(|| inner.cast(ty)));
        }
        if !is_plain_integer(ty) || ty.is_index() || ty.bits >= operand.ty().bits {
            return None;
        }
        // A clamp to the range of the type is a saturating cast.
        let ((low, high), mut inner) = (ty.range(), operand);
        while let (op @ (Op::Min | Op::Max), [value, limit]) = inner.parts()
            && uniform_int(limit) == Some(if *op == Op::Min { high } else { low })
        {
            inner = value;
        }
        if !inner.is(operand) && within(self.ranges.of(operand), ty.range()) {
            let plain = || Expr::new(ty, Op::Fixed(FixedOp::SaturatingCast), [inner.clone()]);
            return Some(self.saturated(inner, ty).unwrap_or_else(plain));
        }
        self.truncated(operand, ty)
    }

    /// The low bits of `expr`, if nothing wider has to be computed for them.
    fn truncated(&mut self, expr: &Expr, ty: Type) -> Option<Expr> {
        if expr.ty().is_bool() {
            return Some(expr.clone());
        }
        if !is_modular(expr, ty.bits) || ty.bits == 8 && matches!(expr.op(), Op::Mul | Op::Shl) {
            return freely_cast(expr, ty);
        }
        let key = (expr.clone(), ty);
        if let Some(done) = self.memory.truncated.get(&key) {
            return done.clone();
        }
        let operands: Option<Vec<_>> = deep(|| expr.args().iter().map(|arg| self.truncated(arg, ty)).collect());
        let result = operands.map(|operands| Expr::new(ty, expr.op().clone(), operands));
        self.memory.truncated.insert(key, result.clone());
        result
    }

    fn saturated(&mut self, operand: &Expr, ty: Type) -> Option<Expr> {
        let op = match operand.parts() {
            (Op::Cast, [inner])
                if is_plain_integer(inner.ty()) && within(self.ranges.of(inner), operand.ty().range()) =>
            {
                let plain = || Expr::new(ty, Op::Fixed(FixedOp::SaturatingCast), [inner.clone()]);
                return Some(self.saturated(inner, ty).unwrap_or_else(plain));
            }
            (Op::Add, _) => FixedOp::SaturatingAdd,
            (Op::Sub, _) => FixedOp::SaturatingSub,
            _ => return self.shifted_product(operand, ty),
        };
        let exact = self.ranges.unwrapped(operand).filter(|_| ty.bits <= 16)?;
        let operands = [self.exactly(&operand.args()[0], ty)?, self.exactly(&operand.args()[1], ty)?];
        within(exact, operand.ty().range()).then(|| Expr::new(ty, Op::Fixed(op), operands))
    }
}
