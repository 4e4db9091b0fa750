//! Stages computed by C functions.

use kallitype_engine::{RawBuffer, bound_buffer, register_extern};
use kallitype_lang::plan::{External, ExternalArg};
use kallitype_runtime::Dim;

use crate::*;

/// `to(x) = from(x + shift) * gain`. It fails for a gain of zero.
unsafe extern "C" fn shifted(from: &RawBuffer, shift: i32, gain: f32, to: &RawBuffer) -> i32 {
    // SAFETY: both have one dimension, and `from` covers what the query asked for.
    unsafe {
        let (source, target) = (&mut *from.dim, *to.dim);
        if from.host.is_null() {
            (source.min, source.extent) = (target.min + shift, target.extent);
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
