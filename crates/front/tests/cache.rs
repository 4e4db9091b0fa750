//! A pipeline is planned again only after a change to something of its own, and compiled again only if the plan differs.

use std::cell::Cell;
use std::sync::Arc;

use kallitype_engine::Program;
use kallitype_front::parameter::{new_input, new_param};
use kallitype_front::{Caller, Func, Pipeline, ProgramCache};
use kallitype_ir::{Field, Location, Result, Target, Type};
use kallitype_lang::algorithm::{Input, Param, Var};
use kallitype_lang::ops;
use kallitype_lang::schedule::{LateLevel, LoopLevel, LoopVar, Producer};

#[derive(Clone, Copy)]
struct Test;

impl Caller for Test {
    fn location(self) -> Location {
        Location { file: file!().into(), line: 0 }
    }

    fn warn(self, message: &str) -> Result<()> {
        panic!("unexpected warning: {message}")
    }
}

/// `out(x) = scaled(x) + 1`, where `scaled(x) = samples(x) * gain`.
struct Subject {
    samples: Input,
    gain: Param,
    scaled: Func,
    out: Func,
    pipeline: Pipeline,
    cache: ProgramCache,
    checks: Cell<usize>,
}

fn x() -> LoopVar {
    Var::named("x").into()
}

impl Subject {
    fn new() -> Result<Self> {
        let x = Var::named("x");
        let samples = new_input("samples", Type::I32, 1, Test)?;
        let gain = new_param("gain", Type::I32, Test)?;
        let scaled = Func::lambda(&[x], &[ops::mul(samples.call(&[x.expr()])?, &gain)?.into()], Test)?;
        let out = Func::lambda(&[x], &[ops::add(scaled.0.call_one(&[x.expr()])?, 1)?.into()], Test)?;
        let pipeline = Pipeline::new(vec![out.clone()], Test);
        Ok(Self { samples, gain, scaled, out, pipeline, cache: ProgramCache::default(), checks: Cell::new(0) })
    }

    fn program(&self) -> Result<Arc<Program>> {
        self.cache.get(&Target::host(), || {
            self.checks.set(self.checks.get() + 1);
            self.pipeline.check(&Target::host())
        })
    }

    /// How often the pipeline is checked when it is used twice after `change`.
    fn checks_after(&self, change: impl FnOnce() -> Result<()>) -> Result<usize> {
        self.program()?;
        self.checks.set(0);
        change()?;
        self.program()?;
        self.program()?;
        Ok(self.checks.get())
    }
}

#[test]
fn changes_to_other_pipelines_cost_no_check() -> Result<()> {
    let subject = Subject::new()?;
    let other = Subject::new()?;
    let consumer =
        Func::lambda(&[Var::named("x")], &[subject.out.0.call_one(&[Var::named("x").expr()])?.into()], Test)?;
    let checks = subject.checks_after(|| {
        other.out.pure_stage().parallel(x(), None, None, Test)?;
        other.samples.shape().set_alignment(16)?;
        other.gain.set_min(Some(0.into()))?;
        other.program()?;
        LateLevel::default().set(&LoopLevel::Root);
        consumer.pure_stage().parallel(x(), None, None, Test)
    })?;
    assert_eq!(checks, 0);
    Ok(())
}

#[test]
fn new_values_and_questions_cost_no_check() -> Result<()> {
    let subject = Subject::new()?;
    let checks = subject.checks_after(|| {
        subject.gain.set(3)?;
        subject.samples.bind(None);
        subject.out.pure_stage().loops()?;
        subject.pipeline.loop_nest(None, Test).map(drop)
    })?;
    assert_eq!(checks, 0);
    Ok(())
}

#[test]
fn each_change_of_its_own_costs_one_check() -> Result<()> {
    let subject = Subject::new()?;
    let late = LateLevel::default();
    late.set(&LoopLevel::Root);
    let factor = new_param("factor", Type::I32, Test)?;
    let wrapper = Func::wrapper(Producer::Input(subject.samples.clone()), None, Test)?;
    let changes: [&dyn Fn() -> Result<()>; 9] = [
        &|| subject.out.pure_stage().parallel(x(), Some((&factor).into()), None, Test),
        &|| factor.set_min(Some(1.into())),
        &|| subject.gain.set_max(Some(9.into())),
        &|| subject.samples.shape().constrain(0, Field::Min, Some(0.into())),
        &|| subject.out.only_output()?.set_alignment(16),
        &|| wrapper.pure_stage().compute_root(Test),
        &|| Func::wrapper(Producer::Func(subject.scaled.0.clone()), None, Test).map(drop),
        &|| subject.scaled.pure_stage().compute_at(LoopLevel::Late(late.clone()), Test),
        &|| {
            late.set(&LoopLevel::Inlined);
            Ok(())
        },
    ];
    for (index, change) in changes.into_iter().enumerate() {
        assert_eq!(subject.checks_after(change)?, 1, "change {index}");
    }
    Ok(())
}

#[test]
fn a_program_is_compiled_again_only_when_its_plan_changes() -> Result<()> {
    let subject = Subject::new()?;
    let first = subject.program()?;
    subject.samples.shape().set_estimate(0, 0, 100)?;
    assert!(Arc::ptr_eq(&first, &subject.program()?));
    subject.out.pure_stage().parallel(x(), None, None, Test)?;
    assert!(!Arc::ptr_eq(&first, &subject.program()?));
    Ok(())
}
