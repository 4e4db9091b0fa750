//! Every operation on every type, as scalars and as vectors, against the IR's evaluator.

use kallitype_ir::*;

use crate::harness::{Array, *};

/// The values of a type at which operations go wrong, then random ones.
fn samples(ty: Type, random: &mut Random, count: usize) -> Vec<Value> {
    let mut values: Vec<_> = if ty.is_float() {
        let limits = [7, 8, 15, 16, 31, 32, 63, 64].map(|bits| 2f64.powi(bits));
        let plain = [0.0, 0.5, 1.0, 1.5, 2.5, 3.0, 255.5, 65519.999, 1e-7, 1e-40, 1.00048828125001, f64::INFINITY];
        let sizes = plain.into_iter().chain(limits).chain(limits.map(|limit| limit - 1.0));
        sizes.flat_map(|size| [size, -size]).chain([f64::NAN]).map(|value| Value::float(ty, value)).collect()
    } else {
        let (min, max) = ty.range();
        let bits = i128::from(ty.bits);
        let plain = [0, 1, 2, 3, 7, 15, 127, 128, 255, 256, 32768, 65535, bits - 1, bits, bits + 1, max / 2 + 1];
        let ties = [(1 << 30) + (1 << 22) + 1, (1 << 62) + (1 << 54) + 1];
        let both_signs = plain.into_iter().chain(ties).flat_map(|size| [size, -size]);
        both_signs.chain([min, min + 1, max - 1, max]).map(|value| Value::int(ty, value)).collect()
    };
    values.resize_with(count, || Value::from_slot(ty, random.bits() >> (random.below(2) * random.below(64))));
    values
}

/// Every pair of samples of the two types.
fn pairs(first: Type, second: Type) -> [Array; 2] {
    const COUNT: usize = 64;
    let random = &mut Random(1);
    let a = samples(first, random, COUNT);
    let b = samples(second, random, COUNT);
    [
        Array::new(first, (0..COUNT * COUNT).map(|i| a[i % COUNT])),
        Array::new(second, (0..COUNT * COUNT).map(|i| b[i / COUNT])),
    ]
}

fn evaluate(expr: &Expr, variables: &[Expr], values: &[Value]) -> Value {
    if expr.as_var().is_some() {
        return values[variables.iter().position(|variable| variable == expr).unwrap()];
    }
    let operands: Vec<_> = expr.args().iter().map(|arg| evaluate(arg, variables, values)).collect();
    expr.op().apply(expr.ty(), &operands).unwrap()
}

/// Checks the expressions that `build` makes on each target, with each number of lanes.
fn check_lanes(inputs: &[Array], widths: &[u16], build: impl Fn(&[Expr]) -> Vec<Expr>) {
    let variables: Vec<_> = inputs.iter().map(|input| Expr::var(input.ty, &input.symbol)).collect();
    let exprs = build(&variables);
    let operands: Vec<Vec<_>> =
        (0..inputs[0].len()).map(|i| inputs.iter().map(|input| input.get(i)).collect()).collect();
    let results = |expr: &Expr| Array::new(expr.ty(), operands.iter().map(|values| evaluate(expr, &variables, values)));
    let expected: Vec<_> = exprs.iter().map(results).collect();
    for target in targets() {
        for &lanes in widths {
            let found = map(&target.with(Feature::StrictFloat), lanes, inputs, &build);
            for ((expr, found), expected) in exprs.iter().zip(found).zip(&expected) {
                for i in (0..operands.len()).take_while(|_| found.bytes != expected.bytes).take(operands.len()) {
                    let found = found.get(i);
                    let expected = expected.get(i);
                    let both_nan = found.as_float().is_nan() && expected.as_float().is_nan();
                    let operands = &operands[i];
                    assert!(
                        found == expected || both_nan,
                        "{expr} of {operands:?} is {found}, not {expected}, with {lanes} lanes on {target}"
                    );
                }
            }
        }
    }
}

fn check(inputs: &[Array], build: impl Fn(&[Expr]) -> Vec<Expr>) {
    check_lanes(inputs, &[1, 3, (64 / inputs[0].ty.bytes()) as u16], build);
}

fn fixed(op: FixedOp, args: &[&Expr]) -> Expr {
    Expr::new(args[0].ty(), Op::Fixed(op), args.iter().map(|&arg| arg.clone()))
}

const COMMON: [Op; 11] =
    [Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Mod, Op::Min, Op::Max, Op::Eq, Op::Ne, Op::Lt, Op::Le];

#[test]
fn integer_arithmetic() {
    for ty in INTEGERS.into_iter().chain([Type::BOOL]) {
        check(&pairs(ty, ty), |operands| {
            let [a, b] = operands else { unreachable!() };
            let unsigned = a.ty().with_code(Code::UInt);
            let binary = COMMON.into_iter().chain([Op::And, Op::Or, Op::Xor]).map(|op| Expr::binary(op, a, b));
            let unary = [Op::Not, Op::PopCount, Op::LeadingZeros, Op::TrailingZeros].map(|op| Expr::unary(op, a));
            let others = [
                Expr::new(unsigned, Op::Abs, [a.clone()]),
                Expr::new(unsigned, Op::AbsDiff, [a.clone(), b.clone()]),
                Expr::select(&Expr::binary(Op::Lt, b, a), &add(a, b), b),
                Expr::new(a.ty(), Op::Mux, [b.clone(), a.clone(), add(a, a), b.clone()]),
            ];
            binary.chain(unary).chain(others).collect()
        });
    }
}

#[test]
fn shifts() {
    for ty in INTEGERS {
        for code in [Code::Int, Code::UInt] {
            check(&pairs(ty, ty.with_code(code)), |operands| {
                let bits = i64::from(ty.bits);
                let constants = [0, 3, bits, -2].map(|amount| Expr::number(operands[1].ty(), amount));
                let amounts = constants.into_iter().chain([operands[1].clone(), with(Op::And, &operands[1], 7)]);
                let ops = [Op::Shl, Op::Shr, Op::Fixed(FixedOp::RoundingShiftRight)];
                amounts.flat_map(|amount| ops.clone().map(|op| Expr::binary(op, &operands[0], &amount))).collect()
            });
        }
    }
}

#[test]
fn division_by_constants() {
    for ty in INTEGERS {
        let values = Array::new(ty, samples(ty, &mut Random(2), 2000));
        check(&[values], |operands| {
            let (min, max) = ty.range();
            let divisors = [0, 1, -1, 3, 7, 8, -8, -5, 100, min as i64, max as i64];
            divisors.into_iter().flat_map(|b| [Op::Div, Op::Mod].map(|op| with(op, &operands[0], b))).collect()
        });
    }
}

#[test]
fn operands_that_are_the_same_in_every_lane() {
    for ty in INTEGERS {
        check_lanes(&pairs(ty, ty), &[16], |operands| {
            let [a, b] = operands else { unreachable!() };
            let first = |vector: &Expr| Expr::new(vector.ty().element(), Op::Shuffle([0].into()), [vector.clone()]);
            let b = if b.ty().is_vector() { first(b).broadcast(b.ty().lanes) } else { b.clone() };
            [Op::Div, Op::Mod, Op::Shl, Op::Shr].map(|op| Expr::binary(op, a, &b)).to_vec()
        });
    }
}

#[test]
fn fixed_point() {
    use FixedOp::*;
    for ty in INTEGERS {
        check(&pairs(ty, ty), |operands| {
            let [a, b] = operands else { unreachable!() };
            let two = [SaturatingAdd, SaturatingSub, HalvingAdd, HalvingSub, RoundingHalvingAdd];
            let bits = i64::from(ty.bits);
            let shifts = [bits - 1, bits, bits + 2].map(|shift| Expr::number(a.ty().with_code(Code::UInt), shift));
            let products =
                shifts.iter().flat_map(|by| [MulShiftRight, RoundingMulShiftRight].map(|op| fixed(op, &[a, b, by])));
            two.map(|op| fixed(op, &[a, b])).into_iter().chain(products).collect()
        });
    }
}

#[test]
fn float_arithmetic() {
    use MathFn::*;
    for ty in FLOATS {
        check(&pairs(ty, ty), |operands| {
            let [a, b] = operands else { unreachable!() };
            let binary = COMMON.into_iter().chain([Op::AbsDiff]).map(|op| Expr::binary(op, a, b));
            let unary = [Sqrt, Floor, Ceil, Round, Trunc].map(Op::Math).into_iter().chain([Op::Neg, Op::Abs]);
            let test = |function| Expr::new(Type::BOOL.with_lanes(a.ty().lanes), Op::Math(function), [a.clone()]);
            let unfused = add(&mul(a, b), a);
            binary
                .chain(unary.map(|op| Expr::unary(op, a)))
                .chain([IsNan, IsInf, IsFinite].map(test))
                .chain([unfused])
                .collect()
        });
    }
}

#[test]
fn casts() {
    let types = || INTEGERS.into_iter().chain(FLOATS).chain([Type::BOOL]);
    for from in types() {
        check(&[Array::new(from, samples(from, &mut Random(3), 1000))], |operands| {
            let a = &operands[0];
            let convert = |op: Op, to: Type| Expr::new(to.with_lanes(a.ty().lanes), op, [a.clone()]);
            let mut all: Vec<_> = types().map(|to| a.cast(to)).collect();
            all.extend(types().map(|to| convert(Op::Fixed(FixedOp::SaturatingCast), to)));
            all.extend(FLOATS.into_iter().filter(|to| to.bits == from.bits).map(|to| convert(Op::Reinterpret, to)));
            if from.is_float() {
                for (low, high) in [(0, 255), (-70000, 70000), (0, 1 << 31), (-5, 3)] {
                    let clamped = with(Op::Max, &with(Op::Min, a, high), low);
                    let inside = with(Op::Min, &with(Op::Max, &a.cast(Type::I32), low), high.min(1 << 30));
                    all.extend([Type::U8, Type::I16, Type::I32, Type::U32].map(|to| clamped.cast(to)));
                    all.extend([with(Op::Min, a, high).cast(Type::I32), with(Op::Max, a, low).cast(Type::I32), inside]);
                }
            }
            all
        });
    }
}

#[test]
fn indices() {
    let values = || Array::of_ints(Type::I32, (0..400).map(|i| (i * 7919) % 401 - 200));
    check(&[values(), Array::of_ints(Type::I32, (0..400).map(|i| i % 23 - 11))], |operands| {
        let each = |ty| COMMON.map(|op| Expr::binary(op, &operands[0].cast(ty), &operands[1].cast(ty)).cast(Type::I64));
        let a = operands[0].cast(Type::INDEX);
        let [p, q] = [0, 1].map(|i| operands[i].cast(Type::I16).cast(Type::INDEX));
        let weighted = add(&with(Op::Mul, &p, 441), &with(Op::Mul, &q, -37));
        let constants =
            [with(Op::Div, &a, 3), with(Op::Mod, &a, 4), with(Op::Shr, &a, 1), with(Op::Min, &weighted, 900)]
                .map(|e| e.cast(Type::F32));
        [Type::INDEX, Type::OFFSET].into_iter().flat_map(each).chain(constants).collect()
    });
}

/// A random tree of integer operations on widened operands, as fixed-point image code has them.
fn random_tree(random: &mut Random, leaves: &[Expr], ty: Type, depth: usize) -> Expr {
    if depth == 0 {
        return leaves[random.below(leaves.len())].cast(ty);
    }
    let lower = depth - 1 - random.below(depth) * random.below(2);
    let a = random_tree(random, leaves, ty, depth - 1);
    let b = random_tree(random, leaves, ty, lower);
    let constant = [1, 2, 3, 5, 16, 100, 255, -1, -37, 441, 32767, 40000][random.below(12)];
    let other = [Type::U8, Type::I8, Type::U16, Type::I16, Type::U32, Type::I32][random.below(6)];
    match random.below(14) {
        0..=2 => add(&a, &b),
        3 => add(&with(Op::Mul, &a, constant), &with(Op::Mul, &b, 3)),
        4 => Expr::binary(
            [Op::Sub, Op::Mul, Op::Min, Op::Max, Op::And, Op::Or, Op::Xor][random.below(7)].clone(),
            &a,
            &b,
        ),
        5 | 6 => {
            with([Op::Add, Op::Mul, Op::Div, Op::Mod, Op::Min, Op::Max, Op::And][random.below(7)].clone(), &a, constant)
        }
        7 => with([Op::Shl, Op::Shr][random.below(2)].clone(), &a, [1, 2, 8, 15, 16][random.below(5)]),
        8 => Expr::select(&Expr::binary(Op::Lt, &a, &b), &b, &with(Op::Add, &a, 1)),
        9 => a.cast(other).cast(ty),
        10 => Expr::new(other.with_lanes(a.ty().lanes), Op::Fixed(FixedOp::SaturatingCast), [a]).cast(ty),
        11 => Expr::new(a.ty().with_code(Code::UInt), Op::AbsDiff, [a, b]).cast(ty),
        12 => Expr::binary(Op::Sub, &a, &b),
        _ => mul(&a, &b),
    }
}

#[test]
fn random_fixed_point_trees() {
    for (first, second) in [(Type::U8, Type::U8), (Type::U8, Type::I8), (Type::I16, Type::U8), (Type::I16, Type::U16)] {
        let inputs =
            pairs(first, second).map(|array| Array::new(array.ty, (0..array.len()).step_by(3).map(|i| array.get(i))));
        check_lanes(&inputs, &[16], |operands| {
            let random = &mut Random(first.bits.into());
            let tree = |index: usize| {
                let ty = [Type::I32, Type::U32, Type::I32, Type::I16, Type::I64][index % 5];
                random_tree(random, operands, ty, 1 + index % 4).cast([Type::U8, Type::I16, ty][index % 3])
            };
            (0..120).map(tree).collect()
        });
    }
}

#[test]
fn weighted_sums() {
    for ty in INTEGERS {
        check_lanes(&pairs(ty, ty), &[8], |operands| {
            let random = &mut Random(7);
            let mut sum = |terms: i64| {
                (0..terms).fold(operands[0].clone(), |sum, index| {
                    let weight = [random.below(9) as i64 - 3, ty.range().1 as i64, ty.range().0 as i64]
                        [random.below(8).max(5) - 5];
                    let term = with(Op::Mul, &with(Op::Xor, &operands[index as usize % 2], index), weight);
                    Expr::binary([Op::Add, Op::Sub][random.below(2)].clone(), &sum, &term)
                })
            };
            [3, 4, 6, 9, 40].map(&mut sum).to_vec()
        });
    }
}

#[test]
fn widened_idioms() {
    for ty in [Type::U8, Type::I8, Type::U16, Type::I16] {
        check_lanes(&pairs(ty, ty), &[4, 32], |operands| {
            let each_width = |wide: Type| {
                let a = operands[0].cast(wide);
                let b = operands[1].cast(wide);
                let (low, high) = ty.range();
                let product = mul(&a, &b);
                let wide_results = [
                    add(&a, &b),
                    Expr::binary(Op::Sub, &a, &b),
                    with(Op::Shr, &product, 16),
                    with(Op::Div, &with(Op::Mul, &a, 21845), 1 << 17),
                    with(Op::Shr, &with(Op::Add, &product, 1 << 14), 15),
                    Expr::binary(Op::Sub, &add(&add(&product, &mul(&b, &b)), &a), &with(Op::Mul, &b, -32768)),
                    Expr::binary(Op::Sub, &add(&with(Op::Mul, &a, 441), &product), &with(Op::Mul, &b, 300)),
                ];
                wide_results.into_iter().flat_map(move |value| {
                    let saturated =
                        Expr::new(ty.with_lanes(value.ty().lanes), Op::Fixed(FixedOp::SaturatingCast), [value.clone()]);
                    [saturated, with(Op::Max, &with(Op::Min, &value, high as i64), low as i64).cast(ty), value]
                })
            };
            [Type::I32, Type::U32].into_iter().flat_map(each_width).collect()
        });
    }
}

#[test]
fn shuffles_and_reductions() {
    let target = Target::host();
    for ty in [Type::U8, Type::I32, Type::F32, Type::F16, Type::I64] {
        let mut input = Array::of_ints(ty, (0..64).map(|i| (i * 5) % 7));
        let random = &mut Random(4);
        let mut body = Vec::new();
        let mut expected = Vec::new();
        let mut output = Array::zeros(ty, 2000);
        for _ in 0..40 {
            let spans: Vec<_> =
                (0..1 + random.below(5)).map(|_| (random.below(40), [1, 2, 3, 8, 16][random.below(5)])).collect();
            let all: Vec<_> = spans.iter().flat_map(|&(start, lanes)| start..start + lanes).collect();
            let picks: Vec<_> = (0..1 + random.below(20)).map(|_| random.below(all.len()) as u32).collect();
            let args = spans.iter().map(|&(start, lanes)| input.load(&at(start as i64), lanes as u16));
            let shuffle = Expr::new(ty.with_lanes(picks.len() as u16), Op::Shuffle(picks.clone().into()), args);
            body.push(output.store(&at(expected.len() as i64), shuffle));
            expected.extend(picks.iter().map(|&pick| input.get(all[pick as usize])));
        }
        let all =
            [Combiner::Add, Combiner::Mul, Combiner::Min, Combiner::Max, Combiner::And, Combiner::Or, Combiner::Xor];
        for combiner in all.into_iter().take(if ty.is_float() { 4 } else { 7 }) {
            for lanes in [2, 5, 16] {
                let reduced = Expr::new(ty, Op::Reduce(combiner), [input.load(&at(1), lanes)]);
                body.push(output.store(&at(expected.len() as i64), reduced));
                let values = (1..=usize::from(lanes)).map(|i| input.get(i));
                expected.extend(values.reduce(|a, b| combiner.op().apply(ty, &[a, b]).unwrap()));
            }
        }
        run(&target, &mut [&mut input, &mut output], body);
        assert_eq!((0..expected.len()).map(|i| output.get(i)).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn c_functions() {
    let call = |name: &str, a: &Expr| Expr::new(a.ty(), Op::Extern(kallitype_ir::CFunction::pure(name)), [a.clone()]);
    for lanes in [1, 4] {
        let input = Array::of_ints(Type::F64, [1, 8, 27, 64]);
        let roots =
            map(&Target::host(), lanes, &[input], |a| vec![with(Op::Add, &call("cbrt", &a[0]), 0).cast(Type::F32)]);
        assert_eq!(roots[0].ints(), [1, 2, 3, 4]);
    }
    let output = Array::zeros(Type::I32, 1);
    for name in ["no_such_function", "with \"quotes\" (%v9)\n", "llvm.trap", ""] {
        let body = vec![output.store(&at(0), call(name, &Expr::int(Type::I32, 1)))];
        let error = kallitype_llvm::compile_host(&module(&Target::host(), [&output], body)).unwrap_err();
        assert!(error.kind != ErrorKind::Internal && error.message.contains(name), "{error}");
    }
}
