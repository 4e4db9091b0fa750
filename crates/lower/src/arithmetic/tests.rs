//! What single expressions become. That their values stay the same is tested in `crates/llvm`, by running them.

use kallitype_ir::{Expr, Op, Stmt, Symbol, Type};

use super::cheapen_host_arithmetic;

const ARM: &str = "arm-64-linux";
const X86: &str = "x86-64-linux-sse41";

#[track_caller]
fn check(target: &str, expr: Expr, before: &str, after: &str) {
    assert_eq!(expr.to_string(), before);
    let mut body = [Stmt::Let(Symbol::unique("result"), expr)];
    cheapen_host_arithmetic(&target.parse().unwrap(), &mut body);
    assert_eq!(body[0].exprs()[0].to_string(), after);
}

/// Three vectors of this type, as `int32`.
fn widened(ty: Type) -> [Expr; 3] {
    ["a", "b", "c"].map(|name| Expr::var(ty.with_lanes(16), &Symbol::unique(name)).cast(Type::I32))
}

fn with(op: Op, a: &Expr, constant: i64) -> Expr {
    Expr::binary(op, a, &Expr::number(a.ty(), constant))
}

fn weighted_sum(terms: &[Expr], weights: &[i64]) -> Expr {
    let products = terms.iter().zip(weights).map(|(term, weight)| with(Op::Mul, term, *weight));
    products.reduce(|sum, product| Expr::binary(Op::Add, &sum, &product)).unwrap()
}

#[test]
fn a_filter_of_bytes_takes_16_bits_and_one_multiplication() {
    let sum = weighted_sum(&widened(Type::U8), &[7, 7, 7]);
    check(
        ARM,
        with(Op::Min, &with(Op::Div, &sum, 16), 255).cast(Type::U8),
        "uint8x16(min((int32x16(a) * x16(7) + int32x16(b) * x16(7) + int32x16(c) * x16(7)) / x16(16), x16(255)))",
        "saturating_cast<uint8x16>((uint16x16(a) + uint16x16(b) + uint16x16(c)) * x16(7u16) / x16(16u16))",
    );
}

#[test]
fn a_clamped_sum_saturates() {
    let [a, b, _] = widened(Type::U8);
    check(
        ARM,
        with(Op::Min, &Expr::binary(Op::Add, &a, &b), 255).cast(Type::U8),
        "uint8x16(min(int32x16(a) + int32x16(b), x16(255)))",
        "saturating_add(a, b)",
    );
}

#[test]
fn a_sum_that_needs_its_width_keeps_it() {
    let [a, b, _] = widened(Type::U16);
    check(ARM, Expr::binary(Op::Add, &a, &b), "int32x16(a) + int32x16(b)", "int32x16(a) + int32x16(b)");
}

#[test]
fn products_are_left_for_a_processor_that_multiplies_and_adds_at_once() {
    let sum = weighted_sum(&widened(Type::I16), &[4, 3, 3]);
    let before = "int32x16(a) * x16(4) + int32x16(b) * x16(3) + int32x16(c) * x16(3)";
    check(X86, sum.clone(), before, before);
    check(ARM, sum.clone(), before, before);
    check("powerpc-64-linux", sum, before, "int32x16(a) + (int32x16(a) + int32x16(b) + int32x16(c)) * x16(3)");
}

#[test]
fn limits_move_inside_a_conversion() {
    let whole = Expr::var(Type::F32, &Symbol::unique("f")).cast(Type::I32);
    let clamped = |least| with(Op::Max, &with(Op::Min, &whole, 6), least);
    check(ARM, clamped(0), "max(min(int32(f), 6), 0)", "int32(max(strict(min(6.0, f)), 0.0))");
    check(ARM, clamped(-1), "max(min(int32(f), 6), -1)", "max(int32(strict(min(6.0, f))), -1)");
}
