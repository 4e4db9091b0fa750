//! Async Funcs.

use std::sync::Barrier;

use kallitype_lang::ops;

use crate::*;

fn below(func: &Func, rows: i32) -> Expr {
    at(func, &[var("x"), add(var("y"), int(rows))])
}

/// `first(x, y) = x + y * y`, and two stages that each add a row to the next.
fn chain() -> [Func; 3] {
    let first = define("first", "xy", &[add(var("x"), mul(var("y"), var("y")))]);
    let middle = define("middle", "xy", &[add(below(&first, 0), below(&first, 1))]);
    let out = define("out", "xy", &[add(below(&middle, 0), below(&middle, 1))]);
    [first, middle, out]
}

fn assert_chain_is_right(out: &Func) {
    let program = compile(out);
    for height in [1, 2, 41] {
        let row = |y: i32| (0..9).map(move |x| 4 * x + y * y + 2 * (y + 1) * (y + 1) + (y + 2) * (y + 2));
        assert_eq!(realize(&program, &[9, height]), (0..height).flat_map(row).collect::<Vec<_>>());
    }
}

/// Runs a pipeline that prints on two threads at once. It hangs if those lines come one after the other.
fn assert_meets(out: &Func, sizes: &[i32]) {
    let both = Barrier::new(2);
    set_print_handler(Some(Arc::new(move |_| _ = both.wait())));
    #[cfg(unix)]
    // SAFETY: this process runs one test, which the signal ends if it hangs.
    unsafe {
        libc::alarm(120)
    };
    compile(out).realize(sizes).unwrap();
}

fn printing_at(row: i32, value: Expr) -> Expr {
    ops::print_when(ops::eq(var("y"), int(row)).unwrap(), value, &[]).unwrap()
}

#[test]
fn independent_producers_run_at_once() {
    alone(&[("HL_NUM_THREADS", "2")], || {
        let [left, right] = ["left", "right"].map(|name| define(name, "xy", &[printing_at(0, var("x"))]));
        schedule(&left, [root()]);
        schedule(&right, [root(), Directive::Async]);
        assert_meets(&define("out", "xy", &[add(below(&left, 0), below(&right, 0))]), &[1, 1]);
    });
}

#[test]
fn a_producer_runs_an_iteration_ahead() {
    alone(&[("HL_NUM_THREADS", "2")], || {
        let producer = define("producer", "xy", &[printing_at(3, var("x"))]);
        let out = define("out", "xy", &[printing_at(2, below(&producer, 0))]);
        schedule(
            &producer,
            [Directive::ComputeAt(level(&out, "y")), Directive::StoreAt(LoopLevel::Root), Directive::Async],
        );
        assert_meets(&out, &[1, 5]);
    });
}

#[test]
fn every_mix_of_async_stages_in_a_chain_is_right() {
    let storages = [
        vec![],
        vec![Directive::StoreAt(LoopLevel::Root)],
        vec![
            Directive::StoreAt(LoopLevel::Root),
            Directive::FoldStorage { var: Var::named("y").into(), extent: int(4), forward: true },
        ],
        vec![Directive::HoistStorage(LoopLevel::Root), Directive::RingBuffer(int(2))],
    ];
    for storage in storages {
        for asynchronous in [[true, false], [false, true], [true, true]] {
            let [first, middle, out] = chain();
            for (func, asynchronous) in [&first, &middle].into_iter().zip(asynchronous) {
                schedule(func, [Directive::ComputeAt(level(&out, "y")), vectorize(4, None)]);
                schedule(func, storage.iter().cloned().chain(asynchronous.then_some(Directive::Async)));
            }
            assert_chain_is_right(&out);
        }
    }
}

#[test]
fn strips_in_parallel_each_have_their_own_ring() {
    let [first, middle, out] = chain();
    schedule(&out, [split("y", 4), parallel("y")]);
    schedule(&first, [root(), Directive::Async]);
    schedule(
        &middle,
        [Directive::ComputeAt(level(&out, "inner")), Directive::StoreAt(level(&out, "y")), Directive::Async],
    );
    assert_chain_is_right(&out);
}

#[test]
fn a_stage_that_both_sides_need_is_refused() {
    let [first, middle, _] = chain();
    let out = define("out", "xy", &[add(below(&first, 0), below(&middle, 0))]);
    schedule(&first, [Directive::ComputeAt(level(&out, "y"))]);
    schedule(&middle, [Directive::ComputeAt(level(&out, "y")), Directive::StoreAt(LoopLevel::Root), Directive::Async]);
    assert_refused(compile_for(&out, "host"), &["middle is async", "first"]);
}
