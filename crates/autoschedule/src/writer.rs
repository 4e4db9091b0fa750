//! Gives directives to the stages of a schedule, and names the loops that they make.

use kallitype_ir::{Expr, Location, Result, Symbol, Type};
use kallitype_lang::algorithm::Func;
use kallitype_lang::plan::{Domain, Root, Tail};
use kallitype_lang::schedule::{Cut, Directive, LoopVar, Schedule, Schedules, StagePath};
use rustc_hash::FxHashMap;

#[derive(Clone)]
pub struct Writer {
    pub schedule: Schedule,
    pub location: Location,
    /// Whether no point may be computed that is not needed, because it could print or fail.
    pub is_exact: bool,
    /// The same kind of loop over the same variable has one name throughout.
    made: FxHashMap<(Option<Symbol>, String), LoopVar>,
}

/// One stage of a [`Writer`].
pub struct StageWriter<'a> {
    writer: &'a mut Writer,
    func: Func,
    pub path: StagePath,
}

pub fn int(value: i64) -> Expr {
    Expr::int(Type::I32, value)
}

pub fn loop_of(root: &Root) -> LoopVar {
    LoopVar { symbol: root.symbol.with_owner(None), reduction: matches!(root.domain, Domain::Reduction { .. }) }
}

impl Writer {
    pub fn new(schedule: Schedule, location: Location) -> Self {
        Self { schedule, location, is_exact: false, made: FxHashMap::default() }
    }

    pub fn stage(&mut self, func: &Func, definition: usize) -> StageWriter<'_> {
        StageWriter { writer: self, func: func.clone(), path: StagePath { definition, branches: Vec::new() } }
    }

    /// A loop name of the same kind as `like`, labelled after it.
    pub fn name(&mut self, like: &LoopVar, suffix: &str) -> LoopVar {
        let stem = like.symbol.name().replace(['$', '.'], "");
        self.made_once(Some(&like.symbol), &format!("{stem}{suffix}"), like.reduction)
    }

    pub fn label(&mut self, label: &str, reduction: bool) -> LoopVar {
        self.made_once(None, &format!("{}{label}", if reduction { "r" } else { "" }), reduction)
    }

    fn made_once(&mut self, like: Option<&Symbol>, label: &str, reduction: bool) -> LoopVar {
        let fresh = || LoopVar { symbol: Symbol::unique(label), reduction };
        self.made.entry((like.cloned(), label.into())).or_insert_with(fresh).clone()
    }
}

impl StageWriter<'_> {
    pub fn give(&mut self, directive: Directive) -> Result<()> {
        self.writer.schedule.apply(&self.func, &self.path, directive, self.writer.location.clone())
    }

    /// Splits `var`, which then names the outer loop. Gives the inner one.
    pub fn split(&mut self, var: &LoopVar, suffix: &str, factor: i64, tail: Option<Tail>) -> Result<LoopVar> {
        let inner = self.writer.name(var, suffix);
        let tail = if self.writer.is_exact { Some(Tail::GuardWithIf) } else { tail };
        let cut = Cut { old: var.clone(), outer: var.clone(), inner: inner.clone(), factor: int(factor) };
        self.give(Directive::Split { cut, tail }).map(|()| inner)
    }

    /// Fuses `loops`, innermost first, into one of this label. A lone loop keeps its name.
    pub fn fuse(&mut self, loops: &[LoopVar], label: &str) -> Result<LoopVar> {
        let Some((first, rest)) = loops.split_first() else { return Ok(LoopVar::outermost()) };
        rest.iter().try_fold(first.clone(), |inner, outer| {
            let fused = self.writer.label(label, inner.reduction || outer.reduction);
            self.give(Directive::Fuse { inner, outer: outer.clone(), fused: fused.clone() }).map(|()| fused)
        })
    }

    /// Puts the loops in this order, innermost first, unless they are in it.
    pub fn reorder<'a>(&mut self, loops: impl IntoIterator<Item = &'a LoopVar>) -> Result<()> {
        let wanted: Vec<LoopVar> = loops.into_iter().cloned().collect();
        let own = self.writer.schedule.get(self.func.symbol()).cloned().unwrap_or_default();
        let now = own.loops(&self.func, &self.path)?;
        if now.iter().filter(|each| wanted.contains(each)).eq(&wanted) {
            Ok(())
        } else {
            self.give(Directive::Reorder(wanted))
        }
    }

    pub fn unroll(&mut self, var: &LoopVar) -> Result<()> {
        self.give(Directive::Unroll { var: var.clone(), factor: None, tail: None })
    }

    pub fn vectorize(&mut self, var: &LoopVar) -> Result<()> {
        self.give(Directive::Vectorize { var: var.clone(), factor: None, tail: None })
    }

    pub fn rfactor(&mut self, preserved: &[(LoopVar, LoopVar)]) -> Result<Func> {
        self.writer.schedule.rfactor(&self.func, &self.path, preserved, self.writer.location.clone())
    }
}
