//! Symbolic bounds on `int32` coordinates that are made from a loop variable and a parameter, and may wrap.

use kallitype_arith::{Magnitude, Range, Simplifier};
use kallitype_ir::{Expr, FixedOp, Interval, Op, Type};

use crate::{Evaluator, variables};

const STRETCHES: [(i64, i64); 5] = [(0, 31), (-20, 17), (6, 7), (-4000, -3990), (1 << 29, (1 << 29) + 9)];
const PARAMETERS: [i64; 9] = [0, 1, 2, 5, -3, 31, 32, 1000, i32::MIN as i64];

/// Checks that the bounds on `build(x, p)` always hold, and are exact for `x` in `0..32` with `p` as given.
#[track_caller]
fn is_exact_at(tight_parameter: i64, build: impl Fn(&Expr, &Expr) -> Expr) {
    let all = variables([("first", Type::INDEX), ("last", Type::INDEX), ("p", Type::I32), ("x", Type::INDEX)]);
    let [first, last, p, x] = &all;
    let coordinate = build(&x.cast(Type::I32), p).cast(Type::I32);
    let scope = [(x.as_var().unwrap().clone(), Interval { min: first.clone(), max: last.clone() })];
    let bounds = Simplifier::default().bounds(&coordinate, &scope);
    let evaluator = Evaluator::new(&all, &[&coordinate, &bounds.min, &bounds.max]);
    let actual_and_found = |(first, last): (i64, i64), p: i64| {
        let values = (first..=last).map(|x| Range::exactly(evaluator.at(&[first, last, p, x])[0]));
        let ends = evaluator.at(&[first, last, p, first]);
        (values.reduce(Range::hull).unwrap(), Range::new(ends[1], ends[2]))
    };
    for stretch in STRETCHES {
        for p in PARAMETERS {
            let (actual, found) = actual_and_found(stretch, p);
            assert!(actual.within(found), "{coordinate} over {stretch:?} with p = {p}: {actual:?} is not in {found:?}");
        }
    }
    let (actual, found) = actual_and_found(STRETCHES[0], tight_parameter);
    assert_eq!(actual, found, "{coordinate} has the bounds {bounds:?}");
}

fn int(value: i32) -> Expr {
    Expr::int(Type::I32, value)
}

#[test]
fn shifts_by_a_parameter() {
    for op in [Op::Shl, Op::Shr, Op::Fixed(FixedOp::RoundingShiftRight)] {
        is_exact_at(2, |x, p| Expr::binary(op.clone(), x, p));
        is_exact_at(-3, |x, p| Expr::binary(op.clone(), x, p));
        is_exact_at(2, |x, p| Expr::binary(op.clone(), x, &p.cast(Type::U32)));
    }
}

#[test]
fn a_shift_by_an_amount_that_varies() {
    is_exact_at(0, |x, _| Expr::binary(Op::Shl, x, &Expr::binary(Op::And, x, &int(3))));
}

#[test]
fn changes_to_the_low_bits() {
    is_exact_at(0, |x, _| Expr::binary(Op::Xor, x, &int(1)));
    is_exact_at(0, |x, _| Expr::binary(Op::Xor, &int(5), x));
    is_exact_at(0, |x, _| Expr::binary(Op::Or, x, &Expr::binary(Op::And, x, &int(3))));
    is_exact_at(0, |x, _| Expr::binary(Op::And, x, &Expr::binary(Op::Or, x, &int(-4))));
    is_exact_at(0, |x, _| Expr::unary(Op::Not, x));
}

#[test]
fn fixed_point_helpers() {
    use FixedOp::*;
    for op in [SaturatingAdd, SaturatingSub, HalvingAdd, HalvingSub, RoundingHalvingAdd] {
        is_exact_at(5, |x, p| Expr::binary(Op::Fixed(op), x, p));
        is_exact_at(5, |x, p| Expr::binary(Op::Fixed(op), p, x));
    }
    for op in [MulShiftRight, RoundingMulShiftRight] {
        is_exact_at(-300, |x, p| Expr::new(Type::I32, Op::Fixed(op), [x.clone(), p.clone(), Expr::int(Type::U32, 8)]));
    }
}

#[test]
fn unsigned_and_wide_values() {
    is_exact_at(7, |x, p| Expr::binary(Op::Mod, &x.cast(Type::U32), &p.cast(Type::U32)));
    is_exact_at(7, |x, p| Expr::binary(Op::Min, &x.cast(Type::U32), &p.cast(Type::U32)));
    is_exact_at(7, |x, p| Expr::binary(Op::Mul, &x.cast(Type::I64), &p.cast(Type::I64)));
    is_exact_at(7, |x, p| Expr::new(Type::U32, Op::AbsDiff, [x.clone(), p.clone()]));
    is_exact_at(0, |x, _| Expr::new(Type::U32, Op::Abs, [x.clone()]));
}

#[test]
fn data_is_unbounded_until_something_limits_it() {
    let data = Expr::new(Type::I32, Op::Element(kallitype_ir::Symbol::unique("data")), []).cast(Type::INDEX);
    for (op, operand, magnitude, is_unbounded) in [
        (Op::Add, 1, Magnitude::Unbounded, true),
        (Op::Div, 2, Magnitude::Huge, true),
        (Op::Div, 65536, Magnitude::Moderate, false),
        (Op::Max, 0, Magnitude::Moderate, true),
    ] {
        let mut arith = Simplifier::default();
        let coordinate = arith.binary(op, &data, &Expr::index(operand));
        let bounds = arith.bounds(&coordinate, &[]);
        assert_eq!(arith.magnitude(&bounds.min), magnitude, "{coordinate}");
        assert_eq!(arith.is_unbounded(&bounds), is_unbounded, "{coordinate}");
    }
}
