//! The rules of definitions: pure, update and extern.

use std::sync::Arc;

use kallitype_ir::{Expr, ExprSet, Location, Op, Result, Symbol, Traits, Type, error};
use rustc_hash::FxHashSet;

use super::func::{coordinates, expand_placeholder};
use super::shape::{check_uniform, is_uniform};
use super::var::implicit_index;
use super::{Body, Func, Input, MAX_NODES, RDom, Var, check_rank, disown, extrema, lock};
use crate::ops::{self, Operand};
use crate::plan::{Definition, Domain, External, ExternalArg, Root};

/// `+=`, `-=`, `*=` or `/=`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accumulate {
    Add,
    Sub,
    Mul,
    Div,
}

/// What some expressions mention, each in the order of first use.
#[derive(Default)]
pub(crate) struct Survey {
    seen: ExprSet,
    /// Variables that are neither uniform nor of a reduction domain.
    pub free: Vec<Symbol>,
    pub domains: Vec<RDom>,
    calls: Vec<Expr>,
    bundles: Vec<Expr>,
    random: bool,
}

impl Survey {
    pub fn of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Self> {
        let mut survey = Self::default();
        exprs.into_iter().try_for_each(|expr| survey.add(expr))?;
        Ok(survey)
    }

    pub fn add(&mut self, expr: &Expr) -> Result<()> {
        let mut room = MAX_NODES.saturating_sub(self.seen.len());
        expr.visit_unseen(&mut self.seen, |node| {
            match node.op() {
                Op::Var(symbol) if ops::random::is_point(symbol) => self.random = true,
                Op::Var(symbol) => match RDom::of(symbol) {
                    Some(domain) if !self.domains.iter().any(|known| known.is(&domain)) => self.domains.push(domain),
                    None if !is_uniform(symbol) => self.free.push(symbol.clone()),
                    _ => {}
                },
                Op::Call { .. } => self.calls.push(node.clone()),
                Op::Bundle => self.bundles.push(node.clone()),
                _ => {}
            }
            room = room.saturating_sub(1);
            room > 0
        });
        if room == 0 {
            return Err(error!(
                Limit,
                "a definition may have at most {MAX_NODES} operations; split it among several Funcs"
            ));
        }
        Ok(())
    }

    /// How many implicit variables a placeholder on the left must stand for.
    fn implicit_count(&self) -> usize {
        self.free.iter().filter_map(|symbol| implicit_index(symbol.id())).max().map_or(0, |index| index + 1)
    }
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
        let added = Body { args: body.args.clone(), types: body.types.clone(), definitions, external: None };
        // A body that nothing else holds grows in place.
        drop(body);
        self.commit(earlier, added)
    }

    /// `self[site] += values` and the like. A Func with no definition starts as zero, or as one for `*=` and `/=`.
    pub fn accumulate(&self, site: &[Expr], op: Accumulate, values: &[Operand], location: Location) -> Result<()> {
        let at = |error: kallitype_ir::Error| error.at(&location);
        let was_defined = self.is_defined();
        if !was_defined {
            self.define_identity(site, op, values, &location).map_err(at)?;
        }
        let update = || {
            let old = self.call(site)?;
            check_value_count(self.name(), old.len(), values.len())?;
            let combine = |(old, value): (Expr, &Operand)| match op {
                Accumulate::Add => ops::add(old, value),
                Accumulate::Sub => ops::sub(old, value),
                Accumulate::Mul => ops::mul(old, value),
                Accumulate::Div => ops::div(old, value),
            };
            self.define(site, &old.into_iter().zip(values).map(combine).collect::<Result<Vec<_>>>()?, location.clone())
        };
        update().map_err(at).inspect_err(|_| {
            if !was_defined {
                lock(&self.member.state).body = None;
            }
        })
    }

    fn define_identity(&self, site: &[Expr], op: Accumulate, values: &[Operand], location: &Location) -> Result<()> {
        let values: Vec<Expr> = values.iter().map(Operand::expr).collect();
        let site = expand_placeholder(self.name(), site, Survey::of(site.iter().chain(&values))?.implicit_count())?;
        let mut taken = FxHashSet::default();
        let arg = |coordinate: &Expr| match coordinate.as_var() {
            Some(symbol) if symbol.owner().is_none() && taken.insert(symbol.id()) => coordinate.clone(),
            _ => Var::new("").expr(),
        };
        let args: Vec<Expr> = site.iter().map(arg).collect();
        let types = self.types().unwrap_or_else(|_| values.iter().map(Expr::ty).collect());
        let identity = i64::from(matches!(op, Accumulate::Mul | Accumulate::Div));
        self.define(
            &args,
            &types.into_iter().map(|ty| Expr::number(ty, identity)).collect::<Vec<_>>(),
            location.clone(),
        )
    }

    /// Makes this a Func that a C function computes. Buffers among its arguments are named by `owning_symbol`.
    pub fn define_extern(&self, external: External, types: &[Type], args: &[Var], location: Location) -> Result<()> {
        let name = self.name();
        let define = || {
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
            self.commit(0, Body { args, types: types.to_vec(), definitions: Vec::new(), external: Some(external) })
        };
        define().map_err(|error| error.at(&location))
    }

    fn check_signature(&self, args: &[Symbol], types: &[Type]) -> Result<()> {
        let name = self.name();
        check_rank(name, args.len())?;
        types.iter().try_for_each(|ty| ops::check_type(*ty))?;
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
            let (declared, types) = (list(declared), list(types));
            return Err(error!(
                Algorithm,
                "{name} was declared to hold {declared}, but is defined as {types}; cast the value"
            ));
        }
        Ok(())
    }

    fn checked_pure(&self, site: &[Expr], values: &[Expr], location: &Location) -> Result<Body> {
        let name = self.name();
        let survey = Survey::of(values)?;
        let site = expand_placeholder(name, site, survey.implicit_count())?;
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
        if let Some(domain) = survey.domains.first() {
            return Err(error!(
                Algorithm,
                "the first definition of {name} uses the reduction domain {}; use it in an update, or inside sum or the like",
                domain.name()
            ));
        }
        if !survey.bundles.is_empty() {
            return Err(error!(
                Algorithm,
                "the first definition of {name} uses scatter or gather, which only updates may"
            ));
        }
        let roots = pure_roots(&args, &site);
        let definition =
            Definition { site, values: values.to_vec(), roots, predicate: None, location: location.clone() };
        let definitions = vec![self.closed(definition, &survey)?];
        Ok(Body { args, types, definitions, external: None })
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
        let site = coordinates(name, body.args.len(), site)?;
        check_value_count(name, body.types.len(), values.len())?;
        let types: Vec<Type> = values.iter().map(Expr::ty).collect();
        if types != body.types {
            let (held, given) = (list(&body.types), list(&types));
            return Err(error!(Algorithm, "{name} holds {held}, but this update gives it {given}; cast the value"));
        }
        let mut survey = Survey { domains: over.into_iter().cloned().collect(), ..Survey::default() };
        site.iter().chain(values).try_for_each(|expr| survey.add(expr))?;
        if let [first, second, ..] = &survey.domains[..] {
            let (first, second) = (first.name(), second.name());
            return Err(error!(
                Algorithm,
                "an update of {name} uses two reduction domains, {first} and {second}; make one with the dimensions of both"
            ));
        }
        let domain = survey.domains.first().cloned();
        let mut roots = domain.as_ref().map(RDom::roots).unwrap_or_default();
        let predicate = domain.as_ref().and_then(RDom::predicate);
        predicate.iter().try_for_each(|predicate| survey.add(predicate))?;
        let pure = pure_roots(&body.args, &site);
        self.check_recursion(&pure, &survey)?;
        check_bundles(name, &survey.bundles, predicate.as_ref())?;
        roots.extend(pure);
        let values = if domain.is_some() { extrema::restate(self.symbol(), values) } else { values.to_vec() };
        let definition = Definition { site, values, roots, predicate, location: location.clone() };
        let definition = self.closed(definition, &survey)?;
        domain.inspect(RDom::mark_used);
        Ok(definition.map(|expr| disown(expr, |symbol| self.family.owns(symbol) || RDom::of(symbol).is_some())))
    }

    /// Points that differ in a pure variable are independent, which is what lets a schedule reorder them.
    fn check_recursion(&self, pure: &[Root], survey: &Survey) -> Result<()> {
        let name = self.name();
        for call in survey.calls.iter().filter(|call| call.op().symbol() == Some(self.symbol())) {
            for Root { symbol, domain } in pure {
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
    fn closed(&self, definition: Definition, survey: &Survey) -> Result<Definition> {
        let name = self.name();
        if let Some(free) = survey.free.iter().find(|free| definition.roots.iter().all(|root| root.symbol != **free)) {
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
        Ok(if survey.random { ops::random::tie_to_points(&definition) } else { definition })
    }

    /// Adds the definitions of `added`, which were checked when the Func had `earlier` ones.
    fn commit(&self, earlier: usize, added: Body) -> Result<()> {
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
            Func::of(callee).or_else(|| self.member(callee.id())).inspect(|func| func.freeze());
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

fn pure_roots(args: &[Symbol], site: &[Expr]) -> Vec<Root> {
    let pure = args.iter().zip(site).enumerate().filter(|(_, (arg, coordinate))| coordinate.as_var() == Some(arg));
    pure.map(|(dim, (arg, _))| Root { symbol: arg.clone(), domain: Domain::Pure(dim) }).collect()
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
    match bundles.windows(2).map(|pair| (pair[0].args().len(), pair[1].args().len())).find(|(a, b)| a != b) {
        Some((a, b)) => Err(error!(
            Algorithm,
            "an update of {name} scatters or gathers both {a} and {b} values; all must be as many"
        )),
        None => Ok(()),
    }
}

fn list(types: &[Type]) -> String {
    let names: Vec<String> = types.iter().map(Type::to_string).collect();
    if let [only] = &names[..] { only.clone() } else { format!("({})", names.join(", ")) }
}
