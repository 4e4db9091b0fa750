//! Reverse mode's walk from the outputs to the inputs.
//!
//! Every consumer of a Func is visited before it, so by then the ledger holds all the terms of its adjoint.

use kallitype_ir::{Expr, Interval, Location, Result, Symbol, Type, error};
use kallitype_lang::algorithm::{Func, Node, Pipeline, Var};
use rustc_hash::FxHashMap;

use crate::build::Builder;
use crate::gather::Term;
use crate::history::History;
use crate::index::{Region, dimension_label, loops_over, ranges, wide};
use crate::ledger::{Adjoints, Ledger};
use crate::regions::RegionInference;
use crate::seed::Seed;
use crate::stage::Stage;
use crate::update::differentiate_definition;

/// The adjoints of all that some outputs depend on.
#[derive(Clone, Debug, Default)]
pub struct Derivative {
    /// By id: one for each definition of a Func, or one for an input or parameter.
    adjoints: FxHashMap<u64, Result<Vec<Func>>>,
}

impl Derivative {
    /// Differentiates the sum, over the seeds and their regions, of output times adjoint.
    pub fn new(seeds: &[Seed], location: &Location) -> Result<Self> {
        differentiate(seeds, location).map_err(|error| error.at(location))
    }

    /// The adjoint of an input, of a parameter, or of a Func as one of its definitions leaves it (0 is the pure one).
    /// There is none for what holds no floats, or is no part of the outputs' pipeline.
    pub fn of(&self, symbol: &Symbol, definition: usize) -> Result<Option<Func>> {
        match self.adjoints.get(&symbol.id()) {
            Some(Ok(adjoints)) => Ok(adjoints.get(definition).cloned()),
            Some(Err(refusal)) => Err(refusal.clone()),
            None => Ok(None),
        }
    }
}

fn differentiate(seeds: &[Seed], location: &Location) -> Result<Derivative> {
    for seed in seeds {
        seed.check()?;
    }
    let outputs: Vec<Func> = seeds.iter().map(|seed| seed.output.clone()).collect();
    let pipeline = Pipeline::new(&outputs, location)?;
    let consumers_first = pipeline.funcs().iter().rev();

    let mut builder = Builder::new(location);
    let mut inference = RegionInference::new(&mut builder);
    let mut seed_regions: Vec<Region> = Vec::new();
    for seed in seeds {
        seed_regions.push(seed.region.iter().map(|(min, extent)| inference.range(min, extent)).collect());
    }
    for (seed, region) in seeds.iter().zip(&seed_regions) {
        inference.require(seed.output.symbol(), region.clone());
    }
    let stages = consumers_first.clone().map(|node| inference.stages(node)).collect::<Result<Vec<_>>>()?;
    let unbounded = inference.unbounded;

    let mut ledger = Ledger::new(builder);
    for (seed, region) in seeds.iter().zip(&seed_regions) {
        contribute_seed(&mut ledger, seed, region)?;
    }
    let mut derivative = Derivative::default();
    for (Node { func, body, .. }, stages) in consumers_first.zip(&stages) {
        let mut adjoints = func_adjoints(&mut ledger, func, stages);
        if adjoints.is_ok() && unbounded.contains(func.symbol()) {
            let name = func.name();
            let why = "is read at coordinates that nothing bounds, so only what it reads has a gradient";
            adjoints = Err(error!(Algorithm, "{name} {why}; clamp them"));
        }
        if body.types.iter().any(|ty| ty.is_float()) {
            derivative.adjoints.insert(func.id(), adjoints);
        }
    }
    let mut add_argument = |symbol: &Symbol, ty: Type, rank: usize| {
        if ty.is_float() {
            let adjoint = argument_adjoint(&mut ledger, symbol, ty, rank);
            derivative.adjoints.insert(symbol.id(), adjoint.map(|adjoint| vec![adjoint]));
        }
    };
    for entry in &pipeline.arguments().inputs {
        add_argument(entry.input.symbol(), entry.input.ty(), entry.input.rank());
    }
    for (param, _) in &pipeline.arguments().params {
        add_argument(param.symbol(), param.ty(), 0);
    }
    Ok(derivative)
}

/// Starts the adjoint of an output as the given one within `region`, and as zero elsewhere.
fn contribute_seed(ledger: &mut Ledger, seed: &Seed, region: &[Interval]) -> Result<()> {
    let loops = loops_over(region);
    let site: Vec<Expr> = loops.iter().map(|each| Expr::var(Type::I32, &each.symbol)).collect();
    let types = seed.output.types()?;
    let values = seed.adjoint.call(&site)?;
    let values: Vec<Expr> = values.iter().zip(&types).map(|(value, ty)| value.cast(wide(*ty))).collect();

    let location = ledger.builder.location.clone();
    let given = Func::new(&format!("d_{}_given", seed.output.name()), location.clone());
    given.define(&site, &values, location)?;
    ledger.builder.regions.insert(given.symbol().clone(), ranges(&loops));
    let given = ledger.builder.pad(given)?;
    for (value, ty) in types.iter().enumerate() {
        if ty.is_float() {
            ledger.contribute(seed.output.symbol(), value, Term::whole(&given, value, region)?);
        }
    }
    Ok(())
}

/// The adjoint of each definition. If they cannot be found, neither can those of all that the Func depends on.
fn func_adjoints(ledger: &mut Ledger, func: &Func, stages: &[Stage]) -> Result<Vec<Func>> {
    let body = func.body()?;
    let symbol = func.symbol();
    let affects_loss = ledger.has_terms(symbol, body.types.len());
    let adjoints = definition_adjoints(ledger, func, stages);
    let refusal = match &adjoints {
        Err(error) => error.clone(),
        Ok(_) if affects_loss && body.external.is_some() => {
            error!(Algorithm, "the gradient would have to pass through {symbol}, which is extern").at(func.location())
        }
        Ok(_) => return adjoints,
    };
    ledger.refuse_sources_of(body.exprs(), &refusal);
    for callee in body.callees() {
        ledger.refuse(callee, &refusal);
    }
    adjoints
}

/// Goes through the definitions of `func` from the last to the first.
fn definition_adjoints(ledger: &mut Ledger, func: &Func, stages: &[Stage]) -> Result<Vec<Func>> {
    let symbol = func.symbol();
    ledger.check_not_refused(symbol)?;
    let body = func.body()?;
    let args = func.args()?;
    let mut history = History::new(func, stages);
    let mut published = Vec::new();
    // The adjoints of the next definition back, where they are those of the one just passed.
    let mut unchanged = None;
    for index in (0..body.definitions.len().max(1)).rev() {
        let region = stages.get(index).map(|stage| &stage.needed_after).or(ledger.builder.regions.get(symbol));
        let region = region.cloned().unwrap_or_default();
        let mut adjoints = match unchanged.take() {
            Some(adjoints) => adjoints,
            None => ledger.sum_terms(symbol, body.types.len(), &region)?,
        };
        if adjoints.iter().any(Option::is_some) && !stages.is_empty() {
            unchanged = differentiate_definition(ledger, &mut history, index, &mut adjoints)?;
        }
        ledger.check_not_refused(symbol)?;
        let name = if index == 0 { format!("d_{symbol}") } else { format!("d_{symbol}_update{}", index - 1) };
        published.push(publish(&ledger.builder, &name, &args, &body.types, &adjoints)?);
    }
    published.reverse();
    Ok(published)
}

/// The adjoint of an input or parameter.
fn argument_adjoint(ledger: &mut Ledger, symbol: &Symbol, ty: Type, rank: usize) -> Result<Func> {
    let args: Vec<Var> = (0..rank).map(|dim| Var::new(dimension_label(dim))).collect();
    ledger.check_not_refused(symbol)?;
    let region = ledger.builder.regions.get(symbol).cloned().unwrap_or_default();
    let adjoints = ledger.sum_terms(symbol, 1, &region)?;
    publish(&ledger.builder, &format!("d_{symbol}"), &args, &[ty], &adjoints)
}

/// The Func that users get, which has the source's own types and is zero outside its region.
fn publish(builder: &Builder, name: &str, args: &[Var], types: &[Type], adjoints: &Adjoints) -> Result<Func> {
    let site: Vec<Expr> = args.iter().map(|arg| arg.expr()).collect();
    let mut values = Vec::new();
    for (adjoint, ty) in adjoints.iter().zip(types) {
        values.push(match adjoint {
            Some(adjoint) => builder.padded(&adjoint.func).call(&site)?[adjoint.value].cast(*ty),
            None => Expr::number(*ty, 0),
        });
    }
    let func = Func::new(name, builder.location.clone());
    func.define(&site, &values, builder.location.clone())?;
    Ok(func)
}
