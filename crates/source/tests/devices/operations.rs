//! Every operation on every type, over all pairs of awkward values.

use kallitype_ir::{Code, ErrorKind, Expr, FixedOp, Loop, LoopKind, MathFn, Op, Stmt, Store, Symbol, Type, Value};

use crate::c;
use crate::harness::{THREADS, TYPES, Test, load, plus};

const PAIRS: usize = 16 * 16;

fn awkward(ty: Type) -> [Value; 16] {
    if ty.is_float() {
        let nan = f64::NAN;
        let infinity = f64::INFINITY;
        [
            0.0,
            1.0,
            -1.0,
            0.5,
            2.5,
            -3.5,
            0.1,
            255.9,
            -129.0,
            65504.0,
            2147483648.0,
            -1e19,
            1.00048828126,
            nan,
            infinity,
            -infinity,
        ]
        .map(|value| Value::float(ty, value))
    } else {
        let (min, max) = ty.range();
        let bits = i128::from(ty.bits);
        [0, 1, -1, 2, -2, 3, -7, bits - 1, bits, -bits, 100, min, min + 1, max, max / 2 + 2, 0x1234_5678_8100_0001]
            .map(|value| Value::int(ty, value))
    }
}

/// Operations on `a` and `b`, and some on `a` and a constant.
fn operations(a: &Expr, b: &Expr) -> Vec<Expr> {
    let ty = a.ty();
    let mut binary = vec![Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Min, Op::Max, Op::Eq, Op::Ne, Op::Lt, Op::Le];
    let magnitude = if ty.is_signed() { ty.with_code(Code::UInt) } else { ty };
    let mut all =
        vec![Expr::new(magnitude, Op::Abs, [a.clone()]), Expr::new(magnitude, Op::AbsDiff, [a.clone(), b.clone()])];
    all.extend(TYPES.into_iter().filter(|to| to.bits < 64 || ty.bits == 64).map(|to| a.cast(to)));
    if ty.is_float() {
        use MathFn::*;
        all.extend(
            [Sqrt, Floor, Ceil, Round, Trunc, Exp, Log, Sin, Tanh].map(|function| Expr::unary(Op::Math(function), a)),
        );
        all.extend(
            [IsNan, IsInf, IsFinite]
                .map(|test| Expr::new(Type::BOOL.with_lanes(ty.lanes), Op::Math(test), [a.clone()])),
        );
        all.push(Expr::unary(Op::Neg, a));
    } else {
        binary.extend([Op::Mod, Op::And, Op::Or, Op::Xor]);
        all.extend([Op::Not, Op::PopCount, Op::LeadingZeros, Op::TrailingZeros].map(|op| Expr::unary(op, a)));
        all.push(Expr::new(ty, Op::Mux, [a.clone(), b.clone(), a.clone(), Expr::number(ty, 1)]));
    }
    if ty.is_integer() && !ty.is_bool() {
        use FixedOp::*;
        binary.extend([Op::Shl, Op::Shr]);
        binary
            .extend([SaturatingAdd, SaturatingSub, HalvingSub, RoundingHalvingAdd, RoundingShiftRight].map(Op::Fixed));
        for op in [Op::Div, Op::Mod, Op::Shl, Op::Shr] {
            all.extend([0, 4, 7, -3].map(|constant| Expr::binary(op.clone(), a, &Expr::number(ty, constant))));
        }
    }
    all.extend(binary.into_iter().map(|op| Expr::binary(op, a, b)));
    all.extend(with_limited_operands(a, b));
    all
}

/// Operations whose checks are left out, because of the ranges of their operands.
fn with_limited_operands(a: &Expr, b: &Expr) -> Vec<Expr> {
    let with = |op, value: &Expr, constant| Expr::binary(op, value, &Expr::number(value.ty(), constant));
    if a.ty().is_float() {
        let clamped = |least| with(Op::Max, &with(Op::Min, a, 100), least);
        return vec![
            clamped(0).cast(Type::U8),
            clamped(0).cast(Type::U32),
            clamped(-100).cast(Type::I8),
            clamped(-1).cast(Type::U32),
        ];
    }
    if a.ty().is_bool() {
        return Vec::new();
    }
    let natural = with(Op::And, a, 15);
    let positive = with(Op::Add, &with(Op::And, b, 7), 1);
    [Op::Div, Op::Mod, Op::Mul, Op::Sub].map(|op| Expr::binary(op, &natural, &positive)).into()
}

fn evaluate(expr: &Expr, operands: &[Expr; 2], values: &[Value; 2]) -> Value {
    if let Some(at) = operands.iter().position(|operand| operand == expr) {
        return values[at];
    }
    let expr = expr.unbroadcast();
    let args: Vec<Value> = expr.args().iter().map(|arg| evaluate(arg, operands, values)).collect();
    expr.op().apply(expr.ty().element(), &args).unwrap()
}

fn agrees(operation: &Expr, got: Value, want: Value) -> bool {
    if !want.ty().is_float() {
        return got.to_slot() == want.to_slot();
    }
    let ty = want.ty();
    let got = got.as_float();
    let want = want.as_float();
    let digits = if ty == Type::BF16 { 7 } else { [10, 21, 50][usize::from(ty.bits / 32)] };
    let slack = if matches!(operation.op(), Op::Div | Op::Math(_)) {
        want.abs().min(f64::MAX) * 0.5f64.powi(digits)
    } else {
        0.0
    };
    got == want || (got - want).abs() <= slack || (got.is_nan() && want.is_nan())
}

fn pairs(ty: Type) -> Vec<[Value; 2]> {
    awkward(ty).into_iter().flat_map(|a| awkward(ty).map(|b| [a, b])).collect()
}

/// Stores the bits of each operation in a row of `results`.
fn stores(operations: &[Expr], results: &Symbol, word: Type, position: &Expr) -> Vec<Stmt> {
    let store = |(row, operation): (usize, &Expr)| {
        let bits = Expr::new(operation.ty().with_code(Code::UInt), Op::Reinterpret, [operation.clone()]);
        Stmt::Store(Store::plain(results, vec![plus(position, row * PAIRS)], bits.cast(word)))
    };
    operations.iter().enumerate().map(store).collect()
}

fn check(place: &str, operations: &[Expr], operands: &[Expr; 2], results: &[Value]) {
    assert_eq!(results.len(), operations.len() * PAIRS);
    for (operation, row) in operations.iter().zip(results.chunks(PAIRS)) {
        let ty = operation.ty().element();
        for (pair, got) in pairs(operands[0].ty().element()).iter().zip(row) {
            let want = evaluate(operation, operands, pair);
            let got = Value::from_slot(ty, got.to_slot());
            assert!(agrees(operation, got, want), "{place}: {operation} of {pair:?} is {got:?}, not {want:?}");
        }
    }
}

#[test]
fn operations_match_their_evaluation() {
    for ty in TYPES {
        let mut test = Test::new();
        let position = test.position();
        let operands = [0, 1]
            .map(|side| load(&test.buffer(pairs(ty).iter().map(|pair| pair[side]).collect(), false), ty, &position));
        let operations = operations(&operands[0], &operands[1]);
        let word = Type::uint(ty.bits.max(32));
        let results = test.buffer(vec![Value::int(word, 0); PAIRS * operations.len()], true);
        test.kernel.body = stores(&operations, &results, word, &position);
        test.run(PAIRS as u32 / THREADS, |api, buffers| check(api, &operations, &operands, &buffers[2]));
    }
}

#[test]
fn operations_in_c_match_their_evaluation() {
    let mut buffers = Vec::new();
    let mut body = Vec::new();
    let mut expected = Vec::new();
    let mut buffer = |values: Vec<Value>| {
        buffers.push((Symbol::unique("*/ not a name"), values));
        (buffers[buffers.len() - 1].0.clone(), buffers.len() - 1)
    };
    for ty in TYPES {
        let inputs = [0, 1].map(|side| buffer(pairs(ty).iter().map(|pair| pair[side]).collect()).0);
        for lanes in [1, (32 / ty.bytes() as u16).min(16)] {
            let var = Symbol::unique("step");
            let position = Expr::binary(Op::Mul, &Expr::var(Type::INDEX, &var), &Expr::index(lanes.into()));
            let operands = inputs.each_ref().map(|input| load(input, ty.with_lanes(lanes), &position));
            let operations = operations(&operands[0], &operands[1]);
            let word = Type::uint(ty.bits.max(32));
            let (results, index) = buffer(vec![Value::int(word, 0); PAIRS * operations.len()]);
            let inner = stores(&operations, &results, word, &position);
            let begin = Expr::index(0);
            let end = Expr::index(PAIRS as i64 / i64::from(lanes));
            body.push(Stmt::For(Loop::new(&var, &begin, &end, LoopKind::Parallel, inner)));
            expected.push((operations, operands, index));
        }
    }
    let after = c::run(&buffers, body);
    for (operations, operands, index) in expected.iter() {
        check("C", operations, operands, &after[*index]);
    }
}

#[test]
fn strict_operations_are_not_reassociated() {
    let mut test = Test::new();
    let result = test.buffer(vec![Value::float(Type::F32, 7.0)], true);
    let [small, large] = [1.0, 1e10].map(|value| test.scalar(Value::float(Type::F32, value)));
    let sum = Expr::binary(Op::Add, &small, &large).with_strict(true);
    test.push(Stmt::Store(Store::plain(
        &result,
        vec![Expr::index(0)],
        Expr::binary(Op::Sub, &sum, &large).with_strict(true),
    )));
    test.run(1, |api, buffers| assert_eq!(buffers[0][0].as_float(), 0.0, "{api}"));
}

#[test]
fn a_type_that_the_device_lacks_is_refused_by_name() {
    let mut test = Test::new();
    let result = test.buffer(vec![Value::int(Type::U8, 0)], true);
    let value = test.position().cast(Type::F64).cast(Type::U8);
    test.push(Stmt::Store(Store::plain(&result, vec![Expr::index(0)], value)));
    let error = kallitype_source::wgsl("subject", &test.kernel, &[Type::F64], false).unwrap_err();
    assert!(error.kind == ErrorKind::Target && error.message.starts_with("subject needs float64"), "{error}");
}

#[test]
fn a_conversion_that_cannot_overflow_has_no_checks() {
    let choices = |limit: Option<i64>| {
        let mut test = Test::new();
        let result = test.buffer(vec![Value::int(Type::I32, 0)], true);
        let mut float = test.scalar(Value::float(Type::F32, 1.0));
        if let Some(limit) = limit {
            float = Expr::binary(Op::Min, &Expr::unary(Op::Abs, &float), &Expr::number(Type::F32, limit));
        }
        test.push(Stmt::Store(Store::plain(&result, vec![Expr::index(0)], float.cast(Type::I32))));
        kallitype_source::opencl(&["subject"], &[&test.kernel], &[]).unwrap().matches('?').count()
    };
    assert_eq!(choices(None), 3);
    assert_eq!(choices(Some(100)), 1, "only the `min` chooses");
}
