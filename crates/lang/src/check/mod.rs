//! The checker: an algorithm, a schedule and a target in; a [`Plan`] out, or the reason why there can be none.
//!
//! It resolves stand-ins into ordinary Funcs, orders them, and then places each in the loops of its consumers,
//! starting from the outputs.
//!
//! ```text
//! out.split(y, yo, yi, 32)                         for yo:
//! f.store_at(out, yo).compute_at(out, yi)    ->      store f
//!                                                    for yi:
//!                                                      for f.y, f.x: f(...) = ...
//!                                                      for x: out(...) = ...
//! ```

mod election;
mod expected;
mod finish;
mod loop_nest;
mod member;
mod order;
mod pieces;
mod place;
mod produce;
mod resolve;
mod stages;
mod steps;
mod stops;
mod tree;

use kallitype_ir::{Result, Symbol, Target, error};
use rustc_hash::FxHashMap;

pub use self::expected::{expected_estimates, sizing_estimates, with_expectations};
use self::member::Member;
use self::resolve::Resolved;
use self::stages::Staged;
pub use self::steps::only_coordinate_used;
use self::tree::Tree;
use crate::algorithm::{Arguments, Func, Pipeline, Step, calls_in};
use crate::ops::resolve_target;
use crate::plan::{self, FuncId, Output, Plan, Trace};
use crate::recurrence::Recurrence;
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
    let mut resolved = resolve::resolve(pipeline, schedule, &mut warnings)?;
    let requirements = [pipeline.requirements(), &election::hold_elections(&mut resolved)].concat();
    let Resolved { mut members, callees, .. } = resolved;
    let mut earlier = callees.clone();
    let steps = settle(&mut members, &mut earlier, target)?;
    let groups = order::groups(&members, &earlier)?;
    steps::check_groups(&steps, &groups, &members)?;
    // From here on the members are in the plan's order, and `ids` has the new position of each.
    let ids = places(&groups.concat());
    let mut members = reordered(members, &ids);
    let callees = callees.iter().map(|own| own.iter().map(|callee| ids[*callee]).collect()).collect();
    let callees: Vec<Vec<FuncId>> = reordered(callees, &ids);

    let mut stages = Vec::new();
    let mut first_stage = vec![0];
    for (id, member) in members.iter_mut().enumerate() {
        stages.extend(stages::stages_of(FuncId(id), member, &mut warnings, &mut remarks)?);
        first_stage.push(stages.len());
    }
    let mut tree = empty_tree(&members, &callees, &stages, first_stage);
    for group in groups.iter().rev() {
        tree.place(&group.iter().map(|member| ids[*member]).collect::<Vec<_>>())?;
    }
    let arguments = arguments(pipeline, schedule, &members)?;
    warnings.extend(tree.idle_prefetches(|source| arguments.inputs.iter().any(|entry| entry.buffer.symbol == *source)));
    let root = tree.finish(target)?;

    let mut inputs = Vec::new();
    for entry in &arguments.inputs {
        inputs.push(with_expectations(pipeline, schedule, entry.input.symbol(), &entry.buffer)?);
    }
    let iterations = steps.iter().map(|step| steps::planned(step, &ids)).collect();
    let mut outputs = Vec::new();
    for (output, func) in pipeline.outputs().iter().zip(ids) {
        let expected = |buffer| with_expectations(pipeline, schedule, members[func.0].symbol(), buffer);
        outputs.push(Output { func, buffers: output.buffers.iter().map(expected).collect::<Result<_>>()? });
    }
    let estimates = expected_estimates(pipeline, schedule);
    let with_estimate = |(_, param): &(_, crate::plan::Param)| {
        let estimate = estimates.iter().find(|(symbol, _)| *symbol == param.symbol);
        crate::plan::Param { expected: estimate.map(|(_, value)| (*value).into()), ..param.clone() }
    };
    let plan = Plan {
        parameters: crate::plan::Parameters::Trusted,
        lacks_expected_constants: false,
        params: arguments.params.iter().map(with_estimate).collect(),
        inputs,
        traced_inputs: arguments
            .inputs
            .iter()
            .filter_map(|entry| input_trace(schedule, &entry.buffer.symbol))
            .collect(),
        is_traced: false,
        funcs: members.into_iter().map(|member| member.func).collect(),
        outputs,
        requirements,
        iterations,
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

/// Answers the members' questions about the target, and then finds their recurrences and iterations. Adds to
/// `callees` what must come earlier though it is not called.
fn settle(members: &mut [Member], callees: &mut [Vec<usize>], target: &Target) -> Result<Vec<Step>> {
    steps::find_last_steps(members)?;
    for member in members.iter_mut() {
        member.map_exprs(|expr| resolve_target(expr, target));
        let func = &mut member.func;
        for update in func.definitions.iter_mut().skip(1) {
            stops::stop_early(&func.symbol, update, target);
        }
        if let Some(pure) = func.definitions.first() {
            func.recurrence = Recurrence::of(&func.symbol, pure).map_err(|error| error.at(&pure.location))?;
            if member.is_output && func.recurrence.as_ref().is_some_and(Recurrence::leaves_every_box) {
                let why =
                    "needs points of itself beyond any buffer, so it cannot be an output; make the output a copy of it";
                return Err(error!(Algorithm, "{} {why}", func.symbol).at(&pure.location));
            }
        }
    }
    steps::arrange(members, callees)
}

/// `items`, with each at the position that `ids` has for it.
fn reordered<T>(items: Vec<T>, ids: &[FuncId]) -> Vec<T> {
    let mut numbered: Vec<_> = ids.iter().zip(items).collect();
    numbered.sort_by_key(|(id, _)| **id);
    numbered.into_iter().map(|(_, item)| item).collect()
}

/// A tree that has only its root, and knows what each Func and stage reads.
fn empty_tree<'a>(
    members: &'a [Member],
    callees: &[Vec<FuncId>],
    stages: &'a [Staged],
    first_stage: Vec<usize>,
) -> Tree<'a> {
    let mut func_reads: Vec<Vec<FuncId>> = Vec::new();
    for own in callees {
        func_reads.push(through_inlined(own.iter().copied(), members, &func_reads));
    }
    let by_symbol: FxHashMap<&Symbol, FuncId> = members.iter().map(Member::symbol).zip((0..).map(FuncId)).collect();
    let mut reads = Vec::new();
    for Staged { stage, .. } in stages {
        let definition = &members[stage.func.0].func.definitions[stage.definition];
        let called = calls_in(definition.exprs()).into_iter().filter_map(|callee| by_symbol.get(&callee).copied());
        reads.push(through_inlined(called.filter(|callee| *callee != stage.func), members, &func_reads));
    }
    let uses = vec![Vec::new(); members.len()];
    Tree { members, stages, first_stage, reads, func_reads, levels: vec![Default::default()], uses }
}

/// The Funcs that a plan would have, producers first, and the iterations among them.
#[derive(Default)]
pub struct ResolvedFuncs {
    pub funcs: Vec<(Func, plan::Func)>,
    pub iterations: Vec<plan::Iteration>,
}

/// The place in `order` of each member.
fn places(order: &[usize]) -> Vec<FuncId> {
    let mut ids = vec![FuncId(0); order.len()];
    for (id, member) in order.iter().enumerate() {
        ids[*member] = FuncId(id);
    }
    ids
}

/// It succeeds whether or not the places of the Funcs can work.
pub fn resolve_funcs(pipeline: &Pipeline, schedule: &Schedule, target: &Target) -> Result<ResolvedFuncs> {
    let Resolved { mut members, mut callees, funcs } = resolve::resolve(pipeline, schedule, &mut Vec::new())?;
    let steps = settle(&mut members, &mut callees, target)?;
    let order = order::groups(&members, &callees)?.concat();
    let ids = places(&order);
    Ok(ResolvedFuncs {
        funcs: order.iter().map(|member| (funcs[*member].clone(), members[*member].func.clone())).collect(),
        iterations: steps.iter().map(|step| steps::planned(step, &ids)).collect(),
    })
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

fn input_trace(schedule: &Schedule, input: &Symbol) -> Option<(Symbol, Trace)> {
    let mut trace = Trace::default();
    for applied in schedule.get(input)?.in_force() {
        match &applied.directive {
            Directive::TraceLoads => trace.loads = true,
            Directive::TraceTag(tag) => trace.tags.push(tag.clone()),
            _ => {}
        }
    }
    (trace != Trace::default()).then(|| (input.clone(), trace))
}
