//! Wrappers and clones.

use kallitype_lang::algorithm::Input;
use kallitype_lang::schedule::Attached;

use super::*;

/// Each Func of the plan, with its value.
fn values(plan: Result<Plan>) -> Vec<String> {
    let value = |func: &kallitype_lang::plan::Func| format!("{} = {}", func.symbol, func.definitions[0].values[0]);
    plan.unwrap().funcs.iter().map(value).collect()
}

#[test]
fn calls_go_to_the_nearest_stand_in() {
    let f = func("f", &[]);
    let [a, b, c] = ["a", "b", "c"].map(|name| func(name, &[&f]));
    let alone = func("alone", &[]);
    let out = func("out", &[&a, &b, &c, &alone]);
    let mut schedule = Schedule::default();
    let of = |func: &Func| [func.symbol().clone()];
    let wrapper = schedule.wrap(&f, &of(&a), here()).unwrap();
    assert_eq!(schedule.wrap(&f, &of(&a), here()).unwrap(), wrapper);
    schedule.wrap(&wrapper, &of(&a), here()).unwrap();
    schedule.clone_in(&f, &of(&b), here()).unwrap();
    schedule.wrap(&f, &[], here()).unwrap();
    let wanted = [
        "f = x",
        "f_in_a = f(x, y)",
        "f_in_a_in_a = f_in_a(x, y)",
        "a = x + f_in_a_in_a(x, y)",
        "f_clone_in_b = x",
        "b = x + f_clone_in_b(x, y)",
        "f_global_wrapper = f(x, y)",
        "c = x + f_global_wrapper(x, y)",
    ];
    assert_eq!(values(schedule.plan(&out))[..8], wanted);
    assert_eq!(values(Schedule::default().plan(&out)).len(), 6);

    refused(schedule.wrap(&f, &of(&b), here()), &["already given b"]);
    refused(schedule.wrap(&f, &of(&f), here()), &["itself"]);
    schedule.wrap(&f, &of(&alone), here()).unwrap();
    refused(schedule.plan(&out), &["alone does not call f"]);
}

#[test]
fn attached_schedules_are_gathered_and_keep_nothing_alive() {
    let input = Input::new("image", Type::I32, 2, here()).unwrap();
    let out = Func::new("out", here());
    out.define(&xy(), &[input.call(&xy()).unwrap()], here()).unwrap();
    let wrapper = Attached.wrap(&input, &[], here()).unwrap();
    let width = input.shape().ranges().remove(0).1;
    let rows = Directive::Split { cut: Cut { factor: width, ..cut(var("_0"), "xo", "xi", 1) }, tail: None };
    for directive in [rows, Directive::ComputeAt(at(&out, "y"))] {
        Attached.apply(&wrapper, &StagePath::PURE, directive, here()).unwrap();
    }
    let schedule = Schedule::attached_to(&Pipeline::new(std::slice::from_ref(&out), &here()).unwrap());
    assert!(nest(schedule.plan(&out)).contains("for y: produce image_global_wrapper: for _1: for xo: for xi:"));
    let weak = input.downgrade();
    drop((input, out, wrapper, schedule));
    assert!(weak.upgrade().is_none());
}
