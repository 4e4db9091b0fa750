//! Passes adjoints back through an iteration, with another that takes its steps in reverse.
//!
//! A step's gradient may need the states that the step found. They are kept only at *checkpoints*, about half the root
//! of the count of steps apart, and are computed again from the last of those:
//!
//! ```text
//! for t in (0..n).rev() {
//!     states = t % spacing steps from checkpoints[t / spacing]
//!     d_states, d_sources += the gradient of step t at states
//! }
//! ```
//!
//! Nothing reads the states of a linear step, so those are never computed.

use kallitype_ir::{Expr, ExprMap, MathFn, Result, Type};
use kallitype_lang::algorithm::{Func, Var};
use kallitype_lang::ops::{self, Steps};

use crate::gather::Term;
use crate::index::{Region, export, extent, wide};
use crate::ledger::{Adjoints, Ledger, Source};
use crate::steps::{Bounds, Repeated, site_of};

/// The iteration that goes backwards.
pub struct Reversal<'a> {
    of: Repeated<'a>,
    steps: Steps,
    /// The adjoint of each value of a state that is a float, as a step in reverse finds it.
    pub adjoints: Vec<Carried>,
}

pub struct Carried {
    pub state: usize,
    pub value: usize,
    pub adjoint: Func,
}

impl<'a> Reversal<'a> {
    /// It starts from the terms that `ledger` has for the states after the last step.
    pub fn new(of: Repeated<'a>, ledger: &mut Ledger) -> Result<Self> {
        let mut steps = Steps::new(&of.step.iteration.count, of.location.clone())?;
        let mut adjoints = Vec::new();
        for (state, after) in of.afters().iter().enumerate() {
            let types = after.types()?;
            let site = site_of(after)?;
            let region = ledger.builder.regions[after.symbol()].clone();
            let given: Adjoints = ledger.sum_terms(after.symbol(), types.len(), &region)?;
            for (value, ty) in types.iter().enumerate().filter(|(_, ty)| ty.is_float()) {
                let start = match &given[value] {
                    Some(given) => ledger.builder.padded(&given.func).call(&site)?[given.value].cast(wide(*ty)),
                    None => Expr::number(wide(*ty), 0),
                };
                let start = of.define(&format!("d_{}", after.name()), &site, &[start])?;
                adjoints.push(Carried { state, value, adjoint: steps.carry(&start, &of.bounds(state)?)? });
            }
        }
        Ok(Self { of, steps, adjoints })
    }

    /// Contributes to the starts of the states, and to all else that a step reads. `gradient` has what one step gives
    /// each source, in terms of the iteration's own states and index.
    pub fn finish(mut self, gradient: Vec<(Source, Func)>, ledger: &mut Ledger) -> Result<()> {
        let of = self.of;
        let index = ops::max(ops::sub(ops::sub(&of.step.iteration.count, 1)?, self.steps.index())?, 0)?;
        let (sources, funcs): (Vec<Source>, Vec<Func>) = gradient.into_iter().unzip();
        let funcs = of.at(&funcs, &states_before(of, &index)?, &index)?;
        let mut pending: Vec<(Source, Func)> = sources.into_iter().zip(funcs).collect();

        let befores = of.befores();
        let mut receivers = Vec::new();
        let mut afters = Vec::new();
        for Carried { state, value, adjoint } in &self.adjoints {
            let source = (befores[*state].symbol().clone(), *value);
            afters.push(match pending.iter().position(|(own, _)| *own == source) {
                Some(position) => pending.remove(position).1,
                None => zeros_like(of, adjoint)?,
            });
            receivers.push((source, ledger.builder.region(&of.bounds(*state)?)));
        }
        for (source, part) in pending {
            let region = ledger.builder.regions.get(&source.0).cloned().unwrap_or_default();
            let total = self.steps.carry(&zeros_like(of, &part)?, &never_empty(&region, &ledger.builder.lookups)?)?;
            let site = site_of(&part)?;
            let sum = ops::add(total.call_one(&site)?, part.call_one(&site)?)?;
            afters.push(of.define(&format!("d_{}_so_far", source.0), &site, &[sum])?);
            receivers.push((source, region));
        }
        for (result, ((source, value), region)) in self.steps.finish(&afters, None)?.into_iter().zip(receivers) {
            ledger.builder.regions.insert(result.symbol().clone(), region.clone());
            let result = ledger.builder.pad(result)?;
            ledger.contribute(&source, value, Term::whole(&result, 0, &region)?);
        }
        Ok(())
    }
}

fn never_empty(region: &Region, lookups: &ExprMap<Expr>) -> Result<Bounds> {
    let mut exported = lookups.clone();
    region
        .iter()
        .map(|side| Ok((export(&side.min, &mut exported), ops::max(export(&extent(side), &mut exported), 1)?)))
        .collect()
}

fn zeros_like(of: Repeated<'_>, func: &Func) -> Result<Func> {
    let zeros: Vec<Expr> = func.types()?.into_iter().map(|ty| Expr::number(ty, 0)).collect();
    of.define(func.name(), &site_of(func)?, &zeros)
}

/// The states that the step number `index` finds.
fn states_before(of: Repeated<'_>, index: &Expr) -> Result<Vec<Func>> {
    let root = ops::math(MathFn::Sqrt, ops::max(&of.step.iteration.count, 0)?)?;
    let spacing = ops::add(ops::div(ops::cast(Type::I32, root)?, 2)?, 1)?;
    let last_slot = ops::max(ops::div(ops::sub(&of.step.iteration.count, 1)?, &spacing)?, 0)?;
    let slot = ops::div(index, &spacing)?;
    let mut states = Vec::new();
    for (checkpoints, before) in checkpoints(of, &spacing, &last_slot)?.iter().zip(of.befores()) {
        let site = site_of(&before)?;
        let values = checkpoints.call(&[&site[..], std::slice::from_ref(&slot)].concat())?;
        states.push(of.define(&format!("{}_again", before.name()), &site, &values)?);
    }
    of.run(&states, &ops::mul(&slot, &spacing)?, &ops::modulo(index, &spacing)?)
}

/// For each state, a Func with one more dimension, which has it after every `spacing` steps.
fn checkpoints(of: Repeated<'_>, spacing: &Expr, last_slot: &Expr) -> Result<Vec<Func>> {
    let mut steps = Steps::new(last_slot, of.location.clone())?;
    let starts = of.starts()?;
    let states = of.carry(&mut steps, &starts)?;
    let mut afters = of.run(&states, &ops::mul(steps.index(), spacing)?, spacing)?;
    let slot = Var::new("slot").expr();
    for (state, start) in starts.iter().enumerate() {
        let name = format!("{}_checkpoints", start.name());
        let site = site_of(start)?;
        let with_slot = [&site[..], std::slice::from_ref(&slot)].concat();
        let bounds = [of.bounds(state)?, vec![(Expr::int(Type::I32, 0), ops::add(last_slot, 1)?)]].concat();
        let kept = steps.carry(&of.define(&name, &with_slot, &start.call(&site)?)?, &bounds)?;
        let is_later = ops::lt(steps.index(), &slot)?;
        let values = afters[state].call(&site)?.into_iter().zip(kept.call(&with_slot)?);
        let values: Vec<Expr> = values.map(|(new, old)| Expr::select(&is_later, &new, &old)).collect();
        afters.push(of.define(&name, &with_slot, &values)?);
    }
    Ok(steps.finish(&afters, None)?.split_off(starts.len()))
}
