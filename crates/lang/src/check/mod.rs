//! The checker: an algorithm, a schedule and a target in; a [`Plan`] out, or the reason why there can be none.
//!
//! It resolves stand-ins into ordinary Funcs, orders them, and then places each in the loops of its consumers,
//! starting from the outputs.

mod finish;
mod loop_nest;
mod member;
mod order;
mod place;
mod produce;
mod resolve;
mod stages;
mod tree;

use kallitype_ir::{Result, Symbol, Target};
use rustc_hash::FxHashMap;

use self::member::Member;
use self::resolve::Resolved;
use self::tree::Tree;
use crate::algorithm::{Arguments, Func, Pipeline, calls_in};
use crate::ops::resolve_target;
use crate::plan::{self, FuncId, Output, Plan};
use crate::schedule::{Directive, FuncSchedule, Schedule};

/// A plan, with the handles of its parameters and inputs in the same order.
#[derive(Clone, Debug)]
pub struct Checked {
    pub plan: Plan,
    pub arguments: Arguments,
    /// For each output. They are not in the plan, since they do not change the code.
    pub estimates: Vec<Vec<Option<(i64, i64)>>>,
}

pub fn check(pipeline: &Pipeline, schedule: &Schedule, target: &Target) -> Result<Checked> {
    let pipeline = &pipeline.for_target(target);
    let mut warnings = Vec::new();
    let mut remarks = Vec::new();
    let Resolved { members, callees, .. } = resolve::resolve(pipeline, schedule, &mut warnings)?;
    let groups = order::groups(&members, &callees)?;
    let mut ids = vec![FuncId(0); members.len()];
    groups.iter().flatten().enumerate().for_each(|(id, member)| ids[*member] = FuncId(id));
    let mut sorted: Vec<_> = members.into_iter().zip(callees).zip(&ids).collect();
    sorted.sort_by_key(|(_, id)| **id);
    let (mut members, callees): (Vec<Member>, Vec<Vec<usize>>) = sorted.into_iter().map(|(pair, _)| pair).unzip();

    let (mut stages, mut first_stage) = (Vec::new(), vec![0]);
    for (id, member) in members.iter_mut().enumerate() {
        member.map_exprs(|expr| resolve_target(expr, target));
        stages.extend(stages::stages_of(FuncId(id), member, &mut warnings, &mut remarks)?);
        first_stage.push(stages.len());
    }
    let mut func_reads: Vec<Vec<FuncId>> = Vec::new();
    for own in &callees {
        func_reads.push(through_inlined(own.iter().map(|callee| ids[*callee]), &members, &func_reads));
    }
    let by_symbol: FxHashMap<&Symbol, FuncId> = members.iter().map(Member::symbol).zip((0..).map(FuncId)).collect();
    let stage_reads = |staged: &stages::Staged| {
        let definition = &members[staged.stage.func.0].func.definitions[staged.stage.definition];
        let called = calls_in(definition.exprs()).into_iter().filter_map(|callee| by_symbol.get(&callee).copied());
        through_inlined(called.filter(|callee| *callee != staged.stage.func), &members, &func_reads)
    };
    let reads = stages.iter().map(stage_reads).collect();
    let (levels, uses) = (vec![Default::default()], vec![Vec::new(); members.len()]);
    let mut tree = Tree { members: &members, stages: &stages, first_stage, reads, func_reads, levels, uses };
    for group in groups.iter().rev() {
        tree.place(&group.iter().map(|member| ids[*member]).collect::<Vec<_>>())?;
    }
    let arguments = arguments(pipeline, schedule, &members)?;
    tree.check_prefetches(|source| arguments.inputs.iter().any(|entry| entry.buffer.symbol == *source))?;
    let root = tree.finish(target)?;

    let traces_loads = |symbol: &&Symbol| {
        let own = schedule.get(symbol).map(FuncSchedule::in_force).unwrap_or_default();
        own.iter().any(|applied| applied.directive == Directive::TraceLoads)
    };
    let plan = Plan {
        parameters: crate::plan::Parameters::Trusted,
        params: arguments.params.iter().map(|(_, param)| param.clone()).collect(),
        inputs: arguments.inputs.iter().map(|entry| entry.buffer.clone()).collect(),
        traced_inputs: arguments
            .inputs
            .iter()
            .map(|entry| &entry.buffer.symbol)
            .filter(traces_loads)
            .cloned()
            .collect(),
        funcs: members.into_iter().map(|member| member.func).collect(),
        outputs: pipeline.outputs().iter().zip(ids).map(|(output, func)| Output { func, ..output.clone() }).collect(),
        requirements: pipeline.requirements().to_vec(),
        stages: stages.into_iter().map(|staged| staged.stage).collect(),
        root,
        warnings,
        remarks,
    };
    let estimates = pipeline.outputs().iter().map(|output| {
        let func = &pipeline.funcs()[output.func.0].func;
        schedule.get(func.symbol()).unwrap_or(&FuncSchedule::default()).estimates(func)
    });
    Ok(Checked { plan, arguments, estimates: estimates.collect::<Result<_>>()? })
}

/// The Funcs that a plan would have, producers first, whether or not their places can work.
pub fn resolve_funcs(pipeline: &Pipeline, schedule: &Schedule, target: &Target) -> Result<Vec<(Func, plan::Func)>> {
    let Resolved { mut members, callees, funcs } = resolve::resolve(pipeline, schedule, &mut Vec::new())?;
    members.iter_mut().for_each(|member| member.map_exprs(|expr| resolve_target(expr, target)));
    let order = order::groups(&members, &callees)?.into_iter().flatten();
    Ok(order.map(|member| (funcs[member].clone(), members[member].func.clone())).collect())
}

/// `callees`, with each inlined one replaced by what it reads.
fn through_inlined(callees: impl Iterator<Item = FuncId>, members: &[Member], reads: &[Vec<FuncId>]) -> Vec<FuncId> {
    let mut all = Vec::new();
    for callee in callees {
        if members[callee.0].func.inlined { all.extend(&reads[callee.0]) } else { all.push(callee) }
    }
    all.sort_unstable();
    all.dedup();
    all
}

/// Those of the algorithm, and then those that only the schedule mentions.
fn arguments(pipeline: &Pipeline, schedule: &Schedule, members: &[Member]) -> Result<Arguments> {
    let mut arguments = pipeline.arguments().clone();
    for own in members.iter().filter_map(|member| schedule.get(member.symbol())) {
        for applied in own.in_force().iter().filter(|applied| !matches!(applied.directive, Directive::Estimate { .. }))
        {
            let mut directive = applied.directive.clone();
            let exprs = directive.exprs_mut();
            arguments.add(exprs.iter().map(|expr| &**expr));
            arguments
                .check_known(exprs.iter().map(|expr| &**expr), &[])
                .map_err(|error| error.at(&applied.location))?;
        }
    }
    Ok(arguments)
}
