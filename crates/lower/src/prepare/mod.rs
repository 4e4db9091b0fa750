//! Restates each definition for lowering: with inlined Funcs expanded, coordinates as indices, and local symbols.

mod coordinates;
mod external;
mod footprint;
mod inline;
mod overflow;
mod rounding;
mod undef;
mod values;

use kallitype_ir::{Combiner, Expr, Interval, Op, Result, Rewriter, Symbol, Type, error, interrupt};
use kallitype_lang::plan::{self, Domain, Plan};
use rustc_hash::{FxHashMap, FxHashSet};

use self::coordinates::Coordinates;
pub use self::coordinates::{as_condition, to_index};
pub use self::footprint::{Access, limits_of};
use self::inline::Inliner;
pub use self::undef::{Defined, covers};
use crate::arguments::Arguments;
use crate::context::Context;

/// A Func or an input: first the plan's Funcs, in their order, then its inputs.
pub type SourceId = usize;

pub struct Algorithm {
    pub arguments: Arguments,
    pub sources: Vec<Source>,
    /// The source that each buffer belongs to.
    pub owners: FxHashMap<Symbol, SourceId>,
}

pub struct Source {
    /// One for each value.
    pub buffers: Vec<Symbol>,
    /// For an input or output, the position of its first buffer in `Module::buffers`.
    pub argument: Option<usize>,
    pub definitions: Vec<Definition>,
    /// For an intermediate that starts as `undef`, the boxes that its updates fill before they are read.
    pub first_writes: Vec<undef::Written>,
}

/// Reads are `Op::Element` at the source's own coordinates, until its storage is laid out.
pub struct Definition {
    pub roots: Vec<Root>,
    /// How many elements a point stores: one, but for a scatter. Their sites and values are laid end to end.
    pub stores: usize,
    pub site: Vec<Expr>,
    pub values: Vec<Expr>,
    /// If not empty, each value is to be combined into the element, not stored.
    pub combiners: Vec<Combiner>,
    pub predicate: Expr,
    pub writes: Access,
    pub reads: Vec<Access>,
    /// The indices that each call must be checked not to overflow.
    pub sums_with_parameters: Vec<Expr>,
}

pub struct Root {
    pub symbol: Symbol,
    pub range: RootRange,
}

pub enum RootRange {
    Pure(usize),
    Reduction(Interval),
}

impl Definition {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.site.iter().chain(&self.values).chain([&self.predicate])
    }

    /// Pairs each root with its range in `roots`.
    pub fn scope(&self, roots: &[Interval]) -> Vec<(Symbol, Interval)> {
        self.roots.iter().map(|root| root.symbol.clone()).zip(roots.iter().cloned()).collect()
    }

    pub fn is_pure_in(&self, dim: usize) -> bool {
        self.roots.iter().any(|root| matches!(root.range, RootRange::Pure(pure) if pure == dim))
    }
}

struct Preparation<'a> {
    cx: &'a mut Context,
    plan: &'a Plan,
    algorithm: Algorithm,
    callees: FxHashMap<Symbol, SourceId>,
    /// All definitions share these, so that inlining at the caller's own coordinates costs nothing.
    pure: Vec<Symbol>,
    reduction: Vec<Symbol>,
    coordinates: Coordinates,
    inliner: Inliner,
    inlined_at_data: FxHashMap<(SourceId, Vec<Expr>), Vec<Expr>>,
    /// Each Func and definition that is applied with atomic instructions.
    atomic: FxHashSet<(SourceId, usize)>,
}

pub fn prepare(cx: &mut Context, plan: &Plan, arguments: Arguments) -> Result<Algorithm> {
    let rank = plan.funcs.iter().map(|func| func.args.len()).max().unwrap_or(0);
    let roots = plan.funcs.iter().flat_map(|func| &func.definitions).map(|def| def.roots.len()).max().unwrap_or(0);
    let pure: Vec<_> = (0..rank).map(|dim| cx.symbols.fresh(&format!("pure{dim}"))).collect();
    let reduction = (0..roots).map(|at| cx.symbols.fresh(&format!("reduction{at}"))).collect();
    let sources = declare_sources(cx, plan);
    let owners =
        sources.iter().enumerate().flat_map(|(id, source)| source.buffers.iter().map(move |b| (b.clone(), id)));
    let names = plan.funcs.iter().map(|func| &func.symbol).chain(plan.inputs.iter().map(|input| &input.symbol));
    let mut preparation = Preparation {
        algorithm: Algorithm { arguments, owners: owners.collect(), sources },
        callees: names.cloned().zip(0..).collect(),
        coordinates: Coordinates::new(cx.arith.last_argument, plan.parameters),
        inliner: Inliner::new(&pure),
        inlined_at_data: FxHashMap::default(),
        atomic: plan.stages.iter().filter(|stage| stage.atomic).map(|stage| (stage.func.0, stage.definition)).collect(),
        cx,
        plan,
        pure,
        reduction,
    };
    for id in 0..plan.funcs.len() {
        preparation.func(id)?;
    }
    Ok(preparation.algorithm)
}

fn declare_sources(cx: &mut Context, plan: &Plan) -> Vec<Source> {
    let mut sources = Vec::new();
    for func in &plan.funcs {
        let label =
            |value| if func.types.len() == 1 { func.symbol.to_string() } else { format!("{}.{value}", func.symbol) };
        let buffers = (0..func.types.len()).map(|value| cx.symbols.fresh(&label(value))).collect();
        sources.push(Source { buffers, argument: None, definitions: Vec::new(), first_writes: Vec::new() });
    }
    let passed = |first: usize, count: usize| Source {
        buffers: cx.module.buffers[first..first + count].iter().map(|buffer| buffer.symbol.clone()).collect(),
        argument: Some(first),
        definitions: Vec::new(),
        first_writes: Vec::new(),
    };
    sources.extend((0..plan.inputs.len()).map(|at| passed(at, 1)));
    let mut next = plan.inputs.len();
    for output in &plan.outputs {
        sources[output.func.0] = passed(next, output.buffers.len());
        next += output.buffers.len();
    }
    sources
}

impl Preparation<'_> {
    fn func(&mut self, id: SourceId) -> Result<()> {
        let func = &self.plan.funcs[id];
        for (at, definition) in func.definitions.iter().enumerate() {
            interrupt::check()?;
            let atomic = self.atomic.contains(&(id, at));
            let prepared = self.definition(id, definition, atomic).map_err(|error| error.at(&definition.location))?;
            self.algorithm.sources[id].definitions.push(prepared);
        }
        let source = &mut self.algorithm.sources[id];
        if source.argument.is_none() {
            undef::start_as_zeros(&mut self.cx.arith, source);
        }
        match source.definitions.as_slice() {
            [only] if func.inlined => self.inliner.define(&func.symbol, &source.buffers, &only.values),
            [only] => self.coordinates.values.define(&source.buffers, &only.values, &self.pure),
            _ => {}
        }
        if let Some(external) = &func.external {
            let stand_in = self.stand_in(id, external);
            self.algorithm.sources[id].definitions.push(stand_in);
        }
        Ok(())
    }

    fn definition(&mut self, id: SourceId, definition: &plan::Definition, atomic: bool) -> Result<Definition> {
        let mut variables = FxHashMap::default();
        let mut roots = Vec::new();
        for (at, root) in definition.roots.iter().enumerate() {
            let (symbol, range) = match &root.domain {
                Domain::Pure(dim) => (self.pure[*dim].clone(), RootRange::Pure(*dim)),
                Domain::Reduction { min, extent } => {
                    let [min, extent] = [min, extent].map(|end| self.algorithm.arguments.index(self.cx, end));
                    let max = kallitype_arith::offset(&kallitype_arith::add(&min, &extent), -1);
                    (self.reduction[at].clone(), RootRange::Reduction(Interval { min, max }))
                }
            };
            variables.insert(root.symbol.clone(), Expr::var(Type::INDEX, &symbol).cast(Type::I32));
            roots.push(Root { symbol, range });
        }

        let func = &self.plan.funcs[id];
        let (sites, values): (Vec<_>, Vec<_>) = definition.stores().into_iter().unzip();
        let (stores, mut site, mut values, mut combiners) = (sites.len(), sites.concat(), values.concat(), Vec::new());
        if atomic {
            for value in &mut values {
                let is_own = |arg: &Expr| matches!(arg.op(), Op::Call { callee, .. } if *callee == func.symbol);
                let parts = Combiner::of(value.op(), value.ty()).zip(value.args().iter().find(|arg| !is_own(arg)));
                let (combiner, term) = parts.ok_or_else(|| error!(Internal, "{} is not a reduction", func.symbol))?;
                combiners.push(combiner);
                *value = term.clone();
            }
        }

        let mut predicate = definition.predicate.clone().unwrap_or(Expr::bool(true));
        let mut translate = Rewriter::new(|_| true, |expr| self.translate_node(expr, &variables));
        site.iter_mut().chain(&mut values).chain([&mut predicate]).for_each(|expr| *expr = translate.apply(expr));
        drop(translate);
        for coordinate in &mut site {
            let expanded = self.inliner.expand(&mut self.cx.arith, coordinate);
            *coordinate = self.coordinates.convert(&mut self.cx.arith, &expanded);
        }
        if !func.inlined {
            for expr in values.iter_mut().chain([&mut predicate]) {
                *expr = self.inliner.expand(&mut self.cx.arith, expr);
            }
        }
        self.inliner.finish_definition(&func.symbol)?;

        let writes = Access { source: id, coordinates: Vec::new() };
        let mut prepared = Definition {
            roots,
            stores,
            site,
            values,
            combiners,
            predicate,
            writes,
            reads: Vec::new(),
            sums_with_parameters: Vec::new(),
        };
        if !func.inlined {
            rounding::round_as_bounds_do(&mut prepared);
            prepared.sums_with_parameters = overflow::sums_with_parameters(&mut self.cx.arith, prepared.exprs());
            footprint::summarize(&mut self.cx.arith, &self.algorithm.owners, &mut prepared);
        }
        Ok(prepared)
    }

    fn translate_node(&mut self, expr: Expr, variables: &FxHashMap<Symbol, Expr>) -> Expr {
        match expr.parts() {
            (Op::Var(symbol), _) => match variables.get(symbol).or_else(|| self.algorithm.arguments.values.get(symbol))
            {
                Some(value) => self.cx.arith.simplify(value),
                None => expr,
            },
            (Op::Call { callee, value }, args) => {
                let (id, value) = (self.callees[callee], *value as usize);
                let buffer = self.algorithm.sources[id].buffers[value].clone();
                // Bounds have to see through the inlined Funcs in a coordinate.
                let args: Vec<Expr> = args.iter().map(|arg| self.inliner.expand(&mut self.cx.arith, arg)).collect();
                let is_inlined = self.plan.funcs.get(id).is_some_and(|func| func.inlined);
                if is_inlined
                    && args.iter().any(|arg| self.coordinates.overflow.holds_data(arg))
                    && self.inliner.has_room()
                {
                    return self.inline_at_data(id, args, value);
                }
                let at = args.iter().map(|arg| self.coordinates.convert(&mut self.cx.arith, arg));
                Expr::new(expr.ty(), Op::Element(buffer), at)
            }
            _ => self.cx.arith.node(expr),
        }
    }

    /// The prepared definition takes its coordinates for indices, which data are not, so this starts from the user's.
    fn inline_at_data(&mut self, id: SourceId, at: Vec<Expr>, value: usize) -> Expr {
        let call = (id, at);
        if !self.inlined_at_data.contains_key(&call) {
            self.inliner.count_copy_of(&self.algorithm.sources[id].buffers[0]);
            let func = &self.plan.funcs[id];
            let mut variables = FxHashMap::default();
            for (arg, coordinate) in func.args.iter().zip(&call.1) {
                let coordinate = if self.coordinates.overflow.holds_data(coordinate) {
                    coordinate.clone()
                } else {
                    self.coordinates.convert(&mut self.cx.arith, coordinate).cast(Type::I32)
                };
                variables.insert(arg.clone(), coordinate);
            }
            let mut translate = Rewriter::new(|_| true, |expr| self.translate_node(expr, &variables));
            let values: Vec<Expr> = func.definitions[0].values.iter().map(|value| translate.apply(value)).collect();
            drop(translate);
            let values = values.iter().map(|value| undef::or_zero(&mut self.cx.arith, value)).collect();
            self.inlined_at_data.insert(call.clone(), values);
        }
        self.inlined_at_data[&call][value].clone()
    }
}
