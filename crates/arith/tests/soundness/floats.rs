//! Constant ranges and symbolic bounds of random float expressions.

use fastrand::Rng;
use kallitype_arith::{Range, Ranges, Simplifier};
use kallitype_ir::{Expr, Interval, MathFn, Op, Symbol, Tape, Type, Value};

use crate::variables;

const TYPES: [Type; 5] = [Type::F32, Type::F32, Type::F64, Type::F16, Type::BF16];
const CONSTANTS: [f64; 10] = [0.0, 1.0, -1.0, 0.1, 0.5, -2.5, 7.0, 360.0, 60000.0, 1e-20];
const DATA: [f64; 10] = [0.0, -0.0, 0.75, -1e-10, 719.99994, -3.5, 1e10, 3e38, f64::NEG_INFINITY, f64::NAN];

fn random(rng: &mut Rng, leaves: &[Expr], ty: Type, depth: u32) -> Expr {
    use MathFn::*;
    const ROUNDINGS: [MathFn; 4] = [Floor, Ceil, Round, Trunc];
    const FUNCTIONS: [MathFn; 16] =
        [Sqrt, Exp, Log, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Erf];
    let constant = |rng: &mut Rng| Expr::float(ty, rng.choice(CONSTANTS).unwrap());
    if depth == 0 {
        return rng.choice(leaves).unwrap().cast(ty);
    }
    let a = random(rng, leaves, ty, depth - 1);
    let b = if rng.bool() { constant(rng) } else { random(rng, leaves, ty, depth - 1) };
    let expr = match rng.u8(..12) {
        0 => Expr::unary(rng.choice([Op::Neg, Op::Abs]).unwrap(), &a),
        1 => Expr::unary(Op::Math(rng.choice(ROUNDINGS).unwrap()), &a),
        2 | 3 => Expr::unary(Op::Math(rng.choice(FUNCTIONS).unwrap()), &a),
        4 => Expr::binary(Op::Sub, &a, &Expr::unary(Op::Math(rng.choice(ROUNDINGS).unwrap()), &a)),
        5 => a.cast(rng.choice([Type::F16, Type::F32, Type::F64, Type::I16, Type::U8]).unwrap()).cast(ty),
        6 => Expr::binary(rng.choice([Op::Min, Op::Max]).unwrap(), &b, &a),
        7 => Expr::binary(rng.choice([Op::Min, Op::Max, Op::Minimum, Op::Maximum]).unwrap(), &a, &b),
        8 => Expr::binary(rng.choice([Op::Mod, Op::Mod, Op::AbsDiff, Op::Math(Atan2)]).unwrap(), &a, &b),
        _ => Expr::binary(rng.choice([Op::Add, Op::Sub, Op::Mul, Op::Div]).unwrap(), &a, &b),
    };
    if expr.args().is_empty() { expr } else { expr.with_strict(rng.bool()) }
}

/// The values of `exprs` for these `values` of `variables`.
fn evaluate(variables: &[Expr], values: &[Value], exprs: &[&Expr]) -> Vec<Value> {
    let declared: Vec<(Symbol, Type)> = variables.iter().map(|var| (var.as_var().unwrap().clone(), var.ty())).collect();
    let tape = Tape::new(&declared, exprs.iter().copied()).unwrap();
    let slots: Vec<u64> = values.iter().map(|value| value.to_slot()).collect();
    let mut registers = Vec::new();
    tape.run(&slots, &mut registers).unwrap();
    (0..exprs.len()).map(|at| tape.result(&registers, at)).collect()
}

#[test]
fn constant_ranges_cover_every_value() {
    let all = variables([("byte", Type::U8), ("short", Type::I16), ("long", Type::I64), ("real", Type::F32)]);
    for seed in 0..6000 {
        let mut rng = Rng::with_seed(seed);
        let ty = rng.choice(TYPES).unwrap();
        let expr = random(&mut rng, &all, ty, 1 + seed as u32 % 3);
        let whole = expr.cast(Type::I32);
        let mut ranges = Ranges::default();
        let range = ranges.of_float(&expr);
        assert_eq!(range, Simplifier::default().float_range(&expr));
        for _ in 0..8 {
            let mut values: Vec<Value> = Vec::new();
            for var in &all[..3] {
                let (least, most) = var.ty().range();
                let any = rng.i64(..).into();
                values.push(Value::int(var.ty(), rng.choice([least, most, 0, 1, any, any]).unwrap()));
            }
            values.push(Value::float(Type::F32, rng.choice(DATA).unwrap()));
            let found = evaluate(&all, &values, &[&expr, &whole]);
            assert!(
                range.contains(found[0].as_float()),
                "seed {seed}: {expr} is {found:?} at {values:?}, not in {range:?}"
            );
            assert!(Range::exactly(found[1].as_int()).within(ranges.of(&whole)), "seed {seed}: {whole} at {values:?}");
        }
    }
}

#[test]
fn a_remainder_is_bounded_as_closely_as_its_dividend_allows() {
    let all = variables([("first", Type::INDEX), ("last", Type::INDEX), ("x", Type::INDEX)]);
    let [first, last, x] = &all;
    let scope = [(x.as_var().unwrap().clone(), Interval { min: first.clone(), max: last.clone() })];
    for (scale, divisor) in [(0.7, 360.0), (1.3, -7.0), (12345.678, 0.3), (-1e-9, 360.0), (1e30, 1e-9)] {
        let dividend = Expr::binary(Op::Mul, &x.cast(Type::I32).cast(Type::F32), &Expr::float(Type::F32, scale));
        let remainder = Expr::binary(Op::Mod, &dividend, &Expr::float(Type::F32, divisor));
        let bounds = Simplifier::default().bounds(&remainder, &scope);
        for (first, last) in [(-300, 300), (2_000_000_000, 2_000_000_300)] {
            for x in first..=last {
                let values = [first, last, x].map(|value| Value::int(Type::INDEX, value));
                let found = evaluate(&all, &values, &[&remainder, &bounds.min, &bounds.max]);
                let [value, min, max] = [0, 1, 2].map(|at| found[at].as_float());
                assert!(value.is_nan() || (min..=max).contains(&value), "{remainder} at {x}: {found:?}");
                let is_small = first < 0 && scale.abs() < 2.0;
                assert!(!is_small || max - min < divisor.abs() + 0.01, "{remainder} has the bounds {found:?}");
            }
        }
    }
}

#[test]
fn fractions_and_angles_bound_any_data() {
    let data = Expr::new(Type::F32, Op::Element(Symbol::unique("data")), []);
    let less = |rounding| Expr::binary(Op::Sub, &data, &Expr::unary(Op::Math(rounding), &data));
    for (value, least, most) in [
        (less(MathFn::Trunc), -100, 100),
        (less(MathFn::Floor), 0, 100),
        (Expr::binary(Op::Math(MathFn::Atan2), &data, &less(MathFn::Floor)), -314, 314),
        (Expr::unary(Op::Math(MathFn::Atan), &data), -157, 157),
        (Expr::unary(Op::Math(MathFn::Acos), &data), 0, 314),
    ] {
        let coordinate = Expr::binary(Op::Mul, &value, &Expr::float(Type::F32, 100.0)).cast(Type::I32);
        let bounds = Simplifier::default().bounds(&coordinate, &[]);
        assert_eq!((bounds.min.as_int(), bounds.max.as_int()), (Some(least), Some(most)), "{coordinate}");
    }
}
