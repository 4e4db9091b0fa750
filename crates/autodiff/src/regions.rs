//! Bounds inference for reverse mode: finds the box over which each definition runs, and restates it as a [`Stage`].
//!
//! An adjoint is a sum over the points of its consumers, so their boxes must be known before any schedule is.
//!
//! ```text
//! out(x) = f(x - 1) + f(2 * x), seeded over [0, 9]      gives      f: [-1, 18]
//! ```

use kallitype_arith::{add, offset, strip_hints};
use kallitype_ir::{Expr, ExprMap, Interval, Op, Result, Rewriter, Symbol, Traits, Type, deep, error};
use kallitype_lang::algorithm::{Func, Node};
use kallitype_lang::ops::convert;
use kallitype_lang::plan::Domain;
use kallitype_lower::{limits_of, to_index};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::build::{Builder, Store, is_read_of};
use crate::index::{Loop, Region, Substitution, extent, hull, import, loops_over, post_order, span};
use crate::stage::Stage;
use crate::undef::without_undef;

/// How many levels of Funcs, and how many reads, are looked into for the bounds of a coordinate.
const MAX_DEPTH: usize = 6;
const MAX_READS: usize = 64;
/// A coordinate that comes from data and has this many values is limited only by its type.
const MAX_DATA_SPAN: i128 = 1 << 20;

/// Goes from consumers to producers, and leaves the region of each in the builder.
pub struct RegionInference<'a> {
    builder: &'a mut Builder,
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
    pub fn new(builder: &'a mut Builder) -> Self {
        Self { builder, inlined: ExprMap::default(), unbounded: FxHashSet::default() }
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
    pub fn require(&mut self, source: &Symbol, region: Region) {
        let all = match self.builder.regions.remove(source) {
            Some(known) => hull(&mut self.builder.arith, &known, &region),
            None => region,
        };
        self.builder.regions.insert(source.clone(), all);
    }

    /// The range with this `int32` min and extent. Elements of buffers in them become variables.
    pub fn range(&mut self, min: &Expr, extent: &Expr) -> Interval {
        let Builder { arith, lookups, .. } = &mut *self.builder;
        let variable_for_lookup = |node: Expr| {
            let Op::Call { .. } = node.op() else { return node };
            let known = lookups.iter().find(|(_, lookup)| **lookup == node).map(|(variable, _)| variable.clone());
            let variable = known.unwrap_or_else(|| Expr::var(node.ty(), &Symbol::unique("lookup")));
            lookups.insert(variable.clone(), node);
            variable
        };
        let mut name_lookups = Rewriter::new(|expr| expr.has(Traits::READ), variable_for_lookup);
        let mut as_index = |bound: &Expr| {
            let bound = arith.simplify(&name_lookups.apply(&convert(bound, Type::I32)));
            to_index(arith, &bound)
        };
        let min = as_index(min);
        let extent = as_index(extent);
        Interval { max: offset(&add(&min, &extent), -1), min }
    }

    /// Definition `index` of `func`. What it reads is added to the regions of the producers.
    fn stage(&mut self, func: &Func, index: usize, needed_after: Region) -> Result<Stage> {
        let written = self.restate(func, index, needed_after)?;
        let predicate_limits = limits_of(&mut self.builder.arith, &written.predicate);
        let iterations = Iterations { loops: &written.loops, predicate_limits };
        let mut done = ExprMap::default();
        let stage = written.map(|expr| self.inline_unbounded_reads(expr, &iterations, &mut done));

        let unbounded_use = |source: &Symbol| {
            let name = func.name();
            error!(Algorithm, "{name} uses {source} at a coordinate that nothing bounds. Clamp that coordinate")
        };
        let mut needed_before = stage.needed_after.clone();
        for node in post_order(stage.exprs(), |node| node.has(Traits::READ)) {
            let (Op::Call { callee, .. }, at) = node.parts() else { continue };
            let read = self.box_of(at, &iterations).ok_or_else(|| unbounded_use(callee))?;
            if is_read_of(&node, func) {
                needed_before = hull(&mut self.builder.arith, &needed_before, &read);
            } else {
                self.require(callee, read);
            }
        }
        let mut touched = needed_before.clone();
        for store in &stage.stores {
            let stored = self.box_of(&store.site, &iterations).ok_or_else(|| unbounded_use(func.symbol()))?;
            touched = hull(&mut self.builder.arith, &touched, &stored);
        }
        // A promise may not hold at the points that a gradient looks at, and the regions now say all that it did.
        let mut strip_promises = strip_hints(Traits::PROMISE);
        let stage = stage.map(|expr| self.builder.arith.simplify(&strip_promises.apply(expr)));
        Ok(Stage { needed_before, touched, ..stage })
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
                    let Interval { min, max } = self.range(min, extent);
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
            let body = func.body().ok().filter(|body| body.definitions.len() == 1)?;
            let (definition, _) = func.definition(0).ok()?;
            let value = without_undef(&definition.values[*value as usize], &Expr::number(call.ty(), 0));
            let variables = body.args.iter().cloned().zip(at.iter().cloned()).collect();
            import(&mut self.builder.arith, &[value], &variables).pop()
        };
        self.inlined.entry(call.clone()).or_insert_with(inline).clone()
    }
}
