use std::sync::Arc;

use kallitype_ir::{Field, Target};
use kallitype_lang::algorithm::{Accumulate, MAX_RANK, Param};
use kallitype_lang::ops::{Reduction, Shown, TargetQuery, add, bundle, lt, mul, select, sub, undef};

use super::*;

#[test]
fn a_scan_and_a_histogram() -> Result<()> {
    let [x] = vars(["x"]);
    let data = row(Type::U8, &[2, 0, 2, 3, 2]);
    let (_, [r]) = rdom([(0, 5)]);
    let counts = Func::new("counts", here());
    counts.accumulate(&[data.0.call(&[r])?], Accumulate::Add, &[1.into()], here())?;
    let running = func([&x], at(&counts, [&x]))?;
    let (_, [s]) = rdom([(1, 3)]);
    define(&running, [&s], add(at(&running, [&s]), at(&running, [&sub(&s, 1)?]))?)?;
    assert_eq!(ints(&running, &[data], &[(-1, 6)])?, [0, 1, 1, 4, 5, 0]);
    Ok(())
}

#[test]
fn an_update_sees_earlier_points_of_its_own_slice() -> Result<()> {
    let [x, y] = vars(["x", "y"]);
    let (domain, [r]) = rdom([(1, 3)]);
    let f = func([&x, &y], add(&y, 1)?)?;
    domain.restrict(&lt(at(&f, [&sub(&r, 1)?, &y]), 4)?)?;
    define(&f, [&r, &y], mul(at(&f, [&sub(&r, 1)?, &y]), 2)?)?;
    assert_eq!(ints(&f, &[], &[(0, 4), (0, 2)])?, [1, 2, 4, 1, 2, 4, 2, 4]);
    assert_refused(domain.restrict(&Expr::bool(true)), "already used");
    Ok(())
}

#[test]
fn all_values_of_a_point_are_computed_before_any_is_stored() -> Result<()> {
    let [x] = vars(["x"]);
    let pair = Func::new("pair", here());
    let site = [x.clone()];
    pair.define(&site, &[x.clone(), int(9)], here())?;
    pair.define(&site, &pair.call(&site)?.into_iter().rev().collect::<Vec<_>>(), here())?;
    assert_eq!(ints(&pair, &[], &[(0, 2)])?, [9, 9, 0, 1]);

    let swapped = func([&x], &x)?;
    define(&swapped, [&bundle(&[0.into(), 2.into()])?], at(&swapped, [&bundle(&[2.into(), 0.into()])?]))?;
    assert_refused(define(&swapped, [&bundle(&[0.into()])?], bundle(&[1.into(), 2.into()])?), "as many");
    assert_eq!(ints(&swapped, &[], &[(0, 3)])?, [2, 1, 0]);
    Ok(())
}

#[test]
fn undef_leaves_an_output_as_it_was() -> Result<()> {
    let [x] = vars(["x"]);
    let f = func([&x], undef(Type::I32)?)?;
    define(&f, [&x], select(lt(&x, 2)?, add(at(&f, [&x]), 1)?, undef(Type::I32)?)?)?;
    let mut outputs = [row(Type::I32, &[10, 20, 30]).1];
    Interpreter::new(&Pipeline::new(std::slice::from_ref(&f), &here())?).realize_into(&mut outputs)?;
    assert_eq!(outputs[0], row(Type::I32, &[11, 21, 30]).1);
    assert_eq!(ints(&func([&x], at(&f, [&x]))?, &[], &[(0, 3)])?, [1, 1, 0], "an intermediate starts as zeros");
    Ok(())
}

#[test]
fn the_placeholder_stands_for_missing_coordinates() -> Result<()> {
    let [x, y] = vars(["x", "y"]);
    let rest = Var::placeholder().expr();
    let f = func([&x, &y], add(&x, mul(&y, 10)?)?)?;
    let g = func([&rest, &x], at(&f, [&x, &rest]))?;
    assert_eq!(ints(&g, &[], &[(0, 2), (0, 2)])?, [0, 10, 1, 11]);
    assert_refused(func([&x], at(&f, [&x, &rest])), "placeholder");
    assert_refused(f.call(&[rest.clone(), rest]), "only one placeholder");
    Ok(())
}

#[test]
fn inline_reductions_nest() -> Result<()> {
    let [x] = vars(["x"]);
    let data = [row(Type::I16, &[4, 1, 7, 1, 9, 0])];
    let (inner, [i]) = rdom([(0, 2)]);
    let (_, [o]) = rdom([(0, 3)]);
    let reduce = |kind, domain, term: &Expr| ops::reduce(kind, domain, term, &Func::new("reduced", here()), here());
    let term = data[0].0.call(&[add(add(&i, &o)?, &x)?])?;
    assert_refused(reduce(Reduction::Sum, None, &term), "several reduction domains");
    assert_refused(reduce(Reduction::Sum, None, &x), "no reduction domain");
    let best = reduce(Reduction::Argmax, None, &reduce(Reduction::Sum, Some(&inner), &term)?[0])?;
    let f = ops::lambda("f", &[Var::from_symbol(x.as_var().unwrap())], &best, here())?;
    assert_eq!(ints(&f, &data, &[(0, 3)])?, [1, 2, 1, 8, 10, 10]);
    assert_eq!(evaluate(Ok(reduce(Reduction::Product, Some(&inner), &int(3))?.remove(0))).as_int(), 9);
    Ok(())
}

#[test]
fn broken_definitions_name_the_cause_and_change_nothing() -> Result<()> {
    let [x, y] = vars(["x", "y"]);
    let (_, [r]) = rdom([(0, 2)]);
    let (_, [s]) = rdom([(0, 2)]);
    let fresh = Func::new("fresh", here());
    assert_refused(fresh.call(&[]), "fresh has no definition");
    assert_refused(define(&fresh, [&x], &y), "uses y, which it does not loop over");
    assert_refused(define(&fresh, [&x, &x], 0), "two dimensions");
    assert_refused(define(&fresh, [&r], 0), "is not a Var");
    assert_refused(define(&fresh, [&x], &r), "uses the reduction domain");
    assert_refused(fresh.accumulate(std::slice::from_ref(&x), Accumulate::Add, &[(&y).into()], here()), file!());
    assert_refused(fresh.define(&[(); MAX_RANK + 1].map(|()| Var::new("").expr()), &[int(0)], here()), "the limit is");
    assert!(!fresh.is_defined());
    assert_refused(
        define(&Func::declare("d", Some(vec![Type::F32]), None, here())?, [&x], 0),
        "declared to hold float32",
    );

    let f = func([&x, &y], 0)?;
    assert_refused(f.call(std::slice::from_ref(&x)), "has 2 dimensions");
    assert_refused(f.call(&[x.clone(), typed(Type::U32, 1)]), "may not fit in int32");
    assert_refused(define(&f, [&x, &y], 1.5), "holds int32, but this update gives it float32");
    assert_refused(define(&f, [&x, &r], at(&f, [&add(&x, 1)?, &r])), "pure variable x");
    assert_refused(define(&f, [&y, &x], 0), "does not loop over");
    assert_refused(define(&f, [&r, &s], 0), "two reduction domains");
    assert_refused(RDom::new("r", &[(int(0), typed(Type::F32, 1))]), "must be integers");
    assert_eq!(f.body()?.definitions.len(), 1);
    func([&x], at(&f, [&x, &x]))?;
    assert_refused(define(&f, [&x, &y], 1), "already used");
    Ok(())
}

#[test]
fn a_definition_can_be_read_back_and_used_again() -> Result<()> {
    let [x] = vars(["x"]);
    let (domain, [r]) = rdom([(0, 4)]);
    let f = func([&x], 0)?;
    domain.restrict(&lt(&r, 3)?)?;
    define(&f, [&r], add(at(&f, [&r]), &r)?)?;
    let (update, _) = f.definition(1)?;
    f.define(&update.site, &update.values, here())?;
    assert_eq!(ints(&f, &[], &[(0, 4)])?, [0, 2, 4, 0]);
    Ok(())
}

#[test]
fn pipelines_find_their_arguments_in_order_of_use() -> Result<()> {
    let [x] = vars(["x"]);
    let [late, early, bound] = ["late", "early", "bound"].map(|name| Param::new(name, Type::I32, here()).unwrap());
    let data = [row(Type::I32, &[5])];
    data[0].0.shape().constrain(0, Field::Extent, Some((&bound).into()))?;
    let f = func([&x], add(add(&early, data[0].0.call(std::slice::from_ref(&x))?)?, &late)?)?;
    let pipeline = Pipeline::new(std::slice::from_ref(&f), &here())?;
    let names: Vec<_> = pipeline.arguments().params.iter().map(|(param, _)| param.name()).collect();
    assert_eq!(names, ["bound", "early", "late"]);

    assert_refused(ints(&f, &data, &[(0, 1)]), "the parameter bound needs");
    assert_refused(early.set(1.5), "must fit in int32");
    for param in [&late, &early, &bound] {
        param.set(1)?;
    }
    assert_refused(ints(&f, &data, &[(0, 2)]), "row is read at [1]");
    let strict =
        pipeline.require(&lt(&late, 0)?, &[Shown::Text("late is".into()), Shown::Value(late.expr())], here())?;
    assert_refused(Interpreter::new(&strict).input(&data[0].0, data[0].1.clone()).realize(&[(0, 1)]), "late is 1");

    let width = f.output_shapes()?[0].field(0, Field::Extent)?;
    assert_refused(ints(&func([], width)?, &[], &[]), "neither an input nor an output");
    Ok(())
}

#[test]
fn questions_about_the_target_are_answered_late() -> Result<()> {
    let pipeline = Pipeline::new(&[func([], TargetQuery::NaturalVectorSize(Type::F32).expr())?], &here())?;
    let resolved = pipeline.for_target(&"x86-64-linux-avx2".parse::<Target>()?);
    assert_eq!(Interpreter::new(&resolved).realize(&[])?[0].values()[0].as_int(), 8);
    Ok(())
}

#[test]
fn nothing_outlives_its_last_handle() -> Result<()> {
    let witness = Arc::new(());
    {
        let [a, b] = ["a", "b"].map(|name| Input::embedded(name, Type::I32, 1, witness.clone(), here()).unwrap());
        let [x] = vars(["x"]);
        let (domain, [r]) = rdom([(0, 4)]);
        let f = func([&x], add(a.call(std::slice::from_ref(&x))?, b.call(std::slice::from_ref(&x))?)?)?;
        domain.restrict(&lt(at(&f, [&r]), 3)?)?;
        define(&f, [&r], at(&f, [&r]))?;
        a.shape().constrain(0, Field::Min, Some(a.shape().field(0, Field::Extent)?.into()))?;
        a.shape().constrain(0, Field::Extent, Some(b.shape().max(0)?.into()))?;
        b.shape().constrain(0, Field::Extent, Some(a.shape().max(0)?.into()))?;
        a.shape().constrain(0, Field::Stride, Some(f.output_shapes()?[0].max(0)?.into()))?;
        assert_eq!(Pipeline::new(&[f], &here())?.arguments().inputs.len(), 2);
    }
    assert_eq!(Arc::strong_count(&witness), 1);
    Ok(())
}

#[test]
fn long_sums_and_long_chains_need_no_stack() -> Result<()> {
    let [x] = vars(["x"]);
    let sum = (0..20_000).try_fold(x.clone(), |sum, _| add(sum, &x))?;
    let chain = (0..3_000).try_fold(func([&x], sum)?, |f, _| func([&x], add(at(&f, [&x]), 1)?))?;
    assert_eq!(ints(&chain, &[], &[(1, 1)])?, [23_001]);
    Ok(())
}
