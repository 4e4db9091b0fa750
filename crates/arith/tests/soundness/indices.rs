//! Random index expressions inside a nest of two loops.

use fastrand::Rng;
use kallitype_arith::{Direction, Simplifier, add, direction, offset, scale, sub};
use kallitype_ir::{Expr, Interval, Op, Type};

use crate::{Evaluator, variables};

fn random(rng: &mut Rng, leaves: &[Expr], depth: u32) -> Expr {
    let constant = |rng: &mut Rng| Expr::index(*rng.choice(&[-4, -3, -1, 0, 1, 2, 2, 3, 4, 4, 6, 8, 16]).unwrap());
    if depth == 0 {
        return if rng.u8(..4) == 0 { constant(rng) } else { rng.choice(leaves).unwrap().clone() };
    }
    let [a, b] = [depth - 1, rng.u32(..depth)].map(|depth| random(rng, leaves, depth));
    let op = rng
        .choice([Op::Add, Op::Add, Op::Sub, Op::Sub, Op::Mul, Op::Div, Op::Mod, Op::Min, Op::Max, Op::Select])
        .unwrap();
    match op {
        Op::Select => {
            let compare = rng.choice([Op::Lt, Op::Le, Op::Eq, Op::Ne]).unwrap();
            Expr::select(&Expr::binary(compare, &a, &b), &random(rng, leaves, depth - 1), &b)
        }
        Op::Mul | Op::Div | Op::Mod if rng.u8(..5) > 0 => Expr::binary(op, &a, &constant(rng)),
        _ => Expr::binary(op, &a, &b),
    }
}

#[test]
fn every_analysis_agrees_with_evaluation() {
    let all = variables([("n", Type::INDEX), ("outer", Type::INDEX), ("inner", Type::INDEX)]);
    let [n, outer, inner] = &all;
    let outer_symbol = outer.as_var().unwrap();
    let inner_symbol = inner.as_var().unwrap();
    for seed in 0..2500 {
        let mut rng = Rng::with_seed(seed);
        let mut arith = Simplifier::default();
        let [begin, end] = [0, 2].map(|depth| arith.simplify(&random(&mut rng, &all[..1], depth)));
        let lanes = rng.i64(1..6);
        arith.assume_loop(outer_symbol, &begin, &end);
        arith.assume_loop(inner_symbol, &Expr::index(0), &Expr::index(lanes));
        let guard = Expr::binary(Op::Le, &random(&mut rng, &all, 2), &random(&mut rng, &all, 1));
        let simple_guard = arith.simplify(&guard);
        if rng.bool() {
            arith.assume(&simple_guard);
        }
        // Sharing a part between the two sides gives the prover something to cancel.
        let shared = [&all[..], &[random(&mut rng, &all, 2)]].concat();
        let expr = random(&mut rng, &shared, 3);
        let simple = arith.simplify(&expr);
        let range = arith.tight_range(&simple);
        let most = arith.constant_max(&simple);
        let alignment = arith.alignment(&simple);
        let scope = [
            (outer_symbol.clone(), Interval { min: begin.clone(), max: offset(&end, -1) }),
            (inner_symbol.clone(), Interval { min: Expr::index(0), max: Expr::index(lanes - 1) }),
        ];
        let bounds = arith.bounds(&simple, &scope);
        assert!(bounds.min.newest().max(bounds.max.newest()) <= n.newest());
        let trend = direction(&simple, inner_symbol);

        let limits = Evaluator::new(&all, &[&begin, &end]);
        let evaluator = Evaluator::new(&all, &[&guard, &simple_guard, &expr, &simple, &bounds.min, &bounds.max]);
        for n in -3..10 {
            let [begin, end] = limits.at(&[n, 0, 0])[..] else { unreachable!() };
            for outer in (begin as i64..end as i64).take(12) {
                let mut previous = None;
                for inner in 0..lanes {
                    let [holds, simply_holds, value, simplified, min, max] = evaluator.at(&[n, outer, inner])[..]
                    else {
                        unreachable!()
                    };
                    let place = || format!("seed {seed}: {expr} became {simple} at {n}, {outer}, {inner}");
                    assert_eq!(holds, simply_holds, "{}", place());
                    if holds == 0 {
                        continue;
                    }
                    assert_eq!(value, simplified, "{}", place());
                    assert!(
                        (range.low..=range.high).contains(&value) && most.is_none_or(|most| value <= most.into()),
                        "{}",
                        place()
                    );
                    assert!((min..=max).contains(&value), "{}: not within {bounds:?}", place());
                    let beyond = value - i128::from(alignment.remainder);
                    assert_eq!(beyond.checked_rem(alignment.modulus.into()).unwrap_or(beyond), 0, "{}", place());
                    let step = previous.replace(value).map_or(0, |previous| value - previous);
                    let agrees = match trend {
                        Direction::Constant => step == 0,
                        Direction::Rising => step >= 0,
                        Direction::Falling => step <= 0,
                        Direction::Unknown => true,
                    };
                    assert!(agrees, "{}", place());
                }
            }
        }
    }
}

#[test]
fn the_identities_that_tiling_relies_on_are_found() {
    let [n, tile, lane] = variables([("n", Type::INDEX), ("tile", Type::INDEX), ("lane", Type::INDEX)]);
    let mut arith = Simplifier::default();
    let eight = Expr::index(8);
    let tiles = arith.div_up(&n, &eight);
    arith.assume_loop(tile.as_var().unwrap(), &Expr::index(0), &tiles);
    arith.assume_loop(lane.as_var().unwrap(), &Expr::index(0), &eight);
    let start = scale(&tile, 8);
    let x = add(&scale(&tile, 8), &lane);

    assert_eq!(sub(&offset(&x, 3), &x), Expr::index(3));
    assert_eq!((arith.div(&x, &eight), arith.rem(&x, &eight)), (tile.clone(), lane.clone()));
    assert!(arith.proves_le(&offset(&start, 1), &n) && !arith.proves_le(&offset(&x, 1), &n));
    let clamped = [0, 5].map(|tap| arith.min(&offset(&x, tap), &n));
    assert_eq!(arith.constant_max(&sub(&clamped[1], &clamped[0])), Some(5));
    let halves = [0, 3].map(|tap| arith.div(&offset(&n, tap), &Expr::index(2)));
    assert_eq!(arith.constant_max(&sub(&halves[1], &halves[0])), Some(2));
}

#[test]
fn a_sum_of_100_000_terms_does_not_overflow_the_stack() {
    let [x] = variables([("x", Type::INDEX)]);
    let sum = (0..100_000).fold(Expr::index(0), |sum, _| Expr::binary(Op::Add, &sum, &x));
    assert_eq!(Simplifier::default().simplify(&sum), scale(&x, 100_000));
}

#[test]
fn nothing_is_left_of_an_assumption_once_it_is_rewound() {
    let all = variables([("n", Type::INDEX), ("m", Type::INDEX), ("x", Type::INDEX)]);
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let mut arith = Simplifier::default();
        let parts: Vec<Expr> = (0..3).map(|_| arith.simplify(&random(&mut rng, &all, 1))).collect();
        let mut fact = || Expr::binary(Op::Le, &random(&mut rng, &parts, 1), &random(&mut rng, &parts, 0));
        let facts = [fact(), fact(), fact()].into_iter().reduce(|a, b| Expr::binary(Op::And, &a, &b)).unwrap();
        let facts = Simplifier::default().simplify(&facts);
        let mark = arith.mark();
        arith.assume(&facts);
        arith.rewind(mark);
        facts.visit(|part| {
            assert_eq!(arith.range(part), Simplifier::default().range(part), "seed {seed}: {part} after {facts}");
            true
        });
    }
}

/// Unrolling and the mapping of threads both put new variables in place of old ones.
#[test]
fn a_fact_about_a_renamed_variable_ends_with_its_branch() {
    let [old, inner, new] = variables([("old", Type::INDEX), ("inner", Type::INDEX), ("new", Type::INDEX)]);
    let seven = Expr::index(7);
    let mut arith = Simplifier::default();
    arith.assume_equal(&old, &new);
    let clamped = Expr::binary(Op::Min, &add(&old, &inner), &seven);
    let condition = arith.simplify(&Expr::binary(Op::Le, &add(&old, &inner), &seven));

    let outside = arith.mark();
    arith.assume(&condition);
    assert_eq!(arith.simplify(&clamped), add(&new, &inner));
    arith.rewind(outside);

    let simplified = arith.simplify(&clamped);
    assert_eq!(Evaluator::new(&[inner, new], &[&simplified]).at(&[5, 5]), [7]);
}
