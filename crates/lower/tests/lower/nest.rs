//! Each job of building the loop nest, as the nest without and with the directive that calls for it.

use kallitype_ir::Type;
use kallitype_lang::algorithm::Func;
use kallitype_lang::ops;
use kallitype_lang::schedule::{Directive, LoopLevel, Tail};

use crate::support::*;

/// A Func of `x` and `y`, an output that adds two of its rows, and their unscheduled case.
fn rows() -> (Func, Func, Case) {
    let f = func("f", [x(), y()], mul(x(), y()));
    let out = func("out", [x(), y()], add(f.at([x(), y()]), f.at([x(), add(y(), 2)])));
    let case = Case::new(&out, &[100, 50]);
    (f, out, case)
}

#[test]
fn inlining() {
    let (f, _, case) = rows();
    case.with(&f, [COMPUTE_ROOT]).check_effect("inlining", &f, [Directive::ComputeAt(LoopLevel::Inlined)]);
}

#[test]
fn bounds_inference() {
    let (f, out, case) = rows();
    case.with(&f, [COMPUTE_ROOT]).check_effect("bounds_inference", &f, [compute_at(&out, "y")]);
}

#[test]
fn aligned_bounds() {
    let (f, _, case) = rows();
    let align = Directive::AlignBounds { var: var("x"), modulus: int(16), remainder: Some(int(0)) };
    case.with(&f, [COMPUTE_ROOT]).check_effect("aligned_bounds", &f, [align]);
}

#[test]
fn sliding() {
    let (f, out, case) = rows();
    // A bound on the storage keeps it from being folded as well.
    let unfolded = Directive::BoundStorage { var: var("y"), bound: int(52) };
    case.with(&f, [compute_at(&out, "y")]).check_effect("sliding", &f, [STORE_ROOT, unfolded]);
}

/// A Func that slides is folded unasked.
#[test]
fn folding() {
    let (f, out, case) = rows();
    let unfolded = Directive::BoundStorage { var: var("y"), bound: int(52) };
    let before = Case::new(&out, &[100, 50]).with(&f, [compute_at(&out, "y"), STORE_ROOT, unfolded]).nest();
    check_snapshot("nest/folding", &before, &case.with(&f, [compute_at(&out, "y"), STORE_ROOT]).nest());
}

#[test]
fn hoisted_storage() {
    let (f, out, case) = rows();
    let hoist = Directive::HoistStorage(LoopLevel::Root);
    case.with(&f, [compute_at(&out, "y")]).check_effect("hoisted_storage", &f, [hoist]);
}

#[test]
fn storage_order() {
    let (f, _, case) = rows();
    let reorder = Directive::ReorderStorage(vec![var("y"), var("x")]);
    case.with(&f, [COMPUTE_ROOT]).check_effect("storage_order", &f, [reorder]);
}

#[test]
fn tails() {
    for (name, tail) in [("guard", Tail::GuardWithIf), ("shift", Tail::ShiftInwards), ("round_up", Tail::RoundUp)] {
        let f = func("f", [x()], mul(x(), 3));
        let case = Case::new(&func("out", [x()], f.at([x()])), &[100]).with(&f, [COMPUTE_ROOT]);
        case.check_effect(&format!("tail.{name}"), &f, [split("x", 8, tail)]);
    }
}

#[test]
fn fused_loops() {
    let (_, out, case) = rows();
    case.check_effect("fused_loops", &out, [Directive::Fuse { inner: var("x"), outer: var("y"), fused: var("xy") }]);
}

#[test]
fn shared_loops() {
    let f = func("f", [x()], mul(x(), 3));
    let g = func("g", [x()], mul(x(), 5));
    let out = func("out", [x()], add(f.at([x()]), g.at([add(x(), 1)])));
    let case = Case::new(&out, &[100]).with(&f, [COMPUTE_ROOT]).with(&g, [COMPUTE_ROOT]);
    case.check_effect("shared_loops", &g, [Directive::ComputeWith { level: level(&f, "x"), align: Vec::new() }]);
}

#[test]
fn specialization() {
    let step = param("step");
    let out = func("out", [x()], mul(x(), &step));
    Case::new(&out, &[100]).check_effect("specialization", &out, [Directive::Specialize(ops::eq(step, 1).unwrap())]);
}

#[test]
fn async_producer() {
    let (f, out, case) = rows();
    case.with(&f, [compute_at(&out, "y")]).check_effect("async", &f, [STORE_ROOT, Directive::Async]);
}

#[test]
fn memoize() {
    let (f, _, case) = rows();
    case.with(&f, [COMPUTE_ROOT]).check_effect("memoize", &f, [Directive::Memoize { eviction_key: None }]);
}

#[test]
fn prefetch() {
    let image = input(&[128, 50]);
    let out = func("out", [x(), y()], image.at([x(), y()]));
    let prefetch = Directive::Prefetch { source: image.symbol().clone(), at: var("y"), from: var("y"), offset: int(2) };
    Case::new(&out, &[128, 50]).check_effect("prefetch", &out, [prefetch]);
}

#[test]
fn tracing() {
    let out = func("out", [x()], mul(x(), 3));
    Case::new(&out, &[100]).check_effect("tracing", &out, [Directive::TraceStores]);
}

/// Zeros stand in for `undef`, unless an update fills all that is needed.
#[test]
fn undef() {
    let [partly, wholly] = [60, 100].map(|filled| {
        let r = rvar(int(filled));
        let f = func("f", [x()], ops::undef(Type::I32).unwrap());
        update(&f, [r.expr()], mul(&r, 3));
        Case::new(&func("out", [x()], f.at([x()])), &[100]).with(&f, [COMPUTE_ROOT]).nest()
    });
    check_snapshot("nest/undef", &partly, &wholly);
}
