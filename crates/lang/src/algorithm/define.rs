//! The rules of definitions: pure, update and extern.

use std::sync::Arc;

use kallitype_ir::{Error, Expr, Location, Result, Symbol, Traits, Type, error};
use rustc_hash::FxHashSet;

use super::body::Body;
use super::coordinates::{coordinates, expand_placeholder};
use super::domain::RDom;
use super::extrema;
use super::func::Func;
use super::input::Input;
use super::iteration::{Iteration, State, is_step_index};
use super::limits::check_rank;
use super::mentions::Mentions;
use super::symbols::disown;
use super::uniform::{check_uniform, check_uniform_in_a_step};
use super::untyped;
use super::var::{Var, implicit_index};
use crate::ops::{self, Operand};
use crate::plan::{Definition, Domain, External, ExternalArg, IterVar};
use crate::recurrence::Recurrence;
use crate::watch::lock;

/// `+=`, `-=`, `*=` or `/=`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accumulate {
    Add,
    Sub,
    Mul,
    Div,
}

impl Func {
    /// `self[site] = values`: the pure definition if there is none yet, and otherwise an update.
    pub fn define(&self, site: &[Expr], values: &[Expr], location: Location) -> Result<()> {
        let result = if self.is_defined() {
            self.update(None, site, values, &location)
        } else {
            self.checked_pure(site, values, &location).and_then(|body| self.commit(0, body))
        };
        result.map_err(|error| error.at(&location))
    }

    /// An update that loops over `domain` even if it does not mention it.
    pub fn update_over(&self, domain: &RDom, site: &[Expr], values: &[Expr], location: Location) -> Result<()> {
        self.update(Some(domain), site, values, &location).map_err(|error| error.at(&location))
    }

    fn update(&self, over: Option<&RDom>, site: &[Expr], values: &[Expr], location: &Location) -> Result<()> {
        let body = self.body()?;
        let earlier = body.definitions.len();
        let definitions = vec![self.checked_update(&body, over, site, values, location)?];
        let added = Body::new(body.args.clone(), body.types.clone(), definitions);
        // A body that nothing else holds grows in place.
        drop(body);
        self.commit(earlier, added)
    }

    /// `self[site] += values` and the like. A Func with no definition starts as zero, or as one for `*=` and `/=`.
    pub fn accumulate(&self, site: &[Expr], op: Accumulate, values: &[Operand], location: Location) -> Result<()> {
        let at = |error: Error| error.at(&location);
        let was_defined = self.is_defined();
        if !was_defined {
            self.define_identity(site, op, values, &location).map_err(at)?;
        }
        let result = self.update_with(site, op, values, &location).map_err(at);
        if result.is_err() && !was_defined {
            lock(&self.member.state).body = None;
        }
        result
    }

    fn update_with(&self, site: &[Expr], op: Accumulate, operands: &[Operand], location: &Location) -> Result<()> {
        let old = self.call(site)?;
        check_value_count(self.name(), old.len(), operands.len())?;
        let mut values = Vec::new();
        for (old, operand) in old.into_iter().zip(operands) {
            values.push(match op {
                Accumulate::Add => ops::add(old, operand)?,
                Accumulate::Sub => ops::sub(old, operand)?,
                Accumulate::Mul => ops::mul(old, operand)?,
                Accumulate::Div => ops::div(old, operand)?,
            });
        }
        self.define(site, &values, location.clone())
    }

    fn define_identity(&self, site: &[Expr], op: Accumulate, values: &[Operand], location: &Location) -> Result<()> {
        let values: Vec<Expr> = values.iter().map(Operand::expr).collect();
        let site = expand_placeholder(self.name(), site, Mentions::of(site.iter().chain(&values))?.implicit_count())?;
        let mut taken = FxHashSet::default();
        let arg = |coordinate: &Expr| match coordinate.as_var() {
            Some(symbol) if symbol.owner().is_none() && taken.insert(symbol.id()) => coordinate.clone(),
            _ => Var::new("").expr(),
        };
        let args: Vec<Expr> = site.iter().map(arg).collect();
        let types = self.types().unwrap_or_else(|_| values.iter().map(Expr::ty).collect());
        let identity = i64::from(matches!(op, Accumulate::Mul | Accumulate::Div));
        let identities: Vec<Expr> = types.into_iter().map(|ty| Expr::number(ty, identity)).collect();
        self.define(&args, &identities, location.clone())
    }

    /// Makes this Func, which copies one state of `iteration` after a step, that state after the last.
    pub(crate) fn end_iteration(&self, iteration: Iteration) -> Result<()> {
        let name = self.name();
        let mut is_copy = false;
        let body = self.body()?;
        for State { before, after, region } in &iteration.states {
            let [before, after] = [before, after].map(|symbol| Func::of(symbol).filter(|func| func != self));
            let (before, after) = before.zip(after).ok_or_else(|| error!(Algorithm, "a state of {name} is no Func"))?;
            if before.types()? != after.types()? || [before.rank()?, after.rank()?] != [region.len(); 2] {
                return Err(error!(Algorithm, "a step of {name} changes the types or the rank of a state"));
            }
            before.freeze();
            after.freeze();
            if let [Definition { values, .. }] = &body.definitions[..] {
                is_copy |= after.call(values[0].args()).is_ok_and(|all| all == *values);
            }
        }
        for expr in iteration.exprs() {
            check_uniform_in_a_step(expr, || format!("the count and the regions of {name}"))?;
        }
        let funcs: FxHashSet<&Symbol> = iteration.funcs().collect();
        let is_flag = |at: usize| {
            let flag = iteration.states.get(at).and_then(|state| Func::of(&state.after));
            flag.is_some_and(|flag| flag.rank() == Ok(0) && flag.types() == Ok(vec![Type::BOOL]))
        };
        let is_sound = is_copy
            && funcs.len() == 2 * iteration.states.len()
            && iteration.running.is_none_or(is_flag)
            && iteration.exprs().all(|expr| expr.ty() == Type::I32)
            && is_step_index(&iteration.index);
        let mut state = lock(&self.member.state);
        if !is_sound || state.frozen {
            return Err(error!(Algorithm, "{name} cannot be the result of that iteration"));
        }
        state.body = Some(Arc::new(Body { iteration: Some(iteration), ..Body::clone(&body) }));
        Ok(())
    }

    /// Makes this a Func that a C function computes. Buffers among its arguments are named by `owning_symbol`.
    pub fn define_extern(&self, external: External, types: &[Type], args: &[Var], location: Location) -> Result<()> {
        let body = self.checked_extern(external, types, args);
        body.and_then(|body| self.commit(0, body)).map_err(|error| error.at(&location))
    }

    fn checked_extern(&self, external: External, types: &[Type], args: &[Var]) -> Result<Body> {
        let name = self.name();
        if self.is_defined() {
            return Err(error!(Algorithm, "{name} is already defined, so it cannot become extern"));
        }
        for arg in &external.args {
            match arg {
                ExternalArg::Scalar(expr) => {
                    check_uniform(expr, || format!("the arguments of the extern Func {name}"))?
                }
                ExternalArg::Buffer(symbol) if Input::of(symbol).is_some() => {}
                ExternalArg::Buffer(symbol) => {
                    let unknown = || error!(Algorithm, "{symbol} is neither a Func nor an input");
                    Func::of(symbol).ok_or_else(unknown)?.body()?;
                }
            }
        }
        let args: Vec<Symbol> = args.iter().map(|var| var.symbol()).collect();
        self.check_signature(&args, types)?;
        Ok(Body { external: Some(external), ..Body::new(args, types.to_vec(), Vec::new()) })
    }

    fn check_signature(&self, args: &[Symbol], types: &[Type]) -> Result<()> {
        let name = self.name();
        check_rank(name, args.len())?;
        for ty in types {
            ops::check_type(*ty)?;
        }
        if types.is_empty() {
            return Err(error!(Algorithm, "{name} needs at least one value"));
        }
        if let Some((_, repeated)) = args.iter().enumerate().find(|(dim, arg)| args[..*dim].contains(arg)) {
            return Err(error!(
                Algorithm,
                "the variable {repeated} names two dimensions of {name}; use another for one"
            ));
        }
        if let Some(rank) = self.member.declared_rank.filter(|rank| *rank != args.len()) {
            return Err(error!(
                Algorithm,
                "{name} was declared with {rank} dimensions, but is defined with {}",
                args.len()
            ));
        }
        if let Some(declared) = self.member.declared_types.as_ref().filter(|declared| *declared != types) {
            let declared = list(declared);
            let types = list(types);
            return Err(error!(
                Algorithm,
                "{name} was declared to hold {declared}, but is defined as {types}; cast the value"
            ));
        }
        Ok(())
    }

    fn checked_pure(&self, site: &[Expr], values: &[Expr], location: &Location) -> Result<Body> {
        let name = self.name();
        let values = &untyped::settle(self.symbol(), values)?;
        let mentions = Mentions::of(values)?;
        let site = expand_placeholder(name, site, mentions.implicit_count())?;
        let variable = |(dim, coordinate): (usize, &Expr)| match coordinate.as_var() {
            Some(symbol) if symbol.owner().is_none() && coordinate.ty() == Type::I32 => Ok(symbol.clone()),
            _ => Err(error!(
                Algorithm,
                "coordinate {dim} in the first definition of {name} is not a Var; define {name} everywhere first, then update it"
            )),
        };
        let args: Vec<Symbol> = site.iter().enumerate().map(variable).collect::<Result<_>>()?;
        let types: Vec<Type> = values.iter().map(Expr::ty).collect();
        self.check_signature(&args, &types)?;
        if let Some(domain) = mentions.domains.first() {
            return Err(error!(
                Algorithm,
                "the first definition of {name} uses the reduction domain {}; use it in an update, or inside sum or the like",
                domain.name()
            ));
        }
        if !mentions.bundles.is_empty() {
            return Err(error!(
                Algorithm,
                "the first definition of {name} uses scatter or gather, which only updates may"
            ));
        }
        let iterators = pure_iterators(&args, &site);
        let definition =
            Definition { site, values: values.to_vec(), iterators, predicate: None, location: location.clone() };
        let mut definition = self.closed(definition, &mentions)?;
        let own_calls: Vec<_> =
            mentions.calls.iter().filter(|call| call.op().symbol() == Some(self.symbol())).collect();
        if !own_calls.is_empty() {
            if let Some(odd) = own_calls.iter().find(|call| call.args().len() != args.len()) {
                let given = odd.args().len();
                return Err(error!(
                    Algorithm,
                    "{name} has {} dimensions, but is given {given} coordinates",
                    args.len()
                ));
            }
            definition = definition.map(|expr| disown(expr, |symbol| self.family.owns(symbol)));
            if let Some(recurrence) = Recurrence::of(self.symbol(), &definition)? {
                definition.order_loops(&recurrence.loop_order());
            }
        }
        Ok(Body::new(args, types, vec![definition]))
    }

    fn checked_update(
        &self,
        body: &Body,
        over: Option<&RDom>,
        site: &[Expr],
        values: &[Expr],
        location: &Location,
    ) -> Result<Definition> {
        let name = self.name();
        if body.external.is_some() {
            return Err(error!(Algorithm, "{name} is extern, so it cannot be updated"));
        }
        if body.iteration.is_some() || body.is_recurrence(self.symbol()) {
            let what = if body.iteration.is_some() { "the result of an iteration" } else { "a recurrence" };
            return Err(error!(Algorithm, "{name} is {what}, so it cannot be updated; update a Func that copies it"));
        }
        for value in values {
            untyped::require_type(value)?;
        }
        let site = coordinates(name, body.args.len(), site)?;
        check_value_count(name, body.types.len(), values.len())?;
        let types: Vec<Type> = values.iter().map(Expr::ty).collect();
        if types != body.types {
            let held = list(&body.types);
            let given = list(&types);
            return Err(error!(Algorithm, "{name} holds {held}, but this update gives it {given}; cast the value"));
        }
        let mut mentions = Mentions::default();
        mentions.domains.extend(over.cloned());
        for expr in site.iter().chain(values) {
            mentions.add(expr)?;
        }
        if let [first, second, ..] = &mentions.domains[..] {
            let first = first.name();
            let second = second.name();
            return Err(error!(
                Algorithm,
                "an update of {name} uses two reduction domains, {first} and {second}; make one with the dimensions of both"
            ));
        }
        let domain = mentions.domains.first().cloned();
        let mut iterators = domain.as_ref().map(RDom::iterators).unwrap_or_default();
        let predicate = domain.as_ref().and_then(RDom::predicate);
        if let Some(predicate) = &predicate {
            mentions.add(predicate)?;
        }
        let pure = pure_iterators(&body.args, &site);
        self.check_recursion(&pure, &mentions)?;
        check_bundles(name, &mentions.bundles, predicate.as_ref())?;
        iterators.extend(pure);
        let values = if domain.is_some() { extrema::restate(self.symbol(), values) } else { values.to_vec() };
        let meanings = domain.as_ref().map(RDom::promised_values).unwrap_or_default();
        let [site, values] = [site, values].map(|exprs| exprs.iter().map(|expr| expr.substitute(&meanings)).collect());
        let definition = Definition { site, values, iterators, predicate, location: location.clone() };
        let definition = self.closed(definition, &mentions)?;
        if let Some(domain) = domain {
            domain.mark_used();
        }
        Ok(definition.map(|expr| disown(expr, |symbol| self.family.owns(symbol) || RDom::of(symbol).is_some())))
    }

    /// Points that differ in a pure variable are independent, which is what lets a schedule reorder them.
    fn check_recursion(&self, pure: &[IterVar], mentions: &Mentions) -> Result<()> {
        let name = self.name();
        for call in mentions.calls.iter().filter(|call| call.op().symbol() == Some(self.symbol())) {
            for IterVar { symbol, domain } in pure {
                if let Domain::Pure(dim) = domain
                    && call.args()[*dim].as_var() != Some(symbol)
                {
                    return Err(error!(
                        Algorithm,
                        "this update of {name} has the pure variable {symbol} as coordinate {dim}, so each call to {name} \
                         in it must too; loop over that dimension with an RDom instead"
                    ));
                }
            }
        }
        Ok(())
    }

    /// Checks that the definition binds all its variables, and ties its random numbers to them.
    fn closed(&self, definition: Definition, mentions: &Mentions) -> Result<Definition> {
        let name = self.name();
        if let Some(free) =
            mentions.free.iter().find(|free| definition.iterators.iter().all(|iterator| iterator.symbol != **free))
        {
            let remedy = match implicit_index(free.id()) {
                Some(_) => "put the placeholder _ on the left too",
                None if self.is_defined() => {
                    "an update may use a Var only where it stands alone, in its place in the first definition"
                }
                None => "every Var on the right must be on the left",
            };
            return Err(error!(
                Algorithm,
                "the definition of {name} uses {free}, which it does not loop over; {remedy}"
            ));
        }
        Ok(if mentions.has_random { ops::random::tie_to_points(&definition) } else { definition })
    }

    /// Adds the definitions of `added`, which were checked when the Func had `earlier` ones.
    pub(super) fn commit(&self, earlier: usize, added: Body) -> Result<()> {
        let name = self.name();
        let frozen = || {
            error!(
                Algorithm,
                "{name} cannot be updated, because it is already used in another Func or a pipeline; give it all its updates first"
            )
        };
        if lock(&self.member.state).frozen {
            return Err(frozen());
        }
        // Callees freeze before this Func changes, so no two threads can make Funcs that call each other.
        for callee in added.callees().iter().filter(|callee| *callee != self.symbol()) {
            if let Some(callee) = Func::of(callee).or_else(|| self.member(callee.id())) {
                callee.body()?;
                callee.freeze();
            }
        }
        let mut state = lock(&self.member.state);
        if state.frozen {
            return Err(frozen());
        }
        match &mut state.body {
            None if earlier == 0 => state.body = Some(Arc::new(added)),
            Some(body) if earlier > 0 && earlier == body.definitions.len() => {
                Arc::make_mut(body).definitions.extend(added.definitions);
            }
            _ => return Err(error!(Algorithm, "{name} was given two definitions at once, by different threads")),
        }
        Ok(())
    }
}

fn pure_iterators(args: &[Symbol], site: &[Expr]) -> Vec<IterVar> {
    let pure = args.iter().zip(site).enumerate().filter(|(_, (arg, coordinate))| coordinate.as_var() == Some(arg));
    pure.map(|(dim, (arg, _))| IterVar { symbol: arg.clone(), domain: Domain::Pure(dim) }).collect()
}

fn check_value_count(name: &str, held: usize, given: usize) -> Result<()> {
    if held != given {
        return Err(error!(Algorithm, "{name} has {held} values at each point, but this update gives {given}"));
    }
    Ok(())
}

fn check_bundles(name: &str, bundles: &[Expr], predicate: Option<&Expr>) -> Result<()> {
    if predicate.is_some_and(|predicate| predicate.has(Traits::BUNDLE)) {
        return Err(error!(Algorithm, "the condition on an update of {name} cannot use scatter or gather"));
    }
    for pair in bundles.windows(2) {
        let a = pair[0].args().len();
        let b = pair[1].args().len();
        if a != b {
            return Err(error!(
                Algorithm,
                "an update of {name} scatters or gathers both {a} and {b} values; all must be as many"
            ));
        }
    }
    Ok(())
}

fn list(types: &[Type]) -> String {
    let names: Vec<String> = types.iter().map(Type::to_string).collect();
    if let [only] = &names[..] { only.clone() } else { format!("({})", names.join(", ")) }
}
