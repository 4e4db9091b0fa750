//! What a pipeline accepts, what it refuses, and the shapes that it asks for.

use kallitype_engine::{Argument, Callable, Parameter, bound_buffer};
use kallitype_ir::{Field, Value};
use kallitype_lang::algorithm::Param;
use kallitype_runtime::{Dim, Element};

use crate::*;

/// `out(x) = source(x) + source(x + 1)`.
fn pairs() -> (Input, Func) {
    let source = input("source", 1);
    let read = |offset| source.call(&[add(var("x"), int(offset))]).unwrap();
    let out = define("out", "x", &[add(read(0), read(1))]);
    (source, out)
}

fn wrap(memory: &View, bytes_in: usize, dims: &[Dim], read_only: bool) -> Arc<View> {
    let owner = Box::new(memory.clone());
    // SAFETY: the tests stay within `memory`, which the owner keeps.
    unsafe { Buffer::from_raw(memory.address().add(bytes_in), i32::TYPE, dims, read_only, Some(owner)) }.unwrap().view()
}

fn line(extent: i32, stride: i64) -> Dim {
    Dim { min: 0, extent, stride }
}

#[test]
fn unsuitable_buffers_are_refused_and_nothing_is_written() {
    let (source, out) = pairs();
    let program = compile(&out);
    let target = ramp(&[4]);
    assert_refused(program.run([target.clone()]), &["source", "not bound"]);
    let inputs: [(_, &[&str]); 6] = [
        (ramp(&[4]), &["arguments.rs", "input source", "from 0 to 4", "0 to 3"]),
        (ramp(&[5, 1]), &["1 dimension", "given 2"]),
        (Buffer::new(u8::TYPE, &[5]).unwrap().view(), &["int32", "uint8"]),
        (wrap(&ramp(&[10]), 0, &[line(5, 2)], true), &["stride 1", "given 2"]),
        (wrap(&ramp(&[10]), 1, &[line(5, 1)], true), &["aligned to 4"]),
        (ramp(&[5]).deallocated().into(), &["no memory"]),
    ];
    for (view, words) in inputs {
        bind(&source, &view);
        assert_refused(program.run([target.clone()]), words);
    }
    bind(&source, &wrap(&ramp(&[5]), 0, &[line(5, 1)], true));
    assert_refused(program.run([wrap(&target, 0, &[line(4, 1)], true)]), &["output out", "read-only"]);
    assert_refused(program.run([]), &["1 output"]);
    assert_eq!(values(&target), [0, 1, 2, 3]);
    program.run([target.clone()]).unwrap();
    assert_eq!(values(&target), [1, 3, 5, 7]);
    assert!(target.host_dirty().unwrap());
    // What was admitted last time says nothing of other shapes.
    assert_refused(program.run([ramp(&[5])]), &["from 0 to 5"]);
}

#[test]
fn strides_may_be_negative_and_do_not_matter_along_one_element() {
    let (source, out) = pairs();
    source.shape().constrain(0, Field::Stride, None).unwrap();
    bind(&source, &wrap(&ramp(&[5]), 16, &[line(3, -2)], true));
    let program = compile(&out);
    let target = ramp(&[1]);
    assert_eq!(realize(&program, &[2]), [6, 2]);
    program.run([wrap(&target, 0, &[line(1, 77)], false)]).unwrap();
    assert_eq!(values(&target), [6]);
}

#[test]
fn a_pipeline_run_in_place_reads_the_old_values() {
    let ((source, out), memory) = (pairs(), ramp(&[5]));
    bind(&source, &memory);
    compile(&out).run([wrap(&memory, 4, &[line(4, 1)], false)]).unwrap();
    assert_eq!(values(&memory), [0, 1, 3, 5, 7]);
}

#[test]
fn outputs_may_interleave_but_not_overlap() {
    let out = define("out", "x", &[var("x"), mul(var("x"), int(10))]);
    for shape in out.output_shapes().unwrap() {
        shape.constrain(0, Field::Stride, None).unwrap();
    }
    let program = compile(&out);
    let memory = ramp(&[6]);
    let part = |first: usize, extent, stride| wrap(&memory, 4 * first, &[line(extent, stride)], false);
    assert_refused(program.run([part(0, 3, 1), part(2, 3, 1)]), &["out.0", "overlaps", "out.1"]);
    assert_refused(program.run([part(0, 3, 0), part(3, 3, 1)]), &["out.0", "overlap"]);
    assert_refused(program.run([part(0, 2, 1), part(3, 3, 1)]), &["out.1", "extent"]);
    program.run([part(0, 3, 2), part(1, 3, 2)]).unwrap();
    assert_eq!(values(&memory), [0, 0, 1, 10, 2, 20]);
}

#[test]
fn automatic_tails_suit_every_size() {
    let (source, out) = pairs();
    schedule(&out, [vectorize(8, None)]);
    let program = compile(&out);
    for size in [0, 1, 7, 8, 9, 3] {
        let (expected, target): (Vec<_>, _) = ((0..size).map(|x| 2 * x + 1).collect(), ramp(&[size]));
        bind(&source, &ramp(&[size + 1]));
        program.run([target.clone()]).unwrap();
        assert_eq!([values(&target), realize(&program, &[size])], [expected.clone(), expected]);
    }
}

#[test]
fn realize_allocates_what_the_schedule_writes() {
    let out = define("out", "x", &[var("x")]);
    schedule(&out, [vectorize(8, Some(Tail::RoundUp))]);
    let program = compile(&out);
    assert_eq!(realize(&program, &[3]), [0, 1, 2]);
    assert_refused(program.run([ramp(&[3])]), &["output out", "from 0 to 7"]);
    assert_refused(program.realize(&[-1]), &["negative"]);
    assert_refused(program.realize(&[3, 3]), &["1 dimension"]);
}

#[test]
fn realize_follows_constraints() {
    let out = define("out", "xyc", &[add(var("x"), mul(var("c"), int(10)))]);
    let shape = &out.output_shapes().unwrap()[0];
    for (dim, field, value) in [(0, Field::Stride, 3), (2, Field::Stride, 1), (2, Field::Extent, 3), (2, Field::Min, 0)]
    {
        shape.constrain(dim, field, Some(int(value).into())).unwrap();
    }
    let program = compile(&out);
    let view = program.realize(&[2, 2, 2]).unwrap()[0].view();
    assert_eq!(
        (view.dims(), values(&view)),
        (&[line(2, 3), line(2, 6), line(2, 1)][..], vec![0, 1, 0, 1, 10, 11, 10, 11])
    );
    assert_refused(program.realize(&[2, 2, 4]), &["constrained", "dimension 2"]);
}

#[test]
fn bounds_queries_find_the_region_read() {
    let source = input("source", 2);
    let read = source.call(&[add(var("x"), int(-2)), mul(var("y"), int(3))]).unwrap();
    let program = compile(&define("out", "xy", &[read]));
    program.infer_input_bounds(&program.output_shapes(&[5, 4]).unwrap()).unwrap();
    assert_eq!(bound_buffer(&source).unwrap().view().dims(), [Dim { min: -2, extent: 5, stride: 1 }, line(10, 5)]);
}

#[test]
fn coordinates_that_overflow_are_refused() {
    let source = input("source", 1);
    let out = define("out", "x", &[source.call(&[mul(var("x"), int(1 << 30))]).unwrap()]);
    bind(&source, &ramp(&[4]));
    assert_refused(compile(&out).realize(&[5]), &["source"]);
}

#[test]
fn callables_take_arguments_in_the_order_chosen() {
    let source = input("source", 1);
    let gain = Param::new("gain", Type::I32, Location::caller()).unwrap();
    gain.set_max(Some(int(9).into())).unwrap();
    let program = Arc::new(compile(&define("out", "x", &[mul(source.call(&[var("x")]).unwrap(), gain.expr())])));
    assert_refused(program.scalars(), &["gain", "no value"]);
    assert_refused(
        Callable::new(program.clone(), vec![Parameter::Scalar(gain.clone())]),
        &["source", "not in the list"],
    );
    let callable = Callable::new(program, vec![Parameter::Buffer(source), Parameter::Scalar(gain)]).unwrap();
    let target = ramp(&[3]);
    let call = |ty, gain| {
        callable.call(&[
            Argument::Buffer(ramp(&[3])),
            Argument::Scalar(Value::int(ty, gain)),
            Argument::Buffer(target.clone()),
        ])
    };
    call(Type::I32, 5).unwrap();
    assert_refused(call(Type::I32, 10), &["gain", "10"]);
    assert_refused(call(Type::U8, 1), &["gain", "uint8"]);
    assert_eq!(values(&target), [0, 5, 10]);
}

#[test]
fn a_target_for_another_machine_is_refused() {
    assert_refused(compile_for(&pairs().1, "riscv-64-linux"), &["riscv"]);
}
