//! Restates each definition with its loops, and finds the box over which it runs.

use kallitype_arith::{add, offset, strip_hints};
use kallitype_ir::{Expr, ExprMap, Interval, Location, Op, Result, Rewriter, Symbol, Traits, Type, deep, error};
use kallitype_lang::algorithm::{Func, Node};
use kallitype_lang::ops::convert;
use kallitype_lang::plan::Domain;
use kallitype_lower::{limits_of, to_index};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::build::{Builder, Store, is_read_of};
use crate::index::{Loop, Region, extent, import, loops_over, ordered, span};

/// How many levels of Funcs, and how many reads, are looked into for the bounds of a coordinate.
const MAX_DEPTH: usize = 6;
const MAX_READS: usize = 64;
/// A coordinate that comes from data and has this many values is limited only by its type.
const MAX_DATA_SPAN: i128 = 1 << 20;

pub struct Stage {
    /// A variable for each dimension. Those in which the definition is pure are among `loops`.
    args: Vec<Symbol>,
    /// Innermost first, with the reductions before the pure ones.
    pub loops: Vec<Loop>,
    pub stores: Vec<Store>,
    pub predicate: Expr,
    /// Where the Func is needed after this definition.
    pub after: Region,
    /// Where it is needed before.
    pub before: Region,
    /// All of `before`, and all that is stored to.
    pub touched: Region,
    pub location: Location,
}

impl Stage {
    /// Loops over a region of the Func, which share the definition's pure variables.
    pub fn space(&self, region: &[Interval]) -> Vec<Loop> {
        let each = |(symbol, range): (&Symbol, &Interval)| Loop {
            symbol: symbol.clone(),
            range: range.clone(),
            is_pure: true,
        };
        self.args.iter().zip(region).map(each).collect()
    }

    pub fn is_pure_in(&self, dim: usize) -> bool {
        self.loops.iter().any(|each| each.symbol == self.args[dim])
    }

    /// The reductions, and the pure loops.
    pub fn split_loops(&self) -> (&[Loop], &[Loop]) {
        self.loops.split_at(self.loops.partition_point(|each| !each.is_pure))
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.stores.iter().flat_map(|store| store.site.iter().chain(&store.values)).chain([&self.predicate])
    }

    /// The stores and the predicate, with each expression replaced.
    pub fn map(&self, mut replace: impl FnMut(&Expr) -> Expr) -> (Vec<Store>, Expr) {
        let mut all = |exprs: &[Expr]| exprs.iter().map(&mut replace).collect::<Vec<_>>();
        let stores = self.stores.iter().map(|store| Store { site: all(&store.site), values: all(&store.values) });
        (stores.collect(), replace(&self.predicate))
    }
}

/// Goes from consumers to producers, and leaves the region of each in the builder.
pub struct Survey<'a> {
    builder: &'a mut Builder,
    expansions: ExprMap<Option<Expr>>,
    /// The Funcs that are read where nothing bounds the coordinates, and are replaced by their definitions there.
    pub unbounded: FxHashSet<Symbol>,
}

impl<'a> Survey<'a> {
    pub fn new(builder: &'a mut Builder) -> Self {
        Self { builder, expansions: ExprMap::default(), unbounded: FxHashSet::default() }
    }

    /// The range with this `int32` min and extent.
    pub fn range(&mut self, min: &Expr, extent: &Expr) -> Interval {
        let Builder { arith, lookups, .. } = &mut *self.builder;
        let mut name_lookups = Rewriter::new(
            |expr| expr.has(Traits::READ),
            |node| {
                let Op::Call { .. } = node.op() else { return node };
                let known = lookups.iter().find(|(_, lookup)| **lookup == node).map(|(var, _)| var.clone());
                let var = known.unwrap_or_else(|| Expr::var(node.ty(), &Symbol::unique("lookup")));
                lookups.insert(var.clone(), node);
                var
            },
        );
        let [min, extent] = [min, extent].map(|end| {
            let end = arith.simplify(&name_lookups.apply(&convert(end, Type::I32)));
            to_index(arith, &end)
        });
        Interval { max: offset(&add(&min, &extent), -1), min }
    }

    pub fn need(&mut self, source: &Symbol, region: Region) {
        let all = self.builder.regions.remove(source).map_or(region.clone(), |known| self.hull(&known, &region));
        self.builder.regions.insert(source.clone(), all);
    }

    fn hull(&mut self, a: &Region, b: &Region) -> Region {
        a.iter().zip(b).map(|(a, b)| self.builder.arith.hull(a, b)).collect()
    }

    /// The definitions of a Func, all of whose consumers have been seen. There are none if nothing needs it.
    pub fn stages(&mut self, Node { func, body, .. }: &Node) -> Result<Vec<Stage>> {
        let Some(mut region) = self.builder.regions.get(func.symbol()).cloned() else { return Ok(Vec::new()) };
        let mut stages = Vec::new();
        for (at, definition) in body.definitions.iter().enumerate().rev() {
            let stage = self.stage(func, at, region).map_err(|error| error.at(&definition.location))?;
            region = stage.before.clone();
            stages.push(stage);
        }
        if let Some(last) = stages.first() {
            self.builder.regions.insert(func.symbol().clone(), last.before.clone());
        }
        stages.reverse();
        Ok(stages)
    }

    fn stage(&mut self, func: &Func, at: usize, after: Region) -> Result<Stage> {
        let mut stage = self.restate(func, at, after)?;
        let limits = limits_of(&mut self.builder.arith, &stage.predicate);
        let mut done = ExprMap::default();
        (stage.stores, stage.predicate) = stage.map(|expr| self.bounded(expr, &stage.loops, &limits, &mut done));

        let region = |this: &mut Self, source: &Symbol, at: &[Expr]| {
            this.region(at, &stage.loops, &limits).ok_or_else(|| {
                error!(
                    Algorithm,
                    "{} uses {source} at a coordinate that nothing bounds. Clamp that coordinate",
                    func.name()
                )
            })
        };
        let mut before = stage.after.clone();
        for node in ordered(stage.exprs(), |node| node.has(Traits::READ)) {
            let (Op::Call { callee, .. }, at) = node.parts() else { continue };
            let read = region(self, callee, at)?;
            if is_read_of(&node, func) { before = self.hull(&before, &read) } else { self.need(callee, read) }
        }
        let mut touched = before.clone();
        for store in &stage.stores {
            let written = region(self, func.symbol(), &store.site)?;
            touched = self.hull(&touched, &written);
        }
        // A promise may not hold at the points that a gradient looks at, and the regions now say all that it did.
        let mut strip = strip_hints(Traits::PROMISE);
        let (stores, predicate) = stage.map(|expr| self.builder.arith.simplify(&strip.apply(expr)));
        Ok(Stage { stores, predicate, before, touched, ..stage })
    }

    fn restate(&mut self, func: &Func, at: usize, after: Region) -> Result<Stage> {
        let (definition, _) = func.definition(at)?;
        let args: Vec<Symbol> = loops_over(&after).into_iter().map(|each| each.symbol).collect();
        let (mut loops, mut variables) = (Vec::new(), FxHashMap::default());
        for root in &definition.roots {
            let each = match &root.domain {
                Domain::Pure(dim) => Loop { symbol: args[*dim].clone(), range: after[*dim].clone(), is_pure: true },
                Domain::Reduction { min, extent } => {
                    let Interval { min, max } = self.range(min, extent);
                    Loop::reduction(min, max)
                }
            };
            variables.insert(root.symbol.clone(), each.var());
            loops.push(each);
        }
        let arith = &mut self.builder.arith;
        let mut stores = Vec::new();
        for (site, values) in definition.stores() {
            let old = if at > 0 {
                func.call(&site)?
            } else {
                values.iter().map(|value| Expr::number(value.ty(), 0)).collect()
            };
            let values: Vec<Expr> = values.iter().zip(&old).map(|(value, old)| without_undef(value, old)).collect();
            if site.iter().chain(&definition.predicate).any(|expr| expr.has(Traits::UNDEF)) {
                return Err(error!(
                    Algorithm,
                    "{} has undef in a coordinate or condition, which has no gradient; use where",
                    func.name()
                ));
            }
            let site = import(arith, &site, &variables).iter().map(|index| to_index(arith, index)).collect();
            stores.push(Store { site, values: import(arith, &values, &variables) });
        }
        let predicate = import(arith, &[definition.predicate.unwrap_or(Expr::bool(true))], &variables).remove(0);
        let (before, touched) = (after.clone(), after.clone());
        Ok(Stage { args, loops, stores, predicate, after, before, touched, location: definition.location })
    }

    /// Expands the pure Funcs that are read at unbounded coordinates, as boundary conditions often are.
    fn bounded(&mut self, expr: &Expr, loops: &[Loop], limits: &[(Symbol, Expr)], done: &mut ExprMap<Expr>) -> Expr {
        if !expr.has(Traits::READ) {
            return expr.clone();
        }
        if let Some(known) = done.get(expr) {
            return known.clone();
        }
        let result = deep(|| {
            let node = expr.with_args(expr.args().iter().map(|arg| self.bounded(arg, loops, limits, done)));
            let (Op::Call { callee, .. }, at) = node.parts() else { return self.builder.arith.node(node) };
            let from_data: Vec<Expr> = at.iter().filter(|index| index.has(Traits::READ)).cloned().collect();
            let is_bounded = self.region(&from_data, loops, limits).is_some_and(|region| {
                region.iter().all(|range| self.builder.arith.range(&extent(range)).low < MAX_DATA_SPAN)
            });
            let Some(value) = (!is_bounded).then(|| self.expand(&node)).flatten() else { return node };
            self.unbounded.insert(callee.clone());
            self.bounded(&value, loops, limits, done)
        });
        done.insert(expr.clone(), result.clone());
        result
    }

    /// The box that `at` covers.
    fn region(&mut self, at: &[Expr], loops: &[Loop], limits: &[(Symbol, Expr)]) -> Option<Region> {
        let range = |index: &Expr| {
            let mut index = index.clone();
            for _ in 0..MAX_DEPTH {
                let reads = ordered([&index], |node| node.has(Traits::READ));
                if reads.iter().filter(|node| matches!(node.op(), Op::Call { .. })).count() > MAX_READS {
                    break;
                }
                let expand = |node: Expr| self.expand(&node).unwrap_or_else(|| self.builder.arith.node(node));
                let expanded = Rewriter::new(|expr| expr.has(Traits::READ), expand).apply(&index);
                index = expanded;
            }
            let arith = &mut self.builder.arith;
            let index = arith.cast(&index, Type::I32);
            let index = to_index(arith, &index);
            let index = arith.substitute(&index, limits);
            span(arith, &index, loops)
        };
        at.iter().map(range).collect()
    }

    /// What a read of a pure Func stands for.
    fn expand(&mut self, call: &Expr) -> Option<Expr> {
        let (Op::Call { callee, value }, at) = call.parts() else { return None };
        let expand = || {
            let func = Func::of(callee)?;
            let body = func.body().ok().filter(|body| body.definitions.len() == 1)?;
            let value = without_undef(&func.definition(0).ok()?.0.values[*value as usize], &Expr::number(call.ty(), 0));
            let variables = body.args.iter().cloned().zip(at.iter().cloned()).collect();
            import(&mut self.builder.arith, &[value], &variables).pop()
        };
        self.expansions.entry(call.clone()).or_insert_with(expand).clone()
    }
}

/// `value`, or `old` where it is undefined.
pub fn without_undef(value: &Expr, old: &Expr) -> Expr {
    let mut skips = ExprMap::<Expr>::default();
    for node in ordered([value], |node| node.has(Traits::UNDEF)) {
        let skip = |arg: &Expr| skips.get(arg).cloned().unwrap_or(Expr::bool(false));
        let any =
            |args: &[Expr]| args.iter().fold(Expr::bool(false), |any, arg| Expr::binary(Op::Or, &any, &skip(arg)));
        let condition = match node.parts() {
            (Op::Undef, _) => Expr::bool(true),
            (op @ (Op::Select | Op::Mux), [chooser, choices @ ..]) => {
                let chosen =
                    Expr::new(Type::BOOL, op.clone(), [chooser.clone()].into_iter().chain(choices.iter().map(skip)));
                Expr::binary(Op::Or, &skip(chooser), &chosen)
            }
            (_, args) => any(args),
        };
        skips.insert(node, condition);
    }
    let Some(skipped) = skips.get(value) else { return value.clone() };
    Expr::select(skipped, old, value)
        .rewrite(|node| if *node.op() == Op::Undef { Expr::number(node.ty(), 0) } else { node })
}
