//! Finds the Funcs that a plan computes: those of the algorithm, with each call sent to the wrapper or clone that
//! the schedule puts in its way, and with the Funcs that `rfactor` adds.

use std::rc::Rc;

use kallitype_ir::{Expr, Op, Result, Rewriter, Symbol, Traits, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::member::Member;
use super::pieces::cut_into_pieces;
use crate::algorithm::{Func, Iteration, Pipeline, calls_in};
use crate::plan::{self, ExternalArg, Warning};
use crate::schedule::{Directive, FuncSchedule, Producer, Schedule};

pub(super) struct Resolved {
    /// The outputs first.
    pub members: Vec<Member>,
    /// For each member, the others that it calls.
    pub callees: Vec<Vec<usize>>,
    /// The handle of each member.
    pub funcs: Vec<Func>,
}

struct Resolver<'a> {
    pipeline: &'a Pipeline,
    schedule: &'a Schedule,
    /// The Funcs that directives made.
    derived: FxHashMap<Symbol, Func>,
    /// For each Func or input that has been called, its wrappers and clones.
    stand_ins: FxHashMap<Symbol, Rc<StandIns>>,
    /// Each pair of a stand-in and a consumer that has been sent to it.
    sent: FxHashSet<(Symbol, Symbol)>,
    /// For a consumer and a Func or input, the Funcs through which the one reads the other.
    go_betweens: FxHashMap<(Symbol, Symbol), FxHashSet<Symbol>>,
}

#[derive(Default)]
struct StandIns {
    all: FxHashSet<Symbol>,
    by_consumer: FxHashMap<Symbol, Symbol>,
    /// The keys of `by_consumer`, in the order that they were named.
    consumers: Vec<Symbol>,
    /// The one for the consumers that have none of their own.
    general: Option<Symbol>,
}

pub(super) fn resolve(pipeline: &Pipeline, schedule: &Schedule, warnings: &mut Vec<Warning>) -> Result<Resolved> {
    let mut resolver = Resolver {
        pipeline,
        schedule,
        derived: derived(pipeline, schedule),
        stand_ins: FxHashMap::default(),
        sent: FxHashSet::default(),
        go_betweens: FxHashMap::default(),
    };
    let mut funcs: Vec<Func> = pipeline.outputs().iter().map(|out| pipeline.funcs()[out.func.0].func.clone()).collect();
    let mut positions: FxHashMap<Symbol, usize> = funcs.iter().map(|func| func.symbol().clone()).zip(0..).collect();
    let mut members = Vec::new();
    let mut callees = Vec::new();
    let mut feeds_extern = FxHashSet::default();
    let mut states = FxHashSet::default();
    while let Some(func) = funcs.get(members.len()) {
        let member = resolver.member(func, members.len() < pipeline.outputs().len())?;
        let mut own = Vec::new();
        let mut called = called_by(&member.func);
        let carried = member.iteration.iter().flat_map(Iteration::funcs);
        called.extend(carried.clone().filter(|other| *other != member.symbol()).cloned());
        states.extend(carried.cloned());
        for func in called.iter().filter_map(|callee| resolver.func(callee)) {
            own.push(*positions.entry(func.symbol().clone()).or_insert_with(|| {
                funcs.push(func.clone());
                funcs.len() - 1
            }));
        }
        if member.func.external.is_some() {
            feeds_extern.extend(own.iter().copied());
        }
        members.push(member);
        callees.push(own);
    }
    resolver.check_all_sent(&positions)?;
    for position in 0..members.len() {
        let own = schedule.get(members[position].symbol());
        let log = own.map(FuncSchedule::in_force).unwrap_or_default();
        let is_extern = members[position].func.external.is_some();
        if is_extern && let Some(stage) = own.and_then(FuncSchedule::first_stage) {
            let piece = cut_into_pieces(&mut members[position], stage.clone(), log, warnings)?;
            let read_by_piece = std::mem::replace(&mut callees[position], vec![members.len()]);
            members.push(piece);
            callees.push(read_by_piece);
            funcs.push(funcs[position].clone());
        }
        let member = &mut members[position];
        let is_recurrence =
            member.func.definitions.first().is_some_and(|pure| calls_in(&pure.values).contains(member.symbol()));
        let is_state = states.contains(member.symbol());
        if is_state
            && let Some(clone) = log.iter().find(|applied| matches!(applied.directive, Directive::CloneIn { .. }))
        {
            let name = member.symbol();
            return Err(
                error!(Schedule, "{name} is a state of an iteration, so it cannot be cloned").at(&clone.location)
            );
        }
        let needs_memory = is_extern || is_recurrence || is_state || feeds_extern.contains(&position);
        member.apply_directives(log, needs_memory, warnings)?;
    }
    Ok(Resolved { members, callees, funcs })
}

fn derived(pipeline: &Pipeline, schedule: &Schedule) -> FxHashMap<Symbol, Func> {
    let mut found = FxHashMap::default();
    let mut pending = Producer::all_of(pipeline);
    while let Some(producer) = pending.pop() {
        let made = schedule.get(producer.symbol()).into_iter().flat_map(FuncSchedule::derived);
        for func in made.filter_map(|symbol| producer.member(symbol)) {
            if found.insert(func.symbol().clone(), func.clone()).is_none() {
                pending.push(Producer::Func(func));
            }
        }
    }
    found
}

/// What `func` calls, itself apart.
pub(super) fn called_by(func: &plan::Func) -> Vec<Symbol> {
    let mut callees = calls_in(func.definitions.iter().flat_map(plan::Definition::exprs));
    callees.extend(func.external.iter().flat_map(plan::External::buffers).cloned());
    callees.retain(|callee| *callee != func.symbol);
    callees
}

impl Resolver<'_> {
    /// `None` for an input.
    fn func(&self, symbol: &Symbol) -> Option<&Func> {
        self.pipeline.position(symbol).map(|id| &self.pipeline.funcs()[id.0].func).or(self.derived.get(symbol))
    }

    fn member(&mut self, func: &Func, is_output: bool) -> Result<Member> {
        let mut member = self.as_scheduled(func, is_output)?;
        // With no steps, only the state itself has the result.
        if member.iteration.is_some() {
            return Ok(member);
        }
        let routes: FxHashMap<Symbol, Symbol> = (called_by(&member.func).into_iter())
            .filter_map(|callee| Some((callee.clone(), self.stand_in(&callee, func.symbol())?)))
            .collect();
        if !routes.is_empty() {
            reroute(&mut member.func, &routes);
        }
        Ok(member)
    }

    /// With the definitions that its directives leave it, before any call is sent to a stand-in.
    fn as_scheduled(&self, func: &Func, is_output: bool) -> Result<Member> {
        let unscheduled = FuncSchedule::default();
        let own = self.schedule.get(func.symbol()).unwrap_or(&unscheduled);
        let body = own.body(func)?;
        let stages = own.all_stages(&body);
        let written = plan::Func {
            definitions: body.definitions.clone(),
            external: body.external.clone(),
            ..plan::Func::new(func.symbol().clone(), body.types.clone(), body.args.clone(), func.location())
        };
        Ok(Member { iteration: body.iteration.clone(), ..Member::new(written, stages, is_output) })
    }

    /// What `consumer` calls in place of `callee`, if that is another Func. Stand-ins can have stand-ins.
    fn stand_in(&mut self, callee: &Symbol, consumer: &Symbol) -> Option<Symbol> {
        let mut current = callee.clone();
        while let Some(own) = self.schedule.get(&current) {
            let stand_ins =
                Rc::clone(self.stand_ins.entry(current.clone()).or_insert_with(|| StandIns::of(own).into()));
            let mut named = vec![consumer];
            if !stand_ins.by_consumer.contains_key(consumer) && !stand_ins.all.contains(consumer) {
                named.splice(
                    ..0,
                    stand_ins.consumers.iter().filter(|named| self.reads_through(named, consumer, callee)),
                );
            }
            let general = stand_ins.general.as_ref().filter(|_| !stand_ins.all.contains(consumer));
            let offer = stand_ins.by_consumer.get(named[0]).or(general);
            let Some(made) = offer.filter(|made| *made != consumer) else { break };
            for named in named.into_iter().filter(|named| stand_ins.by_consumer.get(*named) == Some(made)) {
                self.sent.insert((made.clone(), named.clone()));
            }
            current = made.clone();
        }
        (current != *callee).then_some(current)
    }

    /// Whether `consumer` has no call of its own to `callee`, and `helper` is among the nearest Funcs below it that do.
    fn reads_through(&mut self, consumer: &Symbol, helper: &Symbol, callee: &Symbol) -> bool {
        let key = (consumer.clone(), callee.clone());
        if !self.go_betweens.contains_key(&key) {
            let mut callers = FxHashSet::default();
            let mut seen = FxHashSet::default();
            let mut pending = vec![consumer.clone()];
            while let Some(symbol) = pending.pop() {
                // A directive such as `rfactor` can have moved the call into a Func that it made.
                let Some(Ok(member)) = self.func(&symbol).map(|func| self.as_scheduled(func, false)) else { continue };
                let mut callees = called_by(&member.func);
                callees.extend(member.iteration.iter().flat_map(Iteration::funcs).cloned());
                if callees.contains(callee) {
                    callers.insert(symbol);
                } else {
                    pending.extend(callees.into_iter().filter(|next| seen.insert(next.clone())));
                }
            }
            self.go_betweens.insert(key.clone(), callers);
        }
        self.go_betweens[&key].contains(helper)
    }

    /// A consumer that is named for a stand-in must have a call to send there.
    fn check_all_sent(&self, present: &FxHashMap<Symbol, usize>) -> Result<()> {
        let mut producers: Vec<_> = self.derived.keys().cloned().collect();
        producers.sort_by_key(Symbol::id);
        producers.splice(..0, Producer::all_of(self.pipeline).iter().map(|producer| producer.symbol().clone()));
        for producer in &producers {
            for applied in self.schedule.get(producer).map(FuncSchedule::in_force).unwrap_or_default() {
                let directive = &applied.directive;
                let Some((consumers, made)) = directive.consumers().zip(directive.derived().pop()) else { continue };
                let is_idle =
                    |c: &&Symbol| present.contains_key(c) && !self.sent.contains(&(made.clone(), (*c).clone()));
                if let Some(consumer) = consumers.iter().find(is_idle) {
                    let message = error!(
                        Schedule,
                        "{producer}.{directive}: {consumer} does not call {producer}, or its calls go to another \
                         stand-in; name a Func that does"
                    );
                    return Err(message.at(&applied.location));
                }
            }
        }
        Ok(())
    }
}

impl StandIns {
    fn of(schedule: &FuncSchedule) -> Self {
        let mut stand_ins = Self::default();
        for directive in schedule.in_force().iter().map(|applied| &applied.directive) {
            let Some((consumers, made)) = directive.consumers().zip(directive.derived().pop()) else { continue };
            stand_ins.all.insert(made.clone());
            if consumers.is_empty() {
                stand_ins.general.get_or_insert_with(|| made.clone());
            }
            for consumer in consumers {
                stand_ins.consumers.push(consumer.clone());
                stand_ins.by_consumer.entry(consumer.clone()).or_insert_with(|| made.clone());
            }
        }
        stand_ins
    }
}

fn reroute(func: &mut plan::Func, routes: &FxHashMap<Symbol, Symbol>) {
    let mut rewriter = Rewriter::new(
        |expr: &Expr| expr.has(Traits::READ),
        |node: Expr| match node.op() {
            Op::Call { callee, value } if routes.contains_key(callee) => {
                let call = Op::Call { callee: routes[callee].clone(), value: *value };
                Expr::new(node.ty(), call, node.args().iter().cloned())
            }
            _ => node,
        },
    );
    for expr in func.definitions.iter_mut().flat_map(plan::Definition::exprs_mut) {
        *expr = rewriter.apply(expr);
    }
    for arg in func.external.iter_mut().flat_map(|external| &mut external.args) {
        if let ExternalArg::Buffer(symbol) = arg {
            *symbol = routes.get(symbol).unwrap_or(symbol).clone();
        }
    }
}
