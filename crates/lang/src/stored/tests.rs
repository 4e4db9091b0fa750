use std::sync::Arc;

use kallitype_ir::{Error, Expr, Feature, Field, Location, MathFn, Result, Target, Type};

use super::envelope::{checksum, seal, unseal};
use super::*;
use crate::algorithm::{Accumulate, Func, Input, Param, Pipeline, RDom, RVar, Var};
use crate::check::check;
use crate::ops::boundary::Boundary;
use crate::ops::{self, Shown, TargetQuery};
use crate::plan::{External, ExternalArg};
use crate::schedule::{Attached, Cut, Directive, LateLevel, LoopLevel, Schedule, Schedules, StagePath};

/// Written by the first release. It must always load.
const VERSION_1: &[u8] = include_bytes!("version1.kallitype");

fn at() -> Location {
    Location { file: "sample.py".into(), line: 7 }
}

#[derive(Default)]
struct Plain(Option<Param>);

impl Linker for Plain {
    fn embed(&mut self, name: &str, ty: Type, contents: Contents, location: Location) -> Result<Input> {
        Input::embedded(name, ty, contents.region.len(), Arc::new(contents), location)
    }

    fn param(&mut self, name: &str) -> Option<Param> {
        self.0.clone().filter(|param| param.name() == name)
    }
}

fn saved(pipeline: &Pipeline, schedule: &Schedule) -> Vec<u8> {
    save(pipeline, schedule, |input| Ok(input.binding().unwrap().downcast_ref::<Contents>().unwrap().clone())).unwrap()
}

fn loaded(file: &[u8]) -> Result<(Pipeline, Schedule)> {
    let mut schedule = Schedule::default();
    Ok((load(file, &mut schedule, &mut Plain::default(), &at())?.pipeline, schedule))
}

/// Has something of every kind, and labels that repeat.
fn sample() -> Result<(Pipeline, Schedule)> {
    let int = |value: i32| Expr::int(Type::I32, value);
    let x = Var::named("x");
    let y = Var::new("x");
    let lane = Var::new("lane");
    let mut schedule = Schedule::default();
    let site = [x.expr(), y.expr()];
    let row = [y.expr()];
    let gain = Param::new("gain", Type::F32, at())?;
    let width = Param::new("width", Type::I32, at())?;
    gain.set(1.5).and(gain.set_max(Some(4.into()))).and(width.set_estimate(8))?;
    let image = Input::new("image", Type::U8, 2, at())?;
    image.shape().constrain(0, Field::Stride, None)?;
    image.shape().constrain(1, Field::Stride, Some(image.shape().field(0, Field::Extent)?.into()))?;
    image.shape().set_alignment(16).and(image.shape().set_estimate(0, -1, 640))?;
    let table = Plain::default().embed(
        "table",
        Type::I16,
        Contents { region: vec![(-1, 2)], bytes: vec![1, 0, 0, 255] },
        at(),
    )?;

    let edge = Boundary::MirrorImage.of_input("same", &image, None, at())?;
    let staged = schedule.wrap(&edge, &[], at())?;
    let r = RDom::new("r", &[(int(0), image.shape().field(0, Field::Extent)?)])?;
    let totals = Func::new("same", at());
    r.restrict(&ops::ne(&r.var(0)?, &width)?)?;
    totals.accumulate(&row, Accumulate::Add, &[staged.call_one(&[r.var(0)?.expr(), y.expr()])?.into()], at())?;
    let scaled = ops::strict_float(ops::math(MathFn::Sqrt, ops::mul(totals.call_one(&row)?, &gain)?)?);
    let pick = TargetQuery::HasFeature(Feature::StrictFloat).expr();
    let other = ops::saturating_add(table.call(&[ops::clamp(x, -1, 0)?])?, 3)?;
    let out = Func::new("out", at());
    out.define(&site, &[ops::print_when(pick, scaled, &[Shown::Text("here".into())])?, other], at())?;
    let extent = out.output_shapes()?[0].field(1, Field::Extent)?;

    let outer = RVar::new("outer");
    let inner = RVar::named("inner");
    let cut = Cut { old: r.var(0)?.into(), outer: (&outer).into(), inner: inner.into(), factor: int(16) };
    let late = LateLevel::default();
    schedule.apply(&staged, &StagePath::PURE, Directive::ComputeAt(LoopLevel::Late(late.clone())), at())?;
    schedule.apply(&totals, &StagePath::update(0), Directive::Split { cut, tail: None }, at())?;
    let partial = schedule.rfactor(&totals, &StagePath::update(0), &[((&outer).into(), lane.into())], at())?;
    late.set(&LoopLevel::At { func: partial.symbol().clone(), var: lane.into(), definition: Some(1) });
    schedule.apply(&partial, &StagePath::PURE, Directive::ComputeAt(LoopLevel::Root), at())?;
    schedule.apply(&totals, &StagePath::PURE, Directive::ComputeAt(LoopLevel::Root), at())?;
    schedule.apply(&totals, &StagePath::PURE, Directive::BoundStorage { var: y.into(), bound: extent }, at())?;
    schedule.wrap(&table, &[out.symbol().clone()], at())?;
    let fast = schedule.specialize(&out, &StagePath::PURE, Param::new("fast", Type::BOOL, at())?.expr(), at())?;
    schedule.apply(&out, &fast, Directive::Vectorize { var: x.into(), factor: Some(int(8)), tail: None }, at())?;
    let words = [Shown::Text("width is".into()), Shown::Value(width.expr())];
    Ok((Pipeline::new(&[out], &at())?.require(&ops::gt(&width, 0)?, &words, at())?, schedule))
}

fn summary(pipeline: &Pipeline, schedule: &Schedule) -> Result<String> {
    let plan = check(pipeline, schedule, &"x86-64-linux".parse::<Target>()?)?.plan;
    let exprs = plan.funcs.iter().flat_map(|func| &func.definitions).flat_map(|definition| definition.all_exprs());
    Ok(exprs.fold(plan.loop_nest(), |text, expr| format!("{text}\n{expr}")))
}

#[test]
fn what_is_loaded_is_what_was_saved() -> Result<()> {
    let (pipeline, schedule) = sample()?;
    let file = saved(&pipeline, &schedule);
    let (copy, copied_schedule) = loaded(&file)?;
    assert_eq!(summary(&copy, &copied_schedule)?, summary(&pipeline, &schedule)?);
    assert_eq!(saved(&copy, &copied_schedule), file);

    let attached = load(&file, &mut Attached, &mut Plain::default(), &at())?;
    assert_eq!(saved(&attached.pipeline, &Schedule::attached_to(&attached.pipeline)), file);
    assert_eq!(attached.unchecked, None);
    Ok(())
}

#[test]
fn version_1_still_loads() -> Result<()> {
    let (old, old_schedule) = loaded(VERSION_1)?;
    let (new, new_schedule) = sample()?;
    assert_eq!(old_schedule.source(&old), new_schedule.source(&new));
    assert_eq!(summary(&old, &old_schedule)?, summary(&new, &new_schedule)?);
    assert_eq!(unseal(&saved(&old, &old_schedule))?, unseal(VERSION_1)?);
    Ok(())
}

#[test]
fn a_parameter_can_be_replaced_by_the_callers() -> Result<()> {
    let with = |ty| {
        let own = Param::new("gain", ty, at())?;
        let loaded = load(VERSION_1, &mut Schedule::default(), &mut Plain(Some(own.clone())), &at())?;
        Ok::<_, Error>(loaded.pipeline.arguments().params.iter().any(|(param, _)| param.symbol() == own.symbol()))
    };
    assert!(with(Type::F32)?);
    assert!(with(Type::I8).unwrap_err().message.contains("is a float32, not a int8"));
    Ok(())
}

#[test]
fn what_can_break_memory_safety_is_reported() -> Result<()> {
    let source = ops::lambda("source", &[], &[Expr::bool(true)], at())?;
    let func = Func::new("f", at());
    let external =
        External { name: "fill".into(), args: vec![ExternalArg::Buffer(source.owning_symbol())], device: None };
    func.define_extern(external, &[Type::U8], &[Var::new("x")], at())?;
    let file = saved(&Pipeline::new(&[func], &at())?, &Schedule::default());
    let loaded = load(&file, &mut Schedule::default(), &mut Plain::default(), &at())?;
    assert_eq!((loaded.pipeline.funcs().len(), loaded.unchecked), (2, Some("define_extern")));
    Ok(())
}

#[test]
fn deep_expressions_need_no_stack() -> Result<()> {
    let x = Var::new("x");
    let sum = (0..20_000).try_fold(x.expr(), |sum, _| ops::add(sum, x))?;
    let file = saved(&Pipeline::new(&[ops::lambda("f", &[x], &[sum], at())?], &at())?, &Schedule::default());
    assert_eq!(saved(&loaded(&file)?.0, &Schedule::default()), file);
    Ok(())
}

#[test]
fn damaged_and_newer_files_are_refused() {
    let cause = |file: &[u8]| loaded(file).unwrap_err().message;
    assert!(cause(b"HLP1 and so on").contains("not a pipeline that Kallitype saved"));
    for position in 0..VERSION_1.len() {
        let mut file = VERSION_1.to_vec();
        file[position] ^= 4;
        let expected = match position {
            0..8 => "not a pipeline",
            8..12 => "upgrade",
            _ => "damaged",
        };
        assert!(cause(&file).contains(expected));
        assert!(loaded(&VERSION_1[..position]).is_err());
    }
}

/// The checksum is made right again, so that the records themselves are tested.
#[test]
fn mutated_records_are_refused_or_give_a_sound_pipeline() {
    let rounds = std::env::var("KALLITYPE_FUZZ_ROUNDS").map_or(3_000, |rounds| rounds.parse().unwrap());
    let target = "x86-64-linux".parse::<Target>().unwrap();
    let mut accepted = 0;
    for round in 0..rounds as u64 {
        let mut draws = 0u64;
        let mut below = |limit: usize| {
            draws += 1;
            u64::from_le_bytes(checksum(&(round << 8 | draws).to_le_bytes())) as usize % limit
        };
        let mut records = unseal(VERSION_1).unwrap().to_vec();
        for _ in 0..=below(2) {
            let position = below(records.len());
            match below(6) {
                0 => _ = records.remove(position),
                1 => records.insert(position, below(256) as u8),
                2 => records[position] = below(256) as u8,
                3 => records[position] = records[position].wrapping_add(1),
                _ => records[position] = below(48) as u8,
            }
        }
        if let Ok((pipeline, schedule)) = loaded(&seal(&records)) {
            accepted += 1;
            let fault = check(&pipeline, &schedule, &target)
                .err()
                .filter(|error| error.kind == kallitype_ir::ErrorKind::Internal);
            assert_eq!(fault, None, "round {round}");
        }
    }
    assert!(accepted > 0 && accepted < rounds);
}
