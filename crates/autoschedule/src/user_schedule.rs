//! What the user has already scheduled, which stays as it is.

use kallitype_ir::{Expr, Location, Op, Result, Symbol, Target, Traits};
use kallitype_lang::algorithm::Pipeline;
use kallitype_lang::check::resolve_funcs;
use kallitype_lang::plan;
use kallitype_lang::schedule::{Applied, Directive, FuncSchedule, LoopLevel, Producer, Schedule, Schedules, StagePath};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Rule;

#[derive(Clone, Default)]
pub struct UserSchedule {
    rules: FxHashMap<Symbol, Rule>,
    /// The Funcs that have a directive about their storage.
    laid_out: FxHashSet<Symbol>,
    /// The Funcs that have a `compute_at`.
    placed: FxHashSet<Symbol>,
    /// The Funcs that are inside the loops of another.
    nested: FxHashSet<Symbol>,
}

impl UserSchedule {
    /// Also puts at the root each Func of `schedule` that has loops or storage of its own, but no place.
    pub fn new(pipeline: &Pipeline, schedule: &mut Schedule, target: &Target, location: &Location) -> Result<Self> {
        let mut user = Self::default();
        let mut producers = Producer::all_of(pipeline);
        let mut next = 0;
        while let Some(producer) = producers.get(next).cloned() {
            next += 1;
            let Some(own) = schedule.get(producer.symbol()) else { continue };
            producers.extend(own.derived().filter_map(|made| producer.member(made)).map(Producer::Func));
            if matches!(producer, Producer::Func(_)) && !is_only_a_default(own) {
                for applied in own.in_force() {
                    user.note(producer.symbol(), &applied.directive);
                }
            }
        }
        let is_output =
            |symbol: &Symbol| pipeline.outputs().iter().any(|output| Some(output.func) == pipeline.position(symbol));
        for producer in &producers {
            if let Producer::Func(func) = producer
                && user.rules.get(func.symbol()).is_some_and(|rule| *rule >= Rule::Root)
                && !is_output(func.symbol())
                && user.placed.insert(func.symbol().clone())
            {
                schedule.apply(func, &StagePath::PURE, Directive::ComputeAt(LoopLevel::Root), location.clone())?;
            }
        }
        if !user.nested.is_empty() {
            for (_, func) in resolve_funcs(pipeline, schedule, target)?.funcs {
                user.inline_if_it_reads_nested(&func);
            }
        }
        Ok(user)
    }

    pub fn rule(&self, func: &plan::Func) -> Rule {
        let needs_host = |expr: &Expr| expr.has(Traits::EFFECT) || expr.any(|part| matches!(part.op(), Op::Extern(_)));
        match self.rules.get(&func.symbol) {
            _ if func.external.is_some() => Rule::Kept,
            Some(Rule::Inline) if func.definitions.len() > 1 => Rule::Kept,
            None | Some(Rule::Stored | Rule::Root) if exprs(func).any(needs_host) => Rule::Serial,
            rule => rule.copied().unwrap_or(Rule::Anywhere),
        }
    }

    /// Takes what has been scheduled by rule for the user's.
    pub fn adopt(&mut self, func: &Symbol, rule: Rule) {
        self.rules.insert(func.clone(), rule);
    }

    /// Whether the user has said nothing about a Func.
    pub fn is_free(&self, func: &Symbol) -> bool {
        !self.rules.contains_key(func)
    }

    pub fn has_loops(&self, func: &Symbol) -> bool {
        self.rules.get(func) == Some(&Rule::Kept)
    }

    pub fn has_layout(&self, func: &Symbol) -> bool {
        self.laid_out.contains(func)
    }

    pub fn is_placed(&self, func: &Symbol) -> bool {
        self.placed.contains(func)
    }

    fn note(&mut self, func: &Symbol, directive: &Directive) {
        use Directive as D;
        if let D::ComputeAt(level) | D::StoreAt(level) | D::HoistStorage(level) | D::ComputeWith { level, .. } =
            directive
            && let Ok(LoopLevel::At { func: host, .. }) = level.settled()
        {
            self.nested.insert(func.clone());
            self.rules.insert(host, Rule::Kept);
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
            D::Estimate { .. }
            | D::Expect { .. }
            | D::ExpectEstimates
            | D::In { .. }
            | D::CloneIn { .. }
            | D::MergeUpdates
            | D::RecordSteps { .. }
            | D::TraceTag(_) => return,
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

    /// What reads a Func that is inside another's loops has to stay inside them too. Producers must come first.
    fn inline_if_it_reads_nested(&mut self, func: &plan::Func) {
        let is_nested = |part: &Expr| part.op().symbol().is_some_and(|callee| self.nested.contains(callee));
        let can_be_inlined = matches!(self.rules.get(&func.symbol), None | Some(Rule::Stored | Rule::Inline));
        if can_be_inlined && exprs(func).any(|expr| expr.any(is_nested)) {
            self.rules.insert(func.symbol.clone(), Rule::Inline);
            self.nested.insert(func.symbol.clone());
        }
    }
}

/// `compute_root` with `unscheduled` is a place for a Func only until something better is chosen.
pub fn is_only_a_default(own: &FuncSchedule) -> bool {
    let is_mark = |applied: &Applied| applied.directive == Directive::Unscheduled && applied.stage == StagePath::PURE;
    let is_default =
        |applied: &Applied| matches!(applied.directive, Directive::Unscheduled | Directive::ComputeAt(LoopLevel::Root));
    own.in_force().iter().any(is_mark) && own.in_force().iter().all(is_default)
}

fn exprs(func: &plan::Func) -> impl Iterator<Item = &Expr> {
    func.definitions.iter().flat_map(plan::Definition::exprs)
}
