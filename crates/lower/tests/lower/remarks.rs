//! Each kind of remark, and the pipelines that must have none.

use kallitype_ir::{Expr, Location, Partition, RemarkKind, Type};
use kallitype_lang::algorithm::Func;
use kallitype_lang::ops::{self, Operand};
use kallitype_lang::schedule::{Directive, Tail};

use crate::support::*;

/// The case has one remark, which points to the line `lines_back` before the caller's.
#[track_caller]
fn has_remark(case: &Case, kind: RemarkKind, func: &str, lines_back: u32, reason: &str) {
    let remarks = case.lower().remarks;
    let [remark] = remarks.as_slice() else { panic!("expected one remark: {remarks:#?}") };
    assert_eq!((remark.kind, remark.func.as_str()), (kind, func), "{remark}");
    let caller = Location::caller();
    assert_eq!(remark.location, Location { line: caller.line - lines_back, ..caller }, "{remark}");
    assert!(remark.reason.contains(reason) && !remark.advice.is_empty(), "{remark}");
}

#[track_caller]
fn has_none(case: &Case) {
    assert_eq!(case.lower().remarks, []);
}

#[test]
fn data_decides_which_lanes_store() {
    let value = input(&[ANY]).at([x()]);
    let out =
        func("out", [x()], ops::select(ops::gt(&value, 0).unwrap(), &value, ops::undef(Type::I32).unwrap()).unwrap());
    let case = Case::new(&out, &[ANY]).with(&out, [vectorize("x", 8)]);
    has_none(&case);
    has_remark(&case.on("arm-64-linux"), RemarkKind::NotVectorized, "out", 2, "data decides");
}

#[test]
fn lanes_print_one_by_one() {
    let out = func("out", [x()], ops::print(x(), &[]).unwrap());
    let case = Case::new(&out, &[ANY]).with(&out, [vectorize("x", 8)]);
    has_remark(&case, RemarkKind::NotVectorized, "out", 1, "a print");
}

#[test]
fn too_many_lanes() {
    let out = func("out", [x(), y()], add(x(), y()));
    let case = Case::new(&out, &[32, 32]).with(&out, [vectorize("y", 32)]);
    let case = case.with(&out, [vectorize("x", 32)]);
    has_remark(&case, RemarkKind::NotVectorized, "out", 1, "256 lanes");
}

#[test]
fn gathers_name_their_cause() {
    let table = input(&[256]);
    let level = ops::cast(Type::I32, input_of(Type::U8, &[ANY]).at([x()])).unwrap();
    let wrapped = ops::modulo(mul(x(), x()), 256).unwrap();
    let column = input(&[ANY, ANY]).at([int(0), x()]);
    for (value, cause) in [(table.at([level]), "from data"), (table.at([wrapped]), "wrapped"), (column, "stride")] {
        let out = func("out", [x()], value);
        let case = Case::new(&out, &[ANY]).with(&out, [vectorize("x", 8)]);
        has_remark(&case, RemarkKind::Gathered, "out", 1, cause);
    }
}

#[test]
fn copies_of_a_loop_share_a_remark() {
    let out = func("out", [x(), y()], input(&[ANY, ANY]).at([y(), x()]));
    let wide = Directive::Specialize(ops::gt(param("n"), 0).unwrap());
    let case = Case::new(&out, &[ANY, ANY]).with(&out, [vectorize("x", 8), wide]);
    has_remark(&case, RemarkKind::Gathered, "out", 1, "stride");
}

#[test]
fn a_clamp_on_data_is_not_partitioned() {
    let shift = ops::cast(Type::I32, input_of(Type::U8, &[ANY]).at([x()])).unwrap();
    let out = func("out", [x()], clamped(&input(&[100]), 99).at([add(x(), shift)]));
    has_remark(&Case::new(&out, &[ANY]), RemarkKind::NotPartitioned, "out", 1, "depends on data");
    has_none(&Case::new(&out, &[ANY]).with(&out, [Directive::PartitionAll(Partition::Never)]));
}

#[test]
fn an_equation_is_not_partitioned() {
    let out = func("out", [x()], ops::select(ops::eq(x(), 7).unwrap(), 0, ops::likely(mul(x(), 3))).unwrap());
    has_remark(&Case::new(&out, &[ANY]), RemarkKind::NotPartitioned, "out", 1, "not a range");
}

/// A producer, and an output that reads it at `x, y` and at `other`.
fn reading(other: [Expr; 2]) -> [Func; 2] {
    let f = func("f", [x(), y()], mul(x(), y()));
    let out = func("out", [x(), y()], add(f.at([x(), y()]), f.at(other)));
    [f, out]
}

#[test]
fn a_fused_loop_does_not_slide() {
    let [f, out] = reading([x(), add(y(), 1)]);
    let fuse = Directive::Fuse { inner: var("x"), outer: var("y"), fused: var("xy") };
    let case = Case::new(&out, &[ANY, ANY]).with(&out, [fuse]).with(&f, [compute_at(&out, "xy")]);
    let case = case.with(&f, [STORE_ROOT]);
    has_remark(&case, RemarkKind::NotSlid, "f", 1, "fused");
}

#[test]
fn a_bounded_dimension_does_not_slide() {
    let [f, out] = reading([x(), add(y(), 1)]);
    let align = Directive::AlignBounds { var: var("y"), modulus: int(2), remainder: None };
    let case = Case::new(&out, &[ANY, ANY]).with(&f, [compute_at(&out, "y"), align, STORE_ROOT]);
    has_remark(&case, RemarkKind::NotSlid, "f", 1, "bounded or aligned");
}

#[test]
fn a_window_of_unknown_size_is_not_folded() {
    let [f, out] = reading([x(), add(y(), param("reach"))]);
    let case = Case::new(&out, &[ANY, ANY]).with(&f, [compute_at(&out, "y"), STORE_ROOT]);
    has_remark(&case, RemarkKind::NotFolded, "f", 1, "no constant bounds");
    has_none(&case.with(&f, [Directive::FoldStorage { var: var("y"), extent: int(8), forward: true }]));
}

#[test]
fn the_dimension_of_vectors_is_not_folded() {
    let [f, out] = reading([add(x(), 1), y()]);
    let case = Case::new(&out, &[ANY, ANY]).with(&out, [vectorize("x", 8)]);
    let case = case.with(&f, [compute_at(&out, "x"), Directive::StoreAt(level(&out, "y"))]);
    has_remark(&case, RemarkKind::NotFolded, "f", 1, "innermost dimension");
}

#[test]
fn an_update_with_no_atomic_instruction_is_serial() {
    let r = rvar(int(100));
    let out = func("out", [], ops::cast(Type::U8, 0).unwrap());
    update(&out, [], ops::saturating_add(out.at([]), input_of(Type::U8, &[100]).at([r.expr()])).unwrap());
    let case = Case::new(&out, &[]).with_update(&out, [Directive::Atomic { trusted: false }, parallel(r)]);
    has_remark(&case, RemarkKind::NotParallel, "out", 1, "atomic instruction");
}

#[test]
fn tasks_cannot_move_one_buffer_at_once() {
    let f = func("f", [x(), y()], mul(x(), y()));
    let out = func("out", [x(), y()], f.at([x(), y()]));
    let on_device = || Case::new(&out, &[64, 50]).on(CUDA).with(&f, [compute_at(&out, "y"), gpu_tile("x", 32)]);
    has_none(&on_device().with(&out, [parallel(var("y"))]));

    // One task would write the ring buffer on the device while the other reads it on the host.
    let f = func("f", [x(), y()], mul(x(), y()));
    let out = func("out", [x(), y()], f.at([x(), y()]));
    let ahead = [compute_at(&out, "y"), STORE_ROOT, gpu_tile("x", 32), Directive::Async];
    let case = Case::new(&out, &[64, 50]).on(CUDA).with(&f, ahead);
    has_remark(&case, RemarkKind::NotParallel, "f", 4, "between the host and a device");
}

#[test]
fn a_well_scheduled_blur_has_none() {
    let image = input(&[ANY, ANY]);
    let inside = |at: Expr, dim| ops::clamp(ops::likely(at), 0, image.shape().max(dim).unwrap()).unwrap();
    let repeated = image.at([inside(x(), 0), inside(y(), 1)]);
    let is_outside = ops::or(ops::lt(x(), 0).unwrap(), ops::gt(x(), image.shape().max(0).unwrap()).unwrap()).unwrap();
    let padded = ops::select(is_outside, Operand::from(0), ops::likely(&repeated)).unwrap();
    for value in [repeated, padded] {
        let edge = func("edge", [x(), y()], value);
        let across = func("across", [x(), y()], add(edge.at([add(x(), -1), y()]), edge.at([add(x(), 1), y()])));
        let out = func("out", [x(), y()], add(across.at([x(), add(y(), -1)]), across.at([x(), add(y(), 1)])));
        has_none(&Case::new(&out, &[ANY, ANY]));
        for tail in [Tail::ShiftInwards, Tail::GuardWithIf] {
            let lanes = Directive::Vectorize { var: var("x"), factor: Some(int(8)), tail: Some(tail) };
            let case =
                Case::new(&out, &[ANY, ANY]).with(&out, [split("y", 32, tail), parallel(var("y")), lanes.clone()]);
            has_none(&case.with(&across, [Directive::StoreAt(level(&out, "y")), compute_at(&out, "yi"), lanes]));
        }
        has_none(&Case::new(&out, &[ANY, ANY]).on(CUDA).with(&out, [vectorize("x", 4), gpu_tile("x", 32)]));
    }
}
