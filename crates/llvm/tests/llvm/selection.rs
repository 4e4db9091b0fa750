//! Which x86 instructions a loop becomes.

use kallitype_ir::*;
use kallitype_llvm::{Dump, dump};

use crate::harness::{Array, *};

const SSE: &str = "x86-64-linux-sse41";
const AVX2: &str = "x86-64-linux-avx2";
const AVX512: &str = "x86-64-linux-avx512_skylake";

/// The instructions of the last loop, which must be one block.
fn inner_loop(target: &Target, arrays: &[&Array], body: Vec<Stmt>) -> Vec<String> {
    let assembly = dump(&module(target, arrays.iter().copied(), body), Dump::Assembly).unwrap();
    let lines = assembly.rsplit_once(".LBB0_").and_then(|(before, _)| before.rsplit_once(":\n")).unwrap().1.lines();
    let instructions = lines.map(str::trim).filter(|line| !line.starts_with(['.', '#']));
    instructions.map(|line| line.trim_start_matches('v').replace('\t', " ")).collect()
}

fn count(instructions: &[String], start: &str) -> usize {
    instructions.iter().filter(|line| line.starts_with(start)).count()
}

/// Checks a loop over one register of each of two inputs; the third operand is the same throughout the loop. `most`
/// bounds its length, loads, stores and counting included, for each of SSE4.1, AVX2 and AVX-512.
#[track_caller]
fn expect(ty: Type, wanted: &str, most: usize, build: impl Fn(&Expr, &Expr, &Expr) -> Expr) {
    for target in [SSE, AVX2, AVX512] {
        let target: Target = target.parse().unwrap();
        let lanes = target.natural_vector_size(ty) as u16;
        let [a, b, mut output] = [0; 3].map(|_| Array::zeros(ty, 0));
        let body = serial(at(100), |i| {
            let offset = with(Op::Mul, i, lanes.into());
            let value = build(&a.load(&offset, lanes), &b.load(&offset, lanes), &b.load(&at(0), 1).broadcast(lanes));
            output.ty = value.ty().element();
            vec![output.store(&offset, value)]
        });
        let found = inner_loop(&target, &[&a, &b, &output], vec![body]);
        assert!(count(&found, wanted) > 0 && found.len() <= most, "{} on {target}: {found:#?}", found.len());
    }
}

fn saturated(value: Expr, ty: Type) -> Expr {
    Expr::new(ty.with_lanes(value.ty().lanes), Op::Fixed(FixedOp::SaturatingCast), [value])
}

fn wide(value: &Expr) -> Expr {
    value.cast(Type::I32)
}

#[test]
fn division_multiplies() {
    expect(Type::U8, "pmul", 14, |a, _, _| with(Op::Div, a, 3));
    expect(Type::U16, "pmulhuw", 7, |a, _, _| with(Op::Div, a, 3));
    expect(Type::I16, "pmulhuw", 12, |a, _, _| with(Op::Div, a, 7));
    expect(Type::I32, "pmuludq", 16, |a, _, _| with(Op::Div, a, 7));
    expect(Type::I32, "psrad", 6, |a, _, _| with(Op::Div, a, 8));
    expect(Type::I32, "mov", 6, |a, _, _| with(Op::Mod, a, 8));
    expect(Type::U16, "pmulhuw", 12, |a, _, same| Expr::binary(Op::Div, a, same));
    expect(Type::I32, "pmuludq", 24, |a, _, same| Expr::binary(Op::Div, a, same));
    expect(Type::I16, "divps", 34, |a, b, _| Expr::binary(Op::Div, a, b));
}

#[test]
fn fixed_point_has_its_own_instructions() {
    let fixed = |op| move |a: &Expr, b: &Expr, _: &Expr| Expr::binary(Op::Fixed(op), a, b);
    expect(Type::U8, "pavgb", 7, fixed(FixedOp::RoundingHalvingAdd));
    expect(Type::I16, "psubsw", 7, fixed(FixedOp::SaturatingSub));
    expect(Type::U8, "pavgb", 7, |a, b, _| {
        with(Op::Div, &with(Op::Add, &add(&wide(a), &wide(b)), 1), 2).cast(Type::U8)
    });
    expect(Type::U8, "paddusb", 7, |a, b, _| with(Op::Min, &add(&wide(a), &wide(b)), 255).cast(Type::U8));
    expect(Type::U8, "psubusb", 7, |a, b, _| saturated(Expr::binary(Op::Sub, &wide(a), &wide(b)), Type::U8));
    expect(Type::I16, "pmulhw", 7, |a, b, _| with(Op::Shr, &mul(&wide(a), &wide(b)), 16).cast(Type::I16));
    expect(Type::I16, "pmulhrsw", 10, |a, b, _| {
        saturated(with(Op::Shr, &with(Op::Add, &mul(&wide(a), &wide(b)), 1 << 14), 15), Type::I16)
    });
    expect(Type::I16, "pmaddwd", 20, |a, b, _| {
        saturated(with(Op::Shr, &add(&with(Op::Mul, &wide(a), 441), &with(Op::Mul, &wide(b), -148)), 8), Type::U16)
    });
}

#[test]
fn neighbouring_products_of_bytes_take_one_multiplication() {
    let a = Array::zeros(Type::U8, 0);
    let b = Array::zeros(Type::I8, 0);
    let output = Array::zeros(Type::I32, 0);
    let body = serial(at(100), |i| {
        let offset = with(Op::Mul, i, 16);
        let products = Expr::binary(Op::Mul, &wide(&a.load(&offset, 16)), &wide(&b.load(&offset, 16)));
        let [even, odd] = [0, 1].map(|first| {
            Expr::new(Type::I32.with_lanes(8), Op::Shuffle((first..16).step_by(2).collect()), [products.clone()])
        });
        vec![output.store(&offset, Expr::binary(Op::Add, &even, &odd))]
    });
    let found = inner_loop(&AVX2.parse().unwrap(), &[&a, &b, &output], vec![body]);
    assert_eq!((count(&found, "pmaddwd"), count(&found, "pmull")), (1, 0), "{found:#?}");
}

#[test]
fn bytes_are_widened_only_to_words() {
    expect(Type::U8, "pmulhuw", 17, |a, b, _| {
        with(Op::Div, &add(&with(Op::Mul, &wide(a), 2), &wide(b)), 3).cast(Type::U8)
    });
    expect(Type::U8, "pmullw", 19, |a, b, _| {
        saturated(with(Op::Shr, &Expr::binary(Op::Sub, &with(Op::Mul, &wide(a), 20), &wide(b)), 4), Type::U8)
    });
}

#[test]
fn equal_and_consecutive_weights_share_a_multiplication() {
    expect(Type::I32, "pmulld", 16, |a, b, same| {
        let terms = [(a.clone(), 1001), (b.clone(), 1000), (Expr::binary(Op::Min, a, same), 1000)];
        terms.iter().map(|(term, weight)| with(Op::Mul, term, *weight)).reduce(|sum, term| add(&sum, &term)).unwrap()
    });
}

#[test]
fn repeated_updates_load_and_store_once() {
    let [input, output] = [0; 2].map(|_| Array::zeros(Type::F32, 0));
    let body = serial(at(100), |i| {
        let update = |step: i64| {
            let place = with(Op::Add, &with(Op::Mul, i, 16), step % 2 * 8);
            output.store(&place, add(&output.load(&place, 8), &input.load(&with(Op::Add, i, step), 8)))
        };
        (0..8).map(update).collect()
    });
    let found = inner_loop(&AVX2.parse().unwrap(), &[&input, &output], vec![body]);
    assert_eq!((count(&found, "addps"), count(&found, "mov") - count(&found, "movq")), (8, 4), "{found:#?}");
}

#[test]
fn floats() {
    expect(Type::F32, "minps", 7, |a, b, _| Expr::binary(Op::Min, a, b));
    expect(Type::F32, "cvttps2dq", 12, |a, _, _| a.cast(Type::I32));
    expect(Type::F32, "cvttps2dq", 10, |a, _, _| a.cast(Type::U8));
    expect(Type::F32, "cvttps2dq", 10, |a, _, _| with(Op::Max, &with(Op::Min, a, 65535), 0).cast(Type::U16));
    expect(Type::F32, "cvttps2dq", 9, |a, _, _| with(Op::Max, &with(Op::Min, &a.cast(Type::I32), 6), 0));
    expect(Type::F32, "pslld", 40, |a, _, _| Expr::unary(Op::Math(MathFn::Exp), a));
}

#[test]
fn a_register_tile_never_touches_the_stack() {
    let [left, right, output] = [0; 3].map(|_| Array::zeros(Type::F32, 0));
    let tile = Symbol::unique("tile");
    let vector = Type::F32.with_lanes(8);
    let places = || (0..12).map(|index| (index / 2, index % 2, at(8 * index)));
    // Another allocation under the same symbol has no say.
    let allocation = allocate(&tile, Type::F32, vec![at(96)], Memory::Stack);
    let elsewhere = store(&tile, &left.load(&at(0), 1).cast(Type::INDEX), left.load(&at(0), 1));
    let mut body =
        vec![Stmt::when(Expr::bool(true), vec![allocation.clone(), elsewhere, Stmt::Free(tile.clone())]), allocation];
    body.extend((0..96).map(|index| store(&tile, &at(index), Expr::float(Type::F32, 0.0))));
    body.push(serial(at(1024), |k| {
        let update = |(row, column, place): (i64, i64, Expr)| {
            let a = left.load(&with(Op::Add, k, 1024 * row), 1).broadcast(8);
            let b = right.load(&with(Op::Add, &with(Op::Mul, k, 16), 8 * column), 8);
            store(&tile, &place, add(&load(&tile, vector, [place.clone()]), &mul(&a, &b)))
        };
        places().map(update).collect()
    }));
    body.extend((0..89).step_by(7).map(|start| output.store(&at(2 * start), load(&tile, vector, [at(start)]))));
    body.push(Stmt::Free(tile));
    let found = inner_loop(&AVX2.parse().unwrap(), &[&left, &right, &output], body);
    assert!(count(&found, "fmadd") == 12 && found.len() <= 24, "{found:#?}");
}
