//! Finds the Funcs that each iteration repeats, and has them computed together, after all that they only read.

use kallitype_ir::{Error, Expr, Result, Symbol, error};
use rustc_hash::FxHashMap;

use super::member::Member;
use crate::algorithm::{State, Step, Vertex, check_uniform, find_steps, is_last_step};
use crate::plan::{self, FuncId};
use crate::recurrence::self_calls;
use crate::schedule::{LoopLevel, StageSchedule};

/// Tells each Func whose steps are tiled which of them its consumers use.
pub(super) fn find_last_steps(members: &mut [Member]) -> Result<()> {
    for position in 0..members.len() {
        let member = &members[position];
        let ends = member.iteration.iter().flat_map(|iteration| &iteration.states[0].region).map(|side| &side.max);
        let Some((dim, last)) =
            ends.enumerate().find_map(|(dim, end)| Some((dim, end.as_var().filter(|var| is_last_step(var))?)))
        else {
            continue;
        };
        let step =
            only_coordinate_used(members.iter().map(|member| &member.func), member.symbol(), dim).ok_or_else(|| {
                refusal(
                    member,
                    "has its steps tiled, so other Funcs must use it at one step, which is known before a run",
                )
            })?;
        let meaning = FxHashMap::from_iter([(last.clone(), step)]);
        for member in members.iter_mut() {
            member.map_exprs(|expr| expr.substitute(&meaning));
        }
    }
    Ok(())
}

/// The coordinate in `dim` of every call to `callee` from another of `funcs`, if there is one and it is uniform.
pub fn only_coordinate_used<'a>(
    funcs: impl Iterator<Item = &'a plan::Func>,
    callee: &Symbol,
    dim: usize,
) -> Option<Expr> {
    let mut used = Vec::new();
    for func in funcs.filter(|func| func.symbol != *callee) {
        if func.external.iter().flat_map(plan::External::buffers).any(|passed| passed == callee) {
            return None;
        }
        let exprs: Vec<Expr> = func.definitions.iter().flat_map(plan::Definition::exprs).cloned().collect();
        used.extend(self_calls(callee, &exprs).iter().map(|call| call.args()[dim].clone()));
    }
    used.dedup();
    used.pop().filter(|only| used.is_empty() && check_uniform(only, String::new).is_ok())
}

/// Gives each state its place and its region, and adds to the `callees` of each result so that they fix the order.
pub(super) fn arrange(members: &mut [Member], callees: &mut [Vec<usize>]) -> Result<Vec<Step>> {
    let mut graph = Vec::new();
    for (member, callees) in members.iter().zip(&*callees) {
        let iteration = member.iteration.as_ref();
        let own = member.func.definitions.iter().flat_map(plan::Definition::all_exprs);
        let exprs = own.chain(iteration.into_iter().flat_map(|iteration| iteration.exprs())).collect();
        graph.push(Vertex { symbol: member.symbol(), iteration, exprs, callees: callees.clone() });
    }
    let steps = find_steps(&graph);
    for step in &steps {
        let mut repeated = step.funcs.iter().chain(&step.befores).map(|func| &members[*func]);
        if let Some(member) = repeated.find(|member| member.func.memoize.is_some() || member.func.asynchronous) {
            return Err(refusal(member, "changes in each step of an iteration, so it cannot be memoized or async"));
        }
        for ((before, after), state) in step.befores.iter().zip(&step.afters).zip(&step.iteration.states) {
            carry(&mut members[*before], state)?;
            carry(&mut members[*after], state)?;
            start_like(members, *before, *after);
        }
        // A state that no step reads has a start too, which is the result of no steps.
        let read = step.funcs.iter().flat_map(|func| &callees[*func]).chain(&step.befores);
        let outside: Vec<usize> = read.filter(|callee| !step.funcs.contains(callee)).copied().collect();
        for result in &step.results {
            callees[*result].splice(..0, outside.iter().copied());
        }
    }
    Ok(steps)
}

fn refusal(member: &Member, why: &str) -> Error {
    error!(Schedule, "{} {why}", member.symbol()).at(&member.compute.location)
}

fn carry(member: &mut Member, state: &State) -> Result<()> {
    let has_fold = member.func.storage.iter().any(|storage| storage.fold.is_some());
    if member.is_output || member.compute.level != LoopLevel::Root || has_fold {
        return Err(refusal(
            member,
            "is kept from one step to the next, so it must be whole, at the root, and no output",
        ));
    }
    member.func.carried.clone_from(&state.region);
    Ok(())
}

/// The two take turns in one another's memory. A start that has no schedule also takes the loops of the step.
fn start_like(members: &mut [Member], before: usize, after: usize) {
    members[before].func.storage = members[after].func.storage.clone();
    if let ([model], true) =
        (&members[after].variants[..], members[before].variants.iter().all(|own| !own.schedule.touched))
    {
        let loops = StageSchedule {
            with: None,
            prefetches: Vec::new(),
            streaming: Default::default(),
            ..model.schedule.clone()
        };
        members[before].variants[0].schedule = loops;
    }
}

/// Refuses Funcs that share loops across the edge of a step.
pub(super) fn check_groups(steps: &[Step], groups: &[Vec<usize>], members: &[Member]) -> Result<()> {
    for step in steps {
        for group in groups.iter().filter(|group| group.len() > 1) {
            let is_repeated = |func: &usize| step.funcs.contains(func);
            if group.iter().any(|func| step.befores.contains(func) || is_repeated(func) != is_repeated(&group[0])) {
                return Err(refusal(&members[group[0]], "cannot share loops across the edge of an iteration's step"));
            }
        }
    }
    Ok(())
}

/// `ids` has the place in the plan of each member.
pub(super) fn planned(step: &Step, ids: &[FuncId]) -> plan::Iteration {
    let mut funcs: Vec<FuncId> = step.funcs.iter().map(|func| ids[*func]).collect();
    funcs.sort_unstable();
    plan::Iteration {
        index: step.iteration.index.with_owner(None),
        count: step.iteration.count.clone(),
        states: step.befores.iter().zip(&step.afters).map(|(before, after)| (ids[*before], ids[*after])).collect(),
        running: step.iteration.running,
        funcs,
    }
}
