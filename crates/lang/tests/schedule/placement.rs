//! Where Funcs are computed and stored, and `compute_with`.

use kallitype_lang::schedule::LateLevel;

use super::*;

#[test]
fn a_func_is_computed_in_each_stage_that_has_the_loop_and_a_use() {
    let f = func("f", &[]);
    let g = func("g", &[&f]);
    let mut schedule = Schedule::default();
    add_to(&g, int(1));
    add_to(&g, f.call_one(&xy()).unwrap());
    let late = LateLevel::default();
    schedule.give(&f, 0, [Directive::ComputeAt(LoopLevel::Late(late.clone()))]).unwrap();
    refused(schedule.plan(&g), &["never given a place"]);
    late.set(&at(&g, "y"));
    let with_f = "for y: produce f: for y: for x: f; consume f: for x: g;";
    assert_eq!(nest(schedule.plan(&g)), format!("produce g: {with_f} for y: for x: g; {with_f}"));
}

#[test]
fn a_misplaced_func_is_told_the_legal_places() {
    let f = func("f", &[]);
    let g = func("g", &[&f]);
    let out = func("out", &[&f, &g]);
    let other = func("other", &[]);
    let plan = |directives: Vec<Directive>, g_level: LoopLevel| {
        let mut schedule = Schedule::default();
        schedule.give(&out, 0, [parallel(var("y"))])?;
        schedule.give(&g, 0, [Directive::ComputeAt(g_level)])?;
        schedule.give(&f, 0, directives).and(schedule.plan(&out))
    };
    let compute = |level| vec![Directive::ComputeAt(level)];
    let places = ":\n  f.compute_root()\n  f.compute_at(out, hl.Var.outermost())\n  f.compute_at(out, y)";
    let error = plan(compute(at(&out, "x")), at(&out, "y")).unwrap_err();
    assert!(error.message.starts_with("f.compute_at(out, x): g uses f outside") && error.message.ends_with(places));
    refused(plan(compute(at(&g, "x")), LoopLevel::Inlined), &["g is inlined"]);
    refused(plan(compute(at(&out, "z")), LoopLevel::Inlined), &["no loop over z"]);
    refused(plan(compute(at(&other, "x")), LoopLevel::Inlined), &["not in this pipeline"]);

    let and = |level, directive| plan(vec![Directive::ComputeAt(level), directive], LoopLevel::Inlined);
    refused(and(at(&out, "x"), Directive::StoreAt(LoopLevel::Root)), &["race", "f.store_at(out, y)"]);
    refused(and(at(&out, "y"), Directive::HoistStorage(LoopLevel::Root)), &["race"]);
    refused(and(at(&out, "y"), Directive::StoreAt(at(&out, "x"))), &["not around"]);
    refused(and(LoopLevel::Root, Directive::RingBuffer(int(2))), &["hoist_storage"]);
    assert!(nest(and(at(&out, "x"), Directive::StoreAt(at(&out, "y")))).contains("store f: for x: produce f:"));
    for directive in
        [vectorize(var("x"), 4), Directive::StoreAt(LoopLevel::Root), Directive::Memoize { eviction_key: None }]
    {
        refused(and(LoopLevel::Inlined, directive), &["f is inlined"]);
    }
    let idle = and(LoopLevel::Inlined, split(var("x"), "x", "xi", 4, None)).unwrap();
    assert!(idle.warnings[0].message.contains("no effect"));
}

#[test]
fn funcs_share_loops_only_if_independent_and_alike() {
    let a = func("a", &[]);
    let b = func("b", &[]);
    let c = func("c", &[&a]);
    let d = func("d", &[&c]);
    let out = func("out", &[&a, &b, &d]);
    let with = |func: &Func, mut directives: Vec<Directive>| {
        let mut schedule = Schedule::default();
        [&a, func].into_iter().try_for_each(|func| schedule.give(func, 0, [ROOT]))?;
        directives.push(Directive::ComputeWith { level: at(&a, "y"), align: vec![] });
        schedule.give(func, 0, directives).and(schedule.plan(&out))
    };
    assert!(nest(with(&b, vec![])).starts_with("produce a: produce b: for y: for x: a; for x: b; consume a:"));
    refused(with(&d, vec![]), &["d.compute_with", "depend"]);
    refused(with(&b, vec![parallel(var("y"))]), &["must match"]);
    refused(with(&b, vec![split(var("y"), "yo", "y", 2, None)]), &["must match"]);
    refused(with(&b, vec![Directive::ComputeAt(at(&out, "y"))]), &["same level"]);
}

#[test]
fn long_pipelines_are_planned_or_refused() {
    let mut chain = vec![func("first", &[])];
    let mut schedule = Schedule::default();
    for _ in 0..600 {
        let last = chain[chain.len() - 1].clone();
        chain.push(func("link", &[&last]));
        schedule.give(&last, 0, [Directive::ComputeAt(at(&chain[chain.len() - 1], "y"))]).unwrap();
    }
    assert_eq!(schedule.plan(&chain[500]).unwrap().clone().stages.len(), 501);
    refused(schedule.plan(&chain[600]), &["inside more than 1024 loops"]);

    let mut doubling = func("first", &[]);
    for _ in 0..40 {
        let next = func("link", &[&doubling]);
        add_to(&next, doubling.call_one(&xy()).unwrap());
        doubling = next;
    }
    refused(Schedule::default().plan(&doubling), &["so many places"]);
}
