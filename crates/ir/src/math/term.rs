//! Arithmetic notation for writing expansions.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use crate::{Code, Expr, MathFn, Op, Type};

/// An expression whose operations are strict, and are folded where their operands are constant.
#[derive(Clone)]
pub struct Term(pub Expr);

/// A term, or a number that takes the type of the term beside it.
pub trait Operand {
    fn beside(self, other: &Term) -> Term;
}

impl Operand for Term {
    fn beside(self, _: &Term) -> Term {
        self
    }
}

impl Operand for &Term {
    fn beside(self, _: &Term) -> Term {
        self.clone()
    }
}

impl Operand for f64 {
    fn beside(self, other: &Term) -> Term {
        Term(Expr::float(other.ty().element(), self).broadcast(other.ty().lanes))
    }
}

impl Operand for i64 {
    fn beside(self, other: &Term) -> Term {
        Term(Expr::number(other.ty(), self))
    }
}

impl Term {
    fn new(ty: Type, op: Op, args: &[&Term]) -> Self {
        if args.iter().all(|arg| arg.0.unbroadcast().is_const())
            && let Some(known) =
                Expr::new(ty.element(), op.clone(), args.iter().map(|arg| arg.0.unbroadcast().clone())).fold()
        {
            return Self(known.broadcast(ty.lanes));
        }
        Self(Expr::new(ty, op, args.iter().map(|arg| arg.0.clone())).with_strict(ty.is_float()))
    }

    pub fn ty(&self) -> Type {
        self.0.ty()
    }

    fn truth(&self) -> Option<bool> {
        self.0.unbroadcast().as_bool()
    }

    fn binary(&self, op: Op, other: impl Operand) -> Self {
        let other = other.beside(self);
        for (known, rest) in [(self, &other), (&other, self)] {
            if let (Some(truth), Op::And | Op::Or) = (known.truth(), &op) {
                return if truth == (op == Op::And) { rest.clone() } else { known.clone() };
            }
        }
        let compares = matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le);
        Self::new(if compares { Type::BOOL.with_lanes(self.ty().lanes) } else { self.ty() }, op, &[self, &other])
    }

    /// `value`, with the type of this term.
    pub fn constant(&self, value: impl Operand) -> Self {
        value.beside(self)
    }

    pub fn equals(&self, other: impl Operand) -> Self {
        self.binary(Op::Eq, other)
    }

    pub fn differs(&self, other: impl Operand) -> Self {
        self.binary(Op::Ne, other)
    }

    pub fn below(&self, other: impl Operand) -> Self {
        self.binary(Op::Lt, other)
    }

    pub fn above(&self, other: impl Operand) -> Self {
        other.beside(self).below(self)
    }

    /// Keeps a NaN, like [`Term::at_least`].
    pub fn at_most(&self, limit: impl Operand) -> Self {
        limit.beside(self).binary(Op::Min, self)
    }

    pub fn at_least(&self, limit: impl Operand) -> Self {
        limit.beside(self).binary(Op::Max, self)
    }

    /// This term, but `other` where `condition` holds.
    pub fn unless(&self, condition: &Term, other: impl Operand) -> Self {
        let other = other.beside(self);
        match condition.truth() {
            Some(true) => other,
            Some(false) => self.clone(),
            None => Self(Expr::select(&condition.0, &other.0, &self.0)),
        }
    }

    pub fn abs(&self) -> Self {
        Self::new(self.ty(), Op::Abs, &[self])
    }

    pub fn apply(&self, function: MathFn) -> Self {
        Self::new(self.ty(), Op::Math(function), &[self])
    }

    pub fn cast(&self, ty: Type) -> Self {
        let ty = ty.with_lanes(self.ty().lanes);
        if ty == self.ty() { self.clone() } else { Self::new(ty, Op::Cast, &[self]) }
    }

    /// The same bits, as another kind of value.
    pub fn bits_as(&self, code: Code) -> Self {
        Self::new(self.ty().with_code(code), Op::Reinterpret, &[self])
    }

    pub fn bits(&self) -> Self {
        self.bits_as(Code::UInt)
    }

    pub fn as_float(&self) -> Self {
        self.bits_as(Code::Float)
    }

    /// The bits of a float, with all but the sign cleared.
    pub fn sign_bit(&self) -> Self {
        self.bits() & (1 << (self.ty().bits - 1))
    }

    /// This float, negated where `sign_bit` is set.
    pub fn flipped_by(&self, sign_bit: &Term) -> Self {
        (self.bits() ^ sign_bit).as_float()
    }

    /// Picks what suits this float's width.
    pub fn by_width<T>(&self, [single, double]: [T; 2]) -> T {
        if self.ty().bits == 32 { single } else { double }
    }

    /// The number of bits after the point, in a float of this width.
    pub fn fraction_bits(&self) -> i64 {
        self.by_width([23, 52])
    }

    /// The bias of the exponent, in a float of this width.
    pub fn bias(&self) -> i64 {
        self.by_width([127, 1023])
    }

    /// A polynomial in this float, given lowest power first for each width.
    pub fn polynomial(&self, table: [&[f64]; 2]) -> Self {
        let (highest, rest) = self.by_width(table).split_last().expect("the table covers this width");
        rest.iter().rfold(self.constant(*highest), |sum, &coefficient| sum * self + coefficient)
    }

    /// `x + x³ P(x²)`.
    pub fn odd_polynomial(&self, table: [&[f64]; 2]) -> Self {
        let square = self * self;
        (&square * self) * square.polynomial(table) + self
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident,)*) => {$(
        impl<T: Operand> $trait<T> for Term {
            type Output = Term;

            fn $method(self, other: T) -> Term {
                self.binary(Op::$op, other)
            }
        }

        impl<T: Operand> $trait<T> for &Term {
            type Output = Term;

            fn $method(self, other: T) -> Term {
                self.binary(Op::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr,
}

impl Neg for &Term {
    type Output = Term;

    fn neg(self) -> Term {
        Term::new(self.ty(), Op::Neg, &[self])
    }
}

impl Not for Term {
    type Output = Term;

    fn not(self) -> Term {
        Term::new(self.ty(), Op::Not, &[&self])
    }
}
