//! The error bounds of `docs/maths.md`, and that the number of lanes never changes a result.

use std::f64::consts::FRAC_PI_2;

use kallitype_ir::MathFn::*;
use kallitype_ir::*;

use crate::harness::{Array, *};

/// The greatest error, in units of the last place, for `float32` and `float64`. The reference for `float64` is the
/// system's library, which is allowed one more.
const BOUNDS: [(MathFn, f64, f64); 17] = [
    (Exp, 1.5, 1.5),
    (Log, 1.5, 1.5),
    (Pow, 4.0, 32.0),
    (Sin, 3.0, 3.0),
    (Cos, 3.0, 3.0),
    (Tan, 5.0, 5.0),
    (Asin, 3.0, 3.0),
    (Acos, 2.0, 2.0),
    (Atan, 2.5, 2.5),
    (Atan2, 3.0, 3.0),
    (Sinh, 2.5, 2.5),
    (Cosh, 2.0, 2.0),
    (Tanh, 2.0, 2.0),
    (Asinh, 3.0, 3.0),
    (Acosh, 3.0, 3.0),
    (Atanh, 3.0, 3.0),
    (Erf, 2.0, 2.0),
];

const SPECIAL: [f64; 12] = [0.0, 1.0, 0.5, 2.0, 3.0, 10.0, 1e-42, 1e-310, 3e38, 1e308, f64::INFINITY, f64::NAN];

fn arguments(ty: Type) -> [Array; 2] {
    let count = std::env::var("KALLITYPE_MATHS_SAMPLES").map_or(4000, |count| count.parse().unwrap());
    let special = || SPECIAL.into_iter().flat_map(|value| [value, -value]);
    let mut pairs: Vec<_> = special().flat_map(|x| special().map(move |y| (x, y))).collect();
    let random = &mut Random(5);
    let reach = if ty.bits == 32 { 104.0 } else { 746.0 };
    for index in 0..count {
        let [any, other] = [0; 2].map(|_| Value::from_slot(ty, random.bits()).as_float());
        let base = random.between(0.5, 2.0);
        pairs.extend([
            (any, other),
            (any.abs(), random.between(-1.0, 1.0)),
            (base, random.between(-reach, reach) / base.ln()),
            (random.between(-1.0, 1.0), random.between(-4.0, 4.0)),
            (random.between(-7.0, 7.0), random.between(-9.0, 9.0).round()),
            (random.between(-reach, reach), random.between(-4.0, 4.0)),
            (1.0 + random.between(-1.0, 1.0).powi(9), other),
            (f64::from(index) * FRAC_PI_2, 0.5),
            (random.between(0.0, 1e9).round() * FRAC_PI_2, 1.5),
        ]);
    }
    let column = |pick: fn(&(f64, f64)) -> f64| Array::new(ty, pairs.iter().map(|pair| Value::float(ty, pick(pair))));
    [column(|pair| pair.0), column(|pair| pair.1)]
}

fn apply(function: MathFn, operands: &[Expr]) -> Expr {
    let arity = if matches!(function, Pow | FastPow | Atan2) { 2 } else { 1 };
    Expr::new(operands[0].ty(), Op::Math(function), operands[..arity].iter().cloned())
}

fn reference(function: MathFn, x: f64, y: f64) -> f64 {
    Op::Math(function).apply(Type::F64, &[x, y].map(|value| Value::float(Type::F64, value))).unwrap().as_float()
}

/// Infinite unless zeros, infinities and NaN are exactly right.
fn error_in_last_place(ty: Type, found: f64, exact: f64) -> f64 {
    let rounded = Value::float(ty, exact).as_float();
    if found.to_bits() == exact.to_bits() || found.is_nan() && exact.is_nan() || found.is_infinite() && found == rounded
    {
        return 0.0;
    }
    if !found.is_finite() || !exact.is_finite() || found.is_sign_negative() != exact.is_sign_negative() {
        return f64::INFINITY;
    }
    let (digits, least) = if ty.bits == 32 { (23, f32::MIN_POSITIVE.into()) } else { (52, f64::MIN_POSITIVE) };
    let power = f64::from_bits(exact.abs().max(least).to_bits() & 0x7ff << 52);
    (found - exact).abs() / power * 2f64.powi(digits)
}

#[test]
fn errors_are_within_the_documented_bounds() {
    let mut report = String::new();
    for ty in [Type::F32, Type::F64] {
        let inputs = arguments(ty);
        let operands: Vec<_> =
            (0..inputs[0].len()).map(|i| inputs.each_ref().map(|input| input.get(i).as_float())).collect();
        for (function, single, double) in BOUNDS {
            let exact: Vec<_> = operands.iter().map(|&[x, y]| reference(function, x, y)).collect();
            // As the emitter has it, and as other back ends do: without a branch, and unfused.
            for (target, merged) in targets().iter().rev().zip([false, true]) {
                let call = |x: &[Expr]| apply(function, x);
                let build = |x: &[Expr]| vec![if merged { call(x).expand_math().unwrap().merged() } else { call(x) }];
                let [vector, scalar] = [8, 1].map(|lanes| map(target, lanes, &inputs, build).remove(0));
                let mut worst = (0.0, [0.0; 2]);
                for (i, &exact) in exact.iter().enumerate() {
                    let found = vector.get(i).as_float();
                    let alone = scalar.get(i).as_float();
                    assert_eq!(error_in_last_place(ty, found, alone), 0.0, "{function:?}{:?}", operands[i]);
                    let error = error_in_last_place(ty, found, exact);
                    worst = if error > worst.0 { (error, operands[i]) } else { worst };
                }
                let line = format!("{function:?} on {ty}: {:.2} at {:?} for {target}\n", worst.0, worst.1);
                print!("{line}");
                if worst.0 > if ty.bits == 32 { single } else { double + 1.0 } {
                    report.push_str(&line);
                }
            }
        }
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
fn whole_powers_are_exact() {
    for ty in [Type::F32, Type::F64] {
        let fits =
            |&(base, power): &(i64, u32)| base.checked_pow(power).is_some_and(|value| value.unsigned_abs() < 1 << 24);
        let cases: Vec<_> = (-300..300).flat_map(|base| (0..12).map(move |power| (base, power))).filter(fits).collect();
        let inputs =
            [Array::of_ints(ty, cases.iter().map(|c| c.0)), Array::of_ints(ty, cases.iter().map(|c| c.1.into()))];
        for target in targets() {
            let found = &map(&target, 8, &inputs, |x| vec![apply(Pow, x)])[0];
            for (i, &(base, power)) in cases.iter().enumerate() {
                assert_eq!(found.get(i).as_float(), base.pow(power) as f64, "{base}^{power} in {ty} for {target}");
            }
        }
    }
}

#[test]
fn fast_functions_are_close() {
    // The function, its range, and the bounds on relative and absolute error.
    for (function, low, high, relative, absolute) in [
        (FastExp, -87.0, 88.0, 1e-5, 0.0),
        (FastLog, 1e-30, 1e30, 2e-6, 0.0),
        (FastLog, 0.01, 3.0, 2e-6, 0.0),
        (FastPow, 0.0, 10.0, 2e-5, 0.0),
        (FastSin, -100.0, 100.0, 0.0, 2e-6),
        (FastCos, -100.0, 100.0, 0.0, 2e-6),
        (FastInverse, 1e-3, 1e3, 2e-7, 0.0),
        (FastInverseSqrt, 1e-3, 1e3, 2e-7, 0.0),
    ] {
        let random = &mut Random(6);
        let mut column =
            |low, high| Array::new(Type::F32, (0..4000).map(|_| Value::float(Type::F32, random.between(low, high))));
        let inputs = [column(low, high), column(0.1, 4.0)];
        for target in targets() {
            let found = &map(&target, 8, &inputs, |x| vec![apply(function, x)])[0];
            for i in 0..found.len() {
                let [x, y, found] = [&inputs[0], &inputs[1], found].map(|array| array.get(i).as_float());
                let exact = reference(function, x, y);
                assert!(
                    (found - exact).abs() <= relative * exact.abs() + absolute,
                    "{function:?}({x}, {y}) is {found}"
                );
            }
        }
    }
}

#[test]
fn constant_operands_and_narrow_floats() {
    let input = Array::of_ints(Type::F16, [0, 1, 4, 9]);
    let results = map(&Target::host(), 4, &[input], |x| {
        let half = Expr::float(Type::F16, 0.5).broadcast(4);
        let two = Expr::number(Type::F32.with_lanes(4), 2);
        vec![apply(Pow, &[x[0].clone(), half]), apply(Pow, &[two.clone(), x[0].cast(Type::F32)]), apply(Exp, &[two])]
    });
    assert_eq!(results.iter().map(Array::ints).collect::<Vec<_>>(), [[0, 1, 2, 3], [1, 2, 16, 512], [7; 4]]);
}
