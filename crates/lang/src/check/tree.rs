//! The loop tree while it is being built, as an arena in which each level knows the one around it.

use kallitype_ir::{Expr, Location, Result, error};

use super::member::Member;
use super::stages::Staged;
use crate::plan::{FuncId, StageId};
use crate::schedule::{Kind, Loop, LoopLevel, LoopVar};

/// Past this many loops, some Func is being copied into its consumers exponentially often.
const MAX_LOOPS: usize = 100_000;
/// A plan is cloned, compared and dropped recursively.
const MAX_DEPTH: usize = 1024;

/// A position in [`Tree::levels`].
pub(super) type LevelId = usize;

pub(super) const ROOT: LevelId = 0;

pub(super) struct Tree<'a> {
    pub members: &'a [Member],
    pub stages: &'a [Staged],
    /// The first of each Func's stages, which follow in the order of its variants.
    pub first_stage: Vec<usize>,
    /// The Funcs that each stage reads, directly or through inlined ones, itself apart.
    pub reads: Vec<Vec<FuncId>>,
    /// The same for each Func.
    pub func_reads: Vec<Vec<FuncId>>,
    pub levels: Vec<Level>,
    /// For each Func, where it is read so far.
    pub uses: Vec<Vec<Use>>,
}

#[derive(Clone, Copy)]
pub(super) struct Use {
    pub level: LevelId,
    pub user: FuncId,
}

/// One loop of one stage.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub stage: StageId,
    /// Among the stage's loops, innermost first.
    pub position: usize,
}

#[derive(Default)]
pub(super) struct Level {
    /// `None` at the root.
    pub parent: Option<LevelId>,
    depth: usize,
    /// The loop that this is the inside of: one for each stage that shares it.
    pub owners: Vec<Owner>,
    pub allocated: Vec<FuncId>,
    pub stored: Vec<FuncId>,
    pub computed: Vec<FuncId>,
    /// The owners' work, then that of each group of producers: the reverse of the order they run in.
    pub bodies: Vec<Vec<Draft>>,
}

pub(super) enum Draft {
    Loop(LevelId),
    Point(StageId),
    External(FuncId),
    Branch { condition: Expr, then: Vec<Draft>, otherwise: Vec<Draft> },
    Fail { message: String, location: Location },
}

impl Tree<'_> {
    pub fn add_level(&mut self, parent: LevelId, owners: Vec<Owner>) -> Result<LevelId> {
        let func = &self.members[self.stages[owners[0].stage.0].stage.func.0].func;
        let depth = self.levels[parent].depth + 1;
        if depth > MAX_DEPTH {
            let name = &func.symbol;
            let message = error!(Limit, "{name} is inside more than {MAX_DEPTH} loops; compute it further out");
            return Err(message.at(&func.location));
        }
        if self.levels.len() >= MAX_LOOPS {
            let message = error!(
                Limit,
                "the pipeline has more than {MAX_LOOPS} loops, because {} is computed anew in so many places; give \
                 some of its consumers a place with compute_root or compute_at",
                func.symbol
            );
            return Err(message.at(&func.location));
        }
        self.levels.push(Level { parent: Some(parent), depth, owners, ..Level::default() });
        Ok(self.levels.len() - 1)
    }

    /// `level` and the levels around it, from the inside out.
    pub fn outwards(&self, level: LevelId) -> impl Iterator<Item = LevelId> {
        std::iter::successors(Some(level), |level| self.levels[*level].parent)
    }

    /// Each stage that owns the loop around `level`, with that loop.
    pub fn owners(&self, level: LevelId) -> impl Iterator<Item = (&Staged, &Loop)> {
        let owners = self.levels[level].owners.iter();
        owners.map(|Owner { stage, position }| (&self.stages[stage.0], &self.stages[stage.0].schedule.loops[*position]))
    }

    pub fn kind(&self, level: LevelId) -> Kind {
        self.owners(level).next().map_or(Kind::Serial, |(_, each)| each.kind)
    }

    /// The nearest level that `site` names, from `level` outwards.
    pub fn find(&self, site: &LoopLevel, level: LevelId) -> Option<LevelId> {
        let LoopLevel::At { func, var, definition } = site else { return Some(ROOT) };
        let named = |(staged, each): (&Staged, &Loop)| {
            each.var.as_ref().is_some_and(|own| own.symbol == var.symbol)
                && self.members[staged.stage.func.0].symbol() == func
                && definition.is_none_or(|index| index == staged.index)
        };
        // An extern stage has no loops, so its outermost place is where it is computed.
        let is_the_extern = |other: &FuncId| {
            let member = &self.members[other.0];
            member.symbol() == func && member.func.external.is_some() && var.symbol == LoopVar::outermost().symbol
        };
        self.outwards(level)
            .find(|level| self.owners(*level).any(named) || self.levels[*level].computed.iter().any(is_the_extern))
    }

    /// The ways to name `level`.
    pub fn names(&self, level: LevelId) -> impl Iterator<Item = LoopLevel> {
        let name = |(staged, each): (&Staged, &Loop)| {
            Some(LoopLevel::at(self.members[staged.stage.func.0].symbol(), each.var.clone()?))
        };
        self.owners(level).filter_map(name).chain((level == ROOT).then_some(LoopLevel::Root))
    }

    /// Such as "the parallel loop over y of f.update(0)".
    pub fn describe(&self, level: LevelId) -> String {
        self.owners(level).next().map_or("the root".into(), |(staged, each)| {
            format!("the {} loop over {} of {}", each.kind.adjective(), staged.schedule.axis(each).label, staged.name)
        })
    }
}
