//! Applies directives to the stages of a schedule, and names the loops that they make.

use kallitype_ir::{Expr, Location, Result, Symbol, Type};
use kallitype_lang::algorithm::Func;
use kallitype_lang::plan::Tail;
use kallitype_lang::schedule::{Cut, Directive, LoopVar, Schedule, Schedules, StagePath};
use rustc_hash::FxHashMap;

use crate::analysis::{Stage, VarId};

#[derive(Clone)]
pub struct Writer {
    pub schedule: Schedule,
    pub location: Location,
    /// Set where no point may be computed that is not needed, because it could print or fail.
    pub guards_all_tails: bool,
    /// The Funcs that were scheduled before the search, and have their reasons.
    pub by_rule: Vec<Symbol>,
    /// The same kind of loop over the same variable has one name throughout.
    loops: FxHashMap<LoopKey, LoopVar>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct LoopKey {
    split_from: Option<Symbol>,
    label: String,
}

/// One stage of a [`Writer`].
pub struct StageWriter<'a> {
    writer: &'a mut Writer,
    func: Func,
    path: StagePath,
}

impl Writer {
    pub fn new(schedule: Schedule, location: Location) -> Self {
        Self { schedule, location, guards_all_tails: false, by_rule: Vec::new(), loops: FxHashMap::default() }
    }

    pub fn stage(&mut self, func: &Func, definition: usize) -> StageWriter<'_> {
        StageWriter { writer: self, func: func.clone(), path: StagePath { definition, branches: Vec::new() } }
    }

    pub fn set_reason(&mut self, func: &Func, reason: String) {
        self.schedule.edit(&func.into(), |own| own.set_reason(reason));
    }

    pub fn labelled_loop(&mut self, label: &str, reduction: bool) -> LoopVar {
        let label = if reduction { format!("r{label}") } else { label.into() };
        self.loop_for(LoopKey { split_from: None, label }, reduction)
    }

    /// A loop of the same kind as `outer`, labelled after it.
    fn inner_loop(&mut self, outer: &LoopVar, suffix: &str) -> LoopVar {
        let label = outer.symbol.name().replace(['$', '.'], "") + suffix;
        self.loop_for(LoopKey { split_from: Some(outer.symbol.clone()), label }, outer.reduction)
    }

    fn loop_for(&mut self, key: LoopKey, reduction: bool) -> LoopVar {
        self.loops
            .entry(key)
            .or_insert_with_key(|key| LoopVar { symbol: Symbol::unique(&key.label), reduction })
            .clone()
    }
}

impl StageWriter<'_> {
    pub fn apply(&mut self, directive: Directive) -> Result<()> {
        self.writer.schedule.apply(&self.func, &self.path, directive, self.writer.location.clone())
    }

    /// Splits `var`, which then names the outer loop. Gives the inner one.
    pub fn split(&mut self, var: &LoopVar, suffix: &str, factor: i64, tail: Option<Tail>) -> Result<LoopVar> {
        let inner = self.writer.inner_loop(var, suffix);
        let tail = if self.writer.guards_all_tails { Some(Tail::GuardWithIf) } else { tail };
        let cut = Cut { old: var.clone(), outer: var.clone(), inner: inner.clone(), factor: int(factor) };
        self.apply(Directive::Split { cut, tail })?;
        Ok(inner)
    }

    /// As [`StageWriter::split`], into the independent blocks of a scan.
    pub fn split_scan(&mut self, var: &LoopVar, size: i64) -> Result<LoopVar> {
        let inner = self.writer.inner_loop(var, "b");
        let cut = Cut { old: var.clone(), outer: var.clone(), inner: inner.clone(), factor: int(size) };
        self.writer.schedule.split_scan(&self.func, cut, self.writer.location.clone())?;
        Ok(inner)
    }

    /// Fuses `loops`, innermost first, into one of this label. A lone loop keeps its name.
    pub fn fuse(&mut self, loops: &[LoopVar], label: &str) -> Result<LoopVar> {
        let Some((first, rest)) = loops.split_first() else { return Ok(LoopVar::outermost()) };
        let mut inner = first.clone();
        for outer in rest {
            let fused = self.writer.labelled_loop(label, inner.reduction || outer.reduction);
            self.apply(Directive::Fuse { inner, outer: outer.clone(), fused: fused.clone() })?;
            inner = fused;
        }
        Ok(inner)
    }

    /// Puts the loops of `lists` in that order, innermost first, unless they are in it.
    pub fn reorder(&mut self, lists: &[&[LoopVar]]) -> Result<()> {
        let wanted = lists.concat();
        if self.loops()?.iter().filter(|each| wanted.contains(each)).eq(&wanted) {
            return Ok(());
        }
        self.apply(Directive::Reorder(wanted))
    }

    /// Likewise, and inside all the others.
    pub fn put_innermost(&mut self, inner: &[LoopVar]) -> Result<()> {
        let mut rest = self.loops()?;
        rest.retain(|var| !inner.contains(var) && *var != LoopVar::outermost());
        self.reorder(&[inner, &rest])
    }

    /// Puts these dimensions first in the Func's memory.
    pub fn store_innermost(&mut self, first: &[&LoopVar]) -> Result<()> {
        let all: Vec<LoopVar> = self.func.args()?.into_iter().map(LoopVar::from).collect();
        let rest = all.iter().filter(|var| !first.contains(var));
        let order: Vec<LoopVar> = first.iter().copied().chain(rest).cloned().collect();
        if order == all { Ok(()) } else { self.apply(Directive::ReorderStorage(order)) }
    }

    pub fn outermost_of(&self, vars: &[LoopVar]) -> Result<LoopVar> {
        Ok(self.loops()?.into_iter().rfind(|var| vars.contains(var)).unwrap_or_else(LoopVar::outermost))
    }

    /// Innermost first.
    fn loops(&self) -> Result<Vec<LoopVar>> {
        self.writer.schedule.get(self.func.symbol()).cloned().unwrap_or_default().loops(&self.func, &self.path)
    }

    pub fn parallel(&mut self, var: &LoopVar) -> Result<()> {
        self.apply(Directive::Parallel { var: var.clone(), factor: None, tail: None })
    }

    pub fn unroll(&mut self, var: &LoopVar) -> Result<()> {
        self.apply(Directive::Unroll { var: var.clone(), factor: None, tail: None })
    }

    pub fn vectorize(&mut self, var: &LoopVar) -> Result<()> {
        self.apply(Directive::Vectorize { var: var.clone(), factor: None, tail: None })
    }

    pub fn rfactor(&mut self, preserved: &[(LoopVar, LoopVar)]) -> Result<Func> {
        self.writer.schedule.rfactor(&self.func, &self.path, preserved, self.writer.location.clone())
    }
}

pub fn int(value: i64) -> Expr {
    Expr::int(Type::I32, value)
}

/// The loop over one of a stage's own variables.
pub fn loop_of(stage: &Stage, var: VarId) -> LoopVar {
    LoopVar { symbol: stage.definition.iterators[var].symbol.with_owner(None), reduction: !stage.is_pure(var) }
}
