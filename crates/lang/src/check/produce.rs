//! Builds the loops that compute Funcs at one level: their stages in order, specialised, and sharing loops.

use kallitype_ir::{Error, Result, deep, error};

use super::member::Choice;
use super::tree::{Draft, LevelId, Owner, Tree, Use};
use crate::plan::{FuncId, StageId};
use crate::schedule::{LoopLevel, With};

/// A Func, and the user's number for one of its definitions.
#[derive(Clone, Copy, PartialEq)]
struct Part {
    func: FuncId,
    index: usize,
}

/// Two stages that share their `depth` outermost loops.
struct Link {
    stages: [StageId; 2],
    depth: usize,
}

impl<'a> Tree<'a> {
    pub fn produce(&mut self, funcs: &[FuncId], level: LevelId) -> Result<Vec<Draft>> {
        if let [func] = *funcs
            && self.members[func.0].func.external.is_some()
        {
            for read in &self.func_reads[func.0] {
                self.uses[read.0].push(Use { level, user: func });
            }
            return Ok(vec![Draft::External(func)]);
        }
        let mut body = Vec::new();
        for parts in self.rounds(funcs)? {
            let members = self.members;
            let choices: Vec<_> =
                parts.iter().map(|Part { func, index }| (*func, &members[func.0].choices[*index])).collect();
            body.extend(self.choose(&choices, &[], level)?);
        }
        Ok(body)
    }

    fn part(&self, stage: StageId) -> Part {
        Part { func: self.stages[stage.0].stage.func, index: self.stages[stage.0].index }
    }

    fn stages_of(&self, func: FuncId) -> impl Iterator<Item = StageId> {
        (self.first_stage[func.0]..self.first_stage[func.0 + 1]).map(StageId)
    }

    /// The definition, among those of `funcs`, that `stage` is to be computed with.
    fn partner(&self, stage: StageId, funcs: &[FuncId]) -> Result<Option<Part>> {
        let Some(With { level, .. }) = &self.stages[stage.0].schedule.with else { return Ok(None) };
        let LoopLevel::At { func, definition, .. } = level.settled()? else { return Ok(None) };
        let Some(&other) = funcs.iter().find(|other| *self.members[other.0].symbol() == func) else { return Ok(None) };
        let index = definition.unwrap_or(0);
        if index >= self.members[other.0].choices.len() {
            return Err(self.cannot_share(stage, format!("{func} has no such stage")));
        }
        Ok(Some(Part { func: other, index }))
    }

    fn cannot_share(&self, stage: StageId, why: String) -> Error {
        let staged = &self.stages[stage.0];
        let with = staged.schedule.with.as_ref();
        let level = with.map(|with| with.level.to_string()).unwrap_or_default();
        let location = with.map(|with| with.location.clone());
        Error { location, ..error!(Schedule, "{}.compute_with({level}): {why}", staged.name) }
    }

    /// The definitions of `funcs` in the order they run, with those that share loops in one round.
    fn rounds(&self, funcs: &[FuncId]) -> Result<Vec<Vec<Part>>> {
        let mut waiting: Vec<Vec<Part>> = Vec::new();
        for &func in funcs {
            waiting.extend((0..self.members[func.0].choices.len()).map(|index| vec![Part { func, index }]));
        }
        let mut culprit = None;
        for stage in funcs.iter().flat_map(|func| self.stages_of(*func)) {
            if let Some(partner) = self.partner(stage, funcs)? {
                join(&mut waiting, partner, self.part(stage));
                culprit = Some(stage);
            }
        }
        let Some(culprit) = culprit else { return Ok(waiting) };
        let mut rounds = Vec::new();
        while !waiting.is_empty() {
            let is_next = |part: &Part| {
                !waiting.iter().flatten().any(|other| other.func == part.func && other.index < part.index)
            };
            let ready = waiting.iter().position(|round| round.iter().all(is_next)).ok_or_else(|| {
                self.cannot_share(
                    culprit,
                    "the stages of a Func would not run in their order; pair them in order".into(),
                )
            })?;
            rounds.push(waiting.remove(ready));
        }
        Ok(rounds)
    }

    /// Branches on every specialisation among `open`, then builds the loops of the stages that are chosen.
    fn choose(&mut self, open: &[(FuncId, &'a Choice)], chosen: &[StageId], level: LevelId) -> Result<Vec<Draft>> {
        let Some(((func, choice), rest)) = open.split_first() else {
            let links = self.links(chosen)?;
            return self.nest(chosen, &links, 0, level);
        };
        let taking = |choice: &'a Choice| [&[(*func, choice)], rest].concat();
        deep(|| match choice {
            Choice::Fail { message, location } => {
                Ok(vec![Draft::Fail { message: message.clone(), location: location.clone() }])
            }
            Choice::Variant(variant) => {
                self.choose(rest, &[chosen, &[StageId(self.first_stage[func.0] + variant)]].concat(), level)
            }
            Choice::Among { special, general } => {
                let mut body = self.choose(&taking(general), chosen, level)?;
                for (condition, choice) in special.iter().rev() {
                    let then = self.choose(&taking(choice), chosen, level)?;
                    body = vec![Draft::Branch { condition: condition.clone(), then, otherwise: body }];
                }
                Ok(body)
            }
        })
    }

    fn links(&self, stages: &[StageId]) -> Result<Vec<Link>> {
        let funcs: Vec<_> = stages.iter().map(|stage| self.part(*stage).func).collect();
        let mut links = Vec::new();
        for &stage in stages {
            let partner = self.partner(stage, &funcs)?;
            let Some(&other) = stages.iter().find(|other| Some(self.part(**other)) == partner) else { continue };
            let [own, theirs] = [stage, other].map(|stage| &self.stages[stage.0]);
            let Some(Ok(LoopLevel::At { var, .. })) = own.schedule.with.as_ref().map(|with| with.level.settled())
            else {
                continue;
            };
            let shared = |staged: &'a super::stages::Staged| -> Result<_> {
                let found = staged.schedule.find(&var);
                let place =
                    found.map_err(|e| self.cannot_share(stage, format!("in {}, {}", staged.name, e.message)))?;
                Ok(&staged.schedule.loops[place..])
            };
            let a = shared(own)?;
            let b = shared(theirs)?;
            if a.len() != b.len() || a.iter().zip(b).any(|(a, b)| a.var != b.var || a.kind != b.kind) {
                let [a, b] = [(own, a), (theirs, b)].map(|(staged, loops)| {
                    let loops =
                        loops.iter().map(|l| format!("{} {}", l.kind.adjective(), staged.schedule.axis(l).label));
                    format!("{} has {}", staged.name, loops.collect::<Vec<_>>().join(", "))
                });
                return Err(
                    self.cannot_share(stage, format!("the loops from {var} outwards must match, but {a}, and {b}"))
                );
            }
            links.push(Link { stages: [other, stage], depth: a.len() });
        }
        Ok(links)
    }

    /// What is left of `stages` inside the `depth` loops that they share, of which `level` is the innermost.
    fn nest(&mut self, stages: &[StageId], links: &[Link], depth: usize, level: LevelId) -> Result<Vec<Draft>> {
        let mut sharing: Vec<Vec<StageId>> = stages.iter().map(|stage| vec![*stage]).collect();
        for link in links.iter().filter(|link| link.depth > depth) {
            join(&mut sharing, link.stages[0], link.stages[1]);
        }
        let mut body = Vec::new();
        for stages in sharing {
            let owner = |&stage: &StageId| {
                let position = self.stages[stage.0].schedule.loops.len().checked_sub(depth + 1)?;
                Some(Owner { stage, position })
            };
            if let Some(owners) = stages.iter().map(owner).collect() {
                let inside = self.add_level(level, owners)?;
                let rest = deep(|| self.nest(&stages, links, depth + 1, inside))?;
                self.levels[inside].bodies.push(rest);
                body.push(Draft::Loop(inside));
            } else {
                let user = self.part(stages[0]).func;
                for read in &self.reads[stages[0].0] {
                    self.uses[read.0].push(Use { level, user });
                }
                body.push(Draft::Point(stages[0]));
            }
        }
        Ok(body)
    }
}

/// Merges the sets that hold `a` and `b`, if both are there.
fn join<T: PartialEq>(sets: &mut Vec<Vec<T>>, a: T, b: T) {
    let [a, b] = [a, b].map(|item| sets.iter().position(|set| set.contains(&item)));
    if let Some((a, b)) = a.zip(b).filter(|(a, b)| a != b) {
        let moved = sets.remove(a.max(b));
        sets[a.min(b)].extend(moved);
    }
}
