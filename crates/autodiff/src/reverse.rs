//! Reverse mode's walk from the outputs to the inputs.
//!
//! Every consumer of a Func is visited before it, so by then the ledger holds all the terms of its adjoint.

use kallitype_ir::{Expr, Interval, Location, Result, Symbol, Type, deep, error};
use kallitype_lang::algorithm::{Func, Node, Pipeline, Var};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::build::{Builder, as_stored};
use crate::checkpoints::{Carried, Reversal};
use crate::gather::Term;
use crate::history::History;
use crate::index::{Region, dimension_label, loops_over, ranges, wide};
use crate::ledger::{Adjoints, Ledger};
use crate::regions::RegionInference;
use crate::seed::Seed;
use crate::stage::Stage;
use crate::steps::Repeated;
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
    let mut starts = Vec::new();
    for seed in seeds {
        let floats = seed.output.types()?.into_iter().enumerate().filter(|(_, ty)| ty.is_float());
        starts.extend(floats.map(|(value, _)| Start { seed: seed.clone(), value, given: value }));
    }
    let mut derivative = Derivative::default();
    let all: Vec<usize> = (0..pipeline.funcs().len()).collect();
    let mut ledger = walk(&pipeline, &all, &starts, &mut derivative, location)?;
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

/// The value `given` of a seed's adjoint is that of this `value` of its output.
struct Start {
    seed: Seed,
    value: usize,
    given: usize,
}

/// Finds the adjoints of the Funcs at `positions`. The ledger is left with the terms of all else that they read.
fn walk(
    pipeline: &Pipeline,
    positions: &[usize],
    starts: &[Start],
    derivative: &mut Derivative,
    location: &Location,
) -> Result<Ledger> {
    let mut builder = Builder::new(location);
    let regions: Vec<Region> = starts.iter().map(|start| builder.region(&start.seed.region)).collect();
    let mut inference = RegionInference::new(&mut builder, pipeline);
    for (start, region) in starts.iter().zip(&regions) {
        inference.require(start.seed.output.symbol(), region.clone())?;
    }
    let mut stages = Vec::new();
    let mut repeated_funcs = FxHashSet::default();
    for position in positions.iter().rev() {
        stages.push(inference.stages(&pipeline.funcs()[*position])?);
        if let Some(repeated) = Repeated::ending_at(pipeline, *position, location) {
            inference.enter(repeated)?;
            repeated_funcs.extend(repeated.step.funcs.iter().copied());
        }
    }
    let unbounded = inference.unbounded;

    let mut ledger = Ledger::new(builder);
    for (start, region) in starts.iter().zip(&regions) {
        contribute_seed(&mut ledger, start, region)?;
    }
    for (position, stages) in positions.iter().rev().zip(&stages) {
        let Node { func, body, .. } = &pipeline.funcs()[*position];
        let refusal = |why: &str| Err(error!(Algorithm, "{} {why}", func.name()));
        let is_repeated = repeated_funcs.contains(position);
        let mut adjoints = match is_repeated {
            true => refusal("changes in each step of an iteration, so it has no one gradient"),
            false => func_adjoints(&mut ledger, func, stages),
        };
        if adjoints.is_ok() && unbounded.contains(func.symbol()) {
            adjoints =
                refusal("is read at coordinates that nothing bounds, so only what it reads has a gradient; clamp them");
        }
        if body.types.iter().any(|ty| ty.is_float()) {
            derivative.adjoints.insert(func.id(), adjoints);
        }
        if let Some(repeated) = Repeated::ending_at(pipeline, *position, location).filter(|_| !is_repeated)
            && let Err(refusal) = deep(|| reverse_steps(&mut ledger, repeated))
        {
            for Node { body, .. } in repeated.nodes() {
                ledger.refuse_sources_of(body.exprs(), &refusal);
            }
        }
    }
    Ok(ledger)
}

/// Passes the adjoints of an iteration's results to its starts, and to all else that its step reads.
fn reverse_steps(ledger: &mut Ledger, repeated: Repeated<'_>) -> Result<()> {
    let afters = repeated.afters();
    let mut affects_loss = false;
    for after in &afters {
        ledger.check_not_refused(after.symbol())?;
        affects_loss |= ledger.has_terms(after.symbol(), after.types()?.len());
    }
    if !affects_loss {
        return Ok(());
    }
    let reversal = Reversal::new(repeated, ledger)?;
    let mut starts = Vec::new();
    for Carried { state, value, adjoint } in &reversal.adjoints {
        let seed = Seed { output: afters[*state].clone(), adjoint: adjoint.clone(), region: repeated.bounds(*state)? };
        starts.push(Start { seed, value: *value, given: 0 });
    }
    let positions: Vec<usize> = repeated.step.funcs.iter().copied().collect();
    let mut one_step = walk(repeated.pipeline, &positions, &starts, &mut Derivative::default(), repeated.location)?;
    for before in repeated.befores() {
        one_step.check_not_refused(before.symbol())?;
    }
    let gradient = one_step.sum_the_rest()?;
    ledger.refusals.extend(one_step.refusals);
    reversal.finish(gradient, ledger)
}

/// Starts the adjoint of an output as the given one within `region`, and as zero elsewhere.
fn contribute_seed(ledger: &mut Ledger, Start { seed, value, given }: &Start, region: &[Interval]) -> Result<()> {
    let loops = loops_over(region);
    let site: Vec<Expr> = loops.iter().map(|each| Expr::var(Type::I32, &each.symbol)).collect();
    let adjoint = seed.adjoint.call(&site)?[*given].cast(wide(seed.output.types()?[*value]));

    let location = ledger.builder.location.clone();
    let given = Func::new(&format!("d_{}_given", seed.output.name()), location.clone());
    given.define(&site, &[as_stored(adjoint)], location)?;
    ledger.builder.regions.insert(given.symbol().clone(), ranges(&loops));
    let given = ledger.builder.pad(given)?;
    ledger.contribute(seed.output.symbol(), *value, Term::whole(&given, 0, region)?);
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
