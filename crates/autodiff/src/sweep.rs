//! The walk from outputs to inputs, which keeps account of what each Func, input and parameter is owed.

use kallitype_ir::{Error, Expr, Location, Op, Result, Symbol, Type, error};
use kallitype_lang::algorithm::{Func, Node, Param, Pipeline, Var};
use rustc_hash::FxHashMap;

use crate::Seed;
use crate::build::{Builder, read, store_whole};
use crate::chain::{Chain, chain};
use crate::gather::Term;
use crate::index::{Loop, dimension_label, is_zero, loops_over, ordered, vars, wide};
use crate::stage::{Stage, Survey};
use crate::update::History;

/// For each value of a Func, the padded Func that holds its adjoint and the position there, unless it is zero.
pub type Adjoints = Vec<Option<(Func, usize)>>;

pub struct Sweep {
    pub builder: Builder,
    /// By source and value. For a Func, what is owed to the latest of its definitions that has not been passed.
    owed: FxHashMap<(Symbol, usize), Vec<Term>>,
    /// What is owed something that cannot be worked out.
    refused: FxHashMap<Symbol, Error>,
}

pub fn sweep(seeds: &[Seed], location: &Location) -> Result<FxHashMap<u64, Result<Vec<Func>>>> {
    let outputs: Vec<Func> = seeds.iter().map(|seed| seed.output.clone()).collect();
    let pipeline = Pipeline::new(&outputs, location)?;
    let mut builder = Builder::new(location);
    let mut survey = Survey::new(&mut builder);
    let regions: Vec<Vec<_>> =
        seeds.iter().map(|seed| seed.region.iter().map(|(min, extent)| survey.range(min, extent)).collect()).collect();
    for (seed, region) in seeds.iter().zip(&regions) {
        survey.need(seed.output.symbol(), region.clone());
    }
    let stages = pipeline.funcs().iter().rev().map(|node| survey.stages(node)).collect::<Result<Vec<_>>>()?;
    let unbounded = survey.unbounded;

    let mut sweep = Sweep { builder, owed: FxHashMap::default(), refused: FxHashMap::default() };
    for (seed, region) in seeds.iter().zip(&regions) {
        sweep.sow(seed, &loops_over(region))?;
    }
    let mut found = FxHashMap::default();
    for (Node { func, body, .. }, stages) in pipeline.funcs().iter().rev().zip(&stages) {
        let mut adjoints = sweep.func(func, stages);
        if unbounded.contains(func.symbol()) {
            let name = func.name();
            let why = "is read at coordinates that nothing bounds, so only what it reads has a gradient";
            adjoints = adjoints.and(Err(error!(Algorithm, "{name} {why}; clamp them")));
        }
        found.extend(body.types.iter().any(|ty| ty.is_float()).then(|| (func.id(), adjoints)));
    }
    let inputs =
        pipeline.arguments().inputs.iter().map(|entry| (entry.input.symbol(), entry.input.ty(), entry.input.rank()));
    let params = pipeline.arguments().params.iter().map(|(param, _)| (param.symbol(), param.ty(), 0));
    for (symbol, ty, rank) in inputs.chain(params).filter(|(_, ty, _)| ty.is_float()) {
        let args: Vec<Var> = (0..rank).map(|dim| Var::new(dimension_label(dim))).collect();
        let adjoint = sweep.check(symbol).and_then(|()| {
            let region = sweep.builder.regions.get(symbol).cloned().unwrap_or_default();
            let adjoints = sweep.settle(symbol, 1, &region)?;
            sweep.publish(&format!("d_{symbol}"), &args, &[ty], &adjoints)
        });
        found.insert(symbol.id(), adjoint.map(|adjoint| vec![adjoint]));
    }
    Ok(found)
}

impl Sweep {
    fn sow(&mut self, seed: &Seed, loops: &[Loop]) -> Result<()> {
        let site: Vec<Expr> = loops.iter().map(|each| Expr::var(Type::I32, &each.symbol)).collect();
        let (types, location) = (seed.output.types()?, self.builder.location.clone());
        let values: Vec<Expr> =
            seed.adjoint.call(&site)?.iter().zip(&types).map(|(value, ty)| value.cast(wide(*ty))).collect();
        let given = Func::new(&format!("d_{}_given", seed.output.name()), location.clone());
        given.define(&site, &values, location)?;
        let region: Vec<_> = loops.iter().map(|each| each.range.clone()).collect();
        self.builder.regions.insert(given.symbol().clone(), region.clone());
        let given = self.builder.pad(given)?;
        for value in (0..types.len()).filter(|value| types[*value].is_float()) {
            self.owe(seed.output.symbol(), value, Term::whole(&given, value, &region)?);
        }
        Ok(())
    }

    pub fn owe(&mut self, source: &Symbol, value: usize, term: Term) {
        if !is_zero(&term.value) {
            self.owed.entry((source.clone(), value)).or_default().push(term);
        }
    }

    fn check(&self, source: &Symbol) -> Result<()> {
        self.refused.get(source).map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Sums what each of the values of `source` is owed.
    fn settle(&mut self, source: &Symbol, count: usize, region: &[kallitype_ir::Interval]) -> Result<Adjoints> {
        let sum = |value: usize| {
            let name = if count == 1 { format!("d_{source}_sum") } else { format!("d_{source}_sum{value}") };
            let terms = self.owed.remove(&(source.clone(), value));
            terms.map(|terms| Ok((self.builder.sum(&name, region, terms)?, 0))).transpose()
        };
        (0..count).map(sum).collect()
    }

    /// The Func that users get.
    fn publish(&self, name: &str, args: &[Var], types: &[Type], adjoints: &Adjoints) -> Result<Func> {
        let site: Vec<Expr> = args.iter().map(|arg| arg.expr()).collect();
        let value = |(adjoint, ty): (&Option<(Func, usize)>, &Type)| match adjoint {
            Some((func, value)) => Ok(self.builder.padded(func).call(&site)?[*value].cast(*ty)),
            None => Ok(Expr::number(*ty, 0)),
        };
        let values = adjoints.iter().zip(types).map(value).collect::<Result<Vec<_>>>()?;
        let func = Func::new(name, self.builder.location.clone());
        func.define(&site, &values, self.builder.location.clone()).map(|()| func)
    }

    /// The adjoint of each definition. If they cannot be found, neither can those of all that the Func depends on.
    fn func(&mut self, func: &Func, stages: &[Stage]) -> Result<Vec<Func>> {
        let (body, symbol) = (func.body()?, func.symbol());
        let is_owed = (0..body.types.len()).any(|value| self.owed.contains_key(&(symbol.clone(), value)));
        let adjoints = self.check(symbol).and_then(|()| self.definitions(func, stages));
        let refusal = match &adjoints {
            Err(error) => Some(error.clone()),
            Ok(_) => (is_owed && body.external.is_some()).then(|| {
                error!(Algorithm, "the gradient would have to pass through {symbol}, which is extern")
                    .at(func.location())
            }),
        };
        if let Some(refusal) = refusal {
            self.refuse(body.exprs(), &refusal);
            self.refused.extend(body.callees().into_iter().map(|callee| (callee, refusal.clone())));
        }
        adjoints
    }

    fn definitions(&mut self, func: &Func, stages: &[Stage]) -> Result<Vec<Func>> {
        let (body, args, symbol) = (func.body()?, func.args()?, func.symbol());
        let mut history = History::new(func, stages);
        let (mut published, mut kept) = (Vec::new(), None);
        for at in (0..body.definitions.len().max(1)).rev() {
            let region = stages.get(at).map(|stage| &stage.after).or(self.builder.regions.get(symbol));
            let region = region.cloned().unwrap_or_default();
            let mut adjoints = kept.take().map_or_else(|| self.settle(symbol, body.types.len(), &region), Ok)?;
            if adjoints.iter().any(Option::is_some) && !stages.is_empty() {
                kept = self.definition(&mut history, at, &mut adjoints)?;
            }
            self.check(symbol)?;
            let name = if at == 0 { format!("d_{symbol}") } else { format!("d_{symbol}_update{}", at - 1) };
            published.push(self.publish(&name, &args, &body.types, &adjoints)?);
        }
        published.reverse();
        Ok(published)
    }

    fn refuse<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>, refusal: &Error) {
        for node in ordered(exprs, |_| true) {
            let is_source = |symbol: &&Symbol| node.as_var().is_none() || Param::of(symbol).is_some();
            self.refused.extend(node.op().symbol().filter(is_source).map(|symbol| (symbol.clone(), refusal.clone())));
        }
    }

    /// Each read or parameter in the values of `seeds`, with what it is owed at an iteration of `stage`.
    pub fn leaves(&mut self, func: &Func, stage: &Stage, seeds: &[(Expr, Expr)]) -> Result<Vec<(Expr, Expr)>> {
        let chain = chain(seeds);
        let mut expanded = chain.expansions();
        let Chain { mut leaves, opaque, .. } = chain;
        for node in opaque {
            let what = if let Op::Extern(name) = node.op() { name } else { "reinterpret" };
            let refusal =
                error!(Algorithm, "the gradient would have to pass through {what} in {}, which has none", func.name());
            self.refuse(node.args(), &refusal.at(&stage.location));
        }
        let used = ordered(leaves.iter().map(|(_, adjoint)| adjoint), |_| true);
        let mut kept: Vec<Expr> =
            used.into_iter().filter(|node| node.as_var().is_some_and(|var| expanded.contains_key(var))).collect();
        // What several reads share gets a Func, so that a stencil need not compute it again for each tap.
        let mut stored = kallitype_ir::ExprMap::default();
        if !kept.is_empty() && leaves.len() > 1 && stage.split_loops().0.is_empty() {
            if kept.len() >= leaves.len() {
                kept = leaves.iter().map(|(_, adjoint)| adjoint.clone()).collect();
            }
            let values: Vec<Expr> = kept.iter().map(|part| part.substitute(&expanded)).collect();
            let parts = self.builder.define(&format!("d_{}_parts", func.name()), &stage.loops, &values)?;
            store_whole(&parts, &self.builder.location)?;
            let parts = self.builder.pad(parts)?;
            for (value, part) in kept.into_iter().enumerate() {
                stored.insert(part, read(&parts, value, &vars(&stage.loops))?);
            }
        }
        expanded.extend(stored.iter().filter_map(|(part, read)| Some((part.as_var()?.clone(), read.clone()))));
        for (_, adjoint) in &mut leaves {
            *adjoint = self
                .builder
                .arith
                .simplify(&stored.get(adjoint).cloned().unwrap_or_else(|| adjoint.substitute(&expanded)));
        }
        Ok(leaves)
    }

    /// Owes `adjoint` to what `leaf` reads, or else to the same point of `instead`, wherever `condition` holds.
    pub fn owe_leaf(
        &mut self,
        stage: &Stage,
        (leaf, adjoint): &(Expr, Expr),
        condition: &Expr,
        instead: Option<&Func>,
    ) {
        let value = if let Op::Call { value, .. } = leaf.op() { *value as usize } else { 0 };
        let source = instead.map(Func::symbol).or(leaf.op().symbol()).expect("a leaf is a read or a parameter");
        let term =
            Term { loops: stage.loops.clone(), at: leaf.args().to_vec(), value: self.builder.when(condition, adjoint) };
        self.owe(source, value, term);
    }
}
