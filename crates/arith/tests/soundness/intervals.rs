//! Interval rules, checked against every pair of 8-bit operands.

use kallitype_arith::{Range, Ranges, Simplifier};
use kallitype_ir::{Expr, FixedOp, Interval, MathFn, Op, Symbol, Type, Value};

use crate::{Evaluator, variables};

fn binary_ops() -> Vec<Op> {
    let fixed = [
        FixedOp::HalvingAdd,
        FixedOp::RoundingHalvingAdd,
        FixedOp::HalvingSub,
        FixedOp::SaturatingAdd,
        FixedOp::SaturatingSub,
        FixedOp::RoundingShiftRight,
    ]
    .map(Op::Fixed);
    let plain = [
        Op::Add,
        Op::Sub,
        Op::Mul,
        Op::Div,
        Op::Mod,
        Op::Min,
        Op::Max,
        Op::And,
        Op::Or,
        Op::Xor,
        Op::Shl,
        Op::Shr,
        Op::AbsDiff,
    ];
    plain.into_iter().chain(fixed).collect()
}

/// Cuts the values of a type into runs, with each value that a rule may treat specially in a run of its own.
fn runs(ty: Type) -> Vec<Range> {
    let (min, max) = ty.range();
    let mut starts: Vec<i128> =
        [min, min + 1, -9, -1, 0, 1, 2, 8, 100, max].into_iter().filter(|start| *start >= min).collect();
    starts.sort_unstable();
    starts.dedup();
    starts
        .iter()
        .zip(starts[1..].iter().chain([&(max + 1)]))
        .map(|(start, next)| Range::new(*start, next - 1))
        .collect()
}

/// Every interval made of whole runs, with the positions of those runs.
fn spans(runs: &[Range]) -> impl Iterator<Item = (Range, std::ops::RangeInclusive<usize>)> {
    (0..runs.len())
        .flat_map(move |first| (first..runs.len()).map(move |last| (runs[first].hull(runs[last]), first..=last)))
}

fn values_of(run: Range, mut compute: impl FnMut(i128) -> Range) -> Range {
    (run.low..=run.high).map(&mut compute).reduce(Range::hull).unwrap()
}

fn point(value: Value) -> Range {
    Range::new(value.as_int(), value.as_int())
}

/// Checks the constant range and the symbolic bounds of `build`, whose operands of type `ty` lie in `ranges`.
fn covers(ty: Type, ranges: [Range; 2], actual: Range, build: impl Fn(&Expr, &Expr) -> Expr) {
    let [x, y, a, b] = variables([("x", Type::INDEX), ("y", Type::INDEX), ("a", ty), ("b", ty)]);
    let mut arith = Simplifier::default();
    arith.assume_range(&a, ranges[0]);
    arith.assume_range(&b, ranges[1]);
    let expr = build(&a, &b);
    assert!(actual.within(arith.range(&expr)), "{expr} on {ty} {ranges:?}");

    let mut ranges_in_lanes = Ranges::default();
    let vectors = [&a, &b].map(|var| Expr::var(ty.with_lanes(4), var.as_var().unwrap()));
    ranges_in_lanes.learn(&vectors[0], ranges[0]);
    ranges_in_lanes.learn(&vectors[1], ranges[1]);
    let scalar = build(&vectors[0], &vectors[1]);
    let vector = Expr::new(scalar.ty().with_lanes(4), scalar.op().clone(), scalar.args().iter().cloned());
    assert_eq!(ranges_in_lanes.of(&vector), arith.range(&expr), "lanes of {expr} on {ty} {ranges:?}");

    let interval = |range: Range| Interval { min: Expr::index(range.low as i64), max: Expr::index(range.high as i64) };
    let scope: Vec<(Symbol, Interval)> =
        [&x, &y].into_iter().zip(ranges).map(|(var, range)| (var.as_var().unwrap().clone(), interval(range))).collect();
    let Interval { min, max } = arith.bounds(&build(&x.cast(ty), &y.cast(ty)), &scope);
    assert!(
        actual.within(Range::new(min.as_int().unwrap(), max.as_int().unwrap())),
        "bounds of {expr} on {ty} {ranges:?}"
    );
}

#[test]
fn binary_rules_cover_every_pair_of_8_bit_operands() {
    for ty in [Type::I8, Type::U8] {
        let runs = runs(ty);
        for op in binary_ops() {
            let result = if op == Op::AbsDiff { Type::U8 } else { ty };
            let apply = |a, b| point(op.apply(result, &[Value::int(ty, a), Value::int(ty, b)]).unwrap());
            let cell = |left: Range, right: Range| values_of(left, |a| values_of(right, |b| apply(a, b)));
            let cells: Vec<Vec<Range>> =
                runs.iter().map(|left| runs.iter().map(|right| cell(*left, *right)).collect()).collect();
            for (left, rows) in spans(&runs) {
                for (right, columns) in spans(&runs) {
                    let actual =
                        cells[rows.clone()].iter().flat_map(|row| &row[columns.clone()]).copied().reduce(Range::hull);
                    covers(ty, [left, right], actual.unwrap(), |a, b| {
                        Expr::new(result, op.clone(), [a.clone(), b.clone()])
                    });
                }
            }
        }
    }
}

#[test]
fn scaled_products_have_exact_ranges() {
    for ty in [Type::I8, Type::U8] {
        for op in [FixedOp::MulShiftRight, FixedOp::RoundingMulShiftRight].map(Op::Fixed) {
            let [a, b, shift] = variables([("a", ty), ("b", ty), ("shift", Type::U8)]);
            let product = Expr::new(ty, op.clone(), [a.clone(), b.clone(), shift.clone()]);
            let factors = [Range::new(-9, 3), Range::new(2, 7), Range::new(120, 127), Range::new(-128, -120)];
            let factors: Vec<Range> = factors.into_iter().filter(|range| range.fits(ty)).collect();
            for (left, right) in factors.iter().flat_map(|left| factors.iter().map(move |right| (*left, *right))) {
                for shifts in [Range::new(0, 3), Range::exactly(7), Range::new(6, 17)] {
                    let at = |a, b, by| op.apply(ty, &[Value::int(ty, a), Value::int(ty, b), Value::int(Type::U8, by)]);
                    let over_shifts = |a, b| values_of(shifts, |by| point(at(a, b, by).unwrap()));
                    let actual = values_of(left, |a| values_of(right, |b| over_shifts(a, b)));
                    let mut ranges = Ranges::default();
                    ranges.learn(&a, left);
                    ranges.learn(&b, right);
                    ranges.learn(&shift, shifts);
                    assert_eq!(ranges.of(&product), actual, "{product} on {ty} {left:?} {right:?} {shifts:?}");
                }
            }
        }
    }
}

#[test]
fn a_vector_has_the_range_of_all_its_lanes() {
    let [byte] = variables([("byte", Type::U8)]);
    let ty = Type::I16.with_lanes(2);
    let constants = Expr::new(ty, Op::Lanes([-7i64 as u64, 3].into()), []);
    let sum = Expr::binary(Op::Add, &constants, &byte.cast(Type::I16).broadcast(2));
    let mixed = Expr::new(ty, Op::Shuffle([0, 2].into()), [sum.clone(), Expr::int(Type::I16, 300)]);
    let mut ranges = Ranges::default();
    assert_eq!(ranges.of(&sum), Range::new(-7, 258));
    assert_eq!(ranges.of(&mixed), Range::new(-7, 300));
}

#[test]
fn unary_rules_cover_every_8_bit_operand() {
    let conversions = [Type::BOOL, Type::I8, Type::U8, Type::I16, Type::U16].map(|to| (Op::Cast, to));
    let saturating = [Type::I8, Type::U8, Type::U16].map(|to| (Op::Fixed(FixedOp::SaturatingCast), to));
    for ty in [Type::I8, Type::U8] {
        let others =
            [(Op::Abs, Type::U8), (Op::Not, ty), (Op::PopCount, ty), (Op::LeadingZeros, ty), (Op::TrailingZeros, ty)];
        for (op, result) in conversions.iter().chain(&saturating).chain(&others) {
            for (range, _) in spans(&runs(ty)) {
                let actual = values_of(range, |a| point(op.apply(*result, &[Value::int(ty, a)]).unwrap()));
                covers(ty, [range, range], actual, |a, _| Expr::new(*result, op.clone(), [a.clone()]));
            }
        }
    }
}

#[test]
fn a_resampled_coordinate_has_exact_bounds() {
    let [first, last, x] = variables([("first", Type::INDEX), ("last", Type::INDEX), ("x", Type::INDEX)]);
    for factor in [0.37, -1.7, 3.0] {
        let scaled = Expr::binary(Op::Mul, &x.cast(Type::I32).cast(Type::F32), &Expr::float(Type::F32, factor));
        let source = Expr::unary(Op::Math(MathFn::Floor), &scaled).cast(Type::I32);
        let scope = [(x.as_var().unwrap().clone(), Interval { min: first.clone(), max: last.clone() })];
        let bounds = Simplifier::default().bounds(&source, &scope);
        let evaluator = Evaluator::new(&[first.clone(), last.clone(), x.clone()], &[&source, &bounds.min, &bounds.max]);
        let all: Vec<i128> = (-20..=77).map(|x| evaluator.at(&[-20, 77, x])[0]).collect();
        assert_eq!(evaluator.at(&[-20, 77, 0])[1..], [*all.iter().min().unwrap(), *all.iter().max().unwrap()]);
    }
}

#[test]
fn maths_functions_are_bounded_closely() {
    let [first, last, x] = ["first", "last", "x"].map(|name| Expr::var(Type::INDEX, &Symbol::unique(name)));
    let times = |a: &Expr, factor| Expr::binary(Op::Mul, a, &Expr::float(Type::F32, factor));
    for function in [MathFn::Exp, MathFn::Log, MathFn::Sin, MathFn::Cos, MathFn::Tanh] {
        let applied = Expr::unary(Op::Math(function), &times(&x.cast(Type::I32).cast(Type::F32), 0.0625));
        let source = times(&applied, 100.0).cast(Type::I32);
        let scope = [(x.as_var().unwrap().clone(), Interval { min: first.clone(), max: last.clone() })];
        let bounds = Simplifier::default().bounds(&source, &scope);
        let evaluator = Evaluator::new(&[first.clone(), last.clone(), x.clone()], &[&source, &bounds.min, &bounds.max]);
        let start = if function == MathFn::Log { 1 } else { -90 };
        let all: Vec<i128> = (start..=90).map(|x| evaluator.at(&[start, 90, x])[0]).collect();
        let ends = evaluator.at(&[start, 90, 1]);
        let slack = [all.iter().min().unwrap() - ends[1], ends[2] - all.iter().max().unwrap()];
        assert!(slack.iter().all(|slack| (0..=1).contains(slack)), "{function:?} is off by {slack:?}");
    }
}

#[test]
fn a_clamp_that_lets_nan_through_also_reaches_zero() {
    let read = Expr::new(Type::F32, Op::Element(Symbol::unique("input")), []);
    let [low, high] = [3.0, 9.0].map(|limit| Expr::float(Type::F32, limit));
    let stops = Expr::binary(Op::Max, &Expr::binary(Op::Min, &read, &high), &low);
    let passes = Expr::binary(Op::Max, &low, &Expr::binary(Op::Min, &high, &read));
    for (clamped, least) in [(stops, 3), (passes, 0)] {
        let bounds = Simplifier::default().bounds(&clamped.cast(Type::I32), &[]);
        assert_eq!((bounds.min.as_int(), bounds.max.as_int()), (Some(least), Some(9)));
    }
}

/// Each promise is three cases, so this would never end if they were all taken apart.
#[test]
fn a_sum_of_many_promises_is_bounded() {
    let mut arith = Simplifier::default();
    let within = |max: i64| Interval { min: Expr::index(0), max: Expr::index(max) };
    let scope: Vec<_> = (0..40).map(|_| (Symbol::unique("r"), within(9))).collect();
    let mut sum = Expr::index(0);
    for pair in scope.chunks(2) {
        let [value, limit] = [0, 1].map(|at| Expr::var(Type::INDEX, &pair[at].0));
        sum = kallitype_arith::add(&sum, &Expr::new(Type::INDEX, Op::Promise, [value, Expr::index(0), limit]));
    }
    assert_eq!(arith.bounds(&sum, &scope), within(180));
}
