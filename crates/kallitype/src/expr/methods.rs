//! The operations that are methods. Their rules are those of the language's `ops`.

use kallitype_ir::MathFn;
use kallitype_lang::ops;
use kallitype_library::math as standard;

use crate::types::type_of;
use crate::{Element, Expr, Param, RVar, Type, Var};

macro_rules! methods {
    ($($(#[$doc:meta])+ $name:ident($($arg:ident),*) => $($op:ident)::+;)+) => {$(
        $(#[$doc])+
        #[track_caller]
        pub fn $name(&self, $($arg: impl Into<Expr>),*) -> Expr {
            Expr::apply([self.into(), $($arg.into()),*], |[this, $($arg),*]| $($op)::+(this, $($arg),*))
        }
    )+};
}

macro_rules! math {
    ($($(#[$doc:meta])+ $name:ident => $function:ident;)+) => {$(
        $(#[$doc])+
        #[track_caller]
        pub fn $name(&self) -> Expr {
            Expr::apply([self.into()], |[this]| ops::math(MathFn::$function, this))
        }
    )+};
}

macro_rules! basics {
    ($([$($T:ident)?] $subject:ty),+) => {$(
        /// Casts and comparisons.
        impl<$($T: Element)?> $subject {
            /// Converts to `U`. Integers wrap. Floats become integers by truncation, saturating, with zero for NaN.
            #[track_caller]
            pub fn cast<U: Element>(&self) -> Expr {
                Expr::from(self).cast_to(Type::of::<U>())
            }

            methods! {
                /// `self < other`.
                lt(other) => ops::lt;
                /// `self <= other`.
                le(other) => ops::le;
                /// `self > other`.
                gt(other) => ops::gt;
                /// `self >= other`.
                ge(other) => ops::ge;
                /// `self == other`.
                eq(other) => ops::eq;
                /// `self != other`.
                ne(other) => ops::ne;
                /// The lesser of the two; `other` if either is NaN.
                min(other) => ops::min;
                /// The greater of the two; `other` if either is NaN.
                max(other) => ops::max;
                /// The nearest value from `low` to `high`. It has the type of `self`, which must hold both.
                clamp(low, high) => ops::clamp;
            }
        }
    )+};
}

basics!([] Expr, [] Var, [] RVar, [T] Param<T>);

/// Conversions and hints.
impl Expr {
    /// As [`cast`](Self::cast), to a type that is chosen while the program runs.
    #[track_caller]
    pub fn cast_to(&self, ty: Type) -> Expr {
        Self::apply([self.into()], |[this]| ops::cast(ty.0, this))
    }

    /// The nearest value that `U` has.
    #[track_caller]
    pub fn saturating_cast<U: Element>(&self) -> Expr {
        Self::apply([self.into()], |[this]| ops::saturating_cast(type_of::<U>(), this))
    }

    /// The same bits as another type of the same size.
    #[track_caller]
    pub fn reinterpret<U: Element>(&self) -> Expr {
        Self::apply([self.into()], |[this]| ops::reinterpret(type_of::<U>(), this))
    }

    /// As many bits as `U` has, from bit `lowest` up.
    #[track_caller]
    pub fn extract_bits<U: Element>(&self, lowest: impl Into<Expr>) -> Expr {
        Self::apply([self.into(), lowest.into()], |[this, lowest]| ops::extract_bits(type_of::<U>(), this, lowest))
    }

    /// Marks the usual winner of a `min`, `max` or `select`, so that loops get an interior without the test.
    pub fn likely(&self) -> Expr {
        Self::apply([self.into()], |[this]| Ok(ops::likely(this)))
    }

    /// Makes every float operation inside round as written, with no fusing or reassociation.
    pub fn strict_float(&self) -> Expr {
        Self::apply([self.into()], |[this]| Ok(ops::strict_float(this)))
    }

    /// The same value, which bounds inference takes to be from `low` to `high` without a clamp.
    ///
    /// # Safety
    /// It is in that range wherever it is computed, which includes the points that a schedule adds at the edges.
    #[track_caller]
    pub unsafe fn promise_clamped(&self, low: impl Into<Expr>, high: impl Into<Expr>) -> Expr {
        Self::apply([self.into(), low.into(), high.into()], |[a, low, high]| ops::unsafe_promise_clamped(a, low, high))
    }
}

/// Arithmetic and bits.
impl Expr {
    methods! {
        /// The magnitude; unsigned for an integer.
        abs() => ops::abs;
        /// The distance between the two, without overflow; unsigned for integers.
        abs_diff(other) => ops::absd;
        /// Integer division as Rust's `/` does it, but with zero for a zero divisor.
        div_trunc(divisor) => ops::div_round_to_zero;
        /// The remainder of [`div_trunc`](Self::div_trunc).
        rem_trunc(divisor) => ops::mod_round_to_zero;
        /// `self` at weight 0 and `other` at weight 1. An unsigned weight counts its greatest value as 1.
        lerp(other, weight) => ops::lerp;
        /// The number of bits that are set.
        count_ones() => ops::popcount;
        /// The number of zeros above the highest set bit.
        leading_zeros() => ops::count_leading_zeros;
        /// The number of zeros below the lowest set bit.
        trailing_zeros() => ops::count_trailing_zeros;
    }
}

/// Float functions. An integer operand becomes an `f32`, as does any operand of a `fast_` function.
impl Expr {
    math! {
        /// The square root.
        sqrt => Sqrt;
        /// Rounds down.
        floor => Floor;
        /// Rounds up.
        ceil => Ceil;
        /// Rounds to the nearest whole number, and a half to the even one.
        round_ties_even => Round;
        /// Rounds towards zero.
        trunc => Trunc;
        /// *e* to this power.
        exp => Exp;
        /// The natural logarithm.
        ln => Log;
        /// The sine, of radians.
        sin => Sin;
        /// The cosine, of radians.
        cos => Cos;
        /// The tangent, of radians.
        tan => Tan;
        /// The inverse sine.
        asin => Asin;
        /// The inverse cosine.
        acos => Acos;
        /// The inverse tangent.
        atan => Atan;
        /// The hyperbolic sine.
        sinh => Sinh;
        /// The hyperbolic cosine.
        cosh => Cosh;
        /// The hyperbolic tangent.
        tanh => Tanh;
        /// The inverse hyperbolic sine.
        asinh => Asinh;
        /// The inverse hyperbolic cosine.
        acosh => Acosh;
        /// The inverse hyperbolic tangent.
        atanh => Atanh;
        /// The error function.
        erf => Erf;
        /// An approximate [`exp`](Self::exp).
        fast_exp => FastExp;
        /// An approximate [`ln`](Self::ln).
        fast_ln => FastLog;
        /// An approximate [`sin`](Self::sin).
        fast_sin => FastSin;
        /// An approximate [`cos`](Self::cos).
        fast_cos => FastCos;
        /// An approximate `1 / self`.
        fast_recip => FastInverse;
        /// An approximate `1 / self.sqrt()`.
        fast_recip_sqrt => FastInverseSqrt;
        /// Whether it is NaN.
        is_nan => IsNan;
        /// Whether it is an infinity.
        is_infinite => IsInf;
        /// Whether it is neither NaN nor an infinity.
        is_finite => IsFinite;
    }

    methods! {
        /// To a power. With a constant integer exponent this multiplies, and keeps the type of `self`.
        pow(exponent) => ops::pow;
        /// An approximate [`pow`](Self::pow), of a base that is not negative.
        fast_pow(exponent) => ops::fast_pow;
        /// The angle of the point (`x`, `self`).
        atan2(x) => ops::atan2;
        /// The distance of the point (`self`, `other`) from the origin.
        hypot(other) => ops::hypot;
        /// `self * factor + term`, with one rounding.
        fma(factor, term) => ops::fma;
        /// What [`trunc`](Self::trunc) removes.
        fract() => ops::fract;
    }
}

/// Fixed-point arithmetic. Each result is computed exactly and then fitted to its type.
impl Expr {
    methods! {
        /// The sum, kept within the type.
        saturating_add(other) => ops::saturating_add;
        /// The difference, kept within the type.
        saturating_sub(other) => ops::saturating_sub;
        /// `(self + other) / 2`.
        halving_add(other) => ops::halving_add;
        /// `(self - other) / 2`.
        halving_sub(other) => ops::halving_sub;
        /// `(self + other + 1) / 2`.
        rounding_halving_add(other) => ops::rounding_halving_add;
        /// The sum, at twice the width.
        widening_add(other) => ops::widening_add;
        /// The difference, signed and at twice the width.
        widening_sub(other) => ops::widening_sub;
        /// The product, at twice the width.
        widening_mul(other) => ops::widening_mul;
        /// `<<`, at twice the width.
        widening_shl(amount) => ops::widening_shift_left;
        /// `>>`, at twice the width.
        widening_shr(amount) => ops::widening_shift_right;
        /// Adds a value of half the width.
        widen_right_add(narrow) => ops::widen_right_add;
        /// Subtracts a value of half the width.
        widen_right_sub(narrow) => ops::widen_right_sub;
        /// Multiplies by a value of half the width.
        widen_right_mul(narrow) => ops::widen_right_mul;
        /// `>>`, with halves rounded up.
        rounding_shr(amount) => ops::rounding_shift_right;
        /// `<<`, with halves rounded up where a negative amount shifts right.
        rounding_shl(amount) => ops::rounding_shift_left;
        /// `self * other >> amount`, kept within the type.
        mul_shr(other, amount) => ops::mul_shift_right;
        /// As [`mul_shr`](Self::mul_shr), with halves rounded up.
        rounding_mul_shr(other, amount) => ops::rounding_mul_shift_right;
    }
}

/// The standard library's maths.
impl Expr {
    methods! {
        /// `log(1 + self)`, also where `self` is tiny.
        log1p() => standard::log1p;
        /// `exp(self) - 1`, also where `self` is tiny.
        expm1() => standard::expm1;
        /// The logarithm to base two.
        log2() => standard::log2;
        /// The logarithm to base ten.
        log10() => standard::log10;
        /// Two to this power.
        exp2() => standard::exp2;
        /// The cube root.
        cbrt() => standard::cbrt;
        /// One, minus one or zero, in the same type.
        sign() => standard::sign;
        /// The same size, with the sign of `other`.
        copysign(other) => standard::copysign;
    }
}
