//! Each row of the table of matrix instructions, against the interpreter.

use kallitype_autoschedule::{Options, autoschedule};
use kallitype_fuzz::{Call, Case, Verdict};
use kallitype_ir::{
    DeviceApi, Expr, Feature, Location, MATRIX_INSTRUCTIONS, MatrixInstruction, Memory, Result, Target, Type,
};
use kallitype_lang::algorithm::{Func, Input, Pipeline, RDom, Var};
use kallitype_lang::check::check;
use kallitype_lang::ops;
use kallitype_lang::schedule::Schedule;

/// No tile divides these. The interpreter's sums of floats are exact, since its inputs are small whole numbers.
const COLUMNS: i32 = 72;
const ROWS: i32 = 100;
const DEPTH: i32 = 176;

#[test]
fn each_matrix_instruction_gives_the_interpreters_values() -> Result<()> {
    let card = kallitype_engine::with_card(&Target::jit_from_environment()?.with(Feature::CudaTf32));
    for row in MATRIX_INSTRUCTIONS {
        let types = [row.factors[0], row.factors[row.factors.len() - 1]];
        let target = target_for(row, &card)?;
        assert_eq!(target.matrix_instruction(types, row.sum), Some((row, types)));
        let case = product(types, row.sum, &target)?;
        let plan = check(&case.pipeline, &case.schedule, &target)?.plan;
        assert!(plan.funcs.iter().any(|func| func.memory == Memory::GpuFragment), "{row:?} gets no fragments");

        let is_present = card.cuda_capability() >= Some(80) && row.features.iter().all(|feature| card.has(*feature));
        if card.has_api(DeviceApi::Cuda) && is_present {
            let outcome = case.try_on(&target, None)?;
            assert_eq!(outcome.verdict, Verdict::Right, "{row:?}: {}", outcome.detail);
        }
    }
    Ok(())
}

/// `cuda_capability_90` keeps Hopper to the instructions of earlier cards.
fn target_for(row: &MatrixInstruction, card: &Target) -> Result<Target> {
    let is_hoppers = row.features.contains(&Feature::CudaCapability90a);
    let is_held_back = !is_hoppers && card.has(Feature::CudaCapability90a);
    let mut target: Target = "host-cuda-jit".parse()?;
    target = target.with(if is_held_back { Feature::CudaCapability90 } else { Feature::CudaCapability80 });
    Ok(row.features.iter().fold(target, |target, feature| target.with(*feature)))
}

/// Under its automatic schedule.
fn product(types: [Type; 2], sum: Type, target: &Target) -> Result<Case> {
    let here = Location::caller;
    let site = ["x", "y"].map(|name| Var::named(name).expr());
    let domain = RDom::new("r", &[(Expr::int(Type::I32, 0), Expr::int(Type::I32, DEPTH))])?;
    let step = domain.only_var()?.expr();
    let left = Input::new("left", types[0], 2, here())?.call(&[step.clone(), site[1].clone()])?;
    let right = Input::new("right", types[1], 2, here())?.call(&[site[0].clone(), step])?;
    let term = ops::mul(ops::convert(&left, sum), ops::convert(&right, sum))?;

    let [total, out] = ["total", "out"].map(|name| Func::new(name, here()));
    total.define(&site, &[Expr::number(sum, 0)], here())?;
    total.update_over(&domain, &site, &[ops::add(total.call_one(&site)?, term)?], here())?;
    out.define(&site, &[total.call_one(&site)?], here())?;

    let mut options = Options::default();
    options.buffers.insert(out.symbol().clone(), vec![(0, COLUMNS.into()), (0, ROWS.into())]);
    let pipeline = Pipeline::new(&[out], &here())?;
    let schedule = autoschedule(&pipeline, &Schedule::default(), target, &options, &here())?;
    Ok(Case { pipeline, schedule, calls: vec![Call { region: vec![(0, COLUMNS), (0, ROWS)], ..Call::default() }] })
}
