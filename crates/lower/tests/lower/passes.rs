//! The IR before and after each pass.

use std::process::Command;

use kallitype_ir::Type;
use kallitype_lang::algorithm::Func;
use kallitype_lang::ops;
use kallitype_lang::schedule::{Directive, Tail};

use crate::support::*;

#[test]
fn every_pass_has_a_snapshot() {
    for pass in kallitype_lower::pass_names() {
        assert!(snapshot_path(&format!("passes/{pass}")).exists(), "{pass} has no snapshot; add a test to this file");
    }
}

/// A Func of `x`, and an output that adds two neighbouring values of it.
fn pair() -> [Func; 2] {
    let f = func("f", [x()], mul(x(), 3));
    let out = func("out", [x()], add(f.at([x()]), f.at([add(x(), 1)])));
    [f, out]
}

fn stencil_with_clamps() -> Func {
    let edge = clamped(&input(&[100]), 99);
    func("out", [x()], add(edge.at([add(x(), -1)]), edge.at([add(x(), 1)])))
}

#[test]
fn build_nest() {
    let [f, out] = pair();
    Case::new(&out, &[100]).with(&f, [COMPUTE_ROOT]).check_pass("build_nest");
}

#[test]
fn simplify() {
    let out = func("out", [x()], x());
    Case::new(&out, &[ANY]).with(&out, [split("x", 8, Tail::GuardWithIf)]).check_pass("simplify");
}

#[test]
fn map_threads() {
    let [f, out] = pair();
    let threads = Directive::Gpu { blocks: Vec::new(), threads: vec![var("x")], api: None };
    let case = Case::new(&out, &[64]).on(CUDA).with(&out, [gpu_tile("x", 16)]);
    case.with(&f, [compute_at(&out, "x"), threads]).check_pass("map_threads");
}

#[test]
fn partition() {
    Case::new(&stencil_with_clamps(), &[100]).check_pass("partition");
}

#[test]
fn partition_of_vectors() {
    let out = stencil_with_clamps();
    Case::new(&out, &[100]).with(&out, [vectorize("x", 8)]).check_pass("partition.vectors");
}

#[test]
fn drop_hints() {
    let out = func("out", [x()], clamped(&input(&[100]), 99).at([add(x(), 1)]));
    Case::new(&out, &[100]).check_pass("drop_hints");
}

#[test]
fn unroll_as_scheduled() {
    let out = func("out", [x()], mul(x(), x()));
    Case::new(&out, &[3]).with(&out, [unroll(var("x"))]).check_pass("unroll");
}

#[test]
fn unroll_taps_unasked() {
    let r = rvar(int(3));
    let out = func("out", [x()], int(0));
    update(&out, [x()], add(out.at([x()]), mul(input(&[102]).at([add(x(), &r)]), add(&r, 2))));
    Case::new(&out, &[100]).check_pass("unroll.taps");
}

#[test]
fn forward_stores() {
    let r = rvar(int(2));
    let out = func("out", [x(), y()], ops::undef(Type::I32).unwrap());
    update(&out, [x(), add(&r, 1)], add(out.at([x(), r.expr()]), out.at([x(), add(&r, 1)])));
    Case::new(&out, &[64, 3]).on(CUDA).with_update(&out, [gpu_tile("x", 32), unroll(r)]).check_pass("forward_stores");
}

#[test]
fn spread_prefetches() {
    let light = func("light", [x(), y()], input(&[ANY, 50]).at([x(), y()]));
    let value = light.at([x(), y()]);
    let out = func("out", [x(), y()], mul(add(mul(&value, &value), 1), &value));
    let lanes = Directive::Vectorize { var: var("x"), factor: Some(int(8)), tail: Some(Tail::RoundUp) };
    let case = Case::new(&out, &[ANY, 50]).with(&out, [lanes]);
    case.with(&light, [compute_at(&out, "y")]).check_pass("spread_prefetches");
}

#[test]
fn trim_ragged_loops() {
    let r = rvar(int(100));
    let length = ops::convert(&input(&[8]).at([x()]), Type::I32);
    r.domain().unwrap().restrict(&ops::lt(r.expr(), length).unwrap()).unwrap();
    let out = func("out", [x()], int(0));
    update(&out, [x()], add(out.at([x()]), &r));
    Case::new(&out, &[8]).check_pass("trim_ragged_loops");
}

#[test]
fn multiply_tiles() {
    let r = rvar(int(64));
    let [group, within] = [ops::div, ops::modulo].map(|part| part(r.expr(), 4).unwrap());
    let factors =
        [input_of(Type::U8, &[64, 8]).at([r.expr(), y()]), input_of(Type::I8, &[4, 16, 16]).at([within, x(), group])];
    let [left, right] = factors.map(|factor| ops::cast(Type::I32, factor).unwrap());
    let sum = func("sum", [x(), y()], int(0));
    update(&sum, [x(), y()], add(sum.at([x(), y()]), mul(left, right)));
    let out = func("out", [x(), y()], sum.at([x(), y()]));
    let lanes = [(&r).into(), var("x"), var("y")].map(|var| Directive::Vectorize { var, factor: None, tail: None });
    Case::new(&out, &[16, 8])
        .on("x86-64-linux-avx512_sapphirerapids")
        .with(&sum, [COMPUTE_ROOT, Directive::StoreIn(kallitype_ir::Memory::AmxTile)])
        .with_update(&sum, [Directive::Atomic { trusted: false }])
        .with_update(&sum, lanes)
        .check_pass("multiply_tiles");
}

#[test]
fn unclamp_vectors() {
    let shift = ops::convert(&input(&[4]).at([y()]), Type::I32);
    let out = func("out", [x(), y()], input(&[16]).at([ops::clamp(add(x(), shift), 0, 15).unwrap()]));
    let lanes = Directive::Vectorize { var: var("x"), factor: Some(int(8)), tail: None };
    Case::new(&out, &[16, 4]).with(&out, [lanes]).check_pass("unclamp_vectors");
}

#[test]
fn exit_early() {
    let r = rvar(int(100));
    let out = func("out", [x()], x());
    r.domain().unwrap().restrict(&ops::lt(out.at([x()]), 50).unwrap()).unwrap();
    update(&out, [x()], add(out.at([x()]), &r));
    Case::new(&out, &[8]).check_pass("exit_early");
}

#[test]
fn saturate_limits() {
    let out = func("out", [x()], ops::select(ops::lt(x(), param("limit")).unwrap(), 1, 0).unwrap());
    Case::new(&out, &[100]).check_pass("saturate_limits");
}

#[test]
fn vectorize_and_flatten() {
    let out = func("out", [x(), y()], add(input(&[64, 4]).at([x(), y()]), x()));
    Case::new(&out, &[64, 4]).with(&out, [vectorize("x", 8)]).check_pass("vectorize");
}

#[test]
fn vectorize_strided_loads() {
    let out = func("out", [x()], input(&[128]).at([mul(x(), 2)]));
    Case::new(&out, &[64]).with(&out, [vectorize("x", 8)]).check_pass("vectorize.strided");
}

#[test]
fn place_allocations() {
    let small = func("small", [x()], mul(x(), 3));
    let large = func("large", [x()], mul(x(), 5));
    let out = func("out", [x()], add(small.at([ops::modulo(x(), 32).unwrap()]), large.at([x()])));
    let case = Case::new(&out, &[100_000]).with(&small, [COMPUTE_ROOT]).with(&large, [COMPUTE_ROOT]);
    case.check_pass("place_allocations");
}

#[test]
fn hoist() {
    let out = func("out", [x(), y()], mul(param("gain"), 3));
    Case::new(&out, &[100, 50]).check_pass("hoist");
}

#[test]
fn check_accesses() {
    if kallitype_lower::Switches::from_environment().checks_accesses {
        return Case::new(&func("out", [x()], x()), &[100]).check_pass("check_accesses");
    }
    // The other tests share this process's environment, so this one runs again in its own.
    let mut again = Command::new(std::env::current_exe().unwrap());
    let output = again.args(["--exact", "passes::check_accesses"]).env("KALLITYPE_CHECK", "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}

#[test]
fn profile() {
    let [f, out] = pair();
    Case::new(&out, &[100]).on(&format!("{CPU}-profile")).with(&f, [COMPUTE_ROOT]).check_pass("profile");
}

#[test]
fn extract_kernels() {
    let out = func("out", [x()], mul(x(), 3));
    Case::new(&out, &[64]).on(CUDA).with(&out, [gpu_tile("x", 32)]).check_pass("extract_kernels");
}

#[test]
fn cheapen_arithmetic() {
    let bytes = input_of(Type::U8, &[65]);
    let tap = |at| mul(ops::cast(Type::I32, bytes.at([at])).unwrap(), 7);
    let mean = ops::div(add(tap(x()), tap(add(x(), 1))), 16).unwrap();
    let out = func("out", [x()], ops::cast(Type::U8, mean).unwrap());
    Case::new(&out, &[64]).with(&out, [vectorize("x", 32)]).check_pass("cheapen_arithmetic");
}
