//! Directives on the loops of one stage.

use kallitype_ir::{DeviceApi, GpuAxis, LoopKind};
use kallitype_lang::algorithm::Param;
use kallitype_lang::plan::{Level, Node, Split};

use super::*;

fn tails(plan: &Plan, stage: usize) -> Vec<Tail> {
    let tail = |split: &Split| if let Split::Split { tail, .. } = split { Some(*tail) } else { None };
    plan.stages[stage].splits.iter().filter_map(tail).collect()
}

#[test]
fn names_stay_on_the_outer_loop() {
    let f = func("f", &[]);
    let mut schedule = Schedule::default();
    let tile = Directive::Tile { cuts: vec![cut(var("x"), "x", "xi", 8), cut(var("y"), "y", "yi", 2)], tail: None };
    let tasks = Directive::Parallel { var: var("y"), factor: Some(int(4)), tail: None };
    schedule.give(&f, 0, [tile, vectorize(var("xi"), 4), tasks]).unwrap();
    assert_eq!(
        nest(schedule.plan(&f)),
        "produce f: parallel y: for y.inner in [0, 3]: for x: for yi in [0, 1]: for xi in [0, 1]: \
         vectorized xi.inner in [0, 3]: f;"
    );
    let pipeline = Pipeline::new(&[f], &here()).unwrap();
    assert_eq!(schedule.source(&pipeline), "f.tile(x, y, xi, yi, 8, 2)\nf.vectorize(xi, 4)\nf.parallel(y, 4)\n");
}

#[test]
fn a_refused_directive_changes_nothing() {
    let f = func("f", &[]);
    let mut schedule = Schedule::default();
    schedule.give(&f, 0, [parallel(var("y"))]).unwrap();
    let before = (schedule.clone(), nest(schedule.plan(&f)));
    let half_good = vec![cut(var("x"), "x", "xi", 8), cut(var("z"), "z", "zi", 2)];
    let by = |factor| Directive::Vectorize { var: var("x"), factor: Some(factor), tail: None };
    for (directive, words) in [
        (Directive::Tile { cuts: half_good, tail: None }, "no loop over z; the loops are"),
        (split(var("x"), "xo", "y", 4, None), "y already names"),
        (split(var("x"), "xo", "xo", 4, None), "xo already names"),
        (split(var("x"), "ro", "ri", 4, None), "must be a Var"),
        (by(int(0)), "at least 1"),
        (by(Expr::float(Type::F32, 2.0)), "must be an integer"),
        (by(xy()[1].clone()), "not the variable y"),
        (by(int(1 << 20)), "the limit is 1024"),
        (Directive::Unroll { var: var("x"), factor: Some(int(1 << 20)), tail: None }, "the limit is 8192"),
        (Directive::Reorder(vec![var("x"), var("x")]), "named twice"),
        (Directive::Bound { var: var("xi"), min: None, extent: Some(int(4)) }, "not one of the dimensions"),
        (Directive::Specialize(int(1)), "must be a bool"),
        (Directive::Unscheduled, "already has a schedule"),
    ] {
        refused(schedule.give(&f, 0, [directive]), &["f.", words]);
    }
    refused(schedule.give(&f, 1, [parallel(var("y"))]), &["no update 0"]);
    assert_eq!((schedule.clone(), nest(schedule.plan(&f))), before);
}

#[test]
fn automatic_tails_never_repeat_an_update() {
    let (f, [rx, _]) = (func("f", &[]), domain());
    add_to(&f, rx.expr());
    let out = func("out", &[&f]);
    let mut schedule = Schedule::default();
    let pure = [split(var("x"), "x", "xi", 8, None), vectorize(var("xi"), 3), vectorize(var("x"), 2)];
    schedule.give(&f, 0, pure.iter().cloned().chain([ROOT])).unwrap();
    schedule.give(&f, 1, pure.into_iter().chain([split(&rx, "ro", "ri", 3, None)])).unwrap();
    let plan = schedule.plan(&out).unwrap();
    assert_eq!(tails(&plan, 0), [Tail::ShiftInwards; 3]);
    assert_eq!(tails(&plan, 1), [Tail::RoundUp, Tail::GuardWithIf, Tail::RoundUp, Tail::GuardWithIf]);
    assert_eq!(tails(&schedule.plan(&f).unwrap(), 1), [Tail::GuardWithIf; 4]);
    assert_eq!(tails(&plan.general().unwrap(), 0), [Tail::GuardWithIf; 3]);
}

#[test]
fn tails_that_change_an_update_are_refused() {
    let (f, [rx, _]) = (func("f", &[]), domain());
    add_to(&f, rx.expr());
    let give = |all: Vec<Directive>| Schedule::default().give(&f, 1, all);
    let tiles = |tail| split(var("x"), "x", "xi", 8, Some(tail));
    let within = |factor, tail| split(var("xi"), "xi", "xii", factor, Some(tail));
    refused(give(vec![tiles(Tail::ShiftInwards)]), &["twice", "GuardWithIf"]);
    refused(give(vec![split(&rx, "ro", "ri", 3, Some(Tail::RoundUp))]), &["steps of the reduction"]);
    refused(give(vec![tiles(Tail::GuardWithIf), within(3, Tail::RoundUp)]), &["next tile"]);
    refused(give(vec![split(LoopVar::outermost(), "a", "b", 2, Some(Tail::RoundUp))]), &["twice"]);
    give(vec![tiles(Tail::GuardWithIf), within(4, Tail::RoundUp)]).unwrap();
    refused(give(vec![tiles(Tail::RoundUpAndBlend), parallel(var("x"))]), &["race"]);
    refused(give(vec![tiles(Tail::ShiftInwardsAndBlend), vectorize(var("x"), 2)]), &["race"]);
    give(vec![tiles(Tail::ShiftInwardsAndBlend), vectorize(var("xi"), 4), parallel(var("y"))]).unwrap();
}

#[test]
fn a_specialisation_starts_from_the_schedule_so_far() {
    let f = func("f", &[]);
    let mut schedule = Schedule::default();
    let fast = Param::new("fast", Type::BOOL, here()).unwrap();
    schedule.give(&f, 0, [parallel(var("y"))]).unwrap();
    let branch = schedule.specialize(&f, &StagePath::PURE, fast.expr(), here()).unwrap();
    assert_eq!(schedule.specialize(&f, &StagePath::PURE, fast.expr(), here()).unwrap(), branch);
    schedule.apply(&f, &branch, Directive::Reorder(vec![var("y"), var("x")]), here()).unwrap();
    schedule.give(&f, 0, [Directive::SpecializeFail("slow".into())]).unwrap();
    refused(schedule.give(&f, 0, [Directive::Specialize(Expr::bool(true))]), &["specialize_fail"]);
    assert_eq!(schedule.plan(&f).unwrap().params.len(), 1);
    assert_eq!(nest(schedule.plan(&f)), "produce f: if fast: for x: parallel y: f; else: fail \"slow\"");
}

fn kinds(level: &Level) -> Vec<LoopKind> {
    let inner = |node: &Node| match node {
        Node::Loop(each) => [each.kind].into_iter().chain(kinds(&each.inside)).collect(),
        _ => vec![],
    };
    level.body.iter().flat_map(inner).filter(|kind| *kind != LoopKind::Serial).collect()
}

#[test]
fn gpu_loops_nest_and_get_a_device_and_axes() {
    let f = func("f", &[]);
    let out = func("out", &[&f]);
    let gpu = |blocks: &[&str], threads: &[&str], api| {
        let [blocks, threads] = [blocks, threads].map(|names| names.iter().map(|name| var(name)).collect());
        Directive::Gpu { blocks, threads, api }
    };
    let plan = |target, outer: Vec<Directive>, inner: Vec<Directive>| {
        let mut schedule = Schedule::default();
        schedule.give(&out, 0, outer).and(schedule.give(&f, 0, inner)).and(schedule.plan_for(&out, target))
    };
    let cuts = vec![cut(var("x"), "x", "xi", 8), cut(var("y"), "y", "yi", 8)];
    let tiled = || vec![Directive::GpuTile { cuts: cuts.clone(), tail: None, api: None }];
    let inside = |name, directive| vec![Directive::ComputeAt(at(&out, name)), directive];
    let [x, y] = [GpuAxis::X, GpuAxis::Y];
    let block = |axis| LoopKind::GpuBlock(DeviceApi::OpenCl, axis);
    let thread = LoopKind::GpuThread;
    let shared = plan("host-cuda-opencl", tiled(), inside("x", gpu(&[], &["y"], None))).unwrap();
    assert_eq!(kinds(&shared.root), [block(y), block(x), thread(x), thread(y), thread(x)]);

    refused(plan("host", tiled(), vec![]), &["no GPU feature"]);
    refused(plan("host-cuda", vec![gpu(&["x"], &[], Some(DeviceApi::Vulkan))], vec![]), &["feature vulkan"]);
    refused(plan("host-cuda", vec![gpu(&[], &["x"], None)], vec![]), &["inside a GPU block loop"]);
    refused(plan("host-cuda", tiled(), inside("xi", gpu(&["x"], &[], None))), &["blocks go outside"]);
    refused(plan("host-cuda", tiled(), inside("x", parallel(var("y")))), &["parallel loop over y of f"]);
    refused(plan("host-cuda", tiled(), inside("xi", gpu(&[], &["x", "y"], None))), &["only three"]);
    refused(plan("host-cuda", tiled(), inside("y", gpu(&[], &["x"], None))), &["between them"]);
    refused(plan("host-cuda", tiled(), inside("x", Directive::Async)), &["an async Func"]);
}
