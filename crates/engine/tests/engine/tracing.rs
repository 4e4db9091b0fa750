//! What `print` and tracing write.

use kallitype_lang::ops::{self, Shown};

use crate::*;

#[test]
fn prints_reach_the_handler() {
    let rest = [Shown::Text("halved is".into()), Shown::Value(ops::div(var("x").cast(Type::F32), int(2)).unwrap())];
    let program = compile(&define("out", "x", &[ops::print(var("x"), &rest).unwrap()]));
    assert_eq!(printed(|| drop(realize(&program, &[2]))), ["0 halved is 0.000000", "1 halved is 0.500000"]);
}

#[test]
fn traces_are_in_halides_format() {
    let doubled = define("doubled", "x", &[mul(var("x"), int(2))]);
    let out = define("out", "x", &[add(at(&doubled, &[add(var("x"), int(3))]), int(1))]);
    let traces = [Directive::TraceLoads, Directive::TraceStores, Directive::TraceRealizations];
    schedule(&doubled, traces.into_iter().chain([root(), Directive::TraceTag("{} tag".into())]));
    schedule(&out, [Directive::TraceStores, vectorize(2, None)]);
    let program = compile(&out);
    let expected = r#"Begin pipeline out.0()
Tag doubled.0() tag = "{} tag"
Begin realization doubled.0(3, 2)
Produce doubled.0(3, 2)
Store doubled.0(3) = 6
Store doubled.0(4) = 8
End produce doubled.0(3, 2)
Consume doubled.0(3, 2)
Load doubled.0(<3, 4>) = <6, 8>
Store out.0(<0, 1>) = <7, 9>
End consume doubled.0(3, 2)
End realization doubled.0(3, 2)
End pipeline out.0()"#;
    assert_eq!(printed(|| drop(realize(&program, &[2]))).join("\n"), expected);
}

#[test]
fn the_target_can_trace_everything() {
    let source = input("source", 1);
    bind(&source, &ramp(&[1]));
    let program =
        compile_for(&define("out", "x", &[source.call(&[var("x")]).unwrap()]), "host-trace_loads-trace_stores");
    let lines = printed(|| drop(realize(&program.unwrap(), &[1])));
    assert_eq!(lines[1..3], ["Load source.0(0) = 0", "Store out.0(0) = 0"]);
}
