//! Rewrites expressions into operations that mean the same in every C-like language as they do in the IR.
//!
//! What is left has only `bool` and 32- and 64-bit types: a narrower integer is held extended, and a 16-bit float as
//! its bits. Signed arithmetic is only on indices, which never overflow. Divisors are unsigned and not zero, shift
//! amounts are `uint32` and below the width, and a float that is out of range for an integer is never made one.
//!
//! ```text
//! a + b, of uint8     becomes   (a + b) & 255, of uint32
//! a / b, of uint32    becomes   select(b == 0, 0, a / max(b, 1))
//! ```
//!
//! The checks that this takes are left out where ranges show that they can never fire.
//!
//! Vectors, which only the host has, keep their widths, since C does not promote their lanes.

use std::marker::PhantomData;

use kallitype_arith::Ranges;
use kallitype_ir::{Code, Expr, ExprMap, MathFn, Op, Symbol, Type, deep};
use rustc_hash::FxHashSet;

use crate::dialect::Dialect;

pub struct Native<D> {
    /// Arrays of a thread's own, which hold values. Other buffers hold bits: `uint32` or `uint64`, zero-extended.
    pub private: FxHashSet<Symbol>,
    done: ExprMap<Expr>,
    rounded: ExprMap<Expr>,
    ranges: Ranges,
    dialect: PhantomData<D>,
}

/// The type that holds values of `ty`.
pub fn held(ty: Type) -> Type {
    match ty.code {
        _ if ty.is_bool() => ty,
        Code::Float | Code::BFloat if ty.bits < 32 => word(ty),
        Code::Handle => word(ty),
        _ => ty.with_bits(word(ty).bits),
    }
}

/// The type that holds the bits of `ty`.
pub fn word(ty: Type) -> Type {
    Type::uint(ty.bits.max(if ty.is_vector() { 8 } else { 32 })).with_lanes(ty.lanes)
}

/// The type that stands for `ty` in the host's memory.
pub fn stored(ty: Type) -> Type {
    let is_plain = !ty.is_bool() && held(ty).code == ty.code;
    if is_plain { ty } else { ty.with_code(Code::UInt).with_bits(ty.bits.max(8)) }
}

fn int(ty: Type, value: impl Into<i128>) -> Expr {
    Expr::int(ty.element(), value).broadcast(ty.lanes)
}

fn real(ty: Type, value: f64) -> Expr {
    Expr::float(ty.element(), value).broadcast(ty.lanes)
}

fn make<const N: usize>(ty: Type, op: Op, args: [&Expr; N]) -> Expr {
    folded(Expr::new(ty.with_lanes(args[0].ty().lanes), op, args.map(Expr::clone)))
}

fn folded(expr: Expr) -> Expr {
    if expr.args().is_empty() || !expr.args().iter().all(|arg| arg.unbroadcast().is_const()) {
        return expr;
    }
    let lane = Expr::new(expr.ty().element(), expr.op().clone(), expr.args().iter().map(Expr::unbroadcast).cloned());
    lane.fold().map_or_else(|| expr.clone(), |constant| constant.broadcast(expr.ty().lanes))
}

fn binary(op: Op, a: &Expr, b: &Expr) -> Expr {
    folded(Expr::binary(op, a, b))
}

fn with(op: Op, a: &Expr, b: impl Into<i128>) -> Expr {
    binary(op, a, &int(a.ty(), b))
}

fn select(condition: &Expr, a: &Expr, b: &Expr) -> Expr {
    match condition.unbroadcast().as_bool() {
        Some(holds) => if holds { a } else { b }.clone(),
        None => Expr::select(condition, a, b),
    }
}

fn reinterpret(ty: Type, a: &Expr) -> Expr {
    match a.parts() {
        _ if a.ty() == ty => a.clone(),
        (Op::Reinterpret, [inner]) => reinterpret(ty, inner),
        _ => make(ty, Op::Reinterpret, [a]),
    }
}

fn unsigned(a: &Expr) -> Expr {
    reinterpret(word(a.ty()), a)
}

/// The type of the amount that `a` is shifted by.
fn amount_type(a: &Expr) -> Type {
    if a.ty().is_vector() { word(a.ty()) } else { Type::U32 }
}

fn shifted(op: Op, a: &Expr, amount: u8) -> Expr {
    if amount == 0 { a.clone() } else { binary(op, a, &int(amount_type(a), amount)) }
}

/// Arithmetic that wraps at the width that holds the operands.
fn wrapping(op: Op, a: &Expr, b: &Expr) -> Expr {
    reinterpret(a.ty(), &binary(op, &unsigned(a), &unsigned(b)))
}

/// `|a|`, unsigned.
fn magnitude(a: &Expr) -> Expr {
    if !a.ty().is_signed() {
        return a.clone();
    }
    select(&with(Op::Lt, a, 0), &binary(Op::Sub, &int(word(a.ty()), 0), &unsigned(a)), &unsigned(a))
}

/// Converts a held integer to the integer type `ty`, wrapping.
fn wrap(ty: Type, a: &Expr) -> Expr {
    let ty = ty.with_lanes(a.ty().lanes);
    if a.ty().is_bool() {
        return if ty.is_bool() { a.clone() } else { select(a, &int(held(ty), 1), &int(held(ty), 0)) };
    }
    let bits = word(ty).bits;
    let resized = if a.ty().bits == bits { a.clone() } else { make(a.ty().with_bits(bits), Op::Cast, [a]) };
    let spare = bits - ty.bits;
    match ty {
        _ if ty.is_bool() => with(Op::Ne, &with(Op::And, &resized, 1), 0),
        _ if spare == 0 => reinterpret(held(ty), &resized),
        _ if ty.is_signed() => {
            shifted(Op::Shr, &reinterpret(held(ty), &shifted(Op::Shl, &unsigned(&resized), spare)), spare)
        }
        _ => with(Op::And, &unsigned(&resized), ty.range().1),
    }
}

/// The zero-extended bits of a held value of type `ty`.
pub fn to_bits(ty: Type, a: &Expr) -> Expr {
    match ty {
        _ if ty.is_bool() => wrap(word(ty), a),
        _ if ty.is_signed() => wrap(Type::uint(ty.bits), a),
        _ => unsigned(a),
    }
}

/// The held value of type `ty` that has these zero-extended bits. Any but zero are true.
pub fn from_bits(ty: Type, bits: &Expr) -> Expr {
    match ty {
        _ if ty.is_bool() => with(Op::Ne, bits, 0),
        _ if ty.is_signed() => wrap(ty, bits),
        _ => reinterpret(held(ty), bits),
    }
}

/// The type that a float is converted to on its way to the integer type `ty`.
fn truncated_as(ty: Type) -> Type {
    if ty.bits < 32 { Type::I32.with_lanes(ty.lanes) } else { held(ty) }
}

/// A value of `truncated_as(ty)` that fits `ty`, as that is held.
fn from_truncated(ty: Type, a: &Expr) -> Expr {
    if ty.is_bool() || ty.is_vector() { wrap(ty, a) } else { reinterpret(held(ty), a) }
}

fn float_to_integer(ty: Type, a: &Expr) -> Expr {
    let wide = truncated_as(ty);
    let (min, max) = ty.range();
    let limit = |value: i128| real(a.ty(), value as f64);
    let above = binary(Op::Le, &limit(max + 1), a);
    let fits = binary(Op::And, &binary(Op::Lt, &limit(min), a), &make(Type::BOOL, Op::Not, [&above]));
    let saturated = select(&above, &int(wide, max), &make(wide, Op::Cast, [&select(&fits, a, &limit(min))]));
    from_truncated(ty, &select(&classify(MathFn::IsNan, a), &int(wide, 0), &saturated))
}

/// By its bits, since a shader compiler may take every float to be finite.
fn classify(test: MathFn, a: &Expr) -> Expr {
    let size = with(Op::And, &unsigned(a), Type::int(a.ty().bits).range().1);
    let infinity = unsigned(&real(a.ty(), f64::INFINITY));
    match test {
        MathFn::IsNan => binary(Op::Lt, &infinity, &size),
        MathFn::IsInf => binary(Op::Eq, &size, &infinity),
        _ => binary(Op::Lt, &size, &infinity),
    }
}

/// A whole number next to `a`. Adding a number that has no fraction bits rounds to the nearest.
fn rounded(how: MathFn, a: &Expr) -> Expr {
    let ty = a.ty();
    let strictly = |op, a: &Expr, b: &Expr| Expr::binary(op, a, b).with_strict(true);
    let size = Expr::unary(Op::Abs, a);
    let whole = real(ty, 2f64.powi(if ty.bits == 64 { 52 } else { 23 }));
    let nearest = strictly(Op::Sub, &strictly(Op::Add, &size, &whole), &whole);
    let down = binary(Op::Sub, &nearest, &binary(Op::Lt, &size, &nearest).cast(ty));
    let up = binary(Op::Add, &nearest, &binary(Op::Lt, &nearest, &size).cast(ty));
    let negative = binary(Op::Lt, a, &real(ty, 0.0));
    let rounded = match how {
        MathFn::Floor => select(&negative, &up, &down),
        MathFn::Ceil => select(&negative, &down, &up),
        MathFn::Trunc => down,
        _ => nearest,
    };
    let signed = binary(Op::Or, &unsigned(&rounded), &with(Op::And, &unsigned(a), 1u64 << (ty.bits - 1)));
    select(&binary(Op::Lt, &size, &whole), &reinterpret(ty, &signed), a)
}

/// Euclidean division. With `sign` all ones for a negative dividend, `(a ^ sign) / |b| ^ sign` rounds down.
fn divide(op: &Op, a: &Expr, b: &Expr) -> Expr {
    if let Some(divisor) = b.unbroadcast().as_int().filter(|divisor| *divisor > 0 && divisor.count_ones() == 1) {
        return if *op == Op::Div { shifted(Op::Shr, a, divisor.ilog2() as u8) } else { with(Op::And, a, divisor - 1) };
    }
    let zero = int(a.ty(), 0);
    let divisor = with(Op::Max, &magnitude(b), 1);
    let result = if a.ty().is_signed() {
        let sign = unsigned(&shifted(Op::Shr, a, a.ty().bits - 1));
        let down = binary(Op::Xor, &binary(Op::Div, &binary(Op::Xor, &unsigned(a), &sign), &divisor), &sign);
        match op {
            Op::Div => select(&with(Op::Lt, b, 0), &binary(Op::Sub, &unsigned(&zero), &down), &down),
            _ => binary(Op::Sub, &unsigned(a), &binary(Op::Mul, &down, &divisor)),
        }
    } else {
        binary(op.clone(), a, &divisor)
    };
    select(&with(Op::Eq, b, 0), &zero, &reinterpret(a.ty(), &result))
}

fn shift(left: bool, ty: Type, a: &Expr, amount: &Expr) -> Expr {
    let size = magnitude(amount);
    let within = wrap(amount_type(a), &with(Op::Min, &size, ty.bits - 1));
    let or_zero = |value: Expr| select(&with(Op::Lt, &size, ty.bits), &value, &int(a.ty(), 0));
    let up = or_zero(wrap(ty, &binary(Op::Shl, &unsigned(a), &within)));
    let down = binary(Op::Shr, a, &within);
    let down = if ty.is_signed() { down } else { or_zero(down) };
    let (forward, backward) = if left { (up, down) } else { (down, up) };
    if amount.ty().is_signed() { select(&with(Op::Lt, amount, 0), &backward, &forward) } else { forward }
}

/// Counts bits a `uint32` at a time, which is all that every device can.
fn count_bits(op: &Op, ty: Type, a: &Expr) -> Expr {
    let bits = to_bits(ty, a);
    if *op == Op::TrailingZeros {
        let below = binary(Op::And, &make(bits.ty(), Op::Not, [&bits]), &with(Op::Sub, &bits, 1));
        return with(Op::Min, &count_bits(&Op::PopCount, below.ty(), &below), ty.bits);
    }
    let count = |part: &Expr| make(Type::U32, op.clone(), [&wrap(Type::U32, part)]);
    let low = count(&bits);
    if ty.bits <= 32 {
        return if *op == Op::PopCount { low } else { with(Op::Sub, &low, 32 - ty.bits) };
    }
    let high = count(&shifted(Op::Shr, &bits, 32));
    let both = binary(Op::Add, &high, &low);
    if *op == Op::PopCount { both } else { select(&with(Op::Lt, &high, 32), &high, &both) }
}

/// An operation whose first operand is of the integer type `of`.
fn integer(op: &Op, ty: Type, of: Type, args: &[Expr]) -> Expr {
    let a = &args[0];
    let b = &args[args.len() - 1];
    if of.is_bool() {
        return match op {
            Op::And | Op::Or | Op::Eq | Op::Ne => binary(op.clone(), a, b),
            Op::Xor => binary(Op::Ne, a, b),
            Op::Not => make(ty, Op::Not, [a]),
            Op::LeadingZeros | Op::TrailingZeros => wrap(ty, &make(of, Op::Not, [a])),
            _ => integer(op, ty, word(of), &[wrap(word(of), a), wrap(word(of), b)]),
        };
    }
    let exact = |value: Expr| if ty == of { value } else { wrap(ty, &value) };
    match op {
        Op::Add | Op::Sub | Op::Mul if of.is_index() => binary(op.clone(), a, b),
        Op::Add | Op::Sub | Op::Mul => wrap(ty, &wrapping(op.clone(), a, b)),
        Op::Neg => wrap(ty, &wrapping(Op::Sub, &int(a.ty(), 0), a)),
        Op::Div if of.is_signed() => wrap(ty, &divide(op, a, b)),
        Op::Div | Op::Mod => exact(divide(op, a, b)),
        Op::Not => wrap(ty, &make(a.ty(), Op::Not, [a])),
        Op::Shl | Op::Shr => exact(shift(*op == Op::Shl, of, a, b)),
        Op::PopCount | Op::LeadingZeros | Op::TrailingZeros => wrap(ty, &count_bits(op, of, a)),
        _ => exact(binary(op.clone(), a, b)),
    }
}

fn float(expr: &Expr, args: &[Expr], compares_nan: bool) -> Expr {
    let a = &args[0];
    let b = &args[args.len() - 1];
    let compare = |op, a: &Expr, b: &Expr| {
        let doubts = [a, b].into_iter().filter(|_| !compares_nan).map(|side| classify(MathFn::IsNan, side));
        let doubts = doubts.filter(|is_nan| is_nan.as_bool() != Some(false));
        doubts.fold(binary(op, a, b), |holds, is_nan| binary(Op::And, &holds, &make(Type::BOOL, Op::Not, [&is_nan])))
    };
    match expr.op() {
        Op::Min => select(&compare(Op::Lt, a, b), a, b),
        Op::Max => select(&compare(Op::Lt, b, a), a, b),
        Op::Ne => make(Type::BOOL, Op::Not, [&compare(Op::Eq, a, b)]),
        Op::Eq | Op::Lt | Op::Le => compare(expr.op().clone(), a, b),
        Op::Math(test @ (MathFn::IsNan | MathFn::IsInf | MathFn::IsFinite)) => classify(*test, a),
        _ => folded(expr.with_args(args.iter().cloned())),
    }
}

/// Whether a cast between integers leaves the held bits as they are.
fn widens_in_place(from: Type, to: Type) -> bool {
    from.bits < to.bits && to.bits < 32 && !from.is_bool() && !from.is_signed() && !to.is_vector()
}

impl<D: Dialect> Native<D> {
    pub fn new() -> Self {
        Self {
            private: FxHashSet::default(),
            done: ExprMap::default(),
            rounded: ExprMap::default(),
            ranges: Ranges::default(),
            dialect: PhantomData,
        }
    }

    pub fn apply(&mut self, expr: &Expr) -> Expr {
        let rounded = if D::IS_HOST { expr.clone() } else { self.correctly_rounded(expr) };
        self.translate(&rounded)
    }

    /// Makes strict quotients and roots independent of the device. Those inside maths functions have no need to be.
    fn correctly_rounded(&mut self, expr: &Expr) -> Expr {
        if let Some(done) = self.rounded.get(expr) {
            return done.clone();
        }
        let rebuilt = deep(|| expr.with_args(expr.args().iter().map(|arg| self.correctly_rounded(arg))));
        let rounded = rebuilt.expand_exactly().unwrap_or(rebuilt);
        self.rounded.insert(expr.clone(), rounded.clone());
        rounded
    }

    fn translate(&mut self, expr: &Expr) -> Expr {
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        }
        let native = deep(|| match Self::expansion(expr) {
            Some(simpler) => self.translate(&simpler),
            None => self.rewrite(expr),
        });
        self.done.insert(expr.clone(), native.clone());
        native
    }

    /// The same value from other operations, where the IR has a way that every back end shares.
    pub fn expansion(expr: &Expr) -> Option<Expr> {
        use MathFn::{Ceil, Floor, Round, Trunc};
        let ty = expr.ty();
        expr.expand_half().or_else(|| match expr.op() {
            Op::Math(function) if D::function(*function, ty).is_some() => None,
            Op::Math(how @ (Floor | Ceil | Round | Trunc)) => Some(rounded(*how, &expr.args()[0])),
            Op::Math(_) => expr.expand_math().map(|mut expansion| {
                if D::IS_HOST && expansion.rare.is_some() {
                    expansion.usual = Expr::unary(Op::Likely, &expansion.usual);
                }
                expansion.merged()
            }),
            Op::Abs if ty.is_float() && !ty.is_vector() => None,
            // A fused quotient could fall on the wrong side of a whole number.
            Op::Mod if ty.is_float() && D::IS_HOST => expr.with_strict(true).expand(),
            _ => expr.expand(),
        })
    }

    fn rewrite(&mut self, expr: &Expr) -> Expr {
        let ty = expr.ty();
        if let (Op::Shuffle(_), [load]) = expr.parts()
            && !D::IS_HOST
        {
            let lanes = word(ty).with_lanes(load.ty().lanes);
            let load = Expr::new(lanes, load.op().clone(), [self.translate(&load.args()[0])]);
            return from_bits(ty, &Expr::new(word(ty), expr.op().clone(), [load]));
        }
        let args: Vec<_> = expr.args().iter().map(|arg| self.translate(arg)).collect();
        let of = expr.args().first().map_or(ty, Expr::ty);
        match (expr.op(), &args[..]) {
            (Op::Const(bits), _) if !ty.is_float() => Expr::new(held(ty), Op::Const(*bits), []),
            (Op::Const(_), _) if ty.bits < 32 => wrap(Type::U32, &reinterpret(Type::U16, expr)),
            (Op::Const(_), _) => expr.clone(),
            (Op::Load { .. }, _) if D::IS_HOST => {
                let value = Expr::new(stored(ty), expr.op().clone(), args);
                if ty.is_bool() { with(Op::Ne, &value, 0) } else { value.cast(held(ty)) }
            }
            (Op::Load { buffer, .. }, _) if !self.private.contains(buffer) => {
                from_bits(ty, &Expr::new(word(ty), expr.op().clone(), args))
            }
            (Op::Broadcast, [a]) => folded(a.cast(held(ty).element())).broadcast(ty.lanes),
            (Op::Var(_) | Op::Load { .. } | Op::Extern(_) | Op::Shuffle(_) | Op::Likely, _) => {
                Expr::new(held(ty), expr.op().clone(), args)
            }
            (Op::Reinterpret, [a]) => from_bits(ty, &to_bits(of, a)),
            (Op::Cast, [a]) => match (of.is_float(), ty.is_float()) {
                (false, false) if widens_in_place(of, ty) => reinterpret(held(ty), a),
                (false, false) => wrap(ty, a),
                (true, false) if self.converts_as_it_is(&expr.args()[0], ty) => {
                    from_truncated(ty, &make(truncated_as(ty), Op::Cast, [a]))
                }
                (true, false) => float_to_integer(ty, a),
                (false, true) if of.is_bool() => select(a, &real(ty, 1.0), &real(ty, 0.0)),
                (false, true) if of.bits < 32 && of.is_vector() => make(ty, Op::Cast, [&wrap(Type::I32, a)]),
                (_, true) => make(ty, Op::Cast, [a]),
            },
            (Op::Select, [condition, a, b]) => select(condition, a, b),
            _ if of.is_float() => float(expr, &args, D::COMPARES_NAN),
            (op @ (Op::Div | Op::Mod), [a, b]) if self.divides_as_unsigned(expr) => {
                reinterpret(a.ty(), &binary(op.clone(), &unsigned(a), &unsigned(b)))
            }
            (op @ (Op::Add | Op::Sub | Op::Mul), [a, b]) if self.needs_no_wrapping(expr) => wrapping(op.clone(), a, b),
            (op, _) => integer(op, ty, of, &args),
        }
    }

    /// Whether `float` is always a number whose whole part fits `ty`.
    fn converts_as_it_is(&mut self, float: &Expr, ty: Type) -> bool {
        let range = self.ranges.of_float(float);
        // Some devices leave even a negative fraction undefined as an unsigned integer.
        let has_right_sign = truncated_as(ty).is_signed() || range.low >= 0.0;
        !range.may_be_nan && range.truncated().fits(ty) && has_right_sign
    }

    /// Whether nothing is negative and the divisor is not zero. A power of two is better left to become a shift.
    fn divides_as_unsigned(&mut self, division: &Expr) -> bool {
        let [dividend, divisor] = division.args() else { return false };
        let is_power_of_two = divisor.as_uniform_int().is_some_and(|divisor| divisor.count_ones() == 1);
        !is_power_of_two
            && !division.ty().is_bool()
            && self.ranges.of(divisor).low > 0
            && self.ranges.of(dividend).low >= 0
    }

    /// Whether a result that is held in more bits than its type has is sure to fit the type.
    fn needs_no_wrapping(&mut self, expr: &Expr) -> bool {
        held(expr.ty()).bits > expr.ty().bits && self.ranges.is_exact(expr)
    }
}
