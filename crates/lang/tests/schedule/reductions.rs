//! The order of reductions, races, `atomic` and `rfactor`.

use kallitype_ir::Op;

use super::*;

type Values = fn(&[Expr], &Expr) -> Result<Vec<Expr>>;

/// A Func of no dimensions, with `count` values that `values` updates from the old ones and a term.
fn reduction(count: usize, values: Values) -> (Func, [LoopVar; 2]) {
    let (f, [rx, ry]) = (Func::new("f", here()), domain());
    f.define(&[], &vec![int(1); count], here()).unwrap();
    let term = ops::xor(&rx, &ry).unwrap();
    f.define(&[], &values(&f.call(&[]).unwrap(), &term).unwrap(), here()).unwrap();
    (f, [rx.into(), ry.into()])
}

const SUM: Values = |old, term| Ok(vec![ops::add(&old[0], term)?]);
const HASH: Values = |old, term| Ok(vec![ops::add(ops::mul(&old[0], 31)?, term)?]);
const ARGMIN: Values =
    |old, term| Ok(vec![ops::select(ops::lt(term, &old[1])?, ops::div(term, 3)?, &old[0])?, ops::min(&old[1], term)?]);
const COMPLEX: Values = |old, a| {
    let b = &ops::div(a, 3)?;
    let mul = |a: &Expr, b: &Expr| Expr::binary(Op::Mul, a, b);
    Ok(vec![ops::sub(mul(&old[0], a), mul(&old[1], b))?, ops::add(mul(&old[0], b), mul(&old[1], a))?])
};

fn factor(f: &Func, rvar: &LoopVar) -> Result<Func> {
    Schedule::default().rfactor(f, &StagePath::update(0), &[(rvar.clone(), var("u"))], here())
}

fn identity(partial: Result<Func>) -> Vec<i128> {
    partial.unwrap().body().unwrap().definitions[0].values.iter().filter_map(Expr::as_int).collect()
}

#[test]
fn only_commutative_updates_can_change_their_order() {
    for (count, values, commutes) in [(1, SUM, true), (2, COMPLEX, true), (1, HASH, false), (2, ARGMIN, false)] {
        let (f, [rx, ry]) = reduction(count, values);
        let fuse = |inner: &LoopVar, outer: &LoopVar| Directive::Fuse {
            inner: inner.clone(),
            outer: outer.clone(),
            fused: var("rf"),
        };
        let halves = split(rx.clone(), "ro", "ri", 4, None);
        Schedule::default().give(&f, 1, [halves.clone(), fuse(&var("ro"), &ry)]).unwrap();
        for directives in [
            vec![Directive::Reorder(vec![ry.clone(), rx.clone()])],
            vec![fuse(&ry, &rx)],
            vec![halves.clone(), fuse(&var("ri"), &ry)],
            vec![halves.clone(), Directive::Reorder(vec![var("ro"), var("ri")])],
        ] {
            let result = Schedule::default().give(&f, 1, directives);
            if commutes { result.unwrap() } else { refused(result, &["f.update(0).", "order"]) }
        }
    }
}

#[test]
fn a_reduction_loop_is_parallel_only_if_its_iterations_are_apart() {
    type At = fn(&Expr, &Expr) -> [Expr; 2];
    fn line(r: &Expr, scale: i32, shift: i32) -> Expr {
        ops::add(ops::mul(r, scale).unwrap(), shift).unwrap()
    }
    let cases: [(At, At, bool); 10] = [
        (|x, y| [x.clone(), y.clone()], |x, y| [x.clone(), y.clone()], true),
        (|x, y| [x.clone(), y.clone()], |x, y| [line(x, 1, -1), y.clone()], false),
        (|x, y| [x.clone(), y.clone()], |x, y| [line(x, 1, -1), line(y, 1, -1)], true),
        (|x, y| [x.clone(), y.clone()], |x, y| [y.clone(), x.clone()], false),
        (|x, y| [line(x, 2, 0), y.clone()], |x, y| [line(x, 2, 3), y.clone()], true),
        (|x, y| [x.clone(), y.clone()], |x, y| [line(x, 1, 8), y.clone()], true),
        (|x, y| [x.clone(), y.clone()], |x, y| [line(x, 1, 7), y.clone()], false),
        (|x, y| [x.clone(), y.clone()], |x, y| [line(x, -1, 7), y.clone()], false),
        (|x, y| [ops::div(x, 2).unwrap(), y.clone()], |_, _| [int(0), int(-1)], false),
        (|_, y| [int(0), y.clone()], |_, y| [int(0), y.clone()], false),
    ];
    for (index, (written, read, apart)) in cases.into_iter().enumerate() {
        let (f, [rx, ry]) = (func("f", &[]), domain());
        let old = f.call_one(&read(&rx.expr(), &ry.expr())).unwrap();
        f.define(&written(&rx.expr(), &ry.expr()), &[ops::add(old, &rx).unwrap()], here()).unwrap();
        assert_eq!(Schedule::default().give(&f, 1, [parallel(&rx)]).is_ok(), apart, "case {index}");
    }
    for (width, apart) in [(8, true), (7, false)] {
        let (f, [rx, ry]) = (func("f", &[]), domain());
        let site = [ops::add(&rx, line(&ry.expr(), width, 0)).unwrap(), int(0)];
        f.define(&site, &[rx.expr()], here()).unwrap();
        assert_eq!(Schedule::default().give(&f, 1, [parallel(&ry)]).is_ok(), apart, "width {width}");
    }
}

#[test]
fn races_need_atomic() {
    let (sum, [rx, ry]) = reduction(1, |old, term| Ok(vec![ops::add(ops::sub(&old[0], term)?, 2)?]));
    refused(Schedule::default().give(&sum, 1, [parallel(ry.clone())]), &["race", "atomic()"]);
    for (directive, contended) in [(vectorize(rx, 4), false), (parallel(ry), true)] {
        let mut schedule = Schedule::default();
        schedule.give(&sum, 1, [ATOMIC, directive]).unwrap();
        let plan = schedule.plan(&sum).unwrap();
        assert_eq!((plan.stages[1].atomic, plan.stages[1].contended), (true, contended));
        assert_eq!(plan.funcs[0].definitions[1].values[0].args()[0], sum.call_one(&[]).unwrap());
    }

    let (hash, [_, ry]) = reduction(1, HASH);
    refused(Schedule::default().give(&hash, 1, [ATOMIC, parallel(ry.clone())]), &["not associative"]);
    Schedule::default().give(&hash, 1, [Directive::AllowRaceConditions, parallel(ry)]).unwrap();

    let ((argmin, [_, ry]), mut schedule) = (reduction(2, ARGMIN), Schedule::default());
    schedule.give(&argmin, 1, [ATOMIC, parallel(ry)]).unwrap();
    assert!(schedule.plan(&argmin).unwrap().warnings.is_empty());
    assert_eq!(nest(schedule.plan(&argmin)).matches("parallel").count(), 2);
}

#[test]
fn rfactor_finds_identities() {
    let cases: [(usize, Values, &[i128]); 7] = [
        (1, SUM, &[0]),
        (1, |old, term| Ok(vec![ops::select(ops::gt(term, &old[0])?, term, &old[0])?]), &[i32::MIN as i128]),
        (1, |old, term| Ok(vec![ops::select(ops::gt(term, 2)?, ops::mul(term, &old[0])?, &old[0])?]), &[1]),
        (1, |old, term| Ok(vec![ops::add(ops::add(&old[0], term)?, ops::mul(&old[0], term)?)?]), &[0]),
        (2, |old, term| Ok(vec![ops::and(&old[0], term)?, ops::min(term, &old[1])?]), &[-1, i32::MAX as i128]),
        (2, ARGMIN, &[0, i32::MAX as i128]),
        (2, COMPLEX, &[1, 0]),
    ];
    for (count, values, wanted) in cases {
        let (f, [_, ry]) = reduction(count, values);
        assert_eq!(identity(factor(&f, &ry)), wanted);
    }
}

#[test]
fn rfactor_refuses_what_it_would_change() {
    let cases: [Values; 5] = [
        HASH,
        |old, term| Ok(vec![ops::sub(term, &old[0])?]),
        |old, term| Ok(vec![ops::saturating_add(&old[0], term)?]),
        |old, term| Ok(vec![ops::max(ops::add(&old[0], term)?, 0)?]),
        |_, term| Ok(vec![term.clone()]),
    ];
    for values in cases {
        let (f, [_, ry]) = reduction(1, values);
        refused(factor(&f, &ry), &["rfactor(r.y, u)", "associative"]);
    }
    let (argmin, [rx, _]) = reduction(2, ARGMIN);
    refused(factor(&argmin, &rx), &["not commutative"]);
}

#[test]
fn rfactor_keeps_the_loops_of_pure_variables() {
    let (f, [rx, _], mut schedule) = (func("f", &[]), domain(), Schedule::default());
    add_to(&f, rx.expr());
    schedule.give(&f, 1, [split(&rx, "ro", "ri", 3, None), parallel(var("y"))]).unwrap();
    let partial = schedule.rfactor(&f, &StagePath::update(0), &[(var("ri"), var("u"))], here()).unwrap();
    schedule.give(&partial, 0, [ROOT]).unwrap();
    assert_eq!(
        nest(schedule.plan(&f)),
        "produce f_intm: for u: for y: for x: f_intm; parallel y: for x: for r.y in [0, 5]: for ro in [0, 2]: for u: \
         f_intm; consume f_intm: produce f: for y: for x: f; parallel y: for x: for ri in [0, 2]: f;"
    );
    assert_eq!(f.body().unwrap().callees(), [f.symbol().clone()]);
}
