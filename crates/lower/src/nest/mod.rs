//! Builds the loop nest from the plan's tree, inferring bounds on the way.
//!
//! Going down, each level works out what its consumers *need* of the Funcs computed there. Coming back up, each
//! loop widens the ranges that its stages really *execute*, which tails can make larger. Storage is sized, and
//! arguments are checked, by what is executed; points beyond what is needed hold junk that nothing needed reads.

mod arrays;
mod asynchronous;
mod axes;
mod external;
mod lookahead;
mod memoize;
mod point;
mod prefetch;
mod regions;
mod sliding;
mod storage;
mod trace;

use std::collections::BTreeMap;

use kallitype_arith::offset;
use kallitype_ir::{
    Allocation, ErrorKind, Expr, Fault, Interval, Loop, LoopKind, LoopRole, Op, Piece, Result, Stmt, Symbol, Traits,
    Type, deep, interrupt,
};
use kallitype_lang::plan::{self, Level, Node, Plan, StageId};
use rustc_hash::FxHashMap;

pub use self::asynchronous::with_ring_buffers;
use self::axes::{LoopVariables, Running};
use self::storage::Storage;
use crate::context::{Context, Failure};
use crate::prepare::{Algorithm, SourceId, covers};

const CACHE_LINE: i64 = 64;

/// An interval for each dimension.
type Region = Vec<Interval>;

struct Builder<'a> {
    cx: &'a mut Context,
    plan: &'a Plan,
    algorithm: &'a Algorithm,
    /// The loops around the place being built, outermost first.
    loops: Vec<OpenLoop>,
    /// The variables of loops whose stage has begun, by the address of the plan's node.
    variables: FxHashMap<*const plan::Loop, LoopVariables>,
    running: FxHashMap<StageId, Running>,
    /// For each Func that is being computed, the region that each of its definitions is to cover.
    regions: FxHashMap<SourceId, Vec<Region>>,
    storage: FxHashMap<SourceId, Storage>,
    specializations: usize,
    /// The bounds queries to extern Funcs that the open levels have made, outermost first.
    queries: Vec<external::Query>,
    /// The loops of one iteration that mark where async Funcs are computed.
    asynchronous: FxHashMap<Symbol, SourceId>,
    /// For each Func that a memoized one depends on, the scalar arguments that it mentions.
    scalars_used: FxHashMap<SourceId, Vec<Expr>>,
}

struct OpenLoop {
    variables: LoopVariables,
    kind: LoopKind,
}

/// The ranges of its roots that a definition runs over.
#[derive(Clone)]
struct Executed {
    func: SourceId,
    definition: usize,
    roots: Vec<Interval>,
}

#[derive(Default)]
struct Built {
    body: Vec<Stmt>,
    executed: Vec<Executed>,
    /// Allocations on their way out to the level that they are hoisted to.
    rising: Vec<Allocation>,
}

pub fn build(cx: &mut Context, plan: &Plan, algorithm: &Algorithm) -> Result<Vec<Stmt>> {
    let mut builder = Builder {
        cx,
        plan,
        algorithm,
        loops: Vec::new(),
        variables: FxHashMap::default(),
        running: FxHashMap::default(),
        regions: FxHashMap::default(),
        storage: FxHashMap::default(),
        specializations: 0,
        queries: Vec::new(),
        asynchronous: FxHashMap::default(),
        scalars_used: FxHashMap::default(),
    };
    let mut built = builder.level(&plan.root)?;
    builder.bind_arguments(&mut built)?;
    builder.check_sums_with_parameters(&built.executed);
    builder.assume_output_is_large_enough();
    builder.run_concurrently(&mut built.body)?;
    builder.describe_arrays(&mut built.body)?;
    Ok(builder.trace_pipeline(built.body))
}

/// Shows `see` every node of `nodes`, at any depth, parents first.
fn visit<'a>(nodes: &'a [Node], see: &mut impl FnMut(&'a Node)) {
    for node in nodes {
        see(node);
        deep(|| match node {
            Node::Loop(nest) => visit(&nest.inside.body, see),
            Node::Branch { then, otherwise, .. } => {
                visit(then, see);
                visit(otherwise, see);
            }
            _ => {}
        });
    }
}

/// The Funcs computed at `level` whose stages are in `node`.
fn produced_by(level: &Level, node: &Node, plan: &Plan) -> Vec<SourceId> {
    let mut funcs = Vec::new();
    visit(std::slice::from_ref(node), &mut |node| match node {
        Node::Point(stage) => funcs.push(plan.stages[stage.0].func),
        Node::External(func) => funcs.push(*func),
        _ => {}
    });
    funcs.sort_unstable();
    funcs.dedup();
    funcs.into_iter().filter(|func| level.computed.binary_search(func).is_ok()).map(|func| func.0).collect()
}

/// Where `func` is computed among the parts of `level`, which are its checks and then one for each node.
fn parts_of(func: SourceId, level: &Level, plan: &Plan) -> Vec<usize> {
    let nodes = (1..).zip(&level.body);
    nodes.filter(|(_, node)| produced_by(level, node, plan).contains(&func)).map(|(at, _)| at).collect()
}

/// Moves some parts, in order, into the last of them, and gives that.
fn gather<'a>(parts: &'a mut [Built], positions: &[usize]) -> Option<&'a mut Built> {
    let mut all = Built::default();
    positions.iter().for_each(|at| all.append(std::mem::take(&mut parts[*at])));
    let last = &mut parts[*positions.last()?];
    *last = all;
    Some(last)
}

impl Built {
    fn append(&mut self, other: Built) {
        self.body.extend(other.body);
        self.executed.extend(other.executed);
        self.rising.extend(other.rising);
    }
}

impl Builder<'_> {
    fn level(&mut self, level: &Level) -> Result<Built> {
        self.open_storage(level);
        let mut parts = vec![Built { body: self.infer_regions(level)?, ..Built::default() }];
        for node in &level.body {
            parts.push(deep(|| self.node(node))?);
        }
        let mut produced = Vec::new();
        if level.computed.iter().any(|func| self.plan.funcs[func.0].memoize.is_some()) {
            produced.extend(level.body.iter().map(|node| produced_by(level, node, self.plan)));
        }
        for func in &level.computed {
            self.memoize(func.0, level, &produced, &mut parts);
            self.save_to_file(func.0, level, &mut parts)?;
            self.mark_async(func.0, level, &mut parts)?;
        }
        self.trace_level(level, &mut parts)?;
        level.computed.iter().for_each(|func| drop(self.regions.remove(&func.0)));
        let built = self.close_storage(level, parts)?;
        Ok(self.close_queries(built))
    }

    fn nodes(&mut self, nodes: &[Node]) -> Result<Built> {
        let mut built = Built::default();
        for node in nodes {
            built.append(deep(|| self.node(node))?);
        }
        Ok(built)
    }

    fn node(&mut self, node: &Node) -> Result<Built> {
        interrupt::check()?;
        match node {
            Node::Loop(nest) => {
                let members: Vec<StageId> = nest.axes.iter().map(|(stage, _)| *stage).collect();
                self.as_stages(&members, Some(nest), |this| this.nest(nest))
            }
            Node::Point(stage) => self.as_stages(&[*stage], None, |this| Ok(this.point(*stage))),
            Node::External(func) => self.call_external(func.0),
            Node::Branch { condition, then, otherwise } => self.branch(condition, then, otherwise),
            Node::Fail { message, location } => {
                let message = vec![Piece::Text(message.clone())];
                let failure = Failure {
                    kind: ErrorKind::Run,
                    fault: Fault::NoSpecialization,
                    message,
                    shown: Vec::new(),
                    location: Some(location.clone()),
                };
                Ok(Built {
                    body: self.cx.assertion(&Expr::bool(false), failure).into_iter().collect(),
                    ..Built::default()
                })
            }
        }
    }

    /// Builds part of the nest of `members`, beginning those stages if this is their outermost loop.
    fn as_stages(
        &mut self,
        members: &[StageId],
        outermost: Option<&plan::Loop>,
        inside: impl FnOnce(&mut Self) -> Result<Built>,
    ) -> Result<Built> {
        let is_needed = |stage: &StageId| self.regions.contains_key(&self.plan.stages[stage.0].func.0);
        if !members.iter().any(is_needed) {
            return Ok(Built::default());
        }
        let beginning: Vec<StageId> =
            members.iter().copied().filter(|stage| is_needed(stage) && !self.running.contains_key(stage)).collect();
        let mut built = Built { body: self.begin_stages(&beginning, outermost)?, ..Built::default() };
        let contents = outermost.map_or(&[][..], |nest| &nest.inside.body);
        built.append(self.guarded(members, contents, inside)?);
        beginning.iter().for_each(|stage| drop(self.running.remove(stage)));
        if let ([stage], [_]) = (beginning.as_slice(), members) {
            self.skip_if_overwritten(*stage, contents, &mut built.body);
        }
        Ok(built)
    }

    /// Skips the zeros of a Func that starts as `undef` if its updates will fill all that is needed of it.
    fn skip_if_overwritten(&mut self, id: StageId, contents: &[Node], body: &mut Vec<Stmt>) {
        let stage = &self.plan.stages[id.0];
        let first_writes = &self.algorithm.sources[stage.func.0].first_writes;
        let mut is_alone = true;
        visit(contents, &mut |node| is_alone &= !matches!(node, Node::Point(other) if *other != id));
        if stage.definition == 0 && !first_writes.is_empty() && is_alone {
            let is_overwritten = covers(&mut self.cx.arith, first_writes, &self.regions[&stage.func.0][0]);
            *body = vec![Stmt::when(self.cx.arith.not(&is_overwritten), std::mem::take(body))];
        }
    }

    /// Has the caller test that no parameter is large enough to overflow a coordinate.
    fn check_sums_with_parameters(&mut self, executed: &[Executed]) {
        for Executed { func, definition, roots } in executed {
            let prepared = &self.algorithm.sources[*func].definitions[*definition];
            let arith = &mut self.cx.arith;
            let bounds = arith.bounds_of_all(&prepared.sums_with_parameters, &prepared.scope(roots));
            let Some(Interval { min, max }) = bounds.into_iter().reduce(|a, b| arith.hull(&a, &b)) else { continue };
            let above = arith.le(&Expr::index(i32::MIN.into()), &min);
            let below = arith.le(&max, &Expr::index(i32::MAX.into()));
            let fits = arith.and(&above, &below);
            let func = &self.plan.funcs[*func];
            let opening = format!("with these parameters a coordinate in {} runs from ", func.symbol);
            let parts = [&opening, " to ", ", which overflows int32; clamp the parameter"];
            let failure = Failure::of_schedule(Fault::Overflow, &parts, &[&min, &max], Some(&func.location));
            self.cx.check_first(fits, Failure { kind: ErrorKind::Argument, ..failure });
        }
    }

    /// Wraps what `inside` builds in each guard of a lone stage that can be tested here and has not been yet.
    fn guarded(
        &mut self,
        members: &[StageId],
        contents: &[Node],
        inside: impl FnOnce(&mut Self) -> Result<Built>,
    ) -> Result<Built> {
        let ([stage], Some(running)) = (members, members.first().and_then(|stage| self.running.get(stage))) else {
            return inside(self);
        };
        let first_unbound = running.loops.iter().map(|(symbol, _)| symbol.id()).find(|id| *id > self.innermost_id());
        let (ready, waiting): (Vec<Expr>, Vec<Expr>) =
            running.guards.iter().cloned().partition(|guard| first_unbound.is_none_or(|id| guard.newest() < id));
        // A sliding Func relies on every earlier iteration having run.
        if ready.is_empty() || self.computes_into_outer_storage(contents) {
            return inside(self);
        }
        let condition = ready.iter().fold(Expr::bool(true), |all, guard| self.cx.arith.and(&all, guard));
        let all_guards = self.running.get_mut(stage).map(|running| std::mem::replace(&mut running.guards, waiting));
        // The guard is not assumed here: that would drop the clamps that keep ranges tight outside it.
        let mut built = inside(self)?;
        if let Some((running, guards)) = self.running.get_mut(stage).zip(all_guards) {
            running.guards = guards;
        }
        built.body = vec![Stmt::when(Expr::unary(Op::Likely, &condition), built.body)];
        Ok(built)
    }

    fn innermost_id(&self) -> u64 {
        self.loops.last().map_or(0, |open| open.variables.newest())
    }

    fn computes_into_outer_storage(&self, contents: &[Node]) -> bool {
        let mut found = false;
        visit(contents, &mut |node| {
            if let Node::Point(stage) = node {
                found |=
                    !self.running.contains_key(stage) && self.storage.contains_key(&self.plan.stages[stage.0].func.0);
            }
        });
        found
    }

    fn nest(&mut self, nest: &plan::Loop) -> Result<Built> {
        let variables = self.variables[&std::ptr::from_ref(nest)].clone();
        let members: Vec<StageId> = nest.axes.iter().map(|(stage, _)| *stage).collect();
        let mark = self.cx.arith.mark();
        for (symbol, range) in &variables.scope {
            self.cx.arith.assume_loop(symbol, &range.min, &offset(&range.max, 1));
        }
        self.loops.push(OpenLoop { variables: variables.clone(), kind: nest.kind });
        let mut built = self.guarded(&members, &nest.inside.body, |this| {
            let mut built = this.level(&nest.inside)?;
            built.body.splice(0..0, this.prefetches(nest, &built.executed));
            built.body.extend(this.lookahead(nest, &built.executed));
            Ok(built)
        })?;
        self.loops.pop();
        self.cx.arith.rewind(mark);

        if !variables.is_single() {
            self.widen(&mut built, &variables.scope);
        }
        let LoopVariables { var, outer_var, end, bindings, .. } = variables;
        let body = bindings.into_iter().chain(built.body).collect();
        built.body = vec![Stmt::For(Loop {
            var,
            begin: Expr::index(0),
            end,
            kind: nest.kind,
            partition: nest.partition,
            role: LoopRole::Scheduled,
            outer_var: Some(outer_var),
            body,
        })];
        Ok(built)
    }

    /// Makes what `built` tells the levels outside hold for all values of the variables of `scope`.
    fn widen(&mut self, built: &mut Built, scope: &[(Symbol, Interval)]) {
        for executed in &mut built.executed {
            executed.roots.iter_mut().for_each(|root| *root = self.cx.arith.widen(root, scope));
        }
        for extent in built.rising.iter_mut().flat_map(|allocation| &mut allocation.extents) {
            *extent = self.cx.arith.bounds(extent, scope).max;
        }
    }

    fn branch(&mut self, condition: &Expr, then: &[Node], otherwise: &[Node]) -> Result<Built> {
        let condition = self.algorithm.arguments.translate(self.cx, condition);
        let condition = crate::prepare::as_condition(&mut self.cx.arith, &condition);
        if let Some(holds) = condition.as_bool() {
            return self.nodes(if holds { then } else { otherwise });
        }
        self.specializations += 1;
        let mark = self.cx.arith.mark();
        self.cx.arith.assume(&condition);
        let mut first = self.nodes(then)?;
        self.cx.arith.rewind(mark);
        self.cx.arith.assume_not(&condition);
        let mut second = self.nodes(otherwise)?;
        self.cx.arith.rewind(mark);
        self.specializations -= 1;

        first.executed = self.either(&condition, [&first.executed, &std::mem::take(&mut second.executed)]);
        let (then, otherwise) = (std::mem::take(&mut first.body), std::mem::take(&mut second.body));
        first.append(second);
        first.body = vec![Stmt::If { condition, then, otherwise }];
        Ok(first)
    }

    /// What a branch executes. Only one side runs, so its tails must not count against the other.
    fn either(&mut self, condition: &Expr, sides: [&[Executed]; 2]) -> Vec<Executed> {
        // An inlined Func with updates runs in any number of places on each side.
        let mut places: BTreeMap<_, [Vec<&Executed>; 2]> = BTreeMap::new();
        for (side, all) in sides.into_iter().enumerate() {
            all.iter().for_each(|each| places.entry((each.func, each.definition)).or_default()[side].push(each));
        }
        let mut merged = Vec::new();
        for [then, otherwise] in places.into_values() {
            let (Some(last), Some(other_last)) = (then.last(), otherwise.last()) else {
                merged.extend(then.into_iter().chain(otherwise).cloned());
                continue;
            };
            for at in 0..then.len().max(otherwise.len()) {
                let mut executed = Executed::clone(then.get(at).unwrap_or(last));
                for (root, alternative) in executed.roots.iter_mut().zip(&otherwise.get(at).unwrap_or(other_last).roots)
                {
                    root.min = self.cx.arith.select(condition, &root.min, &alternative.min);
                    root.max = self.cx.arith.select(condition, &root.max, &alternative.max);
                }
                merged.push(executed);
            }
        }
        merged
    }

    /// Makes sure of a simplified condition: before the pipeline starts if it can be known then, else right here.
    fn ensure(&mut self, condition: Expr, failure: Failure) -> Option<Stmt> {
        let is_early = |expr: &Expr| expr.newest() <= self.cx.arith.last_argument && !expr.has(Traits::READ);
        if self.specializations == 0 && is_early(&condition) && failure.shown.iter().all(is_early) {
            self.cx.check_first(condition, failure);
            return None;
        }
        self.cx.assertion(&condition, failure)
    }

    /// An expression of the schedule, as an index.
    fn index(&mut self, expr: &Expr) -> Expr {
        self.algorithm.arguments.index(self.cx, expr)
    }

    /// The same, for a factor or size that `what` names, with a check that it is positive.
    fn positive(
        &mut self,
        expr: &Expr,
        what: &str,
        location: Option<&kallitype_ir::Location>,
        checks: &mut Vec<Stmt>,
    ) -> Expr {
        let value = self.index(expr);
        let condition = self.cx.arith.le(&Expr::index(1), &value);
        let failure = Failure::of_schedule(
            Fault::FactorNotPositive,
            &[&format!("{what} is "), ", but must be positive"],
            &[&value],
            location,
        );
        checks.extend(self.ensure(condition, failure));
        self.cx.arith.max(&value, &Expr::index(1))
    }
}

fn extent(interval: &Interval) -> Expr {
    offset(&kallitype_arith::sub(&interval.max, &interval.min), 1)
}

fn index_var(symbol: &Symbol) -> Expr {
    Expr::var(Type::INDEX, symbol)
}
