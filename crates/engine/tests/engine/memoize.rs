//! Memoized Funcs are computed again exactly when their values could differ.

use kallitype_engine::{evict_memoized, set_memoization_limit};
use kallitype_lang::algorithm::Param;
use kallitype_lang::ops;

use crate::*;

/// How many points print while computing `expected`.
fn points_computed(program: &Program, expected: &[i32]) -> usize {
    printed(|| assert_eq!(realize(program, &[expected.len() as i32]), expected)).len()
}

#[test]
fn values_are_kept_by_parameters_inputs_and_region() {
    alone(&[], || {
        let [gain, bias] = ["gain", "bias"].map(|name| Param::new(name, Type::I32, Location::caller()).unwrap());
        let source = input("source", 1);
        let data = ramp(&[3]);
        let scaled = define("scaled", "x", &[mul(source.call(&[var("x")]).unwrap(), gain.expr())]);
        let kept = define("kept", "x", &[ops::print(at(&scaled, &[var("x")]), &[]).unwrap(), var("x")]);
        let parts = kept.call(&[var("x")]).unwrap();
        let out = define("out", "x", &[add(add(parts[0].clone(), parts[1].clone()), bias.expr())]);
        schedule(&scaled, [root()]);
        schedule(&kept, [root(), Directive::Memoize { eviction_key: Some(int(42)) }]);
        bind(&source, &data);
        let program = compile(&out);
        let run = |with_gain, with_bias, expected: &[i32]| {
            gain.set(int(with_gain)).and(bias.set(int(with_bias))).unwrap();
            points_computed(&program, expected)
        };
        assert_eq!([run(2, 0, &[0, 3, 6]), run(2, 1, &[1, 4, 7]), run(3, 0, &[0, 4, 8])], [3, 0, 3]);
        assert_eq!([run(2, 0, &[0, 3, 6]), run(2, 0, &[0, 3])], [0, 2]);
        data.set(&[1], 10).unwrap();
        assert_eq!([run(2, 0, &[0, 21]), run(2, 0, &[0, 21])], [2, 0]);
        evict_memoized(41);
        assert_eq!(run(2, 0, &[0, 21]), 0);
        evict_memoized(42);
        assert_eq!(run(2, 0, &[0, 21]), 2);
        set_memoization_limit(0);
        assert_eq!([run(2, 0, &[0, 21]), run(2, 0, &[0, 21])], [2, 2]);
    });
}

#[test]
fn tiles_are_kept_from_parallel_loops() {
    let kept = define("kept", "x", &[ops::print(mul(var("x"), var("x")), &[]).unwrap()]);
    let out = define("out", "x", &[at(&kept, &[var("x")])]);
    schedule(&out, [split("x", 2), parallel("x")]);
    schedule(&kept, [Directive::ComputeAt(level(&out, "x")), Directive::Memoize { eviction_key: None }]);
    let program = compile(&out);
    assert_eq!([points_computed(&program, &[0, 1, 4, 9]), points_computed(&program, &[0, 1, 4, 9, 16, 25])], [4, 2]);
}
