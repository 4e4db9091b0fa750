//! What the user has already scheduled, which stays as it is.

use kallitype_ir::{Location, Result, Symbol, Target, Traits};
use kallitype_lang::algorithm::Pipeline;
use kallitype_lang::check::resolve_funcs;
use kallitype_lang::plan;
use kallitype_lang::schedule::{Applied, Directive, FuncSchedule, LoopLevel, Producer, Schedule, Schedules, StagePath};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Rule;

#[derive(Default)]
pub struct Kept {
    rules: FxHashMap<Symbol, Rule>,
    laid_out: FxHashSet<Symbol>,
    placed: FxHashSet<Symbol>,
}

impl Kept {
    /// Also puts at the root each Func of `schedule` that has loops or storage of its own, but no place.
    pub fn new(pipeline: &Pipeline, schedule: &mut Schedule, target: &Target, location: &Location) -> Result<Self> {
        let (mut kept, mut hosts) = (Self::default(), Vec::new());
        let mut producers = Producer::all_of(pipeline);
        let mut next = 0;
        while let Some(producer) = producers.get(next).cloned() {
            next += 1;
            let Some(own) = schedule.get(producer.symbol()) else { continue };
            producers.extend(own.derived().filter_map(|made| producer.member(made)).map(Producer::Func));
            if matches!(producer, Producer::Func(_)) && !is_only_a_default(own) {
                own.in_force().iter().for_each(|applied| kept.note(producer.symbol(), &applied.directive, &mut hosts));
            }
        }
        for (_, host) in &hosts {
            kept.rules.insert(host.clone(), Rule::Kept);
        }
        let is_output =
            |symbol: &Symbol| pipeline.outputs().iter().any(|output| Some(output.func) == pipeline.position(symbol));
        for producer in &producers {
            if let Producer::Func(func) = producer
                && kept.rules.get(func.symbol()).is_some_and(|rule| *rule >= Rule::Root)
                && !is_output(func.symbol())
                && kept.placed.insert(func.symbol().clone())
            {
                schedule.apply(func, &StagePath::PURE, Directive::ComputeAt(LoopLevel::Root), location.clone())?;
            }
        }
        if !hosts.is_empty() {
            kept.keep_between(&hosts, resolve_funcs(pipeline, schedule, target)?.iter().map(|(_, func)| func));
        }
        Ok(kept)
    }

    /// `hosts` gets each pair of a Func and another whose loops it is in.
    fn note(&mut self, func: &Symbol, directive: &Directive, hosts: &mut Vec<(Symbol, Symbol)>) {
        use Directive as D;
        if let D::ComputeAt(level) | D::StoreAt(level) | D::HoistStorage(level) | D::ComputeWith { level, .. } =
            directive
            && let Ok(LoopLevel::At { func: host, .. }) = level.settled()
        {
            hosts.push((func.clone(), host));
        }
        if matches!(directive, D::ComputeAt(_)) {
            self.placed.insert(func.clone());
        }
        // Partial results take over loops that the user made.
        if let D::Rfactor { intermediate, .. } = directive {
            self.rules.insert(intermediate.clone(), Rule::Kept);
        }
        if directive.is_for_storage() {
            self.laid_out.insert(func.clone());
        }
        let rule = match directive {
            D::Estimate { .. } | D::In { .. } | D::CloneIn { .. } | D::TraceTag(_) => return,
            D::ComputeAt(LoopLevel::Inlined) => Rule::Inline,
            D::Bound { .. } | D::AlignBounds { .. } => Rule::Stored,
            D::ComputeAt(LoopLevel::Root) => Rule::Root,
            D::ReorderStorage(_) | D::AlignStorage { .. } | D::Memoize { .. } => Rule::Root,
            D::TraceLoads | D::TraceStores | D::TraceRealizations => Rule::Serial,
            _ => Rule::Kept,
        };
        let known = self.rules.entry(func.clone()).or_insert(rule);
        *known = rule.max(*known);
    }

    /// What uses a Func that is inside another's loops has to stay inside them too.
    fn keep_between<'a>(&mut self, hosts: &[(Symbol, Symbol)], producers_first: impl Iterator<Item = &'a plan::Func>) {
        let mut inside: FxHashSet<Symbol> = hosts.iter().map(|(guest, _)| guest.clone()).collect();
        for func in producers_first {
            let uses_guest =
                |part: &kallitype_ir::Expr| part.op().symbol().is_some_and(|callee| inside.contains(callee));
            if self.rules.get(&func.symbol).is_none_or(|rule| *rule == Rule::Stored)
                && exprs(func).any(|expr| expr.any(uses_guest))
            {
                self.rules.insert(func.symbol.clone(), Rule::Inline);
            }
            if self.rules.get(&func.symbol) == Some(&Rule::Inline) && exprs(func).any(|expr| expr.any(uses_guest)) {
                inside.insert(func.symbol.clone());
            }
        }
    }

    pub fn rule(&self, func: &plan::Func) -> Rule {
        let needs_host = |expr: &kallitype_ir::Expr| {
            expr.has(Traits::EFFECT) || expr.any(|part| matches!(part.op(), kallitype_ir::Op::Extern(_)))
        };
        match self.rules.get(&func.symbol) {
            _ if func.external.is_some() => Rule::Kept,
            Some(Rule::Inline) if func.definitions.len() > 1 => Rule::Kept,
            None | Some(Rule::Stored | Rule::Root) if exprs(func).any(needs_host) => Rule::Serial,
            rule => rule.copied().unwrap_or(Rule::Anywhere),
        }
    }

    pub fn has_layout(&self, func: &Symbol) -> bool {
        self.laid_out.contains(func)
    }

    pub fn is_placed(&self, func: &Symbol) -> bool {
        self.placed.contains(func)
    }
}

/// `compute_root` with `unscheduled` is a place for a Func only until something better is chosen.
pub fn is_only_a_default(own: &FuncSchedule) -> bool {
    let has = |applied: &Applied| applied.directive == Directive::Unscheduled && applied.stage == StagePath::PURE;
    let is_default =
        |applied: &Applied| matches!(applied.directive, Directive::Unscheduled | Directive::ComputeAt(LoopLevel::Root));
    own.in_force().iter().any(has) && own.in_force().iter().all(is_default)
}

fn exprs(func: &plan::Func) -> impl Iterator<Item = &kallitype_ir::Expr> {
    func.definitions.iter().flat_map(plan::Definition::exprs)
}
