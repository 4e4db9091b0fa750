//! Rust's operators, on everything that can stand in an expression.

use std::ops::*;

use kallitype_lang::ops;

use crate::{Element, Expr, Param, RVar, Var};

macro_rules! binary {
    ($($Trait:ident $method:ident, $Assign:ident $assign:ident => $op:ident;)+) => {$(
        binary!($Trait $method $op: [] Expr, [] &Expr, [] Var, [] RVar, [] &RVar, [T] Param<T>, [T] &Param<T>);

        impl<R: Into<Expr>> $Assign<R> for Expr {
            #[track_caller]
            fn $assign(&mut self, right: R) {
                *self = $Trait::$method(&*self, right);
            }
        }
    )+};
    ($Trait:ident $method:ident $op:ident: $([$($T:ident)?] $side:ty),+) => {$(
        impl<R: Into<Expr>, $($T: Element)?> $Trait<R> for $side {
            type Output = Expr;

            #[track_caller]
            fn $method(self, right: R) -> Expr {
                Expr::apply([self.into(), right.into()], |[a, b]| ops::$op(a, b))
            }
        }

        // One integer and one float type, so that the type of a literal on the left is never in doubt.
        binary!($Trait $method: [$($T)?] i32, $side);
        binary!($Trait $method: [$($T)?] f64, $side);
    )+};
    ($Trait:ident $method:ident: [$($T:ident)?] $number:ty, $side:ty) => {
        impl<$($T: Element)?> $Trait<$side> for $number {
            type Output = Expr;

            #[track_caller]
            fn $method(self, right: $side) -> Expr {
                Expr::from(self).$method(right)
            }
        }
    };
}

binary! {
    Add add, AddAssign add_assign => add;
    Sub sub, SubAssign sub_assign => sub;
    Mul mul, MulAssign mul_assign => mul;
    Div div, DivAssign div_assign => div;
    Rem rem, RemAssign rem_assign => modulo;
    BitAnd bitand, BitAndAssign bitand_assign => and;
    BitOr bitor, BitOrAssign bitor_assign => or;
    BitXor bitxor, BitXorAssign bitxor_assign => xor;
    Shl shl, ShlAssign shl_assign => shl;
    Shr shr, ShrAssign shr_assign => shr;
}

macro_rules! unary {
    ($Trait:ident $method:ident) => {
        unary!($Trait $method: [] Expr, [] &Expr, [] Var, [] RVar, [] &RVar, [T] Param<T>, [T] &Param<T>);
    };
    ($Trait:ident $method:ident: $([$($T:ident)?] $operand:ty),+) => {$(
        impl<$($T: Element)?> $Trait for $operand {
            type Output = Expr;

            #[track_caller]
            fn $method(self) -> Expr {
                Expr::apply([self.into()], |[a]| ops::$method(a))
            }
        }
    )+};
}

unary!(Neg neg);
unary!(Not not);
