//! Loops in an algorithm: over whole Funcs, and at each point by itself.

use kallitype_ir::{Expr, Interval, Location, Op, Result, Type, error};

use super::reduce::free_variables;
use super::{Operand, add, clamp, convert, likely, sub};
use crate::algorithm::{Func, Iteration, RDom, State, Var, check_uniform_in_a_step, new_step_index};

/// An iteration whose step is being defined.
///
/// ```text
/// let mut steps = Steps::new(&count, location)?;
/// let heat = steps.carry(&plate, &region)?;
/// let cooler = /* a Func that calls `heat` */;
/// let results = steps.finish(&[cooler], None)?;
/// ```
#[derive(Debug)]
pub struct Steps {
    index: Expr,
    count: Expr,
    states: Vec<Carried>,
    location: Location,
}

#[derive(Debug)]
struct Carried {
    /// That of the Func that it starts as.
    name: String,
    before: Func,
    region: Vec<Interval>,
}

impl Steps {
    pub fn new(count: &Expr, location: Location) -> Result<Self> {
        let count = whole_number(count, "the count of steps").map_err(|error| error.at(&location))?;
        Ok(Self { index: new_step_index(), count, states: Vec::new(), location })
    }

    /// The number of the step, from zero.
    pub fn index(&self) -> Expr {
        self.index.clone()
    }

    /// Adds a state over `region`, which has a min and an extent for each dimension, and gives it as a step finds it.
    /// A read outside the region gives the nearest point in it.
    pub fn carry(&mut self, start: &Func, region: &[(Expr, Expr)]) -> Result<Func> {
        self.try_carry(start, region).map_err(|error| error.at(&self.location.clone()))
    }

    fn try_carry(&mut self, start: &Func, region: &[(Expr, Expr)]) -> Result<Func> {
        let name = start.name();
        let site = site_of(start)?;
        if region.len() != site.len() {
            let rank = site.len();
            return Err(error!(Algorithm, "{name} has {rank} dimensions, but its region has {}", region.len()));
        }
        let mut sides = Vec::new();
        for (min, extent) in region {
            let min = whole_number(min, "the region of a state")?;
            let max = sub(add(&min, whole_number(extent, "the region of a state")?)?, 1)?;
            let max = max.rewrite(|node| node.fold().unwrap_or(node));
            sides.push(Interval { min, max });
        }
        let nearest = nearest(&site, &sides)?;
        let before = self.func(&format!("{name}_before"), &site, &start.call(&nearest)?)?;
        let state = self.func(&format!("{name}_state"), &site, &before.call(&nearest)?)?;
        self.states.push(Carried { name: name.into(), before, region: sides });
        Ok(state)
    }

    /// Gives each state after the last step. `afters` are what one step makes of them. The first step after which the
    /// `bool` `until` holds is the last; there is then one more result, the `int32` count of steps that were taken.
    pub fn finish(mut self, afters: &[Func], until: Option<&Expr>) -> Result<Vec<Func>> {
        self.try_finish(afters, until).map_err(|error| error.at(&self.location))
    }

    fn try_finish(&mut self, given: &[Func], until: Option<&Expr>) -> Result<Vec<Func>> {
        let mut afters = self.checked(given)?;
        let mut result_count = afters.len();
        let mut running = None;
        if let Some(until) = until {
            self.stop_when(until, &mut afters)?;
            result_count += 1;
            running = Some(result_count);
        }
        let state = |(state, after): (&Carried, &Func)| State {
            before: state.before.owning_symbol(),
            after: after.owning_symbol(),
            region: state.region.clone(),
        };
        let states = self.states.iter().zip(&afters).map(state).collect();
        let index = self.index.as_var().expect("it was made as a variable").clone();
        let iteration = Iteration { index, count: self.count.clone(), states, running };
        let mut results = Vec::new();
        for (state, after) in self.states.iter().zip(&afters).take(result_count) {
            let site = site_of(after)?;
            let result =
                self.func(&format!("{}_result", state.name), &site, &after.call(&nearest(&site, &state.region)?)?)?;
            result.end_iteration(iteration.clone())?;
            results.push(result);
        }
        Ok(results)
    }

    /// A Func of its own for each state.
    fn checked(&self, given: &[Func]) -> Result<Vec<Func>> {
        if given.len() != self.states.len() || given.is_empty() {
            let count = self.states.len();
            return Err(error!(Algorithm, "the iteration has {count} states, but its step gives {}", given.len()));
        }
        let mut afters: Vec<Func> = Vec::new();
        for (Carried { name, before, .. }, after) in self.states.iter().zip(given) {
            if after.types()? != before.types()? || after.rank()? != before.rank()? {
                let given = after.name();
                return Err(error!(Algorithm, "the step gives {given}, which lacks the types or the rank of {name}"));
            }
            let body = after.body()?;
            let is_plain = body.external.is_none() && body.iteration.is_none() && !body.is_recurrence(after.symbol());
            let site = site_of(after)?;
            let copy = || self.func(&format!("{name}_after"), &site, &after.call(&site)?);
            afters.push(if is_plain && !afters.contains(after) { after.clone() } else { copy()? });
        }
        Ok(afters)
    }

    /// Adds states for the count of steps and for whether to go on, and has a step change nothing once that is false.
    fn stop_when(&mut self, until: &Expr, afters: &mut Vec<Func>) -> Result<()> {
        if !until.ty().is_bool() {
            return Err(error!(Algorithm, "the condition that ends an iteration must be a bool, not {}", until.ty()));
        }
        let steps = self.try_carry(&self.func("steps", &[], &[Expr::int(Type::I32, 0)])?, &[])?.call_one(&[])?;
        let running = self.try_carry(&self.func("running", &[], &[Expr::bool(true)])?, &[])?.call_one(&[])?;
        for (state, after) in self.states.iter().zip(afters.iter_mut()) {
            let site = site_of(after)?;
            let nearest = nearest(&site, &state.region)?;
            let values = after.call(&nearest)?.into_iter().zip(state.before.call(&nearest)?);
            let values: Vec<Expr> = values.map(|(new, old)| Expr::select(&running, &new, &old)).collect();
            *after = self.func(&format!("{}_after", state.name), &site, &values)?;
        }
        let goes_on = Expr::binary(Op::And, &running, &Expr::unary(Op::Not, until));
        afters.push(self.func("steps_after", &[], &[add(steps, convert(&running, Type::I32))?])?);
        afters.push(self.func("running_after", &[], &[goes_on])?);
        Ok(())
    }

    fn func(&self, name: &str, site: &[Expr], values: &[Expr]) -> Result<Func> {
        let func = Func::new(name, self.location.clone());
        func.define(site, values, self.location.clone())?;
        Ok(func)
    }
}

fn nearest(site: &[Expr], region: &[Interval]) -> Result<Vec<Expr>> {
    site.iter().zip(region).map(|(var, side)| clamp(likely(var), &side.min, &side.max)).collect()
}

fn site_of(func: &Func) -> Result<Vec<Expr>> {
    Ok(func.args()?.iter().map(|var| var.expr()).collect())
}

fn whole_number(expr: &Expr, what: &str) -> Result<Expr> {
    if !expr.ty().is_integer() || expr.ty().is_bool() {
        return Err(error!(Algorithm, "{what} must be of integers, not {}", expr.ty()));
    }
    check_uniform_in_a_step(expr, || what.into())?;
    Ok(convert(expr, Type::I32))
}

/// A loop at one point, whose condition and step are being defined.
pub struct WhileLoop {
    start: Vec<Expr>,
    /// Stand-ins for the values that it carries.
    values: Vec<Expr>,
}

impl WhileLoop {
    pub fn new(start: &[Expr]) -> Self {
        let stand_in = |value: &Expr| Expr::var(value.ty(), &Var::new("").symbol());
        Self { start: start.to_vec(), values: start.iter().map(stand_in).collect() }
    }

    /// The values as a turn of the loop finds them.
    pub fn values(&self) -> &[Expr] {
        &self.values
    }

    /// The values once `condition` is false or `limit` turns are done, each of which has made `next` of them. The
    /// undefined `func` is given the loop as its update.
    pub fn finish(
        &self,
        condition: &Expr,
        next: &[Operand],
        limit: &Expr,
        func: &Func,
        location: Location,
    ) -> Result<Vec<Expr>> {
        self.try_finish(condition, next, limit, func, &location).map_err(|error| error.at(&location))
    }

    fn try_finish(
        &self,
        condition: &Expr,
        next: &[Operand],
        limit: &Expr,
        func: &Func,
        at: &Location,
    ) -> Result<Vec<Expr>> {
        if next.len() != self.values.len() {
            let count = self.values.len();
            return Err(error!(Algorithm, "the loop carries {count} values, but its step gives {}", next.len()));
        }
        let next = next.iter().zip(&self.values).map(|(new, old)| new.beside(old.ty())).collect::<Result<Vec<_>>>()?;
        let mut free = free_variables(self.start.iter().chain(&next).chain([condition, limit]))?;
        free.retain(|var| !self.values.iter().any(|value| value.as_var() == var.as_var()));
        let args: Vec<Expr> = free.iter().map(own_variable).collect();
        let symbols = |vars: &[Expr]| vars.iter().filter_map(Expr::as_var).cloned().collect::<Vec<_>>();
        let mut meanings: rustc_hash::FxHashMap<_, _> = symbols(&free).into_iter().zip(args.clone()).collect();
        let start: Vec<Expr> = self.start.iter().map(|value| value.substitute(&meanings)).collect();
        func.define(&args, &start, at.clone())?;

        meanings.extend(symbols(&self.values).into_iter().zip(func.call(&args)?));
        let turns = RDom::new("turn", &[(Expr::int(Type::I32, 0), limit.substitute(&meanings))])?;
        turns.restrict(&condition.substitute(&meanings))?;
        let next: Vec<Expr> = next.iter().map(|value| value.substitute(&meanings)).collect();
        func.update_over(&turns, &args, &next, at.clone())?;
        func.call(&free)
    }
}

/// `var` if it is pure, and otherwise a new pure variable.
fn own_variable(var: &Expr) -> Expr {
    if var.as_var().is_some_and(|symbol| symbol.owner().is_none()) { var.clone() } else { Var::new("").expr() }
}
