//! Bounds inference for reverse mode: finds the box over which each definition runs, and restates it as a [`Stage`].
//!
//! An adjoint is a sum over the points of its consumers, so their boxes must be known before any schedule is.
//!
//! ```text
//! out(x) = f(x - 1) + f(2 * x), seeded over [0, 9]      gives      f: [-1, 18]
//! ```

use std::sync::Arc;

use kallitype_arith::{add, strip_hints, sub};
use kallitype_ir::{Error, Expr, ExprMap, Interval, Op, Result, Rewriter, Symbol, Traits, Type, deep, error};
use kallitype_lang::algorithm::{Body, Func, Node, Pipeline};
use kallitype_lang::plan::Domain;
use kallitype_lang::recurrence::Recurrence;
use kallitype_lower::{Reaches, limits_of, to_index};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::build::{Builder, Store, is_read_of};
use crate::index::{Loop, Region, Substitution, export, extent, hull, import, loops_over, post_order, span};
use crate::stage::Stage;
use crate::steps::Repeated;
use crate::undef::without_undef;

/// How many levels of Funcs, and how many reads, are looked into for the bounds of a coordinate.
const MAX_DEPTH: usize = 6;
const MAX_READS: usize = 64;
/// A coordinate that comes from data and has this many values is limited only by its type.
const MAX_DATA_SPAN: i128 = 1 << 20;

/// Goes from consumers to producers, and leaves the region of each in the builder.
pub struct RegionInference<'a> {
    builder: &'a mut Builder,
    pipeline: &'a Pipeline,
    /// The index of each iteration that has been entered, innermost last, with a loop over its values.
    indices: Vec<(Symbol, Loop)>,
    /// What [`RegionInference::inline`] has given so far.
    inlined: ExprMap<Option<Expr>>,
    /// The Funcs that are read where nothing bounds the coordinates, and are replaced by their definitions there.
    pub unbounded: FxHashSet<Symbol>,
}

/// The iterations of one definition.
struct Iterations<'a> {
    loops: &'a [Loop],
    /// Variables, each clamped to what the predicate allows of it.
    predicate_limits: Substitution,
}

impl<'a> RegionInference<'a> {
    pub fn new(builder: &'a mut Builder, pipeline: &'a Pipeline) -> Self {
        Self { builder, pipeline, indices: Vec::new(), inlined: ExprMap::default(), unbounded: FxHashSet::default() }
    }

    /// Requires all of each state. From here on, regions hold for every step.
    pub fn enter(&mut self, repeated: Repeated<'_>) -> Result<()> {
        let iteration = &repeated.step.iteration;
        let steps = self.builder.range(&Expr::int(Type::I32, 0), &iteration.count);
        self.indices.push((iteration.index.clone(), Loop::reduction(steps.min, steps.max)));
        for (position, state) in iteration.states.iter().enumerate() {
            let region = self.builder.region(&repeated.bounds(position)?);
            self.require(&state.before, region.clone())?;
            self.require(&state.after, region)?;
        }
        Ok(())
    }

    /// The definitions of a Func, all of whose consumers have been seen. There are none if nothing needs it.
    pub fn stages(&mut self, Node { func, body, .. }: &Node) -> Result<Vec<Stage>> {
        let Some(mut region) = self.builder.regions.get(func.symbol()).cloned() else { return Ok(Vec::new()) };
        let mut stages = Vec::new();
        for (index, definition) in body.definitions.iter().enumerate().rev() {
            let stage = self.stage(func, index, region).map_err(|error| error.at(&definition.location))?;
            region = stage.needed_before.clone();
            stages.push(stage);
        }
        stages.reverse();
        if let Some(last) = stages.last() {
            self.builder.regions.insert(func.symbol().clone(), last.needed_before.clone());
        }
        Ok(stages)
    }

    /// Widens the region of `source` to hold `region`.
    pub fn require(&mut self, source: &Symbol, mut region: Region) -> Result<()> {
        let arith = &mut self.builder.arith;
        for (index, steps) in self.indices.iter().rev() {
            let number = FxHashMap::from_iter([(index.clone(), steps.var())]);
            for side in region.iter_mut().filter(|side| side.min.mentions(index) || side.max.mentions(index)) {
                let [low, high] = [&side.min, &side.max].map(|end| {
                    let end = import(arith, &[export(end, &mut ExprMap::default())], &number).remove(0);
                    let end = to_index(arith, &end);
                    span(arith, &end, std::slice::from_ref(steps))
                });
                let unbounded = || error!(Algorithm, "nothing bounds where the steps of an iteration read {source}");
                let (low, high) = low.zip(high).ok_or_else(unbounded)?;
                *side = Interval { min: low.min, max: high.max };
            }
        }
        let all = match self.builder.regions.remove(source) {
            Some(known) => hull(&mut self.builder.arith, &known, &region),
            None => region,
        };
        self.builder.regions.insert(source.clone(), all);
        Ok(())
    }

    /// Definition `index` of `func`. What it reads is added to the regions of the producers.
    fn stage(&mut self, func: &Func, index: usize, needed_after: Region) -> Result<Stage> {
        if let Some(recurrence) =
            Recurrence::of(func.symbol(), &func.definition(index)?.0).ok().flatten().filter(|_| index == 0)
        {
            return self.recurrence(func, &recurrence, &needed_after);
        }
        let written = self.restate(func, index, needed_after)?;
        let predicate_limits = limits_of(&mut self.builder.arith, &written.predicate);
        let iterations = Iterations { loops: &written.loops, predicate_limits };
        let mut done = ExprMap::default();
        let stage = written.map(|expr| self.inline_unbounded_reads(expr, &iterations, &mut done));

        let mut needed_before = stage.needed_after.clone();
        for read in self.require_reads(func, stage.exprs(), &iterations)? {
            needed_before = hull(&mut self.builder.arith, &needed_before, &read);
        }
        let mut touched = needed_before.clone();
        for store in &stage.stores {
            let stored = self.box_of(&store.site, &iterations).ok_or_else(|| unbounded_use(func, func.symbol()))?;
            touched = hull(&mut self.builder.arith, &touched, &stored);
        }
        Ok(Stage { needed_before, touched, ..self.without_promises(&stage) })
    }

    /// A promise may not hold at the points that a gradient looks at, and the regions now say all that it did.
    fn without_promises(&mut self, stage: &Stage) -> Stage {
        let mut strip_promises = strip_hints(Traits::PROMISE);
        stage.map(|expr| self.builder.arith.simplify(&strip_promises.apply(expr)))
    }

    /// Adds what `exprs` read to the regions of the producers, and gives the boxes that they read of `func` itself.
    fn require_reads<'e>(
        &mut self,
        func: &Func,
        exprs: impl IntoIterator<Item = &'e Expr>,
        iterations: &Iterations,
    ) -> Result<Vec<Region>> {
        let mut own = Vec::new();
        for node in post_order(exprs, |node| node.has(Traits::READ)) {
            let (Op::Call { callee, .. }, at) = node.parts() else { continue };
            let read = self.box_of(at, iterations).ok_or_else(|| unbounded_use(func, callee))?;
            if is_read_of(&node, func) {
                own.push(read);
            } else {
                self.require(callee, read)?;
            }
        }
        Ok(own)
    }

    /// A recurrence as one scan over all the points that it computes.
    fn recurrence(&mut self, func: &Func, recurrence: &Recurrence, needed: &Region) -> Result<Stage> {
        let reaches = Reaches::new(recurrence, |limit| self.builder.range(limit, &Expr::int(Type::I32, 1)));
        let region = reaches.around(&mut self.builder.arith, needed);
        let pure = self.restate(func, 0, region.clone())?;
        let body = func.body()?;
        let site = &pure.stores[0].site;
        let variables = body.args.iter().cloned().zip(site.iter().cloned()).collect();
        for case in &recurrence.cases {
            let arith = &mut self.builder.arith;
            let guard = import(arith, std::slice::from_ref(&case.guard), &variables).remove(0);
            let values = import(arith, &case.values, &variables);
            let iterations = Iterations { loops: &pure.loops, predicate_limits: limits_of(arith, &guard) };
            let mut done = ExprMap::default();
            let values: Vec<Expr> =
                values.iter().map(|value| self.inline_unbounded_reads(value, &iterations, &mut done)).collect();
            self.require_reads(func, &values, &iterations)?;
        }
        let iterations = Iterations { loops: &pure.loops, predicate_limits: Substitution::new() };
        let mut done = ExprMap::default();
        let pure = pure.map(|expr| self.inline_unbounded_reads(expr, &iterations, &mut done));

        let mut loops = Vec::new();
        let mut in_order = Substitution::new();
        for dim in recurrence.loop_order().into_iter().filter(|dim| !recurrence.is_independent(*dim)) {
            let Interval { min, max } = &region[dim];
            let each = Loop::reduction(min.clone(), max.clone());
            let coordinate = if recurrence.is_descending[dim] { sub(&add(min, max), &each.var()) } else { each.var() };
            in_order.push((pure.args[dim].clone(), coordinate));
            loops.push(each);
        }
        loops.extend(
            pure.loops.iter().filter(|each| in_order.iter().all(|(symbol, _)| *symbol != each.symbol)).cloned(),
        );
        let scan = pure.map(|expr| self.builder.arith.substitute(expr, &in_order));
        Ok(Stage { loops, ..self.without_promises(&scan) })
    }

    /// Definition `index` of `func` in terms of indices, with every region still `needed_after`.
    fn restate(&mut self, func: &Func, index: usize, needed_after: Region) -> Result<Stage> {
        let (definition, _) = func.definition(index)?;
        let pure_loops = loops_over(&needed_after);
        let mut loops = Vec::new();
        let mut variables = FxHashMap::default();
        for iterator in &definition.iterators {
            let each = match &iterator.domain {
                Domain::Pure(dim) => pure_loops[*dim].clone(),
                Domain::Reduction { min, extent } => {
                    let Interval { min, max } = self.builder.range(min, extent);
                    Loop::reduction(min, max)
                }
            };
            variables.insert(iterator.symbol.clone(), each.var());
            loops.push(each);
        }

        let arith = &mut self.builder.arith;
        let mut stores = Vec::new();
        for (site, values) in definition.stores() {
            let old = match index {
                0 => values.iter().map(|value| Expr::number(value.ty(), 0)).collect(),
                _ => func.call(&site)?,
            };
            let values: Vec<Expr> = values.iter().zip(&old).map(|(value, old)| without_undef(value, old)).collect();
            if site.iter().chain(&definition.predicate).any(|expr| expr.has(Traits::UNDEF)) {
                let name = func.name();
                return Err(error!(
                    Algorithm,
                    "{name} has undef in a coordinate or condition, which has no gradient; use where"
                ));
            }
            let site = import(arith, &site, &variables).iter().map(|coordinate| to_index(arith, coordinate)).collect();
            stores.push(Store { site, values: import(arith, &values, &variables) });
        }
        let predicate = import(arith, &[definition.predicate.unwrap_or(Expr::bool(true))], &variables).remove(0);
        Ok(Stage {
            args: pure_loops.into_iter().map(|each| each.symbol).collect(),
            loops,
            stores,
            predicate,
            needed_before: needed_after.clone(),
            touched: needed_after.clone(),
            needed_after,
            location: definition.location,
        })
    }

    /// Inlines the pure Funcs that are read at unbounded coordinates, as boundary conditions often are.
    fn inline_unbounded_reads(&mut self, expr: &Expr, iterations: &Iterations, done: &mut ExprMap<Expr>) -> Expr {
        if !expr.has(Traits::READ) {
            return expr.clone();
        }
        if let Some(known) = done.get(expr) {
            return known.clone();
        }
        let result = deep(|| {
            let node = expr.with_args(expr.args().iter().map(|arg| self.inline_unbounded_reads(arg, iterations, done)));
            let (Op::Call { callee, .. }, at) = node.parts() else { return self.builder.arith.node(node) };
            if self.is_bounded(at, iterations) {
                return node;
            }
            let Some(value) = self.inline(&node) else { return node };
            self.unbounded.insert(callee.clone());
            self.inline_unbounded_reads(&value, iterations, done)
        });
        done.insert(expr.clone(), result.clone());
        result
    }

    /// Whether more than their types bounds those of the coordinates that come from data.
    fn is_bounded(&mut self, at: &[Expr], iterations: &Iterations) -> bool {
        let from_data: Vec<Expr> = at.iter().filter(|index| index.has(Traits::READ)).cloned().collect();
        let Some(region) = self.box_of(&from_data, iterations) else { return false };
        region.iter().all(|range| self.builder.arith.range(&extent(range)).low < MAX_DATA_SPAN)
    }

    /// The box that `at` covers, if something bounds it.
    fn box_of(&mut self, at: &[Expr], iterations: &Iterations) -> Option<Region> {
        at.iter().map(|index| self.range_of(index, iterations)).collect()
    }

    fn range_of(&mut self, index: &Expr, iterations: &Iterations) -> Option<Interval> {
        // The clamp that bounds a coordinate may be inside a Func that it reads.
        let mut index = index.clone();
        for _ in 0..MAX_DEPTH {
            let nodes = post_order([&index], |node| node.has(Traits::READ));
            if nodes.iter().filter(|node| matches!(node.op(), Op::Call { .. })).count() > MAX_READS {
                break;
            }
            let inline = |node: Expr| self.inline(&node).unwrap_or_else(|| self.builder.arith.node(node));
            let inlined = Rewriter::new(|expr| expr.has(Traits::READ), inline).apply(&index);
            index = inlined;
        }
        let arith = &mut self.builder.arith;
        let index = arith.cast(&index, Type::I32);
        let index = to_index(arith, &index);
        let index = arith.substitute(&index, &iterations.predicate_limits);
        span(arith, &index, iterations.loops)
    }

    /// What a read of a pure Func stands for.
    fn inline(&mut self, call: &Expr) -> Option<Expr> {
        let (Op::Call { callee, value }, at) = call.parts() else { return None };
        let inline = || {
            let func = Func::of(callee)?;
            let is_plain = |body: &Arc<Body>| {
                body.definitions.len() == 1 && body.iteration.is_none() && !body.is_recurrence(callee)
            };
            let mut states = self.pipeline.steps().iter().flat_map(|step| &step.iteration.states);
            let body = func.body().ok().filter(is_plain).filter(|_| states.all(|state| state.before != *callee))?;
            let (definition, _) = func.definition(0).ok()?;
            let value = without_undef(&definition.values[*value as usize], &Expr::number(call.ty(), 0));
            let variables = body.args.iter().cloned().zip(at.iter().cloned()).collect();
            import(&mut self.builder.arith, &[value], &variables).pop()
        };
        self.inlined.entry(call.clone()).or_insert_with(inline).clone()
    }
}

fn unbounded_use(func: &Func, source: &Symbol) -> Error {
    error!(Algorithm, "{} uses {source} at a coordinate that nothing bounds. Clamp that coordinate", func.name())
}
