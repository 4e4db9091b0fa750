//! Orders the Funcs, producers first, keeping together those that share loops through `compute_with`.

use kallitype_ir::{Result, Symbol, deep, error};
use rustc_hash::FxHashMap;

use super::member::Member;
use crate::schedule::{LoopLevel, With, stage_name};

/// Positions in `members`, in groups that are computed together. `callees` holds such positions too.
pub(super) fn groups(members: &[Member], callees: &[Vec<usize>]) -> Result<Vec<Vec<usize>>> {
    let positions: FxHashMap<&Symbol, usize> = members.iter().map(Member::symbol).zip(0..).collect();
    let mut groups: Vec<Vec<usize>> = (0..members.len()).map(|member| vec![member]).collect();
    let mut group_of: Vec<usize> = (0..members.len()).collect();
    let mut reasons: Vec<Option<(String, &With)>> = vec![None; members.len()];
    for (position, member) in members.iter().enumerate() {
        for variant in &member.variants {
            let Some(with) = &variant.schedule.with else { continue };
            let directive = format!("{}.compute_with({})", stage_name(member.symbol(), variant.index), with.level);
            let partner = partner(member, with, members, &positions)
                .map_err(|why| error!(Schedule, "{directive}: {why}").at(&with.location))?;
            let into = group_of[partner];
            let from = group_of[position];
            if into != from {
                let moved = std::mem::take(&mut groups[from]);
                for member in &moved {
                    group_of[*member] = into;
                }
                groups[into].extend(moved);
            }
            reasons[into] = Some((directive, with));
        }
    }
    let mut sort = Sort { callees, groups: &groups, group_of, state: vec![State::New; members.len()], order: vec![] };
    for member in (0..members.len()).filter(|member| members[*member].is_output) {
        if let Err(cycle) = sort.visit(member) {
            let names: Vec<_> = cycle.iter().rev().map(|member| members[*member].symbol().name()).collect();
            let chain = names.join(", ");
            return Err(match cycle.iter().find_map(|member| reasons[sort.group_of[*member]].as_ref()) {
                Some((directive, with)) => error!(
                    Schedule,
                    "{directive}: Funcs that share loops must not depend on one another, but there is a dependency \
                     through {chain}; use compute_at for a producer"
                )
                .at(&with.location),
                None => error!(Schedule, "the wrappers make these Funcs call one another: {chain}"),
            });
        }
    }
    Ok(sort.order.iter().map(|group| groups[*group].clone()).collect())
}

/// The Func that `member` shares loops with, or why it cannot.
fn partner(
    member: &Member,
    with: &With,
    members: &[Member],
    positions: &FxHashMap<&Symbol, usize>,
) -> Result<usize, String> {
    let LoopLevel::At { func, .. } = with.level.settled().map_err(|error| error.message)? else {
        return Err("it needs a loop of another Func".into());
    };
    let position = *positions.get(&func).ok_or_else(|| format!("{func} is not in this pipeline"))?;
    let name = member.symbol();
    let other = &members[position];
    if func == *name {
        Err("the stages of one Func run one after another; name another Func".into())
    } else if other.compute.level != member.compute.level {
        let here = &member.compute.level;
        let there = &other.compute.level;
        Err(format!("both must be computed at the same level, but {name} is at {here} and {func} at {there}"))
    } else if [member, other].iter().any(|each| each.func.asynchronous || each.func.memoize.is_some()) {
        Err("a Func that is async or memoized cannot share loops".into())
    } else {
        Ok(position)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    New,
    Open,
    Done,
}

struct Sort<'a> {
    callees: &'a [Vec<usize>],
    groups: &'a [Vec<usize>],
    group_of: Vec<usize>,
    state: Vec<State>,
    order: Vec<usize>,
}

impl Sort<'_> {
    /// Fails with the members of a cycle, callees first.
    fn visit(&mut self, member: usize) -> Result<(), Vec<usize>> {
        let group = self.group_of[member];
        match self.state[group] {
            State::Done => return Ok(()),
            State::Open => return Err(vec![member]),
            State::New => self.state[group] = State::Open,
        }
        for &caller in &self.groups[group] {
            for &callee in &self.callees[caller] {
                deep(|| self.visit(callee)).map_err(|mut cycle| {
                    let closed = cycle.len() > 1 && self.group_of[cycle[0]] == self.group_of[cycle[cycle.len() - 1]];
                    if !closed {
                        cycle.push(caller);
                    }
                    cycle
                })?;
            }
        }
        self.state[group] = State::Done;
        self.order.push(group);
        Ok(())
    }
}
