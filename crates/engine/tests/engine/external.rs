//! Stages computed by C functions.

use kallitype_engine::{RawBuffer, RawDim, bound_buffer, register_extern, scalar_type};
use kallitype_ir::Value;
use kallitype_lang::plan::{External, ExternalArg};
use kallitype_runtime::{Dim, Element};

use crate::*;

/// `to(x) = from(x + shift) * gain`. It fails for a gain of zero.
unsafe extern "C" fn shifted(from: &RawBuffer, shift: i32, gain: f32, to: &RawBuffer) -> i32 {
    // SAFETY: both have one dimension, and `from` covers what the query asked for.
    unsafe {
        let source = &mut *from.dim;
        let target = *to.dim;
        if from.host.is_null() {
            source.min = target.min + shift;
            source.extent = target.extent;
            return 0;
        }
        for step in 0..target.extent {
            let value =
                *from.host.cast::<i32>().offset(((target.min + step + shift - source.min) * source.stride) as isize);
            *to.host.cast::<i32>().offset((step * target.stride) as isize) = (value as f32 * gain) as i32;
        }
    }
    if gain == 0.0 { 17 } else { 0 }
}

fn stage(function: &str, from: kallitype_ir::Symbol, shift: i32, gain: f64) -> Func {
    // SAFETY: these are the function's arguments.
    unsafe { register_extern("shifted", shifted as _) };
    let args = vec![
        ExternalArg::Buffer(from),
        ExternalArg::Scalar(int(shift)),
        ExternalArg::Scalar(Expr::float(Type::F32, gain)),
    ];
    let func = Func::new("stage", Location::caller());
    let external = External { name: function.into(), args, device: None };
    func.define_extern(external, &[Type::I32], &[Var::named("x")], Location::caller()).unwrap();
    func
}

#[test]
fn queries_decide_what_producers_compute() {
    for tiled in [false, true] {
        let squares = define("squares", "x", &[mul(var("x"), var("x"))]);
        let first = stage("shifted", squares.owning_symbol(), 2, 2.0);
        let second = stage("shifted", first.owning_symbol(), 1, 5.0);
        let out = define("out", "x", &[at(&second, &[add(var("x"), int(-1))])]);
        schedule(&out, [split("x", 2)]);
        for func in [&squares, &first, &second] {
            schedule(func, [if tiled { Directive::ComputeAt(level(&out, "x")) } else { root() }]);
        }
        assert_eq!(realize(&compile(&out), &[5]), [40, 90, 160, 250, 360]);
    }
}

#[test]
fn queries_decide_what_inputs_must_cover() {
    let source = input("source", 1);
    let program = compile(&stage("shifted", source.owning_symbol(), 3, 1.0));
    program.infer_input_bounds(&program.output_shapes(&[2]).unwrap()).unwrap();
    assert_eq!(bound_buffer(&source).unwrap().view().dims(), [Dim { min: 3, extent: 2, stride: 1 }]);
    bind(&source, &ramp(&[5]));
    assert_eq!(realize(&program, &[2]), [3, 4]);
    assert_refused(program.realize(&[3]), &["source", "from 3 to 5"]);
}

#[test]
fn a_missing_or_failing_function_is_an_error() {
    let source = input("source", 1);
    bind(&source, &ramp(&[5]));
    assert_refused(compile_for(&stage("nowhere", source.owning_symbol(), 0, 1.0), "host"), &["nowhere", "external.rs"]);
    assert_refused(compile(&stage("shifted", source.owning_symbol(), 0, 0.0)).realize(&[2]), &["stage", "17"]);
}

/// Registers a function `many` with these parameters, which writes each to one element of its output. Gives the values.
macro_rules! many {
    ($($name:ident: $ty:ty = $value:expr),* $(,)?) => {{
        unsafe extern "C" fn many($($name: $ty,)* to: &RawBuffer) -> i32 {
            if !to.host.is_null() {
                let values = [$($name as i128 as f64),*];
                // SAFETY: the test asks for a dense output with an element for each argument.
                unsafe { to.host.cast::<f64>().copy_from(values.as_ptr(), values.len()) };
            }
            0
        }
        // SAFETY: the stage is defined with the arguments that follow.
        unsafe { register_extern("many", many as _) };
        [$(Value::from_slot(scalar_type(<$ty>::TYPE), <$ty>::to_slot($value))),*]
    }};
}

#[test]
fn a_function_takes_any_number_of_arguments_of_any_type() {
    let arguments = many!(
        a0: bool = true, a1: i8 = -128, a2: f32 = -3.0, a3: u8 = 255, a4: f64 = 1e15, a5: i16 = -30_000,
        a6: u16 = 60_000, a7: i32 = i32::MIN, a8: u32 = u32::MAX, a9: i64 = -(1 << 50),
        b0: u64 = 1 << 63, b1: f32 = 11.0, b2: f64 = 12.0, b3: f32 = 13.0, b4: f64 = 14.0, b5: f32 = 15.0,
        b6: f64 = 16.0, b7: f32 = 17.0, b8: f64 = 18.0, b9: f32 = 19.0,
        c0: bool = false, c1: i8 = -21, c2: u8 = 222, c3: i16 = -23, c4: u16 = 24, c5: i32 = -25, c6: u32 = 26,
        c7: i64 = -27, c8: u64 = 28, c9: bool = true,
        d0: i8 = -30, d1: f32 = 31.0, d2: i8 = 32, d3: i16 = -33, d4: i32 = 34, d5: i64 = -35, d6: u8 = 36,
        d7: f64 = -37.0, d8: u16 = 38, d9: i8 = -39,
    );
    let args = arguments.iter().map(|value| ExternalArg::Scalar(Expr::from(*value))).collect();
    let stage = Func::new("stage", Location::caller());
    let external = External { name: "many".into(), args, device: None };
    stage.define_extern(external, &[Type::F64], &[Var::named("x")], Location::caller()).unwrap();
    let received = compile(&stage).realize(&[arguments.len() as i32]).unwrap()[0].view().to_vec::<f64>().unwrap();
    assert_eq!(received, arguments.map(|value| f64::from_slot(value.cast(Type::F64).to_slot())));
}

/// `to(x, y) = first(y, x) - second(y, x)`, for whole groups of four columns.
unsafe extern "C" fn transposed_difference(first: &RawBuffer, second: &RawBuffer, to: &RawBuffer) -> i32 {
    // SAFETY: all three have two dimensions, and the inputs cover what the query asked for.
    unsafe {
        let [x, y] = &mut *to.dim.cast::<[RawDim; 2]>();
        if to.host.is_null() {
            x.extent = (x.extent + 3) / 4 * 4;
            for from in [first, second] {
                *from.dim.cast() = [*y, *x];
            }
            return 0;
        }
        let element = |buffer: &RawBuffer, at: [i32; 2]| {
            let steps = (0..2).map(|dim| (at[dim] - (*buffer.dim.add(dim)).min) * (*buffer.dim.add(dim)).stride);
            buffer.host.cast::<i32>().offset(steps.sum::<i32>() as isize)
        };
        let x = *x;
        let y = *y;
        for (x, y) in (x.min..x.min + x.extent).flat_map(|x| (y.min..y.min + y.extent).map(move |y| (x, y))) {
            *element(to, [x, y]) = *element(first, [y, x]) - *element(second, [y, x]);
        }
        x.extent % 4
    }
}

#[test]
fn a_stage_may_grow_its_output_and_read_tuples_in_any_layout() {
    // SAFETY: these are the function's arguments.
    unsafe { register_extern("transposed_difference", transposed_difference as _) };
    for by_rows in [false, true] {
        let pair = define("pair", "xy", &[mul(var("x"), int(10)), var("y")]);
        let stage = Func::new("stage", Location::caller());
        let dims = ["x", "y"].map(Var::named);
        let args = vec![ExternalArg::Buffer(pair.owning_symbol())];
        let external = External { name: "transposed_difference".into(), args, device: None };
        stage.define_extern(external, &[Type::I32], &dims, Location::caller()).unwrap();
        let out = define("out", "xy", &[at(&stage, &[add(var("x"), int(1)), add(var("y"), int(2))])]);
        schedule(&pair, [root(), Directive::ReorderStorage(vec![dims[1].into(), dims[0].into()])]);
        schedule(&pair, [Directive::Memoize { eviction_key: None }]);
        if by_rows {
            schedule(
                &stage,
                [Directive::ComputeAt(level(&out, "y")), Directive::StoreAt(LoopLevel::Root), Directive::Async],
            );
        }
        let program = compile(&out);
        assert_eq!([realize(&program, &[3, 2]), realize(&program, &[3, 2])], [[19, 18, 17, 29, 28, 27]; 2]);
    }
}
